"""PNG images and COLMAP's depth and normal maps."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support.client import refused
from support.grid_files import affine_of, assert_cuts_are_refused, assert_same_values, read, save
from support.places import facts, public_file

PIXELS = np.random.default_rng(1).integers(0, 65536, (9, 11, 4)).astype("u2")
ADAM7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]


def interlaced_png(pixels, size=None):
    """16 bits a channel, which Pillow writes only for grey."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    rows = [row for top, down, left, across in ADAM7 for row in pixels[top::down, left::across]]
    header = struct.pack(">IIBBBBB", *(size or pixels.shape[1::-1]), 16, [0, 4, 2, 6][pixels.shape[2] - 1], 0, 0, 1)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


@pytest.mark.parametrize("name", ["pcl_logo_rgba.png", "tum_depth.png"])
def test_public_images_match_pillow_and_survive_round_trips(geomd, tmp_path, name):
    path = public_file(f"images/{name}")
    expected = np.array(Image.open(path))
    for extension in ("tif", "nrrd", "nii", "png"):
        save(geomd, path, copy := tmp_path / f"copy.{extension}")
        assert_same_values(geomd.get(object=copy)["values"], expected)
    assert_same_values(np.array(Image.open(copy)), expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_interlaced(geomd, channels):
    grid = read(geomd, "a.PNG", interlaced_png(PIXELS[..., :channels])).result
    back = read(geomd, "b.png", geomd.get(object=grid, format="png").content)
    assert_same_values(back["values"], PIXELS[..., :channels].squeeze())


@pytest.mark.parametrize(
    ("mode", "options", "read_as"),
    [("1", {}, "L"), ("L", {}, "L"), ("LA", {}, "LA"), ("P", {}, "RGB"), ("P", {"transparency": 0}, "RGBA")],
)
def test_modes_match_pillow(geomd, tmp_path, mode, options, read_as):
    Image.fromarray(PIXELS[..., :3].astype("u1")).convert(mode).save(tmp_path / "a.png", **options)
    save(geomd, tmp_path / "a.png", tmp_path / "b.png")
    expected = np.array(Image.open(tmp_path / "a.png").convert(read_as))
    assert_same_values(np.array(Image.open(tmp_path / "b.png")), expected)


def test_png_keeps_the_place_of_a_grid(geomd, tmp_path):
    turned = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    grid = {"kind": "grid", "values": PIXELS[..., 0], "origin": [4e5, 0.1], "spacing": [2, -3], "axes": turned}
    save(geomd, grid | {"crs": "EPSG:2100"}, tmp_path / "a.png")
    back = geomd.get(object=tmp_path / "a.png").result
    assert_same_values(affine_of(back), affine_of(grid))
    assert back["crs"] == "EPSG:2100"
    with refused(saying="axes"):
        geomd.get(object=grid | {"axes": [[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]}, format="png")


def test_fractions_are_rounded_only_if_they_come_from_an_image(geomd, tmp_path):
    Image.new("L", (3, 1)).save(path := tmp_path / "a.png")
    values = np.array([[-3, 7.6, 300]], "f4")
    assert "rounded" in save(geomd, geomd.get(object=path).result | {"values": values}, path)
    assert np.array(Image.open(path)).tolist() == [[0, 8, 255]]
    with refused(saying="whole numbers"):
        geomd.get(object={"kind": "grid", "values": values}, format="png")


def test_bad_images_are_refused(geomd):
    assert_cuts_are_refused(geomd, "a.png", interlaced_png(PIXELS))
    assert_cuts_are_refused(geomd, "a.bin", b"3&2&1&" + bytes(24))
    for name, content in [("a.png", interlaced_png(PIXELS, (200_000, 200_000))), ("a.bin", b"200000&200000&1&")]:
        with refused("resource_exhausted"):
            read(geomd, name, content)


def test_public_depth_map(geomd):
    name = "images/colmap_depth.geometric.bin"
    depth, known = geomd.get(object=public_file(name))["values"], facts(name)
    assert depth.shape == (known["height"], known["width"])
    assert depth[depth > 0].mean(dtype=float) == pytest.approx(known["mean"])
    assert geomd.get(object=public_file(name), format="colmap_map").content == public_file(name).read_bytes()


def test_normal_maps_are_stored_by_plane(geomd):
    normals = PIXELS[..., :3].astype("f4")
    content = b"11&9&3&" + np.moveaxis(normals, 2, 0).tobytes()
    grid = read(geomd, "a.jpg.photometric.bin", content).result
    assert_same_values(grid["values"], normals)
    assert geomd.get(object=grid, format="colmap_map").content == content
