"""select and thin."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.client import refused

CORNER = np.array([5e5, 4e6, 0])


def survey(count, dtype="f8", corner=CORNER):
    rng = np.random.default_rng(count)
    points = rng.uniform([-10, -10, -1], [10, 10, 1], (count, 3)) + corner
    points[7] = np.nan
    return {
        "points": points.astype(dtype),
        "classification": rng.integers(1, 7, count).astype("u1"),
        "colors": rng.integers(0, 255, (count, 3)).astype("u1"),
        "time": rng.random(count),
        "label": [["oak", "ash", None][i % 3] for i in range(count)],
        "crs": "EPSG:26918",
    }


def assert_rows(found, cloud, rows):
    assert found["crs"] == cloud["crs"] and len(rows) > 0
    for name in cloud.keys() - {"crs", "label"}:
        assert found[name].dtype == cloud[name].dtype
        np.testing.assert_array_equal(found[name], cloud[name][rows])
    assert found["label"] == [cloud["label"][row] for row in rows]


def nearest_to_centres(points, spacing):
    rows = np.flatnonzero(np.isfinite(points).all(1))
    cells = np.floor(points[rows].astype("f8") / spacing)
    order = np.argsort(((points[rows] - (cells + 0.5) * spacing) ** 2).sum(1), kind="stable")
    return np.sort(rows[order[np.unique(cells[order] + 0.0, axis=0, return_index=True)[1]]])


def square(low, high, clockwise=False):
    corners = np.array([[low, low], [high, low], [high, high], [low, high]]) + CORNER[:2]
    return corners[::-1] if clockwise else corners


def rings(*squares):
    starts = np.arange(4 * len(squares))
    return {"vertices": np.concatenate(squares), "segments": np.c_[starts, starts // 4 * 4 + (starts + 1) % 4]}


@pytest.mark.parametrize(("dtype", "corner"), [("f8", CORNER), ("f4", 0)])
def test_thin_keeps_the_point_nearest_each_centre(geomd, dtype, corner):
    cloud = survey(6000, dtype, corner)
    cloud["points"][100:200] = cloud["points"][200:300]
    cloud["points"][9] = [0, -3e38, 0]
    rows = nearest_to_centres(cloud["points"], 0.7)
    answer = geomd.thin(cloud=cloud, spacing=0.7)
    assert_rows(answer.result, cloud, rows)
    assert (answer.summary["kept"], answer.summary["dropped"]) == (len(rows), 6000 - len(rows))
    kept = geomd.thin(cloud=geomd.store(cloud), spacing=0.7, keep=True)
    assert_rows(geomd.get(object=kept["handle"]).result, cloud, rows)


def test_thin_has_cubic_cells_whatever_the_units(geomd):
    feet = survey(3000) | {"crs": "EPSG:26918+8228"}
    feet["points"][:, 2] *= 9
    assert_rows(geomd.thin(cloud=feet, spacing=2).result, feet, nearest_to_centres(feet["points"] * [1, 1, 0.3048], 2))
    degrees = {"points": np.random.default_rng(0).uniform([10, 60], [10.002, 60.001], (5000, 2)), "crs": "EPSG:4326"}
    assert 11**2 <= geomd.thin(cloud=degrees, spacing=10).summary["kept"] <= 13**2


@pytest.mark.parametrize("invert", [False, True])
def test_a_site_must_pass_every_test(geomd, invert):
    cloud = survey(5000)
    x, y, z = (cloud["points"] - CORNER).T
    zones = rings(square(-8, 2), square(-5, -3, clockwise=True), square(0, 9))
    within = [(np.minimum(x, y) > low) & (np.maximum(x, y) < high) for low, high in [(-8, 2), (-5, -3), (0, 9)]]
    passes = (within[0] & ~within[1] | within[2]) & (x >= -7) & (y <= 8) & (z <= 0.5)
    passes &= np.isin(cloud["classification"], [2, 3, 6]) & (cloud["time"] >= 0.2)
    box = np.array([[-7, np.nan, -9], [99, 8, 0.5]]) + CORNER
    found = geomd.select(
        object=cloud, box=box, zones=zones, classes=[2, 3, 6], field="time", range=[0.2, None], invert=invert
    )
    assert_rows(found.result, cloud, np.flatnonzero((passes != invert) & np.isfinite(x)))


@pytest.mark.parametrize("options", [{}, {"neighbors": 3}, {"neighbors": 40, "sigma": 0.5}])
def test_outliers(geomd, options):
    cloud = survey(4000)
    cloud["points"][20:50, 2] *= 8
    cloud["points"][1000:2000] = cloud["points"][1000:2000].round()  # ties and copies
    rows = np.delete(np.arange(4000), 7)
    means = (
        KDTree(cloud["points"][rows]).query(cloud["points"][rows], options.get("neighbors", 16) + 1)[0][:, 1:].mean(1)
    )
    most = means.mean() + options.get("sigma", 2) * means.std()
    answer = geomd.select(object=cloud, outliers=options)
    assert_rows(answer.result, cloud, rows[means <= most])
    assert answer.summary["outlier_distance"] == pytest.approx(most, rel=1e-5)
    assert (
        answer.usage["peak_device_bytes"]
        <= geomd.select(object=cloud, outliers=options, estimate=True).summary["full_device_bytes"]
    )


def test_evenly_spaced_points_and_few_points_have_no_outliers(geomd):
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    for points in (np.c_[np.cos(angles), np.sin(angles)], np.eye(3), np.ones((1, 3)), np.ones((50, 3))):
        assert geomd.select(object=points, outliers={}).summary["dropped"] == 0


def test_in_pieces(tight):
    points = np.random.default_rng(0).random((500_000, 3))
    found = tight.select(object={"points": points, "on": points[:, 2] > 0.5}, box=[0, 0, 0.5, 0.5], field="on")
    np.testing.assert_array_equal(found["points"], points[(points[:, :2].max(1) <= 0.5) & (points[:, 2] > 0.5)])


def test_a_mesh_keeps_whole_faces(geomd):
    vertices = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [2, 1, 5]])
    mesh = {"vertices": vertices, "faces": [[0, 1, 2], [1, 3, 2], [1, 4, 3]], "heat": np.arange(5.0)}
    mesh |= {"face_surface": np.array([1, 0, 0], "i4"), "surface_names": ["RoofSurface", "WallSurface"]}
    roofs = geomd.select(object=mesh, surfaces=["RoofSurface"])
    np.testing.assert_array_equal(roofs["vertices"][roofs["faces"]], vertices[mesh["faces"][1:]])
    assert roofs["heat"].tolist() == [1, 2, 3, 4] and roofs["surface_names"] == mesh["surface_names"]
    assert geomd.select(object=mesh, box=[0, 0, 1, 1])["face_surface"].tolist() == [1, 0]
    assert geomd.select(object=mesh, box=[0, 0, 1, 1], invert=True)["heat"].tolist() == [1, 3, 4]
    samples = {"points": vertices[:3], "face_surface": mesh["face_surface"], "surface_names": mesh["surface_names"]}
    assert geomd.select(object=samples, surfaces="WallSurface")["points"].tolist() == [[0, 0, 0]]
    with refused(field="surfaces", saying="WallSurface"):
        geomd.select(object=mesh, surfaces=["Roof"])


def test_a_raster_is_cropped_and_masked(geomd):
    values = np.arange(30, dtype="i2").reshape(5, 6)
    grid = {"values": values, "origin": [10, 20], "spacing": [2, -2]}
    cropped = geomd.select(object=grid, box=[11, 15, 17, 19], range=[8, 99])
    assert cropped["origin"] == [12, 18]
    np.testing.assert_array_equal(cropped["values"], [[np.nan, 8, 9], [13, 14, 15]])
    np.testing.assert_array_equal(
        geomd.select(object=grid, range=[3, 9])["values"], np.where(abs(values - 6) <= 3, values, np.nan)
    )


def test_nothing_left(geomd):
    answer = geomd.select(object=survey(20), classes=9)
    assert answer["points"].shape == answer["colors"].shape == (0, 3) and "empty" in answer.summary["warnings"][0]
    assert geomd.select(object=np.zeros((0, 3)), outliers={})["points"].shape == (0, 3)
    assert geomd.thin(cloud=np.zeros((0, 3)), spacing=1)["points"].shape == (0, 3)


@pytest.mark.parametrize(
    ("field", "saying", "fields"),
    [
        ("box", "low end first", {"box": [1, 0, 0, 1]}),
        ("range", "low end first", {"field": "time", "range": [1, 0]}),
        ("field", "several numbers", {"field": "colors", "range": [0, 1]}),
        ("field", "choose", {"range": [0, 1]}),
        ("surfaces", "CityJSON", {"surfaces": ["RoofSurface"]}),
        ("zones", "polygons", {"zones": {"vertices": square(0, 1), "segments": [[0, 1], [1, 2]]}}),
    ],
)
def test_bad_requests(geomd, field, saying, fields):
    with refused(field=field, saying=saying):
        geomd.select(object=survey(20), **fields)
