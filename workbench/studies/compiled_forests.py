"""The compiled_forests notebook: its answer, charts and tables."""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import Any

import altair as alt

from workbench.peers.scoring import PEERS
from workbench.studies.batch_sizes import BATCH, doubts, speed_chart
from workbench.studies.boosted_races import GENERATED, KERNELS, LIBRARY, PLAIN, Race, Scale, Study
from workbench.studies.wording import counted, headline, span
from workbench.timing import Estimate
from workbench.timing.noise import BUSY

PUBLISHED_LEAST_GAIN = 2


def all_rows(races: Iterable[Race]) -> list[dict[str, Any]]:
    return [row for race in races for row in race.rows()]


def races_chart(races: list[Race]) -> alt.FacetChart:
    """A panel for each model. Hints and ranks would lie on the line of plain if-else code."""
    rows = [row for row in all_rows(races) if row["name"] not in list(GENERATED)[1:]]
    tables, models = (list(dict.fromkeys(getattr(race, key) for race in races)) for key in ("table", "model"))
    chart = speed_chart(rows, [KERNELS, LIBRARY, PLAIN], width=440 // len(models), height=180)
    return chart.facet(
        row=alt.Row("table:N", sort=tables, title=None), column=alt.Column("model:N", sort=models, title=None)
    )


def losses(study: Study) -> tuple[list[dict[str, Any]], int]:
    """The models and batch sizes at which our kernels were not the fastest, and how many could be judged."""
    cases = [
        (race, size, comparison)
        for race in study.ready + study.compiled
        for size, comparison in race.timings.items()
        if comparison.doubt(*comparison) != BUSY
    ]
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
        "training rows, at most": scale.training_rows or None,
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


def _gains(races: list[Race], name: str, over: str, size: int) -> list[Estimate]:
    """On each model that has both, timed on a quiet machine."""
    found = (race.timings[size].finding(name, over) for race in races if name in race.timings[size])
    return [gain for gain in found if gain.value]


def _span(races: list[Race], name: str, over: str, size: int) -> str:
    return span([gain.value for gain in _gains(races, name, over, size) if gain.value])


def _by_library(races: list[Race]) -> dict[str, list[Race]]:
    return {race.model: [other for other in races if other.model == race.model] for race in races}


def beside_published(study: Study) -> list[dict[str, Any]]:
    """Ranges over the tables, for each library apart."""
    largest = max(study.scale.sizes)
    published = {"scorer": "Treelite, as published", "over": "both", "trees": 1_600, "one row": "no gain"}
    rows = [published | {"large batch": "2x to 4x (7.5x once), from about 10,000 rows"}]
    for group, names in ((study.compiled, ["TL2cgen", PLAIN, KERNELS]), (study.ready, [KERNELS])):
        rows += [
            {"scorer": name, "over": library, "trees": races[0].trees}
            | {"one row": _span(races, name, LIBRARY, 1)}
            | {"large batch": f"{_span(races, name, LIBRARY, largest)} at {largest:,} rows"}
            for name in names
            for library, races in _by_library(group).items()
            if name in races[0].largest
        ]
    return list({(row["scorer"], row["over"], row["trees"]): row for row in rows}.values())


def _typical(races: list[Race], name: str, over: str, size: int) -> float | None:
    ratios = [ratio for race in races if (ratio := race.timings[size].speedup(name, over).value)]
    return geometric_mean(ratios) if ratios else None


def _against_libraries(races: list[Race], name: str, size: int) -> str:
    return " and ".join(
        f"{_span(group, name, LIBRARY, size)} as fast as {library}"
        for library, group in _by_library(races).items()
        if _gains(group, name, LIBRARY, size)
    )


def _verdict(gains: list[Estimate]) -> str:
    """Only from the models whose gains have intervals."""
    ends = [(gain.low, gain.high) for gain in gains if gain.low and gain.high]
    if not ends:
        return ""
    faster, slower = sum(low > 1 for low, _ in ends), sum(high < 1 for _, high in ends)
    word = "Yes" if faster == len(ends) else "Sometimes" if faster else "No"
    word = word if faster or slower == len(ends) else "No clear gain"
    holding = sum(low >= PUBLISHED_LEAST_GAIN for low, _ in ends)
    return (
        f"{word}: compiling is clearly faster for {faster} of {counted(len(ends), 'model')} and clearly "
        f"slower for {slower}. The published gain of {PUBLISHED_LEAST_GAIN}x or more holds for {holding}."
    )


def conclusion(study: Study) -> tuple[str, dict[str, Any]]:
    """The answer in words, which give ranges over the tables; and its figures, which are geometric means."""
    size, ready, compiled = max(study.scale.sizes), study.ready, study.compiled
    figures = {
        "ifelse_speedup": _typical(compiled, PLAIN, LIBRARY, size),
        "hints_gain": _typical(compiled, "if-else, hints", PLAIN, size),
        "ranks_gain": _typical(compiled, "if-else, ranks", PLAIN, size),
        "kernels_speedup": _typical(ready, KERNELS, LIBRARY, size),
        "kernels_one_row_speedup": _typical(ready, KERNELS, LIBRARY, 1),
    }
    sentences = [_verdict(_gains(compiled, PLAIN, LIBRARY, size))]
    against = _against_libraries(compiled, PLAIN, size)
    if not any(race.largest[LIBRARY].wall for race in compiled):
        sentences.append("There is no source library to compare with.")
        if _gains(compiled, PLAIN, KERNELS, size):
            against = f"{_span(compiled, PLAIN, KERNELS, size)} as fast as our kernels"
    if against:
        hints, ranks = (_span(compiled, f"if-else, {name}", PLAIN, size) for name in ("hints", "ranks"))
        sentences.append(
            f"At {size:,} rows a call, {compiled[0].trees:,} trees as if-else code are {against}. "
            f"Branch hints multiply that by {hints}, and integer thresholds by {ranks}."
        )
    if against := _against_libraries(ready, KERNELS, size):
        sentences.append(f"Our kernels need no compiler, and on {ready[0].trees:,} trees are {against}.")
    quoted = [row for row in all_rows(ready + compiled) if row[BATCH] == size and row["name"] != LIBRARY]
    return headline(sentences, doubts(quoted)), figures
