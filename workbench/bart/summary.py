"""A fitted model in a few lines, as text and as HTML."""

import textwrap
from collections import Counter
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.bart.convergence import rounded
from workbench.bart.models import Causal, Hazard, Model, NegativeBinomial, Normal
from workbench.bart.models.protocol import layers
from workbench.bart.posterior import central_interval
from workbench.bart.traces import LOG_LOSS
from workbench.tables.labels import listed

if TYPE_CHECKING:
    from workbench.bart.base import Estimator

_MOST_COLUMNS, _LONGEST_NAME = 6, 40
_CALLS = "Try next"
_KINDS = {"number": "numeric", "boolean": "yes or no", "date": "date", "category": "categorical"}


class ModelSummary(str):
    """The text of `model.summary()`. Jupyter shows it as a table, and `lines` holds it by heading."""

    heading: str
    lines: dict[str, str]

    def __new__(cls, heading: str, lines: dict[str, str]) -> "ModelSummary":
        width, text = max(map(len, lines)) + 2, [heading]
        for name, value in lines.items():
            wrapped = value.splitlines()
            if name != _CALLS:
                wrapped = textwrap.wrap(value, 100 - width, break_on_hyphens=False)
            text += [f"{name * (at == 0):<{width}}{part}" for at, part in enumerate(wrapped)]
        summary = super().__new__(cls, "\n".join(text))
        summary.heading, summary.lines = heading, lines
        return summary

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSummary, (self.heading, self.lines)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """It sets no colour, so that it follows the theme."""
        style, rows = "text-align: left; vertical-align: top", []
        for name, value in self.lines.items():
            form = "<code>{}</code>" if name == _CALLS else "{}"
            cell = "<br>".join(form.format(escape(line)) for line in value.splitlines())
            rows.append(
                f'<tr><th style="{style}; white-space: nowrap">{escape(name)}</th>'
                f'<td style="{style}; max-width: 60em">{cell}</td></tr>'
            )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.heading)}</b></p>'
            f"<table>{''.join(rows)}</table></div>"
        )


def summarize(estimator: "Estimator") -> ModelSummary:
    found = estimator.diagnostics()
    lines = {
        "Data": _data(estimator),
        **_likelihood(estimator),
        "Fit": _fit(estimator),
        "Trees": _trees(estimator),
        "Settled": found.burn_in_answer,
        "Another seed": found.seed_answer,
        **_columns(estimator),
        _CALLS: _calls(estimator),
    }
    heading = " ".join(repr(estimator).split())
    return ModelSummary(heading, {name: text for name, text in lines.items() if text})


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _data(estimator: "Estimator") -> str:
    columns, n_rows = estimator.columns_, estimator._facts["n_rows"]
    kinds = Counter(_KINDS.get(column.kind, column.kind) for column in columns)
    each = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    text = f"{_counted(len(columns), 'column')} ({each})"
    text = text if n_rows is None else f"{_counted(n_rows, 'row')} and {text}"
    terms = [
        term + f" from {name!r}" * (name is not None)
        for term, name in estimator._facts["terms"].items()
        if name is not None or term not in ("treatment", "time", "event")
    ]
    return text + f", with {', '.join(terms)}" * bool(terms)


def _estimate(draws: np.ndarray) -> str:
    low, high = central_interval(draws, 0.95)
    return f"{rounded(draws.mean(), 3)} (95%: {rounded(low, 3)} to {rounded(high, 3)})"


def _likelihood(estimator: "Estimator") -> dict[str, str]:
    model, values, lines = estimator.model_, estimator._fit.values, {}
    inner = layers(model)[0]
    if isinstance(inner, Normal):
        sigma = f"{'typically ' * inner.varies}{_estimate(values['sigma'])}" + " in log y" * inner.is_log
        sigma += " at a weight of 1" * ("sample_weight" in estimator._facts["terms"])
        tails = f"Student's t of about {rounded(values['df'].mean())} degrees" if "df" in values else "Normal"
        lines["Noise"] = f"{tails}, {'varying by row' if inner.varies else 'constant'}. Sigma is {sigma}"
    elif isinstance(inner, NegativeBinomial):
        lines["Noise"] = (
            f"Negative binomial, of variance mean + mean^2 / size. Size is {_estimate(values['size'])}"
        )
    elif isinstance(model, Hazard):
        periods = _counted(len(model.baseline), "period")
        lines["Follow-up"] = f"Up to {rounded(model.periods.follow_up, 6)}, in {periods}"
    elif classes := getattr(model, "classes", None) or getattr(inner, "classes", None):
        lines["Classes"] = listed(classes, 10) + ", in that order" * ("cuts" in values)
    else:
        own = {name: item for name, item in values.items() if item.ndim == 1 and name != "group_sigma"}
        figures = (f"{name} is {_estimate(item)}" for name, item in own.items())
        lines["Likelihood"] = "; ".join([type(inner).__name__, *figures])
    if isinstance(model, Causal):
        control, treated = model.treatments
        lines["Treatment"] = f"{treated!r} ({model.share:.0%} of the rows), against {control!r}"
    if "group_sigma" in values:
        lines["Groups"] = f"{len(estimator.groups_):,}"
        if (spread := estimator.group_sigma_).ndim == 1:
            lines["Groups"] += f", whose intercepts have the deviation {_estimate(spread)}"
    return lines


def _fit(estimator: "Estimator") -> str:
    facts, model = estimator._facts, estimator.model_
    if facts["explained"] is not None:
        subject = "log y" if getattr(layers(model)[0], "is_log", False) else "y"
        digits = 1 + (facts["explained"] > 0.99)
        text = f"A draw explains {facts['explained']:.{digits}%} of the variance of {subject}"
    elif facts["trace"] == LOG_LOSS and estimator._trace is not None:
        text = f"A draw's log loss is {estimator._trace.mean():.3f}"
        text += " for each period at risk" * isinstance(model, Hazard)
        if hasattr(model, "classes") and not isinstance(layers(model)[0], NegativeBinomial):
            text += f", against {facts['at_start']:.3f} without trees,"
    else:
        return ""
    return f"{text} on the training rows. Judge accuracy on other rows."


def _trees(estimator: "Estimator") -> str:
    fit = estimator._fit
    forest, length = fit.kept["f"], fit.forest.n_draws // fit.n_chains
    text = f"{estimator.n_trees_:,}" + " for each output" * (forest.n_outputs > 1)
    text += f", of {forest.shapes.n_leaves[forest.tree_shape].mean():.1f} leaves on average"
    if fit.model.main != "f":
        text += f", and {fit.forest.n_trees:,} for the {fit.model.main}"
    is_auto = vars(estimator).get("auto")
    start = f"{_counted(estimator.n_warm_, 'warm sweep')} and " * (estimator.n_warm_ > 0)
    burn_in = f"a burn-in of {'up to ' if is_auto else ''}{estimator.n_burn_:,}"
    return f"{text}. {_counted(fit.n_chains, 'chain')} of {_counted(length, 'draw')}, after {start}{burn_in}."


def _ranked(estimator: "Estimator") -> np.ndarray:
    """Each column's share. A file of version 1 can give only that of the splits."""
    forest = estimator.posterior_
    if estimator._watched is not None:
        sizes = estimator._watched.findings.importance
    else:
        features = forest.shapes.take(forest.tree_shape[:: max(forest.n_draws // 40, 1)].ravel()).feature
        sizes = np.bincount(features[features >= 0], minlength=forest.n_features)
    return np.asarray(sizes / (sizes.sum() or 1))


def _columns(estimator: "Estimator") -> dict[str, str]:
    shares, columns = _ranked(estimator), estimator.posterior_.columns
    parts = []
    for j in np.argsort(-shares, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(shares))]:
        name = " ".join((columns[j].name or (f"x{j}" if j < estimator.n_features_in_ else "time")).split())
        parts.append(f"{name[:_LONGEST_NAME]}{'...' * (len(name) > _LONGEST_NAME)} ({shares[j]:.0%})")
    if estimator._watched is None:
        return {"Most split on": ", ".join(parts)}
    heading = "Effect varies by" if isinstance(estimator.model_, Causal) else "Columns that matter"
    text = f"{', '.join(parts)}: shares of the mean absolute Shapley value"
    return {heading: text if parts else "None: the trees are flat"}


def _calls(estimator: "Estimator") -> str:
    top = int(_ranked(estimator)[: estimator.n_features_in_].argmax())
    column = top if estimator.columns_[top].name is None else estimator.columns_[top].name
    has_new_y = type(layers(estimator.model_)[0]).draw_y is not Model.draw_y
    calls = ["model.predict_table(X)" if has_new_y else "model.predict_interval(X)"]
    if isinstance(estimator.model_, Causal):
        calls = ["model.average_effect(X)", "model.effect_interval(X)"]
    elif isinstance(estimator.model_, Hazard):
        midway = rounded(estimator.model_.periods.follow_up / 2).replace(",", "")
        calls.append(f"model.predict_survival(X, [{midway}])")
    calls += [
        "model.diagnostics(X)" if estimator._watched is None else "model.diagnostics()",
        f'model{".thin(200)" * (estimator.posterior_.n_draws > 200)}.save("model.forest")',
        "from workbench import interpret",
        f"interpret.partial_dependence(model, X, {column!r}).chart()",
        "interpret.explore(model, X)",
    ]
    return "\n".join(calls)
