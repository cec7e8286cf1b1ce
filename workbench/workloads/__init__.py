"""What is timed: tables, trained models and samplers' problems. `workbench.bench` offers its public names."""

from workbench.workloads.models import cached_model, reference_model
from workbench.workloads.problems import Fit, Problem, Settings, score_draws, simulate
from workbench.workloads.samplers import sampler_entry, timed_fit
from workbench.workloads.tables import Table, load_table, synthetic_table

__all__ = [
    "Fit",
    "Problem",
    "Settings",
    "Table",
    "cached_model",
    "load_table",
    "reference_model",
    "sampler_entry",
    "score_draws",
    "simulate",
    "synthetic_table",
    "timed_fit",
]
