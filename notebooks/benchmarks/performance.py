"""Writes docs/performance.md and the README's chart from the published benchmarks: `make performance`."""

from pathlib import Path

import jinja2
import pandas as pd

from workbench.bench.targets import figure_table
from workbench.charts import interval_chart
from workbench.charts.theme import to_svg
from workbench.reports import read_results

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "reports" / "published" / "bench"
# A line of the chart: its suite, and patterns for the section, the case and the measure.
CHARTED = {
    "Fit BART, against dbarts": ("samplers", "Fitting BART", "Friedman$", "Speed-up"),
    "Fit BART to 1,000 rows, against dbarts": ("samplers", "Fitting BART", "Friedman, 1,000", "Speed-up"),
    "Fit XBART, against stochtree (projected)": ("samplers", "Fitting XBART", "Friedman", "Speed-up"),
    "Score XGBoost, against the best peer": ("scoring", "Scoring all", "XGBoost, ", "Speed-up, avx2"),
    "Score LightGBM, against the best peer": ("scoring", "Scoring all", "LightGBM, 500", "Speed-up, avx2"),
    "Score a deep forest, against the best peer": ("scoring", "Scoring all", "Random", "Speed-up, avx2"),
    "Explain XGBoost, against XGBoost 3.4": ("explaining", "Shapley values:", "XGBoost, ", "Over XGBoost"),
    "Run exported C, against TL2cgen": ("export", "Exported C", "XGBoost, ", "Speed-up$"),
}


def figures(suite: str) -> pd.DataFrame:
    return pd.DataFrame(read_results(PUBLISHED / suite).tables["targets"]["rows"])


def tables(suite: str) -> str:
    """A suite's conditions and figures, in Markdown."""
    if not (PUBLISHED / suite).exists():
        return f"Suite `{suite}` is not published. `make publish-bench SUITES={suite}` runs it."
    results = read_results(PUBLISHED / suite)
    if results.parameters["scale"] == "tiny":
        raise ValueError(f"The published {suite} is of the tiny scale, whose figures mean nothing.")
    machine = results.machine
    facts = [
        f"{machine['cpu']} (family {machine['cpu_family']}, model {machine['cpu_model']})",
        f"{machine['cores']} cores",
        machine["date"][:10],
        f"commit {machine['commit'][:7]}",
    ]
    more = "".join(f" {name}: {value}." for name, value in results.details.items())
    lines = [f"Suite [`{suite}`](../reports/published/bench/{suite}/report.html): {', '.join(facts)}.{more}"]
    for section, rows in figures(suite).groupby("section", sort=False):
        table = pd.DataFrame(figure_table(rows, with_targets=False)).fillna("")
        cells = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        lines += ["", f"{section}:", "", *(f"| {' | '.join(line)} |" for line in cells)]
    return "\n".join(lines)


def page() -> str:
    template = Path(__file__).with_name("performance.md.jinja").read_text(encoding="utf-8")
    return jinja2.Template(template, keep_trailing_newline=True).render(tables=tables)


def chart() -> str:
    lines = []
    for task, (suite, *patterns) in CHARTED.items():
        rows = figures(suite)
        for column, pattern in zip(("section", "case", "measure"), patterns, strict=True):
            rows = rows[rows[column].str.match(pattern)]
        if len(rows) != 1:
            raise ValueError(f"{len(rows)} figures of {suite} match {patterns}, where one should.")
        lines.append(rows.assign(task=task))
    title = "Times as fast, on one thread with AVX2"
    drawn = interval_chart(
        pd.concat(lines, ignore_index=True),
        "value",
        "task",
        title=title,
        log=True,
        reference=1,
        number_format=".0f",
    )
    return to_svg(drawn)


if __name__ == "__main__":
    (ROOT / "docs" / "performance.md").write_text(page(), encoding="utf-8")
    (PUBLISHED / "speedups.svg").write_text(chart(), encoding="utf-8")
