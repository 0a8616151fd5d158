"""CityJSON, read as a mesh."""

import json

import numpy as np
import pytest
from support import geometry_files as files
from support.client import Upload, refused
from support.places import public_file


def upload(city):
    return Upload("town.city.json", json.dumps(city).encode())


def area_vectors(mesh):
    a, b, c = mesh["vertices"][mesh["faces"]].transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


def areas_by(mesh, index, names):
    areas = np.linalg.norm(area_vectors(mesh), axis=1)
    return {name: pytest.approx(areas[mesh[index] == i].sum()) for i, name in enumerate(mesh[names])}


def test_each_building_in_its_highest_detail(geomd):
    mesh = geomd.get(object=upload(files.city())).result
    assert areas_by(mesh, "face_object", "object_names") == {"house": 372, "shed": 94, "tree": 2}
    assert areas_by(mesh, "face_surface", "surface_names") == {
        "GroundSurface": 80,
        "WallSurface": 168,
        "RoofSurface": 76,
    }
    assert mesh["crs"] == "EPSG:7415"
    np.testing.assert_allclose(
        [mesh["vertices"].min(0), mesh["vertices"].max(0)], [[85000, 447000, 1], [85027, 447008, 7]]
    )


def test_the_option_lod(geomd):
    for lod in (1.2, 1):
        answer = geomd.get(object=upload(files.city()), **{"object.lod": lod})
        assert areas_by(answer.result, "face_object", "object_names") == {"house": 376, "shed": 94}
        assert "1 city objects" in answer.summary["warnings"][0]
    with refused(field="object.lod", saying="from 0 to 3"):
        geomd.get(object=upload(files.city()), **{"object.lod": 1.3})
    with refused(field="object.lod", saying="CityJSON"):
        geomd.get(object=Upload("a.csv", b"1,2,3"), **{"object.lod": 2})


@pytest.mark.parametrize("seed", range(12))
def test_faces_with_holes_keep_their_area_and_side(geomd, seed):
    """Star-shaped rings, either way round; or windows in rows, whose corners line up."""
    rng = np.random.default_rng(seed)

    def star(centre, least, most, count):
        angles = (np.arange(count) + rng.random(count) * (seed % 2) + 0.5) * 2 * np.pi / count
        ring = (
            centre
            + (rng.uniform(least, most, (count, 1)) if seed % 2 else most) * np.c_[np.cos(angles), np.sin(angles)]
        )
        return np.round(100 * ring)

    holes = [
        star(4 * (np.array(cell) - 1.5), 0.5, 1.8, 4 + seed % 2 * 3) for cell in np.ndindex(4, 4) if rng.random() < 0.7
    ]
    rings = [star(0, 14, 22, 4 + seed % 2 * 15), *(hole[:: rng.choice([1, -1])] for hole in holes)]
    areas = [abs((x * np.roll(y, 1) - y * np.roll(x, 1)).sum()) / 2 for x, y in (ring.T for ring in rings)]
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0][:2] if seed % 4 else np.eye(3)[::2]
    indices = np.split(np.arange(sum(map(len, rings))), np.cumsum([len(ring) for ring in rings[:-1]]))
    wall = {"type": "MultiSurface", "lod": "3", "boundaries": [[ring.tolist() for ring in indices]]}
    city = {
        "type": "CityJSON",
        "CityObjects": {"a": {"geometry": [wall]}},
        "vertices": (np.vstack(rings) @ axes).tolist(),
    }
    found = area_vectors(geomd.get(object=upload(city)).result) @ np.cross(*axes)
    assert found.min() > -1e-6
    assert found.sum() == pytest.approx(areas[0] - sum(areas[1:]))


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"vertices": [[0, 0, 0]]}, "indices of the 1 vertices"),
        ({"transform": {"scale": [1]}}, "scale"),
        ({"geometry-templates": {}}, "template"),
        ({"CityObjects": {"a": {"type": "Building"}}}, "has surfaces"),
        ({"CityObjects": {"a": {"geometry": [{"type": "Solid", "boundaries": [[[0, 1, 2]]]}]}}}, "nested"),
    ],
)
def test_refusals(geomd, change, saying):
    with refused(saying=saying):
        geomd.get(object=upload(files.city() | change))


@pytest.mark.parametrize(("name", "buildings"), [("the_hague", 4), ("multi_lod", 10)])
def test_real_files_are_closed_buildings_with_roofs(geomd, name, buildings):
    mesh = geomd.get(object=public_file(f"cities/{name}.city.json")).result
    vectors = area_vectors(mesh)
    assert len(mesh["object_names"]) == buildings
    assert np.abs([vectors[mesh["face_object"] == i].sum(0) for i in range(buildings)]).max() < 0.01
    assert vectors[mesh["face_surface"] == mesh["surface_names"].index("RoofSurface"), 2].min() >= -1e-3


def test_parts_in_less_detail_stay_and_a_fine_chimney_hides_nothing(geomd):
    def thing(kind, lod, side, parent=None):
        geometry = [{"type": "MultiSurface", "lod": lod, "boundaries": [[[0, 2 * side - 1, 2 * side]]]}]
        return {"type": kind, "geometry": geometry, "parents": [parent] if parent else []}

    objects = {"a": thing("Building", "0", 1), "b": thing("Building", "2.2", 4)}
    objects |= {"hall": thing("BuildingPart", "2.2", 2, "a"), "wing": thing("BuildingPart", "1.2", 3, "a")}
    objects |= {"chimney": thing("BuildingInstallation", "3", 1, "b"), "block": thing("BuildingPart", "1", 2, "b")}
    vertices = [[0, 0, 0], *(corner for side in range(1, 5) for corner in ([side, 0, 0], [0, 2 * side, 0]))]
    mesh = geomd.get(object=upload({"type": "CityJSON", "CityObjects": objects, "vertices": vertices})).result
    assert areas_by(mesh, "face_object", "object_names") == {"a": 4 + 9, "b": 16 + 1}
