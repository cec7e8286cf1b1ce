"""The score notebook: is a model file scored exactly, and which engine is fastest for it?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from forest_kernels.cores import count_threads
from workbench.bundled_files import bundled_folder
from workbench.charts import interval_chart
from workbench.forest import Forest
from workbench.peers.contenders import load_contenders
from workbench.peers.scoring import PEERS
from workbench.reports.parameters import check_choice
from workbench.studies.batch_sizes import BATCH, SPEED, engine_scorer, speed_chart, time_batches, timing_rows
from workbench.studies.hard_rows import HardRows
from workbench.studies.lists import as_texts
from workbench.studies.own_model import Library, load_own_model
from workbench.studies.wording import counted, headline, times
from workbench.timing import Absent, Comparison, Estimate, Scorer
from workbench.timing.noise import BUSY

DEFAULT = "default"
ENGINES: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "sweep": {"kernel": "sweep"},
    "walk, float": {"kernel": "walk", "thresholds": "float"},
    "walk, quantized": {"kernel": "walk", "thresholds": "quantized"},
    "walk, FLInt": {"kernel": "walk", "thresholds": "flint"},
    "numba": {"engine": "numba"},
    "generated C": {"engine": "generated"},
}
CLEAR_GAIN = 1.1  # less than this is not worth leaving the default for
GLARING_GAIN = 1.25  # no engine is advised if the table shows another so much faster


class Scale(NamedTuple):
    sizes: tuple[int, ...]
    repeats: int
    min_seconds: float
    rows_checked: int
    most_nodes_compiled: int
    memory: bool = False


SCALES = {
    "tiny": Scale((1, 300), 2, 0.001, 500, 2_000),
    "quick": Scale((1, 10, 100, 1_000, 10_000), 7, 0.01, 100_000, 100_000),
    "standard": Scale((1, 10, 100, 1_000, 10_000, 100_000), 15, 0.02, 1_000_000, 1_000_000, True),
    "paper": Scale((1, 10, 100, 1_000, 10_000, 100_000, 1_000_000), 30, 0.05, 10_000_000, 10_000_000, True),
}


@dataclass
class Scoring:
    forest: Forest
    X: np.ndarray  # the table as numbers and category codes
    library: Library | None
    files: dict[str, str]  # each file's name and hash
    scale: Scale
    n_jobs: int
    path: Path | None = None  # of the model

    @cached_property
    def options(self) -> dict[str, dict[str, Any]]:
        """The arguments of `compile`, for each engine that is tried."""
        options = {name: engine | {"n_jobs": 1} for name, engine in ENGINES.items()}
        if len(self.forest.shapes.feature) > self.scale.most_nodes_compiled:
            options.pop("generated C", None)
        return options | ({f"{self.n_jobs} threads": {"n_jobs": self.n_jobs}} if self.n_jobs > 1 else {})

    @property
    def baseline(self) -> str:
        return self.library.name if self.library else DEFAULT


def load_scoring(
    model: str | None,
    data: str | None,
    scale: str,
    n_jobs: int | None,
    missing: Any = None,
    reading: dict[str, Any] | None = None,
    **options: Any,
) -> Scoring:
    """`reading` holds options of `read_table`, and `options` are those of `Forest.load`."""
    if not model:
        model, data = str(bundled_folder("data") / "diamonds_xgboost.ubj"), data or "diamonds"
    size = SCALES[scale]
    own = load_own_model(model, data, size.rows_checked, {"missing": missing, **options, **(reading or {})})
    assert own
    return Scoring(own.forest, own.table.X, own.library, own.files, size, count_threads(n_jobs), own.path)


def time_engines(
    scoring: Scoring, contenders: Sequence[str] = (), peers: Sequence[str] = ()
) -> dict[int, Comparison]:
    forest, scale, peers = scoring.forest, scoring.scale, as_texts("peers", peers)
    for peer in peers:
        check_choice("peers", peer, PEERS)
    scorers = [engine_scorer(name, forest, **options) for name, options in scoring.options.items()]
    if library := scoring.library:  # which `agreement` checks, since it may return labels
        scorers.append(Scorer(library.name, lambda: library.predict, oracle=library.predict))
        scorers += library.peers(peers)
    scorers += [_unread(peer) for peer in peers if peer not in {scorer.name for scorer in scorers}]
    scorers += [
        contender.scorer(forest, scoring.path)
        for contender in load_contenders(as_texts("contenders", contenders), needs="predictor")
    ]
    timing: dict[str, Any] = {"repeats": scale.repeats, "min_seconds": scale.min_seconds}
    timing |= {"memory": scale.memory, "hard": HardRows(forest, scoring.X)}
    return time_batches(scorers, scoring.X, scale.sizes, forest.predict, **timing)


def _unread(peer: str) -> Scorer:
    def refuse() -> Any:
        raise Absent("It does not read this kind of model file, or the file's library is not installed.")

    return Scorer(peer, refuse)


def agreement(scoring: Scoring, timings: dict[int, Comparison]) -> list[dict[str, Any]]:
    """Each engine's raw scores on the whole table, against the library's or else the default's."""
    expected = (scoring.library or scoring.forest).predict_raw(scoring.X).reshape(len(scoring.X), -1)
    rows = []
    for name, options in scoring.options.items():
        if timings[1][name].compile_seconds is None:  # it refused this model
            continue
        predictor = scoring.forest.compile(**options)
        ours = predictor.predict_raw(scoring.X).reshape(expected.shape)
        differs = ours != expected
        rows.append(
            {
                "engine": name,
                "rows": len(ours),
                "rows that differ": int(differs.any(axis=1).sum()),
                "largest difference": float(np.abs(ours[differs] - expected[differs]).max(initial=0)),
                "seconds to compile": timings[1][name].compile_seconds,
                "what runs": str(predictor.plan),
            }
        )
    return rows


def advice(scoring: Scoring, timings: dict[int, Comparison]) -> list[dict[str, Any]]:
    """For each batch size: the default, unless another engine's whole interval shows a clear gain.

    Where the timings cannot settle it, `use` and `call` are None, and the figures are the default's.
    """
    rows = []
    for size, comparison in timings.items():
        if not comparison[DEFAULT].wall:
            raise RuntimeError(f"The default engine failed: {comparison[DEFAULT].note}")
        gains = {name: comparison.speedup(name, DEFAULT).low or 0 for name in scoring.options}
        best = comparison.fastest(name for name, gain in gains.items() if gain > CLEAR_GAIN) or DEFAULT
        lead = max(comparison.speedup(name, best).value or 0 for name in scoring.options)
        rivals = [name for name in scoring.options if comparison[name].doubt == BUSY]
        row: dict[str, Any] = {BATCH: size, "use": None, "call": None}
        if comparison.doubt(DEFAULT, *rivals) or lead > GLARING_GAIN:
            best = DEFAULT
        else:
            arguments = ", ".join(f"{key}={value!r}" for key, value in scoring.options[best].items())
            row |= {"use": best, "call": f"forest.compile({arguments})"}
        row[SPEED] = round(1 / float(np.median(comparison[best].wall)))
        speedup = comparison.speedup(best, scoring.baseline)
        row |= dict(zip(("speedup", "speedup_low", "speedup_high"), speedup, strict=True))
        rows.append(row | {"doubt": comparison.doubt(best, scoring.baseline, *rivals)})
    return rows


def advice_table(advised: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {BATCH: row[BATCH], "use": row["use"] or f"no advice: {row['doubt'] or 'no clear winner'}"}
        | {"call": row["call"], "rows per second": _rounded(row[SPEED])}
        | {"speed-up": f"{Estimate(row['speedup'], row['speedup_low'], row['speedup_high']):.3g}"}
        for row in advised
    ]


def _rounded(speed: float) -> int:
    return int(float(f"{speed:.3g}"))


def main_chart(scoring: Scoring, timings: dict[int, Comparison]) -> alt.LayerChart:
    """The default and its threads, against the library, the fastest peer and the contenders."""
    largest = timings[max(timings)]
    hidden = {*ENGINES, *PEERS} - {DEFAULT, largest.fastest(name for name in largest if name in PEERS)}
    rows = [row for row in timing_rows(timings, DEFAULT) if row["name"] not in hidden]
    return speed_chart(rows, width=440, height=280)


def engine_chart(timings: dict[int, Comparison]) -> alt.LayerChart:
    """Every scorer against the default, on the smallest batch and the largest."""
    ends = {size: timings[size] for size in (min(timings), max(timings))}
    table = pd.DataFrame([row for row in timing_rows(ends, DEFAULT) if row["name"] != DEFAULT])
    table["batch"] = [counted(size, "row") for size in table[BATCH]]
    title = "Speed over the default engine"
    return interval_chart(table, "speedup", "name", title=title, color="batch", log=True, reference=1)


def conclusion(
    scoring: Scoring,
    agreed: list[dict[str, Any]],
    advised: list[dict[str, Any]],
    timings: dict[int, Comparison] | None = None,
) -> tuple[str, dict[str, Any]]:
    """The answer in words, and its figures. With `timings` it covers the peers and contenders too."""
    differing = max(row["rows that differ"] for row in agreed)
    reference = f"{scoring.library.name}'s" if scoring.library else "the default engine's"
    words = f"Every engine's raw scores equal {reference} to the bit on all {len(scoring.X):,} rows."
    if differing:
        words = f"Raw scores differ from {reference} on up to {differing:,} of {len(scoring.X):,} rows."
        words += f" The largest difference is {max(row['largest difference'] for row in agreed):.1e}."
        if scoring.baseline == "CatBoost":
            words += " CatBoost reads some numbers of its own JSON back with another last bit."
    if not scoring.library:
        words += " No source library was available to check against."
    first, last = advised[0], advised[-1]
    sentences, doubts = [words], [first["doubt"], last["doubt"]]
    for row, batch, speed in (
        (first, "one row", f"{1e6 / first[SPEED]:,.1f} µs"),
        (last, f"{last[BATCH]:,} rows", f"{_rounded(last[SPEED]):,} rows a second"),
    ):
        if scoring.library and row["speedup"]:
            speed += f", {times(row['speedup'])} as fast as {scoring.baseline} on one thread"
        if row["doubt"] != BUSY:
            choice = f"use {row['call']}" if row["call"] else "no engine can be advised. The default gives"
            sentences.append(f"For {batch} a call, {choice}{':' * bool(row['call'])} {speed}.")
    if timings:
        largest = timings[max(timings)]
        others = [name for name in largest if name not in (*scoring.options, scoring.baseline)]
        sentences += [_of_outsider(name, timings) for name in others]
        doubts += [largest.doubt(name, DEFAULT) for name in others if largest[name].wall]
        if untimed := [name for name in others if largest[name].status in ("absent", "failed", "timed out")]:
            sentences.append(f"Could not be timed: {', '.join(untimed)}.")
    figures = {"rows_that_differ": differing, "one_row_seconds": 1 / first[SPEED], SPEED: last[SPEED]}
    return headline(sentences, doubts), figures | ({"speedup": last["speedup"]} if scoring.library else {})


def _of_outsider(name: str, timings: dict[int, Comparison]) -> str:
    statuses, size = {found[name].status for found in timings.values()}, max(timings)
    if "wrong" in statuses:
        return f"{name} gave wrong answers."
    if (gain := timings[size].finding(name, DEFAULT).value) is None:
        return ""
    inexact = ", but some of its answers are off" * ("inexact" in statuses)
    return f"{name} is {times(gain)} as fast as the default at {size:,} rows a call{inexact}."
