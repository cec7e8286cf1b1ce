"""What `auto=True` chooses. It goes by counts of sweeps and never by the clock, so a seed repeats it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.bart.models import Data
from workbench.bart.sampler import MAX_TREES
from workbench.bart.traces import TOLERANCE, Gauge, drift

TRIAL_ROWS, TRIAL_SWEEPS = 2000, 200  # a smaller table has no trial
READ_EVERY = 5
_STILL_FALLING = 0.01
_STRAINED_LEAVES = 2.8  # a tree has 2.5 under the default prior
_DEEPER = 8  # what beta is divided by
_STRETCH = 50  # sweeps between two decisions


class Trial(NamedTuple):
    name: str
    trace: np.ndarray
    n_leaves: float  # of the average tree at the end


def longest_burn(n_burn: int) -> int:
    return max(2 * n_burn, 1000)


def with_burn(data: Data, n_burn: int, **prior: float) -> Data:
    """With this least burn-in after the warm start, and these keywords for the main Sampler."""
    settings = data.prior | prior
    n_warm = int(settings.get("n_warm", 0))
    if "sparse_from" in settings:
        settings["sparse_from"] = n_warm + n_burn // 2
    return replace(data, prior=settings, n_burn=n_warm + n_burn)


def for_trial(data: Data) -> Data:
    """The trial ends half-way through this burn-in, before a variance forest would start to move sigma."""
    return with_burn(data, 2 * TRIAL_SWEEPS, n_warm=0)


def after_trial(data: Data, n_burn: int, trial: Trial) -> Data:
    """Trees that have outgrown their prior, and are still finding structure, are too few and too small.

    They get no warm start: under so deep a prior it grows splits on noise, which the chain is slow to prune.
    """
    found = drift(trial.name, trial.trace[None, len(trial.trace) // 2 :])
    is_falling = found is not None and -found.change > max(_STILL_FALLING, found.chance / 2)
    if not is_falling or trial.n_leaves < _STRAINED_LEAVES:
        return with_burn(data, max(n_burn - TRIAL_SWEEPS, min(n_burn, TRIAL_SWEEPS)))  # to pay for the trial
    beta = data.prior["beta"] / (2 if data.prior.get("n_warm") else _DEEPER)
    return with_burn(data, n_burn, n_trees=min(2 * data.prior["n_trees"], MAX_TREES), beta=beta)


def burn_in(sweep: Callable[[], None], gauge: Gauge, least: int, most: int, n_draws: int) -> np.ndarray:
    """Sweep until the trace is unlikely to move during the draws. It comes back, read every few sweeps."""
    trace: list[float] = []
    for done in range(1, most + 1):
        sweep()
        if done % READ_EVERY == 0:
            trace.append(gauge.read())
        if done >= least and (done - least) % _STRETCH == 0 and _has_levelled(gauge.name, trace, n_draws):
            break
    return np.array(trace)


def _has_levelled(name: str, trace: list[float], n_draws: int) -> bool:
    """A trace falls by about as much in each doubling of the sweeps, so the last one foretells the draws."""
    found = drift(name, np.array([trace[len(trace) // 2 :]]))
    if found is None:
        return False
    doublings = np.log2(1 + n_draws / (READ_EVERY * len(trace)))
    return bool(abs(found.change) * doublings < 0.7 * TOLERANCE or abs(found.change) < found.chance / 3)
