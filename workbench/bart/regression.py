"""BARTRegressor and XBARTRegressor."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from workbench.bart import arguments
from workbench.bart.base import Training
from workbench.bart.help import documented
from workbench.bart.models import Data, Draws, Normal
from workbench.bart.models.protocol import layers
from workbench.bart.priors import noise_guess, noise_prior
from workbench.bart.regressor import Regressor
from workbench.bart.trials import noise_varies

_FAR_OUT = 1e4  # times the range of the middle 90% of y


def normal_model(
    given: np.ndarray, training: Training, is_log: bool = False, has_t_tails: bool = False
) -> tuple[Normal, np.ndarray, Training]:
    """The model, and y and the rows as its chains see them: y with mean 0 and range 1, and weights up to 1.

    Under t tails the mean and range are those of y with its outliers drawn in. A range of 0 zeroes the fit.
    """
    y = arguments.numbers("y", given, len(training.used))
    if is_log:
        arguments.refuse_rows((y <= 0) & training.used, 'transform="log" needs y above 0, and it is not')
    y = (np.log(y[training.used]) if is_log else y[training.used]) - training.offset
    low, high = np.quantile(y, [0.05, 0.95])
    far = np.zeros(len(training.used), bool)
    far[training.used] = np.maximum(low - y, y - high) > _FAR_OUT * (high - low)
    if high > low and far.any() and not has_t_tails:
        problem = (
            f"y is far from all its other values in {arguments.name_rows(far)}, which will swamp the fit."
        )
        warnings.warn(
            f'{problem} Correct or drop such rows, or try transform="log" or tails="t".', stacklevel=3
        )
    usual = _drawn_in(y) if has_t_tails else y
    span = float(np.ptp(usual))
    model = Normal(float(usual.mean() if span else y[0]), span, is_log, has_t_tails=has_t_tails)
    if (weights := training.weights) is not None:
        model = replace(model, top_weight=float(weights.max()), typical_weight=float(np.median(weights)))
        weights = weights / model.top_weight
    target = (y - model.centre) / (span or 1)
    return model, target, replace(training, weights=weights, offset=np.zeros(len(y)))


def _drawn_in(y: np.ndarray) -> np.ndarray:
    low, high = np.quantile(y, [0.05, 0.95])
    return y.clip(low - (high - low) / 2, high + (high - low) / 2) if high > low else y


def sigma_keywords(
    estimator: Any, model: Normal, regressors: np.ndarray, y: np.ndarray, weights: Any
) -> dict:
    """Where the Sampler's sigma starts, and its prior."""
    nu, q = arguments.between("nu", estimator.nu), arguments.between("q", estimator.q, 0, 1)
    usual = _drawn_in(y) if model.has_t_tails else y
    guess = max(noise_guess(regressors, usual, weights), 1e-60) if model.unit else 1.0
    return {"sigma": guess, "sigma_prior": noise_prior(guess, nu, q)}


class NormalRegressor(Regressor):
    # scikit-learn takes anything with a `transform` attribute for a transformer, so None stays hidden.
    @property
    def transform(self) -> str:
        if vars(self)["transform"] is None:
            raise AttributeError("transform is None")
        return str(vars(self)["transform"])

    @transform.setter
    def transform(self, name: str | None) -> None:
        self.__dict__["transform"] = name

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._get_param_names()}

    @property
    def sigma_(self) -> np.ndarray:
        """(n_chains, n_draws): the noise's scale at a weight of 1; if it varies, its geometric mean."""
        return self.draws_["sigma"]

    def _prior(self, y: np.ndarray) -> dict[str, Any]:
        """The Sampler's keywords for the trees, for a y of range 1."""
        raise NotImplementedError

    def _noise_varies(self, model: Normal, data: Data, training: Training) -> bool:
        return False

    @documented()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Fit y = offset + f(X) + a random intercept for each of `groups` + noise.

        With transform="log", all of this holds for log y.

        Returns
        -------
        self
        """
        settings = vars(self)
        is_log = arguments.one_of("transform", settings["transform"], None, "log") == "log"
        has_t_tails = arguments.one_of("tails", settings.get("tails", "normal"), "normal", "t") == "t"
        training = self._read_training(X, sample_weight=sample_weight, offset=offset, groups=groups)
        model, target, training = normal_model(self._read_y(y), training, is_log, has_t_tails)
        prior = self._prior(target) | sigma_keywords(self, model, training.matrix, target, training.weights)
        data = self._data(training, target, **prior)
        model = replace(model, varies=self._noise_varies(model, data, training))
        self._run(self._with_groups(model, training, prior["scale"]), data, training, self.random_state)
        return self

    @documented()
    def predict(self, X: Any, *, offset: Any = None, groups: Any = None) -> np.ndarray:  # type: ignore[override]
        """The posterior mean. With transform="log" it is exp(mean of log y): a typical y, below the mean.

        Returns
        -------
        ndarray of shape (rows,)

        See Also
        --------
        predict_interval, predict_draws
        """
        table = self._table(X)
        terms = self._mean_terms(self._given(table, offset=offset, groups=groups))
        mean = self._fit.posteriors["f"].mean(table, self.n_jobs) + terms
        return np.asarray(np.exp(mean) if self.posterior_.link.name == "exp" else mean)

    @documented()
    def predict_sigma(self, X: Any, *, sample_weight: Any = None) -> np.ndarray:
        """The posterior mean of the noise's standard deviation at each row; with t tails, of its scale.

        It is in the units of y, or of log y under transform="log".

        Returns
        -------
        ndarray of shape (rows,)
        """
        rows, normal = self._rows(X, sample_weight=sample_weight), layers(self.model_)[0]
        assert isinstance(normal, Normal)
        self._refuse_zero_weights(rows)

        def mean(draws: Draws) -> np.ndarray:
            return np.broadcast_to(normal.sigma(draws).mean(axis=0), len(draws.matrix))

        return self._fit.gather(rows, mean, self.n_jobs)


@documented()
class BARTRegressor(NormalRegressor):
    """Bayesian additive regression trees: a flexible fit of a number, with intervals, sampled by MCMC.

    Attributes
    ----------
    sigma_ : ndarray of shape (n_chains, n_draws)
        The noise's standard deviation, in the units of y.
    noise_ : "constant" or "varying"
    forest_ : Forest
        The posterior mean, to score quickly or export as C. `posterior_` holds every draw.

    See Also
    --------
    workbench.interpret : partial dependence, importance and the export to ArviZ.
    XBARTRegressor, BARTClassifier, BARTCountRegressor, BARTSurvival, BCFRegressor

    Examples
    --------
    >>> from workbench import BARTRegressor, load_dataset
    >>> X = load_dataset("penguins").dropna(subset="body_mass_g")
    >>> y = X.pop("body_mass_g")
    >>> model = BARTRegressor(n_trees=50, random_state=0).fit(X, y)
    >>> model.predict_interval(X, level=0.9, kind="observation").shape
    (342, 2)
    """

    noise: str
    k: float

    def __init__(
        self,
        n_trees: int = 200,
        n_burn: int = 500,
        n_draws: int = 500,
        n_chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
        *,
        auto: bool = False,
        noise: str = "constant",
        tails: str = "normal",
        transform: str | None = None,
        sparse: bool = False,
        n_warm: int = 0,
        feature_weights: Any = None,
        k: float = 2.0,
        nu: float = 3.0,
        q: float = 0.9,
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int = 32,
        min_leaf: int = 5,
        group_scale: float | None = None,
    ) -> None:
        self._store_parameters(locals())

    @property
    def noise_(self) -> str:
        """The noise that was fitted: "constant" or "varying"."""
        return "varying" if "h_mean" in self.draws_ else "constant"

    def _prior(self, y: np.ndarray) -> dict[str, Any]:
        return {"scale": 0.5 / arguments.between("k", self.k, 1e-6, 1e6)}

    def _noise_varies(self, model: Normal, data: Data, training: Training) -> bool:
        if arguments.one_of("noise", self.noise, "constant", "varying", "auto") != "auto" or not model.unit:
            return self.noise == "varying" and model.unit > 0
        grouped = self._with_groups(model, training, data.prior["scale"])
        return noise_varies(grouped, data, arguments.streams(self.random_state, self.n_chains + 1)[-1])


@documented(
    n_burn="int\nRegrowings of every tree that each chain drops at its start.",
    n_draws="int\nRegrowings that each chain keeps.",
    n_chains="int\nThe number of chains.",
)
class XBARTRegressor(NormalRegressor):
    """BART's trees, regrown from their roots: a point prediction from few sweeps.

    The sweeps are not posterior draws, so its intervals are approximate.

    See Also
    --------
    BARTRegressor : the same methods and attributes, with exact intervals.

    Examples
    --------
    >>> from workbench import XBARTRegressor, load_dataset
    >>> X = load_dataset("penguins").dropna(subset="body_mass_g")
    >>> y = X.pop("body_mass_g")
    >>> XBARTRegressor(random_state=0).fit(X, y).score(X, y) > 0.8
    True
    """

    max_features: int | None
    draw_features: str

    def __init__(
        self,
        n_trees: int = 200,
        n_burn: int = 15,
        n_draws: int = 25,
        n_chains: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
        *,
        transform: str | None = None,
        max_features: int | None = None,
        draw_features: str = "tree",
        feature_weights: Any = None,
        nu: float = 3.0,
        q: float = 0.9,
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int = 32,
        min_leaf: int = 5,
        group_scale: float | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _prior(self, y: np.ndarray) -> dict[str, Any]:
        arguments.whole("min_leaf", self.min_leaf, 1)
        scale = float(y.std()) or 1.0
        return {
            "scale": scale,
            "scale_prior": (1.5, 0.25 * scale**2),
            "n_warm": self.n_burn + self.n_draws,
            "max_features": self.max_features,
            "draw_features": self.draw_features,
        }
