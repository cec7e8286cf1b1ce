import pytest

from forest_kernels.threads import has_openmp
from notebook_runs import run_tiny
from workbench.bench import Comparison, Outcome
from workbench.studies.threading.experiments import Study


def test_the_notebook_runs_both_kinds_of_code_under_every_back_end(tmp_path):
    run = run_tiny("threading", tmp_path, charts=6, tables=["iris", "200x5"])
    rows = run.rows("grid") + run.rows("thread counts") + run.rows("imbalance")
    assert {row["status"] for row in rows if row["name"] != "OpenMP" or has_openmp()} == {"ok"}
    assert len(run.rows("grid")) == 2 * (2 * 5 + 4)
    assert "synthetic 200x5" in run.text
    assert {"one thread", "pool", "stealing"} <= {row["name"] for row in run.rows("small call")}


def test_each_part_of_a_small_call_is_the_right_difference(monkeypatch):
    microseconds = {"Python": 1, "kernel": 5, "one thread": 21, "pool": 85}
    microseconds |= {"TL2cgen, 1 thread": 300, "TL2cgen": 1000}
    timed = Comparison((name, Outcome(name, wall=[us / 1e6])) for name, us in microseconds.items())
    monkeypatch.setattr(Study, "_time", lambda *_: timed)
    rows = {row.pop("name"): row for row in Study("tiny", tables=["iris"]).small_call()}
    assert {row.pop("doubt") for row in rows.values()} == {"too few rounds"}
    assert rows["pool"] == pytest.approx({"total": 85, "Python": 1, "trees": 4, "checks": 16, "dispatch": 64})
    assert rows["TL2cgen"] == pytest.approx({"total": 1000, "dispatch": 700})
