"""The description of each shared parameter, written once, and the decorator that puts them in docstrings."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])
TERM = "array of shape (rows,), or the name of a column of X"

# The first line of each is its type.
PARAMETERS = {
    "n_trees": "int\nThe number of trees in the sum.",
    "n_burn": "int\nSweeps over the trees that each chain drops at its start.",
    "n_draws": "int\nSweeps that each chain keeps.",
    "n_chains": "int\nKeep several: on a large table one chain is overconfident.",
    "n_jobs": "int or None\nThreads for fitting and predicting. None takes every usable core.",
    "random_state": "int, Generator or None\nA seed gives the same draws on any number of threads.",
    "progress": "bool\nShow a bar once a fit has taken a second. Ctrl-C leaves any earlier fit in place.",
    "auto": "bool\nChoose the trees, their depth and the burn-in for this table. A short trial may double "
    "`n_trees` and lower `beta`. Each chain then burns in until it has levelled off, for at most twice "
    "`n_burn` or 1,000 sweeps, whichever is more. See `n_trees_`, `beta_` and `n_burn_`.",
    "transform": 'None or "log"\n"log" fits log y. Draws and intervals are still in the units of y.',
    "noise": '"constant", "varying" or "auto"\n"varying" lets a second forest say how large the noise is at '
    'each row. "auto" does so if a short trial fit finds that it varies; see `noise_`.',
    "tails": '"normal" or "t"\n"t" is Student\'s t of learnt degrees of freedom, for a y with gross errors.',
    "sparse": "bool\nLearn which columns to split on, under Linero's Dirichlet prior, from half-way through "
    "the burn-in. For tables with many irrelevant columns.",
    "n_warm": "int\nXBART sweeps that start each chain, before its burn-in.",
    "feature_weights": "sequence, dict by name, or None\nPrior weights for choosing a column. 0 bars one.",
    "max_features": "int or None\nColumns tried when growing from the root: by default sqrt(p), at least 5.",
    "draw_features": '"tree" or "node"\nHow often those columns are drawn afresh.',
    "k": "float\nThe larger, the smoother: f has the prior deviation range(y) / 2k, or 3 / k on a probit.",
    "nu": "float\nThe degrees of freedom of sigma's prior.",
    "q": "float\nThe prior chance that sigma is below a linear fit's residual deviation.",
    "alpha": "float\nA node at depth d splits with the prior chance alpha / (1 + d)^beta.",
    "beta": "float\nThe smaller, the deeper the trees.",
    "max_depth": "int\nNo tree is deeper.",
    "min_leaf": "int\nNo leaf has fewer training rows.",
    "group_scale": "float or None\nThe scale of the half-t prior, with 3 degrees of freedom, on the spread "
    "between `groups`, in the units of f. By default half of f's prior deviation.",
    "X": "DataFrame or array of shape (rows, columns)\nText, dates and missing cells are used as they are. "
    "After the fit, a DataFrame's columns are matched by name.",
    "y": "array of shape (rows,)",
    "sample_weight": f"{TERM}\nA precision: a row's noise has the variance sigma^2 / weight. A fit leaves "
    "out rows of weight 0. A new row that is given none has the median training weight.",
    "offset": f"{TERM}\nA known part of f, before any link.",
    "groups": f"{TERM}\nLabels, each of which gets a random intercept. A label that the fit did not see "
    "gets a new one, and so a wider interval. False predicts without intercepts.",
    "exposure": f"{TERM}\nThe time or size that each count is out of. It multiplies the mean.",
    "level": "float\nThe probability within each central interval.",
    "kind": '"mean" or "observation"\nThe expected y, or a new y with its noise.',
    "path": "str or path",
}
REPEATS = (
    f"{TERM}\nHow many times each row counts. It need not be whole: the row's likelihood is raised to that "
    "power, so weights in the thousands claim thousands of times the evidence."
)


def documented(**own: str) -> Callable[[Documented], Documented]:
    """Add a Parameters section, from the signature. `own` describes those that are not shared."""

    def add(item: Documented) -> Documented:
        lines = ["Parameters", "----------"]
        for name, parameter in inspect.signature(item).parameters.items():
            if name != "self":
                kind, _, meaning = (PARAMETERS | own)[name].partition("\n")
                default = "" if parameter.default is parameter.empty else f", default {parameter.default!r}"
                lines.append(f"{'**' * (parameter.kind is parameter.VAR_KEYWORD)}{name} : {kind}{default}")
                lines += textwrap.wrap(meaning, 100, initial_indent="    ", subsequent_indent="    ")
        opening, *sections = re.split(r"\n\n(?=[A-Z][\w ]+\n---)", inspect.cleandoc(item.__doc__ or ""))
        item.__doc__ = "\n\n".join([opening, "\n".join(lines), *sections])
        return item

    return add
