"""What a model has learnt, as DataFrames that chart themselves: docs/toolbox.md, docs/explaining.md."""

from workbench.interpret.additive import additive_summary
from workbench.interpret.dependence import individual_curves, partial_dependence
from workbench.interpret.export import to_arviz
from workbench.interpret.inclusion import feature_inclusion
from workbench.interpret.shapley import contributions, importance
from workbench.interpret.small_tree import tree_summary
from workbench.interpret.summary import Summary

__all__ = [
    "Summary",
    "additive_summary",
    "contributions",
    "feature_inclusion",
    "importance",
    "individual_curves",
    "partial_dependence",
    "to_arviz",
    "tree_summary",
]
