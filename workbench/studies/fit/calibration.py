"""Whether probabilities come true as often as they say. Predictions are (rows, classes)."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.reports.report import Report
from workbench.studies.fit import charts
from workbench.studies.fit.figures import Validation

_SLACK = 0.05
_RARE_EDGES = [0.01, 0.03]  # without these, a rare label's rows all fall in one band


def by_band(held: Validation, name: str, confidence: float = 0.95) -> pd.DataFrame:
    """By band of probability: that of the second of two classes, or else that of the likeliest."""
    chances, lines = held.predicted[name], []
    asked = np.ones(len(chances), int) if chances.shape[1] == 2 else chances.argmax(axis=1)
    said, came_true = chances[np.arange(len(chances)), asked], held.observed == asked
    edges = np.linspace(0, 1, 11 if len(said) >= 1000 else 6)
    edges = np.union1d(edges, _RARE_EDGES) if came_true.mean() < 0.1 else edges
    bands = np.searchsorted(edges[1:-1], said, "right")
    for band in np.unique(bands):
        rows = bands == band
        line = {
            "model": name,
            "from": edges[band].round(2),
            "to": edges[band + 1].round(2),
            "rows": rows.sum(),
        }
        observed = held.share("observed", came_true, rows, confidence)
        lines.append(line | {"predicted": held.mean(said, rows)} | observed)
    return pd.DataFrame(lines)


def is_off(table: pd.DataFrame) -> pd.Series:
    """Where the prediction lies outside the range of what was observed, and by enough to matter."""
    is_outside = ~table["predicted"].between(table["observed_low"], table["observed_high"])
    return is_outside & ((table["observed"] - table["predicted"]).abs() > _SLACK)


def bands_off(held: Validation) -> pd.DataFrame:
    """Our bands that are off by more than chance, allowing for how many bands there are."""
    table = by_band(held, held.name, 1 - 0.05 / len(by_band(held, held.name)))
    return table[is_off(table)]


def show_calibration(report: Report, held: Validation, classes: tuple[Any, ...]) -> None:
    table, off = pd.concat(by_band(held, name) for name in held.predicted), bands_off(held)
    found = "Of the things that a calibrated model gives a chance of 80%, about 80% come true."
    if len(off):
        worst = off.loc[(off["predicted"] - off["observed"]).abs().idxmax()]
        found += f" Where {held.name} said {worst['predicted']:.0%}, {worst['observed']:.0%} did."
    else:
        found += f" In no band is {held.name} clearly off by more than five points."
    report.note(found, warning=len(off) > 0)
    title = f"Predicted probability of {classes[1] if len(classes) == 2 else 'the likeliest label'}"
    report.chart(
        charts.calibration(table, title),
        "Held-out rows in bands of probability, with 95% ranges. A calibrated model lies on the diagonal.",
    )
    formats = dict.fromkeys(["from", "to"], ".0%") | dict.fromkeys(["predicted", "observed"], ".1%")
    report.table(table.drop(columns=["observed_low", "observed_high"]), "Calibration by band", formats, True)
    report.record("calibration", table, keys=["model", "from"])
