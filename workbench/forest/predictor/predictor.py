"""A forest, prepared for scoring."""

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from forest_kernels.predict import ALL_COLUMNS, DOUBLE_ROWS, FROM_SPARSE, RAW, fault
from workbench.forest.classes import class_probabilities, pick_classes
from workbench.forest.predictor.engines import prepare
from workbench.forest.predictor.inputs import FLOATS, Reader, Rows, rows_per_block
from workbench.forest.schema import Forest

_ROW_MODES = dict(zip(FLOATS, (0, DOUBLE_ROWS), strict=True))


class Predictor:
    """Made by `Forest.compile`. Safe to share between threads, to pickle, and to use after a fork.

    X is an array, a DataFrame, a SciPy sparse matrix, a list of dicts, or one row as a dict or a Series.
    `base_margin`, of shape (rows,) or (rows, outputs), is what each row's raw score starts from, in place
    of the forest's base.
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
        self._row_bytes = 8 * forest.n_features
        self._score_row, self._handle = self._engine.scorer.score_row, self._engine.scorer.handle
        self._score_block = self._engine.scorer.score

    def predict(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Values or probabilities: (rows,) for one output or two classes, else (rows, outputs)."""
        return self._score(X, 0) if base_margin is None else self._score_table(X, 0, base_margin)

    def predict_raw(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Scores before the link: (rows,) for one output, else (rows, outputs)."""
        return self._score(X, RAW) if base_margin is None else self._score_table(X, RAW, base_margin)

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Any:
        """Probabilities with a column for each class, as `Forest.predict_proba` describes."""
        if base_margin is None:
            return class_probabilities(self._forest, self._score(X, ALL_COLUMNS))
        return class_probabilities(self._forest, self._score_table(X, ALL_COLUMNS, base_margin))

    def predict_class(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Labels: (rows,), or (rows, targets) for a classifier of several targets."""
        forest = self._forest
        mode = RAW if forest.choice.on == "raw" else ALL_COLUMNS
        width = self._widths[mode]
        if base_margin is None and _is_one_row(X):
            scores = self._score(X, mode).reshape(-1, width)
            return pick_classes(forest, scores, scores)
        none = pick_classes(forest, *[np.empty((0, width))] * 2)
        rows = self._reader.rows(X, min(self._engine.rows_per_call, rows_per_block(4 * width)))
        labels = np.empty((rows.n_rows, *none.shape[1:]), none.dtype)
        for place, block, margins in self._blocks(rows, base_margin):
            scores = np.empty((len(block), width), self._dtype)
            self._score_block(block, mode | FROM_SPARSE * rows.sparse, scores, margins)
            labels[place] = pick_classes(forest, scores, scores)
        return labels

    def _score(self, X: Any, mode: int) -> np.ndarray:
        # One row takes a few microseconds, so its path asks NumPy for as little as it can.
        if type(X) is np.ndarray:
            if X.shape != self._row_shape or X.dtype not in _ROW_MODES:
                is_small = self._is_float_block(X) and len(X) <= self._engine.rows_per_call
                return self._score_small(X, mode) if is_small else self._score_table(X, mode)
            row, row_mode = X.tobytes(), mode | _ROW_MODES[X.dtype]
        elif row := self._reader.few_rows(X) or b"":
            if len(row) > self._row_bytes:
                return self._score_small(np.frombuffer(row).reshape(-1, self._forest.n_features), mode)
            row_mode = mode | DOUBLE_ROWS
        elif (dense := self._reader.small_sparse(X)) is not None:
            if len(dense) > 1:
                return self._score_small(dense, mode, FROM_SPARSE)
            row, row_mode = dense.tobytes(), mode | FROM_SPARSE | _ROW_MODES[dense.dtype]
        else:
            return self._score_table(X, mode)
        out = self._row_buffers[mode]()
        if status := self._score_row(self._handle, row, row_mode, out):
            raise fault(status)
        scores = np.frombuffer(out, self._dtype)
        return scores if len(out) == 1 else scores[None]

    def _score_small(self, block: np.ndarray, mode: int, source: int = 0) -> np.ndarray:
        """Without the reader, which would double a small call's time."""
        width = self._widths[mode]
        out = np.empty(len(block) if width == 1 else (len(block), width), self._dtype)
        self._score_block(block, mode | source, out)
        return out

    def _score_table(self, X: Any, mode: int, base_margin: Any = None) -> np.ndarray:
        width = self._widths[mode]
        rows = self._reader.rows(X, self._engine.rows_per_call)
        out = np.empty(rows.n_rows if width == 1 else (rows.n_rows, width), self._dtype)
        for place, block, margins in self._blocks(rows, base_margin):
            self._score_block(block, mode | FROM_SPARSE * rows.sparse, out[place], margins)
        return out

    def _blocks(self, rows: Rows, base_margin: Any) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
        """Each block of rows, with its place among them all and its share of the margins."""
        margins = None if base_margin is None else self._read_margins(base_margin, rows.n_rows)
        place = slice(0, 0)
        for block in rows.blocks:
            place = slice(place.stop, place.stop + len(block))
            yield place, block, None if margins is None else margins[place]

    def _read_margins(self, base_margin: Any, n_rows: int) -> np.ndarray:
        if self.plan.engine == "generated":
            raise ValueError("base_margin needs engine='c' or 'numba': generated code holds its own base.")
        try:
            with np.errstate(over="ignore", under="ignore"):
                margins = np.require(base_margin, self._dtype, ("C", "A", "E"))
        except (TypeError, ValueError) as error:
            raise ValueError(f"base_margin must hold numbers: {error}") from error
        k = self._forest.n_outputs
        shape = (n_rows,) if k == 1 else (n_rows, k)
        if margins.shape not in (shape, (n_rows, k)):
            raise ValueError(f"base_margin must have shape {shape}, not {margins.shape}.")
        if not np.isfinite(margins).all():
            raise ValueError("base_margin contains NaN or infinity.")
        return margins

    def _is_float_block(self, X: Any) -> bool:
        return (1, *X.shape[1:]) == self._row_shape and X.dtype in _ROW_MODES

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Predictor, **self._options), (self._forest,)

    def __repr__(self) -> str:
        return f"<Predictor: {self.plan}>"


def _is_one_row(X: Any) -> bool:
    if type(X) is dict:
        return np.isscalar(next(iter(X.values()), None))
    shape: Any = (len(X), 0) if type(X) is list else getattr(X, "shape", ())
    return (len(shape) == 2 and shape[0] == 1) or (len(shape) == 1 and hasattr(X, "iloc"))
