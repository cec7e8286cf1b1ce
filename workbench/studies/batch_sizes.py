"""Rows per second against batch size, for the score and compiled_forests notebooks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from workbench.codegen.generated import Generated
from workbench.forest import Forest
from workbench.studies.colors import series_color
from workbench.studies.hard_rows import TOLERANCE, HardRows
from workbench.studies.wording import times as times
from workbench.timing import Built, Comparison, Entry, Scorer, agrees_with, measure
from workbench.timing.scorers import Predict

MOST_BATCHES = 200
BATCH, SPEED = "rows per call", "rows_per_second"


def engine_scorer(name: str, forest: Forest, **options: Any) -> Scorer:
    """`forest.compile(**options)`. Generated code found in the cache reports its original build time."""

    def build() -> Built:
        predictor = forest.compile(**options)
        code = predictor._engine.code
        seconds = code.generate_seconds + code.compile_seconds if isinstance(code, Generated) else None
        return Built(predictor.predict, seconds)

    return Scorer(name, build)


def time_batches(
    scorers: Sequence[Scorer],
    X: Any,
    sizes: Sequence[int],
    oracle: Predict,
    long: int = 100_000,
    memory: bool = False,
    hard: HardRows | None = None,
    resume: object = None,
    **timing: Any,
) -> dict[int, Comparison]:
    """A comparison for each batch size. X is repeated if it has fewer rows than a batch.

    Calls of `long` rows or more are warmed up only by the smaller batches before them. `memory` measures
    peak memory at the largest size. Every scorer is also checked on the `hard` rows, at every size.
    """
    comparisons = {}
    for size in sizes:
        n_batches = min(max(X.shape[0] // size, 1), MOST_BATCHES)
        batches = [X[rows] for rows in np.arange(n_batches * size).reshape(n_batches, size) % X.shape[0]]
        entries = [replace(_taking_turns(scorer, batches), slow=size >= long) for scorer in scorers]
        check = agrees_with(oracle(batches[0]), TOLERANCE)
        if hard:
            entries = [hard.checked(*pair, size, check) for pair in zip(entries, scorers, strict=True)]
        timing |= {"memory": memory and size == max(sizes), "resume": resume and (resume, size)}
        comparisons[size] = measure(entries, check, **timing)
    return comparisons


def _taking_turns(scorer: Scorer, batches: list[Any]) -> Entry:
    """Each call takes the next batch: a processor would learn the branches of one that was repeated."""

    def prepare() -> Built:
        built: list[Any] = [scorer.entry(batch).prepare() for batch in batches]
        calls = cycle([each.call for each in built])
        return replace(built[0], call=lambda: next(calls)())

    return replace(scorer.entry(batches[0]), prepare=prepare)


def timing_rows(comparisons: dict[int, Comparison], baseline: str, **labels: Any) -> list[dict[str, Any]]:
    """One record for each scorer and batch size, with its raw samples and its rows per second."""
    ends = {SPEED: "seconds", f"{SPEED}_low": "seconds_high", f"{SPEED}_high": "seconds_low"}
    return [
        labels | {BATCH: size} | row | {speed: row[time] and 1 / row[time] for speed, time in ends.items()}
        for size, comparison in comparisons.items()
        for row in comparison.to_json(baseline)
    ]


def speed_chart(rows: list[dict[str, Any]], order: Sequence[str] = (), **size: int) -> alt.LayerChart:
    """A line for each scorer, in a band that is its 95% interval. Its place in `order` gives its colour."""
    timed = pd.DataFrame([row for row in rows if row[SPEED]])
    speeds = [SPEED, f"{SPEED}_low", f"{SPEED}_high"]
    data = timed[[key for key in ("table", "model", "name", BATCH) if key in timed]].join(
        timed[speeds].astype(float)
    )
    sizes = sorted(set(data[BATCH].tolist()))
    low, high = np.log10([data[SPEED].min(), data[SPEED].max()])
    steps = (1,) if high - low > 2 else (1, 3)
    ticks = [step * 10**power for power in range(int(low), int(high) + 2) for step in steps]
    base = alt.Chart().encode(
        alt.X(
            f"{BATCH}:Q", scale=alt.Scale(type="log", nice=False), axis=alt.Axis(values=sizes, format="~s")
        ),
        series_color("name", data["name"], order),
    )

    def speed(field: str) -> alt.Y:
        scale, axis = alt.Scale(type="log", nice=False, padding=10), alt.Axis(values=ticks, format="~s")
        return alt.Y(f"{field}:Q", scale=scale, axis=axis, title="rows per second")

    band = base.mark_area(opacity=0.15).encode(speed(speeds[1]), y2=f"{speeds[2]}:Q")
    line = base.mark_line(point=alt.OverlayMarkDef(size=25)).encode(speed(SPEED))
    return alt.LayerChart(data=data, layer=[band, line]).properties(**size)


def speed_table(rows: list[dict[str, Any]], *labels: str) -> list[dict[str, Any]]:
    """A line for each scorer, with its microseconds per row at each batch size, and any memory measured."""
    keys = (*labels, "name")
    lines: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        if row["seconds"]:
            line = lines.setdefault(tuple(row[key] for key in keys), {key: row[key] for key in keys})
            line["1 row" if row[BATCH] == 1 else f"{row[BATCH]:,} rows"] = 1e6 * row["seconds"]
            if row["peak_mb"]:
                line["MB added"] = round(row["peak_mb"] - row["baseline_mb"])
    return list(lines.values())


def remarks(rows: list[dict[str, Any]], *labels: str) -> list[dict[str, Any]]:
    """Each scorer that was not timed, or whose answers were off, with its last note."""
    keys = (*labels, "name", "status")
    noted = {tuple(row[key] for key in keys): row["note"] for row in rows if row["status"] != "ok"}
    return [dict(zip(keys, found, strict=True)) | {"note": note} for found, note in noted.items()]


def doubts(rows: Iterable[dict[str, Any]]) -> list[str]:
    """The doubt about each record that was timed."""
    return [row["doubt"] for row in rows if row["seconds"]]
