"""The threads and memory that fitting and intervals take."""

import tracemalloc

import numpy as np
import pytest

from workbench import BARTClassifier, BARTRegressor
from workbench.bart import Sampler

X = np.random.default_rng(0).random((300, 3))


@pytest.mark.parametrize(("n_chains", "n_jobs", "each"), [(1, 2, 2), (2, 7, 3), (4, 2, 1)])
def test_cores_beyond_the_chains_are_shared_among_them(monkeypatch, n_chains, n_jobs, each):
    seen = []
    monkeypatch.setattr(Sampler, "record", lambda own, record=Sampler.record: seen.append(own) or record(own))
    BARTRegressor(2, 0, 1, n_chains, n_jobs, 0, False, auto=False).fit(X, X[:, 0])
    assert [sampler._chain.state.n_threads for sampler in seen] == [each] * n_chains


def test_intervals_of_a_hundred_classes_need_little_memory():
    model = BARTClassifier(1, 0, 5, 1, 1, 0, False).fit(X, np.arange(300) % 100)
    model.fit_ = model.fit_.take(np.arange(1000) % 5)  # whose chances, all at once, would fill 240 MB
    tracemalloc.start()
    try:
        with np.errstate(all="raise"):
            ends = model.predict_interval(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ends.shape == (300, 100, 2)
    assert peak < 80e6
