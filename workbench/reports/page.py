"""An executed notebook as one HTML file that loads nothing else."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from nbconvert.filters import markdown2html_mistune, strip_ansi

from workbench.reports import markup
from workbench.reports.jobs import FIGURE, FIGURE_PATTERN
from workbench.reports.rerun import rerun_command
from workbench.reports.results import Results


class RecordedRun(NamedTuple):
    notebook: Any
    summary: str  # results.json, without its tables


def recorded_run(path: Path) -> RecordedRun | None:
    """A notebook that ran outside `run`. None if it never ran, and an error if it cannot make a page."""
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise ValueError("it cannot be read as a notebook") from None
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    if any(output.output_type == "error" for output in outputs):
        raise ValueError("one of its cells failed")
    for output in reversed(outputs):
        if summary := output.get("metadata", {}).get("workbench_results"):
            return RecordedRun(notebook, summary)
    if outputs:
        raise ValueError("it has no output of report.finish()")
    return None


def figure_files(notebook: Any) -> dict[str, str]:
    """Each chart's SVG, by the name of its own file."""
    contents = (_content(output) for cell in notebook.cells for output in cell.get("outputs", ()))
    charts = [content for kind, content in contents if kind == "svg"]
    return {FIGURE.format(number): svg for number, svg in enumerate(charts, 1)}


def render_page(notebook: Any, results: Results, source: str, files: Sequence[str] = ()) -> str:
    """`source` is the executed notebook's file, and `files` are the others beside the page."""
    figures = {svg: name for name, svg in figure_files(notebook).items() if name in files}
    cells = []
    for cell in notebook.cells:
        if "instructions" in cell.metadata.get("tags", ()):  # for whoever edits the notebook
            continue
        if cell.cell_type == "markdown":
            prose = cell.source.strip()
            if cell is notebook.cells[0]:  # the page's own heading is the question
                prose = re.sub(r"\A# .*", "", prose)
            cells.append({"outputs": [("html", markdown2html_mistune(prose))]})
        elif cell.cell_type == "code":
            shown = [output for output in cell.outputs if _belongs_on_page(output)]
            cells.append({"code": cell.source, "outputs": [_content(output) for output in shown]})
    return markup.page(
        "report.html",
        title=results.question,
        results=results,
        cells=cells,
        figures=figures,
        files=sorted(name for name in [source, *files] if not re.fullmatch(FIGURE_PATTERN, name)),
        command=rerun_command(notebook, results, source),
    )


def is_opening(output: Any) -> bool:
    return output.get("metadata", {}).get("workbench") == "opening"


def _belongs_on_page(output: Any) -> bool:
    """The page has its own opening, and warnings on stderr hold paths."""
    return "workbench" not in output.get("metadata", {}) and output.get("name") != "stderr"


def _content(output: Any) -> tuple[str, str]:
    """The richest form of an output that needs no script."""
    data = output.get("data", {})
    if "image/svg+xml" in data:
        svg = data["image/svg+xml"]
        return "svg", svg[svg.find("<svg") :]
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            return "image", f"data:{kind};base64,{data[kind]}"
    if "text/html" in data:
        return "html", data["text/html"]
    if "text/markdown" in data:
        return "html", markdown2html_mistune(data["text/markdown"])
    return "text", strip_ansi(output.get("text") or data.get("text/plain") or output.get("evalue", ""))
