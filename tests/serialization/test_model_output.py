"""Validation of the output path to which a command writes a model."""

import numpy as np
import pytest
import safetensors.numpy

import clfast
from clfast._serialization.model_file import check_model_output
from clfast.naive_bayes import MultinomialNB


@pytest.mark.parametrize("name", ["a.csv", "a.JSONL.zst", "a.txt", "a.conllu", "a.mrg", "a.arff"])
def test_data_extension_is_rejected(tmp_path, name):
    with pytest.raises(ValueError, match="is the extension of a data file"):
        check_model_output(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [b"x", b"le chat\n" * 100, safetensors.numpy.save({"weights": np.ones(2)})],
    ids=["byte", "text", "safetensors"],
)
def test_existing_file_that_is_not_a_model_is_rejected(tmp_path, content):
    path = tmp_path / "model.clfast"
    path.write_bytes(content)
    with pytest.raises(ValueError, match="exists and is not a clfast model"):
        check_model_output(path)


def test_missing_file_empty_file_and_model_are_accepted(tmp_path):
    (tmp_path / "empty").touch()
    clfast.save(MultinomialNB(), tmp_path / "model.v2")
    for name in "missing", "empty", "model.v2":
        assert check_model_output(tmp_path / name) is None
