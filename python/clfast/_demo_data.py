"""The dataset of `clfast demo`: SciPy's docstrings, labelled by subpackage.

SciPy is a required dependency, so the dataset needs no download.
"""

import inspect
import random
import re
import warnings
from collections import Counter
from importlib import import_module

SUBPACKAGES = ("interpolate", "linalg", "ndimage", "optimize", "signal", "special", "stats")
#: A shorter docstring is a stub or an alias.
_MIN_WORDS = 20
#: Within each class, every `_LABEL_STRIDE`-th training sample is labelled.
_LABEL_STRIDE = 40

#: (text, label) pairs.
type Samples = list[tuple[str, str]]


def split_docstrings(seed: int) -> tuple[Samples, Samples]:
    """Return training and test samples. An unlabelled training sample has the label ""."""
    samples = load_docstrings()
    random.Random(seed).shuffle(samples)
    n_test_samples = len(samples) // 4
    class_counts: Counter[str] = Counter()
    train_samples = []
    for text, label in samples[n_test_samples:]:
        class_counts[label] += 1
        train_samples.append((text, label if class_counts[label] % _LABEL_STRIDE == 1 else ""))
    return train_samples, samples[:n_test_samples]


def load_docstrings() -> Samples:
    """Return the distinct docstrings with their labels, in a deterministic order."""
    label_by_text: dict[str, str] = {}
    with warnings.catch_warnings(action="ignore"):
        for subpackage in SUBPACKAGES:
            module = import_module(f"scipy.{subpackage}")
            for name in sorted(module.__all__):
                member = getattr(module, name, None)
                text = _remove_label_leakage(inspect.getdoc(member) or "", subpackage)
                if callable(member) and len(text.split()) >= _MIN_WORDS:
                    label_by_text.setdefault(text, subpackage)
    if not label_by_text:
        raise ValueError("SciPy has no docstrings in this interpreter; run Python without -OO")
    return list(label_by_text.items())


def _remove_label_leakage(docstring: str, subpackage: str) -> str:
    """Remove the name `subpackage`, which is the label, and the examples, which import it."""
    prose = re.split(r"^\s*(?:Examples\s*\n\s*-+|>>>)", docstring, maxsplit=1, flags=re.M)[0]
    return " ".join(re.sub(rf"(?i)(?<![a-z]){subpackage}(?![a-z])", " ", prose).split())
