"""Scoring beside the libraries and the peers: the four reference models, and the calls that users make."""

import contextlib
import tracemalloc
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from forest_kernels import isa
from forest_kernels.cores import usable_cores
from workbench.bench.suites._scoring_calls import TINY_TIMING, frame_rows, wide_tables
from workbench.bench.targets import Findings, Record, Target
from workbench.forest import Forest
from workbench.peers import lleaves
from workbench.peers.scoring import scoring_peers
from workbench.studies.batch_sizes import TOLERANCE, time_batches
from workbench.timing import Absent, Entry, Scorer, agrees_with, measure
from workbench.timing.scorers import Predict
from workbench.workloads import cached_model, load_table, reference_model
from workbench.workloads.models import _untrained

LEAD = {"xgb": 14, "lgb31": 14, "lgb255": 14, "rf": 7}
# Left out for their long builds: TL2cgen, which is in the export suite, and ONNX Runtime on `rf`.
BOOSTER_PEERS = ("oneDAL", "ONNX Runtime", "lignum", "lignum compiled", "lleaves")
BUILD_SECONDS = 120


def instruction_sets() -> list[str]:
    """AVX2, for which the targets are set, any that was forced, and the one that runs by default."""
    return [name for name in isa.available() if name in ("avx2", isa.current(), isa.available()[-1])]


def parts(tiny: bool) -> dict[str, Findings]:
    return {
        "batches": _batches(tiny),
        "frames": frame_rows(tiny),
        "wide": wide_tables(tiny),
        "real": _real_tables(tiny),
        **{name: _reference(name, tiny) for name in LEAD},
    }


def _case(name: str, model: Any, X: np.ndarray, tiny: bool) -> "_Case":
    return _Case(name, model, Forest.from_model(model), X, model.predict(X), TINY_TIMING if tiny else {})


def _batches(tiny: bool) -> Findings:
    if not tiny:
        with contextlib.suppress(ImportError):  # so that importing is not timed as part of a conversion
            import daal4py.mb  # noqa: F401
        with contextlib.suppress(Absent):  # the peer is then listed as absent, with the way to get it
            lleaves.install()
    for name, lead in LEAD.items():
        case = _case(name, *reference_model(name, tiny), tiny)
        peers = () if tiny else ("oneDAL",) if name == "rf" else BOOSTER_PEERS
        yield from case.against_peers(peers, lead, one_row_lead=1.5)


def _real_tables(tiny: bool) -> Findings:
    """The reference models' settings, and CatBoost's defaults, on a table not used in tuning."""
    table = load_table("diamonds", max_rows=500 if tiny else None)
    half = len(table.y) // 2
    for name in ("xgb", "lgb31", "catboost"):
        if name == "catboost" and find_spec(name) is None:
            continue
        untrained = _catboost(tiny) if name == "catboost" else _untrained(name, tiny)
        model = cached_model(
            (name, tiny, table.digest), partial(untrained.fit, table.X[:half], table.y[:half])
        )
        # CatBoost reads columns faster than rows.
        X = np.asarray(table.X[half:], order="F" if name == "catboost" else "C")
        peers = () if tiny else ("oneDAL", "lignum")
        yield from _case(f"{name} on diamonds", model, X, tiny).against_peers(peers, 1, one_row_lead=1)


def _catboost(tiny: bool) -> Any:
    from catboost import CatBoostRegressor

    return CatBoostRegressor(6 if tiny else 1000, thread_count=1, verbose=False, allow_writing_files=False)


def _reference(name: str, tiny: bool) -> Findings:
    case = _case(name, *reference_model(name, tiny), tiny)
    ours = [case.ours(instruction_set) for instruction_set in instruction_sets()]
    sizes, largest = ([1, 10], 2_000) if tiny else ([1, 2, 10, 30, 100, 1_000, 10_000], 1_000_000)
    yield from case.against_library(ours, scoring_peers(case.model, only=())[0], sizes, largest)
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

    def against_peers(self, peers: tuple[str, ...], batch_lead: float, one_row_lead: float) -> Findings:
        ours = [self.ours(instruction_set) for instruction_set in instruction_sets()]
        others = scoring_peers(self.model, build_timeout=BUILD_SECONDS, only=peers)
        entries = _batch_entries(ours, others, self.X, self.expected, repeats=self.timing.get("repeats", 9))
        batch = measure(entries, None, threads=1, **self.timing)
        one_row = time_batches(ours + others, self.X, [1], self.model.predict, threads=1, **self.timing)[1]
        for size, found, lead in (
            (f"{len(self.X):,} rows", batch, batch_lead),
            ("one row", one_row, one_row_lead),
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
