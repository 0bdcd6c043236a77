"""Draws the times of sweep.py as SVG, with a panel for each sweep."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from recipes.benchmark import Record

WIDTH, PANEL_HEIGHT, LINE_HEIGHT = 720, 180, 18
LEFT, RIGHT, TOP, BOTTOM = 70, 60, 15, 45  # The margins round a panel's axes.
LINE, CLIFF, GRID = "#1f6fb2", "#c62828", "#dddddd"


def add(svg: ElementTree.Element, tag: str, text: str = "", **attributes: str | float) -> None:
    spelt = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
        for name, value in attributes.items()
    }
    ElementTree.SubElement(svg, tag, spelt).text = text


def ticks_up_to(most: float) -> list[float]:
    """From zero to at least `most`, in at most five round steps."""
    decade = 10.0 ** math.floor(math.log10(most / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if 5 * decade * factor >= most)
    return [step * count for count in range(math.ceil(most / step) + 1)]


def draw_panel(svg: ElementTree.Element, top: float, label: str, points: Sequence[Record]) -> None:
    base, span = top + PANEL_HEIGHT - BOTTOM, WIDTH - LEFT - RIGHT
    times = ticks_up_to(max(one["step_ms"] for one in points))
    scale = (PANEL_HEIGHT - TOP - BOTTOM) / times[-1]
    for time in times:
        y = base - time * scale
        add(svg, "line", x1=LEFT, x2=LEFT + span, y1=y, y2=y, stroke=GRID)
        add(svg, "text", f"{time:g} ms", x=LEFT - 8, y=y + 4, text_anchor="end")

    values = [one["value"] for one in points]
    ys = [base - one["step_ms"] * scale for one in points]
    if isinstance(values[0], str):
        xs = [LEFT + span * (place + 0.5) / len(values) for place in range(len(values))]
        names = dict(zip(xs, values, strict=True))
    else:
        marks = ticks_up_to(max(values[-1], 5))
        xs = [LEFT + span * value / marks[-1] for value in values]
        names = {LEFT + span * mark / marks[-1]: f"{mark:g}" for mark in marks}
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        add(svg, "polyline", points=path, fill="none", stroke=LINE)
    for x, name in names.items():
        add(svg, "text", name, x=x, y=base + 16, text_anchor="middle")
    for x, y, one in zip(xs, ys, points, strict=True):
        if one["cliff"]:
            add(svg, "rect", x=x - 3.5, y=y - 3.5, width=7, height=7, fill=CLIFF)
        else:
            add(svg, "circle", cx=x, cy=y, r=2.5, fill=LINE)
    add(svg, "text", label, x=LEFT + span / 2, y=base + 34, text_anchor="middle")


def draw(title: str, panels: Mapping[str, Sequence[Record]]) -> str:
    """`panels` has the points of each sweep, ascending, under the label of its axis."""
    heading = ["The time of an update. Red squares break a bound.", *textwrap.wrap(title, 100)]
    top = LINE_HEIGHT * (len(heading) + 1)
    height = top + PANEL_HEIGHT * len(panels)
    svg = ElementTree.Element(
        "svg",
        {"font-family": "sans-serif", "font-size": "12"},
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {height}",
    )
    add(svg, "rect", width=WIDTH, height=height, fill="white")
    for place, line in enumerate(heading, 1):
        add(svg, "text", line, x=10, y=LINE_HEIGHT * place)
    for place, (label, points) in enumerate(panels.items()):
        draw_panel(svg, top + PANEL_HEIGHT * place, label, points)
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
