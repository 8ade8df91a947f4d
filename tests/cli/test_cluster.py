"""Tests of `clfast cluster`."""

import io
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from clfast._workflows.cluster_map import separate_markers
from tests.cli.files import LABELS, TEXTS, parse_jsonl, read_csv, write_csv
from tests.synthetic_data import TOPICS


@pytest.fixture
def run_cluster(run_cli, monkeypatch):
    """Write `rows.csv`, and return a function that runs `clfast cluster` with the given `stdin`."""
    write_csv("rows.csv", id=[f"r{row}" for row in range(91)], text=[*TEXTS, ""])

    def run_cluster(arguments, stdin="", *, status=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin) if isinstance(stdin, str) else stdin)
        return run_cli(f"cluster {arguments}", status=status)

    return run_cluster


def read_clusters(path="out.csv"):
    return [row["cluster"] for row in read_csv(path)]


def test_writes_cluster_assignments_and_prints_sizes_and_top_terms(run_cluster):
    lines = run_cluster("rows.csv -k 3 -o out.csv --plot map.png").out.splitlines()
    assert adjusted_rand_score(read_clusters()[:90], LABELS) == 1
    assert (read_clusters()[90], lines[4].split()[:2]) == ("", ["none", "1"])
    for line in lines[1:4]:
        cluster, size, *words = line.replace(",", "").split()
        assert size == "30"
        assert set(words) <= set(TOPICS[LABELS[read_clusters().index(cluster)]])
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    stdout, stderr = run_cluster("rows.csv -k 3")
    assert [str(row["cluster"]) for row in parse_jsonl(stdout)[:90]] == read_clusters()[:90]
    assert "top terms" in stderr


@pytest.mark.parametrize(("ids", "option"), [("1,2", ""), ("r0,r1", "--id id")])
def test_must_link_constraint_is_satisfied(run_cluster, ids, option):
    Path("pairs.csv").write_text(f"first,second,same\n{ids},Yes\n")
    run_cluster(f"rows.csv -k 3 -o out.csv --constraints pairs.csv {option}")
    assert read_clusters()[0] == read_clusters()[1]


def test_contradiction_is_reported_with_input_row_numbers(run_cluster):
    Path("pairs.csv").write_text("first,second,same\n1,2,yes\n2,3,yes\n1,3,no\n")
    assert "rows 1-2-3 are joined" in run_cluster("rows.csv -k 3 --constraints pairs.csv").err


def test_answers_are_saved_immediately_and_pairs_are_not_queried_twice(run_cluster):
    class InterruptedStdin:
        replies = iter(["n\n", "what?\n", "?\n"])

        def readline(self):
            reply = next(self.replies, None)
            if reply is None:
                raise KeyboardInterrupt
            return reply

    first_prompts = run_cluster("rows.csv -k 3 --ask 9", InterruptedStdin(), status=130).err
    assert [row["same"] for row in read_csv("rows-answers.csv")] == ["no", "?"]
    resumed_prompts = run_cluster("rows.csv -k 3 --ask 3 -o out.csv", "n\nn\ny\nn\n").err
    unanswered_pair = re.findall(r"Row (\d+)", first_prompts)[4:]
    assert re.findall(r"Row (\d+)", resumed_prompts)[:2] == unanswered_pair
    pairs = [frozenset((row["first"], row["second"])) for row in read_csv("rows-answers.csv")]
    assert len(set(pairs)) == len(pairs) == 5
    assert "Saved 0 new" in run_cluster("rows.csv -k 3 --ask 3 -o out.csv", "").err


@pytest.mark.parametrize("name", ["pairs.jsonl", "pairs.parquet", "pairs.tsv.gz"])
def test_answers_are_rejected_after_row_order_changes(run_cluster, name):
    run_cluster(f"rows.csv -k 3 --ask 2 --constraints {name}", "n\nn\n")
    run_cluster(f"rows.csv -k 3 --constraints {name}")
    write_csv("rows.csv", text=["a new first row", *TEXTS])
    assert "is no longer" in run_cluster(f"rows.csv -k 3 --constraints {name}", status=2).err


def test_answers_are_rejected_for_rows_with_only_same_prefix_or_id(run_cluster):
    texts = [f"{'Thank you for writing to us. ' * 3}{text}" for text in TEXTS]
    write_csv("rows.csv", id=range(90, 0, -1), text=texts)
    run_cluster("rows.csv -k 3 --ask 2", "n\nn\n")
    command = "rows.csv -k 3 --constraints rows-answers.csv"
    assert "is no longer" in run_cluster(f"{command} --id id", status=2).err
    write_csv("rows.csv", text=texts[::-1])
    assert "is no longer" in run_cluster(command, status=2).err


def test_answers_are_appended_in_existing_dialect_and_reproduce_clusters(run_cluster):
    original_bytes = b"My pairs\n\nnote;;Same;first;second\r\nx;;TRUE;1;4"
    Path("pairs.csv").write_bytes(original_bytes)
    run_cluster("rows.csv -k 3 --constraints pairs.csv --ask 9 -o asked.csv", "n\n" * 9)
    assert re.fullmatch(
        re.escape(original_bytes) + rb"(\r\n;;no;\d+;\d+){9}\r\n", Path("pairs.csv").read_bytes()
    )
    run_cluster("rows.csv -k 3 --constraints pairs.csv -o out.csv")
    assert read_clusters() == read_clusters("asked.csv")


def test_unsatisfied_constraints_are_reported(run_cluster):
    Path("pairs.csv").write_text("first,second,same\n1,2,no\n3,91,yes\n")
    stderr = run_cluster("rows.csv -k 1 --constraints pairs.csv").err
    assert "1 and 2, could not be satisfied" in stderr
    assert "3 and 91, name a row that has no cluster" in stderr


@pytest.mark.parametrize("texts", [["鱼 水", "ሰላም"], ["a", "b"], ["same"] * 5, ["a b", "a b", "c"]])
def test_very_small_inputs_are_clustered(run_cluster, texts):
    write_csv("rows.csv", text=texts)
    run_cluster("rows.csv -k 2 -o out.csv --plot map.svg")
    assert len(set(read_clusters())) == min(len(set(texts)), 2)


def test_row_without_shared_terms_is_unassigned(run_cluster):
    write_csv("rows.csv", text=["the", "zyzzyva", *(f"the {text}" for text in TEXTS * 2)])
    run_cluster("rows.csv -k 3 -o out.csv")
    assert [row for row, cluster in enumerate(read_clusters()) if not cluster] == [1]


@pytest.mark.parametrize(
    ("options", "pairs", "message"),
    [
        ("-k 0", "", "-k is 0"),
        ("-k 91", "", "90 text.s. with words; -k 91 needs at least 91"),
        ("-k 3 -o rows.csv", "", "also an input"),
        ("-k 3 --ask 1 -o rows-answers.csv", "", "the file of constraints"),
        ("-k 3 --ask 1 --constraints rows.csv", "", "also an input"),
        ("-k 3 --plot map.doc", "", "must end in .png"),
        ("-k 3 --constraints none.csv", "", "none.csv: "),
        ("-k 3 --id text", "", "ids must be unique"),
        ("-k 3 --constraints pairs.csv", "0,1,yes", "line 2: rows.csv has no row '0'"),
        ("-k 3 --constraints pairs.csv", "1,2,maybe", "line 2: same is 'maybe'"),
        ("-k 3 --constraints pairs.csv", "1,1,no", "first and second are one row"),
        (
            "-k 3 --constraints pairs.csv",
            "1,2,no\n2,1,yes",
            "line 3: same is 'yes', which contradicts an earlier line",
        ),
    ],
)
def test_invalid_input_prints_single_error(run_cluster, options, pairs, message):
    Path("pairs.csv").write_text(f"first,second,same\n{pairs}\n")
    stderr = run_cluster(f"rows.csv {options}", status=2).err
    assert re.fullmatch(f"clfast: error: .*{message}.*\n", stderr)


def test_accents_do_not_affect_clusters_and_are_preserved_in_top_terms(run_cluster):
    accent_translation = str.maketrans("aeiou", "àéíọú")
    texts = [
        text.translate(accent_translation) if row % 10 < 7 else text
        for row, text in enumerate(TEXTS)
    ]
    write_csv("accented.csv", text=texts)
    summary = run_cluster("accented.csv -k 3 -o out.csv").out
    assert adjusted_rand_score(read_clusters(), LABELS) == 1
    assert "púrr" in summary


def test_only_overlapping_markers_are_moved():
    centers = np.array([[0.0, 0.0]] * 12 + [[50.0, 9.0]])
    marker_size = np.array([2.0, 0.5])
    positions = separate_markers(centers, marker_size)
    assert pdist(positions / marker_size).min() >= 1
    assert np.array_equal(positions[[0, -1]], centers[[0, -1]])
