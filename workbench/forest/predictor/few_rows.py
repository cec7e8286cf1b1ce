"""Encodes a few named rows cell by cell. The general reader's cost for a column would dwarf the trees'."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.forest.frames import columns_for
from workbench.forest.schema import Forest
from workbench.tables.columns import Column
from workbench.tables.encode import as_table
from workbench.tables.labels import find_names

MOST_ROWS, MOST_CELLS, MOST_LAYOUTS = 64, 2048, 32  # a single row may have any number of cells
_NUMBERS = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")})

# For each feature: where it is in a row, and the code of each of its labels, if it has any.
Layout = list[tuple[int, dict[Any, int] | None]]


class FewRows:
    """Takes a dict, a list of dicts, a pandas Series, or a pandas or Polars frame.

    It declines whatever is more than plain numbers, known labels and missing cells, and leaves every error
    and warning to the general reader.
    """

    def __init__(self, forest: Forest) -> None:
        self._forest, columns = forest, forest.columns
        self._pack = struct.Struct(f"{len(columns)}d").pack
        self._layouts: dict[tuple[Any, ...], Layout | None] = {}
        self._dtypes_matter = bool(forest.rules.frame_labels) or any(map(_takes_codes, columns))
        self._attrs_matter = any(column.percent is not None for column in columns)

    def encode(self, X: Any) -> bytes | None:
        """The rows as contiguous doubles, or None if they are declined."""
        try:
            if not (found := self._cells(X)):
                return None
            header, rows = found
            layout = self._layouts.get(header, False)
            if layout is False:
                layout = self._learn(header, X)
            if not isinstance(layout, list):
                return None
            if len(rows) == 1:
                return self._encode_row(layout, rows[0])
            return b"".join([self._encode_row(layout, row) for row in rows])
        except (KeyError, TypeError, ValueError, struct.error):
            return None

    def _encode_row(self, layout: Layout, row: Sequence[Any]) -> bytes:
        numbers = [
            (cell if type(cell) in _NUMBERS else _missing(cell))
            if codes is None
            else (codes[cell] if cell in codes else _missing(cell))
            for position, codes in layout
            for cell in (row[position],)
        ]
        return self._pack(*numbers)

    def _cells(self, X: Any) -> tuple[tuple[Any, ...], Sequence[Sequence[Any]]] | None:
        """The rows, after a header that holds all that their layout depends on."""
        kind = type(X)
        if kind is dict:
            return (dict, *X), [[*X.values()]]
        if kind is list:
            if not X or type(X[0]) is not dict or not _are_few(len(X), len(X[0])):
                return None
            names = X[0].keys()
            is_regular = all(type(row) is dict and row.keys() == names for row in X)
            return ((dict, *names), [[row[name] for name in names] for row in X]) if is_regular else None
        library = kind.__module__.partition(".")[0]
        if library == "polars" and kind.__name__ == "DataFrame" and _are_few(*X.shape):
            return (kind, *X.columns, *self._dtypes(X)), X.rows()
        if library != "pandas" or not hasattr(kind, "iloc") or (self._attrs_matter and X.attrs):
            return None
        if X.ndim == 1:
            names = X.index
            return ((kind, type(names), *names.tolist()), [X.tolist()]) if len(X) <= MOST_CELLS else None
        if _are_few(*X.shape):
            names = X.columns
            return (kind, type(names), *names.tolist(), *self._dtypes(X)), X.to_numpy(object).tolist()
        return None

    def _dtypes(self, frame: Any) -> list[type]:
        return [type(dtype) for dtype in frame.dtypes] if self._dtypes_matter else []

    def _learn(self, header: tuple[Any, ...], X: Any) -> Layout | None:
        if len(self._layouts) >= MOST_LAYOUTS:
            self._layouts.clear()
        layout = self._layouts[header] = self._lay_out(header, X)
        return layout

    def _lay_out(self, header: tuple[Any, ...], X: Any) -> Layout | None:
        columns = self._forest.columns
        if any(column.kind == "date" or column.percent for column in columns):
            return None
        if header[0] is dict:
            names = [column.name for column in columns if column.name is not None]
            unplaced_labels = self._forest.rules.frame_labels and all(c.labels is None for c in columns)
            if unplaced_labels or len(names) < len(columns):
                return None
            positions = find_names(names, [str(name) for name in header[1:]])
        else:
            from workbench.tables.frames import match_columns

            frame = X.to_frame().T if len(X.shape) == 1 else as_table(X)
            columns, positions = columns_for(self._forest, frame), match_columns(columns, frame.columns)
            dtypes = frame.dtypes.iloc[positions]
            if any(
                _takes_codes(c) and dtype.name == "category" for c, dtype in zip(columns, dtypes, strict=True)
            ):
                return None
        codes = [
            None if c.labels is None else {label: i for i, label in enumerate(c.labels)} for c in columns
        ]
        return list(zip(positions, codes, strict=True))


def _are_few(n_rows: int, n_columns: int) -> bool:
    return n_rows == 1 or 0 < n_rows <= min(MOST_ROWS, MOST_CELLS // max(n_columns, 1))


def _takes_codes(column: Column) -> bool:
    return column.labels is None and column.kind in ("category", "ordered")


def _missing(cell: Any) -> float:
    is_nan = isinstance(cell, float | np.floating) and cell != cell
    if cell is None or is_nan or type(cell).__name__ == "NAType":
        return np.nan
    raise KeyError(cell)
