"""The benchmark of the export targets, at a size whose figures mean nothing."""

import pytest

from workbench.bench.suites import export


def test_both_sides_are_checked_and_timed(monkeypatch):
    pytest.importorskip("tl2cgen")
    record, runs, builds = export.parts(tiny=True)["lgb31"]
    ours, theirs = record.data.values()
    assert (ours.status, theirs.status) == ("ok", "ok")
    assert runs.value == pytest.approx(theirs.seconds.value / ours.seconds.value)
    assert builds.value == pytest.approx(theirs.compile_seconds / ours.compile_seconds)


def test_a_build_that_is_stopped_gives_a_lower_bound(monkeypatch):
    limits = []

    def never_finishes(model, limit):
        limits.append(limit)
        raise TimeoutError(f"stopped after {limit} s")

    monkeypatch.setattr(export, "tl2cgen_library", never_finishes)
    record, builds = export.parts(tiny=True)["rf"]
    assert 12 <= builds.value < limits[0] / record.data["ours"].compile_seconds
    assert "lower bound" in builds.note
