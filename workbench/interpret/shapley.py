"""Each column's part in a prediction, and in all of them, with the posterior's intervals."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import special

from forest_kernels.cores import count_threads
from workbench.bart.causal import Causal
from workbench.bart.models import Normal
from workbench.bart.posterior import central_interval
from workbench.forest.blocks import blocks_of, map_blocks
from workbench.forest.explainer import Explainer
from workbench.interpret.fitted import Fitted, sample_rows
from workbench.interpret.help import documented
from workbench.interpret.summary import ShapleySummary, summarize, with_band
from workbench.interpret.units import decode

_BLOCK_VALUES, _BLOCK_ROWS = 10_000_000, 512
_SCALES = {"exp": "Log prediction", "probit": "Probit score", "sigmoid": "Log odds", "softmax": "Log odds"}
_NUMBER_SCALES = {None: "Typical {}", "sqrt": "Square root of {}", "log": "Log of {}"}
T = TypeVar("T")


@documented(X="DataFrame or array of shape (rows, columns)\nThe rows to explain.")
def contributions(
    model: Any, X: Any, *, background: Any = None, level: float = 0.95, max_draws: int | None = None
) -> ShapleySummary:
    """How far each column moves each row's score from the average: its Shapley value, with an interval.

    Returns
    -------
    ShapleySummary
        A line for each `row` (its position in X), `column` and, with more than two classes, `class`. It has
        the column's `value`, and `contribution`, `contribution_low` and `contribution_high`. A row's
        contributions and `attrs["base"]` add up to its mean score before the link, which
        `attrs["quantity"]` names. `chart()` draws the table, and `to_shap()` hands it to shap's plots.

    Examples
    --------
    >>> table = interpret.contributions(model, X[:1])
    >>> table.loc[table["contribution_high"] < -200, ["column", "value"]].to_numpy().tolist()
    [['flipper_length_mm', 181.0]]
    """
    fitted = Fitted(model, level, max_draws)
    matrix = fitted.rows(X)
    scores = _Scores(model, fitted, background)
    (n_rows, n_columns), n_classes = matrix.shape, len(scores.base)

    def banded(draws: np.ndarray) -> pd.DataFrame:
        by_row = np.arange(draws[0].size).reshape(draws.shape[1:]).T.ravel()
        return pd.DataFrame(with_band("contribution", draws, fitted.level)).take(by_row)

    table = pd.concat(scores.each_block(matrix, banded), ignore_index=True)
    columns = fitted.columns + fitted.forest.columns[len(fitted.columns) :]
    values = np.column_stack([decode(*pair).astype(object) for pair in zip(columns, matrix.T, strict=True)])
    cases = {
        "row": np.arange(n_rows).repeat(n_columns * n_classes),
        "column": np.tile(np.repeat(np.array(fitted.names, object), n_classes), n_rows),
        "value": pd.Series(values.ravel().repeat(n_classes), dtype=object),
    }
    if scores.classes:
        cases["class"] = np.tile(np.array(scores.classes, object), n_rows * n_columns)
    base = dict(zip(scores.classes, scores.base, strict=True)) if scores.classes else scores.base[0]
    table = pd.DataFrame(cases).join(table)
    return summarize(table, "contributions", ShapleySummary, **scores.facts(), base=base)


@documented(level="float\nThe least posterior probability within each interval.")
def importance(
    model: Any,
    X: Any,
    *,
    background: Any = None,
    level: float = 0.95,
    max_rows: int | None = 1000,
    max_draws: int | None = None,
) -> ShapleySummary:
    """How far each column moves the score, up or down, on average over the rows of X.

    Returns
    -------
    ShapleySummary
        A line for each `column`, the most important first. `importance` is the mean size of its
        `contributions`, over the rows and any classes. `importance_low` counts only the part of each that is
        clear of its own uncertainty, and so is about 0 for noise; `importance_high` is how large the
        importance could be. `chart()` draws the table, and `to_shap()` hands it to shap's bar plot.

    Examples
    --------
    >>> interpret.importance(model, X)["column"].tolist()
    ['flipper_length_mm', 'sex', 'year']
    """
    fitted = Fitted(model, level, max_draws)
    matrix = fitted.rows(X, varied=True)  # a column may matter only early in the follow-up, or only late
    matrix = matrix[sample_rows(len(matrix), max_rows)]
    scores = _Scores(model, fitted, background, varied=True)
    deviations = special.ndtri((1 + fitted.level) / 2)

    def add_up(draws: np.ndarray) -> np.ndarray:
        """(2 + draws, columns): the sizes of the means, of their part clear of 0, and of each draw."""
        mean = draws.mean(axis=0)
        variance = (np.einsum("d...,d...->...", draws, draws) / len(draws) - mean**2).clip(min=0)
        clear = (np.abs(mean) - deviations * np.sqrt(variance)).clip(min=0)
        parts = np.abs([mean, clear]), np.abs(draws, out=draws)
        return np.concatenate([part.sum(axis=(1, 3)) for part in parts])

    sizes = sum(scores.each_block(matrix, add_up), np.zeros(1)) / (len(matrix) * len(scores.base))
    low, high = central_interval(sizes[2:], fitted.level).T
    # Every draw wiggles in every column, so the draws' own lower end would set even pure noise clear of 0.
    ends = {"importance_low": np.minimum(low, sizes[1]), "importance_high": np.maximum(high, sizes[0])}
    table = pd.DataFrame({"column": fitted.names, "importance": sizes[0]} | ends)
    ranked = table[: len(fitted.columns)].sort_values("importance", ascending=False, kind="stable")
    return summarize(ranked, "importance", ShapleySummary, **scores.facts(), rows=len(matrix))


class _Scores:
    """The scores of a model's main forest that are explained: one, or one for each of `classes`."""

    def __init__(self, model: Any, fitted: Fitted, background: Any, varied: bool = False) -> None:
        if background is not None and not len(background):
            raise ValueError("background has no rows.")
        self.fitted, self._n_jobs = fitted, getattr(model, "n_jobs", None)
        others = None if background is None else fitted.rows(background, varied)
        self._explainer = Explainer(fitted.forest, others, encoded=True)
        self.base = self._shown(self._explainer.base.copy()).mean(axis=0).tolist()

    @property
    def classes(self) -> tuple[Any, ...]:
        labels, n_scores = self.fitted.forest.classes or (), len(self.base)
        if n_scores == 1:
            return ()
        if self.fitted.forest.link.name == "probit" and labels:  # a score for passing each class but the last
            return tuple(f"past {label}" for label in labels[:-1])
        return labels if len(set(labels)) == len(labels) == n_scores else tuple(range(n_scores))

    def each_block(self, matrix: np.ndarray, reduce: Callable[[np.ndarray], T]) -> Iterator[T]:
        """reduce(contributions) for each block of rows in turn, given (draws, scores, columns, rows)."""
        forest = self.fitted.forest
        step = _BLOCK_VALUES // (forest.n_draws * forest.n_outputs * forest.n_features)
        step = int(np.clip(step, 1, _BLOCK_ROWS if forest.n_draws > 1 else 4 * _BLOCK_ROWS))

        def explain(rows: slice) -> T:
            return reduce(self._shown(self._explainer.of_draws(matrix[rows])))

        return map_blocks(explain, blocks_of(len(matrix), step), count_threads(self._n_jobs))

    @property
    def quantity(self) -> str:
        """The name of the scale on which the values add up."""
        fit, link = self.fitted.fit, self.fitted.forest.link.name
        if isinstance(normal := fit.model.likelihood, Normal) and not isinstance(fit.model, Causal):
            name = _NUMBER_SCALES[normal.transform].format(fit.record.target or "y")
            return self.fitted.quantity if normal.averages_trees else name
        if link == "identity" and (fit.model.averages_trees or fit.forest.n_draws == 1):
            return self.fitted.quantity
        if (labels := fit.forest.classes) and len(labels) == 2 and link in _SCALES and not self.classes:
            return f"{_SCALES[link]} of {labels[1]}"
        return _SCALES.get(link, "Raw score")

    def facts(self) -> dict[str, Any]:
        return {"quantity": self.quantity, "level": self.fitted.level}

    def _shown(self, draws: np.ndarray) -> np.ndarray:
        forest = self.fitted.forest
        if forest.link.name == "softmax" and forest.n_draws > 1:
            draws -= draws.mean(axis=1, keepdims=True)  # no data bear on what every class's score shares
        if forest.link.name in ("identity", *_SCALES) and forest.link.scale != forest.link.divisor:
            draws *= forest.link.scale / forest.link.divisor  # as LightGBM's random forest averages its trees
        return draws[:, 1:] if forest.is_two_column_binary else draws
