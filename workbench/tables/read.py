"""Read a CSV, TSV, Parquet or xlsx file into a typed DataFrame."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from workbench.tables.columns import Column
from workbench.tables.file import TableFile
from workbench.tables.labels import as_list, find_names


def read_table(
    path: str | os.PathLike[str],
    *,
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    header: int | str | None = "auto",
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
    day_first: bool | None = None,
    percent: str | None = None,
    keep_empty: bool = False,
    encoding: str = "utf-8-sig",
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
        Parquet, an xlsx workbook, or text (also gzipped) separated by commas, tabs, semicolons or bars.
    categorical : list of str, or str
        Columns to keep as labels, whatever they look like.
    drop : list of str, or str
        Columns to leave out, unread.
    header : int, str or None, default "auto"
        The line, or the sheet's row, that names the columns, counting from 1. A range such as ``"1-2"`` also
        passes over a row of units. With None there is no header, and the columns are ``column_1`` and so on.
    missing : list of str or numbers
        Your own words for a missing cell, such as ``["Unknown", -999]``, in any case and in every column.
        A model that is fitted on the table remembers them.
    decimal : {".", ","}, optional
        The decimal mark, for cells such as ``1.200``.
    day_first : bool, optional
        The order within dates such as ``01/02/2024``.
    percent : {"points", "fraction"}, optional
        With `columns`, if only one of this file and the training table has percent signs: whether the other
        writes 5% as 5 ("points") or as 0.05 ("fraction").
    keep_empty : bool, default False
        Keep an empty row as a row of missing cells.
    encoding : str, default UTF-8
        Of a text file, such as ``"cp1252"``.
    sheet : str, optional
        Of a workbook. By default, the one with the most cells.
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
    return TableFile(
        Path(path).expanduser(),
        columns=columns,
        categorical=categorical,
        drop=drop,
        header=header,
        missing=missing,
        decimal=decimal,
        day_first=day_first,
        percent=percent,
        keep_empty=keep_empty,
        encoding=encoding,
        sheet=sheet,
    ).read()


def named(table: pd.DataFrame, names: Sequence[str], owner: str, parameter: str | None = None) -> list[str]:
    """The table's own spelling of each name."""
    present = [str(name) for name in table.columns]
    return [table.columns[j] for j in find_names(as_list(names), present, owner, parameter)]
