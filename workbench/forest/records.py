"""Reads the schema's small records from JSON, holding each field to its declared type."""

import reprlib
from collections.abc import Iterable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from workbench.forest.checks import require
from workbench.tables.choices import check_choice
from workbench.tables.columns import Label

Record = dict[str, Any]
field_types = cache(get_type_hints)


def from_json(kind: Any, value: Any, where: str) -> Any:
    """`value` as the type `kind`, with dicts made into dataclasses and lists into tuples."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if type(value) in arguments:
            return value
        return from_json(arguments[0], value, where)
    if origin is Literal:
        return check_choice(where, value, arguments)
    if origin is tuple and isinstance(value, list):
        return tuple(from_json(arguments[0], item, where) for item in value)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        types = field_types(kind)
        require(value.keys() <= types.keys(), f"{where} has unknown fields {sorted(value.keys() - types)}")
        return kind(**{name: from_json(types[name], item, f"{where}.{name}") for name, item in value.items()})
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise ValueError(f"{where} cannot be {reprlib.repr(value)}")


def plain_labels(labels: Iterable[Any], what: str) -> tuple[Label, ...]:
    """Labels as the built-in values that a model file can hold."""
    plain = []
    for label in labels:
        is_numpy = isinstance(label, np.generic) and label.dtype.kind in "biufU"
        require(is_numpy or isinstance(label, Label), f"{what} must be text or numbers, unlike {label!r}")
        plain.append(label.item() if is_numpy else label)
    return tuple(plain)
