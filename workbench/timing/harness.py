"""The one timing harness: prepare, check, warm up, then time in interleaved rounds."""

import contextlib
import math
import random
import re
import resource
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from workbench.timing.processes import run_fresh
from workbench.timing.results import Comparison, Outcome

Call = Callable[[], Any]
Check = Callable[[Any], Mapping[str, Any] | None]


class Absent(Exception):
    """Something that an entry needs is not here. The message says how to get it."""


class WrongAnswer(Exception):
    """Raised by a check, with the figures that it found."""

    def __init__(self, message: str, **figures: Any) -> None:
        super().__init__(message)
        self.figures = figures


class Timed(NamedTuple):
    """Returned by a call that times itself, such as a loop in C or a run in R."""

    answer: Any
    wall: float
    cpu: float | None = None


@dataclass(frozen=True)
class Built:
    """Returned by a `prepare` that knows its compile time, as after a cached build, or has figures to add."""

    call: Callable[..., Any]
    compile_seconds: float | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One thing to time. `prepare()` does the compiling and returns the call, which takes no arguments."""

    name: str
    prepare: Callable[[], Call | Built]
    work: float = 1.0  # times are divided by this: rows or iterations per call
    slow: bool = False  # no warm-up: the checked call is the first sample
    repeats: int | None = None  # in place of measure's
    strict: bool = True  # if False, a wrong answer is still timed, and marked "inexact"
    check: Check | None = None  # in place of measure's
    note: str = ""


def agrees_with(expected: Any, tolerance: float = 0.0) -> Check:
    """A check that every value is within `tolerance * max(1, |expected|)`; by default, equal."""
    wanted = np.asarray(expected, dtype=np.float64)

    def check(answer: Any) -> dict[str, float]:
        got = np.asarray(answer, dtype=np.float64)
        if got.squeeze().shape != wanted.squeeze().shape:
            raise ValueError(f"the answer has shape {got.shape}, not {wanted.shape}")
        got = got.reshape(wanted.shape)
        differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
        errors = np.abs(got[differs] - wanted[differs])
        if not np.isfinite(errors).all():
            raise WrongAnswer("NaN or infinity on one side only")
        worst = float(errors.max(initial=0))
        if wrong := int(np.sum(errors > tolerance * np.maximum(1, np.abs(wanted[differs])))):
            raise WrongAnswer(
                f"{wrong} of {wanted.size} values differ, by up to {worst:.2g}", max_error=worst
            )
        return {"max_error": worst}

    return check


def measure(
    entries: Iterable[Entry],
    check: Check | None,
    *,
    repeats: int = 9,
    min_seconds: float = 0.02,
    threads: int | None = None,
    memory: bool = False,
    seed: int = 0,
) -> Comparison:
    """Time the entries side by side. One that is absent, wrong, too slow to build or broken is listed so.

    Each entry is prepared, called once for `check`, and warmed up by one sample, which is discarded. Then
    every round takes one sample of each, in a shuffled order. A sample repeats the call for about
    `min_seconds`. `threads` limits OpenMP and BLAS meanwhile. `memory` runs each once more in a fresh
    process, for its peak memory.
    """
    entries = list(entries)
    outcomes = Comparison((entry.name, Outcome(entry.name, note=entry.note)) for entry in entries)
    if len(outcomes) < len(entries):
        raise ValueError(f"entries must have different names: {[entry.name for entry in entries]}")
    if repeats < 1:
        raise ValueError(f"repeats must be at least 1, not {repeats}")

    calls: dict[str, Call] = {}
    for entry in entries:
        with _listing_failure(outcomes[entry.name]):
            calls[entry.name] = _prepare(entry, outcomes[entry.name])

    def running() -> list[tuple[Entry, Outcome]]:
        return [(e, outcomes[e.name]) for e in entries if outcomes[e.name].status in ("ok", "inexact")]

    # After preparing, since the limit reaches only the libraries that are loaded by then.
    with threadpool_limits(threads) if threads else contextlib.nullcontext():
        for entry, outcome in running():
            with _listing_failure(outcome):
                _check_and_warm(entry, calls[entry.name], outcome, entry.check or check, min_seconds)
        shuffler = random.Random(seed)
        for turn in range(max((entry.repeats or repeats for entry in entries), default=0)):
            due = [(e, o) for e, o in running() if len(o.wall) <= turn < (e.repeats or repeats)]
            shuffler.shuffle(due)
            for entry, outcome in due:
                with _listing_failure(outcome):
                    _keep(_sample(calls[entry.name], outcome.calls_per_sample), entry, outcome)

    for entry, outcome in running() if memory else ():
        with _listing_failure(outcome):
            _, outcome.peak_mb, outcome.baseline_mb = run_fresh(_run_once, entry, threads=threads)
    return outcomes


@contextlib.contextmanager
def _listing_failure(outcome: Outcome) -> Iterator[None]:
    try:
        yield
        return
    except Absent as error:
        outcome.status, message = "absent", str(error)
    except TimeoutError as error:
        outcome.status, message = "timed out", str(error)
    except WrongAnswer as error:
        outcome.status, message = "wrong", str(error)
    except Exception as error:
        outcome.status, message = "failed", f"{type(error).__name__}: {error}"
    # Notes are published, so the folders in a message are dropped.
    outcome.note = re.sub(r"(?<![\w:/])/(?:[^\s/]+/)+", "", " ".join(message.split()))[:300]
    outcome.wall, outcome.cpu = [], []


def _prepare(entry: Entry, outcome: Outcome) -> Call:
    start = time.perf_counter()
    made = entry.prepare()
    elapsed = time.perf_counter() - start
    built = made if isinstance(made, Built) else Built(made)
    outcome.compile_seconds = elapsed if built.compile_seconds is None else built.compile_seconds
    outcome.figures |= built.figures
    return built.call


def _check_and_warm(entry: Entry, call: Call, outcome: Outcome, check: Check | None, least: float) -> None:
    first = _sample(call, 1)
    outcome.answer, outcome.first_call_seconds = first.answer, first.wall
    try:
        outcome.figures |= (check(first.answer) if check else None) or {}
    except WrongAnswer as error:
        outcome.figures |= error.figures
        if entry.strict:
            raise
        outcome.status, outcome.note = "inexact", str(error)
    if entry.slow:
        _keep(first, entry, outcome)
        return
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < least:
        if isinstance(call(), Timed):
            return
        calls += 1
    outcome.calls_per_sample = calls


def _sample(call: Call, times: int) -> Timed:
    cpu_start, start = _cpu_clock(), time.perf_counter()
    for _ in range(times):
        answer = call()
    wall, cpu = time.perf_counter() - start, _cpu_clock() - cpu_start
    return answer if isinstance(answer, Timed) else Timed(answer, wall / times, cpu / times)


def _keep(sample: Timed, entry: Entry, outcome: Outcome) -> None:
    if not 0 < sample.wall < math.inf:
        raise ValueError(f"a call reported {sample.wall} seconds")
    outcome.wall.append(sample.wall / entry.work)
    if sample.cpu is not None:
        outcome.cpu.append(sample.cpu / entry.work)


def _cpu_clock() -> float:
    """The CPU time of every thread, and of the child processes that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _run_once(entry: Entry) -> None:
    _prepare(entry, Outcome(entry.name))()
