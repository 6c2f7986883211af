"""Numba kernels, and the PyTorch layers and functions that wrap them."""
