import json
import os

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC

import qlassify as ql
from qlassify.models import storage


@pytest.fixture
def saved(flowers, tmp_path):
    model = ql.PhotonicClassifier(epochs=2, random_state=0)
    ql.save(model.fit(flowers.drop(columns="species"), flowers["species"]), tmp_path / "m.qlf")
    return tmp_path / "m.qlf"


def rewrite(path, edit, **metadata):
    """Change a file's description, and give it a checksum that matches."""
    with safetensors.safe_open(path, "np") as file:
        old, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    document = json.loads(old["model"])
    edit(document["object"])
    text = json.dumps(document)
    new = old | {"model": text, "sha256": storage._checksum(text, arrays)} | metadata
    path.write_bytes(safetensors.numpy.save(arrays, new))


@pytest.mark.parametrize("labels", [[3, 10], [True, False], ["007", "né"], [1.0, 2.0]])
def test_classes_and_parameters_keep_their_types(labels, tmp_path):
    model = ql.make_model("svm", C=np.float32(2)).fit(np.eye(4), labels * 2)
    ql.save(model, tmp_path / "m")
    loaded = ql.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(np.eye(4)), np.array(labels * 2), strict=True)


@given(position=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_a_damaged_file_is_refused_or_harmless(saved, flowers, position, flip):
    data = bytearray(saved.read_bytes())
    at = int(position * len(data))
    data[at] ^= flip
    (damaged := saved.with_name("damaged")).write_bytes(data if flip % 4 else data[:at])
    try:
        loaded = ql.load(damaged)
    except ql.InputError as error:
        assert "damaged" in str(error)  # noqa: PT017
    else:
        assert (loaded.predict_proba(flowers) == ql.load(saved).predict_proba(flowers)).all()


def settings(model):
    return model["fitted"]["settings_"]["dict"]


@pytest.mark.parametrize(
    ("edit", "metadata", "message"),
    [
        (lambda m: None, {"qlassify_format": "2"}, "format 2.*upgrade"),
        (lambda m: m.update(type="os.system"), {}, "'os.system', which needs a newer"),
        (lambda m: m["parameters"].update(colour=1), {}, "'colour' need a newer"),
        (lambda m: m["fitted"].pop("encoder_"), {}, "not valid"),
        (lambda m: settings(m).update(modes=9), {}, "weights do not fit"),
        (lambda m: settings(m).update(modes=10**6), {}, "modes must be"),
        (lambda m: settings(m).update(modes=250, uploads=100), {}, "over the limit"),
        (lambda m: settings(m).update(modes=60, photons=30), {}, "would need"),
    ],
)
def test_a_file_that_lies_is_refused(saved, edit, metadata, message):
    rewrite(saved, edit, **metadata)
    with pytest.raises(ql.InputError, match=message):
        ql.load(saved)


def test_a_file_cannot_ask_for_weights_that_it_does_not_hold(tmp_path):
    ql.save(ql.make_model("svm").fit(np.eye(2), [0, 1]), tmp_path / "m")
    rewrite(tmp_path / "m", lambda m: m["fitted"].update(n_support_=[10**12, 1]))
    with pytest.raises(ql.InputError, match="weights do not fit"):
        ql.load(tmp_path / "m")


def test_a_file_from_before_a_setting_existed_still_opens(saved, flowers):
    expected = ql.load(saved).predict_proba(flowers)
    rewrite(saved, lambda m: (settings(m).pop("control"), m["parameters"].pop("control")))
    assert (ql.load(saved).predict_proba(flowers) == expected).all()


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", safetensors.numpy.save({"w": np.ones(2)})])
def test_foreign_files(data, tmp_path):
    (tmp_path / "m").write_bytes(data)
    with pytest.raises(ql.InputError, match="not a qlassify model file"):
        ql.load(tmp_path / "m")


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ql.save(ql.make_model("svm").fit(np.eye(2), [0, 1]), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_only_our_fitted_models_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        ql.save(ql.PhotonicClassifier(), tmp_path / "m")
    with pytest.raises(ql.InputError, match="model is a SVC"):
        ql.save(SVC(), tmp_path / "m")
