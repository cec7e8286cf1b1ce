"""Leaves, ranges of rounds, margins and probabilities, beside each library's own."""

from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble

from plain_forest import leaves
from random_forests import edge_rows, random_forest
from source_libraries import assert_same_leaves, classes, labelled_frame, numbers
from workbench import Forest

catboost = pytest.importorskip("catboost")  # it lags behind the newest Python

X, y = numbers()
FULL, THREE = np.nan_to_num(X), classes(y, 3)
LEAFY = {"n_estimators": 6, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
CATS = {"iterations": 6, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
RANGES = [(0, 6), (0, 1), (2, 5), (5, 6)]
same = np.testing.assert_array_equal


@pytest.mark.parametrize("seed", range(12))
def test_leaves_are_those_of_the_plain_twin(seed):
    forest = random_forest(seed, **({"n_trees": 300, "max_leaves": 4} if seed == 0 else {}))
    rows = edge_rows(forest, 70, seed)
    same(forest.predict_leaves(rows), leaves(forest, rows).astype(np.int32), strict=True)
    assert forest.predict_leaves(rows[:0]).shape == (0, forest.n_trees)


def test_leaves_of_a_frame_and_of_one_named_row():
    frame, target = labelled_frame()
    model = lightgbm.LGBMRegressor(**LEAFY).fit(frame, target)
    forest, row = Forest.from_model(model), frame.dropna().iloc[:1]
    assert_same_leaves(forest, frame, model.predict(frame, pred_leaf=True))
    same(forest.predict_leaves(row.iloc[0].to_dict()), model.predict(row, pred_leaf=True))


@pytest.mark.parametrize(
    "settings", [{}, {"num_parallel_tree": 2}, {"multi_strategy": "multi_output_tree"}, {"booster": "dart"}]
)
def test_rounds_of_xgboost_after_saving(settings, tmp_path):
    model = xgboost.XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1, **settings).fit(X, THREE)
    Forest.from_model(model).save(tmp_path / "saved")
    forest = Forest.load(tmp_path / "saved")
    assert forest.n_rounds == 6
    for span in RANGES:
        same(forest.rounds(*span).predict_raw(X), model.predict(X, output_margin=True, iteration_range=span))
    assert_same_leaves(forest.rounds(0, 4), X, model.apply(X, iteration_range=(0, 4)))
    same(forest.rounds(1, 5).rounds(1, 3).predict(X), forest.rounds(2, 4).predict(X))


@pytest.mark.parametrize("settings", [{}, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}])
def test_rounds_of_lightgbm(settings):
    model = lightgbm.LGBMClassifier(**LEAFY, **settings).fit(X, THREE)
    for start, stop in RANGES:
        part, span = Forest.from_model(model).rounds(start, stop), (start, stop - start)
        same(part.predict_raw(X), model.booster_.predict(X, *span, raw_score=True))
        np.testing.assert_allclose(part.predict(X), model.booster_.predict(X, *span), rtol=1e-14)
        assert_same_leaves(part, X, model.booster_.predict(X, *span, pred_leaf=True))


def test_rounds_of_catboost():
    model = catboost.CatBoostRegressor(**CATS).fit(X, y)
    for start, stop in RANGES:
        part = Forest.from_model(model).rounds(start, stop)
        same(part.predict(X), model.predict(X, ntree_start=start, ntree_end=stop))
        assert_same_leaves(part, X, model.calc_leaf_indexes(X, start, stop))


def test_rounds_of_scikit_learn():
    for model in (
        ensemble.GradientBoostingClassifier(n_estimators=4).fit(FULL, THREE),
        ensemble.HistGradientBoostingClassifier(max_iter=4).fit(FULL, THREE),
    ):
        for n, stage in enumerate(model.staged_decision_function(FULL), 1):
            same(Forest.from_model(model).rounds(0, n).predict_raw(FULL), stage)
    for kind, method in [
        (ensemble.RandomForestRegressor, "predict"),
        (ensemble.IsolationForest, "score_samples"),
    ]:
        large, small = (kind(n_estimators=n, random_state=0).fit(X, y) for n in (7, 3))
        first = Forest.from_model(large).rounds(0, 3)
        np.testing.assert_allclose(first.predict(X), getattr(small, method)(X), rtol=1e-14)


def test_rounds_out_of_range_or_unrecorded_are_refused():
    forest = Forest.from_model(ensemble.RandomForestRegressor(6, max_depth=2).fit(X, y))
    for span in [(0, 0), (-1, 3), (4, 2), (0, 7), (0.0, 2), (0, None)]:
        with pytest.raises(ValueError, match="0 <= start < stop <= 6"):
            forest.rounds(*span)
    with pytest.raises(ValueError, match="records no rounds"):
        Forest.load(Path(__file__).with_name("version_1.forest")).rounds(0, 1)
    for round_start in ([0, 7], [1, 6], [0, 4, 2], [0]):
        with pytest.raises(ValueError, match="round_start does not match"):
            replace(forest, round_start=np.array(round_start, np.int32)).rounds(0, 1)


def test_a_forest_of_trees_picked_by_hand_still_predicts():
    model = ensemble.RandomForestRegressor(3, max_depth=2).fit(X, y)
    forest = Forest.from_model(model)
    first = {"tree_shape": forest.tree_shape[:, :1], "tree_output": forest.tree_output[:1], "divisor": 1.0}
    picked = replace(forest, values=forest.values[: forest.value_start[0, 1]], **first)
    same(picked.predict(X), model.estimators_[0].predict(X))
    with pytest.raises(ValueError, match="set leaf_ids and round_start to None"):
        picked.predict_leaves(X)


def test_a_base_margin_is_each_librarys_own():
    rng = np.random.default_rng(0)
    one, three, counts = rng.normal(size=300), rng.normal(size=(300, 3)), np.round(3 * y)
    model = xgboost.XGBClassifier(n_estimators=6, n_jobs=1).fit(X, THREE, base_margin=three)
    forest = Forest.from_model(model)
    same(forest.predict_raw(X, base_margin=three), model.predict(X, output_margin=True, base_margin=three))
    same(forest.predict_class(X, base_margin=three), model.predict(X, base_margin=three))
    expected = model.predict_proba(X, base_margin=three)
    np.testing.assert_allclose(forest.predict_proba(X, base_margin=three), expected, rtol=1e-6)

    model = xgboost.XGBRegressor(n_estimators=6, n_jobs=1, objective="count:poisson").fit(X, counts)
    expected = model.predict(X, base_margin=one)
    np.testing.assert_allclose(Forest.from_model(model).predict(X, base_margin=one), expected, rtol=1e-6)

    model = lightgbm.LGBMRegressor(**LEAFY, objective="poisson").fit(X, counts, init_score=one)
    expected = np.exp(one + model.predict(X, raw_score=True))
    np.testing.assert_allclose(Forest.from_model(model).predict(X, base_margin=one), expected, rtol=1e-14)

    model = catboost.CatBoostRegressor(**CATS).fit(X, y)
    expected = model.predict(catboost.Pool(X, baseline=one.astype(np.float32)))
    ours = Forest.from_model(model).predict(X, base_margin=one.astype(np.float32))
    np.testing.assert_allclose(ours, expected, atol=1e-14)


def test_classes_are_the_models_own():
    for target in (np.where(y > 1, "yes", "no"), THREE * 10, np.column_stack([y > 1, THREE])):
        model = ensemble.RandomForestClassifier(3).fit(X, target)
        np.testing.assert_equal(Forest.from_model(model).classes_, model.classes_)


def test_probabilities_are_refused_where_there_are_none():
    regressor = Forest.from_model(ensemble.RandomForestRegressor(2).fit(X, y))
    assert not hasattr(regressor, "classes_")
    with pytest.raises(ValueError, match="not a classifier"):
        regressor.predict_proba(X)
    for model in (
        ensemble.IsolationForest(n_estimators=2).fit(X),
        xgboost.XGBClassifier(n_estimators=2, n_jobs=1, objective="binary:logitraw").fit(X, y > 1),
    ):
        with pytest.raises(ValueError, match="gives no probabilities"):
            Forest.from_model(model).predict_proba(X)
