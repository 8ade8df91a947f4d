"""A corrupt corpus file either raises an error with its location, or round-trips."""

import pytest

from clfast import io
from tests.fuzz.mutators import mutate_bytes, run_fuzzer
from tests.io.test_sentence_files import CONLLU, TREES

pytestmark = pytest.mark.slow


def write_vectors(vectors, path):
    lines = [f"{word} {' '.join(map(repr, row))}" for word, row in vectors]
    path.write_bytes("\n".join([f"{len(vectors)} {len(vectors[0][1])}", *lines]).encode())


def read_vectors(path):
    words, rows = io.read_vectors(path)
    return list(zip(words, rows.tolist(), strict=True))


FORMATS = {
    "vectors": ("2 2\nab 0.5 -1\nc 1e-3 2\n", read_vectors, write_vectors),
    "conllu": (CONLLU, io.read_conllu, io.write_conllu),
    "trees": (TREES, io.read_trees, io.write_trees),
    "parallel": (
        "a b ||| c\n ||| d\n",
        io.read_parallel,
        lambda bitext, path: io.write_parallel(*bitext, path),
    ),
    "links": ("0-0 1?2\n\n10-3\n", io.read_links, io.write_links),
}


@pytest.mark.parametrize("file_format", FORMATS)
def test_corrupt_file_raises_or_round_trips(file_format, tmp_path, monkeypatch):
    text, read_file, write_file = FORMATS[file_format]
    path = tmp_path / "file"

    def check_round_trip(generator):
        data = mutate_bytes(text.encode(), generator)
        path.write_bytes(data)
        try:
            parsed = read_file(path)
        except ValueError as error:
            if not str(error).startswith((f"{path}, line ", f"{path} has ")):
                raise
            return
        write_file(parsed, path)
        # A byte-order mark or a carriage return can move to a line boundary, where it is removed.
        assert (
            read_file(path) == parsed or b"\r" in data or "\ufeff".encode() in data or b'"#' in data
        )

    monkeypatch.setattr("os.fsync", int)
    run_fuzzer(check_round_trip, 400, 0.25)
