"""The four reference models of the scoring and export targets, trained from a fixed seed and cached."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from workbench.cache import cached, digest
from workbench.tables.labels import suggestion
from workbench.timing.machine import package_version

MODELS = ("xgb", "lgb31", "lgb255", "rf")
LIBRARIES = ("scikit-learn", "xgboost", "xgboost-cpu", "lightgbm")
T = TypeVar("T")


def reference_model(name: str, tiny: bool = False) -> tuple[Any, np.ndarray]:
    """One of the models on which the scoring targets are set. It is trained once, and then cached.

    Parameters
    ----------
    name : {"xgb", "lgb31", "lgb255", "rf"}
    tiny : bool
        A few small trees and 1,024 rows, for tests.

    Returns
    -------
    model : the library's fitted model
    X : float32 array (65536, 28)
        Rows that it has not seen.

    See Also
    --------
    scoring_peers : The predictors to time on it.
    """
    if name not in MODELS:
        raise ValueError(f"name must be one of {', '.join(MODELS)}, not {name!r}.{suggestion(name, MODELS)}")
    X, y = _data()
    n_train, n_test = (2_000, 1_024) if tiny else (50_000, 65_536)
    model = cached_model((name, tiny), lambda: _untrained(name, tiny).fit(X[:n_train], y[:n_train]))
    return model, X[50_000 : 50_000 + n_test]


def cached_model(key: object, train: Callable[[], T]) -> T:
    """Train a model once, and keep it on disk for as long as the libraries' versions stay the same.

    Parameters
    ----------
    key : object
        Its repr must cover all that the model depends on.
    train : callable
        Returns the model, which must pickle.

    Returns
    -------
    The model.

    See Also
    --------
    reference_model : The benchmarks' own cached models.
    """
    return cached(f"model-{digest(key, [package_version(name) for name in LIBRARIES])}", train)


def _data() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(7)
    X = rng.standard_normal((120_000, 28)).astype(np.float32)
    smooth = np.tanh(X[:, 4:20]) @ np.linspace(1, 0.1, 16)
    y = np.sin(X[:, 0] * X[:, 1]) + np.abs(X[:, 2]) * X[:, 3] + smooth
    return X, y + 0.5 * rng.standard_normal(len(X))


def _untrained(name: str, tiny: bool) -> Any:
    trees = 6 if tiny else {"xgb": 500, "lgb31": 500, "lgb255": 200, "rf": 100}[name]
    if name == "xgb":
        from xgboost import XGBRegressor

        return XGBRegressor(n_estimators=trees, max_depth=6, learning_rate=0.1, n_jobs=1)
    if name == "rf":
        from sklearn.ensemble import RandomForestRegressor

        rows = 500 if tiny else 10_000
        return RandomForestRegressor(
            trees, max_depth=20, max_features="sqrt", max_samples=rows, random_state=0
        )
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_estimators=trees, num_leaves=int(name.removeprefix("lgb")), n_jobs=1, verbose=-1)
