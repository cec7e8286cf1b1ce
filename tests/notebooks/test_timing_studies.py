"""The timing studies really run, on their own tables and on a user's files."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forest_kernels.predict import has_openmp
from notebook_runs import run_cells, run_tiny
from workbench.bench import ARM_TARGETS

BORROWED = "from forest_kernels.ladders.readable import sampler, trees\n"
WRONG_PRIOR = """
from dataclasses import replace
from forest_kernels.ladders import readable
sampler = readable.sampler
trees = lambda case, seed: readable.trees(replace(case, alpha=0.1), seed)
"""
OWN_PRIOR = """
from dataclasses import replace
from functools import partial
from forest_kernels.ladders import readable
split_prior = lambda depth: 0.5 ** (depth + 1)
sampler = partial(readable.sampler, split_prior=split_prior)
trees = lambda case, seed: readable.trees(replace(case, split_prior=split_prior), seed)
"""


def written(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(text)
    return [str(folder / f"{name}.py") for name in texts]


@pytest.mark.slow
def test_thresholds(tmp_path):
    run = run_tiny("thresholds", tmp_path, charts=2, tables=["rice"])
    kinds = ["float", "FLInt", "quantized"]
    assert [(row["name"], row["status"]) for row in run.rows("timings")] == [(kind, "ok") for kind in kinds]
    assert [row["status"] for row in run.rows("growth")] == ["ok"] * 6
    assert "clearly" not in run.results.headline  # two rounds are too few
    assert "faster in 32 of 40" in run.text and run.results.resolved["depths"] == [3]
    assert ("Not real data" in run.text) == run.rows("timings")[0]["table"].startswith("synthetic")
    if ARM_TARGETS["cortex-m3"].installed:
        by_float, by_flint, _ = run.rows("instructions")
        assert by_flint["speedup"] == by_float["instructions_per_row"] / by_flint["instructions_per_row"] > 1
    else:
        assert "cortex-m3 is absent" in run.text


def test_one_edit_adds_a_variant_to_thresholds_on_a_users_model(files):
    last = '"quantized": {"layout": "ifelse", "thresholds": "quantized"},'
    run = run_cells("thresholds", (last, last + '"mine": {"layout": "native"},'), forest_sizes=50, **files)
    assert dict(run.timings[["name", "status"]].to_numpy()) == dict.fromkeys(run.variants, "ok")
    assert list(run.summary["name"])[-1] == "mine" and "mine_speedup" in run.report.results.figures
    assert set(run.growth["trees"]) == {3} and set(run.growth["status"]) == {"ok"}
    for path in map(Path, files.values()):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in run.report.results.details.values()


@pytest.mark.slow
def test_tree_framing_on_a_users_table_with_contenders(tmp_path):
    table = pd.DataFrame({"price": range(60), "town": ["Ely", "Bath", None] * 20, "<b>": [0.5, None] * 30})
    table.to_csv(tmp_path / "homes.csv", index=False)
    start = "def predictor(forest):\n    return lambda X: forest.predict_raw(X)"
    mine = {"tables": [str(tmp_path / "homes.csv")], "target": "price"}
    contenders = written(tmp_path, right=start, wrong=f"{start} + 1")
    run = run_tiny("tree_framing", tmp_path / "out", charts=6, contenders=contenders, **mine)
    rows = {row["name"]: row for row in run.rows("timings")}
    assert len(rows) == 13 + 2
    assert {name for name, row in rows.items() if row["status"] != "ok"} == {"wrong.py"}
    assert "wrong.py was not timed" in run.text and "about 3x or more" in run.text
    speedup = rows["native"]["seconds"] / rows["auto"]["seconds"]
    assert run.results.figures["auto_speedup"] == pytest.approx(speedup, rel=1e-3)


@pytest.mark.slow
def test_compiled_forests_on_sparse_rows_which_a_contender_gets_dense(tmp_path):
    mine = written(
        tmp_path, mine="def predictor(forest):\n    return lambda X: forest.predict_raw(X.copy(order='C'))"
    )
    run = run_tiny("compiled_forests", tmp_path / "out", charts=3, tables=["allstate"], contenders=mine)
    assert len(run.rows("compiled")) == 2 * 6 * 2  # libraries, scorers, batch sizes
    assert {row["status"] for row in run.rows("compiled") + run.rows("whole models")} == {"ok"}
    assert "mine.py" in {row["name"] for row in run.rows("whole models")}
    assert "fewer than above" in run.text


@pytest.mark.slow
def test_threading_runs_both_kinds_of_code_under_every_back_end(tmp_path):
    run = run_tiny("threading", tmp_path, charts=6, tables=["iris", "200x5"])
    rows = run.rows("grid") + run.rows("thread counts") + run.rows("imbalance")
    assert {row["status"] for row in rows if row["name"] != "OpenMP" or has_openmp()} == {"ok"}
    assert len(run.rows("grid")) == 2 * (2 * 5 + 4)
    assert "synthetic 200x5" in run.text
    assert {"one thread", "pool", "stealing"} <= {row["name"] for row in run.rows("small call")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("notebook", "given", "table", "trees"),
    [("threading", {"trees": [2, 50]}, "grid", {2, 3}), ("compiled_forests", {}, "compiled", {3})],
)
def test_a_users_model_is_cut_to_size_or_timed_whole(notebook, given, table, trees, files):
    timings = getattr(run_cells(notebook, **given, **files), table).query("name != 'OpenMP'")
    assert set(timings["trees"]) == trees and set(timings["status"]) == {"ok"}


def test_tree_framing_takes_a_users_first_trees(files, plant):
    plant({})
    run = run_cells("tree_framing", n_trees=2, **files)
    assert [forest.n_trees for forest, *_ in run.subjects.values()] == [2]


@pytest.mark.slow
def test_score_on_a_users_model_table_and_contender(files, tmp_path):
    mine = (
        "from workbench import Forest\ndef predictor(forest, path):\n"
        "    assert Forest.load(path).n_trees == 3\n    return forest.predict_raw\n"
    )
    run = run_tiny("score", tmp_path / "out", contenders=written(tmp_path, mine=mine), **files)
    assert "equal LightGBM's to the bit on all 400 rows" in run.results.headline
    assert {row["status"] for row in run.rows("timings")} == {"ok"}
    assert {row["name"] for row in run.rows("timings")} >= {"numba", "generated C", "LightGBM", "mine.py"}
    assert "<b>a&b</b>" in run.text


def test_scores_example_needs_no_xgboost_and_a_disagreement_is_the_headline(plant, monkeypatch):
    plant({})
    off_by_one = ("agreement = []\n", "agreement, expected, variants = [], expected + 1, {'default': {}}\n")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    results = run_cells("score", off_by_one).report.results
    assert results.headline.startswith("Raw scores differ from the default engine's (no source library")
    assert results.figures["rows_that_differ"] == 500


@pytest.mark.slow
def test_bart_ladder_with_right_and_wrong_contenders(tmp_path):
    contenders = written(tmp_path, right=BORROWED, own=OWN_PRIOR, wrong=WRONG_PRIOR)
    run = run_tiny("bart_ladder", tmp_path / "out", charts=2, contenders=contenders)
    rows = run.rows("timings")
    assert [row["status"] for row in rows] == ["ok"] * 16 + ["wrong"]
    assert [row["name"].endswith("(4/8)") for row in rows[:13]] == [True] * 6 + [False] * 7
    assert run.results.figures["ladder_gain"] == pytest.approx(
        rows[0]["seconds"] / rows[12]["seconds"], rel=1e-3
    )
    assert "fails the proof" in run.text and "15 of 16 samplers" in run.text
    assert [row["name"] for row in rows if row["own_prior"]] == ["own.py"]


@pytest.mark.slow
def test_xbart_ladder_on_a_users_table(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.random(100), "town": rng.choice(["a", "b"], 100)})
    table.insert(0, "price", 5 * table["size"] + rng.normal(0, 0.1, 100))
    table.loc[3, "size"] = np.nan
    table.to_csv(path := tmp_path / "<b>mine.csv", index=False)
    run = run_tiny("xbart_ladder", tmp_path / "out", charts=2, data=str(path), target="price")
    assert [row["status"] for row in run.rows("timings")] == ["ok"] * 14
    assert len(run.rows("steps")) == 12 and "80 rows and 2 columns of <b>mine.csv" in run.text


@pytest.mark.parametrize(
    ("notebook", "mistake"),
    [
        ("tree_framing", {"depths": [0]}),
        ("tree_framing", {"n_trees": 0}),
        ("thresholds", {"arm_targets": ["z80"]}),
        ("compiled_forests", {"libraries": ["CatBoost"]}),
        ("compiled_forests", {"peers": ["nobody"]}),
        ("score", {"peers": "nobody"}),
        ("bart_ladder", {"rows": 3}),
        ("bart_ladder", {"n_draws": 0}),
        ("xbart_ladder", {"peers": ["dbarts"]}),
        ("bart_ladder", {"data": "glass", "target": "Type"}),
    ],
)
def test_a_bad_parameter_is_named(notebook, mistake):
    with pytest.raises(ValueError, match=list(mistake)[-1]):
        run_cells(notebook, **mistake)
