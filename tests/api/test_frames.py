"""The same place, saved in any ordinary way, gives the same answer."""

import io
import json

import numpy as np
import pytest
from support.client import Upload, refused
from support.programs import Oracle
from support.scenes import as_mesh, plain, town
from support.shapes import cube, cube_distance, moved

laspy, pvlib, pyproj, rasterio, trimesh = map(Oracle, ("laspy", "pvlib", "pyproj", "rasterio", "trimesh"))
sitk = Oracle("SimpleITK")

FOOT = 1200 / 3937
GEOD = pyproj.Geod(ellps="WGS84")
UTM = {"crs": "EPSG:32633"}
CORNER = np.array([450_000.0, 5_200_000, 0])
Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])

# A crs, a place in it, and the metres in its heights.
SYSTEMS = [
    ("EPSG:32633", (15.2, 47), 1),
    ("EPSG:32618+6360", (-75.1, 40), FOOT),
    ("EPSG:2263", (-74, 40.7), FOOT),
    ("EPSG:2263+5703", (-74, 40.7), 1),
    ("EPSG:3857", (10, 60), 1),
    ("EPSG:6933", (10, 55), 1),
    ("EPSG:4087", (10, 50), 1),
    ("EPSG:3035", (28, 62), 1),
    ("EPSG:2065", (15, 50), 1),
    ("EPSG:3031", (60, -85), 1),
    ("EPSG:4326", (-20, 64), 1),
    ("EPSG:4269+6360", (-120, 45), FOOT),
]
every_system = pytest.mark.parametrize(("crs", "place", "height_unit"), SYSTEMS, ids=[row[0] for row in SYSTEMS])


def on_map(crs, place, points):
    """Metres east, north and up of a place, as x and y in a crs. Geodesics are the oracle."""
    east, north = np.asarray(points, "f8")[:, :2].T
    here = [np.full(len(east), angle, "f8") for angle in place]
    flat = pyproj.CRS(crs).to_2d()
    longitude, latitude, _ = flat.get_geod().fwd(*here, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
    longitude -= flat.prime_meridian.longitude
    return np.transpose(
        pyproj.Transformer.from_crs(flat.geodetic_crs, flat, always_xy=True).transform(longitude, latitude)
    )


def saved(crs, place, height_unit, points):
    return np.column_stack([on_map(crs, place, points), points[:, 2] / height_unit])


def length_unit(crs):
    flat = pyproj.CRS(crs).to_2d()
    return 1 if flat.is_geographic else flat.axis_info[0].unit_conversion_factor


def geotiff(values, transform, crs=None, scale=1, **options):
    with rasterio.MemoryFile() as memory:
        layout = {"height": values.shape[0], "width": values.shape[1], "count": 1, "dtype": values.dtype}
        with memory.open(driver="GTiff", crs=crs, transform=transform, **layout, **options) as file:
            file.scales = [scale]
            file.write(values, 1)
        return Upload("scene.tif", memory.read())


def geotiff_on_ground(heights, crs, place, height_unit):
    """Its cells are 1 m east and north on the ground, whatever shape that gives them on the map."""
    origin, east, north = on_map(crs, place, [[0, 0], [1, 0], [0, 1]])
    across, up = east - origin, north - origin
    corner = origin - (across + up) / 2
    transform = rasterio.Affine(across[0], up[0], corner[0], across[1], up[1], corner[1])
    return geotiff(heights.astype("f8") / height_unit, transform, crs)


def las(points, crs, **fields):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales = (
        np.floor(points.min(0)),
        [1e-8 if pyproj.CRS(crs).is_geographic else 1e-4] * 2 + [1e-4],
    )
    header.add_crs(pyproj.CRS(crs))
    data, content = laspy.LasData(header), io.BytesIO()
    data.x, data.y, data.z = points.T
    for name, values in fields.items():
        data[name] = values
    data.write(content)
    return Upload("cloud.las", content.getvalue())


def street():
    """20 m deep and 20 m wide."""
    return np.tile(np.where(np.abs(np.arange(61) - 30) < 10, 0.0, 20), (401, 1))


# ---- One scene in every system ----


@every_system
def test_a_raster_has_one_sky_and_one_slope(geomd, crs, place, height_unit):
    heights = town(30, 34, seed=len(crs))["values"]
    scene = geotiff_on_ground(heights, crs, place, height_unit)
    many = {"azimuths": 720, "orientation": "surface"}
    view = geomd.sky_view(scene=scene, lift=1.5 / length_unit(crs), **many)
    assert not view.summary["warnings"]
    expected = geomd.sky_view(scene={"values": heights}, lift=1.5, **many)["sky_view"]
    np.testing.assert_allclose(view["sky_view"], expected, atol=3e-3)
    slope = geomd.gradient(grid=scene, outputs="magnitude")["magnitude"]
    np.testing.assert_allclose(slope, np.hypot(*np.gradient(heights)), rtol=1.5e-3, atol=1e-5)


@every_system
@pytest.mark.parametrize("kind", ["raster", "mesh"])
def test_a_tower_on_the_suns_bearing_casts_its_shade(geomd, crs, place, height_unit, kind):
    utc = np.datetime64("2025-12-21T09:00" if place[1] < 0 else "2025-06-21T09:00") - np.timedelta64(
        4 * int(place[0]), "m"
    )
    sun = pvlib.solarposition.get_solarposition(np.array([utc]), place[1], place[0]).iloc[0]
    foot = 60 + 40 * np.array([np.sin(np.radians(sun.azimuth)), np.cos(np.radians(sun.azimuth))])
    north, east = np.mgrid[:121, :121]
    heights = np.where(np.hypot(east - foot[0], north - foot[1]) < 2, 48 * np.tan(np.radians(sun.elevation)), 0)
    sites = np.array([[60, 60, 0.01], [60, 68, 0.01], [*(60 - 0.4 * (foot - 60)), 0.01]])
    if kind == "raster":
        scene = geotiff_on_ground(heights, crs, place, height_unit)
    else:
        mesh = as_mesh({"values": heights, "origin": [0, 0], "spacing": [1, 1]})
        scene = mesh | {"vertices": saved(crs, place, height_unit, np.asarray(mesh["vertices"])), "crs": crs}
    period = {"start": f"{utc - np.timedelta64(1, 'm')}Z", "end": f"{utc + np.timedelta64(1, 'm')}Z", "step": 2}
    hours = geomd.sunlight(scene=scene, at=saved(crs, place, height_unit, sites), **period)["sun_hours"]
    np.testing.assert_allclose(hours * 30, [0, 1, 1], atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_clouds_in_any_two_systems_are_one_distance_apart(geomd, seed):
    rng, place = np.random.default_rng(seed), (-74, 40.7)
    systems = [("EPSG:26918+5703", 1), ("EPSG:2263+6360", FOOT), ("EPSG:4269+6360", FOOT), ("EPSG:32118+5703", 1)]
    (crs, unit), (their_crs, their_unit) = systems[seed % 4], systems[(seed + 1 + seed // 4) % 4]
    target, sites = rng.uniform(-200, 200, (2, 50, 3))
    answer = geomd.project_points(
        target=las(saved(crs, place, unit, target), crs),
        at=las(saved(their_crs, place, their_unit, sites), their_crs),
        outputs=["distance", "closest", "index"],
    )
    gaps = np.linalg.norm(sites[:, None] - target, axis=2)
    np.testing.assert_allclose(answer["distance"] * length_unit(crs), gaps.min(1), rtol=5e-4, atol=3e-3)
    closest = saved(their_crs, place, their_unit, target[gaps.argmin(1)])
    assert np.abs(answer["closest"] - closest).max(0) == pytest.approx(0, abs=5e-3)
    assert np.abs(answer["closest"] - closest)[:, :2].max() < (3e-8 if "4269" in their_crs else 5e-3)
    assert answer.summary["reprojected"]["input"] == "at" and answer.summary["reprojected"]["operation"]


def test_distances_to_a_raster_in_another_unit_are_in_the_targets(geomd):
    target = {"points": np.array([[984250.0, 194305, 0]]), "crs": "EPSG:2263"}
    cells = {"values": np.array([[0, 10.0]]), "spacing": 10, "origin": [584492, 4505936], "crs": "EPSG:32618"}
    points = {"points": np.array([[584492.0, 4505936, 0], [584502, 4505936, 10]]), "crs": "EPSG:32618"}
    on_cells, on_points = (
        geomd.project_points(target=target, at=at, outputs=["distance", "closest"]) for at in (cells, points)
    )
    np.testing.assert_allclose(on_cells["distance"].ravel(), on_points["distance"], rtol=1e-3)
    np.testing.assert_allclose(on_cells["closest"][0], on_points["closest"], atol=0.01)


@pytest.mark.parametrize(("crs", "place", "height_unit"), [SYSTEMS[1], SYSTEMS[3], SYSTEMS[10], SYSTEMS[11]])
def test_every_method_measures_true_lengths_and_answers_in_the_units_given(geomd, crs, place, height_unit):
    rng, unit = np.random.default_rng(0), length_unit(crs)

    def put(points):
        return saved(crs, place, height_unit, np.asarray(points, "f8"))

    def assert_same_places(found, points, metres=0.02):
        steps = np.abs(put([[metres] * 3]) - put([[0, 0, 0]]))
        assert np.all(np.abs(found - put(points)) <= steps)

    box = cube() | {"vertices": 10.0 * cube()["vertices"]}
    mesh, sites = box | {"vertices": put(box["vertices"]), "crs": crs}, rng.uniform(-5, 15, (40, 3))
    kept = geomd.get(object=geomd.project_points(target=mesh, at=put(sites), sign="winding", keep=True)["handle"])
    np.testing.assert_allclose(kept["distance"] * unit, 10 * cube_distance(sites / 10), atol=0.01)
    np.testing.assert_array_equal(kept["points"], put(sites))

    top = box["vertices"].max(0) - [2, 3, 0]
    ray = geomd.cast_rays(scene=mesh, at=put([top + [0, 0, 7]]), directions=[0, 0, -1], outputs=["distance", "hit"])
    assert ray["distance"] * unit == pytest.approx([7], rel=1e-4)
    assert_same_places(ray["hit"], [top])
    samples = geomd.sample(mesh=mesh, spacing=1 / unit)
    assert samples["area"].sum() * unit**2 == pytest.approx(trimesh.Trimesh(**box).area, rel=1e-3)
    assert np.abs(geomd.project_points(target=mesh, at=samples.result)["distance"]).max() < 1e-3
    heights = geomd.distance_map(scene=mesh, spacing=1 / unit, outputs="height")
    assert np.nanmax(heights["height"]) == pytest.approx(top[2] / height_unit, rel=1e-5)
    assert heights.summary["height"]["max"] == pytest.approx(top[2] / height_unit, rel=1e-5)
    volume = geomd.project_points(target=mesh, at={"spacing": 1 / unit}, sign="winding", keep=True)["handle"]
    skin = geomd.isosurface(grid=volume, level=2 / unit).result
    np.testing.assert_allclose(geomd.project_points(target=mesh, at=skin)["distance"] * unit, 2, atol=0.15)

    slope = rng.uniform(-10, 10, (200, 3))
    slope[:, 2] = slope[:, 0]
    normals = geomd.estimate_normals(cloud={"points": put(slope), "crs": crs}, viewpoint=put([[0, 0, 50]])[0])
    np.testing.assert_allclose(normals["normals"], np.tile([-(0.5**0.5), 0, 0.5**0.5], (200, 1)), atol=2e-3)

    scan = geomd.sample(mesh=box, spacing=1)["points"]
    fit = geomd.align(target=mesh, at={"points": put(scan + [0.3, -0.2, 0.4]), "crs": crs})
    assert_same_places(fit["points"], scan)
    assert_same_places(moved(put(scan + [0.3, -0.2, 0.4]), np.array(fit.summary["transform"])), scan)
    again = geomd.project_points(target=mesh, at=put(scan + [0.3, -0.2, 0.4]), transform=fit.summary["transform"])
    assert again["distance"].max() * unit < 0.02


def test_a_line_in_degrees_across_a_country_is_measured_on_the_ellipsoid(geomd):
    line = {"vertices": [[5.0, 45], [5, 53]], "segments": [[0, 1]], "crs": "EPSG:4326"}
    sites = np.array([[5.01, 45.1], [5.01, 52.9]])
    expected = GEOD.inv(*sites.T, [5, 5], sites[:, 1])[2]
    np.testing.assert_allclose(geomd.project_points(target=line, at=sites)["distance"], expected, rtol=2e-3)


# ---- The sky ----


def test_a_street_by_its_scale_and_by_a_z_scale_that_replaces_its_unit(geomd):
    transform = rasterio.Affine(1, 0, 500_000, 0, -1, 4_400_000)
    for scene, fields in [
        (geotiff((10 * street()).astype("i2"), transform, "EPSG:32618+5703", scale=0.1), {}),
        (geotiff(street(), transform, "EPSG:32618+6360"), {"z_scale": 1}),
    ]:
        assert geomd.sky_view(scene=scene, **fields)["sky_view"][200, 30] == pytest.approx(0.447, abs=0.003)


def test_a_raster_made_from_las_in_feet_keeps_its_heights_and_its_sky(geomd):
    north, east = np.mgrid[:401, :61] + 0.5
    points = np.column_stack([east.ravel() + 500_000, north.ravel() + 4_400_000, street().ravel() / FOOT])
    scene = geomd.rasterize(cloud=las(points, "EPSG:32618+6360"), spacing=1).result
    assert scene["values"].max() == pytest.approx(20 / FOOT, abs=1e-3)
    assert geomd.sky_view(scene=scene)["sky_view"][200, 30] == pytest.approx(0.447, abs=0.003)


def test_a_normal_follows_a_map_that_is_a_mirror_image(geomd):
    heights = np.zeros((21, 21))
    heights[:, 12:] = 30
    origin = on_map("EPSG:2065", (15, 50), [[0, 0]])[0]
    at = {"points": np.array([[*origin, 0]]) + [10, 10, 1], "normals": [[-1.0, 0, 0]]}
    scene = {"values": heights, "origin": origin, "crs": "EPSG:2065"}
    assert geomd.sky_view(scene=scene, at=at, orientation="surface")["sky_view"] == pytest.approx([0.5], abs=1e-3)


def test_a_world_file_places_a_raster_as_gdal_does(geomd):
    heights = town()["values"]
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        files = [geotiff(heights, None), Upload("scene.tfw", b"2\n0\n0\n-2\n1001\n4999\n")]
    twin = geotiff(heights, rasterio.Affine(2, 0, 1000, 0, -2, 5000))
    horizons = [geomd.sky_view(scene=scene, azimuths=4, outputs="horizon")["horizon"] for scene in (files, twin)]
    np.testing.assert_array_equal(*horizons)


def test_a_canopy_has_its_own_unit(geomd):
    ground, trees = plain() | UTM | {"origin": CORNER[:2]}, np.zeros(plain()["values"].shape)
    trees[3:6, 3:6] = 9
    metres = geomd.sky_view(scene=ground, canopy=ground | {"values": trees})["sky_view"]
    scene = ground | {"crs": "EPSG:32633+5703"}
    feet = geomd.sky_view(scene=scene, canopy=ground | {"values": trees / FOOT, "crs": "EPSG:32633+6360"})["sky_view"]
    np.testing.assert_allclose(feet, metres, atol=1e-5)


def test_y_is_up_in_a_glb(geomd):
    mesh = as_mesh(town(12, 14))
    vertices, sites = np.asarray(mesh["vertices"], "f8"), np.random.default_rng(0).uniform(2, 9, (20, 3))
    glb = Upload("town.glb", trimesh.Trimesh(vertices @ Y_UP.T, mesh["faces"], process=False).export(file_type="glb"))
    day = {"start": "2025-03-21T06:00Z", "end": "2025-03-21T11:00Z", "latitude": 50, "longitude": 0}
    for method, output, fields in [("sky_view", "sky_view", {}), ("sunlight", "sun_hours", day)]:
        expected = geomd.call(method, scene=mesh, at=sites, **fields)[output]
        np.testing.assert_allclose(
            geomd.call(method, scene=glb, at=sites @ Y_UP.T, **fields)[output], expected, atol=5e-3
        )
    with refused(field="scene.up"):
        geomd.sky_view(scene=geomd.distance_map(scene=glb, spacing=1, direction=[0, 0, -1], outputs="height").result)
    spread = {"at": {"spacing": 2}, "orientation": "surface", "keep": True}
    upright, lying = (geomd.get(object=geomd.sky_view(scene=scene, **spread)["handle"]) for scene in (mesh, glb))
    assert lying["up"] == "y"
    for name in ("points", "normals"):
        np.testing.assert_allclose(lying[name], upright[name] @ Y_UP.T, atol=1e-4)
    pictures = [geomd.picture(object=thing, field="z", width=100, keep=True)["handle"] for thing in (mesh, glb)]
    assert np.abs(np.subtract(*(geomd.get(object=kept)["values"].astype(int) for kept in pictures))).mean() < 0.5


@pytest.mark.parametrize("daemon", ["geomd", "tight"])
def test_a_far_ridge_sinks_with_the_earth(request, daemon):
    heights = np.zeros((3, 1001), "f4")
    heights[:, -1] = 1000
    scene = {"values": heights, "origin": CORNER[:2], "spacing": 100} | UTM
    sky_view = request.getfixturevalue(daemon).sky_view
    angles = sky_view(scene=scene, azimuths=4, outputs="horizon")["horizon"][1, :-1, 1]
    far = 100 * np.arange(1000, 0, -1) / 0.99961  # the mean scale of UTM within 50 km of its meridian
    np.testing.assert_allclose(angles, np.degrees(np.arctan(1000 / far - far / 12_742e3)), atol=1e-3)
    assert angles[0] == pytest.approx(0.123, abs=1e-3)
    rays = {"directions": [[1, 0, np.tan(np.radians(angle))] for angle in (0.11, 0.14)], "radiation": [1, 1]}
    site = [CORNER[:2] + [0, 100]]
    assert sky_view(scene=scene, at=site, patches=rays, outputs="visible")["visible"][0, 0] == 2
    wood = {"scene": scene | {"values": 0 * heights}, "canopy": scene, "trunk_share": 0, "transmissivity": 0}
    rays["directions"][0][2] = 1e-4
    assert sky_view(**wood, at=site, patches=rays)["sky_view"] == pytest.approx([0.5])


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:6933", "EPSG:4326"])
def test_the_scale_follows_the_rows_of_a_wide_raster(geomd, tight, crs):
    (west, south), (east, north) = (on_map(crs, place, [[0, 0]])[0] for place in [(10, 45), (10.001, 55)])
    ramp = {"values": np.tile(40 * np.arange(3.0), (500, 1)), "origin": [west, south], "crs": crs}
    ramp["spacing"] = [east - west, (north - south) / 499]
    to_globe = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    rows = np.linspace(south, north, 500)
    expected = 40 / GEOD.inv(*to_globe(0 * rows + west, rows), *to_globe(0 * rows + east, rows))[2]
    eastward = geomd.sky_view(scene=ramp, azimuths=4, outputs="horizon")["horizon"][:, 0, 1]
    np.testing.assert_allclose(np.tan(np.radians(eastward)), expected, rtol=2e-3)
    slope = tight.gradient(grid=ramp, outputs=["gradient", "magnitude"])
    np.testing.assert_allclose(slope["gradient"][:, 1], np.column_stack([expected, 0 * rows]), rtol=3e-4, atol=1e-9)
    assert slope.summary["magnitude"]["max"] == pytest.approx(expected.max(), rel=3e-4)


@pytest.mark.parametrize("format", ["tif", "nrrd"])
def test_converting_an_image_gives_it_no_cell_size(geomd, format):
    image = Upload("a.png", geomd.get(object={"values": np.ones((4, 5), "u1")}, format="png").content)
    with refused(field="scene.spacing"):
        geomd.sky_view(scene=Upload(f"a.{format}", geomd.get(object=image, format=format).content))


def test_a_raster_whose_cells_are_not_known_is_refused(geomd):
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), refused(field="scene.spacing"):
        geomd.sky_view(scene=geotiff(street(), None))
    degrees = plain() | {"origin": [10, 50], "spacing": 1e-4}
    with refused(field="scene.crs", saying="degrees"):
        geomd.sky_view(scene=degrees)
    assert geomd.sky_view(scene=degrees | {"units": "m"})["sky_view"].min() == 1
    with refused(field="scene.crs", saying="unknown"):
        geomd.sky_view(scene=plain() | {"crs": "site grid"})


# ---- Two inputs ----


def test_longitude_and_latitude_are_wgs84_beside_a_map(geomd):
    scene = town(origin=CORNER[:2], **UTM)
    site = CORNER[:2] + [20.3, 30.4]
    angles = list(pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(*site))
    expected = geomd.sky_view(scene=scene, at=[site])["sky_view"]
    for at in [
        Upload("site.geojson", json.dumps({"type": "Point", "coordinates": angles}).encode()),
        Upload("site.csv", f"lon,lat\n{angles[0]!r},{angles[1]!r}\n".encode()),
    ]:
        answer = geomd.sky_view(scene=geomd.store(scene), at=at)
        np.testing.assert_allclose(answer["sky_view"], expected, atol=1e-4)
        assert "UTM zone 33N" in answer.summary["reprojected"]["operation"]
        assert answer.summary["reprojected"]["accuracy"] == 0


def test_a_target_is_reprojected_to_a_raster_of_sites(geomd):
    ends = CORNER[:2] + [[-50, 0], [50, 0]]
    degrees = np.transpose(pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(*ends.T))
    at = {"shape": [3, 4], "origin": CORNER[:2], "spacing": 5} | UTM
    answer = geomd.project_points(target={"vertices": degrees, "segments": [[0, 1]], "crs": "EPSG:4326"}, at=at)
    np.testing.assert_allclose(answer["distance"], np.tile([[0], [5], [10]], 4), atol=1e-4)
    assert answer.summary["reprojected"]["input"] == "target" and answer["origin"] == list(CORNER[:2])


def test_the_same_numbers_in_two_zones_are_a_zone_apart(geomd):
    points = CORNER[None]
    answer = geomd.project_points(target=las(points, "EPSG:32633+5773"), at=las(points, "EPSG:32632"))
    there = pyproj.Transformer.from_crs(32632, 32633).transform(*CORNER[:2])
    assert answer["distance"] == pytest.approx([np.linalg.norm(there - CORNER[:2])], rel=1e-6)


def test_what_cannot_be_converted_is_refused(geomd):
    scene, part = town(origin=CORNER[:2], **UTM), cube() | {"vertices": cube()["vertices"] + CORNER}
    with refused(field="at.crs", saying="not reprojected"):
        geomd.resample(grid=scene, at=scene | {"crs": "EPSG:32632"})
    with refused(field="at.crs", saying="vertical datum"):
        geomd.project_points(target=part | {"crs": "EPSG:32633+5773"}, at=part | {"crs": "EPSG:32633+3855"})
    with refused(field="at.crs", saying="km apart"):
        geomd.sky_view(scene=scene, at=[[14.3, 46.9]])
    with refused(field="target.crs", saying="km apart"):
        geomd.project_points(target=cube(), at=part | UTM)
    with refused(field="at.crs", saying="out of range"):
        geomd.project_points(target=part | UTM, at=part | {"crs": "EPSG:4326"})
    assert geomd.align(target=part | UTM, at=cube(), max_iterations=0).summary["iterations"] == 0
    esri = scene | {"crs": pyproj.CRS(32633).to_wkt("WKT1_ESRI")}
    np.testing.assert_array_equal(geomd.resample(grid=scene, at=esri)["values"], scene["values"])


def test_declared_units_are_converted(geomd):
    sites = np.random.default_rng(0).uniform(-1, 2, (30, 3))
    part = cube() | {"vertices": 1000 * cube()["vertices"], "units": "mm"}
    answer = geomd.project_points(target=part, at={"points": sites, "units": "m"}, outputs=["distance", "closest"])
    np.testing.assert_allclose(answer["distance"], 1000 * np.abs(cube_distance(sites)), atol=1e-2)
    np.testing.assert_allclose(cube_distance(answer["closest"]), 0, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_ras_and_lps_meet_as_volumes_and_as_surfaces(geomd, tmp_path, seed):
    rng = np.random.default_rng(seed)
    image = sitk.GetImageFromArray(np.linalg.norm(np.indices((12, 13, 14)) - 6.2, axis=0).astype("f4") - 4)
    image.SetOrigin(rng.uniform(-80, 80, 3))
    image.SetSpacing(rng.uniform(0.5, 2, 3))
    image.SetDirection(np.linalg.qr(rng.normal(size=(3, 3)))[0].ravel())
    files = [tmp_path / "ball.nii", tmp_path / "ball.nrrd"]
    for file in files:
        sitk.WriteImage(image, file)
    for one, other in [files, files[::-1]]:
        np.testing.assert_allclose(
            geomd.resample(grid=one, at=other)["values"], sitk.GetArrayFromImage(image), atol=1e-3
        )
    handles = [geomd.isosurface(grid=file, keep=True)["handle"] for file in files]
    written = [Upload("ball.ply", geomd.isosurface(grid=file, format="ply").content) for file in files]
    for target, at in [handles, written]:
        assert geomd.project_points(target=target, at=at)["distance"].max() < 1e-3


def test_a_stored_object_is_converted_once(geomd):
    target = geomd.store(cube() | {"vertices": cube()["vertices"] + CORNER, "crs": "EPSG:32633+6360"})
    for builds_tree in (True, False):
        stages = geomd.project_points(target=target, at=[CORNER], profile=True).usage["allocations"]
        assert any(line["name"] == "local vertices" for line in stages) == builds_tree


# ---- Masks ----


def test_a_mask_is_read_by_position_and_its_nodata_is_off(geomd):
    transform = rasterio.Affine(1, 0, CORNER[0], 0, -1, CORNER[1])
    scene, mask = geotiff(np.zeros((8, 9), "f4"), transform, **UTM), np.zeros((8, 9), "u1")
    mask[1:4, 2:9] = 255

    def answered(mask, **fields):
        return ~np.isnan(geomd.sky_view(scene=scene, mask=mask, **fields)["sky_view"])

    np.testing.assert_array_equal(answered(geotiff(mask, transform, nodata=0, **UTM)), mask > 0)
    shifted = geotiff(mask, transform @ rasterio.Affine.translation(2, 1), **UTM)
    np.testing.assert_array_equal(answered(shifted), np.pad(mask, [(1, 0), (2, 0)])[:8, :9] > 0)
    coarse = geotiff(mask, transform @ rasterio.Affine.scale(2), **UTM)
    np.testing.assert_array_equal(answered(coarse), np.kron(mask, np.ones((2, 2)))[:8, :9] > 0)
    sites = CORNER[:2] + [[4.5, -2.5], [3.5, -2.5]]
    assert answered(shifted, at=sites).tolist() == [True, False]
    with refused(field="mask.crs"):
        answered(geotiff(mask, transform, "EPSG:32632"))


def test_a_y_up_model_gives_the_heights_of_the_upright_one(geomd):
    mesh = as_mesh(town(12, 14))
    lying = mesh | {"vertices": np.asarray(mesh["vertices"], "f8") @ Y_UP.T, "up": "y"}
    expected = geomd.distance_map(scene=mesh, spacing=0.7, outputs="height")["height"]
    for scene in (lying, geomd.put(object=lying)["handle"]):
        raster = geomd.distance_map(scene=scene, spacing=0.7, outputs="height")
        np.testing.assert_allclose(raster["height"], expected, atol=1e-4)
    points = np.random.default_rng(0).uniform(0, 9, (200, 3))
    cloud = {"points": points @ Y_UP.T, "up": "y"}
    raster = geomd.rasterize(cloud=cloud, spacing=2)
    np.testing.assert_array_equal(raster["values"], geomd.rasterize(cloud=points, spacing=2)["values"])
    read = [geomd.resample(grid=raster.result, at=at, order=0)["values"] for at in (points, cloud)]
    np.testing.assert_array_equal(*read)


@pytest.mark.parametrize(
    ("attribute", "before", "after", "linear"),
    [
        ("up", "y", "z", Y_UP.T),
        ("up", "z", "y", Y_UP),
        ("units", "mm", "m", np.eye(3) / 1000),
        ("units", "in", "mm", np.eye(3) * 25.4),
        ("space", "RAS", "LPS", np.diag([-1, -1, 1])),
    ],
)
def test_a_conversion_by_transform_is_not_made_twice(geomd, attribute, before, after, linear):
    cloud = {"points": np.random.default_rng(0).uniform(1, 9, (20, 3)), attribute: before}
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    converted = geomd.transform(object=cloud, transform=matrix).result
    assert converted[attribute] == after
    assert geomd.project_points(target=cloud, at=converted)["distance"].max() < 1e-5
    assert geomd.transform(object=cloud, transform=np.diag([2, 2, 2, 1]))[attribute] == before


@every_system
def test_a_camera_stays_where_it_is(geomd, crs, place, height_unit):
    floor = saved(crs, place, height_unit, np.array([[-90.0, -90, 100], [90, -90, 100], [0, 90, 100]]))
    pose = np.diag([1.0, -1, -1, 1])
    pose[:3, 3] = -pose[:3, :3] @ saved(crs, place, height_unit, np.array([[0.0, 0, 130]]))[0]
    camera = {"width": 3, "height": 3, "fx": 9, "fy": 9, "cx": 1.5, "cy": 1.5, "pose": pose}
    depth = geomd.distance_map(scene={"vertices": floor, "faces": [[0, 1, 2]], "crs": crs}, camera=camera)["depth"]
    np.testing.assert_allclose(depth * length_unit(crs), 30, rtol=1e-4)


def test_longitudes_from_0_meet_those_from_minus_180(geomd):
    raster = geotiff(np.arange(9.0).reshape(3, 3), rasterio.Affine(1, 0, 250, 0, -1, 45), "EPSG:4326")
    assert geomd.resample(grid=raster, at=Upload("a.csv", b"lon,lat\n-107.5,43.5\n"))["values"] == pytest.approx([5])


@pytest.mark.parametrize("format", ["las", "ply"])
def test_longitude_and_latitude_stay_so_in_a_written_file(geomd, format):
    table = Upload("a.csv", b"lon,lat,z\n9.16,48.76,0\n9.17,48.76,0\n")
    written = Upload(f"a.{format}", geomd.get(object=table, format=format).content)
    distance = geomd.project_points(target=written, at=written, skip_same_index=True)["distance"]
    np.testing.assert_allclose(distance, GEOD.inv(9.16, 48.76, 9.17, 48.76)[2], rtol=1e-4)


def test_the_units_in_a_header_count_beside_another_input(geomd):
    for target, table in [
        ({"points": [[1000.0, 0, 0]], "units": "mm"}, b"x (m),y (m),z (m)\n1,0,0\n"),
        ({"points": [[5e5, 5e6, 30.48]]} | UTM, b"Easting,Northing,Elev (ft)\n500000,5000000,100\n"),
    ]:
        assert geomd.project_points(target=target, at=Upload("a.csv", table))["distance"][0] < 1e-3


def test_systems_that_would_give_a_wrong_answer_are_refused(geomd):
    here = {"points": [[5e5, 5e6, 0]]}
    with refused(field="at.crs"):
        unshifted = pyproj.CRS("+proj=utm +zone=33 +ellps=bessel").to_wkt()
        geomd.project_points(target=here | UTM, at=here | {"crs": unshifted})
    alike = here | {"crs": pyproj.CRS("+proj=utm +zone=33 +ellps=GRS80").to_wkt()}
    assert geomd.project_points(target=here | UTM, at=alike)["distance"][0] < 1e-3
    with refused(field="at.crs"):
        geomd.project_points(target=here | UTM, at=here | {"crs": "EPSG:4978"})
    with refused(field="cloud.crs"):
        geomd.rasterize(cloud=here | {"crs": "EPSG:4978"}, spacing=1)
    with refused(field="grid.crs"):
        geomd.gradient(grid=geotiff(np.ones((9, 9)), rasterio.Affine(1e5, 0, 1e6, 0, -1e5, 6e6), "ESRI:54008"))


@pytest.mark.parametrize(("name", "crs"), [("a.png", "EPSG:32633"), ("a.tif", "+proj=eqearth +lon_0=11")])
def test_what_gdal_keeps_in_aux_xml_is_read(geomd, tmp_path, name, crs):
    transform, values = rasterio.Affine(2, 0, 5e5, 0, -3, 5e6), np.arange(12, dtype="u2").reshape(3, 4)
    layout = {"height": 3, "width": 4, "count": 1, "dtype": "uint16", "nodata": 5}
    with rasterio.open(tmp_path / name, "w", crs=crs, transform=transform, **layout) as file:
        file.write(values, 1)
        file.scales, file.offsets = [0.5], [100]
    grid = geomd.get(object=[Upload(path.name, path.read_bytes()) for path in tmp_path.glob("a.*")])
    assert pyproj.CRS(grid["crs"]) == pyproj.CRS(crs)
    assert (list(grid["origin"]), list(grid["spacing"])) == ([500001, 4999998.5], [2, -3])
    np.testing.assert_array_equal(grid["values"], np.where(values == 5, np.nan, 100 + values / 2))


@pytest.mark.parametrize(
    "lines",
    [
        "Projection UTM\nZone 33\nDatum WGS84\nUnits METERS",
        "Projection UTM\nZone 12\nDatum NAD27\nUnits METERS",
        "Projection GEOGRAPHIC\nDatum NAD83\nUnits DD",
    ],
)
def test_an_arcinfo_prj_is_read_as_gdal_does(geomd, tmp_path, lines):
    (tmp_path / "a.asc").write_text("ncols 2\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2\n")
    (tmp_path / "a.prj").write_text(f"{lines}\nZunits FEET\nXshift 0.000\nYshift 0.000\nParameters\n")
    grid = geomd.get(object=[Upload(path.name, path.read_bytes()) for path in tmp_path.glob("a.*")])
    with rasterio.open(tmp_path / "a.asc") as file:
        assert (grid["crs"], grid["units"]) == (f"EPSG:{file.crs.to_epsg()}", "ft")


def test_names_in_windows_1252_keep_their_letters(geomd):
    obj = "o Gebäude\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
    assert geomd.get(object=Upload("a.obj", obj.encode("cp1252")))["object_names"] == ["Gebäude"]
    point = '{"type": "Feature", "properties": {"a": "Gebäude"}, "geometry": {"type": "Point", "coordinates": [1, 2]}}'
    assert geomd.get(object=Upload("a.geojson", point.encode("cp1252")))["a"] == ["Gebäude"]
