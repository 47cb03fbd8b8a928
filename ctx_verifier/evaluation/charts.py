"""The pages' markup: escaped HTML, and charts and heat maps as inline SVG."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from html import escape

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.evidence.view import RelationMap

_LEFT, _TOP, _WIDTH, _HEIGHT = 52, 10, 256, 200  # The plot area, in SVG units.
_SHADES = 32  # A heat map's colour steps. Each is one SVG path, so more make a larger page.
_RED, _WHITE, _BLUE = (178, 24, 43), (247, 247, 247), (33, 102, 172)

Ticks = Iterable[tuple[float, str]]  # Each tick's place along its axis, from 0 to 1, and its text.


class Html(str):
    """A string that is markup already. `tag` escapes every other string."""


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An element. In attribute names `_` stands for `-`, and a trailing one is dropped."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    if name == "meta":
        return Html(f"<{opening}>")
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{opening}>{content}</{name}>")


def line_chart(
    caption: str,
    axes: tuple[str, str],
    lines: Mapping[str, tuple[Floats, Floats]],
    *,
    floor: float = 0.0,
    dots: bool = False,
    note: str = "",
) -> Html:
    """Lines by style name, the first on top, with x from 0 to 1 and y from `floor` to 1."""
    marks = []
    for style, (x, y) in reversed(list(lines.items())):
        across, down = _LEFT + x * _WIDTH, _TOP + (1 - (y - floor) / (1 - floor)) * _HEIGHT
        points = list(zip(across.round(1), down.round(1), strict=True))
        marks.append(tag("polyline", points=" ".join(f"{a},{b}" for a, b in points), class_=style))
        if dots and style != "ideal":
            marks += [tag("circle", cx=a, cy=b, r=2.5, class_=style) for a, b in points]
    steps = np.linspace(0, 1, 6).tolist()
    x_ticks = [(step, f"{step:.1f}") for step in steps]
    y_ticks = [(step, f"{floor + step * (1 - floor):.2f}") for step in steps]
    chart = _svg(caption, axes, x_ticks, y_ticks, marks)
    return tag("figure", tag("figcaption", caption, tag("small", note)), chart)


def dot_chart(
    caption: str, axes: tuple[str, str], dots: Mapping[str, tuple[Floats, Floats]], note: str
) -> Html:
    """Points by style name, the last on top, and the diagonal. Both axes run from 0 to 1."""
    marks = []
    for style, (x, y) in dots.items():
        points = zip(_LEFT + x * _WIDTH, _TOP + (1 - y) * _HEIGHT, strict=True)
        path = "".join(f"M{across:.1f} {down:.1f}h0" for across, down in points)
        marks.append(tag("path", d=path, class_=f"dots {style}"))
    diagonal = f"{_LEFT},{_TOP + _HEIGHT} {_LEFT + _WIDTH},{_TOP}"
    marks.append(tag("polyline", points=diagonal, class_="ideal"))
    ticks = [(step, f"{step:.1f}") for step in np.linspace(0, 1, 6).tolist()]
    chart = _svg(caption, axes, ticks, ticks, marks)
    return tag("figure", tag("figcaption", caption, tag("small", note)), chart)


def heat_map(relation: RelationMap) -> Html:
    """A table of probabilities, from red at 0 through white to blue at 1."""
    rows, columns = relation.values.shape
    shades = np.rint(np.clip(relation.values, 0, 1) * _SHADES).astype(int)
    cells = [
        tag(
            "path",
            d="".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(shades == shade).tolist()),
            fill=_colour(shade / _SHADES),
        )
        for shade in np.unique(shades).tolist()
    ]
    place = f"translate({_LEFT} {_TOP}) scale({_WIDTH / columns} {_HEIGHT / rows})"
    picture = tag("g", *cells, transform=place, shape_rendering="crispEdges")
    y_ticks = [(1 - share, text) for share, text in _cell_ticks(relation.y)]
    axes = (relation.x_label, relation.y_label)
    chart = _svg(relation.title, axes, _cell_ticks(relation.x), y_ticks, [picture])
    return tag("figure", tag("figcaption", relation.title), chart)


def _cell_ticks(centres: Floats) -> Ticks:
    """Ticks at the ends and quarters of a heat map's axis. Adding 0 turns -0 into 0."""
    last = len(centres) - 1
    cells = sorted({0, last // 4, last // 2, last - last // 4, last})
    rounded = [float(f"{centres[cell]:.3g}") for cell in cells]
    return [
        ((cell + 0.5) / len(centres), f"{round(value, 2) + 0:g}")
        for cell, value in zip(cells, rounded, strict=True)
    ]


def _colour(value: float) -> str:
    channels = zip(_RED, _WHITE, _BLUE, strict=True)
    return "#" + "".join(f"{round(np.interp(value, (0, 0.5, 1), each)):02x}" for each in channels)


def _svg(
    caption: str, axes: tuple[str, str], x_ticks: Ticks, y_ticks: Ticks, marks: list[Html]
) -> Html:
    bottom, frame = _TOP + _HEIGHT, []
    for share, text in x_ticks:
        x = round(_LEFT + share * _WIDTH, 1)
        frame += [tag("path", d=f"M{x} {_TOP}V{bottom + 3}", class_="grid")]
        frame += [tag("text", text, x=x, y=bottom + 15)]
    for share, text in y_ticks:
        y = round(bottom - share * _HEIGHT, 1)
        frame += [tag("path", d=f"M{_LEFT - 3} {y}H{_LEFT + _WIDTH}", class_="grid")]
        frame += [tag("text", text, x=_LEFT - 6, y=y + 4, class_="end")]
    frame += [
        tag("text", axes[0], x=_LEFT + _WIDTH / 2, y=bottom + 32),
        tag("text", axes[1], transform=f"translate(12 {_TOP + _HEIGHT / 2}) rotate(-90)"),
    ]
    size = f"0 0 {_LEFT + _WIDTH + 14} {bottom + 40}"
    return tag("svg", *frame, *marks, viewBox=size, role="img", aria_label=caption)
