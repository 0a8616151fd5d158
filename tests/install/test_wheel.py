"""The wheel that holds the daemon, in a fresh environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from geomd import __version__
from support.places import BUILD, ROOT
from support.programs import need, output_of

MAIN_JOBS = Path(__file__).with_name("main_jobs.py")
DIST_INFO = f"pygeomd-{__version__}.dist-info"
# What every Linux has.
RUNTIMES = {"libc", "libm", "libresolv", "libgcc_s", "libstdc++", "libz"}


def fresh_environment(folder):
    """Returns its site-packages."""
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/python*/site-packages"))


def run_main_jobs(environment):
    device = "cuda" if os.environ.get("GEOMD_TEST_DEVICE") == "cuda" else "cpu"
    said = output_of(environment / "bin/python", "-I", MAIN_JOBS, GEOMD_DEVICE=device)
    assert f"geom ran them on {device}, and Python on {device}" in said


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    """This build, as the wheel has it before auditwheel adds the libraries. The folder's name is hard on patterns."""
    need("cmake")
    environment = tmp_path_factory.mktemp("wheel") / "an env [{a,b}]"
    packages = fresh_environment(environment)
    shutil.copytree(ROOT / "client/python/geomd", packages / "geomd")
    output_of("cmake", "--install", BUILD, "--component", "wheel", "--prefix", packages)
    (packages / DIST_INFO).mkdir()
    (packages / "numpy.pth").write_text(str(Path(np.__file__).parents[1]))
    for command in (packages / "bin").iterdir():
        shutil.copy(command, environment / "bin")
    return environment, packages


def test_its_layout_runs_the_main_jobs(laid_out):
    run_main_jobs(laid_out[0])


def test_the_commands_find_their_programs_also_through_a_link_or_in_a_target_folder(laid_out, tmp_path):
    environment, packages = laid_out
    (tmp_path / "link").symlink_to(environment / "bin/geom")
    for command in (tmp_path / "link", packages / "bin/geom"):
        assert output_of(command, "--version").split() == ["geom", __version__]
    alone = subprocess.run([shutil.copy(environment / "bin/geom", tmp_path)], capture_output=True, text=True)
    assert alone.returncode == 1 and "install it again" in alone.stderr


def test_the_licences_go_with_it(laid_out):
    need("dpkg-query")
    names = {path.name for path in (laid_out[1] / "geomd/_programs/licenses").rglob("*")}
    assert {"LICENSE", "FONT-LICENSE", "laszip.copyright", "proj-data.copyright", "LGPL-2.1", "sources"} <= names
    assert all(any(re.match(f"lib{name}.*copyright", each) for each in names) for name in ("tiff", "curl", "gnutls"))


def test_the_client_alone_is_the_same_distribution():
    tomllib = pytest.importorskip("tomllib")
    whole, client = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "client/python")
    )
    for key in ("name", "requires-python", "dependencies", "optional-dependencies"):
        assert whole[key] == client[key]


def test_a_failed_build_names_the_packages_that_are_missing():
    need("apt-get")
    script = f"source {ROOT}/scripts/setup.sh; BUILD_PACKAGES=(cmake libnone-dev); name_missing_packages"
    assert output_of("bash", "-c", script).endswith("sudo apt-get install libnone-dev\n")


@pytest.mark.timeout(3600)
@pytest.mark.large
def test_pip_installs_the_repository_with_its_libraries(tmp_path):
    """GEOMD_TEST_WHEEL names a wheel to install in its place."""
    environment = tmp_path / "environment"
    packages = fresh_environment(environment)
    source = os.environ.get("GEOMD_TEST_WHEEL", f"git+{ROOT.as_uri()}")
    output_of(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-compile", source)
    programs = packages / "geomd/_programs"
    loaded = output_of("ldd", *programs.glob("bin/*"), *programs.glob("lib/geomd/geomd-*"))
    outside = {
        name for name, path in re.findall(r"(\S+?)\.so\S* => (\S+)", loaded) if not path.startswith(str(packages))
    }
    assert outside <= RUNTIMES
    run_main_jobs(environment)
