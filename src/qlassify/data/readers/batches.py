"""Read rows to predict, a bounded number at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qlassify.data.mnist import SPLITS, load_part
from qlassify.data.readers.archives import read_parts
from qlassify.data.readers.folders import image_files
from qlassify.data.readers.images import read_image
from qlassify.data.readers.labelled import Expected
from qlassify.data.readers.sources import container_of, open_table

_FILES_AT_ONCE, _ARRAYS_AT_ONCE = 256, 4096


class Batch(NamedTuple):
    """What a model takes, and the columns to show beside its answers."""

    X: Any
    shown: pd.DataFrame


def read_batches(
    source: str, like: Expected, encoding: str | None = None, sheet: str | None = None
) -> Iterator[Batch]:
    """The rows of `source`, for a model that reads them `like` this."""
    match container_of(source):
        case "folder":
            return _images(Path(source))
        case "archive":
            return _arrays(read_parts(Path(source), labelled=False))
        case "digits":
            return _arrays({part: list(load_part(part)) for part in SPLITS[source]})
    table = open_table(source, encoding, sheet, like.columns.names or ())
    table.notation.for_model = True
    pieces = (piece if table.has_header else _numbered(piece, like) for piece in table)
    return (Batch(like.modality.read(p, like.columns, table.notation), p) for p in pieces)


def _numbered(piece: pd.DataFrame, like: Expected) -> pd.DataFrame:
    """Columns with no header keep their numbers from training, though the target's is missing."""
    names = [like.target or "", *(like.columns.names or ())]
    if all(map(str.isdecimal, names)) and max(map(int, names)) == piece.shape[1] + 1:
        numbers = map(str, range(1, piece.shape[1] + 2))
        return piece.set_axis(pd.Index([n for n in numbers if n != like.target], object), axis=1)
    return piece


def _images(path: Path) -> Iterator[Batch]:
    files, base = (image_files(path), path) if path.is_dir() else ([path], path.parent)
    for start in range(0, len(files), _FILES_AT_ONCE):
        some = files[start : start + _FILES_AT_ONCE]
        names = pd.DataFrame(
            {"file": [file.relative_to(base).as_posix() for file in some]}, dtype=object
        )
        yield Batch([read_image(file) for file in some], names)


def _arrays(parts: dict[str, list[np.ndarray]]) -> Iterator[Batch]:
    for part, (x, *_) in parts.items():
        for start in range(0, len(x) or 1, _ARRAYS_AT_ONCE):
            rows = x[start : start + _ARRAYS_AT_ONCE]
            shown = pd.DataFrame({"row": np.arange(len(rows)) + start})
            yield Batch(rows, shown.assign(part=part) if part else shown)
