"""Sky view against closed forms, on rasters and meshes alike."""

import numpy as np
import pytest
from oracles import horizons
from support.client import refused
from support.scenes import ORIGIN, as_mesh, either_kind, facing, observers, plain, raster, town
from support.shapes import cube


def canyon(spacing=(1.0, 1.0)):
    return raster(lambda x, y: 24 * (abs(x) >= 12), (-18, 18), (-240, 240), spacing)


def cone():
    return raster(lambda x, y: np.where(np.hypot(x, y) > 5, np.hypot(x, y), 0), (-60, 60), (-60, 60))


KNOWN_VIEWS = {
    "plain": (plain(), 1, 1),
    "peak": (raster(lambda x, y: -np.hypot(x, y), (-20, 20), (-20, 20)), 1, 1),
    "spike": (raster(lambda x, y: -500 * (np.hypot(x, y) > 0), (-9, 9), (-9, 9)), 1, 1),
    "canyon": (canyon(), 0.44721, 0.29517),
    "canyon of 0.5 m cells": (canyon((0.5, 0.5)), 0.44721, 0.29517),
    "canyon of 2 m cells": (canyon((2.0, 2.0)), 0.44721, 0.29517),
    "canyon of 1 by 3 m cells": (canyon((1.0, 3.0)), 0.44721, 0.29517),
    "canyon of 3 by 1 m cells": (canyon((3.0, 1.0)), 0.44721, 0.29517),
    "cone": (cone(), 0.5, 0.29289),
    "courtyard": (raster(lambda x, y: 50 * (np.maximum(abs(x), abs(y)) >= 50), (-53, 53), (-53, 53)), 0.55413, 1 / 3),
    "slope": (raster(lambda x, y: x, (-40, 40), (-40, 40)), 0.85355, 0.75),
}


@either_kind
@pytest.mark.parametrize("case", KNOWN_VIEWS)
def test_known_views(geomd, shape, case):
    ground, cosine, solid_angle = KNOWN_VIEWS[case]
    for weighting, expected in [("cosine", cosine), ("solid_angle", solid_angle)]:
        answer = geomd.sky_view(scene=shape(ground), at=ORIGIN, weighting=weighting)
        assert answer["sky_view"] == pytest.approx([expected], abs=0.015 if expected < 1 else 1e-6)


@either_kind
@pytest.mark.parametrize("weighting", ["cosine", "solid_angle"])
def test_open_tilted_planes(geomd, shape, weighting):
    tilts, azimuths = (grid.ravel() for grid in np.meshgrid([0, 30, 90, 135, 180], [0, 45, 90, 200.3]))
    at = observers(3 * facing(tilts, azimuths))
    view = geomd.sky_view(scene=shape(plain()), at=at, orientation="surface", weighting=weighting)["sky_view"]
    expected = (1 + np.cos(np.radians(tilts))) / 2 if weighting == "cosine" else 1 - tilts / 180
    np.testing.assert_allclose(view, expected, atol=0.015)


@either_kind
@pytest.mark.parametrize(("patches", "count", "tolerance"), [("tregenza", 145, 0.1), ("reinhart", 577, 0.03)])
def test_named_patches(geomd, shape, patches, count, tolerance):
    for weighting, expected in [("cosine", 0.44721), ("solid_angle", 0.29517)]:
        answer = geomd.sky_view(
            scene=shape(canyon()), at=ORIGIN, patches=patches, weighting=weighting, outputs="sky_view,hit_distance"
        )
        assert answer["sky_view"] == pytest.approx([expected], abs=tolerance)
        assert answer["hit_distance"].shape == (1, count)
    assert geomd.sky_view(scene=shape(plain()), at=ORIGIN, patches=patches)["sky_view"] == pytest.approx([1], abs=1e-5)


@either_kind
def test_tregenza_rings_run_clockwise_from_north(geomd, shape):
    wall_to_the_east = raster(lambda x, y: 2 * (x >= 10), (-12, 12), (-300, 300))
    visible = geomd.sky_view(scene=shape(wall_to_the_east), at=ORIGIN, patches="tregenza", outputs="visible")["visible"]
    azimuths = np.radians(12 * np.arange(30))
    expected = np.r_[np.tan(np.radians(6)) > 0.2 * np.sin(azimuths), np.ones(115), np.zeros(7)]
    np.testing.assert_array_equal(np.unpackbits(visible[0], bitorder="little"), expected)


@either_kind
def test_own_patches_with_one_straight_up(geomd, shape):
    patches = {"directions": [[0, 0, 7], [1, 0, 0.5], [0, 1, 0.5], [-2, 0, 1]], "radiation": [1, 2, 4, 8]}
    outputs = ["sky_view", "visible", "hit_distance", "hit_index"]
    at = np.array([[0, 0, 0], [np.nan, 0, 0]])
    answer = geomd.sky_view(scene=shape(canyon()), at=at, patches=patches, outputs=outputs)
    np.testing.assert_allclose(answer["sky_view"], [5 / 15, np.nan], rtol=1e-6)
    np.testing.assert_array_equal(answer["visible"], [[0b0101], [0]])
    np.testing.assert_allclose(answer["hit_distance"], [[np.nan, 13, np.nan, 13], [np.nan] * 4], atol=0.5)
    np.testing.assert_array_equal(answer["hit_index"] >= 0, np.isfinite(answer["hit_distance"]))


@either_kind
def test_lift_reach_and_mask(geomd, shape):
    def view(**fields):
        return geomd.sky_view(scene=shape(canyon()), at=np.zeros((2, 3)), mask=[True, False], **fields)["sky_view"]

    np.testing.assert_allclose(view(lift=12), [0.5**0.5, np.nan], atol=0.015)
    np.testing.assert_allclose(view(max_distance=10), [1, np.nan], atol=1e-6)


def test_no_sky_under_a_roof(geomd):
    assert geomd.sky_view(scene=cube(), at=[[0.5, 0.5, 0.1]])["sky_view"] == [0]


def test_samples_on_a_smooth_slope_have_no_speckle(geomd):
    slope = as_mesh(raster(lambda x, y: 0.37 * x + 0.21 * y, (0, 30), (0, 30)))
    slope["vertices"] += [500_000, 5_000_000, 100]
    answer = geomd.sky_view(scene=slope, at={"spacing": 2}, orientation="surface")
    assert answer["points"].shape == (len(answer["sky_view"]), 3)
    np.testing.assert_allclose(answer["sky_view"], (1 + (1 + 0.37**2 + 0.21**2) ** -0.5) / 2, atol=0.003)


def test_facades_of_a_lone_building(geomd):
    answer = geomd.sky_view(scene=cube(), at={"spacing": 0.2}, orientation="surface")
    np.testing.assert_allclose(answer["sky_view"], (1 + answer["normals"][:, 2]) / 2, atol=0.005)


def test_more_rays_on_a_mesh_come_closer(geomd):
    ground, cosine, _ = KNOWN_VIEWS["courtyard"]
    assert geomd.sky_view(scene=as_mesh(ground), at=ORIGIN, rays=50_000)["sky_view"] == pytest.approx(
        [cosine], abs=5e-4
    )


def test_mesh_and_raster_agree_on_rough_ground(geomd):
    scene = town(30, 30)
    on_mesh = geomd.sky_view(scene=as_mesh(scene), at=horizons.cell_sites(scene))["sky_view"]
    assert np.abs(geomd.sky_view(scene=scene)["sky_view"].ravel() - on_mesh).mean() < 0.01


@either_kind
def test_no_sites(geomd, shape):
    assert geomd.sky_view(scene=shape(plain()), at=np.zeros((0, 3)))["sky_view"].shape == (0,)


def test_an_effort_that_does_not_apply_is_reported(geomd):
    assert "`rays`" in geomd.sky_view(scene=plain(), rays=9).summary["warnings"][0]
    assert "`azimuths`" in geomd.sky_view(scene=cube(), at=ORIGIN, azimuths=9).summary["warnings"][0]


@pytest.mark.parametrize(
    ("fields", "field", "saying"),
    [
        ({"scene": cube()}, "at", "required"),
        ({"scene": cube(), "at": ORIGIN, "canopy": plain()}, "canopy", "raster"),
        ({"scene": cube(), "at": ORIGIN, "z_scale": 2}, "z_scale", "raster"),
        ({"scene": cube(), "at": ORIGIN, "outputs": "horizon"}, "outputs", "raster"),
        ({"outputs": "visible"}, "outputs", "patches"),
        ({"azimuths": 0}, "azimuths", "from 1"),
        ({"patches": "klems"}, "patches", "tregenza"),
        ({"patches": {"directions": [[0, 0, 0]], "radiation": [1]}}, "patches.directions", "row 0"),
        ({"patches": {"directions": [[0, 0, 1]], "radiation": [1, 2]}}, "patches.radiation", "one for each"),
        ({"patches": {"directions": [[0, 0, 1]], "radiation": [0]}}, "patches.radiation", "0 for every"),
        ({"scene": plain() | {"spacing": [1, 0]}}, "scene", "no usable cell size"),
        ({"scene": plain() | {"spacing": [1, 1e-30]}}, "scene", "no usable cell size"),
        ({"scene": plain() | {"axes": [[1, 0, 0], [0, 0, 1], [0, 1, 0]]}}, "scene", "level"),
        ({"scene": {"values": np.zeros((3, 4, 5))}}, "scene", "3D"),
        ({"scene": {"shape": [3, 4]}}, "scene", "values"),
        ({"scene": {"shape": [3, 4], "values": np.zeros((3, 4, 3), "u1")}}, "scene", "one band"),
        ({"canopy": plain(9)}, "canopy", "line up"),
        ({"canopy": plain() | {"origin": [-9.5, -10]}}, "canopy", "line up"),
    ],
)
def test_refusals(geomd, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.sky_view(**{"scene": plain()} | fields)


def test_absurd_sizes_are_refused_at_once(geomd):
    for at in [{"spacing": 1e-9}, {"shape": [200_000, 200_000]}]:
        with refused("resource_exhausted"):
            geomd.sky_view(scene=plain(), at=at)


@pytest.mark.parametrize("outputs", ["visible", "visible,hit_distance"])
def test_a_far_ridge_of_a_mesh_sinks_with_the_earths_curvature(geomd, outputs):
    """Each site has its own horizontal, wherever it is in the scene."""
    ridge = raster(lambda x, y: 400 * (x == 40_000), (0, 41_000), (-1000, 1000), (1000.0, 1000.0))
    mesh = as_mesh(ridge)
    mesh["vertices"] += [480_000, 5e6, 0]
    for x in (0, 15_000, 33_000, -30_000):
        distance = 40_000 - x
        rises = 398 / distance - distance / (2 * 6371e3) + np.radians([-0.007, 0.007])
        fields = {"at": [[480_000 + x, 5e6, 2.0]], "outputs": outputs}
        fields["patches"] = {"directions": [[1, 0, rises[0]], [1, 0, rises[1]], [0, 1, 1]], "radiation": [1, 1, 1]}
        curved = geomd.sky_view(scene=mesh | {"crs": "EPSG:32633"}, **fields)
        assert curved["visible"].tolist() == [[0b110]]
        assert "hit" not in outputs or curved["hit_distance"][0, 0] == pytest.approx(distance, abs=30)
        assert geomd.sky_view(scene=mesh, **fields)["visible"].tolist() == [[0b100]]


def test_a_window_that_was_rounded_into_its_wall_is_on_it(geomd):
    house = cube()
    house["vertices"] = 20.0 * (house["vertices"] > house["vertices"].mean(0))
    depths = np.array([-0.005, 0, 0.005, 0.015, 0.03, 19.995])
    at = {"points": np.c_[10 + 0 * depths, depths, 10 + 0 * depths], "normals": facing(90 + 0 * depths, 175)}
    assert geomd.sky_view(scene=house, at=at)["sky_view"] == pytest.approx([0.5] * 4 + [0, 0], abs=0.005)
    assert geomd.sky_view(scene=house, at=at, lift=0.001)["sky_view"][2] == 0
