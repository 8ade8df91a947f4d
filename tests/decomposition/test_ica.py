import numpy as np
import pytest
from numpy.testing import assert_allclose

from clfast.decomposition import FastICA

TIMES = np.linspace(0, 8, 3000)
SOURCES = np.c_[
    np.sin(7 * TIMES),
    np.sign(np.sin(11 * TIMES)),
    TIMES * 3 % 1,
    np.random.default_rng(0).laplace(size=3000),
]


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_known_sources_are_unmixed(simd_level, algorithm, dtype):
    """Six features mix four sources, so two directions have zero variance."""
    X = (SOURCES @ np.random.default_rng(1).normal(size=(4, 6)) + 5).astype(dtype)
    model = FastICA(algorithm=algorithm, random_state=0).fit(X)
    estimated_sources = model.transform(X)
    assert estimated_sources.shape == SOURCES.shape
    assert abs(np.corrcoef(SOURCES.T, estimated_sources.T)[:4, 4:]).max(axis=1).min() > 0.99
    assert_allclose(model.inverse_transform(estimated_sources), X, atol=1e-3)
    with pytest.warns(UserWarning, match="only 4 direction"):
        FastICA(5, random_state=0).fit(X)
