import pytest

from workbench.bench.suites import command


def test_the_command_and_polars_are_checked_and_timed():
    pytest.importorskip("xgboost"), pytest.importorskip("polars")
    record, target = command.parts(tiny=True)["diamonds"]
    assert [outcome.status for outcome in record.data.values()] == ["ok", "ok"]
    assert target.value > 0
