"""For the compiled_forests notebook: trains boosted models, and times every scorer on each."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench.forest import Forest
from workbench.peers.contenders import Contender, load_contenders
from workbench.peers.scoring import PEERS, scoring_peers
from workbench.reports.parameters import check_choice
from workbench.studies.batch_sizes import engine_scorer, time_batches, timing_rows
from workbench.studies.hard_rows import HardRows
from workbench.studies.own_model import OwnModel, load_own_model
from workbench.timing import Absent, Built, Comparison, Scorer
from workbench.timing.scorers import Predict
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
    "quick": Scale(100, 20, 4, 600, (1, 30, 1_000), 5, 0.003, 20, peers=()),
    "standard": Scale(1_600, 100, 4, 1_200, (1, 10, 100, 1_000, 10_000), 5, 0.005, 30, _STANDARD_PEERS),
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
    own: OwnModel | None = None


def run_study(
    scale: str,
    tables: Sequence[str],
    libraries: Sequence[str] = LIBRARIES,
    target: str | None = None,
    contenders: Sequence[str] = (),
    peers: Sequence[str] | None = None,
    model: str | None = None,
    data: str | None = None,
    file_options: Mapping[str, Any] | None = None,
    resume: bool = False,
    **changes: int | None,
) -> Study:
    """`changes` that are not None replace fields of the scale. A `model` is timed and compiled whole."""
    tables = [data] if data else tables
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
    own = load_own_model(model, data, max(*size.sizes, 1_000), file_options)
    if own:
        trees, depth = own.forest.n_trees, int(own.forest.shapes.depths().max())
        size = size._replace(trees=trees, compiled_trees=trees, depth=depth, training_rows=0)
    size = size._replace(compiled_trees=min(size.trees, size.compiled_trees))
    # More trees than the scale compiles are given more time.
    growth = max(size.compiled_trees / SCALES[scale].compiled_trees, 1)
    size = size._replace(build_timeout=size.build_timeout * growth)
    outside = load_contenders(contenders, needs="predictor")
    rows = size.training_rows + max(size.sizes)
    loaded = [own.table] if own else [load_table(name, target, rows) for name in tables]
    study = Study(size, loaded, [], [], own)
    for table, library, compiling in product(loaded, [""] if own else libraries, (False, True)):
        wanted = [name for name in size.peers if (name in COMPILING_PEERS) == compiling]
        trees = size.compiled_trees if compiling else size.trees
        field = _of_file(own, size, wanted) if own else _of_table(table, library, trees, size, wanted)
        race = _race(field, size, [] if compiling else outside, compiling, resume)
        (study.compiled if compiling else study.ready).append(race)
    return study


class _Field(NamedTuple):
    """A model, the rows to score, and who else can score them."""

    table: Table
    model: str
    forest: Forest
    X: Any
    library: Scorer
    peers: list[Scorer]
    oracle: Predict
    key: object  # what the model depends on
    path: Path | None = None


def _of_table(table: Table, library: str, trees: int, scale: Scale, peers: list[str]) -> _Field:
    n_train = min(scale.training_rows, len(table.y) * 4 // 5)
    key = ("compiled_forests", table.digest, library, trees, scale.depth, n_train)
    model = cached_model(key, partial(_train, table, n_train, library, trees, scale.depth))
    own, *others = scoring_peers(model, build_timeout=scale.build_timeout, only=peers)
    oracle = (
        (lambda X: model.predict_proba(X)[:, table.n_classes == 2 :]) if table.n_classes else model.predict
    )
    return _Field(table, library, Forest.from_model(model), table.X[n_train:], own, others, oracle, key)


def _of_file(own: OwnModel, scale: Scale, peers: list[str]) -> _Field:
    def build() -> Predict:
        if own.library is None:
            raise Absent("This needs the source library's own file, and that library.")
        return own.library.predict

    # The library may return labels or raw scores, so it is not held to our predictions.
    library = Scorer(LIBRARY, build, oracle=own.library.predict if own.library else None)
    others = own.library.peers(peers, build_timeout=scale.build_timeout) if own.library else []
    name, key = own.library.name if own.library else own.path.name, (own.files, own.table.digest)
    return _Field(
        own.table, name, own.forest, own.table.X, library, others, own.forest.predict, key, own.path
    )


def _race(field: _Field, scale: Scale, contenders: list[Contender], compiling: bool, resume: bool) -> Race:
    forest, X = field.forest, field.X
    others = field.peers + [contender.scorer(forest, field.path) for contender in contenders]
    if not isinstance(X, np.ndarray):
        absent = np.nan if forest.rules.sparse_absent == "missing" else 0
        others = [_reading_sparse(scorer, absent) for scorer in others]
    generated = [
        engine_scorer(name, forest, engine="generated", layout="ifelse", n_jobs=1, **options)
        for name, options in (GENERATED.items() if compiling else ())
    ]
    scorers = [engine_scorer(KERNELS, forest, n_jobs=1), replace(field.library, name=LIBRARY), *generated]
    key = (field.key, scale, compiling, [contender.version for contender in contenders])
    timing: dict[str, Any] = {
        "long": 10_000,
        "repeats": scale.repeats,
        "min_seconds": scale.min_seconds,
        "threads": 1,
        "memory": scale.memory,
        "hard": HardRows(forest, X),
        "resume": key if resume else None,
    }
    timings = time_batches(scorers + others, X, scale.sizes, field.oracle, **timing)
    return Race(field.table.name, field.model, forest.n_trees, timings)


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

    return replace(scorer, build=build)
