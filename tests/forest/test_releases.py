"""Releases other than the installed ones: files that they wrote, and releases yet to come."""

import json
import re
import subprocess
import sys
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from plain_forest import leaves
from source_libraries import ENGINES, assert_same, classes, labelled_frame, numbers
from workbench import Forest
from workbench.forest.importers import sklearn as sklearn_importer
from workbench.forest.importers.probe_rows import probe_rows

catboost = pytest.importorskip("catboost")  # it lags behind the newest Python

# Each file was trained and saved by the release in its name, and answers.json holds its predictions.
RELEASES = Path(__file__).with_name("releases")
ANSWERS = json.loads((RELEASES / "answers.json").read_text())
X, y = numbers()


def assert_answers(scorer, name):
    rows, raw, prediction = ANSWERS[name].values()
    rows = pd.DataFrame(rows) if isinstance(rows, dict) else np.array(rows)
    ours = scorer.predict_raw(rows)
    np.testing.assert_array_equal(ours, np.array(raw, ours.dtype))
    np.testing.assert_allclose(scorer.predict(rows), prediction, rtol=4 * np.finfo(ours.dtype).eps)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_predicts_as_the_release_that_wrote_it(name):
    forest = Forest.load(RELEASES / name)
    for engine in ENGINES:
        assert_answers(forest.compile(**engine), name)


def test_a_forest_is_saved_in_the_oldest_format_that_holds_it(tmp_path):
    for name, version in [("xgboost_3.3_quantiles.json", 1), ("xgboost_3.4_quantiles.json", 2)]:
        Forest.load(RELEASES / name).save(tmp_path / "saved")
        assert json.loads(zipfile.ZipFile(tmp_path / "saved").read("header.json"))["version"] == version
    assert_answers(Forest.load(RELEASES.with_name("version_2.forest")), "xgboost_3.4_quantiles.json")


def test_version_1_is_written_with_only_the_fields_that_it_has(tmp_path):
    def header(path):
        return json.loads(zipfile.ZipFile(path).read("header.json"))

    original = RELEASES.with_name("version_1.forest")
    forest = Forest.load(original)
    forest.save(tmp_path / "saved")
    ours, theirs = (header(path)["forests"]["forest"] for path in (tmp_path / "saved", original))
    assert (header(tmp_path / "saved")["version"], ours["columns"]) == (1, theirs["columns"])
    columns = (replace(forest.columns[0], percent=False, missing=("?",)), *forest.columns[1:])
    replace(forest, columns=columns).save(tmp_path / "saved")
    assert (header(tmp_path / "saved")["version"], Forest.load(tmp_path / "saved").columns) == (2, columns)


def test_an_early_lightgbm_file_that_is_cut_off_is_refused(tmp_path):
    text = (RELEASES / "lightgbm_2.1.txt").read_text()
    for end in (text.index("Tree=2"), text.rindex("leaf_value"), text.rindex("shrinkage")):
        (tmp_path / "cut").write_text(text[:end])
        with pytest.raises(ValueError, match="cut off"):
            Forest.load(tmp_path / "cut")


FEW = {"n_estimators": 4, "max_depth": 4}
MODELS = {
    sklearn: lambda: GradientBoostingClassifier(**FEW).fit(np.nan_to_num(X), y > 1),
    xgboost: lambda: xgboost.XGBClassifier(**FEW, n_jobs=1).fit(X, classes(y, 3)),
    lightgbm: lambda: lightgbm.LGBMClassifier(**FEW, n_jobs=1, verbose=-1).fit(X, y > 1),
    catboost: lambda: catboost.CatBoostClassifier(**FEW, verbose=0, allow_writing_files=False).fit(X, y > 1),
}


@pytest.mark.parametrize("library", MODELS, ids=lambda library: library.__name__)
def test_a_newer_release_is_refused_only_on_a_difference(library, monkeypatch):
    model = MODELS[library]()
    monkeypatch.setattr(library, "__version__", "99.0.0")
    with warnings.catch_warnings(action="error"):
        assert Forest.from_model(model).n_rounds == 4

    # As if the release had moved every threshold by the smallest step.
    def nudged(self, X, *more, **keywords):
        precision = np.float64 if library is lightgbm else np.float32
        return predict_proba(self, np.nextafter(X.astype(precision), np.inf), *more, **keywords)

    predict_proba = type(model).predict_proba
    monkeypatch.setattr(type(model), "predict_proba", nudged)
    with pytest.raises(
        ValueError, match=r"99\.0\.0 is newer .* predict\w*\(X\) differs from ours on [\d,]+ of"
    ):
        Forest.from_model(model)
    with pytest.warns(UserWarning, match="differs from ours"):
        Forest.from_model(model, allow_newer=True)


def test_a_newer_release_may_add_a_field_that_changes_nothing(monkeypatch):
    model = RandomForestRegressor(**FEW).fit(X, y)
    monkeypatch.setattr(sklearn_importer, "_TREE_FIELDS", sklearn_importer._TREE_FIELDS - {"impurity"})
    with pytest.raises(ValueError, match=r"unknown fields .'impurity'"):
        Forest.from_model(model)
    monkeypatch.setattr(sklearn, "__version__", "99.0.0")
    assert_same(Forest.from_model(model), model, X)


def test_options_apply_to_a_newer_release(monkeypatch):
    model = MODELS[xgboost]()
    monkeypatch.setattr(xgboost, "__version__", "99.0.0")
    forest = Forest.from_model(model, missing=0)
    np.testing.assert_array_equal(forest.predict_class(X), model.predict(np.where(X == 0, np.nan, X)))


def test_the_probe_reaches_every_leaf():
    frame, target = labelled_frame()
    boosted = lightgbm.LGBMRegressor(n_estimators=3, min_data_per_group=2, n_jobs=1, verbose=-1)
    for model in (DecisionTreeRegressor(random_state=0).fit(X, y), boosted.fit(frame, target)):
        forest = Forest.from_model(model)
        reached = leaves(forest, probe_rows(forest))
        assert [len(set(tree)) for tree in reached.T] == forest.shapes.n_leaves.tolist()


def newer_xgboost(field):
    text = (RELEASES / "xgboost_3.4_dart.json").read_text().replace('"version":[3,', '"version":[99,')
    return text.replace('"num_class"', '"novel":1,"num_class"') if field else text


def newer_lightgbm(field):
    text = MODELS[lightgbm]().booster_.model_to_string()
    return re.sub("version=v4", "version=v5" + "\nnovel=1" * field, text)


@pytest.mark.parametrize("newer", [newer_xgboost, newer_lightgbm])
def test_a_newer_file_loads_with_one_warning_unless_it_has_an_unknown_field(newer, tmp_path):
    path = tmp_path / "model"
    path.write_text(newer(field=False))
    with pytest.warns(UserWarning, match="newer than any tested") as caught:
        Forest.load(path)
    assert [warning.filename for warning in caught] == [__file__]
    path.write_text(newer(field=True))
    with pytest.raises(ValueError, match=r"unknown fields .'novel'"):
        Forest.load(path)
    with warnings.catch_warnings(action="error"):
        Forest.load(path, allow_newer=True)


def test_a_model_trained_on_threads_is_imported_after_a_fork():
    script = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["dask", "pandas", "sklearn"]))  # LightGBM starts sooner without them
import lightgbm, numpy
from workbench import Forest
X = numpy.random.default_rng(0).normal(size=(2000, 4))
booster = lightgbm.train({"num_threads": 2, "verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 3)
if not os.fork():
    signal.alarm(60)
    os._exit(Forest.from_model(booster).n_trees)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "3"
