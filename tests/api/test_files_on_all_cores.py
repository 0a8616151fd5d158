"""Files that are large enough to be cut into blocks are read and written as on one core."""

import numpy as np
import pytest
from bench import workloads
from support.client import Upload, refused
from support.daemon import Daemon

POINTS = np.random.default_rng(4).uniform(-100, 100, (70_000, 3)).round(3)
LINES = [f"{x!r},{y!r},{z!r}" for x, y, z in POINTS.tolist()]


@pytest.fixture(scope="module")
def daemons():
    with (
        Daemon(device="cpu", env={"OMP_NUM_THREADS": "1"}) as one,
        Daemon(device="cpu", env={"OMP_NUM_THREADS": "5", "OMP_WAIT_POLICY": "passive"}) as several,
    ):
        yield one, several


@pytest.mark.parametrize("format", ["ply", "stl", "obj", "csv", "las", "colmap", "colmap_text"])
def test_the_same_bytes_and_arrays_on_any_number_of_cores(daemons, format):
    thing = {"points": POINTS, "height": POINTS[:, 2].astype("f4")}
    thing = (
        workloads.terrain(200) if format in ("stl", "obj") else workloads.plaza(0.02) if "colmap" in format else thing
    )
    contents = [daemon.get(object=thing, format=format).content for daemon in daemons]
    assert contents[0] == contents[1]
    file = Upload("a.tar" if "colmap" in format else f"a.{format}", contents[0])
    read, again = (daemon.get(object=file).result for daemon in daemons)
    np.testing.assert_equal(read, again)
    if "points" in thing:
        np.testing.assert_allclose(again["points"], thing["points"], 0, 1e-3)
    if "colmap" in format:
        np.testing.assert_array_equal(again["camera_index"], thing["camera_index"])
        assert daemons[1].get(object=file, format=format).content == daemons[0].get(object=file, format=format).content


def test_a_raster_of_many_tiles(daemons):
    values = np.random.default_rng(5).normal(0, 100, (1100, 1300)).astype("f4")
    contents = [daemon.get(object={"values": values}, format="tif").content for daemon in daemons]
    assert contents[0] == contents[1]
    np.testing.assert_array_equal(daemons[1].get(object=Upload("a.tif", contents[0]))["values"], values)


@pytest.mark.parametrize("odd", ["", "# a remark", "x,y,z"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_odd_lines_in_the_middle_of_a_table_move_no_row(daemons, odd, ending):
    text = ending.join(["x,y,z", *LINES[:20_000], odd, *LINES[20_000:50_000], odd, *LINES[50_000:]])
    np.testing.assert_array_equal(daemons[1].get(object=Upload("a.csv", text.encode()))["points"], POINTS)


def test_the_first_bad_line_is_named(daemons):
    text = "\n".join(["x,y,z", *LINES[:30_000], "1,2", *LINES[30_000:60_000], "1", *LINES[60_000:]])
    with refused(saying="line 30002"):
        daemons[1].get(object=Upload("a.csv", text.encode()))
