"""The threading study's charts and words."""

from typing import Any

import altair as alt
import pandas as pd

from workbench.charts import reference_line
from workbench.studies.batch_sizes import doubts
from workbench.studies.colors import series_color
from workbench.studies.threading.experiments import BACKENDS, DEFAULT, KERNELS, ONE, Rows
from workbench.studies.wording import headline, span, times
from workbench.timing.noise import BUSY

PARTS = ("Python", "checks", "trees", "dispatch")
CLEAR_GAIN = 1.1  # less than this is not worth leaving the default for
SPOKEN = {"pool": "the pool", "stealing": "work stealing", "OpenMP": "OpenMP"}


def lines(rows: Rows, x: str, y: str, title: str, width: int) -> alt.LayerChart:
    """A line for each back end; speed-ups lie in their 95% bands."""
    timed = pd.DataFrame([row for row in rows if row[y] is not None and (row["name"] != ONE or y == "cores")])
    data = timed[[key for key in ("table", "name", x, y, f"{y}_low", f"{y}_high") if key in timed]]
    ticks = alt.Axis(values=sorted(set(data[x].tolist())), format="d")
    base = alt.Chart().encode(
        alt.X(f"{x}:Q", scale=alt.Scale(type="log", nice=False, padding=8), axis=ticks),
        series_color("name", data["name"], [*BACKENDS, DEFAULT, ONE, "TL2cgen"]),
    )
    layers = [base.mark_line(point=alt.OverlayMarkDef(size=25)).encode(alt.Y(f"{y}:Q", title=title))]
    if f"{y}_low" in data:
        layers.append(base.mark_area(opacity=0.12).encode(alt.Y(f"{y}_low:Q", title=title), y2=f"{y}_high:Q"))
    layers.insert(0, reference_line(y=1))
    return alt.LayerChart(data=data, layer=layers).properties(width=width, height=170)


def grid_chart(grid: Rows, code: str, y: str, title: str) -> alt.FacetChart:
    rows = [row for row in grid if row["code"] == code]
    order = list(dict.fromkeys(row["table"] for row in rows))
    columns = min(len(order), 2)
    return lines(rows, "trees", y, title, 440 // columns).facet(
        alt.Facet("table:N", sort=order, title=None), columns=columns
    )


def parts_chart(small: Rows) -> alt.Chart:
    data = pd.DataFrame([row for row in small if "trees" in row]).melt("name", PARTS, "part", "microseconds")
    return (
        alt.Chart(data.assign(order=data["part"].map(PARTS.index)))
        .mark_bar()
        .encode(
            alt.X("microseconds:Q"),
            alt.Y("name:N", sort=None, title=None),
            alt.Color("part:N", sort=list(PARTS), title=None),
            alt.Order("order:Q"),
        )
        .properties(width=400)
    )


def conclusion(counts: Rows, imbalance: Rows, small: Rows, n_jobs: int) -> tuple[str, dict[str, float]]:
    def backends(rows: Rows, **where: Any) -> dict[str, dict[str, Any]]:
        chosen = (row for row in rows if where.items() <= row.items() and row["name"] in BACKENDS)
        return {row["name"]: row for row in chosen if row["speedup"]}

    cases = {"the largest case": backends(counts, threads=n_jobs)}
    cases["rows of uneven cost"] = backends(imbalance, case="uneven work")
    sentences = [_pick(list(cases.values()), n_jobs)]
    for case, rows in cases.items():
        if rows and BUSY not in doubts(rows.values()):
            gains = sorted(((row["speedup"], SPOKEN[name]) for name, row in rows.items()), reverse=True)
            (most, first), (least, last) = gains[0], gains[-1]
            spread = f"{times(most)} with {first} and {times(least)} with {last}"
            said = spread if most > CLEAR_GAIN * least else f"{span([least, most])} with any of them"
            sentences.append(f"On {case}, {n_jobs} threads against one give {said}.")
    one = next(row for row in small if row["name"] == ONE)
    # The parts are differences of three timings, which magnify their noise: a rough one says nothing.
    if not one["doubt"] and min(one["Python"], one["checks"], one["trees"]) > 0:
        sentences.append(
            f"A one-tree call takes {one['total']:.1f} µs, and {1 - one['trees'] / one['total']:.0%} of that "
            "is Python and checks, which no back end changes."
        )
    behind = [*doubts(row for rows in cases.values() for row in rows.values()), one["doubt"]]
    figures = {f"{name}_speedup": row["speedup"] for name, row in cases["the largest case"].items()}
    return headline(sentences, behind), figures | {"small_call_microseconds": one["total"]}


def _pick(cases: list[dict[str, dict[str, Any]]], n_jobs: int) -> str:
    """The first back end that no other clearly beats in any case; the pool, being the default, is first."""
    if not all(cases) or any(row["doubt"] for rows in cases for row in rows.values()):
        return ""
    if not any(row["speedup"] > CLEAR_GAIN and row["speedup_low"] > 1 for c in cases for row in c.values()):
        return f"Use none of them here: {n_jobs} threads show no clear gain over one."

    def beats(rival: dict[str, Any], row: dict[str, Any]) -> bool:
        return rival["speedup"] > CLEAR_GAIN * row["speedup"] and rival["speedup_low"] > row["speedup_high"]

    for name, threads in BACKENDS.items():
        if all(name in rows and not any(beats(row, rows[name]) for row in rows.values()) for rows in cases):
            verb = "Keep" if name == "pool" else "Use"
            return f"{verb} {SPOKEN[name]} (threads={threads!r}): no other is clearly faster in either case."
    return "It depends on the work: each is clearly beaten in one of two cases."


def beside_published(grid: Rows, small: Rows) -> Rows:
    totals = {row["name"]: row["total"] for row in small if row["doubt"] != BUSY}
    timed = pd.DataFrame([row for row in grid if row["code"] == KERNELS and row["seconds"]])
    cases = timed.pivot(index=["table", "trees"], columns="name", values=["seconds", "cpu_seconds", "doubt"])
    here = ["no finding"] * 4
    for place, rival in enumerate(("TL2cgen", "OpenMP")):
        if {rival, "pool"} <= totals.keys():
            here[place] = times(totals[rival] / totals["pool"])
    if "OpenMP" in cases["seconds"]:
        wall, cpu = (cases[clock].astype(float) for clock in ("seconds", "cpu_seconds"))
        quiet, largest = (cases["doubt"][["pool", "OpenMP"]] != BUSY).all(axis=1), wall[ONE].idxmax()
        if quiet[largest]:
            here[2] = times(wall["OpenMP"][largest] / wall["pool"][largest])
        if quiet.any():
            here[3] = times((cpu["pool"] / cpu["OpenMP"])[quiet].median())
    findings = {
        "pool library's speed over TL2cgen, one tree": "4.3x",
        "pool's speed over OpenMP in one library, one tree": "5.7x (0.016 s against 0.091)",
        "pool's speed over OpenMP, large work": "0.80x (41.6 s against 33.1)",
        "pool's CPU time over OpenMP's": "more",
    }
    pairs = zip(findings.items(), here, strict=True)
    return [{"finding": finding, "published": quoted, "here": found} for (finding, quoted), found in pairs]
