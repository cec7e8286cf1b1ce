"""Kept draws as a Forest, and that Forest's draws on new rows, in bounded memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forest_kernels.cores import count_threads
from forest_kernels.draws import TILE, DrawKernel, add_lines, order_statistics
from forest_kernels.sampler import Draws
from workbench.bart.grid import Grid
from workbench.forest import Forest, Linear, Shapes
from workbench.forest.blocks import blocks_of, map_blocks
from workbench.forest.shapes import CATEGORICAL, MISSING_LEFT, climb, slices, starts


class Record(NamedTuple):
    """What one chain has kept."""

    trees: Draws
    linear: Linear | None


def assemble(grid: Grid, outputs: Sequence[Sequence[Record]]) -> Forest:
    """Join the draws of each output's chains, chain after chain."""
    parts = [record.trees for chains in outputs for record in chains]
    shapes = _shapes(grid, parts)
    first_shapes = starts([len(part.shape_sizes) for part in parts]).tolist()
    tree_shape = np.concatenate([part.tree_shape + first_shapes[i] for i, part in enumerate(parts)])
    values = np.concatenate([part.values for part in parts])
    n_trees = tree_shape.shape[1]
    if len(outputs) > 1:  # bring each draw's outputs together
        order = np.arange(tree_shape.size).reshape(len(outputs), -1, n_trees).swapaxes(0, 1)
        values = values[slices(starts(shapes.n_leaves[tree_shape.ravel()]), order.ravel())[1]]
        tree_shape = tree_shape.ravel()[order].reshape(len(order), -1)
    tree_output = np.repeat(np.arange(len(outputs), dtype=np.int32), n_trees)
    if linear := outputs[0][0].linear:
        slopes = [np.concatenate([part.linear.slopes for part in own if part.linear]) for own in outputs]
        linear = replace(linear, slopes=np.concatenate(slopes, axis=1))
    trees = shapes, tree_shape, tree_output, values[:, None]
    return Forest(*trees, np.zeros(len(outputs)), grid.columns, source="BART", linear=linear)


def _shapes(grid: Grid, parts: Sequence[Draws]) -> Shapes:
    def joined(field: str) -> np.ndarray:
        return np.concatenate([part.nodes[field] for part in parts])

    feature, n_set_words = joined("feature"), joined("n_set_words")
    # After its cuts a number has infinity, which parts missing from observed. Sets and leaves have 0.
    ends = [0 if own.is_category else np.inf for own in grid.features]
    cuts = [*map(np.append, grid.cuts, ends), np.zeros(1)]
    first_cut = starts([len(own) for own in cuts])[:-1]
    return Shapes(
        start=starts(np.concatenate([part.shape_sizes for part in parts])),
        feature=feature,
        threshold=np.concatenate(cuts).take(first_cut.take(feature) + joined("cut")),
        left=joined("left"),
        right=joined("right"),
        flags=np.uint8(MISSING_LEFT) * (joined("missing_left") > 0)
        | np.uint8(CATEGORICAL) * (n_set_words > 0),
        set_start=starts(n_set_words),
        set_words=np.concatenate([part.set_words for part in parts]),
        count=joined("count"),
    )


class Posterior:
    """Predicts from a forest with a draw axis. Rows are given encoded, and results come before the link."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest

    def __reduce__(self) -> tuple[type, tuple[Forest]]:
        return Posterior, (self.forest,)

    @cached_property
    def _kernels(self) -> list[DrawKernel]:
        forest = self.forest
        kernels = []
        for output in range(forest.n_outputs):
            own = forest.tree_output == output
            shapes, tree_shape = forest.shapes, forest.tree_shape[:, own]
            is_used = np.bincount(tree_shape.ravel(), minlength=len(shapes)) > 0
            if not is_used.all():
                shapes = shapes.take(np.flatnonzero(is_used))
                tree_shape = (np.cumsum(is_used) - 1)[tree_shape]
            leaves = {"value_start": forest.value_start[:, own], "values": forest.values}
            kernels.append(DrawKernel(**routing(shapes), tree_shape=tree_shape, **leaves))
        return kernels

    def draws(self, matrix: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """(outputs, draws, rows)."""
        out = np.empty((self.forest.n_outputs, self.forest.n_draws, len(matrix)))

        def fill(rows: slice) -> None:
            for kernel, base, own in zip(self._kernels, self.forest.base, out, strict=True):
                kernel.predict(matrix[rows], base, own[:, rows])
            if linear := self.forest.linear:
                design = linear.design(matrix[rows])
                for output, own in enumerate(out):
                    add_lines(linear.slopes[:, output], design, own[:, rows])

        # A tile's set-up costs as much as a hundred rows, so tiles are as large as the threads allow.
        n_threads = min(count_threads(n_jobs), -(-len(matrix) // 128))
        size = max(min(TILE, -(-len(matrix) // max(n_threads, 1))), 1)
        assert self._kernels  # made once, not on each thread
        list(map_blocks(fill, blocks_of(len(matrix), size), n_threads))
        return out


def routing(shapes: Shapes) -> dict[str, np.ndarray]:
    """The kernel's arrays of tests and splits."""
    nodes = np.flatnonzero(shapes.feature >= 0)
    root = np.repeat(shapes.start[:-1], shapes.n_leaves - 1)
    down_left = np.arange(len(shapes.feature))
    down_left[nodes] = root + shapes.left[nodes]
    leftmost = shapes.left[climb(down_left)[0]]
    tests, test_of = distinct_tests(shapes, nodes)
    set_start, words = slices(shapes.set_start, tests)
    return {name: getattr(shapes, name)[tests] for name in ("feature", "threshold", "flags")} | {
        "set_start": set_start,
        "set_words": shapes.set_words[words],
        "split_start": starts(shapes.n_leaves - 1),
        "splits": np.column_stack([test_of, leftmost[nodes], leftmost[root + shapes.right[nodes]]]),
        "first_leaf": leftmost[shapes.start[:-1]],
    }


def distinct_tests(shapes: Shapes, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One node for each distinct test, in runs of one feature, and the number of each node's test."""
    widths = np.diff(shapes.set_start)[nodes]
    tests, test_of = np.empty(0, np.int64), np.empty(len(nodes), np.int64)
    for width in np.unique(widths):
        chosen = np.flatnonzero(widths == width)
        own = nodes[chosen]
        sets = shapes.set_words[shapes.set_start[own] + np.arange(width)[:, None]]
        bits = shapes.threshold[own].astype(np.float64).view(np.uint64)
        keys = [shapes.feature[own], shapes.flags[own], bits, *sets]
        # Sorting by feature and hash is far quicker than by each key. A collision only repeats a test.
        mixed = np.zeros(len(own), np.uint64)
        for key in keys:
            mixed = (mixed ^ mixed >> 32 ^ key.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        order = np.argsort(keys[0].astype(np.uint64) << 32 | mixed >> 32)
        is_new = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
        test_of[chosen[order]] = len(tests) + np.cumsum(is_new) - 1
        tests = np.append(tests, own[order[is_new]])
    return tests, test_of


def central_interval(draws: np.ndarray, level: float) -> np.ndarray:
    """The equal-tailed interval along the first axis, as a last axis of length 2."""
    ranks, fractions = np.divmod(np.array([1 - level, 1 + level]) / 2 * (len(draws) - 1), 1)
    ends = order_statistics(draws.reshape(len(draws), -1), ranks).reshape(*draws.shape[1:], 2, 2)
    below, above = ends[..., 0], np.where(fractions > 0, ends[..., 1], ends[..., 0])
    return np.asarray(below + (above - below) * fractions)
