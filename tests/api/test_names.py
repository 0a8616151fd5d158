"""What people call objects."""

import subprocess

import numpy as np
import pytest
from bench.workloads import street
from geomd import Client as PythonClient
from support.client import Client, Upload, refused
from support.daemon import Daemon
from support.places import GEOM
from support.shapes import cube

CSV = b"x,y,z\n0,0,3\n"


def names(client):
    return {entry["handle"]: entry.get("name") for entry in client.list()["objects"]}


def test_a_name_lasts_and_is_no_part_of_the_handle(tmp_path):
    with Daemon(state_dir=tmp_path) as daemon:
        plain, part = daemon.store(np.eye(3)), daemon.store(cube())
        scan = daemon.put(object=Upload("C:\\scans\\Straße <1>.csv", CSV))["handle"]
        assert (
            daemon.put(object=cube(), name="first")["handle"] == daemon.put(object=part, name="123")["handle"] == part
        )
        assert daemon.store(cube()) == part  # which says nothing of its name
        kept = daemon.project_points(target=part, at=scan, keep=True)["handle"]
        stored = daemon.store(kept)
        expected = {plain: None, part: "123", scan: "Straße <1>.csv", stored: "project_points of Straße <1>.csv"}
        assert names(daemon) == expected | {kept: expected[stored]}
        used = daemon.status()["disk_used_bytes"]
    with Daemon(state_dir=tmp_path) as daemon:
        assert names(daemon) == expected and daemon.status()["disk_used_bytes"] == used
        for name in ("é" * 128, "two\nlines"):
            with refused(field="name"):
                daemon.put(object=part, name=name)
        daemon.put(object=part, name="é" * 127)
        long = daemon.sample(mesh=part, spacing=1, keep=True)["handle"]
        assert names(daemon)[long] == "sample of " + "é" * 122
        for handle in names(daemon):
            daemon.delete(object=handle)
        assert not list(tmp_path.glob("objects/*")) and daemon.status()["disk_used_bytes"] == 0
    assert (tmp_path / "format").read_text() == "1\n"


@pytest.mark.parametrize(
    ("folder", "name"), [("sparse/0", "sparse/0"), ("site/v1.2", "v1.2"), ("x" * 250, "COLMAP model")]
)
@pytest.mark.filterwarnings("ignore:The bundle has no image sizes")
def test_a_model_is_named_after_its_folder(geomd, tmp_path, folder, name):
    client, place = PythonClient(geomd.url), tmp_path / folder
    client.get(street(0.02)).save(f"{place}/")
    command = [GEOM, "put", ".", "--server", geomd.url, "--print", "result.handle"]
    for put in (lambda: client.put(place).handle, lambda: subprocess.check_output(command, cwd=place, text=True)):
        handle = put().strip()
        assert names(geomd)[handle] == name
        geomd.delete(object=handle)


def test_a_name_belongs_to_its_space(tmp_path):
    (tmp_path / "tokens").write_text("one:a\ntwo:b\n")
    for is_first_start in (True, False):
        with Daemon("--token-file", tmp_path / "tokens", state_dir=tmp_path / "state") as daemon:
            one, two = (Client(daemon.url, headers={"Authorization": f"Bearer {token}"}) for token in "ab")
            if is_first_start:
                handle = one.put(object=cube(), name="secret")["handle"]
                two.store(cube())
            assert (names(one), names(two)) == ({handle: "secret"}, {handle: None})
