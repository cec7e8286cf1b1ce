"""A forest, prepared for scoring."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from forest_kernels.predict import ALL_COLUMNS, DOUBLE_ROWS, FROM_SPARSE, RAW, check
from workbench.forest.predictor.engines import Engine
from workbench.forest.predictor.inputs import FLOATS, Reader, rows_per_block
from workbench.forest.schema import Forest

_ROW_MODES = dict(zip(FLOATS, (0, DOUBLE_ROWS), strict=True))


class Predictor:
    """Made by `Forest.compile`. Safe to share between threads, to pickle, and to use after a fork.

    X is an array, a DataFrame, a SciPy sparse matrix, a list of dicts, or one row as a dict or a Series.
    `base_margin`, of shape (rows,) or (rows, outputs), is what each row's raw score starts from, in place
    of the forest's base.
    """

    def __init__(self, forest: Forest, **options: Any) -> None:
        self._forest = forest = forest.mean().check()
        self._options, self._engine = options, Engine(forest, **options)
        self.plan = self._engine.plan
        self._reader = Reader(forest)

        self._widths = {RAW: forest.n_outputs, ALL_COLUMNS: forest.n_linked, 0: forest.n_predictions}
        self._dtype = forest.values.dtype
        number = ctypes.c_double if self._dtype == np.float64 else ctypes.c_float
        self._row_buffers: dict[int, Any] = {mode: number * width for mode, width in self._widths.items()}
        self._row_shape = (1, forest.n_features) if self._reader.reads_floats_in_place else None
        self._small_rows = min(self._engine.rows_per_call, rows_per_block(4 * forest.n_linked))
        self._score_row, self._handle = self._engine.scorer.score_row, self._engine.scorer.handle

    def predict(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Values or probabilities: (rows,) for one output or two classes, else (rows, outputs)."""
        return self._score(X, 0, base_margin)

    def predict_raw(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Scores before the link: (rows,) for one output, else (rows, outputs)."""
        return self._score(X, RAW, base_margin)

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Any:
        """Probabilities with a column for each class, as `Forest.predict_proba` describes."""
        return _class_probabilities(self._forest, self._score(X, ALL_COLUMNS, base_margin))

    def predict_class(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Labels: (rows,), or (rows, targets) for a classifier of several targets."""
        return self._score(X, RAW if self._forest.choice.on == "raw" else ALL_COLUMNS, base_margin, True)

    def _score(self, X: Any, mode: int, base_margin: Any, as_labels: bool = False) -> np.ndarray:
        # One row takes a few microseconds, so its path asks NumPy for as little as it can.
        if base_margin is not None:
            return self._score_table(X, mode, base_margin, as_labels)
        if type(X) is np.ndarray:
            if X.shape == self._row_shape and (precision := _ROW_MODES.get(X.dtype)) is not None:
                row, row_mode = X.tobytes(), mode | precision
            elif (1, *X.shape[1:]) == self._row_shape and X.dtype in FLOATS and len(X) <= self._small_rows:
                return self._score_small(X, mode, as_labels)
            else:
                return self._score_table(X, mode, None, as_labels)
        elif row := self._reader.few_rows(X) or b"":
            if len(row) > 8 * self._forest.n_features:
                block = np.frombuffer(row).reshape(-1, self._forest.n_features)
                return self._score_small(block, mode, as_labels)
            row_mode = mode | DOUBLE_ROWS
        elif (dense := self._reader.small_sparse(X)) is None:
            return self._score_table(X, mode, None, as_labels)
        elif len(dense) > 1:
            return self._score_small(dense, mode, as_labels, FROM_SPARSE)
        else:
            row, row_mode = dense.tobytes(), mode | FROM_SPARSE | _ROW_MODES[dense.dtype]
        out = self._row_buffers[mode]()
        if status := self._score_row(self._handle, row, row_mode, out):
            check(status)
        scores = np.frombuffer(out, self._dtype)
        if as_labels:
            return _pick_classes(self._forest, scores[None])
        return scores if len(out) == 1 else scores[None]

    def _score_small(
        self, block: np.ndarray, mode: int, as_labels: bool, source: int = 0, margins: Any = None
    ) -> np.ndarray:
        """Without the reader, which would double a small call's time."""
        width = self._widths[mode]
        out = np.empty(len(block) if width == 1 and not as_labels else (len(block), width), self._dtype)
        self._engine.scorer.score(block, mode | source, out, margins)
        return _pick_classes(self._forest, out) if as_labels else out

    def _score_table(self, X: Any, mode: int, base_margin: Any, as_labels: bool) -> np.ndarray:
        """Labels are picked a block at a time, so that the scores of all rows are never held."""
        width = self._widths[mode]
        if as_labels:
            none = _pick_classes(self._forest, np.empty((0, width)))
            rows = self._reader.rows(X, self._small_rows)
            out = np.empty((rows.n_rows, *none.shape[1:]), none.dtype)
        else:
            rows = self._reader.rows(X, self._engine.rows_per_call)
            out = np.empty(rows.n_rows if width == 1 else (rows.n_rows, width), self._dtype)
        all_margins = None if base_margin is None else self._read_margins(base_margin, rows.n_rows)
        place, source = slice(0, 0), FROM_SPARSE * rows.sparse
        for block in rows.blocks:
            place = slice(place.stop, place.stop + len(block))
            margins = None if all_margins is None else all_margins[place]
            if as_labels:
                out[place] = self._score_small(block, mode, True, source, margins)
            else:
                self._engine.scorer.score(block, mode | source, out[place], margins)
        return out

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

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Predictor, **self._options), (self._forest,)

    def __repr__(self) -> str:
        return f"<Predictor: {self.plan}>"


def _pick_classes(forest: Forest, scores: np.ndarray) -> np.ndarray:
    """Labels for (rows, columns) of scores, from before or after the link as `forest.choice.on` says."""
    labels, choice = forest._labels, forest.choice
    counts, score_each = choice.class_counts, scores.shape[1] == len(labels)
    if counts is None:
        return labels.take(scores.argmax(axis=1) if score_each else scores[:, 0] > np.float64(choice.cut))
    first = np.cumsum([0, *counts[:-1]])
    if score_each:
        picked = np.column_stack([part.argmax(axis=1) for part in np.split(scores, first[1:], axis=1)])
    else:
        picked = scores > np.float64(choice.cut)
    return labels[first + picked]


def _class_probabilities(forest: Forest, linked: np.ndarray) -> Any:
    """What `predict_proba` gives, from all the columns of the scores after the link."""
    n_classes, counts, link = len(forest._labels), forest.choice.class_counts, forest.link.name
    linked = linked[:, None] if linked.ndim == 1 else linked
    score_each = linked.shape[1] == n_classes
    if link not in ("sigmoid", "softmax", "probit") and not (link == "identity" and score_each):
        raise ValueError(f"This forest's {link} link gives no probabilities: use predict or predict_class.")
    if counts is None:
        return linked if score_each else np.concatenate([1 - linked, linked], axis=1)
    return np.split(linked, np.cumsum(counts[:-1]), axis=1) if score_each else linked
