"""The score notebook: is a model file scored exactly, and which engine is fastest for it?"""

import hashlib
import importlib
import importlib.util
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from forest_kernels.cores import count_threads
from workbench.bundled_files import bundled_folder
from workbench.forest import Forest
from workbench.forest.frames import columns_for, load_for_table
from workbench.peers.contenders import load_contenders
from workbench.studies.batch_sizes import BATCH, SPEED, engine_scorer, time_batches, times
from workbench.studies.lists import as_texts
from workbench.tables.datasets import table_path
from workbench.tables.encode import encode
from workbench.tables.read import read_table
from workbench.timing import Comparison, Estimate, Scorer
from workbench.timing.scorers import Predict

DEFAULT = "default"
ENGINES: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "sweep": {"kernel": "sweep"},
    "walk, float": {"kernel": "walk", "thresholds": "float"},
    "walk, quantized": {"kernel": "walk", "thresholds": "quantized"},
    "walk, FLInt": {"kernel": "walk", "thresholds": "flint"},
    "numba": {"engine": "numba"},
    "generated C": {"engine": "generated"},
}
CLEAR_GAIN = 1.1  # less than this is not worth leaving the default for


class Scale(NamedTuple):
    sizes: tuple[int, ...]
    repeats: int
    min_seconds: float
    rows_checked: int
    most_nodes_compiled: int
    memory: bool = False


SCALES = {
    "tiny": Scale((1, 300), 2, 0.001, 500, 2_000),
    "quick": Scale((1, 10, 100, 1_000, 10_000), 7, 0.01, 100_000, 100_000),
    "standard": Scale((1, 10, 100, 1_000, 10_000, 100_000), 15, 0.02, 1_000_000, 1_000_000, True),
    "paper": Scale((1, 10, 100, 1_000, 10_000, 100_000, 1_000_000), 30, 0.05, 10_000_000, 10_000_000, True),
}


class Library(NamedTuple):
    """The model as its own library loads it, on one thread."""

    name: str
    predict: Predict
    predict_raw: Predict


@dataclass
class Scoring:
    forest: Forest
    X: np.ndarray  # the table as numbers and category codes
    library: Library | None
    files: dict[str, str]  # each file's name and hash
    scale: Scale
    n_jobs: int

    @cached_property
    def options(self) -> dict[str, dict[str, Any]]:
        """The arguments of `compile`, for each engine that is tried."""
        options = {name: engine | {"n_jobs": 1} for name, engine in ENGINES.items()}
        if len(self.forest.shapes.feature) > self.scale.most_nodes_compiled:
            options.pop("generated C", None)
        return options | ({f"{self.n_jobs} threads": {"n_jobs": self.n_jobs}} if self.n_jobs > 1 else {})

    @property
    def baseline(self) -> str:
        return self.library.name if self.library else DEFAULT


def load_scoring(
    model: str | None,
    data: str | None,
    scale: str,
    n_jobs: int | None,
    missing: Any = None,
    reading: dict[str, Any] | None = None,
    **options: Any,
) -> Scoring:
    """`reading` holds options of `read_table`, and `options` are those of `Forest.load`."""
    if model is not None and data is None:
        raise ValueError("data must name a table of rows for the model to score.")
    model_path = Path(model).expanduser() if model else bundled_folder("data") / "diamonds_xgboost.ubj"
    data_path, size = table_path(data or "diamonds"), SCALES[scale]
    forest, words = load_for_table(model_path, as_texts("missing", missing), **options)
    frame = read_table(data_path, columns=forest.columns, missing=words, **reading or {}).iloc[
        : size.rows_checked
    ]
    if frame.empty:
        raise ValueError(f"data: {data_path.name} has no rows.")
    with np.errstate(over="ignore", under="ignore"):
        X = np.array(encode(columns_for(forest, frame), frame), forest.rules.dtype, order="C")
    if forest.rules.missing_value is not None:
        X[forest.rules.missing_value == X] = np.nan
    forest = replace(forest, columns=tuple(replace(c, labels_in_arrays=False) for c in forest.columns))
    forest.predict(X)  # so that a value the model refuses is reported as the user's mistake
    files = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in (model_path, data_path)
    }
    return Scoring(forest, X, _library(forest, model_path), files, size, count_threads(n_jobs))


def _library(forest: Forest, path: Path) -> Library | None:
    contents = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    name = forest.source.replace(",", " ").partition(" ")[0]
    if contents.startswith(b"PK") or importlib.util.find_spec(name.lower()) is None:
        return None
    package = importlib.import_module(name.lower())
    if name == "LightGBM":
        predict = partial(package.Booster(model_str=path.read_text("utf-8-sig")).predict, num_threads=1)
        return Library(name, predict, partial(predict, raw_score=True))
    if name == "CatBoost":
        model = package.CatBoost().load_model(str(path), format="json")
        predict = partial(model.predict, prediction_type="RawFormulaVal", thread_count=1)
        return Library(name, predict, predict)
    booster = package.Booster({"nthread": 1}, model_file=bytearray(contents))
    rounds = (0, booster.best_iteration + 1 if forest.source.endswith("best round") else 0)
    predict = partial(booster.inplace_predict, iteration_range=rounds)
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] != "dart":
        return Library(name, predict, partial(predict, predict_type="margin"))
    margins = partial(booster.predict, output_margin=True, iteration_range=rounds, validate_features=False)
    return Library(name, predict, lambda X: margins(package.DMatrix(X)))


def time_engines(scoring: Scoring, contenders: Sequence[str] = ()) -> dict[int, Comparison]:
    forest, scale = scoring.forest, scoring.scale
    scorers = [engine_scorer(name, forest, **options) for name, options in scoring.options.items()]
    if library := scoring.library:  # which `agreement` checks, since it may return labels
        scorers.append(Scorer(library.name, lambda: library.predict, oracle=library.predict))
    scorers += [
        contender.scorer(forest)
        for contender in load_contenders(as_texts("contenders", contenders), needs="predictor")
    ]
    timing: dict[str, Any] = {"repeats": scale.repeats, "min_seconds": scale.min_seconds}
    return time_batches(scorers, scoring.X, scale.sizes, forest.predict, memory=scale.memory, **timing)


def agreement(scoring: Scoring, timings: dict[int, Comparison]) -> list[dict[str, Any]]:
    """Each engine's raw scores on the whole table, against the library's or else the default's."""
    expected = (scoring.library or scoring.forest).predict_raw(scoring.X).reshape(len(scoring.X), -1)
    rows = []
    for name, options in scoring.options.items():
        if timings[1][name].compile_seconds is None:  # it refused this model
            continue
        predictor = scoring.forest.compile(**options)
        ours = predictor.predict_raw(scoring.X).reshape(expected.shape)
        differs = ours != expected
        rows.append(
            {
                "engine": name,
                "rows": len(ours),
                "rows that differ": int(differs.any(axis=1).sum()),
                "largest difference": float(np.abs(ours[differs] - expected[differs]).max(initial=0)),
                "seconds to compile": timings[1][name].compile_seconds,
                "what runs": str(predictor.plan),
            }
        )
    return rows


def advice(scoring: Scoring, timings: dict[int, Comparison]) -> list[dict[str, Any]]:
    """For each batch size: the default, unless another engine's whole interval shows a clear gain."""
    rows = []
    for size, comparison in timings.items():
        gains = {name: comparison.speedup(name, DEFAULT).low or 0 for name in scoring.options}
        best = comparison.fastest(name for name, gain in gains.items() if gain > CLEAR_GAIN) or DEFAULT
        arguments = ", ".join(f"{key}={value!r}" for key, value in scoring.options[best].items())
        seconds = comparison[best].seconds.value
        if seconds is None:
            raise RuntimeError(f"The default engine failed: {comparison[best].note}")
        speedup = comparison.speedup(best, scoring.baseline)
        row = {BATCH: size, "use": best, "call": f"forest.compile({arguments})", SPEED: round(1 / seconds)}
        rows.append(row | dict(zip(("speedup", "speedup_low", "speedup_high"), speedup, strict=True)))
    return rows


def advice_table(advised: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {key: row[key] for key in (BATCH, "use", "call")}
        | {"rows per second": _rounded(row[SPEED])}
        | {"speed-up": f"{Estimate(row['speedup'], row['speedup_low'], row['speedup_high']):.3g}"}
        for row in advised
    ]


def _rounded(speed: float) -> int:
    return int(float(f"{speed:.3g}"))


def conclusion(
    scoring: Scoring, agreed: list[dict[str, Any]], advised: list[dict[str, Any]]
) -> tuple[str, dict[str, Any]]:
    """The answer in words, and its figures."""
    differing = max(row["rows that differ"] for row in agreed)
    reference = f"{scoring.library.name}'s" if scoring.library else "the default engine's"
    words = f"Every engine's raw scores equal {reference} to the bit on all {len(scoring.X):,} rows."
    if differing:
        words = f"Raw scores differ from {reference} on up to {differing:,} of {len(scoring.X):,} rows."
        words += f" The largest difference is {max(row['largest difference'] for row in agreed):.1e}."
        if scoring.baseline == "CatBoost":
            words += " CatBoost reads some numbers of its own JSON back with another last bit."
    if not scoring.library:
        words += " No source library was available to check against."
    first, last = advised[0], advised[-1]
    for row, batch, speed in (
        (first, "one row", f"{1e6 / first[SPEED]:,.1f} µs"),
        (last, f"{last[BATCH]:,} rows", f"{_rounded(last[SPEED]):,} rows a second"),
    ):
        gain = f", {times(row['speedup'])} {scoring.baseline} on one thread" if scoring.library else ""
        words += f"\nFor {batch} a call, use {row['call']}: {speed}{gain}."
    figures = {"rows_that_differ": differing, "one_row_seconds": 1 / first[SPEED], SPEED: last[SPEED]}
    return words, figures | ({"speedup": last["speedup"]} if scoring.library else {})
