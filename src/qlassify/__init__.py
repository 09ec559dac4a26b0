"""Hybrid quantum-classical classifiers, as PyTorch layers and scikit-learn estimators."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `qlassify --help` does not wait for PyTorch.
_HOMES = {
    "Input": "core.angles",
    "Weight": "core.angles",
    "InputError": "core.errors",
    "TooLargeError": "core.errors",
    "LexGrouping": "nn.grouping",
    "ModGrouping": "nn.grouping",
    "Scale": "nn.scale",
    "Watch": "training.loop",
    "PhotonicClassifier": "models.photonic",
    "make_model": "models.catalog",
    "save": "models.storage",
    "load": "models.storage",
}
__all__ = ["photonic", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'qlassify' has no attribute {name!r}")
    module = importlib.import_module(f"qlassify.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
