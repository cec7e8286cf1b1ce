"""Errors and warnings as a notebook's reader needs them: the cause, without the library's insides."""

import traceback
import warnings
from collections.abc import Callable
from typing import Any


def shorten_errors(shell: Any) -> None:
    """Show a mistake that the workbench has named as its message alone. Other errors keep their traceback."""
    if not shell.custom_exceptions:  # or the user has a handler of their own
        shell.set_custom_exc((ValueError, FileNotFoundError), _show_error)


def _show_error(shell: Any, kind: type, error: Any, trace: Any, tb_offset: int | None = None) -> None:
    frame, _ = list(traceback.walk_tb(trace))[-1]
    line = traceback.extract_tb(trace)[-1].line or ""
    if frame.f_globals.get("__name__", "").startswith("workbench.") and line.startswith("raise "):
        error._render_traceback_ = lambda: [f"{kind.__name__}: {error}"]
    shell.showtraceback((kind, error, trace), tb_offset=tb_offset)


def show_warnings(show: Callable[[str], None]) -> None:
    """Pass the text of each UserWarning to `show`, in place of a red block that opens with a file's path."""
    usual = getattr(warnings.showwarning, "usual", warnings.showwarning)

    def show_warning(message: Warning | str, category: type[Warning], *rest: Any, **options: Any) -> None:
        if issubclass(category, UserWarning):
            show(str(message))
        else:
            usual(message, category, *rest, **options)

    vars(show_warning)["usual"] = usual
    warnings.showwarning = show_warning
