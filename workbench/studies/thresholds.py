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
    as_frame,
    depth_chart,
    geometric_mean,
    has_intervals,
    quiet,
    quiet_or_all,
    records,
    speedup_chart,
    time_variants,
)
from workbench.studies.wording import counted, headline
from workbench.timing import Comparison, Scorer, agrees_with, measure

KINDS = {"float": "float", "FLInt": "flint", "quantized": "quantized"}
MEANINGS = {"FLInt": "a float's bits as an integer", "quantized": "its rank among the thresholds"}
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

    @property
    def programs(self) -> list[str]:
        chips = [ARM_TARGETS[name] for name in self.size.arm_targets if name not in self.absent]
        return [program for chip in chips for program in (chip.emulator, f"{chip.tools}gcc")]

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
        return as_frame(rows)

    @cached_property
    def instructions(self) -> pd.DataFrame:
        """On each ARM target whose tools are installed; `absent` names the others."""
        size, rows = self.size, []
        narrow = [table for table in self.tables if table.X.shape[1] <= NARROW] or self.tables[:1]
        depths = size.depths if self.own else size.arm_depths
        subjects = [self.grow(table, BOARD_TREES, depth) for table in narrow for depth in depths]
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
        for n_trees in sorted({min(count, whole.forest.n_trees) for count in size.forest_sizes}):
            subject, lanes = whole.first_trees(n_trees), {"layout": "native", "lanes": min(n_trees, 10)}
            variants = {kind: lanes | {"thresholds": kind} for kind in ("float", "quantized")}
            engines = {
                BATCH: _time_batches(subject, size.effort, "auto"),
                WALK: _time_batches(subject, size.effort, "walk"),
                LANES: time_variants(subject, variants, size.effort),
            }
            for engine, timed in engines.items():
                rows += records(timed, "float", table=table.name, engine=engine, trees=n_trees)
        return as_frame(rows)

    def wins_from(self, engine: str) -> int | None:
        """The least forest size from which quantizing is clearly faster at every size tried."""
        found = None
        mine = self._quantized(engine)
        for trees, low in zip(mine["trees"][::-1], mine["speedup_low"][::-1], strict=True):
            if not low > 1:
                break
            found = int(trees)
        return found

    def growth_finding(self, engine: str) -> str:
        if least := self.wins_from(engine):
            return f"wins from {counted(least, 'tree')}"
        largest = self._quantized(engine).iloc[-1]
        if pd.isna(largest["speedup_low"]):
            return f"could not be judged ({largest['doubt'] or largest['status']})"
        return f"has no lasting win up to {counted(largest['trees'], 'tree')}"

    @property
    def figures(self) -> dict[str, Any]:
        timed = quiet_or_all(self.timings)
        means = {f"{KINDS[name]}_speedup": geometric_mean(_of(timed, name)["speedup"]) for name in MEANINGS}
        return means | {"quantizing_wins_from_trees": self.wins_from(BATCH)}

    @property
    def headline(self) -> str:
        timed = {name: found for name in MEANINGS if len(found := _of(quiet(self.timings), name))}
        sentences = []
        if timed and all(map(has_intervals, timed.values())):
            winners = " or ".join(name for name, found in timed.items() if _mostly_wins(found))
            some = any((found["speedup_low"] > 1).any() for found in timed.values())
            otherwise = "Only on some forests here." if some else "No clear gain on this machine."
            sentences.append(f"Yes, with {winners} thresholds." if winners else otherwise)
        for name, found in timed.items():
            wins = f", and clearly faster on {_wins(found)}" if has_intervals(found) else ""
            sentences.append(
                f"In if-else code, comparing {MEANINGS[name]} ({name}) is "
                f"{geometric_mean(found['speedup']):.2f}x as fast as comparing floats, over "
                f"{counted(len(found), 'forest')}{wins}."
            )
        soft = self.instructions.query("target == 'cortex-m3' and name == 'FLInt'")
        if len(soft):
            share = 1 / geometric_mean(soft["ratio"])
            sentences.append(f"With no floating-point unit, FLInt needs {share:.0%} of float's instructions.")
        batches = self._quantized(BATCH)
        if pd.notna(batches["speedup_low"].iloc[-1]):
            sentences.append(f"On large batches, quantizing {self.growth_finding(BATCH)}.")
        behind = pd.concat([self.timings.query("name != 'float'"), batches])
        return headline(sentences, behind[behind["speedup"].notna()]["doubt"])

    @property
    def beside_published(self) -> list[dict[str, str]]:
        rows = []
        for name in MEANINGS:
            timed = _of(quiet(self.timings), name)
            here = (
                f"{geometric_mean(timed['speedup']):.2f}x, with no interval" if len(timed) else "no finding"
            )
            if has_intervals(timed):
                holds = "holds" if _mostly_wins(timed) == (name == "FLInt") else "does not hold"
                here = (
                    f"faster in {_wins(timed)}; {geometric_mean(timed['speedup']):.2f}x; the finding {holds}"
                )
            rows.append(("this machine, timed", name, here, f"x86 desktop: {QUOTED['x86 desktop', name]}"))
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

    @property
    def growth_caption(self) -> str:
        trees = f"The first trees of {self.own.path.name}" if self.own else f"Trees of depth {GROWTH_DEPTH}"
        return f"{trees} on {self.growth['table'][0]}. Above the dashed line, quantizing is faster."

    def growth_chart(self) -> alt.LayerChart:
        shown = self.growth[self.growth["name"] == "quantized"]
        lines = speedup_chart(shown, "trees", "Trees", "engine", "Speed-up of quantized over float")
        return lines.properties(width=440)

    def _quantized(self, engine: str) -> pd.DataFrame:
        return self.growth[(self.growth["engine"] == engine) & (self.growth["name"] == "quantized")]

    def _counts_against_float(self) -> pd.DataFrame:
        return self.instructions[self.instructions["name"] != "float"]


def _of(timings: pd.DataFrame, name: str) -> pd.DataFrame:
    return timings[timings["name"] == name]


def _mostly_wins(timed: pd.DataFrame) -> bool:
    return bool((timed["speedup_low"].dropna() > 1).mean() > 0.5)


def _wins(timed: pd.DataFrame) -> str:
    return f"{(timed['speedup_low'] > 1).sum()} of {timed['speedup_low'].count()}"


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
