"""The scoring suite's awkward calls: one row of a frame, and wide or sparse tables."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.bench.targets import Findings, Record, Target
from workbench.forest import Forest
from workbench.studies.boosted_races import KERNELS, LIBRARIES, SCALES, _of_table, _race
from workbench.tables.datasets import load_dataset
from workbench.timing import Entry, agrees_with, measure
from workbench.timing.results import Comparison, Estimate
from workbench.workloads import Table, cached_model, load_table

TINY_TIMING: dict[str, Any] = {"repeats": 2, "min_seconds": 0.001}
FEW_ROWS, BATCH = (1, 2, 4, 10), 10_000


def frame_rows(tiny: bool) -> Findings:
    """Each form of a row, against the library's fastest among those that it reads correctly."""
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor
    from xgboost import XGBRegressor

    X = load_dataset("diamonds").sample(300 if tiny else 20_000, random_state=0)
    X, y = X.drop(columns="price").astype(dict.fromkeys(("cut", "color", "clarity"), "category")), X["price"]
    trees, frame = 6 if tiny else 500, X.iloc[:1]
    forms = {"a pandas frame": frame, "a Series": X.iloc[0], "[dict]": frame.to_dict("records")}
    with suppress(ImportError):
        import polars

        # XGBoost refuses a Categorical from 3.4.
        enums = {name: polars.Enum(list(X[name].cat.categories)) for name in X.select_dtypes("category")}
        forms["a Polars frame"] = polars.from_pandas(frame, schema_overrides=enums)
    for library, untrained in {
        "XGBoost": XGBRegressor(n_estimators=trees, enable_categorical=True, n_jobs=1),
        "LightGBM": LGBMRegressor(n_estimators=trees, n_jobs=1, verbose=-1),
        "scikit-learn": HistGradientBoostingRegressor(max_iter=trees, early_stopping=False),
    }.items():
        model = cached_model(("frame rows", library, tiny), partial(untrained.fit, X, y))
        predict = Forest.from_model(model).predict
        ours = [_entry(f"ours, {form}", predict, row) for form, row in forms.items()]
        # No library reads a Series or a dict, and LightGBM reads no Polars categories.
        readable = [
            form for form in forms if "pandas" in form or ("Polars" in form and library != "LightGBM")
        ]
        theirs = [_entry(f"{library}, {form}", model.predict, forms[form]) for form in readable]
        found = measure(
            ours + theirs, agrees_with(model.predict(frame)), threads=1, **TINY_TIMING if tiny else {}
        )
        yield Record(f"{library}, one row with categories", found)
        for form in forms:
            peer = f"{library}, {form}" if form in readable else found.fastest(entry.name for entry in theirs)
            title = f"{library}, one row with categories as {form}, against the library"
            yield Target(title, found.speedup(f"ours, {form}", peer), at_least=10, note=str(peer))


def _entry(name: str, predict: Callable[[Any], Any], row: Any) -> Entry:
    return Entry(name, lambda: partial(predict, row))


def wide_tables(tiny: bool) -> Findings:
    """The models of the compiled_forests report: 1,600 trees on 699 dense or 4,227 sparse features."""
    scale = SCALES["tiny"] if tiny else SCALES["standard"]._replace(repeats=9)

    def race(table: Table, library: str, sizes: tuple[int, ...], peer: str) -> dict[int, Comparison]:
        field = _of_table(table, library, scale.trees, scale, [] if tiny else [peer])
        return _race(field, scale._replace(sizes=sizes), [], compiling=False, resume=False).timings

    for name in ("yahoo", "allstate"):
        table = load_table(name, max_rows=scale.training_rows + max(scale.sizes))
        for library in LIBRARIES[:1] if tiny else LIBRARIES:
            title = f"{library} on {table.X.shape[1]:,} features"
            timings = race(table, library, FEW_ROWS, "lignum")
            for size, found in timings.items():
                yield Record(f"{title}, batches of {size}", found)
            leads = {size: _lead(found, "lignum") for size, found in timings.items()}
            _, worst = min((lead.value or 0, size) for size, lead in leads.items())
            yield Target(
                f"{title}, 1 to 10 rows, least lead over lignum", leads[worst], at_least=1, note=f"at {worst}"
            )
            if name == "yahoo":
                (found,) = race(table, library, (100 if tiny else BATCH,), "oneDAL").values()
                yield Record(f"{title}, {BATCH:,} rows", found)
                yield Target(f"{title}, {BATCH:,} rows, against oneDAL", _lead(found, "oneDAL"), at_least=5)


def _lead(found: Comparison, peer: str) -> Estimate:
    return found.speedup(KERNELS, peer if peer in found else None)
