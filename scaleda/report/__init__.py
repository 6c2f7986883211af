"""The HTML report: a model's topics in some data, their shares, and the model's mistakes."""
