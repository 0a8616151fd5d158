import runpy

from support.places import ROOT


def test_the_method_pages_follow_the_table(geomd):
    written = {path.name: path.read_text() for path in (ROOT / "docs" / "methods").iterdir()}
    assert written == runpy.run_path(ROOT / "scripts" / "reference.py")["pages"](
        geomd.http.get("/openapi.json").json()
    ), "run ./run docs"


def test_the_chart_follows_the_figures():
    drawn = runpy.run_path(ROOT / "scripts" / "chart.py")["chart"]((ROOT / "docs" / "performance.md").read_text())
    assert (ROOT / "docs" / "images" / "speed.svg").read_text() == drawn, "run ./run docs"
