"""Fuzz test: a corrupt model file either raises `ValueError` or loads as a usable model.

A loaded model may still reject its input with `ValueError`. Most mutated files are rewritten with
a valid checksum, so that they exercise the validation of the contents.
"""

import json
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pytest

import clfast
from clfast._tables.columns import from_strings
from clfast._workflows.models import load_predictor
from clfast.neural_network import TextNetwork
from tests.contract.estimators import ENTRIES
from tests.contract.sentences import SENTENCE_ENTRIES
from tests.fuzz.mutators import mutate_bytes, mutate_json, run_fuzzer
from tests.serialization.model_files import read_model_file, write_model_file

pytestmark = pytest.mark.slow


class SavedModel(NamedTuple):
    """A valid model file, with the name and the arguments of the method to call after loading."""

    method: str
    inputs: list | tuple
    data: bytes
    manifest: str
    arrays: dict[str, np.ndarray]


def mutate_array(array, rng):
    match rng.randrange(6):
        case 0 if array.ndim:
            return array[: rng.randint(0, len(array))]
        case 1:
            return np.ascontiguousarray(array.T)
        case 2:
            return array.astype(rng.choice(["bool", "u1", "i4", "u4", "i8", "f4", "f8"]))
        case 3:
            return np.zeros_like(array)
    array = array.copy()
    for _ in range(rng.choice([1, 3]) if array.size else 0):
        value = rng.choice([0, 1, -1, 2, 1000, 2**31, 2**62, 1e300, array.flat[0]])
        array.flat[rng.randrange(array.size)] = np.array(value).astype(array.dtype)
    return array


def build_seed_corpus(path):
    """Save a fitted model of each estimator to `path`, and return the files to mutate.

    A file is listed several times to increase its sampling probability.
    """

    def save_model(model, method, inputs):
        clfast.save(model, path)
        return SavedModel(method, inputs, path.read_bytes(), *read_model_file(path))

    corpus = []
    for entry in ENTRIES:
        training_data = entry.make_data()
        model = entry.create_estimator().fit(*training_data)
        corpus.append(save_model(model, entry.output_method, training_data[:1]))
    sentences = [["the", "balum", "baled", "."], ["DET", "NOUN"]]
    for entry in SENTENCE_ENTRIES:
        model = entry.create_estimator().fit(*entry.make_data(8))
        inputs = [sentences, sentences] if entry.output_method == "align" else [sentences]
        corpus += [save_model(model, entry.output_method, inputs)] * 2
    network = TextNetwork("mlp").fit(["a cat", "a dog"], [0, 1])
    corpus.append(save_model(network, "predict", [["cat", ""]]))
    # The command line loads a TextClassifier through a separate code path, `load_predictor`.
    corpus += [saved for saved in corpus if '"TextClassifier"' in saved.manifest] * 4
    return corpus


def test_corrupt_model_file_is_rejected_or_usable(tmp_path):
    path = tmp_path / "model"
    corpus = build_seed_corpus(path)

    def check_mutated_model(rng):
        method, inputs, data, manifest, arrays = rng.choice(corpus)
        match rng.randrange(8):
            case 0:
                path.write_bytes(mutate_bytes(data[:2000], rng) + data[2000:])
            case 1:
                write_model_file(
                    path, mutate_bytes(manifest.encode(), rng).decode(errors="replace"), arrays
                )
            case 2 | 3 | 4 if arrays:
                key = rng.choice(sorted(arrays))
                write_model_file(path, manifest, arrays | {key: mutate_array(arrays[key], rng)})
            case _:
                write_model_file(path, json.dumps(mutate_json(json.loads(manifest), rng)), arrays)
        with suppress(ValueError):
            predictor = load_predictor(path, None)
            if getattr(predictor, "fingerprint", None) is None:
                predictor.most_probable(from_strings(["cat", ""]))
        try:
            model = clfast.load(path)
        except ValueError as error:
            if not str(error).startswith("cannot load"):
                raise
            return
        # Skip models with an `encoder`, since prediction would download the model of that name.
        if getattr(model, "encoder", None) is None and hasattr(model, method):
            with suppress(ValueError):
                getattr(model, method)(*inputs)

    with warnings.catch_warnings(action="ignore"):
        run_fuzzer(check_mutated_model, 1500)
