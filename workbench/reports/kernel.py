"""Run a notebook with papermill, in a kernel of this very interpreter."""

import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from workbench.frontend import RUNNER_VARIABLE
from workbench.reports.results import OUT_VARIABLE

# Failures are raised, and a cell's stderr is passed on, so papermill's log would say both twice.
logging.getLogger("papermill").addHandler(logging.NullHandler())
# A cell's file name is a temporary path, which tells the reader nothing.
_PLAIN_WARNINGS = r"__import__('warnings').formatwarning = lambda text, *_, **__: f'Warning: {text}\n'"


class _Terminal:
    """Passes on a cell's stderr, but keeps progress bars out of log files."""

    def write(self, text: str) -> None:
        if sys.stderr.isatty() or "\r" not in text:
            sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


def execute(notebook: Any, parameters: dict[str, Any], out: Path, cwd: Path, executed: Path) -> Any:
    """Returns the executed notebook. If a cell fails, that is left in the file `executed`."""
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
    command.append(f"--IPKernelApp.exec_lines={_PLAIN_WARNINGS}")
    if any("altair" in cell.source for cell in notebook.cells):
        # Altair's own renderer would make the page load scripts from the network.
        command.append("--IPKernelApp.exec_lines=__import__('workbench.charts').charts.use_theme()")
    variables = {OUT_VARIABLE: str(out).replace("$", "$$"), RUNNER_VARIABLE: "1"}

    # Sockets in a private folder cannot clash or be reached by other users. Their paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:

        class Manager(AsyncKernelManager):
            kernel_spec = KernelSpec(argv=command, language="python", env=variables)

            def __init__(self, **options: Any) -> None:
                super().__init__(transport="ipc", ip=f"{sockets}/kernel", **options)

        return papermill.execute_notebook(
            notebook,
            str(executed).replace("{", "{{").replace("}", "}}"),
            parameters,
            kernel_name="python3",
            language="python",
            kernel_manager_class=Manager,
            resources={"metadata": {"path": str(cwd)}},
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=_Terminal(),
            start_timeout=300,
            record_timing=False,
        )
