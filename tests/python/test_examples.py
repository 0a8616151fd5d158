"""Each example asks a unit cube for the same two distances."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.places import BUILD, ROOT
from support.shapes import cube, cube_distance

EXAMPLES = ROOT / "examples"
EXPECTED = pytest.approx([2, -0.25], abs=1e-5)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def run(geomd, tmp_path):
    (tmp_path / "part.stl").write_bytes(geomd.get(object=cube(), format="stl").content)
    env = os.environ | {"GEOMD_SERVER": geomd.url, "PYTHONPATH": str(ROOT / "client" / "python")}
    return lambda *command: subprocess.check_output([*command, "part.stl"], cwd=tmp_path, env=env, text=True)


def numbers(text):
    return list(map(float, text.split()))


@needs("curl")
def test_curl(run):
    assert json.loads(run("sh", EXAMPLES / "distance.sh"))["result"]["distance"] == EXPECTED


def test_c(run):
    assert numbers(run(BUILD / "bin" / "example_distance")) == EXPECTED


@needs("node")
def test_javascript(run):
    assert numbers(run("node", EXAMPLES / "distance.mjs")) == EXPECTED


def test_python(run, geomd, tmp_path):
    assert numbers(run(sys.executable, EXAMPLES / "distance.py")) == EXPECTED
    np.testing.assert_allclose(cube_distance(geomd.get(object=tmp_path / "offset.stl")["vertices"]), 2, atol=0.05)
