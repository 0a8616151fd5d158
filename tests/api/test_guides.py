"""Whole jobs: the shell commands of docs/guides, run as they are printed."""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest
from bench.workloads import blob
from oracles.change import m3c2
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support import geometry_files
from support.places import GEOM, ROOT, facts, public_file
from support.scenes import epw_text
from support.shapes import grid_centres, moved
from support.surfaces import is_closed, volume


class Desk:
    """A folder, and a shell in it whose `geom` calls the daemon under test."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder

    def run(self, script):
        geom = f'geom() {{ {shlex.quote(str(GEOM))} "$@" --server {self.daemon.url}; }}\n'
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", geom + script], cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def follow(self, guide, blocks=slice(None), edit=str):
        text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
        return self.run(edit("".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[blocks])))

    def write(self, name, thing):
        (self.folder / name).write_bytes(self.daemon.get(object=thing, format=name.split(".")[1]).content)

    def read(self, name):
        return self.daemon.get(object=self.folder / name).result


@pytest.fixture
def desk(geomd, tmp_path):
    return Desk(geomd, tmp_path)


def pebble():
    """Smooth, and without symmetry."""
    mesh = blob(40)
    directions = mesh["vertices"] / np.linalg.norm(mesh["vertices"], axis=1, keepdims=True)
    x, y, z = directions.T[..., None]
    return mesh | {"vertices": directions * (1 + 0.4 * x * y + 0.2 * np.sin(4 * z + 2 * x)) * [1, 0.8, 0.7]}


def model(daemon, name, size):
    """A mesh whose longest side is `size`."""
    mesh = pebble() if name == "pebble" else daemon.get(object=public_file(f"meshes/{name}")).result
    vertices = mesh["vertices"].astype("f8")
    return {"vertices": (vertices - vertices.mean(0)) * size / np.ptp(vertices, axis=0).max(), "faces": mesh["faces"]}


def scatter(mesh, count, rng):
    """Random points on the faces, and the faces' normals there."""
    corners = mesh["vertices"][mesh["faces"]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    return np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], count), corners[faces]), normals[faces] / areas[faces, None]


@pytest.mark.parametrize("name", ["pebble", "fandisk.obj"])
def test_inspection(desk, name):
    rng = np.random.default_rng(0)
    part = model(desk.daemon, name, 100)
    points, normals = scatter(part, 12_000, rng)
    seen = normals @ [0.6, 0.5, 0.6] > 0
    points, normals = points[seen], normals[seen]
    deviation = rng.normal(0, 0.05, len(points)) + 0.6 * (np.linalg.norm(points - points[0], axis=1) < 10)
    true_scan = np.r_[points + deviation[:, None] * normals, rng.normal([0, 0, 90], 3, (100, 3))]
    turn = Rotation.from_rotvec(np.radians(140) * np.array([2, -1, 2]) / 3)
    desk.write("part.stl", part)
    desk.write("scan.ply", turn.apply(true_scan) + [3, -4, 0])

    assert "passed: no" in desk.follow("inspection") and ">FAIL<" in (desk.folder / "report.html").read_text()
    found = desk.read("deviation.ply")
    assert np.linalg.norm(found["points"] - true_scan, axis=1).max() < 0.05
    assert np.percentile(np.abs(found["deviation"][:-100] - deviation), 99) < 0.03
    shares = json.loads((desk.folder / "figures.json").read_text())["summary"]
    assert shares["unanswered"] == 100 / len(true_scan)
    assert shares["within"] == pytest.approx(np.sum(np.abs(deviation) <= 0.2) / len(true_scan), abs=0.002)
    assert shares["above"] == pytest.approx(np.sum(deviation > 0.2) / len(true_scan), abs=0.002)


def test_two_real_scans_align(desk):
    first, second = (shlex.quote(str(public_file(f"points/bun{angle}.ply"))) for angle in ("000", "045"))
    found = np.array(json.loads(desk.run(f"geom align --target {first} --at {second} --json"))["summary"]["transform"])
    listed = np.array(facts("points/bun045.ply")["transform_to_bun000"])
    assert np.degrees(Rotation.from_matrix(found[:3, :3] @ listed[:3, :3].T).magnitude()) < 0.5
    points = desk.daemon.get(object=public_file("points/bun045.ply"))["points"]
    assert np.linalg.norm(moved(points, found) - moved(points, listed), axis=1).max() < 0.001


@pytest.mark.parametrize("name", ["pebble", "bunny.ply"])
def test_offsetting(desk, name):
    mesh = model(desk.daemon, name, 70)
    if name == "pebble":
        mesh["faces"] = mesh["faces"][
            np.linalg.norm(mesh["vertices"][mesh["faces"][:, 0]] - mesh["vertices"][999], axis=1) > 8
        ]
    assert not desk.daemon.describe(object=mesh).summary["closed"]
    desk.write("model.ply", mesh)

    printed = desk.follow("offsetting")
    assert "closed: yes" in printed and "edge of the grid" not in printed
    offset, repaired = desk.read("offset.stl"), desk.read("repaired.stl")
    assert desk.daemon.describe(object=repaired).summary["closed"]
    assert 0 < volume(repaired) < volume(offset)
    dense = scatter(mesh, 200_000, np.random.default_rng(0))[0]
    distance = KDTree(dense).query(offset["vertices"])[0]
    assert distance.min() > 3 - 0.75 and np.mean(np.abs(distance - 3) < 0.15) > 0.97
    assert (desk.daemon.winding_number(mesh=offset, at=dense[:2000])["winding"].round() == 1).all()


@pytest.mark.parametrize("name", ["pebble", "bunny.ply"])
def test_reconstruction(desk, name):
    original = model(desk.daemon, name, 100)
    points = scatter(original, 40_000, np.random.default_rng(0))[0]
    desk.write("scan.ply", points)

    desk.follow("reconstruction")
    surface, cell = desk.read("surface.ply"), 1.5
    assert desk.daemon.project_points(target=surface, at=points)["distance"].max() < cell
    off = desk.daemon.project_points(target=original, at=surface)["distance"]
    if name == "pebble":
        assert off.max() < cell and is_closed(surface)
        assert volume(surface) == pytest.approx(volume(original), rel=0.03)
    else:  # the surface carries on for a little past the rims of the bunny's holes
        assert np.mean(off < cell) > 0.99 and off.max() < 3 * cell and volume(surface) > 0


def test_lidar_of_a_street(desk):
    """The street is as high as it is wide, and 20 widths long. A tree stands in it, and hides the ground."""
    places = np.random.default_rng(0).uniform(0, [40, 400], (60_000, 2))
    is_roof = np.abs(places[:, 0] - 20.5) > 9.5
    is_tree = np.linalg.norm(places - [20, 60], axis=1) < 5
    points = np.c_[places, 20 * is_roof + 12 * is_tree] + [476_000, 4_205_000, 100]
    classes = np.select([is_roof, is_tree], [6, 5], 2).astype("u1")
    (desk.folder / "tiles").mkdir()
    for name, part in {"a": places[:, 1] < 60, "b": places[:, 1] >= 60}.items():
        desk.write(f"tiles/{name}.laz", {"points": points[part], "classification": classes[part], "crs": "EPSG:2100"})

    desk.follow("lidar", slice(2))
    ground, surface, canopy, sky = (desk.read(f"{name}.tif") for name in ("ground", "surface", "canopy", "sky_view"))
    x, y, _ = np.moveaxis(grid_centres(sky) - [476_000, 4_205_000, 0], -1, 0)
    from_trunk = np.hypot(x - 20, y - 60)
    assert sky["crs"] == surface["crs"] == desk.read("sparse.laz")["crs"] == "EPSG:2100"
    np.testing.assert_allclose(ground["values"], 100)
    np.testing.assert_allclose(surface["values"][abs(x - 20.5) < 8], 100, atol=1)
    np.testing.assert_allclose(canopy["values"][from_trunk < 3.5], 12)
    assert not canopy["values"][from_trunk > 8].any() and np.isfinite(sky["values"]).all()
    assert sky["values"][(x == 20.5) & (y == 200.5)] == pytest.approx([0.44721], abs=0.015)
    assert sky["values"][from_trunk < 2].max() < 0.1
    assert len(desk.read("ground.laz")["points"]) == np.sum(classes == 2)


def test_lidar_of_real_tiles(desk):
    (desk.folder / "tiles").mkdir()
    for name in ("delft_1.laz", "delft_2.laz"):
        (desk.folder / "tiles" / name).symlink_to(public_file(f"lidar/{name}"))

    def for_delft(script):
        script = script.replace("*.laz", "*.laz --objects.crs EPSG:28992").replace("--spacing 1", "--spacing 3")
        return script.replace("--outputs canopy", "--outputs canopy --canopy-classes 1")

    desk.follow("lidar", slice(1), for_delft)
    ground, surface, canopy, sky = (
        desk.read(f"{it}.tif")["values"] for it in ("ground", "surface", "canopy", "sky_view")
    )
    assert np.isfinite([ground, surface, canopy, sky]).all() and abs(ground).max() < 3 and surface.max() > 20
    street = surface - ground < 0.5
    assert np.median(sky[street & (canopy > 8)]) < 0.5 * np.median(sky[street & (canopy == 0)])


def test_change_between_real_surveys(desk):
    for name, year in {"before": "1_4", "after": "2023"}.items():
        (desk.folder / f"{name}.las").symlink_to(public_file(f"points/autzen_bmx_{year}.las"))
    desk.follow("lidar", slice(2, None))
    before, after = (desk.read(f"{name}.las")["points"] * [1, 1, 1200 / 3937] for name in ("before", "after"))
    distance, uncertainty, _ = m3c2(before, after, before, 3, 2, 5, 0.02)
    significant, found = abs(distance) > uncertainty, desk.read("significant.las")
    np.testing.assert_array_equal(found["points"], desk.read("before.las")["points"][significant])
    np.testing.assert_allclose(found["distance"], distance[significant], atol=1e-4)
    assert np.nanmax(desk.read("significant.tif")["distance"]) == pytest.approx(np.nanmax(distance), abs=0.1)


def sunny_delft(desk):
    (desk.folder / "city.epw").write_text(epw_text(52, 4.4, 1))


def test_roofs_windows_and_a_panel(desk):
    pandas = pytest.importorskip("pandas")
    sunny_delft(desk)
    (desk.folder / "city.json").write_text(json.dumps(geometry_files.city()))
    (desk.folder / "windows.csv").write_text("x,y,z,tilt,azimuth\n85005,446999.9,3,90,180\n85010.1,447002,2,90,90\n")
    (desk.folder / "panel.csv").write_text("x,y,z,tilt,azimuth\n85002,447002,7.5,0,180\n")
    for block in (1, 3, 4):
        desk.follow("sky-view", slice(block, block + 1), lambda text: text.replace('"spacing": 0.5', '"spacing": 1'))
    buildings, hours, vsc, hourly = (
        pandas.read_csv(desk.folder / f"{name}.csv") for name in ("buildings", "hours", "vsc", "hourly")
    )
    assert (buildings["name"][0], buildings["area"][0], buildings["tilt"][0]) == (
        "house",
        pytest.approx(76, rel=0.02),
        0,
    )
    assert len(hourly) == 8760 and hourly["irradiation"].sum() == pytest.approx(
        buildings["irradiation_mean"][0], rel=0.005
    )
    assert hours["sun_hours"].tolist() == pytest.approx([9.45, 4.7], abs=0.15)
    assert vsc["sky_view"][0] == pytest.approx(0.396, abs=0.002) and 0.35 < vsc["sky_view"][1] < 0.392


def test_monthly_maps_of_roofs(desk):
    sunny_delft(desk)
    (desk.folder / "lidar.laz").symlink_to(public_file("lidar/delft_2.laz"))
    (desk.folder / "footprints.gpkg").symlink_to(public_file("lidar/delft_footprints.gpkg"))
    desk.follow("sky-view", slice(2, 3), lambda text: text.replace("--spacing 1", "--spacing 4"))
    assert desk.read("months.tif")["irradiation"].shape[2] == 12
    roofs = [feature["properties"] for feature in json.loads((desk.folder / "roofs.geojson").read_text())["features"]]
    months = np.reshape([roof["irradiation_mean"] for roof in roofs if roof["count"]], (-1, 12))
    assert len(months) > 5 and np.median(months[:, 5] / months[:, 11]) > 3
