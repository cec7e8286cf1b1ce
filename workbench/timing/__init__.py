"""The timing harness, which knows nothing of forests. `workbench.bench` offers its public names."""

from workbench.timing.harness import Absent, Built, Entry, Timed, WrongAnswer, agrees_with, measure
from workbench.timing.machine import machine_record
from workbench.timing.processes import run_fresh
from workbench.timing.results import Comparison, Estimate, Outcome
from workbench.timing.scorers import Scorer

__all__ = [
    "Absent",
    "Built",
    "Comparison",
    "Entry",
    "Estimate",
    "Outcome",
    "Scorer",
    "Timed",
    "WrongAnswer",
    "agrees_with",
    "machine_record",
    "measure",
    "run_fresh",
]
