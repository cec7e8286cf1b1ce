import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library

import numpy as np
import pytest

from builds import ROOT
from forest_kernels import cores, predict
from random_forests import edge_rows, random_forest

BACKENDS = [name for name in predict.BACKENDS if name != "openmp" or predict.has_openmp()]
SETUP = """
import ctypes.util, os, signal, sys, numpy as np, psutil

def load():
    from random_forests import random_forest
    return random_forest(0, n_features=3), np.random.default_rng(0).normal(size=(5000, 3))

def n_threads():
    return psutil.Process().num_threads()

def in_child(holds):
    if not (child := os.fork()):
        signal.alarm(90)  # ends a child that hangs
        os._exit(not holds())
    assert os.waitpid(child, 0)[1] == 0
    return True
"""


def run_python(code):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", SETUP + code], env=environment, check=True, timeout=100)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kernel", ["sweep", "walk"])
def test_threads_change_no_bit_even_with_several_callers(backend, kernel):
    forest = random_forest(1, max_leaves=40, n_outputs=3)
    X = edge_rows(forest, 3001)
    expected = forest.compile(n_jobs=1).predict_raw(X)
    predictor = forest.compile(threads=backend, n_jobs=3, kernel=kernel, force_threads=True)
    sizes = [2, 3, 4, 5, 97, 770, 3001] * 2
    with ThreadPoolExecutor(3) as callers:
        for size, got in zip(sizes, callers.map(lambda n: predictor.predict_raw(X[:n]), sizes), strict=True):
            np.testing.assert_array_equal(got, expected[:size])


def test_the_pool_starts_when_needed_sleeps_when_idle_and_survives_a_fork():
    run_python("""
forest, X = load()
before = {thread.id for thread in psutil.Process().threads()}
expected = forest.compile(n_jobs=3).predict_raw(X[:8])
assert n_threads() == len(before)
predictor = forest.compile(n_jobs=3, force_threads=True)
predictor.predict_raw(X)
assert n_threads() == len(before) + 2
assert not any("libfw_openmp" in str(m) for m in getattr(psutil.Process(), "memory_maps", list)())
if sys.platform == "linux":  # a worker that spins for ever is never seen asleep
    for worker in {thread.id for thread in psutil.Process().threads()} - before:
        while psutil.Process(worker).status() != psutil.STATUS_SLEEPING:
            os.sched_yield()
in_child(lambda: (predictor.predict_raw(X[:8]) == expected).all() and n_threads() == 3)
""")


# Another library's parallel region, on the runtime that ours is linked to, as LightGBM's are.
OPENMP = """
runtime = ctypes.CDLL(ctypes.util.find_library("gomp"))

def their_region():
    members = []
    runtime.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(members.append), None, 2, 0)
    return len(members) == 2

def our_region():
    forest, X = load()
    predictor = forest.compile(threads="openmp", n_jobs=2, force_threads=True)
    return (predictor.predict_raw(X) == forest.compile(n_jobs=1).predict_raw(X)).all()
"""


@pytest.mark.skipif(not (predict.has_openmp() and find_library("gomp")), reason="needs GCC's OpenMP")
@pytest.mark.parametrize(
    "steps",
    [
        "assert their_region(); in_child(lambda: our_region() and in_child(our_region))",
        "assert our_region(); in_child(their_region); assert their_region(); in_child(our_region)",
    ],
    ids=["imported after the fork", "used before the fork"],
)
def test_openmp_works_in_a_forked_child_whoever_used_it_first(steps):
    run_python(OPENMP + steps)


def test_a_build_without_openmp_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(predict, "library_path", lambda name: tmp_path / name)
    with pytest.raises(ValueError, match="without OpenMP"):
        random_forest(0).compile(threads="openmp")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, [2]),
        ("3:cpu:/gone", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, [1]),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_container_quotas(tmp_path, membership, files, expected):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.quotas(tmp_path / "cgroup", tmp_path) == expected


def test_the_default_follows_affinity_and_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(6)), raising=False)
    monkeypatch.setattr(cores, "quotas", lambda *paths: [])
    assert [cores.count_threads(n) for n in (None, -1, -2, -9, 8)] == [6, 6, 5, 1, 8]
    monkeypatch.setattr(cores, "quotas", lambda *paths: [4, 9])
    assert random_forest(0).compile().plan.n_jobs == 4
