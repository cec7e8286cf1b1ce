"""Fit BART and XBART, score and export any forest, and measure both."""

import importlib
from typing import Any

# Names load on first use, so that scoring a forest imports nothing heavier than NumPy.
_HOMES = {
    "BARTClassifier": "workbench.bart",
    "BARTCountRegressor": "workbench.bart",
    "BARTRegressor": "workbench.bart",
    "BARTSurvival": "workbench.bart",
    "BCFRegressor": "workbench.bart",
    "Forest": "workbench.forest",
    "ForestBuilder": "workbench.forest",
    "XBARTRegressor": "workbench.bart",
    "accelerate": "workbench.forest.acceleration",
    "load": "workbench.bart",
    "load_dataset": "workbench.tables.datasets",
    "read_table": "workbench.tables.read",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
