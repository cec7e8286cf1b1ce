"""Offsets past 2^31, in sparse files whose untouched pages take no room."""

import tempfile

import numpy as np
import pytest

from forest_kernels.draws import DrawKernel

FAR = 2**31 + 5


def far_array(dtype, values):
    with tempfile.TemporaryFile() as file:
        array = np.memmap(file, dtype, "w+", shape=(FAR + len(values), *np.shape(values)[1:]))
    array[FAR:] = values
    return array


@pytest.mark.parametrize("n_rows", [2, 10])
def test_splits_and_leaves_past_two_to_the_31_are_found(n_rows):
    kernel = DrawKernel(
        feature=np.array([0]),
        threshold=np.array([0.5]),
        flags=np.array([0]),
        set_start=np.zeros(2, int),
        set_words=np.zeros(1),
        split_start=np.array([FAR, FAR + 1]),
        splits=far_array(np.int32, [[0, 0, 1]]),
        first_leaf=np.array([0]),
        value_start=np.array([[FAR]]),
        tree_shape=np.array([[0]]),
        values=far_array(np.float64, [3, 7]),
    )
    out = np.empty((1, n_rows))
    kernel.predict(np.arange(n_rows)[:, None] % 2.0, 10, out)
    assert out.tolist() == [[13, 17] * (n_rows // 2)]
