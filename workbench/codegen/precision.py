"""What is lost when rows or sums are floats, where the forest uses doubles."""

import warnings

import numpy as np

from workbench.codegen.keys import Levels, grouped, listed_values, plan_levels, round_down, split_kinds
from workbench.codegen.profiling import count_splits
from workbench.forest.schema import Forest

FLOAT = np.finfo(np.float32)
NAMED_IN_A_WARNING = 5


def rounding_matters(forest: Forest) -> bool:
    """Whether some row of doubles reaches another leaf once it is rounded to floats."""
    return forest.rules.dtype == "float64" and count_splits(forest) > 0


def float_stand_ins(forest: Forest) -> Levels | None:
    """The intervals within which the trees tell no doubles apart, if each of them holds a float."""
    levels = plan_levels(forest, np.concatenate(split_kinds(forest)), np.dtype(np.float64))
    is_blurred = any(len(np.unique(round_down(cuts, FLOAT.dtype))) < len(cuts) for cuts in levels.cuts)
    return None if is_blurred or forest.rules.missing_value is not None else levels


def warn_of_float_rows(forest: Forest, exact_function: str | None) -> None:
    words = "float rows cannot hold the doubles that this model compares, and rounding can change a leaf."
    if exact_function:
        words += f" Call {exact_function} for the model's own answers on double rows."
    if names := [_name(forest, column) for column in _blurred_columns(forest)]:
        more = f" and {len(names) - NAMED_IN_A_WARNING} more" * (len(names) > NAMED_IN_A_WARNING)
        named = ", ".join(names[:NAMED_IN_A_WARNING]) + more
        words += f" Floats cannot even tell apart all the thresholds or labels of column {named}."
    warnings.warn(f'{words} Export with rows="double" for a file that takes only doubles.', stacklevel=3)


def _blurred_columns(forest: Forest) -> list[int]:
    """Those in which float rows cannot reach some branch that double rows can."""
    numeric, by_set = split_kinds(forest)
    blurred = set()
    for column, splits in grouped(forest.shapes.feature, numeric).items():
        thresholds = np.unique(forest.shapes.threshold[splits])
        if len(np.unique(round_down(thresholds, FLOAT.dtype))) < len(thresholds):
            blurred.add(column)
    for column, splits in grouped(forest.shapes.feature, by_set).items():
        values = listed_values(forest, column, splits)
        if (round_down(values, FLOAT.dtype) != values).any():
            blurred.add(column)
    return sorted(blurred)


@np.errstate(under="ignore")
def float_error_bound(forest: Forest) -> float:
    """The most by which a raw score that is summed in floats can differ from the forest's own."""
    if forest.values.dtype == np.float32:
        return 0.0
    rounding = float(FLOAT.eps) / 2 + 2.0**-53  # of one operation: ours, and the forest's own
    low, high = forest.base.copy(), forest.base.copy()  # of any partial sum
    error = rounding * np.abs(forest.base) + float(FLOAT.smallest_subnormal)
    largest = np.abs(forest.base).max()
    width, starts = forest.values.shape[1], forest.value_start[0]
    extremes = (extreme.reduceat(forest.values, starts) for extreme in (np.minimum, np.maximum))
    for first, least, most in zip(forest.tree_output.tolist(), *extremes, strict=True):
        k = slice(first, first + width)
        low[k] += least
        high[k] += most
        leaf, total = np.maximum(-least, most), np.maximum(-low[k], high[k])
        error[k] += rounding * leaf + float(FLOAT.smallest_subnormal)
        error[k] += rounding * (total + error[k])
        largest = max(largest, leaf.max(), total.max())
    if forest.divisor != 1:  # the divisor is rounded, and so is the quotient
        error += 3 * rounding * (np.maximum(-low, high) + error)
    if not max(largest, largest / abs(forest.divisor)) < float(FLOAT.max) / 2:
        raise ValueError("no_double=True cannot hold this forest: its sums can be too large for a float")
    return float(error.max() / abs(forest.divisor) + float(FLOAT.smallest_subnormal))


def _name(forest: Forest, column: int) -> str:
    name = forest.columns[column].name
    return str(column) if name is None else repr(name)
