"""Which rows meet the conditions on the way to each node, counting only the splits on some features.

A posterior repeats the same conditions many times, so each distinct run of them is tested once, on 64 rows
at a time.
"""

from itertools import pairwise

import numpy as np

from workbench.bart.posterior import distinct_tests
from workbench.forest import InputRules, Shapes
from workbench.forest.routing import apply_rules, goes_left
from workbench.forest.shapes import CATEGORICAL

_BLOCK_WORDS = 4_000_000
_SPLITS_AT_ONCE = 512


class Paths:
    """`of_node` numbers each node's path. Path 0 has no condition, and each other adds one to an earlier."""

    def __init__(self, shapes: Shapes, is_tested: np.ndarray, rules: InputRules | None = None) -> None:
        self._rules = rules or InputRules()
        self._shapes, self.of_node = shapes, np.zeros(len(shapes.feature), np.int64)
        nodes = np.flatnonzero((shapes.feature >= 0) & is_tested[shapes.feature])
        split_of = np.full(len(shapes.feature), -1)
        self._splits, split_of[nodes] = distinct_tests(shapes, nodes)
        self._levels: list[tuple[np.ndarray, np.ndarray]] = []  # earlier paths, and the sides that they gain
        self.count, n_sides = 1, 2 * len(self._splits)

        roots = reached = shapes.start[:-1]
        while (is_split := shapes.feature[reached] >= 0).any():
            parents, roots = np.tile(reached[is_split], 2), np.tile(roots[is_split], 2)
            is_right = np.arange(len(parents)) >= len(parents) // 2
            reached = roots + np.where(is_right, shapes.right[parents], shapes.left[parents])
            self.of_node[reached] = self.of_node[parents]
            gains = split_of[parents] >= 0
            keys = self.of_node[parents] * n_sides + split_of[parents] + is_right * len(self._splits)
            distinct, numbers = np.unique(keys[gains], return_inverse=True)
            self.of_node[reached[gains]] = self.count + numbers
            self._levels.append(np.divmod(distinct, max(n_sides, 1)))
            self.count += len(distinct)

    def reached(self, matrix: np.ndarray) -> np.ndarray:
        """bool (paths, rows)."""
        return np.unpackbits(self._bits(matrix).view(np.uint8), axis=1, count=len(matrix)).view(bool)

    def shares(self, matrix: np.ndarray) -> np.ndarray:
        """(paths,): the share of the rows that meet each."""
        step = 64 * int(np.clip(_BLOCK_WORDS // self.count, 1, 64))
        counts = np.zeros(self.count)
        for first in range(0, len(matrix), step):
            counts += np.bitwise_count(self._bits(matrix[first : first + step])).sum(axis=1, dtype=np.uint16)
        return counts / len(matrix)

    def _bits(self, matrix: np.ndarray) -> np.ndarray:
        every = _packed(np.ones((1, len(matrix)), bool))
        left = np.empty((len(self._splits), every.shape[1]), np.uint64)
        features = self._shapes.feature[self._splits]
        edges = np.union1d(np.flatnonzero(np.diff(features)) + 1, np.arange(0, len(left), _SPLITS_AT_ONCE))
        for start, end in pairwise([*edges, len(left)]):
            left[start:end] = _packed(self._go_left(self._splits[start:end], matrix[:, features[start]]))
        sides = np.concatenate([left, ~left])
        bits, done = np.empty((self.count, every.shape[1]), np.uint64), 1
        bits[0] = every
        for earlier, side in self._levels:
            np.bitwise_and(bits.take(earlier, 0), sides.take(side, 0), out=bits[done : done + len(side)])
            done += len(side)
        return bits

    def _go_left(self, nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """bool (nodes, cells), for nodes that split on one feature."""
        x = apply_rules(self._rules, cells)
        if not (self._shapes.flags[nodes] & CATEGORICAL).any():
            return goes_left(self._shapes, self._rules, nodes[:, None], x)
        codes, rows = np.unique(x, return_inverse=True)  # a set is slow to look in, and codes are few
        return goes_left(self._shapes, self._rules, nodes[:, None], codes).take(rows, axis=1)


def _packed(marks: np.ndarray) -> np.ndarray:
    packed = np.zeros((len(marks), -(-marks.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-marks.shape[1] // 8)] = np.packbits(marks, axis=1)
    return packed.view(np.uint64)
