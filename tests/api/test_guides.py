"""Whole jobs: the commands of the README, the tutorial and the guides, run as they are printed."""

import functools
import json
import re
import shlex

import numpy as np
import pytest
from manual import samples
from manual.desk import PAGES, Desk, blocks
from manual.samples import DELFT, SAMPLES
from oracles.change import m3c2
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.places import ROOT, facts, public_file
from support.scenes import epw_text
from support.shapes import grid_centres, moved
from support.surfaces import is_closed, volume


@pytest.fixture
def desk(geomd, tmp_path):
    return Desk(geomd, tmp_path)


@pytest.fixture(scope="module")
def followed(geomd, tmp_path_factory):
    """Gives the desk on which a whole page was followed, and the truth about its samples."""

    @functools.cache
    def follow(page):
        if "import pvlib" in PAGES[page].read_text():
            pytest.importorskip("pvlib")
        desk = Desk(geomd, tmp_path_factory.mktemp(page))
        truth = SAMPLES[page](desk)
        desk.follow(page)
        return desk, truth

    return follow


def public_mesh(desk, name):
    return desk.daemon.get(object=public_file(f"meshes/{name}")).result


def without_pictures(code):
    return re.sub(r"geom picture .*", "", code)


def printed_number(desk, name):
    return float(re.findall(rf"^{name}: (\S+)$", desk.printed, re.M)[0])


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_block_runs_and_draws_the_pictures_that_its_page_shows(followed, page):
    desk, _ = followed(page)
    shown = re.findall(rf"images/{page}-(\w+\.png)", PAGES[page].read_text())
    assert shown or page == "README"
    for name in shown:
        assert (desk.folder / name).read_bytes().startswith(b"\x89PNG")
        assert (ROOT / f"docs/images/{page}-{name}").stat().st_size < 150_000
    needing_a_daemon = [
        code for kind, code in blocks(page) if kind == "sh" and re.search("geom put|--keep|--background", code)
    ]
    assert not needing_a_daemon


def test_readme(followed):
    desk, _ = followed("README")
    assert "passed: yes" in desk.printed and printed_number(desk, "sigma0") == pytest.approx(0.3, abs=0.03)
    assert {"report.html", "sky.png", "refined.png"} <= {path.name for path in desk.folder.iterdir()}


def test_tutorial(followed):
    desk, _ = followed("tutorial")
    found = desk.read("deviation.ply")
    assert "passed: no" in desk.printed and np.abs(found["deviation"] - desk.names["error"]).max() < 0.05
    assert np.linalg.norm(found["points"] - desk.names["scan"], axis=1).max() < 0.05
    assert printed_number(desk, "sigma0") == pytest.approx(0.5, abs=0.02)
    outside, inside = map(float, desk.printed.splitlines()[-1].strip("[]").split())
    assert outside > 0 > inside


def check_inspection(desk, true_scan, deviation):
    found = desk.read("deviation.ply")
    assert np.linalg.norm(found["points"] - true_scan, axis=1).max() < 0.05
    assert np.percentile(np.abs(found["deviation"][:-100] - deviation), 99) < 0.03
    shares = json.loads((desk.folder / "figures.json").read_text())["summary"]
    assert shares["unanswered"] == 100 / len(true_scan)
    assert shares["within"] == pytest.approx(np.sum(np.abs(deviation) <= 0.2) / len(true_scan), abs=0.002)
    assert shares["above"] == pytest.approx(np.sum(deviation > 0.2) / len(true_scan), abs=0.002)


def test_inspection(followed):
    desk, truth = followed("inspection")
    assert "passed: no" in desk.printed and ">FAIL<" in (desk.folder / "report.html").read_text()
    check_inspection(desk, *truth)


def test_inspection_of_a_real_part(desk):
    truth = samples.inspection(desk, mesh=public_mesh(desk, "fandisk.obj"))
    desk.follow("inspection", "Look closer")
    check_inspection(desk, *truth)


def test_two_real_scans_align(desk):
    first, second = (shlex.quote(str(public_file(f"points/bun{angle}.ply"))) for angle in ("000", "045"))
    found = np.array(json.loads(desk.sh(f"geom align --target {first} --at {second} --json"))["summary"]["transform"])
    listed = np.array(facts("points/bun045.ply")["transform_to_bun000"])
    assert np.degrees(Rotation.from_matrix(found[:3, :3] @ listed[:3, :3].T).magnitude()) < 0.5
    points = desk.daemon.get(object=public_file("points/bun045.ply"))["points"]
    assert np.linalg.norm(moved(points, found) - moved(points, listed), axis=1).max() < 0.001


def check_offsetting(desk, mesh):
    assert not desk.daemon.describe(object=mesh).summary["closed"]
    assert "closed: yes" in desk.printed and "edge of the grid" not in desk.printed
    offset, repaired = desk.read("offset.stl"), desk.read("repaired.stl")
    assert desk.daemon.describe(object=repaired).summary["closed"]
    assert 0 < volume(repaired) < volume(offset)
    dense = samples.scatter(mesh, 200_000, np.random.default_rng(0))[0]
    distance = KDTree(dense).query(offset["vertices"])[0]
    assert distance.min() > 3 - 0.75 and np.mean(np.abs(distance - 3) < 0.15) > 0.97
    assert (desk.daemon.winding_number(mesh=offset, at=dense[:2000])["winding"].round() == 1).all()


def test_offsetting(followed):
    check_offsetting(*followed("offsetting"))


def test_offsetting_of_a_real_scan(desk):
    mesh = samples.offsetting(desk, mesh=public_mesh(desk, "bunny.ply"))
    desk.write("offset.stl", desk.daemon.offset(mesh=mesh, distance=3, spacing=0.75).result)
    desk.printed = desk.sh("geom info offset.stl")
    desk.follow("offsetting", "Shrink or repair")
    check_offsetting(desk, mesh)


CELL = 0.4


def reconstructed(desk, original, points):
    """The surface, and how far its vertices are from the original."""
    surface = desk.read("surface.ply")
    assert desk.daemon.project_points(target=surface, at=points)["distance"].max() < CELL
    return surface, desk.daemon.project_points(target=original, at=surface)["distance"]


def test_reconstruction(followed):
    desk, (original, points) = followed("reconstruction")
    surface, off = reconstructed(desk, original, points)
    assert off.max() < CELL and is_closed(surface)
    assert volume(surface) == pytest.approx(volume(original), rel=0.03)


def test_reconstruction_of_a_real_scan(desk):
    """The surface carries on for a little past the rims of the bunny's holes."""
    truth = samples.reconstruction(desk, mesh=public_mesh(desk, "bunny.ply"))
    desk.follow("reconstruction", "Turn a scan", without_pictures)
    surface, off = reconstructed(desk, *truth)
    assert np.mean(off < CELL) > 0.99 and off.max() < 3 * CELL and volume(surface) > 0


def test_the_bias_of_a_ball_is_as_stated(desk):
    """Its points are as far apart as the guide allows."""
    turns = np.arange(2000)
    z, bearing = 1 - (2 * turns + 1) / 2000, turns * np.pi * (3 - np.sqrt(5))
    desk.write("scan.ply", 5 * np.c_[np.sqrt(1 - z**2) * np.cos(bearing), np.sqrt(1 - z**2) * np.sin(bearing), z])
    stated = dict(re.findall(r"^\| ([\d.]+) \| ([\d.]+) \|$", PAGES["reconstruction"].read_text(), re.M))
    assert len(stated) == 2 and abs(float(stated[str(CELL)]) - 5) < 0.05
    for sigma, radius in stated.items():
        desk.follow("reconstruction", "Turn a scan", lambda code, to=sigma: without_pictures(code).replace("0.4", to))
        surface = desk.read("surface.ply")
        radii = np.linalg.norm(surface["vertices"], axis=1)
        assert is_closed(surface) and radii.mean() == pytest.approx(float(radius), abs=0.01)
        assert np.abs(radii - float(radius)).max() < 0.05 * float(sigma)


def test_lidar(followed):
    desk, classes = followed("lidar")
    ground, surface, canopy = (desk.read(f"{name}.tif") for name in ("ground", "surface", "canopy"))
    true_ground, house, tree = samples.town((grid_centres(ground) - DELFT)[..., :2])
    assert np.abs(ground["values"] - true_ground).max() < 0.1
    assert np.abs(surface["values"] - true_ground - house).max() < 0.6
    assert np.abs(canopy["values"] - tree)[tree > 10].max() < 1 and not canopy["values"][house > 0].any()
    assert len(desk.read("ground.laz")["points"]) == np.sum(classes == 2)
    assert desk.read("sparse/west.laz")["crs"] == "EPSG:28992"

    significant = desk.read("significant.las")
    assert len(significant["points"]) > 500
    assert np.array_equal(np.sign(significant["distance"]), np.sign(samples.landslide(significant["points"][:, :2])))


def test_lidar_of_a_street(desk):
    """The street is as high as it is wide, and 20 widths long. A tree stands in it, and hides the ground."""
    places = np.random.default_rng(0).uniform(0, [40, 400], (60_000, 2))
    is_roof = np.abs(places[:, 0] - 20.5) > 9.5
    is_tree = np.linalg.norm(places - [20, 60], axis=1) < 5
    points = np.c_[places, 20 * is_roof + 12 * is_tree] + [476_000, 4_205_000, 100]
    classes = np.select([is_roof, is_tree], [6, 5], 2).astype("u1")
    for name, part in {"a": places[:, 1] < 60, "b": places[:, 1] >= 60}.items():
        desk.write(f"tiles/{name}.laz", {"points": points[part], "classification": classes[part], "crs": "EPSG:2100"})

    desk.follow("lidar", "From LiDAR", without_pictures)
    ground, surface, canopy, sky = (desk.read(f"{name}.tif") for name in ("ground", "surface", "canopy", "sky_view"))
    x, y, _ = np.moveaxis(grid_centres(sky) - [476_000, 4_205_000, 0], -1, 0)
    from_trunk = np.hypot(x - 20, y - 60)
    assert sky["crs"] == surface["crs"] == "EPSG:2100"
    np.testing.assert_allclose(ground["values"], 100)
    np.testing.assert_allclose(surface["values"][abs(x - 20.5) < 8], 100, atol=1)
    np.testing.assert_allclose(canopy["values"][from_trunk < 3.5], 12)
    assert not canopy["values"][from_trunk > 8].any() and np.isfinite(sky["values"]).all()
    assert sky["values"][(x == 20.5) & (y == 200.5)] == pytest.approx([0.44721], abs=0.015)
    assert sky["values"][from_trunk < 2].max() < 0.1


def test_lidar_of_real_tiles(desk):
    (desk.folder / "tiles").mkdir()
    for name in ("delft_1.laz", "delft_2.laz"):
        (desk.folder / "tiles" / name).symlink_to(public_file(f"lidar/{name}"))

    def for_delft(script):
        script = (
            without_pictures(script)
            .replace("*.laz", "*.laz --cloud.crs EPSG:28992")
            .replace("--spacing 1", "--spacing 3")
        )
        return script.replace("--outputs canopy", "--outputs canopy --canopy-classes 1")

    desk.follow("lidar", "From LiDAR", for_delft)
    ground, surface, canopy, sky = (
        desk.read(f"{it}.tif")["values"] for it in ("ground", "surface", "canopy", "sky_view")
    )
    assert np.isfinite([ground, surface, canopy, sky]).all() and abs(ground).max() < 3 and surface.max() > 20
    street = surface - ground < 0.5
    assert np.median(sky[street & (canopy > 8)]) < 0.5 * np.median(sky[street & (canopy == 0)])


def test_change_between_real_surveys(desk):
    for name, year in {"before": "1_4", "after": "2023"}.items():
        (desk.folder / f"{name}.las").symlink_to(public_file(f"points/autzen_bmx_{year}.las"))
    desk.follow("lidar", "Change between", without_pictures)
    before, after = (desk.read(f"{name}.las")["points"] * [1, 1, 1200 / 3937] for name in ("before", "after"))
    distance, uncertainty, _ = m3c2(before, after, before, 3, 2, 5, 0.02)
    significant, found = abs(distance) > uncertainty, desk.read("significant.las")
    np.testing.assert_array_equal(found["points"], desk.read("before.las")["points"][significant])
    np.testing.assert_allclose(found["distance"], distance[significant], atol=1e-4)
    assert np.nanmax(desk.read("significant.tif")["distance"]) == pytest.approx(np.nanmax(distance), abs=0.1)


def test_roofs_windows_and_a_panel(followed):
    pandas = pytest.importorskip("pandas")
    desk, _ = followed("sky-view")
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
    assert desk.names["watts"].sum() == pytest.approx(400 * hourly["irradiation"].sum())


def test_monthly_maps_of_roofs(desk):
    desk.write("city.epw", epw_text(52, 4.4, 1))
    (desk.folder / "lidar.laz").symlink_to(public_file("lidar/delft_2.laz"))
    (desk.folder / "footprints.gpkg").symlink_to(public_file("lidar/delft_footprints.gpkg"))
    desk.follow(
        "sky-view",
        "Monthly maps",
        lambda text: text.replace("--spacing 1", "--spacing 4").replace("prints.geojson", "prints.gpkg"),
    )
    assert desk.read("months.tif")["irradiation"].shape[2] == 12
    roofs = [feature["properties"] for feature in json.loads((desk.folder / "roofs.geojson").read_text())["features"]]
    months = np.reshape([roof["irradiation_mean"] for roof in roofs if roof["count"]], (-1, 12))
    assert len(months) > 5 and np.median(months[:, 5] / months[:, 11]) > 3


def test_bundle_adjustment(followed):
    desk, points = followed("bundle-adjustment")
    for placed in (desk.read("placed"), desk.names["answer"]):
        assert np.abs(placed["points"] - points).max() < 0.4
    assert desk.read("adjusted.safetensors")["centre_covariance"].shape == (15, 3, 3)


def test_volumes(followed):
    desk, _ = followed("volumes")
    surface = desk.read("bone.stl")
    assert is_closed(surface) and volume(surface) > 0 and np.abs(samples.bone(surface["vertices"])).max() < 0.75
    np.testing.assert_array_equal(desk.read("upright.png")["values"], np.rot90(desk.read("photo.png")["values"]))
