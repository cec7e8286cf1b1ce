"""BARTCountRegressor."""

from typing import Any, Self

import numpy as np

from workbench.bart import arguments
from workbench.bart.help import REPEATS, documented
from workbench.bart.models import NegativeBinomial
from workbench.bart.regressor import Regressor

_LARGEST_COUNT = 1e15


@documented(k="float\nThe larger, the smoother: f's prior deviation is learnt, from a guess of 1 / k.")
class BARTCountRegressor(Regressor):
    """BART for counts: negative binomial, with the mean exposure * exp(f(X)).

    Its prediction methods all take `exposure=`. No prediction or bound is negative.

    Attributes
    ----------
    size_ : ndarray of shape (n_chains, n_draws)
        A count of mean m has the variance m + m^2 / size, so a large size is nearly Poisson.

    See Also
    --------
    workbench.interpret : partial dependence, importance and the export to ArviZ.
    BARTRegressor

    Examples
    --------
    >>> from workbench import BARTCountRegressor, load_dataset
    >>> X = load_dataset("fatalities")
    >>> y = X.pop("deaths")
    >>> model = BARTCountRegressor(n_trees=50, random_state=0)
    >>> model = model.fit(X, y, exposure="million_miles", groups="state")
    >>> model.predict_interval(X, kind="observation").shape
    (336, 2)
    """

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
        sparse: bool = False,
        n_warm: int = 0,
        feature_weights: Any = None,
        k: float = 2.0,
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int = 32,
        min_leaf: int = 5,
        group_scale: float | None = None,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    @property
    def size_(self) -> np.ndarray:
        """(n_chains, n_draws): the negative binomial's size."""
        return self.draws_["size"]

    def _more_terms(self) -> list[str]:
        return ["exposure"]

    @documented(y="array of shape (rows,)\nWhole numbers from 0 up.", sample_weight=REPEATS)
    def fit(
        self,
        X: Any,
        y: Any,
        exposure: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit log E(y) = log(exposure) + offset + f(X) + an intercept for each of `groups`.

        Returns
        -------
        self
        """
        scale = 1 / arguments.between("k", self.k, 1e-2, 1e6)
        terms = {"exposure": exposure, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        training = self._read_training(X, **terms)
        counts = self._observed(arguments.per_row("y", self._read_y(y), len(training.used)), training.used)
        if not counts.any():
            raise ValueError("y is 0 in every row, so there is no rate to learn.")
        if np.abs(training.offset).max() > 200:
            raise ValueError(
                "offset is on the log scale, so it must be from -200 to 200. Did you mean exposure?"
            )
        mean = np.average(counts, weights=training.weights)
        centre = np.log(mean / np.average(np.exp(training.offset), weights=training.weights))
        model = self._with_groups(
            NegativeBinomial(float(centre), 100 * float(counts.max())), training, 2 * scale
        )
        data = self._data(training, counts, scale=scale, scale_prior=(1.5, 0.5 * scale**2))
        self._run(model, data, training, self.random_state)
        return self

    def _observed(self, y: Any, used: np.ndarray) -> np.ndarray:
        counts = arguments.numbers("y", y, len(used))
        arguments.refuse_rows(used & (counts < 0), "y must hold counts, but is negative")
        arguments.refuse_rows(used & (counts > _LARGEST_COUNT), f"y is past the limit of {_LARGEST_COUNT:g}")
        problem = "y must hold counts (for a rate, give the count and its exposure), but is not whole"
        arguments.refuse_rows(used & (counts % 1 != 0), problem)
        return counts[used]
