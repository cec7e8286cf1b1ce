"""Which columns move the prediction, and so are worth a closer look."""

from typing import Any

import pandas as pd

from workbench import interpret
from workbench.reports.report import Report
from workbench.studies.fit.data import Data

_MOST_LISTED = 25
_DRAWS, _ROWS, _LEAST_ROWS = 400, 1000, 128


def _ranking(model: Any, X: pd.DataFrame) -> interpret.Summary:
    rows = max(_ROWS // model.posterior_.n_outputs, _LEAST_ROWS)  # each class has a forest of its own
    return interpret.importance(model, X, max_rows=rows, max_draws=_DRAWS)


def most_influential(model: Any, data: Data, count: int) -> list[str]:
    return list(_ranking(model, data.X)["column"].head(count))


def show_importance(report: Report, model: Any, X: pd.DataFrame) -> None:
    """The columns in order of importance. The results also hold their shares of the splits."""
    table = _ranking(model, X)
    which = f" The first {_MOST_LISTED} of {len(table):,} are drawn." if len(table) > _MOST_LISTED else ""
    report.chart(
        table.head(_MOST_LISTED).chart(),
        f"How far each column moves the model's score, up or down, on average over "
        f"{table.attrs['rows']:,} rows: the mean size of its Shapley values. Where the 95% interval reaches "
        f"about 0, the data do not settle that the column has a part of its own.{which}",
    )
    shares = interpret.feature_inclusion(model)
    report.record("features", table.merge(shares, on="column"), keys=["column"])
