"""Which kind of model a target gets, and how its cells are read."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.bart.classification import MAX_CLASSES
from workbench.studies.fit.kinds import KINDS
from workbench.tables.columns import Column
from workbench.tables.labels import Unseen, label_codes, listed


def read_target(
    cells: pd.Series, column: Column, model: str, order: Sequence[str], roles: Collection[str], role: str
) -> tuple[str, Column]:
    """The name of the kind, and `column` with the labels, if any, that the model is to have."""
    if column.kind == "boolean":
        column = replace(column, kind="category", labels=(False, True))
    numbers = np.unique(cells.dropna()).tolist() if cells.dtype.kind in "iuf" else None
    if model == "auto":
        signs = {
            "survival": "event" in roles,
            "counts": "exposure" in roles,
            "ordered": order or column.kind == "ordered",
            "labels": column.labels or numbers == [0, 1],
        }
        model = next((name for name, shown in signs.items() if shown), "numbers")
    if order and model != "ordered":
        raise ValueError(f"order is for model='ordered', not {model!r}.")
    takes_labels = KINDS[model].takes_labels
    if takes_labels and numbers and all(float(value).is_integer() for value in numbers):
        column = replace(column, kind="ordered", labels=tuple(map(int, numbers)))
    fits = 0 < len(column.labels or ()) <= MAX_CLASSES if takes_labels else column.kind == "number"
    if not fits:
        wanted = f"at most {MAX_CLASSES} labels" if takes_labels else "numbers"
        held = listed([str(value) for value in cells.dropna().unique()], 3)
        raise ValueError(
            f"{role} {column.name!r} must hold {wanted} for model={model!r}, but it holds {held}."
        )
    return model, _in_order(column, order) if model == "ordered" else column


def _in_order(column: Column, order: Sequence[str]) -> Column:
    labels = column.labels or ()
    if not order and (column.kind == "ordered" or not isinstance(labels[0], str)):
        return column
    scale = Column(None, "category", tuple(dict.fromkeys(order)), unseen="missing")
    places = label_codes(scale, 0, labels, Unseen())
    if absent := [label for label, place in zip(labels, places, strict=True) if np.isnan(place)]:
        raise ValueError(
            f"`order` must list the labels of {column.name!r} from lowest to highest, and lacks "
            f"{listed(absent, 10)}."
        )
    return replace(column, labels=tuple(labels[j] for j in np.argsort(places)))
