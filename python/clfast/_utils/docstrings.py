"""Shared numpydoc entries, substituted into docstrings at import.

A docstring line that consists of `%(name)s` is replaced by the entry `name`, at the same
indentation. `Estimator` expands the docstrings of its subclasses and of their public methods.
Other functions and classes use the decorator `expand_docstrings` or `expand_docstrings_with`.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from textwrap import dedent, indent

_PLACEHOLDER = re.compile(r"^( *)%\((\w+)\)s$", re.MULTILINE)

SHARED_ENTRIES = {
    # Constructor parameters.
    "n_jobs": """
        n_jobs : int or None, default=None
            Maximum number of threads. None or -1 uses all that `clfast.set_num_threads` allows,
            and -2 all but one.""",
    "verbose": """
        verbose : int or bool, default=0
            If nonzero, show a progress bar on standard error.""",
    "random_state": """
        random_state : int, RandomState instance or None, default=None
            Seed of the random number generator. Pass an int for reproducible results.""",
    "class_weight": """
        class_weight : dict, "balanced" or None, default=None
            Weight of each class, which is 1 if omitted. "balanced" gives all classes the same
            total weight.""",
    "unlabelled": """
        unlabelled : "auto", label, list of labels or None, default="auto"
            Values in `y` that mark an unlabelled sample, in addition to None, NaN and "". "auto"
            adds none, but raises an error if most labels are a common missing-value marker such
            as "NA" or -1 and no sample is unlabelled.""",
    # Method parameters.
    "X": """
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Input samples.""",
    "X_dense": """
        X : array-like of shape (n_samples, n_features)
            Input samples.""",
    "X_texts": """
        X : iterable of str
            Input texts, one for each sample.""",
    "y": """
        y : array-like of shape (n_samples,)
            Class labels. None, NaN and "" mark unlabelled samples.""",
    "y_regression": """
        y : array-like of shape (n_samples,)
            Target values.""",
    "y_ignored": """
        y : None, default=None
            Ignored. Present for compatibility with scikit-learn.""",
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weight of each sample. None gives each sample the weight 1.""",
    "classes": """
        classes : array-like of shape (n_classes,), default=None
            Class labels. Required on the first call; later calls may add classes.""",
    # Fitted attributes.
    "classes_": """
        classes_ : ndarray of shape (n_classes,)
            Class labels, in sorted order.""",
    "n_features_in_": """
        n_features_in_ : int
            Number of features seen during `fit`.""",
    "feature_names_in_": """
        feature_names_in_ : ndarray of shape (n_features_in_,)
            Names of the features seen during `fit`. Defined only if `X` has string column
            names.""",
    # Return values.
    "self": """
        self : object
            The fitted estimator.""",
    "y_pred": """
        y_pred : ndarray of shape (n_samples,)
            Predicted class labels.""",
    "probabilities": """
        probabilities : ndarray of shape (n_samples, n_classes)
            Class probabilities, in the order of `classes_`.""",
    "log_probabilities": """
        log_probabilities : ndarray of shape (n_samples, n_classes)
            Natural logarithms of the class probabilities, in the order of `classes_`.""",
}


def expand_docstrings[Target](
    target: Target, extra_entries: Mapping[str, str] | None = None
) -> Target:
    """Expand the placeholders in the docstrings of a function, or a class and its public methods.

    Entries are looked up in `extra_entries`, then in the `_docstring_entries` of a class and of its
    bases, and then in `SHARED_ENTRIES`. An undefined name raises `KeyError`.
    """
    bases = getattr(target, "__mro__", ())
    class_entries = [vars(base).get("_docstring_entries", {}) for base in bases]
    entries = ChainMap(dict(extra_entries or {}), *class_entries, SHARED_ENTRIES)
    _expand_docstring(target, entries)
    if isinstance(target, type):
        for name, member in vars(target).items():
            if not name.startswith("_"):
                _expand_docstring(member, entries)
    return target


def expand_docstrings_with[Target](entries: Mapping[str, str]) -> Callable[[Target], Target]:
    """Return a decorator that applies `expand_docstrings` with additional `entries`."""
    return lambda target: expand_docstrings(target, entries)


def _expand_docstring(target: object, entries: Mapping[str, str]) -> None:
    # `__doc__` is None under `python -OO`.
    if not target.__doc__ or "%(" not in target.__doc__:
        return
    target.__doc__ = _PLACEHOLDER.sub(
        lambda match: indent(dedent(entries[match[2]]).strip(), match[1]), target.__doc__
    )
    # `classmethod` and `available_if` expose the docstring of the function that they wrap.
    if hasattr(target, "__wrapped__"):
        _expand_docstring(target.__wrapped__, entries)
