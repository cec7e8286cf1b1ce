"""Bare papermill passes a list parameter as one string, or as a number."""

from typing import Any

from workbench.reports.parameters import Parameter, convert_parameters


def as_texts(name: str, value: Any) -> list[str]:
    """The list that `forest-workbench run` would have made of it."""
    return as_lists({name: value}, **{name: str})[name] or []


def as_lists(parameters: dict[str, Any], /, **item_types: type) -> dict[str, Any]:
    """The parameters, with each that is named here made a list of that type, unless it is None."""
    declared = {name: Parameter([], item, True, True) for name, item in item_types.items()}
    given = {name: parameters[name] for name in declared}
    given = {name: v if isinstance(v, str | int | float | None) else list(v) for name, v in given.items()}
    return parameters | convert_parameters(declared, given, "")
