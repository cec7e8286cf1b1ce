import pandas as pd
import pytest

from notebook_runs import run_tiny
from workbench.studies.exported_forests import geometric_mean
from workbench.studies.tree_framing import Study

RIGHT = "def predictor(forest):\n    return forest.predict_raw\n"
WRONG = "def predictor(forest):\n    return lambda X: forest.predict_raw(X) + 1\n"


def test_the_notebook_times_every_layout_and_contender_on_a_users_table(tmp_path):
    table = pd.DataFrame({"price": range(60), "town": ["Ely", "Bath", None] * 20, "<b>": [0.5, None] * 30})
    table.to_csv(tmp_path / "homes.csv", index=False)
    (tmp_path / "right.py").write_text(RIGHT)
    (tmp_path / "wrong.py").write_text(WRONG)
    mine = {"tables": [str(tmp_path / "homes.csv")], "target": "price"}
    contenders = [str(tmp_path / name) for name in ("right.py", "wrong.py")]
    run = run_tiny("tree_framing", tmp_path / "out", charts=6, contenders=contenders, **mine)

    rows = {row["name"]: row for row in run.rows("timings")}
    assert len(rows) == 13 + 2
    assert {name for name, row in rows.items() if row["status"] != "ok"} == {"wrong.py"}
    assert "wrong.py was not timed" in run.text
    speedup = rows["native"]["seconds"] / rows["auto"]["seconds"]
    assert run.results.figures["auto_speedup"] == pytest.approx(speedup)
    assert {(row["technique"], row["name"]) for row in run.rows("settings")} > {("tau", "2"), ("beta", "100")}
    assert "about 3x or more" in run.text


def test_parameters_replace_the_scales_own():
    study = Study("tiny", depths=[1, 2, 1], n_trees=2, tau=None)
    assert [(one.depth, one.forest.n_trees) for one in study.subjects] == [(1, 2), (2, 2)]
    assert study.largest.depth == 2
    with pytest.raises(ValueError, match="depths must be at least 1"):
        Study("tiny", depths=[0])
    with pytest.raises(ValueError, match="n_trees must be at least 1"):
        Study("tiny", n_trees=0)


def test_a_gain_and_an_equal_loss_cancel():
    assert geometric_mean([4, 0.25]) == pytest.approx(1)
