"""The studies' tables, or a user's own, as numbers ready for a tree library."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.bundled_files import bundled_folder
from workbench.cache import cache_folder, cached, digest
from workbench.tables.datasets import TARGETS, load_dataset, table_path
from workbench.tables.labels import find_names, suggestion
from workbench.timing.harness import Absent

if TYPE_CHECKING:
    import pandas as pd

SCIKIT_LEARN = ("iris", "wine", "digits", "diabetes", "breast_cancer")
MOST_CLASSES = 100


@dataclass(frozen=True)
class Table:
    """A table as numbers, ready for a tree library.

    Attributes
    ----------
    name : str
        For reports. A stand-in's begins with "synthetic".
    X : array or CSR matrix
        float32, with NaN for missing.
    y : array
        Class numbers from 0, or the response.
    n_classes : int
        0 for regression.
    synthetic : bool
    sha256 : str or None
        Of its file.

    See Also
    --------
    load_table : Makes one, with an example.
    """

    name: str
    X: Any
    y: np.ndarray
    n_classes: int
    synthetic: bool = False
    sha256: str | None = None

    @property
    def hash(self) -> str:
        """For reports: its file's, which is the same in every study, or else its numbers'."""
        return self.sha256 or self.digest

    @property
    def digest(self) -> str:
        arrays = [self.X] if isinstance(self.X, np.ndarray) else [self.X.data, self.X.indices, self.X.indptr]
        return digest(self.X.shape, self.n_classes, *(array.tobytes() for array in (*arrays, self.y)))


class Remote(NamedTuple):
    rows: int
    features: int
    n_classes: int
    fetch: (
        Callable[[], tuple[Any, Any]] | None
    )  # None if it is bundled, or its licence must be accepted by hand
    density: float = 1.0
    copy: Callable[[], tuple[Any, Any]] | None = None  # reads one that is here, or raises Absent


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _datasets() -> Any:
    from sklearn import datasets

    return datasets


def _uci(number: int, target: str) -> Callable[[], tuple[Any, Any]]:
    def fetch() -> tuple[Any, Any]:
        import pandas as pd

        frame = pd.read_csv(f"https://archive.ics.uci.edu/static/public/{number}/data.csv")
        return frame.drop(columns=target), frame[target]

    return fetch


def _california() -> tuple[Any, Any]:
    from workbench.workloads.real import REAL_TABLES

    frame = REAL_TABLES["california"].read()
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def _magic() -> tuple[Any, Any]:
    frame = load_dataset(str(bundled_folder("data") / "magic.csv.gz"))
    return frame.iloc[:, :-1], frame.iloc[:, -1]


REMOTE = {
    "california": Remote(
        20_640, 8, 0, lambda: _datasets().fetch_california_housing(return_X_y=True), copy=_california
    ),
    "covertype": Remote(581_012, 54, 7, lambda: _datasets().fetch_covtype(return_X_y=True)),
    "higgs": Remote(98_050, 28, 2, lambda: _datasets().fetch_openml(data_id=23512, return_X_y=True)),
    "rice": Remote(3_810, 7, 2, _uci(545, "Class")),
    "magic": Remote(19_020, 10, 2, None, copy=_magic),
    "bankruptcy": Remote(5_306, 95, 2, _uci(572, "Bankrupt?")),
    "yahoo": Remote(100_000, 699, 0, None),
    "allstate": Remote(100_000, 4_227, 2, None, density=0.007),
}
TABLES = (*SCIKIT_LEARN, *TARGETS, *REMOTE)


def load_table(name: str | Path, target: str | None = None, max_rows: int | None = None) -> Table:
    """One of the studies' tables, or a file of your own. Rows with no target are left out.

    A table that needs a download is fetched only if FOREST_WORKBENCH_DOWNLOAD is 1. Until it has been, or
    an installed package carries it, a synthetic table of its shape stands in.

    Parameters
    ----------
    name : str or Path
        A file, a bundled table, one of scikit-learn's such as "wine", or a published study's such as
        "magic".
    target : str, optional
        The column to predict. By default, a file's last.
    max_rows : int, optional
        Take a seeded sample of so many.

    Returns
    -------
    Table

    Examples
    --------
    >>> from workbench.bench import load_table
    >>> table = load_table("wine", max_rows=50)
    >>> table.X.shape, table.n_classes
    ((50, 13), 3)
    """
    if max_rows is not None and max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, not {max_rows}")
    if name in SCIKIT_LEARN:
        X, y = getattr(_datasets(), f"load_{name}")(return_X_y=True)
        table = _table(str(name), X, y, name != "diabetes")
    elif name in REMOTE:
        table = _remote(str(name), max_rows)
    elif Path(name).expanduser().is_file():
        table = _from_file(Path(name).stem, str(name), target)
    elif name in TARGETS:
        table = _from_file(str(name), str(name), target or TARGETS[str(name)])
    else:
        hint = suggestion(str(name), TABLES)
        raise ValueError(f"table {str(name)!r} is neither a file nor one of {', '.join(TABLES)}.{hint}")
    if max_rows is None or max_rows >= len(table.y):
        return table
    rows = np.random.default_rng(0).choice(len(table.y), max_rows, replace=False)
    return replace(_table(table.name, table.X[rows], table.y[rows], table.n_classes > 0), sha256=table.sha256)


def synthetic_table(rows: int, features: int, n_classes: int = 0, density: float = 1.0) -> Table:
    """A seeded table whose response depends, not linearly, on features of falling importance.

    Parameters
    ----------
    rows, features : int
    n_classes : int, default 0
        0 for regression.
    density : float, default 1
        The share of cells that are stored. Below 1, X is sparse.

    Returns
    -------
    Table

    See Also
    --------
    load_table : Real tables.
    """
    from scipy import sparse

    rng = np.random.default_rng(0)
    weights = rng.standard_normal((features, max(n_classes, 1))) / np.sqrt(1 + np.arange(features))[:, None]
    if density < 1:
        # As with one-hot columns, a few features are common and most are rare.
        count = max(1, round(features * density))
        columns = (features * rng.random((rows, count)) ** 3).astype(np.int32).ravel()
        starts = np.arange(rows + 1, dtype=np.int32) * count
        X = sparse.csr_matrix((rng.random(rows * count, np.float32), columns, starts), (rows, features))
        X.sum_duplicates()
        linear = X @ weights
    else:
        X = rng.standard_normal((rows, features), np.float32)
        linear = X @ weights.astype(np.float32)
    linear = (linear - linear.mean(axis=0)) / (linear.std(axis=0) + 1e-12)
    scores = linear + np.sin(2 * linear) + 0.5 * rng.standard_normal(linear.shape)
    y = scores.argmax(axis=1) if n_classes else scores[:, 0]
    return replace(_table(f"synthetic {rows} x {features}", X, y, n_classes > 0), synthetic=True)


def _remote(name: str, max_rows: int | None) -> Table:
    remote, key = REMOTE[name], f"table-{name}"
    if remote.copy:
        with suppress(Absent):
            return _table(name, *remote.copy(), remote.n_classes > 0)
    allowed = os.environ.get("FOREST_WORKBENCH_DOWNLOAD") == "1"
    if remote.fetch and (allowed or (cache_folder() / key).exists()):
        return _table(name, *cached(key, remote.fetch), remote.n_classes > 0)
    rows = min(remote.rows, max_rows or remote.rows)
    stand_in = synthetic_table(rows, remote.features, remote.n_classes, remote.density)
    return replace(stand_in, name=f"synthetic {name}")


def _from_file(name: str, data: str, target: str | None) -> Table:
    import pandas as pd

    frame = load_dataset(data)
    names = list(frame.columns)
    target = names[find_names([str(target)], names, name, "target")[0] if target else -1]
    frame = frame[frame[target].notna()]
    y, features = frame[target], frame.drop(columns=target)
    if features.empty:
        raise ValueError(f"{name} needs a row with a value of {target!r}, and another column")
    classify = not pd.api.types.is_numeric_dtype(y) or pd.api.types.is_bool_dtype(y)
    if not (classify or np.isfinite(y).all()):
        raise ValueError(f"target {target!r} has infinite values")
    if classify and y.nunique() > MOST_CLASSES:
        raise ValueError(f"target {target!r} is text with {y.nunique()} values; the limit is {MOST_CLASSES}")
    # Trees need only an order, so text and dates become their ranks.
    numbers = [
        column if pd.api.types.is_numeric_dtype(column) else _ranks(column) for _, column in features.items()
    ]
    X = np.column_stack([column.to_numpy(np.float32, na_value=np.nan) for column in numbers])
    return replace(_table(name, X, y, classify), sha256=file_hash(table_path(data)))


def _ranks(column: pd.Series) -> pd.Series:
    codes = column.astype("category").cat.codes
    return codes.where(codes >= 0)


def _table(name: str, X: Any, y: Any, classify: bool) -> Table:
    X = X if hasattr(X, "indptr") else np.ascontiguousarray(X, np.float32)
    if not classify:
        return Table(name, X, np.asarray(y, np.float64), 0)
    classes, codes = np.unique(np.asarray(y), return_inverse=True)
    return Table(name, X, codes, len(classes))
