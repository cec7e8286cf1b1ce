"""The rows of a text file or a worksheet, as blocks of text."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from workbench.tables.labels import listed, suggestion, warn
from workbench.tables.numbers import read_number

BLOCK_CHARACTERS = 2**22
HEAD_LINES = 200


class Rows(NamedTuple):
    columns: list[pa.Array]  # untrimmed; an empty cell may be null
    lines: np.ndarray  # where each row starts, counting from 1
    lengths: np.ndarray  # each row's cells, which are none on a blank line
    is_cut_off: bool = False  # whether the last row has no line end

    def row(self, i: int) -> list[str]:
        return [(column[i].as_py() or "").strip() for column in self.columns[: self.lengths[i]]]

    def where(self, chosen: np.ndarray) -> "Rows":
        if chosen.all():
            return self
        columns, mask = self.columns, pa.array(chosen)
        return Rows(
            [column.filter(mask) for column in columns],
            self.lines[chosen],
            self.lengths[chosen],
            self.is_cut_off,
        )


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str) -> None:
        self._path, self._name, self._encoding = path, name, encoding
        with self._opened() as file:
            head = list(islice(file, HEAD_LINES))
            self.separator = _separator(head)
        # The lines whose every separator has a space after it, as in a sentence.
        mark = self.separator
        self.spaced = {n for n, line in enumerate(head, 1) if 0 < line.count(f"{mark} ") == line.count(mark)}

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        opener: Any = gzip.open if self._path.suffix.lower() == ".gz" else open
        try:
            with opener(self._path, "rt", encoding=self._encoding) as file:
                yield file
        except UnicodeError:
            raise ValueError(
                f"{self._name} is not {self._encoding.removesuffix('-sig').upper()} text. Save it as CSV "
                "UTF-8, xlsx or Parquet, or give its `encoding`, such as cp1252 or utf-16."
            ) from None
        except (LookupError, EOFError, gzip.BadGzipFile, zlib.error, csv.Error) as error:
            raise ValueError(f"{self._name} cannot be read: {error}.") from None

    def blocks(self) -> Iterator[Rows]:
        """The first holds the head, where titles make rows uneven."""
        with self._opened() as file:
            text, line = "".join(islice(file, HEAD_LINES)), 1
            while text := _past_blank_lines(text, file):
                rows, line = (line > 1 and self._plain(text, line)) or self._untidy(text, line, file)
                yield rows
                text = file.read(BLOCK_CHARACTERS) + file.readline()

    def _plain(self, text: str, line: int) -> tuple[Rows, int] | None:
        """Arrow is far faster, but lenient: it gets only even lines whose quotes are in order."""
        is_cut_off, separator = not text.endswith("\n"), self.separator
        data = text.encode() + b"\n" * is_cut_off
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{separator}]*)'
        if (
            '"' in text
            and not pc.match_substring_regex(pa.scalar(data), rf"^(?:{cell}[\n{separator}])*$").as_py()
        ):
            return None
        with suppress(pa.ArrowInvalid, csv.Error):
            width = len(next(csv.reader([data[: data.index(b"\n")].decode()], delimiter=separator)))
            names = [str(j) for j in range(width)]
            if width > 1:
                table = arrow_csv.read_csv(
                    pa.BufferReader(data),
                    arrow_csv.ReadOptions(column_names=names, use_threads=False),
                    arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                    arrow_csv.ConvertOptions(
                        check_utf8=False,
                        strings_can_be_null=True,
                        null_values=[""],
                        column_types=dict.fromkeys(names, pa.large_string()),
                    ),
                )
                columns, n = [column.chunk(0) for column in table.combine_chunks().columns], len(table)
                return Rows(columns, np.arange(line, line + n), np.full(n, width), is_cut_off), line + n
        return None

    def _untidy(self, text: str, line: int, file: TextIO) -> tuple[Rows, int]:
        lines = io.StringIO(text).readlines()
        # Spaces before a cell may belong to a label, so they are skipped only to reach quotes.
        skip = re.search(rf'[\n{self.separator}] +"', "\n" + text) is not None
        reader = csv.reader(chain(lines, file), delimiter=self.separator, skipinitialspace=skip, strict=True)
        rows, starts = [], []
        try:
            while (start := reader.line_num) < len(lines):  # a quoted cell may run on past these lines
                row = next(reader)
                rows.append([] if lines[start].isspace() and len(row) == 1 else row)
                starts.append(line + start)
        except csv.Error as error:
            raise ValueError(
                f"{self._name} has a stray quotation mark or a huge cell from line {line + start}: {error}."
            ) from None
        return _from_lists(rows, starts, not text.endswith("\n")), line + reader.line_num


def _past_blank_lines(text: str, file: TextIO) -> str:
    """Blank lines that end a file are no rows, so a block reads on until it knows."""
    lines = [text[text.rfind("\n", 0, -1) + 1 :]]
    while lines[-1] and not lines[-1].strip(" \n"):
        lines.append(file.readline())
    if lines[-1]:
        return text + "".join(lines[1:])
    return (kept := text.rstrip(" \n")) and kept + "\n"


def _from_lists(rows: Sequence[Sequence[str]], lines: Sequence[int], is_cut_off: bool = False) -> Rows:
    columns = [pa.array(cells, pa.large_string()) for cells in zip_longest(*rows)]
    return Rows(columns, np.array(lines), np.array([len(row) for row in rows]), is_cut_off)


def _separator(head: list[str]) -> str:
    """The one that splits most lines alike. csv.Sniffer is misled by titles and by decimal commas."""
    lines = [line for line in head if line.strip()]

    def evenness(separator: str) -> tuple[int, bool]:
        try:
            width, rows = Counter(map(len, csv.reader(lines, delimiter=separator))).most_common(1)[0]
        except csv.Error:  # the wrong separator makes one huge cell of a long line
            return -1, False
        # Commas also turn up inside cells, so they lose a tie.
        return rows * (width > 1), separator != "," and (width > 1 or separator in lines[0])

    best = max(",\t;|", key=evenness) if lines else ","
    # A spreadsheet puts no quotes round the decimal commas of a single column.
    if best == "," and "," in "".join(lines) and "," not in lines[0] and all(map(read_number, lines[1:])):
        return ";"
    return best


class Sheet:
    separator, spaced = None, ()

    def __init__(self, path: Path, name: str, sheet: str | None) -> None:
        try:
            sheets = pd.read_excel(
                path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, ValueError) as error:
            raise ValueError(f"{name} cannot be read as an xlsx workbook: {error}.") from None
        filled = [title for title, cells in sheets.items() if cells.size]
        if not filled:
            raise ValueError(f"{name} is empty.")
        if sheet is None:
            sheet = max(filled, key=lambda title: sheets[title].size)
            if len(filled) > 1:
                warn(f"{name} has sheets {listed(filled)}. The largest, {sheet!r}, was read; see `sheet`.")
        elif (sheet := str(sheet)) not in filled:
            hint = suggestion(sheet, filled)
            raise ValueError(f"{name} has no table on a sheet {sheet!r}.{hint} It has {listed(filled)}.")
        self._rows = sheets[sheet].fillna("").map(_spelled).to_numpy().tolist()

    def blocks(self) -> Iterator[Rows]:
        yield _from_lists(self._rows, range(1, len(self._rows) + 1))


def _spelled(cell: object) -> str:
    """A stored 1.234 gets a fourth decimal, so that its point is never taken to mark thousands."""
    text = str(cell)
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." else text
