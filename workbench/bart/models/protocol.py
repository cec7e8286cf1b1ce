"""What a model must say about itself, and the data and draws that it is handed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np

from workbench.bart.grid import Grid
from workbench.bart.help import documented
from workbench.bart.phrases import estimate
from workbench.bart.sampler import Sampler
from workbench.docstrings import Describer
from workbench.forest import Forest
from workbench.tables.columns import Column, Label

SIGMA, LOG_LOSS, RESIDUAL = TRACES = ("sigma", "log loss", "residual")
_described: Describer = partial(
    documented,
    draws='Draws\nThe kept draws on a block of rows, by name: `draws["f"]`, and whatever `keep` named.',
    kept="dict\nA Forest for each kept Sampler, and an array with a first axis of draws for each value.",
    rng="numpy.random.Generator",
    data="Data",
    change="ndarray of shape (rows,)",
    prior="keywords of Sampler",
    n_trees="int\nThe estimator's.",
    values="dict\nThe draws of each number or array that `keep` named.",
    matrix="ndarray of shape (rows, columns)\nEncoded rows.",
    target="str\nThe name of y.",
    varied="bool\nLet those values differ between the rows.",
)


@dataclass(frozen=True)
class Data:
    """The rows that a chain is fitted to. `data[name]` gives any other value that each row has."""

    X: Grid
    y: np.ndarray
    offset: np.ndarray
    weights: np.ndarray | None = None
    more: dict[str, np.ndarray] = field(default_factory=dict)
    prior: dict[str, Any] = field(default_factory=dict)  # keywords of the main Sampler
    n_burn: int = 0
    samplers: list[Sampler] = field(default_factory=list)  # those made so far, for threads and Ctrl-C

    def __getitem__(self, name: str) -> np.ndarray:
        return self.more[name]

    @property
    def counts(self) -> Any:
        """The weights, or 1 if there are none."""
        return 1.0 if self.weights is None else self.weights

    def take(self, rows: np.ndarray) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        more = {name: values[rows] for name, values in self.more.items()}
        X, y, offset = self.X.take(rows), self.y[rows], self.offset[rows]
        return Data(X, y, offset, weights, more, self.prior, self.n_burn)

    def sampler(self, rng: np.random.Generator, X: Grid | None = None, **prior: Any) -> Sampler:
        self.samplers.append(Sampler(X or self.X, random_state=rng, **prior))
        return self.samplers[-1]


class Draws(dict[str, Any]):
    """The kept draws on a block of rows, by name, in shapes that broadcast to (draws, rows).

    "f" is the sum of trees, with any offset and group intercept. Another kept forest is (draws, rows) too,
    a kept number is (draws, 1), and what was given for each row, such as "sample_weight", is (rows,).
    """

    def __init__(
        self,
        model: "Model",
        matrix: np.ndarray,
        known: dict[str, Any],
        trees: Callable[[str, np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(known)
        self.model, self.matrix, self.trees = model, matrix, trees  # trees(name, matrix) evaluates a forest

    def __missing__(self, name: str) -> np.ndarray:
        if name != "f":
            return self.setdefault(name, self.trees(name, self.matrix))
        scores = self.model.sum_trees(self)
        if "offset" in self:
            scores += self["offset"]
        if "groups" in self:
            scores += self.model.intercepts(self)
        return self.setdefault(name, scores)


class Model:
    """A likelihood around a sum of trees. Subclass it, and fit it with `workbench.bart.CustomBART`.

    Each chain works on its own copy. `start` makes `self.forest`, and `step` sets that forest's response
    and weights before each sweep of its trees. `keep` names what else a draw holds. After the fit `link`,
    `log_likelihood` and `draw_y` are given those draws; they are called on the original, which has none of
    the attributes below.

    Attributes
    ----------
    y : ndarray of shape (rows,)
    offset : ndarray of shape (rows,)
        The known offset and the groups' current intercepts. The forest fits a response less this.
    data : Data
        `data.weights` is `sample_weight` or None, and `data[name]` is a further argument of `fit`.
    rng : numpy.random.Generator
        The chain's own random numbers.
    forest : Sampler

    Examples
    --------
    >>> from workbench.bart import CustomBART, Model
    >>> class KnownNoise(Model):
    ...     def start(self):
    ...         self.forest = self.sampler(scale=2.0, sigma=0.1)
    ...         self.forest.set_response(self.y - self.offset)
    >>> x = np.arange(100.0)[:, None]
    >>> fitted = CustomBART(KnownNoise(), n_trees=10, random_state=0).fit(x, x[:, 0] >= 50)
    >>> fitted.predict([[0], [99]]).round().astype(int).tolist()
    [0, 1]
    """

    main = "f"  # the kept forest that is `posterior_`
    quantity = "Prediction"  # what `explained` gives, as charts name it
    width = 1  # about how many values `draws["f"]` holds for each draw and row
    shows_classes = False  # whether `explained` has a last axis of classes
    explained_rows = 512  # that partial dependence samples, unless it can average the trees
    trace_name = LOG_LOSS  # the figure that shows how well a running chain fits
    ranking_name = "Columns that matter"  # the summary's heading for the main forest's columns
    needs_no_steps = False  # whether the forest draws everything, and a draw holds only that and its sigma
    unit = 1.0  # what `finish` multiplies the trees by

    classes: tuple[Label, ...]  # only a model of labels has them

    data: Data
    y: np.ndarray
    offset: np.ndarray
    rng: np.random.Generator
    forest: Sampler

    # While sampling.

    @_described()
    def begin(self, data: Data, rng: np.random.Generator) -> Self:
        """A started copy, for one chain."""
        chain = copy.copy(self)
        chain.data, chain.y, chain.offset, chain.rng = data, data.y, data.offset, rng
        chain.start()
        return chain

    @_described()
    def sampler(self, **prior: Any) -> Sampler:
        """A forest on the training rows, with the estimator's tree settings and then these keywords."""
        return self.data.sampler(self.rng, **self.data.prior | prior)

    def start(self) -> None:
        """Make `self.forest`, and any other state of the chain."""
        self.forest = self.sampler()

    def step(self) -> None:
        """Draw everything but the trees, and set the forest's response and weights."""

    def sweep(self) -> None:
        """`step`, and then the trees. Replace it to step several forests."""
        self.step()
        self.forest.step()

    def score(self) -> np.ndarray:
        """The current offset plus sum of trees, on the training rows."""
        return self.offset + self.forest.fitted()

    @_described()
    def shift(self, change: np.ndarray) -> None:
        """Another term of the mean has changed by this much in each row."""
        self.offset = self.offset + change
        self.forest.set_response(self.forest.response - change)

    @property
    def likelihood(self) -> "Model":
        """The model that gives y its distribution, inside any that only add to its mean."""
        return self

    def current_sigma(self) -> float:
        """What a running chain traces, if `trace_name` is "sigma"."""
        return self.forest.sigma

    def explained_variance(self) -> float | None:
        """The share of y's variance that the current draw explains, if y is a number with noise added."""
        return None

    @_described("(int, int)\nThe trees that a draw holds, and about how many other numbers.")
    def draw_size(self, n_trees: int) -> tuple[int, int]:
        """For the check on memory."""
        return n_trees, 1

    def keep(self) -> dict[str, Any]:
        """What a draw holds beside `self.forest`: numbers, arrays and other Samplers, by name."""
        return {}

    @_described()
    def finish(self, kept: dict[str, Any]) -> dict[str, Any]:
        """Put the kept draws into the user's units."""
        return kept

    # After the fit.

    @_described("ndarray of shape (draws, rows)\nFor several classes, (draws, rows, classes).")
    def link(self, draws: Draws) -> np.ndarray:
        """The expected y, or the probabilities of labels."""
        return np.asarray(draws["f"])

    @_described("ndarray of shape (draws, rows)")
    def log_likelihood(self, draws: Draws, y: np.ndarray) -> np.ndarray:
        """The log density of each row's y."""
        raise NotImplementedError(f"{type(self).__name__} needs a method log_likelihood(draws, y) for this.")

    @_described("ndarray of shape (draws, rows)")
    def draw_y(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A new y for each draw and row."""
        raise NotImplementedError(f"{type(self).__name__} needs a method draw_y(draws, rng) for this.")

    @_described("ndarray of shape (rows, 2), or None\nNone has it simulated by `draw_y`.")
    def observation_interval(self, draws: Draws, level: float) -> np.ndarray | None:
        """A central interval for a new y."""
        return None

    @_described("ndarray in the shape of `link`")
    def explained(self, draws: Draws) -> np.ndarray:
        """What `interpret` describes."""
        return self.link(draws)

    @_described("ndarray of shape (..., draws, rows)")
    def watched(self, draws: Draws) -> np.ndarray:
        """The part of `draws["f"]` that the data determine, whose chains should therefore agree."""
        return np.asarray(draws["f"])

    @property
    def averages_trees(self) -> bool:
        """Whether predictions are averaged before the main forest's link, which is far quicker."""
        return type(self).link is Model.link

    @_described("ndarray of shape (..., draws, rows)")
    def sum_trees(self, draws: Draws) -> np.ndarray:
        """`draws["f"]`, without offsets and groups."""
        return draws.trees("f", draws.matrix)

    @_described("ndarray of shape (..., draws, rows)")
    def intercepts(self, draws: Draws) -> np.ndarray:
        """The intercept of each row's group."""
        raise ValueError("groups was given, but the model was fitted without groups.")

    @_described("ndarray of shape (rows, the forest's columns)")
    def as_forest_reads(self, matrix: np.ndarray, varied: bool = False) -> np.ndarray:
        """The user's columns, and then typical values of any more that the main forest has."""
        return matrix

    @_described()
    def quantity_of(self, target: str) -> str:
        """`quantity`, for a y whose name is known."""
        return f"Predicted {target}" if self.quantity == Model.quantity else f"{self.quantity} ({target})"

    @property
    def forest_scale(self) -> str | None:
        """What the main forest gives, if not the prediction, such as "the square root of y"."""
        return None if self.averages_trees else f"the score of a {type(self).__name__}, before its link"

    @_described("dict\nText by heading.")
    def describe(self, values: dict[str, np.ndarray]) -> dict[str, str]:
        """Lines for `summary`."""
        numbers = {name: item for name, item in values.items() if item.ndim == 1 and name != "group_sigma"}
        figures = (f"{name} is {estimate(item)}" for name, item in numbers.items())
        return {"Likelihood": "; ".join([type(self).__name__, *figures])}

    def suggested_calls(self) -> list[str]:
        """What `summary` offers first under "Try next"."""
        has_new_y = type(self).draw_y is not Model.draw_y
        return ["model.predict_table(X)" if has_new_y else "model.predict_interval(X)"]

    @_described()
    def check(self, kept: dict[str, Any]) -> None:
        """Raise ValueError unless draws that were read from a file are what `finish` gives."""


@dataclass
class Wrapper(Model):
    """A model made from another by changing its mean. What it does not define, the inner model answers."""

    inner: Model

    def __post_init__(self) -> None:
        self.quantity, self.unit, self.width = self.inner.quantity, self.inner.unit, self.inner.width
        self.classes, self.shows_classes = getattr(self.inner, "classes", ()), self.inner.shows_classes

    def start(self) -> None:
        self.inner = self.inner.begin(self.data, self.rng)
        self.forest = self.inner.forest

    def quantity_of(self, target: str) -> str:
        is_inners = self.quantity == self.inner.quantity
        return self.inner.quantity_of(target) if is_inners else super().quantity_of(target)


for _name in (
    *("step", "score", "shift", "likelihood", "draw_size", "keep", "finish", "check"),
    *("link", "log_likelihood", "draw_y", "observation_interval", "intercepts", "averages_trees"),
    *("forest_scale", "describe", "suggested_calls"),
):
    setattr(Wrapper, _name, property(attrgetter(f"inner.{_name}")))


def layers(model: Model) -> list[Model]:
    """The innermost model, and then each that wraps it."""
    return [*layers(model.inner), model] if isinstance(model, Wrapper) else [model]


def encoded_columns(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """For a forest that is handed rows that are already encoded."""
    return tuple(replace(column, name=None, labels_in_arrays=False) for column in columns)


def rescaled(forest: Forest, unit: float) -> Forest:
    """Its leaves, which are changed in place, and its slopes, multiplied by `unit`."""
    np.multiply(forest.values, unit, out=forest.values)
    return replace(forest, linear=forest.linear and forest.linear.scaled(unit))


def require_trees(kept: dict[str, Any], name: str, link: str, n_outputs: int = 1) -> Forest:
    forest = kept[name]
    if not isinstance(forest, Forest) or (forest.link.name, forest.n_outputs) != (link, n_outputs):
        raise ValueError("its link or its outputs do not match its kind of model")
    return forest


def require_values(kept: dict[str, Any], name: str, *shape: int, least: float = -np.inf) -> None:
    values = kept[name]
    if not isinstance(values, np.ndarray) or values.shape[1:] != shape or (values < least).any():
        raise ValueError(f"its draws of {name} do not match its trees")


def metropolis(
    log_density: Callable[[float], float], x: float, n_rows: int, rng: np.random.Generator, n_steps: int = 1
) -> float:
    """Random-walk steps, of sizes between 2 and what `n_rows` rows can resolve, so that none is tuned."""
    height = log_density(x)
    for _ in range(n_steps):
        proposal = x + 2 * n_rows ** (-rng.random() / 2) * rng.standard_normal()
        if (proposed := log_density(proposal)) > height - rng.exponential():
            x, height = proposal, proposed
    return x
