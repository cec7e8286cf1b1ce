"""The parts of a ladder's report."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.charts import interval_chart
from workbench.reports import Report
from workbench.studies.ladder.ladders import FASTER, SAME, SLOWER
from workbench.studies.ladder.measuring import PRODUCTION, Climb
from workbench.timing import Estimate
from workbench.workloads import score_draws

CLEAR = 1.1  # a smaller gain or loss counts as none
UNCLEAR = "too noisy to say"


def answer(report: Report, run: Climb) -> None:
    results, first, last = run.results, run.rungs[0], run.rungs[-1]
    rows, features = run.problem.X.shape
    ladder, kernel = results.speedup(last, first), results.speedup(PRODUCTION, last)
    sentences = [
        f"On {rows:,} x {features} ({run.data}) with {run.size.n_trees} trees, rung 13 is "
        f"{_times(ladder)} rung 1; the published gain is {run.ladder.published_gain}x."
    ]
    steps = [step for step in _steps(run) if step["gain"]]
    if steps:
        best = max(steps, key=lambda step: step["gain"])
        verdicts = [step["holds"] for step in steps]
        noisy = f" ({verdicts.count(None)} {UNCLEAR})" if None in verdicts else ""
        sentences.append(
            f"The largest step is rung {best['name'].replace('. ', ', ', 1)} ({best['gain']:.3g}x), and "
            f"{verdicts.count(True)} of {len(steps)} steps go the way that was published{noisy}."
        )
    peer = results.fastest(run.peers)
    against_peer = results.speedup(PRODUCTION, peer)
    versus = f", and {_times(against_peer)} {peer}, the fastest peer that ran" if peer else ""
    sentences.append(f"The production kernel is {_times(kernel)} rung 13{versus}.")
    sentences += [f"{name} is {_times(results.speedup(name, last))} rung 13." for name in run.contenders]
    report.answer(
        "\n".join(sentences),
        ladder_gain=ladder.value,
        production_over_last_rung=kernel.value,
        production_over_fastest_peer=against_peer.value,
        production_seconds=results[PRODUCTION].seconds.value,
    )
    for outcome in results.values():
        if not outcome.wall:
            report.note(f"{outcome.name}: {outcome.status}. {outcome.note}", outcome.status != "absent")
    if skipped := [name for name in run.ladder.peers if name not in run.peers]:
        report.note(f"Peers left out of this run: {', '.join(skipped)}. The peers parameter adds them.")


def times(report: Report, run: Climb) -> None:
    records = run.results.to_json(run.rungs[0])
    noisy = run.problem.f_test + np.random.default_rng(0).standard_normal(len(run.problem.f_test))
    for record, outcome in zip(records, run.results.values(), strict=True):
        record |= {"kind": _kind(run, outcome.name), "sweeps_run": run.sweeps[outcome.name]}
        if run.simulated and outcome.wall:
            record["rmse_noisy"] = score_draws(outcome.answer.draws, noisy)["rmse"]
    report.record("timings", records, keys=["name"])

    table = pd.DataFrame([record for record in records if record["wall"]])
    table["label"] = [_label(run, name) for name in table["name"]]
    title = f"Seconds for {run.size.n_burn} + {run.size.n_draws} sweeps"
    runs = f"Median of {run.size.repeats} and its 95% interval" if run.size.repeats > 1 else "One run"
    report.chart(
        interval_chart(table, "seconds", "label", title=f"{title} (log scale)", color="kind", log=True),
        f"{runs}, binning included; a peer runs once. A slow rung runs only the share of the sweeps beside "
        "it: its time is projected, but its RMSE is that of the short run.",
    )
    columns = {
        "label": "Sampler",
        "seconds": "Seconds",
        "cpu_seconds": "CPU",
        "speedup": "Gain",
        "rmse": "RMSE",
        "rmse_noisy": "Noisy",
        "compile_seconds": "Compile",
        "peak_mb": "MB",
    }
    shown = table.reindex(columns=list(columns)).dropna(axis=1, how="all").rename(columns=columns)
    against = (
        "the true function, and Noisy against noisy y, as published" if run.simulated else "held-out rows"
    )
    report.table(
        shown,
        f"{title}, on the wall clock and the CPU. Gain is over rung 1. Test RMSE is against {against}. "
        "Compile is the first short run: imports, and kernels that no earlier rung needed and numba had "
        "not cached. MB is peak memory.",
        formats={"Compile": ".1f", "Noisy": ".3f"},
    )


def steps(report: Report, run: Climb) -> None:
    found = _steps(run)
    report.record("steps", found, keys=["name"])
    chart = interval_chart(
        pd.DataFrame(found),
        "gain",
        "name",
        title="Speed over the rung before (log scale)",
        log=True,
        reference=1,
    )
    report.chart(chart, "Right of the dashed line, the step helped.")
    rows = [
        {
            "Rung": step["name"],
            "Gain here (95% interval)": format(
                Estimate(step["gain"], step["gain_low"], step["gain_high"]), ".2f"
            ),
            "Here": step["direction"],
            "Published (quoted)": step["published"],
            "Holds here": step["holds"],
        }
        for step in found
    ]
    report.table(rows, f"A step is faster or slower if it is beyond {CLEAR}x and its interval leaves out 1.")


def published(report: Report, run: Climb) -> None:
    """Times cannot be compared across machines and sizes, so both sides are put relative to rung 13."""
    ours = {"Rung 1": run.rungs[0], "Rung 13": run.rungs[-1]} | {name: name for name in run.peers}
    quoted, rows = run.ladder.published_seconds, []
    for name in dict.fromkeys([*quoted, *ours, PRODUCTION]):
        here = ours.get(name, PRODUCTION if name == PRODUCTION else None)
        rows.append(
            {
                "Sampler": name,
                "Published seconds": quoted.get(name),
                "Published, time over rung 13's": quoted[name] / quoted["Rung 13"]
                if name in quoted
                else None,
                "Here, time over rung 13's": run.results.speedup(run.rungs[-1], here).value,
            }
        )
    report.table(rows, "Quoted from the study: 50,000 x 50 and 200 trees, on an M1 Max.")


def proofs(report: Report, run: Climb) -> None:
    rows = [
        {
            "Sampler": name,
            "Distance": outcome.figures["proof_distance"],
            "Tolerance": outcome.figures["proof_tolerance"],
            "Passes": "yes" if outcome.wall else "no",
        }
        for name, outcome in run.results.items()
        if "proof_distance" in outcome.figures
    ]
    passed = sum(row["Passes"] == "yes" for row in rows)
    report.note(
        f"{passed} of {len(rows)} samplers pass. The distance is {run.ladder.proof_name}, after "
        f"{run.size.proof_draws:,} draws. Rungs that use random numbers alike draw the same trees, "
        "and so have the same distance.",
        warning=passed < len(rows),
    )
    report.table(rows, "The distance of each", folded=True)
    if others := [name for name in run.contenders if "own_prior" in run.results[name].figures]:
        report.note(
            f"Checked under a tree prior of their own: {', '.join(others)}. They sample another posterior "
            "than the rungs, and a prior that favours small trees saves time."
        )
    if passed < len(rows):
        report.note("A contender with another tree prior must declare it, as split_prior(depth).")
    if unproved := [name for name in run.contenders if "proof_distance" not in run.results[name].figures]:
        report.note(f"Not proved, for want of a function trees(case, seed): {', '.join(unproved)}.", True)


def pieces(report: Report, run: Climb) -> None:
    for name, rung in zip(run.rungs, run.ladder.rungs, strict=True):
        report.code(rung.source(), f"{name}: " + (f"swaps {rung.swapped}" if rung.swapped else "every piece"))


def _steps(run: Climb) -> list[dict[str, Any]]:
    steps = []
    for before, name, quoted in zip(run.rungs, run.rungs[1:], run.ladder.published_steps, strict=False):
        gain = run.results.speedup(name, before)
        direction = _direction(gain)
        holds = direction == quoted.direction if direction in (FASTER, SAME, SLOWER) else None
        steps.append(
            {"name": name, "gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
            | {"direction": direction, "published": quoted.quoted, "holds": holds}
        )
    return steps


def _direction(gain: Estimate) -> str:
    if gain.value is None:
        return "not measured"
    if 1 / CLEAR <= gain.value <= CLEAR:
        return SAME
    if (gain.low or gain.value) <= 1 <= (gain.high or gain.value):
        return UNCLEAR
    return FASTER if gain.value > 1 else SLOWER


def _times(gain: Estimate) -> str:
    return (
        f"{gain.value:,.{0 if gain.value >= 10 else 2}f}x as fast as" if gain.value else "not timed against"
    )


def _kind(run: Climb, name: str) -> str:
    kinds = {"rung": run.rungs, "production": [PRODUCTION], "contender": run.contenders, "peer": run.peers}
    return next(kind for kind, names in kinds.items() if name in names)


def _label(run: Climb, name: str) -> str:
    full = run.size.n_burn + run.size.n_draws
    return name if run.sweeps[name] == full else f"{name} ({run.sweeps[name]}/{full})"
