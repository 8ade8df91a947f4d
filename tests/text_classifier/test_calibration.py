import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from clfast._text_classifier.calibration import HeldOutLogits, calibrate_logits
from clfast._text_classifier.class_prior import ClassPriors, shrink_log_priors
from clfast._text_classifier.report import estimate_classes, estimate_gain
from tests.reference import text_classifier as reference


def simulate_logits(codes, priors, signal, random):
    """Return calibrated logits."""
    scores = signal * np.eye(len(priors))[codes] + random.normal(size=(len(codes), len(priors)))
    return signal * scores + np.log(priors)


def simulate_held_out(priors, n_per_class, signal, seed, scale=1.0):
    """Return held-out logits with `n_per_class` labels per class, and the logits of a test set."""
    random = np.random.default_rng(seed)
    priors = np.array(priors)
    codes = np.arange(len(priors)).repeat(n_per_class)
    test_codes = random.choice(len(priors), 5000, p=priors)
    test_logits = scale * simulate_logits(test_codes, priors, signal, random)
    logits = scale * simulate_logits(codes, priors, signal, random)
    held_out = HeldOutLogits(logits, codes, test_logits[:400], ClassPriors(priors, 0 * priors))
    return held_out, test_logits, test_codes


@settings(max_examples=15)
@given(
    priors=st.sampled_from([(0.5, 0.5), (0.7, 0.2, 0.1), (0.2,) * 5]),
    n_per_class=st.integers(2, 20),
    signal=st.sampled_from([0.5, 1.5, 3]),
    seed=st.integers(0, 1000),
)
def test_estimate_equals_reference(priors, n_per_class, signal, seed):
    held_out, _, _ = simulate_held_out(priors, n_per_class, signal, seed)
    expected = reference.estimate_accuracy(
        held_out.labelled, held_out.codes, held_out.unlabelled, np.array(priors)
    )
    assert calibrate_logits(held_out).estimate == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_calibration_corrects_the_temperature(scale):
    held_out, logits, codes = simulate_held_out([0.5, 0.3, 0.2], 300, 2, 0, scale)
    calibration = calibrate_logits(held_out)
    assert calibration.scale * scale == pytest.approx(1, abs=0.2)
    assert calibration.estimate.accuracy == pytest.approx(np.mean(logits.argmax(1) == codes), 0.03)


def test_confidence_is_low_at_chance_accuracy():
    held_out, logits, _ = simulate_held_out([0.5, 0.5], 10, 0.05, 0, scale=100)
    assert softmax(calibrate_logits(held_out).scale * logits, axis=1).max(axis=1).mean() < 0.75


@pytest.mark.parametrize(("n_per_class", "is_capped"), [(3, True), (100, False)])
def test_confidence_is_capped_with_few_labels(n_per_class, is_capped):
    held_out, _, _ = simulate_held_out([0.5, 0.5], n_per_class, 2, 0)
    assert (1 - calibrate_logits(held_out).smoothing / 2 < 0.9) == is_capped


def test_class_estimates_match_a_test_set_with_unequal_priors():
    held_out, logits, codes = simulate_held_out([0.85, 0.15], 400, 2, 0)
    predicted = logits.argmax(axis=1)
    for code, (precision, recall) in enumerate(estimate_classes(held_out)):
        assert precision == pytest.approx(np.mean(codes[predicted == code] == code), abs=0.1)
        assert recall == pytest.approx(np.mean(predicted[codes == code] == code), abs=0.06)


def test_gain_of_identical_predictions_is_zero_with_nonzero_interval_width():
    held_out, _, _ = simulate_held_out([0.5, 0.5], 20, 2, 0)
    gain = estimate_gain(held_out, held_out.labelled.argmax(axis=1))
    assert gain.low < gain.gain == 0 < gain.high
    assert estimate_gain(held_out, 1 - held_out.codes).low > 0.5


def shrink_priors(priors, variance, label_counts):
    variances = np.full(len(priors), variance)
    log_priors, _ = shrink_log_priors(
        np.log(priors), variances, np.array(label_counts), 0 * variances
    )
    return softmax(log_priors)


def test_priors_are_shrunk_by_their_variance():
    priors = [0.6, 0.25, 0.1, 0.05]
    assert shrink_priors(priors, 1e-3, [20] * 4) == pytest.approx(priors, abs=0.01)
    assert shrink_priors(priors, 10.0, [20] * 4) == pytest.approx([0.25] * 4, abs=0.03)


def test_label_frequencies_affect_priors_only_if_consistent_with_pool():
    counts = [180, 15, 5]
    assert shrink_priors([0.8, 0.15, 0.05], 0.3, counts)[0] == pytest.approx(0.9, abs=0.03)
    assert shrink_priors([1 / 3] * 3, 0.01, counts) == pytest.approx([1 / 3] * 3, abs=0.01)
