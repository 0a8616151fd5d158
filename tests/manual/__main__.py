"""Draws the manual's pictures again: those of the pages that are named, or of all.

A page that shows images/PAGE-NAME.png gets the NAME.png that its own commands write.
"""

import re
import sys
import tempfile
from pathlib import Path

from PIL import Image
from support.daemon import Daemon
from support.places import ROOT

from manual.desk import PAGES, Desk
from manual.samples import SAMPLES

IMAGES = ROOT / "docs" / "images"


def save(image, name, width):
    image.thumbnail((width, width))
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(IMAGES / name, optimize=True)
    print(name, (IMAGES / name).stat().st_size // 1000, "kB")


def side_by_side(paths, height=400, gap=30):
    images = [Image.open(path) for path in paths]
    images = [image.resize((image.width * height // image.height, height), Image.LANCZOS) for image in images]
    row, left = Image.new("RGB", (sum(image.width + gap for image in images) - gap, height), "white"), 0
    for image in images:
        row.paste(image, (left, 0))
        left += image.width + gap
    return row


with Daemon() as daemon:
    for page in sys.argv[1:] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            desk = Desk(daemon, Path(folder))
            SAMPLES[page](desk, fine=True)
            desk.follow(page)
            for name in re.findall(rf"images/{page}-(\w+\.png)", PAGES[page].read_text()):
                save(Image.open(desk.folder / name), f"{page}-{name}", 600)
            if page == "tutorial":
                shown = [desk.folder / f"{name}.png" for name in ("deviation", "sky_view", "after")]
                save(side_by_side(shown), "three-jobs.png", 1400)
