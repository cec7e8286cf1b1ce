"""The README's chart: the main speed-ups among the saved results of `python -m workbench.bench`."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from workbench.charts import interval_chart
from workbench.charts.theme import to_svg

_BATCH = "65,536 rows, ours on avx2 against the fastest peer"
LABELS = {
    "BART, friedman: faster than dbarts": "Fit BART, against dbarts",
    "BART, 1,000 x 10: faster than dbarts": "Fit BART to 1,000 rows, against dbarts",
    "probit: faster than dbarts": "Fit probit BART, against dbarts",
    "XBART, friedman: faster than stochtree": "Fit XBART, against stochtree",
    "BCF: faster than stochtree": "Fit a causal forest, against stochtree",
    f"xgb, {_BATCH}": "Score XGBoost, against the best peer",
    f"lgb31, {_BATCH}": "Score LightGBM, against the best peer",
    f"rf, {_BATCH}": "Score a deep forest, against the best peer",
    "explain xgb, 256 rows, against the fastest peer": "Explain XGBoost, against the best peer",
    "export xgb: runs faster than TL2cgen": "Run exported C, against TL2cgen",
}


def headline_svg(paths: Iterable[Path]) -> str | None:
    """None if none of the suites' files has measured any of them. The latest measurement counts."""
    saved = [json.loads(path.read_text()) for path in paths]
    suites = sorted((one for one in saved if not one["tiny"]), key=lambda one: one["machine"]["date"])
    found = {t["name"]: t["measured"] for suite in suites for t in suite["targets"]}
    rows = [(label, *found[name]) for name, label in LABELS.items() if found.get(name) and found[name][0]]
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["task", "gain", "gain_low", "gain_high"])
    title = "Times faster, on one thread with AVX2"
    return to_svg(
        interval_chart(table, "gain", "task", title=title, log=True, reference=1, number_format=".0f")
    )
