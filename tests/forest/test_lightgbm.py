import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from random_forests import edge_rows
from source_libraries import assert_exact, assert_same, classes, labelled_frame, numbers, with_levels_reversed
from workbench import Forest
from workbench.forest.shapes import NEAR_ZERO

X, y = numbers()
SMALL = {"n_estimators": 6, "num_leaves": 12, "min_child_samples": 3, "n_jobs": 1, "verbose": -1}
CATEGORIES = {"min_data_per_group": 2, "cat_smooth": 1}
BAGGED = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


def regressor(**settings):
    return lightgbm.LGBMRegressor(**SMALL | settings)


def classifier(**settings):
    return lightgbm.LGBMClassifier(**SMALL | settings)


REGRESSION = "regression regression_l1 huber fair quantile mape poisson gamma tweedie"
MODELS = {
    **{name: lambda name=name: regressor(objective=name).fit(X, y) for name in REGRESSION.split()},
    **{
        name: lambda name=name: regressor(objective=name).fit(X, y / y.max())
        for name in ("cross_entropy", "cross_entropy_lambda")
    },
    **{
        name: lambda name=name: lightgbm.LGBMRanker(objective=name, **SMALL).fit(
            X, classes(y, 3), group=[30] * 10
        )
        for name in ("lambdarank", "rank_xendcg")
    },
    "sqrt": lambda: regressor(reg_sqrt=True).fit(X, y - 1),
    "sqrt of l1": lambda: regressor(objective="l1", reg_sqrt=True).fit(X, y - 1),
    "custom": lambda: regressor(objective=lambda y, m: (m - y, np.ones_like(y))).fit(X, y),
    "binary": lambda: classifier(sigmoid=0.7).fit(X, np.where(y > 1, "yes", "no")),
    "multiclass": lambda: classifier().fit(X, classes(y, 3) * 10),
    "one against all": lambda: classifier(objective="multiclassova", sigmoid=1.5).fit(X, classes(y, 3)),
    "dart": lambda: regressor(boosting_type="dart", drop_rate=0.5, skip_drop=0).fit(X, y),
    "random forest": lambda: regressor(**BAGGED).fit(X, y),
    "random forest of classes": lambda: classifier(**BAGGED).fit(X, classes(y, 3)),
    "zero as missing": lambda: regressor(zero_as_missing=True).fit(X, y),
    "nothing missing": lambda: regressor(use_missing=False).fit(X, y),
    "only NaN matters": lambda: regressor().fit(X, np.isnan(X[:, 1])),
    "one leaf": lambda: regressor(min_child_samples=1000).fit(X, y),
    "codes": lambda: regressor(**CATEGORIES).fit(
        np.column_stack([X[:, 1], classes(y, 30) * 13 % 70]), y, categorical_feature=[1]
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_predicts_as_the_model_does(name):
    model = MODELS[name]()
    assert_exact(Forest.from_model(model), model)


@pytest.mark.parametrize("name", ["binary", "zero as missing", "one leaf", "codes"])
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_file_reaches_the_same_leaves(name, newline, encoding, tmp_path):
    booster = MODELS[name]().booster_
    (tmp_path / "model.txt").write_text(booster.model_to_string(), encoding, newline=newline)
    forest = Forest.load(tmp_path / "model.txt")
    rows = edge_rows(forest, 100)
    np.testing.assert_array_equal(forest.predict_leaves(rows), booster.predict(rows, pred_leaf=True))
    assert_same(forest, booster, rows)


def test_early_stopping_keeps_the_best_iteration():
    data, held_out = lightgbm.Dataset(X[:200], y[:200]), lightgbm.Dataset(X[200:], y[200:])
    stop = [lightgbm.early_stopping(3, verbose=False)]
    settings = {"learning_rate": 0.9, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, data, 50, [held_out], callbacks=stop, keep_training_booster=True)
    assert Forest.from_model(booster).n_trees == booster.best_iteration < booster.num_trees()
    assert_same(Forest.from_model(booster), booster, X)


@pytest.mark.parametrize("name", ["regression", "zero as missing"])
def test_an_absent_sparse_entry_is_zero_and_a_stored_one_is_not_flushed(name):
    model = MODELS[name]()
    rows = scipy.sparse.csr_matrix(X)
    rows.data[::3] = -NEAR_ZERO
    assert_same(Forest.from_model(model), model, rows)


def test_integer_arrays_are_read_as_float32_but_frames_are_not():
    big = 2**24 + np.arange(300)[:, None] % 2
    model = regressor().fit(big.astype(float), big[:, 0] % 2)
    assert (model.predict(big) != model.predict(pd.DataFrame(big))).any()
    assert_same(Forest.from_model(model), model, big)
    assert_same(Forest.from_model(model), model, pd.DataFrame(big))


def test_frames_are_recoded_by_label():
    frame, target = labelled_frame()
    model = regressor(**CATEGORIES).fit(frame, target)
    forest = Forest.from_model(model)
    unseen = frame.assign(town=frame["town"].cat.rename_categories({"town 3": "elsewhere"}))
    assert_same(forest, model, with_levels_reversed(unseen))
    as_text = unseen.astype({"town": object, "size": float}).iloc[:, ::-1]
    np.testing.assert_array_equal(forest.predict(as_text), model.predict(unseen))


@pytest.mark.parametrize("declared", ["auto", ["town"], ["town", "age"], ["age"]])
def test_label_lists_that_the_file_does_not_place(declared, tmp_path):
    frame, target = labelled_frame()
    frame["size"] = frame["size"].cat.as_ordered()
    model = regressor(**CATEGORIES).fit(frame, target, categorical_feature=declared)
    Forest.from_model(model).save(tmp_path / "model.forest")
    forest = Forest.load(tmp_path / "model.forest")
    assert_same(forest, model, with_levels_reversed(frame))
    with pytest.raises(ValueError, match="1 columns of category dtype"):
        forest.predict(frame.astype({"size": float}))


def test_category_columns_need_a_stored_mapping():
    forest = Forest.from_model(MODELS["codes"]())
    with pytest.raises(ValueError, match="stores no labels"):
        forest.predict(pd.DataFrame({0: [0.5, 1.0], 1: pd.Categorical([13, 26])}))


def test_refuses_what_it_cannot_reproduce():
    for model, cause in [
        (regressor(linear_tree=True).fit(X, y), "linear trees"),
        (classifier(pred_early_stop=True).fit(X, y > 1), "pred_early_stop"),
        (regressor(), "not fitted"),
        (lightgbm.Dataset(X), "not one Booster"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Forest.from_model(model)
    with pytest.raises(ValueError, match="missing is an option for XGBoost"):
        Forest.from_model(MODELS["one leaf"](), missing=-999)


@pytest.mark.parametrize(
    ("key", "first", "cause"),
    [
        ("left_child", "0", "cycle"),
        ("left_child", "11", "child out of range"),
        ("left_child", "-99", "child out of range"),
        ("left_child", "-1 -1", "wrong length"),
        ("left_child", "one", "not a whole number"),
        ("split_feature", "2", "feature out of range"),
        ("threshold", "99", "category set out of range"),
        ("leaf_value", "nan", "leaf value is NaN"),
        ("decision_type", "12", "unknown decision_type"),
        ("cat_boundaries", "500", "out of order"),
        ("num_leaves", "10000000000", "wrong length"),
        ("objective", "survival", "'survival' is not supported"),
        ("tree_sizes", "1 1", "declares 7 trees"),
    ],
)
def test_refuses_an_edited_file(key, first, cause, tmp_path):
    text = MODELS["codes"]().booster_.model_to_string()
    (tmp_path / "model.txt").write_text(re.sub(rf"(?m)^{key}=\S+", f"{key}={first}", text, count=1))
    with pytest.raises(ValueError, match=cause):
        Forest.load(tmp_path / "model.txt")
