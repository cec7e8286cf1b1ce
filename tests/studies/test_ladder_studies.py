import numpy as np
import pandas as pd
import pytest

from notebook_runs import run_tiny
from workbench.bench import Settings, simulate
from workbench.studies.ladder import BART, climb, measuring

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


def test_bart_ladder_with_a_right_and_a_wrong_contender(tmp_path):
    files = {
        tmp_path / "right.py": BORROWED,
        tmp_path / "own.py": OWN_PRIOR,
        tmp_path / "wrong.py": WRONG_PRIOR,
    }
    for path, text in files.items():
        path.write_text(text)
    run = run_tiny("bart_ladder", tmp_path / "out", charts=2, contenders=list(map(str, files)))
    rows = run.rows("timings")
    assert [row["status"] for row in rows] == ["ok"] * 16 + ["wrong"]
    assert [row["sweeps_run"] for row in rows[:13]] == [4] * 6 + [8] * 7
    assert run.results.figures["ladder_gain"] == pytest.approx(rows[0]["seconds"] / rows[12]["seconds"])
    assert "1. Naive (4/8)" in run.text and "fails the proof" in run.text and "15 of 16 samplers" in run.text
    assert "a tree prior of their own: own.py." in run.text


def test_xbart_ladder_on_a_users_table(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.random(100), "town": rng.choice(["a", "b"], 100)})
    table.insert(0, "price", 5 * table["size"] + rng.normal(0, 0.1, 100))
    table.loc[3, "size"] = np.nan
    table.to_csv(tmp_path / "<b>mine.csv", index=False)
    run = run_tiny(
        "xbart_ladder", tmp_path / "out", charts=2, data=str(tmp_path / "<b>mine.csv"), target="price"
    )
    assert [row["status"] for row in run.rows("timings")] == ["ok"] * 14
    assert len(run.rows("steps")) == 12 and "80 x 2 (<b>mine)" in run.text


def test_only_the_sweeps_of_a_short_run_are_scaled_up(monkeypatch):
    short = {"draws": None, "fit_seconds": 3.0, "cpu_seconds": 3.0, "setup_seconds": 1.0}
    monkeypatch.setattr("forest_kernels.ladders.readable.sampler", lambda *_, **__: short)
    fit = measuring._run_rung("BART", 1, 100, *simulate("sine", 9, 1, 1)[:3], Settings(n_burn=4, n_draws=6))
    assert fit.fit_seconds == 21


@pytest.mark.parametrize(
    "mistake", [{"rows": 3}, {"n_draws": 0}, {"peers": ["nobody"]}, {"data": "glass", "target": "Type"}]
)
def test_a_bad_parameter_is_named(mistake):
    with pytest.raises(ValueError, match=list(mistake)[-1]):
        climb(BART, "tiny", **mistake)
