"""BAL, Bundler, NVM and COLMAP files, against the known costs of public problems and against pycolmap."""

import io
import itertools
import tarfile

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.client import Upload, refused
from support.grid_files import assert_cuts_are_refused, read, warnings_of
from support.places import public_file

EXTENSIONS = {"bal": "txt", "bundler": "out", "nvm": "nvm", "colmap": "tar", "colmap_text": "tar"}

# Cameras, points, observations, cost, and the formats that cannot hold the lenses.
PUBLIC = {
    "bal/problem-21-11315-pre.txt.gz": (21, 11315, 36455, 4413239.314, ["nvm"]),
    "bal/problem-49-7776-pre.txt.gz": (49, 7776, 31843, 850912.4607, ["nvm"]),
    "bal/dubrovnik-3-7-pre.txt": (3, 7, 19, 2764.219984, ["nvm"]),
    "bundler/Balbianello.out": (5, 544, 1417, 126.9283, ["nvm"]),
    "bundler/kermit.out": (11, 634, 2039, 247.9434, ["nvm"]),
    "nvm/model.nvm": (22, 853, 3219, 2533.720, []),
    "colmap/crane_mast": (8, 2122, 6037, 5841.335, ["nvm"]),
    "colmap/astrovision": (4, 1465, 4673, 0, ["bal", "bundler", "nvm"]),
    "colmap/maupertuis": (4, 1039, 3355, 403.49049, []),
    "colmap/maupertuis_rigs": (4, 1039, 3355, 403.49049, []),
}

BAL = "2 2 3\n0 0 -1.5 2\n1 0 3 4\n1 1 5 6e0\n" + "0.1\n0\n0\n1\n2\n-9\n500\n0\n0\n" * 2 + "1\n2\n3\n4\n5\n6\n"

MODEL = {
    "cameras.txt": "# Cameras\n7 OPENCV 640 480 500 510 320 240 0.1 0 0 0\n3 SIMPLE_PINHOLE 64 48 50 32 24\n",
    "images.txt": "# Number of images: 3, mean\n9 1 0 0 0 0 0 4 7 day 1/café 2.jpg\n1 2 -1 3.5 4 50 5 6 8\n"
    "2 0 1 0 0 1 0 4 3 blank.jpg\n\n5 0.5 0.5 0.5 0.5 0 1 4 7 b.jpg\n7 8 8 9 10 50\n",
    "points3D.txt": "50 1 2 3 255 0 9 0.25 5 1 9 1\n8 0 1 0 1 2 3 -1 9 2 5 0\n",
}
RIGS = {
    "rigs.txt": "4 1 CAMERA 7\n6 1 CAMERA 3\n",
    "frames.txt": "11 4 1 0 0 0 0 0 4 1 CAMERA 7 9\n12 6 0 1 0 0 1 0 4 1 CAMERA 3 2\n"
    "13 4 0.5 0.5 0.5 0.5 0 1 4 1 CAMERA 7 5\n",
}


def uploads(files):
    return [Upload(name, text.encode() if isinstance(text, str) else text) for name, text in files.items()]


def untar(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def pycolmap_reads(files, folder):
    folder.mkdir()
    for upload in uploads(files):
        (folder / upload.name).write_bytes(upload.content)
    return pytest.importorskip("pycolmap").Reconstruction(folder)


def cost(bundle):
    """For the lens models that the public files and their conversions have."""
    camera, seen = bundle["camera_index"], bundle["observations"]
    pose = np.array(bundle.get("cameras", bundle.get("poses")))[camera]
    point = Rotation.from_rotvec(pose[:, :3]).apply(np.array(bundle["points"])[bundle["point_index"]]) + pose[:, 3:6]
    plane = point[:, :2] / point[:, 2:]
    if "cameras" in bundle:
        focal, centre, radial = -pose[:, 6:7], 0, pose[:, 7:]
    else:
        (model,) = set(bundle["lens_models"])
        lens = np.pad(bundle["lenses"], [(0, 0), (0, 3)])[bundle["lens_index"][camera]]
        focal, centre, radial = np.split(lens, [2, 4] if model == "PINHOLE" else [1, 3], axis=1)
        if model == "NVM_RADIAL":
            seen, radial = seen * (1 + radial[:, :1] * (seen**2).sum(1, keepdims=True) / focal**2), 0 * radial
    squared = (plane**2).sum(1, keepdims=True)
    projected = focal * plane * (1 + radial[:, :1] * squared + radial[:, 1:2] * squared**2) + centre
    return ((projected - seen) ** 2).sum() / 2


@pytest.mark.parametrize("name", PUBLIC)
def test_public_bundles_keep_their_cost_in_each_format_that_can_hold_them(geomd, name):
    *counts, expected, unfit = PUBLIC[name]
    path = public_file(f"bundles/{name}")
    bundles = [geomd.get(object=path).result]
    for format, extension in EXTENSIONS.items():
        if format in unfit:
            with refused(field="format", saying="lens"):
                geomd.get(object=path, format=format)
        else:
            bundles.append(read(geomd, f"a.{extension}", geomd.get(object=path, format=format).content).result)
    for bundle in bundles:
        cameras = bundle.get("cameras", bundle.get("poses"))
        assert [len(cameras), len(bundle["points"]), len(bundle["observations"])] == counts
        assert cost(bundle) == pytest.approx(expected, rel=1e-6, abs=1e-6)
        np.testing.assert_array_equal(bundle["points"], bundles[0]["points"])


@pytest.mark.parametrize(("name", "format"), [("bundler/kermit.out", "bundler"), ("nvm/model.nvm", "nvm")])
def test_view_lists_are_written_back_as_they_were(geomd, name, format):
    path = public_file(f"bundles/{name}")
    written = geomd.get(object=path, format=format).content.decode().split()
    for ours, theirs in zip(written[:-1], path.read_text().split()):
        assert ours == theirs or abs(float(ours)) == pytest.approx(abs(float(theirs)), abs=1e-6)


@pytest.mark.parametrize("format", ["colmap", "colmap_text"])
@pytest.mark.parametrize("name", ["bundler/kermit.out", "nvm/model.nvm", "colmap/crane_mast", "colmap/maupertuis_rigs"])
def test_pycolmap_finds_the_same_cost(geomd, tmp_path, name, format):
    files = untar(geomd.get(object=public_file(f"bundles/{name}"), format=format).content)
    model, total = pycolmap_reads(files, tmp_path / "model"), 0
    for image in model.images.values():
        for keypoint in image.get_observation_points2D():
            total += ((image.project_point(model.points3D[keypoint.point3D_id].xyz) - keypoint.xy) ** 2).sum() / 2
    assert total == pytest.approx(PUBLIC[name][3], rel=1e-6)


@pytest.mark.parametrize("files", [MODEL, MODEL | RIGS])
def test_ids_names_keypoints_tracks_and_colours_survive(geomd, tmp_path, files):
    binary = untar(geomd.get(object=uploads(files), format="colmap").content)
    text = untar(geomd.get(object=uploads(binary), format="colmap_text").content)
    assert text.keys() == files.keys()
    for name in files:
        ours, theirs = (
            [line for line in content.splitlines() if not line.startswith("#")]
            for content in (text[name].decode(), files[name])
        )
        assert len(ours) == len(theirs)
        for a, b in itertools.zip_longest(" ".join(ours).split(), " ".join(theirs).split()):
            assert a == b or float(a) == pytest.approx(float(b), abs=1e-15)
    model = pycolmap_reads(binary, tmp_path / "model")
    assert (model.images[9].name, model.images[2].num_points2D()) == ("day 1/café 2.jpg", 0)
    assert model.images[9].frame_id == (11 if "rigs.txt" in files else 9)


def test_every_lens_model_matches_pycolmap(geomd, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    for number in range(18):
        camera = pycolmap.Camera.create_from_model_id(1, pycolmap.CameraModelId(number), 500, 640, 480)
        model = pycolmap.Reconstruction()
        model.add_camera_with_trivial_rig(camera)
        model.write(tmp_path)
        bundle = geomd.get(object=tmp_path)
        assert (bundle["lens_models"], list(bundle["lenses"][0])) == ([camera.model.name], list(camera.params))


def test_a_model_from_windows_among_other_files(geomd):
    files = {name.upper(): "\ufeff" + text.replace("\n", "\r\n") for name, text in MODEL.items()}
    found = geomd.get(object=uploads({"project.ini": "", "notes.txt": "1 2 3", **files}), format="colmap")
    assert found.content == geomd.get(object=uploads(MODEL), format="colmap").content


def test_a_bundle_whose_observations_were_edited_is_still_written(geomd, tmp_path):
    bundle = geomd.get(object=uploads(MODEL)).result
    bundle |= {name: bundle[name][:3] for name in ("observations", "camera_index", "point_index")}
    answer = geomd.get(object=bundle, format="colmap")
    assert not warnings_of(answer)
    assert pycolmap_reads(untar(answer.content), tmp_path / "model").compute_num_observations() == 3


@pytest.mark.parametrize(
    ("name", "old", "new", "saying"),
    [
        ("cameras.txt", "OPENCV", "PANINI", 'cameras.txt: line 2: the camera model "PANINI"'),
        ("cameras.txt", " 32 24", " 32", "line 3"),
        ("cameras.txt", "\n3 ", "\n7 ", "used twice"),
        ("images.txt", "4 3 blank", "4 1 blank", "images.txt: line 4: the id 1"),
        ("images.txt", "5 0.5 0.5 0.5 0.5 0 1 4 7 b.jpg\n7 8 8 9 10 50\n", "", "cut off"),
        ("points3D.txt", "8 0 1 0 1 2 3 -1 9 2 5 0\n", "", "cut off"),
        ("points3D.txt", "50 1 2", "50 nan 2", "points3D.txt: line 1"),
        ("points3D.txt", "9 2 5 0", "9 3 5 0", "keypoint 3 is out of range"),
        ("points3D.txt", " 5 0\n", "", "cut off"),
        ("rigs.txt", "4 1 CAMERA 7", "4 2 CAMERA 3 CAMERA 7 0", "its rig has no pose"),
    ],
)
def test_bad_models(geomd, name, old, new, saying):
    files = MODEL | RIGS
    with refused(saying=saying):
        geomd.get(object=uploads(files | {name: files[name].replace(old, new)}))


def test_a_model_that_was_trimmed_by_hand_is_read_with_warnings(geomd):
    files = MODEL | {"points3D.txt": "# Number of points: 1\n50 1 2 3 255 0 9 0.25 5 1 9 1\n"}
    files["images.txt"] = files["images.txt"].replace("images: 3", "images: 4")
    bundle = geomd.get(object=uploads(files))
    assert len(bundle["observations"]) == 2
    assert "header says 4" in warnings_of(bundle) and "unmatched" in warnings_of(bundle)


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_may_have_long_paths(geomd, dialect):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=dialect) as archive:
        for upload in uploads(MODEL):
            entry = tarfile.TarInfo("relevé/" * 15 + upload.name)
            entry.size = len(upload.content)
            archive.addfile(entry, io.BytesIO(upload.content))
    assert read(geomd, "a.tar", packed.getvalue())["point_ids"].tolist() == [50, 8]


def test_missing_and_cut_off_model_files(geomd):
    archive = geomd.get(object=uploads(MODEL | RIGS), format="colmap").content
    assert_cuts_are_refused(geomd, "a.tar", archive, spare=512)
    files = untar(archive)
    for name, content in files.items():
        with refused(saying=f"lacks {name}"):
            geomd.get(object=uploads({other: files[other] for other in files if other != name}))
        for length in range(0, len(content), 13):
            with refused(saying=name):
                geomd.get(object=uploads(files | {name: content[:length]}))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BAL.replace("\n", "\r\n\r\n"),
        "# by hand\n" + BAL.replace(" ", "\t").rstrip(),
        BAL.replace(" ", ",").replace("\n", ",,\n"),
        BAL.replace(" ", ";").replace(".", ","),
        BAL.replace(".", ","),
    ],
)
def test_bal_as_people_save_it(geomd, text):
    assert geomd.get(object=Upload("a.TXT", text.encode()), format="bal").content.decode() == BAL.replace("e0", "")


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [("1 1 5", "1 2 5", "line 4: a point index is 2"), ("-1.5", "inf", "line 2"), ("5\n6\n", "5\n6\n7\n", "line 29")],
)
def test_bad_bal(geomd, old, new, saying):
    with refused(saying=saying):
        read(geomd, "a.txt", BAL.replace(old, new).encode())


@pytest.mark.parametrize(("format", "spare"), [("bal", 1), ("bundler", 1), ("nvm", 7)])
def test_cut_off_text_is_refused(geomd, format, spare):
    content = geomd.get(object=Upload("a.txt", BAL.encode()), format=format).content
    assert_cuts_are_refused(geomd, f"a.{format}", content, spare)


def test_a_txt_is_bal_by_its_shape(geomd):
    assert read(geomd, "a.txt", b"2 2 3\n0 0 1\n1 0 3\n")["kind"] == "cloud"
    with refused(saying="cut off"):
        read(geomd, "a.txt", BAL[:40].encode())


def test_nvm_with_matrices_spaces_and_two_models(geomd):
    text = "NVM_V3_R9T\n1\nmy photo.jpg 500 0 -1 0 1 0 0 0 0 1 1 2 3 0.1 0\n1\n1 2 3 4 5 6 1 0 77 8 9\n2\n"
    bundle = read(geomd, "a.nvm", text.encode())
    np.testing.assert_allclose(bundle["poses"], [[0, 0, np.pi / 2, 1, 2, 3]])
    assert (bundle["image_names"], bundle["lenses"].tolist()) == (["my photo.jpg"], [[500, 0, 0, 0.1]])
    assert "more than one model" in warnings_of(bundle)


@pytest.mark.parametrize("file_format", ["bundler", "colmap"])
@pytest.mark.parametrize(("dtype", "full"), [("u1", 255), ("i8", 255), ("u2", 65535), ("f4", 1)])
def test_colours_of_any_type_keep_their_brightness(geomd, file_format, dtype, full):
    colors = np.array([[255, 0, 51], [1, 128, 254]])
    bundle = read(geomd, "a.txt", BAL.encode()).result | {"colors": (colors * full / 255).astype(dtype)}
    written = geomd.get(object=bundle, format=file_format).content
    assert read(geomd, f"a.{EXTENSIONS[file_format]}", written)["colors"].tolist() == colors.tolist()
