import runpy

from support.places import ROOT


def test_the_method_pages_follow_the_table(geomd):
    written = {path.name: path.read_text() for path in (ROOT / "docs" / "methods").iterdir()}
    assert written == runpy.run_path(ROOT / "scripts" / "reference.py")["pages"](
        geomd.http.get("/openapi.json").json()
    ), "run ./run docs"


def test_the_figures_are_those_of_the_results_file():
    for path, content in runpy.run_path(ROOT / "scripts" / "performance.py")["files"]().items():
        assert path.read_text() == content, "run ./run docs"
