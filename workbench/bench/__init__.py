"""The speed targets, and one home for the names that an experiment needs. See docs/experiments.md."""

import importlib
import sys

from workbench.codegen.emulated import count_instructions
from workbench.peers.contenders import Contender, build_c, load_contenders
from workbench.peers.sampling import GROW_FROM_ROOT_PEERS, MCMC_PEERS
from workbench.peers.scoring import scoring_peers
from workbench.timing.harness import Absent, Built, Entry, Timed, WrongAnswer, agrees_with, measure
from workbench.timing.machine import machine_record
from workbench.timing.processes import run_fresh
from workbench.timing.results import Comparison, Estimate, Outcome
from workbench.timing.scorers import Scorer
from workbench.workloads.models import cached_model, reference_model
from workbench.workloads.problems import Fit, Problem, Settings, score_draws, simulate
from workbench.workloads.samplers import sampler_entry, timed_fit
from workbench.workloads.tables import Table, load_table, synthetic_table

# Programs and pickles may name these modules as `workbench.bench.harness` and so on.
for _home, _modules in {
    "workbench": ("cache", "peers", "peers.builds", "peers.sampling", "peers.scoring"),
    "workbench.codegen": ("emulated",),
    "workbench.peers": ("contenders",),
    "workbench.timing": ("harness", "machine", "processes", "results", "scorers"),
    "workbench.workloads": ("models", "problems", "samplers", "tables"),
}.items():
    for _name in _modules:
        globals()[_name] = sys.modules[f"{__name__}.{_name}"] = importlib.import_module(f"{_home}.{_name}")

__all__ = [
    "GROW_FROM_ROOT_PEERS",
    "MCMC_PEERS",
    "Absent",
    "Built",
    "Comparison",
    "Contender",
    "Entry",
    "Estimate",
    "Fit",
    "Outcome",
    "Problem",
    "Scorer",
    "Settings",
    "Table",
    "Timed",
    "WrongAnswer",
    "agrees_with",
    "build_c",
    "cached_model",
    "count_instructions",
    "load_contenders",
    "load_table",
    "machine_record",
    "measure",
    "reference_model",
    "run_fresh",
    "sampler_entry",
    "score_draws",
    "scoring_peers",
    "simulate",
    "synthetic_table",
    "timed_fit",
]
