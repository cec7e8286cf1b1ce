"""What the two studies of exported code share: their random forests, and how variants are timed on one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import altair as alt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from workbench.charts import reference_line
from workbench.codegen import Profile, profile_forest
from workbench.codegen.compiler import FLAGS, c_compiler, run_tool
from workbench.codegen.profiling import count_splits
from workbench.codegen.timing import long_sequence, variant_entry
from workbench.forest import Forest
from workbench.peers.contenders import Contender, load_contenders
from workbench.reports import Report
from workbench.studies.colors import series_color
from workbench.studies.hard_rows import HardRows
from workbench.studies.own_model import OwnModel, as_forest, file_hashes, first_trees, load_own_model
from workbench.timing import Comparison, measure
from workbench.timing.noise import BUSY
from workbench.workloads import Table, cached_model, load_table


@dataclass(frozen=True)
class Effort:
    train_rows: int | None  # at most
    timed_rows: int
    repeats: int
    sample_seconds: float

    @property
    def table_rows(self) -> int | None:
        return None if self.train_rows is None else self.train_rows + self.timed_rows


@dataclass(frozen=True, eq=False)
class Subject:
    """A random forest and rows that it was not trained on, or a user's Forest and their rows."""

    table: Table
    depth: int
    model: Any
    rows: np.ndarray
    path: Path | None = None  # of the model, if it is the whole of a file

    @cached_property
    def forest(self) -> Forest:
        return as_forest(self.model)

    @cached_property
    def profile(self) -> Profile:
        """From the training rows' counts, so that no layout has seen the rows that are timed."""
        counted = self.forest.shapes.count is not None
        return profile_forest(self.forest, None if counted else self.rows)

    @property
    def label(self) -> dict[str, Any]:
        return {"table": self.table.name, "depth": self.depth}

    @property
    def n_splits(self) -> int:
        return count_splits(self.forest)

    def with_long_sequence(self) -> "Subject":
        return replace(self, rows=long_sequence(self.profile, self.rows))

    def first_trees(self, n_trees: int) -> "Subject":
        path = self.path if n_trees >= self.forest.n_trees else None
        return replace(self, model=first_trees(self.model, n_trees), path=path)


class ForestStudy:
    """`sizes` replace the scale's own. Each table of results is measured when it is first read.

    A `model` takes the place of the forests that would be grown: whole, or its first `n_trees`.
    """

    scales: ClassVar[Mapping[str, Any]]

    def __init__(
        self,
        scale: str,
        contenders: Sequence[str] = (),
        target: str | None = None,
        seed: int = 0,
        model: str | None = None,
        data: str | None = None,
        file_options: Mapping[str, Any] | None = None,
        **sizes: Any,
    ) -> None:
        sizes |= {"tables": [data]} if data else {}
        self.size, self.seed = _overridden(self.scales[scale], sizes), seed
        self.outside = load_contenders(contenders, needs="predictor")
        self.own = load_own_model(model, data, self.size.effort.timed_rows, file_options)
        if self.own:
            forest, self.tables = self.own.forest, [self.own.table]
            n_trees = min(sizes.get("n_trees") or forest.n_trees, forest.n_trees)
            self.size = replace(self.size, n_trees=n_trees, depths=[int(forest.shapes.depths().max())])
        else:
            self.tables = [load_table(name, target, self.size.effort.table_rows) for name in self.size.tables]

    def grow(self, table: Table, n_trees: int, depth: int) -> Subject:
        if own := self.own:
            return Subject(table, self.size.depths[0], own.forest, table.X, own.path).first_trees(n_trees)
        return _grow(table, n_trees, depth, self.size.effort, self.seed)

    @property
    def forests_in_words(self) -> str:
        effort, trees = self.size.effort, f"{self.size.n_trees:,} trees"
        if self.own:
            which = "the" if self.size.n_trees == self.own.forest.n_trees else "the first"
            return f"{which} {trees} of {self.own.path.name}"
        rows = "the rest" if effort.train_rows is None else f"up to {effort.train_rows:,} rows"
        return f"{trees}, trained on {rows} of each table"


def _grow(table: Table, n_trees: int, depth: int, effort: Effort, seed: int) -> Subject:
    if len(table.y) < 4:
        raise ValueError(f"table {table.name} has {len(table.y)} rows, and needs at least 4")
    order = np.random.default_rng(seed).permutation(len(table.y))
    n_timed = min(effort.timed_rows, len(order) // 3)
    timed, trained = order[:n_timed], order[n_timed:][: effort.train_rows]
    kind = RandomForestClassifier if table.n_classes else RandomForestRegressor
    unfitted = kind(n_trees, max_depth=depth, max_features="sqrt", random_state=seed)
    key = ("exported", table.digest, n_trees, depth, n_timed, len(trained), seed)
    model = cached_model(key, lambda: unfitted.fit(table.X[trained], table.y[trained]))
    rows = table.X[timed]
    return Subject(table, depth, model, rows if isinstance(rows, np.ndarray) else rows.toarray())


def time_variants(
    subject: Subject,
    variants: Mapping[str, Mapping[str, Any]],
    effort: Effort,
    contenders: Iterable[Contender] = (),
) -> Comparison:
    """Seconds a row. Variants score one row per call from C; a contender gets all the rows in one call."""
    entries = [
        variant_entry(name, subject.profile, subject.rows, effort.sample_seconds, **options)
        for name, options in variants.items()
    ]
    for contender in contenders:
        scorer = contender.scorer(subject.forest, subject.path)
        entry = replace(scorer.entry(subject.rows), note="all rows in one call from Python")
        entries.append(HardRows(subject.forest, subject.rows).checked(entry, scorer, len(subject.rows)))
    timed = measure(entries, None, repeats=effort.repeats, min_seconds=effort.sample_seconds, threads=1)
    for place, name in enumerate(variants):
        # The exporter may refuse a variant for a user's model, but the rest are set against the first.
        if timed[name].status == "wrong" or not (place or timed[name].wall):
            raise ValueError(f"{name} on {subject.table.name} is {timed[name].status}: {timed[name].note}")
    return timed


def records(timed: Comparison, baseline: str, **label: Any) -> list[dict[str, Any]]:
    return [
        label | {"nanoseconds": record["seconds"] and record["seconds"] * 1e9} | record
        for record in timed.to_json(baseline)
    ]


def as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Records as a table, whose intervals are numbers even if all are withheld."""
    return pd.DataFrame(rows).astype(dict.fromkeys(("speedup", "speedup_low", "speedup_high"), float))


def quiet(timings: pd.DataFrame) -> pd.DataFrame:
    """The timings of the forests on which nothing was disturbed. A conclusion may use only these."""
    busy = (timings["doubt"] == BUSY).groupby([timings["table"], timings["depth"]]).transform("any")
    return timings[~busy & timings["speedup"].notna()]


def quiet_or_all(timings: pd.DataFrame) -> pd.DataFrame:
    return found if len(found := quiet(timings)) else timings[timings["speedup"].notna()]


def has_intervals(timings: pd.DataFrame) -> bool:
    """Whether enough of them do for a verdict."""
    return bool(len(timings) and timings["speedup_low"].notna().mean() > 0.5)


def _overridden(size: Any, given: Mapping[str, Any]) -> Any:
    """A scale's settings, with the notebook's parameters where they are given."""
    for name, value in given.items():
        numbers = [
            item
            for item in np.atleast_1d([] if value is None else value).tolist()
            if not isinstance(item, str)
        ]
        if any(number < 1 for number in numbers):
            raise ValueError(f"{name} must be at least 1, not {value}")
    distinct = {
        k: list(dict.fromkeys(v)) if isinstance(v, list | tuple) else v for k, v in given.items() if v
    }
    return replace(size, **distinct)


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.log(np.asarray(values, float)).mean())) if len(values) else np.nan


def provenance(tables: Sequence[Table], own: OwnModel | None = None) -> dict[str, str]:
    compiler = run_tool(*c_compiler(), "--version").partition("\n")[0]
    hashes = ", ".join(f"{table.name} {table.hash}" for table in tables)
    built = f"{compiler}, {' '.join(FLAGS)}"
    return {"Generated code built with": built, "Data hashes": hashes} | file_hashes(own)


def show_stand_ins(report: Report, tables: Sequence[Table]) -> None:
    if names := ", ".join(table.name for table in tables if table.synthetic):
        report.note(f"Not the real data, but stand-ins with as many columns: {names}.", warning=True)


def show_untimed(report: Report, timings: pd.DataFrame) -> None:
    noted = timings.query("status != 'ok'")[["name", "status", "note"]].drop_duplicates(["name", "status"])
    for name, status, note in noted.to_numpy():
        report.note(
            f"{name} {'is inexact' if status == 'inexact' else 'was not timed'}: {note}", warning=True
        )


def show_every_timing(report: Report, timings: pd.DataFrame) -> None:
    shown = ["table", "depth", "name", "nanoseconds", "speedup", "speedup_low", "speedup_high", "code_bytes"]
    table = timings[[*shown, "compile_seconds", "doubt"]].rename(columns=lambda name: name.replace("_", " "))
    report.table(table, "Every timing", formats={"code bytes": ",.0f"}, folded=True)
    report.record("timings", timings, keys=["table", "depth", "name"])


def depth_chart(timings: pd.DataFrame, title: str) -> alt.FacetChart:
    """Speed-ups by depth, in a panel for each table."""
    columns = min(timings["table"].nunique(), 2)
    lines = speedup_chart(timings, "depth", "Depth limit", "name", title)
    panel = lines.properties(width=440 // columns, height=160)
    return panel.facet(alt.Facet("table:N", title=None), columns=columns)


def speedup_chart(table: pd.DataFrame, x: str, x_title: str, color: str, title: str) -> alt.LayerChart:
    """Speed-ups along `x`, with their intervals and a dashed line at 1."""
    shown = table[table["speedup"].notna()]
    wanted = [x, color, "speedup", "speedup_low", "speedup_high", "table"]
    base = alt.Chart(shown[list(dict.fromkeys(wanted))])
    placed = base.encode(
        x=alt.X(f"{x}:O", title=x_title, sort=list(shown[x].unique()), axis=alt.Axis(labelAngle=0)),
        color=series_color(color, shown[color]),
    )
    scale = alt.Scale(type="log", base=2, nice=False, padding=12)
    return alt.LayerChart(
        layer=[
            reference_line(y=1),
            placed.mark_line(point=True).encode(y=alt.Y("speedup:Q", scale=scale, title=title)),
            placed.mark_rule().encode(y="speedup_low:Q", y2="speedup_high:Q"),
        ],
        data=base.data,
    )
