"""What the threading study times."""

import contextlib
import itertools
import math
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from forest_kernels.cores import count_threads
from workbench.forest import Forest
from workbench.peers.contenders import load_contenders
from workbench.peers.scoring import scoring_peers
from workbench.studies.hard_rows import TOLERANCE, HardRows
from workbench.studies.own_model import as_forest, first_trees, load_own_model
from workbench.timing import Built, Comparison, Entry, Scorer, Timed, agrees_with, measure
from workbench.workloads import Table, cached_model, load_table, synthetic_table

ONE, DEFAULT, KERNELS, GENERATED = "one thread", "default", "our kernels", "generated code"
BACKENDS = {"pool": "pool", "stealing": "stealing", "OpenMP": "openmp"}
_REAL = ("iris", "wine", "digits", "diabetes", "california")
_SYNTHETIC = tuple(f"{rows}x100{kind}" for rows in (750, 1500, 3000, 6000) for kind in ("", "x10"))
SMALL_CALL_ROWS = 150  # as many as Iris has
MOST_OWN_ROWS = 20_000
Rows = list[dict[str, Any]]


class Scale(NamedTuple):
    tables: tuple[str, ...]
    trees: tuple[int, ...]
    compiled_trees: int  # the most that are compiled, by us or by TL2cgen
    repeats: int
    seconds: float  # a sample ends after this long, or after 700 predictions
    peers: bool = True


SCALES = {
    "tiny": Scale(("iris",), (1, 3), 1, 2, 0.001, peers=False),
    "quick": Scale(("iris", "digits", "3000x100"), (1, 20, 200), 20, 9, 0.02, peers=False),
    "standard": Scale((*_REAL, "6000x100"), (1, 20, 200, 2000), 20, 15, 0.02),
    "paper": Scale(
        _REAL + _SYNTHETIC, (1, *range(20, 101, 20), 200, 500, 1000, 1200, 1500, 2000), 2000, 5, math.inf
    ),
}


class Study:
    """Each method is one experiment, and returns a record for each thing timed."""

    def __init__(
        self,
        scale: str,
        tables: Sequence[str] = (),
        trees: Sequence[int] = (),
        target: str | None = None,
        n_jobs: int | None = None,
        contenders: Sequence[str] = (),
        model: str | None = None,
        data: str | None = None,
        file_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.scale, self.n_jobs = SCALES[scale], max(count_threads(n_jobs), 2)
        self.trees = sorted(set(trees or self.scale.trees))
        if self.trees[0] < 1:
            raise ValueError(f"trees must each be at least 1, not {self.trees[0]}.")
        self.own = load_own_model(model, data, MOST_OWN_ROWS, file_options)
        self.names = [data] if data else list(tables or self.scale.tables)
        if self.own:
            whole, self.tables = self.own.forest.n_trees, [self.own.table]
            self.trees = sorted({min(count, whole) for count in trees or [*self.trees, whole]})
        else:
            self.tables = [_table(name, target) for name in self.names]
        self.contenders = load_contenders(contenders, needs="predictor")

    def grid(self) -> Rows:
        rows = []
        for table, n_trees in itertools.product(self.tables, self.trees):
            model = self._model(table, n_trees)
            forest, case = as_forest(model), {"table": table.name, "trees": n_trees}
            scorers = [*self._backends(forest), _ours(DEFAULT, forest, n_jobs=self.n_jobs)]
            found = self._time(scorers, table.X, model, self._outsiders(forest, table.X))
            rows += _rows(found, **case, code=KERNELS)
            if n_trees <= self.scale.compiled_trees:
                scorers = [*self._backends(forest, engine="generated"), *self._tl2cgen(model, self.n_jobs)]
                rows += _rows(self._time(scorers, table.X, model), **case, code=GENERATED)
        return rows

    def thread_counts(self) -> Rows:
        """The largest case, on up to twice as many threads as were asked for."""
        table, rows = max(self.tables, key=lambda table: table.X.shape[0]), []
        model = self._model(table, self.trees[-1])
        forest = as_forest(model)
        for n in sorted(
            {2**i for i in range(self.n_jobs.bit_length())} | {self.n_jobs, min(2 * self.n_jobs, 256)}
        ):
            found = self._time(self._backends(forest, n), table.X, model)
            rows += _rows(found, table=table.name, trees=self.trees[-1], threads=n)
        return rows

    def imbalance(self) -> Rows:
        """Half of the rows reach a leaf at once, and the other half go deep."""
        rng = np.random.default_rng(0)
        X = rng.standard_normal((3200 * self.n_jobs, 4), np.float32)
        y = (X[:, 0] > 0) * (10 + rng.standard_normal(len(X)))
        model = RandomForestRegressor(8, max_samples=200, random_state=0).fit(X, y)
        forest, X = Forest.from_model(model), np.tile(X, (4, 1))
        branching = self._backends(forest, engine="generated", layout="ifelse")
        rows = _rows(self._time(branching, X, model), case="even work")
        rows += _rows(self._time(branching, X[np.argsort(X[:, 0])], model), case="uneven work")
        with _busy_cores(max(self.n_jobs // 2, 1)):
            found = self._time(branching, X, model, under_load=True)
        return rows + _rows(found, case="even work, busy machine")

    def small_call(self) -> Rows:
        """One tree on the first table's first rows. Parts are differences between ever shorter calls."""
        table = self.tables[0]
        model = self._model(table, 1)
        forest, X = as_forest(model), table.X[:SMALL_CALL_ROWS]
        X = X if isinstance(X, np.ndarray) else X.toarray()
        predictor = forest.compile(n_jobs=1)
        score, out = predictor._engine.scorer.score, predictor.predict(X)
        bare = {"Python": partial(score, X[:0], 0, out), "kernel": partial(score, X, 0, out)}
        entries = [Entry(name, partial(Built, call), check=lambda _: None) for name, call in bare.items()]
        found = self._time(
            [*self._backends(forest), *self._tl2cgen(model, 1, self.n_jobs)], X, model, entries
        )
        us = {name: 1e6 * seconds for name, outcome in found.items() if (seconds := outcome.seconds.value)}
        shared = {
            "Python": us["Python"],
            "checks": us[ONE] - us["kernel"],
            "trees": us["kernel"] - us["Python"],
        }
        rows: Rows = []
        for name, total in us.items():
            if name.startswith("TL2cgen"):
                rows.append(
                    {"name": name, "total": total, "dispatch": total - us.get("TL2cgen, 1 thread", total)}
                )
            elif name not in bare:
                rows.append({"name": name, "total": total, **shared, "dispatch": total - us[ONE]})
        return [row | {"doubt": found.doubt(row["name"], ONE, *bare)} for row in rows]

    def _model(self, table: Table, n_trees: int) -> Any:
        """The first trees of the largest forest."""
        if self.own:
            return first_trees(self.own.forest, n_trees)
        kind = RandomForestClassifier if table.n_classes else RandomForestRegressor
        settings = {"max_depth": 5, "max_features": "sqrt", "max_samples": min(len(table.y), 1000)}
        train = partial(kind(self.trees[-1], random_state=0, **settings).fit, table.X, table.y)
        return first_trees(cached_model(("threading", table.digest, self.trees[-1]), train), n_trees)

    def _outsiders(self, forest: Forest, X: Any) -> list[Entry]:
        path = self.own.path if self.own and forest is self.own.forest else None
        scorers = [contender.scorer(forest, path) for contender in self.contenders]
        return [HardRows(forest, X).checked(scorer.entry(X), scorer, X.shape[0]) for scorer in scorers]

    def _backends(self, forest: Forest, n_jobs: int | None = None, **options: Any) -> list[Scorer]:
        forced = {"n_jobs": n_jobs or self.n_jobs, "force_threads": True, **options}
        threaded = [_ours(name, forest, threads=threads, **forced) for name, threads in BACKENDS.items()]
        return [_ours(ONE, forest, n_jobs=1, **options), *threaded]

    def _tl2cgen(self, model: Any, *counts: int) -> list[Scorer]:
        if isinstance(model, Forest):  # TL2cgen reads a user's file, and so only the whole model
            library = self.own.library if self.own and model is self.own.forest else None
            model = library and library.booster
        if model is None or not self.scale.peers:
            return []
        names = {n: "TL2cgen, 1 thread" if n == 1 else "TL2cgen" for n in counts}
        return [replace(scoring_peers(model, n, only=["TL2cgen"])[1], name=name) for n, name in names.items()]

    def _time(
        self, scorers: list[Scorer], X: Any, model: Any, more: Sequence[Entry] = (), under_load: bool = False
    ) -> Comparison:
        if isinstance(model, RandomForestClassifier):
            expected = model.predict_proba(X)[:, model.n_classes_ == 2 :]
        else:
            expected = model.predict(X)
        entries = [
            replace(entry, work=1, prepare=partial(_looping, entry.prepare, self.scale.seconds))
            for entry in (*(scorer.entry(X) for scorer in scorers), *more)
        ]
        check = agrees_with(expected, TOLERANCE)
        return measure(entries, check, repeats=self.scale.repeats, under_load=under_load)


def _table(name: str, target: str | None) -> Table:
    if shape := re.fullmatch(r"(\d+)x(\d+)(?:x(\d+))?", name):
        rows, features, n_classes = map(int, shape.groups("0"))
        return replace(synthetic_table(rows, features, n_classes), name=f"synthetic {name}")
    return load_table(name, target)


def _ours(name: str, forest: Forest, **options: Any) -> Scorer:
    return Scorer(name, lambda: forest.compile(**options).predict)


def _looping(prepare: Callable[[], Any], seconds: float) -> Built:
    built = prepare()

    def loop() -> Timed:
        # So that the last back end's spinning is not charged to this one. Sleeping would hide contention.
        pause_ends = time.perf_counter() + min(seconds, 0.01)
        while time.perf_counter() < pause_ends:
            pass
        built.call()
        cpu, start, calls = time.process_time(), time.perf_counter(), 0
        while not calls or (calls < 700 and time.perf_counter() - start < seconds):
            answer, calls = built.call(), calls + 1
        return Timed(answer, (time.perf_counter() - start) / calls, (time.process_time() - cpu) / calls)

    return replace(built, call=loop)


def _rows(found: Comparison, **labels: Any) -> Rows:
    return [
        labels | row | {"cores": row["cpu_seconds"] and row["cpu_seconds"] / row["seconds"]}
        for row in found.to_json(ONE)
    ]


@contextlib.contextmanager
def _busy_cores(count: int) -> Iterator[None]:
    spin = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: pass"
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE)
            )
            stack.callback(process.kill)
            assert process.stdout
            process.stdout.readline()
        yield
