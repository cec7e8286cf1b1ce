"""Whether intervals for a new y hold it, in each fifth of the predictions. Predictions are (rows, 3)."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.studies.fit import charts
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation, percent

NARROW, WIDE, IMPOSSIBLE = "too narrow", "too wide", "impossible"
_SLACK = 0.02  # a miss this small is not worth a warning, however many rows make it certain
_MOST_CROSSING = 0.05  # of the intervals


def coverage(held: Validation, name: str, rows: np.ndarray | slice = slice(None)) -> dict[str, float]:
    _, low, high = held.predicted[name].T
    inside = (low <= held.observed) & (held.observed <= high)
    return held.share("coverage", inside, rows) | {"width": held.mean(high - low, rows)}


def _fifths(held: Validation) -> list[np.ndarray]:
    return [rows for rows in np.array_split(np.argsort(held.ours[:, 0], kind="stable"), 5) if len(rows)]


def by_fifth(held: Validation) -> pd.DataFrame:
    """Both models on the same rows: the fifths are those of our prediction."""
    ours = held.ours[:, 0]
    return pd.DataFrame(
        {"model": name, "fifth": fifth, "from": ours[rows].min(), "to": ours[rows].max(), "rows": len(rows)}
        | coverage(held, name, rows)
        for name in held.predicted
        for fifth, rows in enumerate(_fifths(held), 1)
    )


def faults(data: Data, held: Validation) -> dict[str, str]:
    """What is clearly wrong with our intervals, as words to follow "they"."""
    (_, low, high), y, found = held.ours.T, held.observed, {}
    parts = {f"the {name} fifth": rows for name, rows in zip(charts.FIFTHS, _fifths(held), strict=False)}
    parts = {f"{name} of the predictions": rows for name, rows in parts.items()} | {
        "all rows": np.arange(len(y))
    }
    shares = {name: coverage(held, held.name, rows) for name, rows in parts.items()}
    inside, sure = (low <= y) & (y <= high), 1 - 0.05 / len(parts)  # or one of six would often fail by chance
    short = [
        name for name in parts if held.share("", inside, parts[name], sure)["_high"] < held.level - _SLACK
    ]
    # A count's interval holds more than its level, since its ends are whole. Without them it holds less.
    within = (low < y) & (y < high)
    ample = [name for name in parts if held.share("", within, parts[name])["_low"] > (1 + held.level) / 2]
    for fault, names, worst in ((NARROW, short, min), (WIDE, ample, max)):
        if names:
            name = worst(names, key=lambda name: shares[name]["coverage"])
            found[fault] = f"are {fault} for {name} ({shares[name]['coverage']:.1%})"
    for side, limit, crosses in _limits(data.y, low, high):
        if (share := held.mean(crosses)) > _MOST_CROSSING:
            found.setdefault(
                IMPOSSIBLE,
                f"reach {side} {number(limit)}, as {data.target} never does, in {share:.0%} of rows",
            )
    return found


def _limits(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[tuple[str, int, np.ndarray]]:
    """A y that is never negative is taken for an amount, and one that stops at 1 or 100 for a share."""
    if y.min() < 0:
        return []
    top = 1 if y.max() <= 1 else 100 if y.max() == 100 else None
    return [("below", 0, low < 0)] + ([] if top is None else [("above", top, high > top)])


def said(found: dict[str, str]) -> str:
    return f"They {', and '.join(found.values())}."


def show_coverage(
    report: Report, data: Data, held: Validation, fixes: Callable[[dict[str, str]], list[str]]
) -> None:
    """`fixes(faults)` are the changes that might mend them."""
    table, found = by_fifth(held), faults(data, held)
    ours = table.loc[table["model"] == held.name, "coverage"]
    opening = (
        "Good coverage overall can hide intervals that are too wide for some rows and too narrow for others. "
        f"By the size of the prediction, {held.name}'s {percent(held.level)} intervals hold from "
        f"{ours.min():.1%} to {ours.max():.1%} of the values."
    )
    if not found:
        report.note(f"{opening} Allowing for chance, they are not clearly too narrow or wide in any.")
    else:
        advice = f" Try {'; or '.join(changes)}." if (changes := fixes(found)) else ""
        if NARROW in found and held.split.shift:
            advice += f" Also, {held.split.shift} from the training rows in ways that no column shows."
        report.note(f"{opening} {said(found)}{advice}", warning=True)
    report.chart(
        charts.coverage_by_fifth(table, held.level),
        "The share of held-out values inside their interval, with its 95% range. The dashed line is "
        f"{percent(held.level)}.",
    )
    shown = table.drop(columns=["coverage_low", "coverage_high"])
    report.table(shown, "Coverage and mean width by fifth", {"coverage": ".1%"}, folded=True)
    report.record("coverage_by_fifth", table, keys=["model", "fifth"])
