"""What the simulators share: angles, circuits, the layer base, shots, shift rules and limits."""
