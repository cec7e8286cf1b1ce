import numpy as np
import pandas as pd
import pytest

from workbench import BARTClassifier, BARTRegressor, interpret
from workbench.charts.theme import to_svg


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(2007, 2010, 200), "size.m[2]": rng.random(200)})
    X["town"], X["day"] = rng.choice(["east", "west"], 200), pd.date_range("2020-01-01", periods=200)
    y = 5 * (X["town"] == "west") + 2 * X["size.m[2]"] + rng.normal(0, 0.1, 200)
    X.loc[:9, "size.m[2]"] = np.nan
    return X, y


def test_the_menu_opens_on_the_column_that_matters_and_holds_its_partial_dependence(table):
    X, y = table
    model = BARTRegressor(10, 200, 20, 1, random_state=0).fit(X, y)
    chart = interpret.explore(model, X, max_rows=3)
    assert chart.params[0].bind.labels[:2] == ["town", "size.m[2]"]
    points = pd.DataFrame(chart.datasets["points"]).query("column == 1")
    expected = interpret.partial_dependence(model, X, "size.m[2]")
    for field, name in {"value": "size.m[2]", "mean": "mean", "mean_high": "mean_high"}.items():
        np.testing.assert_allclose(points.query("row < 0")[field], expected[name], rtol=1e-5)
    assert points.query("row >= 0")["row"].nunique() == 3
    svg = to_svg(chart)
    assert ">west<" in svg and "NaN" not in svg
    with pytest.raises(ValueError, match="Did you mean 'town'"):
        interpret.explore(model, X, "twon")


def test_each_class_gets_its_lines(table):
    X, y = table
    model = BARTClassifier(5, 10, 10, 1, random_state=0).fit(X, pd.qcut(y, 3, ["low", "mid", "high"]))
    svg = to_svg(interpret.explore(model, X, "year"))
    assert all(f">{word}<" in svg for word in ("low", "mid", "high", "2008"))
