"""The training settings that networks on tables share."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from qlassify.models.base import Classifier
from qlassify.models.settings import AUTO, setting
from qlassify.training.loop import Recipe

_FEWEST_STEPS, _FEWEST_EPOCHS = 400, 20


@dataclass(kw_only=True, eq=False, repr=False)
class TableNetwork(Classifier):
    """The "paper" preset is the recipe of the Iris study."""

    epochs: int | str | None = setting("Passes over the data", AUTO, low=1, paper=50)
    batch_size: int | str | None = setting("Rows in a step", AUTO, low=2, paper=32)
    learning_rate: float | None = setting("AdamW's first step size", 0.02)
    weight_decay: float | None = setting("Pull of classical weights towards 0", 0.1, paper=0.0)
    schedule: str | None = setting(
        "How the step size changes", "cosine", choices=("cosine", "constant"), paper="constant"
    )
    scaling: str | None = setting(
        "Features to unit variance, or to [0, 1]",
        "standard",
        choices=("standard", "range"),
        paper="range",
    )

    def _encoder(self, s: Any, X: Any) -> Any:
        encoder = super()._encoder(s, X)
        return encoder if encoder.takes == "smiles" else encoder.set_params(scaling=s.scaling)

    def _recipe(self, s: Any, x: Tensor, y: Tensor) -> Recipe:
        rows = len(x)
        batch = min(max(32, rows // 64), 512) if s.batch_size == AUTO else s.batch_size
        enough = max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(rows / batch)))
        epochs = enough if s.epochs == AUTO else s.epochs
        final_rate = float(s.schedule == "constant")
        return Recipe(epochs, batch, s.learning_rate, s.weight_decay, final_rate=final_rate)
