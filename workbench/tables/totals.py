"""A row of totals would be read as one huge observation."""

from collections import Counter

import numpy as np
import pandas as pd

from workbench.tables.labels import warn

_FEWEST_TERMS = 5  # a shorter sum may match a row by chance


class Sums:
    """Whatever its label, a row of totals is the sum of the others in at least half of its numbers."""

    def __init__(self, width: int) -> None:
        self._rows = 0
        self._sum, self._terms, self._largest = np.zeros((3, width))
        # Where each column's largest value is, and how many numbers that row has.
        self._row, self._numbers = np.zeros((2, width), dtype=int)

    def add(self, block: pd.DataFrame) -> None:
        chosen = np.flatnonzero([dtype in (np.int64, np.float64) for dtype in block.dtypes])
        if len(block) and len(chosen):
            values = block.iloc[:, chosen].to_numpy(np.float64)
            finite = np.where(np.isfinite(values), values, 0)
            rows = np.abs(finite).argmax(axis=0)
            largest = finite[rows, np.arange(len(chosen))]
            with np.errstate(over="ignore", invalid="ignore"):
                self._sum[chosen] += finite.sum(axis=0)
            self._terms[chosen] += np.count_nonzero(finite, axis=0)
            for k in np.flatnonzero(np.abs(largest) > np.abs(self._largest[chosen])):
                self._largest[chosen[k]], self._row[chosen[k]] = largest[k], self._rows + rows[k]
                self._numbers[chosen[k]] = np.count_nonzero(~np.isnan(values[rows[k]]))
        self._rows += len(block)

    def warn(self, file: str) -> None:
        with np.errstate(all="ignore"):
            is_sum = (self._terms > _FEWEST_TERMS) & (np.abs(self._sum / self._largest - 2) < 1e-4)
        for (row, numbers), count in Counter(
            zip(self._row[is_sum], self._numbers[is_sum], strict=True)
        ).items():
            if 2 * count >= numbers:
                warn(f"Data row {row + 1} of {file} is the sum of the others. If it holds totals, delete it.")
