"""Seeded mutation of bytes and JSON values, and the fuzzing loop."""

import copy
import os
import random
import time
from itertools import count

import pytest

#: The time budget of each test. If it is 0, each test runs a fixed number of iterations.
TIME_BUDGET_SECONDS = float(os.environ.get("CLFAST_FUZZ_SECONDS", "0"))
FIRST_SEED = int(os.environ.get("CLFAST_FUZZ_SEED", "0"))

BYTE_TOKENS = [
    *(bytes([byte]) for byte in b'"""\n\n\r\t\t,,; \'=+-@\\{}[]:?%.0e\0\x1b\x7f\x80\xc3\xff'),
    *"\r\n \ufeff é e\u0301 \u0085 \u00a0 \u2028 \u202e 😀 ß İ".encode().split(b" "),
    *rb'"" \" \\ \n \u0000 \ud83d \ude00 \u00e9 null true NaN -Infinity 1e999 -0 1.0'.split(),
    *b"text label Text __label__ __label__a 99999999999999999999 @data @attribute date".split(),
]
JSON_VALUES = [
    *[None, True, False, 0, 1, -1, 2, 3, 17, 2**31, 2**32, 2**63, 10**30, 0.5, -0.5, 1e308],
    *["", "auto", "word", "l2", "0", "1", "\ud800", "(", [], [0], [[]], ["a", "a"], {}],
    *[{"float": "nan"}, {"float": "inf"}, {"tuple": []}, {"tuple": [1, 2]}, {"set": [1]}],
    *[{"array": "0"}, {"array": "1"}, {"dict": []}, {"dtype": "bool"}, {"strings": ["a"]}],
    *[{"objects": [None, 1]}, {"objects": [[], []]}, {"strings": [["a"], ["b"]]}],
]


def run_fuzzer(check, n_iterations, time_fraction=1.0):
    """Call `check` repeatedly, each time with a `random.Random` that has the next seed.

    Stop after `time_fraction * TIME_BUDGET_SECONDS` if a budget is set, and otherwise after
    `n_iterations` calls.
    """
    deadline = time.monotonic() + time_fraction * TIME_BUDGET_SECONDS
    for seed in count(FIRST_SEED):
        n_completed = seed - FIRST_SEED
        if time.monotonic() > deadline if TIME_BUDGET_SECONDS else n_completed == n_iterations:
            print(f"{n_completed:,} iterations")
            return
        try:
            check(random.Random(seed))
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"To reproduce this failure, set CLFAST_FUZZ_SEED={seed}")
            raise


def mutate_bytes(data, rng):
    """Return `data` after 0 to 12 random deletions, insertions, replacements or truncations."""
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3, 5, 12])):
        offset = rng.randint(0, len(data))
        size = rng.choice([1, 1, 2, 5, 30])
        match rng.randrange(8):
            case 0:
                del data[offset : offset + size]
            case 1:
                data[offset : offset + 1] = rng.randbytes(1)
            case 2:
                start = rng.randint(0, len(data))
                data[offset:offset] = data[start : start + size] * rng.choice([1, 1, 2, 40])
            case 3 if rng.random() < 0.2:
                del data[offset:]
            case 4:
                data[offset : offset + size] = rng.choice(BYTE_TOKENS)
            case _:
                data[offset:offset] = rng.choice(BYTE_TOKENS) * rng.choice([1, 1, 1, 2, 3, 70])
    return bytes(data)


def mutate_json(root, rng):
    """Return a copy of the JSON value `root` with one element deleted, duplicated or replaced."""
    root = copy.deepcopy(root)
    locations = []

    def collect_locations(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            locations.append((node, key))
            if isinstance(node[key], dict | list):
                collect_locations(node[key])

    collect_locations(root)
    node, key = rng.choice(locations)
    source_node, source_key = rng.choice(locations)
    match rng.randrange(8):
        case 0:
            del node[key]
        case 1 if isinstance(node, list):
            node.append(node[key])
        case 2:
            node[key] = copy.deepcopy(source_node[source_key])
        case _:
            node[key] = copy.deepcopy(rng.choice(JSON_VALUES))
    return root
