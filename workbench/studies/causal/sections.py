"""The sections of the causal report. Every sentence is computed from this run."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from scipy import special

from workbench import interpret
from workbench.charts import MUTED, OURS, interval_chart
from workbench.files import replacing
from workbench.interpret.fitted import Fitted
from workbench.interpret.subgroups import mean_figures
from workbench.interpret.units import text
from workbench.reports.report import Report
from workbench.studies.causal.study import OVERLAP, CausalFit, Study, balance
from workbench.studies.fit import diagnostics
from workbench.studies.fit.influence import most_influential
from workbench.studies.fit.sections import save_and_finish, show_reading
from workbench.tables.write import safe_csv

_POOR_OVERLAP = 0.1  # of the rows
_MOST_COLUMNS, _MOST_GROUPS = 15, 12
_RAW = "Raw difference, not adjusted"


def show_data(report: Report, study: Study) -> None:
    data = study.data
    report.results.question = f"What is the effect of {study.treatment} on {study.outcome} in {data.name}?"
    if (data.name, study.treatment, data.target) == ("nhefs", "qsmk", "wt82_71"):
        report.results.question = "How did quitting smoking (qsmk) change body weight (wt82_71)?"
    use = f"{len(data):,} rows are used, adjusting for {len(data.columns):,} columns."
    if data.classes:
        use += f" The outcome has two values, so the model is a probit, and effects change {study.outcome}."
    if name := data.roles.get("groups"):
        use += f" Each of the {data.cells('groups').nunique():,} groups of {name} has its own intercept."
    show_reading(report, data, use)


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
    lines = []
    for name, rows in groups.items():
        found = fit.model.average_effect(X, level=study.level, sample_weight=rows * 1.0, **fit.terms)
        lines.append(found.to_dict("records")[0] | {"group": name})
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
        _effects_chart(study, table, 0),
        f"Averages over this table's rows, with {study.level * 100:g}% credible intervals. The last line "
        "is the plain difference between the arms' means, for comparison, with a confidence interval that "
        "takes the rows as independent.",
    )
    _show_effects(report, "average_effects", table, "The average effects")


def _effects_chart(study: Study, table: pd.DataFrame, reference: float) -> alt.LayerChart:
    shown = table.assign(**table.filter(like="effect") * study.factor)
    title = f"Effect on {study.outcome}" + f", in {study.unit}" * bool(study.unit)
    return interval_chart(shown, "effect", "group", title=title, reference=reference * study.factor)


def _with_interval(study: Study, line: dict[Any, Any], name: str, sign: int = 1) -> str:
    ends = sorted(sign * line[f"{name}_{side}"] for side in ("low", "high"))
    low, high = (study.amount(end, with_unit=False) for end in ends)
    return f"{study.amount(sign * line[name])} ({study.level * 100:g}% interval {low} to {high})"


def _show_effects(report: Report, name: str, table: pd.DataFrame, caption: str) -> None:
    names = {"effect_low": "low", "effect_high": "high", "probability_positive": "chance that it is positive"}
    names |= {"difference": "less that in the other rows", "difference_low": "from", "difference_high": "to"}
    report.table(table.rename(columns=names), caption, {names["probability_positive"]: ".1%"}, folded=True)
    report.record(name, table, keys=["group"])


def standing_apart(study: Study, parts: list[pd.DataFrame]) -> list[str]:
    """A clause for each subgroup whose effect clearly differs from the other rows', the clearest first."""
    apart = [
        line
        for part in parts
        if len(part) > 1
        for line in part.to_dict("records")
        if line["difference_low"] > 0 or (line["difference_high"] < 0 and len(part) > 2)  # of two, say one
    ]
    apart.sort(key=lambda line: (line["difference_high"] - line["difference_low"]) / abs(line["difference"]))
    return [
        f"where {line['group']}, the effect is {'higher' if line['difference'] > 0 else 'lower'} than in the "
        f"other rows by {_with_interval(study, line, 'difference', 1 if line['difference'] > 0 else -1)}"
        for line in apart
    ]


def show_subgroups(report: Report, study: Study, fit: CausalFit) -> None:
    model, X = fit.model, study.data.X
    names = study.subgroups or most_influential(model, study.data, 3)
    parts = [model.average_effect(X, name, study.level, **fit.terms) for name in names]
    parts = [part.nlargest(_MOST_GROUPS, "rows").sort_index() for part in parts]
    table, apart = pd.concat(parts, ignore_index=True), standing_apart(study, parts)
    overall = report.results.tables["average_effects"]["rows"][0]["effect"]
    report.note(
        f"Each of {len(table)} subgroups is compared with all the other rows, draw by draw. That cancels the "
        "uncertainty that they share, so two can differ though their intervals below overlap. "
        + (" ".join(f"W{clause[1:]}." for clause in apart) or "None clearly differs.")
    )
    chosen = "the columns asked for" if study.subgroups else "the columns that move the effect most"
    chosen += " on the probit scale" * bool(study.data.classes and not study.subgroups)
    report.chart(
        _effects_chart(study, table, overall),
        f"By {chosen}, with at most {_MOST_GROUPS} groups of each. The dashed line is the overall average.",
    )
    _show_effects(report, "subgroups", table, "The subgroups' effects and differences")
    report.record("standing_apart", [{"finding": clause} for clause in apart])
    tree = interpret.tree_summary(model, X, max_leaves=4, min_share=0.1, level=study.level)
    report.chart(
        tree.chart(),
        f"The rules that best sort rows by estimated effect. They account for {tree.attrs['r2']:.0%} of its "
        "variation. They were picked for their differences, so take them as leads for another study.",
    )
    report.record("summary_tree", tree)


def show_convergence(report: Report, study: Study, fit: CausalFit) -> None:
    model, data = fit.model, study.data
    rows = model._effect_rows(data.X, **fit.terms)
    average = mean_figures(Fitted(model, study.level), rows, np.zeros(len(data), int))
    title = "Log loss" if data.classes else f"Sigma, on the scale of {data.target}"
    more = {"the average effect": average.reshape(model.n_chains, -1)}
    diagnostics.show_chains(report, model, study.level, title, more)


def headline(report: Report, study: Study, fit: CausalFit) -> str:
    """From the tables that the sections recorded."""
    tables, outside = report.results.tables, 1 - fit.overlaps.mean()
    (ours, *_, raw), (control, treated) = tables["average_effects"]["rows"], map(text, fit.model.treatments_)
    apart = tables.get("standing_apart", {}).get("rows", [])
    sentences = [
        f"If the {len(study.data.columns):,} other columns hold everything that confounds the two, "
        f"{study.treatment} being {treated} rather than {control} changes {study.outcome} by "
        f"{_with_interval(study, ours, 'effect')} on average.",
        "So the data do not settle its sign." * (ours["effect_low"] <= 0 <= ours["effect_high"]),
        f"The raw difference is {study.amount(raw['effect'])}.",
        *(f"Among subgroups, {line['finding']}." for line in apart[:1]),
        f"Overlap is poor for {outside:.0%} of the rows." * bool(outside > _POOR_OVERLAP),
        diagnostics.recorded_caution(report),
    ]
    return " ".join(filter(None, sentences))


def conclude(report: Report, study: Study, fit: CausalFit) -> None:
    """Answer the question, save the model and each row's effect, and finish the report."""
    data, (ours, *_, raw) = study.data, report.results.tables["average_effects"]["rows"]
    report.answer(
        headline(report, study, fit),
        **{name: ours[name] for name in ("effect", "effect_low", "effect_high")},
        raw_difference=raw["effect"],
        fit_seconds=fit.seconds,
    )
    table = pd.DataFrame({"row": data.numbers, "propensity": fit.propensity})
    table = table.join(fit.model.predict_table(data.X, study.level, **fit.terms))
    with replacing(report.path("effects.csv")) as draft:
        draft.write_text(safe_csv(table), encoding="utf-8")
    report.note(
        "Each row's propensity, and its effect with an interval, are listed by the row's number in "
        f"{report.where('effects.csv')}. The model predicts new rows' effects."
    )
    treated = text(fit.model.treatments_[1])
    save_and_finish(report, data, fit, outcome=data.target, treated=treated, unit=study.unit)
