"""The `fit` notebook: fit a table, test the fit on held-out rows, and say how far to trust it."""

from workbench.studies.fit.fitting import fit_all_rows, make_model
from workbench.studies.fit.held_out import show_accuracy, show_uncertainty
from workbench.studies.fit.reading import prepare
from workbench.studies.fit.sections import (
    conclude,
    show_convergence,
    show_data,
    show_features,
    show_shapes,
    show_timings,
)
from workbench.studies.fit.validation import validate

__all__ = [
    "conclude",
    "fit_all_rows",
    "make_model",
    "prepare",
    "show_accuracy",
    "show_convergence",
    "show_data",
    "show_features",
    "show_shapes",
    "show_timings",
    "show_uncertainty",
    "validate",
]
