"""The package as it is shipped: its signatures, its types, and installing it."""

import json
import os
import shutil
import subprocess
import sys
import venv

import generate_methods
import numpy as np
import pytest
from geomd import __version__
from oracles import bundles
from support import scenes
from support.places import ROOT
from support.shapes import cube

PACKAGE = ROOT / "client" / "python"


def test_the_signatures_follow_the_method_table(geomd):
    document = geomd.http.get("/openapi.json").json()
    if generate_methods.TARGET.read_text(encoding="utf-8") != generate_methods.source_of(document):
        pytest.fail("the Python methods are out of date. Write them again with: ./run docs")
    assert __version__ == document["info"]["version"]


TYPED_USE = """
from typing_extensions import assert_type
import geomd

client = geomd.Client()
part = assert_type(client.put("part.stl"), geomd.Result)
assert_type(client.project_points(part, [[0, 0, 1]], sign="winding", keep=True), geomd.Result)
assert_type(client.project_points(part, {"spacing": 1}, parts=8), geomd.Parts)
assert_type(client.bundle_adjust("sparse/0", background=True).result(), geomd.Result)
"""


def test_a_type_checker_follows_the_calls(tmp_path):
    api = pytest.importorskip("mypy.api")
    wrong = ['client.project_points(part, part, sign="up")', "client.sky_view(part, azimuth=8)", "client.put()"]
    (tmp_path / "use.py").write_text(TYPED_USE + "\n".join(wrong))
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nstrict = True\nmypy_path = {PACKAGE}\ncache_dir = {tmp_path}/cache")
    report = api.run(["--config-file", str(tmp_path / "mypy.ini"), str(tmp_path / "use.py")])[0]
    lines = [int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line]
    assert lines == [TYPED_USE.count("\n") + 1 + i for i in range(len(wrong))], report


MAIN_JOBS = """
import importlib.resources, json, sys, geomd
assert geomd.__file__.startswith(sys.prefix) and (importlib.resources.files(geomd) / "py.typed").is_file()
client = geomd.Client(private=True)
deviation = client.project_points(target="part.stl", at="scan.ply", sign="normal")
sky = client.sky_view(scene="plain.tif")
refined = client.bundle_adjust(bundle="sparse")
for result, path in [(deviation, "deviation.ply"), (sky, "svf.tif"), (refined, "refined/")]:
    result.save(path)
print(json.dumps([float(client.get("deviation.ply").distance[0]), float(client.get("svf.tif").values.min()),
                  client.bundle_adjust("refined", max_iterations=0).summary["initial_rms"]]))
"""


def from_wheel(checkout):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./client/python"], cwd=checkout, check=True
    )
    return next(checkout.glob("pygeomd-*-any.whl"))


def from_git(checkout):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "The package"]):
        subprocess.run(git + command, check=True)
    return f"git+{checkout.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_it_installs_and_runs_the_main_jobs(source, client, no_daemon, tmp_path):
    """This fetches the build backend, NumPy and tqdm from the package index."""
    shutil.copytree(PACKAGE, tmp_path / "checkout" / "client" / "python", ignore=shutil.ignore_patterns("__pycache__"))
    venv.create(tmp_path / "fresh")
    python = tmp_path / "fresh" / "bin" / "python"
    install = ["--python", python, "install", "-q", "--no-compile", source(tmp_path / "checkout")]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, env=env)
    shutil.rmtree(tmp_path / "checkout")

    bundle = bundles.true_scene(["PINHOLE"], noise=0) | {"lens_sizes": [[1280, 960]]}
    bundle["points"] = np.random.default_rng(0).normal(bundle["points"], 0.03)
    inputs = {"part.stl": cube(), "scan.ply": [[0.5, 0.5, 0.75]], "plain.tif": scenes.plain(2)}
    for name, thing in (inputs | {"sparse": bundle}).items():
        client.get(thing).save(tmp_path / name)
    printed = subprocess.check_output([python, "-c", MAIN_JOBS], cwd=tmp_path, env=env)
    assert json.loads(printed) == [pytest.approx(-0.25), pytest.approx(1), pytest.approx(0, abs=0.01)]
