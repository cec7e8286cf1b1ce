"""Calls into a library that uses OpenMP, safely even after a fork."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def in_new_thread(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A forked process would wait for ever on its parent's OpenMP team. A new thread starts its own."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments, **keywords).result()
