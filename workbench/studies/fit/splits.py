"""Which rows are held out: random ones, whole groups, the latest, or another file's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.studies.fit.data import Data

_MOST_ROWS_TO_FOLD = {"tiny": 0, "quick": 2000, "standard": 20_000}
_FOLDS, _FEW_GROUPS = 5, 50
FEWEST_UNITS = 10  # resampling fewer would call chance a clear difference


@dataclass(frozen=True)
class Split:
    """In each fold's training rows, the first stand to the rest as the held-out rows do to them all."""

    folds: list[tuple[np.ndarray, np.ndarray]]  # positions in the data, and in `tested`
    tested: Data
    units: np.ndarray  # for each row of `tested`: rows that share a number are not independent
    rows: str  # what the headline calls the held-out rows
    method: str
    shift: str = ""  # why they may be unlike the training rows


def choose_split(data: Data, strata: np.ndarray | None, folds: int | None, scale: str, seed: int) -> Split:
    """Random folds take an even share of each of the `strata`."""
    order = np.random.default_rng(seed).permutation(len(data))
    if data.test is not None:
        if folds not in (None, 1):
            raise ValueError("folds cannot be given with test_data, which is the one fold.")
        every, name = np.arange(len(data.test)), data.test.name
        method = f"Both models were fitted on all of {data.name}, and tested on {name}."
        return Split([(order, every)], data.test, every, f"rows of {name}", method, f"{name} may differ")
    usual = 1 if len(data) > _MOST_ROWS_TO_FOLD.get(scale, len(data)) else _FOLDS
    if "validate_by_group" in data.roles:
        return _by_group(data, order, folds, usual)
    folds = _count(usual if folds is None else folds, len(data), "rows")
    if "validate_by_time" in data.roles:
        return _by_time(data, order, folds)
    return _at_random(data, order, strata, folds)


def _count(folds: int, most: int, what: str) -> int:
    if not 1 <= folds <= most:
        raise ValueError(f"folds must be from 1 to the number of {what} ({most:,}), not {folds}.")
    return folds


def _with_rest(order: np.ndarray, tests: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(order[~np.isin(order, test)], test) for test in tests]


def _at_random(data: Data, order: np.ndarray, strata: np.ndarray | None, folds: int) -> Split:
    if strata is None:
        tests = np.array_split(order, folds) if folds > 1 else [order[: len(order) // _FOLDS]]
    else:  # dealt out in turn, so that no fold takes all of a rare one
        dealt = order[np.argsort(strata[order], kind="stable")]
        tests = [dealt[fold::folds] for fold in range(folds)] if folds > 1 else [dealt[_FOLDS - 1 :: _FOLDS]]
    method = (
        f"The figures are from {folds}-fold cross-validation: each of the {len(data):,} rows was predicted "
        "by models that were fitted without it."
        if folds > 1
        else f"The figures come from {len(tests[0]):,} rows, a random fifth, that neither model has seen."
    )
    rows = "held-out rows"
    if name := data.roles.get("groups"):
        rows += f", from groups of {name} that it has seen"
        method += f' They flatter the model for a new {name}: to test that, set validate_by_group="{name}".'
    else:
        method += (
            " Random rows flatter a model if new ones will come from other groups or a later time: for that, "
            "set validate_by_group, validate_by_time or test_data."
        )
    return Split(_with_rest(order, tests), data, np.arange(len(data)), rows, method)


def _by_group(data: Data, order: np.ndarray, folds: int | None, usual: int) -> Split:
    name, (codes, labels) = data.roles["validate_by_group"], pd.factorize(data.cells("validate_by_group"))
    if (count := len(labels)) < 2:
        raise ValueError(f"validate_by_group needs two groups or more, but {name!r} has one.")
    if folds is None:
        folds = min(_FOLDS, count) if count < _FEW_GROUPS else usual
    places = np.argsort(order[order < count])[codes]  # the groups, shuffled
    n_parts = _count(folds, count, "groups") if folds > 1 else _FOLDS
    tests = [np.flatnonzero(places % n_parts == fold) for fold in range(_count(folds, count, "groups"))]
    held = len(np.unique(codes[np.concatenate(tests)]))
    method = (
        f"Whole groups of {name} were held out: {held:,} of the {count:,}"
        f"{f', in {folds} folds' * (folds > 1)}. Each was predicted by models that saw none of its rows, and "
        "the figures' ranges allow for the likeness of a group's rows."
    )
    if held < FEWEST_UNITS:
        method += " So few groups cannot show that one model is better, or that the uncertainty is right."
    by_group = order[np.argsort(places[order], kind="stable")]
    rows = f"rows from held-out groups of {name}"
    return Split(_with_rest(by_group, tests), data, codes, rows, method, "whole groups may differ")


def _by_time(data: Data, order: np.ndarray, folds: int) -> Split:
    """The last fifth, or the later half in blocks. Rows of one time stay together."""
    name, (ranks, times) = (
        data.roles["validate_by_time"],
        pd.factorize(data.cells("validate_by_time"), sort=True),
    )
    if len(times) < 2:
        raise ValueError(f"validate_by_time needs two different times or more, but {name!r} has one.")
    shares = np.linspace(0.5, 1, folds, endpoint=False) if folds > 1 else [1 - 1 / _FOLDS]
    cuts = np.unique(np.quantile(ranks, shares, method="lower").clip(max=len(times) - 2))
    latest_first = order[np.argsort(-ranks[order], kind="stable")]
    pairs = [
        (latest_first[ranks[latest_first] <= cut], np.flatnonzero((cut < ranks) & (ranks <= end)))
        for cut, end in zip(cuts, [*cuts[1:], len(times)], strict=True)
    ]
    method = (
        f"The rows whose {name} is after {str(times[cuts[0]]).removesuffix(' 00:00:00')} were held out"
        f"{f', in {len(pairs)} periods' * (len(pairs) > 1)}. Each was predicted by models that were fitted "
        "only on earlier rows. Trees do not carry a trend forward."
    )
    return Split(
        pairs, data, np.arange(len(data)), f"rows of a later {name}", method, "later rows may differ"
    )
