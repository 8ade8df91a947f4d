import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from clfast import _core
from clfast._text_classifier.config import CombinationPrior, EmSettings, RidgeSettings
from clfast._text_classifier.solvers import (
    BalanceSettings,
    Batch,
    balance_scores,
    fit_em,
    fit_ridge,
)
from clfast._utils.validation import Features
from tests.reference import text_classifier as reference
from tests.synthetic_data import matrices

CONTEXT = _core.CallContext()


@st.composite
def pools(draw):
    """Draw features, codes, class priors and scores."""
    X, y, _ = draw(matrices(min_extra_rows=4))
    random = np.random.default_rng(len(y))
    phases = np.arange(len(y)) % 4
    codes = np.where(phases < 2, y, 1 - phases)
    scores = random.normal(0, 3, (len(y), y.max() + 1)).astype(np.float32)
    return sp.csr_array(X, dtype=np.float32), codes, random.dirichlet([5] * (y.max() + 1)), scores


def assert_all_close(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_allclose(actual_array, expected_array, atol=2e-4)


def split_into_batches(X, codes):
    return lambda: [
        (Batch.from_matrix(X[start : start + 3], CONTEXT), codes[start : start + 3])
        for start in range(0, len(codes), 3)
    ]


@given(pool=pools(), n_steps=st.integers(0, 4))
def test_diffusion_equals_reference(pool, n_steps, simd_level):
    X, codes, priors, _ = pool
    graph = X @ X.T
    arguments = codes, len(priors), 0.9, n_steps
    actual = _core.diffuse_labels(CONTEXT, Features.from_array(graph, CONTEXT).matrix, *arguments)
    assert_allclose(actual, reference.diffuse(graph, *arguments), 1e-4, 1e-20)


@given(pool=pools(), damping=st.sampled_from([0.3, 0.9]), n_iterations=st.sampled_from([0, 20]))
def test_balance_equals_reference(pool, damping, n_iterations, simd_level):
    _, codes, priors, scores = pool
    actual = balance_scores(scores, codes, BalanceSettings(priors, damping, n_iterations), CONTEXT)
    assert_all_close(actual, reference.balance(scores, codes, priors, damping, n_iterations))


@given(pool=pools(), n_iterations=st.integers(1, 3), smoothing=st.sampled_from([0.03, 1.0]))
@pytest.mark.parametrize("n_stream_iterations", [0, 2])
def test_em_equals_reference(pool, n_iterations, n_stream_iterations, smoothing, simd_level):
    X, codes, priors, scores = pool
    initial_responsibilities = reference.balance(scores, codes, priors)[0]
    em_settings = EmSettings(n_iterations, n_stream_iterations, smoothing)
    sample = Batch.from_matrix(X, CONTEXT)
    stream = split_into_batches(X, codes)
    em = fit_em(
        sample,
        codes,
        initial_responsibilities.astype(np.float32),
        priors,
        em_settings,
        CONTEXT,
        stream,
    )
    n_iterations += n_stream_iterations
    expected = reference.fit_em(
        X.toarray(), initial_responsibilities, codes, priors, n_iterations, smoothing
    )
    actual = em.get_parameters()
    for actual_array, expected_array in zip((actual.weights, actual.bias), expected, strict=True):
        assert_allclose(actual_array, expected_array, atol=2e-4 * n_iterations)


@given(pool=pools(), n_steps=st.integers(1, 3), penalty=st.sampled_from([0.3, 1.0]))
@pytest.mark.parametrize("is_streamed", [False, True])
def test_ridge_equals_reference(pool, n_steps, penalty, is_streamed, simd_level):
    X, codes, priors, _ = pool
    teacher = np.random.default_rng(0).normal(size=(X.shape[1], len(priors)))

    def compute_targets(batch, _):
        return np.tanh(batch.features.array @ teacher).astype(np.float32)

    sample = Batch.from_matrix(X, CONTEXT)
    stream = split_into_batches(X, codes) if is_streamed else None
    actual = fit_ridge(
        sample, codes, compute_targets, RidgeSettings(n_steps, penalty), CONTEXT, stream
    )
    targets = compute_targets(sample, codes).astype(float)
    expected = reference.fit_ridge(X.toarray().astype(float), targets, codes, n_steps, penalty)
    assert_all_close(actual, expected)


def test_ridge_propagates_exception_from_stream():
    def read_batches():
        yield batch, np.zeros(4, np.int64)
        raise OSError("read failed")

    batch = Batch.from_matrix(np.ones((4, 3), np.float32), CONTEXT)
    solver = _core.RidgeSolver(3, 2, 1.0)
    solver.add_targets(CONTEXT, batch, np.ones((4, 2), np.float32))
    with pytest.raises(OSError, match="read failed"):
        solver.solve(CONTEXT, read_batches, 1)


def simulate_scores(codes, n_classes, signals, random):
    one_hot = np.eye(n_classes)[codes][:, None]
    noise = random.normal(size=(len(codes), len(signals), n_classes))
    return (np.array(signals)[:, None] * one_hot + noise).astype(np.float32)


def fit_combination(labelled_scores, codes, pool_scores, labelled_fractions, prior):
    combination = _core.fit_combination(
        CONTEXT,
        labelled_scores=labelled_scores,
        codes=codes.astype(np.uint32),
        pool_scores=pool_scores,
        labelled_fractions=labelled_fractions.tolist(),
        prior=prior,
    )
    return combination.weights, combination.bias


@settings(max_examples=15)
@given(
    n_classes=st.sampled_from([2, 3, 9]),
    signals=st.lists(st.sampled_from([0.5, 1, 2]), min_size=1, max_size=3),
    n_pool_samples=st.sampled_from([0, 100]),
    seed=st.integers(0, 1000),
)
def test_combination_equals_reference(n_classes, signals, n_pool_samples, seed, simd_level):
    random = np.random.default_rng(seed)
    codes = np.arange(6 * n_classes) % n_classes
    priors = random.dirichlet([3] * n_classes)
    pool_codes = random.choice(n_classes, n_pool_samples, p=priors)
    arguments = (
        simulate_scores(codes, n_classes, signals, random),
        codes,
        simulate_scores(pool_codes, n_classes, signals, random),
        priors * (0.1 if n_pool_samples else 1),
        CombinationPrior([0.8, 0.4, 0.2][: len(signals)], [0.5, 2, 1][: len(signals)]),
    )
    actual = fit_combination(*arguments)
    expected = reference.fit_combination(*arguments)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_allclose(actual_array, expected_array, atol=0.03, rtol=0.02)


def test_combination_recovers_weights_and_priors_from_balanced_labels():
    random = np.random.default_rng(0)
    priors = np.array([0.8, 0.15, 0.05])
    codes = np.arange(1500) % 3
    pool_scores = simulate_scores(random.choice(3, 20_000, p=priors), 3, [2, 0], random)
    weights, bias = fit_combination(
        simulate_scores(codes, 3, [2, 0], random),
        codes,
        pool_scores,
        np.full(3, 1e-6),
        CombinationPrior([0.5, 0.5], [2.0, 2.0]),
    )
    assert_allclose(weights, [2, 0], atol=0.2)
    assert_allclose(bias - bias.mean(), np.log(priors) - np.log(priors).mean(), atol=0.3)


def test_kernels_reject_mismatched_shapes():
    batch = Batch.from_matrix(np.ones((4, 3), np.float32), CONTEXT)
    with pytest.raises(ValueError, match="has 3 rows, but 5 are expected"):
        _core.BalancedEm(5, 2, 0.1).add_counts(CONTEXT, batch, np.ones((4, 2), np.float32))
    solver = _core.RidgeSolver(3, 2, 1.0)
    solver.add_targets(CONTEXT, batch, np.ones((4, 2), np.float32))
    with pytest.raises(ValueError, match="each code must be in"):
        solver.solve(CONTEXT, lambda: [(batch, np.full(4, 2))], 1)
    scores = np.ones((2, 1, 2), np.float32)
    with pytest.raises(ValueError, match="codes contains 7"):
        fit_combination(scores, np.array([0, 7]), scores, np.ones(2), CombinationPrior([1], [1]))
