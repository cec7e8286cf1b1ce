import pytest

from workbench.bench.suites import explaining
from workbench.bench.targets import Record, Target


@pytest.mark.parametrize(("part", "n_targets"), [("xgb", 2), ("lgb31", 3), ("bart", 2)])
def test_the_tiny_suite_checks_every_answer_and_reports_every_target(part, n_targets):
    found = list(explaining.parts(tiny=True)[part])
    outcomes = [outcome for item in found if isinstance(item, Record) for outcome in item.data.values()]
    assert {outcome.status for outcome in outcomes} == {"ok"}
    assert sum(isinstance(item, Target) for item in found) == n_targets
