"""Writes the tables of docs/performance.md, the README's table and the chart, from docs/performance.json."""

import html
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Results = dict[str, Any]

ROOT = Path(__file__).parents[1]
BEGIN, END = "<!-- ./run docs writes what follows from performance.json. -->\n", "<!-- It ends here. -->\n"

# The benchmark's areas, in the order of the page: a title, and what its times are.
AREAS = {
    "files": ("From file to file", "The wall time of one `geom` command, with the daemon running on its machine."),
    "python": (
        "From Python",
        "The wall time of one call with 2²² sites, against a target that is resident.",
    ),
    "inspection": ("Inspection", ""),
    "clouds": ("Point clouds", "The scan is `blob`, sampled and given noise."),
    "nearest": ("Closest points", ""),
    "solids": ("Solids", ""),
    "sky": ("Sky and sun", "Every horizon on a raster is exact."),
    "rays": ("Rays", ""),
    "bundle": ("Bundle adjustment", "The time until the cost is near the best that is known, set-up included."),
    "grids": ("Filters", "Of a volume of float32, which on the GPU has 512³ cells."),
    "slabs": ("Filters that outgrow the device", ""),
    "daemon": ("The daemon", "Wall time at a C client, over a Unix socket."),
    "queue": ("Under load", "Wall time."),
    "reading": (
        "Reading",
        "A rate is the MB of file that one core receives and describes in a second of CPU time. "
        "`geom describe` is the wall time on all cores. For a mesh, both include checking its edges.",
    ),
}

# The README's rows: its words, the area, and how the case begins. Only from Python does a peer do the very same work.
HEADLINES = [
    ("Distances of 20 M points to a mesh, from PLY file to PLY file", "files", "`project-points`"),
    ("Exact sky view of 200 tiles of 1000² cells, in one command", "files", "`sky-view` of 200"),
    ("Exact sky view of an 8192² city, from GeoTIFF to GeoTIFF", "files", "`sky-view`: "),
    ("20 M LiDAR points to a surface model, from LAS to GeoTIFF", "files", "`rasterize`"),
    ("Adjusting 5 M observations, from COLMAP model to COLMAP model", "files", "`bundle-adjust"),
    ("Closest points for 4 M queries, from NumPy to NumPy", "python", "NumPy in, four outputs back: `terrain`, near"),
    ("Inspecting a scan of 5 M points in any pose (GPU time)", "inspection", "inspect"),
    ("Adjusting a drive of 1,724 images to within 1% of its best cost (GPU time)", "bundle", "drive, to 1%"),
]

WIDTH, LINE, MARGIN, BARS_START, DECADE = 980, 17, 16, 520, 130
SAME_RUN, STATED, INK, RULE = "#1f6fb2", "#9cc3e6", "#222", "#ddd"


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{float(f'{value:.{digits}g}'):g}"


def amount(value: float, unit: str) -> str:
    return number(value, 5 if unit.startswith("% of") else 3) + ("" if unit.startswith("%") else " ") + unit


def ratio(row: Row) -> float:
    """Above 1 where we are ahead."""
    theirs_over_ours: float = row["peer_value"] / row["value"]
    return 1 / theirs_over_ours if row["higher_is_better"] else theirs_over_ours


def peer_cells(row: Row) -> list[str]:
    if not row["peer"]:
        return ["", ""]
    if math.isinf(row["peer_value"]):
        return [f"{row['peer']}: not within 100 steps", ""]
    peer = f"{row['peer']}{'' if row['peer_measured'] else '†'}: {amount(row['peer_value'], row['unit'])}"
    return [peer, f"{number(ratio(row), 2)}×" if row["peer_value"] else ""]


def table(headings: list[str], lines: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings, ["---"] * len(headings), *lines])


def table_of(rows: Iterable[Row]) -> str:
    lines = ([row["case"], amount(row["value"], row["unit"]), *peer_cells(row)] for row in rows)
    return table(["case", "ours", "peer", "ratio"], lines)


def page_tables(results: Results) -> Iterator[str]:
    gpu, cpu = results["cuda"], results["cpu"]
    yield (
        f"These figures are from commit {results['commit']}, on an {gpu['name']} with {gpu['cores']} host cores. "
        f"Most are the median of {gpu['runs']} warm runs.\n"
    )
    for area, (title, remark) in AREAS.items():
        yield from (f"## {title}\n", *[remark + "\n"] * bool(remark), table_of(gpu["areas"][area]))
    yield "## Without a GPU\n"
    yield f"The CPU backend on {cpu['cores']} cores, with smaller inputs, beside the usual tools on the same cores.\n"
    yield table_of({row["case"]: row for area in AREAS for row in cpu["areas"].get(area, []) if row["peer"]}.values())


def headline_table(results: Results) -> str:
    lines = []
    for words, area, case in HEADLINES:
        row = next(row for row in results["cuda"]["areas"][area] if row["case"].startswith(case))
        lines.append([words, amount(row["value"], row["unit"]), peer_cells(row)[0] if area == "python" else ""])
    return table(["job", "geomd", "peer"], lines)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 12:.0f}" {style}>{html.escape(words.replace("`", ""))}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def bar(row: Row, y: int) -> Iterator[str]:
    length = DECADE * math.log10(ratio(row))
    yield text(BARS_START - 8 + min(length, 0), y, row["case"], 'text-anchor="end"')
    yield box(BARS_START + min(length, 0), y + 2, abs(length), LINE - 4, SAME_RUN if row["peer_measured"] else STATED)
    yield text(BARS_START + max(length, 0) + 6, y, f"{number(ratio(row), 2)}× {row['peer'].partition(',')[0]}")


def chart(results: Results) -> str:
    """Of the times whose peer is another program, rather than a floor."""
    shapes = [text(MARGIN, MARGIN, "geomd's speed over the peer's, on a GPU", 'font-weight="bold" font-size="15"')]
    for x, colour, meaning in (BARS_START, SAME_RUN, "measured in the same run"), (740, STATED, "a stated baseline"):
        shapes += [box(x, MARGIN + 2, 24, LINE - 4, colour), text(x + 30, MARGIN, meaning)]
    top = y = MARGIN + 2 * LINE
    for area, (title, _) in AREAS.items():
        rows = [row for row in results["cuda"]["areas"][area] if row["unit"] == "ms" and row["peer"]]
        rows = [row for row in rows if not row["peer"].startswith(("the ", "writing"))]
        if rows:
            shapes.append(text(MARGIN, y + 6, title, 'font-weight="bold"'))
            y += LINE + 6
        for row in rows:
            shapes += bar(row, y)
            y += LINE
    height = y + LINE + MARGIN
    behind = [box(0, 0, WIDTH, height, "#fff")]
    for power in range(3):
        x = BARS_START + power * DECADE
        behind += [box(x, top, 1, y - top, RULE), text(x, y + 4, f"{10**power:,}×", 'text-anchor="middle"')]
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{INK}">'
    return "\n".join([opening, *behind, *shapes, "</svg>\n"])


def with_part(path: Path, part: str) -> str:
    whole = path.read_text("utf-8")
    return re.sub(f"{re.escape(BEGIN)}.*{re.escape(END)}", lambda _: f"{BEGIN}\n{part}\n{END}", whole, flags=re.DOTALL)


def files() -> dict[Path, str]:
    results = json.loads((ROOT / "docs" / "performance.json").read_text("utf-8"))
    for run in (results["cuda"], results["cpu"]):
        if wrong := [row["case"] for rows in run["areas"].values() for row in rows if not row["correct"]]:
            raise SystemExit(f"these rows timed a wrong answer: {wrong}")
    page, readme = ROOT / "docs" / "performance.md", ROOT / "README.md"
    return {
        page: with_part(page, "\n".join(page_tables(results))),
        readme: with_part(readme, headline_table(results)),
        ROOT / "docs" / "images" / "speed.svg": chart(results),
    }


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content, "utf-8")
