"""Measures a ladder: its rungs, the production kernel, the peers and any contenders, in one comparison."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from forest_kernels.cores import count_threads
from workbench import bart
from workbench.cache import digest
from workbench.peers.contenders import load_contenders
from workbench.proofs import CASES
from workbench.proofs.checks import TreeSampler
from workbench.reports.parameters import check_choice
from workbench.studies.ladder.ladders import BART, XBART, Ladder, Size
from workbench.timing import Comparison, Entry, Outcome, WrongAnswer, measure, run_fresh
from workbench.workloads import Fit, Problem, Settings, load_table, sampler_entry, simulate
from workbench.workloads.problems import TRUTHS, Sampler
from workbench.workloads.samplers import estimator_sampler

PRODUCTION = "Production kernel"
TEST_ROWS = 2000
FEWEST_ROWS = 25


@dataclass(frozen=True)
class Climb:
    ladder: Ladder
    size: Size
    settings: Settings
    problem: Problem
    data: str  # its name
    simulated: bool
    rungs: list[str]
    peers: list[str]
    contenders: list[str]
    sweeps: dict[str, int]  # that each entry really ran
    results: Comparison
    sha256: str | None = None  # of the table's file

    @property
    def data_hash(self) -> str:
        return self.sha256 or _digest(self.problem)


def climb(
    ladder: Ladder,
    scale: str,
    *,
    data: str = "sine",
    target: str | None = None,
    threads: int | None = 1,
    seed: int = 1,
    peers: Iterable[str] | None = None,
    contenders: Iterable[str] = (),
    resume: bool = False,
    **sizes: int | None,
) -> Climb:
    """`sizes` replace the scale's rows, features, n_trees, n_burn, n_draws or repeats, unless None."""
    given: dict[str, Any] = {name: value for name, value in sizes.items() if value is not None}
    for name, value in given.items():
        if value < (least := {"rows": FEWEST_ROWS, "n_burn": 0}.get(name, 1)):
            raise ValueError(f"{name} must be at least {least}, not {value}")
    size = replace(ladder.sizes[scale], **given)
    peers = list(peers if peers is not None else ladder.peers if size.peers is None else size.peers)
    for peer in peers:
        check_choice("peers", peer, ladder.peers)
    outsiders = load_contenders(contenders, needs="sampler")
    settings = Settings(size.n_trees, size.n_burn, size.n_draws, seed, count_threads(threads))
    name, problem, sha256 = _problem(data, target, size, seed)

    # A sampler that does much worse than predicting the mean is broken, whatever the data.
    worst = 2 * float(np.sqrt(np.mean((problem.f_test - problem.y.mean()) ** 2) + problem.y.var()))
    here: dict[str, Any] = {"repeats": size.repeats, "worst_rmse": worst}
    entries, sweeps = [], {}
    for_memory: dict[str, tuple[Sampler, Settings]] = {}
    for number, rung in enumerate(ladder.rungs, 1):
        label, short = f"{number}. {rung.title}", _shortened(settings, size, number)
        sampler = partial(_run_rung, ladder.name, number, size.n_burn + size.n_draws)
        entry = sampler_entry(label, sampler, problem, short, fresh=False, **here)
        entries.append(_proved(entry, rung.trees, ladder, size))
        sweeps[label] = short.n_burn + short.n_draws
        for_memory[label] = (sampler, replace(settings, n_burn=0, n_draws=1))
    production = partial(estimator_sampler, getattr(bart, ladder.estimator))
    entries.append(sampler_entry(PRODUCTION, production, problem, settings, fresh=False, **here))
    for_memory[PRODUCTION] = (production, settings)
    for outsider in outsiders:
        entry = outsider.sampler_entry(problem, settings, **here)
        trees, prior = (getattr(outsider.module, name, None) for name in ("trees", "split_prior"))
        entries.append(_proved(entry, trees, ladder, size, prior) if trees else entry)
        for_memory[outsider.name] = (outsider.sample, replace(settings, n_burn=0, n_draws=1))
    rivals = _peer_entries(ladder, peers, problem, settings, timeout=size.peer_timeout, worst_rmse=worst)

    key = (ladder.name, size, settings, _digest(problem), [outsider.version for outsider in outsiders])
    timing: dict[str, Any] = {"threads": settings.threads, "seed": seed, "resume": key if resume else None}
    results = measure(entries + rivals, None, **timing)
    for label, (run, asked) in for_memory.items() if size.memory else ():
        _add_memory(results[label], run, problem, asked)
    rungs, names = list(sweeps), [outsider.name for outsider in outsiders]
    peers = [entry.name for entry in rivals]
    sweeps = dict.fromkeys(results, size.n_burn + size.n_draws) | sweeps
    return Climb(
        ladder, size, settings, problem, name, data in TRUTHS, rungs, peers, names, sweeps, results, sha256
    )


def _digest(problem: Problem) -> str:
    return digest(*(array.tobytes() for array in problem))


def _problem(data: str, target: str | None, size: Size, seed: int) -> tuple[str, Problem, str | None]:
    if data in TRUTHS:
        return data, simulate(data, size.rows, size.features, min(size.rows, TEST_ROWS), seed), None
    table = load_table(data, target, max_rows=size.rows + min(size.rows // 4, TEST_ROWS))
    if table.n_classes or np.ptp(table.y) == 0:
        raise ValueError(
            f"target: the ladders need a response that is a number and varies; {table.name}'s is not"
        )
    if len(table.y) < FEWEST_ROWS or np.isinf(table.X).any():
        raise ValueError(f"data: {table.name} needs at least {FEWEST_ROWS} rows, and no infinite values")
    # No rung handles missing values, and every sampler must see the same table.
    medians = np.ma.median(np.ma.masked_invalid(table.X), axis=0).filled(0)
    X = np.where(np.isnan(table.X), medians, table.X).astype(np.float64)
    test, train = np.split(np.random.default_rng(seed).permutation(len(X)), [min(len(X) // 5, TEST_ROWS)])
    return table.name, Problem(X[train], table.y[train], X[test], table.y[test]), table.sha256


def _peer_entries(
    ladder: Ladder, peers: list[str], problem: Problem, settings: Settings, **limits: Any
) -> list[Entry]:
    """Threads can slow a peer down, so it also runs on one."""
    return [
        sampler_entry(
            peer if threads == 1 else f"{peer}, {threads} threads",
            ladder.peers[peer],
            problem,
            replace(settings, threads=threads),
            **limits,
        )
        for peer in peers
        for threads in sorted({1, settings.threads})
    ]


def _shortened(settings: Settings, size: Size, number: int) -> Settings:
    divisor = next((by for last, by in sorted(size.shorten.items()) if number <= last), 1)
    sweeps = max((settings.n_burn + settings.n_draws) // divisor, 1)
    n_burn = min(round(settings.n_burn / divisor), sweeps - 1)
    return replace(settings, n_burn=n_burn, n_draws=sweeps - n_burn)


def _run_rung(ladder: str, number: int, sweeps: int, *given: Any) -> Fit:
    """The rung's fit, with its times projected to `sweeps`. Found by name, so that it can be pickled."""
    fit, settings = (BART if ladder == BART.name else XBART).rungs[number - 1].sampler(*given), given[-1]
    for clock in ("fit_seconds", "cpu_seconds"):
        sweeping = max(fit[clock] - fit["setup_seconds"], 0)
        fit[clock] += sweeping * (sweeps / (settings.n_burn + settings.n_draws) - 1)
    return Fit(**fit)


def _proved(entry: Entry, trees: TreeSampler, ladder: Ladder, size: Size, split_prior: Any = None) -> Entry:
    """The entry, with the ladder's proof added to its check."""
    case = replace(CASES["no limits"], split_prior=split_prior)

    def check(answer: Fit) -> dict[str, Any]:
        proof = ladder.proof(trees, case, draws=size.proof_draws)
        figures = {"proof_distance": proof.distance, "proof_tolerance": proof.tolerance}
        if split_prior:
            figures["own_prior"] = True
        if not proof:
            found = f"distance {proof.distance:.3g}, tolerance {proof.tolerance:.3g}"
            raise WrongAnswer(f"fails the proof: {found}, {proof.impossible} impossible trees", **figures)
        assert entry.check is not None
        return {**(entry.check(answer) or {}), **figures}

    return replace(entry, check=check)


def _add_memory(outcome: Outcome, sampler: Sampler, problem: Problem, settings: Settings) -> None:
    if outcome.wall:
        _, outcome.peak_mb, outcome.baseline_mb = run_fresh(sampler, *problem[:3], settings)
