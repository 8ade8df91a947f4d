"""The Python calls behind the commands."""

import csv
from pathlib import Path

import pytest

import clfast
from clfast._batch import reservoir
from clfast.cli import main
from tests.synthetic_data import make_topics

OPTIONS = clfast.FileOptions(text="body", label="topic")


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def _input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = make_topics(150)
    for name, column in ("train.csv", labels[:15] + [""] * 135), ("test.csv", labels):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("body", "topic"), *zip(texts, column, strict=True)])


@pytest.mark.parametrize("stream", [False, True])
def test_train_model_writes_the_same_file_as_the_command(stream, monkeypatch, capsys):
    monkeypatch.setattr(reservoir, "MAX_ROWS", 90)
    model = clfast.train_model("train.csv", "python.clfast", options=OPTIONS, stream=stream)
    assert capsys.readouterr() == ("", "")
    command = "train train.csv -o command.clfast --text body --label topic".split()
    assert main(command + ["--stream"] * stream) == 0
    assert Path("python.clfast").read_bytes() == Path("command.clfast").read_bytes()
    assert model.score(*make_topics(60, seed=1)) > 0.9


def test_train_model_without_output_writes_no_file():
    model = clfast.train_model([Path("train.csv")], options=OPTIONS, stream=True)
    assert model.text_columns_ == ["body"]
    assert sorted(path.name for path in Path().iterdir()) == ["test.csv", "train.csv"]


def test_evaluate_model_agrees_with_predict_files():
    clfast.train_model("train.csv", "model.clfast", options=OPTIONS)
    assert clfast.predict_files("model.clfast", "test.csv", "predicted.csv") == 150
    n_correct = sum(row["predicted"] == row["topic"] for row in read_rows("predicted.csv"))
    metrics = clfast.evaluate_model("model.clfast", "test.csv")
    assert metrics["accuracy"] == n_correct / 150 > 0.9
    assert metrics["per_class"]["cats"]["support"] == 50


def test_cluster_texts_stores_and_satisfies_the_oracle_answers():
    _, labels = make_topics(150)

    def is_same_topic(rows):
        first, second = (labels[int(row_id) - 1] for row_id in rows)
        return first == second

    summary = clfast.cluster_texts(
        "test.csv", "clusters.csv", 3, options=OPTIONS, oracle=is_same_topic, max_queries=12
    )
    clusters = [row["cluster"] for row in read_rows("clusters.csv")]
    assert summary.sizes == [clusters.count(cluster) for cluster in "012"]
    answers = read_rows("test-answers.csv")
    assert len(answers) == 12
    for answer in answers:
        is_same_cluster = clusters[int(answer["first"]) - 1] == clusters[int(answer["second"]) - 1]
        assert is_same_cluster == (answer["same"] == "yes")


@pytest.mark.parametrize(
    "arguments", [{"text": 1}, {"format": "xml"}, {"delimiter": "::"}, {"no_header": "yes"}]
)
def test_invalid_file_option_is_named_in_the_error(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} is "):
        clfast.FileOptions(**arguments)


def test_queries_require_an_oracle():
    with pytest.raises(ValueError, match="max_queries is 5, but oracle is None"):
        clfast.cluster_texts("test.csv", "clusters.csv", 3, options=OPTIONS, max_queries=5)
