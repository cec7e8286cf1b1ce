"""The sections of the fit report. Every sentence is computed from this run."""

from typing import Any

import pandas as pd

from forest_kernels.cores import count_threads
from workbench import interpret
from workbench.interpret.charts import side_by_side
from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.studies.fit import diagnostics, held_out
from workbench.studies.fit.data import Data, describe_columns
from workbench.studies.fit.figures import Validation
from workbench.studies.fit.fitting import Fit
from workbench.studies.fit.influence import most_influential, show_importance
from workbench.studies.fit.kinds import kind_of
from workbench.tables.labels import listed

_MOST_LISTED = 25
_CURVES, _MOST_CLASSES = 6, 5
_TREE_ROWS = 1024
_ROLES = {
    "event": "marks the events",
    "exposure": "is what each count is out of",
    "offset": "is added to the trees' score",
    "groups": "gives each group an intercept of its own",
    "validate_by_group": "says which rows are held out together",
    "validate_by_time": "says which rows are held out as the latest",
}


def show_data(report: Report, data: Data) -> None:
    report.results.question = (
        f"How well can {data.target} be predicted from the other columns of {data.name}?"
    )
    kind = kind_of(data)
    meanings = _ROLES | {"weight": f"is {kind.weights_mean}, and weights every figure"}
    use = [
        f"{len(data):,} rows and {len(data.columns):,} columns are used to predict {data.target}.",
        kind.describe(),
        *(f"The column {name} {meanings[role]}." for role, name in data.roles.items()),
    ]
    show_reading(report, data, " ".join(filter(None, use)))
    if data.model != "numbers" and data.weights.mean() > 2:
        report.note(
            f"The weights make these rows count as {data.weights.sum():,.0f}. If they are a survey's and not "
            "repeats, divide them by their mean, or the model will be far too sure of itself.",
            warning=True,
        )


def show_reading(report: Report, data: Data, use: str) -> None:
    """After the sentence `use`: the rows left out, the reader's warnings and the columns."""
    left_out = [
        f"{len(rows):,} left out because {why} ({'data' if part is data else part.name} rows {listed(rows)})."
        for part in filter(None, (data, data.test))
        for why, rows in part.left_out.items()
    ]
    report.note(
        f"{use} "
        + (f"Rows: {' '.join(left_out)}" if left_out else "No row was left out.")
        + (f" Dropped on request: {listed(data.dropped, 20)}." if data.dropped else "")
    )
    for warning in data.warnings:
        report.note(warning, warning=True)
    columns = describe_columns(data)
    caption = "The columns as read. A missing feature costs no row: each split learns where to send it."
    report.table(columns, caption, folded=len(columns) > _MOST_LISTED)
    report.record("columns", columns)
    report.record("left_out", [{"reason": why, "rows": rows} for why, rows in data.left_out.items()])


def show_convergence(report: Report, data: Data, fit: Fit, level: float = 0.95) -> None:
    if found := kind_of(data).describe_fit(fit.model):
        report.note(found)
    sigma = f"Sigma, on the scale of {'log ' if data.transform else ''}{data.target}"
    diagnostics.show_chains(report, fit.model, level, sigma if data.model == "numbers" else "Log loss", {})


def show_features(report: Report, fit: Fit) -> None:
    show_importance(report, fit.model, fit.data.X)


def show_shapes(report: Report, data: Data, fit: Fit, level: float) -> None:
    """Partial dependence on the columns that matter most, and a small tree."""
    model, kind, which = fit.model, kind_of(data), ""
    commonest = pd.Series(data.response).value_counts().index[:_MOST_CLASSES]
    if data.classes and len(data.classes) > _MOST_CLASSES:
        which = f" Only the {_MOST_CLASSES} commonest labels are drawn."

    def drawn(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["class"].isin(commonest)] if "class" in table else table

    names = most_influential(model, data, _CURVES)
    sample = kind.curve_sample
    apart = " and ".join(data.roles[role] for role in ("offset", "groups") if role in data.roles)
    which += f" The part of {apart} is left out." * bool(apart)
    curves = [interpret.partial_dependence(model, data.X, name, level=level, **sample) for name in names]
    report.chart(
        side_by_side([drawn(curve) for curve in curves], kind.quantity(curves[0])),
        "The most important columns. Each curve is an average over "
        f"{curves[0].attrs['rows']:,} rows"
        f"{', on the log scale' if data.transform else ''}, with {level * 100:g}% credible bands.{which}",
    )
    lines = [curve.set_axis(["value", *curve.columns[1:]], axis=1) for curve in curves]
    lines = [
        line.assign(column=name, value=line["value"].map(str))
        for name, line in zip(names, lines, strict=True)
    ]
    report.record("partial_dependence", pd.concat(lines))
    tree = interpret.tree_summary(
        model, data.X, level=level, max_rows=min(_TREE_ROWS, 4 * sample["max_rows"])
    )
    report.chart(
        drawn(tree).chart(),
        f"The model in brief: these rules account for {tree.attrs['r2']:.0%} of the variation in its "
        f"predictions. Each figure is the mean over the rows that a rule picks.{which}",
    )
    report.record("summary_tree", tree)


def show_timings(report: Report, data: Data, validation: Validation, fit: Fit) -> None:
    steps = {
        "Reading the table": data.seconds,
        **validation.seconds,
        f"{validation.name}: fit on all rows": fit.seconds,
    }
    table = pd.DataFrame({"step": list(steps), "seconds": list(steps.values())})
    folds = f", summed over the {validation.folds} folds" if validation.folds > 1 else ""
    report.table(table, f"Wall time of one run{folds}. Threads: {count_threads(fit.model.n_jobs)}.")
    report.record("timings", table, keys=["step"])


def conclude(report: Report, data: Data, validation: Validation, fit: Fit) -> None:
    """Answer the question, save the model and finish the report."""
    answer, figures = held_out.headline(data, validation)
    took = f"Fitting all {len(data):,} rows took {number(fit.seconds)} s."
    answer = " ".join(filter(None, [answer, diagnostics.recorded_caution(report), took]))
    report.answer(answer, **figures, fit_seconds=fit.seconds)
    taken = {"target": data.target, "model": data.model, "transform": data.transform or "none"}
    save_and_finish(report, data, fit, **taken, folds=validation.folds)


def save_and_finish(report: Report, data: Data, fit: Fit, **taken: Any) -> None:
    """`taken` are the values that parameters really took, beside the roles and the estimator's settings."""
    given = report.results.parameters
    taken |= data.roles | {"n_jobs": count_threads(fit.model.n_jobs)}
    taken = {
        name: getattr(fit.model, f"{name}_", value) for name, value in fit.model.get_params().items()
    } | taken
    report.resolved(**{name: value for name, value in taken.items() if given.get(name, value) != value})
    report.save_model(fit.model)
    settings = ", ".join(f"{name}={value!r}" for name, value in fit.model.get_params().items())
    files = {"Data": data} | ({"Test data": data.test} if data.test else {})
    report.finish(
        {title: f"{part.name}, SHA-256 {part.sha256}" for title, part in files.items()}
        | {"Model": f"{type(fit.model).__name__}({settings})", "Seed": fit.model.random_state}
    )
