"""What the caller may say about an import, and the releases that the importers were tested with."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

from workbench.forest.checks import require

TESTED = {"XGBoost": (3, 4), "LightGBM": (4, 7), "scikit-learn": (1, 10), "CatBoost": (1, 2)}


def release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def is_newer(library: str, version: str) -> bool:
    return release(version) > TESTED[library]


@dataclass(frozen=True)
class ImportOptions:
    missing: float | None = None
    best_iteration: bool | None = None
    allow_newer: bool = False
    compared: bool = False  # the forest will be compared with the library's own predictions

    def __post_init__(self) -> None:
        require(isinstance(self.missing, Real | None), f"missing must be a number, not {self.missing!r}")
        is_switch = isinstance(self.best_iteration, bool | None)
        require(is_switch, f"best_iteration must be True, False or None, not {self.best_iteration!r}")

    def refuse_unused(self, model: str) -> None:
        for name in ("missing", "best_iteration"):
            require(getattr(self, name) is None, f"{name} is an option for XGBoost, not for {model}")

    def require_known(self, part: str, found: Iterable[str], known: Iterable[str]) -> None:
        """A new field may change predictions, and only a comparison with the library can tell."""
        unknown = sorted(set(found).difference(known))
        require(self.compared or not unknown, f"there are unknown fields {unknown} in {part}")

    def accept_newer_file(self, origin: str, found: Iterable[str], known: Iterable[str]) -> None:
        """With no library to ask, the evidence is that the file holds nothing new."""
        if self.allow_newer or self.compared:
            return
        unknown = sorted(set(found).difference(known))
        require(
            not unknown,
            f"{origin} is newer than any tested, and has the unknown fields {unknown}. Forest.from_model can "
            "check the model against its library, and allow_newer=True reads the file without those fields",
        )
        warnings.warn(
            f"{origin} is newer than any tested. The file has no unknown field, so it is read as before: "
            "compare some predictions with the library's. allow_newer=True silences this warning.",
            stacklevel=5,
        )
