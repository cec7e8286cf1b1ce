from workbench.bench import Comparison
from workbench.bench.suites import scoring
from workbench.bench.targets import Record, Target


def test_the_tiny_suite_checks_every_answer_and_reports_every_target():
    found = [item for part in scoring.parts(tiny=True).values() for item in part]
    comparisons = [
        item.data for item in found if isinstance(item, Record) and isinstance(item.data, Comparison)
    ]
    assert {outcome.status for comparison in comparisons for outcome in comparison.values()} == {"ok"}
    titles = [item.name for item in found if isinstance(item, Target)]
    assert len(set(titles)) == len(titles)
    kinds = {"fastest peer": 2 * 7 * len(scoring.instruction_sets()), "with categories": 12, "lignum": 2}
    assert {kind: sum(kind in title for title in titles) for kind in kinds} == kinds
