"""Where the build and the public test files are, and which device is under test."""

import json
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GEOMD_TEST_BUILD", ROOT / "build")).resolve()
GEOMD = BUILD / "bin" / "geomd"
GEOM = BUILD / "bin" / "geom"
DATA = Path(os.environ.get("GEOMD_TEST_DATA", ROOT.parent / "shared" / "data"))
EMULATED_MODULE = BUILD / "lib" / "geomd" / "geomd-emulated.so"
# A test build reads this variable too, and with "emulated" opens that module in place of CUDA's.
DEVICE = os.environ.get("GEOMD_TEST_DEVICE", "auto").replace("emulated", "cuda")


def public_file(name):
    """A real file that the project does not ship. The test is skipped without it."""
    import pytest

    if not (DATA / name).exists():
        pytest.skip(f"the public test file {name} is not there; set GEOMD_TEST_DATA")
    return DATA / name


def facts(name):
    """What established readers find in a public file."""
    return json.loads(public_file("facts.json").read_text())[name]
