"""A user's model file in the four studies that otherwise train their own."""

import hashlib

import lightgbm
import pytest

from source_libraries import labelled_frame
from workbench import Forest
from workbench.bench import load_table
from workbench.studies import compiled_forests, thresholds, tree_framing
from workbench.studies.boosted_races import run_study
from workbench.studies.exported_forests import provenance
from workbench.studies.own_model import load_own_model
from workbench.studies.threading.experiments import Study as Threading


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (frame, y) = tmp_path_factory.mktemp("own"), labelled_frame()
    settings = {"n_estimators": 3, "num_leaves": 4, "min_data_per_group": 2, "n_jobs": 1, "verbose": -1}
    lightgbm.LGBMRegressor(**settings).fit(frame, y).booster_.save_model(folder / "model.txt")
    frame.assign(price=y).to_csv(folder / "rows.csv", index=False)
    return {"model": str(folder / "model.txt"), "data": str(folder / "rows.csv")}


def test_thresholds(files):
    study = thresholds.Study("tiny", forest_sizes=[50], **files)
    assert list(study.timings["status"]) == ["ok"] * 3 and set(study.timings["table"]) == {"rows"}
    assert set(study.growth["trees"]) == {3} and set(study.growth["status"]) == {"ok"}


def test_tree_framing_takes_the_first_trees(files):
    study = tree_framing.Study("tiny", n_trees=2, **files)
    assert [subject.forest.n_trees for subject in study.subjects] == [2]
    assert study.forests_in_words == "the first 2 trees of model.txt"


def test_threading(files):
    study = Threading("tiny", trees=[2, 50], **files)
    rows = [row for row in study.grid() if row["name"] != "OpenMP"]
    assert {(row["trees"], row["status"]) for row in rows} == {(2, "ok"), (3, "ok")}
    assert study.small_call()[0]["total"] > 0


@pytest.mark.parametrize("has_library", [True, False])
def test_compiled_forests(files, has_library, tmp_path):
    Forest.load(files["model"]).save(tmp_path / "model.forest")
    model = files["model"] if has_library else str(tmp_path / "model.forest")
    study = run_study("tiny", ["higgs"], model=model, data=files["data"])
    rows = compiled_forests.all_rows(study.ready + study.compiled)
    assert {(row["table"], row["trees"]) for row in rows} == {("rows", 3)}
    assert {row["name"] for row in rows if row["status"] != "ok"} == (set() if has_library else {"library"})
    assert ("no source library" in compiled_forests.conclusion(study)[0]) != has_library


def test_a_file_has_one_hash_however_it_is_used(files):
    with open(files["data"], "rb") as file:
        expected = hashlib.file_digest(file, "sha256").hexdigest()
    own = load_own_model(*files.values(), 10)
    assert provenance([own.table], own)["SHA-256 of rows.csv"] == own.table.hash == expected
    assert load_table(files["data"], max_rows=20).hash == expected


@pytest.mark.parametrize("options", [{"decimals": ","}, "decimal"])
def test_bad_file_options_are_named(files, options):
    with pytest.raises(ValueError, match="file_options must be"):
        load_own_model(*files.values(), 10, options)
