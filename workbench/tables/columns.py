"""How a model reads one column of a table."""

from dataclasses import dataclass
from typing import Literal

Label = str | int | float | bool
Notation = Literal["decimal point", "decimal comma", "day first", "month first", "duration"]


@dataclass(frozen=True)
class Column:
    """Every kind is encoded as one float64, with NaN for a missing cell.

    A date is seconds since 1970 (UTC). A category or an ordered category is its position in
    `labels`; trees split the first as subsets and the second by threshold.
    """

    name: str | None  # None when the model was fitted on an array
    kind: Literal["number", "boolean", "date", "category", "ordered"] = "number"
    labels: tuple[Label, ...] | None = None  # None: the caller supplies the codes
    unseen: Literal["warn", "missing", "error"] = "warn"  # "warn" also reads the label as missing
    labels_in_arrays: bool = False  # a plain array holds labels here, not codes
    # How the training table wrote it: settles new cells that read two ways, like 1,200 or 01/02/2024.
    notation: Notation | None = None
    percent: bool | None = None  # whether it held 5% for 0.05. None: the model did not record it
    missing: tuple[str, ...] = ()  # the user's own words for a missing cell
