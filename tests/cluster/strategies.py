"""Hypothesis strategies that the tests of several clusterers share."""

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

from tests.synthetic_data import make_blobs

#: `X` and `y` of three Gaussian blobs.
blob_datasets = st.builds(
    make_blobs, st.integers(2, 300), st.sampled_from([2, 9, 40]), st.just(3), st.integers(0, 99)
)
containers = st.sampled_from([np.asarray, sp.csr_array])
