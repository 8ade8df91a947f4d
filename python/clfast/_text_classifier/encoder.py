"""Pretrained sentence vectors."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast._utils.arrays import describe_array
from clfast._utils.optional_dependencies import require_extra
from clfast._utils.param_validation import Rule

ENCODER = Rule(
    "a model's name, its directory or an object with `encode`",
    lambda value: bool(value.strip()) if isinstance(value, str) else hasattr(value, "encode"),
)
#: A model stores the embedding of this text as the fingerprint of its encoder.
FINGERPRINT_TEXT = "Which encoder is this? Ẹ̀ kú àárọ̀, 123."


@lru_cache(maxsize=1)
def _load_encoder(name: str) -> Any:
    require_extra("encoder", "an encoder")
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name, device="cpu", trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot load the encoder {name!r}: {reason}") from None


def encode(encoder: Any, texts: list[str], *, verbose: bool = False) -> NDArray[np.float32]:
    """Return a unit vector for each text."""
    if isinstance(encoder, str):
        # The tokenizer rejects a lone surrogate, and reads all of a text before truncating it.
        texts = [text[:20_000].encode(errors="replace").decode() for text in texts]
        output = _load_encoder(encoder).encode(texts, show_progress_bar=verbose and len(texts) > 1)
    else:
        output = encoder.encode(texts)
    vectors = np.asarray(output, np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ValueError(
            "the encoder must give one vector of finite numbers for each text, but returned "
            f"{describe_array(vectors)} for {len(texts)} text(s)"
        )
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))


def check_fingerprint(encoder: Any, fingerprint: NDArray[np.float32]) -> None:
    if encoder is None:
        raise ValueError("the model was fitted with an encoder, but encoder is now None")
    actual = encode(encoder, [FINGERPRINT_TEXT])[0]
    if actual.shape != fingerprint.shape or np.abs(actual - fingerprint).max() > 0.01:
        raise ValueError(f"the encoder {encoder!r} is not the one that the model was fitted with")
