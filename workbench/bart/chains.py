"""Runs a model's chains on threads, within the memory there is, with a progress bar and a prompt Ctrl-C."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from forest_kernels.cores import available_memory, count_threads
from workbench.bart import tuning
from workbench.bart.models import Data, Model
from workbench.bart.posterior import assemble
from workbench.bart.sampler import Sampler
from workbench.bart.traces import SIGMA, Gauge
from workbench.frontend import progress_bar

Result = TypeVar("Result")
_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BETWEEN_LOOKS = 0.1
_NEGLIGIBLE_BYTES = 50e6
_TRACE_POINTS = 50  # in the kept draws, of a figure that takes a pass over the rows


class Watch:
    """A running chain's link to the caller: it counts sweeps, and is told when to give up."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads, self.n_done, self.is_stopped = n_threads, 0, False
        self.n_extra = 0  # sweeps that a longer burn-in has added
        self.samplers: list[Sampler] = []

    def begin(self, model: Model, data: Data, rng: np.random.Generator) -> Model:
        chain = model.begin(replace(data, samplers=self.samplers), rng)
        for sampler in self.samplers:
            sampler.set_threads(self.n_threads)
        return chain

    def sweep(self, chain: Model) -> None:
        if self.is_stopped:
            raise CancelledError
        chain.sweep()
        self.n_done += 1

    def stop(self) -> None:
        self.is_stopped = True
        for sampler in tuple(self.samplers):
            sampler.stop()


@dataclass(frozen=True)
class Run:
    """What one chain gave."""

    kept: dict[str, Any]  # what the model keeps, with a record for each output of a forest
    moves: dict[str, np.ndarray]  # after the burn-in
    n_burn: int  # with any warm start
    trace_name: str
    trace: list[float]  # over the kept draws; empty for sigma, which the model keeps
    at_start: float  # the same figure before the first sweep
    explained: float | None


def run_trial(model: Model, data: Data, rng: np.random.Generator, watch: Watch) -> tuning.Trial:
    chain = watch.begin(model, tuning.for_trial(data), rng)
    gauge = Gauge(chain)
    trace = tuning.burn_in(partial(watch.sweep, chain), gauge, tuning.TRIAL_SWEEPS, tuning.TRIAL_SWEEPS, 0)
    chain.forest.keep()
    draw = chain.forest.record()[1]
    return tuning.Trial(gauge.name, trace, float((draw.shape_sizes[draw.tree_shape].mean() + 1) / 2))


def run_chain(
    model: Model, data: Data, most_burn: int, n_draws: int, rng: np.random.Generator, watch: Watch
) -> Run:
    """The burn-in goes on past `data.n_burn` while the trace moves, up to `most_burn`."""
    chain = watch.begin(model, data, rng)
    gauge = Gauge(chain)
    at_start = gauge.read()

    def burn() -> None:
        watch.n_extra += watch.n_done >= data.n_burn
        watch.sweep(chain)

    if most_burn > data.n_burn:
        tuning.burn_in(burn, gauge, data.n_burn, most_burn, n_draws)
    while watch.n_done < data.n_burn:
        burn()
    n_burn, burnt, values, trace = watch.n_done, chain.forest.moves(), defaultdict(list), []
    for draw in range(n_draws):
        watch.sweep(chain)
        if gauge.name != SIGMA and draw % max(n_draws // _TRACE_POINTS, 1) == 0:
            trace.append(gauge.read())
        forests = {}
        for name, item in ({"f": chain.forest} | chain.keep()).items():
            outputs = item if isinstance(item, list) else [item]
            if isinstance(outputs[0], Sampler):
                forests[name] = outputs
                for sampler in outputs:
                    sampler.keep()
            else:
                values[name].append(np.array(item, np.float64))
    watch.samplers.clear()
    records = {name: [sampler.record() for sampler in outputs] for name, outputs in forests.items()}
    moves = {move: np.subtract(counts, burnt[move]) for move, counts in chain.forest.moves().items()}
    kept = records | {name: np.array(draws) for name, draws in values.items()}
    return Run(kept, moves, n_burn, gauge.name, trace, at_start, gauge.explained())


def join(chains: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A Forest or an array for each name, chain after chain."""
    kept: dict[str, Any] = {}
    for name, first in chains[0].items():
        if isinstance(first, np.ndarray):
            kept[name] = np.concatenate([chain[name] for chain in chains])
        else:
            outputs = [[chain[name][output][1] for chain in chains] for output in range(len(first))]
            kept[name] = assemble(first[0][0], outputs)
    return kept


def run_chains(
    chains: Sequence[Callable[[Watch], Result]],
    *,
    n_sweeps: int,
    at_once: int,
    n_jobs: int | None,
    progress: bool,
) -> list[Result]:
    """The result of each chain, of which no more than `at_once` run together."""
    n_threads = count_threads(n_jobs)
    at_once = min(at_once, n_threads, len(chains))
    watches = [Watch(n_threads // at_once) for _ in chains]
    pool = ThreadPoolExecutor(at_once)
    try:
        futures = [pool.submit(chain, watch) for chain, watch in zip(chains, watches, strict=True)]

        def is_running(seconds: float) -> bool:
            done, waiting = wait(futures, seconds, FIRST_EXCEPTION)
            for future in done:
                future.result()
            return bool(waiting)

        if is_running(_SECONDS_BEFORE_BAR):
            total, n_done = n_sweeps * len(chains), sum(watch.n_done for watch in watches)
            with progress_bar(total=total, initial=n_done, unit="sweep", disable=not progress) as bar:
                while is_running(_SECONDS_BETWEEN_LOOKS):
                    bar.total = total + sum(watch.n_extra for watch in watches)
                    bar.update(sum(watch.n_done for watch in watches) - bar.n)
        return [future.result() for future in futures]
    finally:
        for watch in watches:
            watch.stop()
        pool.shutdown(cancel_futures=True)


def chains_that_fit(n_rows: int, n_features: int, n_trees: int, n_kept: int) -> int:
    """How many chains memory allows at once, beside the bins and `n_kept` draws in all. Refuses if none."""
    running = n_rows * (4 * n_trees / 8 + 80)  # a bit for each row and leaf, and the residual's arrays
    shared = n_rows * (n_features + 48) + 300 * n_trees * n_kept
    if shared + running < _NEGLIGIBLE_BYTES:
        return 1024
    available = available_memory()
    if shared + running > available:
        raise MemoryError(
            f"This fit needs about {(shared + running) / 1e9:,.1f} GB and {available / 1e9:,.1f} GB is free. "
            "Use fewer rows, trees, draws or chains."
        )
    return int((available - shared) // running)
