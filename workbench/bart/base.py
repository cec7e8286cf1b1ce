"""What the estimators share: reading the rows, running a model's chains, and what every fit has."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from forest_kernels.cores import count_threads
from forest_kernels.sampler import MAX_ROWS
from workbench.bart import arguments, terms
from workbench.bart.chains import chains_that_fit, join, run_chain, run_chains
from workbench.bart.fit import Fit, Rows
from workbench.bart.grid import make_grid
from workbench.bart.help import documented
from workbench.bart.models import Data, Grouped, Model
from workbench.bart.models.protocol import layers
from workbench.bart.sampler import MAX_TREES
from workbench.forest import Forest
from workbench.tables.columns import Column, Label
from workbench.tables.encode import as_table, encode, learn_columns
from workbench.tables.labels import as_label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Training:
    """The rows of a fit, checked and encoded. Those of weight 0 remain only in `used` and `given`."""

    columns: tuple[Column, ...]
    matrix: np.ndarray
    used: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray
    group_labels: tuple[Label, ...]
    more: dict[str, np.ndarray]  # as in Data
    given: dict[str, Any]  # the terms that the estimator itself must read
    terms: dict[str, str | None]  # each term that was given, and the column that it named


class Estimator(BaseEstimator):
    n_trees: int
    n_burn: int
    n_draws: int
    n_chains: int
    n_jobs: int | None
    random_state: Any
    progress: bool
    alpha: float
    beta: float
    max_depth: int
    min_leaf: int
    group_scale: float | None

    _ANY_TERMS: tuple[str, ...] = ("sample_weight", "offset")  # new rows may have these, whatever the fit had
    _fit: Fit
    _facts: dict[str, Any]  # what else is known of the fit, as JSON can hold it

    def _store_parameters(self, given: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, given[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    @property
    def model_(self) -> Model:
        """The likelihood that was fitted."""
        check_is_fitted(self)
        return self._fit.model

    @property
    def draws_(self) -> dict[str, np.ndarray]:
        """What the model kept beside its trees, by name, each as (chains, draws, ...)."""
        check_is_fitted(self)
        n_chains = self._fit.n_chains
        return {name: item.reshape(n_chains, -1, *item.shape[1:]) for name, item in self._fit.values.items()}

    @property
    def posterior_(self) -> Forest:
        """Every kept draw, chain after chain, as a Forest with a draw axis."""
        check_is_fitted(self)
        return self._fit.forest

    @property
    def forest_(self) -> Forest:
        """The posterior mean of the sum of trees, without any offset or group intercept."""
        return self.posterior_.mean()

    @property
    def columns_(self) -> tuple[Column, ...]:
        """The name, kind and labels of each column of X."""
        return self.posterior_.columns

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.columns_[0].name is None:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array([column.name for column in self.columns_], dtype=object)

    @property
    def term_columns_(self) -> dict[str, str]:
        """The columns of X that held the groups, the offset and the like. Predictions use them too."""
        check_is_fitted(self)
        return {term: name for term, name in self._facts["terms"].items() if name is not None}

    @property
    def moves_(self) -> "pd.DataFrame":
        """How often each move was proposed and accepted during the kept draws of the first sum of trees."""
        import pandas as pd

        check_is_fitted(self)
        table = pd.DataFrame.from_dict(self._facts["moves"], "index", columns=["proposed", "accepted"])
        return table.assign(rate=table["accepted"] / table["proposed"])

    @property
    def groups_(self) -> np.ndarray:
        """The groups' labels, sorted."""
        return np.array(self._grouped().labels)

    @property
    def group_effects_(self) -> np.ndarray:
        """(draws, groups), in the order of `groups_`."""
        self._grouped()
        return self._fit.values["group_effect"]

    @property
    def group_sigma_(self) -> np.ndarray:
        """(draws,): the standard deviation between groups."""
        self._grouped()
        return self._fit.values["group_sigma"]

    def _grouped(self) -> Grouped:
        for layer in layers(self.model_):
            if isinstance(layer, Grouped):
                return layer
        raise AttributeError("The model was fitted without groups.")

    @documented()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `workbench.load`. An existing file is replaced only by a complete one."""
        from workbench.bart.storage import save

        check_is_fitted(self)
        save(self, path)

    # Fitting.

    def _read_training(self, X: Any, **given: Any) -> Training:
        arguments.whole("n_trees", self.n_trees, 1, MAX_TREES)
        arguments.whole("n_burn", self.n_burn, 0)
        arguments.whole("n_draws", self.n_draws, 1)
        arguments.whole("n_chains", self.n_chains, 1, 10_000)
        arguments.one_of("progress", self.progress, True, False)
        if self.group_scale is not None:
            arguments.between("group_scale", self.group_scale)
        count_threads(self.n_jobs)
        X, given, names = terms.take_columns(as_table(X), given)
        known, n_rows = {term: names.get(term) for term in given}, len(X)
        if not 0 < n_rows <= MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows (samples), and a fit needs from 1 to {MAX_ROWS:,}.")
        chains_that_fit(n_rows, X.shape[1], self.n_trees, self.n_chains * self.n_draws)
        columns = learn_columns(X)
        weights = arguments.precisions("sample_weight", given.pop("sample_weight", 1), n_rows)
        if not (used := weights > 0).any():
            raise ValueError("sample_weight is zero in every row: at least one weight must be above zero.")
        rows = slice(None) if used.all() else used
        labels, more = np.empty(0), {}
        if "groups" in given:
            labels, codes = arguments.factorize("groups", given.pop("groups"), n_rows)
            more["groups"] = codes[rows]
        return Training(
            columns,
            encode(columns, X)[rows],
            used,
            None if (weights[rows] == 1).all() else weights[rows],
            terms.read_offset(given, n_rows)[rows],
            tuple(as_label(label) for label in labels),
            more,
            given,
            known,
        )

    def _read_y(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = np.asarray(y)
        return column_or_1d(y, warn=True) if y.ndim == 2 else y

    def _data(self, training: Training, y: np.ndarray, **prior: Any) -> Data:
        """With the keywords of the main Sampler: the estimator's own, and then `prior`."""
        settings = vars(self)
        names = ("n_trees", "alpha", "beta", "max_depth", "min_leaf", "feature_weights", "n_warm")
        prior = {name: settings[name] for name in names if name in settings} | prior
        n_warm = arguments.whole("n_warm", settings.get("n_warm", 0), 0)
        if arguments.one_of("sparse", settings.get("sparse", False), True, False):
            prior["sparse_from"] = n_warm + self.n_burn // 2
        grid = make_grid(training.columns, training.matrix)
        return Data(grid, y, training.offset, training.weights, training.more, prior, n_warm + self.n_burn)

    def _with_groups(self, model: Model, training: Training, spread: float) -> Model:
        """`spread` is f's prior deviation, in the chain's units."""
        if not training.group_labels:
            return model
        scale = spread / 2 if self.group_scale is None else self.group_scale / (model.unit or 1)
        return Grouped(model, training.group_labels, scale)

    def _sample(
        self, model: Model, data: Data, n_draws: int, streams: list[np.random.Generator]
    ) -> tuple[dict[str, Any], dict[str, list[int]]]:
        """The finished draws of a chain for each stream, and their moves."""
        n_trees = data.prior["n_trees"] * model.n_forests
        chains = run_chains(
            [partial(run_chain, model, data, n_draws, rng) for rng in streams],
            n_sweeps=data.n_burn + n_draws,
            at_once=chains_that_fit(data.X.n_rows, len(data.X.columns), n_trees, len(streams) * n_draws),
            n_jobs=self.n_jobs,
            progress=self.progress,
        )
        moves = {move: sum(own[move] for _, own in chains).tolist() for move in chains[0][1]}
        return model.finish(join([kept for kept, _ in chains])), moves

    def _run(self, model: Model, data: Data, training: Training, random_state: Any, **more: Forest) -> None:
        """Fit, and only then replace any earlier fit."""
        kept, moves = self._sample(model, data, self.n_draws, arguments.streams(random_state, self.n_chains))
        apart = " and ".join(term for term in ("offset", "exposure", "groups") if term in training.terms)
        source = type(self).__name__ + f", without its {apart}" * bool(apart)
        kept[model.main] = replace(kept[model.main], source=source)
        self._fit = Fit(model, kept | more, self.n_chains)
        self._facts = {"terms": training.terms, "moves": moves}

    def _saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What a file must hold beside the parameters and the fit."""
        return {}, {}

    def _restore(self, model: Model, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Take back what `_saved` gave, removing it from `arrays`."""

    # Predicting.

    def _table(self, X: Any) -> Any:
        table, width = as_table(X), self.n_features_in_
        if isinstance(table, np.ndarray) and table.shape[1] != width:
            name = type(self).__name__
            raise ValueError(
                f"X has {table.shape[1]} features, but {name} is expecting {width} features as input."
            )
        return table

    def _encode(self, X: Any) -> np.ndarray:
        """The rows as `posterior_` reads them."""
        return encode(self.columns_, self._table(X))

    def _given(self, table: Any, **asked: Any) -> dict[str, Any]:
        """The terms of new rows, as the model reads them."""
        given, n_rows = terms.for_new_rows(table, asked, self._facts["terms"]), len(table)
        if given.keys() & {"offset", "exposure"}:
            given["offset"] = terms.read_offset(given, n_rows)
        if "sample_weight" in given:
            given["sample_weight"] = arguments.precisions("sample_weight", given["sample_weight"], n_rows)
        if "groups" in given:
            if "groups" not in self._facts["terms"]:
                raise ValueError("groups was given, but the model was fitted without groups.")
            given["groups"] = self._grouped().codes(given["groups"], n_rows)
        return given

    def _rows(self, X: Any, **asked: Any) -> Rows:
        table = self._table(X)
        return Rows(self._encode(table), self._given(table, **asked))

    def _observed(self, y: Any, used: np.ndarray) -> np.ndarray:
        """The y of the rows in use, as the model's log-likelihood reads it."""
        return arguments.numbers("y", y[used], int(used.sum()))

    def _draws(self, rows: Rows, kind: str, random_state: Any) -> np.ndarray:
        if arguments.one_of("kind", kind, "mean", "observation") == "mean":
            return self._fit.gather(rows, self.model_.link, self.n_jobs, 1)
        self._refuse_zero_weights(rows)
        return self._fit.new_y(rows, arguments.streams(random_state, 1)[0], self.n_jobs)

    def _interval(self, rows: Rows, level: float, kind: str) -> np.ndarray:
        level = arguments.between("level", level, 0, 1)
        self._refuse_zero_weights(rows)
        return self._fit.interval(
            rows, level, arguments.one_of("kind", kind, "mean", "observation"), self.n_jobs
        )

    def _mean(self, rows: Rows) -> np.ndarray:
        return self._fit.gather(rows, lambda draws: self.model_.link(draws).mean(axis=0), self.n_jobs)

    def _mean_terms(self, given: dict[str, Any]) -> Any:
        """The offset, and the mean intercept of each row's group, which is 0 for a new one."""
        if "groups" not in given:
            return given.get("offset", 0)
        means = np.append(self.group_effects_.mean(axis=0), 0)
        return given.get("offset", 0) + means[given["groups"].clip(min=-1)]

    @staticmethod
    def _refuse_zero_weights(rows: Rows) -> None:
        arguments.refuse_rows(np.asarray(rows.given.get("sample_weight", 1) == 0), "sample_weight is zero")


def as_frame(columns: dict[str, Any], X: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns, index=X.index if hasattr(X, "iloc") else None)
