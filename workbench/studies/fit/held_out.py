"""The sections of the fit report on held-out rows. Each kind of target has its own figures."""

from workbench.reports.report import Report
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation


def show_accuracy(report: Report, data: Data, validation: Validation) -> None:
    report.note(validation.split.method)
    if data.classes and data.test is None and data.weights.mean() > 2 and data.X.duplicated().mean() > 0.25:
        report.note(
            "This looks like a table of frequencies. Each row is held out with all its repeats, while rows "
            "of the same features and other labels stay, so both models look far worse than they are. For "
            "a fair test, give each case a row of its own, or set test_data.",
            warning=True,
        )
    report.record("accuracy", validation.accuracy(), keys=["model"])
    validation.kind.show_accuracy(report, validation)


def show_uncertainty(report: Report, data: Data, validation: Validation) -> None:
    validation.kind.show_uncertainty(report, validation)


def headline(data: Data, validation: Validation) -> tuple[str, dict[str, float]]:
    """The answer in words, and its figures."""
    words, figures = validation.kind.headline(validation)
    return f"On {len(validation.rows):,} {validation.split.rows}, {validation.name} {words}", figures
