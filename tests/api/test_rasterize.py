import numpy as np
import pytest
from scipy import ndimage
from support.client import refused


def survey(count, size=(40, 30), dtype="f8", corner=(500_000.3, 5_000_000.7)):
    rng = np.random.default_rng(count)
    points = rng.uniform([0, 0, -20], [*size, 80], (count, 3)) + [*corner, 0]
    return {"points": points.astype(dtype), "classification": rng.integers(1, 7, count).astype("u1")}


def binned(points, grid, reduce):
    """As GDAL places a point, from the grid's own georeferencing."""
    columns, rows = np.floor((points[:, :2] - grid["origin"][:2]) / grid["spacing"][:2] + 0.5).astype(int).T
    assert min(rows.min(), columns.min()) >= 0
    values, heights = np.full(grid["shape"], np.nan), points[:, 2].astype("f8")
    if reduce != "mean":
        (np.fmax if reduce == "max" else np.fmin).at(values, (rows, columns), heights)
        return values
    cells = np.ravel_multi_index((rows, columns), values.shape)
    counts = np.bincount(cells, minlength=values.size)
    return (np.bincount(cells, heights, values.size) / np.where(counts, counts, np.nan)).reshape(values.shape)


@pytest.mark.parametrize("reduce", ["max", "min", "mean"])
@pytest.mark.parametrize(("dtype", "corner"), [("f8", (500_000.3, 5_000_000.7)), ("f4", (-20.1, -7.3))])
def test_matches_numpy(geomd, reduce, dtype, corner):
    cloud = survey(5000, dtype=dtype, corner=corner)
    grid = geomd.rasterize(cloud=cloud, spacing=0.7, reduce=reduce).result
    assert grid["spacing"] == [0.7, -0.7] and grid["values"].dtype == dtype
    expected = binned(cloud["points"], grid, reduce)
    np.testing.assert_allclose(grid["values"], expected, atol=1e-12, rtol=2**-24 if dtype == "f4" else 0)
    filled = ~np.isnan(expected)
    assert filled[0].any() and filled[-1].any() and filled[:, 0].any() and filled[:, -1].any()


def test_cells_are_aligned_and_hold_their_west_and_north_edges(geomd):
    points = np.array([[2.0, 4, 1], [3.9, 2.1, 2], [4, 2, 3], [np.nan, 0, 9], [3, 3, np.nan]])
    grid = geomd.rasterize(cloud={"points": points, "crs": "EPSG:2100"}, spacing=2)
    assert (grid["origin"], grid["crs"]) == ([3, 3], "EPSG:2100")
    np.testing.assert_array_equal(grid["values"], [[2, np.nan], [np.nan, 3]])
    assert (grid.summary["values"]["count"], grid.summary["values"]["missing"]) == (2, 2)


@pytest.mark.parametrize("classes", [2, [2, 6]])
def test_classes_choose_points_but_not_the_extent(geomd, classes):
    cloud = survey(300)
    grid = geomd.rasterize(cloud=cloud, spacing=1, classes=classes).result
    assert grid["shape"] == geomd.rasterize(cloud=cloud, spacing=1)["shape"]
    chosen = cloud["points"][np.isin(cloud["classification"], classes)]
    np.testing.assert_array_equal(grid["values"], binned(chosen, grid, "max"))


def test_a_stray_height_spoils_only_its_own_mean(geomd):
    points = np.array([[0.5, 0.5, 0.1], [0.5, 0.5, 0.2], [1.5, 0.5, -3e38]])
    assert geomd.rasterize(cloud=points, spacing=1, reduce="mean")["values"][0] == pytest.approx(
        [0.15, -3e38], rel=1e-14
    )


@pytest.mark.parametrize("reduce", ["min", "mean"])
def test_a_tight_budget_gives_the_same(geomd, tight, reduce):
    fields = {"cloud": survey(400_000, (900, 700)), "spacing": 1, "reduce": reduce, "classes": [2, 3, 4]}
    whole, banded = geomd.rasterize(**fields), tight.rasterize(**fields)
    assert whole["values"].tobytes() == banded["values"].tobytes()
    assert whole.summary["values"] == pytest.approx(banded.summary["values"])
    assert whole.usage["peak_device_bytes"] > 8 << 20
    assert whole.usage["peak_device_bytes"] <= geomd.rasterize(**fields, estimate=True).summary["full_device_bytes"]


def test_bad_requests(geomd):
    cloud = survey(10)
    for spacing in (1e-6, 1e-320):
        with refused("resource_exhausted", "spacing", "larger spacing"):
            geomd.rasterize(cloud=cloud, spacing=spacing)
    with refused(field="spacing"):
        geomd.rasterize(cloud=cloud, spacing=0)
    with refused(field="classes", saying="classification"):
        geomd.rasterize(cloud=cloud["points"], spacing=1, classes=[2])
    with refused(field="cloud", saying="2D"):
        geomd.rasterize(cloud=np.zeros((3, 2)), spacing=1)
    with refused(field="cloud", saying="no finite points"):
        geomd.rasterize(cloud=np.zeros((0, 3)), spacing=1)


def test_noise_is_left_out_unless_it_is_named(geomd):
    cloud = {"points": [[0.5, 0.5, z] for z in (10, -50, 90, 11)], "classification": np.array([2, 7, 18, 6], "u1")}
    assert geomd.rasterize(cloud=cloud, spacing=1)["values"].item() == 11
    assert geomd.rasterize(cloud=cloud, spacing=1, reduce="min")["values"].item() == 10
    assert geomd.rasterize(cloud=cloud, spacing=1, classes=[2, 18])["values"].item() == 90


@pytest.mark.parametrize(("dtype", "corner"), [("f8", (433_000, 100_000)), ("f8", (-3, -1)), ("f4", (40, -70))])
@pytest.mark.parametrize("spacing", [0.1, 0.05, 0.2])
def test_points_on_a_lattice_of_the_spacing_fill_every_cell(geomd, dtype, corner, spacing):
    rows, columns = np.indices((40, 50)).reshape(2, -1)
    points = np.column_stack([corner[0] + spacing * columns, corner[1] + spacing * rows, np.arange(2000)]).round(2)
    values = geomd.rasterize(cloud=points.astype(dtype), spacing=spacing)["values"]
    np.testing.assert_array_equal(values, np.arange(2000).reshape(40, 50)[::-1])


def test_the_spacing_of_a_cloud_in_degrees_is_in_metres(geomd):
    points = np.random.default_rng(0).uniform([10, 60, 0], [10.001, 60.001, 9], (500, 3))
    grid = geomd.rasterize(cloud={"points": points, "crs": "EPSG:4326"}, spacing=5).result
    assert grid["spacing"] == pytest.approx([5 / 55_800, -5 / 111_412], rel=1e-4)
    np.testing.assert_array_equal(grid["values"], binned(points, grid, "max"))


def tilted(mask):
    """A point on a plane at the centre of each cell of the mask, and the plane."""
    y, x = np.mgrid[: len(mask), : len(mask[0])][:, ::-1] + 0.5
    heights = 100 + 0.3 * x - 0.2 * y
    return np.stack([x, y, heights], -1)[mask], heights


@pytest.mark.parametrize("fill", [1, 3, 4.5, 40])
def test_fill_closes_the_holes_that_no_wider_square_fits(geomd, fill):
    rng = np.random.default_rng(0)
    holes = rng.random((50, 60)) < 0.3
    for row, column, size in rng.integers([0, 0, 2], [45, 55, 9], (12, 3)):
        holes[row : row + size, column : column + size + 2] = True
    holes[[0, -1]] = holes[:, [0, -1]] = False
    points, heights = tilted(~holes)
    wide = ndimage.binary_opening(holes, np.ones((int(fill) + 1,) * 2))
    assert wide.any() == (fill < 40)
    found = geomd.rasterize(cloud=points, spacing=1, fill=fill)["values"]
    np.testing.assert_allclose(found, np.where(wide, np.nan, heights), atol=1e-9)


def test_ground_and_canopy(geomd, tight):
    house, tree = np.zeros((2, 30, 40), bool)
    house[5:15, 5:20], tree[20:27, 22:30] = True, True
    gap = np.zeros_like(tree)
    gap[23, 25] = True
    ground, heights = tilted(~house & ~tree)
    parts = [
        ground,
        tilted(house)[0] + [0, 0, 8],
        tilted(tree & ~gap)[0] + [0, 0, 12],
        tilted(tree & ~gap)[0] + [0, 0, 3],
    ]
    cloud = {"points": np.concatenate(parts), "classification": np.repeat([2, 6, 5, 3], [*map(len, parts)])}
    request = {"cloud": cloud, "spacing": 1, "classes": [2, 6], "outputs": ["values", "ground", "canopy"]}
    answer = tight.rasterize(**request, fill=20)
    np.testing.assert_allclose(answer["values"], heights + 8 * house, atol=0.5)
    np.testing.assert_allclose(answer["ground"], heights, atol=1e-9)
    np.testing.assert_allclose(answer["canopy"], 12 * tree, atol=1e-9)
    assert (
        answer.usage["peak_device_bytes"]
        <= tight.rasterize(**request, fill=20, estimate=True).summary["full_device_bytes"]
    )
    np.testing.assert_allclose(geomd.rasterize(**request)["canopy"], 12 * (tree & ~gap), atol=1e-9)

    whole = geomd.rasterize(**request, fill=20, keep=True)["handle"]
    apart = [{"values": answer[name], "origin": answer["origin"], "spacing": [1, -1]} for name in ("values", "canopy")]
    expected = geomd.sky_view(scene=apart[0], canopy=apart[1])["sky_view"]
    np.testing.assert_array_equal(geomd.sky_view(scene=whole, canopy=whole)["sky_view"], expected)


def test_the_ground_of_one_point_reaches_everywhere(geomd):
    cloud = {"points": [[0.5, 0.5, 1], [9.5, 6.5, 5], [3.5, 2.5, 2]], "classification": [1, 1, 2]}
    np.testing.assert_allclose(
        geomd.rasterize(cloud=cloud, spacing=1, outputs=["ground"])["ground"], np.full((7, 10), 2)
    )
    with refused(field="canopy_classes", saying="has the classes 1, 2"):
        geomd.rasterize(cloud=cloud, spacing=1, outputs=["canopy"])
    with refused(field="cloud", saying="class 2, the ground; the cloud has the classes 1, 6"):
        geomd.rasterize(cloud=cloud | {"classification": [1, 1, 6]}, spacing=1, outputs=["ground"])
    with refused(field="cloud", saying="classification"):
        geomd.rasterize(cloud=cloud["points"], spacing=1, outputs=["ground"])
