"""CustomBART: the estimator for a model that you write."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from workbench.bart import arguments
from workbench.bart.help import TERM, documented
from workbench.bart.models import Model
from workbench.bart.regressor import Regressor

_USUAL_TERMS = ("sample_weight", "offset", "groups", "exposure")


@documented(
    model="Model\nYour likelihood.",
    group_scale="float or None\nThe scale of the half-t prior on the spread of `groups`; by default 0.5.",
)
class CustomBART(Regressor):
    """Fits any `Model` as the built-in ones are fitted.

    It gets chains on threads, a progress bar, Ctrl-C, offsets and groups, intervals, diagnostics,
    `workbench.interpret` and `save`. Read its file with `workbench.load(path, model=YourModel())`.

    Attributes
    ----------
    draws_ : dict of ndarray
        The numbers that the model's `keep` gave, each as (n_chains, n_draws, ...).

    See Also
    --------
    Model : what to write, with an example.
    """

    model: Model

    def __init__(
        self,
        model: Model,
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
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int = 32,
        min_leaf: int = 5,
        group_scale: float | None = None,
    ) -> None:
        self._store_parameters(locals())

    @documented(
        y="array of shape (rows,)\nNumbers, which are neither centred nor scaled.",
        sample_weight=f"{TERM}\nThe model's `data.weights`.",
        more="arrays of shape (rows,), or names of columns of X\nNumbers that the model reads as "
        "`data[name]`. Pass them to the prediction methods too, for `draws[name]`.",
    )
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        **more: Any,
    ) -> Self:
        """Run the model's chains.

        Returns
        -------
        self
        """
        if not isinstance(self.model, Model):
            raise TypeError(
                f"model must be an instance of a subclass of workbench.bart.Model, not {self.model!r}."
            )
        training = self._read_training(X, sample_weight=sample_weight, offset=offset, groups=groups, **more)
        n_rows, used = len(training.used), training.used
        own = {name: values[used] for name, values in _as_numbers(training.given, n_rows).items()}
        training = replace(training, more=training.more | own)
        data = self._data(training, arguments.numbers("y", self._read_y(y), n_rows)[used])
        self._run(self._with_groups(self.model, training, 1.0), data, training, self.random_state)
        return self

    def _more_terms(self) -> list[str]:
        return [term for term in self._facts["terms"] if term not in _USUAL_TERMS[:3]]

    def _given(self, table: Any, **asked: Any) -> dict[str, Any]:
        given = super()._given(table, **asked)
        return given | _as_numbers({name: given[name] for name in given.keys() - _USUAL_TERMS}, len(table))


def _as_numbers(terms: dict[str, Any], n_rows: int) -> dict[str, np.ndarray]:
    return {
        name: arguments.numbers(name, arguments.each_row(item, n_rows), n_rows)
        for name, item in terms.items()
    }
