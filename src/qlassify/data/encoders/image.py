"""From images of any size and depth to one stack of equal ones."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin

from qlassify._utils.errors import InputError, check_int
from qlassify._utils.limits import check_memory
from qlassify._utils.stored import Stored
from qlassify.data.cells import row_hashes
from qlassify.data.readers.images import ImageFiles
from qlassify.data.rows import as_images

LARGEST_SIZE = 256
WHITE = {"bool": 1.0, "uint8": 255.0, "uint16": 65535.0}  # in the types that say what it is
_BATCH = 1024
ENOUGH_FOR_A_SCALE = 10  # images; fewer may all be odd by chance
_REMEMBERED_BYTES = 2**28


class Remembered(dict[Any, np.ndarray]):
    """Arrays up to a total size. The newest makes way, so a long scan still finds the others."""

    size = 0

    def keep(self, key: Any, array: np.ndarray) -> None:
        self.size += array.nbytes
        while self and self.size > _REMEMBERED_BYTES:
            self.size -= self.popitem()[1].nbytes
        self[key] = array


_resized_files = Remembered()  # each fold and each model of a comparison reads the same ones


@dataclass(kw_only=True, eq=False, repr=False)
class ImageEncoder(TransformerMixin, Stored, name="image-encoder"):
    """Gives float32 images (N, channels, size, size). Channels may come first or last.

    Args:
        size: The side to stretch each image to. None keeps that of small square images, else 32.
        scaling: "standard" gives each channel zero mean and unit variance over the training set;
            "range" maps the training range onto [0, 1]; "pixel" does that for each pixel apart.
        crop: The side of the centre square to keep of the resized images; 0 keeps all.
    """

    size: int | None = None
    scaling: Literal["standard", "range", "pixel"] = "standard"
    crop: int = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        images = checked_images(X)
        sides, self.channels_, self.white_ = survey(images)
        self.size_ = self.size or (sides.pop() if len(sides) == 1 and max(sides) <= 64 else 32)
        pixels = self._resized(images)
        over = 0 if self.scaling == "pixel" else (0, 2, 3)
        self.low_, self.high_ = pixels.min(over), pixels.max(over)
        self.dimmest_ = float(_peaks(pixels).min())
        centre, scale = self.low_, self.high_ - self.low_
        if self.scaling == "standard":
            centre, scale = (
                f(pixels, (0, 2, 3), np.float64).astype(np.float32) for f in (np.mean, np.std)
            )
        self.centre_, self.scale_ = centre, np.where(self.high_ > self.low_, scale, 1)
        return self._scaled(pixels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one encoded image."""
        size = check_int("The image size", self.size_, 1, LARGEST_SIZE)
        size = check_int("crop", self.crop, 0, size) or size
        return check_int("The number of channels", self.channels_, 1, 256), size, size

    def transform(self, X: Any) -> np.ndarray:
        pixels = self._resized(checked_images(X))
        if len(pixels):
            self._check_scale(_peaks(pixels))
        return self._scaled(pixels)

    def outside(self, X: Any) -> np.ndarray:
        """Whether each image is far brighter, or far dimmer, than any in training."""
        return self._is_off_scale(_peaks(self._resized(checked_images(X))))

    def hashes(self, X: Any) -> np.ndarray:
        """A fingerprint of each image."""
        return row_hashes(checked_images(X))

    def _check_scale(self, peaks: np.ndarray) -> None:
        """Raise if the images are on another scale than in training, as 12-bit ones are to 8-bit."""
        if peaks.max() > max(2, 50 * self._peak):
            raise InputError(
                f"Pixels reach {peaks.max() * self.white_:g}, but in training only "
                f"{self._peak * self.white_:g}; scale them as the training images were."
            )
        if len(peaks) >= ENOUGH_FOR_A_SCALE and self._is_off_scale(peaks).all():
            raise InputError(
                f"The brightest pixel of {len(peaks):,} images is {peaks.max() / self._peak:.2g} "
                "times that in training; scale them as the training images were."
            )

    @property
    def _peak(self) -> float:
        return float(max(np.abs(self.low_).max(), np.abs(self.high_).max())) or 1.0

    def _is_off_scale(self, peaks: np.ndarray) -> np.ndarray:
        dim = min(self._peak / 8, getattr(self, "dimmest_", 0) / 2)
        return (peaks > 4 * self._peak) | ((peaks > 0) & (peaks < dim))

    def _scaled(self, pixels: np.ndarray) -> np.ndarray:
        low, high, centre, scale = (
            v[:, None, None] if v.ndim == 1 else v
            for v in (self.low_, self.high_, self.centre_, self.scale_)
        )
        np.clip(pixels, low, high, out=pixels)  # angles wrap around
        pixels -= centre
        pixels /= scale
        return pixels

    def _resized(self, images: Any) -> np.ndarray:
        shape = len(images), *self.shape
        check_memory(12 * int(np.prod(shape)), "The resized images", "use fewer, or a smaller size")
        out, done = np.empty(shape, np.float32), 0
        if not isinstance(images, ImageFiles):
            for batch in _batches(images):
                out[done : done + len(batch)] = self._cropped(batch, done)
                done += len(batch)
            return out
        for row, digest in enumerate(images.digests.tolist()):
            key = digest, self.size_, shape[1:], self.white_
            if (pixels := _resized_files.get(key)) is None:
                pixels = self._cropped(single(images, row), row)[0].copy()
                _resized_files.keep(key, pixels)
            out[row] = pixels
        return out

    def _cropped(self, batch: np.ndarray, first: int) -> np.ndarray:
        channels, side, _ = self.shape
        centre = slice(start := (self.size_ - side) // 2, start + side)
        whole = conformed(batch, first, (channels, self.size_, self.size_), self.white_)
        return whole[..., centre, centre]


def conformed(batch: np.ndarray, first: int, shape: tuple[int, ...], white: float) -> np.ndarray:
    """A stack (N, C, H, W) in a model's shape, with white at 1. A grey one keeps its one channel.

    Args:
        first: The number of its first image, for messages.
        white: Its value, if the stack's type does not say.
    """
    import torch  # only now, so that reading data does without it

    x = torch.from_numpy(batch.astype(np.float32)) / WHITE.get(batch.dtype.name, white)
    if not x.isfinite().all():
        at = first + int(x.isfinite().flatten(1).all(1).byte().argmin())
        raise InputError(f"Image {at} has a NaN or an infinite pixel.")
    if x.shape[1] == 3 and shape[0] == 1:
        x = x.mean(1, keepdim=True)
    if x.shape[1] not in (1, shape[0]):
        raise InputError(
            f"Image {first} has {x.shape[1]} channels, but the model takes {shape[0]}."
        )
    if x.shape[2:] != shape[1:]:
        x = torch.nn.functional.interpolate(x, shape[1:], mode="bilinear", antialias=True)
    return x.numpy()


def single(images: Any, row: int) -> np.ndarray:
    """One of the images, as a stack of one: (1, C, H, W)."""
    if isinstance(images, ImageFiles):
        return np.moveaxis(np.atleast_3d(images[row]), 2, 0)[None]
    return _batches(images[row : row + 1])[0]


def checked_images(X: Any) -> Any:
    """`as_images`, for data that can be nothing else."""
    if (images := as_images(X)) is None:
        raise InputError("X must be an array or a list of images, each with two or three axes.")
    return images


def survey(images: Any) -> tuple[set[int], int, float]:
    """The lengths of the images' sides, their most channels, and white where a type does not say.

    Such images are taken as 8-bit values if any pixel is beyond 2.
    """
    if isinstance(images, ImageFiles):
        shapes, brightest = images.facts["shape"], images.facts["brightest"].max()
        sides, channels = set(shapes[:, 1:].ravel().tolist()), int(shapes[:, 0].max())
    else:
        batches = _batches(images)
        loose = (batch.max(initial=0) for batch in batches if batch.dtype.name not in WHITE)
        sides, brightest = {n for batch in batches for n in batch.shape[2:]}, max(loose, default=0)
        channels = max(1 if _is_grey(batch) else batch.shape[1] for batch in batches)
    return sides, channels, 255.0 if brightest > 2 else 1.0


def _peaks(pixels: np.ndarray) -> np.ndarray:
    """The largest magnitude in each image."""
    return np.maximum(pixels.max((1, 2, 3)), -pixels.min((1, 2, 3)))


def _batches(images: Any) -> list[np.ndarray]:
    """Stacks (N, C, H, W): pieces of an array, or each image of a list."""
    if isinstance(images, np.ndarray):
        stacks = [images[i : i + _BATCH] for i in range(0, len(images), _BATCH)]
    else:
        stacks = [image[None] for image in images]
    for stack in stacks:
        if stack.ndim not in (3, 4) or stack.dtype.kind not in "biuf" or not stack[0].size:
            raise InputError(
                f"An image must be a 2-D or 3-D array of numbers, but one has shape "
                f"{stack.shape[1:]} and type {stack.dtype}."
            )
    return [
        s[:, None] if s.ndim == 3 else s if _channels_first(s) else np.moveaxis(s, 3, 1)
        for s in stacks
    ]


def _channels_first(stack: np.ndarray) -> bool:
    _, a, b, c = stack.shape
    return a < c > 4 or (a in (1, 3) and c not in (1, 3)) or (a != b == c and a < 5)


def _is_grey(batch: np.ndarray) -> bool:
    return batch.shape[1] == 1 or (batch.shape[1] == 3 and bool((batch == batch[:, :1]).all()))
