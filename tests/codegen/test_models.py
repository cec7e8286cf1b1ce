"""Exports of real models give the bits of `forest.predict_raw`, in each layout and kind of threshold."""

import itertools

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from xgboost import XGBClassifier, XGBRegressor

from exported import Case, assert_links_agree, assert_same_bits, score
from random_forests import edge_rows
from source_libraries import classes, labelled_frame, numbers
from workbench import BARTClassifier, BARTRegressor, Forest

X, Y = numbers()
FRAME, PRICE = labelled_frame()
LAYOUTS = [
    {"layout": "ifelse", "hints": True, "likely_first": True},
    {"layout": "native", "leaves_in_parent": True, "tau": 4, "share": True},
    {"layout": "mixed", "top": 1, "lanes": 4},
]
KINDS = ["float", "quantized", "flint"]


def xgboost_models():
    small = {"n_estimators": 3, "max_depth": 3, "n_jobs": 1}
    yield XGBRegressor(objective="count:poisson", missing=-999, **small).fit(np.nan_to_num(X, nan=-999), Y)
    yield XGBClassifier(enable_categorical=True, **small).fit(FRAME, classes(PRICE, 3))
    yield XGBRegressor(multi_strategy="multi_output_tree", **small).fit(X, np.c_[Y, -Y * Y])


def lightgbm_models():
    small = {"n_estimators": 3, "num_leaves": 7, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
    yield LGBMClassifier(zero_as_missing=True, **small).fit(X, classes(Y, 2))
    yield LGBMClassifier(min_data_per_group=5, **small).fit(FRAME, classes(PRICE, 3))
    yield LGBMRegressor(boosting_type="rf", subsample=0.5, subsample_freq=1, **small).fit(X, Y)


def sklearn_models():
    small = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
    yield ensemble.RandomForestClassifier(**small).fit(X, classes(Y, 3))
    yield ensemble.GradientBoostingClassifier(**small).fit(np.nan_to_num(X), classes(Y, 2))
    yield ensemble.IsolationForest(n_estimators=3, max_samples=8, random_state=0).fit(X)
    labels_in_an_array = np.c_[X[:, 0], classes(Y, 4) * 10]
    boosted = ensemble.HistGradientBoostingRegressor(max_iter=3, max_depth=3, categorical_features=[1])
    yield boosted.fit(labels_in_an_array, Y)


def bart_forests():
    small = {"n_trees": 4, "n_burn": 20, "n_draws": 5, "n_chains": 2, "random_state": 0, "progress": False}
    yield BARTRegressor(**small).fit(FRAME, PRICE).forest_
    yield BARTClassifier(**small).fit(X, classes(Y, 3)).forest_


SOURCES = {
    "xgboost": lambda: map(Forest.from_model, xgboost_models()),
    "lightgbm": lambda: map(Forest.from_model, lightgbm_models()),
    "sklearn": lambda: map(Forest.from_model, sklearn_models()),
    "bart": bart_forests,
}


def rows_for(forest):
    rows = edge_rows(forest, 60)
    for j, column in enumerate(forest.columns):
        if column.labels is not None:
            known = column.labels if column.labels_in_arrays else range(len(column.labels))
            unseen = [15] * (column.labels_in_arrays and column.unseen == "missing")
            rows[:, j] = np.resize([*known, np.nan, *unseen], len(rows))
    return np.clip(rows, -1e30, 1e30)


@pytest.mark.parametrize("source", SOURCES)
def test_every_layout_and_threshold_equals_predict_raw(source, tmp_path):
    variants = [layout | {"thresholds": kind} for layout in LAYOUTS for kind in KINDS]
    variants += [{"layout": "auto"}, {"layout": "masks"}, {"layout": "compact"}]
    row_types = itertools.cycle(["float", "double"])
    cases = [
        Case(forest, rows_for(forest), options | {"rows": next(row_types)})
        for forest in SOURCES[source]()
        for options in variants
    ]
    answers = score(tmp_path, cases)
    for (raw, _), case in zip(answers, cases, strict=True):
        assert len(np.unique(raw)) > 3
        assert_same_bits(raw, case.forest.predict_raw(case.rows), (case.forest, case.options))
    assert_links_agree(answers, cases)
