"""The timing studies' sentences, from planted results."""

from dataclasses import replace

import pandas as pd
import pytest

from workbench.bench import Comparison, Outcome, Settings, simulate
from workbench.studies import compiled_forests, score, thresholds, tree_framing
from workbench.studies.boosted_races import GENERATED, SCALES, Race, Study
from workbench.studies.colors import series_color
from workbench.studies.exported_forests import as_frame, records
from workbench.studies.ladder import XBART, show
from workbench.studies.ladder.measuring import PRODUCTION, Climb
from workbench.studies.threading import findings
from workbench.timing.noise import BUSY

FEW, DISTURBED = {"rounds": 2}, {"noise": BUSY}


def planted(seconds, rounds=9, noise=""):
    return Comparison(
        (name, Outcome(name, wall=[each] * rounds, noise=noise)) for name, each in seconds.items()
    )


@pytest.fixture(scope="module")
def scoring():
    return score.load_scoring(None, None, "tiny", 1)


def score_headline(scoring, numba, **conditions):
    seconds = dict.fromkeys(scoring.options, 1e-6) | {"XGBoost": 70e-6, "mine.py": 2e-6}
    found = planted(seconds, **conditions)
    found["numba"].wall = [1e-6 * each for each in numba][: conditions.get("rounds")]
    timings = {1: found, 300: found}
    return score.conclusion(scoring, [{"rows that differ": 0}], score.advice(scoring, timings), timings)[0]


@pytest.mark.parametrize(
    ("numba", "conditions", "said"),
    [
        ([0.5] * 9, {}, "use forest.compile(engine='numba', n_jobs=1): 0.5 µs, 140x as fast as XGBoost"),
        ([0.95] * 9, {}, "use forest.compile(n_jobs=1): 1.0 µs, 70x"),
        ([0.25] * 5 + [1.2] * 4, {}, "no engine can be advised"),
        ([0.5] * 9, FEW, "no engine can be advised"),
        ([1] * 9, {}, "mine.py is 0.50x as fast as the default at 300 rows"),
    ],
)
def test_score_advises_only_what_its_table_bears_out(scoring, numba, conditions, said):
    words = score_headline(scoring, numba, **conditions)
    assert said in words and ("too few rounds" in words) == bool(conditions)


def test_score_on_a_busy_machine_gives_exactness_and_no_speed(scoring):
    exact, caveat = score_headline(scoring, [0.1] * 9, **DISTURBED).split("\n")
    assert "to the bit" in exact and caveat.startswith("The machine was busy during every timing")


def thresholds_study(*forests, **conditions):
    study = thresholds.Study("tiny")
    study.timings = as_frame(
        [row for i, timed in enumerate(forests) for row in records(timed, "float", table="t", depth=i)]
    )
    batch = planted({"float": 2, "quantized": 1}, **conditions)
    study.growth = as_frame(records(batch, "float", engine=thresholds.BATCH, trees=20))
    study.instructions = pd.DataFrame(columns=["target", "name", "ratio"])
    return study


def test_thresholds_leaves_a_disturbed_forest_out():
    true, false = {"float": 1, "FLInt": 2, "quantized": 4}, {"float": 26, "FLInt": 1, "quantized": 1}
    words = thresholds_study(planted(true), planted(false, **DISTURBED)).headline
    assert words.startswith("No clear gain on this machine.") and "busy during 2 of 5 timings" in words
    assert (
        "(FLInt) is 0.50x as fast as comparing floats, over 1 forest, and clearly faster on 0 of 1" in words
    )
    assert "quantizing wins from 20 trees" in words
    assert thresholds_study(planted(true | {"FLInt": 0.5})).headline.startswith("Yes, with FLInt thresholds.")


def test_thresholds_says_when_quantizing_never_wins():
    study = thresholds.Study("tiny")
    study.growth = as_frame(records(planted({"float": 1, "quantized": 2}), "float", engine="any", trees=20))
    assert study.growth_finding("any") == "has no lasting win up to 20 trees"


@pytest.mark.parametrize("conditions", [FEW, DISTURBED])
def test_thresholds_gives_no_verdict_from_timings_in_doubt(conditions):
    study = thresholds_study(planted({"float": 26, "FLInt": 1, "quantized": 1}, **conditions), **conditions)
    said = " ".join([study.headline, *(row["here"] for row in study.beside_published)])
    assert not any(word in said for word in ("clearly", "Yes", "wins", "the finding"))
    assert ("26.00x" in said) == (conditions == FEW)
    assert study.growth_finding(thresholds.BATCH).startswith("could not be judged")


def framing_study(**conditions):
    study = tree_framing.Study("tiny", depths=[2, 3])
    rows = []
    for subject, fast in zip(study.subjects, ({"if-else": 2}, {"if-else, with hints": 3}), strict=True):
        seconds = dict.fromkeys(tree_framing.layouts(subject, study.size), 8) | fast | {"auto": 1}
        rows += records(planted(seconds, **conditions), "native", **subject.label)
    study.timings = as_frame(rows)
    return study


def test_tree_framing_quotes_its_charts_figures_and_counts_auto():
    study = framing_study()
    assert study.summary.set_index("name")["speedup"]["if-else"] == pytest.approx(2)
    assert study.figures["best_published_speedup"] > 3  # when chosen anew for each forest
    assert '"if-else", is 2.00x' in study.headline and "falls short of" in study.headline
    assert '"auto", gives 8.00x, the most of any layout' in study.headline
    assert list(study.forests["fastest layout"]) == ["auto", "auto"]
    assert "published gain" not in framing_study(**FEW).headline
    assert framing_study(**DISTURBED).headline.startswith("The machine was busy")


def compiled_headline(**conditions):
    races = []
    for library, gain in {"XGBoost": 0.94, "LightGBM": 2.9}.items():
        found = planted(dict.fromkeys(GENERATED, 1) | {"library": gain, "our kernels": 0.1}, **conditions)
        races.append(Race("higgs", library, 100, {1: found, 100: found}))
    return compiled_forests.conclusion(Study(SCALES["tiny"], [], races, races))[0]


def test_compiled_forests_keeps_the_libraries_apart():
    words = compiled_headline()
    assert words.startswith(
        "Sometimes: compiling is clearly faster for 1 of 2 models and clearly slower for 1"
    )
    assert "0.94x as fast as XGBoost and 2.9x as fast as LightGBM" in words and "1.65x" not in words
    assert "clearly" not in compiled_headline(**FEW)
    assert compiled_headline(**DISTURBED).startswith("The machine was busy")


def threading_headline(large, uneven, trees=3, **conditions):
    def rows(seconds, **labels):
        named = dict(zip(("one thread", "pool", "stealing", "OpenMP"), (2, *seconds), strict=True))
        return [row | labels for row in planted(named, **conditions).to_json("one thread")]

    parts = {"total": 10, "Python": 5, "checks": 5 - trees, "trees": trees}
    small = [{"name": "one thread", "doubt": conditions.get("noise", ""), **parts}]
    return findings.conclusion(rows(large, threads=2), rows(uneven, case="uneven work"), small, 2)[0]


@pytest.mark.parametrize(
    ("large", "uneven", "opening"),
    [
        ((1, 1, 1), (2, 1, 2), "Use work stealing (threads='stealing')"),
        ((1, 0.95, 1), (1, 1, 1), "Keep the pool"),
        ((1, 1.5, 1), (2, 1, 2), "It depends"),
        ((2, 3, 2), (2, 2, 2), "Use none"),
    ],
)
def test_threading_picks_a_back_end(large, uneven, opening):
    words = threading_headline(large, uneven)
    assert words.startswith(opening) and "70% of that" in words
    assert opening not in threading_headline(large, uneven, **FEW)


def test_threading_states_no_impossible_share():
    assert "%" not in threading_headline((1, 1, 1), (2, 1, 2), trees=12.1)
    assert "%" not in threading_headline((1, 1, 1), (2, 1, 2), trees=7.2)  # the checks would take -2.2 µs
    assert "%" not in threading_headline((1, 1, 1), (2, 1, 2), noise="unsteady")
    assert threading_headline((1, 1, 1), (2, 1, 2), **DISTURBED).startswith("The machine was busy")


def ladder_headline(unit=1.0, **conditions):
    rungs = [f"{number}. {rung.title}" for number, rung in enumerate(XBART.rungs, 1)]
    seconds = dict.fromkeys(rungs, unit) | {rungs[0]: 30 * unit, PRODUCTION: unit / 5}
    results = planted(seconds, **conditions) | planted({"stochtree": 4 * unit}, **conditions | {"rounds": 1})
    size, problem = replace(XBART.sizes["tiny"], n_trees=9), simulate("sine", 30, 2, 1)
    sweeps = dict.fromkeys(results, 4)
    run = Climb(
        XBART, size, Settings(), problem, "sine", True, rungs, ["stochtree"], [], sweeps, Comparison(results)
    )
    return show.headline(run)


def test_a_ladder_names_its_changes_and_both_published_gains():
    words = ladder_headline()
    assert "30x as fast as the naive one" in words and "rung" not in words and "too few" not in words
    assert "states 119x; its stated times, 41 min and 23 s, give 107x" in words
    assert '"Features sorted once": 30x' in words and "7 of 12 changes" in words
    assert "20x as fast as stochtree (the fastest peer, timed once)" in words


def test_a_ladder_judges_steps_without_intervals_only_from_long_quiet_runs():
    assert "7 of 12 changes" not in ladder_headline(rounds=1)
    assert "7 of 12 changes" in ladder_headline(unit=20, rounds=1)
    assert ladder_headline(unit=20, **DISTURBED).startswith("The machine was busy")


def test_every_series_has_a_colour_of_its_own():
    scale = series_color("name", [f"scorer {i}" for i in range(14)]).to_dict()["scale"]
    assert len(set(scale["range"])) == 14
