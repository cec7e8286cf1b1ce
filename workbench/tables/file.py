"""A table in a file, read whole or block by block with the same values and the same errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.tables.cells import Cells
from workbench.tables.columns import Column, Notation
from workbench.tables.evidence import Evidence, Hints, Style
from workbench.tables.frames import match_columns, remember, text_kind
from workbench.tables.header import header_lines
from workbench.tables.labels import as_list, find_names, listed, loosely, nearest_file
from workbench.tables.numbers import COMMA, POINT
from workbench.tables.rows import Sheet, TextFile
from workbench.tables.text import TextColumn, as_text, blanked, is_among, without_codes
from workbench.tables.totals import Sums

_MISSING_LABELS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"]
_DECIMALS: dict[str | None, Notation | None] = {None: None, ".": POINT, ",": COMMA}
_ORDERS: dict[bool | None, Notation | None] = {None: None, True: "day first", False: "month first"}
Block = list[Any]  # each column's cells: Arrow text, or a Series that came with a type


class Parquet:
    separator = None

    def __init__(self, path: Path, name: str) -> None:
        try:
            table = pd.read_parquet(path)
        except (ValueError, OSError, pa.ArrowException) as error:
            raise ValueError(f"{name} cannot be read as Parquet: {error}") from None
        # pandas hides the columns that were a named index.
        hidden = [name for name in table.index.names if name is not None and name not in table.columns]
        table.attrs = {}
        self._table = (table.reset_index(hidden) if hidden else table).reset_index(drop=True)
        self.names = list(self._table.columns)

    def blocks(self) -> Iterator[Block]:
        yield [
            as_text(cells) if pd.api.types.infer_dtype(cells) in ("string", "empty") else cells
            for _, cells in self._table.items()
        ]

    def warn(self, of_skipped: bool) -> None:
        pass


class TableFile:
    """The options are `read_table`'s. `name` is what messages call the file."""

    def __init__(
        self,
        path: Path,
        name: str | None = None,
        *,
        columns: Sequence[Column] | None = None,
        categorical: Any = (),
        drop: Any = (),
        header: Any = "auto",
        missing: Any = (),
        decimal: str | None = None,
        day_first: bool | None = None,
        percent: str | None = None,
        keep_empty: bool = False,
        encoding: str = "utf-8-sig",
        sheet: str | None = None,
    ) -> None:
        if decimal not in _DECIMALS:
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
        if day_first not in _ORDERS:
            raise ValueError(f"day_first must be True or False, not {day_first!r}.")
        if percent not in (None, "points", "fraction"):
            raise ValueError(f"percent must be 'points' or 'fraction', not {percent!r}.")
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {str(path)!r}.{nearest_file(path)}")
        if not all(isinstance(column, Column) for column in columns or ()):
            raise TypeError("columns must be a fitted model's `columns_`. To leave columns out, use `drop`.")
        self.name, self._columns, self._missing = name or path.name, columns, as_list(missing)
        suffix, lines = path.suffix.lower(), header_lines(header)
        self._is_workbook, self._is_headless = suffix in (".xlsx", ".xlsm"), lines == (0, 0)
        self._source: Parquet | Cells
        if suffix in (".parquet", ".pq"):
            self._source = Parquet(path, self.name)
        else:
            rows = Sheet(path, self.name, sheet) if self._is_workbook else TextFile(path, self.name, encoding)
            named = [column for column in columns or () if column.name is not None]
            labelled = [str(column.name) for column in named if column.labels is not None]
            self._source = Cells(
                rows,
                self.name,
                lines,
                keep_empty,
                [*self._missing, *(columns[0].missing if columns else ())],
                expected=[str(column.name) for column in named],
                labelled=[*labelled, *as_list(categorical), *as_list(drop)],
            )
        self.names = list(self._source.names)
        self._hints = Hints(_DECIMALS[decimal], _ORDERS[day_first], percent, self._source.separator)
        self.positions = self._undropped(as_list(drop))
        self.categorical = self.find(categorical, "categorical", self.positions)

    def _undropped(self, drop: list[str]) -> list[int]:
        """`drop` takes every column of a repeated name."""
        names = [str(name) for name in self.names]
        distinct = list(dict.fromkeys(names))
        dropped = {distinct[j] for j in find_names(list(dict.fromkeys(drop)), distinct, self.name, "drop")}
        left = [name for name in names if name not in dropped]
        try:
            find_names(left, left, self.name)
        except ValueError as error:
            raise ValueError(f"{error} Rename them, or name them in `drop`.") from None
        return [j for j, name in enumerate(names) if name not in dropped]

    def find(self, names: Any, parameter: str, among: Sequence[int] | None = None) -> list[int]:
        """The positions of the columns that a parameter names."""
        among = range(len(self.names)) if among is None else among
        present = [str(self.names[j]) for j in among]
        return [among[i] for i in find_names(as_list(names), present, self.name, parameter)]

    def match(self, aside: Sequence[int] = ()) -> dict[int, Column]:
        """Where the model's columns are. If that goes by position, columns set `aside` need not count."""
        columns, among = self._columns or (), self.positions
        unnamed = any(column.name is None for column in columns)
        if unnamed or self._is_headless:
            rest = among if len(among) == len(columns) else [j for j in among if j not in aside]
            if len(rest) == len(columns):
                for j, column in zip(rest, columns, strict=True):
                    self.names[j] = self.names[j] if unnamed else column.name
                return dict(zip(rest, columns, strict=True))
            if unnamed or not all(loosely(str(column.name)).startswith("column_") for column in columns):
                raise ValueError(
                    f"{self.name} has {len(rest)} columns ({listed([self.names[j] for j in rest])}), but the "
                    f"model takes {len(columns)}, by position. Name any others in `drop`."
                )
        found = match_columns(columns, pd.Index([self.names[j] for j in among]), self.name)
        return {among[i]: column for i, column in zip(found, columns, strict=True)}

    def read(self) -> pd.DataFrame:
        parts = zip(*self._source.blocks(), strict=True)
        block = [pa.concat_arrays(cells) if len(cells) > 1 else cells[0] for cells in parts]
        trained = {} if self._columns is None else self.match()
        (table,) = self._typed(lambda: iter([block]), self.positions, trained)
        for j in self.categorical:
            table[self.names[j]] = table[self.names[j]].astype("category")
        return table

    def blocks(self, positions: Sequence[int], trained: Mapping[int, Column]) -> Iterator[pd.DataFrame]:
        """These columns, which are text unless `trained` has them. An error may follow the last block."""
        return self._typed(self._source.blocks, positions, trained)

    def _typed(
        self, blocks: Callable[[], Iterator[Block]], positions: Sequence[int], trained: Mapping[int, Column]
    ) -> Iterator[pd.DataFrame]:
        evidence: dict[int, Evidence] = {}
        sums, has_seen_all = Sums(), False

        def study(block: Block) -> dict[int, Callable[[Style], Any]]:
            return {j: self._study(j, block[j], trained.get(j), evidence) for j in positions}

        for block in blocks():
            readers, styles = study(block), None
            if has_seen_all or not any(found.doubtful for found in evidence.values()):
                with suppress(ValueError):
                    styles = self._settle(evidence)
            if styles is None:
                # A later row may settle a doubt, or hold the fault that reading the file whole would name.
                for other in blocks():
                    if other is not block:
                        study(other)
                styles, has_seen_all = self._settle(evidence), True
            styles = {j: styles.get(j, Style()) for j in positions}
            typed = {j: readers[j](styles[j]) for j in positions}
            table = pd.DataFrame({self.names[j]: cells for j, cells in typed.items()})
            sums.add(typed, len(table))
            remember(table, {self.names[j]: style for j, style in styles.items()}, self._missing)
            yield table
        self._source.warn(of_skipped=self._columns is not None)
        sums.warn(self.name)

    def _study(
        self, j: int, cells: Any, trained: Column | None, evidence: dict[int, Evidence]
    ) -> Callable[[Style], Any]:
        missing, title = [*self._missing, *(trained.missing if trained else ())], f"column {self.names[j]!r}"
        if isinstance(cells, pd.Series):
            if not (trained and trained.percent and cells.dtype.kind in "iuf"):
                return lambda _: _without_missing(cells, missing)
            cells = as_text(cells)  # plain numbers in place of percentages need a word from the user
        labels = partial(self._labels, cells, trained, missing)
        if text_kind(trained) == "text" if trained else self._columns is not None or j in self.categorical:
            return labels
        text = TextColumn(cells, missing)
        if j not in evidence:
            kind = text_kind(trained) if trained else text.guess_kind(title, self._hints.order is not None)
            evidence[j] = Evidence(title, kind, trained)
        return labels if evidence[j].kind == "text" else text.read(evidence[j])

    def _settle(self, evidence: Mapping[int, Evidence]) -> dict[int, Style]:
        proven = {found.proven[0] for found in evidence.values() if len(found.proven) == 1}
        if self._is_workbook:  # whose stored numbers have a point, whatever its text cells use
            proven.discard(POINT)
        hints = self._hints._replace(proven=proven)
        return {j: found.settle(hints) for j, found in evidence.items()}

    def _labels(self, cells: pa.Array, trained: Column | None, missing: list[str], _: Style) -> pd.Series:
        """Tidied, except where a cell is just as the model knows it."""
        text = cells if isinstance(self._source, Parquet) else pc.utf8_trim_whitespace(cells)
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = as_text(text.to_pandas().str.normalize("NFC")).cast(cells.type)
        if trained and not text.equals(cells):
            known = pa.array([label for label in trained.labels or () if isinstance(label, str)], cells.type)
            text = pc.if_else(pc.is_in(cells, known), cells, text)
        text = blanked(text, pc.equal(text, ""))
        if missing:
            text = blanked(text, is_among(text, missing))
        if self._columns is None:
            distinct = text.unique().drop_null()
            # Among two-letter codes, NA is Namibia or North America.
            if len(distinct) < 2 or not pc.all(pc.match_substring_regex(distinct, "^[A-Z]{2}$")).as_py():
                text = blanked(text, pc.is_in(text, pa.array(_MISSING_LABELS, text.type)))
        return text.to_pandas()


def _without_missing(cells: pd.Series, missing: Sequence[str]) -> Any:
    if missing and isinstance(cells.dtype, pd.CategoricalDtype):
        named = is_among(as_text(pd.Series(cells.cat.categories)), missing)
        return cells.cat.remove_categories(cells.cat.categories[np.asarray(named)])
    return without_codes(cells, missing) if missing and cells.dtype.kind in "iuf" else cells
