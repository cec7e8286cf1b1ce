"""For the compiled_forests notebook: trains boosted models, and times every scorer on each."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.forest import Forest
from workbench.peers.contenders import load_contenders
from workbench.peers.scoring import PEERS, scoring_peers
from workbench.reports.parameters import check_choice
from workbench.studies.batch_sizes import engine_scorer, time_batches, timing_rows
from workbench.timing import Built, Comparison, Scorer
from workbench.workloads import Table, cached_model, load_table

LIBRARIES = ("XGBoost", "LightGBM")
LIBRARY, KERNELS, PLAIN = "library", "our kernels", "if-else"
GENERATED: dict[str, dict[str, Any]] = {
    PLAIN: {"hints": False, "thresholds": "float"},
    "if-else, hints": {"hints": True, "thresholds": "float"},
    "if-else, ranks": {"hints": False, "thresholds": "quantized"},
    "if-else, both": {"hints": True, "thresholds": "quantized"},
}
COMPILING_PEERS = ("TL2cgen", "lignum compiled", "lleaves")
_STANDARD_PEERS = tuple(name for name in PEERS if name != "lignum compiled")  # whose builds take longest


class Scale(NamedTuple):
    trees: int
    compiled_trees: int  # a C compiler needs minutes for 1,600 trees
    depth: int
    training_rows: int
    sizes: tuple[int, ...]
    repeats: int
    min_seconds: float
    build_timeout: float
    peers: tuple[str, ...] = tuple(PEERS)
    memory: bool = False


SCALES = {
    "tiny": Scale(8, 2, 2, 200, (1, 100), 2, 0.001, 60, peers=()),
    "quick": Scale(100, 20, 4, 600, (1, 30, 1_000), 3, 0.003, 20, peers=()),
    "standard": Scale(1_600, 100, 4, 1_200, (1, 10, 100, 1_000, 10_000), 3, 0.005, 30, _STANDARD_PEERS),
    "paper": Scale(
        1_600, 1_600, 6, 80_000, (1, 10, 100, 1_000, 10_000, 100_000), 50, 0.02, 3_600, memory=True
    ),
}


@dataclass(frozen=True)
class Race:
    """Some scorers of one model, at every batch size."""

    table: str
    model: str
    trees: int
    timings: dict[int, Comparison]

    @property
    def largest(self) -> Comparison:
        return self.timings[max(self.timings)]

    def rows(self) -> list[dict[str, Any]]:
        return timing_rows(self.timings, LIBRARY, table=self.table, model=self.model, trees=self.trees)


@dataclass(frozen=True)
class Study:
    scale: Scale
    tables: list[Table]
    ready: list[Race]  # the whole models, on the scorers that need no compiler
    compiled: list[Race]


def run_study(
    scale: str,
    tables: Sequence[str],
    libraries: Sequence[str] = LIBRARIES,
    target: str | None = None,
    contenders: Sequence[str] = (),
    peers: Sequence[str] | None = None,
    **changes: int | None,
) -> Study:
    """`changes` that are not None replace fields of the scale."""
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    for name, value in given.items():
        if value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}.")
    if not tables or not libraries:
        raise ValueError(f"tables must name a table, and libraries one or both of {', '.join(LIBRARIES)}.")
    for library in libraries:
        check_choice("libraries", library, LIBRARIES)
    for peer in peers or ():
        check_choice("peers", peer, PEERS)
    size = SCALES[scale]._replace(**given, peers=SCALES[scale].peers if peers is None else tuple(peers))
    size = size._replace(compiled_trees=min(size.trees, size.compiled_trees))
    outside = load_contenders(contenders, needs="predictor")
    loaded = [load_table(name, target, size.training_rows + max(size.sizes)) for name in tables]
    study = Study(size, loaded, [], [])
    for table in loaded:
        for library in libraries:
            study.ready.append(_race(table, library, size, outside, compiling=False))
            study.compiled.append(_race(table, library, size, [], compiling=True))
    return study


def _race(table: Table, library: str, scale: Scale, contenders: list[Any], compiling: bool) -> Race:
    n_train = min(scale.training_rows, len(table.y) * 4 // 5)
    trees = scale.compiled_trees if compiling else scale.trees
    key = ("compiled_forests", table.digest, library, trees, scale.depth, n_train)
    model = cached_model(key, partial(_train, table, n_train, library, trees, scale.depth))
    forest, X = Forest.from_model(model), table.X[n_train:]
    wanted = [name for name in scale.peers if (name in COMPILING_PEERS) == compiling]
    peers = scoring_peers(model, build_timeout=scale.build_timeout, only=wanted)
    outside = [contender.scorer(forest) for contender in contenders]
    if not isinstance(X, np.ndarray):
        absent = np.nan if forest.rules.sparse_absent == "missing" else 0
        peers, outside = ([_reading_sparse(s, absent) for s in group] for group in (peers, outside))
    generated = [
        engine_scorer(name, forest, engine="generated", layout="ifelse", n_jobs=1, **options)
        for name, options in (GENERATED.items() if compiling else ())
    ]
    kernels, own_library = engine_scorer(KERNELS, forest, n_jobs=1), replace(peers[0], name=LIBRARY)
    scorers = [kernels, own_library, *generated, *peers[1:], *outside]
    oracle = (
        (lambda X: model.predict_proba(X)[:, table.n_classes == 2 :]) if table.n_classes else model.predict
    )
    timing: dict[str, Any] = {
        "long": 10_000,
        "repeats": scale.repeats,
        "min_seconds": scale.min_seconds,
        "threads": 1,
        "memory": scale.memory,
    }
    return Race(table.name, library, forest.n_trees, time_batches(scorers, X, scale.sizes, oracle, **timing))


def _train(table: Table, n_rows: int, library: str, trees: int, depth: int) -> Any:
    if importlib.util.find_spec(library.lower()) is None:
        raise ValueError(f"This study trains its models with {library}: pip install {library.lower()}")
    rounds = max(trees // (table.n_classes if table.n_classes > 2 else 1), 1)
    # Each tree sees about 30 features, which keeps training on the wide tables to seconds.
    stored = table.X.shape[1] if isinstance(table.X, np.ndarray) else table.X.nnz / len(table.y)
    settings = {"n_estimators": rounds, "learning_rate": 0.02, "colsample_bytree": min(30 / stored, 1)}
    settings |= {"n_jobs": 1, "random_state": 0, "verbosity": 0 if library == "XGBoost" else -1}
    if library == "XGBoost":
        # Its histograms would cover every feature, seen or not.
        method = "exact" if table.X.shape[1] > 100 else "hist"
        prefix, settings = "XGB", settings | {"max_depth": depth, "tree_method": method}
    else:
        prefix, settings = "LGBM", settings | {"num_leaves": 2**depth, "min_child_samples": 5}
    name = prefix + ("Classifier" if table.n_classes else "Regressor")
    model = getattr(importlib.import_module(library.lower()), name)(**settings)
    return model.fit(table.X[:n_rows], table.y[:n_rows])


def _reading_sparse(scorer: Scorer, absent: float) -> Scorer:
    """A scorer that reads only dense rows, with the conversion inside its timed call."""

    def dense(X: Any) -> np.ndarray:
        rows = np.full(X.shape, absent, X.dtype)
        rows[np.repeat(np.arange(len(rows)), np.diff(X.indptr)), X.indices] = X.data
        return rows

    def build() -> Built:
        made = scorer.build()
        built = made if isinstance(made, Built) else Built(made)
        return replace(built, call=lambda X: built.call(dense(X)))

    return scorer if scorer.name in LIBRARIES else replace(scorer, build=build)
