"""What a notebook calls to show its findings and record them."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from IPython.display import DisplayHandle, display

from workbench.charts.theme import to_svg, use_theme
from workbench.files import replacing
from workbench.reports import markup
from workbench.reports.parameters import check_scale
from workbench.reports.results import FILE, OUT_VARIABLE, Results, plain
from workbench.timing import machine_record


class Report:
    """Opens a notebook with its question, and leaves a place there for the answer.

    Pass the notebook's parameters as keywords. All text is shown as it is, never read as HTML.
    """

    def __init__(self, notebook: str, question: str, /, **parameters: Any) -> None:
        check_scale(parameters.get("scale", "quick"))
        use_theme()
        self.results = Results(notebook, question, parameters=plain(parameters), machine=machine_record())
        self._started = time.perf_counter()
        self._opening = DisplayHandle()
        self._show_opening(self._opening.display)

    def path(self, name: str) -> Path:
        """Where to write a file that belongs beside the report."""
        folder = Path(os.environ.get(OUT_VARIABLE) or Path("results", self.results.notebook))
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def answer(self, headline: str, /, **figures: Any) -> None:
        """Fill in the answer at the top. `figures` are its numbers, which sweeps and comparisons chart."""
        self.results.headline = headline
        self.results.figures = plain(figures)
        self._show_opening(self._opening.update)

    def note(self, text: str, warning: bool = False) -> None:
        _show(markup.part("note", text, warning), text)

    def code(self, source: str, caption: str = "Code") -> None:
        """Source text, folded under its caption."""
        _show(markup.part("source", source, caption), source)

    def table(
        self, table: Any, caption: str = "", formats: markup.Formats | None = None, folded: bool = False
    ) -> None:
        """A DataFrame without its index, or a list of dicts. `formats` maps columns to specs like ".1%"."""
        _show(markup.table_html(table, caption, formats, folded), caption)

    def chart(self, chart: Any, caption: str = "") -> None:
        # display() alone would print a faulty chart's error and carry on.
        display({"image/svg+xml": to_svg(chart), "text/plain": caption or "A chart"}, raw=True)
        if caption:
            _show(markup.part("caption", caption), caption)

    def record(self, name: str, table: Any, keys: Sequence[str] = ()) -> None:
        """Keep a DataFrame or a list of dicts in results.json.

        `keys` are the columns that identify a row. Sweeps and comparisons line up the other numeric
        columns by them, taking `x_low` and `x_high` as the interval of `x`, and skip a table without keys.
        """
        rows = plain(table)
        if absent := [key for key in keys if rows and not any(key in row for row in rows)]:
            raise ValueError(f"keys: table {name!r} has no column {absent[0]!r}.")
        self.results.tables[name] = {"keys": list(keys), "rows": rows}

    def finish(self, details: dict[str, Any] | None = None) -> None:
        """Show what it takes to rerun this, with `details` such as a data hash, and write results.json."""
        self.results.details = plain(details or {})
        self.results.seconds = time.perf_counter() - self._started
        with replacing(self.path(FILE)) as draft:
            draft.write_text(self.results.to_json(), encoding="utf-8")
        _show(markup.record_html(self.results), f"Results are in {FILE}.")

    def _show_opening(self, show: Any) -> None:
        text = f"{self.results.question}\n{self.results.headline}"
        bundle = {"text/html": str(markup.part("opening", self.results)), "text/plain": text}
        show(bundle, raw=True, metadata={"workbench": "opening"})


def _show(html: str, text: str) -> None:
    display({"text/html": str(html), "text/plain": text}, raw=True)
