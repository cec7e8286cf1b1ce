"""A row of totals would be read as one huge observation."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from workbench.tables.labels import warn

_FEWEST_TERMS = 5  # a shorter sum may match a row by chance


class Sums:
    """Whatever its label, a row of totals is the sum of the others in at least half of its numbers."""

    def __init__(self) -> None:
        self._rows = 0
        self._sums, self._terms = defaultdict[int, float](float), Counter[int]()
        # For each column: its largest value, that value's row, and how many numbers the row has.
        self._largest: dict[int, tuple[float, int, int]] = {}

    def add(self, columns: Mapping[int, Any], n_rows: int) -> None:
        numbers = {
            j: np.asarray(cells) for j, cells in columns.items() if cells.dtype in (np.int64, np.float64)
        }

        @cache
        def numbers_in(row: int) -> int:
            return sum(values[row] == values[row] for values in numbers.values())

        for j, values in numbers.items() if n_rows else ():
            with np.errstate(all="ignore"):
                if not np.isfinite(total := values.sum(dtype=np.float64)):
                    total = (values := np.where(np.isfinite(values), values, 0)).sum()
            self._sums[j] += float(total)
            self._terms[j] += int(np.count_nonzero(values))
            row = int(np.abs(values).argmax())
            if abs(values[row]) > abs(self._largest.get(j, (0,))[0]):
                self._largest[j] = float(values[row]), self._rows + row, numbers_in(row)
        self._rows += n_rows

    def warn(self, file: str) -> None:
        matches = Counter(
            (row, numbers)
            for j, (value, row, numbers) in self._largest.items()
            if self._terms[j] > _FEWEST_TERMS and abs(self._sums[j] / value - 2) < 1e-4
        )
        for (row, numbers), count in matches.items():
            if 2 * count >= numbers:
                warn(f"Data row {row + 1} of {file} is the sum of the others. If it holds totals, delete it.")
