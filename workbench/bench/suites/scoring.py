"""Scoring the four reference models, beside their libraries and the peers."""

import contextlib
import tracemalloc
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from forest_kernels import isa
from forest_kernels.cores import usable_cores
from workbench.bench.targets import Findings, Record, Target
from workbench.forest import Forest
from workbench.peers.scoring import scoring_peers
from workbench.studies.batch_sizes import TOLERANCE, time_batches
from workbench.timing import Entry, Scorer, agrees_with, measure
from workbench.timing.scorers import Predict
from workbench.workloads import reference_model

LEAD = {"xgb": 5, "lgb31": 5, "lgb255": 5, "rf": 2.5}
# Left out for their long builds: TL2cgen, which is in the export suite, and ONNX Runtime on `rf`.
BOOSTER_PEERS = ("oneDAL", "ONNX Runtime", "lignum", "lignum compiled", "lleaves")
BUILD_SECONDS = 45


def instruction_sets() -> list[str]:
    """AVX2, for which the targets are set, any that was forced, and the one that runs by default."""
    return [name for name in isa.available() if name in ("avx2", isa.current(), isa.available()[-1])]


def parts(tiny: bool) -> dict[str, Findings]:
    return {name: _reference(name, tiny) for name in LEAD}


def _reference(name: str, tiny: bool) -> Findings:
    if not tiny:
        with contextlib.suppress(ImportError):  # so that importing is not timed as part of a conversion
            import daal4py.mb  # noqa: F401
    model, X = reference_model(name, tiny)
    peers = () if tiny else ("oneDAL",) if name == "rf" else BOOSTER_PEERS
    others = scoring_peers(model, build_timeout=BUILD_SECONDS, only=peers)
    timing = {"repeats": 2, "min_seconds": 0.001} if tiny else {}
    case = _Case(name, model, Forest.from_model(model), X, model.predict(X), timing)
    ours = [case.ours(instruction_set) for instruction_set in instruction_sets()]
    yield from case.against_peers(ours, others)
    sizes, largest = ([1, 10], 2_000) if tiny else ([1, 2, 10, 30, 100, 1_000, 10_000], 1_000_000)
    yield from case.against_library(ours, others[0], sizes, largest)
    yield from case.threads()
    yield from case.memory()


@dataclass
class _Case:
    name: str
    model: Any
    forest: Forest
    X: np.ndarray
    expected: np.ndarray
    timing: dict[str, Any]

    def ours(self, instruction_set: str, n_jobs: int = 1) -> Scorer:
        def build() -> Predict:
            with isa.use(instruction_set):
                return self.forest.compile(n_jobs=n_jobs).predict

        return Scorer(f"ours on {instruction_set}" + f", {n_jobs} threads" * (n_jobs > 1), build)

    def against_peers(self, ours: list[Scorer], others: list[Scorer]) -> Findings:
        entries = _batch_entries(ours, others, self.X, self.expected, repeats=self.timing.get("repeats", 9))
        batch = measure(entries, None, threads=1, **self.timing)
        one_row = time_batches(ours + others, self.X, [1], self.model.predict, threads=1, **self.timing)[1]
        for size, found, lead in (
            (f"{len(self.X):,} rows", batch, LEAD[self.name]),
            ("one row", one_row, 1.5),
        ):
            best = found.fastest(scorer.name for scorer in others)
            yield Record(f"{self.name}, {size}", found)
            for scorer in ours:
                title = f"{self.name}, {size}, {scorer.name} against the fastest peer"
                yield Target(title, found.speedup(scorer.name, best), at_least=lead, note=str(best))

        first = Entry("ours", lambda: lambda: Forest.from_model(self.model).predict(self.X[:1]), slow=True)
        ready = measure([first], agrees_with(self.expected[:1]), repeats=3)
        seconds, onedal = ready["ours"].seconds.value, batch.get("oneDAL")
        ratio = onedal.compile_seconds / seconds if seconds and onedal and onedal.compile_seconds else None
        yield Record(f"{self.name}, fitted model to first prediction", ready)
        yield Target(f"{self.name}, first prediction against oneDAL's conversion", ratio, at_least=1)

    def against_library(
        self, ours: list[Scorer], library: Scorer, sizes: list[int], largest: int
    ) -> Findings:
        timing: dict[str, Any] = {"repeats": 3, "threads": 1} | self.timing
        found = time_batches([*ours, library], self.X, sizes, self.model.predict, long=10_000, **timing)
        rows = np.arange(largest) % len(self.X)
        entries = _batch_entries(ours, [library], self.X[rows], self.expected[rows], repeats=1)
        found[largest] = measure(entries, None, repeats=2, threads=1)
        for size, comparison in found.items():
            yield Record(f"{self.name}, batches of {size:,}", comparison)
        for scorer in ours:
            leads = {
                size: comparison.speedup(scorer.name, library.name) for size, comparison in found.items()
            }
            _, worst = min((lead.value or 0, size) for size, lead in leads.items())
            title = f"{self.name}, 1 to {largest:,} rows, least lead of {scorer.name} over {library.name}"
            yield Target(title, leads[worst], at_least=1, note=f"at {worst:,} rows")

    def threads(self) -> Findings:
        pairs = {name: (self.ours(name), self.ours(name, 2)) for name in instruction_sets()}
        entries = [scorer.entry(self.X) for pair in pairs.values() for scorer in pair]
        timing: dict[str, Any] = {"min_seconds": 0.1, "repeats": 25} | self.timing
        found = measure(entries, agrees_with(self.expected), **timing)
        yield Record(f"{self.name}, threads", found)
        for name, (one, two) in pairs.items():
            gain = found.speedup(two.name, one.name) if usable_cores() > 1 else None
            yield Target(f"{self.name}, two threads against one on {name}", gain, at_least=1.8)

    def memory(self) -> Findings:
        """Sees what Python and NumPy allocate. C's scratch space is sized by the tile, not by the call."""
        predict, extra = self.forest.compile().predict, []
        for copies in (1, 8):
            integers = np.tile(self.X.astype(np.int16), (copies, 1))  # which must be converted block by block
            tracemalloc.start()
            out = predict(integers)
            extra.append((tracemalloc.get_traced_memory()[1] - out.nbytes) / 2**20)
            tracemalloc.stop()
        title = f"{self.name}, growth of memory beyond input and output at 8 times the rows"
        yield Target(title, extra[1] - extra[0], at_most=1, unit="MB")


def _batch_entries(
    ours: list[Scorer], others: list[Scorer], X: np.ndarray, expected: np.ndarray, repeats: int
) -> list[Entry]:
    """Ours must be equal to the bit. The others take seconds a call, so they are called less often."""
    slow = partial(replace, slow=True, repeats=repeats, check=agrees_with(expected, TOLERANCE))
    exact = [
        replace(scorer.entry(X), check=agrees_with(expected), repeats=max(repeats, 2)) for scorer in ours
    ]
    return exact + [slow(scorer.entry(X)) for scorer in others]
