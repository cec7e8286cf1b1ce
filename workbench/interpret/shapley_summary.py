"""Tables of contributions and of importance: their charts, and their way into shap's plots."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from workbench.charts import MUTED, interval_chart, use_theme
from workbench.charts.text import drawable
from workbench.interpret.summary import Summary
from workbench.interpret.units import text

_MOST_LINES, _MOST_SWARMS, _MOST_CLASSES = 30, 15, 6
_MOST_POINTS = 4000  # within Altair's limit


class ShapleySummary(Summary):
    """What `contributions` and `importance` return. Both methods work after sorting and filtering."""

    @property
    def _constructor(self) -> type["ShapleySummary"]:
        return ShapleySummary

    def chart(self) -> Any:
        """An Altair chart: intervals for importance or for one row, and a dot for each of several rows.

        It shows the columns and classes with the largest contributions, and turns the workbench's theme on.
        """
        use_theme()
        table, quantity = self._checked(), self.attrs["quantity"]
        if "importance" in table:
            title = f"{quantity}: mean distance moved"
            return interval_chart(
                table.head(_MOST_LINES), "importance", "column", title=title, number_format=",.3~r"
            )
        if "class" in table:
            table = table[table["class"].isin(_largest(table, "class", _MOST_CLASSES))]
        draw = _one_row if table["row"].nunique() == 1 else _swarms
        return drawable(draw(table, f"{quantity}: distance from the base"))

    def to_shap(self) -> Any:
        """A `shap.Explanation`, with the intervals as its bounds. It needs the package shap.

        Contributions are (rows, columns), or (rows, columns, classes) if the table holds several classes.
        Importance is (columns,), for `shap.plots.bar`.
        """
        try:
            from shap import Explanation
        except ImportError as error:
            raise ImportError("to_shap needs the package shap: pip install shap") from error
        table = self._checked()
        name = "importance" if "importance" in table else "contribution"
        axes = {key: table[key].unique().tolist() for key in ("row", "column", "class") if key in table}
        classes = axes.get("class", [])
        shape = [len(labels) for key, labels in axes.items() if key != "class" or len(labels) > 1]
        if len(table) != np.prod(shape):
            raise ValueError("to_shap needs the same columns and classes for every row, each once.")
        table = table.iloc[np.lexsort([pd.factorize(table[key])[0] for key in reversed(axes)])]
        fields = {"values": name, "lower_bounds": f"{name}_low", "upper_bounds": f"{name}_high"}
        parts = {key: table[field].to_numpy().reshape(shape) for key, field in fields.items()}
        if name == "contribution":
            base = [self.attrs["base"][label] for label in classes] or self.attrs["base"]
            parts["base_values"] = np.full([shape[0], *shape[2:]], base)
            cells = table["value"].to_numpy().reshape(*shape[:2], -1)[..., 0]
            parts["display_data"] = np.column_stack(
                [_numbers_or_text(pd.Series(column)) for column in cells.T]
            )
            parts["data"] = np.column_stack([_numbers_or_codes(pd.Series(column)) for column in cells.T])
        names = {"output_names": list(map(str, classes))} if len(classes) > 1 else {}
        return Explanation(**parts, feature_names=axes["column"], **names)

    def _checked(self) -> pd.DataFrame:
        if "quantity" not in self.attrs:
            raise ValueError("This table has lost its attrs, which say what it holds.")
        if self.empty:
            raise ValueError("This table has no lines.")
        return pd.DataFrame(self)


def _numbers_or_text(values: pd.Series) -> pd.Series:
    values = values.infer_objects()
    return (values if values.dtype.kind in "if" else values.map(text)).astype(object)


def _numbers_or_codes(values: pd.Series) -> pd.Series:
    """Some of shap's plots take only numbers. Labels and dates are numbered in sorted order."""
    values = values.infer_objects()
    if values.dtype.kind in "if":
        return values.astype(float)
    return pd.Series(pd.factorize(values, sort=True)[0], dtype=float).replace(-1, np.nan)


def _largest(table: pd.DataFrame, key: str, count: int) -> list[Any]:
    return table["contribution"].abs().groupby(table[key], sort=False).mean().nlargest(count).index.tolist()


def _one_row(table: pd.DataFrame, title: str) -> Any:
    color = "class" if "class" in table else None
    names = _largest(table, "column", _MOST_LINES // (table[color].nunique() if color else 1))
    table = table.set_index("column").loc[names]
    labels = [f"{name} = {text(value)}" for name, value in table["value"].items()]
    return interval_chart(
        table.assign(label=labels),
        "contribution",
        "label",
        title=title,
        color=color,
        reference=0,
        number_format="+,.3~r",
    )


def _swarms(table: pd.DataFrame, title: str) -> Any:
    """A dot's colour is the rank of the row's value in its column. Labels and missing values are grey."""
    names, rng = _largest(table, "column", _MOST_SWARMS), np.random.default_rng(0)
    table = table[table["column"].isin(names)]
    rows = rng.permutation(table["row"].unique())
    table = table[table["row"].isin(rows[: len(rows) * _MOST_POINTS // len(table)])].reset_index(drop=True)
    ranks = table.groupby("column")["value"].transform(_ranks).astype(float).fillna(-1)
    data = table[["column", "contribution"]].assign(rank=ranks, jitter=rng.triangular(-1, 0, 1, len(table)))
    legend = alt.Legend(values=[0, 1], labelExpr="datum.value ? 'high' : 'low'", gradientLength=120)
    shade = alt.Color(
        "rank:Q", title="Value", scale=alt.Scale(scheme="viridis", domain=[0, 1]), legend=legend
    )
    chart = (
        alt.Chart(data.assign(panel=table["class"].map(text)) if "class" in table else data)
        .mark_circle(size=14, opacity=0.7)
        .encode(
            alt.X("contribution:Q", title=title),
            alt.Y("column:N", sort=names, title=None),
            alt.YOffset("jitter:Q", scale=alt.Scale(domain=[-1, 1])),
            color=alt.when("datum.rank >= 0").then(shade).otherwise(alt.value(MUTED)),
        )
        .properties(width=440, height=30 * len(names))
    )
    return (
        chart.properties(width=260).facet(alt.Facet("panel:N", title=None), columns=2)
        if "class" in table
        else chart
    )


def _ranks(values: pd.Series) -> pd.Series:
    """From 0 to 1."""
    if any(isinstance(value, str) for value in values):
        return pd.Series(np.nan, values.index)
    ranks = values.infer_objects().rank()
    return (ranks - ranks.min()) / (ranks.max() - ranks.min())
