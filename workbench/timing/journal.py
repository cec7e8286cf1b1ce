"""Keeps a long measurement on disk as it goes, so that one that was stopped can go on."""

import pickle
from pathlib import Path

from workbench.cache import cache_folder, digest
from workbench.files import replacing
from workbench.timing.machine import machine_record
from workbench.timing.noise import Sample
from workbench.timing.results import Outcome


class Journal:
    """The entries measured under `key`, on this machine and with this code. With no key, it keeps nothing."""

    def __init__(self, key: object) -> None:
        self._name = None
        if key is not None:
            conditions = {name: v for name, v in machine_record().items() if name not in ("load", "date")}
            self._name = digest(key, conditions)

    def load(self, entry: str) -> tuple[Outcome, list[Sample]] | None:
        """An entry's outcome and its undisturbed samples, if it has any."""
        if not (self._name and self._path(entry).exists()):
            return None
        outcome, samples = pickle.loads(self._path(entry).read_bytes())
        kept = [sample for sample in samples if not sample.disturbed]
        return (outcome, kept) if kept and outcome.status in ("ok", "inexact") else None

    def save(self, outcome: Outcome, samples: list[Sample]) -> None:
        if self._name:
            with replacing(self._path(outcome.name)) as draft:
                draft.write_bytes(pickle.dumps((outcome, samples)))

    def _path(self, entry: str) -> Path:
        return cache_folder() / f"timings-{self._name}-{digest(entry)}.pickle"
