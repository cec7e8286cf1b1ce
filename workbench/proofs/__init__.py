"""Checks that a tree sampler draws from the right distribution. Start with `check_posterior`."""

from workbench.proofs.checks import Proof, check_posterior, check_prior, check_root
from workbench.proofs.exact import CASES, Case, exact_posterior, prior_leaf_counts, root_probabilities

__all__ = [
    "CASES",
    "Case",
    "Proof",
    "check_posterior",
    "check_prior",
    "check_root",
    "exact_posterior",
    "prior_leaf_counts",
    "root_probabilities",
]
