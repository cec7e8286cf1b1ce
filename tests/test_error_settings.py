"""Nothing depends on `np.seterr`. tests/codegen/test_entries.py checks the exporter."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from xgboost import XGBClassifier

from workbench import BARTClassifier, BARTRegressor, Forest, interpret

X = np.random.default_rng(0).normal(size=(200, 3)).round(1) * [1, 1, 1e-42]  # zeros, and subnormal floats
Y = np.digitize(X[:, 0] + 1e42 * X[:, 2], [-0.5, 0.5])


def same_when_strict(compute):
    with np.errstate(all="raise"):
        strict = compute()
    np.testing.assert_array_equal(strict, compute())


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=3, learning_rate=100),
        LGBMClassifier(n_estimators=3, learning_rate=900, verbose=-1),
        HistGradientBoostingClassifier(max_iter=3),
        RandomForestRegressor(3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_importing_and_scoring(model):
    model.fit(X, Y)
    same_when_strict(lambda: Forest.from_model(model).predict(X))
    same_when_strict(lambda: Forest.from_model(model).predict_raw(X[:1].tolist()))


@pytest.mark.parametrize("kind", [BARTRegressor, BARTClassifier])
def test_fitting_and_explaining(kind):
    def fitted():
        return kind(n_trees=5, n_burn=30, n_draws=10, n_chains=1, random_state=0, sparse=True).fit(X, Y)

    same_when_strict(lambda: fitted().predict_interval(X))
    same_when_strict(lambda: interpret.partial_dependence(fitted(), X, 2)["mean"])
