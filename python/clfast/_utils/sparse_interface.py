"""The SciPy class of sparse results, which scikit-learn's `sparse_interface` setting selects."""

from collections.abc import Callable

import scipy.sparse as sp
from sklearn import get_config

from clfast._utils.typing import CsrMatrix


def get_csr_class() -> Callable[..., CsrMatrix]:
    """Return `csr_array` if `sparse_interface` is "sparray", and `csr_matrix` otherwise."""
    return sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix
