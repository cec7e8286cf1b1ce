"""Turns what a user passes as X into blocks of float rows, never all at once."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.forest.frames import columns_for
from workbench.forest.predictor.few_rows import FewRows
from workbench.forest.predictor.sparse import stored_entries
from workbench.forest.schema import Forest
from workbench.tables.encode import as_table, check_width, encode
from workbench.tables.labels import Unseen

BLOCK_CELLS, SMALL_CELLS = 2**19, 2**16
FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Rows(NamedTuple):
    n_rows: int
    blocks: Iterator[np.ndarray]  # each is valid until the next is asked for
    sparse: bool = False


class Reader:
    """Reads input as the forest's source library does, up to the rules that the kernels apply."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._labelled = [
            j for j, c in enumerate(forest.columns) if c.labels_in_arrays and c.labels is not None
        ]
        self.reads_floats_in_place = not self._labelled
        self.few_rows = FewRows(forest).encode

    def rows(self, X: Any, most_rows: int) -> Rows:
        forest = self._forest
        copied_rows = min(most_rows, rows_per_block(forest.n_features))
        if hasattr(X, "tocsr") and not hasattr(X, "iloc"):
            self._check_sparse(X)
            return Rows(X.shape[0], self._densify(X, copied_rows), sparse=True)
        if encoded := self.few_rows(X):
            return _convert(np.frombuffer(encoded).reshape(-1, forest.n_features), most_rows, lambda b, _: b)
        if _is_row_series(X, forest.n_features):
            X = X.to_frame().T.infer_objects()
        elif isinstance(X, Mapping) and all(np.ndim(value) == 0 for value in X.values()):
            if any(column.name is None for column in forest.columns):
                raise ValueError("X is a dict of named values, but this model's features have no names.")
            X = [dict(X)]
        by_block = _converts_by_block(X) and len(X) > copied_rows
        table = X if by_block else as_table(X)
        head = as_table(X[:1]) if by_block else table
        if not isinstance(head, np.ndarray):
            return _convert(table, copied_rows, partial(encode, columns_for(forest, head)))
        check_width(forest.columns, head.shape[1])
        in_place = self.reads_floats_in_place and head.dtype in FLOATS and not by_block
        return _convert(table, most_rows if in_place else copied_rows, self._encode_array)

    def small_sparse(self, X: Any) -> np.ndarray | None:
        """A CSR matrix of floats as one dense block, if it is so small that a call's overhead matters."""
        if not hasattr(type(X), "tocsr") or X.format != "csr" or not self.reads_floats_in_place:
            return None
        shape, stored, rules = X.shape, X.data, self._forest.rules
        if shape[1:] != (self._forest.n_features,) or not 0 < shape[0] * shape[1] <= SMALL_CELLS:
            return None
        if stored.dtype not in FLOATS or len(stored) != X.indptr[-1] or rules.sparse_absent == "refuse":
            return None
        self._check_stored(stored)
        dense = np.empty(shape, stored.dtype)
        dense.fill(np.nan if rules.sparse_absent == "missing" else 0)
        dense.put(X.indices if shape[0] == 1 else next(stored_entries(X, shape[0]))[0], stored)
        return dense

    def _encode_array(self, block: np.ndarray, unseen: Unseen) -> np.ndarray:
        columns = self._forest.columns
        if block.dtype.kind not in "biuf":
            return encode(columns, block, unseen)
        for j in self._labelled:
            if columns[j].unseen == "missing" and np.isinf(block[:, j]).any():
                raise ValueError(f"X contains infinity in column {j}, which holds categories.")
        return encode(columns, block, unseen) if self._labelled else self._floats(block)

    def _floats(self, numbers: np.ndarray) -> np.ndarray:
        if numbers.dtype in FLOATS:
            return numbers
        rules = self._forest.rules
        single = rules.dtype == "float32" or (rules.integers_as_float32 and numbers.dtype.kind != "f")
        with np.errstate(over="ignore", under="ignore"):
            return numbers.astype(np.float32 if single else np.float64)

    def _check_sparse(self, X: Any) -> None:
        if self._forest.rules.sparse_absent == "refuse":
            raise ValueError("X is sparse, which the library that made this model refuses: pass X.toarray().")
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise ValueError(f"A sparse X must be a table of real numbers, not {X.dtype} of shape {X.shape}.")
        check_width(self._forest.columns, X.shape[1])

    def _check_stored(self, stored: np.ndarray) -> None:
        if not self._forest.rules.allow_sparse_nan and np.isnan(stored).any():
            raise ValueError("X is sparse and contains NaN, which this model takes only in dense input.")

    def _densify(self, X: Any, size: int) -> Iterator[np.ndarray]:
        rules, unseen, (n_rows, n_features) = self._forest.rules, Unseen(), X.shape
        absent = np.nan if rules.sparse_absent == "missing" else 0
        buffer = np.full((min(size, n_rows), n_features), absent, self._floats(np.empty(0, X.dtype)).dtype)
        for start, (cells, stored) in zip(range(0, n_rows, size), stored_entries(X, size), strict=True):
            dense, stored = buffer[: n_rows - start], self._floats(stored)
            self._check_stored(stored)
            dense.put(cells, stored)
            yield self._encode_array(dense, unseen)
            dense.put(cells, absent)
        unseen.warn()


def rows_per_block(width: int) -> int:
    """Enough to fill a tile of the sweep, unless the rows are so wide that this would take much memory."""
    return max(BLOCK_CELLS // width, min(512, 32 * BLOCK_CELLS // width), 1)


def _is_row_series(X: Any, width: int) -> bool:
    """A pandas Series is a row, unless only numbers label it and its length says that it is a column."""
    return hasattr(X, "iloc") and X.ndim == 1 and (len(X) == width or X.index.dtype.kind not in "iu")


def _converts_by_block(X: Any) -> bool:
    """Whether `as_table` would copy X, and gives the same types for any slice of it, unlike for a list."""
    if isinstance(X, np.ndarray):
        return X.ndim == 1 if X.dtype.names else X.ndim == 2 and hasattr(X, "mask")
    return hasattr(X, "to_pandas") and hasattr(X, "slice") and hasattr(X, "schema")  # Arrow and Polars


def _convert(table: Any, size: int, encode_block: Callable[[Any, Unseen], np.ndarray]) -> Rows:
    def blocks() -> Iterator[np.ndarray]:
        unseen = Unseen()
        if len(table) <= size:  # even an empty table's columns are checked
            yield encode_block(table, unseen)
        else:
            for start in range(0, len(table), size):
                yield encode_block(as_table(getattr(table, "iloc", table)[start : start + size]), unseen)
        unseen.warn()

    return Rows(len(table), blocks())
