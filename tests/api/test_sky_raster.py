"""Sky view on rasters, against a brute force of the same surface."""

import numpy as np
import pytest
from oracles import horizons
from support.client import Upload, refused
from support.daemon import Daemon
from support.places import public_file
from support.scenes import as_mesh, facing, hills, plain, raster, town
from support.shapes import grid_centres


def with_holes(grid, seed=0):
    holes = np.random.default_rng(seed).random(grid["values"].shape) < 0.03
    return grid | {"values": np.where(holes, np.nan, grid["values"])}


@pytest.mark.parametrize(
    ("scene", "azimuths", "reach"),
    [
        (town(37, 45), 24, {}),
        (town(45, 22, 1, spacing=[0.7, -2.1], origin=[500_000, 4_000_000]), 17, {}),
        (town(30, 41, 2, spacing=[-2.0, 1.0]), 16, {"max_distance": 14}),
        (with_holes(town(33, 33, 3)), 16, {}),
        (town(1, 300, 4), 8, {}),
        (town(200, 2, 5), 8, {}),
        (town(1, 1), 8, {}),
    ],
    ids=["square cells", "oblong north-up", "mirrored, short reach", "holes", "one row", "two columns", "one cell"],
)
def test_every_horizon_is_exact(geomd, scene, azimuths, reach):
    sites = horizons.cell_sites(scene)
    expected = np.where(np.isnan(sites[:, 2:]), np.nan, horizons.horizon(scene, sites, azimuths, **reach))
    for at in [{}, {"at": sites}, {"at": sites[:, :2].copy()}]:
        angles = geomd.sky_view(scene=scene, azimuths=azimuths, outputs="horizon", **reach, **at)["horizon"]
        np.testing.assert_allclose(angles.reshape(expected.shape), expected, atol=0.02)
    for weighting in ["cosine", "solid_angle"]:
        view = geomd.sky_view(scene=scene, azimuths=azimuths, weighting=weighting, **reach)["sky_view"]
        np.testing.assert_allclose(view.ravel(), horizons.sky_view(expected, weighting), atol=1e-4)


@pytest.mark.parametrize("slope", [0, -0.3])
def test_no_far_pole_is_skipped(geomd, slope):
    """Poles of one cell are taller the farther they stand, so a horizon may lie anywhere. On a peak, the lines fall."""
    rng, (y, x) = np.random.default_rng(0), np.ogrid[-30:870, -800:100]
    distance = np.hypot(x, y)
    poles = (rng.random(distance.shape) < 0.004) * distance * rng.uniform(0.1, 0.2, distance.shape)
    window = {"shape": [7, 11], "origin": [797, 27]}
    cells = np.arange(900 * 900).reshape(900, 900)[27:34, 797:808].ravel()

    scene = {"values": (slope * distance + poles).astype("f4")}
    sites = horizons.cell_sites(scene, cells)
    angles = geomd.sky_view(scene=scene, at=window, azimuths=40, outputs="horizon")["horizon"].reshape(-1, 40)
    np.testing.assert_allclose(angles, horizons.horizon(scene, sites, 40), atol=0.01)

    trees = {
        "scene": {"values": 0 * poles},
        "canopy": {"values": poles},
        "azimuths": 40,
        "trunk_share": 0.25 + slope / 2,
    }
    alone = geomd.sky_view(**trees, at=sites[:, :2].copy())["sky_view"]
    assert alone.max() < 0.999
    np.testing.assert_allclose(geomd.sky_view(**trees, at=window)["sky_view"].ravel(), alone, atol=1e-5)


def test_sites_between_above_and_beyond_the_cells(geomd):
    scene = with_holes(town(150, 170, spacing=[1.0, -1.5]))
    sites = np.random.default_rng(0).uniform([-100, -300, 3], [270, 80, 25], (400, 3))
    sites[:3] = [[1e5, -50, 0], [-1e30, 1e30, 0], [80, -1e9, 0]]
    sites = sites[~(sites[:, 2] < horizons.highest_around(scene, sites))]
    angles = geomd.sky_view(scene=scene, at=sites, azimuths=20, outputs="horizon")["horizon"]
    np.testing.assert_allclose(np.maximum(angles[:3], 0), 0, atol=0.05)
    np.testing.assert_allclose(angles[3:], horizons.horizon(scene, sites[3:], 20), atol=0.05)


def test_sites_without_heights_stand_on_the_surface(geomd):
    slope = raster(lambda x, y: 100 + 0.6 * x - 0.8 * y, (0, 40), (0, 30))
    view = geomd.sky_view(scene=slope, at=np.array([[10.3, 20.9], [-3, 5], [np.nan, 1]]))["sky_view"]
    np.testing.assert_allclose(view, [0.85355, np.nan, np.nan], atol=1e-4)

    coarse = geomd.sky_view(scene=slope, at={"spacing": 4}, orientation="surface")
    assert (coarse["shape"], coarse["origin"], coarse["spacing"]) == ([8, 10], [1.5, 1.5], [4, 4])
    np.testing.assert_allclose(coarse["sky_view"], 0.85355, atol=1e-3)


def test_another_raster_gives_the_heights_of_the_sites(geomd):
    scene = town(origin=[100, 200])
    window = {"values": np.full((9, 30), 12, "i2"), "origin": [150, 195]}  # reaches past two edges
    expected = horizons.sky_view(horizons.horizon(scene, horizons.cell_sites(window)))
    np.testing.assert_allclose(geomd.sky_view(scene=scene, at=window)["sky_view"].ravel(), expected, atol=1e-4)


def test_a_wall_as_a_mesh_or_as_an_upright_grid(geomd):
    corners = np.array([[0.0, 0, 1], [2, 0, 1], [0, 0, 3]])
    wall = geomd.sky_view(scene=plain(), at={"vertices": corners, "faces": [[0, 1, 2]]}, orientation="surface")
    np.testing.assert_allclose(wall["sky_view"], 0.5, atol=1e-3)

    scene, section = town(), {"shape": [3, 4], "origin": [30, 30, 6], "axes": [[1, 0, 0], [0, 0, -1], [0, 1, 0]]}
    expected = horizons.sky_view(horizons.horizon(scene, grid_centres(section | {"spacing": 1}).reshape(-1, 3)))
    np.testing.assert_allclose(geomd.sky_view(scene=scene, at=section)["sky_view"].ravel(), expected, atol=1e-4)


def test_an_undeclared_mark_for_nodata_costs_no_precision(geomd):
    heights = np.round(town()["values"]).astype("i4")
    marked = geomd.sky_view(scene={"values": np.pad(heights, 2, constant_values=-(2**31))})["sky_view"]
    np.testing.assert_allclose(marked[2:-2, 2:-2], geomd.sky_view(scene={"values": heights})["sky_view"], atol=1e-5)


def test_units_types_and_axes_change_nothing(geomd):
    heights = np.round(town()["values"])

    def angles(scene, **fields):
        return geomd.sky_view(scene=scene, azimuths=8, outputs="horizon", **fields)["horizon"]

    expected = angles({"values": heights})
    for scene, fields in [
        ({"values": (10 * heights).astype("i2")}, {"z_scale": 0.1}),
        ({"values": heights.astype("f8") / 1000 + 8000, "spacing": 0.001}, {}),
        ({"kind": "grid", "shape": list(heights.shape), "height": heights}, {}),
        ({"values": heights / 0.3048, "spacing": 1 / 0.3048, "origin": [1e6, 2e5], "crs": "EPSG:2263"}, {}),
    ]:
        np.testing.assert_allclose(angles(scene, **fields), expected, atol=1e-3)
    turned = angles({"values": heights, "axes": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]})
    np.testing.assert_allclose(turned, np.roll(expected, 2, -1), atol=1e-3)


@pytest.mark.parametrize(("latitude", "east", "north"), [(60, 55_800, 111_412), (-15, 107_550, 110_649)])
def test_cells_in_degrees_match_their_projected_twin(geomd, latitude, east, north):
    heights = 10 * town()["values"]
    degrees = {"values": heights, "origin": [10, latitude], "spacing": [2e-4, -2e-4], "crs": "EPSG:4326"}
    twin = {"values": heights, "spacing": [2e-4 * east, -2e-4 * north]}
    views = [geomd.sky_view(scene=scene, orientation="surface", lift=2)["sky_view"] for scene in (degrees, twin)]
    np.testing.assert_allclose(*views, atol=1e-3)


def test_cells_in_degrees_narrow_towards_the_pole(geomd):
    ramp = {"values": np.tile(2e4 * np.arange(3.0), (400, 1)), "origin": [0, 30], "spacing": 0.1, "crs": "EPSG:4326"}
    eastward = geomd.sky_view(scene=ramp, azimuths=4, outputs="horizon")["horizon"][:, 0, 1]
    width = 11_150 * np.cos(np.radians(30 + 0.1 * np.arange(400)))
    np.testing.assert_allclose(np.tan(np.radians(eastward)), 2e4 / width, rtol=0.01)


@pytest.mark.parametrize("nodata", ["-9999", "-3.4e38", "nan"])
def test_a_nodata_border_neither_shades_nor_dents(geomd, nodata):
    heights = town(20, 24)["values"].astype("f8")
    rows = [
        " ".join(nodata if np.isnan(z) else str(z) for z in row) for row in np.pad(heights, 3, constant_values=np.nan)
    ]
    header = f"ncols 30\nnrows 26\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value {nodata}\n"
    bordered = Upload("ground.asc", (header + "\n".join(rows)).encode())
    for orientation in ["horizontal", "surface"]:
        inner = geomd.sky_view(scene={"values": heights, "spacing": [1, -1]}, orientation=orientation)["sky_view"]
        view = geomd.sky_view(scene=bordered, orientation=orientation)["sky_view"]
        np.testing.assert_allclose(view, np.pad(inner, 3, constant_values=np.nan), atol=1e-5)


def test_a_header_that_claims_too_many_cells(geomd):
    huge = Upload("huge.asc", b"ncols 200000\nnrows 200000\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n")
    with refused("resource_exhausted"):
        geomd.sky_view(scene=huge)


def test_tiles_with_a_halo_have_no_seams(geomd):
    heights = town(90, 80)["values"]
    whole = geomd.sky_view(scene={"values": heights}, max_distance=15)["sky_view"]
    tile = geomd.sky_view(scene={"values": heights[22:77, 10:61].copy()}, max_distance=15)["sky_view"]
    np.testing.assert_allclose(tile[15:-15, 15:-15], whole[37:62, 25:46], atol=1e-5)


def test_patches_stop_at_the_first_crossing_below_the_ground(geomd):
    scene, rng = town(spacing=[1.0, -1.3]), np.random.default_rng(1)
    sites = horizons.cell_sites(scene, rng.choice(60 * 70, 200)) + np.array([0.3, 0.2, 1.5])
    sites = sites[sites[:, 2] >= horizons.highest_around(scene, sites)]
    directions = facing(rng.uniform(40, 100, 19), rng.uniform(0, 360, 19))
    patches = {"directions": directions, "radiation": rng.random(19)}
    answer = geomd.sky_view(scene=scene, at=sites, patches=patches, outputs="sky_view,visible,hit_distance,hit_index")
    expected = np.stack([horizons.first_hit(scene, sites, direction) for direction in directions], 1)
    clear = np.isnan(expected)
    np.testing.assert_allclose(answer["hit_distance"], expected, atol=1e-3)
    np.testing.assert_array_equal(answer["visible"], np.packbits(clear, 1, bitorder="little"))
    np.testing.assert_allclose(answer["sky_view"], clear @ patches["radiation"] / patches["radiation"].sum(), atol=1e-6)
    hits = (sites[:, None] + expected[..., None] * directions)[~clear]
    assert np.abs(horizons.cell_sites(scene, answer["hit_index"][~clear]) - hits)[:, :2].max() <= 0.651


def test_a_ray_straight_down_meets_the_cell_of_its_site(geomd):
    at = {"points": [[-10.0, -10, 3], [-8, -9, 3]], "normals": [[-1.0, 0, 0]] * 2}  # the lift takes one past the edge
    down = {"directions": [[0, 0, -1]], "radiation": [1]}
    assert geomd.sky_view(scene=plain(), at=at, lift=2, patches=down, outputs="hit_index")["hit_index"].tolist() == [
        [-1],
        [21],
    ]


@pytest.mark.parametrize("rays", [{}, {"patches": "reinhart"}])
def test_a_crown_overhead_leaves_the_sky_between_the_trunks(geomd, rays):
    grove = raster(lambda x, y: 40 * (np.hypot(x, y) <= 20), (-30, 30), (-30, 30))

    def view(**fields):
        return geomd.sky_view(scene=plain(30), canopy=grove, at=np.zeros((1, 2)), **fields, **rays)["sky_view"][0]

    for share, transmissivity in [(0.25, 0.03), (0.5, 0.4), (0, 0.1), (1, 0), (0.25, 1)]:
        beneath = 1 if share == 1 else (40 * share) ** 2 / ((40 * share) ** 2 + 20**2)
        expected = pytest.approx(beneath + transmissivity * (1 - beneath), abs=0.04 if rays else 0.01)
        assert view(trunk_share=share, transmissivity=transmissivity) == expected
    assert view(lift=41) == pytest.approx(1, abs=1e-5)


def test_a_ray_is_dimmed_once_and_gaps_between_crowns_stay_open(geomd):
    scene, trees = town(), np.maximum(town(seed=7)["values"] - 4, 0)
    sites = horizons.cell_sites(scene, np.flatnonzero(trees == 0)[::170])
    optics = {"trunk_share": 0.6, "transmissivity": 0.3}
    view = geomd.sky_view(scene=scene, canopy={"values": trees}, canopy_base=scene, at=sites, azimuths=7, **optics)[
        "sky_view"
    ]
    expected = [horizons.view_through_trees(scene, trees, site, 7, **optics) for site in sites]
    np.testing.assert_allclose(view, expected, atol=1e-3)


@pytest.mark.parametrize("fields", [{}, {"max_distance": 9}, {"orientation": "surface", "trunk_share": 0.7}])
def test_cells_see_the_same_crowns_together_as_alone(geomd, fields):
    scene = with_holes(town(29, 300, spacing=[1.0, -1.3]))
    canopy = scene | {"values": np.maximum(town(29, 300, 7)["values"] - 3, 0)}
    fields = fields | {"scene": scene, "canopy": canopy, "azimuths": 11}
    alone = geomd.sky_view(**fields, at=horizons.cell_sites(scene)[:, :2].copy())["sky_view"]
    np.testing.assert_allclose(geomd.sky_view(**fields)["sky_view"].ravel(), alone, atol=2e-4)


@pytest.mark.parametrize("turns", range(4))
def test_a_crown_over_a_roof_stands_on_the_ground(geomd, turns):
    """The second tree is wholly on the roof."""
    house, trees = np.zeros((2, 30, 30))
    house[:20], house[20], trees[17:26, 5:14], trees[3:7, 20:24] = 10, 4, 8, 5
    bases = np.where(trees == 8, 0, house)
    scene, canopy, bases = ({"values": np.rot90(layer, turns).copy()} for layer in (house, trees, bases))
    view = np.rot90(geomd.sky_view(scene=scene, canopy=canopy)["sky_view"], -turns)
    assert view[18, 9] > 0.99 and view[5, 22] < 0.4 and view[23, 9] < 0.3
    np.testing.assert_array_equal(
        np.rot90(view, turns), geomd.sky_view(scene=scene, canopy=canopy, canopy_base=bases)["sky_view"]
    )


def test_a_forest_on_a_steep_slope_stands_on_it(geomd):
    hill, trees = raster(lambda x, y: 1.2 * x, (0, 30), (0, 9)), raster(lambda x, y: 9, (0, 30), (0, 9))
    views = [geomd.sky_view(scene=hill, canopy=trees, **base)["sky_view"] for base in ({}, {"canopy_base": hill})]
    np.testing.assert_array_equal(*views)


def test_sites_just_below_the_surface_come_out(geomd):
    block = raster(lambda x, y: 100 + 20 * (y > 0), (-20, 20), (-20, 20))
    lidar = geomd.sky_view(scene=block, at=np.array([[0.3, 9.3, 119.8], [0.3, 9.3, 119], [0.3, -9, 1.5]]))
    np.testing.assert_allclose(lidar["sky_view"], [1, np.nan, np.nan], atol=1e-4)
    assert lidar.summary["buried"] == 2
    windows = {"points": [[0.3, y, z] for y in (0.4, 0.9, 1.4) for z in (101, 110, 119)], "normals": [[0.0, -1, 0]] * 9}
    np.testing.assert_allclose(geomd.sky_view(scene=block, at=windows)["sky_view"], 0.5, atol=0.01)
    with refused(field="at", saying="`lift`"):
        geomd.sky_view(scene=block, at=np.array([[0, -9, 1.5]]))


def test_opaque_trees_without_trunks_are_buildings(geomd):
    ground, trees = town()["values"], np.maximum(town(seed=7)["values"] - 4, 0)
    canopy = {"values": np.where(trees > 0, trees, np.nan)}
    view = geomd.sky_view(
        scene={"values": ground}, canopy=canopy, canopy_base={"values": ground}, trunk_share=0, transmissivity=0
    )["sky_view"]
    solid = geomd.sky_view(scene={"values": ground + trees})["sky_view"]
    np.testing.assert_allclose(view[trees == 0], solid[trees == 0], atol=2e-3)


def test_a_scene_larger_than_the_device_budget(geomd, tight):
    scene, rng = with_holes(town(1100, 900)), np.random.default_rng(0)
    canopy = {"values": np.maximum(town(1100, 900, 1)["values"] - 4, 0)}
    sites = rng.uniform(-5, [905, 1105], (3000, 2))
    patches = {"directions": facing(np.linspace(0, 95, 11), 70 * np.arange(11)), "radiation": np.ones(11)}
    calls = [
        {"at": {"shape": [1100, 24], "origin": [400, 0]}, "azimuths": 5, "orientation": "surface"},
        {"azimuths": 3, "max_distance": 12},
        {"at": {"shape": [1100, 3], "origin": [400, 0]}, "azimuths": 5, "canopy": canopy},
        {"at": sites, "azimuths": 20, "outputs": "horizon"},
        {"at": sites, "azimuths": 6, "canopy": canopy},
        {"at": sites[:300], "patches": patches, "outputs": "hit_distance,hit_index"},
    ]
    for fields in calls:
        whole, in_strips = geomd.sky_view(scene=scene, **fields), tight.sky_view(scene=scene, **fields)
        assert in_strips.usage["peak_device_bytes"] <= 8 << 20 < whole.usage["peak_device_bytes"]
        for name in fields.get("outputs", "sky_view").split(","):
            np.testing.assert_allclose(in_strips[name], whole[name], atol=5e-4 if "canopy" in fields else 1e-4)


def test_the_estimate_covers_the_run(geomd):
    scene = town(120, 130)
    for fields in [{"outputs": "sky_view,horizon"}, {"canopy": scene, "azimuths": 4}]:
        estimate = geomd.sky_view(scene=scene, estimate=True, **fields).summary
        answer = geomd.sky_view(scene=scene, **fields)
        assert answer.usage["peak_device_bytes"] <= estimate["full_device_bytes"]
        with Daemon("--device-memory", str(max(2 * estimate["min_device_bytes"], 1 << 20))) as small:
            np.testing.assert_allclose(small.sky_view(scene=scene, **fields)["sky_view"], answer["sky_view"], atol=2e-3)


def test_parts_add_up_to_the_whole(geomd):
    scene = town()
    *parts, last = geomd.parts("sky_view", scene=scene, parts={"size": 13})
    joined = np.vstack([part["result"]["sky_view"] for part in parts])
    np.testing.assert_allclose(joined, geomd.sky_view(scene=scene)["sky_view"], atol=1e-6)
    assert last["summary"]["sky_view"]["count"] == joined.size


@pytest.mark.parametrize("ground", ["town", "hills"])
def test_large_rasters_are_exact_too(geomd, ground):
    scene = {"values": town(1400, 1500)["values"] if ground == "town" else hills(1400, 1500), "spacing": [1.0, -1.2]}
    cells = np.random.default_rng(0).choice(1400 * 1500, 200)
    expected = horizons.sky_view(horizons.horizon(scene, horizons.cell_sites(scene, cells), 32))
    mask = np.isin(np.arange(1400 * 1500), cells)
    errors = np.abs(geomd.sky_view(scene=scene, azimuths=32, mask=mask)["sky_view"].ravel()[cells] - expected)
    assert errors.max() < 1e-4


def test_athens(geomd):
    path = public_file("terrain/athens_dsm.tif")
    scene, view = geomd.get(object=path).result, geomd.sky_view(scene=path)["sky_view"]
    assert np.abs(view - geomd.get(object=public_file("terrain/athens_svf_umep.tif"))["values"]).mean() <= 0.015

    cells = np.random.default_rng(0).choice(view.size, 200, replace=False)
    sites = horizons.cell_sites(scene, cells)
    errors = np.abs(view.ravel()[cells] - horizons.sky_view(horizons.horizon(scene, sites, 360)))
    assert errors.mean() <= 0.004
    assert np.percentile(errors, 99) <= 0.02
    assert np.abs(view.ravel()[cells] - geomd.sky_view(scene=as_mesh(scene), at=sites)["sky_view"]).mean() <= 0.01


def test_lakes(geomd):
    view = geomd.sky_view(scene=public_file("terrain/lakes_dem.tif"), orientation="surface")["sky_view"]
    assert np.abs(view - geomd.get(object=public_file("terrain/lakes_svf_qgis.tif"))["values"]).mean() <= 0.005


def test_gothenburg_trees_only_take_sky_away(geomd):
    scene, canopy = public_file("terrain/gothenburg_dsm.tif"), public_file("terrain/gothenburg_cdsm.asc")
    bare = geomd.sky_view(scene=scene, azimuths=16)["sky_view"]
    green = geomd.sky_view(scene=scene, canopy=canopy, azimuths=16)["sky_view"]
    assert (green <= bare + 1e-6).all()
    assert (green >= 0.03 * bare - 1e-6).all()
    assert np.median(green[geomd.get(object=canopy)["values"] > 5]) < 0.25


@pytest.mark.parametrize("name", ["luxembourg_degrees.tif", "bilbao_dem_int16.tif", "vinschgau_nodata.tif"])
def test_gdal_finds_the_result_where_the_scene_was(geomd, name):
    rasterio = pytest.importorskip("rasterio")
    path = public_file(f"terrain/{name}")
    content = geomd.sky_view(scene=path, azimuths=4, format="tif").content
    with rasterio.open(path) as scene, rasterio.MemoryFile(content) as file, file.open() as result:
        assert result.crs == scene.crs
        assert result.transform.almost_equals(scene.transform, 1e-9)
        np.testing.assert_array_equal(result.read_masks(1), scene.read_masks(1))


def test_rounding_errors_in_a_canopy_are_no_trees(geomd):
    canopy = np.full((9, 9), 1e-9, "f4")
    assert geomd.sky_view(scene={"values": np.zeros((9, 9))}, canopy={"values": canopy})["sky_view"] == pytest.approx(1)
