"""Greedy layer-wise pretraining: each hidden layer models the output of the previous layer."""

from itertools import pairwise

from sklearn.base import clone

from clfast._utils.param_validation import NONE, InstanceOf, ListOf
from clfast._utils.typing import CsrMatrix, FloatArray
from clfast.neural_network._autoencoder import Autoencoder
from clfast.neural_network._base import Tensors
from clfast.neural_network._mlp import BaseMLP
from clfast.neural_network._rbm import BernoulliRBM

type LayerModel = Autoencoder | BernoulliRBM

_LAYER_MODEL = InstanceOf(Autoencoder | BernoulliRBM, "an Autoencoder or a BernoulliRBM")
PRETRAIN = NONE | _LAYER_MODEL | ListOf(_LAYER_MODEL)


def pretrain_hidden_layers(network: BaseMLP, X: FloatArray | CsrMatrix) -> Tensors:
    """Return the hidden layers' tensors from `network.pretrain`. Fitted models are not refitted."""
    hidden_sizes = network._get_hidden_sizes()
    pretrain = network.pretrain
    models = [pretrain] * len(hidden_sizes) if _LAYER_MODEL.accepts(pretrain) else list(pretrain)
    if len(models) != len(hidden_sizes):
        raise ValueError(
            f"pretrain has {len(models)} model(s), but hidden_layer_sizes has "
            f"{len(hidden_sizes)} layer(s)"
        )
    if models and isinstance(models[0], BernoulliRBM) and not 0 <= X.min() <= X.max() <= 1:
        raise ValueError(
            f"X has the range [{X.min()}, {X.max()}], which extends outside [0, 1]; scale X, or "
            "pretrain with an Autoencoder"
        )
    tensors: Tensors = []
    for index, (n_inputs, n_units) in enumerate(pairwise([X.shape[1], *hidden_sizes])):
        if isinstance(models[index], BernoulliRBM) and network.activation != "logistic":
            raise ValueError(
                f"activation is {network.activation!r}; it must be 'logistic' to pretrain with a "
                "BernoulliRBM, whose units are sigmoids"
            )
        if not models[index].__sklearn_is_fitted__():
            layer_input = X
            for previous_model in models[:index]:
                layer_input = previous_model.transform(layer_input)
            models[index] = _clone_for_layer(models[index], network, n_units).fit(layer_input)
        encoder_tensors = models[index]._get_encoder_tensors()
        activation = getattr(models[index], "activation", "logistic")
        if (
            len(encoder_tensors) != 2
            or encoder_tensors[0].shape != (n_inputs, n_units)
            or activation != network.activation
        ):
            raise ValueError(
                f"pretrain[{index}] must have one layer of {n_units} {network.activation!r} units "
                f"with {n_inputs} inputs, to match hidden layer {index}; it has "
                f"{activation!r} units and the weight shapes "
                f"{[tensor.shape for tensor in encoder_tensors[::2]]}"
            )
        tensors += encoder_tensors
    return tensors


def _clone_for_layer(model: LayerModel, network: BaseMLP, n_units: int) -> LayerModel:
    """Clone `model`, and configure the clone for a hidden layer of `network`."""
    params: dict[str, object] = {"n_jobs": network.n_jobs, "verbose": network.verbose}
    if model.random_state is None:
        params["random_state"] = network.random_state
    if isinstance(model, BernoulliRBM):
        return clone(model).set_params(n_components=n_units, **params)
    return clone(model).set_params(
        hidden_layer_sizes=n_units, activation=network.activation, **params
    )
