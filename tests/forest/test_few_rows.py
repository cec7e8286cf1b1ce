"""The short paths for a few rows give what the general reader gives, or leave the rows to it."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse

from random_forests import edge_rows, random_forest
from workbench import Forest
from workbench.forest.predictor.inputs import Reader
from workbench.tables.columns import Column
from workbench.tables.datasets import load_dataset

FORMS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "dicts": lambda frame: frame.to_dict("records"),
    "dict": lambda frame: frame.to_dict("records")[0],
    "series": lambda frame: frame.iloc[0],
}
COLUMNS = (Column("town", "category", ("x", "y", 3)), Column("floor area"), Column("b", "boolean"))


def outcome(forest, X, short):
    predictor = forest.compile()
    if not short:
        predictor._reader.few_rows = predictor._reader.small_sparse = lambda X: None
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            answer = predictor.predict_raw(X).tolist()
        except (ValueError, TypeError) as error:
            answer = str(error)
    return answer, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ordered", [False, True])
def test_penguins_row_by_row_equal_the_library(form, ordered):
    X = load_dataset("penguins")
    y = X.pop("species")
    X = X.astype({"island": "category", "sex": pd.CategoricalDtype(ordered=ordered), "year": "category"})
    X = X.rename(columns=lambda name: name.replace("_", " "))  # which LightGBM undoes
    model = LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1, n_jobs=1).fit(X, y)
    forest, expected, labels = Forest.from_model(model), model.predict_proba(X), model.predict(X)
    for i in (0, 3, 9, 200, 300):
        row = FORMS[form](X.iloc[i : i + 1, ::-1])
        assert outcome(forest, row, short=True) == outcome(forest, row, short=False)
        if form == "pandas" or not ordered:  # nothing but a dtype says which column is the ordered one
            assert Reader(forest).few_rows(row)
            np.testing.assert_allclose(forest.predict(row), expected[i : i + 1], rtol=1e-14)
            assert forest.predict_class(row).tolist() == [labels[i]]


@pytest.mark.parametrize("form", ["pandas", "dicts", "dict", "series"])
def test_odd_cells_and_names_get_the_general_answer_error_or_warning(form):
    forest = replace(random_forest(0, n_features=3, n_trees=12, n_codes=5, max_leaves=40), columns=COLUMNS)
    plain = {"b": True, "Floor_Area": 0.25, "town": "y", "note": "text"}
    cells = [None, np.nan, pd.NA, pd.NaT, 3, 3.0, "3", "x ", "new", "n/a", np.float32(0.1), 2**60 + 1]
    cells += [np.inf, np.True_, 1j, pd.Timestamp(0), pd.Timedelta(1, "s")]
    frames = [
        pd.DataFrame([plain | {name: cell}, plain | {name: None}][: 1 + (form == "pandas")])
        for name, cell in product(list(plain)[:3], cells)
    ]
    one = pd.DataFrame([plain])
    frames += [one.drop(columns="b"), one.astype("category")]
    if form in ("pandas", "series"):
        frames.append(one[["b", "b", "town", "Floor_Area"]])
    frames += [one.convert_dtypes(), pd.DataFrame([["y", 0.5, 1]])]
    taken = 0
    for frame in frames:
        X = FORMS[form](frame)
        if Reader(forest).few_rows(X):
            taken += 1
            assert outcome(forest, X, short=True) == outcome(forest, X, short=False), frame
    assert len(frames) / 3 < taken < len(frames)


def test_one_predictor_follows_a_change_of_layout():
    columns = (Column("code", "category"), Column("a"), Column("b"))
    forest = replace(random_forest(0, n_features=3, n_trees=12, n_codes=5, max_leaves=40), columns=columns)
    frame = pd.DataFrame({"code": [2], "a": [-1.0], "b": [1.0]})
    expected = forest.predict_raw(frame.to_numpy())
    for extra in range(40):
        moved = frame.assign(**{f"x{extra}": 0}).iloc[:, np.random.default_rng(extra).permutation(4)]
        np.testing.assert_array_equal(forest.predict_raw(moved), expected)
    forest.predict(frame)
    with pytest.raises(ValueError, match="integer codes"):
        forest.predict(frame.astype({"code": "category"}))


def test_a_series_that_is_a_column_is_refused():
    with pytest.raises(ValueError, match="Reshape"):
        random_forest(0, n_features=1).predict(pd.Series([1.0, 2.0]))


@pytest.mark.parametrize("seed", range(8))
def test_a_few_sparse_rows(seed):
    forest = random_forest(seed, n_features=7, n_trees=12)
    forest = replace(forest, rules=replace(forest.rules, allow_sparse_nan=seed < 6))
    X = edge_rows(forest, 30, seed, ["float32", "float64"][seed % 2])
    X[np.random.default_rng(seed).random(X.shape) < 0.5] = 0
    for rows in (X, X[:1], X[7:8], np.zeros((1, 7)), X[:0], X[:, :6]):
        rows = sparse.csr_array(np.nan_to_num(rows) if seed == 0 else rows)
        assert outcome(forest, rows, short=True) == outcome(forest, rows, short=False)
