import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.client import refused
from support.geometry_files import read, warnings
from support.places import facts, public_file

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
    assert polyline["vertices"].tolist() == [[0, 0, 1], [1, 0, 2], [5, 5, 0], [6, 6, 0]]
    assert polyline["segments"].tolist() == [[0, 1], [2, 3]] and "points were left out" in warnings(polyline)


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
