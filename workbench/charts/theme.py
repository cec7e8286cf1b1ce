"""One look for every chart, drawn as SVG so that it needs no network and no JavaScript."""

import functools
import re
import subprocess
import sys
import warnings
from typing import Any
from xml.etree import ElementTree

import altair as alt
from altair.utils.mimebundle import spec_to_mimebundle

from forest_kernels.cores import address_space_limit
from workbench.charts.text import drawable_spec

# Distinct under the common kinds of colour blindness.
COLORS = ("#1b7560", "#d9730d", "#3572b0", "#b5508c", "#c9a400", "#5bb4dc", "#6b4c9a", "#8c5a3c", "#444b52")
OURS, ACCENT = COLORS[:2]
MUTED = "#8d979f"
_INK = "#22292f"
_EXCESS_DIGITS = re.compile(r"(?<=\.\d\d)\d+")
_TRIAL = "import vl_convert; vl_convert.vegalite_to_svg({'mark': 'point'})"
_NO_CHART = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="560" height="30"><text y="20" font-size="13">'
    "No chart: the renderer cannot start under this address-space limit (ulimit -v).</text></svg>"
)
_LABELS = {
    "labelFontSize": 12,
    "titleFontSize": 12,
    "labelColor": _INK,
    "titleColor": _INK,
    "labelLimit": 280,
}


def _theme() -> Any:
    return {
        "config": {
            # Text is laid out here and drawn by the reader's browser, so the widest font goes first.
            "font": "DejaVu Sans, Helvetica, Arial, sans-serif",
            "aria": False,  # Vega-Lite would paste titles, unescaped, into code that describes each mark
            "background": "white",
            "view": {"continuousWidth": 560, "continuousHeight": 280, "stroke": None, "step": 24},
            "title": {"anchor": "start", "fontSize": 14, "color": _INK, "offset": 10},
            "axis": _LABELS
            | {"gridColor": "#e9ecee", "domainColor": MUTED, "tickColor": MUTED, "titleFontWeight": "normal"}
            | {"titlePadding": 8, "labelOverlap": True, "labelSeparation": 4},
            "axisDiscrete": {"labelOverlap": False},
            "axisQuantitative": {"tickCount": 6},
            "legend": _LABELS
            | {"titleLimit": 280, "orient": "top", "titleOrient": "left", "columns": 5, "columnPadding": 18},
            "header": _LABELS | {"labelFontWeight": "bold"},
            "range": {"category": list(COLORS)},
            "mark": {"color": OURS},
            "rule": {"color": OURS},
            "point": {"filled": True, "size": 55, "opacity": 1},
            "text": {"color": _INK, "fontSize": 11},
        }
    }


def use_theme() -> None:
    """Draw every Altair chart from now on in the workbench's theme, as a static image."""
    alt.theme.register("workbench", enable=True)(_theme)
    alt.renderers.register("workbench", lambda spec, **_: {"image/svg+xml": _render(spec)})
    alt.renderers.enable("workbench")
    _renderer_starts()  # so that a notebook warns in its first cell


def to_svg(chart: Any) -> str:
    use_theme()
    return _render(chart.to_dict())


def _render(spec: dict[str, Any]) -> str:
    if not _renderer_starts():
        return _NO_CHART
    bundle = spec_to_mimebundle(
        drawable_spec(spec), "svg", "vega-lite", vegalite_version=alt.VEGALITE_VERSION
    )
    return _slimmed(bundle["image/svg+xml"])


@functools.cache
def _renderer_starts() -> bool:
    """Tried in another process, since a renderer that cannot reserve its addresses aborts."""
    limit = address_space_limit()
    if limit is None or subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True).returncode == 0:
        return True
    warnings.warn(
        f"Charts are left out: their renderer cannot start under this address-space limit (ulimit -v) of "
        f"{limit / 1e9:.1f} GB. It reserves about 35 GB of addresses, though it uses little memory. "
        "Raise or lift the limit to get them.",
        stacklevel=3,
    )
    return False


def _slimmed(svg: str) -> str:
    """Reports get committed, and half of Vega's SVG is hooks for scripts and digits below a pixel."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {
            name: _EXCESS_DIGITS.sub("", value) if name in ("d", "transform", "x2", "y2") else value
            for name, value in element.items()
            if name not in ("class", "role", "pointer-events") and not name.startswith("aria-")
        }
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "role": "img"}
    return ElementTree.tostring(root, encoding="unicode")
