"""The stepping sampler that every estimator is built on, and that users can build their own loops on."""

import math
from typing import Any

import numpy as np

from forest_kernels.sampler import MAX_DEPTH, MAX_ROWS, Chain
from workbench.bart import arguments
from workbench.bart.grid import Grid, make_grid
from workbench.bart.help import documented
from workbench.bart.linear import read_linear
from workbench.bart.posterior import Posterior, Record, assemble
from workbench.bart.priors import read_feature_weights
from workbench.forest import Forest
from workbench.tables.choices import check_choice
from workbench.tables.encode import encode, learn_columns

MAX_TREES = 100_000
_SLICE_NANOSECONDS = 2e7  # of sweeps in one call to C, so that Ctrl-C is heard
_MOST_FEATURES, _FRESH_FEATURES = 16, 2  # of a regrown tree that inherits some
_RESTING_ROWS = 4000  # from which new leaf values alone are not worth their passes
_LINEAR_SHARE = 0.15  # of a sweep's time, past which the linear term is updated less often


@documented(
    scale="float\nThe prior standard deviation of f, whose prior mean is 0. It can be set between steps.",
    sigma="float\nThe noise's standard deviation. It can be set between steps.",
    sigma_prior="(shape, scale) or None\nAn inverse gamma on sigma squared. Each step then draws sigma.",
    scale_prior="(shape, scale) or None\nThe same for `scale` squared.",
    n_warm="int\nThe first steps, which regrow each tree from its root.",
    n_polish="int\nMCMC sweeps that follow each regrowing, within the same step.",
    sparse_from="int or None\nFrom this step on, counting from 0, each also draws the features' weights.",
    local_moves="int\nFurther proposals in each visit to a tree. They cost less than the first. It can be "
    "set between steps.",
    linear="bool, or a list of names or positions\nThe number and date columns that also get a slope, so "
    "that f is the trees plus a linear term. True is all of them.",
    linear_trim="float\nA slope goes on for a quarter of its column's range beyond each end. This share of "
    "the rows is left out at each end of that range.",
    linear_scale="float or None\nThe slopes of the standardised columns share a normal prior, whose "
    "deviation is learnt between 0.0003 and 100 times this. By default the first `scale`.",
    see="Model : the same loop, given chains on threads, intervals, diagnostics and saving.",
)
class Sampler:
    """One chain for f in  response = f(X) + noise,  where the noise has variance sigma^2 / weight.

    Nothing is centred, scaled or learnt from the response. Step it from your own Gibbs loop.

    Examples
    --------
    >>> from workbench.bart import Sampler
    >>> x = np.arange(100.0)[:, None]
    >>> forest = Sampler(x, n_trees=10, sigma=0.1, random_state=0)
    >>> forest.set_response(x[:, 0] >= 50)
    >>> forest.step(200)
    >>> forest.keep()
    >>> forest.predict_draws([[0], [99]]).round().astype(int).tolist()
    [[0, 1]]
    """

    def __init__(
        self,
        X: Any,
        *,
        n_trees: int = 200,
        scale: float = 1.0,
        sigma: float = 1.0,
        sigma_prior: tuple[float, float] | None = None,
        scale_prior: tuple[float, float] | None = None,
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int = 32,
        min_leaf: int = 5,
        feature_weights: Any = None,
        n_warm: int = 0,
        n_polish: int = 0,
        sparse_from: int | None = None,
        local_moves: int = 0,
        linear: Any = False,
        linear_scale: float | None = None,
        linear_trim: float = 0.0,
        max_features: int | None = None,
        draw_features: str = "tree",
        random_state: Any = None,
    ) -> None:
        if not isinstance(X, Grid):
            columns = learn_columns(X)
            matrix = encode(columns, X)
            arguments.whole("The number of rows in X", len(matrix), 1, MAX_ROWS)
            X = make_grid(columns, matrix)
        self._grid = X
        self._rng = arguments.generator(random_state).spawn(1)[0]
        weights = read_feature_weights(feature_weights, X.columns)
        sloped = tuple(j for j in read_linear(linear, X.columns) if weights[j] > 0)
        trim = arguments.between("linear_trim", linear_trim, 0, 0.25, closed=True)
        self._basis = basis = X.values.basis(sloped, trim) if X.values and sloped else None
        spread = arguments.between("scale", scale)
        spread = spread if linear_scale is None else arguments.between("linear_scale", linear_scale)
        self._chain = Chain(
            X.features,
            X.n_rows,
            n_trees=arguments.whole("n_trees", n_trees, 1, MAX_TREES),
            max_depth=arguments.whole("max_depth", max_depth, 0, MAX_DEPTH),
            min_leaf=arguments.whole("min_leaf", min_leaf, 0),
            alpha=arguments.between("alpha", alpha, 0, 1),
            beta=arguments.between("beta", beta, 0, 100, closed=True),
            seed=int(self._rng.integers(2**63)),
            repeats=X.repeats,
            feature_weights=weights,
            basis=basis and (basis.columns, basis.squares, spread),
        )
        self._slopes_seed = int(self._rng.integers(2**63)) if basis else 0
        self.scale, self.sigma, state = scale, sigma, self._chain.state
        if sigma_prior is not None:
            state.sigma_shape, state.sigma_scale = _inverse_gamma("sigma_prior", sigma_prior)
        if scale_prior is not None:
            state.tau_shape, total = _inverse_gamma("scale_prior", scale_prior)
            state.tau_scale = total / n_trees
        if max_features is not None:
            state.features_drawn = min(arguments.whole("max_features", max_features, 1), len(X.columns))
        drawing = check_choice("draw_features", draw_features, ("inherit", "tree", "node"))
        state.draw_per_node = drawing == "node"
        most = state.features_drawn if max_features else _MOST_FEATURES
        state.features_kept = max(most - _FRESH_FEATURES, 0) if drawing == "inherit" else 0
        self.local_moves = local_moves
        self._n_steps, self._n_warm = 0, arguments.whole("n_warm", n_warm, 0)
        self._sparse_from = 2**63 if sparse_from is None else arguments.whole("sparse_from", sparse_from, 0)
        self._n_polish, self._churn = arguments.whole("n_polish", n_polish, 0), 0.0
        self._weights: np.ndarray | None = None

    @property
    def sigma(self) -> float:
        """The noise's standard deviation at a weight of 1."""
        return math.sqrt(self._chain.state.sigma2)

    @sigma.setter
    def sigma(self, value: float) -> None:
        self._chain.state.sigma2 = arguments.between("sigma", value) ** 2

    @property
    def noise(self) -> float:
        """The sigma to predict with. After a step from the root, it leaves out what regrowing added to it."""
        return self.sigma * math.sqrt(1 - self._churn)

    @property
    def scale(self) -> float:
        """The prior standard deviation of f."""
        return math.sqrt(self._chain.state.tau * self._chain.n_trees)

    @scale.setter
    def scale(self, value: float) -> None:
        self._chain.state.tau = arguments.between("scale", value) ** 2 / self._chain.n_trees

    @property
    def local_moves(self) -> int:
        """The proposals in each visit to a tree, after the first."""
        return int(self._chain.state.local_moves)

    @local_moves.setter
    def local_moves(self, value: int) -> None:
        self._chain.state.local_moves = arguments.whole("local_moves", value, 0, 1000)
        self._estimate_costs()

    @property
    def reshape_every(self) -> int:
        """A tree gets proposals once in so many sweeps, 1 at first, and in the others only new leaf values.

        From 4,000 rows on, it is not visited at all in the others.
        More makes a sweep cheaper, and the kept draws smaller, since more of them share their shapes.
        """
        return int(self._chain.state.reshape_every)

    @reshape_every.setter
    def reshape_every(self, value: int) -> None:
        self._chain.state.reshape_every = arguments.whole("reshape_every", value, 1)
        self._estimate_costs()

    def _estimate_costs(self) -> None:
        # They are never timed, so that a seed always gives the same draws.
        state, n_rows = self._chain.state, self._grid.n_rows
        n_moves = (1 + state.local_moves) / state.reshape_every
        state.rests = n_rows >= _RESTING_ROWS
        n_visits = 1 / state.reshape_every if state.rests else 1
        self._sweep_nanoseconds = self._chain.n_trees * (n_visits + n_moves) * (100 + n_rows / 40)
        linear_nanoseconds = n_rows * (len(self._basis.columns) / 2 + 5) if self._basis else 0
        allowed = max(_LINEAR_SHARE * self._sweep_nanoseconds, 2e4)
        state.linear_every = 1 + int(min(linear_nanoseconds / allowed, 9))

    @property
    def response(self) -> np.ndarray:
        """(rows,): what f is being fitted to."""
        return self._chain.response()

    @property
    def weights(self) -> np.ndarray | None:
        """What `set_weights` was last given."""
        return self._weights

    @documented(response="array of shape (rows,)")
    def set_response(self, response: Any) -> None:
        """Give each row the value that the next steps fit."""
        self._chain.set_response(arguments.numbers("response", response, self._grid.n_rows))

    @documented(
        positive="array of shape (rows,)\nWhether each row is in the second class.",
        offset="array of shape (rows,)\nThe known part of the probit's score.",
    )
    def set_probit_response(self, positive: Any, offset: Any) -> None:
        """Draw the response as the latent values of P(positive) = Phi(offset + f), less the offset.

        Leave sigma at 1, and set no weights.
        """
        self._chain.draw_latent(positive, arguments.numbers("offset", offset, self._grid.n_rows))

    @documented(weights="array of shape (rows,), or None\nNone is all 1. A 0 still counts toward `min_leaf`.")
    def set_weights(self, weights: Any) -> None:
        """Give each row a precision."""
        n_rows = self._grid.n_rows
        self._weights = None if weights is None else arguments.precisions("weights", weights, n_rows)
        self._chain.set_weights(self._weights)

    @documented(n_threads="int\nMCMC uses more than one from 100,000 rows on, and regrowing sooner.")
    def set_threads(self, n_threads: int) -> None:
        """Let a step share its work among this many threads, where that pays. The draws stay the same."""
        self._chain.state.n_threads = arguments.whole("n_threads", n_threads, 1)

    @documented(
        n_sweeps="int\nHow many times each tree is updated.",
        from_root="bool\nRegrow each tree from its root, as XBART does.",
        keep="bool\nAdd f to the posterior after each sweep.",
    )
    def step(self, n_sweeps: int = 1, *, from_root: bool = False, keep: bool = False) -> None:
        """Update any linear term, every tree by MCMC, and then any variance that has a prior."""
        end = self._n_steps + arguments.whole("n_sweeps", n_sweeps, 0)
        while self._n_steps < end:
            is_grown = bool(from_root) or self._n_steps < self._n_warm
            is_sparse = self._chain.state.is_sparse = self._n_steps >= self._sparse_from
            most = 1 if is_grown else 1 + int(_SLICE_NANOSECONDS / self._sweep_nanoseconds)
            count = min(most, (end if is_sparse else min(end, self._sparse_from)) - self._n_steps)
            self._churn = 0.0
            if is_grown:
                self._regrow(keep)
            else:
                self._chain.run(count, keep_every=bool(keep))
            self._n_steps += count

    def _regrow(self, keep: bool) -> None:
        """Regrowing scatters f further than a posterior of so many leaves could spread it.

        That excess is in the residuals, and so in sigma, and an observation's interval would count it twice.
        """
        chain, weights = self._chain, np.ones(1) if self._weights is None else self._weights
        before = chain.fit()
        chain.run(from_root=True)
        chain.run(self._n_polish)
        if keep:
            chain.keep()
        scatter = np.mean(weights * (chain.fit() - before) ** 2) / 2 / chain.state.sigma2
        self._churn = float(np.clip(scatter - chain.count_splits().sum() / chain.n_rows, 0, 0.5))

    def stop(self) -> None:
        """From any thread: end the running step early, and make later ones do nothing."""
        self._chain.state.stop = True

    def step_feature_weights(self) -> None:
        """Draw the features' weights under the sparse prior. Call it after every step, to use that prior."""
        self._chain.draw_feature_weights()

    def moves(self) -> dict[str, tuple[int, int]]:
        """How often each kind of move has been proposed, and accepted, since the first step."""
        return self._chain.move_counts()

    def fitted(self) -> np.ndarray:
        """(rows,): the current f on the training rows."""
        return self._chain.fit()

    def keep(self) -> None:
        """Add the current f to the posterior."""
        self._chain.keep()

    def record(self) -> tuple[Grid, Record]:
        """The kept draws as the kernel holds them, to be joined with other chains'. See `posterior`."""
        draws = self._chain.draws()
        linear = self._basis and self._basis.to_linear(draws.slopes, self._slopes_seed)
        return self._grid, Record(draws, linear)

    def posterior(self) -> Forest:
        """The kept draws, as a Forest with a draw axis. Its `predict` gives their mean."""
        grid, draws = self.record()
        if not len(draws.trees.sigma):
            raise ValueError("No draw has been kept: call keep() first.")
        return assemble(grid, [[draws]])

    @documented(returns="ndarray of shape (kept draws, rows)")
    def predict_draws(self, X: Any) -> np.ndarray:
        """Each kept draw of f on the rows of X."""
        return Posterior(self.posterior()).draws(encode(self._grid.columns, X))[0]


def _inverse_gamma(name: str, given: tuple[float, float]) -> tuple[float, float]:
    shape, scale = (arguments.between(name, number, 0, 1e300) for number in given)
    return shape, scale
