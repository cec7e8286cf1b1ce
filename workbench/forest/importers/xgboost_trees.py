"""Brings the trees of an XGBoost document to the schema's form of split."""

from typing import Any

import numpy as np

from workbench.forest.assembly import Nodes, node_numbers, sets_of_codes
from workbench.forest.checks import require, require_of_nodes
from workbench.forest.importers.options import ImportOptions
from workbench.forest.shapes import CATEGORICAL, MISSING_LEFT, starts

Tree = dict[str, Any]
_KNOWN_FIELDS = {
    *("id", "tree_param", "parents", "left_children", "right_children", "default_left"),
    *("split_indices", "split_conditions", "split_type", "leaf_weights"),
    *("categories", "categories_nodes", "categories_segments", "categories_sizes"),
    *("base_weights", "loss_changes", "sum_hessian", "leaf_child_counts"),
}
_DELETED = 2**31 - 1  # the feature of a pruned node


def integers(listed: Any, what: str) -> np.ndarray:
    array = np.asarray(listed)
    require(
        array.ndim == 1 and (array.dtype.kind in "biu" or not array.size), f"{what} must be whole numbers"
    )
    return array.astype(np.int64)


def read_trees(trees: list[Tree], n_outputs: int, options: ImportOptions) -> Nodes:
    require(trees, "the model has no trees")
    options.require_known("its trees", set().union(*trees), _KNOWN_FIELDS)
    require([tree["id"] for tree in trees] == list(range(len(trees))), "its trees are not numbered in order")
    sizes = [int(tree["tree_param"]["num_nodes"]) for tree in trees]

    def joined(key: str) -> np.ndarray:
        arrays = [tree[key] for tree in trees]
        require(list(map(len, arrays)) == sizes, f"the length of a tree's {key} is not its num_nodes")
        return np.concatenate(arrays)

    left, right, feature, default_left = (
        integers(joined(key), key)
        for key in ("left_children", "right_children", "split_indices", "default_left")
    )
    start = starts(sizes)
    split_type = joined("split_type") if "split_type" in trees[0] else np.zeros_like(left)
    is_leaf = (left == -1) | (feature == _DELETED)
    require_of_nodes(~is_leaf & (split_type != 0) & (split_type != 1), start, "has an unknown split_type")
    categorical = ~is_leaf & (split_type == 1)
    with np.errstate(over="ignore"):
        condition = joined("split_conditions").astype(np.float32)
        threshold = np.nextafter(condition, np.float32(-np.inf))  # x < t is x <= previous(t)
    # XGBoost sends a set's codes right. And nothing is below -inf, but everything is at most +inf.
    swapped = categorical | (condition == -np.inf)
    threshold[swapped] = np.inf
    threshold[categorical] = 0
    values = _vector_leaves(trees, n_outputs, start, right, is_leaf)
    has_counts = values is None or all(len(tree.get("sum_hessian", ())) for tree in trees)
    return Nodes(
        start=start,
        is_leaf=is_leaf,
        feature=feature,
        threshold=threshold,
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        flags=MISSING_LEFT * ((default_left != 0) ^ swapped) + CATEGORICAL * categorical,
        values=np.where(feature == _DELETED, np.nan, condition)[:, None] if values is None else values,
        count=joined("sum_hessian") if has_counts else None,
        sets=_sets(trees, start, categorical) if categorical.any() else None,
        ids=node_numbers(start),
    )


def _vector_leaves(
    trees: list[Tree], n_outputs: int, start: np.ndarray, row: np.ndarray, is_leaf: np.ndarray
) -> np.ndarray | None:
    """Each node's values, or None if leaves hold one number. A leaf's `row` is stored as its right child."""
    widths = {max(int(tree["tree_param"]["size_leaf_vector"]), 1) for tree in trees}
    if widths == {1}:
        return None
    require(widths == {n_outputs}, "its trees' leaves do not all have one value, or all one for each output")
    if "leaf_weights" not in trees[0] and (row[is_leaf] == -1).all():  # before 3.2, a row for every node
        weights = [tree["base_weights"] for tree in trees]
        fits = np.array_equal([len(flat) for flat in weights], np.diff(start) * n_outputs)
        require(fits, "a tree's base_weights does not have a row for each node")
        return np.concatenate(weights).astype(np.float32).reshape(-1, n_outputs)
    tables = [np.asarray(tree["leaf_weights"], np.float32).reshape(-1, n_outputs) for tree in trees]
    n_rows, sizes = np.array([len(table) for table in tables]), np.diff(start)
    require((2 * n_rows - 1 == sizes).all(), "a tree's leaf_weights does not have a row for each leaf")
    outside = (row < 0) | (row >= np.repeat(n_rows, sizes))
    require_of_nodes(is_leaf & outside, start, "has a row of leaf_weights out of range")
    return np.concatenate(tables)[np.repeat(starts(n_rows)[:-1], sizes) + row * is_leaf]


def _sets(trees: list[Tree], start: np.ndarray, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    owners, set_sizes, codes = [], [], []
    for number, tree in enumerate(trees):
        nodes, first, sizes, listed = (
            integers(tree[f"categories{part}"], "categories")
            for part in ("_nodes", "_segments", "_sizes", "")
        )
        inside = ((nodes >= 0) & (nodes < start[number + 1] - start[number])).all()
        end_to_end = np.array_equal(starts(sizes), np.append(first, len(listed))) and (sizes >= 0).all()
        require(
            inside and end_to_end and len(nodes) == len(sizes), f"tree {number} has inconsistent categories"
        )
        owners.append(start[number] + nodes)
        set_sizes.append(sizes)
        codes.append(listed)
    owner = np.concatenate(owners)
    n_sets = np.bincount(owner, minlength=len(categorical))
    require_of_nodes(categorical & (n_sets != 1), start, "does not have one list of categories")
    node = np.repeat(owner, np.concatenate(set_sizes))
    return sets_of_codes(len(categorical), node[categorical[node]], np.concatenate(codes)[categorical[node]])
