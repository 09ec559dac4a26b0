"""Read image files, which stay on disk until their pixels are needed."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps

from qlassify._utils.errors import InputError
from qlassify._utils.limits import check_memory
from qlassify.data.cells import row_hashes

SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm"}
MOST_PIXELS = 150_000_000
_LONGEST_SIDE = 256  # no model looks at more, so larger images shrink as they are read
_PIXEL_BYTES = 24  # while an image is turned, split and shrunk

_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")  # as Pillow names a layout of pixels
_BITS, _PLANAR = 258, 284  # TIFF tags
_FACTS = np.dtype(
    [("path", object), ("digest", "<u8"), ("shape", np.int16, 3), ("brightest", np.float32)]
)


class ImageFiles(Sequence[np.ndarray]):
    """A list of images that holds only their paths. A slice or an index array gives another.

    Attributes:
        facts: Each file's `path`, the `digest` of its pixels, its `shape` (C, H, W), and its
            `brightest` pixel if it holds floats.
    """

    def __init__(self, facts: np.ndarray) -> None:
        self.facts = facts

    @classmethod
    def checked(cls, paths: Iterable[Path]) -> Self:
        """Read each file once, so that a bad one is named before any work starts."""

        def facts(path: Path) -> tuple[Any, ...]:
            image = read_image(path)
            shape = np.atleast_3d(image).shape[2], *image.shape[:2]
            brightest = image.max() if image.dtype.kind == "f" else 0
            return str(path.absolute()), row_hashes([image])[0], shape, brightest

        return cls(np.array([facts(path) for path in paths], _FACTS))

    @property
    def digests(self) -> np.ndarray:
        """The `row_hashes` of the images."""
        return self.facts["digest"]

    @property
    def shape(self) -> tuple[int]:
        """With this, scikit-learn picks rows by an index array, and not by reading each."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, rows: Any) -> Any:
        picked = self.facts[rows]
        return type(self)(picked) if picked.ndim else read_image(Path(str(picked["path"])))

    def __add__(self, other: "ImageFiles") -> Self:
        return type(self)(np.concatenate([self.facts, other.facts]))

    def __repr__(self) -> str:
        return f"<{len(self):,} image files>"


def read_image(path: Path) -> np.ndarray:
    """The upright image on white, (H, W) or (H, W, 3), in 16 bits unless the file holds floats."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            path.open("rb") as stream,  # given a name, Pillow scrambles a rotated raw TIFF
            Image.open(stream) as file,
        ):
            if file.width * file.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
                raise InputError(f"{path} holds several images; save each as a file of its own.")
            tags = getattr(file, "tag_v2", {})
            if tags.get(_PLANAR) == 2 and file.mode.startswith("RGB") and 16 in tags.get(_BITS, ()):
                raise InputError(f"{path} holds 16-bit colours in planes; save it interleaved.")
            check_memory(_PIXEL_BYTES * file.width * file.height, f"Reading {path}", "shrink it")
            is_cut = _DEEP_COLOUR.search(str(file.tile[:1]))
            image, low = ImageOps.exif_transpose(file), _low_bytes(path) if is_cut else None
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has more than {MOST_PIXELS:,} pixels; shrink or tile it."
        ) from None
    except (InputError, PermissionError, FileNotFoundError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise InputError(f"{path} is corrupt or not an image; remove or replace it.") from error
    deep = image.mode.startswith(("I", "F"))
    if not deep and image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if low is None:
        bands = [image] if deep or image.mode == "L" else list(image.convert("RGB").split())
    else:
        whole = 256 * np.asarray(image.convert("RGB"), np.int32) + np.asarray(low.convert("RGB"))
        deep, bands = True, [Image.fromarray(whole[..., channel]) for channel in range(3)]
    bands = bands[:1] if all(band.tobytes() == bands[0].tobytes() for band in bands[1:]) else bands
    planes = []
    for band in bands:
        plane = Image.fromarray(np.asarray(band, np.float32) * np.float32(1 if deep else 257))
        plane.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.BOX)
        planes.append(np.asarray(plane))
    pixels = planes[0] if len(planes) == 1 else np.stack(planes, axis=-1)
    if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535.5:
        return pixels / np.float32(1 if image.mode == "F" else 65535)
    return pixels.round().astype(np.uint16)


def _low_bytes(path: Path) -> Image.Image:
    """Pillow keeps the high bytes of 16-bit colour. Told the other byte order, it keeps the low."""

    def swapped(arguments: Any) -> Any:
        if isinstance(arguments, str):
            return arguments[:-1] + ("L" if arguments.endswith("B") else "B")
        return swapped(arguments[0]), *arguments[1:]

    with path.open("rb") as stream, Image.open(stream) as file:
        file.tile = [tile._replace(args=swapped(tile.args)) for tile in file.tile]
        return ImageOps.exif_transpose(file)


def is_flat(path: Path) -> bool:
    """Whether the image has only a few colours, as a mask has."""
    with Image.open(path) as file:
        return (file.convert("I") if file.mode[0] == "I" else file).getcolors(16) is not None
