import numpy as np
import pytest
from oracles import grids
from oracles.grids import BORDERS, DTYPES, assert_close, assert_figures, centres, moved, noise
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.client import Upload, refused
from support.programs import Oracle

sitk = Oracle("SimpleITK")

TOLERANCE = {0: 0, 1: 1e-5, 3: 1e-4}


def turn_about(centre, rotation_vector):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_vector).as_matrix()
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre
    return matrix


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("seed", range(20))
def test_any_grid_at_cells_and_at_points(geomd, seed, order):
    rng = np.random.default_rng(seed)
    rank, border = 2 + seed % 2, BORDERS[seed % 5]
    grid = {
        "values": noise(
            rng, rng.choice([2, 5, 17, 30] + [1] * (border != "constant"), rank), rng.choice(DTYPES[:7] + ["f4"] * 7)
        ),
        "origin": list(rng.uniform(-5e6, 5e6, rank)),
        "spacing": list(rng.uniform(0.5, 2, rank) * rng.choice([-1, 1], rank)),
    }
    middle = centres(grid).reshape(-1, 3).mean(0)
    at = {"shape": [9, 21, 35][-rank:], "origin": list(middle[:rank] - 20.013), "spacing": [1.1, 1.9, 4.3][:rank]}
    transform = turn_about(middle, rng.normal(size=3) * [rank == 3, rank == 3, 1])
    options = {"order": order, "border": border, "border_value": 1, "transform": transform}
    expected = grids.resample(grid, moved(centres(at), transform), order, border, 1)
    tolerance = TOLERANCE[order] * max(np.abs(grid["values"].astype("f8")).max(), 1)

    answer = geomd.resample(grid=grid, at=at, **options)
    assert answer["values"].dtype == ("f4" if order else grid["values"].dtype)
    assert_close(answer["values"].astype("f8"), expected, tolerance)
    assert (answer["origin"], answer["spacing"]) == (at["origin"], at["spacing"])
    at_points = geomd.resample(grid=grid, at=centres(at).reshape(-1, 3)[:, :rank], **options)
    assert_close(at_points["values"].astype("f8"), expected.ravel(), tolerance)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("scale", [0.4, 1, 3])
def test_a_turned_volume_of_many_tiles(geomd, order, border, scale):
    grid = {"values": noise(np.random.default_rng(1), (40, 45, 70))}
    transform = turn_about(np.array([35.1, 22.2, 20.3]), [0.3, 0.2, 0.4]) @ np.diag([scale, scale, scale, 1])
    at = {"shape": [21, 35, 50]}
    answer = geomd.resample(grid=grid, at=at, transform=transform, order=order, border=border)
    assert_close(answer["values"], grids.resample(grid, moved(centres(at), transform), order, border), 2e-5)
    assert_figures(answer.summary["values"], answer["values"])


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("border", BORDERS)
def test_the_grids_own_cells_give_the_input(geomd, order, border):
    chequer = (np.indices((25, 26, 27)).sum(0) % 2).astype("f4")
    for values in chequer, noise(np.random.default_rng(2), (3, 4100)):
        grid = {
            "values": values,
            "origin": [500000.1, 5000000.2, 7][: values.ndim],
            "spacing": [0.3, -0.3, 0.7][: values.ndim],
        }
        assert_close(geomd.resample(grid=grid, order=order, border=border)["values"], values, 1e-5 * np.ptp(values))


def test_a_constant_border_has_no_answer_past_the_outermost_centres(geomd):
    points = [[-1e-7, 0], [-1e-5, 0], [2 + 1e-7, 1], [2, 1 + 1e-5], [None, 0], [1e300, 0]]
    values = np.array([[1, 2, 3], [4, 5, 6]])
    for order in 0, 1, 3:
        found = geomd.resample(grid=values.astype("f4"), at=points, order=order, border="constant")["values"]
        assert_close(found, np.array([1, np.nan, 6, np.nan, np.nan, np.nan]), 1e-5)
    nearest = geomd.resample(grid=values.astype("u1"), at=points, order=0, border="constant")
    assert nearest["values"].tolist() == [1, 0, 6, 0, 0, 0]


@pytest.mark.parametrize("order", [1, 3])
def test_a_nan_spoils_only_its_support(geomd, order):
    values = np.cumsum(noise(np.random.default_rng(3), (30, 31, 32)), 2) + 100
    values[10:14, 12:15, :] = values[0, 0, 0] = np.nan
    gaps = np.isnan(values)
    at = {"shape": [29, 30, 31], "origin": [0.3, 0.4, 0.6]}
    found = geomd.resample(grid=values, at=at, order=order)["values"]
    support = ndimage.maximum_filter(gaps, order + 1, mode="mirror", origin=-1)[:-1, :-1, :-1]
    assert np.array_equal(np.isnan(found), support)
    own = geomd.resample(grid=values, order=order)["values"]
    spoilt = ndimage.maximum_filter(gaps, order)
    assert_close(own, np.where(spoilt, np.nan, values), 1e-3)


def test_a_gap_is_prefiltered_as_its_nearest_value(geomd):
    values = 1000 + 50 * noise(np.random.default_rng(4), (40, 50))
    filled = np.pad(values[5:, :-20], [(5, 0), (0, 20)], "edge")
    values[:5] = values[:, -20:] = np.nan
    at = {"shape": [39, 49], "origin": [0.5, 0.5]}
    found = geomd.resample(grid=values, at=at, order=3)["values"]
    assert_close(found[6:, :28], grids.resample({"values": filled}, centres(at), 3)[6:, :28], 1e-2)


def test_a_spacing_keeps_the_axes_and_the_extent(geomd):
    axes = Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix().tolist()
    grid = {
        "values": noise(np.random.default_rng(5), (5, 7, 9)),
        "origin": [1, 2, 3],
        "spacing": [1, -1, 3],
        "axes": axes,
    }
    answer = geomd.resample(grid=grid, at={"spacing": 0.5})
    assert [answer[name] for name in ("shape", "origin", "spacing")] == [[25, 13, 17], [1, 2, 3], [0.5, -0.5, 0.5]]
    assert np.allclose(answer["axes"], axes)
    assert_close(answer["values"][::6, ::2, ::2], grid["values"], 1e-5)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_channels(geomd, order):
    image = noise(np.random.default_rng(6), (20, 30, 3), "u1")
    at = {"shape": [25, 40], "spacing": [0.71, 0.73]}
    expected = np.stack([grids.resample({"values": image[..., c]}, centres(at), order) for c in range(3)], -1)
    for sites, shape in (at, expected.shape), (centres(at).reshape(-1, 3), (-1, 3)):
        found = geomd.resample(grid={"shape": [20, 30], "values": image}, at=sites, order=order)["values"]
        assert_close(found.astype("f8"), expected.reshape(shape), 255 * TOLERANCE[order])


def test_a_2d_grid_is_a_plane_through_a_volume_or_a_surface_in_it(geomd):
    volume = np.indices((6, 5, 4))[0].astype("f4")
    lift = np.eye(4)
    lift[2, 3] = 2.5
    assert_close(
        geomd.resample(grid=volume, at={"shape": [5, 4]}, transform=lift)["values"], np.full((5, 4), 2.5), 1e-6
    )
    heights = np.random.default_rng(7).uniform(0, 5, (5, 4))
    assert_close(geomd.resample(grid=volume, at={"values": heights})["values"], heights, 1e-5)


def test_ras_and_lps_are_converted(geomd):
    values = noise(np.random.default_rng(8), (4, 5, 6))
    lps = {"values": values, "origin": [10, 20, 30], "spacing": [1, 2, 3], "space": "LPS"}
    ras = {"shape": [4, 5, 6], "origin": [-10, -20, 30], "spacing": [-1, -2, 3], "space": "RAS"}
    answer = geomd.resample(grid=lps, at=ras)
    assert answer["space"] == "RAS"
    assert_close(answer["values"], values, 1e-6)


def test_one_volume_as_nrrd_and_as_nifti(geomd):
    axes = Rotation.from_rotvec([0, 0, np.pi / 2]).as_matrix().round().tolist()
    values = noise(np.random.default_rng(9), (4, 5, 6))
    grid = {"values": values, "origin": [10, 20, 30], "spacing": [0.5, 2, 3], "axes": axes, "space": "LPS"}
    nrrd, nifti = (Upload(f"a.{name}", geomd.get(object=grid, format=name).content) for name in ("nrrd", "nii"))
    assert_close(geomd.resample(grid=nrrd, at=nifti)["values"], values, 1e-5)
    assert_close(geomd.resample(grid=nifti, at=nrrd)["values"], values, 1e-5)


def test_no_sites_is_an_empty_result(geomd):
    assert geomd.resample(grid=np.ones((4, 4)), at=np.zeros((0, 2)), order=3)["values"].shape == (0,)
    assert geomd.resample(grid=np.ones((4, 4)), at={"shape": [0, 3]}, order=3)["values"].shape == (0, 3)


def test_bad_requests_are_refused_by_name(geomd):
    volume = np.ones((4, 4, 4), "u1")
    with refused(field="order", saying="cubic"):
        geomd.resample(grid=volume, order=2)
    with refused(field="border_value", saying="u8"):
        geomd.resample(grid=volume, order=0, border_value=-1)
    with refused(field="at"):
        geomd.resample(grid=volume, at=[[1, 2]])
    with refused("resource_exhausted", saying="coarser"):
        geomd.resample(grid=volume, at={"spacing": 1e-9})
    with refused("resource_exhausted"):
        geomd.resample(grid=volume, at={"shape": [10000, 10000, 10000]})


@pytest.mark.parametrize("border", ["mirror", "reflect", "wrap"])
@pytest.mark.parametrize("order", [0, 1, 3])
def test_ties_between_cells_fall_as_in_scipy(geomd, border, order):
    for size in 2, 3, 5:
        grid = {"values": np.random.default_rng(size).random((size, size), "f4")}
        points = np.stack(np.meshgrid(*[np.arange(-9.5, 12)] * 2, [0]), -1).reshape(-1, 3)
        found = geomd.resample(grid=grid, at={"points": points}, order=order, border=border)["values"]
        np.testing.assert_allclose(found, grids.resample(grid, points, order, border), atol=1e-5)


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("shape", [(9, 11), (20, 24, 28)])
def test_the_outermost_cells_answer_up_to_their_edge_as_in_itk(geomd, order, shape):
    rank, values = len(shape), np.random.default_rng(order).random(shape, "f4")
    at = {"shape": [2 * size + 3 for size in shape], "origin": [-1.07] * rank, "spacing": [0.53] * rank}
    interpolator = {0: sitk.sitkNearestNeighbor, 1: sitk.sitkLinear, 3: sitk.sitkBSpline}[order]
    expected = sitk.Resample(
        sitk.GetImageFromArray(values),
        at["shape"][::-1],
        interpolator=interpolator,
        outputOrigin=at["origin"],
        outputSpacing=at["spacing"],
        outputDirection=np.eye(rank).ravel(),
        defaultPixelValue=np.nan,
    )
    expected = sitk.GetArrayFromImage(expected)
    assert_close(geomd.resample(grid={"values": values}, at=at, order=order)["values"], expected, 1e-4)
    points = -1.07 + 0.53 * np.indices(at["shape"]).reshape(rank, -1).T[::7, ::-1]
    found = geomd.resample(grid={"values": values}, at={"points": points}, order=order)["values"]
    assert_close(found, expected.ravel()[::7], 1e-4)


def test_a_fine_grid_on_a_coarse_one_of_the_same_extent_is_full(geomd):
    coarse = {"values": np.ones((3, 4)), "origin": [5, 25], "spacing": [10, -10]}
    fine = {"shape": [30, 40], "origin": [0.5, 29.5], "spacing": [1, -1]}
    np.testing.assert_allclose(geomd.resample(grid=coarse, at=fine)["values"], 1, atol=1e-6)
