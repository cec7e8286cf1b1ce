"""The tidy table of a sweep, and the report that compares its runs."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from workbench.charts import interval_chart
from workbench.charts.theme import to_svg
from workbench.reports import markup
from workbench.reports.grids import Run
from workbench.reports.jobs import PAGE
from workbench.reports.results import FILE, Results, read_results
from workbench.reports.runner import deliver
from workbench.reports.tidy import COLUMNS, HEADLINE, tidy
from workbench.tables.write import safe_csv
from workbench.timing import machine_record

_MOST_CHARTS, _MOST_CHARTED_RUNS = 8, 100
Finished = Sequence[tuple[Run, Results]]


def gather(runs: Sequence[Run], failures: dict[str, str], out: Path) -> tuple[Path, pd.DataFrame]:
    """A failed run may have left an older result in its folder, which is not gathered."""
    finished = [(run, read_results(out / run.place)) for run in runs if run.label not in failures]
    table = _long_table(finished)
    name, varied = runs[0].job.name, list(runs[0].values)
    figures = table[table["table"] == HEADLINE]
    results = Results(
        f"sweep of {name}",
        f"How do the results of {name} change with {' and '.join(varied)}?",
        _headline(len(finished), len(runs), figures),
        parameters={key: value for key, value in runs[0].job.given.items() if key not in varied},
        details={"runs": {run.label: run.place for run, _ in finished}, "failures": failures},
        machine=finished[0][1].machine if finished else machine_record(),
        seconds=sum(found.seconds for _, found in finished),
    )
    processors = list(table["cpu"].unique())
    overview = [
        {"run": run.label} | found.figures | ({"CPU": found.machine.get("cpu")} if processors[1:] else {})
        for run, found in finished
    ]
    page = markup.page(
        "sweep.html",
        title=results.question,
        results=results,
        finished=finished,
        failures=failures,
        processors=processors,
        overview=markup.table_html(overview),
        charts=_charts(figures, len(processors) > 1) if len(finished) <= _MOST_CHARTED_RUNS else [],
        tables=[
            _by_run(str(name), rows) for name, rows in table.groupby("table", sort=False) if name != HEADLINE
        ],
    )
    files = {PAGE: page, "results.csv": safe_csv(table), FILE: results.to_json()}
    return deliver({name: text.encode() for name, text in files.items()}, out), table


def _long_table(finished: Finished) -> pd.DataFrame:
    reserved = ["run", "cpu", *COLUMNS]
    tables = []
    for run, results in finished:
        values = {
            f"parameter_{name}" if name in reserved else name: str(value)
            if isinstance(value, list | dict)
            else value
            for name, value in run.values.items()
        }
        figures = tidy(results)
        labels = pd.DataFrame({"run": run.label, **values, "cpu": results.machine.get("cpu")}, figures.index)
        tables.append(labels.join(figures))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=reserved)


def _headline(finished: int, asked: int, figures: pd.DataFrame) -> str:
    sentences = [f"{finished} of {asked} runs finished."]
    if finished > 1:
        measure = figures["measure"].iloc[0]
        for cpu, rows in figures[figures["measure"] == measure].sort_values("value").groupby("cpu"):
            low, high = (f"{markup.number(rows['value'].iloc[i])} ({rows['run'].iloc[i]})" for i in (0, -1))
            where = f"On {cpu}" if figures["cpu"].nunique() > 1 else "Across them"
            sentences.append(f"{where}, {measure} goes from {low} to {high}.")
    return " ".join(sentences)


def _charts(figures: pd.DataFrame, by_cpu: bool) -> list[tuple[str, str]]:
    """One for each measure that differs between the runs."""
    varying = [
        (str(name), rows)
        for name, rows in figures.groupby("measure", sort=False)
        if rows["value"].nunique() > 1
    ]
    return [
        (name, to_svg(interval_chart(rows, "value", "run", title=name, color="cpu" if by_cpu else None)))
        for name, rows in varying[:_MOST_CHARTS]
    ]


def _by_run(name: str, rows: pd.DataFrame) -> str:
    wide = rows.pivot(index=["case", "measure"], columns="run", values="value")[rows["run"].unique()]
    return markup.table_html(wide.reset_index(), name, folded=True)
