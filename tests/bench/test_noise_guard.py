"""The harness's guard against noise, on planted samples and a planted load."""

import itertools
import time

import pytest

from workbench.bench import Entry, Timed, measure
from workbench.timing import noise

QUIET, DISTURBED = (1.0, 1.0), (7.0, 1.0)  # wall and CPU seconds


@pytest.fixture(autouse=True)
def idle_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("FOREST_WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(noise, "others_clock", lambda: 0.0)
    monkeypatch.setattr(noise, "times_slept", lambda: 0)


def planted(name, samples, log=None):
    """Its samples are these, over and over."""
    coming = itertools.cycle(samples)

    def call():
        sample = next(coming)
        if sample is None:
            raise KeyboardInterrupt
        if log is not None:
            log.append(name)
        return Timed(0, *sample)

    return Entry(name, lambda: call, slow=True)


def test_disturbed_samples_are_taken_again():
    found = measure([planted("a", [DISTURBED] * 4 + [QUIET] * 9), planted("b", [(2.0, 2.0)])], None)
    assert (found["a"].wall, found["a"].retaken, found["a"].doubt) == ([1] * 9, 4, "")
    assert found.speedup("a", "b") == (2, 2, 2)


@pytest.mark.parametrize(
    ("samples", "repeats", "calls", "doubt"),
    [
        ([DISTURBED], 9, 9, noise.BUSY),
        ([QUIET] * 5 + [DISTURBED] * 8, 9, 13, noise.BUSY),
        ([QUIET, DISTURBED], 2, 2, noise.BUSY),
        ([QUIET], 4, 4, noise.FEW),
        ([QUIET, (2.0, 2.0)], 9, 9, noise.UNSTEADY),
    ],
)
def test_a_timing_in_doubt_has_no_interval_and_retakes_are_bounded(samples, repeats, calls, doubt):
    log = []
    found = measure([planted("a", samples, log), planted("b", [QUIET])], None, repeats=repeats)
    assert (len(log), found["a"].doubt) == (calls, doubt)
    assert found["a"].seconds.low is None and found.speedup("b", "a").low is None
    assert (found.finding("b", "a").value is None) == (doubt == noise.BUSY)
    assert [row["doubt"] for row in found.to_json("a")] == [doubt, doubt]


def test_neither_sleeping_nor_a_load_that_is_meant_is_noise(monkeypatch):
    assert not measure([planted("a", [DISTURBED])], None, under_load=True)["a"].doubt
    monkeypatch.setattr(noise, "times_slept", itertools.count().__next__)
    assert not measure([planted("a", [DISTURBED])], None)["a"].doubt


@pytest.mark.parametrize(("cores", "others", "doubt"), [(2, 1.9, noise.BUSY), (2, 0.2, ""), (64, 8, "")])
def test_threads_that_share_their_cores_are_caught_by_the_load(cores, others, doubt, monkeypatch):
    monkeypatch.setattr(noise.psutil, "cpu_count", lambda: cores)
    monkeypatch.setattr(noise, "others_clock", lambda: others * time.perf_counter())
    monkeypatch.setattr(noise, "WINDOW", 0.02)
    entry = Entry("threads", lambda: lambda: time.sleep(0.02) or Timed(0, 1.0, 1.2), slow=True)
    assert measure([entry], None, repeats=5)["threads"].doubt == doubt


def test_the_caveat_counts_each_doubt():
    assert noise.caveat(["", ""]) == ""
    assert "busy during every timing" in noise.caveat([noise.BUSY])
    said = noise.caveat(["", noise.FEW, noise.FEW, noise.BUSY])
    assert "busy during 1 of 4 timings" in said and "too few rounds for an interval in 2 of 4" in said


def test_a_stopped_measurement_goes_on_from_its_undisturbed_samples():
    with pytest.raises(KeyboardInterrupt):
        measure([planted("a", [QUIET, DISTURBED, QUIET, None])], None, repeats=5, resume="key")
    log = []
    for _ in range(2):
        found = measure([planted("a", [(1.1, 1.1)], log)], None, repeats=5, resume="key")
        assert (found["a"].wall, len(log)) == ([1, 1, 1.1, 1.1, 1.1], 3)
    assert measure([planted("a", [(3.0, 3.0)])], None, repeats=5, resume="other")["a"].wall == [3] * 5
