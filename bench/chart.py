"""Draws the ratios as an SVG bar chart. It has no background, and its colours suit light and dark pages."""

import math
from html import escape

from results import Case, by_setting, rounded

WIDTH = 760
LEFT, RIGHT = 160, 515  # Of the plot. Names are before it, and times after it.
ROW = 24
INK = "#778089"
COLOURS = {"fp32": "#3987e5", "bf16": "#d9731a"}
TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5:.1f}"{attributes and " " + attributes}>{escape(content)}</text>'


def upright(x: float, top: float, bottom: float, attributes: str) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{INK}" {attributes}/>'


def panel(setting: str, cases: list[Case], top: float) -> tuple[list[str], float]:
    """Returns the elements and where they end. The axis is logarithmic, and bars start from PyTorch's 1."""
    values = [1, 2, *(case.ratio for case in cases)]
    low = max((tick for tick in TICKS if tick <= min(values)), default=min(values))
    high = min((tick for tick in TICKS if tick >= max(values)), default=max(values))

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low)

    first = top + 1.5 * ROW
    bottom = first + ROW * len(cases)
    columns = {"Ratio": RIGHT + 55, "Ramet, ms": WIDTH - 96, "PyTorch, ms": WIDTH - 2}
    parts = [text(0, top + 8, setting, 'font-weight="600"')]
    parts += [text(x, first - 10, title, 'text-anchor="end"') for title, x in columns.items()]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts.append(upright(x_of(tick), first, bottom, f'opacity="{1 if tick == 1 else 0.25}"'))
        parts.append(
            text(x_of(tick), bottom + 12, f"{tick:g}\N{MULTIPLICATION SIGN}", 'text-anchor="middle"')
        )
    for row, case in enumerate(cases):
        y = first + ROW * (row + 0.5)
        start, end = sorted([x_of(1), x_of(case.ratio)])
        colour = COLOURS[case.precision]
        parts += [
            text(LEFT - 48, y, case.workload, 'text-anchor="end"'),
            text(LEFT - 10, y, case.precision, f'text-anchor="end" fill="{colour}"'),
            f'<rect x="{start:.1f}" y="{y - 7}" width="{end - start:.1f}" height="14" fill="{colour}"/>',
        ]
        figures = [case.ratio, case.step_ms("ramet"), case.pytorch_ms]
        for index, (x, figure) in enumerate(zip(columns.values(), figures, strict=True)):
            emphasis = "" if index else f' font-weight="600" fill="{colour}"'
            parts.append(text(x, y, rounded(figure), f'text-anchor="end"{emphasis}'))
    return parts, bottom + 1.5 * ROW


def draw(cases: list[Case]) -> str:
    title = "Training speed over PyTorch's, the faster of eager and compiled"
    parts = [
        f"<title>{escape(title)}</title>",
        text(0, 12, title, 'font-size="15" font-weight="600"'),
    ]
    height: float = 40
    for setting, group in by_setting(cases).items():
        elements, height = panel(setting, group, height)
        parts += elements
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:.0f}" role="img" '
        f'viewBox="0 0 {WIDTH} {height:.0f}" fill="{INK}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
