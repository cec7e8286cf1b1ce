"""What it takes to run a report again: its command, and the versions of the programs that it called."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterable
from typing import Any

from workbench.reports.jobs import bundled_notebooks, read_notebook
from workbench.reports.parameters import declared_parameters
from workbench.reports.results import Results, plain

_R_VERSIONS = (
    'cat("R", format(getRversion()), ""); '
    "for (p in commandArgs(TRUE)) if (nzchar(system.file(package = p))) cat(p, format(packageVersion(p)), '')"
)


def rerun_command(notebook: Any, results: Results, file: str) -> str:
    """By name if the notebook is a bundled one with its code unchanged, or else from the executed `file`."""
    name, bundled = file, bundled_notebooks().get(results.notebook)
    if bundled and _code(original := read_notebook(bundled)[1]) == _code(notebook):
        name, notebook = results.notebook, original
    words = ["forest-workbench", "run", name]
    for key, declared in declared_parameters(notebook).items():
        if key in results.parameters and (value := results.parameters[key]) != plain(declared.default):
            words += ["-p", key, _argument(value)]
    return shlex.join([*words, "--out", "rerun"])


def _code(notebook: Any) -> list[str]:
    settings = {"parameters", "injected-parameters"}
    cells = [cell for cell in notebook.cells if settings.isdisjoint(cell.metadata.get("tags", ()))]
    return [cell.source for cell in cells if cell.cell_type == "code" and cell.source.strip()]


def _argument(value: Any) -> str:
    if not isinstance(value, list | dict):
        return str(value)
    is_plain = (
        isinstance(value, list) and value and all(re.fullmatch(r"[\w./-]+", str(item)) for item in value)
    )
    return ",".join(map(str, value)) if is_plain else json.dumps(value, ensure_ascii=False)


def software_versions(programs: Iterable[str], r_packages: Iterable[str]) -> dict[str, str]:
    """Those that are not installed are left out."""
    found = {name: re.search(r"\d+(\.\d+)+", _output(name, "--version")) for name in programs}
    versions = {name: match[0] for name, match in found.items() if match}
    if r_packages := list(r_packages):
        words = _output("Rscript", "-e", _R_VERSIONS, *r_packages).split()
        if len(words) > 2:
            versions |= zip(words[::2], words[1::2], strict=True)
    return versions


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""
