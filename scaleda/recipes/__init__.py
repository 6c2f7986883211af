"""The stages of training. `recipe.py` runs them in order, and is the place to start reading."""
