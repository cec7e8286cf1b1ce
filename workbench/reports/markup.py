"""HTML from the templates. Everything that goes in is escaped."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jinja2

from workbench.reports.results import Results, plain

Formats = Mapping[str, str]


def number(value: float) -> str:
    """Three significant digits, or all of the whole part. Commas start at 10,000, so a year has none."""
    if isinstance(value, int) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}" if abs(value) >= 9999.5 else f"{value:.0f}"
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def cell_text(value: Any, spec: str | None = None) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return format(value, spec) if spec else number(value)
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    return str(value)


def describe_machine(machine: Mapping[str, Any]) -> str:
    return (
        f"{machine.get('cpu', 'unknown CPU')}, {machine.get('cores', '?')} cores, {machine.get('isa', '?')}"
    )


def _svg_width(svg: str) -> str:
    found = re.match(r'<svg[^>]*\swidth="(\d+)', svg)
    return found[1] if found else "0"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"machine": describe_machine, "number": number, "svg_width": _svg_width}


def page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def part(macro: str, *values: Any) -> str:
    """One of the macros in parts.html."""
    return getattr(_TEMPLATES.get_template("parts.html").module, macro)(*values)


def table_html(table: Any, caption: str = "", formats: Formats | None = None, folded: bool = False) -> str:
    rows = plain(table)
    names = [
        str(name) for name in getattr(table, "columns", dict.fromkeys(key for row in rows for key in row))
    ]
    specs = formats or {}
    numeric = [any(type(row.get(name)) in (int, float) for row in rows) for name in names]
    cells = [[cell_text(row.get(name), specs.get(name)) for name in names] for row in rows]
    return part("table", names, numeric, cells, caption, folded)


def record_html(results: Results) -> str:
    """What it takes to run this again."""
    machine = results.machine
    commit = machine.get("commit") and machine["commit"][:12] + (
        " with changes" if machine.get("dirty") else ""
    )
    values = plain(results.parameters) | results.resolved
    facts = results.details | {
        "Parameters": ", ".join(f"{name}={value!r}" for name, value in values.items() if value is not None),
        "Not set": ", ".join(name for name, value in values.items() if value is None),
        "Processor": f"{machine['cpu']}, {machine['cores']} usable cores",
        "Instruction set": f"{machine['isa']} (available: {', '.join(machine['isa_available'])})",
        "System": f"{machine['os']}, Python {machine['python']}, {machine['compiler']}",
        "Packages": ", ".join(f"{name} {version}" for name, version in machine["packages"].items()),
        "Commit": commit,
        "Run": f"{machine['date']}, {number(results.seconds)} s",
    }
    return part("record", {name: value for name, value in facts.items() if value not in (None, "")})
