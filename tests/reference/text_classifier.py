"""TextClassifier's kernels and statistics, and the scoring of texts by a fitted one.

`codes` is -1 for a sample without a label, and -2 for one that is excluded.
"""

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax

from tests.reference import text


def diffuse(graph, codes, n_classes, alpha, n_steps):
    mass = one_hot = 1.0 * (codes[:, None] == np.arange(n_classes))
    for _ in range(n_steps):
        mass = alpha * (graph @ mass) + one_hot
    return mass


def balance(scores, codes, priors, damping=0.8, n_iterations=20):
    """Return the responsibilities and the offsets."""
    posteriors = softmax(scores[codes != -2], axis=1)
    factors = np.ones(len(priors))
    for _ in range(n_iterations):
        factors = (priors / (posteriors / (posteriors @ factors)[:, None]).mean(axis=0)) ** damping
    balanced = softmax(scores + np.log(factors), axis=1)
    one_hot = codes[:, None] == np.arange(len(priors))
    return np.where(codes[:, None] == -1, balanced, one_hot), np.log(factors)


def fit_em(X, responsibilities, codes, priors, n_iterations, smoothing):
    for _ in range(n_iterations):
        counts = X.T @ responsibilities + smoothing
        weights = np.log(counts / counts.sum(axis=0))
        responsibilities, bias = balance(X @ weights, codes, priors)
    return weights - weights.mean(axis=1, keepdims=True), bias


def fit_ridge(X, targets, codes, n_steps, penalty):
    """Conjugate gradients give the best weights in the Krylov space."""
    X = X[codes != -2]
    targets = targets[codes != -2]
    system = X.T @ X + penalty * np.eye(X.shape[1])
    bias = targets.mean(axis=0)
    columns = []
    for rhs in (X.T @ (targets - bias)).T:
        powers = [np.linalg.matrix_power(system, k) @ rhs for k in range(n_steps)]
        basis = np.linalg.qr(np.column_stack(powers))[0]
        columns.append(basis @ np.linalg.solve(basis.T @ system @ basis, basis.T @ rhs))
    return np.column_stack(columns), bias


def compute_combination_loss(
    weights, bias, labelled_scores, codes, pool_scores, labelled_fractions, prior
):
    """Return the negative log posterior."""

    def predict_log_proba(scores):
        return log_softmax((scores * weights[:, None]).sum(axis=1) + bias, axis=1)

    loss = -predict_log_proba(labelled_scores)[np.arange(len(codes)), codes].sum()
    priors = labelled_fractions
    if len(pool_scores):
        pool_priors = np.exp(predict_log_proba(pool_scores)).mean(axis=0)
        loss += np.log(pool_priors[codes]).sum()
        priors = labelled_fractions + (1 - labelled_fractions.sum()) * pool_priors
    log_priors = np.log(priors) - np.log(priors).mean()
    z_scores = [
        np.log(weights / prior.median_weights) / prior.log_weight_stds,
        log_priors / prior.log_prior_std,
        (bias - prior.bias_coupling * log_priors) / prior.bias_std,
    ]
    return loss + (np.concatenate(z_scores) ** 2).sum() / 2


def fit_combination(labelled_scores, codes, pool_scores, labelled_fractions, prior):
    """Return the weights and the bias, by numerical differentiation."""
    n_models = len(prior.median_weights)

    def compute_loss(point):
        weights = np.exp(point[:n_models])
        bias = point[n_models:]
        return compute_combination_loss(
            weights, bias, labelled_scores, codes, pool_scores, labelled_fractions, prior
        )

    point = minimize(
        compute_loss, np.append(np.log(prior.median_weights), 0 * labelled_fractions)
    ).x
    return np.exp(point[:n_models]), point[n_models:]


def estimate_accuracy(labelled_logits, codes, pool_logits, priors):
    """Return the accuracy and its interval, by importance sampling in place of a grid."""

    def compute_log_odds(logits):
        return logit(softmax(logits, axis=1).max(axis=1).clip(1e-3, 0.999))

    shifts, slopes = (stats.qmc.Sobol(2, rng=0).random(2**13) * [12, 3.9] + [-6, 0]).T
    center = compute_log_odds(pool_logits).mean()

    def predict_correctness(logits):
        deviations = compute_log_odds(logits) - center
        return expit(center + shifts[:, None] + slopes[:, None] * deviations)

    accuracies = predict_correctness(pool_logits).mean(axis=1)
    log_odds_above_chance = logit(accuracies) - logit(1 / len(priors))
    prior = 0.85 * stats.norm.pdf(shifts, -0.5, 1.5) + 0.15 * stats.norm.pdf(
        log_odds_above_chance, 0.3, 0.4
    )
    sample_weights = priors[codes] / np.bincount(codes)[codes]
    sample_weights *= sample_weights.sum() / (sample_weights**2).sum() / 1.5
    is_correct = labelled_logits.argmax(axis=1) == codes
    likelihoods = stats.bernoulli.pmf(is_correct, predict_correctness(labelled_logits))
    posterior = prior * stats.norm.pdf(slopes, 1, 1) * (likelihoods**sample_weights).prod(axis=1)
    posterior /= posterior.sum()
    accuracy = posterior @ accuracies
    mean = posterior @ logit(accuracies)
    std = np.sqrt(posterior @ (logit(accuracies) - mean) ** 2 + 0.16**2)
    errors = np.hypot(expit(stats.norm.interval(0.9, mean, std)) - accuracy, 1.645 * 0.015)
    return accuracy, max(accuracy - errors[0], 0), min(accuracy + errors[1], 1)


def predict_probabilities(model, texts, y=None):
    """Takes the fitted weights as given: the kernels behind them have their own references."""
    linear = model._model
    logits = np.tile(linear.bias, (len(texts), 1))
    for part in linear.parts:
        features = part.feature_set
        options = features.analysis.unit, features.analysis.ngram_range, True, model.strip_accents
        counts = text.count_terms(
            [text.extract_terms(document, *options) for document in texts], features.terms.to_list()
        )
        logits += (
            text.apply_weighting(counts, sublinear=True, idf=features.idf, norm="l2") @ part.weights
        )
    return (1 - model._smoothing) * softmax(logits, axis=1) + model._smoothing / len(linear.bias)
