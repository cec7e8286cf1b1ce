"""The Shapley kernels under sanitizers, and on the instruction sets that this processor may lack."""

from pathlib import Path

import pytest

import builds

HERE = Path(__file__).parent
ROWS_PER_INSTRUCTION_SET = 2 * 133


@pytest.mark.parametrize("flavor", ["emulated", "address", "clang"])
def test_the_kernel_tests_pass_on_another_build(flavor):
    builds.rerun_tests(flavor, ["shapley"], str(HERE / "test_shapley.py"))


def test_contributions_add_up_on_arm():
    n_rows, wrong = map(int, builds.run_driver("aarch64", HERE / "shapley_driver.c", "shapley").split())
    assert (n_rows, wrong) == (2 * ROWS_PER_INSTRUCTION_SET, 0)
