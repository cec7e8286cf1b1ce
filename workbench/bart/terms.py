"""What a fit is given for each row beside X and y. A term is an array, or the name of a column of X."""

import warnings
from typing import Any

import numpy as np

from workbench.bart import arguments
from workbench.tables.labels import find_names

# What a prediction without each stands for, and how to ask for that without a warning.
_LEFT_OUT = {
    "offset": ("an offset", "an offset of 0", "offset=0"),
    "groups": ("groups", "a group intercept of 0", "groups=False"),
    "exposure": ("an exposure", "an exposure of 1", "exposure=1"),
}


def take_columns(table: Any, terms: dict[str, Any]) -> tuple[Any, dict[str, Any], dict[str, str]]:
    """The table without the columns that terms name; the given terms, as values; and those names."""
    given = {term: value for term, value in terms.items() if value is not None}
    names = {term: value for term, value in given.items() if isinstance(value, str)}
    if not names:
        return table, given, {}
    if isinstance(table, np.ndarray):
        term, name = next(iter(names.items()))
        raise ValueError(f"{term} names the column {name!r}, but X is an array, whose columns have no names.")
    present = [str(name) for name in table.columns]
    positions = {term: find_names([name], present, parameter=term)[0] for term, name in names.items()}
    rest = table.iloc[:, [j for j in range(len(present)) if j not in positions.values()]]
    given |= {term: table.iloc[:, j] for term, j in positions.items()}
    return rest, given, {term: present[j] for term, j in positions.items()}


def for_new_rows(table: Any, terms: dict[str, Any], fitted: dict[str, str | None]) -> dict[str, Any]:
    """The terms as values. One that is None comes from the column that the fit named, if X has it."""
    present = [str(name) for name in getattr(table, "columns", ())]
    named = {
        term: name for term, name in fitted.items() if terms.get(term, False) is None and name in present
    }
    given = take_columns(table, terms | named)[1]
    for term, (what, meaning, quiet) in _LEFT_OUT.items():
        if term in fitted and term in terms and term not in given:
            column = "" if fitted[term] is None else f" or a column {fitted[term]!r}"
            warnings.warn(
                f"The model was fitted with {what}, but these rows were given none, so the answer is for "
                f"{meaning}. Pass {term}={column}; {quiet} asks for this answer.",
                stacklevel=4,
            )
    return {term: value for term, value in given.items() if value is not False or term != "groups"}


def read_offset(given: dict[str, Any], n_rows: int) -> np.ndarray:
    """Takes "offset" and "exposure" out of `given`. An exposure is an offset of its logarithm."""
    offset = arguments.numbers("offset", arguments.each_row(given.pop("offset", 0), n_rows), n_rows)
    if "exposure" not in given:
        return offset
    exposure = arguments.numbers("exposure", arguments.each_row(given.pop("exposure"), n_rows), n_rows)
    arguments.refuse_rows(exposure <= 0, "exposure is not above 0")
    return np.asarray(offset + np.log(exposure))
