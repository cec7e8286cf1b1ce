"""What the estimators share: reading the rows, running a model's chains, and what every fit has."""

import copy
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from forest_kernels.cores import count_threads
from forest_kernels.sampler import MAX_ROWS
from workbench.bart import arguments, terms, tuning, watched
from workbench.bart.chains import Result, Run, Watch, chains_that_fit, join, run_chain, run_chains, run_trial
from workbench.bart.convergence import ConvergenceWarning, Diagnostics, burn_that_settles
from workbench.bart.fit import Fit, Rows
from workbench.bart.grid import make_grid
from workbench.bart.help import documented
from workbench.bart.models import Data, Grouped, Model
from workbench.bart.models.protocol import layers
from workbench.bart.sampler import MAX_TREES
from workbench.bart.summary import ModelSummary, summarize
from workbench.bart.traces import SIGMA
from workbench.forest import Forest
from workbench.tables.columns import Column, Label
from workbench.tables.encode import as_table, encode, learn_columns
from workbench.tables.labels import as_label

if TYPE_CHECKING:
    import pandas as pd

_DIAGNOSED_ROWS = 500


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
    _trace: np.ndarray | None  # (chains, points) of `_facts["trace"]`. A file of version 1 may have none,
    _watched: watched.Watched | None  # and never has this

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
    def n_trees_(self) -> int:
        """The trees in the sum. It differs from `n_trees` only by the choice of `auto=True`."""
        check_is_fitted(self)
        return int(self._fit.kept["f"].n_trees // self._fit.kept["f"].n_outputs)

    @property
    def beta_(self) -> float:
        """The `beta` that was used."""
        return float(self._setting("beta"))

    @property
    def n_warm_(self) -> int:
        """The XBART sweeps that started each chain."""
        return int(self._setting("n_warm"))

    @property
    def n_burn_(self) -> int:
        """The burn-in that was run. Under `auto=True` each chain has its own, and this is the longest."""
        return int(self._setting("n_burn"))

    def _setting(self, name: str) -> Any:
        check_is_fitted(self)
        return self._facts["settings"][name]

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

    def summary(self) -> ModelSummary:
        """What was fitted, how well, whether it has settled, the columns that matter, and what to call next.

        A fitted model that ends a cell in Jupyter shows the same.

        Returns
        -------
        ModelSummary
            Text, which Jupyter shows as a table.

        See Also
        --------
        diagnostics, workbench.interpret.importance

        Examples
        --------
        >>> from workbench import BARTRegressor, load_dataset
        >>> X = load_dataset("penguins").dropna(subset="body_mass_g")
        >>> y = X.pop("body_mass_g")
        >>> BARTRegressor(n_trees=50, random_state=0).fit(X, y).summary().lines["Data"]
        '342 rows and 7 columns (4 numeric, 3 categorical)'
        """
        check_is_fitted(self)
        return summarize(self)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # there is none under scikit-learn's display="text"
        return (lambda: self.summary()._repr_html_()) if self.__sklearn_is_fitted__() else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not (self.__sklearn_is_fitted__() and hasattr(self, "_repr_html_")):
            return dict(super()._repr_mimebundle_(**options))
        summary = self.summary()
        return {"text/plain": str(summary), "text/html": summary._repr_html_()}

    @documented(
        X="DataFrame, array or None\nRows to judge the predictions on, of which up to 500 are used. By "
        "default 100 of the training rows, whose draws the model remembers.",
        terms="as for `predict`\nSuch as `groups`, for the rows of X.",
    )
    def diagnostics(self, X: Any = None, level: float = 0.95, **terms: Any) -> Diagnostics:
        """Whether the burn-in is over, and how far another seed would move the answers; with R-hat and ESS.

        Returns
        -------
        Diagnostics
            It prints in words. Its figures are attributes, such as `settled` and `prediction_shift`.

        Examples
        --------
        >>> from workbench import BARTRegressor, load_dataset
        >>> X = load_dataset("penguins").dropna(subset="body_mass_g")
        >>> y = X.pop("body_mass_g")
        >>> found = BARTRegressor(n_trees=50, random_state=0).fit(X, y).diagnostics()
        >>> found.settled, found.prediction_share < 0.1
        (True, True)
        """
        check_is_fitted(self)
        level, draws = arguments.between("level", level, 0, 1), None
        if X is not None:
            if not len(rows := self._watched_rows(X, terms)):
                raise ValueError("X has no rows.")
            draws = watched.predictions(self._fit, watched.sample(rows, _DIAGNOSED_ROWS), self.n_jobs)
        elif terms:
            raise TypeError(f"{next(iter(terms))} describes the rows of X, and no X was given.")
        elif self._watched is not None:
            draws = self._watched.findings.deviations.astype(np.float64) * self._watched.findings.unit
        if draws is not None:
            draws = draws.reshape(self._fit.n_chains, -1, draws.shape[1])
        subject = "probability" if self.model_.quantity.startswith("Prob") else self.model_.quantity.lower()
        name, trace = self._facts["trace"], self._trace
        return Diagnostics(name, trace, level, draws, subject, self._remedy(name, trace, self.n_burn_))

    def _watched_rows(self, X: Any, terms: dict[str, Any]) -> Rows:
        known = {"offset": None, "groups": None}
        if unknown := sorted(terms.keys() - known.keys() - self._facts["terms"].keys()):
            raise TypeError(f"{type(self).__name__} was fitted with no term {unknown[0]!r}.")
        return self._rows(X, **known | terms)

    def _remedy(self, name: str, trace: np.ndarray | None, n_burn: int) -> str:
        auto = vars(self).get("auto")
        enough = max(4 * n_burn, 50) if auto is None else burn_that_settles(name, trace, n_burn)
        also = " On a large table, auto=True may gain more accuracy in less time." * (auto is False)
        return f"Fit again with n_burn={enough}.{also}"

    @documented(
        n_draws="int\nThe draws to keep, over all chains. A multiple of `n_chains` keeps those apart."
    )
    def thin(self, n_draws: int = 200) -> Self:
        """A smaller copy, with evenly spaced draws. It saves, loads and gives intervals that much faster.

        Neighbouring draws are alike, so little is lost; `diagnostics` on the copy says how little.

        Returns
        -------
        estimator
            Its `n_chains` and `n_draws` describe what it holds. This model is unchanged.

        Examples
        --------
        >>> from workbench import BARTRegressor
        >>> model = BARTRegressor(n_trees=10, random_state=0).fit(np.eye(20), np.arange(20))
        >>> model.thin(200).predict_draws(np.eye(20)).shape
        (200, 20)
        """
        check_is_fitted(self)
        fit, small = self._fit, copy.copy(self)
        count = min(arguments.whole("n_draws", n_draws, 1), fit.forest.n_draws)
        chosen = watched.evenly(fit.forest.n_draws, count)
        small.n_chains = 1 if count % fit.n_chains else fit.n_chains
        small.n_draws = count // small.n_chains
        kept = fit.take(chosen).kept
        kept |= {name: _without_spare_shapes(kept[name]) for name in fit.posteriors}
        small._fit = Fit(fit.model, kept, small.n_chains)
        small._watched = self._watched and self._watched.take(chosen)
        return small

    # Fitting.

    def _read_training(self, X: Any, **given: Any) -> Training:
        arguments.whole("n_trees", self.n_trees, 1, MAX_TREES)
        arguments.whole("n_burn", self.n_burn, 0)
        arguments.whole("n_draws", self.n_draws, 1)
        arguments.whole("n_chains", self.n_chains, 1, 10_000)
        arguments.one_of("progress", self.progress, True, False)
        arguments.one_of("auto", vars(self).get("auto", False), True, False)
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

    def _run_chains(
        self, chains: list[Callable[[Watch], Result]], model: Model, data: Data, n_draws: int
    ) -> list[Result]:
        n_trees = data.prior["n_trees"] * model.n_forests
        return run_chains(
            chains,
            n_sweeps=data.n_burn + n_draws,
            at_once=chains_that_fit(data.X.n_rows, len(data.X.columns), n_trees, len(chains) * n_draws),
            n_jobs=self.n_jobs,
            progress=self.progress,
        )

    def _sample(
        self, model: Model, data: Data, n_draws: int, streams: list[np.random.Generator], most_burn: int = 0
    ) -> tuple[dict[str, Any], list[Run]]:
        """The finished draws of a chain for each stream, and what else each gave."""
        chains = [partial(run_chain, model, data, most_burn, n_draws, rng) for rng in streams]
        runs = self._run_chains(list(chains), model, data, n_draws)
        return model.finish(join([run.kept for run in runs])), runs

    def _tuned(self, model: Model, data: Data, rng: np.random.Generator) -> Data:
        if len(data.y) < tuning.TRIAL_ROWS:
            return data
        trial = partial(run_trial, model, data, rng)
        [found] = self._run_chains([trial], model, replace(data, n_burn=tuning.TRIAL_SWEEPS), 0)
        return tuning.after_trial(data, self.n_burn, found)

    def _run(self, model: Model, data: Data, training: Training, random_state: Any, **more: Forest) -> None:
        """Fit, and only then replace any earlier fit."""
        streams, most_burn = arguments.streams(random_state, self.n_chains), 0
        if vars(self).get("auto"):
            data = self._tuned(model, data, streams[0].spawn(1)[0])
            most_burn = data.prior.get("n_warm", 0) + tuning.longest_burn(self.n_burn)
        kept, runs = self._sample(model, data, self.n_draws, streams, most_burn)
        apart = " and ".join(term for term in ("offset", "exposure", "groups") if term in training.terms)
        source = type(self).__name__ + f", without its {apart}" * bool(apart)
        kept[model.main] = replace(kept[model.main], source=source)

        first, is_mcmc = runs[0], "auto" in vars(self)
        n_warm = int(data.prior.get("n_warm", 0)) if is_mcmc else 0
        n_burn = max(run.n_burn for run in runs) - n_warm
        trace = kept["sigma"] if first.trace_name == SIGMA else np.array([run.trace for run in runs])
        fit = Fit(model, kept | more, self.n_chains)
        weights = {} if training.weights is None else {"sample_weight": training.weights}
        rows = Rows(training.matrix, {"offset": training.offset} | weights | training.more)
        facts = {
            "terms": training.terms,
            "moves": {move: np.sum([run.moves[move] for run in runs], 0).tolist() for move in first.moves},
            "settings": {"n_burn": int(n_burn), "n_warm": n_warm, "beta": float(data.prior["beta"])},
            "n_rows": len(training.matrix),
            "trace": first.trace_name,
            "at_start": first.at_start,
            "explained": None
            if first.explained is None
            else sum(run.explained or 0 for run in runs) / len(runs),
        }
        trace = trace.reshape(self.n_chains, -1)
        found = Diagnostics(
            first.trace_name, trace, 0.95, None, "", self._remedy(first.trace_name, trace, n_burn)
        )
        if is_mcmc and found.settled is False:
            problem = found.burn_in_answer.removeprefix("No: ")
            warnings.warn(f"The burn-in is not over: {problem}", ConvergenceWarning, stacklevel=3)
        self._fit, self._facts, self._trace, self._watched = fit, facts, trace, watched.watch(fit, rows)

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


def _without_spare_shapes(forest: Forest) -> Forest:
    used, positions = np.unique(forest.tree_shape, return_inverse=True)
    tree_shape = positions.reshape(forest.tree_shape.shape).astype(np.int32)
    return replace(forest, shapes=forest.shapes.take(used), tree_shape=tree_shape)


def as_frame(columns: dict[str, Any], X: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns, index=X.index if hasattr(X, "iloc") else None)
