"""Tests of `clfast suggest`, label files, source models and class priors."""

import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import clfast
from clfast._annotation.label_file import compute_text_id
from tests.cli.files import LABELS, TEXTS, write_csv, write_csv_rows
from tests.synthetic_data import make_noisy_topics

TRUE_LABELS = dict(zip(TEXTS, LABELS, strict=True))


@pytest.fixture(autouse=True)
def _unlabelled_dataset():
    write_csv("rows.csv", key=[f"{row:03}" for row in range(len(TEXTS))], text=TEXTS)


def read_label_file(path):
    if path.endswith(".xlsx"):
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def edit_in_spreadsheet(path):
    """Label, sort and save rows as a spreadsheet does, converting digit strings to numbers."""
    header, *rows = read_label_file(path)
    for row in rows:
        row[1] = f"{TRUE_LABELS[row[header.index('text')]]} "
    rows = [[int(cell) if cell.isdigit() else cell for cell in row] for row in sorted(rows)]
    if path.endswith(".xlsx"):
        pd.DataFrame(rows, columns=header).iloc[:, ::-1].to_excel(path, index=False, startrow=2)
    else:
        write_csv_rows(
            path, ["\ufeff" + header[0], *header[1:]], *rows, [""] * len(header), delimiter=";"
        )


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("id_option", ["", "--id key"])
def test_two_labelling_rounds_through_spreadsheet(run_cli, extension, id_option):
    original_bytes = Path("rows.csv").read_bytes()
    stderr = run_cli(f"suggest rows.csv -n 6 -o round1.{extension} {id_option}").err
    assert f"--labels round1.{extension} -o" in stderr
    header, *first_round_rows = read_label_file(f"round1.{extension}")
    assert header == ["clfast_id", "label", "key", "text", "chosen_by"]
    edit_in_spreadsheet(f"round1.{extension}")
    run_cli(f"suggest rows.csv -n 6 -o round2.{extension} --labels round1.{extension} {id_option}")
    second_round_rows = read_label_file(f"round2.{extension}")[1:]
    assert len({row[0] for row in first_round_rows + second_round_rows}) == 12
    edit_in_spreadsheet(f"round2.{extension}")
    label_options = f"--labels round1.{extension} --labels round2.{extension}"
    stderr = run_cli(f"train rows.csv -o model {label_options} {id_option}").err
    assert "3 classes from 12 labelled and 78 unlabelled" in stderr
    assert "90% interval" in stderr
    assert clfast.load("model").score(TEXTS, LABELS) > 0.95
    assert Path("rows.csv").read_bytes() == original_bytes


def test_label_file_with_labels_is_not_overwritten(run_cli):
    run_cli("suggest rows.csv -n 3 -o round1.csv")
    run_cli("suggest rows.csv -n 4 -o round1.csv")
    edit_in_spreadsheet("round1.csv")
    original_bytes = Path("round1.csv").read_bytes()
    assert "may contain labels" in run_cli("suggest rows.csv -o round1.csv", status=2).err
    stderr = run_cli("suggest rows.csv -o round1.csv --labels round1.csv", status=2).err
    assert "also an input" in stderr
    assert Path("round1.csv").read_bytes() == original_bytes


def test_formula_like_texts_are_written_as_strings(run_cli):
    texts = ["=1+1", "+a b", "-a b c", "@SUM(A1)", "\x1b[2J bell\x07", "#N/A", "long 😀" * 9000]
    write_csv_rows("special.csv", ["text", "=head"], *((text, "007") for text in texts))
    run_cli("suggest special.csv -o sheet.xlsx")
    cells = [cell for row in openpyxl.load_workbook("sheet.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value} == {"s"}
    assert {*texts[:4], "#N/A", "=head", "007"} < {cell.value for cell in cells}
    assert max(len((cell.value or "").encode("utf-16-le")) for cell in cells) < 2 * 32_768
    run_cli("suggest special.csv -o sheet.csv")
    assert not [
        cell for row in read_label_file("sheet.csv") for cell in row if cell.startswith((*"=+-@",))
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([("t0", "cats")], "line 2: rows.csv has no row with the clfast_id 't0'"),
        ([("", "cats")], "has no row with the clfast_id ''"),
        ([(0, "cats"), (1, "dogs"), (0, "fish")], "'fish' here, but 'cats' in sheet.csv, line 2"),
        ([(0, "cats"), (1, "Cats")], "differ only in case"),
        ([(0, "cats"), (1, "")], "only one class, 'cats', in 'label' or in sheet.csv"),
    ],
)
def test_invalid_label_file_is_rejected(run_cli, lines, message):
    rows = [
        (key if isinstance(key, str) else compute_text_id(TEXTS[key]), label)
        for key, label in lines
    ]
    write_csv_rows("sheet.csv", ["clfast_id", "label"], *rows)
    assert message in run_cli("train rows.csv -o model --labels sheet.csv", status=2).err


def test_label_file_extends_dataset_labels_and_preserves_their_type(run_cli):
    rows = [{"text": text, "topic": row if row < 2 else None} for row, text in enumerate(TEXTS)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ids = list(map(compute_text_id, TEXTS))
    write_csv_rows(
        "sheet.csv", ["clfast_id", "label", "topic"], [ids[3], "0.0", ""], [ids[4], "", "1"]
    )
    assert "4 labelled" in run_cli("train rows.jsonl --label topic --labels sheet.csv -o model").err
    assert clfast.load("model").classes_.tolist() == [0, 1]
    write_csv_rows("sheet.csv", ["clfast_id", "label"], [ids[1], "0"])
    error = run_cli("train rows.jsonl --label topic --labels sheet.csv -o m", status=2).err
    assert "but 1 in rows.jsonl, line 2" in error


def test_uncertainty_samples_are_excluded_from_accuracy_estimate(run_cli):
    mislabelled_rows = [
        (compute_text_id(TEXTS[row]), LABELS[row - 1], "uncertain row") for row in range(60, 90)
    ]
    correct_rows = [(compute_text_id(TEXTS[row]), LABELS[row], "cluster") for row in range(60)]
    rows = [("clfast_id", "label", "chosen_by"), *correct_rows, *mislabelled_rows]
    estimates = []
    for n_columns in (2, 3):
        write_csv_rows("sheet.csv", *(row[:n_columns] for row in rows))
        run_cli("train rows.csv --labels sheet.csv -o model")
        estimates.append(clfast.load("model").estimate_.accuracy)
    assert estimates[0] + 0.1 < estimates[1]


def test_stored_label_file_ids_match_their_rows(run_cli):
    shutil.copy(Path(__file__).parents[1] / "serialization/fixtures/labels-1.csv", "stored.csv")
    write_csv_rows("pets.csv", ["text"], ["Cats\r\n purr "], ["aja\u0301 狗"], ["other"])
    assert "2 labelled" in run_cli("train pets.csv --labels stored.csv -o model").err


@pytest.mark.parametrize("source", ["old.csv", "old.clfast"])
def test_source_accepts_dataset_or_model(run_cli, source):
    texts, labels = make_noisy_topics(600)
    test_texts, test_labels = make_noisy_topics(600, seed=1)
    write_csv_rows("old.csv", ["text", "label"], *zip(texts[9:], labels[9:], strict=True))
    write_csv_rows("new.csv", ["text", "label"], *zip(texts[:9], labels[:9], strict=True))
    run_cli("train old.csv -o old.clfast")
    run_cli("train new.csv -o baseline")
    assert f"and from {source}" in run_cli(f"train new.csv --source {source} -o model").err
    baseline_accuracy = clfast.load("baseline").score(test_texts, test_labels)
    assert clfast.load("model").score(test_texts, test_labels) > baseline_accuracy + 0.15
    stderr = run_cli("train new.csv --source old.clfast -o old.clfast", status=2).err
    assert "also an input" in stderr


def test_source_with_integer_labels_accepts_new_string_class(run_cli):
    clfast.save(clfast.TextClassifier().fit(TEXTS, [10, 9, None] * 30), "old")
    write_csv_rows(
        "new.csv", ["text", "label"], *zip(TEXTS[:30], ["", "9", "fish"] * 10, strict=True)
    )
    run_cli("train new.csv --source old -o model")
    assert clfast.load("model").score(TEXTS, ["10", "9", "fish"] * 30) > 0.9


def test_class_priors_must_cover_exactly_the_classes(run_cli):
    write_csv_rows("pets.csv", ["text", "label"], *zip(TEXTS, ["a=b", "c", ""] * 30, strict=True))
    run_cli("train pets.csv -o model --share a=b=75% --share c=25")
    assert clfast.load("model").class_shares_ == {"a=b": 0.75, "c": 0.25}
    assert "missing for 'a=b'" in run_cli("train pets.csv -o model --share c=1", status=2).err
    assert (
        "'d', which is not a class" in run_cli("train pets.csv -o model --share d=1", status=2).err
    )


def test_xlsx_is_accepted_as_input_but_rejected_as_prediction_output(run_cli):
    with pd.ExcelWriter("rows.xlsx") as writer:
        pd.DataFrame({"notes": ["none"]}).to_excel(writer, sheet_name="About")
        pd.DataFrame({"text": TEXTS, "label": [1, 2, None] * 30}).to_excel(
            writer, sheet_name="Rows"
        )
    assert "2 classes from 60 labelled" in run_cli("train rows.xlsx -o model").err
    assert (
        "would truncate long texts" in run_cli("predict model rows.xlsx -o out.xlsx", status=2).err
    )
    Path("truncated.xlsx").write_bytes(Path("rows.xlsx").read_bytes()[:900])
    assert "not a valid workbook" in run_cli("train truncated.xlsx -o model", status=2).err
    assert "needs a Unix terminal" in run_cli("annotate rows.xlsx", status=2).err


def test_curve_accepts_label_files(run_cli):
    write_csv_rows(
        "sheet.csv",
        ["clfast_id", "label"],
        *((compute_text_id(text), TRUE_LABELS[text]) for text in TEXTS[:30]),
    )
    command = "curve rows.csv --labels sheet.csv --methods svm --folds 2 --repeats 1 --sizes 6"
    assert "30 of 90 rows have one of 3 labels" in run_cli(command).err
    assert "also an input" in run_cli(f"{command} -o sheet.csv", status=2).err
    assert "--labels FILE" in run_cli("train rows.csv -o model", status=2).err
