"""Tests of `clfast train --stream` and `clfast cluster --stream`."""

import io
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from numpy.testing import assert_allclose

import clfast
from benches.experiments.streaming import measure_accuracy
from benches.text_sets import load_text_dataset
from clfast._batch import reservoir, shuffle_store
from tests.cli.files import LABELS, TEXTS, parse_jsonl, read_csv, write_csv, write_jsonl
from tests.synthetic_data import make_noisy_topics

pytestmark = pytest.mark.usefixtures("small_blocks", "trained_model")


@pytest.fixture
def small_reservoir(monkeypatch):
    monkeypatch.setattr(reservoir, "MAX_ROWS", 60)
    monkeypatch.setattr(shuffle_store, "CHUNK_BYTES", 200)


def predict_probabilities(model_path):
    return clfast.load(model_path).predict_proba(TEXTS)


@pytest.mark.parametrize("options", ["", "--id id", "--source test.csv", "--labels sheet.csv"])
def test_training_matches_in_memory_when_rows_fit_in_reservoir(run_cli, options):
    write_csv("in.csv", id=range(91), text=[*TEXTS, " "], label=LABELS[:12] + [""] * 79)
    run_cli(f"suggest in.csv -n 3 -o sheet.csv {options if '--id' in options else ''}")
    rows = read_csv("sheet.csv")
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    write_csv("sheet.csv", **columns | {"label": ["new", "", "cats"]})
    if "--id" in options:
        options += " --labels sheet.csv"
    expected = run_cli(f"train in.csv {options} -o memory.clfast").err
    actual = run_cli(f"train in.csv {options} -o stream.clfast --stream").err
    assert actual.replace("stream.clfast", "memory.clfast") == expected
    assert_allclose(predict_probabilities("stream.clfast"), predict_probabilities("memory.clfast"))


@pytest.mark.usefixtures("small_reservoir")
@pytest.mark.parametrize("n_labels", [150, 3000])
@pytest.mark.slow
def test_training_uses_rows_outside_reservoir(run_cli, n_labels, monkeypatch):
    monkeypatch.setattr(reservoir, "MAX_ROWS", 600)
    texts, labels = make_noisy_topics(3000)
    test_texts, test_labels = make_noisy_topics(3000, seed=1)
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    write_jsonl("a.jsonl", sorted(rows[:n_labels], key=lambda row: row["label"]))
    write_jsonl("b.jsonl", [{"text": text} for text in [*texts[n_labels:], "w1"]])
    Path("all.jsonl").write_text(Path("a.jsonl").read_text() + Path("b.jsonl").read_text())
    message = run_cli("train --stream a.jsonl b.jsonl -o stream --features words").err
    assert f"{n_labels:,} labelled and {3001 - n_labels:,} unlabelled" in message
    run_cli("train all.jsonl -o memory --features words")
    streaming_model = clfast.load("stream")
    in_memory_model = clfast.load("memory")
    accuracy = streaming_model.score(test_texts, test_labels)
    assert accuracy > in_memory_model.score(test_texts, test_labels) - 0.02
    if n_labels == 3000:
        assert streaming_model.estimate_.low < accuracy < streaming_model.estimate_.high


@pytest.mark.parametrize(
    ("name", "n_per_class", "seeds"), [("CLINC150", 5, range(3)), ("Banking77", 1000, [0])]
)
def test_accuracy_is_within_two_points_of_in_memory_on_public_data(
    name, n_per_class, seeds, public_data, tmp_path, monkeypatch
):
    monkeypatch.undo()
    streaming_accuracy, in_memory_accuracy = (
        fmean(
            measure_accuracy(load_text_dataset(name), n_per_class, seed, is_streaming, tmp_path)
            for seed in seeds
        )
        for is_streaming in (True, False)
    )
    assert streaming_accuracy > in_memory_accuracy - 0.02


@pytest.mark.usefixtures("small_reservoir")
def test_duplicate_texts_do_not_inflate_accuracy_estimate(run_cli):
    texts, labels = make_noisy_topics(150)
    write_csv("in.csv", text=texts * 30, label=labels * 30)
    run_cli("train --stream in.csv -o model")
    assert clfast.load("model").estimate_.accuracy < 0.8


@pytest.mark.usefixtures("small_reservoir")
def test_rare_class_and_label_case_conflict_in_last_rows_are_detected(run_cli):
    write_csv("in.csv", text=[*TEXTS * 10, "owl hoot"], label=[*LABELS * 10, "owls"])
    run_cli("train --stream in.csv -o model")
    assert "owls" in clfast.load("model").classes_
    write_jsonl("second.jsonl", [{"text": "cat", "label": "Cats"}])
    error = run_cli("train --stream in.csv second.jsonl -o model", status=2).err
    assert "'cats' (line 2) and 'Cats' (second.jsonl, line 1)" in error
    assert "(line 1 of second.jsonl)" in run_cli("train in.csv second.jsonl -o model", status=2).err


def test_labelled_table_is_combined_with_unlabelled_plain_text(run_cli):
    write_csv("few.csv", body=TEXTS[:9], kind=LABELS[:9])
    Path("many.txt").write_text("\n".join(TEXTS[9:]), "utf-8")
    message = run_cli("train --stream many.txt few.csv --text body --label kind -o model").err
    assert "9 labelled and 81 unlabelled" in message
    assert clfast.load("model").text_columns_ == ["body"]
    message = run_cli("train --stream test.csv few.csv --text text -o model", status=2).err
    assert "few.csv has no column 'text'" in message
    write_csv("other.csv", text=TEXTS, kind=LABELS)
    message = run_cli("train --stream test.csv other.csv -o m").err
    assert "no column of labels, such as other.csv" in message


def test_clustering_matches_in_memory_when_rows_fit_in_reservoir(run_cli, monkeypatch):
    expected = run_cli("cluster test.csv -k 3")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("test.csv").read_bytes())))
    assert run_cli("cluster --stream - --format csv -k 3") == expected


@pytest.mark.usefixtures("small_reservoir")
@pytest.mark.parametrize("by_id", [False, True])
def test_every_row_is_assigned_and_constraints_are_satisfied(run_cli, by_id):
    write_csv("in.csv", id=[f"r{row + 1}" for row in range(901)], text=[*TEXTS * 10, "?"])
    id_prefix = "r" if by_id else ""
    id_option = "--id id" if by_id else ""
    write_csv("pairs.csv", first=[f"{id_prefix}700"], second=[f"{id_prefix}703"], same=["yes"])
    stdout, stderr = run_cli(f"cluster --stream in.csv -k 3 --constraints pairs.csv {id_option}")
    clusters = [row["cluster"] for row in parse_jsonl(stdout)]
    assert clusters == [*np.tile(clusters[:3], 300), None]
    assert sorted(clusters[:3]) == [0, 1, 2]
    assert "In a sample of 62 of the 901 rows" in stderr
