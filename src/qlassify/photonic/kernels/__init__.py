"""The CPU kernels of the photonic simulator."""
