"""The thresholds study: float comparisons against quantized ranks and FLInt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from workbench.charts import interval_chart
from workbench.codegen.emulated import ARM_TARGETS, count_instructions
from workbench.reports.parameters import check_choice
from workbench.studies.exported_forests import (
    Effort,
    ForestStudy,
    Subject,
    depth_chart,
    geometric_mean,
    records,
    speedup_chart,
    time_variants,
)
from workbench.timing import Comparison, Scorer, agrees_with, measure

KINDS = {"float": "float", "FLInt": "flint", "quantized": "quantized"}
TABLES = ["breast_cancer", "covertype", "rice", "wine", "magic", "spam", "glass", "bankruptcy"]
NARROW = 30  # the most features of a table that the study ran on its board
BOARD_TREES = 7
GROWTH_DEPTH = 6
BATCH_ROWS = 2_048
BATCH, WALK, LANES = "batch kernel", "batch kernel, walk only", "exported, one row per call"
QUOTED = {
    ("x86 desktop", "FLInt"): "faster in 32 of 40; 1.25x at depth 5; 0.5x on Spam",
    ("x86 desktop", "quantized"): "faster in 3 of 40; about 0.5x",
    ("ESP32-S3 board", "FLInt"): "faster in 20 of 20; 1.9x on Magic",
    ("ESP32-S3 board", "quantized"): "faster in 6 of 20",
}


@dataclass(frozen=True)
class Size:
    tables: Sequence[str]
    depths: Sequence[int]
    n_trees: int
    arm_targets: Sequence[str]
    arm_depths: Sequence[int]
    arm_rows: int
    forest_sizes: Sequence[int]
    effort: Effort

    def __post_init__(self) -> None:
        for name in self.arm_targets:
            check_choice("arm_targets", name, ARM_TARGETS)


COUNTS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000]
SIZES = {
    "tiny": Size(["wine"], [3], 4, ["cortex-m3"], [2], 4, [2], Effort(100, 50, 2, 0.001)),
    "quick": Size(
        ["wine", "spam"], [3, 5, 10], 20, [*ARM_TARGETS], [5], 20, [1, 5, 20, 100], Effort(500, 500, 5, 0.005)
    ),
    "standard": Size(
        TABLES, [3, 5, 10, 15, 20], 20, [*ARM_TARGETS], [5], 20, COUNTS[:-1], Effort(400, 500, 9, 0.005)
    ),
    "paper": Size(
        TABLES,
        [3, 5, 10, 15, 20],
        20,
        [*ARM_TARGETS],
        [2, 3, 5, 8],
        200,
        COUNTS,
        Effort(15_000, 500, 21, 0.05),
    ),
}


class Study(ForestStudy):
    scales = SIZES
    size: Size

    @cached_property
    def absent(self) -> dict[str, str]:
        """The ARM targets whose tools are not installed, and the packages that they need."""
        chips = {name: ARM_TARGETS[name] for name in self.size.arm_targets}
        return {name: chip.packages for name, chip in chips.items() if not chip.installed}

    @cached_property
    def timings(self) -> pd.DataFrame:
        size, rows = self.size, []
        variants = {name: {"layout": "ifelse", "thresholds": kind} for name, kind in KINDS.items()}
        for table in self.tables:
            for depth in size.depths:
                subject = self.grow(table, size.n_trees, depth)
                rows += records(
                    time_variants(subject, variants, size.effort, self.outside), "float", **subject.label
                )
        return pd.DataFrame(rows)

    @cached_property
    def instructions(self) -> pd.DataFrame:
        """On each ARM target whose tools are installed; `absent` names the others."""
        size, rows = self.size, []
        narrow = [table for table in self.tables if table.X.shape[1] <= NARROW] or self.tables[:1]
        subjects = [self.grow(table, BOARD_TREES, depth) for table in narrow for depth in size.arm_depths]
        for target in size.arm_targets:
            if target not in self.absent:
                rows += [row for subject in subjects for row in _count(subject, target, size.arm_rows)]
        columns = ["target", "table", "depth", "name", "instructions_per_row", "flash_bytes", "ratio"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def growth(self) -> pd.DataFrame:
        """Quantized against float as a forest grows, on the table that has the most cells."""
        size, rows = self.size, []
        table = max(self.tables, key=lambda table: (not table.synthetic, np.prod(table.X.shape)))
        whole = self.grow(table, max(size.forest_sizes), GROWTH_DEPTH)
        for n_trees in sorted(size.forest_sizes):
            subject, lanes = whole.first_trees(n_trees), {"layout": "native", "lanes": min(n_trees, 10)}
            variants = {kind: lanes | {"thresholds": kind} for kind in ("float", "quantized")}
            engines = {
                BATCH: _time_batches(subject, size.effort, "auto"),
                WALK: _time_batches(subject, size.effort, "walk"),
                LANES: time_variants(subject, variants, size.effort),
            }
            for engine, timed in engines.items():
                rows += records(timed, "float", table=table.name, engine=engine, trees=n_trees)
        return pd.DataFrame(rows)

    def wins_from(self, engine: str) -> int | None:
        """The least forest size from which quantizing is clearly faster at every size tried."""
        found = None
        mine = self.growth[(self.growth["engine"] == engine) & (self.growth["name"] == "quantized")]
        for trees, low in zip(mine["trees"][::-1], mine["speedup_low"][::-1], strict=True):
            if not low > 1:
                break
            found = int(trees)
        return found

    def growth_finding(self, engine: str) -> str:
        least = self.wins_from(engine)
        if least is None:
            return f"has no lasting win up to {max(self.size.forest_sizes):,} trees"
        return f"wins from {least:,} tree{'s' * (least > 1)}"

    @property
    def figures(self) -> dict[str, Any]:
        means = {f"{KINDS[name]}_speedup": geometric_mean(self._of(name)["speedup"]) for name in [*KINDS][1:]}
        return means | {"quantizing_wins_from_trees": self.wins_from(BATCH)}

    @property
    def headline(self) -> str:
        flint, ranks = (self._of(name) for name in ("FLInt", "quantized"))
        text = (
            f"In if-else code on this machine, FLInt is clearly faster than float on {_wins(flint)} forests "
            f"({geometric_mean(flint['speedup']):.2f}x on average) and quantized ranks on {_wins(ranks)} "
            f"({geometric_mean(ranks['speedup']):.2f}x). "
        )
        soft = self.instructions.query("target == 'cortex-m3' and name == 'FLInt'")
        if len(soft):
            share = 1 / geometric_mean(soft["ratio"])
            text += f"With no floating-point unit, FLInt needs {share:.0%} of float's instructions. "
        return f"{text}In the batch kernel, quantizing {self.growth_finding(BATCH)}."

    @property
    def beside_published(self) -> list[dict[str, str]]:
        rows = []
        for name in [*KINDS][1:]:
            timed = self._of(name)
            here = f"faster in {_wins(timed)}; {geometric_mean(timed['speedup']):.2f}x"
            holds = ((timed["speedup_low"] > 1).mean() > 0.5) == (name == "FLInt")
            verdict = "; the finding holds" if holds else "; the finding does not hold"
            rows.append(
                ("this machine, timed", name, here + verdict, f"x86 desktop: {QUOTED['x86 desktop', name]}")
            )
        for (target, name), counts in self._counts_against_float().groupby(["target", "name"], sort=False):
            ratio = counts["ratio"]
            here = f"fewer in {(ratio > 1).sum()} of {len(ratio)}; {geometric_mean(ratio):.2f}x"
            nearest = f"ESP32-S3, timed: {QUOTED['ESP32-S3 board', name]}"
            quoted = {"cortex-m4f": nearest, "cortex-m3": "left open"}.get(target, "not in the study")
            rows.append((f"{ARM_TARGETS[target].description}, instructions", name, here, quoted))
        return [dict(zip(("where", "against float", "here", "published"), row, strict=True)) for row in rows]

    def timing_chart(self) -> alt.FacetChart:
        return depth_chart(self.timings[self.timings["name"] != "float"], "Speed-up over float")

    def instruction_chart(self) -> alt.LayerChart:
        spread = {"ratio": geometric_mean, "ratio_low": "min", "ratio_high": "max"}
        means = self._counts_against_float().groupby(["target", "name"], sort=False)["ratio"].agg(**spread)
        shown = means.reset_index().replace(
            {"target": {k: chip.description for k, chip in ARM_TARGETS.items()}}
        )
        title = "Float's instructions over this kind's (above 1: fewer than float)"
        return interval_chart(shown, "ratio", "target", title=title, color="name", log=True, reference=1)

    def growth_chart(self) -> alt.LayerChart:
        shown = self.growth[self.growth["name"] == "quantized"]
        lines = speedup_chart(shown, "trees", "Trees", "engine", "Speed-up of quantized over float")
        return lines.properties(width=560)

    def _of(self, name: str) -> pd.DataFrame:
        return self.timings[self.timings["name"] == name]

    def _counts_against_float(self) -> pd.DataFrame:
        return self.instructions[self.instructions["name"] != "float"]


def _wins(timed: pd.DataFrame) -> str:
    return f"{(timed['speedup_low'] > 1).sum()} of {len(timed)}"


def _count(subject: Subject, target: str, n_rows: int) -> list[dict[str, Any]]:
    count = partial(
        count_instructions, subject.forest, subject.rows[:n_rows], target, layout="ifelse", no_double=True
    )
    found = {name: count(thresholds=kind) for name, kind in KINDS.items()}
    by_float = found["float"].instructions_per_row
    return [
        subject.label
        | {"target": target, "name": name, "ratio": by_float / one.instructions_per_row}
        | one._asdict()
        for name, one in found.items()
    ]


def _time_batches(subject: Subject, effort: Effort, kernel: str) -> Comparison:
    forest, X = subject.forest, np.resize(subject.rows, (BATCH_ROWS, subject.rows.shape[1]))

    def predictor(kind: str) -> Any:
        return forest.compile(thresholds=kind, kernel=kernel, n_jobs=1).predict_raw

    entries = [Scorer(kind, partial(predictor, kind)).entry(X) for kind in ("float", "quantized")]
    check = agrees_with(forest.predict_raw(X))
    return measure(entries, check, repeats=effort.repeats, min_seconds=effort.sample_seconds)
