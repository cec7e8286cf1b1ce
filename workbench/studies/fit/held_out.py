"""The sections of the fit report on held-out rows. Each kind of target has its own figures."""

from workbench.reports.report import Report
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation


def show_accuracy(report: Report, data: Data, validation: Validation) -> None:
    report.note(validation.split.method)
    report.record("accuracy", validation.accuracy(), keys=["model"])
    validation.kind.show_accuracy(report, validation)


def show_uncertainty(report: Report, data: Data, validation: Validation) -> None:
    validation.kind.show_uncertainty(report, validation)


def headline(data: Data, validation: Validation) -> tuple[str, dict[str, float]]:
    """The answer in words, and its figures."""
    words, figures = validation.kind.headline(validation)
    return f"On {len(validation.rows):,} {validation.split.rows}, {validation.name} {words}", figures
