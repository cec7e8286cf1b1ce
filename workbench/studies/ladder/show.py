"""The parts of a ladder's report."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.charts import interval_chart
from workbench.reports import Report
from workbench.studies import wording
from workbench.studies.ladder.ladders import FASTER, SAME, SLOWER
from workbench.studies.ladder.measuring import PRODUCTION, Climb
from workbench.timing import Estimate
from workbench.timing.noise import FEW
from workbench.workloads import score_draws

CLEAR = 1.1  # a smaller gain or loss counts as none
LONG_RUN = 10  # seconds: one undisturbed run so long has averaged its own noise
UNCLEAR = "too noisy to say"


def headline(run: Climb) -> str:
    results, first, last = run.results, run.rungs[0], run.rungs[-1]
    sentences = []
    if gain := results.finding(last, first).value:
        projected = " (projected from a shorter run)" * (run.sweeps[first] < run.sweeps[PRODUCTION])
        sentences.append(
            f"{_problem(run)}, the {len(run.rungs) - 1} "
            f"changes together make the sampler {wording.times(gain)} as fast as the naive one{projected}. "
            f"{_published_gain(run)}"
        )
    steps = _steps(run)
    if judged := [step for step in steps if step["holds"] is not None]:
        best = max(judged, key=lambda step: step["gain"])
        if best["direction"] == FASTER:
            sentences.append(
                f'The largest clear gain is from "{best["name"].partition(". ")[2]}": '
                f"{wording.times(best['gain'])} over the sampler before it."
            )
        noisy = f"; {len(steps) - len(judged)} more are {UNCLEAR}" * (len(judged) < len(steps))
        holding = sum(step["holds"] for step in judged)
        sentences.append(f"{holding} of {len(judged)} changes have the effect that was published{noisy}.")
    peer = results.fastest(run.peers)
    rivals = {last: "the sampler with every change"}
    rivals |= {peer: f"{peer} (the fastest peer, timed once)"} if peer else {}
    gains = {words: results.finding(PRODUCTION, name).value for name, words in rivals.items()}
    if said := [f"{wording.times(gain)} as fast as {words}" for words, gain in gains.items() if gain]:
        sentences.append(f"The workbench's production kernel is {', and '.join(said)}.")
    for name in run.contenders:
        if gain := results.finding(name, last).value:
            sentences.append(f"{name} is {wording.times(gain)} as fast as {rivals[last]}.")
    # A peer's one run is told in its own sentence.
    timed = [found for found in results.values() if found.wall]
    doubts = [found.doubt for found in timed if not (found.name in run.peers and found.doubt == FEW)]
    return wording.headline(sentences, doubts) or "Nothing could be timed."


def _problem(run: Climb) -> str:
    rows, features = run.problem.X.shape
    return f"On {rows:,} x {features} ({run.data}) with {run.size.n_trees} trees"


def _published_gain(run: Climb) -> str:
    first, last = (run.ladder.published_seconds[name] for name in ("Rung 1", "Rung 13"))
    return (
        f"The study states {run.ladder.published_gain}x; its stated times, {first / 60:g} min and {last} s, "
        f"give {first / last:.0f}x."
    )


def answer(report: Report, run: Climb) -> None:
    results, first, last = run.results, run.rungs[0], run.rungs[-1]
    report.answer(
        headline(run),
        ladder_gain=results.speedup(last, first).value,
        production_over_last_rung=results.speedup(PRODUCTION, last).value,
        production_over_fastest_peer=results.speedup(PRODUCTION, results.fastest(run.peers)).value,
        production_seconds=results[PRODUCTION].seconds.value,
    )
    for outcome in results.values():
        if not outcome.wall:
            report.note(f"{outcome.name}: {outcome.status}. {outcome.note}", outcome.status != "absent")
    if skipped := [name for name in run.ladder.peers if name not in run.peers]:
        report.note(f"Peers left out of this run: {', '.join(skipped)}. The peers parameter adds them.")


def record(report: Report, run: Climb) -> None:
    """The values that open parameters took, and the versions of the peers from R."""
    sizes = {name: getattr(run.size, name) for name in ("n_trees", "n_burn", "n_draws", "repeats")}
    sizes |= {"rows": run.size.rows, "features": run.problem.X.shape[1]}
    sizes |= {"threads": run.settings.threads} if "threads" in report.results.parameters else {}
    peers = [name for name in run.ladder.peers if name in run.peers]
    report.resolved(**sizes, peers=peers)
    report.used(r_packages=[name for name in peers if name in ("dbarts", "BART")])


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
    runs = f"Median of {run.size.repeats}" if run.size.repeats > 1 else "One run"
    runs += " and its 95% interval" * bool(table["seconds_low"].notna().any())
    report.chart(
        interval_chart(table, "seconds", "label", title=f"{title} (log scale)", color="kind", log=True),
        f"{_problem(run)}. {runs}, binning included; a peer runs once. A slow rung runs only the share of "
        "the sweeps beside it: its time is projected, but its RMSE is that of the short run.",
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
    report.table(
        rows,
        f"A step is faster or slower if it is beyond {CLEAR}x and its interval leaves out 1. With too few "
        f"rounds for an interval, it is judged only if each run took {LONG_RUN} s or more.",
    )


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
                "Here, time over rung 13's": run.results.finding(run.rungs[-1], here).value,
            }
        )
    report.table(rows, f"Quoted: 50,000 x 50 and 200 trees, on an M1 Max. {_published_gain(run)}")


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
        is_long = all(_seconds_run(run, rung) >= LONG_RUN for rung in (name, before))
        direction = _direction(gain, is_long and run.results.doubt(name, before) == FEW)
        holds = direction == quoted.direction if direction in (FASTER, SAME, SLOWER) else None
        steps.append(
            {"name": name, "gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
            | {"direction": direction, "published": quoted.quoted, "holds": holds}
        )
    return steps


def _seconds_run(run: Climb, name: str) -> float:
    return (run.results[name].seconds.value or 0) * run.sweeps[name] / run.sweeps[PRODUCTION]


def _direction(gain: Estimate, needs_no_interval: bool) -> str:
    if gain.value is None:
        return "not measured"
    if gain.low is None and not needs_no_interval:
        return UNCLEAR
    low, high = gain.low or gain.value, gain.high or gain.value
    if 1 / CLEAR <= gain.value <= CLEAR:
        return SAME if low > CLEAR**-2 and high < CLEAR**2 else UNCLEAR
    return UNCLEAR if low <= 1 <= high else FASTER if gain.value > 1 else SLOWER


def _kind(run: Climb, name: str) -> str:
    kinds = {"rung": run.rungs, "production": [PRODUCTION], "contender": run.contenders, "peer": run.peers}
    return next(kind for kind, names in kinds.items() if name in names)


def _label(run: Climb, name: str) -> str:
    full = run.size.n_burn + run.size.n_draws
    return name if run.sweeps[name] == full else f"{name} ({run.sweeps[name]}/{full})"
