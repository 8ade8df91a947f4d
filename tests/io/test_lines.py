"""The bounded line reader, and each reader that is built on it."""

from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

import clfast
from clfast import _core, io
from clfast._tables.input_source import InputSource, InputStream
from clfast.cli import main
from clfast.grammar import PCFG
from clfast.io import _lines
from clfast.tagging import HMMTagger
from tests import synthetic_language


def read_lines(path, encoding="utf-8"):
    return list(_lines.iterate_lines(InputSource.from_path(path, encoding, "txt")))


@given(
    lines=st.lists(st.text("a é猫😀\u2028", min_size=1)),
    terminator=st.sampled_from(["\n", "\r\n", "\r"]),
    has_last_terminator=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block_bytes=st.integers(8, 40),
)
def test_lines_do_not_depend_on_block_boundaries(
    tmp_path, monkeypatch, lines, terminator, has_last_terminator, encoding, block_bytes
):
    monkeypatch.setattr(_lines, "_BLOCK_BYTES", block_bytes)
    expected = ["", *lines, "last"]
    path = tmp_path / "lines"
    path.write_bytes(
        (terminator.join(expected) + terminator * has_last_terminator).encode(encoding)
    )
    assert read_lines(path, encoding) == expected


def test_invalid_byte_in_later_block_reports_line_number(tmp_path):
    path = tmp_path / "lines"
    path.write_bytes(b"a line\n" * 400_000 + b"caf\xe9\n")
    with pytest.raises(ValueError, match="line 400001: the byte 0xe9"):
        read_lines(path)


def test_size_limit_applies_per_line(tmp_path, monkeypatch):
    monkeypatch.setattr(_lines, "_BLOCK_BYTES", 16)
    monkeypatch.setattr(_core, "MAX_ROW_BYTES", 100)
    path = tmp_path / "lines"
    for terminator in b"\n", b"\r":
        path.write_bytes(terminator.join([b"a", b"b" * 100, b"c" * 100]))
        assert list(map(len, read_lines(path))) == [1, 100, 100]
        path.write_bytes(terminator.join([b"a", b"b" * 101, b"c"]))
        with pytest.raises(ValueError, match="line 2: the line is over the limit"):
            read_lines(path)


@pytest.fixture
def oversized_line(tmp_path, monkeypatch):
    """Write a compressed line of 8 GiB, and fail a test that reads far beyond the limit."""
    path = tmp_path / "line.arff.zst"
    path.write_bytes(b"".join([zstd.compress(b"a" * 2**23)] * 1024))
    original_read = InputStream.read
    remaining_bytes = 2 * _core.MAX_ROW_BYTES

    def read_within_budget(stream, size=-1):
        nonlocal remaining_bytes
        remaining_bytes -= size
        assert size > 0
        assert remaining_bytes > 0
        return original_read(stream, size)

    monkeypatch.setattr(InputStream, "read", read_within_budget)
    return path


@pytest.mark.parametrize(
    "name",
    ["read_arff", "read_conllu", "read_links", "read_parallel", "read_trees", "read_vectors"],
)
def test_reader_rejects_oversized_line(oversized_line, name):
    with pytest.raises(ValueError, match="line 1: the line is over the limit of 64 MiB"):
        getattr(io, name)(oversized_line)


@pytest.mark.parametrize(
    "command",
    [
        "tag train {} -o output",
        "tag apply tagger {}",
        "parse train {} -o output",
        "parse evaluate grammar {}",
        "align {}",
        "project trees.ptb {} -o output",
        "curve {}",
    ],
)
def test_command_rejects_oversized_line(oversized_line, monkeypatch, capsys, command):
    monkeypatch.chdir(oversized_line.parent)
    io.write_trees(synthetic_language.make_trees(5), "trees.ptb")
    clfast.save(HMMTagger().fit(*synthetic_language.make_tagged_sentences(5)), "tagger")
    clfast.save(PCFG().fit(synthetic_language.make_trees(5)), "grammar")
    assert main(command.format(oversized_line.name).split()) == 2
    assert capsys.readouterr().err == (
        "clfast: error: line.arff.zst, line 1: the line is over the limit of 64 MiB\n"
    )
