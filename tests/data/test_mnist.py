"""Downloads, against a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
import samples

import qlassify as ql
from qlassify.data import mnist

X, Y = samples.stripes(6, 28)
CONTENTS = {
    "t10k-images-idx3-ubyte.gz": gzip.compress(bytes(16) + X.tobytes()),
    "t10k-labels-idx1-ubyte.gz": gzip.compress(bytes(8) + Y.astype(np.uint8).tobytes()),
    "train.csv": (
        "image,label\n"
        + "".join(f'"{(x.ravel() / 255).tolist()}",{y}\n' for x, y in zip(X, Y, strict=True))
    ).encode(),
}


@pytest.fixture
def published(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    files = {}
    for name, data in CONTENTS.items():
        (site / name).write_bytes(data)
        checksum = mnist.FILES[name][1] and f"md5:{hashlib.md5(data).hexdigest()}"
        files[name] = f"http://127.0.0.1:{server.server_port}/", checksum
    monkeypatch.setattr(mnist, "FILES", files)
    monkeypatch.setenv("QLASSIFY_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield site
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("part", ["mnist_test", "quest_train"])
def test_files_are_downloaded_once(published, part):
    for _ in range(2):
        x, y = mnist.load_part(part)
        assert (x == X).all()
        assert (y == Y).all()
        for path in published.iterdir():
            path.unlink()


@pytest.mark.parametrize("part", ["mnist_test", "quest_train"])
@pytest.mark.parametrize("missing", [False, True])
def test_a_broken_download_leaves_no_file_and_says_where_to_put_one(published, part, missing):
    for path in published.iterdir():
        path.unlink() if missing else path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ql.InputError, match=r"put it in .*cache"):
        mnist.load_part(part)
    assert not list(mnist.cache_folder().iterdir())


def test_the_quests_published_form_matches_its_archive():
    folder = samples.real("mnist")
    np.testing.assert_array_equal(
        mnist._read_csv(folder / "quest_val.csv.gz")[0], mnist.load_part("quest_val", folder)[0]
    )


def test_the_study_runs(cli):
    for part, rows in {"quest_train": 30, "quest_val": 6, "mnist_test": 9}.items():
        np.savez(part, **dict(zip("xy", samples.stripes(rows, 28), strict=True)))
    quick = "--set", "epochs=1", "--repeats", 1, "--no-controls", "--jobs", 1
    assert "The Quest's 6" in cli(
        "study", "mnist", "--data", ".", "--preset", "default", *quick, "--out", "out"
    )
