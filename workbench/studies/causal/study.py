"""The user's table as an observational study, and its fit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.bart import BCFRegressor, arguments
from workbench.interpret.units import text
from workbench.reports.markup import number
from workbench.studies.fit import reading as tables
from workbench.studies.fit.data import Data
from workbench.studies.fit.fitting import Fit, configured, quietly
from workbench.studies.lists import as_texts
from workbench.tables.datasets import TARGETS
from workbench.tables.labels import listed
from workbench.tables.read import named

OVERLAP = (0.05, 0.95)
_PLAIN = ({"0", "1"}, {"false", "true"})  # treatments that need no `treated`
_MOST_LABELS = 20


@dataclass(frozen=True)
class Study:
    data: Data
    treatment: str
    labels: np.ndarray  # for each row
    treated: Any
    propensity: np.ndarray | None
    subgroups: list[str]
    level: float
    unit: str | None = None

    @property
    def outcome(self) -> str:
        target, classes = self.data.target, self.data.classes
        return f"the chance that {target} is {classes[1]}" if classes else target

    @property
    def factor(self) -> int:
        """From an effect to its `unit`."""
        return 100 if self.data.classes else 1

    def amount(self, effect: float, with_unit: bool = True) -> str:
        return number(self.factor * effect) + f" {self.unit}" * bool(self.unit and with_unit)


@dataclass(frozen=True)
class CausalFit(Fit):
    is_treated: np.ndarray
    propensity: np.ndarray
    terms: dict[str, Any]  # beside X, what the effect on these rows depends on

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
    *,
    unit: str | None = None,
    **reading: Any,
) -> Study:
    """Rows that lack the outcome, the treatment, or a given propensity or group, are left out."""
    level = arguments.between("level", level, 0, 1)
    if data == "nhefs":
        outcome, treatment = outcome or TARGETS[data], treatment or "qsmk"
        unit = unit or ("kg" if outcome == TARGETS[data] else None)
    if outcome is None or treatment is None:
        raise ValueError("Name two columns of data, with `outcome` and `treatment`.")
    roles: dict[str, Any] = {"role": "outcome", "treatment": treatment, "propensity": propensity}
    found = tables.prepare(data, outcome, transform="none", **roles, **reading)
    if found.classes is not None and len(found.classes) != 2:
        raise ValueError(f"outcome must hold numbers or two labels, but it holds {listed(found.classes)}.")
    labels = found.cells("treatment")
    if treated is None and labels.nunique() == 2 and {text(x).lower() for x in labels.unique()} not in _PLAIN:
        raise ValueError(f"Say which of {listed(labels.unique().tolist())} is the treatment, with `treated`.")
    return Study(
        data=found,
        treatment=str(labels.name),
        labels=labels.to_numpy(),
        treated=treated,
        propensity=None if propensity is None else found.cells("propensity").to_numpy(),
        subgroups=named(
            found.X, as_texts("subgroups", subgroups), "The table that is adjusted for", "subgroups"
        ),
        level=level,
        unit="percentage points" if found.classes else unit,
    )


def fit(study: Study, scale: str, **settings: Any) -> CausalFit:
    data, started = study.data, time.perf_counter()
    model = configured(BCFRegressor(outcome="binary" if data.classes else "normal"), scale, settings)
    with quietly():
        model.fit(data.inputs, data.y, study.labels, study.propensity, treated=study.treated, **data.terms)
    seconds = time.perf_counter() - started
    chances = model.propensity(data.X) if study.propensity is None else study.propensity.astype(np.float64)
    terms = {"propensity": chances} | ({"groups": data.cells("groups").to_numpy()} if data.terms else {})
    return CausalFit(model, data, seconds, study.labels == model.treatments_[1], chances, terms)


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
