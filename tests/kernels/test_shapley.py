"""The Shapley kernels against the definition, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest

import plain_shapley
from forest_kernels import isa
from forest_kernels.shapley import MAX_DEPTH
from plain_forest import leaves
from random_forests import edge_rows, random_forest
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


@pytest.mark.parametrize("seed", range(3))
def test_each_draw_has_its_own_values(seed):
    forest = random_forest(seed, counts=True, n_features=3, max_leaves=4, n_draws=4, sum_dtype="float64")
    X, explainer = edge_rows(forest, 5), Explainer(forest)
    for draw, ours in enumerate(explainer.of_draws(X)):
        plain = plain_shapley.contributions(forest, X, draw)
        np.testing.assert_allclose(np.moveaxis(ours, -1, 0), plain[..., :-1], atol=1e-13)
        np.testing.assert_allclose(explainer.base[draw], plain[0, :, -1], atol=1e-13)


@pytest.mark.parametrize("seed", range(6))
def test_background_rows_are_counted_where_they_land(seed):
    forest = random_forest(seed, counts=False, n_features=4, n_trees=3, max_leaves=20)
    shapes, background, X = forest.shapes, edge_rows(forest, 150, 1), edge_rows(forest, 20, 2)
    count, parents = np.zeros(len(shapes.feature)), shapes.parents()
    for shape, reached in zip(forest.tree_shape[0], leaves(forest, background).T, strict=True):
        for node in range(shapes.start[shape + 1] - 1, shapes.start[shape] - 1, -1):
            if shapes.feature[node] < 0:
                count[node] = (reached == shapes.left[node]).sum()
            else:
                count[node] = count[(parents == node) & (np.arange(len(count)) != node)].sum()
    ours = on_every_instruction_set(lambda: explain(forest, X, background=background))
    np.testing.assert_array_equal(ours, explain(with_counts(forest, count), X))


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


def test_depth_has_a_limit():
    values = explain(all_or_nothing(MAX_DEPTH, 4, 0.9999), np.ones((1, 4)))[0, 0]
    np.testing.assert_allclose(values[:-1], (1 - 0.9999**MAX_DEPTH) / 4, rtol=1e-9)
    with pytest.raises(ValueError, match="deeper than 4,000 splits"):
        Explainer(all_or_nothing(MAX_DEPTH + 1, 4, 0.9999))
