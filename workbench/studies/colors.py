"""A colour of its own for every series in a study's chart."""

import colorsys
from collections.abc import Iterable, Sequence

import altair as alt

from workbench.charts import COLORS


def series_color(field: str, names: Iterable[str], order: Sequence[str] = ()) -> alt.Color:
    """Names in `order` keep their colours from chart to chart, and the rest take the next ones."""
    shown = list(dict.fromkeys(names))
    places = {name: place for place, name in enumerate(dict.fromkeys([*order, *shown]))}
    shown.sort(key=places.__getitem__)
    scale = alt.Scale(domain=shown, range=[_color(places[name]) for name in shown])
    return alt.Color(f"{field}:N", scale=scale, title=None, legend=alt.Legend(symbolOpacity=1, columns=3))


def _color(place: int) -> str:
    if place < len(COLORS):
        return COLORS[place]
    # Steps of the golden ratio never come back to a hue.
    red, green, blue = colorsys.hsv_to_rgb((place - len(COLORS)) * 0.618 % 1, 0.9, 0.85)
    return f"#{round(255 * red):02x}{round(255 * green):02x}{round(255 * blue):02x}"
