"""The timing studies' answers, from planted times."""

import pytest

from notebook_runs import run_cells
from workbench import Forest

BUSY = {"noise": "busy machine"}
STUDIES = ["thresholds", "tree_framing", "compiled_forests", "threading", "bart_ladder", "xbart_ladder"]


def answer(notebook, **parameters):
    return run_cells(notebook, **parameters).report.results.headline


@pytest.mark.parametrize("notebook", STUDIES)
def test_nothing_is_concluded_on_a_busy_machine(notebook, plant):
    plant({}, **BUSY)
    results = run_cells(notebook).report.results
    assert results.headline.startswith("The machine was busy during every timing")
    assert results.figures["doubt"] == "busy machine"


def test_thresholds(plant):
    plant({"FLInt": 2, "quantized": 0.25})
    run = run_cells("thresholds", depths="2,3", forest_sizes="1,2")
    words = run.report.results.headline
    assert [row["Holds here"] for row in run.beside] == [False, False]
    assert (
        "(FLInt) is 0.50x as fast as if-else code that compares floats (forests timed: 2; slower in 2)"
        in words
    )
    assert "(quantizing) is 4.00x" in words and words.endswith("clearly faster from a tree count of 1.")
    plant({"FLInt": 2, "quantized": 0.25}, rounds=2)
    words = answer("thresholds")
    assert "not judged in 1" in words and "clearly" not in words and "too few rounds" in words


def test_tree_framing(plant):
    plant({"if-else": 0.5, "if-else, hot kernel": 0.8, "auto": 0.125})
    results = run_cells("tree_framing", depths=[2, 3, 2]).report.results
    assert (
        '"if-else", is 2.00x as fast as a plain loop over a table of nodes (forests timed: 2)'
        in results.headline
    )
    assert "by default is 8.00x" in results.headline
    expected = {"best_published_speedup": 2, "native_gain": 1, "ifelse_gain": 0.625, "auto_speedup": 8}
    assert results.figures == pytest.approx(expected)


def test_compiled_forests_names_the_tables_that_it_ran(plant):
    plant({"library": 3, "our kernels": 0.1})
    words = answer("compiled_forests", tables="iris", libraries="LightGBM")
    assert "if-else code, 2 trees are 3x as fast as LightGBM (tables timed: iris)" in words
    assert "8 trees are 30x" in words and "XGBoost" not in words


def test_compiled_forests_without_a_library_compares_with_our_kernels(plant, files, tmp_path):
    Forest.load(files["model"]).save(tmp_path / "model.forest")
    plant({"our kernels": 0.1})
    words = answer("compiled_forests", model=str(tmp_path / "model.forest"), data=files["data"])
    assert "3 trees are 0.1x as fast as our kernels (tables timed: rows)" in words


def test_threading(plant):
    seconds = {"no rows": 1, "kernel": 5, "one thread": 21, "pool": 85, "stealing": 10.5, "OpenMP": 21}
    plant({name: us / 1e6 / 150 for name, us in seconds.items()})
    run = run_cells("threading", n_jobs=2)
    assert "0.25x with the thread pool (the default), 2.00x with work stealing" in run.report.results.headline
    assert run.report.results.headline.endswith("The winner is work stealing.")
    parts = run.small.set_index("name").loc["pool", ["total", "Python", "trees", "checks", "dispatch"]]
    assert list(parts) == pytest.approx([85, 1, 4, 16, 64], rel=1e-3)
    plant({"pool": 0.5, "stealing": 0.5})
    assert answer("threading").endswith("There is no clear winner.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("numba", "rounds", "said"),
    [
        (
            [0.5] * 9,
            9,
            "use forest.compile(engine='numba', n_jobs=1), which takes 0.5 µs a row, and is 140x",
        ),
        (
            [0.95] * 9,
            9,
            "use forest.compile(n_jobs=1), which takes 1 µs a row, and is 70x as fast as XGBoost",
        ),
        ([0.25] * 5 + [1.2] * 4, 9, "no engine can be advised"),
        ([0.5] * 2, 2, "no engine can be advised"),
    ],
)
def test_score_advises_only_what_its_table_bears_out(plant, numba, rounds, said):
    plant({"default": 1e-6, "XGBoost": 70e-6, "numba": [1e-6 * each for each in numba]}, rounds)
    only_the_default = ('["name"].isin(variants)].dropna', '["name"] == "default"].dropna')
    assert said in answer("score", edit=only_the_default, n_jobs=1)


def test_a_ladders_largest_advance_is_over_the_fastest_rung_before(plant):
    seconds = dict.fromkeys(["1. ", "2. ", "3. "], 30) | {"4. ": 10, "5. ": 10, "6. ": 200, "7. ": 9}
    plant({f"{n}. ": 9 for n in range(7, 14)} | seconds)
    run = run_cells("bart_ladder")
    words = run.report.results.headline
    assert "3.3x as fast as a naive one (whose time is projected from a shorter run)" in words
    assert '"Column-major X": 3.0x over the fastest sampler before it (projected)' in words
    assert run.steps["holds"][:6].tolist() == [False, False, False, True, True, True]


def test_a_ladder_judges_no_step_from_single_runs(plant):
    plant({"1. ": 3000, "2. ": 100}, rounds=1)
    run = run_cells("xbart_ladder")
    assert set(run.steps["effect"]) == {"not judged"} and "largest" not in run.report.results.headline
