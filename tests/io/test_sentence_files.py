import csv
import gzip

import pytest

from clfast import io
from clfast._nlp.word_tokenizer import WordTokenizer
from clfast.grammar import Tree

CONLLU = """\
# newdoc id = a
# text = du 10 000 _
1-2|du|_|_|_|_|_|_|_|_
1|de|de|ADP|_|_|3|case|_|_
2|le|le|DET|D|Definite=Def|3|det|_|_
3|10 000|10 000|NUM|_|_|0|root|0:root|SpaceAfter=No
3.1|est|être|AUX|_|_|_|_|3:cop|CopyOf=-1
4|_|_|_|_|_|_|_|_|a\u2028b

1|#|#|SYM|_|_|0|root|_|_

# a last comment

""".replace("|", "\t")
TREES = "( (S (NP-SBJ (-NONE- *)) \n (VP (V go)\n(-LRB- -LRB-))))\n(N 10\u00a0000)(ROOT)\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize(
    "content",
    [
        CONLLU,
        "\ufeff" + CONLLU.replace("\n", "\r\n"),
        CONLLU.replace("\n", "\r"),
        "\n" + CONLLU.replace("\n\n", "\n\t\t\n\n").rstrip(),
    ],
)
def test_conllu_round_trip_preserves_all_lines(path, content):
    path.write_bytes(content.encode())
    sentences = io.read_conllu(path)
    first, second, last = sentences
    assert (first.words, second.words, last.words) == (["de", "le", "10 000", "_"], ["#"], [])
    assert first.column("upos") == ["ADP", "DET", "NUM", None]
    assert first.column("head") == [3, 3, 0, None]
    compressed_path = path.with_suffix(".gz")
    io.write_conllu(sentences, compressed_path)
    assert gzip.decompress(compressed_path.read_bytes()).decode() == CONLLU
    io.write_conllu([first.replace(upos=["X", "DET", "NUM", None]), second, last], path)
    assert path.read_bytes().decode() == CONLLU.replace("ADP", "X")


def test_spreadsheet_quoting_is_removed(path):
    expected = ['# text = "a, b', '1\t"\t"\tPUNCT\t_\tA=b,c\t0\troot\t_\t_']
    with path.open("w", newline="") as file:
        rows = ([*line.split("\t"), *[""] * 9][:10] for line in expected)
        csv.writer(file, "excel-tab").writerows(rows)
    assert io.read_conllu(path)[0].lines == expected


def test_conllu_sentence_rejects_unrepresentable_values():
    sentence = io.ConlluSentence.from_words(["a b"], ["text = a\nb"])
    assert sentence.lines == ["# text = a b", "1\ta b" + "\t_" * 8]
    for columns in ({"upos": ["a\tb"]}, {"upos": []}, {"tag": ["a"]}):
        with pytest.raises(ValueError, match=r"upos|tag"):
            sentence.replace(**columns)


def test_trees_round_trip(path):
    path.write_bytes(TREES.encode())
    trees = io.read_trees(path)
    assert [tree.words() for tree in trees] == [["go", "-LRB-"], ["10\u00a0000"], []]
    io.write_trees([*trees, Tree("X", (":) x",))], path)
    assert io.read_trees(path) == [*trees, Tree("X", (":-RRB-_x",))]


def test_penn_header_is_skipped_only_between_trees(path):
    header = "*x*x*x*x*x*\n*x*  Copyright (C) 1990  *x*\n\n"
    path.write_text(f"{header}(N a)\n{header}(SYM\n*x*)\n", "utf-8")
    assert io.read_trees(path) == [Tree("N", ("a",)), Tree("SYM", ("*x*",))]


def test_spmrl_features_are_removed_from_tags(path):
    path.write_text(
        "(NP (NC##lem=chat|n=s## chat) (SYM##lem=### #) (# #) (X##_## a##b##))", "utf-8"
    )
    expected = [("chat", "NC"), ("#", "SYM"), ("#", "#"), ("a##b##", "X")]
    assert io.read_trees(path)[0].tagged() == expected


def test_parallel_text_and_links_preserve_empty_lines(path, tmp_path):
    path.write_bytes("a  b ||| c\u00a0d\r e\n||| f\ng |||\n\n\u2028 ||| \x85".encode())
    bitext = [["a", "b"], [], ["g"], [], ["\u2028"]], [["c\u00a0d", "e"], ["f"], [], [], ["\x85"]]
    assert io.read_parallel(path) == bitext
    for paths in ([path], [path, tmp_path / "target.zst"]):
        io.write_parallel(*bitext, *paths)
        assert io.read_parallel(*paths) == bitext
    with pytest.raises(ValueError, match="contains whitespace"):
        io.write_parallel([["a b"]], [["c"]], path)
    links = [[(0, 1), (10, 2)], [], []]
    io.write_links(links, path)
    assert (path.read_bytes(), io.read_links(path)) == (b"0-1 10-2\n\n\n", links)
    path.write_text("0-0 1?1 2p2")
    assert io.read_links(path) == [[(0, 0), (1, 1), (2, 2)]]
    assert io.read_links(path, possible=False) == [[(0, 0)]]


@pytest.mark.parametrize(
    ("read_file", "text", "message"),
    [
        (io.read_conllu, CONLLU.replace("le\tle", "le le"), "line 5: CoNLL-U has 10 .* has 9"),
        (io.read_conllu, CONLLU.replace("b\n\n", "b\n"), "line 9: .* an empty line may be missing"),
        (io.read_conllu, CONLLU.replace("3\tdet", "x\tdet"), "line 5: the head is 'x'"),
        (io.read_conllu, "#\n\udce9", "line 2: the byte 0xe9 is not valid UTF-8"),
        (io.read_trees, "(A a)\n(S (A a)\n(A a)", "line 2: .* is missing 1 closing"),
        (io.read_trees, "(A a)\n(A a))", r"line 2: '\)' is outside a tree"),
        (io.read_trees, "\n(NP the dog)", "line 2: each word under 'NP'"),
        (io.read_trees, "(S (A))", "line 1: .* both a tag and a word"),
        (io.read_trees, "(" * 10**6, "line 1: the tree exceeds the maximum depth of 900"),
        (io.read_parallel, "a ||| b\na b", r"line 2: the line has 0 \|\|\| separators"),
        (io.read_parallel, "a ||| b ||| c", r"line 1: the line has 2 \|\|\| separators"),
        (io.read_parallel, "a\0 \0", "line 1: .* utf-16"),
        (io.read_links, "0-0\n0-x", "line 2: '0-x' is not a link"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_syntax_error_reports_line_number(path, read_file, text, message):
    path.write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=f"file, {message}"):
        read_file(path)


@pytest.mark.parametrize(
    "expected",
    [
        "“|Mr. Li does|n't know|...|” (|really|)|?",
        "L’|homme dit|-il|, $|3.50 or 10|%|—|no|.",
        "a well-known e@mail.org|, #tag n't ng'ombe",
        "यह पानी है|। 猫|。",
    ],
)
def test_word_tokenizer_follows_training_vocabulary(expected):
    tokenize = WordTokenizer(["Mr.", "n't", "l'", "-il", "..."])
    assert tokenize(expected.replace("|", "")) == expected.replace("|", " ").split()
