"""Partially labelled out-of-core training data: a sample in memory, and all rows on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clfast import _core
from clfast._annotation.label_file import (
    ID_COLUMN,
    compute_text_id,
    open_label_file,
    read_label_table,
)
from clfast._annotation.labelled_rows import LabelledRows
from clfast._batch.reservoir import PINNED_RANK, Reservoir
from clfast._batch.shuffle_store import ShuffleStore
from clfast._tables.columns import Column, JsonColumn, to_arrow_or_json
from clfast._tables.label_values import check_label_variants, normalize_label, unify_label_types
from clfast._tables.row_labels import LabelReader, find_rejected_labels
from clfast._tables.table import Table
from clfast._utils.labels import check_class_count
from clfast._utils.string_arrays import to_packed
from clfast._utils.typing import ArrowStrings, BoolArray, IndexArray, Label
from clfast.text._duplicates import find_duplicates

#: The sample includes the first rows of every class, up to this count.
_MIN_ROWS_PER_CLASS = 3
#: The labelled sample is smaller, since a fit transforms its rows with every feature set.
_LABELLED_LIMIT_FRACTION = 1 / 3
#: The limit on samples times classes, since a fit allocates several matrices of that size.
_MAX_SCORE_ELEMENTS = 1 << 22
#: Limits on the labelled rows that are held out for the accuracy estimate.
_MAX_HELD_OUT_ROWS = 1000
_MAX_HELD_OUT_FRACTION = 0.05
_UNLABELLED_CODE = -1
#: Indices that `dictionary_encode` does not assign, for null cells and rejected labels.
_NULL_INDEX = -1
_REJECTED_INDEX = -2


class _Subset(NamedTuple):
    """The labelled or the unlabelled rows."""

    store: ShuffleStore
    reservoir: Reservoir


class _ListedRow(NamedTuple):
    """An input row that a label file lists."""

    row_index: int
    text: str
    #: The label in the input, not in the label file.
    label: Label | None
    id: str


class StreamingDataset:
    """Implements `out_of_core.Stream` after `add_batch` for each batch and then `finalize`."""

    def __init__(
        self,
        spool_files: tuple[IO[bytes], IO[bytes]],
        label_files: list[Path],
        id_column: str | None,
        seed: int,
        label_reader: LabelReader,
        encoding: str | None,
    ) -> None:
        """`spool_files` are empty files for the labelled and the unlabelled rows."""
        labelled_file, unlabelled_file = spool_files
        self.n_rows = 0
        self._labelled = _Subset(ShuffleStore(labelled_file), Reservoir(_LABELLED_LIMIT_FRACTION))
        self._unlabelled = _Subset(ShuffleStore(unlabelled_file), Reservoir())
        self._rng = np.random.default_rng(seed)
        #: Codes are assigned in order of appearance. The type distinguishes True from 1.
        self._code_by_label: dict[tuple[type, Label], int] = {}
        #: The file and the line of the first row with each code.
        self._first_locations: list[tuple[Path, str]] = []
        self._class_counts = np.zeros(0, np.int64)
        self._label_files = label_files
        self._id_column = id_column
        self._label_reader = label_reader
        self._encoding = encoding
        self._listed_ids = _read_listed_ids(label_files, encoding)
        self._listed_rows: list[_ListedRow] = []

    def add_batch(self, table: Table, text_columns: Sequence[str], label_column: str) -> None:
        texts = table.get_arrow_texts(text_columns).cast(pa.large_string())
        row_indices = self.n_rows + np.arange(len(table))
        self.n_rows += len(table)
        codes = self._encode_labels(table, label_column)
        is_unlisted = np.ones(len(table), bool)
        if self._label_files:
            strings = table.get_texts(text_columns)
            classes = self._list_classes()
            if self._id_column:
                ids = table.get_arrow_texts([self._id_column]).to_pylist()
            else:
                ids = list(map(compute_text_id, strings))
            for row, row_id in enumerate(ids):
                if row_id and normalize_label(row_id) in self._listed_ids:
                    label = classes[codes[row]] if codes[row] >= 0 else None
                    listed_row = _ListedRow(int(row_indices[row]), strings[row], label, row_id)
                    self._listed_rows.append(listed_row)
                    is_unlisted[row] = False
        self._store_rows(
            texts.filter(is_unlisted), row_indices[is_unlisted], codes[is_unlisted], pin=False
        )

    def finalize(self, input_name: Path) -> None:
        """Apply the label files, and set `texts`, `labels` and `chosen_by` to the sample's."""
        rule_by_row = self._store_listed_rows(input_name) if self._label_files else {}
        #: The label of each code.
        self.names = unify_label_types(self._list_classes())
        check_label_variants(self.names, self._first_locations.__getitem__)
        max_rows = _MAX_SCORE_ELEMENTS // max(len(self.names), 1)
        sample = pa.concat_tables(
            [subset.reservoir.pop_rows(max_rows) for subset in (self._labelled, self._unlabelled)]
        )
        row_indices = sample["row_index"].to_numpy()
        codes = sample["code"].to_numpy()
        texts = sample["text"].to_pylist()
        order = np.argsort(row_indices)
        self.texts: list[str] = [texts[row] for row in order]
        self.labels = [None if code < 0 else self.names[code] for code in codes[order]]
        self.chosen_by = list(map(rule_by_row.get, row_indices[order].tolist()))
        self.n_labelled = self._labelled.store.n_rows
        self.n_unlabelled = self._unlabelled.store.n_rows
        #: Unlike `n_labelled`, this includes duplicates.
        self.n_labelled_rows = int(self._class_counts.sum())
        labelled_threshold = self._labelled.reservoir.rank_threshold
        self.has_more_labels = labelled_threshold < 1
        self.is_subsampled = self.has_more_labels or self._unlabelled.reservoir.rank_threshold < 1
        fraction = min(_MAX_HELD_OUT_ROWS / max(self.n_labelled, 1), _MAX_HELD_OUT_FRACTION)
        self._min_held_out_rank = max(labelled_threshold, 1 - fraction)
        del sample
        pa.default_memory_pool().release_unused()

    def batches(self, partition: str) -> Iterator[tuple[ArrowStrings, NDArray[np.int64]]]:
        subset = self._unlabelled if partition == "unlabelled" else self._labelled
        for rows in subset.store.read_shuffled(self._rng):
            if subset is self._labelled:
                is_held_out = rows["rank"].to_numpy() >= self._min_held_out_rank
                rows = rows.filter(is_held_out == (partition == "held out"))
            if len(rows):
                yield rows["text"], np.array(rows["code"].to_numpy())

    def _list_classes(self) -> list[Label]:
        return [label for _, label in self._code_by_label]

    def _encode_labels(self, table: Table, name: str) -> NDArray[np.int64]:
        """Return each row's class code. Only distinct cells are converted to Python objects."""
        if not (len(table) and table.has_column(name)):
            return np.full(len(table), _UNLABELLED_CODE)
        column = to_arrow_or_json(table.get_column(name))
        cells = column.cells if isinstance(column, JsonColumn) else column
        if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
            value_indices = np.arange(len(table))
        else:
            indices = pc.dictionary_encode(cells).indices
            value_indices = indices.cast(pa.int64()).fill_null(_NULL_INDEX).to_numpy()
        value_indices = np.where(find_rejected_labels(table, name), _REJECTED_INDEX, value_indices)
        _, first_rows, inverse = np.unique(value_indices, return_index=True, return_inverse=True)
        labels = self._label_reader.read_column(
            table.take_rows(first_rows), name, np.bincount(inverse)
        )
        codes = [
            self._encode_label(label, table.path, table.describe_row(row))
            for label, row in zip(labels, first_rows.tolist(), strict=True)
        ]
        return np.array(codes, np.int64)[inverse]

    def _encode_label(self, label: Label | None, path: Path, location: str) -> int:
        if label is None:
            return _UNLABELLED_CODE
        key = (type(label), label)
        if key not in self._code_by_label:
            self._code_by_label[key] = len(self._code_by_label)
            self._first_locations.append((path, location))
            check_class_count(len(self._code_by_label))
        return self._code_by_label[key]

    def _store_rows(
        self, texts: ArrowStrings, row_indices: IndexArray, codes: NDArray[np.int64], *, pin: bool
    ) -> None:
        """Add rows to the stores and reservoirs. With `pin`, all labelled ones are sampled."""
        ranks = self._rng.random(len(codes))
        is_labelled = codes >= 0
        batch_counts = np.bincount(codes[is_labelled], minlength=len(self._code_by_label))
        previous_counts = np.pad(
            self._class_counts, (0, len(batch_counts) - len(self._class_counts))
        )
        for code in np.flatnonzero((previous_counts < _MIN_ROWS_PER_CLASS) & (batch_counts > 0)):
            n_missing = _MIN_ROWS_PER_CLASS - previous_counts[code]
            ranks[np.flatnonzero(codes == code)[:n_missing]] = PINNED_RANK
        ranks[is_labelled & pin] = PINNED_RANK
        self._class_counts = previous_counts + batch_counts
        rows = pa.table({"text": texts, "rank": ranks, "row_index": row_indices, "code": codes})
        # Blank unlabelled rows are ignored, as in an in-memory fit.
        is_blank = pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")).to_numpy(False)
        # The stores are deduplicated within each batch. The fit deduplicates the sample.
        duplicates = find_duplicates(to_packed(texts), _core.CallContext())
        is_distinct = np.zeros(len(codes), bool)
        is_distinct[duplicates.select_distinct(codes)] = True
        for subset, mask in (
            (self._labelled, is_labelled),
            (self._unlabelled, ~is_labelled & ~is_blank),
        ):
            subset.store.add_rows(_filter_rows(rows, mask & is_distinct).drop_columns("row_index"))
            subset.reservoir.add_rows(_filter_rows(rows, mask))

    def _store_listed_rows(self, input_name: Path) -> dict[int, str | None]:
        """Label and store the listed rows, and return their selection rules by row index."""
        row_indices = np.array([row.row_index for row in self._listed_rows], np.int64)
        input_labels = [row.label for row in self._listed_rows]
        columns: list[Column] = [
            [row.text for row in self._listed_rows],
            input_labels,
            [row.id for row in self._listed_rows],
        ]
        table = Table(
            input_name, ["text", "label", "id"], columns, row_indices + 1, location_unit="row"
        )
        rows = LabelledRows(
            table,
            ["text"],
            "label",
            self._id_column and "id",
            self._label_reader,
            unify_label_types(input_labels),
        )
        for path in self._label_files:
            rows.apply_label_file(path, self._encoding)
        codes = [
            self._encode_label(label, self._label_files[-1], "a label file")
            for label in rows.labels
        ]
        texts = table.get_arrow_texts(["text"]).cast(pa.large_string())
        self._store_rows(texts, row_indices, np.array(codes, np.int64), pin=True)
        return dict(zip(row_indices.tolist(), rows.chosen_by, strict=True))


def _read_listed_ids(label_files: list[Path], encoding: str | None) -> set[str]:
    """Return the normalized ids in `label_files`, both with and without an "id:" prefix."""
    sources = [open_label_file(path, encoding) for path in label_files]
    return {
        normalize_label(variant)
        for source in sources
        for row_id in read_label_table(source).get_texts([ID_COLUMN])
        for variant in (row_id, row_id.removeprefix("id:"))
    }


def _filter_rows(rows: pa.Table, mask: BoolArray) -> pa.Table:
    return rows if mask.all() else rows.filter(mask)
