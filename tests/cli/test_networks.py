"""Tests of `clfast train --model` with neural networks."""

import json
from pathlib import Path

import pytest

import clfast
from tests.cli.files import LABELS, TEXTS, parse_jsonl, write_csv

pytestmark = pytest.mark.usefixtures("trained_model")


@pytest.mark.parametrize("architecture", ["cnn", "lstm", "mlp"])
def test_network_train_evaluate_and_predict(run_cli, architecture):
    write_csv("rows.csv", body=[*TEXTS, "?"], topic=[*LABELS[:-9], *[""] * 10])
    stderr = run_cli(
        f"train rows.csv --text body --label topic --model {architecture} -o network"
    ).err
    assert "from 81 labelled rows" in stderr
    assert "the 10 unlabelled rows" in stderr
    assert json.loads(run_cli("evaluate network rows.csv --json").out)["accuracy"] > 0.95
    rows = parse_jsonl(run_cli("predict network rows.csv").out)
    model = clfast.load("network")
    assert [row["predicted"] for row in rows] == model.predict([*TEXTS, "?"]).tolist()
    assert rows[0]["confidence"] == pytest.approx(model.predict_proba(TEXTS[:1]).max(), abs=1e-6)


def test_word_vectors_initialize_embeddings(run_cli):
    Path("vectors.txt").write_text(f"{TEXTS[0].split()[0]} 1 2 3\nunseen 4 5 6\n", "utf-8")
    run_cli("train train.csv --model cnn --vectors vectors.txt -o network")
    network = clfast.load("network").network_
    assert network.coefs_[0][network.vocabulary_["unseen"]].tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model cnn --stream", "--stream needs --model linear"),
        ("--model mlp --features words", "--features needs --model linear"),
        ("--vectors test.csv", "--vectors needs --model cnn"),
        ("--model lstm --vectors test.csv", "test.csv has no word vectors"),
    ],
)
def test_options_of_other_model_types_are_rejected(run_cli, options, message):
    assert message in run_cli(f"train train.csv {options} -o network", status=2).err
