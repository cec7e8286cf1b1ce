import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import workbench
from notebook_runs import run_tiny
from workbench.reports import Report
from workbench.studies import causal

MARKUP = "<b>a&b</b>"
ROLES = {"outcome": "gain", "treatment": "arm", "treated": "drug"}


def trial(rows=400):
    rng = np.random.default_rng(0)
    risk, site = rng.normal(size=rows), rng.choice(["x", "y"], rows)
    chance = ndtr(1.2 * risk)
    z = rng.random(rows) < chance
    gain = 2 * risk + z * np.where(site == "x", -1, -3) + 0.3 * rng.normal(size=rows)
    arm = np.where(z, "drug", "placebo")
    return pd.DataFrame({MARKUP: risk, "site": site, "arm": arm, "chance": chance, "gain": gain})


def saved(table, folder):
    table.to_csv(folder / "trial.csv", index=False, sep=";", decimal=",")
    return str(folder / "trial.csv")


def reported(study, **settings):
    final, report = causal.fit(study, "tiny", random_state=0, n_jobs=1, **settings), Report("causal", "")
    report.chart = lambda chart, caption: chart.to_dict(validate=False)
    causal.show_data(report, study)
    for show in (causal.show_overlap, causal.show_average, causal.show_subgroups, causal.show_convergence):
        show(report, study, final)
    causal.conclude(report, study, final)
    return final, report.results


def test_an_untidy_file_gives_the_true_effect_where_the_raw_one_has_the_wrong_sign(tmp_path):
    table, out = trial(), tmp_path / "out"
    table.loc[1, "arm"], table.loc[4, "gain"] = None, None
    options = {"drop": "chance", "n_burn": 300, "n_draws": 50, "n_jobs": 1}
    run = run_tiny("causal", out, charts=6, data=saved(table, tmp_path), **ROLES, **options)
    assert not run.page.select("b") and "smoking" not in run.text
    assert run.results.figures["effect"] == pytest.approx(-2, abs=0.25)
    assert run.results.figures["raw_difference"] > 0
    for fact in ("arm is missing (data rows 2)", "drug rather than placebo", "Overlap is poor", "No hidden"):
        assert fact in " ".join(run.text.split())
    assert_allclose([row["effect"] for row in run.rows("subgroups")[:2]], [-1, -3], atol=0.3)
    observed, weighted = (row["gap"] for row in run.rows("balance") if row["column"] == MARKUP)
    assert observed > 2 * weighted
    effects = pd.read_csv(out / "effects.csv")
    assert_allclose(
        effects["effect"], workbench.load(out / "model.forest").effect(table.iloc[effects["row"] - 1])
    )
    assert len(effects) == 398


def test_the_bundled_study_needs_no_parameters():
    study = causal.prepare("nhefs")
    assert (study.treatment, study.data.X.shape, study.labels.sum()) == ("qsmk", (1566, 9), 403)
    assert study.amount(3.2) == "3.20 kg"


def test_a_given_propensity_and_an_outcome_of_two_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = trial(60).assign(gain=lambda t: np.where(t["gain"] > -1, "well", "ill"), empty=np.nan)
    study = causal.prepare(saved(table, tmp_path), **ROLES, propensity="chance", subgroups=["site"])
    final, results = reported(study, n_chains=1)
    assert list(study.data.X) == [MARKUP, "site", "empty"]
    assert_allclose(final.propensity, table["chance"])
    assert "changes the chance that gain is well by" in results.headline
    assert f"by {100 * results.figures['effect']:#.3g} percentage points" in results.headline
    assert final.model.outcome == "binary"


def test_a_planted_difference_between_the_sexes_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = workbench.load_dataset("nhefs")
    table["wt82_71"] += 3 * table["qsmk"] * (table["sex"] == 0)
    study = causal.prepare(saved(table, tmp_path), "wt82_71", "qsmk", subgroups="sex,race", unit="kg")
    _, results = reported(study, n_trees=50, n_burn=300, n_draws=300)
    men, women, *_ = results.tables["subgroups"]["rows"]
    assert men["effect_low"] < women["effect_high"]  # their own intervals overlap
    assert 0 < men["difference_low"] < 3 < men["difference_high"]
    found = f"where sex is 0, the effect is higher than in the other rows by {men['difference']:.2f} kg"
    assert found in results.headline and len(results.tables["standing_apart"]["rows"]) == 1


def test_groups_widen_the_interval_of_a_treatment_given_to_whole_schools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, school = np.random.default_rng(1), np.repeat(np.arange(20), 20)
    gain = rng.normal(size=20)[school] + 0.3 * rng.normal(size=400)
    table = pd.DataFrame({"school": school, "age": rng.random(400), "arm": school % 2, "gain": gain})
    path, widths = saved(table, tmp_path), []
    for options in ({"drop": "school"}, {"groups": "school"}):
        _, results = reported(causal.prepare(path, "gain", "arm", **options), n_burn=200, n_draws=200)
        widths.append(results.figures["effect_high"] - results.figures["effect_low"])
    assert widths[1] > 2 * widths[0]
    assert "do not settle its sign" in results.headline and "Among subgroups" not in results.headline


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"treatment": None}, "Name two columns"),
        ({"treatment": "dose"}, "no column 'dose'"),
        ({"treatment": "gain"}, "different columns"),
        ({"treatment": "chance"}, "two different values"),
        ({"treated": None}, "Say which of .* is the treatment"),
        ({"treated": "pill"}, "treated must be one of"),
        ({"propensity": MARKUP}, "propensity is not from 0 to 1"),
        ({"subgroups": ["age"]}, "no column 'age'"),
        ({"drop": [MARKUP, "site", "chance"]}, "no column to adjust for"),
        ({"level": 95}, "level"),
        ({"groups": "arm"}, "different columns"),
    ],
)
def test_mistakes_are_named(tmp_path, options, fault):
    with pytest.raises(ValueError, match=fault):
        causal.fit(causal.prepare(saved(trial(40), tmp_path), **ROLES | options), "tiny")
