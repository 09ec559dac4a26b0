"""Linear-optical circuits on Fock states, as PyTorch layers."""

from qlassify.photonic.circuit import Circuit
from qlassify.photonic.detection import Detection, PseudoPNR
from qlassify.photonic.exchange import from_perceval, to_perceval
from qlassify.photonic.fock import outcomes
from qlassify.photonic.layer import Layer
from qlassify.photonic.noise import Noise
from qlassify.photonic.readouts import Amplitudes, MeanPhotons, Probabilities
from qlassify.photonic.setups import ASCELLA_NOISE, ascella

__all__ = [
    "ASCELLA_NOISE",
    "Amplitudes",
    "Circuit",
    "Detection",
    "Layer",
    "MeanPhotons",
    "Noise",
    "Probabilities",
    "PseudoPNR",
    "ascella",
    "from_perceval",
    "outcomes",
    "to_perceval",
]
