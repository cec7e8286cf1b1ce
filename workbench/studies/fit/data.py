"""The user's table, as the model will see it."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.bart.classification import MAX_CLASSES
from workbench.reports.jobs import file_hash
from workbench.reports.markup import number
from workbench.studies.lists import as_texts
from workbench.tables.columns import Column, Label
from workbench.tables.datasets import TARGETS, table_path
from workbench.tables.encode import encode, learn_columns
from workbench.tables.frames import remember
from workbench.tables.labels import TableWarning, listed
from workbench.tables.read import named, read_table

FEWEST_ROWS = 10
_TRANSFORMS = {None: None, "none": None, "log": "log"}
_KINDS = {"boolean": "true or false", "ordered": "ordered category"}


@dataclass(frozen=True)
class Data:
    name: str
    sha256: str
    target: str
    transform: str | None
    X: pd.DataFrame
    y: np.ndarray  # for labels, positions in `classes`
    classes: tuple[Label, ...] | None
    columns: tuple[Column, ...]
    encoded: np.ndarray
    dropped: Sequence[str]
    left_out: dict[str, list[int]]  # row numbers, from 1 below the header, by reason
    warnings: list[str]
    seconds: float

    @property
    def response(self) -> np.ndarray:
        """The target as the model takes it: numbers, or labels."""
        return self.y if self.classes is None else np.array(self.classes)[self.y.astype(int)]


def prepare(
    data: str,
    target: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    transform: str | None = None,
    needed: Mapping[str, str] | None = None,
    missing: Sequence[str] = (),
    role: str = "target",
    **reading: Any,
) -> Data:
    """Read a file or a bundled table, and leave out the rows that lack the target or a `needed` column.

    `role`, and the keys of `needed`, are the parameters that named those columns.
    """
    started = time.perf_counter()
    if transform not in _TRANSFORMS:
        raise ValueError(f"transform must be 'log' or 'none', not {transform!r}.")
    if data == "diamonds" and target is None:
        transform = transform or "log"  # the worked example: prices vary in proportion to their size
    path, target = table_path(data), target or TARGETS.get(data)
    drop, categorical = as_texts("drop", drop), as_texts("categorical", categorical)
    if target in drop:
        raise ValueError(f"{target!r} is the target, so it cannot be in drop.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TableWarning)
        table = read_table(
            path, drop=drop, categorical=categorical, missing=as_texts("missing", missing), **reading
        )
        if target is None:
            raise ValueError(f"Name the column to predict with `target`: one of {listed(list(table), 30)}.")
        (target,) = named(table, [target], path.name, role)
        y, classes = _response(table, target, _TRANSFORMS[transform])
        reasons = {f"{target} is missing": np.isnan(y), f"{target} is infinite": np.isinf(y)}
        for parameter, given in (needed or {}).items():
            (name,) = named(table, [given], path.name, parameter)
            reasons[f"{name} is missing"] = table[name].isna().to_numpy()
        usable = ~np.any(list(reasons.values()), axis=0)
        X = table.drop(columns=target)[usable].reset_index(drop=True)
        _check(X, y, usable, target, _TRANSFORMS[transform])
        columns = learn_columns(X)
    # Settled once, so that a fold never reads a column another way than the whole table does.
    X = X.astype(
        {name: "category" for name, column in zip(X, columns, strict=True) if column.kind == "category"}
    )
    remember(X, {column.name: column for column in columns}, columns[0].missing)
    return Data(
        name=path.name.removesuffix(".csv.gz"),
        sha256=file_hash(path),
        target=str(target),
        transform=_TRANSFORMS[transform],
        X=X,
        y=y[usable],
        classes=classes,
        columns=columns,
        encoded=encode(columns, X),
        dropped=drop,
        left_out={why: (np.flatnonzero(rows) + 1).tolist() for why, rows in reasons.items() if rows.any()},
        warnings=[str(warning.message) for warning in caught if warning.category is TableWarning],
        seconds=time.perf_counter() - started,
    )


def _response(
    table: pd.DataFrame, target: str, transform: str | None
) -> tuple[np.ndarray, tuple[Label, ...] | None]:
    """Numbers; or, for labels and for numbers that are all 0 or 1, positions among the classes."""
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        (column,) = learn_columns(table[[target]])
    y = encode([column], table)[:, 0]
    classes = (False, True) if column.kind == "boolean" else column.labels
    if column.kind == "number" and np.unique(y[np.isfinite(y)]).tolist() == [0, 1]:
        classes = (0, 1)
    examples = listed([str(value) for value in table[target].dropna().unique()], 3)
    if column.kind == "date" or len(classes or ()) > MAX_CLASSES:
        raise ValueError(
            f"target {target!r} must hold numbers, or at most {MAX_CLASSES} labels, but it holds {examples}."
        )
    if classes and transform:
        raise ValueError(f"transform needs a target of numbers, but {target!r} holds the labels {examples}.")
    return y, classes


def _check(X: pd.DataFrame, y: np.ndarray, usable: np.ndarray, target: str, transform: str | None) -> None:
    if X.shape[1] == 0:
        raise ValueError(f"data has no column to predict {target!r} from.")
    if len(X) < FEWEST_ROWS:
        raise ValueError(
            f"data has {len(X)} rows with a value of {target!r}; at least {FEWEST_ROWS} are needed."
        )
    if transform == "log" and (rows := (np.flatnonzero(usable & (y <= 0)) + 1).tolist()):
        raise ValueError(f"transform='log' needs a positive {target!r}, which fails in rows {listed(rows)}.")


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
