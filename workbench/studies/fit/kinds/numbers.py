"""A target of numbers."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from workbench.bart import BARTRegressor, XBARTRegressor
from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.studies.fit import charts, coverage
from workbench.studies.fit.baseline import Boosting
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation, percent, with_range
from workbench.studies.fit.kinds.kind import Kind

_MOST_LEVELS = 10
_SMALL_COUNT = 20  # whole numbers that never get so low are more likely prices


class Numbers(Kind):
    """Predictions are (rows, 3): a value, and the interval for a new observation."""

    takes_log: ClassVar = True
    weights_mean: ClassVar = "each row's precision"
    loss: ClassVar = ("rmse", "RMSE", "an RMSE")  # in the results, in a table and in a sentence
    loss_scale: ClassVar[Any] = np.sqrt
    method: ClassVar = "Boosting's intervals are split-conformal, from a second fit that leaves out a fifth."

    def check(self) -> None:
        super().check()
        if self.data.transform:
            self.data.refuse(self.data.y <= 0, f"transform='log' needs a positive {self.data.target!r}")

    def describe(self) -> str:
        if self.data.transform:
            return "It is modelled on the log scale, so a prediction is a typical value, not a mean."
        return ""

    def describe_fit(self, model: Any) -> str:
        how = "A trial fit chose" if vars(model).get("noise") == "auto" else "The model has"
        if _noise(model) == "constant":
            return f"{how} constant noise: of one size in every row."
        low, high = np.quantile(
            model.predict_sigma(self.data.X.sample(min(len(self.data), 500), random_state=0)), [0.05, 0.95]
        )
        return (
            f"{how} varying noise: its deviation runs from {number(low)} to {number(high)} over the "
            f"middle 90% of the rows, in the units of {'log ' * bool(self.data.transform)}{self.data.target}."
        )

    def quantity(self, curve: pd.DataFrame) -> str:
        return f"Predicted {self.data.target}"

    def estimators(self) -> dict[str, Any]:
        transform = self.data.transform
        return {"bart": BARTRegressor(transform=transform), "xbart": XBARTRegressor(transform=transform)}

    def predict(self, model: Any, test: Data, level: float) -> np.ndarray:
        X = test.inputs
        return np.column_stack([model.predict(X), model.predict_interval(X, level, "observation")])

    def predict_rival(self, train: Data, test: Data, level: float, boosting: Boosting) -> np.ndarray:
        y = (np.log(train.y) if train.transform else train.y) - train.values("offset")
        found = boosting.numbers(train, test, y, train.weights, level, lambda rows, _: rows.weights**-0.5)
        found += test.values("offset")[:, None]
        return np.exp(found) if train.transform else found

    def losses(self, held: Validation, predicted: np.ndarray) -> np.ndarray:
        return np.asarray((held.observed - predicted[:, 0]) ** 2)

    def accuracy(self, held: Validation) -> pd.DataFrame:
        y, lines = held.observed, []
        spread = held.mean((y - held.mean(y)) ** 2) if np.ptp(y) else np.nan
        for name, found in held.predicted.items():
            errors = y - found[:, 0]
            lines.append(
                {"model": name}
                | held.loss(self.loss[0], self.losses(held, found), self.loss_scale)
                | {"mae": held.mean(np.abs(errors)), "r2": 1 - held.mean(errors**2) / spread}
                | coverage.coverage(held, name)
            )
        return pd.DataFrame(lines)

    def show_accuracy(self, report: Report, held: Validation) -> None:
        data, (key, title, _) = self.data, self.loss
        shown = [
            {
                "model": row["model"],
                title: with_range(row, key, number),
                "mean absolute error": row["mae"],
                "R²": row["r2"],
                f"coverage of {percent(held.level)} intervals": with_range(row, "coverage", "{:.1%}".format),
                "mean width": row["width"],
            }
            for row in self.accuracy(held).to_dict("records")
        ]
        units = f"Errors and widths are in the units of {data.target}; brackets hold 95% intervals."
        report.table(shown, f"{units} {self.method}")
        report.chart(
            charts.predicted_against_observed(held, data.target, log=data.transform == "log"),
            f"{min(len(held.rows), charts.SHOWN_ROWS):,} held-out rows. Each grey line is {held.name}'s "
            "interval for that row, and a perfect prediction would lie on the diagonal.",
        )

    def show_uncertainty(self, report: Report, held: Validation) -> None:
        if held.name == "XBART":
            report.note(
                "XBART's intervals are approximate: its sweeps are not draws from the exact posterior."
            )
        coverage.show_coverage(report, self.data, held, lambda faults: self.fixes(held, faults))

    def fixes(self, held: Validation, faults: dict[str, str]) -> list[str]:
        data, settings = self.data, vars(held.model)
        is_whole, is_uneven = not (data.y % 1).any(), bool(faults.keys() - {coverage.IMPOSSIBLE})
        changes = {
            'model="ordered", if its few values are a scale': is_whole
            and len(np.unique(data.y)) <= _MOST_LEVELS,
            'model="counts", if it counts something': is_whole and 0 <= data.y.min() <= _SMALL_COUNT,
            'transform="log", if the noise grows with it': data.y.min() > 0 and not data.transform,
            'sampler="bart", whose noise can vary': is_uneven and "noise" not in settings,
            'noise="varying"': is_uneven and "noise" in settings and _noise(held.model) == "constant",
            'tails="t", if a few wild values widen the rest': (
                coverage.WIDE in faults and settings.get("tails") == "normal"
            ),
        }
        found = [change for change, helps in changes.items() if helps] + self.group_fix(faults)
        return found or ["cutting each interval off at that limit"] * (coverage.IMPOSSIBLE in faults)

    def group_fix(self, faults: dict[str, str]) -> list[str]:
        name = self.data.roles.get("validate_by_group")
        helps = coverage.NARROW in faults and name is not None and "groups" not in self.data.roles
        return [f'groups="{name}", which widens the intervals for a new group'] * helps

    def headline(self, held: Validation) -> tuple[str, dict[str, float]]:
        (ours, theirs), (key, _, loss) = self.accuracy(held).to_dict("records"), self.loss
        explained = "" if pd.isna(ours["r2"]) else f" (R² {ours['r2']:.3f})"
        faults = coverage.faults(self.data, held)
        return (
            f"predicts {self.data.target} with {loss} of {number(ours[key])}{explained}; gradient "
            f"boosting gets {number(theirs[key])}, which is {held.verdict()}. {held.name}'s "
            f"{percent(held.level)} intervals{', with varying noise,' * (_noise(held.model) == 'varying')} "
            f"hold {ours['coverage']:.1%} of the observed values."
            + f" {coverage.said(faults)}"
            * bool(faults),
            {key: ours[key], "coverage": ours["coverage"], f"baseline_{key}": theirs[key]},
        )


def _noise(model: Any) -> str:
    return getattr(model, "noise_", "constant")
