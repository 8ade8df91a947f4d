"""The model file format: backward compatibility, atomic writes and validation on load."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import clfast
from clfast._serialization.model_file import FORMAT_VERSION
from clfast.linear_model import SGDClassifier
from clfast.text import CountVectorizer, TfidfVectorizer
from tests.contract.estimators import parametrize_estimators
from tests.serialization.model_files import FIXTURE_DIRECTORY, read_model_file, write_model_file
from tests.synthetic_data import make_topics


@pytest.fixture
def model_path(tmp_path):
    clfast.save(clfast.TextClassifier().fit(["a cat", "a dog"], ["c", "d"]), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_released_format_gives_recorded_outputs(version):
    directory = FIXTURE_DIRECTORY / f"format-{version}"
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    assert {file.name for file in directory.glob("*.clfast")} == set(expected["results"])
    for name, (method, expected_output) in expected["results"].items():
        actual = getattr(clfast.load(directory / name), method)(expected["texts"])
        assert_allclose(actual, expected_output, rtol=1e-6)


def test_stored_tree_retains_column_schema():
    model = clfast.load(FIXTURE_DIRECTORY / "format-1-table.clfast")
    X = pd.DataFrame({"kind": list("abb"), "day": pd.date_range("2020", periods=3, freq="3D")})
    assert model.predict(X).tolist() == ["z", "x", "y"]


def test_stored_hierarchy_and_agent_retain_fitted_state():
    hierarchy = clfast.load(FIXTURE_DIRECTORY / "format-1-hierarchy.clfast")
    assert_allclose(hierarchy.linkage_matrix_, [[0, 1, 1, 2], [2, 3, 27**0.5, 3]])
    assert clfast.load(FIXTURE_DIRECTORY / "format-1-agent.clfast").predict([0, 1]).tolist() == [
        1,
        0,
    ]


def test_pipeline_round_trip_preserves_all_parameter_types(tmp_path):
    texts, labels = make_topics()
    model = make_pipeline(
        TfidfVectorizer(vocabulary={"Cat": 1, "dog": 0}, stop_words={"a"}, dtype=np.float32),
        "passthrough",
        SGDClassifier(class_weight={"cats": 2.0}, random_state=np.random.RandomState(0)),
    ).fit(texts, labels)
    clfast.save(model, tmp_path / "model")
    restored = clfast.load(tmp_path / "model")
    assert_array_equal(restored.decision_function(texts), model.decision_function(texts))
    assert_array_equal(restored.fit(texts, labels)[-1].coef_, model.fit(texts, labels)[-1].coef_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CountVectorizer(tokenizer=str.split), "CountVectorizer's tokenizer"),
        (make_pipeline(CountVectorizer(), Normalizer()), "step 'normalizer', a sklearn"),
        (type("UnregisteredSubclass", (CountVectorizer,), {})(), "UnregisteredSubclass"),
    ],
)
def test_unserializable_object_is_reported_before_writing(model, message, model_path):
    original_content = model_path.read_bytes()
    with pytest.raises(TypeError, match=message):
        clfast.save(model, model_path)
    assert model_path.read_bytes() == original_content


def test_failed_write_leaves_directory_unchanged(model_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    original_content = model_path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left on device: .*model"):
        clfast.save(CountVectorizer(), model_path)
    assert {file: file.read_bytes() for file in model_path.parent.iterdir()} == {
        model_path: original_content
    }


def test_truncated_or_corrupted_file_is_rejected(model_path):
    content = model_path.read_bytes()
    for offset in range(0, len(content), 3):
        truncated = content[:offset]
        bit_flipped = truncated + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        for corrupted in (truncated, bit_flipped):
            model_path.write_bytes(corrupted)
            with pytest.raises(ValueError, match=r"cannot load .*model: it"):
                clfast.load(model_path)


def test_newer_format_version_is_rejected(model_path):
    manifest, arrays = read_model_file(model_path)
    write_model_file(
        model_path, json.dumps(json.loads(manifest) | {"format": FORMAT_VERSION + 1}), arrays
    )
    with pytest.raises(ValueError, match=r"from a newer clfast.*upgrade"):
        clfast.load(model_path)


def test_load_does_not_execute_code_from_file(model_path):
    marker_path = model_path.with_name("executed")

    class CreateFileOnUnpickle:
        def __reduce__(self):
            return marker_path.touch, ()

    manifest, arrays = read_model_file(model_path)
    write_model_file(model_path, manifest.replace("TextClassifier", "pathlib.Path"), arrays)
    with pytest.raises(ValueError, match="which this version of clfast does not have"):
        clfast.load(model_path)
    model_path.write_bytes(pickle.dumps(CreateFileOnUnpickle()))
    with pytest.raises(ValueError, match="not a clfast model file"):
        clfast.load(model_path)
    assert not marker_path.exists()


@parametrize_estimators
@pytest.mark.slow
def test_every_array_is_validated(entry, model_path):
    clfast.save(entry.create_estimator().fit(*entry.make_data()), model_path)
    manifest, arrays = read_model_file(model_path)
    for key, array in arrays.items():
        for invalid_array in (array[:-1], array[None], np.full(array.shape, np.nan)):
            write_model_file(model_path, manifest, arrays | {key: invalid_array})
            with pytest.raises(ValueError, match="cannot load"):
                clfast.load(model_path)
