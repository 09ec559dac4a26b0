"""From SMILES to a class: a learned extractor, then the variational classifier."""

from typing import Any, Literal

import numpy as np

from qlassify.data.examples import Examples
from qlassify.data.modalities import MOLECULE, Modality
from qlassify.estimators.model import Model, Search
from qlassify.estimators.settings import setting
from qlassify.models.molecule.extractors import GraphExtractor, LSTMExtractor
from qlassify.models.tabular.vqc import VQCSettings, fit_observable, vqc_network

_ROWS_OF_EACH_CLASS = 12  # that the circuit should get


class PolymerSettings(VQCSettings):
    """The features already rank the molecules, and hard training on few rows would bend that."""

    epochs: int = setting("Passes over the data; a see-saw step is one", 30, low=1, paper=15)
    learning_rate: float = setting("The first step size of exact gradients", 0.005, paper=0.05)
    alpha: float = setting("The penalty on the observable", 1e-4, low=1e-12, paper=1e-5)
    extractor: Literal["graph", "lstm"] = setting(
        "A graph network, or the study's", "graph", paper="lstm"
    )
    features: int = setting("The LSTM's features; 2 are extended to 4", 2, low=1, high=64)
    extractor_epochs: int = setting(
        "The extractor's passes over the data; 0 leaves them to it", lambda s, task: 0
    )
    circuit_share: float = setting(
        "The share of rows kept for the circuit", 0.1, low=0.01, high=0.9
    )


def _extractor(modality: Modality, s: PolymerSettings) -> Any:
    epochs = None if callable(s.extractor_epochs) else s.extractor_epochs or None
    if s.extractor == "lstm":
        return LSTMExtractor(features=s.features, epochs=epochs)
    return GraphExtractor(epochs=epochs)


def _circuit_share(examples: Examples, s: PolymerSettings) -> float:
    return max(s.circuit_share, min(0.3, _ROWS_OF_EACH_CLASS / np.bincount(examples.codes).min()))


POLYMER = Model(
    "polymer",
    """A network turns each molecule into a few features, and three photons classify those.

The circuit is fitted on rows that the extractor never saw, since on its own training rows the
features look better than they are.""",
    PolymerSettings,
    vqc_network,
    fit_observable,
    takes=(MOLECULE,),
    search=Search([[{"alpha": 1e-3}, {"learning_rate": 0.01}]], folds=4),
    encoder=_extractor,
    reserve=_circuit_share,
)
