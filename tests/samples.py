"""Small data sets of each kind, made up here, and the path to real ones."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qlassify.models.catalog import MODELS

_REAL = Path(os.environ.get("QLASSIFY_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real(name):
    """A published data set, which the project does not ship."""
    if not (_REAL / name).exists():
        pytest.skip(f"{name} is not in QLASSIFY_TEST_DATA")
    return _REAL / name


def stripes(count=48, size=16, classes=3):
    """Noisy images with stripes across, stripes down, or none."""
    random, y = np.random.default_rng(0), np.arange(count) % classes
    wave = np.broadcast_to(np.arange(size) // 4 % 2, (size, size))
    return (
        120 * np.array([wave, wave.T, 0 * wave])[y] + random.integers(90, size=(count, size, size))
    ).astype(np.uint8), y


def oligomers():
    """SMILES, with a made-up gap that falls with the number of rings."""
    ends = ["C", "CC", "CO", "N#C", "FC(F)(F)", "CC(=O)", "CCCCCC", "Cl", "*", "CN(C)"]
    rings = ["c1ccc(s1)", "c1ccc(o1)", "c1ccc(cc1)", "c1cnc(s1)"]
    rows = [
        (end + n * ring + "C", 3.6 - 0.5 * n + 0.01 * len(end))
        for end in ends
        for ring in rings
        for n in (1, 2, 5, 6)
    ]
    return pd.DataFrame(rows, columns=["smile", "gap"])


def table():
    random, y = np.random.default_rng(0), np.arange(45) % 3
    frame = pd.DataFrame({"a": y + 0.3 * random.normal(size=45), "b": random.normal(size=45)})
    return frame.assign(c=np.array(["u", "v", None])[y // 2 * 2 + (y == 1)]).assign(
        a=frame["a"].mask(frame["a"] > 2.2)
    ), np.array(["x", "y", "z"])[y]


def for_model(name):
    """Data that the model takes, and settings that make it quick."""
    model = MODELS[name]
    quick = {"epochs": 1, "extractor_epochs": 1, "size": 16, "steps": 2}
    settings = {key: value for key, value in quick.items() if key in model().get_params()}
    if model.takes[0] == "smiles":
        return oligomers()["smile"], oligomers()["gap"], settings | {"bins": [0.4, 1.6, 4]}
    return *(table() if model.takes[0] == "table" else stripes(12)), settings
