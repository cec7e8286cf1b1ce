"""Predictions for rows that the model did not see."""

import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from forest_kernels.cores import count_threads
from workbench.studies.fit.baseline import Boosting
from workbench.studies.fit.data import Data
from workbench.studies.fit.figures import Validation
from workbench.studies.fit.fitting import fit_all_rows, model_name, quietly
from workbench.studies.fit.kinds import kind_of
from workbench.studies.fit.splits import choose_split


def validate(model: Any, data: Data, folds: int | None, level: float, scale: str) -> Validation:
    """Fit copies of `model`, and a rival, without some rows, and predict those."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}.")
    kind, name, seed = kind_of(data), model_name(model), model.random_state
    split = choose_split(data, kind.strata(), folds, scale, seed)
    boosting = Boosting(20 if scale == "tiny" else 1000, seed)
    ours, theirs, seconds = [], [], np.zeros(3)
    for train, rows in split.folds:
        fit, test = fit_all_rows(model, data.take(np.sort(train))), split.tested.take(rows)
        started = time.perf_counter()
        with quietly():  # a rare label may well fall only in the held-out rows
            ours.append(kind.predict(fit.model, test, level))
        predicted = time.perf_counter()
        with threadpool_limits(count_threads(model.n_jobs), user_api="openmp"):
            theirs.append(kind.predict_rival(data.take(train), test, level, boosting))
        seconds += [fit.seconds, predicted - started, time.perf_counter() - predicted]
    steps = (
        f"{name}: fit for testing",
        f"{name}: held-out predictions",
        f"{kind.rival}: fit and predictions",
    )
    rows = np.concatenate([rows for _, rows in split.folds])
    return Validation(
        name=name,
        kind=kind,
        level=level,
        split=split,
        rows=split.tested.take(rows),
        units=split.units[rows],
        predicted={name: np.concatenate(ours), kind.rival: np.concatenate(theirs)},
        seconds=dict(zip(steps, seconds.tolist(), strict=True)),
        model=fit.model,
    )
