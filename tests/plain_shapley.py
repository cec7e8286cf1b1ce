"""Shapley values by their definition, one subset of the features at a time: the twin of the kernel."""

import itertools
import math

import numpy as np

from plain_forest import goes_left, read_rows


def expected_scores(forest, rows, known, draw=0):
    """(rows, outputs): follow a row at splits on the `known` features, and the counts at the others."""
    shapes, width = forest.shapes, forest.values.shape[1]

    def below(root, node, leaves):
        feature = shapes.feature[node]
        if feature < 0:
            return leaves[shapes.left[node]]
        left, right = root + shapes.left[node], root + shapes.right[node]
        total = shapes.count[left] + shapes.count[right]
        share = shapes.count[left] / total if total else 0.5
        if feature in known:
            share = np.array([[goes_left(forest, node, x)] for x in rows[:, feature]], float)
        return share * below(root, left, leaves) + (1 - share) * below(root, right, leaves)

    scores = np.tile(forest.base.astype(float), (len(rows), 1))
    trees = zip(forest.tree_shape[draw], forest.value_start[draw], forest.tree_output, strict=True)
    for shape, first_leaf, output in trees:
        root = shapes.start[shape]
        scores[:, output : output + width] += below(root, root, forest.values[first_leaf:].astype(float))
    return scores / forest.divisor


def contributions(forest, X, draw=0):
    """(rows, outputs, features + 1), with the base last."""
    rows, n = read_rows(forest, X), forest.n_features
    subsets = [frozenset(s) for size in range(n + 1) for s in itertools.combinations(range(n), size)]
    worth = {known: expected_scores(forest, rows, known, draw) for known in subsets}
    values = [
        sum((worth[s | {j}] - worth[s]) / (n * math.comb(n - 1, len(s))) for s in subsets if j not in s)
        for j in range(n)
    ]
    return np.stack([*values, worth[frozenset()]], axis=-1)
