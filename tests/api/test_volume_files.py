"""NRRD, NIfTI and MRC, against pynrrd, nibabel and mrcfile."""

import itertools
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.client import refused
from support.grid_files import affine_of, assert_cuts_are_refused, assert_same_values, read, save
from support.places import facts, public_file

nibabel, nrrd, mrcfile = (pytest.importorskip(name) for name in ("nibabel", "nrrd", "mrcfile"))

VOXELS = np.random.default_rng(2).integers(0, 100, (3, 4, 5))
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"]
OBLIQUE = np.eye(4)
OBLIQUE[:3] = np.column_stack([Rotation.from_rotvec([1, -2, 0.5]).as_matrix() * [0.5, -2, 3], [10, -20, 30]])
RAS_TO_LPS = np.diag([-1, -1, 1, 1])


def grid_of(values, **attributes):
    return {"kind": "grid", "shape": list(values.shape[:3]), "values": values, **attributes}


def oblique_grid(values, **attributes):
    return grid_of(values, origin=OBLIQUE[:3, 3].tolist(), axes=OBLIQUE[:3, :3].tolist(), **attributes)


@pytest.mark.parametrize(
    ("name", "formats"),
    [("prostate_phantom.nrrd", "nrrd nii"), ("mni_anatomy.nii.gz", "nrrd nii mrc"), ("emd_3197.mrc", "nrrd nii mrc")],
)
def test_public_volumes_have_their_facts_and_survive_round_trips(geomd, tmp_path, name, formats):
    path, known = public_file(f"volumes/{name}"), facts(f"volumes/{name}")
    grid = geomd.get(object=path).result
    values = grid["values"]
    assert list(values.shape) == known["shape_zyx"]
    np.testing.assert_allclose(grid["spacing"], known["spacing_xyz"], rtol=1e-6)
    found = [values.min(), values.max(), values.mean(dtype=float)]
    np.testing.assert_allclose(found, [known["min"], known["max"], known["mean"]], rtol=1e-6)
    origin = known.get("space_origin") or np.array(known.get("affine", [[-22.8], [0], [0]]))[:3, -1]
    np.testing.assert_allclose(grid["origin"], origin, rtol=1e-6)
    for extension in formats.split():
        assert not save(geomd, path, copy := tmp_path / f"copy.{extension}")
        back = geomd.get(object=copy).result
        assert_same_values(back["values"], values)
        turn = RAS_TO_LPS if (grid.get("space"), back.get("space")) == ("LPS", "RAS") else np.eye(4)
        np.testing.assert_allclose(turn @ affine_of(back), affine_of(grid), rtol=1e-6)


@pytest.mark.parametrize("dtype", [*TYPES, "u8"])
def test_nrrd_in_every_type_and_encoding(geomd, tmp_path, dtype):
    path = tmp_path / "a.nrrd"
    place = {"space": "left-posterior-superior", "space directions": OBLIQUE[:3, :3].T, "space origin": OBLIQUE[:3, 3]}
    for encoding, order in [("raw", "<"), ("raw", ">"), ("gzip", ">"), ("bzip2", "<"), ("ascii", "<")]:
        nrrd.write(str(path), VOXELS.astype(order + dtype), place | {"encoding": encoding}, index_order="C")
        grid = geomd.get(object=path).result
        assert_same_values(grid["values"], VOXELS.astype(dtype.replace("u8", "i8")))
    save(geomd, grid, path)
    values, header = nrrd.read(str(path), index_order="C")
    assert_same_values(values, grid["values"])
    assert header["space"] == place["space"]
    for key in ("space directions", "space origin"):
        np.testing.assert_allclose(header[key], place[key], atol=1e-14)


@pytest.mark.parametrize("position", range(4))
def test_nrrd_channels_on_any_axis(geomd, tmp_path, position):
    values = np.stack([VOXELS, -VOXELS], axis=-1)
    directions = np.insert(np.eye(3), 3 - position, np.nan, axis=0)
    header = {"space": "LAS", "space directions": directions, "space origin": [1, 2, 3]}
    nrrd.write(str(path := tmp_path / "a.nrrd"), np.moveaxis(values, 3, position), header, index_order="C")
    save(geomd, path, path)
    found, header = nrrd.read(str(path), index_order="C")
    assert_same_values(found, values)
    assert (header["space"], list(header["space origin"])) == ("right-anterior-superior", [-1, 2, 3])


def test_a_text_nrrd_with_more_values_than_its_sizes_is_refused(geomd):
    with refused(saying='line 8: found "7" after the last value'):
        read(geomd, "a.nrrd", b"NRRD0004\ntype: float\ndimension: 2\nsizes: 3 2\nencoding: ascii\n\n1 2 3 4\n5 6 7 8\n")


def test_nrrd_of_the_old_kind(geomd):
    header = "NRRD0001\n# a: b\nType: unsigned char\ndimension: 2\nsizes: 2 1\nspacings: 2 nan\naxis mins: 10 5\n"
    header += "axis maxs: nan 8\ntype:=other\n"
    for rest in ("encoding: hex\nlineskip: 1\n\nskip\n0 7f\nF", "encoding: raw\nbyte skip: -1\n\nskip\x07\xff"):
        grid = read(geomd, "a.nrrd", (header + rest).replace("\n", "\r\n").encode("latin-1")).result
        assert grid["values"].tolist() == [[7, 255]]
        assert affine_of(grid)[:2].tolist() == [[2, 0, 0, 11], [0, 3, 0, 6.5]]
    with refused(saying="another file"):
        read(geomd, "a.nhdr", (header + "encoding: raw\ndata file: a.raw\n").encode())


@pytest.mark.parametrize("dtype", TYPES)
def test_nifti_in_every_type_version_and_byte_order(geomd, tmp_path, dtype):
    for kind, order in itertools.product([nibabel.Nifti1Image, nibabel.Nifti2Image], "<>"):
        image = kind(VOXELS.astype(dtype).T, OBLIQUE, kind.header_class(endianness=order), dtype=dtype)
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"before the data"))
        grid = read(geomd, "a.nii", image.to_bytes()).result
        assert_same_values(grid["values"], VOXELS.astype(dtype))
        np.testing.assert_allclose(affine_of(grid), OBLIQUE, atol=1e-6)
    save(geomd, grid, tmp_path / "b.nii.gz")
    image = nibabel.load(tmp_path / "b.nii.gz")
    assert_same_values(np.asarray(image.dataobj).T, grid["values"])
    np.testing.assert_allclose([image.get_sform(), image.get_qform()], [OBLIQUE] * 2, atol=1e-5)


@pytest.mark.parametrize("affine", [OBLIQUE, np.diag([-2.0, -2, 3, 1]), np.diag([-2.0, 2, 3, 1])])
def test_nifti_series_with_a_qform_and_a_slope(geomd, tmp_path, affine):
    series = np.stack([VOXELS, VOXELS + 1]).astype("i2")
    image = nibabel.Nifti1Image(series.T, None)
    image.set_qform(affine, code="mni")
    image.header.set_slope_inter(0.5, -1024)
    image.header["pixdim"][4] = 2.5
    grid = read(geomd, "a.nii", image.to_bytes()).result
    assert_same_values(grid["values"], np.moveaxis(series, 0, 3).astype("f4") / 2 - 1024)
    save(geomd, grid, tmp_path / "b.nii")
    back = nibabel.load(tmp_path / "b.nii")
    np.testing.assert_array_equal(back.get_fdata(), series.T / 2 - 1024)
    np.testing.assert_allclose(back.affine, affine, atol=1e-5)
    assert (back.header["sform_code"], back.header["pixdim"][4]) == (4, 2.5)


def test_nifti_is_ras_and_keeps_large_coordinates(geomd, tmp_path):
    save(geomd, oblique_grid(VOXELS, space="LPS"), path := tmp_path / "a.nii")
    np.testing.assert_allclose(nibabel.load(path).affine, RAS_TO_LPS @ OBLIQUE, atol=1e-5)
    assert type(nibabel.load(path)) is nibabel.Nifti1Image
    save(geomd, grid_of(VOXELS, origin=[500000.001, 5000000.001, 1]), path)
    assert list(nibabel.load(path).affine[:3, 3]) == [500000.001, 5000000.001, 1]


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">u2", "<f2", "<f4", ">f4"])
def test_mrc_in_every_mode(geomd, tmp_path, dtype):
    with mrcfile.new(path := tmp_path / "a.mrc", VOXELS.astype(dtype)) as file:
        file.voxel_size, file.nstart, file.header.origin = (1, 2, 4), (5, 5, 5), (0.5, 0, -7)
        file.set_extended_header(np.zeros(10, "V1"))
    save(geomd, path, path)
    assert mrcfile.validate(path)
    with mrcfile.open(path) as file:
        np.testing.assert_array_equal(file.data, VOXELS)
        assert (file.voxel_size.item(), file.header.origin.item()) == ((1, 2, 4), (0.5, 0, -7))


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_mrc_with_permuted_axes_and_a_slanted_cell(geomd, tmp_path, axes):
    stored = VOXELS.T.transpose(axes).T.astype("f4")
    with mrcfile.new(path := tmp_path / "a.map", stored) as file:
        header = file.header
        header.mapc, header.mapr, header.maps = np.add(axes, 1)
        header.mx, header.my, header.mz, header.cella, header.cellb = 10, 10, 10, (10, 20, 30), (90, 120, 90)
        file.nstart = tuple(np.take([1, -2, 4], axes))
    expected = np.array([[1, 0, -1.5, 0], [0, 2, 0, 0], [0, 0, 3 * np.sin(np.pi / 3), 0], [0, 0, 0, 1]])
    expected[:, 3] = expected @ [1, -2, 4, 1]
    for _ in range(2):
        grid = geomd.get(object=path).result
        assert_same_values(grid["values"], VOXELS.astype("f4"))
        np.testing.assert_allclose(affine_of(grid), expected, atol=1e-5)
        save(geomd, path, path)


def test_mrc_of_four_bits(geomd):
    header = bytearray(geomd.get(object=grid_of(np.zeros((2, 3), "i1")), format="mrc").content[:1024])
    struct.pack_into("<i", header, 12, 101)
    assert read(geomd, "a.mrc", header + b"\x21\x03\x54\x0f")["values"].tolist() == [[1, 2, 3], [4, 5, 15]]


def test_mrc_says_what_it_cannot_hold(geomd, tmp_path):
    assert "values were rounded" in save(geomd, grid_of(VOXELS / 7), tmp_path / "a.mrc")
    assert "origin was rounded" in save(geomd, grid_of(VOXELS, origin=[5e5 + 0.01, 5e6 + 0.1, 0]), tmp_path / "a.mrc")
    for grid in (oblique_grid(VOXELS), grid_of(VOXELS, spacing=[1, -1, 1])):
        with refused(saying="axes"):
            geomd.get(object=grid, format="mrc")


@pytest.mark.parametrize("format", ["nrrd", "nii", "nii.gz", "mrc"])
def test_cut_off_volumes_are_refused(geomd, format):
    content = geomd.get(object=grid_of(VOXELS.astype("f4")), format=format).content
    assert_cuts_are_refused(geomd, f"cut.{format}", content)


def test_absurd_sizes_are_refused_at_once(geomd):
    mrc = struct.pack("<3i", 200_000, 200_000, 1) + bytes(1012)
    nifti = nibabel.Nifti2Header()
    nifti.set_data_shape((200_000, 200_000))
    text = b"NRRD0004\ntype: uint8\ndimension: 2\nsizes: 200000 200000\nencoding: gzip\n\n"
    for name, content in [("a.mrc", mrc), ("a.nii", nifti.binaryblock + bytes(4)), ("a.nrrd", text)]:
        with refused("resource_exhausted"):
            read(geomd, name, content)
