"""Folders and archives of images."""

import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import train_test_split

import qlassify as ql
from qlassify._utils import limits
from qlassify.data.encoders.image import ImageEncoder
from qlassify.data.readers import images


@pytest.fixture
def write(tmp_path):
    """Save images by name: noise, or a mask for a name that starts with "!"."""
    random = np.random.default_rng(0)

    def save(*names):
        for name in names:
            pixels = random.integers(256, size=(40, 50), dtype=np.uint8)
            (path := tmp_path / name.lstrip("!")).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(255 * (pixels // 128) if name[0] == "!" else pixels).save(path)
        return tmp_path

    return save


def test_images_stay_on_disk_and_are_decoded_once_for_many_fits(write, monkeypatch):
    data = ql.load_dataset(write(*(f"{c}/{i}.png" for c in "ab" for i in range(10))))
    expected = ImageEncoder().fit_transform(list(data.X))
    reads, read_image = [], images.read_image
    monkeypatch.setattr(images, "read_image", lambda path: reads.append(path) or read_image(path))
    assert len(pickle.dumps(data.X)) < 300 * len(data)
    training, test = train_test_split(data.X, random_state=0)
    for rows in training, test, pickle.loads(pickle.dumps(data.X))[5:]:
        ImageEncoder().fit(rows).hashes(rows)
    np.testing.assert_array_equal(ImageEncoder().fit_transform(data.X), expected)
    assert len(reads) == len(set(reads))


def test_images_too_large_for_memory_are_refused(write, monkeypatch):
    data = ql.load_dataset(folder := write("a/1.png", "b/2.png"))
    monkeypatch.setattr(limits, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "free_memory", lambda: 10**4)
    for job in lambda: ql.load_dataset(folder), lambda: ImageEncoder().fit(data.X):
        with pytest.raises(ql.TooLargeError, match="would need"):
            job()


@pytest.mark.parametrize("mask", ["!a/01.png", "a/01_mask.png", "a/masks/01.png"])
def test_masks_are_named_and_left_out(write, mask):
    data = ql.load_dataset(write("a/01.jpg", mask, "mask/01.jpg"))
    assert data.y.tolist() == ["a", "mask"]
    assert f"masks of other images and are left out: {mask.lstrip('!')!r}" in data.notes[0]


def test_namesakes_that_are_no_masks_are_named_and_kept_together(write):
    data = ql.load_dataset(write("a/01.jpg", "a/01.png", "b/01.png"))
    assert data.groups[0] == data.groups[1] != data.groups[2]
    assert "a/01.jpg and a/01.png" in data.notes[0]


@pytest.mark.parametrize("spelling", ["img{}.png", "IMG{}", "C:\\scans\\img{}.png"])
def test_a_flat_folder_takes_its_labels_from_a_table(write, spelling):
    folder = write(*(f"flat/img{i}.png" for i in range(4)))
    rows = [f"{'xy'[i % 2]},{spelling.format(i)},p{i // 2}" for i in (2, 1, 0, 9)]
    (labels := folder / "labels.csv").write_text("\n".join(["kind,image,who", *rows]))
    data = ql.load_dataset(folder / "flat", labels_from=labels, target="kind", groups="who")
    assert (data.y.tolist(), data.groups.tolist()) == (["x", "y", "x"], ["p1", "p0", "p0"])
    np.testing.assert_array_equal(data.X[0], images.read_image(folder / "flat/img2.png"))
    assert "1 rows of labels name no image" in data.notes[0]
    assert "1 images have no label and are left out, such as img3.png" in data.notes[1]
    labels.write_text("image,kind\nimg0,x\nimg1,y\nimg0,y\n")
    with pytest.raises(ql.InputError, match=r"line 4 .* already has another label"):
        ql.load_dataset(folder / "flat", labels_from=labels)


def test_medmnist_archives_bring_their_split(tmp_path):
    arrays = {}
    for part, count in ("train", 4), ("val", 2), ("test", 3):
        arrays[f"{part}_images"] = np.full((count, 8, 8), count, np.uint8)
        arrays[f"{part}_labels"] = np.arange(count)[:, None] % 2
    np.savez(tmp_path / "d.npz", **arrays)
    data = ql.load_dataset(tmp_path / "d.npz")
    training, test = data.sides(data.is_test)
    assert (training.X[:, 0, 0].tolist(), test.y.tolist()) == ([4] * 4 + [2] * 2, [0, 1, 0])
    with pytest.raises(ql.InputError, match="--groups does not apply"):
        ql.load_dataset(tmp_path / "d.npz", groups="day")


def test_the_images_of_a_sub_folder_stay_together(write):
    names = [f"{'ab'[p % 2]}/patient{p}/{z}x/1.png" for p in range(6) for z in (10, 40)]
    data = ql.load_dataset(folder := write(*names))
    assert data.groups.tolist() == [f"patient{p}" for p in (0, 2, 4, 1, 3, 5) for _ in range(2)]
    assert "stay together, in 6 groups" in data.notes[0]
    assert ql.load_dataset(folder, groups="none").groups is None
    assert ql.load_dataset(folder, groups=r"(\d+)x/").groups.tolist() == ["10", "40"] * 6


def test_sixteen_bit_colour_keeps_every_bit(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    pixels = np.random.default_rng(0).integers(4096, size=(5, 7, 3))
    lines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = chunk(b"IHDR", struct.pack(">II5B", 7, 5, 16, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")

    def tiff(order, squeezed):
        data = pixels.astype(f"{order}u2").tobytes()
        data = zlib.compress(data) if squeezed else data
        tags = {256: 7, 257: 5, 258: 16, 259: 8 if squeezed else 1, 262: 2, 273: 110, 277: 3}
        tags[279] = len(data)
        entries = (struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
        start = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags))
        return start + b"".join(entries) + bytes(4) + data

    for content in png, *(tiff(order, squeezed) for order in "<>" for squeezed in (False, True)):
        (tmp_path / "image").write_bytes(content)
        np.testing.assert_array_equal(images.read_image(tmp_path / "image"), pixels)


@pytest.mark.parametrize("factor", [16, 1 / 16, 1 / 255])
def test_images_on_another_scale_are_refused(factor):
    pixels = 255 * np.random.default_rng(0).random((12, 8, 8))
    encoder = ImageEncoder().fit(pixels)
    with pytest.raises(ql.InputError, match="scale them as the training images were"):
        encoder.transform(factor * pixels)
    odd = np.stack([pixels[0], pixels[1] / 100])  # one dark image is only doubted
    assert (len(encoder.transform(odd[1:])), encoder.outside(odd).tolist()) == (1, [False, True])


def test_a_class_with_one_sub_folder_is_split_by_file(write):
    names = [f"sick/kind{k}/{i}.png" for k in range(5) for i in range(2)]
    assert ql.load_dataset(write("well/images/0.png", "well/images/1.png", *names)).groups is None
