"""The features of all training texts, labelled or not."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.feature_set import FEATURE_TYPES, build_analysis
from clfast._text_classifier.feature_union import (
    BlockFitter,
    FeatureBlock,
    FeatureUnion,
    count_documents,
    fit_block,
)
from clfast._text_classifier.solvers import Batch
from clfast._utils.typing import (
    IndexArray,
)
from clfast.text._validation import to_corpus

#: With fewer distinct words in a text, character n-grams increase the accuracy of EM. With more,
#: they decrease it.
MAX_SHORT_TEXT_TERMS = 50

#: Creates a `CallContext` with a progress bar, from the bar's description.
type ContextFactory = Callable[[str], AbstractContextManager[_core.CallContext]]


@dataclass(frozen=True)
class PoolSettings:
    """The parameters of a pool's feature extraction."""

    n_classes: int
    seed: int
    feature_types: Sequence[str] = tuple(FEATURE_TYPES)
    strip_accents: str | None = "unicode"


@dataclass(frozen=True, eq=False)
class Pool:
    """The input of the semi-supervised components."""

    texts: list[str]
    settings: PoolSettings
    #: The feature sets that were fitted to all texts. The other types are fitted to labelled texts.
    blocks: dict[str, FeatureBlock]
    has_short_texts: bool
    #: The informative terms of `blocks`, and the matrix of `texts` in them.
    union: FeatureUnion
    batch: Batch
    #: The encoder's embeddings minus `encoder_mean`.
    encoder_batch: Batch | None
    encoder_mean: NDArray[np.float32] | None

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indices: IndexArray, context: _core.CallContext) -> Pool:
        def take_batch(batch: Batch) -> Batch:
            return Batch.from_matrix(batch.features.array[indices], context)

        return replace(
            self,
            texts=[self.texts[index] for index in indices],
            blocks={name: block.take(indices) for name, block in self.blocks.items()},
            batch=take_batch(self.batch),
            encoder_batch=self.encoder_batch and take_batch(self.encoder_batch),
        )


def build_pool(
    texts: list[str],
    vectors: NDArray[np.float32] | None,
    settings: PoolSettings,
    open_context: ContextFactory,
    *,
    labelled_mask: NDArray[np.bool_] | None = None,
    fit_features: BlockFitter = fit_block,
    n_total_texts: int | None = None,
) -> Pool:
    """Compute the features of `texts`, which may be a sample of `n_total_texts`.

    With `labelled_mask`, a term that only one unlabelled text has is dropped. It cannot be learned,
    and it may be a password or an account number, which must not reach the model file.
    """
    documents = to_corpus(texts)
    blocks: dict[str, FeatureBlock] = {}
    has_short_texts = True
    for name in settings.feature_types:
        if blocks and not (name == "chars" and has_short_texts):
            continue
        with open_context(f"Counting {name}") as context:
            analysis = build_analysis(name, settings.strip_accents)
            block = fit_features(analysis, documents, settings.n_classes, context)
        if block is None:
            continue
        if not blocks:
            has_short_texts = block.matrix.nnz < MAX_SHORT_TEXT_TERMS * len(texts)
        if labelled_mask is not None and not labelled_mask.all():
            is_in_labelled = count_documents(block.matrix[labelled_mask]) > 0
            if not (mask := is_in_labelled | (block.document_counts > 1)).any():
                continue
            block = block.select_terms(mask)
        blocks[name] = block
    if not blocks:
        raise ValueError(
            f"the texts hold no words, so there is nothing to learn from; n_texts={len(texts)}"
        )

    mask = _mask_informative_terms([*blocks.values()], settings, n_total_texts or len(texts))
    union = FeatureUnion(blocks, np.full(len(mask), len(blocks) ** -0.5), mask)
    encoder_mean = encoder_batch = None
    with open_context("Preparing the features") as context:
        batch = Batch.from_matrix(union.concatenate([b.matrix for b in blocks.values()]), context)
        if vectors is not None:
            encoder_mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
            encoder_batch = Batch.from_matrix(vectors - encoder_mean, context)
    return Pool(texts, settings, blocks, has_short_texts, union, batch, encoder_batch, encoder_mean)


def _mask_informative_terms(
    blocks: list[FeatureBlock], settings: PoolSettings, n_total_texts: int
) -> NDArray[np.bool_]:
    """Exclude rare terms, which connect few texts, and terms that are common to most classes."""
    min_count = 2 if n_total_texts < 2000 else 3
    max_count = blocks[0].matrix.shape[0] * np.clip(2 / settings.n_classes, 0.25, 0.5)
    counts = [count_documents(block.matrix) for block in blocks]
    masks = [
        (block.document_counts >= min_count) & (block_counts <= max_count)
        for block, block_counts in zip(blocks, counts, strict=True)
    ]
    # A frequent term is retained if it occurs mostly in texts that would otherwise have no term.
    is_empty = sum(b.matrix @ mask.astype("f4") for b, mask in zip(blocks, masks, strict=True)) == 0
    for block, block_counts, mask in zip(blocks, counts, masks, strict=True):
        counts_in_empty = count_documents(block.matrix[np.flatnonzero(is_empty)])
        mask |= (block_counts > max_count) & (2 * counts_in_empty > block_counts)
    informative = np.concatenate(masks)
    return informative | ~informative.any()


def sample_indices(required: NDArray[np.bool_], n_optional: int, seed: int) -> NDArray[np.intp]:
    """Return the sorted indices in the mask `required`, and `n_optional` random other ones."""
    optional = np.random.default_rng(seed).permutation(np.flatnonzero(~required))[:n_optional]
    return np.sort(np.concatenate([np.flatnonzero(required), optional]))
