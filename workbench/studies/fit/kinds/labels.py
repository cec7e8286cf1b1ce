"""A target of labels, with or without an order."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from workbench.bart import BARTClassifier
from workbench.reports.markup import number
from workbench.reports.report import Report
from workbench.studies.fit import calibration
from workbench.studies.fit.baseline import Boosting
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation, with_range
from workbench.studies.fit.kinds.kind import Kind

_LEAST_CHANCE = 1e-6  # in the log loss, which a label that no training row had would otherwise make infinite
_RARE = 0.4  # of an even share: a fifth of the rows, for one of two labels


class Labels(Kind):
    """Predictions are (rows, classes) of probabilities, and y holds positions among the classes."""

    takes_labels: ClassVar = True
    curve_sample: ClassVar = {"max_rows": 256, "max_draws": 200}  # probabilities are worked out row by row
    more_figures: ClassVar = {"auc": "AUC", "brier": "Brier score"}

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.data.classes or ()

    def describe(self) -> str:
        return f"It is read as a label, with {len(self.classes)} values."

    def strata(self) -> np.ndarray:
        if np.sum(np.bincount(self.data.y.astype(int)) >= 2) < 2:
            raise ValueError(
                f"target {self.data.target!r} needs at least two labels with two rows or more each."
            )
        return self.data.y

    def estimators(self) -> dict[str, Any]:
        return {"bart": BARTClassifier()}

    def predict(self, model: Any, test: Data, level: float) -> np.ndarray:
        places = [self.classes.index(label) for label in model.classes_.tolist()]
        return np.asarray(model.predict_proba(test.inputs) @ np.eye(len(self.classes))[places])

    def predict_rival(self, train: Data, test: Data, level: float, boosting: Boosting) -> np.ndarray:
        return boosting.chances(train, test)

    def marks(self, held: Validation) -> np.ndarray:
        return np.asarray(held.observed[:, None] == np.arange(len(self.classes)))

    def losses(self, held: Validation, chances: np.ndarray) -> np.ndarray:
        return np.asarray(-np.log((chances * self.marks(held)).sum(axis=1).clip(min=_LEAST_CHANCE)))

    def figures(self, held: Validation, chances: np.ndarray) -> dict[str, float]:
        marks = self.marks(held)
        areas = [
            roc_auc_score(own, said, sample_weight=held.rows.weights)
            for own, said in zip(marks.T, chances.T, strict=True)
            if own.any() and not own.all()
        ]
        return (
            held.loss("log_loss", self.losses(held, chances))
            | held.share("accuracy", chances.argmax(axis=1) == held.observed)
            | {
                "auc": np.mean(areas) if areas else np.nan,
                "brier": held.mean(((chances - marks) ** 2).sum(axis=1)),
            }
        )

    def accuracy(self, held: Validation) -> pd.DataFrame:
        return pd.DataFrame(
            {"model": name} | self.figures(held, found) for name, found in held.predicted.items()
        )

    def shares(self) -> np.ndarray:
        return (
            np.bincount(self.data.y.astype(int), self.data.weights, len(self.classes))
            / self.data.weights.sum()
        )

    def guessing(self, held: Validation) -> dict[str, Any]:
        """The figures of giving every row the labels' shares."""
        return self.figures(held, np.tile(self.shares(), (len(held.rows), 1)))

    def show_accuracy(self, report: Report, held: Validation) -> None:
        rows = [
            *self.accuracy(held).to_dict("records"),
            {"model": "The labels' shares"} | self.guessing(held),
        ]
        shown = [
            {
                "model": row["model"],
                "log loss": with_range(row, "log_loss", number),
                "accuracy": with_range(row, "accuracy", "{:.1%}".format),
            }
            | {title: row[key] for key, title in self.more_figures.items()}
            for row in rows
        ]
        report.table(
            shown,
            "Brackets hold 95% intervals. The last line uses no column, and so always names the commonest "
            "label. Lower is better for the log loss, which counts no probability as below "
            f"{_LEAST_CHANCE:g}, and for the Brier score, which is summed over the labels. AUC is the chance "
            "that a row with a label is ranked above one without it, averaged over the labels.",
        )
        lines = [
            {"label": str(label), "rows": int(own.sum())}
            | {name: held.mean(found.argmax(axis=1) == code, own) for name, found in held.predicted.items()}
            for code, (label, own) in enumerate(zip(self.classes, self.marks(held).T, strict=True))
            if own.any()
        ]
        formats = dict.fromkeys(held.predicted, ".1%")
        report.table(
            lines, "The share of each label's rows that were given that label", formats, len(lines) > 10
        )
        report.record("by_label", lines, keys=["label"])

    def show_uncertainty(self, report: Report, held: Validation) -> None:
        calibration.show_calibration(report, held, self.classes)

    def lead(self, held: Validation, ours: dict[Any, Any], theirs: dict[Any, Any]) -> str:
        """With a rare label, naming only the common ones scores a high accuracy, so that is left out."""
        shares, guess = self.shares(), self.guessing(held)
        loss, rival, plain = (number(row["log_loss"]) for row in (ours, theirs, guess))
        if shares[shares > 0].min() * np.count_nonzero(shares) >= _RARE:
            words = (
                f"correctly for {ours['accuracy']:.1%}, with a log loss of {loss}; gradient boosting gets "
                f"{theirs['accuracy']:.1%} and a log loss of {rival}, which is {held.verdict()}. The labels' "
                f"shares alone give {guess['accuracy']:.1%} and {plain}"
            )
        else:
            auc = "" if pd.isna(ours["auc"]) else f" and an AUC of {ours['auc']:.3f}"
            words = (
                f"with a log loss of {loss}{auc}; gradient boosting's log loss is {rival}, which is "
                f"{held.verdict()}. The labels' shares alone give {plain}"
            )
        return f"{words}{', so BART does no better than that' * bool(ours['log_loss'] >= guess['log_loss'])}."

    def headline(self, held: Validation) -> tuple[str, dict[str, float]]:
        ours, theirs = self.accuracy(held).to_dict("records")
        caution = " BART's probabilities are off in part of the range." * (
            len(calibration.bands_off(held)) > 0
        )
        return (
            f"predicts {self.data.target} {self.lead(held, ours, theirs)}{caution}",
            {key: ours[key] for key in ("log_loss", "accuracy", "auc")}
            | {"baseline_log_loss": theirs["log_loss"]},
        )


class Ordered(Labels):
    more_figures: ClassVar = Labels.more_figures | {"steps_off": "mean steps off"}

    def describe(self) -> str:
        steps = " < ".join(map(str, self.classes))
        return (
            f"It is read as steps of one scale: {steps}. Gradient boosting, the rival, is not told the order."
        )

    def estimators(self) -> dict[str, Any]:
        return {"bart": BARTClassifier(ordered=True)}

    def figures(self, held: Validation, chances: np.ndarray) -> dict[str, float]:
        medians = (chances.cumsum(axis=1) < 0.5).sum(axis=1)
        return super().figures(held, chances) | {"steps_off": held.mean(np.abs(medians - held.observed))}

    def lead(self, held: Validation, ours: dict[Any, Any], theirs: dict[Any, Any]) -> str:
        usual = super().lead(held, ours, theirs)
        return f"{usual} BART's median label is {ours['steps_off']:.2f} steps off on average."
