"""The CPU kernels of the qubit simulator."""
