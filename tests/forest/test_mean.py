from dataclasses import replace

import numpy as np
import pytest

from plain_forest import raw_scores
from random_forests import edge_rows, random_forest


@pytest.mark.parametrize("seed", range(15))
def test_mean_scores_are_the_mean_of_the_draws(seed):
    forest = random_forest(seed, n_draws=6, sum_dtype="float64")
    X = edge_rows(forest, 20, seed)
    expected = np.mean([raw_scores(forest, X, draw) for draw in range(6)], axis=0)
    assert forest.mean().check().n_draws == 1
    np.testing.assert_allclose(raw_scores(forest.mean(), X), expected, atol=1e-13)


def test_equal_shapes_are_merged_though_stored_twice():
    forest = random_forest(1, n_draws=20, n_trees=3, n_outputs=1, max_leaves=40, n_codes=40)
    n = len(forest.shapes)
    copies = forest.tree_shape + n * (np.arange(20, dtype=np.int32)[:, None] % 2)
    doubled = replace(forest, shapes=forest.shapes.take(np.tile(np.arange(n), 2)), tree_shape=copies)
    assert doubled.check().mean().n_trees == n
    np.testing.assert_array_equal(doubled.mean().values, forest.mean().values)


def test_shapes_that_differ_only_in_a_category_set_stay_apart():
    forest = random_forest(2, n_draws=2, n_trees=1, n_features=1, max_leaves=40, n_codes=40)
    shapes = forest.shapes.take(np.array([0, 0]))
    shapes.set_words[-1] ^= 1
    values = np.ones((shapes.n_leaves.sum(), forest.values.shape[1]), forest.values.dtype)
    pair = replace(forest, shapes=shapes, tree_shape=np.array([[0], [1]], np.int32), values=values)
    assert pair.check().mean().n_trees == 2


def test_each_tree_of_the_mean_keeps_its_own_counts():
    forest = random_forest(2, n_draws=3, n_trees=1, n_outputs=1, counts=True)
    shapes = forest.shapes.take(np.array([0, 0, 0]))
    counts = shapes.count.reshape(3, -1)
    counts[0] += 1
    values = np.full((shapes.n_leaves.sum(), 1), 3, forest.values.dtype)
    mean = replace(forest, shapes=shapes, tree_shape=np.int32([[0], [1], [2]]), values=values).check().mean()
    np.testing.assert_array_equal(mean.shapes.count.reshape(2, -1), counts[:2])
    assert mean.values[mean.value_start[0], 0].tolist() == [1, 2]


def test_one_draw_keeps_its_trees_and_their_order():
    forest = random_forest(0)
    assert forest.mean() is forest
