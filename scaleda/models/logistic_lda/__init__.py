"""Logistic LDA: its encoders, its per-group updates and its losses."""
