"""Bare papermill passes a list parameter as one string, or as a number."""

from typing import Any

from workbench.reports.parameters import Parameter, convert_parameters


def as_texts(name: str, value: Any) -> list[str]:
    """The list that `forest-workbench run` would have made of it."""
    given = value if isinstance(value, str | int | float | None) else list(value)
    return convert_parameters({name: Parameter([], str, True, True)}, {name: given}, "")[name] or []
