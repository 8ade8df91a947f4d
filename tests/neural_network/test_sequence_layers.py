"""Convolutional and recurrent layers against a NumPy reference and finite differences."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from clfast import _core
from clfast._utils.softmax import log_softmax
from clfast._utils.validation import Features
from clfast.neural_network import CNNClassifier
from clfast.neural_network._base import create_initial_state
from tests.reference import sequences as reference

CONTEXT = _core.CallContext()
GATE_COUNTS = {"simple": 1, "gru": 3, "lstm": 4}
N_FEATURES = 6
N_CLASSES = 3

SEEDS = st.integers(0, 99)
SEQUENCE_LENGTHS = st.lists(st.integers(1, 7), min_size=1, max_size=5)
SIZES = st.sampled_from([1, 3, 8, 19])
all_layer_types = pytest.mark.parametrize("layer_type", ["convolution", *GATE_COUNTS])


class RecurrentLayer(NamedTuple):
    """A recurrent layer of the reference. A convolutional layer is a list of filter widths."""

    cell: str
    n_directions: int
    pooling: str | None
    truncate: int | None = None


class SequenceCase:
    """Random sequences, labels and parameters for a stack of sequence layers."""

    def __init__(self, seed, lengths, embedding_size, layers, n_units, dtype=np.float64):
        self.rng = np.random.default_rng(seed)
        self.layers = layers
        shape = (sum(lengths), N_FEATURES)
        tokens = self.rng.normal(size=shape) * (self.rng.random(shape) < 0.6)
        # Identical tokens would tie in max pooling, which is not differentiable at a tie.
        tokens[:, 0] = self.rng.normal(size=len(tokens))
        self.sequence_starts = np.cumsum([0, *lengths], dtype=np.uintp)
        self.sequences = np.split(tokens, self.sequence_starts[1:-1].astype(int))
        self.features = Features.from_array(sp.csr_array(tokens.astype(dtype)), CONTEXT)
        self.architecture, tensor_shapes = build_architecture(embedding_size, layers, n_units)
        self.tensors = [
            (self.rng.normal(size=tensor_shape) / tensor_shape[0] ** 0.5).astype(dtype)
            for tensor_shape in tensor_shapes
        ]
        is_tagger = isinstance(layers[-1], RecurrentLayer) and layers[-1].pooling is None
        n_targets = len(tokens) if is_tagger else len(lengths)
        self.codes = self.rng.integers(N_CLASSES, size=n_targets).astype(np.uint32)
        self.weights = self.rng.uniform(0.5, 2, n_targets)

    def compute_loss_and_gradients(self, tensors, **parameters):
        """Recover the kernel's loss and gradients from one SGD step with a learning rate of 1."""
        model = CNNClassifier(
            solver="sgd",
            momentum=0,
            learning_rate_init=1,
            batch_size=1000,
            dropout=0,
            embedding_dropout=0,
        ).set_params(**parameters)
        result = _core.fit_network(
            CONTEXT,
            self.features.matrix,
            self.codes,
            self.architecture,
            model._build_settings(n_samples=len(self.sequences), max_epochs=1, seed=0),
            create_initial_state(tensors),
            output_activation="softmax",
            sample_weight=self.weights,
            validation_mask=None,
            sequence_starts=self.sequence_starts,
        )
        gradients = [
            initial - updated for initial, updated in zip(tensors, result.parameters, strict=True)
        ]
        return result.loss_curve[0], gradients

    def perturb_tensor(self, index, perturbation):
        """Return all tensors, with `perturbation` added to the one at `index`."""
        tensors = list(self.tensors)
        tensors[index] = tensors[index] + perturbation
        return tensors

    def assert_matches_reference(self, tolerance=1e-9):
        scores = _core.compute_network_scores(
            CONTEXT, self.features.matrix, self.architecture, self.tensors, self.sequence_starts
        )
        expected_log_probabilities = np.vstack(
            [
                reference.compute_log_probabilities(sequence, self.tensors, self.layers)
                for sequence in self.sequences
            ]
        )
        assert_allclose(
            log_softmax(scores.astype(float)), expected_log_probabilities, atol=tolerance
        )
        loss, gradients = self.compute_loss_and_gradients(self.tensors)
        # Complex-step differentiation: the imaginary part gives the directional derivative.
        step_size = 1e-20
        for index, gradient in enumerate(gradients):
            direction = self.rng.normal(size=gradient.shape)
            perturbed = self.perturb_tensor(index, 1j * step_size * direction)
            complex_loss = reference.compute_loss(
                self.sequences, self.codes, self.weights, perturbed, self.layers
            )
            assert_allclose(
                [loss, (gradient * direction).sum()],
                [complex_loss.real, complex_loss.imag / step_size],
                atol=tolerance,
                err_msg=f"tensor {index}",
            )

    def assert_matches_finite_differences(self, **parameters):
        def compute_perturbed_loss(index, perturbation):
            perturbed = self.perturb_tensor(index, perturbation)
            return self.compute_loss_and_gradients(perturbed, **parameters)[0]

        _, gradients = self.compute_loss_and_gradients(self.tensors, **parameters)
        step_size = 1e-7
        for index, gradient in enumerate(gradients):
            direction = self.rng.normal(size=gradient.shape)
            forward_loss = compute_perturbed_loss(index, step_size * direction)
            backward_loss = compute_perturbed_loss(index, -step_size * direction)
            expected_derivative = (forward_loss - backward_loss) / (2 * step_size)
            assert_allclose((gradient * direction).sum(), expected_derivative, atol=1e-6)


def build_architecture(embedding_size, layers, n_units):
    """Return the kernel's architecture for the reference's `layers`, and the tensor shapes."""
    layer_sizes = [N_FEATURES, embedding_size]
    tensor_shapes = [(N_FEATURES, embedding_size), (embedding_size,)]
    layer_settings = []
    for layer in layers:
        n_inputs = layer_sizes[-1]
        if isinstance(layer, RecurrentLayer):
            n_gate_units = GATE_COUNTS[layer.cell] * n_units
            tensor_shapes.append((layer.n_directions * (n_inputs + n_units), n_gate_units))
            tensor_shapes.append((layer.n_directions * n_gate_units,))
            layer_sizes.append(layer.n_directions * n_units)
            layer_settings.append(layer._asdict())
        else:
            tensor_shapes += [(sum(layer) * n_units, n_inputs), (len(layer) * n_units,)]
            layer_sizes.append(len(layer) * n_units)
            layer_settings.append({"widths": layer})
    tensor_shapes += [(layer_sizes[-1], N_CLASSES), (N_CLASSES,)]
    architecture = {
        "layer_sizes": [*layer_sizes, N_CLASSES],
        "activation": "relu",
        "sequence_layers": layer_settings,
    }
    return architecture, tensor_shapes


@st.composite
def draw_layers(draw, layer_type, allow_truncation=True):
    if layer_type == "convolution":
        return [draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))]
    poolings = [None] * draw(st.integers(0, 1))
    poolings.append(draw(st.sampled_from([None, "last", "max", "mean"])))
    truncate = draw(st.none() | st.integers(1, 3)) if allow_truncation else None
    return [
        RecurrentLayer(layer_type, draw(st.integers(1, 2)), pooling, truncate)
        for pooling in poolings
    ]


@all_layer_types
@given(seed=SEEDS, lengths=SEQUENCE_LENGTHS, embedding_size=SIZES, n_units=SIZES, data=st.data())
def test_layer_matches_reference(
    simd_level, layer_type, seed, lengths, embedding_size, n_units, data
):
    layers = data.draw(draw_layers(layer_type))
    SequenceCase(seed, lengths, embedding_size, layers, n_units).assert_matches_reference()


@all_layer_types
@settings(max_examples=15)
@given(
    seed=SEEDS,
    lengths=SEQUENCE_LENGTHS,
    embedding_size=SIZES,
    n_units=SIZES,
    dropout=st.sampled_from([0, 0.4]),
    data=st.data(),
)
def test_gradients_match_finite_differences(
    layer_type, seed, lengths, embedding_size, n_units, dropout, data
):
    layers = data.draw(draw_layers(layer_type, allow_truncation=False))
    case = SequenceCase(seed, lengths, embedding_size, layers, n_units)
    # Embedding dropout can make convolution windows identical, so that they tie in max pooling.
    embedding_dropout = 0 if layer_type == "convolution" else dropout
    case.assert_matches_finite_differences(dropout=dropout, embedding_dropout=embedding_dropout)


@all_layer_types
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-3)])
@pytest.mark.slow
def test_multi_block_batch_matches_reference(simd_level, layer_type, dtype, tolerance):
    layer = [2, 5] if layer_type == "convolution" else RecurrentLayer(layer_type, 2, "max")
    case = SequenceCase(0, [230, *range(1, 25)], 20, [layer], 90, dtype)
    case.assert_matches_reference(tolerance)


@all_layer_types
def test_clipping_rescales_global_gradient_norm(layer_type):
    layer = [3] if layer_type == "convolution" else RecurrentLayer(layer_type, 2, None)
    case = SequenceCase(0, [5, 2], 4, [layer], 5)

    def compute_flat_gradient(clip_norm):
        _, gradients = case.compute_loss_and_gradients(case.tensors, clip_norm=clip_norm)
        return np.concatenate(gradients, axis=None)

    unclipped = compute_flat_gradient(None)
    expected = 0.01 * unclipped / np.linalg.norm(unclipped)
    assert_allclose(compute_flat_gradient(0.01), expected, atol=1e-12)
