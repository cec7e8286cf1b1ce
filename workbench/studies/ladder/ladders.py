"""The two ladders: their rungs, sizes and peers, and the figures published for them.

Those are quoted from Herren, "How fast can we make BART on a laptop?" (2026), measured on an M1 Max.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from forest_kernels.ladders import from_root, mcmc
from forest_kernels.ladders.rungs import Rung
from workbench.peers.sampling import GROW_FROM_ROOT_PEERS, MCMC_PEERS
from workbench.proofs import Proof, check_posterior, check_root
from workbench.workloads.problems import Sampler

FASTER, SAME, SLOWER = "faster", "no change", "slower"


@dataclass(frozen=True)
class Size:
    rows: int
    features: int
    n_trees: int
    n_burn: int
    n_draws: int
    repeats: int
    proof_draws: int
    shorten: Mapping[int, int] = field(default_factory=dict)  # {5: 1, 6: 4}: to rung 5 whole, then a quarter
    peers: tuple[str, ...] | None = None  # None: all
    peer_timeout: float = 120
    memory: bool = False


class Step(NamedTuple):
    quoted: str
    direction: str


@dataclass(frozen=True)
class Ladder:
    name: str
    rungs: tuple[Rung, ...]
    estimator: str
    peers: Mapping[str, Sampler]
    proof: Callable[..., Proof]
    proof_name: str
    sizes: Mapping[str, Size]
    published_steps: tuple[Step, ...]  # from rung 2
    published_seconds: Mapping[str, float]
    published_gain: float


BART = Ladder(
    name="BART",
    rungs=mcmc.RUNGS,
    estimator="BARTRegressor",
    peers=MCMC_PEERS,
    proof=check_posterior,
    proof_name="the total variation distance from the exact posterior over 62 trees",
    sizes={
        "tiny": Size(300, 5, 5, 4, 4, 2, 2_000, {6: 2}, peers=()),
        "quick": Size(20_000, 20, 30, 40, 60, 5, 10_000, {6: 10}, peers=("dbarts", "stochtree")),
        "standard": Size(50_000, 50, 50, 100, 200, 5, 50_000, {6: 20, 12: 2}, memory=True),
        "paper": Size(50_000, 50, 200, 200, 1000, 1, 1_000_000, {5: 1, 6: 4}, peer_timeout=3600, memory=True),
    },
    published_steps=(
        Step("1.4x", FASTER),
        Step("1.8x over rung 1", FASTER),
        Step("none", SAME),
        Step("none", SAME),
        Step("slower", SLOWER),
        Step("the largest step so far", FASTER),
        Step("nearly 2x", FASTER),
        Step("from 8.2x in all to 15x", FASTER),
        Step("none", SAME),
        Step("little", SAME),
        Step("none", SAME),
        Step("36 s to 25 s", FASTER),
    ),
    published_seconds={
        "Rung 1": 480,
        "Rung 13": 25,
        "dbarts": 73,
        "flexBART": 107,
        "stochtree": 190,
        "BART": 382,
        "bartz, on a T4 GPU": 11,
    },
    published_gain=20,
)

XBART = Ladder(
    name="XBART",
    rungs=from_root.RUNGS,
    estimator="XBARTRegressor",
    peers=GROW_FROM_ROOT_PEERS,
    proof=check_root,
    proof_name="the largest error in the chances of the root's four outcomes",
    sizes={
        "tiny": Size(300, 5, 3, 2, 2, 2, 1_000, {1: 2}, peers=()),
        "quick": Size(8_000, 20, 15, 2, 3, 5, 2_000, {1: 5}),
        "standard": Size(20_000, 50, 16, 15, 25, 5, 10_000, {1: 40, 8: 10}, memory=True),
        "paper": Size(50_000, 50, 200, 15, 25, 1, 100_000, {1: 10}, peer_timeout=3600, memory=True),
    },
    published_steps=(
        Step("41 min to 2", FASTER),
        Step("3.5x slower", SLOWER),
        Step("none", SAME),
        Step("7 min to 5", FASTER),
        Step("almost none", SAME),
        Step("5 min to 2, on 10 cores", FASTER),
        Step("little", SAME),
        Step("2 min to 28 s", FASTER),
        Step("little", SAME),
        Step("almost none", SAME),
        Step("29 s to 27", SAME),
        Step("27 s to 23", FASTER),
    ),
    published_seconds={"Rung 1": 2460, "Rung 13": 23, "XBART": 39, "stochtree": 87},
    published_gain=119,
)
