import contextlib
import json
import sqlite3

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.client import refused
from support.geometry_files import read, warnings
from support.places import facts, public_file
from support.programs import Oracle

pyogrio = Oracle("pyogrio")

OUTER = [[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]
HOLE = [[1, 1], [1, 3], [3, 3], [3, 1], [1, 1]]


def shapes(geomd, kind, coordinates, **more):
    return read(geomd, "a.geojson", json.dumps({"type": kind, "coordinates": coordinates} | more))


def signed_area(polyline):
    start, end = (polyline["vertices"] - polyline["vertices"][0])[polyline["segments"].T]
    return np.sum(start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) / 2


def geometries(geomd, polyline):
    return [f["geometry"] for f in json.loads(geomd.get(object=polyline, format="geojson").content)["features"]]


def test_public_footprints_have_their_facts_and_survive(geomd):
    name = "contours/delft_courtyards.geojson"
    polyline, known = geomd.get(object=public_file(name)), facts(name)
    assert len(polyline["segments"]) == known["positions"] - known["polygons"] - known["holes"]
    assert [polyline["vertices"].min(0).tolist(), polyline["vertices"].max(0).tolist()] == [known["min"], known["max"]]
    assert_allclose(signed_area(polyline), known["area"], rtol=1e-9)
    again = read(geomd, "a.json", geomd.get(object=polyline.result, format="geojson").content)
    assert again["crs"] == "EPSG:28992" and again["meta"] == polyline["meta"]
    assert_array_equal(again["vertices"][again["segments"]], polyline["vertices"][polyline["segments"]])


@pytest.mark.parametrize("rings", [[OUTER, HOLE], [OUTER[::-1], HOLE[::-1]], [OUTER, HOLE[::-1]], [HOLE, OUTER[:-1]]])
def test_holes_are_holes_whatever_the_order(geomd, rings):
    polyline = shapes(geomd, "Polygon", rings)
    assert polyline["vertices"].shape == (8, 2) and signed_area(polyline) == 12
    assert geometries(geomd, polyline.result) == [{"type": "Polygon", "coordinates": [OUTER, HOLE]}]


def test_collections_saved_by_windows(geomd):
    lines = {"type": "MultiLineString", "coordinates": [[[0, 0, 1], [1, 0, 2, 99]], [], [[5, 5], [6, 6]]]}
    collection = {"type": "GeometryCollection", "geometries": [lines, {"type": "Point", "coordinates": [9, 9]}]}
    features = [{"type": "Feature", "geometry": geometry, "properties": None} for geometry in (None, collection)]
    text = json.dumps({"features": features, "type": "FeatureCollection"}, indent=1)
    polyline = read(geomd, "a.GeoJSON", "\ufeff" + text.replace("\n", "\r\n"))
    assert polyline["vertices"].tolist() == [[0, 0], [1, 0], [5, 5], [6, 6], [9, 9]] and "2D" in warnings(polyline)
    assert polyline["segments"].tolist() == [[0, 1], [2, 3]]
    assert [shape["type"] for shape in geometries(geomd, polyline.result)] == ["MultiLineString", "Point"]


def collection(shapes, properties):
    features = [{"type": "Feature", "properties": p, "geometry": s} for s, p in zip(shapes, properties, strict=True)]
    return {"type": "FeatureCollection", "features": features}


SHAPES = [
    {"type": "MultiPolygon", "coordinates": [[OUTER, HOLE], [[[x + 9, y] for x, y in OUTER]]]},
    {"type": "LineString", "coordinates": OUTER[:2]},
    {"type": "Point", "coordinates": [7, 8]},
]


def test_properties_are_fields_and_are_written_back(geomd):
    columns = {"name": ["Zürich", None, "=1"], "bag": [2**60 + 1, 2, 3], "height": [1.5, None, 2.0]}
    columns |= {"kind": ["a", "b", "a"], "a.b": [[1], {"c": None}, "d"], "flat": [True, None, False]}
    given = collection(SHAPES, [dict(zip(columns, row)) for row in zip(*columns.values())])
    polyline = read(geomd, "a.geojson", json.dumps(given))
    assert polyline["name"] == ["Zürich"] * 12 + [None] * 2 + ["=1"] and polyline["bag"][0] == 2**60 + 1
    written = geomd.get(object=polyline.result | {"distance": np.arange(15.0)}, format="geojson")
    assert json.loads(written.content) == given and "distance, which varies" in warnings(written)


def test_nan_and_repeated_keys_are_read_as_gdal_does(geomd):
    text = json.dumps(collection(SHAPES[2:], [{"a": float("nan"), "b": -float("inf"), "c": 'x" NaN', "D": 1, "d": 2}]))
    cloud = read(geomd, "a.geojson", text.replace('"D"', '"d"').encode("utf-16"))
    assert np.isnan([cloud["a"], cloud["b"]]).all() and cloud["c"] == ['x" NaN'] and cloud["d"].tolist() == [2]


def test_coordinates_that_fit_degrees_are_marked(geomd):
    assert shapes(geomd, "Point", [179, -89])["meta"] == {"lonlat": "fits"}
    assert "meta" not in shapes(geomd, "Point", [10, 91]).result


def as_gdal_reads(source, tmp_path):
    """As GeoJSON that GDAL wrote."""
    meta, _, shapes, columns = pyogrio.raw.read(source)
    path = tmp_path / "gdal.geojson"
    pyogrio.raw.write(path, shapes, columns, meta["fields"], crs=meta["crs"], geometry_type="Unknown")
    return path


def assert_same_features(ours, theirs):
    for name, value in theirs.result.items():
        if name == "vertices":
            assert_allclose(ours[name], value, rtol=0, atol=1e-9)
        else:
            assert_array_equal(ours[name], value)


def test_a_public_geopackage_reads_as_in_gdal(geomd, tmp_path):
    path = public_file("lidar/delft_footprints.gpkg")
    ours = geomd.get(object=path)
    assert ours["crs"] == "EPSG:28992" and len(set(ours["gml_id"])) == pyogrio.read_info(path)["features"]
    assert_same_features(ours, geomd.get(object=as_gdal_reads(path, tmp_path)))


@pytest.mark.parametrize("shapes", [SHAPES, [{"type": "MultiPoint", "coordinates": [[1, 2, 3], [4, 5, 6]]}] * 3])
def test_a_geopackage_reads_as_the_geojson_that_gdal_made_it_from(geomd, tmp_path, shapes):
    source, path = tmp_path / "a.geojson", tmp_path / "a.gpkg"
    properties = [{"name": name, "n": 7, "h": 0.5, "flat": True} for name in ("Zürich", None, "b")]
    source.write_text(
        json.dumps(collection(shapes, properties) | {"crs": {"type": "name", "properties": {"name": "EPSG:2100"}}})
    )
    meta, _, wkb, columns = pyogrio.raw.read(source)
    options = {"crs": meta["crs"], "geometry_type": meta["geometry_type"]}
    pyogrio.raw.write(path, wkb, columns, meta["fields"], layer='a "b"', **options)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    assert_same_features(geomd.get(object=path), geomd.get(object=source))
    for length in (50, 4096, path.stat().st_size - 4096):
        with refused(field="object", saying="cut off"):
            read(geomd, "a.gpkg", path.read_bytes()[:length])
    pyogrio.raw.write(path, wkb, columns, meta["fields"], layer="c", **options)
    assert set(geomd.get(object=path)["layer"]) == {'a "b"', "c"}
    pyogrio.raw.write(path, wkb, columns, meta["fields"], layer="d", **options | {"crs": "EPSG:4326"})
    with refused(saying="different coordinate systems"):
        geomd.get(object=path)


def test_points_alone_are_a_cloud(geomd):
    assert shapes(geomd, "MultiPoint", [[1, 2, 3], [4, 5, 6]])["points"].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("name", "crs"),
    [("EPSG:2100", 2100), ("urn:ogc:def:crs:EPSG:6.6:2100", 2100), ("urn:ogc:def:crs:OGC:1.3:CRS84", 4326)],
)
def test_the_old_crs_member_is_understood(geomd, name, crs):
    assert (
        shapes(geomd, "LineString", OUTER, crs={"type": "name", "properties": {"name": name}})["crs"] == f"EPSG:{crs}"
    )


def test_shuffled_segments_are_joined_into_lines(geomd):
    vertices = np.array([*OUTER[:-1], [7, 7], [8, 7], [9, 9]], "f8")
    segments = np.array([[5, 6], [0, 1], [2, 3], [4, 5], [3, 0], [1, 2]])
    lines = [line["coordinates"] for line in geometries(geomd, {"vertices": vertices, "segments": segments})]
    assert lines == [[[7, 7], [8, 7], [9, 9]], OUTER]


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ('{"type": "Polygon",\n"coordinates": [[[0, 0], [1', "line 2"),
        ('{"type": "MultiPolygon", "coordinates": [[[0, 0], [1, 1]]]}', "coordinates[0]: a position must be"),
        ('{"type": "Topology"}', "TopoJSON"),
        ("[]", "not a GeoJSON type"),
    ],
)
def test_bad_files_are_refused(geomd, text, saying):
    with refused(field="object", saying=saying):
        read(geomd, "a.geojson", text)
