import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from clfast import _core


@given(
    scores=arrays(
        float, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.floats(-3e3, 3e3)
    )
)
def test_find_top_classes_equals_reference(scores, simd_level):
    actual = _core.find_top_classes(_core.CallContext(), scores)
    assert_array_equal(actual.indices, scores.argmax(axis=1))
    assert_allclose(actual.probabilities, softmax(scores, axis=1).max(axis=1), 1e-12)
    last_row = _core.find_top_classes(_core.CallContext(), np.array(scores[-1:]))
    assert last_row.probabilities == actual.probabilities[-1]
