import numpy as np
import pandas as pd
import pytest

from notebook_runs import run_tiny
from workbench.bench import Absent, Settings, simulate
from workbench.studies import intervals, varying_noise


def test_the_report_gives_the_figures_of_a_plain_fit(tmp_path):
    run = run_tiny("intervals", tmp_path, repeats=2, seed=3)
    assert len(run.rows("samplers")) == 6
    problem = simulate("friedman", 200, 5, seed=4)
    model = intervals.make_plan("tiny", 3).models()["Default"].set_params(random_state=4).fit(*problem[:2])
    low, high = model.predict_interval(problem.X_test).T
    (found,) = (row for row in run.rows("runs") if (row["sampler"], row["repeat"]) == ("Default", 1))
    assert found["coverage"] == pytest.approx(np.mean((low <= problem.f_test) & (problem.f_test <= high)))
    assert found["width"] == pytest.approx(np.mean(high - low))
    assert len(run.rows("noise_by_fifth")) == 3 * 5
    assert f"{run.rows('noise')[1]['worst_fifth']:.1%} with varying noise" in run.results.headline


def test_an_absent_peer_is_listed_and_not_scored(monkeypatch):
    def absent(*_):
        raise Absent("install it")

    monkeypatch.setitem(intervals.MCMC_PEERS, "dbarts", absent)
    found = intervals.run(intervals.make_plan("tiny", 0, peers=["dbarts"]))
    assert found.iloc[-1][["sampler", "status", "note"]].tolist() == ["dbarts", "absent", "install it"]
    assert "dbarts" not in set(intervals.means(found)["sampler"])


def test_only_a_gain_at_no_cost_beats_the_default():
    samplers = {
        "Default": (0.9, 1, 1, 1),
        "covers": (0.95, 1, 1, 1),
        "closer": (0.9, 1, 0.9, 1),
        "slower": (0.95, 1, 0.9, 1.5),
        "further": (0.95, 1, 1.2, 1),
        "alike": (0.905, 1, 0.98, 1),
        "XBART": (0.95, 1, 0.5, 0.5),  # not posterior draws, so never the default
    }
    found = pd.DataFrame(samplers, intervals.FIGURES).T.rename_axis("sampler").reset_index()
    assert intervals.better_than_default(found.assign(case="a", status="ok", ours=True)) == [
        "covers",
        "closer",
    ]


@pytest.mark.parametrize(
    "given",
    [
        {"truths": ["cosine"]},
        {"rows": [5]},
        {"features": 2},
        {"repeats": 0},
        {"peers": ["x"]},
        {"tables": "glass"},
    ],
)
def test_mistakes_are_named(given):
    with pytest.raises(ValueError, match=f"^{next(iter(given))} must"):
        intervals.make_plan("quick", 0, **given)


def test_lists_may_come_as_bare_papermill_gives_them():
    plan = intervals.make_plan("quick", 0, "dbarts,BART", truths="sine", rows=500, tables="nhefs")
    assert (list(plan.peers), plan.truths, plan.rows, plan.tables) == (
        ["dbarts", "BART"],
        ["sine"],
        [500],
        ["nhefs"],
    )


def planted(busy=False, **samplers):
    samplers = {"One chain": (0.7, 1, 1.3, 0.25), "Default": (0.9, 1, 1, 1)} | samplers
    found = pd.DataFrame(samplers, intervals.FIGURES).T.rename_axis("sampler").reset_index()
    return found.assign(case="a", status="ok", ours=~found["sampler"].isin(["dbarts", "bartz"]), busy=busy)


@pytest.mark.parametrize(
    ("given", "words", "absent"),
    [
        ({"warm": (0.905, 1, 0.98, 1)}, "None of our other MCMC settings beats", "Better"),
        ({"warm": (0.9, 1, 0.8, 1)}, "for the same time, in this run: warm.", "None"),
        ({"warm": (0.9, 1, 0.8, 1.4)}, "in one way and worse in another: warm.", "None"),
        ({"warm": (0.9, 1, 0.8, 1.4), "busy": True}, "warm. The machine was busy", "same time"),
        ({"dbarts": (0.72, 1, 1, 9)}, "dbarts, the only peer run there, reaches 72.0%", "highest"),
        ({"dbarts": (0.72, 1, 1, 9), "bartz": (0.8, 1, 1, 9)}, "bartz, the highest of 2 peers", "only"),
    ],
)
def test_the_answer_follows_the_table(given, words, absent):
    answer = intervals.headline(planted(**given))[0]
    assert words in answer and absent not in answer
    assert "at 70.0% of points" in answer and "four chains at 90.0%" in answer


def test_the_figures_of_planted_intervals():
    centre = np.arange(100.0)[::-1]
    rows = pd.DataFrame({"predicted": centre, "observed": centre + 3 * (centre >= 90), "fit_seconds": 1})
    found = pd.concat(
        [
            rows.assign(model=name, low=centre - reach, high=centre + reach, table="diamonds", absent="")
            for name, reach in {varying_noise.CONSTANT: 1, varying_noise.VARYING: 4}.items()
        ],
        ignore_index=True,
    )
    whole, fifths = varying_noise.figures(found)
    assert fifths.loc[fifths["model"] == varying_noise.CONSTANT, "coverage"].tolist() == [1, 1, 1, 1, 0.5]
    assert whole["interval_score"].tolist() == pytest.approx([2 + 20 * 2 * 0.1, 8])
    words = "50.0% in the worst fifth of the rows with constant noise, and 100.0% with varying noise."
    assert varying_noise.conclusion(found)[0].endswith(words)


def test_an_absent_noise_peer_is_not_scored(monkeypatch):
    def absent(*_):
        raise Absent("install it")

    monkeypatch.setitem(varying_noise.NOISE_PEERS, varying_noise.STOCHTREE, absent)
    found = varying_noise.run(["penguins"], 50, [varying_noise.STOCHTREE], Settings(5, 5, 5))
    assert found["absent"].iloc[-1] == "install it"
    assert "stochtree" not in varying_noise.conclusion(found)[0]
