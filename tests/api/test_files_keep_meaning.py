"""A file that is read and written again means the same to GDAL, laspy, trimesh and SimpleITK."""

import io
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from support import geometry_files as files
from support.client import Upload, refused
from support.grid_files import affine_of, read, save

NEEDED = "rasterio pyproj laspy trimesh SimpleITK nibabel nrrd mrcfile PIL.Image"
rasterio, pyproj, laspy, trimesh, sitk, nibabel, nrrd, mrcfile, Image = map(pytest.importorskip, NEEDED.split())
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

US_FOOT = 1200 / 3937
VOXELS = np.random.default_rng(0).integers(0, 200, (6, 5, 7)).astype("u2")


def gdal_writes(path, bands, then=lambda file: None, **options):
    options = {"crs": "EPSG:26918", "transform": rasterio.Affine(2, 0, 500000, 0, -2, 4500000)} | options
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **options) as file:
        then(file)
        file.write(bands)
    return path


def height_unit(crs):
    return pyproj.CRS(crs).axis_info[2].unit_conversion_factor


@pytest.mark.parametrize("seed", range(16))
def test_rasters_mean_the_same_to_gdal(geomd, tmp_path, seed):
    rng = np.random.default_rng(seed)
    crs = ["EPSG:26918+6360", "EPSG:7415", "EPSG:2263+5703", "EPSG:4326+3855", "EPSG:3857", "EPSG:4979"][seed % 6]
    shape = (rng.choice([1, 1, 2, 3, 5]), *rng.integers(1, 600, 2))
    stored = rng.integers(0, 100, shape).astype(["i2", "f4", "u1", "f8", "i4"][seed % 5])
    scale, offset = rng.choice([1, 0.01]), rng.choice([0, 5])

    def describe(file):
        file.scales, file.offsets = [scale] * shape[0], [offset] * shape[0]

    options = {"compress": rng.choice(["none", "lzw", "deflate"]), "interleave": rng.choice(["band", "pixel"])}
    options |= {"tiled": bool(seed % 2), "nodata": rng.choice([None, 7]), "photometric": "minisblack"}
    path = gdal_writes(tmp_path / "a.tif", stored, describe, crs=crs, **options)
    grid = geomd.get(object=path).result
    assert pyproj.CRS(grid["crs"]).equals(crs)
    expected = np.where(stored == options["nodata"], np.nan, stored * scale + offset)
    for thing in (grid, {name: value for name, value in grid.items() if name != "meta"}):
        save(geomd, thing, tmp_path / "b.tif")
        with rasterio.open(path) as before, rasterio.open(tmp_path / "b.tif") as after:
            assert_allclose(after.read() * after.scales[0] + after.offsets[0], expected, rtol=1e-6)
            assert after.transform == before.transform and after.profile["compress"] == "deflate"
            assert after.block_shapes[0][1] % 16 == 0 and after.block_shapes[0][1] <= 256
            assert pyproj.CRS(after.crs.to_wkt()).equals(crs)


@pytest.mark.parametrize("dtype", ["u1", "i8"])
def test_noise_survives_compression(geomd, tmp_path, dtype):
    noise = np.frombuffer(np.random.default_rng(0).bytes(8 * 512 * 300), dtype).reshape(512, -1)
    save(geomd, {"kind": "grid", "values": noise}, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert_array_equal(file.read(1), noise)


def test_a_band_unit_is_the_unit_of_heights(geomd, tmp_path):
    path = gdal_writes(tmp_path / "a.tif", VOXELS[:1], lambda file: file.set_band_unit(1, "US survey foot"))
    save(geomd, path, copy := tmp_path / "b.tif")
    with rasterio.open(copy) as file:
        found = [geomd.get(object=path)["crs"], geomd.get(object=copy)["crs"], file.crs.to_wkt()]
    assert_allclose([height_unit(crs) for crs in found], US_FOOT, rtol=1e-12)


def las_with_keys(keys, claimed=None):
    las = laspy.create(point_format=1)
    directory = [1, 1, 0, claimed or len(keys)] + [number for key, code in keys.items() for number in (key, 0, 1, code)]
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, record_data=struct.pack(f"<{len(directory)}H", *directory)))
    las.xyz = np.eye(3) * 10
    las.write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "keys, claimed", [({1024: 1, 3072: 3857}, 9), ({1024: 1, 2048: 4326, 3072: 32767, 3075: 999}, None)]
)
def test_a_crs_that_cannot_be_told_must_be_given(geomd, keys, claimed):
    file = Upload("a.las", las_with_keys(keys, claimed))
    with refused(field="object.crs"):
        geomd.get(object=file)
    assert geomd.get(object=file, **{"object.crs": "EPSG:3857"})["crs"] == "EPSG:3857"
    assert_array_equal(read(geomd, "local.las", las_with_keys({1024: 1, 3076: 9001}))["points"], np.eye(3) * 10)


@pytest.mark.parametrize(
    ("keys", "unit", "datum"),
    [
        ({4096: 6360}, US_FOOT, "1988"),
        ({4096: 5703, 4099: 9003}, US_FOOT, "1988"),
        ({4096: 5103, 4099: 9002}, 0.3048, "1988"),
        ({4096: 32767, 4098: 5102, 4099: 9001}, 1, "1929"),
        ({4099: 9002}, 0.3048, "unknown"),
        ({4099: 9001}, None, None),
    ],
)
def test_vertical_keys_of_las_make_a_compound_crs(geomd, tmp_path, keys, unit, datum):
    cloud = read(geomd, "a.las", las_with_keys({1024: 1, 3072: 26918} | keys)).result
    assert_array_equal(cloud["points"], np.eye(3) * 10)
    if unit is None:
        assert cloud["crs"] == "EPSG:26918"
        return
    written = laspy.read(io.BytesIO(geomd.get(object=cloud, format="laz").content))
    save(geomd, {"kind": "grid", "values": VOXELS[0], "crs": cloud["crs"], "spacing": [1, -1]}, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        for crs in map(pyproj.CRS, (cloud["crs"], written.header.parse_crs(), raster.crs.to_wkt())):
            assert crs.sub_crs_list[0].to_epsg() == 26918 and datum in crs.sub_crs_list[1].datum.name.lower()
            assert height_unit(crs) == pytest.approx(unit, rel=1e-12)


@pytest.mark.parametrize(
    ("bands", "dtype", "options"),
    [
        (3, "u1", {"nodata": 0}),
        (3, "u2", {"nodata": 0, "photometric": "rgb"}),
        (4, "u1", {"photometric": "rgb", "alpha": "yes"}),
        (4, "u1", {"photometric": "rgb", "alpha": "unspecified"}),
        (3, "u1", {"photometric": "minisblack"}),
        (1, "u1", {"photometric": "palette", "nodata": 0}),
    ],
)
def test_colour_stays_colour(geomd, tmp_path, bands, dtype, options):
    pixels = VOXELS[:bands].astype(dtype) | 1
    pixels[:, 0, 0] = pixels[1:, 0, 1] = 0

    def paint(file):
        if bands == 1:
            file.write_colormap(1, {i: (i, 255 - i, 9, 255) for i in range(256)})

    path = gdal_writes(tmp_path / "a.tif", pixels, paint, **options)
    missing = np.isnan(np.atleast_3d(geomd.get(object=path)["values"]))
    assert missing.sum() == missing[0, 0].sum() == bands * ("nodata" in options)
    save(geomd, path, tmp_path / "b.tif")
    with rasterio.open(path) as before, rasterio.open(tmp_path / "b.tif") as after:
        assert_array_equal(after.read(), pixels, strict=True)
        assert (after.colorinterp, after.nodata) == (before.colorinterp, before.nodata)
        assert bands > 1 or after.colormap(1) == before.colormap(1)


@pytest.mark.parametrize("compress", ["lerc", "lerc_deflate", "lerc_zstd"])
@pytest.mark.parametrize("masks", [0, 1, 3])
def test_lerc_with_several_bands_and_missing_cells(geomd, tmp_path, compress, masks):
    rng = np.random.default_rng(masks)
    bands = rng.random((3, 37, 21)).astype("f8" if compress == "lerc_zstd" else "f4")
    if masks:
        bands[np.broadcast_to(rng.random((masks, 37, 21)) < 0.2, bands.shape)] = np.nan
    for tiled in (False, True):
        path = gdal_writes(tmp_path / "a.tif", bands, compress=compress, tiled=tiled, blockxsize=16, blockysize=16)
        assert_array_equal(geomd.get(object=path)["values"], np.moveaxis(bands, 0, 2), strict=True)


def test_a_negative_y_scale_is_north_up_as_in_gdal(geomd, tmp_path):
    path = gdal_writes(tmp_path / "a.tif", VOXELS[:1])
    path.write_bytes(path.read_bytes().replace(struct.pack("<2d", 2, 2), struct.pack("<2d", 2, -2)))
    with rasterio.open(path) as file:
        assert geomd.get(object=path)["spacing"][1] == file.transform.e == -2


def stack(pages, **options):
    first, *rest = map(Image.fromarray, pages)
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest, **options)
    return file.getvalue()


def test_pages_are_a_volume(geomd, tmp_path):
    large = np.random.default_rng(1).integers(0, 60000, (9, 300, 200), "u2")
    sitk.WriteImage(sitk.GetImageFromArray(large), tmp_path / "a.tif", True)
    assert_array_equal(geomd.get(object=tmp_path / "a.tif")["values"], large, strict=True)
    assert_array_equal(read(geomd, "a.tif", stack(VOXELS, description="ImageJ=1\nchannels=6\n"))["values"], VOXELS)
    assert_array_equal(read(geomd, "a.tif", stack([VOXELS[0], VOXELS[0, :2, :2]]))["values"], VOXELS[0])
    with refused(saying="page 2"):
        read(geomd, "a.tif", stack([VOXELS[0], VOXELS[0].T]))
    with refused(saying="9 images"):
        read(geomd, "a.tif", stack(VOXELS[:1], description="ImageJ=1\nimages=9\n"))


def test_a_microscope_says_what_its_pages_are(geomd):
    imagej = "ImageJ=1.54\nimages=6\nchannels=2\nslices=3\nunit=micron\nspacing=2.5\n"
    ome = '<OME><Pixels DimensionOrder="XYZCT" SizeC="2" SizeT="1" SizeZ="3" PhysicalSizeX="0.25" PhysicalSizeY="0.5"'
    ome += ' PhysicalSizeZ="2500" PhysicalSizeZUnit="nm"/></OME>'
    for text, expected in [(imagej, VOXELS.reshape(3, 2, 5, 7)), (ome, VOXELS.reshape(2, 3, 5, 7).swapaxes(0, 1))]:
        grid = read(geomd, "a.tif", stack(VOXELS, description=text, x_resolution=4, y_resolution=2))
        assert_array_equal(grid["values"], np.moveaxis(expected, 1, 3))
        assert_allclose(grid["spacing"], [0.25, 0.5, 2.5])
        assert grid["units"] == "um"


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_transparent_grey_is_a_missing_cell(geomd, tmp_path, dtype):
    Image.fromarray(np.array([[3, 0], [200, 3]], dtype)).save(path := tmp_path / "a.png", transparency=3)
    assert_array_equal(geomd.get(object=path)["values"], [[np.nan, 0], [200, np.nan]])
    assert not save(geomd, path, path)
    with rasterio.open(path) as file:
        assert file.read(1, masked=True).tolist() == [[None, 0], [200, None]] and file.dtypes[0] == np.dtype(dtype)


def assert_same_to_itk(path, other):
    a, b = sitk.ReadImage(path), sitk.ReadImage(other)
    assert_array_equal(sitk.GetArrayFromImage(a), sitk.GetArrayFromImage(b))
    assert a.GetNumberOfComponentsPerPixel() == b.GetNumberOfComponentsPerPixel()
    assert_allclose(a.GetSpacing(), b.GetSpacing(), rtol=1e-6)
    assert_allclose(a.GetOrigin(), b.GetOrigin(), rtol=1e-6)
    assert_allclose(a.GetDirection(), b.GetDirection(), atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_volumes_mean_the_same_to_itk(geomd, tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = rng.random((4, 5, 6, 3) if seed % 4 > 1 else (4, 5, 6), "f4")
    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    image.SetSpacing(rng.uniform(1, 3, 3) * rng.choice([1, 0.002]))
    image.SetOrigin(rng.uniform(-200, 200, 3))
    image.SetDirection((Rotation.random(random_state=seed).as_matrix() * rng.choice([1, -1], 3)).ravel())
    sitk.WriteImage(image, path := tmp_path / ("a.nii" if seed % 2 else "a.nrrd"))
    for copy in (tmp_path / "b.nii", tmp_path / "b.nrrd"):
        save(geomd, path, copy)
        assert_same_to_itk(copy, path)


@pytest.mark.parametrize(("name", "units", "millimetres"), [("micron", "um", 1e-3), ("meter", "m", 1e3)])
def test_volumes_keep_their_size_in_any_unit(geomd, tmp_path, name, units, millimetres):
    image = nibabel.Nifti1Image(VOXELS.T, np.diag([5.0, 5, 5, 1]))
    image.header.set_xyzt_units(name)
    image.to_filename(path := tmp_path / "a.nii")
    assert geomd.get(object=path)["units"] == units
    for copy in (tmp_path / "b.nii", tmp_path / "b.nrrd"):
        save(geomd, path, copy)
        assert_same_to_itk(copy, path)
    header = {"space": "RAS", "space directions": 5 * np.eye(3), "space units": [units] * 3}
    nrrd.write(str(path := tmp_path / "a.nrrd"), VOXELS, header)
    save(geomd, path, tmp_path / "b.nii")
    assert_allclose(sitk.ReadImage(tmp_path / "b.nii").GetSpacing(), 5 * millimetres, rtol=1e-6)
    save(geomd, path, tmp_path / "b.mrc")
    grid = geomd.get(object=tmp_path / "b.mrc")
    assert_allclose(np.multiply(grid["spacing"], {"angstrom": 1e-7, "m": 1e3}[grid["units"]]), 5 * millimetres)


def test_a_crystal_keeps_its_space_group_cell_and_start(geomd, tmp_path):
    with mrcfile.new(path := tmp_path / "a.map", VOXELS.astype("f4")) as file:
        header = file.header
        header.mx, header.my, header.mz, header.cella, header.cellb = 20, 30, 40, (31, 42, 53), (90, 104, 90)
        header.ispg, file.nstart = 4, (-3, 2, 11)
    save(geomd, path, tmp_path / "b.map")
    with mrcfile.open(path) as before, mrcfile.open(tmp_path / "b.map") as after:
        for name in ["mx", "my", "mz", "cella", "cellb", "ispg", "nxstart", "nystart", "nzstart", "origin"]:
            assert after.header[name] == before.header[name], name
    assert_allclose(affine_of(geomd.get(object=tmp_path / "b.map").result), affine_of(geomd.get(object=path).result))


TRIANGLE = {"vertices": np.eye(3), "faces": np.array([[0, 1, 2]])}


@pytest.mark.parametrize("extension", ["ply", "obj", "stl", "las", "laz", "tif", "png", "nrrd", "mrc"])
def test_files_record_units_up_and_space(geomd, extension):
    frame = {"units": "us-ft", "up": "y", "space": "LPS"}
    thing = {"kind": "grid", "values": VOXELS[0]} if extension in ("tif", "png", "nrrd", "mrc") else TRIANGLE
    for stated in (frame, {"crs": "EPSG:26918+6360"}):
        again = read(geomd, f"a.{extension}", geomd.get(object=thing | stated, format=extension).content)
        assert {name: again[name] for name in stated} == stated


def test_slicer_and_gltf_state_their_frames(geomd):
    assert read(geomd, "a.stl", files.binary_stl([np.eye(3)], b"3D Slicer output. SPACE=RAS"))["space"] == "RAS"
    text = "# 3D Slicer output. SPACE=LPS\n" + files.obj(*TRIANGLE.values())
    assert read(geomd, "a.obj", text.encode())["space"] == "LPS"
    mesh = read(geomd, "a.glb", files.mesh_glb(TRIANGLE, extensionsRequired=["KHR_texture_transform"]))
    assert (mesh["up"], mesh["units"]) == ("y", "m")
    for document in ({"extensions": {"CESIUM_RTC": {"center": [1, 2, 3]}}}, {"extensionsRequired": ["CESIUM_RTC"]}):
        with refused(saying="CESIUM_RTC"):
            read(geomd, "a.glb", files.mesh_glb(TRIANGLE, **document))


@pytest.mark.parametrize("source", ["obj", "ply", "glb"])
def test_texture_coordinates_mean_the_same_to_trimesh(geomd, source):
    mesh = trimesh.creation.icosphere(1)
    mesh.visual = trimesh.visual.TextureVisuals(np.random.default_rng(0).random((42, 2)), image=Image.new("L", (2, 2)))
    content = mesh.export(file_type=source)
    thing = files.read(geomd, f"a.{source}", content).result
    for extension in ("obj", "ply", "obj"):
        content = geomd.get(object=thing, format=extension).content
        again = trimesh.load(io.BytesIO(content), extension, process=False)
        assert_allclose(again.triangles, mesh.triangles, atol=1e-7)
        assert_allclose(again.visual.uv[again.faces], mesh.visual.uv[mesh.faces], atol=1e-6)
        thing = read(geomd, f"a.{extension}", content).result


def test_texture_coordinates_follow_the_corners_of_a_concave_polygon(geomd):
    outline = np.array([[4, 0], [4, 1], [1, 1], [1, 4], [0, 4], [0, 0]])
    text = "".join(f"v {x} {y} 0\nvt {x / 4} {y / 8}\n" for x, y in outline)
    text += "f 1 2 3\nf 1/1 2/2\nf 1/1 2/2 3/3 4/4 5/5 6/-1\nf 1/1 2/2 6/6\nf 4 5 6\n"
    for _ in range(2):
        mesh = files.read(geomd, "a.obj", text)
        expected = files.triangles_of(mesh)[..., :2] / [4, 8]
        expected[[0, -1]] = np.nan
        assert_array_equal(mesh["face_texcoord"], expected.reshape(7, 6))
        text = geomd.get(object=mesh.result, format="obj").content


def names_of_faces(mesh):
    return [mesh["object_names"][index] for index in mesh["face_object"]]


def test_objects_keep_their_names(geomd):
    body = "mtllib a b.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3\no empty\no Tür 1\nusemtl oak\nf 1 2 3 4\n"
    body += "o end_header\nf 1 2 4\no Tür 1\nusemtl ash\nf 2 3 4\n"
    expected = ["", "Tür 1", "Tür 1", "end_header", "Tür 1"]
    for text in (body, body.replace("\no ", "\ng ").replace("\n", "\r\n")):
        mesh = files.read(geomd, "a.obj", text).result
        assert names_of_faces(mesh) == expected and len(mesh["object_names"]) == 3
    for extension in ("ply", "obj"):
        written = geomd.get(object=mesh, format=extension)
        assert names_of_faces(read(geomd, f"a.{extension}", written.content)) == expected
        assert not files.warnings(written)
    assert [line for line in written.content.split(b"\n") if b"mtl" in line] == [
        b"mtllib a b.mtl",
        b"usemtl oak",
        b"usemtl ash",
    ]
    hostile = geomd.get(object=mesh | {"object_names": ["a\nv 9 9 9", "b\\", "c"]}, format="obj")
    assert_array_equal(files.triangles_of(read(geomd, "a.obj", hostile.content)), files.triangles_of(mesh))
    nodes = [{"mesh": 0, "name": "left"}, {"mesh": 0, "name": "right"}]
    glb = files.mesh_glb(TRIANGLE, nodes=nodes, scenes=[{"nodes": [0, 1]}])
    assert names_of_faces(read(geomd, "a.glb", glb)) == ["left", "right"]


def test_the_solids_of_an_stl_stay_apart(geomd):
    text = "".join(files.text_stl([np.eye(3) * i]).replace("a vertex part", f"facet {i}") for i in (1, 2))
    mesh = files.read(geomd, "a.stl", text).result
    content = geomd.get(object=mesh | {"units": "mm"}, format="stl").content
    again = read(geomd, "a.stl", content)
    assert names_of_faces(mesh) == names_of_faces(again) == ["facet 1", "facet 2"] and again["units"] == "mm"
    assert len(trimesh.load(io.BytesIO(content), "stl").geometry) == 2


def test_what_would_be_wrong_is_refused(geomd):
    with refused(saying="bend"):
        geomd.get(object=TRIANGLE | {"vertices": np.eye(3) + 5000000.2}, format="stl")
    with refused(saying="would move"):
        geomd.get(
            object={"kind": "grid", "values": VOXELS, "origin": [5e6 + 0.2, 0, 0], "spacing": [0.1] * 3}, format="mrc"
        )
    for encoding in ("ascii", "binary_little_endian"):
        content = files.mesh_ply(np.eye(3), [[0, 1, 2]] * 2, encoding)
        with refused(saying="more rows"):
            read(geomd, "a.ply", content.replace(b"face 2", b"face 1"))
