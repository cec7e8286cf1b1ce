"""The sections of the causal report. Every sentence is computed from this run."""

import altair as alt
import numpy as np
import pandas as pd
from scipy import special

from workbench import interpret
from workbench.bart.fit import Rows
from workbench.charts import MUTED, OURS, interval_chart
from workbench.files import replacing
from workbench.interpret.fitted import Fitted, sample_rows
from workbench.interpret.subgroups import mean_figures
from workbench.interpret.units import text
from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.studies.causal.study import OVERLAP, CausalFit, Study, balance
from workbench.studies.fit import diagnostics
from workbench.studies.fit.influence import most_influential
from workbench.studies.fit.sections import chains_disagree, save_and_finish, show_chains, show_reading
from workbench.tables.write import safe_csv

_POOR_OVERLAP = 0.1  # of the rows
_MOST_COLUMNS, _MOST_GROUPS, _WATCHED_ROWS = 15, 12, 100
_RAW = "Raw difference, not adjusted"


def show_data(report: Report, study: Study) -> None:
    data = study.data
    report.results.question = f"What is the effect of {study.treatment} on {study.outcome} in {data.name}?"
    use = f"{len(data.y):,} rows are used, adjusting for {len(data.columns):,} columns."
    show_reading(report, data, use)
    if data.classes:
        report.note(
            "The outcome has two values, and is modelled as 0 and 1 with normal noise. Effects are changes "
            "in probability. Their intervals are approximate, most of all where it is near 0 or 1.",
            warning=True,
        )


def show_overlap(report: Report, study: Study, fit: CausalFit) -> None:
    outside, (control, treated) = 1 - fit.overlaps.mean(), map(text, fit.model.treatments_)
    report.note(
        f"{fit.is_treated.sum():,} rows are treated ({study.treatment} is {treated}) and "
        f"{(~fit.is_treated).sum():,} are controls ({control}). The "
        f"{'estimated' if study.propensity is None else 'given'} propensity runs from "
        f"{fit.propensity.min():.1%} to {fit.propensity.max():.1%}, and {outside:.1%} of the rows lie "
        f"outside {OVERLAP[0]:.0%} to {OVERLAP[1]:.0%}."
        + (
            " Overlap is poor: prefer the average over the rows within that range."
            * int(outside > _POOR_OVERLAP)
        ),
        warning=outside > _POOR_OVERLAP,
    )
    edges, arms = np.linspace(0, 1, 41), {"treated": fit.is_treated, "controls": ~fit.is_treated}
    counts = pd.concat(
        pd.DataFrame(
            {
                "arm": arm,
                "from": edges[:-1],
                "to": edges[1:],
                "rows": np.histogram(fit.propensity[rows], edges)[0],
            }
        )
        for arm, rows in arms.items()
    )
    report.chart(_mirrored(counts), "Treated rows are above the line, and controls below it.")
    report.record("overlap", counts)
    if lines := balance(study, fit):
        table = pd.DataFrame(lines)
        widest = table[table["rows"] == "as observed"].nlargest(_MOST_COLUMNS, "gap")[["column"]]
        title = "Gap between the arms' means, in standard deviations"
        report.chart(
            interval_chart(
                widest.merge(table), "gap", "column", color="rows", title=title, number_format=".2f"
            ),
            "The columns in which the arms differ most, before and after weighting by the inverse "
            "propensity, kept within that range. A good propensity brings the gaps to about 0.1 or less.",
        )
        report.record("balance", table, keys=["column", "rows"])


def _mirrored(counts: pd.DataFrame) -> alt.Chart:
    heights = counts.assign(rows=counts["rows"].where(counts["arm"] == "treated", -counts["rows"]))
    return (
        alt.Chart(heights, width=560, height=240)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            alt.X("from:Q", title="Propensity", axis=alt.Axis(format="%")),
            alt.X2("to:Q"),
            alt.Y("rows:Q", title="Rows", axis=alt.Axis(labelExpr="abs(datum.value)")),
            alt.Y2(datum=0),
            alt.Color(
                "arm:N", scale=alt.Scale(domain=["treated", "controls"], range=[OURS, MUTED]), title=None
            ),
        )
    )


def show_average(report: Report, study: Study, fit: CausalFit) -> None:
    X, y = study.data.X, study.data.y
    groups = {
        "All rows": np.ones(len(y), bool),
        "The treated": fit.is_treated,
        "The controls": ~fit.is_treated,
    }
    if fit.overlaps.any() and not fit.overlaps.all():
        groups["Rows with overlap"] = fit.overlaps
    lines = [
        fit.model.average_effect(X[rows], level=study.level).to_dict("records")[0] | {"group": name}
        for name, rows in groups.items()
    ]
    treated, controls = y[fit.is_treated], y[~fit.is_treated]
    gap, variance = (
        treated.mean() - controls.mean(),
        treated.var() / len(treated) + controls.var() / len(controls),
    )
    reach = special.ndtri((1 + study.level) / 2) * np.sqrt(variance)
    lines.append(
        {"group": _RAW, "rows": len(y), "effect": gap, "effect_low": gap - reach, "effect_high": gap + reach}
    )
    table = pd.DataFrame(lines)
    report.chart(
        interval_chart(table, "effect", "group", title=f"Effect on {study.outcome}", reference=0),
        f"Averages over this table's rows, with {study.level * 100:g}% credible intervals. The last line "
        "is the plain difference between the arms' means, with its confidence interval, for comparison.",
    )
    _show_effects(report, "average_effects", table, "The average effects")


def _show_effects(report: Report, name: str, table: pd.DataFrame, caption: str) -> None:
    names = {"effect_low": "low", "effect_high": "high", "probability_positive": "chance that it is positive"}
    report.table(table.rename(columns=names), caption, {names["probability_positive"]: ".1%"}, folded=True)
    report.record(name, table, keys=["group"])


def show_subgroups(report: Report, study: Study, fit: CausalFit) -> None:
    model, X = fit.model, study.data.X
    names = study.subgroups or most_influential(model, study.data, 3)
    parts = [model.average_effect(X, name, study.level) for name in names]
    table = pd.concat([part.nlargest(_MOST_GROUPS, "rows").sort_index() for part in parts], ignore_index=True)
    overall = report.results.tables["average_effects"]["rows"][0]["effect"]
    apart = table.loc[(table["effect_low"] > overall) | (table["effect_high"] < overall), "group"]
    report.note(
        f"These subgroups' intervals leave out the overall average: {'; '.join(apart)}."
        if len(apart)
        else "Every subgroup's interval holds the overall average, so none clearly stands apart."
    )
    chosen = "the columns asked for" if study.subgroups else "the columns that move the effect most"
    report.chart(
        interval_chart(table, "effect", "group", title=f"Effect on {study.outcome}", reference=overall),
        f"By {chosen}, with at most {_MOST_GROUPS} groups of each. The dashed line is the overall average.",
    )
    _show_effects(report, "subgroups", table, "The subgroups' effects")
    tree = interpret.tree_summary(model, X, max_leaves=4, min_share=0.1, level=study.level)
    report.chart(
        tree.chart(),
        f"The rules that best sort rows by estimated effect. They account for {tree.attrs['r2']:.0%} of its "
        "variation. They were picked for their differences, so take them as leads for another study.",
    )
    report.record("summary_tree", tree)


def show_convergence(report: Report, study: Study, fit: CausalFit) -> None:
    model, data = fit.model, study.data
    average = mean_figures(Fitted(model, study.level), Rows(data.encoded), np.zeros(len(data.y), int))
    trace = average.reshape(model.sigma_.shape)
    draws = model.effect_draws(data.X.iloc[sample_rows(len(data.y), _WATCHED_ROWS)])
    table = diagnostics.convergence("the average effect", trace, draws, "effect")
    show_chains(report, table, trace, "Average effect", "Each draw's effect, averaged over all the rows.")


def conclude(report: Report, study: Study, fit: CausalFit) -> None:
    """Answer the question, save the model and each row's effect, and finish the report."""
    data, (ours, *_, raw) = study.data, report.results.tables["average_effects"]["rows"]
    outside, (control, treated) = 1 - fit.overlaps.mean(), map(text, fit.model.treatments_)
    report.answer(
        f"If the {len(data.columns):,} other columns hold everything that confounds the two, "
        f"{study.treatment} being {treated} rather than {control} changes {study.outcome} by "
        f"{number(ours['effect'])} on average ({study.level * 100:g}% interval {number(ours['effect_low'])} "
        f"to {number(ours['effect_high'])}). The raw difference is {number(raw['effect'])}."
        + (f" Overlap is poor for {outside:.0%} of the rows." if outside > _POOR_OVERLAP else "")
        + (" The chains do not fully agree." if chains_disagree(report) else ""),
        **{name: ours[name] for name in ("effect", "effect_low", "effect_high")},
        raw_difference=raw["effect"],
        fit_seconds=fit.seconds,
    )
    left_out = {row for rows in data.left_out.values() for row in rows}
    numbers = np.setdiff1d(np.arange(len(data.y) + len(left_out)) + 1, list(left_out))
    low, high = fit.model.effect_interval(data.X, study.level).T
    table = pd.DataFrame({"row": numbers, "propensity": fit.propensity, "effect": fit.model.effect(data.X)})
    with replacing(report.path("effects.csv")) as draft:
        draft.write_text(safe_csv(table.assign(effect_low=low, effect_high=high)), encoding="utf-8")
    save_and_finish(report, data, fit)
