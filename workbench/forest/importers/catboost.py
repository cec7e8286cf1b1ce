"""CatBoost models and their JSON files: everything but the trees themselves."""

import json
import math
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.forest.assembly import assemble, rounds_of
from workbench.forest.checks import require, require_within_limit
from workbench.forest.importers.catboost_trees import read_trees
from workbench.forest.importers.options import ImportOptions, is_newer
from workbench.forest.records import from_json
from workbench.forest.schema import Choice, Forest, InputRules, Link
from workbench.tables.columns import Column, Label

_LOSSES = {
    "identity": "RMSE MAE MAPE Lq Huber LogCosh Quantile MultiQuantile LogLinQuantile Expectile RMSPE Cox "
    "SurvivalAft MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise YetiRank YetiRankPairwise "
    "LambdaMart StochasticFilter StochasticRank QueryRMSE QuerySoftMax QueryCrossEntropy GroupQuantile",
    "exp": "Poisson Tweedie",
    "sigmoid": "Logloss CrossEntropy Focal MultiClassOneVsAll MultiLogloss MultiCrossEntropy",
    "softmax": "MultiClass",
}
_LINKS: dict[str, Any] = {name: link for link, names in _LOSSES.items() for name in names.split()}
_NO_LOSS = "no loss recorded"  # as in a sum of models
_OTHER_FEATURES = {
    "categorical_features": "categorical features, which it reads as hashes and target statistics (CTRs)",
    "text_features": "text features",
    "embedding_features": "embedding features",
}
_KNOWN_FIELDS = {
    *("model_info", "features_info", "float_features", "oblivious_trees", "trees", "scale_and_bias"),
    *("feature_index", "flat_feature_index", "feature_id", "borders", "has_nans", "nan_value_treatment"),
}


def from_model(model: Any, options: ImportOptions) -> Forest:
    require(hasattr(model, "is_fitted"), "it is not one of CatBoost's models")
    require(model.is_fitted(), "it is not fitted")
    for key, kind in zip(_OTHER_FEATURES, ("cat", "text", "embedding"), strict=True):
        _refuse_features(
            key, [model.feature_names_[i] for i in getattr(model, f"get_{kind}_feature_indices")()]
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        document = json.loads(path.read_bytes())
    if hasattr(model, "predict_proba"):  # with a loss of the user's own, only the object knows its classes
        document["model_info"].setdefault("class_params", {"class_names": model.classes_.tolist()})
    return _forest(document, options, sys.modules["catboost"].__version__)


def from_file(document: dict[str, Any], options: ImportOptions) -> Forest:
    tag = re.search(r"tags/v([\d.]+)", document.get("model_info", {}).get("catboost_version_info", ""))
    forest = _forest(document, options, tag[1] if tag else "")
    if tag and is_newer("CatBoost", tag[1]):
        options.accept_newer_file(f"CatBoost {tag[1]}", (), ())  # any unknown field was refused above
    return forest


def _refuse_features(key: str, names: list[Any]) -> None:
    require(not names, f"it has {_OTHER_FEATURES[key]}: {names}. Only number features are supported")


def _forest(document: dict[str, Any], options: ImportOptions, version: str) -> Forest:
    options.refuse_unused("CatBoost")
    described, info = document["features_info"], document.get("model_info", {})
    for key in _OTHER_FEATURES:
        _refuse_features(
            key, [f.get("feature_id") or f["flat_feature_index"] for f in described.get(key, ())]
        )
    features = described["float_features"]
    options.require_known("the model", set().union(document, described, *features), _KNOWN_FIELDS)
    require_within_limit("features", len(features))
    in_order = all(f["feature_index"] == f["flat_feature_index"] == i for i, f in enumerate(features))
    require(in_order, "its features are not numbered in order")
    names = from_json(tuple[str, ...], [f.get("feature_id", "") for f in features], "feature_id")
    treatments = [f["nan_value_treatment"] if f["has_nans"] else "AsIs" for f in features]
    require(set(treatments) <= {"AsIs", "AsFalse", "AsTrue"}, "it has an unknown nan_value_treatment")

    scale, bias = document.get("scale_and_bias", (1, 0))
    nodes, n_trees = read_trees(document, np.array(treatments) != "AsTrue", scale, bias, options)
    n_outputs = nodes.values.shape[1]
    loss = info.get("params", {}).get("loss_function", {}).get("type", _NO_LOSS)
    labelling = info.get("class_params") or info.get("multiclass_params")
    link = _link(loss, n_outputs, labelling is not None)
    forest = assemble(
        nodes,
        np.zeros(len(nodes.start) - 1, int),
        base=np.zeros(n_outputs),
        columns=tuple(Column(name if all(names) else None) for name in names),
        link=link,
        rules=InputRules(dtype="float32"),
        source=f"CatBoost {version}".strip() + f", {loss}",
        round_start=rounds_of(n_trees),
    )
    if link.name not in ("sigmoid", "softmax"):
        return forest
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        choice = Choice("raw", 0.0, (2,) * n_outputs)
        return replace(forest, classes=(0, 1) * n_outputs, choice=choice).check()
    chance = float(info.get("binclass_probability_threshold", 0.5))
    cut = -math.inf if chance <= 0 else math.inf if chance >= 1 else -math.log(1 / chance - 1)
    return replace(forest, classes=_classes(labelling or {}, n_outputs), choice=Choice("raw", cut)).check()


def _link(loss: str, n_outputs: int, has_classes: bool) -> Link:
    if loss == _NO_LOSS or loss.startswith("PythonUserDefined"):
        return Link(("sigmoid" if n_outputs == 1 else "softmax") if has_classes else "identity")
    require(loss in _LINKS, f"the loss {loss!r} is not supported")
    return Link(_LINKS[loss])


def _classes(labelling: dict[str, Any], n_outputs: int) -> tuple[Label, ...]:
    """The classes that have a score. CatBoost gives none to a class that was declared but never seen."""
    names = from_json(tuple[Label, ...], labelling.get("class_names", []), "class_names")
    scored = [int(label) for label in labelling.get("class_to_label", ())] or range(max(n_outputs, 2))
    if labelling.get("class_label_type") == "Float":
        names = tuple(map(float, names))
    return tuple(names[i] if names else i for i in scored)
