"""One figure for how badly a running chain fits, and whether that figure is still moving."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.bart.models import Causal, Draws, Grouped, Hazard, Model, Normal
from workbench.bart.sampler import Sampler

SIGMA, LOG_LOSS, RESIDUAL = NAMES = ("sigma", "log loss", "residual")
TOLERANCE = 0.01  # of sigma, or in log loss: either changes a typical row's likelihood by 1%
_ROWS = 4000  # that a log loss is taken on
_FALSE_ALARMS = 0.001


class Gauge:
    """Reads a chain's sigma; or else its log loss; or, of a model that has none, its trees' residual."""

    def __init__(self, chain: Model) -> None:
        while isinstance(chain, Grouped | Causal | Hazard):  # these only change the mean
            chain = chain.inner
        self._chain, n_rows = chain, len(chain.y)
        self.name = SIGMA if isinstance(chain, Normal) else LOG_LOSS
        if self.name == LOG_LOSS:
            self._rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _ROWS), replace=False)
            try:
                self.read()
            except Exception:  # a user's likelihood may be absent, or may need the finished draws
                self.name = RESIDUAL

    def read(self) -> float:
        chain = self._chain
        if self.name == SIGMA:
            return float(chain.keep()["sigma"])
        if self.name == RESIDUAL:
            squares = (chain.forest.response - chain.forest.fitted()) ** 2
            return float(
                np.sqrt(np.mean(squares * (1 if chain.forest.weights is None else chain.forest.weights)))
            )
        weights = chain.data.weights
        known: dict[str, Any] = {name: item[self._rows] for name, item in chain.data.more.items()}
        for name, item in chain.keep().items():
            if isinstance(item, Sampler):
                known[name] = item.fitted()[None, self._rows]
            elif name != "f":
                known[name] = np.atleast_1d(item)[None]
        known["f"] = chain.score()[..., None, self._rows]
        if weights is not None:
            known["sample_weight"] = weights[self._rows] / weights[self._rows].mean()
        draws = Draws(chain, np.empty(0), known, lambda name, _: known[name])
        with np.errstate(all="ignore"):
            return -float(chain.log_likelihood(draws, chain.y[self._rows]).mean())

    def explained(self) -> float | None:
        """The share of y's variance that the current draw explains, if y is a number with noise added."""
        y, weights = self._chain.y, self._chain.data.weights
        if self.name != SIGMA or not np.ptp(y):
            return None
        misses = (y - fit for fit in (self._chain.score(), np.average(y, weights=weights)))
        left, whole = (np.average(miss**2, weights=weights) for miss in misses)
        return float(1 - left / whole)


@dataclass(frozen=True)
class Drift:
    """The change along a straight line through a trace, and the most that chance would explain."""

    change: float
    chance: float

    @property
    def is_clear(self) -> bool:
        return abs(self.change) > max(TOLERANCE, self.chance)


def drift(name: str, trace: np.ndarray) -> Drift | None:
    """Of (chains, points), in logs unless it is a log loss. None if the trace is too short to tell."""
    n_chains, n_points = trace.shape
    n_batches = 5 if n_chains > 2 else 8  # long batches, whose means are nearly independent
    if n_points < 2 * n_batches or not np.isfinite(trace).all():
        return None
    levels = trace if name == LOG_LOSS else np.log(trace.clip(min=1e-300))
    means = np.array([batch.mean(axis=1) for batch in np.array_split(levels, n_batches, axis=1)])
    means -= means.mean(axis=0)
    times = (np.arange(n_batches) - (n_batches - 1) / 2) / n_batches
    slopes = times @ means / (times @ times)
    freedom = n_chains * (n_batches - 2)
    variance = ((means - np.outer(times, slopes)) ** 2).sum() / freedom / (times @ times) / n_chains
    return Drift(
        float(slopes.mean()), float(special.stdtrit(freedom, 1 - _FALSE_ALARMS / 2) * np.sqrt(variance))
    )
