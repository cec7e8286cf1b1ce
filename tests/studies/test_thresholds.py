import pandas as pd
import pytest

from notebook_runs import run_tiny
from workbench.codegen.emulated import ARM_TARGETS
from workbench.studies.thresholds import BATCH, LANES, WALK, Study


def test_the_notebook_times_and_counts_each_kind_of_threshold(tmp_path):
    run = run_tiny("thresholds", tmp_path, charts=2, tables=["rice"])
    kinds = ["float", "FLInt", "quantized"]
    assert [(row["name"], row["status"]) for row in run.rows("timings")] == [(kind, "ok") for kind in kinds]
    assert {row["engine"] for row in run.rows("growth")} == {BATCH, WALK, LANES}
    assert {row["status"] for row in run.rows("growth")} == {"ok"}
    assert "clearly" not in run.results.headline  # two rounds are too few
    assert "faster in 32 of 40" in run.text
    assert ("Not the real data" in run.text) == run.rows("timings")[0]["table"].startswith("synthetic")
    if ARM_TARGETS["cortex-m3"].installed:
        assert [row["name"] for row in run.rows("instructions")] == kinds
        assert "With no floating-point unit" in run.results.headline
    else:
        assert "cortex-m3 is absent" in run.text


def test_an_arm_target_without_its_tools_is_listed(monkeypatch):
    study = Study("tiny")
    monkeypatch.setenv("PATH", "")
    assert study.instructions.empty
    assert "gcc-arm-none-eabi" in study.absent["cortex-m3"]
    with pytest.raises(ValueError, match="arm_targets must be one of"):
        Study("tiny", arm_targets=["z80"])


@pytest.mark.parametrize(
    ("lows", "least"), [([0.9, 1.1, 1.2], 10), ([1.1, 0.9, 1.2], 100), ([1.1, 1.2, 0.9], None)]
)
def test_quantizing_wins_from_the_size_after_its_last_loss(lows, least):
    study = Study("tiny")
    study.growth = pd.DataFrame(
        {"engine": BATCH, "name": "quantized", "trees": [1, 10, 100], "speedup_low": lows}
    )
    assert study.wins_from(BATCH) == least
