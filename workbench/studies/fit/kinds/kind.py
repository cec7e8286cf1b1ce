"""What the fit report asks of each kind of target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from workbench.reports.report import Report
from workbench.studies.fit import baseline
from workbench.studies.fit.data import TERMS, Data
from workbench.studies.fit.figures import Validation


@dataclass(frozen=True)
class Kind(ABC):
    data: Data

    takes_labels: ClassVar = False
    takes_log: ClassVar = False
    roles: ClassVar[tuple[str, ...]] = ("weight", "offset", "groups")
    weights_mean: ClassVar = "how many times each row counts"
    rival: ClassVar = baseline.NAME
    curve_sample: ClassVar[dict[str, Any]] = {"max_rows": 20_000}  # keywords of partial_dependence

    def check(self) -> None:
        """Refuse what the estimator would, but by the notebook's parameters and the file's row numbers."""
        data = self.data
        if data.transform and not self.takes_log:
            raise ValueError(f"transform needs a target of numbers, and cannot go with model={data.model!r}.")
        for role in TERMS:
            if role in data.roles and role not in self.roles:
                raise ValueError(f"{role} cannot go with model={data.model!r}.")

    def strata(self) -> np.ndarray | None:
        """For each row, a number of which random folds should take even shares."""
        return None

    def describe_fit(self, model: Any) -> str:
        """What the fitted model found beside its trees."""
        return ""

    def quantity(self, curve: pd.DataFrame) -> str:
        """The title of what a partial dependence curve shows."""
        return str(curve.attrs["quantity"])

    @abstractmethod
    def describe(self) -> str:
        """How the target is modelled."""

    @abstractmethod
    def estimators(self) -> dict[str, Any]:
        """Unfitted, by the name of the sampler."""

    @abstractmethod
    def predict(self, model: Any, test: Data, level: float) -> np.ndarray:
        """A line for each row, of whatever this kind's figures need."""

    @abstractmethod
    def predict_rival(self, train: Data, test: Data, level: float, boosting: baseline.Boosting) -> np.ndarray:
        """The same, from the model to beat."""

    @abstractmethod
    def losses(self, held: Validation, predicted: np.ndarray, /) -> np.ndarray:
        """Each row's, by which the two are compared."""

    @abstractmethod
    def accuracy(self, held: Validation) -> pd.DataFrame:
        """A line for our model, and one for the rival."""

    @abstractmethod
    def show_accuracy(self, report: Report, held: Validation) -> None: ...

    @abstractmethod
    def show_uncertainty(self, report: Report, held: Validation) -> None: ...

    @abstractmethod
    def headline(self, held: Validation) -> tuple[str, dict[str, float]]:
        """The answer, from the words after "On 100 held-out rows, BART", and its figures."""
