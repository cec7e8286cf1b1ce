import numpy as np
import pytest

from plain_forest import raw_scores
from random_forests import edge_rows, random_forest
from workbench.interpret.paths import Paths


@pytest.mark.parametrize("seed", range(20))
def test_rows_reach_the_leaves_of_the_plain_twin_under_every_rule(seed):
    forest = random_forest(seed, n_outputs=1, sum_dtype="float64", divisor=1.0, zero_is_missing=seed % 2)
    X, shapes = edge_rows(forest, 50, seed), forest.shapes
    paths = Paths(shapes, np.ones(forest.n_features, bool), forest.rules)
    reached, total = paths.reached(X), np.full(len(X), forest.base[0])
    for shape, first in zip(forest.tree_shape[0], forest.value_start[0], strict=True):
        nodes = np.arange(*shapes.start[shape : shape + 2])
        leaves = nodes[shapes.feature[nodes] < 0]
        total += forest.values[first + shapes.left[leaves], 0] @ reached[paths.of_node[leaves]]
    np.testing.assert_array_equal(total, raw_scores(forest, X).ravel())
