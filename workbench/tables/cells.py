"""The cells under a file's header, block by block, with its rows checked against that header."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.tables.header import Head
from workbench.tables.labels import listed, warn
from workbench.tables.numbers import read_number
from workbench.tables.rows import HEAD_LINES, Rows, Sheet, TextFile

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)
_FOOT_ROWS = 3  # notes may follow the totals


class Lines:
    """Counts lines, and keeps the first few for a message."""

    def __init__(self) -> None:
        self.count, self.first = 0, list[int]()

    def add(self, lines: np.ndarray) -> None:
        self.count, self.first = self.count + len(lines), (self.first + lines[:5].tolist())[:5]

    def __str__(self) -> str:
        more = f" and {self.count - 5:,} more" if self.count > 5 else ""
        return f"line{'s' * (self.count > 1)} {listed(self.first)}{more}"


class Cells:
    def __init__(
        self,
        source: TextFile | Sheet,
        file: str,
        header: tuple[int, int] | None,
        keep_empty: bool,
        missing: Sequence[str],
        expected: Sequence[str],
        labelled: Sequence[str],
    ) -> None:
        self._source, self._file, self._keep_empty = source, file, keep_empty
        self.separator = source.separator
        head = dict(islice(self._filled_rows(header[0] if header else 0), HEAD_LINES))
        if header and header[0] and header[0] not in head:
            raise ValueError(f"`header` names line {header[0]}, but {file} has nothing there.")
        if not head:
            raise ValueError(f"{file} is empty.")
        top, self._last_of_header = (
            header or (Head(head, source.spaced, missing).find(file, expected, labelled),) * 2
        )
        if top:
            names = [unicodedata.normalize("NFC", name) for name in head[top]]
        else:
            names = [""] * max(map(len, head.values()))
        self._width = len(names)
        self._kept = self._used(names, [row for line, row in head.items() if line > self._last_of_header])
        self._needed = self._kept[-1] + 1  # a row with fewer cells is short
        self.names = [names[j] or (f"Unnamed: {j}" if top else f"column_{j + 1}") for j in self._kept]
        if not header and (unnamed := [j + 1 for j in self._kept[1:] if not names[j]]):
            warn(f"Column {listed(unnamed)} of {file} has no name on line {top}. Is that line the `header`?")

    def _filled_rows(self, first: int) -> Iterator[tuple[int, list[str]]]:
        for rows in self._source.blocks():
            chosen = np.flatnonzero(_any_filled(rows.columns, len(rows.lines)) & (rows.lines >= first))[
                :HEAD_LINES
            ]
            columns = [column.take(chosen).fill_null("").to_pylist() for column in rows.columns]
            for i, row in zip(chosen, zip(*columns, strict=True), strict=True):
                yield int(rows.lines[i]), [cell.strip() for cell in row[: rows.lengths[i]]]

    def _used(self, names: list[str], head: list[list[str]]) -> list[int]:
        """The columns that have a name, or a cell anywhere in the file."""
        unused = {
            j for j, name in enumerate(names) if not name and not any(any(row[j : j + 1]) for row in head)
        }
        for rows in self._body() if unused else ():
            unused -= {j for j in unused if _any_filled([rows.columns[j]], len(rows.lines)).any()}
        return [j for j in range(len(names)) if j not in unused]

    def _body(self) -> Iterator[Rows]:
        for rows in self._source.blocks():
            rows = rows.where(rows.lines > self._last_of_header)
            lacking = [pa.nulls(len(rows.lines), pa.large_string())] * (self._width - len(rows.columns))
            yield rows._replace(columns=rows.columns + lacking)

    def blocks(self) -> Iterator[list[pa.Array]]:
        """At least one block. It can be gone through again."""
        skipped, short, n_rows = Lines(), Lines(), 0
        foot: deque[tuple[int, int, list[str]]] = deque(maxlen=_FOOT_ROWS)
        for rows in self._body():
            is_row = _any_filled(rows.columns, len(rows.lines)) | (rows.lengths == 1) & (self._width == 1)
            short.add(rows.lines[is_row & (rows.lengths < self._needed)])
            if not self._keep_empty:
                skipped.add(rows.lines[~is_row])
                rows = rows.where(is_row)
            n = len(rows.lines)
            for i in np.flatnonzero(_any_filled(rows.columns[self._width :], n))[:1]:
                raise self._uneven(n_rows + i + 1, rows.lines[i], rows.row(i))
            foot.extend(
                (n_rows + i + 1, rows.lines[i], rows.row(i)) for i in range(max(n - _FOOT_ROWS, 0), n)
            )
            n_rows += n
            yield [rows.columns[j] for j in self._kept]
        self._check_foot(list(foot), short, rows.is_cut_off)
        self.skipped, self.short = skipped, short

    def _check_foot(self, foot: list[tuple[int, int, list[str]]], short: Lines, is_cut_off: bool) -> None:
        for number, _, row in foot:
            for name, j in zip(self.names, self._kept, strict=True):
                if number > 1 and j < len(row) and _TOTAL.fullmatch(row[j]) and self._count(j, row[j]) == 1:
                    raise ValueError(
                        f"{self._file} ends with a row of totals ({row[j]!r} in column {name!r}). "
                        "Delete that row."
                    )
        # Where all the rows above are whole, short ones at the foot are a note or a cut-off line.
        if 0 < short.count < foot[-1][0] and [line for _, line, _ in foot[-short.count :]] == short.first:
            number, line, row = foot[-short.count]
            if is_cut_off or (len(row) == 1 and self._needed > 2 and not read_number(row[0])):
                raise self._uneven(number, line, row)

    def _count(self, j: int, cell: str) -> int:
        matches = (pc.equal(pc.utf8_trim_whitespace(rows.columns[j]), cell) for rows in self._body())
        return sum(found.true_count for found in matches)

    def _uneven(self, number: int, line: int, row: list[str]) -> ValueError:
        cells = "1 cell" if len(row) == 1 else f"{len(row)} cells"
        return ValueError(
            f"Data row {number} (line {line}) of {self._file} has {cells}, but the header has "
            f"{self._width}: {listed(row)}. Look for a note, a cut-off line or a separator without quotes, "
            "or give the `header`."
        )

    def warn(self, of_skipped: bool) -> None:
        """Of what the last whole pass met."""
        if self.short.count:
            warn(f"{self._file} lacks the last cells of {self.short}. They are read as missing.")
        if self.skipped.count and of_skipped:
            warn(
                f"{self._file} has nothing on {self.skipped}, so the rows that follow move up. "
                "To keep an empty row as a row of missing cells, use `keep_empty`."
            )


def _any_filled(columns: Sequence[pa.Array], n_rows: int) -> np.ndarray:
    filled = np.zeros(n_rows, dtype=bool)
    for column in columns:
        if filled.all():
            break
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).fill_null(0).to_numpy() > 0
    return filled
