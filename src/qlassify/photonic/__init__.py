"""Linear-optical circuits on Fock states, as PyTorch layers."""

from qlassify.photonic.circuit import Circuit
from qlassify.photonic.exchange import from_perceval
from qlassify.photonic.fock import outcomes
from qlassify.photonic.layer import Layer
from qlassify.photonic.readouts import Amplitudes, MeanPhotons, Probabilities

__all__ = [
    "Amplitudes",
    "Circuit",
    "Layer",
    "MeanPhotons",
    "Probabilities",
    "from_perceval",
    "outcomes",
]
