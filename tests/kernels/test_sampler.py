"""The sampler's bookkeeping against a plain walk of the trees that it kept, on each instruction set."""

import os
import signal
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import plain_forest
from forest_kernels import isa
from forest_kernels.sampler import bin_numbers
from workbench.bart.grid import make_grid
from workbench.bart.posterior import Posterior, central_interval
from workbench.bart.sampler import Sampler
from workbench.tables.columns import Column


def untidy(seed, n_rows):
    """Every kind of feature that the kernel has: narrow and wide, numbers and levels, with missing cells."""
    rng = np.random.default_rng(seed)
    levels = (None, None, 5, 100, 300, 400)
    kinds = ("number", "number", "category", "category", "category", "ordered")
    columns = tuple(Column(str(j), kinds[j], n and tuple(range(n))) for j, n in enumerate(levels))
    X = np.column_stack([rng.integers(n, size=n_rows) if n else rng.normal(size=n_rows) for n in levels])
    y = (
        np.sin(3 * X[:, 0])
        + X[:, 1]
        + (X[:, 2:5] % 2).sum(axis=1)
        + X[:, 5] / 200
        + rng.normal(size=n_rows) / 4
    )
    X[:, 1:][rng.random((n_rows, 5)) < 0.1] = np.nan
    return make_grid(columns, X), X, y - y.mean(), rng


def sample(seed, n_rows, weights, from_root):
    grid, X, y, rng = untidy(seed, n_rows)
    sampler = Sampler(
        grid, n_trees=6, sigma_prior=(2, 1), min_leaf=1, local_moves=seed % 3, random_state=seed
    )
    sampler.set_response(y)
    sampler.set_weights(rng.uniform(0.2, 3, n_rows) ** weights if weights else None)
    sampler.step(2 if from_root else 150, from_root=from_root)
    sampler.keep()
    return sampler, X


@pytest.mark.parametrize("from_root", [False, True])
@pytest.mark.parametrize("weights", [0, 1, 12])
@pytest.mark.parametrize(("seed", "n_rows"), list(enumerate([1, 63, 64, 65, 1100])))
def test_every_instruction_set_tracks_the_same_fit_as_a_plain_walk(seed, n_rows, weights, from_root):
    fits = []
    for name in isa.available():
        with isa.use(name):
            sampler, X = sample(seed, n_rows, weights, from_root)
            fits.append(sampler.fitted())
            drawn = Posterior(sampler.posterior()).draws(X)[0, 0]
        assert drawn == pytest.approx(fits[-1], abs=1e-9)
        assert np.array_equal(fits[0], fits[-1])
    assert np.array_equal(plain_forest.raw_scores(sampler.posterior(), X)[:, 0], drawn)


def test_draws_on_and_beside_the_thresholds_equal_a_plain_walk():
    sampler, X = sample(0, 500, 0, from_root=True)
    forest = sampler.posterior()
    cuts = forest.shapes.threshold[forest.shapes.feature == 0]
    edges = np.concatenate(
        [cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9), [np.nan, np.inf, -np.inf, -0.0]]
    )
    rows = np.resize(X, (len(edges), X.shape[1]))
    rows[:, 0] = rows[:, 1] = edges
    assert len(cuts) > 3
    assert np.array_equal(Posterior(forest).draws(rows)[0].T, plain_forest.raw_scores(forest, rows))


@pytest.mark.parametrize("n_cuts", [0, 1, 2, 7, 254, 255, 1000])
def test_bins_count_the_cuts_below(n_cuts):
    cuts = np.arange(n_cuts, dtype=float)
    x = np.concatenate([cuts, cuts + 0.5, [-np.inf, np.inf, -1]])
    assert np.array_equal(bin_numbers(x, cuts).bins[: len(x)], np.searchsorted(cuts, x))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_response_reset_a_thousand_times_larger_is_followed(weighted):
    x = np.arange(400.0)[:, None]
    sampler, steps = Sampler(x, n_trees=10, random_state=0), set()
    sampler.set_weights(1 + x[:, 0] % 3 if weighted else None)
    for size in (1, 1e3, 1e6, 1e9):
        y = size * np.sign(x[:, 0] - 199.5)
        sampler.scale, sampler.sigma = size, size / 20
        sampler.set_response(y)
        sampler.step(600)
        steps.add(sampler._chain.state.residual_step)
        assert np.median(np.abs(sampler.fitted() - y)) < size / 20
    assert len(steps - {0}) == 4


def test_a_response_that_jumps_under_a_small_sigma_is_not_clipped():
    sampler = Sampler(np.zeros((100, 1)), n_trees=1, scale=1e12, sigma=1e-3, random_state=0)
    for level in (1.0, 1e3, 1e9, -1.0):
        sampler.set_response(np.full(100, level))
        sampler.step()
        assert sampler.fitted() == pytest.approx(level, abs=1e-3)


def test_a_tree_of_three_hundred_leaves_is_sampled_and_kept():
    X = np.indices((20, 20)).reshape(2, -1).T.repeat(5, axis=0).astype(float)
    y = np.random.default_rng(0).normal(size=400).repeat(5)
    sampler = Sampler(X, n_trees=1, sigma=0.01, beta=0.1, random_state=0)
    sampler.set_response(y)
    sampler.step(from_root=True)
    sampler.step(300)
    sampler.keep()
    assert sampler.posterior().shapes.n_leaves[0] > 300
    assert sampler.predict_draws(X)[0] == pytest.approx(sampler.fitted(), abs=1e-9)
    assert np.median(np.abs(sampler.fitted() - y)) < 0.01


def test_packed_histograms_are_right_past_the_rows_that_one_word_counts():
    x = (np.arange(1_200_000) >= 1_000_000) * 1.0
    sampler = Sampler(x[:, None], n_trees=1, random_state=0)
    sampler.set_response(1 - 3 * x)
    sampler.step(from_root=True)
    assert sampler._chain.state.residual_step > 0
    assert np.abs(sampler.fitted() - (1 - 3 * x)).max() < 0.02


def test_trees_grown_from_samples_of_the_rows_keep_min_leaf_and_find_a_rare_group():
    grid, X, _, rng = untidy(0, 40_000)
    is_rare = X[:, 0] > 3
    y = (X[:, 0] > 0) + 20.0 * is_rare
    sampler = Sampler(grid, n_trees=80, sigma=0.5, scale=3, max_features=6, random_state=0)
    sampler.set_response(y + rng.normal(size=len(y)) / 2)
    sampler.step(12, from_root=True)
    sampler.keep()
    assert sampler.posterior().shapes.count.min() >= 5
    assert sampler.predict_draws(X[::97])[0] == pytest.approx(sampler.fitted()[::97], abs=1e-9)
    assert sampler.fitted()[is_rare].mean() > 15
    assert np.median(np.abs(sampler.fitted() - y)) < 0.1


def test_a_regrown_tree_inherits_the_columns_that_it_used():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 200)) * 1.0
    sampler = Sampler(X, n_trees=1, sigma=0.1, beta=0.5, draw_features="inherit", random_state=0)
    sampler.set_response(X[:, :3].sum(axis=1))
    sampler.step(150, from_root=True)
    assert np.abs(sampler.fitted() - sampler.response).max() < 0.1


def test_the_scatter_of_regrowing_is_left_out_of_the_noise():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 6))
    sampler = Sampler(X, n_trees=20, sigma_prior=(2, 0.01), max_features=2, random_state=0)
    sampler.set_response(np.sin(9 * X).sum(axis=1) + rng.normal(size=5000) / 10)
    sampler.step(10, from_root=True)
    assert 0.7 * sampler.sigma < sampler.noise < 0.9 * sampler.sigma
    sampler.step()
    assert sampler.noise == sampler.sigma


def test_trees_that_rest_still_count_toward_the_scale():
    x = np.arange(4000.0)[:, None]
    sampler = Sampler(x, n_trees=40, sigma=0.1, scale_prior=(1, 0.25), local_moves=2, random_state=0)
    sampler.set_response(np.sin(x[:, 0] / 300))
    sampler.step(200)
    sampler.reshape_every = 10**6  # no tree's turn comes soon
    scale, fitted = sampler.scale, sampler.fitted()
    sampler.step(5)
    assert np.array_equal(sampler.fitted(), fitted)
    assert sampler.scale == pytest.approx(scale, rel=0.3)


def test_move_counts_add_up_to_the_updates_and_to_the_splits():
    sampler, _ = sample(0, 500, 0, from_root=False)
    counts = sampler._chain.move_counts()
    assert list(counts) == ["grow", "prune", "change", "shift"]
    assert sum(proposed for proposed, _ in counts.values()) == 6 * 150
    assert all(0 < accepted < proposed for proposed, accepted in counts.values())
    assert counts["grow"][1] - counts["prune"][1] == sampler._chain.count_splits().sum()


def test_trees_take_turns_to_be_reshaped():
    sampler = Sampler(untidy(0, 100)[0], n_trees=7, local_moves=2, random_state=0)
    sampler.reshape_every = 5
    sampler.step(10)
    assert sum(proposed for proposed, _ in sampler.moves().values()) == 7 * 2 * 3
    assert len(kept_forest(sampler, 50).shapes) <= 7 * 11


def kept_forest(sampler, n_draws):
    for _ in range(n_draws):
        sampler.step()
        sampler.keep()
    return sampler.posterior()


def test_the_order_of_the_rows_does_not_change_the_draws():
    grid, _, y, rng = untidy(0, 3000)
    forests = []
    for rows in (np.arange(3000), rng.permutation(3000)):
        sampler = Sampler(grid.take(rows), n_trees=8, sigma=0.5, random_state=0)
        sampler.set_response(y[rows])
        forests.append(kept_forest(sampler, 140))
    assert np.array_equal(forests[0].values, forests[1].values)


@pytest.mark.parametrize("decades", [0, 3, 30])
def test_threads_that_share_one_chain_change_nothing(decades):
    n_rows = 200_001 if decades < 30 else 100_001
    grid, X, y, rng = untidy(0, n_rows)
    weights = 10 ** rng.uniform(-decades, 0, n_rows) if decades else None
    fits = []
    for n_threads in (1, 3):
        sampler = Sampler(grid, n_trees=3, sigma_prior=(2, 1), sigma=0.1, max_depth=5, random_state=0)
        sampler.set_threads(n_threads)
        sampler.set_response(y)
        sampler.set_weights(weights)
        sampler.step(from_root=True)
        sampler.step(18)
        sampler.keep()
        fits.append(sampler.fitted())
    assert np.array_equal(*fits)
    assert sampler.predict_draws(X[::97])[0] == pytest.approx(fits[0][::97], abs=1e-9)


def test_a_step_that_keeps_its_sweeps_equals_single_steps():
    grid, X, y, _ = untidy(0, 300)
    together, apart = (Sampler(grid, n_trees=5, n_warm=2, n_polish=1, random_state=0) for _ in range(2))
    for sampler in (together, apart):
        sampler.set_response(y)
    together.step(9, keep=True)
    for _ in range(9):
        apart.step()
        apart.keep()
    assert together.predict_draws(X).shape == (9, 300)
    assert np.array_equal(together.predict_draws(X), apart.predict_draws(X))


def test_weights_that_change_before_every_sweep_stay_in_fixed_point_and_are_followed():
    # Two groups and one tree, so each sweep's leaves are two weighted means, drawn with next to no noise.
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=2000)
    sampler = Sampler(group[:, None] * 1.0, n_trees=1, sigma=0.01, random_state=0)
    for sweep in range(40):
        weights = 10 ** rng.uniform(-3, 0, 2000) if sweep % 5 else np.ones(2000)
        y = group + rng.normal(size=2000)
        sampler.set_weights(weights if sweep % 5 else None)
        sampler.set_response(y)
        sampler.step(from_root=sweep % 7 == 0)
        means = np.bincount(group, weights * y) / np.bincount(group, weights)
        assert sampler._chain.state.residual_step > 0
        assert sampler.fitted() == pytest.approx(means[group], abs=4e-3)


@pytest.mark.parametrize("n_rows", [1, 3, 4, 65, 300, 1030])
def test_every_draw_equals_a_plain_walk_of_its_trees(n_rows):
    sampler, _ = sample(1, 400, 0, from_root=False)
    forest = kept_forest(sampler, 18)
    rows = untidy(2, n_rows)[1]
    rows[::7, 2:5] = [-1, 1e9, 310]  # codes that no set lists
    if n_rows % 2:  # a file may number a shape's leaves in any order
        shapes = forest.shapes
        last = np.repeat(shapes.n_leaves, np.diff(shapes.start)) - 1
        left = np.where(shapes.feature < 0, last - shapes.left, shapes.left).astype(np.int32)
        forest = replace(forest, shapes=replace(shapes, left=left))
    some = slice(None, None, 1 + n_rows // 40)
    expected = [
        plain_forest.raw_scores(replace(forest, tree_shape=shapes[None], values=values), rows[some])[:, 0]
        for shapes, values in zip(
            forest.tree_shape, np.split(forest.values, forest.value_start[1:, 0]), strict=True
        )
    ]
    for name in isa.available():
        with isa.use(name):
            assert np.array_equal(Posterior(forest).draws(rows, 1)[0][:, some], expected)


@pytest.mark.parametrize("n_draws", [1, 2, 3, 41, 500])
@pytest.mark.parametrize("level", [0.001, 0.5, 0.95, 0.9999])
def test_an_interval_equals_the_quantiles(n_draws, level):
    rng = np.random.default_rng(n_draws)
    noise = rng.normal(size=(n_draws, 5))
    draws = np.stack([noise, noise.round(), noise.cumsum(axis=0), np.sort(noise, axis=0), 0 * noise], axis=1)
    draws[0, 0, 0] = np.nan
    expected = np.moveaxis(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0), 0, -1)
    for name in isa.available():
        with isa.use(name):
            assert central_interval(draws, level) == pytest.approx(expected, rel=1e-12, nan_ok=True)


def helped_sampler():
    x = np.arange(100_000.0)[:, None]
    sampler = Sampler(x, n_trees=2, random_state=0)
    sampler.set_threads(2)
    sampler.set_response(x[:, 0] > 30_000)
    sampler.step()
    return sampler


def test_each_chain_has_threads_of_its_own_which_end_with_it():
    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    before = threads()
    samplers = [helped_sampler() for _ in range(3)]
    assert len(threads() - before) == 3
    samplers.clear()
    deadline = time.monotonic() + 30  # the system lists a thread for a moment after it is joined
    while threads() - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not threads() - before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_chain_goes_on_in_a_forked_process_without_its_threads():
    sampler, twin = helped_sampler(), helped_sampler()
    twin.step(5)
    if not (child := os.fork()):
        is_equal = False
        try:
            signal.alarm(60)
            sampler.step(5)
            fit = sampler.fitted()
            del sampler
            is_equal = np.array_equal(fit, twin.fitted())
        finally:
            os._exit(not is_equal)
    assert os.waitpid(child, 0)[1] == 0


def test_stepping_the_feature_weights_by_hand_is_the_sparse_prior():
    X = np.random.default_rng(0).random((200, 6))
    by_hand, sparse, plain = (Sampler(X, n_trees=10, sparse_from=n, random_state=0) for n in (None, 0, None))
    for sampler in (by_hand, sparse, plain):
        sampler.set_response(3 * X[:, 0])
    for _ in range(20):
        by_hand.step()
        by_hand.step_feature_weights()
    sparse.step(20)
    plain.step(20)
    np.testing.assert_array_equal(by_hand.fitted(), sparse.fitted())
    assert not np.array_equal(by_hand.fitted(), plain.fitted())
