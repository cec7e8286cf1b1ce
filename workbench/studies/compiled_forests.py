"""The compiled_forests notebook: its answer, charts and tables."""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import Any

import altair as alt

from workbench.peers.scoring import PEERS
from workbench.studies.batch_sizes import BATCH, speed_chart, times
from workbench.studies.boosted_races import GENERATED, KERNELS, LIBRARY, PLAIN, Race, Scale, Study

PUBLISHED_LEAST_GAIN = 2


def all_rows(races: Iterable[Race]) -> list[dict[str, Any]]:
    return [row for race in races for row in race.rows()]


def races_chart(races: list[Race]) -> alt.FacetChart:
    tables, models = (list(dict.fromkeys(getattr(race, key) for race in races)) for key in ("table", "model"))
    chart = speed_chart(all_rows(races), width=min(690 // len(tables), 560), height=230)
    return chart.facet(
        row=alt.Row("model:N", sort=models, title=None), column=alt.Column("table:N", sort=tables, title=None)
    )


def losses(study: Study) -> tuple[list[dict[str, Any]], int]:
    """The models and batch sizes at which our kernels were not the fastest, and how many were timed."""
    cases = [(race, *timed) for race in study.ready + study.compiled for timed in race.timings.items()]
    lost = [
        {"table": race.table, "model": race.model, "trees": race.trees, BATCH: size, "winner": winner}
        | {"our speed": f"{comparison.speedup(KERNELS, winner):.2f}"}
        for race, size, comparison in cases
        if (winner := comparison.fastest()) != KERNELS
    ]
    return lost, len(cases)


def settings(scale: Scale) -> dict[str, Any]:
    return {
        "trees": scale.trees,
        "compiled trees": scale.compiled_trees,
        "depth": scale.depth,
        "training rows, at most": scale.training_rows,
        "samples a point": scale.repeats,
        "peers left out": ", ".join(name for name in PEERS if name not in scale.peers) or "none",
    }


def technique_gains(races: list[Race]) -> Iterator[dict[str, Any]]:
    """What hints and ranks do to plain if-else code, at the largest batch."""
    for race in races:
        for name in list(GENERATED)[1:]:
            gain = zip(("gain", "gain_low", "gain_high"), race.largest.speedup(name, PLAIN), strict=True)
            yield {
                "case": f"{race.table}, {race.model}",
                "technique": name.removeprefix("if-else, "),
                **dict(gain),
            }


def build_seconds(races: list[Race]) -> list[dict[str, Any]]:
    return [
        {"table": race.table, "model": race.model}
        | {
            name: found.compile_seconds
            for name, found in race.largest.items()
            if name != LIBRARY and found.wall
        }
        for race in races
    ]


def _speedups(races: list[Race], name: str, over: str, size: int) -> list[float]:
    found = (race.timings[size].speedup(name, over).value for race in races if name in race.timings[size])
    return [ratio for ratio in found if ratio is not None]


def _span(races: list[Race], name: str, over: str, size: int) -> str:
    ratios = _speedups(races, name, over, size)
    return " to ".join(dict.fromkeys([times(min(ratios)), times(max(ratios))])) if ratios else "not measured"


def beside_published(study: Study) -> list[dict[str, Any]]:
    """Ranges over the models, against each one's own library."""
    largest = max(study.scale.sizes)
    published = {"scorer": "Treelite, as published", "trees": 1_600, "one row": "no gain"}
    rows = [published | {"large batch": "2x to 4x (7.5x once), from about 10,000 rows"}]
    for races, names in ((study.compiled, ["TL2cgen", *GENERATED, KERNELS]), (study.ready, [KERNELS])):
        rows += [
            {"scorer": name, "trees": races[0].trees, "one row": _span(races, name, LIBRARY, 1)}
            | {"large batch": f"{_span(races, name, LIBRARY, largest)} at {largest:,} rows"}
            for name in names
            if name in races[0].largest
        ]
    return rows


def _typical(races: list[Race], name: str, over: str, size: int) -> float | None:
    ratios = _speedups(races, name, over, size)
    return geometric_mean(ratios) if ratios else None


def _said(ratio: float | None) -> str:
    return times(ratio) if ratio else "not measured"


def _by_table(races: list[Race], name: str, size: int) -> str:
    return ", ".join(
        f"{_said(_typical([race for race in races if race.table == table], name, LIBRARY, size))} on {table}"
        for table in dict.fromkeys(race.table for race in races)
    )


def conclusion(study: Study) -> tuple[str, dict[str, Any]]:
    """The answer in words, and its figures. Each is a geometric mean over the models that it covers."""
    size, ready, compiled = max(study.scale.sizes), study.ready, study.compiled
    figures = {
        "ifelse_speedup": _typical(compiled, PLAIN, LIBRARY, size),
        "hints_gain": _typical(compiled, "if-else, hints", PLAIN, size),
        "ranks_gain": _typical(compiled, "if-else, ranks", PLAIN, size),
        "kernels_speedup": _typical(ready, KERNELS, LIBRARY, size),
        "kernels_one_row_speedup": _typical(ready, KERNELS, LIBRARY, 1),
    }
    holding = sum(gain >= PUBLISHED_LEAST_GAIN for gain in _speedups(compiled, PLAIN, LIBRARY, size))
    words = (
        f"The published gain of {PUBLISHED_LEAST_GAIN}x or more holds for {holding} of {len(compiled)} "
        f"models. At {size:,} rows a call, {compiled[0].trees:,} trees as if-else code run at this multiple "
        f"of their library's speed: {_by_table(compiled, PLAIN, size)}. Hints multiply that by "
        f"{_said(figures['hints_gain'])} and ranks by {_said(figures['ranks_gain'])}.\n"
        f"Our kernels, which need no compiler, run {ready[0].trees:,} trees at "
        f"{_by_table(ready, KERNELS, size)}; one row a call, at {_said(figures['kernels_one_row_speedup'])}."
    )
    return words, figures
