"""Light from the surroundings, against Radiance and closed forms; and a mesh on a terrain."""

import numpy as np
import pytest
from oracles import horizons, radiance
from support.client import refused
from support.scenes import as_mesh, either_kind, facing, hills, observers, plain, raster, town, weather
from support.shapes import cube

# x and y from and to, and the height: a yard, a narrow alley, a tower and a low shed.
BLOCKS = [(-20, 4, 6, 16, 14), (-20, -12, -14, 6, 18), (-4, 4, -14, 6, 9), (-12, -4, -14, -8, 12), (7, 15, -14, 4, 32)]
BLOCKS += [(-10, 12, -28, -22, 4)]

# x, y, z, tilt and azimuth; and the year of weather() at each latitude by Radiance. GEOMD_TEST_LARGE=1 asks it again.
LATITUDES = [48.0, -24.0]
SITES = np.array(
    [
        [-8, -1, 0.05, 0, 0, 154, 202],
        [5.5, -5, 0.05, 0, 0, 145, 148],
        [0, -18, 0.05, 0, 0, 677, 429],
        [10, 12, 0.05, 0, 0, 493, 843],
        [0, -4, 9.05, 0, 0, 614, 695],
        [-8, 5.5, 2, 90, 180, 160, 47],
        [-8, 5.5, 12, 90, 180, 474, 149],
        [-8, -7.5, 6, 90, 0, 65, 259],
        [-11.5, 0, 10, 90, 90, 269, 325],
        [6.5, -5, 4, 90, 270, 63, 67],
        [6.5, -5, 12, 90, 270, 470, 433],
        [11, -14.5, 3, 90, 180, 803, 235],
        [11, 4.5, 20, 90, 0, 289, 806],
        [0, -25, 5, 35, 170, 1168, 627],
        [0, -18, 3, 180, 0, 115, 78],
    ]
)
AT = {"points": SITES[:, :3].copy(), "normals": facing(SITES[:, 3], SITES[:, 4])}


def boxes(bounds):
    unit = cube()["vertices"] > cube()["vertices"].mean(0)
    vertices = [np.where(unit, [x1, y1, z], [x0, y0, 0.0]) for x0, x1, y0, y1, z in bounds]
    return {"vertices": np.vstack(vertices), "faces": np.vstack([cube()["faces"] + 8 * i for i in range(len(bounds))])}


def quarter():
    return boxes([*BLOCKS, (-300, 300, -300, 300, -1)])


def quarter_raster():
    def height(x, y):
        return np.max([z * (x0 < x) * (x < x1) * (y0 < y) * (y < y1) for x0, x1, y0, y1, z in BLOCKS], 0)

    return raster(height, (-39.875, 40), (-39.875, 40), (0.25, 0.25))


@pytest.mark.parametrize(("scene", "slack", "share"), [(quarter, 10, 0.05), (quarter_raster, 25, 0.1)])
def test_the_worst_site_of_a_quarter_is_close_to_radiance(geomd, scene, slack, share):
    for latitude, expected in zip(LATITUDES, SITES[:, 5:].T, strict=True):
        found = geomd.sunlight(scene=scene(), at=AT, weather=weather() | {"latitude": latitude}, outputs="irradiation")
        np.testing.assert_allclose(found["irradiation"], expected, atol=slack, rtol=share)


@pytest.mark.large
def test_those_are_radiances_values():
    pytest.importorskip("pyradiance")
    skies = np.transpose([radiance.sky(weather() | {"latitude": latitude}) for latitude in LATITUDES])
    np.testing.assert_allclose(radiance.coefficients(quarter(), **AT) @ skies, SITES[:, 5:], atol=3, rtol=0.03)


def test_diffuse_light_is_the_part_in_view_of_radiances_sky(geomd):
    """Level sites beside a long wall, which hides the sun and its aureole from some, in single hours of all kinds."""
    pytest.importorskip("pyradiance")
    scene = raster(lambda x, y: 10 * (y == 0), (-900, 900), (-1, 1), (100.0, 1.0))
    across = np.array([-12, -4, 4, 12.0])
    directions, solid_angles = radiance.patches()
    hidden = -directions[:, 1] * np.sign(across[:, None]) * 10 > directions[:, 2] * np.abs(across[:, None])
    for hour, direct, diffuse in [(4044, 0, 90), (4041, 150, 330), (6205, 450, 200), (2292, 880, 90), (8412, 650, 70)]:
        one = weather() | {
            "time": weather()["time"][[hour]],
            "direct_normal": [direct],
            "diffuse_horizontal": [diffuse],
        }
        expected = ~hidden * directions[:, 2] * solid_angles @ radiance.sky(one, flags=["-s"])[1:]
        for kind in (dict, as_mesh):
            at = np.c_[0 * across, across, 0 * across]
            found = geomd.sunlight(scene=kind(scene), at=at, weather=one, outputs="diffuse")["diffuse"]
            np.testing.assert_allclose(found, expected, atol=0.025 * diffuse / 1000)


def test_a_street_as_a_raster_has_its_walls_at_their_first_cells(geomd):
    """A cell that a wall runs through has the roof's height, as in a raster of the highest points."""
    at = {"points": [[0, 0, 0.01], [0, -2, 0.01], [0, 3, 0.01]], "normals": facing([0] * 3, 0)}
    fields = {"at": at, "weather": weather() | {"latitude": 38.0}, "outputs": "irradiation"}
    street = boxes([(-60, 60, -15, -5, 20), (-60, 60, 5, 15, 20), (-99, 99, -99, 99, -1)])
    cells = raster(lambda x, y: 20 * (abs(y) + 0.5 > 5), (-60, 60), (-15, 15))
    expected = geomd.sunlight(scene=street, **fields)["irradiation"]
    np.testing.assert_allclose(geomd.sunlight(scene=cells, **fields)["irradiation"], expected, atol=10, rtol=0.05)


def test_no_light_gets_into_a_closed_box_on_open_ground(geomd):
    rng = np.random.default_rng(0)
    at = {"points": rng.uniform(0.01, 9.99, (40, 3)), "normals": rng.normal(size=(40, 3))}
    scene = boxes([(0, 10, 0, 10, 10), (-900, 900, -900, 900, -1)])
    assert (
        geomd.sunlight(scene=scene, at=at, weather=weather(), albedo=0.9, outputs="irradiation")["irradiation"].max()
        == 0
    )


@pytest.mark.parametrize("albedo", [0.2, 0.6])
@pytest.mark.parametrize("kind", [dict, as_mesh], ids=["raster", "mesh"])
def test_a_spherical_bowl_under_an_even_sky(geomd, kind, albedo):
    """Every point of a sphere sees the same share of any part of it, so all bounces have a closed form."""
    bowl = raster(lambda x, y: -np.sqrt(np.maximum(400 - x**2 - y**2, 49)), (-20, 20), (-20, 20), (0.5, 0.5))
    dull = weather() | {"direct_normal": np.zeros(8760), "diffuse_horizontal": np.full(8760, 1000.0)}
    inward = facing([0, 20, 35, 50], [0, 30, 140, 250])
    fields = {
        "at": {"points": -19.95 * inward, "normals": inward},
        "start": "2023-01-01T00:00",
        "end": "2023-01-01T01:00",
    }
    answer = geomd.sunlight(scene=kind(bowl), weather=dull, albedo=albedo, outputs="diffuse,reflected", **fields)
    walls = 13 / 40
    np.testing.assert_allclose(answer["diffuse"], 1 - walls, atol=0.01)
    np.testing.assert_allclose(
        answer["reflected"], (1 - walls) * albedo * walls / (1 - albedo * walls), atol=0.07 * albedo
    )


@either_kind
def test_past_the_scene_the_ground_is_open_and_lit(geomd, shape):
    at = {"points": [[0.0, 0, 900]] * 3, "normals": facing([0, 90, 180], 45)}
    answer = geomd.sunlight(scene=shape(plain(1)), at=at, weather=weather(), outputs="irradiation,reflected")
    np.testing.assert_allclose(answer["reflected"], 0.2 * answer["irradiation"][0] * np.array([0, 0.5, 1]), rtol=0.01)


def test_the_ground_under_a_forest_is_dark(geomd):
    fields = {"scene": plain(60), "at": observers(facing([180], 0)), "weather": weather(), "outputs": "reflected"}
    forest = raster(lambda x, y: 30, (-60, 60), (-60, 60))
    bare, shaded = geomd.sunlight(**fields), geomd.sunlight(**fields, canopy=forest, transmissivity=0.2)
    assert shaded["reflected"] == pytest.approx(0.2 * bare["reflected"], rel=0.15)


def test_the_same_paths_in_strips_and_in_tiles(geomd, tight):
    scene = town(1500, 900)
    canopy = {"values": np.maximum(town(1500, 900, 1)["values"] - 6, 0)}
    fields = {
        "weather": weather(),
        "start": "2023-05-01",
        "end": "2023-05-02",
        "outputs": "reflected",
        "max_distance": 20,
    }
    at = {"shape": [6, 8], "origin": [400, 700]}
    whole = geomd.sunlight(scene=scene, canopy=canopy, at=at, **fields)["reflected"]
    np.testing.assert_allclose(
        tight.sunlight(scene=scene, canopy=canopy, at=at, **fields)["reflected"], whole, atol=1e-5
    )
    tile = [{"values": layer["values"][640:770, 340:470].copy(), "origin": [340, 640]} for layer in (scene, canopy)]
    np.testing.assert_allclose(
        geomd.sunlight(scene=tile[0], canopy=tile[1], at=at, **fields)["reflected"], whole, atol=0.01
    )
    assert whole.mean() > 0.02


def test_a_mesh_on_a_terrain_is_as_both_in_one_mesh(geomd):
    ground = {
        "values": 0.5 * hills(60, 60) - 0.5 * hills(60, 60)[30, 30],
        "spacing": [4.0, 4.0],
        "origin": [-120, -120],
    }
    ground["values"][:10] += 40
    house, land = boxes([(-5, 5, -5, 5, 14)]), as_mesh(ground)
    both = {
        "vertices": np.vstack([house["vertices"], land["vertices"]]),
        "faces": np.vstack([house["faces"], land["faces"] + 8]),
    }
    at = {
        "points": [[0, -5.1, 4], [5.1, 0, 8], [0, 9, 3], [0, 0, 14.1]],
        "normals": facing([90, 90, 0, 20], [180, 90, 0, 180]),
    }
    fields = {"at": at, "weather": weather(), "outputs": ["sun_hours", "direct", "diffuse", "reflected"]}
    apart, joined = geomd.sunlight(scene=house, terrain=ground, **fields), geomd.sunlight(scene=both, **fields)
    for name in fields["outputs"]:
        np.testing.assert_allclose(apart[name], joined[name], rtol=0.01, atol=2)
    assert apart["sun_hours"][0] < 0.9 * geomd.sunlight(scene=house, **fields)["sun_hours"][0]


def test_a_house_in_feet_on_a_terrain_in_metres(geomd):
    """Sites that name no crs are in the house's, and so are lengths and areas."""
    corner = np.array([984250, 194305, 0])
    house = boxes([(0, 30, 0, 30, 30)])
    house |= {"vertices": house["vertices"] + corner, "crs": "EPSG:2263"}
    ground = {"values": np.zeros((9, 9)), "spacing": 20, "origin": [584400, 4505860], "crs": "EPSG:32618"}
    at = corner + np.array([[15.0, -5, 3], [15, 15, 31]])
    alone = geomd.sky_view(scene=house, at=at)["sky_view"]
    np.testing.assert_allclose(geomd.sky_view(scene=house, terrain=ground, at=at)["sky_view"], alone, atol=0.005)
    samples = geomd.sky_view(scene=house, terrain=ground, at={"spacing": 6}, keep=True)["handle"]
    areas = geomd.get(object=samples)["area"]
    assert (areas.sum(), areas.mean()) == pytest.approx([6 * 900, 36], rel=0.05)


def test_the_canopy_of_a_terrain_dims_a_mesh(geomd):
    ground, far_shed = town(40, 40), boxes([(90, 91, 90, 91, 1)])
    fields = {"canopy": {"values": np.maximum(town(40, 40, 7)["values"] - 3, 0)}, "patches": "tregenza"}
    fields["at"] = horizons.cell_sites(ground)[::97] + [0, 0, 0.5]
    expected = geomd.sky_view(scene=ground, **fields)["sky_view"]
    np.testing.assert_allclose(
        geomd.sky_view(scene=far_shed, terrain=ground, **fields)["sky_view"], expected, atol=1e-4
    )
    with refused(field="canopy", saying="`terrain`"):
        geomd.sky_view(scene=far_shed, **fields)
