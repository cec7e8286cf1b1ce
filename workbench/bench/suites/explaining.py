"""Shapley values of the reference models and of models of real tables, beside the peers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from forest_kernels.cores import usable_cores
from workbench import interpret
from workbench.bart import BARTRegressor
from workbench.bench.targets import Findings, Record, Target
from workbench.forest import Forest
from workbench.peers.explaining import NEWER_XGBOOST, explaining_peers, woodelf_peer
from workbench.tables.datasets import load_dataset
from workbench.timing import Entry, Scorer, agrees_with, measure
from workbench.timing.harness import WrongAnswer
from workbench.workloads.models import MODELS, cached_model, reference_model
from workbench.workloads.tables import load_table

# The peers take milliseconds a row, so they are given few.
ROWS = {"xgb": 256, "lgb31": 256, "lgb255": 128, "spam": 512, "diamonds": 256, "letter": 64}
WOODELF_ROWS, WOODELF_TREES = 20_000, 10
TOLERANCE = 1e-5


def parts(tiny: bool) -> dict[str, Findings]:
    return {name: _measure_model(name, tiny) for name in ROWS} | {"bart": _posterior(tiny)}


def _real_model(name: str, tiny: bool) -> tuple[Any, np.ndarray]:
    """A model of four fifths of a bundled table, and the other rows."""
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import RandomForestClassifier
    from xgboost import XGBClassifier

    table = load_table(name, max_rows=200 if tiny else None)
    untrained = {
        "spam": XGBClassifier(n_estimators=6 if tiny else 300, learning_rate=0.1, n_jobs=1),
        "diamonds": LGBMRegressor(n_estimators=6 if tiny else 300, num_leaves=63, n_jobs=1, verbose=-1),
        "letter": RandomForestClassifier(2 if tiny else 30, random_state=0),
    }[name]
    seen = np.arange(len(table.y)) % 5 > 0
    model = cached_model(("explaining", name, tiny), lambda: untrained.fit(table.X[seen], table.y[seen]))
    return model, table.X[~seen]


def _ours(forest: Forest, n_jobs: int = 1) -> Scorer:
    name = "ours" if n_jobs == 1 else f"ours, {n_jobs} threads"
    return Scorer(name, lambda: lambda X: forest.predict_contributions(X, n_jobs=n_jobs)[..., :-1])


def _measure_model(name: str, tiny: bool) -> Findings:
    model, X = reference_model(name, tiny) if name in MODELS else _real_model(name, tiny)
    forest, peers = Forest.from_model(model), explaining_peers(model)
    timing: dict[str, Any] = {"repeats": 2, "min_seconds": 0.001} if tiny else {}
    yield from _against_peers(name, forest, peers[:1] if tiny else peers, X[: ROWS[name]], timing)
    if not tiny and forest.n_outputs == 1:  # Woodelf explains one output
        yield from _against_woodelf(name, model, forest, np.resize(X, (WOODELF_ROWS, X.shape[1])))
    if name == "lgb31":
        yield from _threads(name, forest, X[:4096], timing)


def _against_peers(
    name: str, forest: Forest, peers: list[Scorer], X: np.ndarray, timing: dict[str, Any]
) -> Findings:
    """Each peer's answers are compared with ours, and the first peer's must agree."""
    installed = [peer for peer in peers if peer.name != NEWER_XGBOOST]
    lead, lead_over_newer = (80, 50) if name in MODELS else (20, 20)
    for size, rows, others, least in ((f"{len(X)} rows", X, peers, lead), ("one row", X[:1], installed, 1)):
        slow = [replace(peer.entry(rows), slow=True, repeats=2 if len(rows) > 1 else 9) for peer in others]
        check = agrees_with(forest.predict_contributions(rows)[..., :-1], TOLERANCE)
        found = measure([_ours(forest).entry(rows), *slow], check, threads=1, **timing)
        title, best = f"explain {name}, {size}", found.fastest(peer.name for peer in installed)
        yield Record(title, found)
        if found[peers[0].name].status == "inexact":
            raise WrongAnswer(f"{title}, against {peers[0].name}: {found[peers[0].name].note}")
        yield Target(
            f"{title}, against the fastest peer", found.speedup("ours", best), at_least=least, note=str(best)
        )
        if newer := found.get(NEWER_XGBOOST):
            gain, version = found.speedup("ours", newer.name), newer.figures.get("version", "")
            yield Target(f"{title}, against a {newer.name}", gain, at_least=lead_over_newer, note=version)


def _against_woodelf(name: str, model: Any, forest: Forest, X: np.ndarray) -> Findings:
    n = WOODELF_TREES
    values = forest.values[: forest.value_start[0, n]]
    first_trees = replace(
        forest, tree_shape=forest.tree_shape[:, :n], tree_output=forest.tree_output[:n], values=values
    )
    entries = [
        _ours(first_trees).entry(X),
        replace(woodelf_peer(model, n).entry(X), slow=True, repeats=2),
    ]
    found = measure(entries, agrees_with(first_trees.predict_contributions(X)[:, :-1], TOLERANCE), threads=1)
    title = f"explain {name}, its first {n} trees on {len(X):,} rows"
    yield Record(title, found)
    yield Target(f"{title}, against Woodelf", found.speedup("ours", "Woodelf"), at_least=10)


def _threads(name: str, forest: Forest, X: np.ndarray, timing: dict[str, Any]) -> Findings:
    one, two = _ours(forest), _ours(forest, 2)
    check = agrees_with(forest.predict_contributions(X)[:, :-1])
    found = measure([one.entry(X), two.entry(X)], check, **timing)
    yield Record(f"explain {name}, threads", found)
    gain = found.speedup(two.name, one.name) if usable_cores() > 1 else None
    yield Target(f"explain {name}, two threads against one", gain, at_least=1.8)


def _posterior(tiny: bool) -> Findings:
    """No peer has intervals, so the yardstick is the model's own interval for the prediction."""
    table = load_dataset("diamonds").sample(100 if tiny else 5_000, random_state=0)
    size: dict[str, Any] = {"n_trees": 5, "n_burn": 5, "n_draws": 5} if tiny else {}
    model = BARTRegressor(**size, n_jobs=1, random_state=0, progress=False)
    X = table.drop(columns="price")
    model, rows = model.fit(X, table["price"]), X[:1000]
    means = model.forest_.predict_contributions(rows)[:, :-1]
    expected = {"contribution": means.ravel(), "importance": np.sort(np.abs(means).mean(axis=0))[::-1]}

    def entry(tool: Callable[..., Any], column: str) -> Entry:
        check = agrees_with(expected[column], 1e-9)
        return Entry(
            tool.__name__, lambda: lambda: tool(model, rows)[column], len(rows), slow=True, check=check
        )

    entries = [entry(interpret.contributions, "contribution"), entry(interpret.importance, "importance")]
    yardstick = Entry("predict_interval", lambda: lambda: model.predict_interval(rows), len(rows), slow=True)
    found = measure([*entries, yardstick], None, repeats=3, threads=1)
    yield Record("explain BART on diamonds, seconds a row", found)
    for name in (timed.name for timed in entries):
        title = f"explain BART on diamonds, time of {name} over that of predict_interval"
        yield Target(title, found.speedup(yardstick.name, name), at_most=4)
