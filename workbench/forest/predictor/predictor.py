"""A forest, prepared for scoring."""

import ctypes
import struct
from functools import partial
from typing import Any

import numpy as np

from forest_kernels.predict import ALL_COLUMNS, DOUBLE_ROWS, FROM_SPARSE, RAW, fault
from workbench.forest.classes import pick_classes
from workbench.forest.predictor.engines import prepare
from workbench.forest.predictor.inputs import FLOATS, Reader, rows_per_block
from workbench.forest.schema import Forest

_ROW_MODES = dict(zip(FLOATS, (0, DOUBLE_ROWS), strict=True))


class Predictor:
    """Made by `Forest.compile`. Safe to share between threads, to pickle, and to use after a fork.

    X is an array, a DataFrame, a SciPy sparse matrix, or one row as a dict of named values.
    """

    def __init__(
        self,
        forest: Forest,
        engine: str = "c",
        thresholds: str = "auto",
        threads: str = "pool",
        n_jobs: int | None = None,
        kernel: str = "auto",
        force_threads: bool = False,
        **export_options: Any,
    ) -> None:
        self._forest = forest = forest.mean().check()
        options: dict[str, Any] = {
            "engine": engine,
            "thresholds": thresholds,
            "threads": threads,
            "n_jobs": n_jobs,
        }
        options |= {"kernel": kernel, "force_threads": force_threads}
        self._options = options | export_options
        self._engine = prepare(forest, options, export_options)
        self.plan = self._engine.plan
        self._reader = Reader(forest)

        k = forest.n_outputs
        linked = k + (forest.link.name == "probit" and k > 1)
        self._widths = {RAW: k, ALL_COLUMNS: linked, 0: 1 if forest.is_two_column_binary else linked}
        self._dtype = forest.values.dtype
        number = ctypes.c_double if self._dtype == np.float64 else ctypes.c_float
        self._row_buffers: dict[int, Any] = {mode: number * width for mode, width in self._widths.items()}
        self._row_shape = (1, forest.n_features) if self._reader.reads_floats_in_place else None
        self._pack_row = struct.Struct(f"{forest.n_features}d").pack
        self._score_row, self._handle = self._engine.scorer.score_row, self._engine.scorer.handle
        self._score_block = self._engine.scorer.score

    def predict(self, X: Any) -> np.ndarray:
        """Values or probabilities: (rows,) for one output or two classes, else (rows, outputs)."""
        return self._score(X, 0)

    def predict_raw(self, X: Any) -> np.ndarray:
        """Scores before the link: (rows,) for one output, else (rows, outputs)."""
        return self._score(X, RAW)

    def predict_class(self, X: Any) -> np.ndarray:
        """Labels: (rows,), or (rows, targets) for a classifier of several targets."""
        forest = self._forest
        mode = RAW if forest.choice.on == "raw" else ALL_COLUMNS
        width = self._widths[mode]
        none = pick_classes(forest, *[np.empty((0, width))] * 2)
        rows = self._reader.rows(X, min(self._engine.rows_per_call, rows_per_block(4 * width)))
        labels = rest = np.empty((rows.n_rows, *none.shape[1:]), none.dtype)
        for block in rows.blocks:
            scores = np.empty((len(block), width), self._dtype)
            self._score_block(block, mode | FROM_SPARSE * rows.sparse, scores)
            rest[: len(block)], rest = pick_classes(forest, scores, scores), rest[len(block) :]
        return labels

    def _score(self, X: Any, mode: int) -> np.ndarray:
        # One row takes a few microseconds, so its path asks NumPy for as little as it can.
        if type(X) is np.ndarray and X.shape == self._row_shape and X.dtype in _ROW_MODES:
            row, row_mode = X.tobytes(), mode | _ROW_MODES[X.dtype]
        elif type(X) is dict and (values := self._reader.named_values(X)):
            row, row_mode = self._pack_row(*values), mode | DOUBLE_ROWS
        else:
            return self._score_table(X, mode)
        out = self._row_buffers[mode]()
        if status := self._score_row(self._handle, row, row_mode, out):
            raise fault(status)
        scores = np.frombuffer(out, self._dtype)
        return scores if len(out) == 1 else scores[None]

    def _score_table(self, X: Any, mode: int) -> np.ndarray:
        width, most_rows = self._widths[mode], self._engine.rows_per_call
        if self._is_float_block(X) and len(X) <= most_rows:  # the reader would double a small call's time
            out = np.empty(len(X) if width == 1 else (len(X), width), self._dtype)
            self._score_block(X, mode, out)
            return out
        rows = self._reader.rows(X, most_rows)
        out = rest = np.empty(rows.n_rows if width == 1 else (rows.n_rows, width), self._dtype)
        for block in rows.blocks:
            self._score_block(block, mode | FROM_SPARSE * rows.sparse, rest)
            rest = rest[len(block) :]
        return out

    def _is_float_block(self, X: Any) -> bool:
        return type(X) is np.ndarray and (1, *X.shape[1:]) == self._row_shape and X.dtype in _ROW_MODES

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Predictor, **self._options), (self._forest,)

    def __repr__(self) -> str:
        return f"<Predictor: {self.plan}>"
