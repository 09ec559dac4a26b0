"""Back ends that run layers on Perceval processors and Qiskit samplers."""
