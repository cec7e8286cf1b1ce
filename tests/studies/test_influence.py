from types import SimpleNamespace
from unittest.mock import Mock

from workbench import BARTRegressor, load_dataset
from workbench.studies.fit.influence import most_influential, show_importance


def test_the_report_ranks_penguins_by_importance_and_still_records_the_shares():
    penguins = load_dataset("penguins").dropna(subset="body_mass_g")
    X = penguins.drop(columns="body_mass_g")
    model = BARTRegressor(n_burn=100, n_draws=25, random_state=0, progress=False).fit(
        X, penguins["body_mass_g"]
    )
    report = Mock()
    show_importance(report, model, X)
    name, table = report.record.call_args.args
    assert name == "features"
    assert {"importance_low", "importance_high", "share", "splits"} <= set(table)
    assert set(table["column"][:3]) == {"species", "flipper_length_mm", "sex"}
    assert "year" in table["column"][-2:].tolist()
    assert most_influential(model, SimpleNamespace(X=X), 3) == table["column"][:3].tolist()
