import hashlib
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import workbench
from notebook_runs import run_tiny
from workbench.cli import main
from workbench.reports import Report, read_results
from workbench.studies import fit
from workbench.studies.fit.influence import most_influential

MARKUP = "<b>a&b</b>"


def houses(rows=150):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": range(rows),
            MARKUP: rng.normal(size=rows),
            "zone": rng.choice([1, 2, 3], rows),
            "sold": pd.to_datetime(rng.integers(19_000, 19_400, rows), unit="D").strftime("%d/%m/%Y"),
            "note": rng.choice(["1", "2", "3", "ask"], rows),
        }
    )
    return table.assign(price=np.exp(table[MARKUP] + (table["zone"] == 2) + 0.1 * rng.normal(size=rows)))


@pytest.fixture
def prepare(tmp_path):
    def prepare(table, target="price", **options):
        table.drop(columns=["id", "note"], errors="ignore").to_csv(tmp_path / "a.csv", index=False)
        return fit.prepare(str(tmp_path / "a.csv"), target, **options)

    return prepare


class Page(Report):
    """Keeps its notes, and checks its charts without drawing them."""

    def __init__(self):
        super().__init__("fit", "", noise="auto", n_trees=None, folds=None)
        self.text = ""

    def note(self, text, warning=False):
        self.text += f"{'Warning: ' * bool(warning)}{text}\n"

    def chart(self, chart, caption=""):
        chart.to_dict(validate=False)


def whole_report(model, data, folds=1):
    """By the calls that the released notebook makes."""
    held_out, final = fit.validate(model, data, folds, 0.95, "tiny"), fit.fit_all_rows(model, data)
    report = Page()
    fit.show_data(report, data)
    fit.show_accuracy(report, data, held_out)
    fit.show_uncertainty(report, data, held_out)
    fit.show_convergence(report, data, final)
    fit.show_features(report, final)
    fit.show_shapes(report, data, final, 0.9)
    fit.show_timings(report, data, held_out, final)
    fit.conclude(report, data, held_out, final)
    return report


def tiny(data, **settings):
    return fit.make_model(data, "bart", "tiny", random_state=0, n_jobs=1, progress=False, **settings)


def test_an_untidy_file_becomes_a_report_and_a_model_that_predicts(tmp_path, capsys):
    table, path, out = houses(), tmp_path / "houses.csv", tmp_path / "out"
    table.loc[[2, 4], "price"] = np.nan, np.inf
    table.loc[7, MARKUP] = np.nan
    path.write_text("Sales\n\n" + table.to_csv(index=False, sep=";", decimal=","))
    options = {"target": "price", "drop": "note", "categorical": "zone", "transform": "log", "folds": 2}
    run = run_tiny("fit", out, charts=6, data=str(path), n_jobs=1, **options)
    assert not run.page.select("b")
    for fact in (
        "price is missing (data rows 3)",
        "price is infinite (data rows 5)",
        "Column 'id' counts the rows",
        "2-fold cross-validation: each of the 148 rows",
        hashlib.sha256(path.read_bytes()).hexdigest(),
        run.results.machine["isa"],
    ):
        assert fact in " ".join(run.text.split())
    kinds = {row["column"]: (row["kind"], row["missing"]) for row in run.rows("columns")}
    assert [kinds[name] for name in (MARKUP, "zone", "sold")] == [("number", 1), ("category", 0), ("date", 0)]
    assert run.rows("features")[0]["column"] == MARKUP
    assert run.rows("accuracy")[0]["r2"] > 0.3

    rows = workbench.read_table(path, drop=["note"], categorical=["zone"]).drop([2, 4])
    model = workbench.load(out / "model.forest")
    again = type(model)(**model.get_params()).fit(rows.drop(columns="price"), rows["price"])
    assert_allclose(model.sigma_, again.sigma_)

    (tmp_path / "new.csv").write_text(f"sold,zone,{MARKUP},id\n01/02/2022,2.0,0.5,1\n01/02/2022,9,,2\n")
    capsys.readouterr()
    assert main(["predict", str(out / "model.forest"), str(tmp_path / "new.csv"), "--level", "0.8"]) == 0
    printed, warned = capsys.readouterr()
    assert warned == "Warning: Labels unseen in training are treated as missing: column 'zone' has '9'.\n"
    new = pd.DataFrame(
        {"id": [1, 2], MARKUP: [0.5, None], "zone": [2, None], "sold": pd.Timestamp("2022-02-01")}
    )
    intervals = [model.predict_interval(new, 0.8, kind) for kind in ("mean", "observation")]
    assert_allclose(pd.read_csv(io.StringIO(printed)), np.column_stack([model.predict(new), *intervals]))


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"target": None}, "Name the column to predict.*'price'"),
        ({"target": "cost"}, "no column 'cost'"),
        ({"target": "sold"}, "must hold numbers"),
        ({"drop": ["price"]}, "is the target"),
        ({"drop": [MARKUP, "zone", "sold"]}, "no column to predict"),
        ({"categorical": ["town"]}, "no column 'town'"),
        (
            {"target": "zone", "categorical": ["zone"], "transform": "log"},
            "transform needs a target of numbers",
        ),
        ({"target": "prise"}, "`target` names. Did you mean 'price'"),
        ({"groups": "zon"}, "`groups` names. Did you mean 'zone'"),
        ({"model": "count"}, "Did you mean 'counts'"),
        ({"model": "counts"}, "'price' to be whole .* rows 1, 2"),
        ({"model": "survival"}, "needs `event`"),
        ({"event": "zone"}, "Say which value .* `happened`"),
        ({"event": "zone", "happened": "4"}, "happened must be one of"),
        ({"model": "numbers", "exposure": "zone"}, "exposure cannot go with"),
        ({"weight": MARKUP}, "weight needs a positive .* rows 2, "),
        ({"offset": "sold"}, "offset must name a column of numbers"),
        ({"groups": "price"}, "different columns"),
        ({"target": "zone", "order": "1,2"}, "`order` must list .* lacks 3"),
        ({"validate_by_time": "sold", "validate_by_group": "zone"}, "only one way to validate"),
        ({"transform": "sqrt"}, "transform must be one of"),
        ({"transform": "log", "target": MARKUP}, "needs a positive .* rows 2, "),
    ],
)
def test_mistakes_are_named(prepare, options, fault):
    with pytest.raises(ValueError, match=fault):
        prepare(houses(), **options)


@pytest.mark.parametrize("sampler", ["bart", "xbart"])
def test_no_row_helps_to_predict_itself(prepare, sampler):
    rng = np.random.default_rng(0)
    data = prepare(pd.DataFrame(rng.normal(size=(200, 4)), columns=["a", "b", "c", "price"]))
    model = fit.make_model(data, sampler, "tiny", n_trees=50, random_state=0, n_jobs=1, progress=False)
    held_out = fit.validate(model, data, 3, 0.9, "tiny")
    assert sorted(held_out.observed) == sorted(data.y)
    assert (held_out.accuracy()["r2"] < 0.02).all()
    assert held_out.accuracy()["coverage"].between(0.8, 0.98).all()


@pytest.mark.parametrize(
    ("sampler", "price"), [("bart", 5.0), ("xbart", np.arange(10.0)), ("bart", [*"aaaaaaabbc"])]
)
def test_the_smallest_and_dullest_tables_are_reported(prepare, tmp_path, monkeypatch, sampler, price):
    monkeypatch.chdir(tmp_path)
    data = prepare(houses(10).assign(price=price, empty=np.nan))
    model = fit.make_model(data, sampler, "tiny", n_chains=1, random_state=0, n_jobs=1, progress=False)
    report = whole_report(model, data)
    assert report.results.headline.startswith("On 2 held-out rows")
    assert "nan" not in report.results.headline


def test_a_label_column_becomes_a_classifier(tmp_path):
    table, path = houses(300).drop(columns=["id", "note"]), tmp_path / "houses.csv"
    table["price"] = np.where(table["price"] > 1.5, MARKUP, "=low")
    table.loc[3, "price"] = None
    table.to_csv(path, index=False)
    run = run_tiny("fit", tmp_path / "out", charts=5, data=str(path), target="price", folds=2, n_jobs=1)
    assert not run.page.select("b")
    assert "price is missing (data rows 4)" in " ".join(run.text.split())
    assert all(row["accuracy"] > 0.8 and row["log_loss"] < 0.45 for row in run.rows("accuracy"))
    assert sum(row["rows"] for row in run.rows("calibration")) == 2 * 299
    assert workbench.load(tmp_path / "out" / "model.forest").classes_.tolist() == [MARKUP, "=low"]


@pytest.mark.parametrize("labels", [(False, True), (0, 1), ("b", "a", "c")])
def test_probabilities_line_up_with_their_labels(prepare, labels):
    """Even when a fold's training rows lack the first label, which has one row."""
    table = houses()
    codes = (
        np.where(np.arange(150) == 0, 1, 2 * (table["zone"] == 2)) if len(labels) == 3 else table["zone"] == 2
    )
    data = prepare(table.assign(price=np.array(labels)[np.asarray(codes, int)]))
    model = fit.make_model(data, "bart", "tiny", random_state=0, n_jobs=1, progress=False)
    assert data.classes == tuple(sorted(labels))
    accuracy = fit.validate(model, data, 3, 0.95, "tiny").accuracy()
    assert (accuracy["accuracy"] > 0.97).all() and np.isfinite(accuracy["log_loss"]).all()
    assert most_influential(fit.fit_all_rows(model, data).model, data, 1) == ["zone"]
    with pytest.raises(ValueError, match="sampler must be bart"):
        fit.make_model(data, "xbart", "tiny")


def test_settings_reach_the_estimator_and_given_sizes_turn_auto_off(prepare):
    data = prepare(houses())
    priors = {"k": 3.0, "alpha": 0.5, "sparse": True}
    usual = fit.make_model(data, "bart", "quick", n_trees=None, **priors).get_params()
    assert usual.items() >= (priors | {"auto": True, "noise": "auto"}).items()
    for given in ({"n_trees": 50}, {"beta": 1.0}, {"n_burn": 9}):
        assert not fit.make_model(data, "bart", "quick", **given).auto
        assert fit.make_model(data, "bart", "quick", auto=True, **given).auto
    with pytest.raises(ValueError, match="tails does not apply to BARTCountRegressor"):
        fit.make_model(fit.prepare("fatalities"), "bart", "quick", noise="auto", tails="t")


def test_varying_noise_is_chosen_and_said(prepare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    data = prepare(pd.DataFrame({"x": x, "price": x + noise * np.where(x > 0, 2, 0.1)}))
    report = whole_report(tiny(data, n_burn=100), data)
    assert "A trial fit chose varying noise" in report.text
    assert "with varying noise" in report.results.headline
    assert report.results.resolved == {"noise": "varying", "n_trees": 20, "folds": 1}
    report = whole_report(tiny(data, noise="constant", n_burn=100), data, folds=2)
    assert 'Try noise="varying"' in report.text and "too narrow" in report.results.headline


@pytest.mark.parametrize(
    ("table", "options", "estimator", "figure"),
    [
        ("fatalities", {"validate_by_time": "year"}, "BARTCountRegressor", "deviance"),
        ("veteran", {}, "BARTSurvival", "concordance"),
        ("penguins", {"target": "year", "model": "ordered", "groups": "island"}, "BARTClassifier", "auc"),
    ],
)
def test_each_kind_of_model_is_reported_and_saved(tmp_path, monkeypatch, table, options, estimator, figure):
    monkeypatch.chdir(tmp_path)
    data = fit.prepare(table, **options)
    report = whole_report(tiny(data), data)
    results, model = read_results("results/fit"), workbench.load("results/fit/model.forest")
    assert type(model).__name__ == estimator and model.term_columns_.items() >= data.terms.items()
    assert results.figures[figure] == results.tables["accuracy"]["rows"][0][figure]
    assert (
        results.tables["diagnostics"]["rows"][0]["prediction_shift"] == model.diagnostics().prediction_shift
    )
    assert "nan" not in results.headline + report.text
    assert "results/fit/model.forest" in report.text


def test_an_order_that_is_given_is_the_model_s(prepare):
    table = houses().assign(price=lambda t: np.array(["low", "mid", "high"])[t["zone"] - 1])
    data = prepare(table, order="low,mid,high")
    assert fit.fit_all_rows(tiny(data), data).model.classes_.tolist() == ["low", "mid", "high"]


def test_whole_groups_are_held_out_so_that_their_likeness_does_not_flatter(prepare):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(30), 10)
    table = pd.DataFrame({"site": site, "height": rng.random(30)[site], "price": rng.normal(size=30)[site]})
    at_random, by_site = prepare(table, drop="site"), prepare(table, validate_by_group="site")
    assert list(by_site.X) == ["height"]
    flattered, honest = (fit.validate(tiny(d), d, 3, 0.9, "tiny") for d in (at_random, by_site))
    assert all(not set(site[train]) & set(site[test]) for train, test in honest.split.folds)
    assert (flattered.accuracy()["r2"] > 0.3).all() and (honest.accuracy()["r2"] < 0.1).all()


@pytest.mark.parametrize("folds", [1, 3])
def test_only_earlier_rows_predict_later_ones(prepare, folds):
    data = prepare(houses(), validate_by_time="sold")
    split, sold = fit.validate(tiny(data), data, folds, 0.9, "tiny").split, data.X["sold"]
    assert len(split.folds) == folds
    assert all(sold[train].max() < sold[test].min() for train, test in split.folds)


def test_a_test_file_is_read_as_the_training_one_is(prepare, tmp_path):
    table = houses().drop(columns=["id", "note"])
    table[100:].iloc[:, ::-1].assign(extra=1).to_csv(tmp_path / "test.csv", index=False, sep=";", decimal=",")
    data = prepare(table[:100], categorical="zone", test_data=str(tmp_path / "test.csv"))
    held_out = fit.validate(tiny(data), data, None, 0.9, "tiny")
    assert_allclose(held_out.observed, table["price"][100:])
    assert_allclose(held_out.ours[:, 0], fit.fit_all_rows(tiny(data), data).model.predict(data.test.X))
    assert_allclose(data.test.encoded, prepare(table, categorical="zone").encoded[100:])


def test_a_table_of_frequencies_is_warned_of(prepare):
    data = prepare(
        pd.DataFrame({"zone": np.repeat([*"abcdef"], 2), "price": [*"xy"] * 6, "n": 9}), weight="n"
    )
    report = Page()
    fit.show_data(report, data)
    fit.show_accuracy(report, data, fit.validate(tiny(data), data, 1, 0.9, "tiny"))
    assert "count as 108" in report.text and "Warning: This looks like a table of frequencies" in report.text
