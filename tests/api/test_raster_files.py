"""GeoTIFF and ESRI ASCII rasters, against GDAL."""

import struct

import numpy as np
import pytest
from support.client import Upload, refused
from support.grid_files import affine_of, assert_cuts_are_refused, assert_same_values, read, save, warnings_of
from support.places import facts, public_file

rasterio = pytest.importorskip("rasterio")
pyproj = pytest.importorskip("pyproj")
Affine = rasterio.Affine
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

NORTH_UP = Affine(2, 0, 476800, 0, -3, 4206250)
HEIGHTS = np.random.default_rng(0).integers(0, 100, (37, 53))
PUBLIC = [
    "athens_dsm.tif",
    "athens_svf_umep.tif",
    "gothenburg_dsm.tif",
    "gothenburg_cdsm.asc",
    "lakes_dem.tif",
    "lakes_svf_qgis.tif",
    "luxembourg_degrees.tif",
    "vinschgau_nodata.tif",
    "bilbao_dem_int16.tif",
    "hugo_site_nodata.asc",
    "west_bijou_nodata_zero.asc",
]


def gdal_writes(path, values, then=lambda file: None, **options):
    bands = np.moveaxis(np.atleast_3d(values), 2, 0)
    options = {"driver": "GTiff", "crs": "EPSG:2100", "transform": NORTH_UP} | options
    count, height, width = bands.shape
    with rasterio.open(path, "w", count=count, height=height, width=width, dtype=values.dtype, **options) as file:
        file.write(bands)
        then(file)
    return path


def geotransform_of(grid):
    affine = affine_of(grid)[:2]
    corner = affine @ [-0.5, -0.5, 0, 1]
    return np.column_stack([corner, affine[:, :2]]).ravel()


def assert_same_place(path, other):
    with rasterio.open(path) as a, rasterio.open(other) as b:
        np.testing.assert_allclose(a.transform.to_gdal(), b.transform.to_gdal(), rtol=1e-14, atol=1e-14)
        assert (a.crs and a.crs.to_wkt()) == (b.crs and b.crs.to_wkt())


@pytest.mark.parametrize("name", PUBLIC)
def test_public_rasters_have_their_facts_and_survive_round_trips(geomd, tmp_path, name):
    path, known = public_file(f"terrain/{name}"), facts(f"terrain/{name}")
    grid = geomd.get(object=path).result
    values = grid["values"].astype(float)
    assert values.shape == (known["rows"], known["cols"])
    assert np.isnan(values).sum() == known["nodata_cells"]
    found = [np.nanmin(values), np.nanmax(values), np.nanmean(values)]
    np.testing.assert_allclose(found, [known["min"], known["max"], known["mean"]], rtol=1e-12)
    np.testing.assert_allclose(geotransform_of(grid), known["geotransform"], rtol=1e-14)
    assert grid.get("crs") == (known["epsg"] and f"EPSG:{known['epsg']}")
    for extension in ("nrrd", "nii.gz", "tif"):
        save(geomd, path, copy := tmp_path / f"copy.{extension}")
        back = geomd.get(object=copy).result
        assert_same_values(back["values"], grid["values"])
        np.testing.assert_allclose(affine_of(back), affine_of(grid), rtol=1e-7, atol=1e-12)
    assert_same_place(copy, path)
    with rasterio.open(copy) as file:
        assert_same_values(file.read(1), grid["values"])
        assert (file.read_masks(1) == 0).sum() == known["nodata_cells"]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("bands", [1, 3])
def test_every_type_in_every_layout(geomd, tmp_path, dtype, bands):
    values = np.dstack([HEIGHTS + band for band in range(bands)]).squeeze().astype(dtype)
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 32}
    for layout in (
        {"blockysize": 5, "endianness": "big"},
        {"compress": "lzw", "predictor": 2, "interleave": "band"},
        {"compress": "deflate", "predictor": 3 if dtype[0] == "f" else 2, **tiles},
        {"compress": "zstd", "bigtiff": "yes", "interleave": "band", **tiles},
        {"compress": "packbits"},
    ):
        path = gdal_writes(tmp_path / "in.TIF", values, **layout)
        assert_same_values(geomd.get(object=path)["values"], values)
    save(geomd, path, tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as file:
        assert_same_values(np.moveaxis(file.read(), 0, 2).squeeze(), values)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("u1", {"nbits": 1}), ("u1", {"nbits": 7}), ("u2", {"nbits": 12}), ("f4", {"nbits": 16}), ("u8", {})]
    + [("f4", {"compress": "lerc"}), ("i2", {"compress": "lzma"}), ("f4", {"driver": "COG"})],
)
def test_unusual_samples(geomd, tmp_path, dtype, options):
    values = (HEIGHTS % 2 ** options.get("nbits", 8)).astype(dtype)
    np.testing.assert_array_equal(
        geomd.get(object=gdal_writes(tmp_path / "a.tif", values, **options))["values"], values
    )


def test_jpeg_orthophoto(geomd, tmp_path):
    values = np.full((40, 50, 3), [200, 100, 30], "u1")
    path = gdal_writes(tmp_path / "a.tif", values, compress="jpeg", photometric="ycbcr", tiled=True)
    np.testing.assert_allclose(geomd.get(object=path)["values"], values, atol=2)


def test_scale_offset_and_nodata_are_applied_once(geomd, tmp_path):
    def scale(file):
        file.scales, file.offsets = [0.25], [-10]

    path = gdal_writes(tmp_path / "a.tif", HEIGHTS.astype("i2"), scale, nodata=7)
    expected = np.where(HEIGHTS == 7, np.nan, HEIGHTS * 0.25 - 10).astype("f4")
    assert_same_values(geomd.get(object=path)["values"], expected)
    save(geomd, path, tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as file:
        assert (file.scales, file.offsets) == ((1,), (0,))
        assert_same_values(file.read(1), expected)


@pytest.mark.parametrize("hidden_by", ["mask", "alpha", "sparse"])
def test_hidden_cells_are_nan(geomd, tmp_path, hidden_by):
    path, values, valid = tmp_path / "a.tif", HEIGHTS.astype("f4"), np.indices(HEIGHTS.shape)[0] >= 16
    if hidden_by == "mask":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
            gdal_writes(path, values, lambda file: (file.write_mask(valid), file.build_overviews([2])))
    elif hidden_by == "alpha":
        gdal_writes(path, np.dstack([values, valid * 255]).astype("f4"), alpha="yes")
    else:
        gdal_writes(path, np.where(valid, values, -9999), nodata=-9999, sparse_ok=True, blockysize=8)
    answer = geomd.get(object=path)
    assert_same_values(answer["values"], np.where(valid, values, np.nan))
    assert not warnings_of(answer)


@pytest.mark.parametrize("point", ["Area", "Point"])
@pytest.mark.parametrize(
    "transform", [NORTH_UP, Affine(2, 0, 10, 0, 3, 20), NORTH_UP @ Affine.rotation(130), Affine(1, 0.3, 5, 0, -1, 6)]
)
def test_placement_matches_gdal(geomd, tmp_path, transform, point):
    path = gdal_writes(
        tmp_path / "a.tif",
        HEIGHTS.astype("f4"),
        lambda file: file.update_tags(AREA_OR_POINT=point),
        transform=transform,
    )
    grid = geomd.get(object=path).result
    np.testing.assert_allclose(geotransform_of(grid), transform.to_gdal(), rtol=1e-14, atol=1e-14)
    assert ("axes" in grid) == (transform.b != 0)
    save(geomd, path, tmp_path / "b.tif")
    assert_same_place(tmp_path / "b.tif", path)


CUSTOM = [
    "+proj=tmerc +lat_0=1.5 +lon_0=23.123456789012 +k=0.99987742 +x_0=200000 +y_0=-100 +ellps=GRS80",
    "+proj=lcc +lat_0=36 +lon_0=22 +lat_1=37 +lat_2=39 +x_0=609601.2192 +datum=NAD83 +units=us-ft",
    "+proj=lcc +lat_0=38 +lat_1=38 +lon_0=22 +k_0=0.9998 +a=6378300 +rf=298 +units=ft",
    "+proj=aea +lat_0=23 +lon_0=20 +lat_1=29.5 +lat_2=45.5 +datum=WGS84",
    "+proj=stere +lat_0=90 +lat_ts=71 +lon_0=10 +datum=WGS84",
    "+proj=omerc +lat_0=38 +lonc=23 +alpha=30 +gamma=20 +k=0.9999 +x_0=500 +y_0=700 +ellps=bessel",
    "+proj=merc +lat_ts=30 +lon_0=5 +datum=WGS84",
    "+proj=sinu +R=6371007.181",
    "+proj=utm +zone=34 +ellps=intl +towgs84=-87,-98,-121",
    "+proj=moll +lon_0=20 +datum=WGS84",
    "+proj=longlat +a=3396190 +b=3376200",
]


def assert_same_projection(found, expected):
    found, expected = pyproj.CRS(found), pyproj.CRS(expected)
    assert found.ellipsoid.semi_minor_metre == pytest.approx(expected.ellipsoid.semi_minor_metre, abs=1e-6)
    np.testing.assert_allclose(pyproj.Proj(found)(23.7, 38), pyproj.Proj(expected)(23.7, 38), rtol=0, atol=1e-5)


@pytest.mark.parametrize("crs", CUSTOM)
def test_custom_crs_is_understood_and_written_back_unchanged(geomd, tmp_path, crs):
    path = gdal_writes(tmp_path / "a.tif", HEIGHTS.astype("u1"), crs=crs)
    grid = geomd.get(object=path).result
    assert_same_projection(grid["crs"], crs)
    save(geomd, path, copy := tmp_path / "b.tif")
    assert_same_place(copy, path)
    del grid["meta"]
    save(geomd, grid, copy)
    assert_same_projection(geomd.get(object=copy)["crs"], crs)
    with rasterio.open(copy) as file:
        assert_same_projection(file.crs.to_wkt(), crs)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2263", "EPSG:28992+5709", pyproj.CRS(32611).to_wkt("WKT1_ESRI")])
def test_a_new_crs_replaces_the_remembered_keys(geomd, tmp_path, crs):
    grid = geomd.get(object=gdal_writes(tmp_path / "a.tif", HEIGHTS.astype("u1"))).result
    save(geomd, grid | {"crs": crs}, tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as file:
        assert pyproj.CRS(file.crs.to_wkt()).equals(crs)


def test_a_unit_key_overrides_the_code(geomd, tmp_path):
    content = gdal_writes(tmp_path / "a.tif", HEIGHTS.astype("u1"), crs="EPSG:32119").read_bytes()
    metres, feet = (struct.pack("<4H", 3076, 0, 1, unit) for unit in (9001, 9003))
    crs = read(geomd, "a.tif", content.replace(metres, feet))["crs"]
    assert pyproj.CRS(crs).axis_info[0].unit_conversion_factor == pytest.approx(1200 / 3937, rel=1e-12)


def test_each_output_is_a_named_band(geomd, tmp_path):
    fields = {"a<b": HEIGHTS.astype("f4") / 7, "index": -HEIGHTS.astype("i4"), "normal": np.ones((37, 53, 2), "f4")}
    save(geomd, {"kind": "grid", "shape": [37, 53], **fields}, path := tmp_path / "a.tif")
    with rasterio.open(path) as file:
        bands = dict(zip(file.descriptions, file.read()))
    assert sorted(bands) == ["a_b", "index", "normal[0]", "normal[1]"]
    assert_same_values(bands["a_b"], fields["a<b"])
    back = geomd.get(object=path)
    np.testing.assert_array_equal(back["index"], fields["index"])
    assert_same_values(back["normal"], fields["normal"])


@pytest.mark.parametrize(
    ("members", "saying"),
    [
        ({"values": np.zeros((2, 3, 4))}, "volume"),
        ({"values": np.zeros((3, 4)), "axes": [[1, 0, 0], [0, 0, 1], [0, 1, 0]]}, "axes"),
        ({"values": np.zeros((3, 4)), "crs": "Athens"}, "Athens"),
        ({"shape": [3, 4]}, "no values"),
    ],
)
def test_what_geotiff_cannot_hold_is_refused(geomd, members, saying):
    with refused(saying=saying):
        geomd.get(object={"kind": "grid", **members}, format="tif")


def test_cut_off_tiffs_are_refused(geomd, tmp_path):
    values = HEIGHTS[:9, :9].astype("u1")
    with_overviews = gdal_writes(tmp_path / "a.tif", values, lambda file: file.build_overviews([2]), compress="lzw")
    assert_cuts_are_refused(geomd, "cut.tif", with_overviews.read_bytes(), cuts=60)
    assert_cuts_are_refused(geomd, "cut.tif", geomd.get(object=with_overviews, format="tif").content, cuts=60)


def tiff_header_alone(rows_per_strip):
    tags = {256: 200_000, 257: 200_000, 258: 32, 259: 1, 262: 1, 273: 8, 277: 1, 278: rows_per_strip, 279: 64, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return Upload("a.tif", b"II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries + bytes(4))


def test_absurd_sizes_are_refused_at_once(geomd, tmp_path):
    options = {"count": 1, "dtype": "uint8", "tiled": True, "blockxsize": 4096, "blockysize": 4096, "sparse_ok": True}
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", 200_000, 200_000, **options).close()
    header = b"ncols 200000\nnrows 200000\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n"
    for huge in (tmp_path / "a.tif", Upload("a.asc", header), *map(tiff_header_alone, (1, 16, 200_000))):
        with refused("resource_exhausted", saying="200000"):
            geomd.get(object=huge)


ASC = "ncols 3\nnrows 2\nxllcorner 100.5\nyllcorner 200\ncellsize 2\nNODATA_value -1\n1.5 2 3\n4 -1 6e1\n"


@pytest.mark.parametrize(
    "text",
    [
        ASC,
        "\ufeff" + ASC.upper().replace("\n", "\r\n").rstrip(),
        ASC.replace(".", ","),
        ASC.replace(" ", ",").replace("\n", ",,\n"),
        ASC.replace(".", ",").replace(" ", ";").replace("ncols", '"ncols"'),
        ASC.replace(" ", "\t").replace("3\n4", "3 4\n\n"),
        ASC.replace("xllcorner 100.5\nyllcorner 200\ncellsize 2", "dx 2\ndy 2\nyllcenter 201\nxllcenter 101.5"),
        ASC.replace("-1", "nan"),
        ASC.replace("-1\n", "-3.40282e+38\n").replace("-1", "-3.4028234663852886e+38"),
        ASC.replace("NODATA_value -1\n", "").replace("-1", "-9999"),
    ],
)
def test_ascii_rasters_as_people_save_them(geomd, text):
    for name in ("dem.asc", "DEM é.TXT"):
        grid = read(geomd, name, text.encode()).result
        assert_same_values(grid["values"], np.array([[1.5, 2, 3], [4, np.nan, 60]]))
        assert list(geotransform_of(grid)) == [100.5, 2, 0, 204, 0, -2]


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        (" 6e1", "", "cut off"),
        ("6e1", "6 7", "line 8"),
        ("1.5", "x", "line 7"),
        ("cellsize 2", "cellsize 0", "cell size"),
        ("nrows 2\n", "", "nrows"),
    ],
)
def test_bad_ascii_rasters(geomd, old, new, saying):
    with refused(saying=saying):
        read(geomd, "dem.asc", ASC.replace(old, new).encode())
