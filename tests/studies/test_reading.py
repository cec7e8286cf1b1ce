"""The notebooks' options for reading a table, as bare papermill passes them."""

import numpy as np
import pytest

from workbench import ForestBuilder
from workbench.studies import causal, fit, score


@pytest.fixture
def path(tmp_path):
    rows = "".join(f"{i},{i % 3},{i % 2},{'Unknown' if i == 4 else i % 5},{i * i}\n" for i in range(12))
    (tmp_path / "a.csv").write_text(f"id,zone,dosed,age,price\n,,,years,$\n{rows}")
    return str(tmp_path / "a.csv")


def test_fit_and_causal(path):
    options = {"header": "1-2", "missing": "Unknown,-9", "drop": "id", "categorical": "zone"}
    data = fit.prepare(path, "price", **options)
    assert [(c.name, c.kind) for c in data.columns] == [
        ("zone", "category"),
        ("dosed", "number"),
        ("age", "number"),
    ]
    assert np.isnan(data.encoded).sum() == 1 and data.columns[2].missing == ("Unknown", "-9")
    assert causal.prepare(path, "price", "dosed", subgroups="zone,age", **options).subgroups == [
        "zone",
        "age",
    ]
    with pytest.raises(ValueError, match=r"'dose', which `treatment` names\. Did you mean 'dosed'"):
        causal.prepare(path, "price", "dose", **options)


def test_score(path, tmp_path):
    builder = ForestBuilder(["age"])
    builder.add_tree(builder.leaf(1.0))
    builder.build().save(tmp_path / "a.forest")
    scoring = score.load_scoring(str(tmp_path / "a.forest"), path, "tiny", 1, "Unknown,0", {"header": "1-2"})
    np.testing.assert_array_equal(scoring.X[:6, 0], [np.nan, 1, 2, 3, np.nan, np.nan])
