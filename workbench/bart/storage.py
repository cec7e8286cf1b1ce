"""Saves and loads fitted estimators, in the archive format of workbench.forest. See docs/formats.md."""

import os
from dataclasses import fields
from numbers import Integral
from typing import Any, get_type_hints

import numpy as np

from workbench.bart import models
from workbench.bart.base import Estimator
from workbench.bart.causal import BCFRegressor
from workbench.bart.classification import BARTClassifier
from workbench.bart.counts import BARTCountRegressor
from workbench.bart.custom import CustomBART
from workbench.bart.fit import Fit, fault_of
from workbench.bart.help import documented
from workbench.bart.migration import from_version_1
from workbench.bart.models import Model
from workbench.bart.models.protocol import layers
from workbench.bart.regression import BARTRegressor, XBARTRegressor
from workbench.bart.survival import BARTSurvival
from workbench.bart.traces import NAMES
from workbench.bart.watched import Findings, Watched
from workbench.forest import Forest
from workbench.forest.archive import read_archive, write_archive
from workbench.forest.checks import require
from workbench.forest.faults import naming_faults
from workbench.forest.records import from_json
from workbench.tables.labels import as_label

VERSION = 2  # of the header and arrays below; the archive has its own
_KINDS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        *(BARTRegressor, XBARTRegressor, BARTClassifier, BCFRegressor),
        *(BARTCountRegressor, BARTSurvival, CustomBART),
    )
}
_MODELS = {kind.__name__: kind for kind in models.BUILT_IN}
_SEEN = ("trace", "deviations", "unit", "importance")
_FACTS = {"n_rows": int | None, "trace": str | None, "at_start": float | None, "explained": float | None}


def save(estimator: Estimator, path: str | os.PathLike[str]) -> None:
    kind, fit = next(kind for kind in _KINDS.values() if isinstance(estimator, kind)), estimator._fit
    settings = {name: vars(estimator)[name] for name in kind._get_param_names() if name != "model"}
    own, arrays = estimator._saved()
    header = {
        "kind": kind.__name__,
        "version": VERSION,
        "parameters": {name: _plain(name, value) for name, value in settings.items()},
        "layers": [_record(layer, vars(estimator).get("model")) for layer in layers(fit.model)],
        "n_chains": fit.n_chains,
        "facts": estimator._facts,
    }
    if estimator._trace is not None:
        arrays["diagnostics/trace"] = estimator._trace
    if estimator._watched is not None:
        arrays |= {f"diagnostics/{name}": item for name, item in vars(estimator._watched.findings).items()}
    forests = {"forest" if name == fit.model.main else name: fit.kept[name] for name in fit.posteriors}
    write_archive(path, header | own, forests, fit.values | arrays)


def _record(layer: Model, users: Any) -> dict[str, Any]:
    """A user's own model is code, so only its name is saved."""
    if type(layer) is type(users):
        return {"custom": type(layer).__name__}
    return {"name": type(layer).__name__} | {
        name: getattr(layer, name) for name in _saved_fields(type(layer))
    }


def _saved_fields(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.repr and field.name != "inner"]


def _plain(name: str, value: Any) -> Any:
    if name == "random_state" and not isinstance(value, Integral):
        return None  # a generator has moved on, and could not repeat the fit
    if hasattr(value, "keys"):
        return {str(key): as_label(item) for key, item in value.items()}
    if np.ndim(value):
        return [as_label(item) for item in value]
    return None if value is None else as_label(value)


@documented(model="Model or None\nFor the file of a `CustomBART`: the model that it was fitted with.")
def load(path: str | os.PathLike[str], *, model: Model | None = None) -> Any:
    """Read a model that its `save` wrote, in this release or an earlier one. The file runs no code.

    Returns
    -------
    estimator or Forest
        The fitted estimator; or a Forest, for a file that `Forest.save` wrote.

    See Also
    --------
    Forest.load : only the posterior mean; it also reads other libraries' files.

    Examples
    --------
    >>> from workbench import XBARTRegressor, load
    >>> XBARTRegressor().fit(np.eye(20), np.arange(20)).save("model.forest")
    >>> load("model.forest").n_features_in_
    20
    """
    header, forests, arrays = read_archive(path)
    with naming_faults(f"Cannot load {path}"):
        if header["kind"] == "forest":
            return forests["forest"]
        require(header["kind"] in _KINDS, f"it holds an unknown kind of model, {header['kind']!r}")
        version, kind = header["version"], _KINDS[header["kind"]]
        require(
            version in (1, 2), f"its model has version {version!r}, and this release reads 1 to {VERSION}"
        )
        unknown = sorted(header["parameters"].keys() - kind._get_param_names())
        require(not unknown, f"it has parameters that this release does not know: {unknown}")
        if version == 1:
            header, forests, arrays = from_version_1(header, forests, arrays)
        fitted = _model(header["layers"], model)
        estimator = kind(**header["parameters"], **({"model": model} if kind is CustomBART else {}))
        estimator._restore(fitted, header, arrays)
        seen = {name: arrays.pop(f"diagnostics/{name}", None) for name in _SEEN}
        kept = {
            fitted.main if name == "forest" else name: forest for name, forest in forests.items()
        } | arrays
        estimator._fit = _checked(fitted, kept, from_json(int, header["n_chains"], "n_chains"))
        estimator._facts = _facts(header["facts"], "group_effect" in kept)
        estimator._trace = _trace(seen.pop("trace"), estimator._facts["trace"])
        estimator._watched = None if seen["deviations"] is None else _watched(estimator._fit.forest, **seen)
        return estimator


def _model(records: list[dict[str, Any]], users: Model | None) -> Model:
    inner: list[Any] = []
    for record in records:
        if "custom" in record:
            name = record["custom"]
            require(
                users is not None, f"it needs the model that it was fitted with: load(path, model={name}())"
            )
            inner = [users]
            continue
        require(record["name"] in _MODELS, f"it holds an unknown kind of model, {record['name']!r}")
        kind = _MODELS[record["name"]]
        types = get_type_hints(kind)
        inner = [
            kind(*inner, **{name: from_json(types[name], record[name], name) for name in _saved_fields(kind)})
        ]
    return inner[0]


def _checked(model: Model, kept: dict[str, Any], n_chains: int) -> Fit:
    """Checks what the draws kernel needs beyond the schema, and then what the model needs."""
    n_draws = kept[model.main].n_draws
    for name, item in kept.items():
        if isinstance(item, Forest):
            if fault := fault_of(item):
                raise ValueError(fault)
            require(item.n_draws in (1, n_draws), "its two forests do not match")
        else:
            fits = item.shape[:1] == (n_draws,) and np.isfinite(item).all()
            require(fits, f"its draws of {name} do not match its trees")
    require(n_chains > 0 and n_draws % n_chains == 0, "its chains do not match its draws")
    model.check(kept)
    return Fit(model, kept, n_chains)


def _facts(facts: dict[str, Any], has_groups: bool) -> dict[str, Any]:
    for name in facts["terms"].values():
        from_json(str | None, name, "terms")
    for counts in facts["moves"].values():
        require(len(from_json(tuple[int, ...], counts, "moves")) == 2, "its moves are not pairs")
    require(("groups" in facts["terms"]) == has_groups, "its groups do not match its trees")
    for name, kind in _FACTS.items():
        from_json(kind, facts[name], name)
    for name in ("n_burn", "n_warm", "beta"):
        from_json(float, facts["settings"][name], name)
    return facts


def _trace(trace: np.ndarray | None, name: str | None) -> np.ndarray | None:
    fits = name is None if trace is None else name in NAMES and trace.ndim == 2 and trace.size > 0
    require(fits, "its trace is damaged")
    return trace


def _watched(forest: Forest, deviations: Any, unit: Any, importance: Any) -> Watched:
    fits = deviations.ndim == 2 and len(deviations) == forest.n_draws and deviations.size > 0
    fits = fits and np.shape(importance) == (forest.n_features,) and unit is not None and unit.size == 1
    require(fits, "its diagnostics do not match its trees")
    return Watched(Findings(deviations, float(unit.item()), importance))
