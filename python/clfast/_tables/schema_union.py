"""The union of the columns of concatenated tables."""

from collections.abc import Iterable

from clfast._core import MAX_COLUMNS
from clfast._tables.columns import Column, is_blank
from clfast._tables.limits import is_too_sparse
from clfast._tables.table import Table, normalize_column_name


class SchemaUnion:
    """Column names in order of appearance.

    Names that differ only in case are one column, unless one table has both.
    """

    def __init__(self, tables: Iterable[Table] = ()) -> None:
        self._names: dict[str, None] = {}
        self._first_name_by_key: dict[str, str] = {}
        self._n_json_rows = 0
        self._n_json_bytes = 0
        for table in tables:
            self.add_table(table)

    @property
    def names(self) -> list[str]:
        return list(self._names)

    def add_table(self, table: Table) -> None:
        for name in self._resolve_columns(table):
            self._names[name] = None
            self._first_name_by_key.setdefault(normalize_column_name(name), name)
        if table.json_rows is not None:
            self._n_json_rows += len(table)
            self._n_json_bytes += table.json_rows.nbytes
        if is_too_sparse(self._n_json_rows, len(self._names), self._n_json_bytes):
            raise ValueError(
                f"{table.path} has {len(self._names):,} different keys in {self._n_json_rows:,} "
                "rows, so nearly all cells of a table would be empty; name a .jsonl output"
            )
        if len(self._names) > MAX_COLUMNS:
            raise ValueError(
                f"{table.path} has more columns than the limit of {MAX_COLUMNS:,}: "
                f"at least {len(self._names):,}"
            )

    def align_columns(self, table: Table) -> list[Column | None]:
        """Return the column of `table` for each of `names`, or None if it is missing."""
        return list(map(self._resolve_columns(table).get, self._names))

    def _resolve_columns(self, table: Table) -> dict[str, Column]:
        """Return the columns of `table` by their names in the union."""
        table_names = deduplicate_names(table.names)
        used_names = set(table_names)
        columns = {}
        for index, (name, column) in enumerate(zip(table_names, table.columns, strict=True)):
            if index in table.optional_indices and is_blank(column):
                continue
            first_name = self._first_name_by_key.get(normalize_column_name(name), name)
            if name not in self._names and first_name not in used_names:
                name = first_name
            used_names.add(name)
            columns[name] = column
        return columns


def deduplicate_names(names: list[str]) -> list[str]:
    """Append underscores to a repeated name, or its position once four underscores are in use."""
    unique_names: dict[str, None] = {}
    for index, name in enumerate(names):
        if f"{name}____" in unique_names and name in unique_names:
            name = f"{name}_{index + 1}"
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)
