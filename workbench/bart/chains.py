"""Runs a model's chains on threads, within the memory there is, with a progress bar and a prompt Ctrl-C."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forest_kernels.cores import available_memory
from workbench.bart.burn_in import BurnIn, Gauge, movement
from workbench.bart.fit import Fit, Record
from workbench.bart.models import Data, Model
from workbench.bart.models.protocol import SIGMA
from workbench.bart.posterior import assemble
from workbench.bart.sampler import Sampler
from workbench.frontend import progress_bar

_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BETWEEN_LOOKS = 0.1
_NEGLIGIBLE_BYTES = 100e6
_LEAST_RESHAPES = 100  # of each tree, in the kept draws
_MANY_ROWS = 30_000  # past which few proposals are accepted, so that shapes stay few and mix slowly
_TRACE_POINTS = 20  # in the kept draws, of figures that take a pass over the rows


@dataclass(frozen=True)
class Settings:
    """How long the chains run, and on what."""

    burn_in: BurnIn
    n_draws: int
    n_chains: int
    n_threads: int
    progress: bool = False


class Run:
    """One chain. The caller's thread reads its count of sweeps, and tells it when to give up."""

    def __init__(self, model: Model, data: Data, settings: Settings, rng: np.random.Generator) -> None:
        n_burn = settings.burn_in.n_warm + settings.burn_in.least
        self._data = replace(data, n_burn=n_burn, samplers=[])
        self._model, self._settings, self._rng, self._is_stopped = model, settings, rng, False
        self.n_done, self.n_planned = 0, n_burn + settings.n_draws

    def __call__(self, n_threads: int) -> None:
        burn_in, chain = self._settings.burn_in, self._model.begin(self._data, self._rng)
        for sampler in self._data.samplers:
            sampler.set_threads(n_threads)
        gauge = Gauge(chain)
        while not burn_in.is_over(self.n_done, gauge):
            self.n_planned += self.n_done >= self._data.n_burn
            self._sweep(chain)
        self.n_burn, burnt = self.n_done - burn_in.n_warm, chain.forest.moves()
        gauge.trace, gauge.answers = [], []  # from here on, of the kept draws
        self.kept = self._draw(chain, gauge)
        self._data.samplers.clear()
        self.moves = {move: np.subtract(now, burnt[move]) for move, now in chain.forest.moves().items()}
        self.trace_name, self.at_start = gauge.name, gauge.at_start
        self.trace, self.answers = gauge.trace, gauge.answers
        self.explained = chain.likelihood.explained_variance()

    def _draw(self, chain: Model, gauge: Gauge) -> dict[str, Any]:
        """What the model keeps: an array of draws for a value, and a record for each output of a forest."""
        n_draws, values, forests = self._settings.n_draws, defaultdict(list), {}
        for sampler in self._data.samplers:
            if sampler.local_moves:  # or nearly every kept tree would have a shape of its own to store
                most = 2 if self._data.X.n_rows > _MANY_ROWS else 4
                sampler.reshape_every = int(np.clip(n_draws // _LEAST_RESHAPES, 1, most))
        every = max(n_draws // _TRACE_POINTS, 1)
        if chain.needs_no_steps:  # so many sweeps can run in one call
            for count in np.diff([*range(0, n_draws, every), n_draws]).tolist():
                chain.forest.step(count, keep=True)
                self.n_done += count
                gauge.read()
            grid, record = chain.forest.record()
            return {"f": [(grid, record)], "sigma": record.trees.sigma}
        for draw in range(n_draws):
            self._sweep(chain)
            if draw % every == 0:
                gauge.read()
            for name, item in ({"f": chain.forest} | chain.keep()).items():
                outputs = item if isinstance(item, list) else [item]
                if isinstance(outputs[0], Sampler):
                    forests[name] = outputs
                    for sampler in outputs:
                        sampler.keep()
                else:
                    values[name].append(np.array(item, np.float64))
        records = {name: [sampler.record() for sampler in outputs] for name, outputs in forests.items()}
        return records | {name: np.array(draws) for name, draws in values.items()}

    def _sweep(self, chain: Model) -> None:
        if self._is_stopped:
            raise CancelledError
        chain.sweep()
        self.n_done += 1

    def stop(self) -> None:
        self._is_stopped = True
        for sampler in tuple(self._data.samplers):
            sampler.stop()


def sample(problems: Sequence[tuple[Model, Data]], settings: Settings, rng: np.random.Generator) -> list[Fit]:
    """A Fit for each. All their chains share the threads, and each has a random stream of its own."""
    runs = [[Run(*problem, settings, own) for own in rng.spawn(settings.n_chains)] for problem in problems]
    at_once = min(settings.n_threads, len(problems) * settings.n_chains)
    n_kept = settings.n_chains * settings.n_draws
    for model, data in problems:
        n_trees, n_values = model.draw_size(data.prior["n_trees"])
        at_once = min(at_once, chains_that_fit(data.X.n_rows, len(data.X.columns), n_trees, n_kept, n_values))
    _run_all([run for own in runs for run in own], at_once, settings)
    return [_collect(*problem, settings, own) for problem, own in zip(problems, runs, strict=True)]


def _run_all(runs: Sequence[Run], at_once: int, settings: Settings) -> None:
    pool = ThreadPoolExecutor(at_once)

    def is_running(seconds: float) -> bool:
        done, waiting = wait(futures, seconds, FIRST_EXCEPTION)
        for future in done:
            future.result()
        return bool(waiting)

    try:
        futures = [pool.submit(run, settings.n_threads // at_once) for run in runs]
        if is_running(_SECONDS_BEFORE_BAR):
            total, n_done = sum(run.n_planned for run in runs), sum(run.n_done for run in runs)
            is_hidden = not settings.progress
            with progress_bar(total=total, initial=n_done, unit="sweep", disable=is_hidden) as bar:
                while is_running(_SECONDS_BETWEEN_LOOKS):
                    bar.total = sum(run.n_planned for run in runs)
                    bar.update(sum(run.n_done for run in runs) - bar.n)
    finally:
        for run in runs:
            run.stop()
        pool.shutdown(cancel_futures=True)


def _collect(model: Model, data: Data, settings: Settings, runs: Sequence[Run]) -> Fit:
    """A Forest or an array for each name that the model keeps, chain after chain."""
    first = runs[0]
    kept: dict[str, Any] = {}
    for name, item in first.kept.items():
        if isinstance(item, np.ndarray):
            kept[name] = np.concatenate([run.kept[name] for run in runs])
        else:
            outputs = [[run.kept[name][output][1] for run in runs] for output in range(len(item))]
            kept[name] = assemble(item[0][0], outputs)
    kept = model.finish(kept)
    trace = np.array([run.trace for run in runs])
    record = Record(
        moves={move: np.sum([run.moves[move] for run in runs], 0).tolist() for move in first.moves},
        n_burn=max(run.n_burn for run in runs),
        n_warm=settings.burn_in.n_warm,
        beta=float(data.prior.get("beta", 2)),
        trace=first.trace_name,
        at_start=first.at_start,
        explained=None if first.explained is None else sum(run.explained or 0 for run in runs) / len(runs),
        movement=movement(np.array([run.answers for run in runs]), first.trace_name, trace),
    )
    if first.trace_name == SIGMA:  # every draw of it, in the user's units
        trace = kept["sigma"].reshape(len(runs), -1)
    return Fit(model, kept, len(runs), record, trace)


def chains_that_fit(n_rows: int, n_features: int, n_trees: int, n_kept: int, n_values: int = 0) -> int:
    """How many chains memory allows at once, beside the bins and `n_kept` draws in all. Refuses if none."""
    running = n_rows * (5 * n_trees / 8 + 112)  # a bit for each row and leaf, and the residual's arrays
    draw = 300 * n_trees + 32 * n_values  # a kept number is copied as the chains are joined and finished
    shared = n_rows * (5 * n_features + 48) + draw * n_kept  # bins, and a float32 for each cell's slope
    if shared + running < _NEGLIGIBLE_BYTES:
        return 1024
    available = available_memory()
    if shared + running > available:
        raise MemoryError(
            f"This fit needs about {(shared + running) / 1e9:,.1f} GB and {available / 1e9:,.1f} GB is free. "
            "Use fewer rows, trees, groups, draws or chains."
        )
    return int((available - shared) // running)
