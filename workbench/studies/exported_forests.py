"""What the two studies of exported code share: their random forests, and how variants are timed on one."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import altair as alt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from workbench.codegen import Profile, profile_forest
from workbench.codegen.compiler import FLAGS, c_compiler, run_tool
from workbench.codegen.profiling import count_splits
from workbench.codegen.timing import long_sequence, variant_entry
from workbench.forest import Forest
from workbench.peers.contenders import Contender, load_contenders
from workbench.reports import Report
from workbench.timing import Comparison, measure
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
    """A random forest, and rows that it was not trained on."""

    table: Table
    depth: int
    model: Any
    rows: np.ndarray

    @cached_property
    def forest(self) -> Forest:
        return Forest.from_model(self.model)

    @cached_property
    def profile(self) -> Profile:
        """From the training rows' counts, so that no layout has seen the rows that are timed."""
        return profile_forest(self.forest)

    @property
    def label(self) -> dict[str, Any]:
        return {"table": self.table.name, "depth": self.depth}

    @property
    def n_splits(self) -> int:
        return count_splits(self.forest)

    def with_long_sequence(self) -> "Subject":
        return replace(self, rows=long_sequence(self.profile, self.rows))

    def first_trees(self, n_trees: int) -> "Subject":
        model = copy.copy(self.model)
        model.estimators_, model.n_estimators = model.estimators_[:n_trees], n_trees
        return replace(self, model=model)


class ForestStudy:
    """`sizes` replace the scale's own. Each table of results is measured when it is first read."""

    scales: ClassVar[Mapping[str, Any]]

    def __init__(
        self,
        scale: str,
        contenders: Sequence[str] = (),
        target: str | None = None,
        seed: int = 0,
        **sizes: Any,
    ) -> None:
        self.size, self.seed = _overridden(self.scales[scale], sizes), seed
        self.outside = load_contenders(contenders, needs="predictor")
        self.tables = [load_table(name, target, self.size.effort.table_rows) for name in self.size.tables]

    def grow(self, table: Table, n_trees: int, depth: int) -> Subject:
        return _grow(table, n_trees, depth, self.size.effort, self.seed)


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
        entry = contender.scorer(subject.forest).entry(subject.rows)
        entries.append(replace(entry, note="all rows in one call from Python"))
    timed = measure(entries, None, repeats=effort.repeats, min_seconds=effort.sample_seconds, threads=1)
    for name in variants:
        if timed[name].status != "ok":
            raise ValueError(f"{name} on {subject.table.name} is {timed[name].status}: {timed[name].note}")
    return timed


def records(timed: Comparison, baseline: str, **label: Any) -> list[dict[str, Any]]:
    return [
        label | {"nanoseconds": record["seconds"] and record["seconds"] * 1e9} | record
        for record in timed.to_json(baseline)
    ]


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
    return float(np.exp(np.log(np.asarray(values, float)).mean()))


def provenance(tables: Sequence[Table]) -> dict[str, str]:
    compiler = run_tool(*c_compiler(), "--version").partition("\n")[0]
    hashes = ", ".join(f"{table.name} {table.digest}" for table in tables)
    return {"Generated code built with": f"{compiler}, {' '.join(FLAGS)}", "Data hashes": hashes}


def show_stand_ins(report: Report, tables: Sequence[Table]) -> None:
    if names := ", ".join(table.name for table in tables if table.synthetic):
        report.note(f"Not the real data, but stand-ins with as many columns: {names}.", warning=True)


def show_untimed(report: Report, timings: pd.DataFrame) -> None:
    for name, note in timings.query("status != 'ok'")[["name", "note"]].drop_duplicates().to_numpy():
        report.note(f"{name} was not timed: {note}", warning=True)


def show_every_timing(report: Report, timings: pd.DataFrame) -> None:
    shown = ["table", "depth", "name", "nanoseconds", "speedup", "speedup_low", "speedup_high", "code_bytes"]
    table = timings[[*shown, "compile_seconds"]].rename(columns=lambda name: name.replace("_", " "))
    report.table(table, "Every timing", formats={"code bytes": ",.0f"}, folded=True)
    report.record("timings", timings, keys=["table", "depth", "name"])


def depth_chart(timings: pd.DataFrame, title: str) -> alt.FacetChart:
    """Speed-ups by depth, in a panel for each table."""
    columns = min(timings["table"].nunique(), 3)
    lines = speedup_chart(timings, "depth", "Depth limit", "name", title)
    panel = lines.properties(width=600 // columns, height=190)
    return panel.facet(alt.Facet("table:N", title=None), columns=columns)


def speedup_chart(table: pd.DataFrame, x: str, x_title: str, color: str, title: str) -> alt.LayerChart:
    """Speed-ups along `x`, with their intervals and a dashed line at 1."""
    shown = table[table["speedup"].notna()]
    wanted = [x, color, "speedup", "speedup_low", "speedup_high", "table"]
    base = alt.Chart(shown[list(dict.fromkeys(wanted))])
    placed = base.encode(
        x=alt.X(f"{x}:O", title=x_title, sort=list(shown[x].unique()), axis=alt.Axis(labelAngle=0)),
        color=alt.Color(f"{color}:N", sort=list(shown[color].unique()), title=None),
    )
    scale = alt.Scale(type="log", base=2, nice=False, padding=12)
    return alt.LayerChart(
        layer=[
            base.mark_rule(strokeDash=[4, 4], color="gray").encode(y=alt.datum(1)),
            placed.mark_line(point=True).encode(y=alt.Y("speedup:Q", scale=scale, title=title)),
            placed.mark_rule().encode(y="speedup_low:Q", y2="speedup_high:Q"),
        ],
        data=base.data,
    )
