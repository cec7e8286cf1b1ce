"""Brings the trees of a LightGBM text model to the schema's form of split."""

import numpy as np

from workbench.forest.assembly import Nodes
from workbench.forest.checks import require, require_of_nodes, require_within_limit
from workbench.forest.importers.options import ImportOptions
from workbench.forest.shapes import CATEGORICAL, MISSING_LEFT, ZERO_IS_MISSING, slices, starts

Tree = dict[str, str]
_KNOWN_FIELDS = {
    *("num_leaves", "num_cat", "is_linear", "shrinkage", "cat_boundaries", "cat_threshold"),
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("leaf_value", "leaf_weight", "leaf_count", "internal_value", "internal_weight", "internal_count"),
}
_NONE_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)


def read_fields(block: str) -> dict[str, str]:
    """The key=value lines that follow the block's first line."""
    pairs = (line.strip(" \t\r").partition("=") for line in block.split("\n")[1:])
    return {key: value for key, _, value in pairs if key}


def read_trees(blocks: list[str], options: ImportOptions) -> Nodes:
    """Each tree's splits come first and then its leaves, so both keep LightGBM's numbers."""
    require(blocks, "the model has no trees")
    trees = [read_fields(block) for block in blocks]
    require(all(tree.get("is_linear", "0") == "0" for tree in trees), "linear trees are not supported")
    options.require_known("its trees", set().union(*trees), _KNOWN_FIELDS)
    n_leaves = np.array([int(tree["num_leaves"]) for tree in trees], np.int64)
    n_splits = n_leaves - 1
    leaf_value = _numbers(trees, "leaf_value", n_leaves, float)
    threshold = _numbers(trees, "threshold", n_splits, float)
    feature, decision, left, right = (
        _numbers(trees, key, n_splits, int)
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    split_start, missing, categorical = starts(n_splits), decision >> 2, decision & 1 == 1
    require_of_nodes((missing < 0) | (missing > _NAN_MISSING), split_start, "has an unknown decision_type")
    # With no missing type, NaN is read as 0 and compared. At a categorical split it always goes right.
    missing_left = np.where(missing == _NONE_MISSING, threshold >= 0, decision & 2 != 0)
    numeric_flags = MISSING_LEFT * missing_left + ZERO_IS_MISSING * (missing == _ZERO_MISSING)
    first_leaf = np.repeat(n_splits, n_splits)
    require_of_nodes(np.maximum(left, right) >= first_leaf, split_start, "has a child out of range")
    is_leaf = np.repeat(np.tile([False, True], len(trees)), np.column_stack([n_splits, n_leaves]).ravel())
    splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)

    def spread(at_splits: np.ndarray | int, at_leaves: np.ndarray | int = 0) -> np.ndarray:
        array = np.empty(len(is_leaf), np.result_type(at_splits, at_leaves))
        array[splits], array[leaves] = at_splits, at_leaves
        return array

    count = sets = None
    if all(tree.get("leaf_count") for tree in trees):
        count = spread(
            _numbers(trees, "internal_count", n_splits, int), _numbers(trees, "leaf_count", n_leaves, int)
        )
    if categorical.any():
        n_words, words = _sets(trees, split_start, categorical, threshold)
        sets = starts(spread(n_words)), words
    return Nodes(
        start=starts(n_splits + n_leaves),
        is_leaf=is_leaf,
        feature=spread(feature),
        threshold=spread(np.where(categorical, 0, threshold)),
        left=spread(np.where(left < 0, first_leaf + ~left, left)),
        right=spread(np.where(right < 0, first_leaf + ~right, right)),
        flags=spread(np.where(categorical, CATEGORICAL, numeric_flags)),
        values=spread(0, leaf_value)[:, None],
        count=count,
        sets=sets,
    )


def _numbers(trees: list[Tree], key: str, lengths: np.ndarray, kind: type) -> np.ndarray:
    """One line of every tree, end to end."""
    lines = [tree.get(key, "") for tree in trees]
    wrong = np.array([line.count(" ") + bool(line) for line in lines]) != lengths
    require(not wrong.any(), f"{key} of tree {wrong.argmax()} is absent or has the wrong length")
    fault = f"{key} holds something that is not a {'whole ' * (kind is int)}number"
    try:
        numbers: np.ndarray = np.fromstring(" ".join(filter(None, lines)), kind, sep=" ")
    except ValueError as error:
        raise ValueError(fault) from error
    require(len(numbers) == lengths.sum(), fault)
    return numbers


def _sets(
    trees: list[Tree], split_start: np.ndarray, categorical: np.ndarray, threshold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The number of words in each split's set, and those words. A threshold is a set's number in its tree."""
    n_sets = np.array([int(tree["num_cat"]) for tree in trees], np.int64)
    n_bounds = n_sets + (n_sets > 0)
    bounds, bound_start = _numbers(trees, "cat_boundaries", n_bounds, int), starts(n_bounds)
    tree_words = np.where(n_sets > 0, np.append(bounds, 0)[bound_start[1:] - 1], 0)
    words = _numbers(trees, "cat_threshold", tree_words, int)
    require(((words >= 0) & (words < 2**32)).all(), "cat_threshold holds a word of more than 32 bits")
    bounds += np.repeat(starts(tree_words)[:-1], n_bounds)
    require((np.diff(bounds, prepend=0) >= 0).all(), "cat_boundaries is out of order")
    tree = np.repeat(np.arange(len(trees)), np.diff(split_start))
    inside = (threshold >= 0) & (threshold < n_sets[tree])
    require_of_nodes(categorical & ~inside, split_start, "has a category set out of range")
    chosen = bound_start[tree[categorical]] + threshold[categorical].astype(np.int64)
    n_words = np.zeros(len(categorical), np.int64)
    n_words[categorical] = bounds[chosen + 1] - bounds[chosen]
    require_within_limit("words of category sets", int(n_words.sum()))
    return n_words, words[slices(bounds, chosen)[1]].astype(np.uint32)
