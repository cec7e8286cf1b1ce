"""The charts of the fit report."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from workbench.charts import ACCENT, MUTED, OURS
from workbench.interpret.fitted import sample_rows
from workbench.studies.fit.figures import Validation

SHOWN_ROWS = 400
FIFTHS = ("lowest", "second", "middle", "fourth", "highest")
_TRACE_POINTS = 4000


def predicted_against_observed(validation: Validation, target: str, log: bool) -> alt.LayerChart:
    sample = sample_rows(len(validation.rows), SHOWN_ROWS)
    rows = pd.DataFrame(validation.ours[sample], columns=["predicted", "low", "high"])
    rows["observed"] = validation.observed[sample]
    ends = [rows.min().min(), rows.max().max()]
    sides = [f"inside its {validation.level * 100:g}% interval", "outside"]
    rows["side"] = np.where(rows["observed"].between(rows["low"], rows["high"]), *sides)
    scale = alt.Scale(type="log" if log else "linear", domain=ends, nice=False, padding=8)
    axis = alt.Axis(values=_round_numbers(*ends)) if log else alt.Axis()
    x = alt.X("predicted:Q", scale=scale, axis=axis, title=f"Predicted {target}")

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", scale=scale, axis=axis, title=f"Observed {target}")

    color = alt.Color("side:N", scale=alt.Scale(domain=sides, range=[OURS, ACCENT]), title=None)
    diagonal = pd.DataFrame({"predicted": ends, "observed": ends})
    layers = [
        alt.Chart(rows).mark_rule(color=MUTED, opacity=0.45).encode(x, y("low"), y2="high:Q"),
        alt.Chart(diagonal)
        .mark_line(color="gray", strokeDash=[4, 4], strokeWidth=1)
        .encode(x, y("observed")),
        alt.Chart(rows).mark_point(size=18, opacity=0.85).encode(x, y("observed"), color),
    ]
    return alt.LayerChart(layer=layers, width=560, height=400)


def _round_numbers(low: float, high: float) -> Any:
    """Ticks at 1, 2 and 5 times the powers of ten, if the range is wide enough to hold a few."""
    powers = range(int(np.floor(np.log10(low))), int(np.log10(high)) + 1)
    ticks = [tick for power in powers for step in (1, 2, 5) if low <= (tick := step * 10.0**power) <= high]
    return ticks if 3 <= len(ticks) <= 15 else alt.Undefined


def coverage_by_fifth(
    table: pd.DataFrame, level: float, colors: Sequence[str] = (OURS, MUTED)
) -> alt.LayerChart:
    models = list(table["model"].unique())
    names = dict(enumerate(FIFTHS, 1))
    base = alt.Chart(table.assign(fifth=table["fifth"].map(names))).encode(
        alt.X(
            "fifth:N", sort=list(names.values()), title="Fifth of the prediction", axis=alt.Axis(labelAngle=0)
        ),
        alt.XOffset("model:N", sort=models, scale=alt.Scale(paddingOuter=1)),
        alt.Color(
            "model:N",
            scale=alt.Scale(domain=models, range=list(colors)),
            title=None,
            legend=alt.Legend(columns=2),
        ),
    )

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", scale=alt.Scale(zero=False), axis=alt.Axis(format="%"), title="Coverage")

    layers = [
        alt.Chart(pd.DataFrame({"level": [level]}))
        .mark_rule(color="gray", strokeDash=[4, 4])
        .encode(y("level")),
        base.mark_rule(strokeWidth=2).encode(y("coverage_low"), y2="coverage_high:Q"),
        base.mark_point().encode(y("coverage")),
    ]
    return alt.LayerChart(layer=layers, width=560, height=220)


def calibration(table: pd.DataFrame, title: str) -> alt.LayerChart:
    top = min(1.0, 1.05 * table[["predicted", "observed_high"]].max().max())
    unit: dict[str, Any] = {"scale": alt.Scale(domain=[0, top], padding=8), "axis": alt.Axis(format="%")}
    x = alt.X("predicted:Q", title=title, **unit)
    observed, low = (
        alt.Y(f"{name}:Q", title="Share that came true", **unit) for name in ("observed", "observed_low")
    )
    models = alt.Scale(domain=list(table["model"].unique()), range=[OURS, MUTED])
    base = alt.Chart(table.iloc[::-1]).encode(x, alt.Color("model:N", scale=models, title=None))
    diagonal = alt.Chart(pd.DataFrame({"predicted": [0, top], "observed": [0, top]}))
    layers = [
        diagonal.mark_line(color="gray", strokeDash=[4, 4], strokeWidth=1).encode(x, observed),
        base.mark_rule(strokeWidth=2).encode(low, y2="observed_high:Q"),
        base.mark_point().encode(observed),
    ]
    return alt.LayerChart(layer=layers, width=480, height=360)


def survival_curves(table: pd.DataFrame, target: str) -> alt.LayerChart:
    risks = list(table["risk"].unique())
    base = alt.Chart(table).encode(
        alt.X("time:Q", title=target), alt.Color("risk:N", sort=risks, title="Predicted risk")
    )

    def y(field: str) -> alt.Y:
        scale, axis = alt.Scale(zero=False), alt.Axis(format="%")
        return alt.Y(f"{field}:Q", scale=scale, axis=axis, title="Share without the event")

    layers = [
        base.mark_area(opacity=0.15).encode(y("observed_low"), y2="observed_high:Q"),
        base.mark_point(size=18).encode(y("observed")),
        base.mark_line().encode(y("predicted")),
    ]
    return alt.LayerChart(layer=layers, width=560, height=320)


def traces(values: np.ndarray, title: str, n_draws: int) -> alt.Chart:
    """`values` is (chains, points), evenly spaced over each chain's draws."""
    step = -(-values.size // _TRACE_POINTS)
    chains, points = np.indices(values.shape)[:, :, ::step] + 1
    draws = points * n_draws // values.shape[1]
    table = pd.DataFrame({"chain": chains.ravel(), "draw": draws.ravel(), "value": values[:, ::step].ravel()})
    return (
        alt.Chart(table, width=560, height=220)
        .mark_line(strokeWidth=1, opacity=0.85)
        .encode(
            alt.X("draw:Q", title="Draw after burn-in", scale=alt.Scale(nice=False)),
            alt.Y("value:Q", title=title, scale=alt.Scale(zero=False)),
            alt.Color("chain:N", title="Chain"),
        )
    )
