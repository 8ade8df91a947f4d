"""Networks on sequences, one sequence and one step at a time, in NumPy.

Every step is analytic or a selection by real parts, so a complex step gives exact derivatives.
"""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def max_pool(rows):
    return np.take_along_axis(rows, rows.real.argmax(axis=0)[None], 0)[0]


def convolve(tokens, weights, biases, widths):
    outputs = []
    n_filters = len(biases) // len(widths)
    for width, filters in zip(
        widths, np.split(weights, np.cumsum(widths) * n_filters), strict=False
    ):
        padded = np.pad(tokens, [(width - 1, width - 1), (0, 0)])
        windows = np.array(
            [
                padded[position : position + width].ravel()
                for position in range(len(padded) - width + 1)
            ]
        )
        outputs.append(max_pool(windows @ filters.reshape(n_filters, -1).T))
    values = np.concatenate(outputs) + biases
    return values * (values.real > 0)


def run_recurrence(tokens, weights, biases, cell, truncate):
    input_weights, state_weights = np.split(weights, [tokens.shape[1]])
    state = cell_state = np.zeros(len(state_weights))
    states = []
    for position, token in enumerate(tokens):
        if truncate and (len(tokens) - position) % truncate == 0:
            state = state.real
            cell_state = cell_state.real
        input_term = token @ input_weights + biases
        state_term = state @ state_weights
        if cell == "simple":
            state = np.tanh(input_term + state_term)
        elif cell == "gru":
            reset, update, _ = np.split(sigmoid(input_term + state_term), 3)
            candidate = np.tanh(np.split(input_term, 3)[2] + reset * np.split(state_term, 3)[2])
            state = (1 - update) * candidate + update * state
        else:
            input_gate, forget_gate, candidate, output_gate = np.split(input_term + state_term, 4)
            cell_state = sigmoid(forget_gate) * cell_state + sigmoid(input_gate) * np.tanh(
                candidate
            )
            state = sigmoid(output_gate) * np.tanh(cell_state)
        states.append(state)
    return np.array(states)


def apply_recurrent_layer(tokens, weights, biases, cell, n_directions, pooling, truncate):
    outputs = []
    parts = zip(
        (1, -1), np.split(weights, n_directions), np.split(biases, n_directions), strict=False
    )
    for direction, *parameters in parts:
        states = run_recurrence(tokens[::direction], *parameters, cell, truncate)
        pooled = {None: states[::direction], "last": states[-1], "mean": states.mean(axis=0)}
        outputs.append(max_pool(states) if pooling == "max" else pooled[pooling])
    return np.concatenate(outputs, axis=-1)


def compute_log_probabilities(features, parameters, layers):
    """`features` has a row for each token of one sequence."""
    values = features @ parameters[0] + parameters[1]
    for layer, weights, biases in zip(layers, parameters[2::2], parameters[3::2], strict=False):
        is_recurrent = isinstance(layer, tuple)
        values = (
            apply_recurrent_layer(values, weights, biases, *layer)
            if is_recurrent
            else convolve(values, weights, biases, layer)
        )
    scores = np.atleast_2d(values @ parameters[-2] + parameters[-1])
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def compute_loss(sequences, codes, weights, parameters, layers):
    token_log_probabilities = np.vstack(
        [compute_log_probabilities(features, parameters, layers) for features in sequences]
    )
    return -(weights * token_log_probabilities[np.arange(len(codes)), codes]).sum() / weights.sum()
