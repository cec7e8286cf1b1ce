"""One object for each kind of target: its estimator, its rival, its figures and its words."""

from workbench.studies.fit.data import Data
from workbench.studies.fit.kinds.counts import Counts
from workbench.studies.fit.kinds.kind import Kind
from workbench.studies.fit.kinds.labels import Labels, Ordered
from workbench.studies.fit.kinds.numbers import Numbers
from workbench.studies.fit.kinds.survival import Survival

KINDS: dict[str, type[Kind]] = {
    "numbers": Numbers,
    "labels": Labels,
    "ordered": Ordered,
    "counts": Counts,
    "survival": Survival,
}


def kind_of(data: Data) -> Kind:
    return KINDS[data.model](data)
