"""Images, whose rows are a sequence of arrays or one array."""

from typing import Any

import numpy as np

from qlassify.data.encoders.image import ENOUGH_FOR_A_SCALE, ImageEncoder
from qlassify.data.modalities.base import Modality, configured
from qlassify.data.readers.images import ImageFiles
from qlassify.data.rows import as_images


class Images(Modality):
    name, noun = "image", "images"
    models, baselines = ("qccnn-1",), ("svm", "cnn")
    doubtful_rows = "a brightness far outside the training range"

    def rows(self, X: Any) -> Any:
        return as_images(X)

    def holds(self, rows: Any) -> bool:
        return getattr(rows, "ndim", 3) > 2

    def doubts(self, encoder: Any, rows: Any) -> np.ndarray:
        # Of more images, the encoder itself refuses a batch that is all on another scale.
        if not isinstance(encoder, ImageEncoder) or not 0 < len(rows) < ENOUGH_FOR_A_SCALE:
            return super().doubts(encoder, rows)
        return np.where(encoder.outside(rows), "far brighter or dimmer than in training", "")

    def stacked(self, first: Any, second: Any) -> Any:
        on_disk = isinstance(first, ImageFiles) and isinstance(second, ImageFiles)
        return first + second if on_disk else super().stacked(first, second)

    def encoder(self, **options: Any) -> ImageEncoder:
        # Pixels share one unit already, so every other scaling of a table means "standard".
        scaling = asked if (asked := options.get("scaling")) in ("range", "pixel") else "standard"
        return configured(ImageEncoder(), options | {"scaling": scaling})
