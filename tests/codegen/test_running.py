"""What builds and runs an export for its user: the engine, tuning, the command and the ARM counts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import builds
from exported import Case, assert_equal_to_twin, assert_same_bits, score
from forest_kernels.predict import has_openmp
from random_forests import edge_rows, random_forest
from workbench import Forest
from workbench.bench import Absent, count_instructions
from workbench.cli import main
from workbench.codegen import CompilerError, tune
from workbench.codegen.emulated import ARM_TARGETS, _instructions_within

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["size", "age"])


@pytest.fixture(scope="module")
def forest():
    return Forest.from_model(RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, X.sum(axis=1)))


def built(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("generated-*/model.so")}


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "ifelse"), ("float64", "native")])
def test_the_engine_builds_once_and_runs_under_every_back_end(dtype, layout, cache):
    forest = random_forest(
        5, dtype=dtype, max_leaves=8, n_trees=5, n_outputs=3, n_codes=5, missing_value=-999.0
    )
    rows, options = edge_rows(forest, 500), {"engine": "generated", "layout": layout}
    first = forest.compile(**options)
    after_first = built(cache)
    for threads in ("pool", "stealing", "openmp"):
        if threads == "openmp" and not has_openmp():
            continue
        predictor = forest.compile(threads=threads, n_jobs=2, force_threads=True, **options)
        assert_same_bits(predictor.predict_raw(rows), forest.predict_raw(rows))
    assert_same_bits(pickle.loads(pickle.dumps(first)).predict(rows), forest.predict(rows))
    assert built(cache) == after_first

    changed = pickle.loads(pickle.dumps(forest))
    changed.values[:] += 1
    assert_same_bits(changed.compile(**options).predict_raw(rows), changed.predict_raw(rows))
    assert (len(after_first), len(built(cache))) == (1, 2)


@pytest.mark.parametrize("option", [{"rows": "double"}, {"no_double": True}])
def test_the_engine_refuses_another_precision(forest, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} is an option of export_c only"):
        forest.compile(engine="generated", **option)


@pytest.mark.parametrize(
    ("compiler", "words"), [("no-such-cc", "No C compiler"), ("cc -Dsum=+", "cc failed")]
)
def test_a_missing_or_failing_compiler_is_named(forest, compiler, words, cache, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(CompilerError, match=words):
        forest.compile(engine="generated")
    with pytest.raises(CompilerError, match=words):
        tune(forest, X, variants=[{}])
    assert not built(cache)


@pytest.mark.slow
def test_tuning_gives_a_table_and_a_winner_to_export(forest, tmp_path):
    tuned = tune(forest, X, repeats=2)
    table = tuned.table
    assert set(table["status"]) == {"ok"}
    for word in ("ifelse", "native", "mixed", "masks", "float", "quantized", "flint", "beta", "lanes"):
        assert table["variant"].str.contains(word).any()
    assert table["microseconds"].is_monotonic_increasing
    assert (table[["microseconds", "code_bytes", "compile_seconds"]] > 0).all(axis=None)
    assert str(forest.export_c(tmp_path / "model.c", **tuned.best)) == table["variant"][0]
    cases = [Case(forest, X.to_numpy(), tuned.best)]
    assert_equal_to_twin(score(tmp_path, cases), cases)


def test_tuning_lists_a_variant_that_cannot_be_built():
    forest = random_forest(0, n_trees=5, max_leaves=300, chains=False)
    tuned = tune(forest, edge_rows(forest, 20), [{"layout": "masks"}, {"layout": "native"}], 2, rows="double")
    assert tuned.table["status"].tolist() == ["ok", "failed"]
    assert "64 leaves" in tuned.table["note"][1]
    assert (tuned.best["layout"], tuned.best["rows"]) == ("native", "double")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--rows double --layout masks --name price", {"rows": "double", "layout": "masks", "name": "price"}),
        (
            "--layout mixed --thresholds flint --top 1 --hints --likely-first --beta 50 --leaves-in-parent "
            "--tau 2 --lanes 3 --share --no-double --profile rows.csv",
            {
                "layout": "mixed",
                "thresholds": "flint",
                "top": 1,
                "beta": 50,
                "tau": 2,
                "lanes": 3,
                "profile": X,
            }
            | dict.fromkeys(["hints", "likely_first", "leaves_in_parent", "share", "no_double"], True),
        ),
        ("--tune rows.csv --layout masks", {"layout": "masks"}),
    ],
)
def test_the_command_writes_what_the_call_does(forest, line, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forest.save("model.forest")
    X.iloc[:, ::-1].to_csv("rows.csv", index=False)
    assert main(f"export model.forest --out command.c {line}".split()) == 0
    forest.export_c("call.c", **options)
    assert (tmp_path / "command.c").read_text() == (tmp_path / "call.c").read_text()


@pytest.mark.slow
def test_without_a_floating_point_unit_floats_cost_instructions_and_flash(forest):
    builds.need("arm-none-eabi-gcc", "qemu-system-arm")

    def count(target, kind):
        return count_instructions(forest, X[:5], target, layout="ifelse", thresholds=kind, no_double=True)

    soft, flint, hard = count("cortex-m3", "float"), count("cortex-m3", "flint"), count("cortex-m4f", "float")
    assert 9 * 3 < hard.instructions_per_row < flint.instructions_per_row < soft.instructions_per_row
    assert 0 < hard.flash_bytes < soft.flash_bytes


@pytest.mark.slow
def test_instructions_on_aarch64_are_per_row(forest):
    builds.need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    once, thrice = (count_instructions(forest, X.iloc[[0] * n], "aarch64") for n in (1, 3))
    assert once.instructions_per_row == thrice.instructions_per_row > 9 * 3


def test_only_the_call_and_what_it_calls_are_counted(tmp_path):
    functions = ["start", "main", "f", "helper", "f", "main", "write", "main", "f", "main"]
    (tmp_path / "trace").write_text("".join(f"Trace 0: [0/0] {name}\n" for name in functions))
    assert _instructions_within(tmp_path / "trace", "f", "main") == 4


@pytest.mark.parametrize(
    ("limit", "words"), [("MOST_TRACED_SPLITS", "give fewer"), ("BOARD_BYTES", "holds 9")]
)
def test_too_much_for_the_emulator_is_refused(forest, limit, words, monkeypatch):
    builds.need("arm-none-eabi-gcc", "qemu-system-arm")
    monkeypatch.setattr(f"workbench.codegen.emulated.{limit}", 9)
    with pytest.raises(ValueError, match=words):
        count_instructions(forest, X, "cortex-m3", profile=X)


def test_a_target_without_its_tools_is_absent(forest, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Absent, match=ARM_TARGETS["cortex-m3"].packages):
        count_instructions(forest, X, "cortex-m3")
