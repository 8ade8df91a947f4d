"""A Dask collection as blocks of rows, and sums over them.

Tasks are stateless and their arguments are in the graph, so Dask can recompute the results of a
failed worker on another one.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.labels import Labels, encode_labels
from clfast._utils.optional_dependencies import require_extra
from clfast._utils.param_validation import check_length, require_y
from clfast._utils.typing import (
    FloatDType,
    IndexArray,
    LabelArray,
    MarkersLike,
)
from clfast._utils.validation import Features, check_feature_metadata

require_extra("dask", "clfast.distributed")

import cloudpickle  # noqa: E402 (a dependency of Dask)
import dask  # noqa: E402 (only after the check)

# Dask has no usable type annotations.
type Collection = Any
type Delayed = Any
#: One partition of `X`: a NumPy array or a CSR matrix.
type BlockMatrix = Any

#: The number of results that one task merges.
_FAN_IN = 8
#: With more samples, a fit does not gather their labels on the client.
MAX_GATHERED_LABELS = 10_000_000


def get_partitions(collection: Collection, name: str = "X") -> list[Delayed]:
    """Return a delayed block of complete rows for each partition."""
    if _is_delayed_list(collection):
        return list(collection)
    if not hasattr(collection, "to_delayed"):
        raise TypeError(
            f"{name} is a {type(collection).__name__}; it must be a Dask array, data frame, series "
            "or bag, or a list of delayed blocks"
        )
    if not hasattr(collection, "numblocks"):
        return list(collection.to_delayed())
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())


def count_rows(block: BlockMatrix) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


@dataclass(frozen=True)
class _SharedArguments:
    """Arguments that Dask does not traverse, and sends to each worker once."""

    values: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask would send the arrays out of band, and deserialize them at unaligned addresses.
        return _unpickle_arguments, (cloudpickle.dumps(self.values, protocol=4),)


def _unpickle_arguments(pickled: bytes) -> _SharedArguments:
    return _SharedArguments(cloudpickle.loads(pickled))


def _align_arrays(value: Any) -> Any:
    """Copy arrays that were deserialized at unaligned addresses, which the kernels reject."""
    if type(value) is tuple:
        return tuple(map(_align_arrays, value))
    return np.require(value, requirements="A") if isinstance(value, np.ndarray) else value


def map_blocks(
    function: Callable[..., Any], blocks: Sequence[Delayed], *shared: object
) -> list[Delayed]:
    """Return the delayed `function(block, *shared)` for each block."""
    arguments = dask.delayed(_SharedArguments((function, *shared)), traverse=False)
    return [dask.delayed(_run_task)(block, arguments, index) for index, block in enumerate(blocks)]


def _run_task(block: BlockMatrix, arguments: _SharedArguments, index: int) -> Any:
    function, *shared = arguments.values
    try:
        return function(_align_arrays(block), *shared)
    except ValueError as error:
        error.add_note(f"This is in partition {index}, and rows are counted from its start.")
        raise


def compute(results: Sequence[Delayed]) -> list[Any]:
    with _ignore_large_graph_warning():
        return list(dask.compute(*results))


def persist(blocks: Sequence[Delayed]) -> list[Delayed]:
    with _ignore_large_graph_warning():
        return list(dask.persist(*blocks))


def reduce_blocks(results: list[Delayed], merge: Callable[..., Any]) -> Any:
    """Merge in a tree whose shape, and so the rounding, depends only on `len(results)`."""
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [dask.delayed(merge)(*results[start : start + _FAN_IN]) for start in starts]
    return _align_arrays(compute(results)[0])


def sum_blocks(
    function: Callable[..., tuple[Any, ...]], blocks: Sequence[Delayed], *shared: object
) -> Any:
    """Return the elementwise sum of the tuples that `function` returns for the blocks."""
    return reduce_blocks(map_blocks(function, blocks, *shared), _add_elementwise)


def _add_elementwise(*results: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        sum(remaining_terms, first_term)
        for first_term, *remaining_terms in zip(*results, strict=True)
    )


@contextmanager
def _ignore_large_graph_warning() -> Iterator[None]:
    # The warning recommends scattering, but scattered data is lost if its worker fails.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


@dataclass(frozen=True)
class Shards:
    """Validated, nonempty matrices of one width and dtype, persisted on the workers."""

    blocks: list[Delayed]
    sizes: list[int]
    n_columns: int
    dtype: FloatDType
    is_sparse: bool

    @classmethod
    def from_collection(cls, estimator: object, X: Collection) -> Shards:
        """Validate `X`, and record its features in `estimator` as `fit` would."""
        blocks = persist(map_blocks(_validate_block, get_partitions(X)))
        descriptions = zip(blocks, compute(map_blocks(_describe_block, blocks)), strict=True)
        if not (
            nonempty := [
                (block, *description) for block, description in descriptions if description
            ]
        ):
            raise ValueError("X has no rows")
        blocks, sizes, widths, dtypes, are_sparse = map(list, zip(*nonempty, strict=True))
        if len(set(widths)) > 1:
            raise ValueError(f"the partitions of X differ in their columns: {sorted(set(widths))}")
        dtype = np.result_type(*dtypes)
        empty = np.empty((0, widths[0]))
        if len(set(dtypes)) > 1:
            blocks = persist(map_blocks(_cast_block, blocks, dtype))
        check_feature_metadata(
            estimator, X.head(0) if hasattr(X, "columns") else empty, empty, reset=True
        )
        return cls(blocks, sizes, widths[0], dtype, any(are_sparse))

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    def encode_labels(
        self, y: Collection, unlabelled: MarkersLike = None
    ) -> tuple[LabelArray, list[Delayed]]:
        """Return the classes, and the delayed class codes of each block."""
        require_y(y)
        if hasattr(y, "to_delayed") or _is_delayed_list(y):
            _check_deterministic_order(parts := get_partitions(y, "y"))
            encoded = persist(map_blocks(_encode_block, parts, unlabelled))
        else:
            encoded = persist(
                [dask.delayed(_SharedArguments((encode_labels(y, None, unlabelled),)))]
            )
            encoded = map_blocks(_unwrap_argument, encoded)
        lengths, partition_classes = zip(
            *compute(map_blocks(_get_length_and_classes, encoded)), strict=True
        )
        check_length("y", sum(lengths), self.n_rows)
        nonempty_classes = [classes for classes in partition_classes if len(classes)]
        has_one_dtype = len({classes.dtype.kind for classes in nonempty_classes}) == 1
        names = (
            np.concatenate(nonempty_classes)
            if has_one_dtype
            else [name for classes in nonempty_classes for name in classes.tolist()]
        )
        classes = encode_labels(names, None).require_two_classes().classes
        return classes, persist(
            _repartition(map_blocks(_map_codes, encoded, classes), lengths, self.sizes)
        )


def compute_moments(
    blocks: Sequence[Delayed], get_weights: Callable[..., Any], *shared: object
) -> tuple[Any, ...]:
    """Return the total weight, the column means and the centered sums of squares.

    `get_weights` returns a block's matrix and its sample weights.
    """
    return reduce_blocks(
        map_blocks(_compute_block_moments, blocks, get_weights, *shared), _merge_moments
    )


def _compute_block_moments(
    block: BlockMatrix, get_weights: Callable[..., Any], *shared: object
) -> tuple[Any, ...]:
    rows, weights = get_weights(block, *shared)
    if not weights.any():
        return 0.0, np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    result = _core.compute_column_moments(_core.CallContext(), to_features(rows).matrix, weights)
    return weights.sum(), result.mean, result.scatter


def _merge_moments(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    weights, means, scatters = map(np.array, zip(*parts, strict=True))
    # Offsets from one of the means are exactly zero for a constant column.
    reference_mean = means[weights.argmax()]
    mean = reference_mean + (weights[:, None] * (means - reference_mean)).sum(axis=0) / (
        weights.sum() or 1
    )
    return weights.sum(), mean, (scatters + weights[:, None] * (means - mean) ** 2).sum(axis=0)


def get_unit_weights(rows: BlockMatrix) -> tuple[Any, NDArray[np.float64]]:
    return rows, np.ones(rows.shape[0])


def to_features(rows: BlockMatrix) -> Features:
    return Features.from_array(rows, _core.CallContext())


def _is_delayed_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(dask.is_dask_collection, value))


def _check_deterministic_order(parts: list[Delayed]) -> None:
    """Without a cluster, Dask shuffles through partd, which orders `X` and `y` differently."""
    if any(dask.utils.key_split(key) in ("partd", "zpartd") for key in parts[0].__dask_graph__()):
        raise ValueError(
            "y comes from a shuffle whose order changes each time, so it would not match X; call "
            "persist() on what they are both taken from"
        )


def _validate_block(block: BlockMatrix) -> Any:
    return to_features(block).array if count_rows(block) else None


def _describe_block(rows: BlockMatrix) -> tuple[Any, ...] | None:
    return None if rows is None else (*rows.shape, rows.dtype, not isinstance(rows, np.ndarray))


def _cast_block(rows: BlockMatrix, dtype: FloatDType) -> Any:
    return rows.astype(dtype, copy=False)


def _encode_block(block: BlockMatrix, unlabelled: MarkersLike) -> Labels:
    return encode_labels(block, None, unlabelled)


def _unwrap_argument(arguments: _SharedArguments) -> Any:
    return arguments.values[0]


def _get_length_and_classes(labels: Labels) -> tuple[int, LabelArray]:
    return len(labels.codes), labels.classes


def _map_codes(labels: Labels, classes: LabelArray) -> NDArray[np.int64]:
    return labels.map_to_classes(classes).codes


def _repartition(vectors: list[Delayed], lengths: Sequence[int], sizes: list[int]) -> list[Delayed]:
    """Return the same elements in vectors of `sizes`."""
    offsets = np.cumsum([0, *lengths])
    outputs = []
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        first = int(np.searchsorted(offsets, stop - size, "right")) - 1
        overlapping = vectors[first : np.searchsorted(offsets, stop)]
        outputs.append(
            dask.delayed(_slice_concatenation)(
                int(stop - size - offsets[first]), size, *overlapping
            )
        )
    return outputs


def _slice_concatenation(start: int, size: int, *vectors: IndexArray) -> IndexArray:
    return np.concatenate(vectors)[start : start + size].copy()
