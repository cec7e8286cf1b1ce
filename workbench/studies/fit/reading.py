"""Read the user's table, give its columns their roles, and refuse what no model could fit."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.reports.jobs import file_hash
from workbench.reports.parameters import check_choice
from workbench.studies.fit.data import TERMS, Data
from workbench.studies.fit.kinds import KINDS, kind_of
from workbench.studies.fit.target import read_target
from workbench.studies.lists import as_texts
from workbench.tables.columns import Column
from workbench.tables.datasets import TARGETS, table_path
from workbench.tables.encode import encode, learn_columns
from workbench.tables.frames import remember
from workbench.tables.labels import TableWarning, Unseen, label_codes, listed, loosely
from workbench.tables.read import named, read_table

FEWEST_ROWS = 10
_SPLITS = ("validate_by_group", "validate_by_time")
_ROLES = (*TERMS, *_SPLITS, "treatment", "propensity")
_NUMBERS = ("exposure", "weight", "offset")
# What a bundled table's usual target needs.
_EXAMPLES = {
    "diamonds": ("numbers", {}),
    "fatalities": ("counts", {"exposure": "million_miles", "groups": "state"}),
    "veteran": ("survival", {"event": "status"}),
}


def prepare(
    data: str,
    target: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    transform: str | None = None,
    needed: Sequence[str] = (),
    *,
    model: str = "auto",
    order: Sequence[str] = (),
    happened: Any = None,
    test_data: str | None = None,
    role: str = "target",
    **options: Any,
) -> Data:
    """Read a file or a bundled table, and leave out the rows that lack the target or a column with a role.

    The arguments are the notebook's parameters, and `role` is the one that named the target. `options` are
    those that give a column a role, such as `groups`, and those of `read_table`. Rows that lack a `needed`
    column are left out too.
    """
    started, path = time.perf_counter(), table_path(data)
    check_choice("model", model, ["auto", *KINDS])
    drop, order = as_texts("drop", drop), as_texts("order", order)
    given = {name: str(value) for name in _ROLES if (value := options.pop(name, None)) is not None}
    if target is None and data in _EXAMPLES and model in ("auto", _EXAMPLES[data][0]):
        model, usual = _EXAMPLES[data]
        given = {name: value for name, value in usual.items() if value not in drop} | given
        transform = transform or ("log" if data == "diamonds" else None)  # prices vary in proportion
    check_choice("transform", transform or "none", ["log", "none"])
    if len(asked := [name for name in _SPLITS if name in given] + ["test_data"] * bool(test_data)) > 1:
        raise ValueError(f"Give only one way to validate, not {' and '.join(asked)}.")
    if (target := TARGETS.get(data) if target is None else str(target)) in drop:
        raise ValueError(f"{target!r} is the {role}, so it cannot be in drop.")
    kept = {loosely(name) for name in given.values()}  # for their roles, though not as features
    options["missing"] = as_texts("missing", options.get("missing", ()))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TableWarning)
        unread = [name for name in drop if loosely(name) not in kept]
        table = read_table(path, drop=unread, categorical=as_texts("categorical", categorical), **options)
        if target is None:
            raise ValueError(f"Name the column to predict with `target`: one of {listed(list(table), 30)}.")
        (target,) = named(table, [target], path.name, role)
        roles = {
            parameter: named(table, [name], path.name, parameter)[0] for parameter, name in given.items()
        }
        features = _features(list(table), {role: target} | roles, drop)
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            others = learn_columns(table[list(dict.fromkeys([target, *roles.values()]))])
        model, wanted = read_target(table[target], others[0], model, order, roles, role)
        found = _usable(path, table, wanted, roles, happened, named(table, needed, path.name, "needed"))
        if len(found) < FEWEST_ROWS:
            raise ValueError(f"data has {len(found)} usable rows; at least {FEWEST_ROWS} are needed.")
        columns = learn_columns(found.table[features])
        settled: dict[str, Any] = {"model": model, "transform": None if transform == "none" else transform}
        found = _encoded(replace(found, **settled), columns)
        if test_data:
            every = {column.name: column for column in (*columns, *others)}
            table = read_table(table_path(test_data), columns=list(every.values()), **options)
            table = table[named(table, list(map(str, every)), "test_data")].set_axis(list(every), axis=1)
            test = _usable(table_path(test_data), table, wanted, roles, happened)
            if not len(test):
                raise ValueError(f"test_data has no usable row with a value of {target!r}.")
            found = replace(found, test=_encoded(replace(test, **settled), columns))
    said = [str(warning.message) for warning in caught if warning.category is TableWarning]
    return replace(found, dropped=drop, warnings=said, seconds=time.perf_counter() - started)


def _features(names: list[str], roles: dict[str, str], drop: Sequence[str]) -> list[str]:
    """A column with a role is no feature, but for the time that orders a validation."""
    (first, target), *others = roles.items()
    seen = {target: first}
    for role, name in others:
        if name == target or (name in seen and role not in _SPLITS):
            raise ValueError(f"{seen[name]} and {role} must be different columns, but both are {name!r}.")
        if role != "validate_by_time" or loosely(name) in map(loosely, drop):
            seen[name] = role
    if not (features := [name for name in names if name not in seen]):
        use = "adjust for" if "treatment" in roles else f"predict {target!r} from"
        raise ValueError(f"data has no column to {use}.")
    return features


def _usable(
    path: Path,
    table: pd.DataFrame,
    target: Column,
    roles: dict[str, str],
    happened: Any,
    needed: Sequence[str] = (),
) -> Data:
    """The rows that can be used. Their features are yet to be encoded."""
    y = encode([replace(target, unseen="error")], table)[:, 0]
    reasons = {f"{target.name} is missing": np.isnan(y), f"{target.name} is infinite": np.isinf(y)}
    reasons |= {f"{name} is missing": table[name].isna().to_numpy() for name in (*roles.values(), *needed)}
    for role, name in roles.items():
        cells = table[name]
        if role in _NUMBERS and cells.dtype.kind not in "iuf":
            raise ValueError(f"{role} must name a column of numbers, but {name!r} holds {_some(cells)}.")
        if role == "validate_by_time" and cells.dtype.kind not in "iufmM":
            raise ValueError(
                f"{role} must name a column of dates or numbers, but {name!r} holds {_some(cells)}."
            )
        if role == "weight":
            reasons[f"{name} is 0"] = cells.to_numpy(float, na_value=np.nan) == 0
    usable = ~np.any(list(reasons.values()), axis=0)
    table = table.drop(columns=target.name)[usable].reset_index(drop=True)
    if "event" in roles:
        table[roles["event"]] = _events(table[roles["event"]], happened)
    return Data(
        name=path.name.removesuffix(".csv.gz"),
        sha256=file_hash(path),
        target=str(target.name),
        model="numbers",
        transform=None,
        table=table,
        y=y[usable],
        classes=target.labels,
        columns=(),
        encoded=np.empty((len(table), 0)),
        roles=roles,
        numbers=np.flatnonzero(usable) + 1,
        left_out={why: (np.flatnonzero(rows) + 1).tolist() for why, rows in reasons.items() if rows.any()},
    )


def _events(cells: pd.Series, happened: Any) -> np.ndarray:
    labels = (0, 1) if happened is None else (happened,)
    codes, distinct = pd.factorize(cells)
    positions = label_codes(
        Column(None, "category", labels, unseen="missing"), 0, distinct.tolist(), Unseen()
    )
    if happened is None and np.isnan(positions).any():
        raise ValueError(
            f"event {cells.name!r} holds {_some(cells)}, and not only 1 and 0. Say which value means that "
            "the event happened, with `happened`."
        )
    if happened is not None and len(cells) and np.isnan(positions).all():
        raise ValueError(f"happened must be one of {_some(cells)}, not {happened!r}.")
    return np.asarray(positions[codes] == len(labels) - 1)


def _encoded(data: Data, columns: tuple[Column, ...]) -> Data:
    # Settled once, so that a fold never reads a column another way than the whole table does.
    table = data.table.astype({column.name: "category" for column in columns if column.kind == "category"})
    remember(table, {column.name: column for column in columns}, columns[0].missing)
    data = replace(data, table=table, columns=columns, encoded=encode(columns, table))
    for role in data.roles.keys() & _NUMBERS:
        values, name = data.values(role), data.roles[role]
        data.refuse(np.isinf(values), f"{role} needs a finite {name!r}")
        data.refuse((values <= 0) & (role != "offset"), f"{role} needs a positive {name!r}")
    kind_of(data).check()
    return data


def _some(cells: pd.Series) -> str:
    return listed([str(value) for value in cells.dropna().unique()], 5)
