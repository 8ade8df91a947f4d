"""The examples in the public docstrings, and the substitution of shared docstring entries."""

import doctest
import inspect
import subprocess
import sys
from typing import ClassVar

import pytest
from sklearn.utils.metaestimators import available_if

from clfast._base import Estimator, rollback_on_error
from clfast._utils.docstrings import expand_docstrings, expand_docstrings_with
from scripts.public_api import PUBLIC_MODULES, iter_public_objects

DOCSTRINGS_WITH_EXAMPLES = {
    path: value.__doc__
    for module_name in PUBLIC_MODULES
    for path, value in iter_public_objects(module_name)
    if ">>>" in (value.__doc__ or "")
}


@pytest.mark.parametrize("path", DOCSTRINGS_WITH_EXAMPLES)
def test_example_output_matches(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS_WITH_EXAMPLES[path], {}, path, None, 0)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(verbose=False, optionflags=options).run(test).failed == 0


def test_entries_are_inherited_and_expanded_in_decorated_methods():
    class Parent(Estimator):
        _docstring_entries: ClassVar = {"alpha": "alpha : float\n    Penalty."}

    class Child(Parent):
        """%(alpha)s"""

        @available_if(lambda _: True)
        @rollback_on_error
        def fit(self):
            """%(self)s"""

    assert inspect.getdoc(Child) == "alpha : float\nPenalty."
    assert Child().fit.__doc__ == "self : object\n    The fitted estimator."


def test_decorator_expands_additional_entries_and_rejects_undefined_names():
    def compute_loss():
        """%(alpha)s"""

    with pytest.raises(KeyError, match="alpha"):
        expand_docstrings(compute_loss)
    assert expand_docstrings_with({"alpha": "Penalty."})(compute_loss).__doc__ == "Penalty."


@pytest.mark.slow
def test_import_succeeds_with_stripped_docstrings():
    subprocess.run([sys.executable, "-OO", "-c", "import clfast._base"], check=True)
