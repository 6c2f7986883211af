"""What the CPU kernels are built from."""
