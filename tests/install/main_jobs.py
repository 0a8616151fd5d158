"""The three main jobs, a LAZ file and a reprojection, through the `geom` and the package that a wheel installed.

Run it with that environment's Python: `ENV/bin/python main_jobs.py`. It needs no network and no other file, clears the
PATH, and prints the device. GEOMD_DEVICE=cuda insists on the GPU.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EXCESS = 0.05  # of the scan, on every face
PIT_SKY_VIEW = 0.5  # at the centre of a round pit that is as deep as its radius
# A point at 3° E, 45° N, and one that is 3 m east and 4 m north of it in UTM.
IN_DEGREES = {"points": [[3, 45]], "crs": "EPSG:4326"}
IN_UTM = {"points": [[500003, 4982954.400]], "crs": "EPSG:32631"}


def write_part_and_scan(folder, random):
    half = np.array([20, 15, 10])
    corners = [f"v {x} {y} {z}\n" for x in (-20, 20) for y in (-15, 15) for z in (-10, 10)]
    sides = [f"f {side}\n" for side in ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")]
    (folder / "part.obj").write_text("".join(corners + sides))
    scan = random.uniform(-0.95, 0.95, (3000, 3)) * half
    for side in range(6):
        scan[side::6, side % 3] = (half[side % 3] + EXCESS) * (1 if side < 3 else -1)
    np.savetxt(folder / "scan.xyz", scan)


def write_pit(folder):
    x = np.arange(-24, 25)
    header = "ncols 49\nnrows 49\nxllcorner 0\nyllcorner 0\ncellsize 1"
    np.savetxt(folder / "pit.asc", 20 * (np.hypot(x, x[:, None]) >= 20), "%d", header=header, comments="")


def write_bundle(folder, random):
    """As BAL: exact pixels, and points that are off."""
    points, shifts = random.uniform(-1, 1, (40, 3)), random.uniform(-2, 2, (5, 3)) - [0, 0, 8]
    lines = ["5 40 200"]
    for camera, shift in enumerate(shifts):
        lines += [f"{camera} {i} {-500 * x / z} {-500 * y / z}" for i, (x, y, z) in enumerate(points + shift)]
    numbers = [*(n for shift in shifts for n in (0, 0, 0, *shift, 500, 0, 0)), *random.normal(points, 0.03).ravel()]
    (folder / "bundle.txt").write_text("\n".join([*lines, *map(str, numbers), ""]))


def write_samples(folder):
    random = np.random.default_rng(0)
    write_part_and_scan(folder, random)
    write_pit(folder)
    write_bundle(folder, random)


def check(inspection, sky, bundle):
    """Takes the three jobs' summaries."""
    assert inspection["passed"] and abs(inspection["deviation"]["mean"] - EXCESS) < 1e-3, inspection
    assert sky["sky_view"]["max"] == 1 and abs(sky["center"] - PIT_SKY_VIEW) < 0.02, sky
    assert bundle["initial_rms"] > 1 and bundle["final_rms"] < 1e-3, bundle


def geom(*arguments):
    return json.loads(subprocess.check_output([Path(sys.prefix, "bin/geom"), *arguments, "--json"]))


def through_geom():
    geom("get", "scan.xyz", "-o", "scan.laz")
    assert Path("scan.laz").read_bytes()[104] & 0x80  # the point format's flag for compression
    inspection = geom(
        "inspect", "--part", "part.obj", "--scan", "scan.laz", "--tolerance", "0.1", "-o", "deviation.ply"
    )
    sky = geom("sky-view", "--scene", "pit.asc", "--scene.crs", "EPSG:2100", "-o", "sky.tif")["summary"]
    written = geom("get", "sky.tif")["result"]
    assert written["crs"] == "EPSG:2100"
    bundle = geom("bundle-adjust", "--bundle", "bundle.txt", "-o", "refined.txt")
    check(inspection["summary"], sky | {"center": written["values"][24][24]}, bundle["summary"])
    answer = geom("project-points", "--target", json.dumps(IN_UTM), "--at", json.dumps(IN_DEGREES))
    assert abs(answer["result"]["distance"][0] - 5) < 0.01, answer
    return answer["usage"]["device"]


def through_python():
    import geomd

    assert geomd.__file__.startswith(sys.prefix)
    assert (
        subprocess.check_output([Path(sys.prefix, "bin/geomd"), "--version"]).split()[1].decode() == geomd.__version__
    )
    with geomd.Client(private=True) as client:
        inspection, sky = client.inspect("part.obj", "scan.laz", tolerance=0.1), client.sky_view("pit.asc")
        center = {"center": sky.sky_view[24, 24]}
        check(inspection.summary, sky.summary | center, client.bundle_adjust("bundle.txt").summary)
        assert abs(client.project_points(IN_UTM, IN_DEGREES).distance[0] - 5) < 0.01
        return client.status()["device"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_samples(Path(folder))
        with sqlite3.connect("proj.db") as foreign:  # stands for conda's or rasterio's, of another version of PROJ
            foreign.execute("CREATE TABLE metadata (key, value)")
        os.environ.update(PATH="/nowhere", PROJ_DATA=folder, PROJ_LIB=folder, TMPDIR=folder)
        os.environ.pop("GEOMD_SERVER", None)
        print(f"geom ran them on {through_geom()}, and Python on {through_python()}")
        assert not list(Path().glob("geom*")), "a private daemon left its folder"


if __name__ == "__main__":
    main()
