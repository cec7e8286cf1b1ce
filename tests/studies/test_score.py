import importlib.util
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor

from notebook_runs import run_tiny
from random_forests import edge_rows, random_forest
from source_libraries import classes, labelled_frame, numbers
from workbench import Forest
from workbench.bench import Scorer
from workbench.studies import score
from workbench.studies.batch_sizes import engine_scorer, time_batches
from workbench.studies.hard_rows import HardRows


@pytest.fixture
def default_engine_only(monkeypatch):
    monkeypatch.setattr(score, "ENGINES", {"default": {}})


def conclude(scoring):
    timings = score.time_engines(scoring)
    assert {outcome.status for comparison in timings.values() for outcome in comparison.values()} == {"ok"}
    return score.conclusion(scoring, score.agreement(scoring, timings), score.advice(scoring, timings))


def test_the_notebook_scores_a_users_model_table_and_contender(tmp_path):
    frame, y = labelled_frame()
    frame = frame.rename(columns={"age": "<b>a&b</b>"})
    model = lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=2, n_jobs=1, verbose=-1).fit(frame, y)
    model.booster_.save_model(tmp_path / "model.txt")
    frame.assign(price=y).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "mine.py").write_text(
        "from workbench import Forest\ndef predictor(forest, path):\n"
        "    assert Forest.load(path).n_trees == 5\n    return forest.predict_raw\n"
    )
    files = {"model": str(tmp_path / "model.txt"), "data": str(tmp_path / "rows.csv")}
    run = run_tiny("score", tmp_path / "out", contenders=[str(tmp_path / "mine.py")], **files)
    assert "equal LightGBM's to the bit on all 400 rows" in run.results.headline
    assert {row["status"] for row in run.rows("timings")} == {"ok"}
    assert {row["name"] for row in run.rows("timings")} >= {*score.ENGINES, "LightGBM", "mine.py"}
    assert "<b>a&b</b>" in run.text


def test_the_default_needs_no_xgboost(default_engine_only, monkeypatch):
    assert "equal XGBoost's to the bit" in conclude(score.load_scoring(None, None, "tiny", 1))[0]
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert "No source library" in conclude(score.load_scoring(None, None, "tiny", 1))[0]


def test_a_disagreement_is_the_headline(default_engine_only):
    scoring = score.load_scoring(None, None, "tiny", 1)
    scoring.forest = replace(scoring.forest, base=scoring.forest.base + 1)
    words, figures = conclude(scoring)
    assert words.startswith("Raw scores differ from XGBoost's")
    assert figures["rows_that_differ"] == 500


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_xgboost_options_reach_the_library_too(booster, default_engine_only, tmp_path):
    X, y = numbers()
    X, labels = np.nan_to_num(X, nan=-999), classes(y, 3)
    settings = {"objective": "multi:softmax", "learning_rate": 1, "early_stopping_rounds": 2, "n_jobs": 1}
    model = xgboost.XGBClassifier(booster=booster, missing=-999, **settings)
    model.fit(X[:200], labels[:200], eval_set=[(X[200:], labels[200:])], verbose=False)
    model.save_model(tmp_path / "model.json")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b,c,d,e", comments="")
    files = str(tmp_path / "model.json"), str(tmp_path / "rows.csv")
    scoring = score.load_scoring(*files, "tiny", 1, missing=-999, best_iteration=True)
    assert conclude(scoring)[1]["rows_that_differ"] == 0
    np.testing.assert_array_equal(scoring.forest.predict_class(scoring.X), model.predict(X))


def test_a_catboost_file_is_checked_against_catboost(default_engine_only, tmp_path):
    X, y = numbers()
    settings = {"iterations": 3, "thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = pytest.importorskip("catboost").CatBoostClassifier(**settings).fit(X, classes(y, 3))
    model.save_model(str(tmp_path / "model.json"), format="json")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b,c,d,e", comments="")
    scoring = score.load_scoring(str(tmp_path / "model.json"), str(tmp_path / "rows.csv"), "tiny", 1)
    assert "CatBoost's" in conclude(scoring)[0]
    expected = model.predict(X, "RawFormulaVal")
    np.testing.assert_allclose(scoring.library.predict_raw(scoring.X), expected, rtol=0, atol=1e-14)


def test_labels_are_encoded_once(tmp_path):
    frame, y = labelled_frame()
    model = HistGradientBoostingRegressor(max_iter=3).fit(frame, y)
    Forest.from_model(model).save(tmp_path / "model.forest")
    frame.to_parquet(tmp_path / "rows.parquet")
    scoring = score.load_scoring(str(tmp_path / "model.forest"), str(tmp_path / "rows.parquet"), "tiny", 1)
    np.testing.assert_array_equal(scoring.forest.predict(scoring.X), model.predict(frame))


@pytest.mark.parametrize("gaps", [True, False])
def test_hard_rows_catch_a_contender_at_every_batch_size(gaps):
    X, y = numbers()
    forest = Forest.from_model(HistGradientBoostingRegressor(max_iter=5).fit(X, y))
    X = np.nan_to_num(X)
    X[-1, 0] = np.nan if gaps else 0
    mistakes = {"none": np.asarray, "missing": np.nan_to_num, "ties": lambda X: np.nextafter(X, np.inf)}
    scorers = [
        Scorer(name, lambda read=read: lambda X: forest.predict(read(X))) for name, read in mistakes.items()
    ]
    timing = {"repeats": 1, "min_seconds": 0, "hard": HardRows(forest, X)}
    for found in time_batches(scorers, X, [1, 7, 150], forest.predict, **timing).values():
        assert [one.status for one in found.values()] == ["ok", "wrong" if gaps else "inexact", "wrong"]
        assert "missing values" in found["missing"].note


def test_peers_read_a_classifiers_file(default_engine_only, tmp_path):
    X, y = numbers()
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(X, classes(y, 2))
    model.booster_.save_model(tmp_path / "model.txt")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b,c,d,e", comments="")
    scoring = score.load_scoring(str(tmp_path / "model.txt"), str(tmp_path / "rows.csv"), "tiny", 1)
    expected = "ok" if importlib.util.find_spec("lignum") else "absent"
    assert score.time_engines(scoring, peers=["lignum"])[300]["lignum"].status == expected
    assert score.time_engines(replace(scoring, library=None), peers="lignum")[1]["lignum"].status == "absent"
    with pytest.raises(ValueError, match="peers must be one of"):
        score.time_engines(scoring, peers=["nobody"])


def test_a_model_needs_its_table():
    with pytest.raises(ValueError, match="data must name a table"):
        score.load_scoring("model.json", None, "tiny", 1)


def test_generated_code_from_the_cache_reports_its_original_build_time():
    forest = random_forest(0, n_trees=2)
    scorers = [engine_scorer(name, forest, engine="generated") for name in ("first", "cached")]
    found = time_batches(scorers, edge_rows(forest, 4), [4], forest.predict, repeats=1, min_seconds=0)[4]
    original = forest.compile(engine="generated")._engine.code.compile_seconds
    assert found["cached"].compile_seconds > original


def test_each_call_takes_the_next_batch():
    seen = []
    scorer = Scorer("spy", lambda: lambda X: seen.append(X.tolist()) or X)
    time_batches([scorer], np.arange(7), [2], lambda X: X, repeats=3, min_seconds=0)
    assert seen[:4] == [[0, 1], [2, 3], [4, 5], [0, 1]]
