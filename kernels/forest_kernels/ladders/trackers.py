"""Pieces of the grow-from-root ladder that track each node's rows: rungs 1, 2, 4, 9, 11 and 12.

A node is a range of `order`. A scan fills in, for some features, the count and residual sum of each bin.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from forest_kernels import isa
from forest_kernels.ladders.readable import Array, kernel, partition
from forest_kernels.library import load_library

COUNT, SUM = 0, 1
AHEAD = 16  # rows


@kernel
def scan_sorted(rows: Array, column: Array, residual: Array, bins: Array) -> None:
    first, total = 0, 0.0
    for k in range(len(rows)):
        total += residual[rows[k]]
        if k + 1 == len(rows) or column[rows[k + 1]] != column[rows[k]]:
            bins[column[rows[k]], COUNT], bins[column[rows[k]], SUM] = k + 1 - first, total
            first, total = k + 1, 0.0


@kernel
def sort_rows(rows: Array, column: Array) -> Array:
    """A merge sort: it compares keys, as a general sort must."""
    source, target, width = rows.copy(), rows.copy(), 1
    while width < len(rows):
        for start in range(0, len(rows), 2 * width):
            middle, end = min(start + width, len(rows)), min(start + 2 * width, len(rows))
            a, b = start, middle
            for k in range(start, end):
                if b == end or (a < middle and column[source[a]] <= column[source[b]]):
                    target[k], a = source[a], a + 1
                else:
                    target[k], b = source[b], b + 1
        source, target, width = target, source, 2 * width
    return source


class SortAtEveryNode:
    """One list of rows, sorted anew for each feature of each node."""

    def __init__(self, chain: Any) -> None:
        self.X, self.residual = chain.X, chain.residual
        self.initial = self.starting_order(chain)
        self.order, self.spare = self.initial.copy(), np.empty(len(chain.X), np.uint32)

    def starting_order(self, chain: Any) -> Array:
        return np.arange(len(chain.X), dtype=np.uint32)

    def reset(self) -> None:
        self.order[:] = self.initial

    def scan(self, start: int, end: int, features: Array, bins: Array) -> None:
        for feature, out in zip(features, bins, strict=True):
            column = self.X[:, feature]
            scan_sorted(sort_rows(self.order[start:end], column), column, self.residual, out)

    def split(self, start: int, end: int, feature: int, cut: int) -> int:
        """Partition a node's rows, and count those on the left."""
        return partition(self.order[start:end], self.X[:, feature], cut, self.spare[start:end])


@kernel
def scan_lists(
    order: Array, start: int, end: int, features: Array, columns: Array, residual: Array, bins: Array
) -> None:
    for k, feature in enumerate(features):
        scan_sorted(order[feature][start:end], columns[feature], residual, bins[k])


@kernel
def partition_lists(order: Array, start: int, end: int, column: Array, cut: int, spare: Array) -> int:
    left = 0
    for feature in range(len(order)):
        left = partition(order[feature][start:end], column, cut, spare)
    return left


class Presorted(SortAtEveryNode):
    """A list of rows for each feature, sorted once. A split partitions every list, which keeps it sorted."""

    scan_kernel: Any = staticmethod(scan_lists)

    def starting_order(self, chain: Any) -> Array:
        if not hasattr(chain, "sorted_rows"):
            chain.sorted_rows = np.argsort(chain.X.T, axis=1, kind="stable").astype(np.uint32)
        return chain.sorted_rows

    def scan(self, start: int, end: int, features: Array, bins: Array) -> None:
        self.scan_kernel(self.order, start, end, features, self.X.T, self.residual, bins)

    def split(self, start: int, end: int, feature: int, cut: int) -> int:
        return partition_lists(self.order, start, end, self.X[:, feature], cut, self.spare[start:end])


@kernel
def gather_then_scan(
    order: Array, start: int, end: int, features: Array, columns: Array, residual: Array, bins: Array
) -> None:
    gathered = np.empty(end - start, np.float32)
    for j, feature in enumerate(features):
        rows, column, first, total = order[feature][start:end], columns[feature], 0, 0.0
        for k in range(len(rows)):
            gathered[k] = residual[rows[k]]
        for k in range(len(rows)):
            total += gathered[k]
            if k + 1 == len(rows) or column[rows[k + 1]] != column[rows[k]]:
                bins[j, column[rows[k]], COUNT], bins[j, column[rows[k]], SUM] = k + 1 - first, total
                first, total = k + 1, 0.0


class Gathered(Presorted):
    """Copies the residuals into sorted order first, so that the scan reads them in sequence."""

    scan_kernel = staticmethod(gather_then_scan)


@kernel
def histograms(rows: Array, features: Array, columns: Array, residual: Array, bins: Array) -> None:
    for j, feature in enumerate(features):
        column, out = columns[feature], bins[j]
        for row in rows:
            at, value = column[row], residual[row]
            out[at, COUNT] += 1
            out[at, SUM] += value


class Histograms(SortAtEveryNode):
    """Adding each row to its bin needs no sorted order, so one list of rows serves every feature."""

    scan_kernel: Any = staticmethod(histograms)

    def scan(self, start: int, end: int, features: Array, bins: Array) -> None:
        self.scan_kernel(self.order[start:end], features, self.X.T, self.residual, bins)


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, every_level, of_data = int32(0), int32(3), int32(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), for_reading, every_level, of_data])

    return types.void(types.uintp), generate


@kernel
def prefetching_histograms(
    rows: Array, features: Array, columns: Array, residual: Array, bins: Array
) -> None:
    for j, feature in enumerate(features):
        column, out, later = columns[feature], bins[j], rows[AHEAD:]
        for k in range(len(rows)):
            if k < len(later):
                prefetch(column.ctypes.data + later[k])  # type: ignore[call-arg]
            at, value = column[rows[k]], residual[rows[k]]
            out[at, COUNT] += 1
            out[at, SUM] += value


class Prefetching(Histograms):
    """Asks for the bin of a later row while it adds this one."""

    scan_kernel = staticmethod(prefetching_histograms)


def bind_partition(library: ctypes.CDLL, isa_name: str) -> Callable[[Array, Array, int, Array], int]:
    """`readable.partition` in vectors. Its arrays must be contiguous: uint32, uint8 and uint32."""
    run, size = library[f"fw_partition_{isa_name}"], ctypes.c_int64
    run.restype = size
    return lambda rows, x, cut, spare: run(rows.ctypes, size(len(rows)), x.ctypes, int(cut), spare.ctypes)


class VectorPartition(Prefetching):
    """Partitions a whole vector of rows in one step, in C: kernels/c/ladders/partition.c."""

    def __init__(self, chain: Any) -> None:
        super().__init__(chain)
        self.partition = bind_partition(load_library("ladders"), isa.current())

    def split(self, start: int, end: int, feature: int, cut: int) -> int:
        return self.partition(self.order[start:end], self.X[:, feature], cut, self.spare[start:end])
