"""The `intervals` notebook: how to spend a sampler's time so that its bands hold the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from workbench.bart import BARTRegressor, XBARTRegressor, arguments
from workbench.charts import interval_chart
from workbench.peers.sampling import MCMC_PEERS
from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.timing import Entry, measure
from workbench.workloads import Problem, Settings, sampler_entry, score_draws, simulate
from workbench.workloads.problems import TRUTHS

DEFAULT, ONE_CHAIN = "Default", "One chain"
FIGURES = ["coverage", "width", "rmse", "seconds"]
_TIME_SLACK, _ERROR_SLACK, _COVERAGE_SLACK = 1.1, 0.95, 0.01
_ANY_SIZE = 10**9


@dataclass(frozen=True)
class Plan:
    truths: Sequence[str]
    rows: Sequence[int]
    features: int
    peers: dict[str, int]  # and the most rows that each is run on
    repeats: int = 1
    shrink: int = 1  # divides the trees and the sweeps
    seed: int = 0

    def models(self) -> dict[str, Any]:
        """All but the first and the last make about as many sweeps as the default."""
        usual = BARTRegressor()
        n_trees, n_burn, n_draws = (
            count // self.shrink for count in (usual.n_trees, usual.n_burn, usual.n_draws)
        )
        bart, chains = partial(BARTRegressor, n_trees, n_jobs=1, progress=False), usual.n_chains
        return {
            ONE_CHAIN: bart(n_burn, n_draws, 1),
            "One long chain": bart(n_burn * chains, n_draws * chains, 1),
            DEFAULT: bart(n_burn, n_draws, chains),
            "Many short chains": bart(n_burn // 2, n_draws // 2, 2 * chains),
            "Warm start": bart(n_burn // 2, n_draws, chains, n_warm=5),
            "XBART": XBARTRegressor(n_trees, n_jobs=1, progress=False),
        }


_SMALL_PEERS = dict.fromkeys(MCMC_PEERS, 1000)
_PLANS = {
    "tiny": Plan(["friedman"], [200], 5, {}, shrink=25),
    "quick": Plan(["friedman", "sine"], [2000], 10, {"dbarts": _ANY_SIZE}, repeats=3),
    "standard": Plan(["friedman"], [1000, 20_000], 20, _SMALL_PEERS | {"dbarts": _ANY_SIZE}, repeats=3),
    "paper": Plan(["friedman", "sine"], [1000, 50_000], 50, dict.fromkeys(MCMC_PEERS, _ANY_SIZE), repeats=3),
}


def make_plan(scale: str, seed: int, peers: Sequence[str] | None = None, **given: Any) -> Plan:
    """The scale's plan, with any of its fields that are given."""
    plan = replace(
        _PLANS[scale], seed=seed, **{name: value for name, value in given.items() if value not in (None, [])}
    )
    for truth in plan.truths:
        arguments.one_of("truths", truth, *TRUTHS)
    for rows in plan.rows:
        arguments.whole("rows", rows, 20)
    arguments.whole("features", plan.features, 5 if "friedman" in plan.truths else 1)
    arguments.whole("repeats", plan.repeats, 1)
    if peers is None:
        return plan
    return replace(plan, peers={arguments.one_of("peers", name, *MCMC_PEERS): _ANY_SIZE for name in peers})


def _entry(name: str, model: Any, problem: Problem) -> Entry:
    """Only the fit is timed. Its draws are scored as the peers' are."""

    def check(fitted: Any) -> dict[str, float]:
        return score_draws(fitted.predict_draws(problem.X_test), problem.f_test)

    return Entry(name, lambda: partial(model.fit, problem.X, problem.y), slow=True, check=check)


def run(plan: Plan) -> pd.DataFrame:
    """A line for each sampler on each data set."""
    lines, models = [], plan.models()
    one = models[ONE_CHAIN]
    for truth, rows, repeat in product(plan.truths, plan.rows, range(plan.repeats)):
        problem = simulate(truth, rows, plan.features, seed=plan.seed + repeat)
        settings = Settings(one.n_trees, one.n_burn, one.n_draws, plan.seed + repeat)
        entries = [
            _entry(name, model.set_params(random_state=settings.seed), problem)
            for name, model in models.items()
        ]
        peers = (name for name, most in plan.peers.items() if rows <= most)
        entries += [sampler_entry(name, MCMC_PEERS[name], problem, settings) for name in peers]
        for name, outcome in measure(entries, None, repeats=1, threads=1).items():
            if name in models and outcome.status != "ok":
                raise RuntimeError(f"{name} failed: {outcome.note}")
            line = {
                "case": f"{truth}, {rows:,} rows",
                "repeat": repeat,
                "sampler": name,
                "status": outcome.status,
            }
            line |= {figure: outcome.figures.get(figure, np.nan) for figure in FIGURES}
            lines.append(
                line | {"seconds": outcome.seconds.value, "ours": name in models, "note": outcome.note}
            )
    return pd.DataFrame(lines)


def means(found: pd.DataFrame) -> pd.DataFrame:
    """Over the data sets of each case, with the range of the coverage."""
    grouped = found[found["status"] == "ok"].groupby(["case", "sampler", "ours"], sort=False)
    ends = grouped["coverage"].agg(coverage_least="min", coverage_most="max")
    return grouped[FIGURES].mean().join(ends).reset_index()


def better_than_default(found: pd.DataFrame) -> list[str]:
    """Our MCMC settings that are nowhere slower or less accurate, and somewhere clearly more accurate."""
    table = means(found[found["ours"] & (found["sampler"] != "XBART")]).set_index(["sampler", "case"])
    default, better = table.loc[DEFAULT], []
    for name in table.index.unique("sampler"):
        other = table.loc[name]
        gain = other["coverage"].clip(upper=0.95) - default["coverage"].clip(upper=0.95)
        error, time = other["rmse"] / default["rmse"], other["seconds"] / default["seconds"]
        no_worse = (gain >= -_COVERAGE_SLACK) & (error <= 1 / _ERROR_SLACK) & (time <= _TIME_SLACK)
        if no_worse.all() and ((gain > _COVERAGE_SLACK) | (error < _ERROR_SLACK)).any():
            better.append(name)
    return better


def show_plan(report: Report, plan: Plan) -> None:
    models = plan.models()
    lines = [
        {"sampler": name, "chains": model.n_chains, "XBART sweeps first": getattr(model, "n_warm", None)}
        | {"burn-in": model.n_burn, "kept": model.n_draws}
        for name, model in models.items()
    ]
    lines += [lines[0] | {"sampler": name, "XBART sweeps first": None} for name in plan.peers]
    limited = [name for name, most in plan.peers.items() if most < max(plan.rows)]
    limits = f" Run only on the smaller tables, to save time: {', '.join(limited)}." if limited else ""
    report.table(
        lines,
        f"Sweeps are for each chain, with {models[DEFAULT].n_trees} trees and {plan.features} features. "
        f"Data sets for each case: {plan.repeats}.{limits}",
    )


def show_results(report: Report, found: pd.DataFrame) -> None:
    table = means(found)
    ends = {"coverage_least": "coverage_low", "coverage_most": "coverage_high"}
    chart = interval_chart(
        table.rename(columns=ends),
        "coverage",
        "sampler",
        color="case",
        title="Coverage of the true function",
        reference=0.95,
        number_format=".1%",
    )
    spans = " Each line spans the data sets." if found["repeat"].any() else ""
    report.chart(chart.configure_axisX(format="%"), f"The dashed line is 95%.{spans}")
    for case, part in table.groupby("case", sort=False):
        report.table(
            part[["sampler", *FIGURES]].rename(columns={"rmse": "RMSE"}),
            f"The figures for {case}.",
            {"coverage": ".1%"},
        )
    for line in found[found["status"] != "ok"].drop_duplicates("sampler").itertuples():
        report.note(f"{line.sampler}: {line.status} ({line.note}).", warning=line.status != "absent")
    report.record("samplers", table.drop(columns="ours"), keys=["case", "sampler"])
    report.record("runs", found)


def show_default(report: Report, found: pd.DataFrame) -> None:
    report.note(
        "To be better, an MCMC setting must in every case take at most 10% longer than the default, have an "
        "error at most 5% higher, and cover as well to within a point, counting nothing above 95%. In some "
        f"case it must also cover more than a point better, or have an error 5% lower. {_verdict(found)}"
    )


def _verdict(found: pd.DataFrame) -> str:
    if better := better_than_default(found):
        return f"Better than the default for the same time, in this run: {', '.join(better).lower()}."
    return "None of our other MCMC settings does better in the same time."


def conclude(report: Report, found: pd.DataFrame) -> None:
    table = means(found)
    one = table.loc[table.loc[table["sampler"] == ONE_CHAIN, "coverage"].idxmin()]
    case = table[table["case"] == one["case"]].set_index("sampler")
    default, peers = case.loc[DEFAULT], case[~case["ours"]]
    rivals = ""
    if len(peers):
        best = peers.loc[peers["coverage"].idxmax()]
        rivals = f" The peer that covers most, {best.name}, reaches {best['coverage']:.1%}"
        rivals += f" in {number(best['seconds'])} s."
    report.answer(
        f"In the case hardest for one chain ({one['case']}), its 95% band holds the truth at "
        f"{one['coverage']:.1%} of points, and the default's at {default['coverage']:.1%}, in "
        f"{number(default['seconds'])} s on one thread.{rivals} {_verdict(found)}",
        one_chain_coverage=one["coverage"],
        default_coverage=default["coverage"],
        default_rmse=default["rmse"],
        default_seconds=default["seconds"],
    )
    report.finish()
