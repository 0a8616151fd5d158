"""Tables of zones, against NumPy and closed forms; and results with periods in files."""

import csv
import io
import json

import numpy as np
import pytest
from support import geometry_files as files
from support.client import Upload, refused
from support.scenes import facing, observers, plain, raster, town, weather
from support.shapes import grid_centres


def collection(polygons, **members):
    features = [
        {
            "type": "Feature",
            "properties": {"id": f"roof {i}", "area": i},
            "geometry": {"type": "MultiPolygon", "coordinates": parts},
        }
        for i, parts in enumerate(polygons)
    ]
    return Upload("zones.geojson", json.dumps({"type": "FeatureCollection", "features": features, **members}).encode())


def square(x0, x1, y0, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]


def random_polygons(rng, count):
    """Each has two stars, one with a hole. They overlap the others, and some reach past the edge."""

    def star(centre, least, most):
        angles = (np.arange(11) + rng.random(11)) * 2 * np.pi / 11
        return (centre + rng.uniform(least, most, (11, 1)) * np.c_[np.cos(angles), np.sin(angles)]).tolist()

    return [[[star(at, 4, 12), star(at, 1, 3)], [star(at + 25, 1, 5)]] for at in rng.uniform(-20, 90, (count, 2))]


def winds_around(parts, points):
    angles = [np.arctan2(*(np.array([*ring, ring[0]]) - points[:, None]).T) for part in parts for ring in part]
    return sum(np.abs(np.diff(np.unwrap(angle, axis=0), axis=0).sum(0)) > np.pi for angle in angles) % 2 == 1


def rows_of(answer):
    return list(csv.DictReader(io.StringIO(answer.content.decode())))


@pytest.mark.parametrize("kind", ["raster", "cloud"])
def test_polygons_match_a_winding_test(geomd, kind):
    rng = np.random.default_rng(0)
    values, polygons = np.where(rng.random((50, 60)) < 0.1, np.nan, rng.normal(size=(50, 60))), random_polygons(rng, 40)
    thing = {"values": values, "origin": [0, 70], "spacing": [1.3, -1.5]}
    points, areas = grid_centres(thing | {"shape": [50, 60]}).reshape(3000, -1)[:, :2], np.full(3000, 1.95)
    if kind == "cloud":
        points, areas = rng.uniform(0, 70, (3000, 2)), rng.random(3000)
        thing = {"points": points, "values": values.ravel(), "area": areas}
    table = geomd.summarize(object=geomd.store(thing), zones=collection(polygons))
    assert (table["kind"], table["id"][7], table["zone_area"][7]) == ("table", "roof 7", 7)
    assert 0 < table.summary["empty"] < 20
    for i, parts in enumerate(polygons):
        inside = winds_around(parts, points) & ~np.isnan(values.ravel())
        own, weights = values.ravel()[inside], areas[inside]
        expected = [inside.sum(), weights.sum(), own @ weights]
        expected += [np.average(own, weights=weights), own.min(), own.max()] if inside.any() else [np.nan] * 3
        names = ["count", "area", "values_total", "values_mean", "values_min", "values_max"]
        np.testing.assert_allclose([table[name][i] for name in names], expected, atol=1e-9)


def test_polygons_that_share_an_edge_through_the_centres_share_no_cell(geomd):
    zones = collection([[[square(x, x + 5, y, y + 5)]] for x in (-5, 0) for y in (-5, 0)])
    assert geomd.summarize(object=plain(), zones=zones)["count"].tolist() == [25] * 4


@pytest.mark.parametrize(
    ("crs", "origin", "scale"), [(None, 0, 1), ("EPSG:3857", 8_399_738, 2), ("EPSG:2263", 2e5, 1 / 0.3048006)]
)
def test_a_roofs_true_area_tilt_and_azimuth(geomd, crs, origin, scale):
    """A shed roof of 12 × 10 m in plan, on walls, which falls to the west by 30°."""
    roof = raster(
        lambda x, y: np.where((abs(x) < 6) & (abs(y) < 5), 9 + x * np.tan(np.pi / 6), 0), (-9.5, 9.5), (-9.5, 9.5)
    )
    x0 = 984250 * (crs == "EPSG:2263")
    scene = {"values": roof["values"] * (scale if x0 else 1), "spacing": scale, "crs": crs}
    scene["origin"] = [x0 - 9.5 * scale, origin - 9.5 * scale]
    zones = collection([[[square(x0 - 6 * scale, x0 + 6 * scale, origin - 5 * scale, origin + 5 * scale)]]])
    table = geomd.summarize(object=scene, zones=zones, scene=scene)
    assert [table[name][0] for name in ("area", "tilt", "azimuth")] == pytest.approx(
        [120 / np.cos(np.pi / 6), 30, 270], rel=0.008
    )
    in_plan = geomd.summarize(object=scene, zones=zones)
    assert in_plan["area"] == pytest.approx([120], rel=0.008) and "tilt" not in in_plan.result


def test_each_buildings_energy_from_cityjson(geomd):
    city = Upload("a.city.json", json.dumps(files.city()).encode())
    fields = {"scene": city, "at": {"spacing": 1}, "weather": weather(), "latitude": 48, "longitude": 15}
    samples = geomd.sunlight(**fields, outputs="direct", keep=True)["handle"]
    points = geomd.get(object=samples)
    rows = rows_of(geomd.summarize(object=samples, zones="face_object", format="csv"))
    assert [row["name"] for row in rows] == ["house", "shed", "tree"]
    assert [float(row["area"]) for row in rows] == pytest.approx([372, 94, 2], rel=1e-3)
    totals = np.bincount(points["face_object"], points["direct"].astype("f8") * points["area"])
    assert [float(row["direct_total"]) for row in rows] == pytest.approx(totals)
    surfaces = geomd.summarize(object=city, zones="face_surface")
    assert surfaces["name"] == ["GroundSurface", "WallSurface", "RoofSurface"]
    np.testing.assert_allclose([surfaces["area"], surfaces["tilt"]], [[80, 168, 76], [180, 90, 0]], atol=1e-6)


def test_zones_by_numbers_or_text_and_points_without_areas(geomd):
    cloud = {
        "points": np.zeros((5, 3)),
        "plot": [7, -2, 7, 263, 7],
        "owner": ["b", "a", None, "b", "a"],
        "v": [1, 2, 3, 4, 8.5],
    }
    table = geomd.summarize(object=cloud, zones="plot")
    np.testing.assert_allclose(
        [table["plot"], table["count"], table["v_mean"]], [[-2, 7, 263], [1, 3, 1], [2, 12.5 / 3, 4]]
    )
    assert np.isnan([table["area"], table["v_total"]]).all()
    assert "no field `area`" in table.summary["warnings"][0]
    table = geomd.summarize(object=cloud, zones="owner", fields="v")
    assert (table["owner"], table["v_max"].tolist()) == (["b", "a"], [4, 8.5])
    assert geomd.get(object=geomd.store(table.result))["owner"] == ["b", "a"]
    for fields, field, saying in [
        ({"zones": "v"}, "zones", "whole numbers"),
        ({"zones": "roof"}, "zones", 'no "roof"'),
        ({"zones": {"vertices": np.eye(3), "segments": [[0, 1]]}}, "zones", "not closed"),
        ({"zones": "plot", "fields": "w"}, "fields", "no field"),
        ({"zones": "plot", "scene": plain()}, "scene", "raster"),
        ({"zones": "plot", "format": "geojson"}, "format", "csv"),
    ]:
        with refused(field=field, saying=saying):
            geomd.summarize(object=cloud, **fields)


def test_months_through_a_geotiff_to_geojson_in_the_zones_own_degrees(geomd):
    pyproj, rasterio = pytest.importorskip("pyproj"), pytest.importorskip("rasterio")
    scene = town(12, 14, origin=[500_000, 5_316_000], crs="EPSG:32633")
    fields = {"scene": scene, "weather": weather(), "every": "month", "outputs": "sun_hours,direct"}
    months, content = geomd.sunlight(**fields), geomd.sunlight(**fields, format="tif").content
    with rasterio.MemoryFile(content) as file, file.open() as bands:
        assert (bands.count, bands.tags(14)["period"]) == (24, "2023-02-01T00:00:00+01:00")
    to_degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform
    rings = [
        [list(to_degrees(500_000 + x, 5_316_000 + y)) for x, y in square(x0, x0 + 4, 1.5, 6.5)] for x0 in (0.5, 6.5)
    ]
    answer = geomd.summarize(
        object=Upload("a.tif", content), zones=collection([[[ring]] for ring in rings]), format="geojson"
    )
    features = json.loads(answer.content)["features"]
    assert [feature["properties"]["period"] for feature in features] == 2 * months.summary["periods"]
    assert features[12]["geometry"]["coordinates"] == [rings[1]]
    found = [feature["properties"]["direct_total"] for feature in features[12:]]
    np.testing.assert_allclose(found, months["direct"][2:7, 7:11].sum((0, 1)), rtol=1e-5)


def test_a_csv_has_a_row_for_each_site_and_period(geomd):
    at = observers(facing([20, 60], 180)) | {"id": ["low", "steep"]}
    fields = {"scene": plain(), "at": at, "weather": weather(), "every": "hour", "outputs": "direct,diffuse"}
    hours, rows = geomd.sunlight(**fields), rows_of(geomd.sunlight(**fields, format="csv"))
    assert list(rows[0]) == ["x", "y", "z", "period", "id", "nx", "ny", "nz", "direct", "diffuse"]
    assert [(row["id"], row["period"]) for row in rows] == [
        (i, start) for i in at["id"] for start in hours.summary["periods"]
    ]
    np.testing.assert_array_equal(np.array([row["diffuse"] for row in rows], "f4"), hours["diffuse"].ravel())


def test_zones_in_degrees_need_the_objects_crs(geomd):
    roofs, zones = town(20, 20, origin=[500_000.5, 0.5]), collection([[[square(14.9, 15.1, -1, 1)]]])
    with refused(field="object.crs", saying="longitude"):
        geomd.summarize(object=roofs, zones=zones)
    assert geomd.summarize(object=roofs | {"crs": "EPSG:32633"}, zones=zones)["count"].tolist() == [400]
