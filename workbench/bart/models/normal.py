"""A number with noise added: normal or Student's t, of one size or of a size that varies with X."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from workbench.bart import arguments
from workbench.bart.models.noise import HeavyTails, VarianceForest
from workbench.bart.models.protocol import Draws, Model, require_trees, require_values
from workbench.bart.posterior import central_interval
from workbench.forest import Link

_NOISE_POINTS = 2000  # at least this many stand for the noise in an observation's interval


@dataclass
class Normal(Model):
    """The chains see (y - centre) / unit, or that of log y, and weights over `top_weight`."""

    centre: float = 0.0
    unit: float = 1.0
    is_log: bool = False
    top_weight: float = 1.0
    typical_weight: float = 1.0  # of a new row that is given none
    varies: bool = False
    has_t_tails: bool = False

    averages_trees = True

    def start(self) -> None:
        self.forest = self.sampler()
        self.forest.set_weights(self.data.weights)
        self.forest.set_response(self.y - self.offset)
        self.variance = VarianceForest(self.data, self.rng) if self.varies else None
        self.tails = HeavyTails(self.rng) if self.has_t_tails else None

    def step(self) -> None:
        is_due = self.variance is not None and self.variance.is_due()
        if not self.tails and not is_due:
            return
        weights: Any = 1 if self.data.weights is None else self.data.weights
        squares = (self.forest.response - self.forest.fitted()) ** 2 * (weights / self.forest.sigma**2)
        if self.tails:
            trust = self.tails.step(squares * self.variance.precisions if self.variance else squares)
            weights, squares = weights * trust, squares * trust
        if self.variance:
            if is_due:
                self.variance.step(squares)
            weights = weights * self.variance.precisions
        self.forest.set_weights(weights)

    def keep(self) -> dict[str, Any]:
        kept: dict[str, Any] = {"sigma": self.forest.sigma}
        if self.variance:  # only their sum is known, so sigma takes the log variances' mean
            level = self.variance.level
            kept = {"sigma": kept["sigma"] * np.exp(level / 2), "h": self.variance.forest, "h_mean": level}
        return kept | ({"df": self.tails.df} if self.tails else {})

    def finish(self, kept: dict[str, Any]) -> dict[str, Any]:
        forest, link = kept["f"], Link("exp" if self.is_log else "identity")
        np.multiply(forest.values, self.unit, out=forest.values)
        forest = replace(forest, base=np.array([self.centre]), link=link)
        return kept | {"f": forest, "sigma": kept["sigma"] * self.unit * np.sqrt(self.top_weight)}

    def check(self, kept: dict[str, Any]) -> None:
        width = require_trees(kept, "f", "exp" if self.is_log else "identity").n_features
        require_values(kept, "sigma", least=0)
        arguments.between("its typical weight", self.typical_weight, 0, np.inf)
        if self.varies:
            arguments.whole(
                "its noise's width", require_trees(kept, "h", "identity").n_features, width, width
            )
            require_values(kept, "h_mean")
        if self.has_t_tails:
            require_values(kept, "df", least=1)

    def link(self, draws: Draws) -> np.ndarray:
        return self._in_units(draws["f"])

    def _in_units(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self.is_log else values

    def sigma(self, draws: Draws) -> np.ndarray:
        """The noise's scale, in a shape that broadcasts to (draws, rows)."""
        sigma = draws["sigma"] / np.sqrt(draws.get("sample_weight", self.typical_weight))
        return np.asarray(sigma * np.exp((draws["h"] - draws["h_mean"]) / 2) if self.varies else sigma)

    def log_likelihood(self, draws: Draws, y: np.ndarray) -> np.ndarray:
        if not draws["sigma"].all():
            raise ValueError("The model was fitted to a constant y, which has no likelihood.")
        if self.is_log and (y <= 0).any():
            raise ValueError(f'transform="log" needs y above 0, and it holds {y.min():g}.')
        target, sigma = np.log(y) if self.is_log else y, self.sigma(draws)
        squares = ((draws["f"] - target) / sigma) ** 2
        density = -0.5 * (squares + np.log(2 * np.pi))
        if self.has_t_tails:
            density = HeavyTails.log_density(squares, draws["df"])
        return np.asarray(density - np.log(sigma) - (target if self.is_log else 0))  # the log's Jacobian

    def draw_y(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        shape = draws["f"].shape
        noise = rng.standard_t(draws["df"], shape) if self.has_t_tails else rng.standard_normal(shape)
        return self._in_units(draws["f"] + self.sigma(draws) * noise)

    def observation_interval(self, draws: Draws, level: float) -> np.ndarray:
        df = draws["df"].tobytes() if self.has_t_tails else None
        noise = _even_noise(len(draws["sigma"]), level, df)[..., None] * self.sigma(draws)
        values = draws["f"] + noise
        return self._in_units(central_interval(values.reshape(-1, values.shape[-1]), level))


@lru_cache(maxsize=4)
def _even_noise(n_draws: int, level: float, df: bytes | None) -> np.ndarray:
    """(repeats, draws) of unit noise. Shuffled quantiles vary less than random ones, and never change."""
    repeats = int(np.ceil(np.clip(40 / (1 - level), _NOISE_POINTS, 20 * _NOISE_POINTS) / n_draws))
    count = repeats * n_draws
    chances = np.linspace(0, 1, count).clip(0.5 / count, 1 - 0.5 / count)
    chances = np.random.RandomState(0).permutation(chances).reshape(repeats, -1)
    return np.asarray(special.ndtri(chances) if df is None else special.stdtrit(np.frombuffer(df), chances))
