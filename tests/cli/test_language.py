"""Tests of `clfast tag`, `align`, `project` and `parse`."""

import json
from pathlib import Path

import pytest

import clfast
from clfast import io
from tests import synthetic_language
from tests.cli.files import snapshot_directory
from tests.io.test_sentence_files import CONLLU


def write_conllu(path, sentences, tag_sequences):
    pairs = zip(map(io.ConlluSentence.from_words, sentences), tag_sequences, strict=True)
    io.write_conllu(
        [sentence.replace(upos=tags, head=range(len(sentence))) for sentence, tags in pairs], path
    )


@pytest.fixture(autouse=True)
def _corpus_files():
    source, tags, target, target_tags, links = synthetic_language.make_parallel_corpus(600)
    write_conllu("source.conllu", source[:100], tags[:100])
    write_conllu("target.conllu", target[:100], target_tags[:100])
    io.write_parallel(source, target, "pairs.txt")
    io.write_parallel(source, target, "source.txt", "target.txt")
    io.write_links(links, "gold.links")
    io.write_trees(synthetic_language.make_trees(100), "trees.txt")


@pytest.mark.parametrize(
    "inputs", ["source.conllu", "trees.txt --method lstm", "source.conllu source.txt --method hmm"]
)
@pytest.mark.slow
def test_tag_train_evaluate_and_apply(run_cli, inputs):
    assert "Learned 6 tags" in run_cli(f"tag train {inputs} -o model").err
    scores = json.loads(run_cli("tag evaluate model source.conllu --json").out)
    assert scores["accuracy"] == scores["per_tag"]["NOUN"]["f1"] == 1
    assert "100.0%" in run_cli("tag evaluate model trees.txt").out
    Path("new.txt").write_text("the balum  baled.\n\n")
    rows = [line.split("\t") for line in run_cli("tag apply model new.txt").out.splitlines()]
    assert rows[0] == ["# text = the balum baled."]
    assert [(row[1], row[3], row[9]) for row in rows[3:-1]] == [
        ("baled", "VERB", "SpaceAfter=No"),
        (".", "PUNCT", "_"),
    ]
    assert "\tbaled.\t" in run_cli("tag apply model new.txt --tokenized").out


def test_tag_apply_modifies_only_tag_column_of_words(run_cli):
    run_cli("tag train trees.txt --column xpos -o model")
    Path("input").write_text(CONLLU, "utf-8")
    run_cli("tag apply model input -o out.conllu")
    line_pairs = zip(
        Path("out.conllu").read_text("utf-8").split("\n"), CONLLU.split("\n"), strict=True
    )
    for output_line, input_line in line_pairs:
        output_fields = output_line.split("\t")
        input_fields = input_line.split("\t")
        assert output_fields[:4] + output_fields[5:] == input_fields[:4] + input_fields[5:]
        assert (output_fields != input_fields) == input_fields[0].isdigit()


def test_least_confident_sentences_are_suggested_without_duplicates(run_cli):
    run_cli("tag train source.conllu --source target.conllu -o model")
    Path("new.txt").write_text("the balum baled .\nqq zz\nqq zz\na dinum baled .\n")
    run_cli("tag apply model new.txt source.conllu --suggest 2 -o next.conllu")
    first_sentence, second_sentence = io.read_conllu("next.conllu")
    assert first_sentence.words == ["qq", "zz"] != second_sentence.words


def test_links_are_written_for_every_line(run_cli):
    stdout, stderr = run_cli("align pairs.txt --save model --gold gold.links")
    assert "Alignment error rate: 0." in stderr
    assert run_cli("align source.txt target.txt").out == stdout
    assert run_cli("align pairs.txt --model model").out == stdout
    first_line = Path("pairs.txt").read_text("utf-8").splitlines()[0]
    Path("skipped.txt").write_text(f"a |||\n{'a ' * 1100}||| b\n{first_line}\n\n", "utf-8")
    stderr = run_cli("align skipped.txt --model model -o skipped.links").err
    assert Path("skipped.links").read_text() == f"\n\n{stdout.splitlines()[0]}\n\n"
    assert "2 pair(s) with an empty side: line(s) 1, 4" in stderr
    assert "1 pair(s) with a side of more than 500 words: line(s) 2" in stderr
    assert stdout != run_cli("align pairs.txt --method ibm1 --symmetrize union").out


@pytest.mark.parametrize(
    "inputs", ["source.conllu pairs.txt", "model source.txt target.txt --links gold.links"]
)
def test_project_trains_target_language_tagger(run_cli, inputs):
    run_cli("tag train source.conllu -o model")
    run_cli(f"project {inputs} -o projected")
    assert json.loads(run_cli("tag evaluate projected target.conllu --json").out)["accuracy"] > 0.98


def test_raw_and_tokenized_parallel_text_give_identical_taggers(run_cli):
    Path("raw.txt").write_text(Path("pairs.txt").read_text("utf-8").replace(" .", "."), "utf-8")
    assert Path("raw.txt").stat().st_size < Path("pairs.txt").stat().st_size
    for name in "raw", "pairs":
        run_cli(f"project source.conllu {name}.txt -o {name}")
    assert Path("raw").read_bytes() == Path("pairs").read_bytes()


def test_constituency_parser_outputs_tree_for_every_sentence(run_cli):
    run_cli("parse train trees.txt source.txt --source trees.txt -o model")
    scores = json.loads(run_cli("parse evaluate model trees.txt --json").out)
    assert (scores["f1"], scores["flat"]) == (1, 0)
    Path("new.txt").write_text("the balum baled.\n\n(x)\n")
    stdout, stderr = run_cli("parse apply model new.txt")
    assert stdout.splitlines()[:2] == [
        "(ROOT (S (NP (DET the) (NOUN balum)) (VP (VERB baled)) (PUNCT .)))",
        "(ROOT)",
    ]
    assert "-LRB-" in stdout
    assert "1 of 3 sentence(s) got a flat tree" in stderr
    scores = json.loads(run_cli("parse evaluate model trees.txt --json --max-length 5").out)
    assert scores["flat"] > 50
    run_cli("parse train source.txt --iterations 2 --max-length 6 -o induced")
    assert clfast.load("induced").tags_[0] == "T0"


def test_dependencies_are_learned_from_tags(run_cli):
    assert "EM skipped" in run_cli("parse train source.conllu -o model").err
    run_cli("parse apply model source.conllu -o parsed.conllu")
    assert all(
        sentence.column("deprel").count("root") == 1 for sentence in io.read_conllu("parsed.conllu")
    )
    assert json.loads(run_cli("parse evaluate model parsed.conllu --json").out)["directed"] == 1
    stderr = run_cli("parse apply model source.txt", status=2).err
    assert "plain text, but CoNLL-U is needed" in stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tag train source.txt -o out", "only --method hmm"),
        ("tag train source.conllu --column xpos -o out", "has a tag in xpos"),
        ("tag train source.conllu -o source.conllu", "also an input"),
        ("tag train source.txt --format conllu -o out", "source.txt, line 1: CoNLL-U has 10"),
        ("tag apply source.conllu source.txt", "not a clfast model"),
        ("align source.txt", "line 1: the line has 0 ||| separators"),
        ("align source.txt trees.txt", "600 line(s) and trees.txt has 100"),
        ("align pairs.txt -o out target.txt", "contains both languages"),
        ("align source.conllu target.conllu", "is CoNLL-U"),
        ("tag train source.conllu penn.txt -o out", "penn.txt has another tag set"),
        ("tag train columns.txt --method hmm -o out", "has columns"),
        ("project source.conllu target.txt source.txt --links trees.txt -o out", "not a link"),
        ("align pairs.txt -o out --save out", "two outputs"),
        ("align pairs.txt --gold pairs.txt", "is not a link"),
        ("project source.txt pairs.txt -o out", "read as plain text"),
        ("parse train source.conllu --vertical 2 -o out", "are for --method pcfg"),
    ],
)
def test_invalid_input_prints_error_and_writes_no_output(run_cli, command, message):
    Path("penn.txt").write_text("(S (DT a) (NN b))")
    Path("columns.txt").write_text("a\tDET\nb\tNOUN\n")
    assert message in run_cli(command, status=2).err
    assert not Path("out").exists()


def test_corrected_suggestions_are_not_overwritten(run_cli):
    run_cli("tag train source.conllu -o model")
    output = Path("todo.conllu")
    output.touch()
    command = "tag apply model source.txt --suggest 2 -o todo.conllu"
    run_cli(command)
    corrected = output.read_bytes().replace(b"NOUN", b"PROPN")
    output.write_bytes(corrected)
    assert "may contain corrected tags" in run_cli(command, status=2).err
    assert output.read_bytes() == corrected


@pytest.mark.parametrize(
    "command",
    [
        "tag train {} -o",
        "parse train {} -o",
        "project {} pairs.txt -o",
        "align {} --save",
    ],
)
@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("target.conllu", ".conllu is the extension of a data file"),
        ("new.PTB.gz", ".ptb is the extension of a data file"),
        ("gold.links", "exists and is not a clfast model"),
    ],
)
def test_model_output_does_not_overwrite_data_file(run_cli, command, output, message):
    # The input is unreadable, so this message shows that the output is checked first.
    Path("input").write_bytes(b"\xff")
    original_files = snapshot_directory()
    assert message in run_cli(f"{command.format('input')} {output}", status=2).err
    assert snapshot_directory() == original_files


@pytest.mark.parametrize(
    "command", ["tag apply tagger source.txt", "parse apply grammar source.txt", "align pairs.txt"]
)
def test_data_output_overwrites_data_file_but_not_model(run_cli, command):
    run_cli("tag train trees.txt --method hmm -o tagger")
    run_cli("parse train trees.txt -o grammar")
    model_bytes = Path("tagger").read_bytes()
    Path("other").write_bytes(model_bytes)
    assert "it is a model file" in run_cli(f"{command} -o other", status=2).err
    assert Path("other").read_bytes() == model_bytes
    run_cli(f"{command} -o gold.links")
    assert Path("gold.links").read_text("utf-8") == run_cli(command).out


def test_tagger_trained_on_treebank_tags_literal_and_escaped_brackets(run_cli):
    trees = "(S (-LRB- -LRB-)) (S (-RRB- -RRB-)) (S (NN dog)) (S (. !))\n" * 10
    Path("treebank").write_text("*x*  header  *x*\n" * 40 + trees, "utf-8")
    run_cli("tag train treebank --method hmm -o model")
    for text, expected_words in [
        ("(dog)", ["(", "dog", ")"]),
        ("-LRB- dog -RRB-", ["-LRB-", "dog", "-RRB-"]),
        ("(S (X -LRB-) (X dog) (X -RRB-))", ["(", "dog", ")"]),
    ]:
        Path("input").write_text(text, "utf-8")
        run_cli("tag apply model input -o output.conllu")
        [sentence] = io.read_conllu("output.conllu")
        assert sentence.words == expected_words
        assert sentence.column("xpos") == ["-LRB-", "NN", "-RRB-"]


def test_parse_evaluate_also_scores_short_sentences_separately(run_cli):
    run_cli("parse train trees.txt -o model")
    long_tree = "(X" + " (DET the)" * 41 + ")"
    Path("long.ptb").write_text(long_tree, "utf-8")
    scores = json.loads(run_cli("parse evaluate model trees.txt long.ptb --json").out)
    assert scores["f1"] < scores["f1_up_to_40"] == 1
    assert "f1_up_to_40" not in run_cli("parse evaluate model long.ptb").out


def test_tag_differing_only_in_case_is_reported(run_cli):
    write_conllu("corrected.conllu", [["the", "balum"]], [["DET", "noun"]])
    messages = run_cli("tag train source.conllu corrected.conllu --method hmm -o model").err
    assert messages.startswith("The tag 'noun' of 1 word(s) differs from 'NOUN' only in case")
    assert messages.count("differs") == 1


def test_trailing_empty_lines_of_gold_links_do_not_change_the_error_rate(run_cli):
    links = io.read_links("gold.links")[:5]
    io.write_links(links, "short.links")
    io.write_links([*links, [], []], "padded.links")
    expected = run_cli("align pairs.txt --gold short.links")
    assert run_cli("align pairs.txt --gold padded.links") == expected
