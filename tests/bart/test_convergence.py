import re
import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import signal

from workbench import bart
from workbench.bart import tuning
from workbench.bart.convergence import burn_that_settles, seed_shifts
from workbench.bart.traces import LOG_LOSS, SIGMA, drift

RNG = np.random.default_rng(0)
X = RNG.random((2000, 4))
NOISE, TREATED = RNG.normal(size=2000), RNG.random(2000) < 0.5
DEEP = np.sin(9 * X[:, 0]) * np.sin(9 * X[:, 1]) + X[:, 2] * X[:, 3]
SMALL = {"n_trees": 10, "n_draws": 100, "n_chains": 2, "n_jobs": 1, "random_state": 0}
QUIET = pytest.mark.filterwarnings("ignore:The burn-in is not over")


class KnownNoise(bart.Model):
    def start(self):
        self.forest = self.sampler(sigma=0.1)
        self.forest.set_response(self.y - self.offset)


@cache
def settled():
    return bart.BARTRegressor(**SMALL).fit(X, X[:, 0] + NOISE)


def test_a_planted_drift_is_measured_and_a_level_trace_is_seldom_blamed():
    rng = np.random.default_rng(1)
    wander = signal.lfilter([0.03], [1, -0.8], rng.normal(size=(300, 4, 600)))[..., 100:]
    assert sum(drift(SIGMA, np.exp(trace)).is_clear for trace in wander) <= 3
    falling = [drift(SIGMA, np.exp(trace - np.linspace(0, 0.1, 500))) for trace in wander]
    assert all(found.is_clear for found in falling)
    assert np.mean([found.change for found in falling]) == pytest.approx(-0.1, abs=0.003)
    assert not drift(LOG_LOSS, np.linspace(0.02, 0.015, 50)[None]).is_clear  # a difference, not a share


def test_the_shifts_are_those_between_real_repeats():
    rng = np.random.default_rng(2)
    one, other = rng.normal(size=(2, 8, 1, 400)) / 2 + rng.normal(size=(2, 8, 100, 400))  # chains that differ
    mean, ends = seed_shifts(one, 0.9)[:2]
    gaps = np.quantile(one, [0.05, 0.95], (0, 1)) - np.quantile(other, [0.05, 0.95], (0, 1))
    assert mean == pytest.approx((one - other).mean(axis=(0, 1)).std(), rel=0.1)
    assert ends == pytest.approx(gaps.std(), rel=0.15)


@pytest.mark.parametrize("estimator", [bart.BARTRegressor, bart.BARTClassifier])
def test_an_unfinished_burn_in_warns_and_its_remedy_works(estimator):
    y = 5 * X[:, 0] * X[:, 1] + NOISE
    y = y > 1 if estimator is bart.BARTClassifier else y
    model = estimator(**SMALL | {"n_burn": 0, "n_draws": 20, "n_chains": 16})
    with pytest.warns(bart.ConvergenceWarning, match="fell by") as raised:
        model.fit(X, y)
    assert raised[0].filename == __file__ and model.diagnostics().settled is False
    model.set_params(n_burn=int(re.search(r"n_burn=(\d+)", str(raised[0].message))[1]), n_chains=4)
    with warnings.catch_warnings(action="error"):
        assert model.fit(X, y).diagnostics().settled


def test_the_remedy_outlasts_a_slow_fall():
    def kept(n_burn):
        return np.arange(n_burn, n_burn + 500.0)[None] ** -0.2

    assert drift(SIGMA, kept(500)).is_clear
    assert -0.01 < drift(SIGMA, kept(burn_that_settles(SIGMA, kept(500), 500))).change < -0.003


@QUIET
def test_auto_grows_only_a_model_that_is_too_small():
    easy = bart.BARTRegressor(**SMALL | {"n_trees": 40}, auto=True).fit(X, X[:, 0] + NOISE)
    assert (easy.n_trees_, easy.beta_) == (40, 2) and easy.n_burn_ + tuning.TRIAL_SWEEPS / 2 <= 500
    y = DEEP + NOISE / 20
    plain, auto = (bart.BARTRegressor(**SMALL, auto=auto).fit(X, y) for auto in (False, True))
    assert (auto.n_trees, auto.n_trees_, auto.beta_, auto.sigma_.shape) == (10, 20, 0.25, (2, 100))
    assert 500 < auto.n_burn_ <= 1000
    assert np.std(auto.predict(X) - DEEP) < 0.8 * np.std(plain.predict(X) - DEEP)


@QUIET
def test_auto_is_repeatable_and_keeps_its_choices_in_a_file(tmp_path):
    one, two = (bart.BARTRegressor(**SMALL | {"n_jobs": n}, auto=True).fit(X, DEEP) for n in (1, 2))
    assert_array_equal(one.sigma_, two.sigma_)
    one.save(tmp_path / "model.forest")
    again = bart.load(tmp_path / "model.forest")
    assert (again.auto, again.n_trees_, again.beta_, again.n_burn_) == (True, 20, 0.25, one.n_burn_)


@QUIET
@pytest.mark.parametrize(
    ("model", "given"),
    [
        (bart.BARTRegressor(noise="varying", tails="t"), (DEEP + NOISE / 20,)),
        (bart.BARTClassifier(), (DEEP > 0.3,)),
        (bart.BARTClassifier(), (np.digitize(DEEP, [0, 0.5]),)),
        (bart.BARTCountRegressor(), (RNG.poisson(np.exp(2 + 2 * DEEP)),)),
        (bart.BARTSurvival(), (np.exp(DEEP + NOISE / 20), TREATED)),
        (bart.BCFRegressor(n_effect_trees=5), (DEEP + TREATED + NOISE / 20, TREATED, 0.5)),
        (bart.CustomBART(KnownNoise()), (DEEP + NOISE / 10,)),
    ],
    ids=["varying", "labels", "classes", "counts", "survival", "causal", "custom"],
)
def test_auto_serves_every_estimator(model, given, monkeypatch):
    monkeypatch.setattr(tuning, "longest_burn", lambda n_burn: 2 * n_burn)
    model.set_params(**SMALL | {"n_burn": 50, "n_draws": 20, "n_chains": 1}, auto=True).fit(X, *given)
    assert (model.n_trees_, model.beta_) in ((10, 2), (20, 0.25)) and 50 <= model.n_burn_ <= 100
    assert model.posterior_.n_draws == 20 and model.diagnostics(X[:5]).prediction_shift > 0


def test_thin_keeps_evenly_spaced_draws_and_leaves_the_model_alone(tmp_path):
    model = settled()
    draws, small = model.predict_draws(X[:9]), model.thin(20)
    assert small.predict_draws(X[:9]) == pytest.approx(draws[5::10], abs=1e-6)
    assert_array_equal(small.sigma_, model.sigma_[:, 5::10])
    assert (small.n_chains, small.n_draws, model.n_draws, model.thin(7).n_chains) == (2, 10, 100, 1)
    assert model.thin(10**6).posterior_.n_draws == 200
    small.save(tmp_path / "model.forest")
    assert str(bart.load(tmp_path / "model.forest").diagnostics()) == str(small.diagnostics())
    with pytest.raises(ValueError, match="n_draws"):
        model.thin(0)


def test_diagnostics_agree_on_the_remembered_rows_and_on_given_ones():
    own, given = settled().diagnostics(), settled().diagnostics(X)
    assert own.settled and own.prediction_shift == pytest.approx(given.prediction_shift, rel=0.25)
    assert (
        own.table["quantity"].str.startswith(("sigma", "prediction")).all() and "r_hat" in own._repr_html_()
    )
    with pytest.raises(ValueError, match="no rows"):
        settled().diagnostics(X[:0])
    with pytest.raises(TypeError, match="groups"):
        settled().diagnostics(groups=[1])
