"""A target that counts something, perhaps out of an exposure."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from workbench.bart import BARTCountRegressor
from workbench.reports.markup import number
from workbench.studies.fit import coverage
from workbench.studies.fit.baseline import Boosting
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation
from workbench.studies.fit.kinds.kind import Kind
from workbench.studies.fit.kinds.numbers import Numbers

_LEAST_MEAN = 1e-6


class Counts(Numbers):
    takes_log: ClassVar = False
    roles: ClassVar = ("exposure", *Kind.roles)
    weights_mean: ClassVar = Kind.weights_mean
    loss: ClassVar = ("deviance", "Poisson deviance", "a mean Poisson deviance")
    loss_scale: ClassVar[Any] = np.positive
    method: ClassVar = (
        "Boosting has the Poisson loss, and split-conformal intervals that grow with the root of the mean. "
        "Where counts are small, an interval's whole ends make it hold more than its level."
    )

    def check(self) -> None:
        super().check()
        y, need = self.data.y, f"model='counts' needs {self.data.target!r} to be"
        self.data.refuse(y < 0, f"{need} 0 or more")
        self.data.refuse(y % 1 != 0, f"{need} whole (for a rate, give the count and its `exposure`)")

    def describe(self) -> str:
        return "It is modelled as a negative binomial count, so no prediction or interval is negative."

    def describe_fit(self, model: Any) -> str:
        mean, size = np.average(self.data.y, weights=self.data.weights), np.median(model.size_)
        return (
            f"At the mean count, {number(mean)}, the variance is {number(1 + mean / size)} times a Poisson's."
        )

    def quantity(self, curve: pd.DataFrame) -> str:
        exposure = self.data.roles.get("exposure")
        return f"Expected {self.data.target}" + (f" per unit of {exposure}" if exposure else "")

    def estimators(self) -> dict[str, Any]:
        return {"bart": BARTCountRegressor()}

    def predict_rival(self, train: Data, test: Data, level: float, boosting: Boosting) -> np.ndarray:
        def spread(rows: Data, rates: np.ndarray) -> np.ndarray:
            return np.asarray(np.sqrt(rates.clip(min=_LEAST_MEAN) / _exposure(rows)))

        sizes = _exposure(train)
        rates = boosting.numbers(
            train, test, train.y / sizes, train.weights * sizes, level, spread, "poisson"
        )
        return np.asarray((rates * _exposure(test)[:, None]).clip(min=0))

    def losses(self, held: Validation, predicted: np.ndarray) -> np.ndarray:
        return np.asarray(2 * special.kl_div(held.observed, predicted[:, 0].clip(min=_LEAST_MEAN)))

    def fixes(self, held: Validation, faults: dict[str, str]) -> list[str]:
        steadier = ['model="numbers", if the counts vary less than a Poisson\'s'] * (coverage.WIDE in faults)
        return steadier + self.group_fix(faults)


def _exposure(rows: Data) -> np.ndarray:
    return np.asarray(rows.values("exposure", 1) * np.exp(rows.values("offset")))
