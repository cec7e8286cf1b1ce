"""`model.diagnostics()` as a section of a report, and as a sentence of its answer."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.bart.convergence import Diagnostics, mixing
from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.studies.fit import charts

_FAIR_R_HAT = 1.1
_FIGURES = ("settled", "drift", "prediction_shift", "prediction_share", "interval_shift", "interval_share")


def convergence(found: Diagnostics, more: dict[str, np.ndarray]) -> pd.DataFrame:
    """R-hat and effective draws: first of `more`, traces as (chains, draws), and then the model's own."""
    lines = [mixing(trace[..., None]).assign(quantity=name) for name, trace in more.items()]
    return pd.concat([*lines, found.table], ignore_index=True)[list(found.table)]


def caution(found: Diagnostics, table: pd.DataFrame) -> str:
    """The one sentence that both the section and the answer give, or none if the chains agree."""
    if found.settled is False:
        return f"The burn-in is not over: {found.burn_in_answer.removeprefix('No: ')}"
    apart = table.iloc[:-1].loc[lambda t: t["r_hat"] > _FAIR_R_HAT]  # the last is the worst of many rows
    if apart.empty or found.prediction_share is None:
        return ""
    name, r_hat = apart.loc[apart["r_hat"].idxmax(), ["quantity", "r_hat"]]
    return (
        f"The chains have not converged to one answer (R-hat is {r_hat:.2f} for "
        f"{'a typical row' if 'median' in name else name}). With them pooled, another seed would move a "
        f"row's estimate by about {found.prediction_share:.0%} of its interval's width."
    )


def _choices(model: Any) -> str:
    return (
        f"{'For this table, auto=True chose' if vars(model).get('auto') else 'The model has'} "
        f"{number(model.n_trees_)} trees with beta={model.beta_:g}, and a burn-in of {number(model.n_burn_)} "
        f"sweeps."
    )


def show_chains(report: Report, model: Any, level: float, title: str, more: dict[str, np.ndarray]) -> None:
    """`title` is that of the model's own trace. `more` are other traces, as (chains, draws)."""
    found = model.diagnostics(level=level)
    table, is_unsettled = convergence(found, more), found.settled is False
    report.note(_choices(model))
    # A notebook that is given n_burn turns auto off, which would undo the remedy.
    keep = " Set auto=True beside it, to keep the other choices." * bool(
        is_unsettled and vars(model).get("auto")
    )
    report.note(f"Is the burn-in over? {found.burn_in_answer}{keep}", warning=is_unsettled)
    report.note(f"How far would another seed move it? {found.seed_answer}")
    traces = more | {found.trace_name: found.trace}
    for name, trace in traces.items():
        report.chart(
            charts.traces(trace, name.capitalize() if name in more else title, model.n_draws),
            "Settled chains show no trend; if they agree, they overlap.",
        )
        chains = [{"chain": chain, "draws": draws} for chain, draws in enumerate(trace, 1)]
        report.record(name.replace(" ", "_"), chains)
    if said := caution(found, table) * (not is_unsettled):
        report.note(f"{said} This is usual on a large table, where each chain keeps to its own trees.")
    names = {"r_hat": "R-hat", "ess_bulk": "effective draws, bulk", "ess_tail": "effective draws, tails"}
    report.table(
        table.rename(columns=names),
        "From ArviZ. R-hat is near 1 when the chains agree, and takes two chains or more.",
        dict.fromkeys(names.values(), ",.0f") | {"R-hat": ".3f"},
    )
    report.record("convergence", table, keys=["quantity"])
    settings = {name: getattr(model, f"{name}_") for name in ("n_trees", "beta", "n_warm", "n_burn")}
    line = (
        {name: getattr(found, name) for name in _FIGURES}
        | settings
        | {"caution": caution(found, table) + keep}
    )
    report.record("diagnostics", [{"model": type(model).__name__} | line], keys=["model"])


def recorded_caution(report: Report) -> str:
    """What `show_chains` found, if it has been run."""
    lines = report.results.tables.get("diagnostics", {}).get("rows")
    return lines[0]["caution"] if lines else ""
