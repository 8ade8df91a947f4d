"""A pytest plugin that runs the installed scikit-learn's tests on clfast's counterparts.

Three files in this directory list tests by exact id, as `test_file.py::test_name[parameters]`:

- `differences.toml` and `missing_features.toml` list strict xfails, by reason and exception type.
- `messages.toml` lists the tests that pass with clfast's wording of an error or a warning.

An id that is not collected, a listed test that passes and an unused message each fail the run.
"""

import builtins
import inspect
import os
import random
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Generator, Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from clfast import _core
from clfast._serialization.registry import CLASSES
from tests.sklearn_suite.counterparts import ORIGINAL_CLASSES, TEST_FILE_STEMS
from tests.sklearn_suite.messages import MessageMatcher

CLASS_NAME_PATTERN = re.compile(
    rf"(?<![A-Za-z])({'|'.join(name for _, name in ORIGINAL_CLASSES)})\b"
)
XFAIL_FILES = {
    "intended difference": "differences.toml",
    "missing feature": "missing_features.toml",
}
EXCEPTION_TYPES = vars(builtins) | {
    "Failed": pytest.fail.Exception,
    "NotFittedError": NotFittedError,
}
LISTED_MESSAGES = pytest.StashKey[list[str]]()
MATCHER = pytest.StashKey[MessageMatcher]()


def iter_test_files():
    for module_name, stems in TEST_FILE_STEMS.items():
        test_directory = Path(import_module(f"sklearn.{module_name}").__file__).with_name("tests")
        yield from (str(test_directory / f"test_{stem}.py") for stem in stems)


def pytest_load_initial_conftests(args):
    # This variable would change the parameters, and therefore the ids.
    os.environ.pop("SKLEARN_TESTS_GLOBAL_RANDOM_SEED", None)
    args += iter_test_files()


def pytest_sessionstart():
    # Some tolerances are near the rounding error, which depends on the CPU's SIMD level.
    _core.force_simd_level("scalar")
    seed_global_generators()
    for (module, name), original_class in ORIGINAL_CLASSES.items():
        setattr(module, name, CLASSES[name])
        # Some tests import a class from the private module that defines it.
        setattr(sys.modules[original_class.__module__], name, CLASSES[name])


# Runs before `-k` deselects tests, whose ids would otherwise be reported as stale.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Restore the private modules, so that scikit-learn's other estimators use the original classes.
    for (module, name), original_class in ORIGINAL_CLASSES.items():
        if original_class.__module__ != module.__name__:
            setattr(sys.modules[original_class.__module__], name, original_class)
    items[:] = filter(is_counterpart_test, items)
    items_by_id = {get_test_id(item): item for item in items}
    xfails = list(read_xfails())
    messages = list(read_messages())
    id_counts = Counter(test_id for test_id, _ in xfails)
    if duplicate_ids := [test_id for test_id, count in id_counts.items() if count > 1]:
        raise pytest.UsageError(f"these tests are listed more than once: {duplicate_ids}")
    if stale_ids := {test_id for test_id, _ in xfails + messages} - items_by_id.keys():
        raise pytest.UsageError(f"these tests are listed but not collected: {sorted(stale_ids)}")
    for test_id, marker in xfails:
        # First, so that it takes precedence over a marker of scikit-learn's.
        items_by_id[test_id].add_marker(marker, append=False)
    for test_id, message in messages:
        items_by_id[test_id].stash.setdefault(LISTED_MESSAGES, []).append(message)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    seed_global_generators()
    if LISTED_MESSAGES not in item.stash:
        return (yield)
    matcher = MessageMatcher(item.stash[LISTED_MESSAGES])
    item.stash[MATCHER] = matcher
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pytest, "raises", matcher.wrap_assertion(pytest.raises))
        patch.setattr(pytest, "warns", matcher.wrap_assertion(pytest.warns))
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    matcher = item.stash.get(MATCHER, None)
    if report.when == "call" and not report.failed and matcher and matcher.unused_messages:
        report.outcome = "failed"
        report.longrepr = f"messages.toml lists unused messages: {sorted(matcher.unused_messages)}"
        # pytest does not count a failed report that has this attribute.
        vars(report).pop("wasxfail", None)
    return report


def seed_global_generators() -> None:
    """Make the tests that pass `random_state=None` deterministic, in any order."""
    random.seed(0)
    np.random.seed(0)


def get_test_id(item: pytest.Item) -> str:
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}"


def read_toml(file_name: str) -> dict:
    return tomllib.loads(Path(__file__).with_name(file_name).read_text("utf-8"))


def read_xfails() -> Iterator[tuple[str, pytest.MarkDecorator]]:
    for category, file_name in XFAIL_FILES.items():
        for reason, ids_by_exception in read_toml(file_name).items():
            for exception_name, test_ids in ids_by_exception.items():
                marker = pytest.mark.xfail(
                    reason=f"{category}: {reason}",
                    raises=EXCEPTION_TYPES[exception_name],
                    strict=True,
                )
                yield from ((test_id, marker) for test_id in test_ids)


def read_messages() -> Iterator[tuple[str, str]]:
    for message, test_ids in read_toml("messages.toml").items():
        yield from ((test_id, message) for test_id in test_ids)


def is_counterpart_test(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return CLASS_NAME_PATTERN.search(inspect.getsource(item.function) + repr(parameters))
