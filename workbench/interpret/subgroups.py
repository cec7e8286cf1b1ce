"""The mean of a model's draws over subgroups of rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.bart import arguments
from workbench.bart.fit import Rows
from workbench.interpret.fitted import Fitted
from workbench.interpret.summary import Summary, summarize, with_band
from workbench.interpret.units import decode, describe, is_discrete, text
from workbench.tables.columns import Column
from workbench.tables.encode import encode, learn_columns
from workbench.tables.labels import TableWarning

_MOST_VALUES = 8  # numbers with more distinct values are cut at their quartiles


def mean_figures(fitted: Fitted, rows: Rows, groups: np.ndarray) -> np.ndarray:
    """(draws, groups, classes shown), for groups numbered from 0, under any "sample_weight" of the rows."""
    weights = rows.given.get("sample_weight", np.ones(len(groups)))
    members = sparse.csr_array(
        (weights / np.bincount(groups, weights)[groups], (np.arange(len(groups)), groups))
    )
    total: Any = 0
    for block, figures in fitted.each_block(rows):
        total += np.stack([own @ members[block] for own in np.moveaxis(figures, -1, 0)], axis=-1)
    return np.asarray(total)


def subgroup_means(model: Any, X: Any, rows: Rows, by: Any, level: float) -> Summary:
    """The table of BCFRegressor.average_effect."""
    fitted, weights = Fitted(model, level), rows.given.get("sample_weight", np.ones(len(rows)))
    if not weights.any():
        raise ValueError("sample_weight is zero in every row." if len(rows) else "X has no rows.")
    names, groups = ["all rows"], np.zeros(np.count_nonzero(weights), np.intp)
    if by is not None:
        name, column, cells = _read_by(fitted, X, rows.matrix, by)
        names, groups = _subgroups(name, column, cells[weights > 0])
    draws = mean_figures(fitted, rows[weights > 0], groups)[..., 0]
    table = pd.DataFrame({"group": names, "rows": np.bincount(groups)} | with_band("effect", draws, level))
    table["probability_positive"] = (draws > 0).mean(axis=0)
    if len(names) > 1:  # subgroups share most of their uncertainty, which only differences of draws cancel
        sizes = np.bincount(groups, weights[weights > 0])
        others = ((draws @ sizes)[:, None] - draws * sizes) / (sizes.sum() - sizes)
        differences = np.where(np.ptp(draws, axis=1, keepdims=True) > 1e-12 * abs(draws), draws - others, 0)
        table = table.assign(**with_band("difference", differences, level))
    return summarize(table, "effects", level=level)


def _read_by(fitted: Fitted, X: Any, matrix: np.ndarray, by: Any) -> tuple[str, Column, np.ndarray]:
    if np.ndim(by) == 0:
        if str(by) in fitted.names or by not in getattr(X, "columns", ()):
            j = fitted.position(by)
            return fitted.names[j], fitted.columns[j], matrix[:, j]
        by = X[by]
    arguments.per_row("by", by, len(matrix))
    name = "group" if getattr(by, "name", None) is None else str(by.name)
    table = pd.DataFrame({name: pd.Series(by)})
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        columns = learn_columns(table)
    return name, columns[0], encode(columns, table)[:, 0]


def _subgroups(name: str, column: Column, cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    values, groups = np.unique(cells, return_inverse=True)
    if is_discrete(column) or len(values) <= _MOST_VALUES:
        said = ("missing" if pd.isna(value) else text(value) for value in decode(column, values))
        return [f"{name} is {value}" for value in said], groups
    edges = np.nanquantile(cells, [0.25, 0.5, 0.75], method="lower")
    groups = np.unique(np.where(np.isnan(cells), 4, np.searchsorted(edges, cells)), return_inverse=True)[1]
    return [
        describe(name, column, cells[groups == group], cells) for group in range(groups.max() + 1)
    ], groups
