"""A table in a file, read whole or block by block with the same values and the same errors."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.tables.choices import check_choice
from workbench.tables.columns import Column
from workbench.tables.encode import match_columns
from workbench.tables.evidence import Evidence, Style
from workbench.tables.formats import FORMATS, WORKBOOKS, TypedFile, read_sheet, with_value_labels
from workbench.tables.frames import remember
from workbench.tables.header import find_header, header_lines
from workbench.tables.labels import as_list, find_names, listed, loosely, nearest_file
from workbench.tables.rows import SEPARATORS, Cells, TextFile
from workbench.tables.spellings import POINT
from workbench.tables.text import as_series, as_text, blanked, is_among, study
from workbench.tables.totals import Blocks, Tables, TotalsRow, unless_marked, unless_summed, without_row

_MISSING_LABELS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"}
_CHOICES: dict[str, Iterable[Any]] = {
    "decimal": (".", ","),
    "day_first": (True, False),
    "percent": ("points", "fraction"),
    "separator": SEPARATORS,
    "totals": ("drop", "keep"),
}


def read_table(
    path: str | os.PathLike[str],
    *,
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    header: int | str | None = "auto",
    separator: str | None = None,
    missing: Sequence[str | float] = (),
    replace: Mapping[str, str | float] | None = None,
    totals: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    percent: str | None = None,
    keep_empty: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    columns: Sequence[Column] | None = None,
) -> pd.DataFrame:
    """Read a table as it was saved, or say what is wrong with it.

    Numbers such as ``$1,200``, ``1.200,50`` and ``12%``, dates and booleans get their types. Titles above the
    header and empty rows are left out. Whatever could be read two ways is an error that names the option
    that settles it.

    Parameters
    ----------
    path : str or path
        By its extension: Parquet (also a folder of parts), Feather, Excel, Stata, SPSS, SAS, R's .rds or
        ARFF. Anything else is text, which may be gzipped.
    categorical : list of str, or str
        Columns to keep as labels, whatever they look like.
    drop : list of str, or str
        Columns to leave out, unread.
    header : int, str or None, default "auto"
        The line, or the sheet's row, that names the columns, counting from 1. A range such as ``"1-2"`` also
        passes over a row of units. With None there is no header, and the columns are ``column_1`` and so on.
    separator : {",", ";", "|", "tab", "space"}, optional
        Of a text file. By default, the one that splits its lines evenly.
    missing : list of str or numbers
        Your own words for a missing cell, such as ``["Unknown", -999]``, in any case and in every column.
        A model that is fitted on the table remembers them.
    replace : dict, optional
        Values for cells of text, such as ``{"90 or more": 90}``, in any case and in every column.
    totals : {"drop", "keep"}, optional
        What to do with a row that looks like totals. By default it is an error.
    decimal : {".", ","}, optional
        The decimal mark, for cells such as ``1.200``.
    day_first : bool, optional
        The order within dates such as ``01/02/2024``.
    percent : {"points", "fraction"}, optional
        With `columns`, if only one of this file and the training table has percent signs: whether the other
        writes 5% as 5 ("points") or as 0.05 ("fraction").
    keep_empty : bool, default False
        Keep an empty row as a row of missing cells.
    encoding : str, optional
        Such as ``"cp1252"``. By default, the one that the file declares, or else UTF-8.
    sheet : str, optional
        Of a workbook. By default, the visible one with the most cells.
    columns : sequence of Column, optional
        A fitted model's ``columns_``, or a forest's ``columns``. These are then read as they were in
        training, and any others stay text.

    Returns
    -------
    pandas.DataFrame
        Ready for an estimator's ``fit`` or ``predict``.

    Raises
    ------
    ValueError
        Names the column or the line, a cell, and what to do.

    See Also
    --------
    load_dataset : The bundled tables.
    BARTRegressor, BARTClassifier : Fit a model to the table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from workbench import read_table
    >>> path = pathlib.Path(tempfile.mkdtemp(), "houses.csv")
    >>> _ = path.write_text("town;price\\nAyr;1.200,50\\nBath;Unknown\\n")
    >>> read_table(path, missing=["Unknown"])
       town   price
    0   Ayr  1200.5
    1  Bath     NaN
    """
    file = TableFile(**locals())
    ((table, _),) = file.blocks(dict.fromkeys(file.positions) | (file.match() if columns else {}), whole=True)
    return table.astype({file.names[j]: "category" for j in file.categorical if j in file.positions})


def named(table: pd.DataFrame, names: Sequence[str], owner: str, parameter: str | None = None) -> list[str]:
    """The table's own spelling of each name."""
    present = [str(name) for name in table.columns]
    return [table.columns[j] for j in find_names(as_list(names), present, owner, parameter)]


class TableFile:
    """The options are `read_table`'s. `name` is what messages call the file."""

    def __init__(self, path: Any, name: str = "", columns: Sequence[Column] | None = None, **options: Any):
        for option, choices in _CHOICES.items():
            check_choice(option, options.get(option), [*choices, None])
        self._options, self._replace = options, options.get("replace") or {}
        if not isinstance(self._replace, Mapping):
            raise ValueError("replace must be a dict, such as {'90 or more': 90}.")
        if not all(isinstance(column, Column) for column in columns or ()):
            raise TypeError("columns must be a fitted model's `columns_`. To leave columns out, use `drop`.")
        if not (path := Path(path).expanduser()).exists():
            raise FileNotFoundError(f"There is no file {str(path)!r}.{nearest_file(path)}")
        self.name, self.columns = name or path.name, columns
        self._header = header_lines(options.get("header", "auto"))
        self._missing, drop, categorical = map(as_list, map(options.get, ("missing", "drop", "categorical")))
        self._source = self._open(path, [*drop, *categorical])
        self.names = list(self._source.names)
        distinct = list(dict.fromkeys(self.names))  # `drop` takes every column of a repeated name
        dropped = {distinct[j] for j in find_names(list(dict.fromkeys(drop)), distinct, self.name, "drop")}
        self.positions = [j for j, name in enumerate(self.names) if name not in dropped]
        find_names(kept := [self.names[j] for j in self.positions], kept, self.name)  # refuses a repeat
        self.categorical = self.find(categorical, "categorical")

    def _open(self, path: Path, labelled: list[str]) -> TypedFile | Cells:
        suffix, given = ".parquet" if path.is_dir() else path.suffix.lower(), self._options.get
        self._unsure = {POINT} if suffix in WORKBOOKS else set()  # which stores numbers with a point anyway
        if suffix in FORMATS:
            return TypedFile(path, self.name, suffix, given("encoding"))
        text = TextFile(path, self.name, given("encoding"), given("separator"))
        rows = read_sheet(path, self.name, given("sheet")) if suffix in WORKBOOKS else text
        model = {loosely(column.name): column for column in self.columns or () if column.name is not None}
        odd = [*self._missing, *self._replace, *(word for one in model.values() for word in one.missing)]
        labels = {*map(loosely, labelled), *(name for name in model if model[name].labels is not None)}
        find = partial(find_header, self.name, odd, set(model), labels)
        return Cells(rows, self.name, self._header or find, bool(given("keep_empty")))

    def find(self, names: Any, parameter: str) -> list[int]:
        """The positions of the columns that a parameter names."""
        return find_names(as_list(names), self.names, self.name, parameter)

    def match(self, aside: Sequence[int] = ()) -> dict[int, Column]:
        """Where the model's columns are. If that goes by position, columns set `aside` need not count."""
        columns, among = self.columns or (), self.positions
        rest = among if len(among) == len(columns) else [j for j in among if j not in aside]
        unnamed = any(column.name is None for column in columns)
        if len(rest) == len(columns) and (unnamed or self._header == (0, 0)):
            for j, column in zip(rest, columns, strict=True):
                self.names[j] = column.name or self.names[j]
            return dict(zip(rest, columns, strict=True))
        if unnamed or (self._header == (0, 0) and not str(columns[0].name).startswith("column_")):
            raise ValueError(
                f"{self.name} has {len(rest)} columns ({listed([self.names[j] for j in rest])}), but the "
                f"model takes {len(columns)}, by position. Name any others in `drop`."
            )
        found = match_columns(columns, [self.names[j] for j in among], self.name)
        return {among[i]: column for i, column in zip(found, columns, strict=True)}

    def blocks(self, trained: Mapping[int, Column | None], whole: bool = False) -> Tables:
        """These columns, typed, and every column as it was written. An error may follow the last block."""
        blocks, totals = self._source.blocks, self._options.get("totals")
        if whole:
            blocks = [[pa.concat_arrays(parts) for parts in zip(*blocks(), strict=True)]].__iter__
        checked = unless_summed(self._typed(partial(unless_marked, blocks, self.name), trained), self.name)
        try:
            deque(checked if totals == "drop" else (), maxlen=0)
        except TotalsRow as found:
            blocks = partial(without_row, blocks, found.row)
        yield from checked if totals is None else self._typed(blocks, trained)
        if isinstance(self._source, Cells):
            self._source.warn(of_skipped=self.columns is not None)

    def _typed(self, blocks: Blocks, columns: Mapping[int, Column | None]) -> Tables:
        evidence = {j: Evidence(f"column {self.names[j]!r}", trained) for j, trained in columns.items()}
        options, has_seen_all = self._options | {"separator": self._source.separator}, False
        for block in blocks():
            readers = {self.names[j]: self._study(j, block[j], found) for j, found in evidence.items()}
            # A later row may settle a doubt, or hold the fault that reading the file whole would name.
            if not has_seen_all and any(found.doubtful or found.fault for found in evidence.values()):
                others, has_seen_all = (other for other in blocks() if other is not block), True
                deque((self._study(j, other[j], evidence[j]) for other in others for j in evidence), maxlen=0)
            shown = {fact for found in evidence.values() if len(found.proven) == 1 for fact in found.facts}
            styles = {self.names[j]: one.style(options, shown - self._unsure) for j, one in evidence.items()}
            table = pd.DataFrame({name: read(styles[name]) for name, read in readers.items()})
            remember(table, styles, self._missing)
            yield table, block

    def _study(self, j: int, cells: pa.Array, evidence: Evidence) -> Callable[[Style], Any]:
        trained = evidence.trained
        missing = [*self._missing, *(trained.missing if trained else ())]
        is_labels = trained.labels is not None if trained else j in self.categorical
        names = getattr(self._source, "labels", {}).get(self._source.names[j], {})
        if names or cells.type != pa.large_string():
            values = as_series(cells, missing)
            if names and (is_labels or not trained):
                values = with_value_labels(values, names, missing, evidence.title, is_labels)
            if not (trained and trained.percent and values.dtype.kind in "iuf"):
                evidence.kind = None  # there is no text to settle
                return lambda _: values
            cells = as_text(values)  # plain numbers in place of percentages need a word from the user
        for old, new in self._replace.items():
            found = is_among(pc.utf8_trim_whitespace(cells), [str(old)])
            cells = pc.if_else(found, pa.scalar("" if new is None else str(new), cells.type), cells)
        stays_text = is_labels or (self.columns is not None and not trained)
        read = None if stays_text else study(cells, evidence, missing)
        return read or partial(self._labels, cells, trained, missing)

    def _labels(self, cells: pa.Array, trained: Column | None, missing: list[str], _: Style) -> pd.Series:
        """Tidied, except where a cell is just as the model knows it."""
        if trained and trained.hashed:  # to CatBoost, any text is a label
            return cells.fill_null("").to_pandas()
        text = cells if isinstance(self._source, TypedFile) else pc.utf8_trim_whitespace(cells)
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = as_text(text.to_pandas().str.normalize("NFC")).cast(cells.type)
        if trained and not text.equals(cells):
            known = pa.array([label for label in trained.labels or () if isinstance(label, str)], cells.type)
            text = pc.if_else(pc.is_in(cells, known), cells, text)
        text = blanked(text, is_among(text, ["", *missing]) if missing else pc.equal(text, ""))
        if self.columns is None or (trained and trained.unseen == "other"):
            distinct, known = text.unique().drop_null(), getattr(trained, "labels", None) or ()
            # Among two-letter codes, NA is Namibia or North America.
            if trained or len(distinct) < 2 or pc.match_substring_regex(distinct, "^[A-Z]{2}$").false_count:
                text = blanked(text, pc.is_in(text, pa.array(_MISSING_LABELS - {*known}, text.type)))
        return text.to_pandas()
