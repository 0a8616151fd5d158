"""Draws docs/images/speed.svg from the tables of docs/performance.md that have a peer and a ratio."""

import html
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[1] / "docs"
WIDTH, LINE, MARGIN, BARS_START, DECADE = 880, 17, 16, 330, 120
SAME_RUN, STATED, INK, RULE = "#1f6fb2", "#9cc3e6", "#222", "#ddd"


class Bar(NamedTuple):
    section: str
    case: str
    peer: str
    ratio: str


def bars(page: str) -> Iterator[Bar]:
    for section in page.split("\n## ")[1:]:
        title, *lines = section.splitlines()
        table = [[cell.strip() for cell in line.split("|")] for line in lines if line.startswith("| ")]
        for row in (dict(zip(table[0], cells)) for cells in table[1:]):
            if row.get("ratio"):
                yield Bar(title, row["case"].replace("`", ""), row["peer"], row["ratio"])


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 12:.0f}" {style}>{html.escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def bar_shapes(bar: Bar, y: int) -> Iterator[str]:
    length = DECADE * math.log10(float(bar.ratio.removesuffix("×").replace(",", "")))
    yield text(BARS_START - 8, y, bar.case, 'text-anchor="end"')
    yield box(BARS_START + min(length, 0), y + 2, abs(length), LINE - 4, SAME_RUN if "†" in bar.peer else STATED)
    yield text(BARS_START + max(length, 0) + 6, y, f"{bar.ratio} {bar.peer.split()[0].strip('†,')}")


def chart(page: str) -> str:
    shapes = [text(MARGIN, MARGIN, "geomd's speed over the best peer's", 'font-weight="bold" font-size="15"')]
    for x, colour, meaning in (BARS_START, SAME_RUN, "measured in the same run"), (540, STATED, "a stated baseline"):
        shapes += [box(x, MARGIN + 2, 24, LINE - 4, colour), text(x + 30, MARGIN, meaning)]
    top = y = MARGIN + 2 * LINE
    section = ""
    for bar in bars(page):
        if bar.section != section:
            section = bar.section
            shapes.append(text(MARGIN, y + 6, section, 'font-weight="bold"'))
            y += LINE + 6
        shapes += bar_shapes(bar, y)
        y += LINE
    height = y + LINE + MARGIN
    behind = [box(0, 0, WIDTH, height, "#fff")]
    for power in range(4):
        x = BARS_START + power * DECADE
        behind += [box(x, top, 1, y - top, RULE), text(x, y + 4, f"{10**power:,}×", 'text-anchor="middle"')]
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{INK}">'
    return "\n".join([opening, *behind, *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "images" / "speed.svg").write_text(chart((DOCS / "performance.md").read_text("utf-8")), "utf-8")
