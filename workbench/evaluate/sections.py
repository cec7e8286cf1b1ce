"""The sections that the reports of a fit share: the data, the chains, and the record."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from forest_kernels.cores import count_threads
from workbench.bart.convergence import mixing
from workbench.evaluate.help import documented
from workbench.evaluate.task import Task
from workbench.reports import Report
from workbench.reports.markup import number
from workbench.tables.columns import Column
from workbench.tables.encode import encode
from workbench.tables.labels import listed

_KINDS = {"boolean": "true or false", "ordered": "ordered category"}
_FAIR_R_HAT, _TRACE_POINTS, _FEW_ROWS = 1.1, 4000, 0.02
_FIGURES = "settled movement drift prediction_shift prediction_share interval_shift interval_share"


@documented(
    returns="str\nA caution for the report's answer, if over 2% of the rows were left out.", see="prepare"
)
def show_data(report: Report, task: Task) -> str:
    """Show and record the rows that were left out, and each column as it was read."""
    for part in filter(None, (task, task.test)):
        for why, rows in part.left_out.items():
            report.note(f"Rows left out of {part.name} because {why}: {len(rows):,} (rows {listed(rows)}).")
    lines = [_describe(Column(task.target, labels=task.classes), task.y) | {"kind": "target"}]
    lines += map(_describe, task.columns, encode(task.columns, task.X).T)
    caption = "The columns as read. A missing feature costs no row: each split learns where to send it."
    report.table(lines, caption, folded=len(lines) > 25)
    report.record("columns", lines)
    report.record("left_out", [{"reason": why, "rows": rows} for why, rows in task.left_out.items()])
    gone = len({row for why, rows in task.left_out.items() if not why.endswith(" is 0") for row in rows})
    share = gone / (gone + len(task))
    return f"This leaves out the {share:.0%} of rows that lack a needed value." if share > _FEW_ROWS else ""


def _describe(column: Column, cells: np.ndarray) -> dict[str, Any]:
    """From its encoded cells: its kind, how many are missing, and their range."""
    present = cells[~np.isnan(cells)]
    return {
        "column": column.name,
        "kind": "duration (s)" if column.notation == "duration" else _KINDS.get(column.kind, column.kind),
        "missing": len(cells) - len(present),
        "distinct": len(np.unique(present)),
        "values": _range_of(column, present) if len(present) else "none",
    }


def _range_of(column: Column, present: np.ndarray) -> str:
    if column.labels is not None and column.kind == "ordered":
        return f"{column.labels[0]} to {column.labels[-1]}"
    if column.labels is not None:
        shares = np.bincount(present.astype(int)) / len(present)
        commonest = ", ".join(f"{column.labels[code]} {shares[code]:.0%}" for code in np.argsort(-shares)[:3])
        return commonest + (f" and {len(shares) - 3:,} more" if len(shares) > 3 else "")
    if column.kind == "boolean":
        return f"true {present.mean():.0%}"
    points = np.quantile(present, [0, 1, 0.5], method="nearest")
    if column.kind == "date":
        low, high, middle = np.datetime_as_string(points.astype("M8[s]"), "D")
    else:
        low, high, middle = (number(int(point) if point.is_integer() else point) for point in points.tolist())
    return f"{low} to {high}, median {middle}"


@documented(
    model="fitted estimator",
    traces="ndarray of shape (chains, draws)\nOther quantities to judge, beside the model's own.",
    returns="str\nA caution for the report's answer, if the chains have not settled or disagree.",
    see="workbench.BARTRegressor.diagnostics",
)
def show_chains(report: Report, model: Any, level: float = 0.95, **traces: np.ndarray) -> str:
    """Show and record what a fit chose, whether its burn-in is over, and how well its chains agree."""
    found, facts = model.diagnostics(level=level), model.summary().lines
    facts = {name: facts[name] for name in list(facts)[1 : list(facts).index("Settled")]}
    report.table([{"part": name, "as fitted": text} for name, text in facts.items()], "The final model")
    is_moving = found.settled not in (True, None)
    report.note(f"Is the burn-in over? {found.burn_in_answer}", warning=is_moving)
    report.note(f"How far would another seed move it? {found.seed_answer}")
    traces = {name.replace("_", " "): trace for name, trace in traces.items()}
    for name, trace in (traces | {found.trace_name: found.trace}).items():
        chains, points = np.indices(trace.shape)[:, :, :: -(-trace.size // _TRACE_POINTS)].reshape(2, -1)
        draws = (points + 1) * model.n_draws // trace.shape[1]
        shown = pd.DataFrame({"Chain": chains + 1, "draw": draws, "value": trace[chains, points]})
        x = alt.X("draw:Q", title="Draw after burn-in", scale=alt.Scale(nice=False))
        y = alt.Y("value:Q", title=name.capitalize(), scale=alt.Scale(zero=False))
        chart = alt.Chart(shown, width=560, height=220).mark_line(strokeWidth=1).encode(x, y, color="Chain:N")
        report.chart(chart, "Chains that agree overlap. A drift too small to move the answers may remain.")
        report.record(name.replace(" ", "_"), [{"chain": j, "draws": own} for j, own in enumerate(trace, 1)])
    more = [mixing(trace[..., None]).assign(quantity=name) for name, trace in traces.items()]
    table = pd.concat([*more, found.table], ignore_index=True)[list(found.table)]
    names = {"r_hat": "R-hat", "ess_bulk": "effective draws, bulk", "ess_tail": "effective draws, tails"}
    caption = "R-hat is near 1 when the chains agree. It is usually higher on a large table."
    formats = dict.fromkeys(names.values(), ",.0f") | {"R-hat": ".3f"}
    report.table(table.rename(columns=names), caption, formats)
    caution, r_hat = "", table["r_hat"][[*range(len(more)), len(table) - 2]].max()  # and the median row's
    if is_moving:
        caution = f"The sampler's burn-in is not over: {found.burn_in_answer.removeprefix('No: ')}"
    elif r_hat > _FAIR_R_HAT and found.prediction_share is not None:
        caution = (
            f"The sampler's chains do not fully agree (R-hat {r_hat:.2f}): another seed would move a row's "
            f"estimate by about {found.prediction_share:.0%} of its interval's width."
        )
    line = {name: getattr(found, name) for name in _FIGURES.split()} | {"caution": caution}
    report.record("convergence", table, keys=["quantity"])
    report.record("diagnostics", [{"model": type(model).__name__} | line], keys=["model"])
    return caution


@documented(
    fitted="estimator",
    taken="keywords\nThe values that other parameters took, where the notebook left them open.",
    see="workbench.reports.Report",
)
def finish(report: Report, task: Task, fitted: Any, **taken: Any) -> None:
    """Save the model, record the settings that were really fitted, and finish the report."""
    settings = {name: getattr(fitted, f"{name}_", value) for name, value in fitted.get_params().items()}
    settings["n_jobs"] = count_threads(fitted.n_jobs)
    if "transform" in settings:
        settings["transform"] = settings["transform"] or "none"
    if "auto" in settings:  # which decides whatever is still None
        usual = {"sparse": fitted.auto, "linear": fitted.auto, "k": None if fitted.auto else 2.0}
        settings |= {name: value for name, value in usual.items() if settings[name] is None}
    given, taken = report.results.parameters, settings | task.roles | taken
    report.resolved(**{name: value for name, value in taken.items() if given.get(name, value) != value})
    report.save_model(fitted)
    files = {"Data": task, "Test data": task.test}
    details = {title: f"{part.name}, SHA-256 {part.sha256}" for title, part in files.items() if part}
    report.finish(details | {"Model": " ".join(repr(fitted).split())})
