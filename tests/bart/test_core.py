"""What every estimator gets from the one core."""

import inspect
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from workbench import BARTClassifier, BARTCountRegressor, BARTRegressor, BCFRegressor, XBARTRegressor
from workbench.bart import chains

pytestmark = pytest.mark.filterwarnings("ignore:The burn-in is not over")
TINY = {"n_trees": 5, "n_burn": 10, "n_draws": 10, "n_chains": 1, "n_jobs": 1, "random_state": 0}
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.random(36), "z": rng.random(36)})
COUNTS = rng.poisson(3, 36) + 1
KINDS = [BARTRegressor, XBARTRegressor, BARTClassifier, BARTCountRegressor]


@pytest.mark.parametrize("kind", KINDS)
def test_a_subclass_may_have_other_parameters(kind):
    class ByHand(kind):
        def __init__(self, size=5):
            super().__init__(**TINY | {"n_trees": size})
            self.size = size

    @dataclass(repr=False, eq=False, kw_only=True)
    class ByField(kind):
        note: str = ""

    assert clone(ByHand(3)).fit(X, COUNTS).n_trees_ == 3 and ByHand().get_params() == {"size": 5}
    assert clone(ByField(**TINY, note="mine")).fit(X, COUNTS).get_params()["note"] == "mine"


@pytest.mark.parametrize("kind", KINDS)
def test_a_third_positional_argument_is_a_weight_or_is_refused(kind):
    third = list(inspect.signature(kind.fit).parameters.values())[3]
    assert third.name == "sample_weight" or third.kind is third.KEYWORD_ONLY


@pytest.mark.parametrize("kind", KINDS)
def test_y_may_be_a_name_and_one_row_a_dict(kind):
    named, plain = kind(**TINY).fit(X.assign(y=COUNTS), "y"), kind(**TINY).fit(X, COUNTS)
    assert named.feature_names_in_.tolist() == ["x", "z"]
    assert_array_equal(named.predict(X.iloc[0].to_dict()), plain.predict(X[:1]))
    assert named.score(X.assign(y=COUNTS), "y") == plain.score(X, COUNTS)


@pytest.mark.parametrize("transform", ["auto", None, "log"])
def test_a_transform_does_not_make_it_a_transformer(transform):
    model = BARTRegressor(**TINY, transform=transform)
    pipeline = make_pipeline(StandardScaler(), model).set_output(transform="pandas").fit(X, COUNTS)
    assert not hasattr(pipeline, "transform") and clone(model).get_params()["transform"] == transform
    assert model.feature_names_in_.tolist() == ["x", "z"]


def test_every_term_is_routed():
    terms = {"exposure": 1 + X["z"].to_numpy(), "offset": X["x"].to_numpy(), "groups": np.arange(36) % 3}
    with config_context(enable_metadata_routing=True):
        wanted = dict.fromkeys(terms, True)
        model = BARTCountRegressor(**TINY).set_fit_request(**wanted).set_score_request(**wanted)
        found = cross_validate(model, X, COUNTS, cv=2, params=terms, error_score="raise")["test_score"]
        pipeline = make_pipeline(StandardScaler(), model.set_predict_request(**wanted)).fit(
            X, COUNTS, **terms
        )
        doubled = pipeline.predict(X, **terms | {"exposure": 2 * terms["exposure"]})
        assert doubled == pytest.approx(2 * pipeline.predict(X, **terms))
    first, second = (
        {name: values[rows] for name, values in terms.items()} for rows in np.split(np.arange(36), 2)
    )
    assert found[0] == clone(model).fit(X[18:], COUNTS[18:], **second).score(X[:18], COUNTS[:18], **first)


@pytest.mark.parametrize("kind", ["numbers", "skewed numbers", "labels"])
def test_survey_weights_claim_only_their_effective_sample_size(kind):
    rng = np.random.default_rng(1)
    rows, weights = rng.random((1500, 2)), 1000 * rng.lognormal(0, 1, 1500)
    y = np.log(weights / 1000) / 4 + rng.normal(size=1500)  # the weights matter, and X does not say so
    y = {"numbers": y, "skewed numbers": np.exp(y / 2), "labels": y > 0}[kind]
    estimator = BARTClassifier if kind == "labels" else BARTRegressor
    model = estimator(10, 100, 400, 1, 1, 0).fit(rows, y, survey_weight=weights)
    draws, mean = np.average(model.predict_draws(rows), 1, weights), np.average(y, weights=weights)
    design_error = np.linalg.norm(weights * (y - mean)) / weights.sum()
    assert draws.mean() == pytest.approx(mean, abs=design_error / 2)
    assert draws.std() == pytest.approx(design_error, rel=0.3)


@pytest.mark.parametrize("kind", [BARTClassifier, BARTCountRegressor])
def test_large_fractional_repeats_are_refused(kind):
    with pytest.raises(ValueError, match=r"sample_weight counts repeats.*survey_weight"):
        kind(**TINY).fit(X, COUNTS, sample_weight=1000 * X["x"])
    with pytest.raises(ValueError, match="not both"):
        kind(**TINY).fit(X, COUNTS, sample_weight=COUNTS, survey_weight=COUNTS)


def test_the_check_on_memory_counts_group_effects_and_effect_trees(monkeypatch):
    monkeypatch.setattr(chains, "available_memory", lambda: 5e8)
    rows = rng.random((100_000, 2))
    with pytest.raises(MemoryError, match="groups"):
        BARTRegressor(5, 5, 200, 4, auto=False).fit(rows, rows[:, 0], groups=np.arange(100_000) // 2)
    with pytest.raises(MemoryError, match="trees"):
        BCFRegressor(5, n_effect_trees=100_000).fit(X, COUNTS, COUNTS % 2, 0.5)


@pytest.mark.parametrize("auto", [False, True])
def test_sweeps_that_run_many_to_a_call_give_the_draws_of_single_ones(auto, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(80, 2))
    model = BARTRegressor(5, 10, 47, 2, auto=auto, noise="constant", n_warm=2, random_state=0)
    together = model.fit(rows, rows.prod(axis=1)).predict_draws(rows), model.sigma_
    monkeypatch.setattr("workbench.bart.models.Normal.needs_no_steps", False)
    apart = model.fit(rows, rows.prod(axis=1)).predict_draws(rows), model.sigma_
    assert all(map(np.array_equal, together, apart))
