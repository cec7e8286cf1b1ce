"""Adds tooltips, zoom and legends that select to any Vega-Lite specification."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any

Spec = dict[str, Any]
_GROUPS = ("concat", "hconcat", "vconcat")
_FAINT = 0.08
# A bare wheel goes on scrolling the notebook.
_WHEEL = "wheel![event.ctrlKey || event.metaKey]"
_COLOR_CHANNELS = ("color", "fill", "stroke")


def interactive_spec(spec: Spec) -> Spec:
    """A copy to explore. A chart that has selections of its own gets only tooltips."""
    spec = copy.deepcopy(spec)
    views, numbers = list(_views(spec)), itertools.count()
    marks = [mark for view in views for mark in view]
    is_custom = any("select" in item for part in [spec, *marks] for item in part.get("params", ()))
    for mark in marks:
        _add_tooltip(mark)
    if not is_custom:
        for view in views:
            _add_zoom(view, f"zoom_{next(numbers)}")
        _add_legend_choice(marks)
    return spec


def _views(spec: Spec) -> Iterator[list[Spec]]:
    """The marks of each pair of axes."""
    if "mark" in spec or "layer" in spec:
        yield list(_marks(spec, {}))
    for part in [spec["spec"]] if "spec" in spec else (part for key in _GROUPS for part in spec.get(key, ())):
        yield from _views(part)


def _marks(spec: Spec, inherited: Spec) -> Iterator[Spec]:
    """Each gets its layers' encodings as its own, and its mark as a dict."""
    own = spec.get("encoding", {})
    encoding = inherited | own
    encoding |= {key: inherited[key] | own[key] for key in ("x", "y") if key in inherited and key in own}
    if "mark" in spec:
        spec["encoding"] = encoding
        spec["mark"] = {"type": spec["mark"]} if isinstance(spec["mark"], str) else spec["mark"]
        if spec["mark"]["type"] not in ("boxplot", "errorbar", "errorband"):  # these take no selections
            yield spec
    for layer in spec.get("layer", ()):
        yield from _marks(layer, encoding)


def _add_tooltip(mark: Spec) -> None:
    """What the axes and the colour say of the point. Vega-Lite's own would paste titles into code."""
    encoding = mark["encoding"]
    if "tooltip" in encoding or "tooltip" in mark["mark"]:
        return
    lines: dict[str, Spec] = {}
    for channel in ("x", "x2", "y", "y2", *_COLOR_CHANNELS, "shape", "detail"):
        shown = encoding.get(channel)
        if not isinstance(shown, dict) or not isinstance(shown.get("field"), str):
            continue
        if shown.keys() & {"bin", "timeUnit"}:
            return
        axis = encoding.get(channel.removesuffix("2"), shown)
        title = axis["title"] if isinstance(axis.get("title"), str) else axis.get("field", channel)
        end = ", to" if channel.endswith("2") else ", from" if f"{channel}2" in encoding else ""
        line = {key: shown[key] for key in ("field", "aggregate") if key in shown}
        line |= {
            "type": axis.get("type", "nominal"),
            "title": " ".join(title.replace("\\", "/").split()) + end,
        }
        lines.setdefault(
            shown["field"], line | ({"format": ".5~r"} if line["type"] == "quantitative" else {})
        )
    if lines:
        encoding["tooltip"] = list(lines.values())


def _add_zoom(view: list[Spec], name: str) -> None:
    def is_continuous(shown: Spec) -> bool:
        is_plain = "field" in shown and not shown.keys() & {"bin", "aggregate", "timeUnit"}
        return is_plain and shown.get("type") in ("quantitative", "temporal")

    axes = [[key for key in ("x", "y") if is_continuous(mark["encoding"].get(key, {}))] for mark in view]
    if any(axes):
        channels = max(axes, key=len)
        select = {"type": "interval", "encodings": channels, "zoom": _WHEEL}
        view[axes.index(channels)].setdefault("params", []).append(
            {"name": name, "select": select, "bind": "scales"}
        )


def _add_legend_choice(marks: list[Spec]) -> None:
    """A click on a legend's entry fades the other entries' marks."""
    names: dict[str, str] = {}
    for mark in marks:
        encoding = mark["encoding"]
        color = encoding.get("color", {})
        has_legend = "field" in color and color.get("legend", {}) is not None
        if not has_legend or color.get("type") not in ("nominal", "ordinal") or "opacity" in encoding:
            continue
        if color["field"] not in names:
            name = names[color["field"]] = f"legend_{len(names)}"
            select = {"type": "point", "fields": [color["field"]]}
            mark.setdefault("params", []).append({"name": name, "select": select, "bind": "legend"})
        chosen = {"param": names[color["field"]], "value": mark["mark"].get("opacity", 1)}
        encoding["opacity"] = {"condition": chosen, "value": _FAINT}
