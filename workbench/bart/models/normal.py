"""A number with noise added: normal or Student's t, of one size or of a size that varies with X.

The noise is added to z, which is y, its square root or its logarithm. Where y is never negative, a z at or
below the model's `floor` is a y of 0.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from scipy import special

from forest_kernels.latent import Latents
from workbench.bart import arguments
from workbench.bart.models.noise import HeavyTails, VarianceForest
from workbench.bart.models.protocol import SIGMA, Draws, Model, require_trees, require_values, rescaled
from workbench.bart.phrases import estimate, rounded
from workbench.bart.posterior import central_interval
from workbench.forest import Link
from workbench.forest.checks import require

Transform = Literal["sqrt", "log"] | None
_NAMES = {None: "y", "sqrt": "the square root of y", "log": "log y"}
NOISE_POINTS = 2000  # at least this many stand for the noise in an observation's interval
_LARGEST_LOG = 700.0
# Deviations above the floor, past which it changes an expected y by nothing, or by about 1e-4.
_FAR_ABOVE, _CLEAR_ABOVE = 7, 3
_SPARE_SHARES = 4096


@dataclass
class Normal(Model):
    """The chains see (z - centre) / unit, and weights over `top_weight`."""

    centre: float = 0.0
    unit: float = 1.0
    transform: Transform = None
    floor: float | None = None
    is_censored: bool = False  # whether a y of 0 says only that z is at or below the floor
    is_chosen: bool = False  # whether trials chose the transform, so that sigma is reported in y's units
    top_weight: float = 1.0
    typical_weight: float = 1.0  # of a new row that is given none
    is_survey: bool = False  # the weights are powers of each row's likelihood, and not precisions
    varies: bool = False
    has_t_tails: bool = False

    trace_name = SIGMA

    def to_z(self, y: np.ndarray) -> np.ndarray:
        """On the model's scale. A censored row is at the floor."""
        with np.errstate(divide="ignore"):
            z = np.log(y) if self.transform == "log" else np.sqrt(y) if self.transform == "sqrt" else y
        return np.where(y == 0, self.floor or 0.0, z) if self.is_censored else z

    def to_y(self, z: np.ndarray) -> np.ndarray:
        if self.transform == "log":
            y = np.exp(z.clip(max=_LARGEST_LOG))
        else:
            y = z**2 if self.transform == "sqrt" else z
        return y if self.floor is None else np.where(z > self.floor, y, 0.0)

    @property
    def _is_plain(self) -> bool:
        """Whether f itself estimates the expected y."""
        return self.transform is None and not self.is_censored

    @property
    def _is_smeared(self) -> bool:
        """Whether the expected y would depend on the noise's shape, so that the data must set its level."""
        is_weighted_down = self.varies and self.floor is not None  # as large values of a skewed y are
        return (is_weighted_down or not self._is_plain) and not self.has_t_tails and self.unit > 0

    @property
    def averages_trees(self) -> bool:
        return self._is_plain and not self._is_smeared

    # While sampling.

    def start(self) -> None:
        data = self.data
        self.forest = self.sampler(sigma_prior=None) if self.is_survey else self.sampler()
        self.forest.set_weights(data.weights)
        # Under t tails the trees start on y without its outliers. A group that they had yet to find would
        # be taken for outliers, and then never be found.
        self._n_waiting = data.n_burn // 3 if "usual" in data.more else 0
        self.forest.set_response((data["usual"] if self._n_waiting else self.y) - self.offset)
        self._repeats = data.weights if self.is_survey else None
        self._known_precisions: Any = 1.0 if data.weights is None or self.is_survey else data.weights
        self._precisions = self._known_precisions
        self.variance = VarianceForest(data, self.rng, self._repeats) if self.varies else None
        self.tails = HeavyTails(self.rng) if self.has_t_tails else None
        if self.is_censored:
            self._hidden = np.flatnonzero(self.y <= ((self.floor or 0.0) - self.centre) / self.unit)
            self._latents = Latents(self.rng)
        if self._is_smeared:
            self._bootstrap, self._y = self.rng.spawn(1)[0], self.to_y(self.centre + self.unit * self.y)
            self._shares = self._bootstrap.standard_exponential(len(self.y) + _SPARE_SHARES)
            if self.is_censored:
                self._y[self._hidden] = 0
        has_steps = self.varies or self.has_t_tails or self.is_survey or type(self) is not Normal
        is_regrown = data.prior.get("n_warm", 0) > data.n_burn
        self.needs_no_steps = self.averages_trees and not (has_steps or is_regrown)

    def step(self) -> None:
        is_due = self.variance is not None and self.variance.is_due(self.forest.reshape_every)
        if self._n_waiting:
            self._n_waiting -= 1
            if self._n_waiting:
                return
            self.forest.set_response(self.y - self.offset)
        if self.is_censored:
            self._step_hidden()
        if self.is_survey:
            self._step_sigma()
        if self.tails or is_due:
            self._step_precisions(is_due)

    def _residual(self) -> np.ndarray:
        return np.asarray(self.forest.response - self.forest.fitted())

    def _step_hidden(self) -> None:
        """Draw the z that each y of 0 hides."""
        rows, response, fitted = self._hidden, self.forest.response, self.forest.fitted()[self._hidden]
        sigma = self.forest.sigma / np.sqrt(np.broadcast_to(self._precisions, len(response))[rows])
        highest = (self.y[rows] - self.offset[rows] - fitted) / sigma
        response[rows] = fitted + sigma * self._latents.truncated_means(np.array(-np.inf), highest, 1.0)
        self.forest.set_response(response)

    def _step_sigma(self) -> None:
        """A survey's rows count for their weights, where the Sampler would count each as one."""
        shape, scale = self.data.prior["sigma_prior"]
        repeats = np.ones(len(self.y)) if self._repeats is None else self._repeats
        squares = (repeats * self._precisions * self._residual() ** 2).sum()
        self.forest.sigma = np.sqrt((scale + squares / 2) / self.rng.gamma(shape + repeats.sum() / 2))

    def _step_precisions(self, is_due: bool) -> None:
        precisions = self._known_precisions
        squares = self._residual() ** 2 * (precisions / self.forest.sigma**2)
        if self.tails:
            trust = self.tails.step(squares * self.variance.precisions if self.variance else squares)
            precisions, squares = precisions * trust, squares * trust
        if self.variance:
            if is_due:
                self.variance.step(squares)
            precisions = precisions * self.variance.precisions
        self._precisions = precisions
        self.forest.set_weights(precisions if self._repeats is None else precisions * self._repeats)

    def current_sigma(self) -> float:
        """Only their sum is known, so sigma takes the log variances' mean."""
        return float(self.forest.noise * (np.exp(self.variance.level / 2) if self.variance else 1))

    def explained_variance(self) -> float | None:
        y, weights = self.y - self.data.offset, self.data.weights
        if not np.ptp(y) or self.is_censored:
            return None
        misses = (self.y - self.score(), y - np.average(y, weights=weights))
        left, whole = (np.average(miss**2, weights=weights) for miss in misses)
        return float(1 - left / whole)

    def draw_size(self, n_trees: int) -> tuple[int, int]:
        return n_trees + (VarianceForest.PRIOR["n_trees"] if self.varies else 0), 4

    def keep(self) -> dict[str, Any]:
        kept: dict[str, Any] = {"sigma": self.current_sigma()}
        if self.variance:
            kept |= {"h": self.variance.forest, "h_mean": self.variance.level}
        if self.tails:
            kept["df"] = self.tails.df
        if self._is_smeared:
            kept["smearing"] = self._smearing()
        return kept

    def _smearing(self) -> float:
        """The mean of y over that of this draw's expected y, after Duan (1983).

        The rows have Bayesian-bootstrap weights, so that the draws keep the uncertainty of y's mean. Each
        draw reads them from a random place in one pool, which costs far less than drawing them anew.
        """
        sigma = self.unit * self.forest.noise / np.sqrt(self._precisions)
        expected = self._expected(self.centre + self.unit * self.score(), sigma, _CLEAR_ABOVE)
        shares = self._shares[self._bootstrap.integers(_SPARE_SHARES) :][: len(expected)] * self.data.counts
        total = (shares * expected).sum()
        return float((shares * self._y).sum() / total) if 0 < total < np.inf else 1.0

    def finish(self, kept: dict[str, Any]) -> dict[str, Any]:
        forest = replace(rescaled(kept["f"], self.unit), base=np.array([self.centre]), link=self._link)
        return kept | {"f": forest, "sigma": kept["sigma"] * self.unit * np.sqrt(self.top_weight)}

    # After the fit.

    @property
    def _link(self) -> Link:
        if self.transform == "log":
            return Link("exp")
        return Link("nonnegative" if self.floor is not None and self._is_plain else "identity")

    @property
    def forest_scale(self) -> str | None:
        if self.averages_trees:
            return None
        if self.transform == "log" or self._is_plain:
            return "a typical y, and not its mean"
        return f"{_NAMES[self.transform]}, which may lie below 0"

    def check(self, kept: dict[str, Any]) -> None:
        width = require_trees(kept, "f", self._link.name).n_features
        require_values(kept, "sigma", least=0)
        arguments.between("its typical weight", self.typical_weight, 0, np.inf)
        arguments.between("its greatest weight", self.top_weight, 0, np.inf)
        arguments.between("its unit", self.unit, 0, np.finfo(float).max, closed=True)
        require(np.isfinite([self.centre, self.floor or 0]).all(), "its centre or its floor is not finite")
        if self.varies:
            require(require_trees(kept, "h", "identity").n_features == width, "its noise's width is wrong")
            require_values(kept, "h_mean")
        if self.has_t_tails:
            require_values(kept, "df", least=1)
        if self._is_smeared:
            require_values(kept, "smearing", least=0)

    def describe(self, values: dict[str, np.ndarray]) -> dict[str, str]:
        scale = _NAMES[self.transform]
        chosen = ", as held-out trials chose" if self.is_chosen else ""
        zeros = ""
        if self.floor is not None:
            zeros = " Zeros are treated as censored." if self.is_censored else " No answer is below 0."
        tails = f"Student's t of about {rounded(values['df'].mean())} degrees" if "df" in values else "Normal"
        size = "varying by row. Sigma is typically" if self.varies else "constant. Sigma is"
        sigma = estimate(values["sigma"]) + (f" in {scale}" if self.transform else "")
        weight = "" if self.top_weight == self.typical_weight == 1 else " at a weight of 1"
        return {
            "Scale": f"The trees fit {scale}{chosen}.{zeros}",
            "Noise": f"{tails}, {size} {sigma}{weight}",
        }

    def link(self, draws: Draws) -> np.ndarray:
        if self.averages_trees:
            return self.to_y(draws["f"])
        return np.asarray(self._expected(draws["f"], self.sigma(draws)) * draws.get("smearing", 1))

    def _expected(self, f: np.ndarray, sigma: np.ndarray, far: float = _FAR_ABOVE) -> np.ndarray:
        """The mean of y, if z is normal. The far tails of a t are errors, and count for nothing."""
        if self._is_plain:
            return self.to_y(f)
        if self.transform == "log":
            mean = np.exp((f + sigma**2 / 2).clip(max=_LARGEST_LOG))
            return mean if self.floor is None else mean * special.ndtr((f - self.floor) / sigma + sigma)
        floor, (f, sigma) = self.floor or 0.0, np.broadcast_arrays(f, sigma)
        mean = f**2 + sigma**2 if self.transform == "sqrt" else f.copy()
        near = np.nonzero(f - floor < far * sigma)
        f, sigma = f[near], np.maximum(sigma[near], 1e-150)
        height = ((f - floor) / sigma).clip(min=-37)
        edge = sigma * np.exp(-(height**2) / 2) / np.sqrt(2 * np.pi)
        edge *= f + floor if self.transform == "sqrt" else 1
        mean[near] = (mean[near] * special.ndtr(height) + edge).clip(min=0)
        return np.asarray(mean)

    def sigma(self, draws: Draws) -> np.ndarray:
        """The scale of z's noise, in a shape that broadcasts to (draws, rows)."""
        sigma = draws["sigma"] / np.sqrt(draws.get("sample_weight", self.typical_weight))
        return np.asarray(sigma * np.exp((draws["h"] - draws["h_mean"]) / 2) if self.varies else sigma)

    @property
    def converts_sigma(self) -> bool:
        return self.is_chosen and self.transform is not None

    def sigma_in_y(self, f: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """Half the width of y's central 68%, which is sigma itself where z is y."""
        return (self.to_y(f + sigma) - self.to_y(f - sigma)) / 2

    def log_likelihood(self, draws: Draws, y: np.ndarray) -> np.ndarray:
        if not draws["sigma"].all():
            raise ValueError("The model was fitted to a constant y, which has no likelihood.")
        if self.transform and ((y < 0) | (y == 0) & (not self.is_censored)).any():
            raise ValueError(f'transform="{self.transform}" needs y above 0, and it holds {y.min():g}.')
        z, sigma = self.to_z(y), self.sigma(draws)
        misses = (z - draws["f"]) / sigma
        if self.has_t_tails:
            density = HeavyTails.log_density(misses**2, draws["df"])
        else:
            density = -0.5 * (misses**2 + np.log(2 * np.pi))
        density -= np.log(sigma)
        if self.transform:  # the Jacobian
            density -= z if self.transform == "log" else np.log(2 * z)
        if not self.is_censored:
            return density
        below = np.log(special.stdtr(draws["df"], misses)) if self.has_t_tails else special.log_ndtr(misses)
        return np.where(y == 0, below, density)

    def draw_y(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        shape = draws["f"].shape
        noise = rng.standard_t(draws["df"], shape) if self.has_t_tails else rng.standard_normal(shape)
        return self.to_y(draws["f"] + self.sigma(draws) * noise)

    def observation_interval(self, draws: Draws, level: float) -> np.ndarray:
        df = draws["df"].tobytes() if self.has_t_tails else None
        noise = _even_noise(len(draws["sigma"]), level, df)[..., None] * self.sigma(draws)
        values = draws["f"] + noise
        return self.to_y(central_interval(values.reshape(-1, values.shape[-1]), level))


def noise_order(n_draws: int) -> np.ndarray:
    """Which of each run of `n_draws` quantiles a draw takes."""
    return np.random.RandomState(0).permutation(n_draws)


@lru_cache(maxsize=4)
def _even_noise(n_draws: int, level: float, df: bytes | None) -> np.ndarray:
    """(repeats, draws) of unit noise. Shuffled quantiles vary less than random ones, and never change."""
    repeats = int(np.ceil(np.clip(40 / (1 - level), NOISE_POINTS, 20 * NOISE_POINTS) / n_draws))
    count = repeats * n_draws
    chances = np.linspace(0, 1, count).clip(0.5 / count, 1 - 0.5 / count)
    chances = chances.reshape(repeats, -1)[:, noise_order(n_draws)]
    return np.asarray(special.ndtri(chances) if df is None else special.stdtrit(np.frombuffer(df), chances))
