"""Default priors, set from the data, and the updates of the priors that are themselves learnt."""

from typing import Any

import numpy as np
from scipy import special

from workbench.bart import arguments
from workbench.tables.columns import Column
from workbench.tables.labels import find_names

_MAX_REGRESSORS = 1000  # past this, least squares would cost more than the fit
_BLOCK_CELLS = 500_000
_SPARSITY_GRID = (np.arange(1000) + 0.5) / 1000


def noise_guess(matrix: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The residual standard deviation of a weighted linear fit, or of y if rows are too few for one."""
    n_rows, n_columns = matrix.shape
    weights = np.ones(n_rows) if weights is None else weights
    centred = y - np.average(y, weights=weights)
    squares = float(weights @ centred**2)
    overall = np.sqrt(squares / max(n_rows - 1, 1))
    if n_columns >= min(n_rows - 1, _MAX_REGRESSORS):
        return float(overall)

    # Columns are brought near 0 and 1 first, or a timestamp would swamp the products.
    sample = np.ma.masked_invalid(matrix[:: max(n_rows // 1000, 1)])
    with np.errstate(all="ignore"):
        middle = sample.mean(axis=0).filled(0)
        spread = np.abs(sample - middle).max(axis=0).filled(0)
        spread[spread == 0] = 1
        products = np.zeros((n_columns + 2, n_columns + 2))
        step = _BLOCK_CELLS // n_columns
        for rows in (slice(first, first + step) for first in range(0, n_rows, step)):
            block = np.column_stack([(matrix[rows] - middle) / spread, np.ones(len(y[rows])), centred[rows]])
            block[~(np.abs(block) < 1e50)] = 0
            block *= np.sqrt(weights[rows] / weights.max())[:, None]
            products += block.T @ block
    slopes, _, rank, _ = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-12)
    unexplained = max(squares - weights.max() * (slopes @ products[:-1, -1]), 0)
    return float(max(np.sqrt(unexplained / (n_rows - rank)), 1e-6 * overall))


def noise_prior(guess: float, nu: float, q: float) -> tuple[float, float]:
    """The inverse gamma's shape and scale for sigma squared, such that P(sigma < guess) = q."""
    return nu / 2, guess**2 * float(special.chdtri(nu, q)) / 2


def read_feature_weights(
    given: Any, columns: tuple[Column, ...], parameter: str = "feature_weights"
) -> np.ndarray:
    """One weight for each column, from None, a sequence, or a mapping of names (the others get 1)."""
    if given is None:
        return np.ones(len(columns))
    if hasattr(given, "keys"):
        names = [str(column.name) for column in columns]
        positions = find_names([str(name) for name, _ in given.items()], names, parameter=parameter)
        by_position = dict(zip(positions, (weight for _, weight in given.items()), strict=True))
        given = [by_position.get(j, 1) for j in range(len(names))]
    if np.shape(given) != (len(columns),):
        raise ValueError(f"{parameter} must hold one weight for each of the {len(columns)} columns.")
    weights = arguments.precisions(parameter, given, len(columns))
    if not weights.any():
        raise ValueError(f"{parameter} must not all be zero.")
    return weights


class SparsePrior:
    """Linero's prior: the weights are Dirichlet(theta * base), and theta / (theta + p) is Beta(0.5, 1)."""

    def __init__(self, base: np.ndarray) -> None:
        self.usable = base > 0
        self.base = base[self.usable] / base.sum()
        self.weights = base / base.sum()
        self.theta = float(len(self.base))
        self._thetas = len(self.base) * _SPARSITY_GRID / (1 - _SPARSITY_GRID)
        shares, repeats = np.unique(self.base, return_counts=True)
        normalizer = special.gammaln(self._thetas) - special.gammaln(np.outer(self._thetas, shares)) @ repeats
        self._log_prior = normalizer - 0.5 * np.log(_SPARSITY_GRID)

    def draw(self, counts: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New weights given the splits. A feature that a node could not use gets its imagined draws too."""
        expected = (self.weights * exposure)[self.usable]
        imagined = np.where(expected < 1e15, rng.poisson(expected.clip(max=1e15)), expected)
        shape = self.theta * self.base + counts[self.usable] + imagined
        logs = (
            np.log(rng.gamma(shape + 1)) - rng.exponential(size=len(shape)) / shape
        )  # small shapes underflow
        logs -= np.logaddexp.reduce(logs)
        scores = self._log_prior + self._thetas * (self.base @ logs)
        self.theta = self._thetas[np.argmax(scores + rng.gumbel(size=len(scores)))]
        self.weights[self.usable] = np.exp(logs.clip(min=-600))
        return self.weights
