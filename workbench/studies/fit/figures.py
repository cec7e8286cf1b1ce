"""Predictions for held-out rows, and how sure a figure that is averaged over them can be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from workbench.studies.fit.data import Data
from workbench.studies.fit.splits import FEWEST_UNITS, Split

if TYPE_CHECKING:
    from workbench.studies.fit.kinds import Kind

_RESAMPLES = 500


@dataclass(frozen=True)
class Validation:
    """Every mean is weighted by the rows' weights, and every range takes rows of one unit together."""

    name: str
    kind: "Kind"
    level: float
    split: Split
    rows: Data
    units: np.ndarray
    predicted: dict[str, np.ndarray]  # by our model, then by the rival
    seconds: dict[str, float]
    model: Any  # the last fold's

    @property
    def observed(self) -> np.ndarray:
        return self.rows.y

    @property
    def folds(self) -> int:
        return len(self.split.folds)

    @property
    def ours(self) -> np.ndarray:
        return self.predicted[self.name]

    def accuracy(self) -> pd.DataFrame:
        return self.kind.accuracy(self)

    def mean(self, values: np.ndarray, rows: Any = slice(None)) -> Any:
        return np.average(values[rows], axis=0, weights=self.rows.weights[rows])

    def loss(
        self, name: str, losses: np.ndarray, scale: Callable[[Any], Any] = np.asarray
    ) -> dict[str, float]:
        """The mean of each row's loss, through `scale`, with its 95% range."""
        low, high = scale(self._range(losses))
        return {name: float(scale(self.mean(losses))), f"{name}_low": low, f"{name}_high": high}

    def share(
        self, name: str, hits: np.ndarray, rows: Any = slice(None), confidence: float = 0.95
    ) -> dict[str, float]:
        """With Wilson's interval, for as many independent rows as these are worth."""
        share, weights, units = self.mean(hits, rows), self.rows.weights[rows], self.units[rows]
        weights = weights / weights.sum()
        variance = np.sum(np.bincount(units, weights * (hits[rows] - share)) ** 2)
        if hits[rows].all() or not hits[rows].any() or len(np.unique(units)) < FEWEST_UNITS:
            count = 1 / np.sum(np.bincount(units, weights) ** 2)  # as if a unit's rows were all alike
        else:
            count = min(share * (1 - share) / max(variance, 1e-300), 1 / np.sum(weights**2))
        low, high = wilson(share, count, confidence)
        return {name: share, f"{name}_low": low, f"{name}_high": high}

    def verdict(self) -> str:
        """The rival's loss beside ours, resampling the same rows for both."""
        ours, theirs = (self.kind.losses(self, found) for found in self.predicted.values())
        low, high = self._range(theirs - ours)
        if low <= 0 <= high or len(np.unique(self.units)) < FEWEST_UNITS:
            return "not clearly different"
        return "worse" if low > 0 else "better"

    def _range(self, losses: np.ndarray) -> np.ndarray:
        units, rng = np.unique(self.units, return_inverse=True)[1], np.random.default_rng(0)
        sums, sizes = np.bincount(units, losses * self.rows.weights), np.bincount(units, self.rows.weights)
        samples = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
        return np.quantile([sums[sample].sum() / sizes[sample].sum() for sample in samples], [0.025, 0.975])


def wilson(share: Any, count: Any, confidence: float = 0.95) -> np.ndarray:
    """The two ends of the interval for a share of `count` independent rows."""
    pull = special.ndtri((1 + confidence) / 2) ** 2 / count
    reach = np.sqrt(abs(share * (1 - share)) * pull + pull**2 / 4)
    return np.asarray((share + pull / 2 + np.array([-reach, reach])) / (1 + pull)).clip(0, 1)


def percent(level: float) -> str:
    return f"{level * 100:g}%"


def with_range(row: dict[Any, Any], name: str, show: Callable[[float], str]) -> str:
    return f"{show(row[name])} ({show(row[f'{name}_low'])} to {show(row[f'{name}_high'])})"
