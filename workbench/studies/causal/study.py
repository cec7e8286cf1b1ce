"""The user's table as an observational study, and its fit."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.bart import BCFRegressor, arguments
from workbench.interpret.units import text
from workbench.studies.fit import data as tables
from workbench.studies.fit.fitting import Fit, sized
from workbench.studies.lists import as_texts
from workbench.tables.datasets import TARGETS
from workbench.tables.labels import TableWarning, find_names, listed
from workbench.tables.read import named

OVERLAP = (0.05, 0.95)
_PLAIN = ({"0", "1"}, {"false", "true"})  # treatments that need no `treated`
_MOST_LABELS = 20


@dataclass(frozen=True)
class Study:
    data: tables.Data  # without the treatment and the propensity
    treatment: str
    labels: np.ndarray  # for each row
    treated: Any
    propensity: np.ndarray | None
    subgroups: list[str]
    level: float

    @property
    def outcome(self) -> str:
        target, classes = self.data.target, self.data.classes
        return f"the chance that {target} is {classes[1]}" if classes else target


@dataclass(frozen=True)
class CausalFit(Fit):
    is_treated: np.ndarray
    propensity: np.ndarray

    @property
    def overlaps(self) -> np.ndarray:
        return (OVERLAP[0] <= self.propensity) & (self.propensity <= OVERLAP[1])


def prepare(
    data: str,
    outcome: str | None = None,
    treatment: str | None = None,
    treated: str | None = None,
    propensity: str | None = None,
    subgroups: Sequence[str] = (),
    level: float = 0.95,
    **reading: Any,
) -> Study:
    """Rows that lack the outcome, the treatment or a given propensity are left out."""
    level = arguments.between("level", level, 0, 1)
    if data == "nhefs":
        outcome, treatment = outcome or TARGETS[data], treatment or "qsmk"
    if outcome is None or treatment is None:
        raise ValueError("Name two columns of data, with `outcome` and `treatment`.")
    needed = {"treatment": str(treatment)} | ({} if propensity is None else {"propensity": str(propensity)})
    if len({outcome, *needed.values()}) <= len(needed):
        raise ValueError("outcome, treatment and propensity must be different columns.")
    whole = tables.prepare(data, outcome, transform="none", needed=needed, role="outcome", **reading)
    if whole.classes is not None and len(whole.classes) != 2:
        raise ValueError(f"outcome must hold numbers or two labels, but it holds {listed(whole.classes)}.")
    roles = find_names(list(needed.values()), list(whole.X), whole.name)
    rest = [j for j in range(len(whole.columns)) if j not in roles]
    if not rest:
        raise ValueError("data has no column to adjust for.")
    X, columns, labels = (
        whole.X.iloc[:, rest],
        tuple(whole.columns[j] for j in rest),
        whole.X.iloc[:, roles[0]],
    )
    if treated is None and labels.nunique() == 2 and {text(x).lower() for x in labels.unique()} not in _PLAIN:
        raise ValueError(f"Say which of {listed(labels.unique().tolist())} is the treatment, with `treated`.")
    return Study(
        data=replace(whole, X=X, columns=columns, encoded=whole.encoded[:, rest]),
        treatment=str(labels.name),
        labels=labels.to_numpy(),
        treated=treated,
        propensity=None if propensity is None else whole.X.iloc[:, roles[1]].to_numpy(),
        subgroups=named(X, as_texts("subgroups", subgroups), "The table that is adjusted for", "subgroups"),
        level=level,
    )


def fit(study: Study, scale: str, **settings: Any) -> CausalFit:
    data, started = study.data, time.perf_counter()
    model = BCFRegressor(**sized(scale, settings))
    with warnings.catch_warnings(action="ignore", category=TableWarning):  # the report has shown them
        model.fit(data.X, data.y, study.labels, study.propensity, treated=study.treated)
    seconds = time.perf_counter() - started
    chances = model.propensity(data.X) if study.propensity is None else study.propensity.astype(np.float64)
    return CausalFit(model, seconds, study.labels == model.treatments_[1], chances)


def balance(study: Study, found: CausalFit) -> list[dict[str, Any]]:
    """How far apart the arms are in each column, in standard deviations; for labels, in the worst one."""
    lines = []
    chances = found.propensity.clip(*OVERLAP)
    weightings = {
        "as observed": np.ones(len(chances)),
        "weighted": 1 / np.where(found.is_treated, chances, 1 - chances),
    }
    for column, cells in zip(study.data.columns, study.data.encoded.T, strict=True):
        known = np.isfinite(cells)
        arms = [found.is_treated & known, ~found.is_treated & known]
        values = cells[:, None]
        if column.kind == "category":
            values = values == np.argsort(-np.bincount(cells[known].astype(int)))[:_MOST_LABELS]
        if not all(arm.any() for arm in arms) or not (spread := values[known].std(axis=0)).any():
            continue
        for name, weights in weightings.items():
            gap = np.subtract(*(np.average(values[arm], axis=0, weights=weights[arm]) for arm in arms))
            lines.append(
                {
                    "column": column.name,
                    "rows": name,
                    "gap": np.max(abs(gap)[spread > 0] / spread[spread > 0]),
                }
            )
    return lines
