"""Tells a timing from noise: which samples were disturbed, and what may be said of the rest."""

import resource
import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import psutil

BUSY, UNSTEADY, FEW = DOUBTS = ("busy machine", "unsteady", "too few rounds")  # the gravest first
FEWEST_ROUNDS = 5  # the whole range of four samples covers their median only 88% of the time
LEAST_SHARE = 0.9  # of a core, for a call that never sleeps
MOST_DISTURBED = 0.25  # of the samples: a median shrugs off so many
WIDEST_QUARTILES = 1.5  # the upper over the lower
WINDOW, SHORTEST_WINDOW = 0.25, 0.1  # seconds; the system counts its CPU time in hundredths
_CALLING_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


@dataclass
class Sample:
    wall: float
    cpu: float | None
    disturbed: bool = False


class LoadWatch:
    """Marks the samples of each stretch of time in which other programs left no core to spare."""

    _most_used: float

    def __init__(self) -> None:
        self._open()

    def add(self, sample: Sample, cores_used: float) -> None:
        self._samples.append(sample)
        self._most_used = max(self._most_used, cores_used)
        self.judge(WINDOW)

    def judge(self, after: float = SHORTEST_WINDOW) -> None:
        if (elapsed := time.perf_counter() - self._start) < after:
            return
        others = (others_clock() - self._others) / elapsed
        if others > 0.5 and others + self._most_used > (psutil.cpu_count() or 1) - 0.5:
            for sample in self._samples:
                sample.disturbed = True
        self._open()

    def _open(self) -> None:
        self._samples: list[Sample] = []
        self._most_used, self._start, self._others = 0.0, time.perf_counter(), others_clock()


def cpu_clock() -> float:
    """The CPU time of every thread, and of the child processes that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def others_clock() -> float:
    """The CPU time of everything else, and what a virtual machine's host took."""
    spent = psutil.cpu_times()
    return spent.user + spent.nice + spent.system + getattr(spent, "steal", 0) - cpu_clock()


def times_slept() -> int:
    return resource.getrusage(_CALLING_THREAD).ru_nvcsw


def noise_in(samples: list[Sample]) -> str:
    if sum(sample.disturbed for sample in samples) > MOST_DISTURBED * len(samples):
        return BUSY
    if len(samples) < FEWEST_ROUNDS:
        return ""
    lower, upper = np.quantile([sample.wall for sample in samples], [0.25, 0.75])
    return UNSTEADY if upper > WIDEST_QUARTILES * lower else ""


def gravest(doubts: Iterable[str]) -> str:
    return min(filter(None, doubts), key=DOUBTS.index, default="")


def caveat(doubts: Iterable[str]) -> str:
    """What a headline must say of its timings, given each one's doubt. Empty if there is none."""
    doubts = list(doubts)

    def share(doubt: str) -> str:
        count = doubts.count(doubt)
        return "every timing" if count == len(doubts) else f"{count} of {len(doubts)} timings"

    said = {
        BUSY: "The machine was busy during {}, so nothing is concluded from those: rerun when it is idle.",
        UNSTEADY: "The rounds disagreed widely in {}, so those figures are rough and have no interval.",
        FEW: "There were too few rounds for an interval in {}, so those figures are rough.",
    }
    return " ".join(said[doubt].format(share(doubt)) for doubt in DOUBTS if doubt in doubts)
