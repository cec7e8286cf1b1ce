"""The user's table, as the model will see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.reports.markup import number
from workbench.tables.columns import Column, Label
from workbench.tables.labels import listed

# The parameters that name a column for the estimator's `fit`, and its keyword for each.
TERMS = {
    "event": "event",
    "exposure": "exposure",
    "weight": "sample_weight",
    "offset": "offset",
    "groups": "groups",
}
_KINDS = {"boolean": "true or false", "ordered": "ordered category"}


@dataclass(frozen=True)
class Data:
    name: str
    sha256: str
    target: str
    model: str  # the kind, as the parameter of that name has it
    transform: str | None
    table: pd.DataFrame  # the features, and the columns that have roles
    y: np.ndarray  # for labels, positions in `classes`
    classes: tuple[Label, ...] | None
    columns: tuple[Column, ...]  # of the features
    encoded: np.ndarray
    roles: dict[str, str]  # by parameter, the column that it named
    numbers: np.ndarray  # each row's in the file, from 1 below the header
    left_out: dict[str, list[int]]  # row numbers, by reason
    dropped: Sequence[str] = ()
    warnings: Sequence[str] = ()
    seconds: float = 0.0
    test: "Data | None" = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def X(self) -> pd.DataFrame:
        """The features."""
        return self._only([column.name for column in self.columns])

    @property
    def terms(self) -> dict[str, str]:
        """The keywords of the estimator's `fit` that name columns of `inputs`."""
        return {term: self.roles[role] for role, term in TERMS.items() if role in self.roles}

    @property
    def inputs(self) -> pd.DataFrame:
        """The features, and the columns that `terms` name."""
        return self._only([*(column.name for column in self.columns), *self.terms.values()])

    @property
    def response(self) -> Any:
        """The target as the model takes it: numbers, or labels."""
        if self.classes is None:
            return self.y
        labels = np.array(self.classes)[self.y.astype(int)]
        return pd.Categorical(labels, self.classes, ordered=True) if self.model == "ordered" else labels

    @property
    def weights(self) -> np.ndarray:
        return self.values("weight", 1)

    def cells(self, role: str) -> pd.Series:
        return self.table[self.roles[role]]

    def values(self, role: str, otherwise: float = 0) -> np.ndarray:
        """The numbers in a role's column, if it has one."""
        return (
            self.cells(role).to_numpy(float) if role in self.roles else np.full(len(self), float(otherwise))
        )

    def take(self, rows: np.ndarray) -> "Data":
        parts = {name: getattr(self, name)[rows] for name in ("y", "encoded", "numbers")}
        return replace(self, table=self.table.iloc[rows], **parts)

    def refuse(self, rows: np.ndarray, need: str) -> None:
        """Raise if any row is marked, naming it as the file does."""
        if rows.any():
            raise ValueError(
                f"{need}, which fails in rows {listed(self.numbers[rows].tolist())} of {self.name}."
            )

    def _only(self, names: Sequence[Any]) -> pd.DataFrame:
        return self.table[list(names)]


def describe_columns(data: Data) -> pd.DataFrame:
    """The target, then each feature: its kind, its missing cells and its range."""
    rows = [_describe(Column(data.target, labels=data.classes), data.y) | {"kind": "target"}]
    return pd.DataFrame(rows + [_describe(*pair) for pair in zip(data.columns, data.encoded.T, strict=True)])


def _describe(column: Column, cells: np.ndarray) -> dict[str, Any]:
    present = cells[~np.isnan(cells)]
    return {
        "column": column.name,
        "kind": "duration (s)" if column.notation == "duration" else _KINDS.get(column.kind, column.kind),
        "missing": len(cells) - len(present),
        "distinct": len(np.unique(present)),
        "values": _values(column, present) if len(present) else "none",
    }


def _values(column: Column, present: np.ndarray) -> str:
    if column.labels is not None and column.kind == "ordered":
        return f"{column.labels[0]} to {column.labels[-1]}"
    if column.labels is not None:
        counts = np.bincount(present.astype(int))
        shares = [
            f"{column.labels[code]} {counts[code] / len(present):.0%}" for code in np.argsort(-counts)[:3]
        ]
        return ", ".join(shares) + (f" and {len(counts) - 3:,} more" if len(counts) > 3 else "")
    if column.kind == "boolean":
        return f"true {present.mean():.0%}"
    points = np.quantile(present, [0, 1, 0.5], method="nearest")
    if column.kind == "date":
        low, high, middle = np.datetime_as_string(points.astype("M8[s]"), "D")
    else:
        low, high, middle = (number(int(point) if point.is_integer() else point) for point in points.tolist())
    return f"{low} to {high}, median {middle}"
