import numpy as np
import pytest

from workbench.timing.harness import Absent
from workbench.workloads import real

SHAPES = {
    "diamonds": (53_940, 9),
    "weather": (26_114, 10),
    "bikes": (17_379, 12),
    "flights": (60_000, 9),
    "california": (20_640, 8),
    "wages": (28_155, 6),
}


@pytest.mark.parametrize("name", real.REAL_TABLES)
def test_a_real_table_becomes_finite_numbers(name):
    try:
        problem = real.real_problem(name, n_test=100)
    except Absent as how:
        pytest.skip(str(how))
    rows, columns = SHAPES[name]
    assert problem.X.shape == (rows - 100, columns) and problem.X_test.shape == (100, columns)
    assert all(np.isfinite(part).all() for part in problem)


def test_text_becomes_categories_and_the_price_its_logarithm():
    X, y = real.real_table("diamonds")
    assert list(X.select_dtypes("category")) == ["cut", "color", "clarity"]
    assert np.exp(y.min()) == pytest.approx(326)
    assert np.corrcoef(np.log(X["carat"]), y)[0, 1] > 0.95


def test_an_unknown_table_is_refused_with_the_list():
    with pytest.raises(ValueError, match=r"diamonds, weather.*not .diamond.*diamonds"):
        real.real_table("diamond")
