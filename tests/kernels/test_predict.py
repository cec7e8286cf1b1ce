"""Every kernel, comparison and instruction set against the plain twin."""

import ctypes
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from forest_kernels import isa
from plain_forest import raw_scores
from random_forests import edge_rows, random_forest
from workbench import ForestBuilder
from workbench.forest import InputRules
from workbench.forest.routing import round_down
from workbench.forest.shapes import starts
from workbench.forest.statistics import ABOVE, ABOVE_OR_MISSING, ANY_OTHER, EQUAL, HASH, Statistics

KERNELS = [("auto", "auto"), ("sweep", "auto"), ("walk", "float"), ("walk", "quantized"), ("walk", "flint")]


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.reshape(expected.shape), expected)


def check_every_path(forest, X, sizes=(), copies=1):
    """Returns the kernels that ran on each instruction set."""
    X, expected = np.tile(X, (copies, 1)), np.tile(raw_scores(forest, X), (copies, 1))
    ran = {name: set() for name in isa.available()}
    for name in isa.available():
        for kernel, thresholds in KERNELS:
            if kernel == "sweep" and forest.shapes.n_leaves.max() > 256:
                continue
            with isa.use(name):
                predictor = forest.compile(kernel=kernel, thresholds=thresholds, n_jobs=1)
            assert predictor.plan.isa == name
            for size in (len(X), *sizes):
                assert_same_bits(predictor.predict_raw(X[-size:]), expected[-size:])
                ran[name].add(predictor.plan.kernel_for(size))
    return ran


@pytest.mark.parametrize("seed", range(40))
def test_random_forests_on_their_edges(seed):
    forest = random_forest(seed)
    check_every_path(forest, edge_rows(forest, 150, seed, ["float32", "float64"][seed % 2]), sizes=(1, 9))


@pytest.mark.parametrize("sum_dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("max_leaves", "n_features", "n_outputs", "row_sweep"),
    [(3, 2, 1, True), (30, 25, 3, True), (16, 60, 1, True), (8, 100, 1, True), (256, 90, 2, False)],
)
def test_many_trees_on_several_tiles(sum_dtype, max_leaves, n_features, n_outputs, row_sweep):
    sizes = {"max_leaves": max_leaves, "n_features": n_features, "n_outputs": n_outputs, "width": 1}
    forest = random_forest(1, n_trees=135, n_codes=0, zero_is_missing=False, sum_dtype=sum_dtype, **sizes)
    X = edge_rows(forest, 70)
    X[-1] = np.nan_to_num(X[-1], posinf=np.inf, neginf=-np.inf)  # with no NaN, it takes another loop
    ran = check_every_path(forest, X, sizes=(1, 3, 67), copies=17)
    # No option forces the row sweep, so a change in the choice of kernels could leave it untested.
    assert all("row sweep" in ran[name] for name in ran if row_sweep and name != "portable")


@pytest.mark.parametrize("n_features", [5, 70])
@pytest.mark.parametrize("depth", [0, 1, 5, 8, 9])
def test_a_row_through_shallow_trees_of_every_depth(depth, n_features):
    """To depth 8 the row sweep fills them out, beside trees that stop sooner and in a last, part group."""
    builder, rng = ForestBuilder(n_features), np.random.default_rng(depth)

    def grow(levels, chance):
        if not levels or rng.random() > chance:
            return builder.leaf(rng.normal())
        children = [grow(levels - 1, chance), grow(levels - 1, chance * 0.8)][:: rng.choice([1, -1])]
        test = int(rng.integers(n_features)), rng.integers(-9, 9) / 4
        return builder.split(*test, *children, missing=["left", "right"][rng.integers(2)])

    for tree in range(300):
        builder.add_tree(grow(depth if tree % 3 else rng.integers(depth + 1), 1))
    X = rng.integers(-10, 10, (40, n_features)) / 4
    X[::2][rng.random((20, n_features)) < 0.3] = np.nan
    ran = check_every_path(builder.build(), X, sizes=range(1, 9))
    assert all("row sweep" in ran[name] for name in ran if 0 < depth < 9 and name != "portable")


@pytest.mark.parametrize("seed", range(4))
def test_target_statistics_against_their_definition(seed):
    rng, plain = np.random.default_rng(seed), random_forest(seed, n_features=7, n_codes=0)
    plain = replace(plain, rules=InputRules(dtype="float32"), shapes=float32_splits(plain.shapes))
    X = np.column_stack([rng.choice([0, 7, 2**31, 2**32 - 1], 600), edge_rows(plain, 600, seed)[:, :2]])
    X[:, 2] = rng.integers(3, size=600)
    parts = [[(0, HASH, 0)], [(0, HASH, 0), (1, ABOVE, 0.5), (1, ABOVE_OR_MISSING, -1), (2, EQUAL, 1)]]
    keys, values, found = [], [], []
    for table in parts:
        of_rows = [plain_key(row, table) for row in X.tolist()]
        keys.append([*sorted(set(of_rows))[::2], ANY_OTHER])
        values.append(rng.normal(size=(len(keys[-1]), 2)).astype(np.float32))
        found.append(values[-1][[keys[-1].index(key) if key in keys[-1] else -1 for key in of_rows]])
    feature, test, value = np.concatenate(parts).T
    part_arrays = np.int64([0, 1, 5]), np.int32(feature), np.uint8(test), value
    key_arrays = starts([len(listed) for listed in keys]), np.array(keys[0] + keys[1], np.uint64)
    tables = Statistics(*part_arrays, *key_arrays, np.int32([2, 2]), np.concatenate(values, axis=None))
    forest, expected = (
        replace(plain, columns=plain.columns[:3], statistics=tables),
        plain.predict_raw(np.c_[X, *found]),
    )
    for kernel, size in product(("auto", "walk"), (1, 9, 600)):
        assert_same_bits(forest.compile(kernel=kernel).predict_raw(X[:size]), expected[:size])


def float32_splits(shapes):
    return replace(shapes, threshold=round_down(shapes.threshold, np.float32).astype(np.float64))


def plain_key(row, parts):
    key, factor = 0, 0x4906BA494954CB65
    for feature, test, value in parts:
        x = row[feature]
        part = int(x) - 2**32 * (x >= 2**31) if test == HASH else x == value
        if test in (ABOVE, ABOVE_OR_MISSING):
            part = test == ABOVE_OR_MISSING if x != x else ctypes.c_float(x).value > value
        key = factor * (key + factor * part) % 2**64
    return key


def stumps(thresholds, **options):
    """Any wrong turn changes the sum."""
    builder, rng = ForestBuilder(1, **options), np.random.default_rng(0)
    for i, threshold in enumerate(thresholds):
        leaves = builder.leaf(0), builder.leaf(1 + rng.random())
        builder.add_tree(builder.split(0, threshold, *leaves, missing=["left", "right"][i % 2]))
    return builder.build()


@pytest.mark.parametrize("n_tests", [1, 12, 13, 15, 16, 31, 32, 64, 128, 255, 256, 511, 1530, 1531])
def test_every_rank_among_a_number_of_thresholds(n_tests):
    rng = np.random.default_rng(n_tests)
    # Neighbours whose keys first differ in any one of their bytes.
    bits = np.float64(1.3).view(np.int64) + (rng.integers(-99, 99, 4000) << rng.integers(0, 52, 4000))
    edges = rng.permutation(np.unique(np.r_[bits.view(np.float64), -bits.view(np.float64), 0]))[:n_tests]
    forest = stumps(edges)
    for dtype in (np.float32, np.float64):
        on = edges.astype(dtype)
        x = np.r_[on, np.nextafter(on, dtype(np.inf)), dtype([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0])]
        goes_right = np.where(np.isnan(x)[:, None], np.arange(n_tests) % 2, x[:, None] > edges)
        expected = np.cumsum(goes_right * forest.values.reshape(-1, 2).max(axis=1), axis=1)[:, -1]
        for name in isa.available():
            with isa.use(name):
                assert_same_bits(forest.compile(kernel="sweep").predict_raw(x[:, None]), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n_features", [1, 2, 3, 4, 5, 9, 15, 16, 17, 18, 35, 200])
def test_rows_of_any_width_in_any_order(n_features, dtype):
    forest = random_forest(n_features, n_features=n_features, n_trees=12, max_leaves=8)
    X = edge_rows(forest, 70, dtype=dtype)
    expected, spread = raw_scores(forest, X), X[::-1].repeat(2, axis=1)[::-1, ::2]
    for name, kernel in product(isa.available(), ("sweep", "walk")):
        with isa.use(name):
            predictor = forest.compile(kernel=kernel)
        for rows in (X, np.asfortranarray(X), spread):
            assert_same_bits(predictor.predict_raw(rows), expected)


@pytest.mark.parametrize("depth", [3, 6, 8])
def test_oblivious_trees_beside_nearly_oblivious_ones(depth):
    rng, builder = np.random.default_rng(depth), ForestBuilder(8)

    def grow(cuts, odd):
        if not len(cuts):
            return builder.leaf(rng.normal())
        children = grow(cuts[1:], False), grow(cuts[1:], odd)
        return builder.split(len(cuts) - 1, cuts[0] + (odd and len(cuts) == 1), *children)

    for odd in (False, True) * 3:
        builder.add_tree(grow(rng.normal(-0.7, 0.2, depth), odd))
    check_every_path(builder.build(), rng.normal(size=(300, 8)), sizes=(1,))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_without_missing_values_take_the_fast_step(dtype):
    plain = {"n_codes": 0, "zero_is_missing": False, "missing_value": None}
    forest = random_forest(2, n_trees=140, max_leaves=20, dtype=dtype, **plain)
    X = edge_rows(forest, 70)
    check_every_path(forest, np.where(np.isnan(X), 0.3, X), sizes=(1,), copies=3)


@pytest.mark.parametrize("sum_dtype", ["float32", "float64"])
@pytest.mark.parametrize("depth", [5, 6, 7, 8])
def test_nearly_complete_trees_beside_others(depth, sum_dtype):
    rng, builder = np.random.default_rng(depth), ForestBuilder(12, sum_dtype=sum_dtype)

    def grow(levels, stopping):
        if not levels or rng.random() < stopping:
            return builder.leaf(rng.normal())
        children = grow(levels - 1, stopping), grow(levels - 1, stopping)
        missing = ["left", "right"][rng.integers(2)]
        return builder.split(int(rng.integers(12)), round(rng.normal(0, 0.5), 1), *children, missing=missing)

    for stopping in (0, 0.03, 0.3) * 12:
        builder.add_tree(grow(depth, stopping))
    forest = builder.build()
    check_every_path(forest, edge_rows(forest, 100), sizes=(1, 2), copies=6)


def test_hundreds_of_sets_of_five_thousand_categories():
    forest = random_forest(3, n_trees=600, max_leaves=4, n_features=4, n_codes=5000)
    check_every_path(forest, edge_rows(forest, 40), sizes=(1,), copies=8)


def test_more_trees_than_are_summed_at_once():
    forest = random_forest(4, n_trees=1100, max_leaves=2, n_features=3, n_codes=0)
    check_every_path(forest, edge_rows(forest, 20), sizes=(1,), copies=4)


@pytest.mark.parametrize(
    "size",
    [
        {"n_trees": 1, "max_leaves": 3000, "chains": True},
        {"n_trees": 3, "max_leaves": 1},
        {"n_trees": 12, "max_leaves": 2000, "n_features": 20_000, "n_codes": 0, "dtype": "float32"},
    ],
    ids=["deep", "leaves only", "more lanes than a narrow node holds"],
)
def test_extreme_forests(size):
    forest = random_forest(5, **size)
    X = np.random.default_rng(0).normal(size=(10, forest.n_features))
    X[:, ::7] = np.nan
    check_every_path(forest, X, sizes=(1,), copies=8)


def test_a_walk_longer_than_one_tile():
    forest = random_forest(6, n_trees=3, max_leaves=600)
    check_every_path(forest, edge_rows(forest, 100), copies=90)
