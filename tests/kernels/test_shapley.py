"""The Shapley kernels against the definition, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest

import plain_shapley
from forest_kernels import isa
from forest_kernels.predict import MAX_DEPTH
from random_forests import edge_rows, random_forest, with_slopes
from workbench.forest import ForestBuilder
from workbench.forest.explainer import Explainer


def explain(forest, X, **options):
    return Explainer(forest, **options).contributions(X).reshape(len(X), forest.n_outputs, -1)


def on_every_instruction_set(compute):
    """The result, which must have the same bits on each."""
    results = []
    for name in isa.available():
        with isa.use(name):
            results.append(compute())
        np.testing.assert_array_equal(results[-1], results[0])
    return results[0]


def with_counts(forest, count):
    return replace(forest, shapes=replace(forest.shapes, count=count))


@pytest.mark.parametrize("seed", range(24))
def test_values_are_those_of_the_definition(seed):
    precision = dict.fromkeys(("dtype", "sum_dtype"), "float32") if seed % 3 == 0 else {}
    sizes = {"n_features": 1 + seed % 5, "n_trees": 3, "max_leaves": (2, 8, 20, 40)[seed % 4]}
    forest = random_forest(seed, counts=True, **sizes, **precision)
    if seed % 2:  # some nodes that no training row reached
        count = forest.shapes.count
        forest = with_counts(forest, count * (np.random.default_rng(seed).random(len(count)) < 0.7))
    X = edge_rows(forest, 12, seed)
    ours = on_every_instruction_set(lambda: explain(forest, X))
    assert ours.dtype == forest.values.dtype
    tolerance = 20 * np.finfo(ours.dtype).eps
    np.testing.assert_allclose(ours, plain_shapley.contributions(forest, X), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_leaves_of_several_outputs_that_are_mostly_equal(seed):
    forest = random_forest(
        seed, counts=True, n_features=4, max_leaves=40, n_outputs=3, width=3, sum_dtype="float64"
    )
    forest = replace(forest, values=np.where(forest.values > 1.2, forest.values, [0, 0, 0.5]))
    X = edge_rows(forest, 12)
    np.testing.assert_allclose(explain(forest, X), plain_shapley.contributions(forest, X), atol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_has_the_same_bits_in_any_batch(dtype):
    forest = random_forest(
        3, counts=True, n_features=7, max_leaves=40, n_codes=40, dtype=dtype, sum_dtype=dtype
    )
    X = edge_rows(forest, 300)
    whole = on_every_instruction_set(lambda: explain(forest, X))
    for n_rows in (1, 2, 5, 9, 17, 33, 63, 65, 129):
        part = on_every_instruction_set(lambda n_rows=n_rows: explain(forest, X[-n_rows:]))
        np.testing.assert_array_equal(part, whole[-n_rows:])


@pytest.mark.parametrize("seed", range(6))
def test_each_draw_has_its_own_values_with_its_slopes(seed):
    forest = random_forest(seed, counts=True, n_features=3, max_leaves=4, n_draws=4, sum_dtype="float64")
    forest = with_slopes(forest, seed)
    X, background = edge_rows(forest, 5), edge_rows(forest, 3, 1) if seed % 2 else None
    explainer = Explainer(forest, background)
    for draw, ours in enumerate(explainer.of_draws(X)):
        plain = plain_shapley.contributions(forest, X, draw, background)
        tolerance = 1e-13 * np.abs(plain).max()
        np.testing.assert_allclose(np.moveaxis(ours, -1, 0), plain[..., :-1], atol=tolerance)
        np.testing.assert_allclose(explainer.base[draw], plain[0, :, -1], atol=tolerance)


def lasting_shapes(seed, **options):
    """A posterior whose trees keep their shapes for a few draws, which end anywhere within a vector."""
    forest = random_forest(seed, counts=True, n_trees=5, n_draws=19, width=1, sum_dtype="float64", **options)
    rng = np.random.default_rng(seed)
    since = np.maximum.accumulate(np.arange(19)[:, None] * (rng.random((19, 5)) < 0.2))
    tree_shape = np.take_along_axis(forest.tree_shape, since, axis=0)
    values = rng.normal(size=(forest.shapes.n_leaves[tree_shape].sum(), 1))
    return replace(forest, tree_shape=tree_shape, values=values)


@pytest.mark.parametrize("seed", range(12))
def test_draws_side_by_side_have_the_values_of_the_definition(seed):
    forest = lasting_shapes(seed, n_features=1 + seed % 4, max_leaves=(2, 6, 20)[seed % 3])
    X = edge_rows(forest, 7, seed)
    draws = on_every_instruction_set(lambda: Explainer(forest).of_draws(X))
    for draw in (0, 7, 8, 18):
        plain = plain_shapley.contributions(forest, X, draw)[..., :-1]
        np.testing.assert_allclose(np.moveaxis(draws[draw], -1, 0), plain, atol=1e-13)


@pytest.mark.parametrize("max_leaves", [4, 300])  # few kinds of row, and nearly one for each
def test_draws_side_by_side_have_the_same_bits_in_any_batch(max_leaves):
    forest = lasting_shapes(1, n_features=7, max_leaves=max_leaves, n_codes=40, n_outputs=2, chains=False)
    X = edge_rows(forest, 1030)
    whole = on_every_instruction_set(lambda: Explainer(forest).of_draws(X))
    mean = np.moveaxis(explain(forest.mean(), X)[..., :-1], 0, -1)  # by the kernel for one draw
    np.testing.assert_allclose(whole.mean(axis=0), mean, atol=1e-12)
    for n_rows in (1, 3, 66, 513):
        np.testing.assert_array_equal(Explainer(forest).of_draws(X[-n_rows:]), whole[..., -n_rows:])


@pytest.mark.parametrize("seed", range(16))
def test_interventional_values_are_those_of_the_definition(seed):
    sizes = {"n_features": 1 + seed % 5, "n_trees": 3, "max_leaves": (2, 8, 20, 40)[seed % 4]}
    forest = random_forest(seed, counts=False, **sizes)
    n_rows, n_others = {1: (2, 131), 6: (131, 2), 10: (5, 1)}.get(seed, (5, 7))
    X, background = edge_rows(forest, n_rows, seed), edge_rows(forest, n_others, seed + 99)
    ours = on_every_instruction_set(lambda: explain(forest, X, background=background))
    tolerance = 20 * np.finfo(ours.dtype).eps
    plain = plain_shapley.contributions(forest, X, background=background)
    np.testing.assert_allclose(ours, plain, rtol=tolerance, atol=tolerance)


def test_interventional_values_have_the_same_bits_in_any_batch():
    forest = random_forest(3, n_features=7, max_leaves=300, n_codes=40, chains=False, sum_dtype="float64")
    X, background = edge_rows(forest, 300), edge_rows(forest, 200, 1)
    whole = on_every_instruction_set(lambda: explain(forest, X, background=background))
    for n_rows in (1, 2, 9, 63, 65, 129):
        np.testing.assert_array_equal(explain(forest, X[-n_rows:], background=background), whole[-n_rows:])


def test_every_background_row_can_be_a_group_of_its_own():
    background = np.where(np.arange(128)[:, None] >> np.arange(9) & 1, -1.0, 1.0)
    values = explain(all_or_nothing(9, 9, 0.5), np.ones((1, 9)), background=background)[0, 0]
    np.testing.assert_allclose(values, [127 / 128 / 7] * 7 + [0, 0, 1 / 128])


def all_or_nothing(depth, n_features, share):
    """A chain worth 1 if every feature is positive, with this share of the rows going on at each split."""
    builder = ForestBuilder(n_features)
    node = builder.leaf(1.0, count=share**depth)
    for level in reversed(range(depth)):
        node = builder.split(level % n_features, 0, builder.leaf(0.0, count=share**level * (1 - share)), node)
    builder.add_tree(node)
    return builder.build()


@pytest.mark.parametrize("depth", [13, 24, 25, 80, 81, 400])
@pytest.mark.parametrize("share", [0.25, 0.99])
def test_a_long_path_is_shared_equally_among_features_that_act_alike(depth, share):
    values = explain(all_or_nothing(depth, depth, share), np.ones((1, depth)))[0, 0]
    np.testing.assert_allclose(values[:-1], (1 - share**depth) / depth, rtol=1e-11)
    np.testing.assert_allclose(values[-1], share**depth, rtol=1e-11)


@pytest.mark.parametrize("depth", [65, 400, MAX_DEPTH])
def test_a_long_path_is_shared_equally_among_the_features_that_differ_from_the_background(depth):
    n_features = min(depth, 400)
    background = np.ones((1, n_features))
    background[0, 1:] = -1
    forest = all_or_nothing(depth, n_features, 0.9999)
    values = explain(forest, np.ones((1, n_features)), background=background)[0, 0]
    np.testing.assert_allclose(values, [0, *[1 / (n_features - 1)] * (n_features - 1), 0], rtol=1e-12)


def test_depth_has_a_limit():
    values = explain(all_or_nothing(MAX_DEPTH, 4, 0.9999), np.ones((1, 4)))[0, 0]
    np.testing.assert_allclose(values[:-1], (1 - 0.9999**MAX_DEPTH) / 4, rtol=1e-9)
    with pytest.raises(ValueError, match="deeper than 4,000 splits"):
        Explainer(all_or_nothing(MAX_DEPTH + 1, 4, 0.9999))
