"""Loads the text models that the workflows accept."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clfast import _core
from clfast._serialization.codec import Arrays, decode_model, decode_state
from clfast._serialization.model_file import load, read_model
from clfast._text_classifier.predictor import Predictor
from clfast._utils.param_validation import NONE, STRING

# These import scikit-learn, which prediction with a `Predictor` avoids.
if TYPE_CHECKING:
    from clfast._text_classifier.estimator import TextClassifier
    from clfast.neural_network import TextNetwork


def load_text_classifier(path: Path, *, verbose: bool) -> TextClassifier:
    return _configure_classifier(path, load(path), None, verbose)


def load_text_model(
    path: Path, encoder: str | None, *, verbose: bool
) -> TextClassifier | TextNetwork:
    """`encoder` replaces the location of the model's encoder."""
    model = load(path)
    if _is_fitted_network(model):
        _select_encoder(path, None, encoder)
        return model
    return _configure_classifier(path, model, encoder, verbose)


def load_predictor(path: Path, encoder: str | None) -> Predictor | TextNetwork:
    """Like `load_text_model`, but restore only what a `TextClassifier` needs for prediction."""
    model = read_model(path, _decode_predictor)
    if isinstance(model, Predictor):
        return replace(model, encoder=_select_encoder(path, model.encoder, encoder))
    if not _is_fitted_network(model):
        raise _create_type_error(path, model)
    _select_encoder(path, None, encoder)
    return model


def _decode_predictor(node: Any, arrays: Arrays) -> Any:
    match node:
        case {
            "estimator": {
                "class": "TextClassifier",
                "state": dict(state),
                "parameters": dict(params),
            }
        }:
            encoder = params.get("encoder")
            (NONE | STRING).check("encoder", encoder)
            return Predictor.from_state(decode_state(state, arrays), encoder, _core.CallContext())
    return decode_model(node, arrays)


def _configure_classifier(
    path: Path, model: object, encoder: str | None, verbose: bool
) -> TextClassifier:
    from clfast._text_classifier.estimator import TextClassifier

    if not isinstance(model, TextClassifier) or not hasattr(model, "classes_"):
        raise _create_type_error(path, model)
    return model.set_params(encoder=_select_encoder(path, model.encoder, encoder), verbose=verbose)


def _is_fitted_network(model: object) -> bool:
    from clfast.neural_network import TextNetwork

    return isinstance(model, TextNetwork) and hasattr(model, "classes_")


def _create_type_error(path: Path, model: object) -> ValueError:
    return ValueError(f"{path} contains a {type(model).__name__}, not a trained TextClassifier")


def _select_encoder[Encoder](
    path: Path, stored: Encoder | None, override: str | None
) -> Encoder | str | None:
    if override is not None and stored is None:
        raise ValueError(f"{path} was trained without an encoder; omit --encoder {override}")
    return stored if override is None else override
