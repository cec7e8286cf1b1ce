"""Checks every scorer on the same awkward rows, in batches of the size that is timed."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.forest import Forest
from workbench.forest.importers.probe_rows import probe_rows
from workbench.timing import Entry, Scorer, WrongAnswer, agrees_with
from workbench.timing.entries import Check, Inexact

MOST_ROWS = 100  # of each kind
TOLERANCE = 1e-5  # lets a peer sum in another order or precision, and catches a wrong leaf
GRAZING, GAPS = "On rows that lie on the thresholds", "On rows with missing values"


class HardRows:
    """Rows that graze the forest's thresholds, and rows with missing values: the table's, and made ones.

    A scorer that fails only on missing values is still timed, as inexact, if the table has none.
    """

    def __init__(self, forest: Forest, X: Any) -> None:
        self._forest, self._table_has_gaps = forest, True
        if not isinstance(X, np.ndarray):
            self._kinds = {GAPS: X[:MOST_ROWS]}
            return
        probes = probe_rows(forest).astype(X.dtype)
        gaps = [rows[np.isnan(rows).any(axis=1)][:MOST_ROWS] for rows in (X, probes)]
        self._table_has_gaps = len(gaps[0]) > 0
        self._kinds = {GRAZING: np.nan_to_num(probes[:MOST_ROWS]), GAPS: np.concatenate(gaps)}

    def checked(self, entry: Entry, scorer: Scorer, size: int, check: Check | None = None) -> Entry:
        """The scorer's entry, with these rows added to its own check, or else to `check`."""
        usual, oracle = entry.check or check, scorer.oracle or self._forest.predict

        def both(answer: Any) -> Any:
            figures = usual(answer) if usual else None
            for kind, rows in self._kinds.items():
                try:
                    if rows.shape[0]:
                        _compare(scorer, rows, oracle(rows), size)
                except Exception as error:
                    fault = Inexact if kind == GAPS and not self._table_has_gaps else WrongAnswer
                    raise fault(f"{kind}: {error}", **getattr(error, "figures", {})) from error
            return figures

        return replace(entry, check=both)


def _compare(scorer: Scorer, rows: Any, expected: np.ndarray, size: int) -> None:
    n_rows = rows.shape[0]
    batches = np.arange(-(-n_rows // size) * size).reshape(-1, size) % n_rows
    # Copied, since a scorer may write each answer over the last.
    answers = [np.array(scorer.predict(rows[batch])).reshape(size, -1) for batch in batches]
    agrees_with(expected[batches.ravel()], TOLERANCE)(np.concatenate(answers))
