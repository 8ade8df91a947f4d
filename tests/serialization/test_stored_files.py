"""Files written_keys by earlier releases must load without data loss in every later release."""

import json

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clfast
from clfast._annotation.constraint_file import ConstraintFile
from clfast._annotation.labelled_rows import LabelledRows
from clfast._serialization.registry import CLASSES
from clfast._tables.read import read_table
from clfast.cli import main
from tests.serialization.model_files import FIXTURE_DIRECTORY, read_manifest
from tests.serialization.stored_inputs import INPUTS, LetterEncoder, to_array

RELEASE_DIRECTORY = FIXTURE_DIRECTORY / "release-0.3.0"
OPTIONAL_STATE_DIRECTORY = FIXTURE_DIRECTORY / "format-1-optional"
OPTIONAL_STATE_CASES = json.loads((OPTIONAL_STATE_DIRECTORY / "expected.json").read_bytes())
MODEL_PATHS = sorted(FIXTURE_DIRECTORY.rglob("*.clfast"))


def read_model_node(path):
    return json.loads(read_manifest(path))["model"]


def iter_state_keys(node, prefix=""):
    """Yield `Class.key.subkey` and its value for each key of each fitted state in a manifest."""
    match node:
        case {"estimator": {"class": name, "parameters": parameters, "state": state}}:
            yield from iter_state_keys([*parameters.values()])
            yield from iter_state_keys(state, name)
        case {"dict": pairs} if prefix:
            for key, value in pairs:
                yield f"{prefix}.{key}", value
                yield from iter_state_keys(value, f"{prefix}.{key}")
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from iter_state_keys(child, prefix)


def resave_model(path, directory):
    clfast.save(clfast.load(path), directory / "copy.clfast")
    return directory / "copy.clfast"


@pytest.mark.parametrize("name", ["default", "mlp", "revised", "words"])
def test_models_from_train_predict_as_released(name, capsys):
    assert (
        main(
            [
                "predict",
                str(RELEASE_DIRECTORY / f"{name}.clfast"),
                str(RELEASE_DIRECTORY / "new.csv"),
            ]
        )
        == 0
    )
    actual = list(map(json.loads, capsys.readouterr().out.splitlines()))
    expected = map(
        json.loads, (RELEASE_DIRECTORY / f"{name}.expected.jsonl").read_bytes().splitlines()
    )
    assert actual == [pytest.approx(row, abs=2e-6) for row in expected]


@pytest.mark.parametrize(("command", "name"), [("tag", "tagger"), ("parse", "dmv")])
def test_sentence_models_annotate_as_released(command, name, tmp_path):
    model_path = RELEASE_DIRECTORY / f"{name}.clfast"
    treebank_path = RELEASE_DIRECTORY / "treebank.conllu"
    output_path = tmp_path / "output.conllu"
    assert (
        main([command, "apply", str(model_path), str(treebank_path), "-o", str(output_path)]) == 0
    )
    assert output_path.read_bytes() == (RELEASE_DIRECTORY / f"{name}.expected.conllu").read_bytes()


@pytest.mark.parametrize("name", OPTIONAL_STATE_CASES)
def test_models_with_optional_state_give_recorded_outputs(name, monkeypatch):
    monkeypatch.setattr("clfast._text_classifier.encoder._load_encoder", lambda _: LetterEncoder())
    case = OPTIONAL_STATE_CASES[name]
    model = clfast.load(OPTIONAL_STATE_DIRECTORY / name)
    actual = to_array(getattr(model, case["method"])(INPUTS[case["input"]]))
    if actual.dtype.kind == "U":
        assert_array_equal(actual, case["output"])
    else:
        assert_allclose(actual, case["output"], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("tokenizer-*/*.clfast")), ids=lambda path: path.stem
)
def test_models_keep_their_tokenizer_version(path, tmp_path):
    """The texts have elisions and spelling variants, on which the versions differ."""
    case = json.loads(path.with_name("expected.json").read_bytes())[path.stem]
    for file in path, resave_model(path, tmp_path):
        actual = to_array(getattr(clfast.load(file), case["method"])(case["texts"]))
        assert_allclose(actual, case["output"], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_loading_retains_every_stored_key(path, tmp_path):
    """An absent optional key reads as None, so a renamed key would be dropped without an error."""
    stored_keys, resaved_keys = (
        {key for key, value in iter_state_keys(read_model_node(file)) if value is not None}
        for file in (path, resave_model(path, tmp_path))
    )
    assert stored_keys <= resaved_keys


def test_written_keys_equal_the_checked_in_list(tmp_path):
    """A key may be added to the list. Renaming or removing one needs a migration."""
    model_nodes = [read_model_node(resave_model(path, tmp_path)) for path in MODEL_PATHS]
    written_keys = {key for key, _ in iter_state_keys(model_nodes)}
    assert sorted(written_keys) == (FIXTURE_DIRECTORY / "state-keys.txt").read_text("utf-8").split()
    assert {key.partition(".")[0] for key in written_keys} == set(CLASSES)


def read_stored_labels(path, id_column=None):
    rows = LabelledRows(
        read_table(RELEASE_DIRECTORY / "rows.csv", ["body"]), ["body"], "label", id_column
    )
    rows.apply_label_file(path)
    return {row: rows.labels[row] for row in rows.listed_rows}


@pytest.mark.parametrize(("name", "id_column"), [("labels.csv", None), ("labels-by-id.xlsx", "id")])
def test_label_files_from_suggest_label_same_rows(name, id_column):
    expected = {47: "money", 80: "money", 64: "sport", 33: "weather", 86: "money", 36: "weather"}
    assert read_stored_labels(RELEASE_DIRECTORY / name, id_column) == expected


def test_escaped_labels_from_annotate_are_unescaped():
    labels = read_stored_labels(FIXTURE_DIRECTORY / "labels-1-escaped.csv")
    assert set(labels.values()) == {"-5%", "+44 20 1234", "=top", "NA", None}


def test_constraint_file_from_cluster_identifies_same_pairs():
    texts = read_table(RELEASE_DIRECTORY / "rows.csv", ["body"]).get_texts(["body"])
    ids = [str(number) for number in range(1, 91)]
    pairs = ConstraintFile(
        FIXTURE_DIRECTORY / "constraints-1.csv", RELEASE_DIRECTORY / "rows.csv", texts, ids, 90
    )
    pairs.read()
    assert pairs.answers == {
        (27, 39): True,
        (4, 27): False,
        (27, 35): None,
        (4, 35): False,
        (27, 37): True,
        (27, 32): False,
    }
