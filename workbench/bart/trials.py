"""Short trial chains that choose a setting before the fit itself. Nothing of them is kept."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from workbench.bart.models import Data, Model
from workbench.bart.sampler import Sampler

_TRIAL_ROWS, _TRIAL_SWEEPS = 10_000, 200
_EVIDENCE = 2.5  # standard errors


def noise_varies(model: Model, data: Data, rng: np.random.Generator) -> bool:
    """Whether trees can predict the size of a constant-noise fit's residuals, on rows that they did not see.

    The residuals are those of one posterior draw, which under that model are independent and alike. Only
    their ranks count, so that heavy tails alone are no evidence.
    """
    data = data.take(np.sort(rng.permutation(len(data.y))[:_TRIAL_ROWS]))
    if (n_rows := len(data.y)) < 40:
        return False
    chain = model.begin(replace(data, samplers=[]), rng)
    for _ in range(_TRIAL_SWEEPS):
        chain.sweep()
    sizes = np.abs(data.y - chain.score()) * np.sqrt(1 if data.weights is None else data.weights)
    scores = special.ndtri(stats.rankdata(sizes) / (n_rows + 1))
    folds, predicted = rng.permutation(n_rows) % 2, np.zeros(n_rows)
    for fold in (0, 1):
        weights = data.prior.get("feature_weights")
        forest = Sampler(
            data.X, n_trees=20, scale=0.4, min_leaf=10, feature_weights=weights, random_state=rng
        )
        forest.set_response(scores)
        forest.set_weights(folds != fold)
        forest.step(50)
        total = np.zeros(n_rows)
        for _ in range(100):
            forest.step()
            total += forest.fitted()
        predicted[folds == fold] = (total - np.mean(total))[folds == fold]
    # Each half predicts the other, so their sums are correlated, which at worst doubles the variance.
    return bool(predicted @ scores > _EVIDENCE * np.sqrt(2 * predicted @ predicted))
