"""The model, and its final fit on every row."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from workbench.bart import ConvergenceWarning
from workbench.reports.parameters import check_choice
from workbench.studies.fit.data import Data
from workbench.studies.fit.kinds import kind_of
from workbench.tables.labels import TableWarning

_SIZES = {
    "tiny": {"n_trees": 20, "n_burn": 20, "n_draws": 20, "n_chains": 2},
    "paper": {"n_chains": 8},
}
_CHOSEN_BY_AUTO = {"n_trees", "n_burn", "beta"}
_USUAL = {
    "noise": "auto",
    "tails": "normal",
    "sparse": False,
    "auto": False,
}  # so no fault where they do not apply


@dataclass(frozen=True)
class Fit:
    model: Any
    data: Data
    seconds: float


def configured(estimator: Any, scale: str, settings: dict[str, Any]) -> Any:
    """A setting of None is left to the scale, then to auto=True, and then to the estimator."""
    chosen = _SIZES.get(scale, {}) | {name: value for name, value in settings.items() if value is not None}
    usual = {"noise": "auto", "auto": not chosen.keys() & _CHOSEN_BY_AUTO}
    known = estimator.get_params()
    for name, value in chosen.items():
        if name not in known and (name not in _USUAL or value != _USUAL[name]):
            raise ValueError(f"{name} does not apply to {type(estimator).__name__}, so leave it out.")
    return estimator.set_params(**{name: value for name, value in (usual | chosen).items() if name in known})


def make_model(data: Data, sampler: str, scale: str, **settings: Any) -> Any:
    """An unfitted estimator of the data's kind. `settings` are its parameters."""
    check_choice("sampler", sampler, ["bart", "xbart"])
    estimators = kind_of(data).estimators()
    if sampler not in estimators:
        raise ValueError(f"sampler must be bart for model={data.model!r}.")
    return configured(estimators[sampler], scale, settings)


def model_name(model: Any) -> str:
    return "XBART" if type(model).__name__.startswith("XBART") else "BART"


@contextmanager
def quietly() -> Iterator[None]:
    """Without the warnings that the report gives in their own sections."""
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def fit_all_rows(model: Any, data: Data) -> Fit:
    """A copy of `model` after `fit(data.inputs, data.response, **data.terms)`, and how long that took."""
    started = time.perf_counter()
    with quietly():
        fitted = clone(model).fit(data.inputs, data.response, **data.terms)
    return Fit(fitted, data, time.perf_counter() - started)
