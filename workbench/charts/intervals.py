"""Estimates with their intervals, one to a line."""

from typing import Any

import altair as alt
import pandas as pd

from workbench.charts.text import can_shorten, drawable_text


def interval_chart(
    table: pd.DataFrame,
    value: str,
    label: str,
    *,
    title: str | None = None,
    color: str | None = None,
    log: bool = False,
    reference: float | None = None,
    number_format: str = ".3~r",
) -> alt.LayerChart:
    """A dot for each row, in the table's order, with a line from `value`_low to `value`_high if present.

    Rows that share a `label` are set apart by `color`. `reference` draws a dashed line, such as at 1x.
    """
    shown = table[table[value].notna()]
    if log:
        shown = shown[shown[value] > 0]
    # Fixed field names, because Vega reads dots and brackets in a name as a path.
    data = pd.DataFrame({"label": shown[label].astype(str), "value": shown[value].astype(float)})
    for end in ("low", "high"):
        data[end] = shown.get(f"{value}_{end}", data["value"]).astype(float).fillna(data["value"])
    data["group"] = shown[color].astype(str) if color else ""
    data[["label", "group"]] = data[["label", "group"]].map(lambda text: drawable_text(str(text)))
    title = drawable_text(title or value)
    scale = alt.Scale(
        type="log" if log else "linear", zero=not log and reference is None, nice=False, padding=36
    )
    labels, groups = list(data["label"].unique()), list(data["group"].unique())
    limit: dict[str, Any] = {} if can_shorten("".join(labels + groups)) else {"labelLimit": 0}
    base = alt.Chart(data).encode(y=alt.Y("label:N", sort=labels, title=None, axis=alt.Axis(**limit)))
    if color:
        base = base.encode(color=alt.Color("group:N", sort=groups, title=None, legend=alt.Legend(**limit)))
    crowded = data["label"].duplicated().any()
    if crowded:
        base = base.encode(yOffset=alt.YOffset("group:N", sort=groups))

    def along(field: str) -> alt.X:
        return alt.X(f"{field}:Q", scale=scale, title=title)

    layers = [
        base.mark_rule(strokeWidth=2).encode(along("low"), x2="high:Q"),
        base.mark_point().encode(along("value")),
        base.mark_text(align="left", dx=8).encode(
            along("high"), text=alt.Text("value:Q", format=number_format)
        ),
    ]
    if reference is not None:
        line = alt.Chart(pd.DataFrame({"value": [reference]})).mark_rule(strokeDash=[4, 4], color="gray")
        layers.insert(0, line.encode(along("value")))
    return alt.LayerChart(layer=layers, width=440, height=alt.Step(14 if crowded else 24))
