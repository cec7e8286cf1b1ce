import ctypes
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import builds
from forest_kernels import isa
from forest_kernels.ladders import from_root, mcmc, readable
from forest_kernels.ladders.trackers import bind_partition
from forest_kernels.library import load_library
from workbench.bench import Settings, score_draws, simulate
from workbench.proofs import CASES, check_posterior, check_prior, check_root

PROBLEM = simulate("friedman", n=403, p=7, n_test=100)
SETTINGS = Settings(n_trees=20, n_burn=30, n_draws=10)


def each(rungs):
    return pytest.mark.parametrize("rung", rungs, ids=lambda rung: rung.title)


def draws(sampler, settings=SETTINGS):
    return sampler(*PROBLEM[:3], settings)["draws"]


@pytest.mark.parametrize("rungs", [mcmc.RUNGS, from_root.RUNGS])
def test_each_rung_swaps_one_piece_and_can_show_it(rungs):
    assert len(rungs) == 13
    for before, rung in pairwise(rungs):
        changed = [name for name, piece in vars(rung.pieces).items() if piece != getattr(before.pieces, name)]
        assert changed == [rung.swapped]
        assert getattr(rung.pieces, rung.swapped).__name__ in rung.source()
    assert all(piece.__name__ in rungs[0].source() for piece in vars(rungs[0].pieces).values())


def test_a_piece_is_shown_with_its_kernel():
    assert "def descend_every_level" in mcmc.RUNGS[5].source()


@each(mcmc.RUNGS)
def test_every_mcmc_rung_passes_the_enumeration(rung):
    assert check_posterior(rung.trees, draws=20_000)


@pytest.mark.parametrize("case", CASES)
def test_the_readable_sampler_passes_every_case(case):
    assert check_posterior(readable.trees, case, 200_000 if case == "no limits" else 40_000)


def test_the_readable_sampler_recovers_the_prior():
    assert all(check_prior(readable.trees, 100_000))


@each(mcmc.RUNGS)
def test_every_mcmc_rung_draws_what_the_readable_sampler_does(rung):
    """So the long proofs above hold for all of them."""
    np.testing.assert_allclose(draws(rung.sampler), draws(readable.sampler), atol=1e-3)


@each(from_root.RUNGS)
def test_every_grow_from_root_rung_has_the_right_root(rung):
    assert check_root(rung.trees, draws=5000 if rung is from_root.RUNGS[-1] else 1500)


@pytest.mark.parametrize(("first", "last"), [(1, 2), (3, 4), (5, 13)])
def test_rungs_with_one_way_to_choose_grow_the_same_trees_on_any_threads(first, last):
    short = Settings(n_trees=10, n_burn=2, n_draws=2)
    expected = draws(from_root.RUNGS[first - 1].sampler, short)
    for rung in from_root.RUNGS[first:last]:
        np.testing.assert_allclose(draws(rung.sampler, replace(short, threads=3)), expected, atol=1e-3)


@each([mcmc.RUNGS[-1], from_root.RUNGS[1], from_root.RUNGS[-1]])
def test_the_samplers_learn_and_their_residuals_follow_their_trees(rung):
    assert score_draws(draws(rung.sampler), PROBLEM.f_test)["rmse"] < 0.4 * PROBLEM.f_test.std()
    X, y = np.column_stack([PROBLEM.X, np.ones(403), PROBLEM.X[:, 3] > 0.5]), PROBLEM.y
    chain, fitted = rung.chain_type(X, y, rung.base.default_model(y, 5), seed=0), np.zeros(len(y))
    for _ in range(20):
        chain.sweep()
        chain.draw_sigma()
    for tree in chain.trees:
        readable.add_prediction(tree, chain.X, fitted)
        assert tree["count"][tree["kind"] == readable.LEAF].min() >= chain.model.min_leaf
    np.testing.assert_allclose(chain.residual, y - fitted, atol=1e-3)


@each([mcmc.RUNGS[0], mcmc.RUNGS[9], mcmc.RUNGS[-1], from_root.RUNGS[-1]])
def test_a_table_with_no_cut_gives_the_mean_and_a_missing_value_is_refused(rung):
    X = np.ones((len(PROBLEM.y), 2))
    assert rung.sampler(X, PROBLEM.y, X[:1], SETTINGS)["draws"].mean() == pytest.approx(
        PROBLEM.y.mean(), 0.05
    )
    with pytest.raises(ValueError, match="finite"):
        rung.sampler(X * np.nan, PROBLEM.y, X, SETTINGS)


@pytest.mark.parametrize("emulated", [False, True])
def test_the_vector_partition_on_every_instruction_set(emulated):
    if emulated:
        library, names = (
            ctypes.CDLL(builds.build("emulated", "ladders") / "libfw_ladders.so"),
            ("avx512", "neon"),
        )
    else:
        library, names = load_library("ladders"), isa.available()
    rng = np.random.default_rng(0)
    column = rng.integers(256, size=500, dtype=np.uint8)
    for name in names:
        partition = bind_partition(library, name)
        for count, cut in zip([*range(70), 400, 400], [*rng.integers(256, size=70), 0, 255], strict=True):
            rows = rng.permutation(500).astype(np.uint32)
            before, spare = rows.copy(), np.full(500, 999, np.uint32)
            left = column[rows[:count]] <= cut
            assert partition(rows[:count], column, cut, spare[:count]) == left.sum()
            assert rows.tolist() == [*before[:count][left], *before[:count][~left], *before[count:]]
            assert (spare[count:] == 999).all()
