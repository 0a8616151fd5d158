"""Writes small valid inputs into FOLDER/TARGET/: some by the tests' own writers, the rest by a daemon."""

import contextlib
import gzip
import io
import json
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import laspy
import numpy as np
import pyogrio
import rasterio
from PIL import Image
from support import geometry_files as files
from support import wire
from support.daemon import Daemon
from support.e57_files import e57, e57_examples
from support.shapes import cube

Seeds = Iterator[tuple[str, bytes | str]]

RNG = np.random.default_rng(0)
MESH = cube() | {"normals": RNG.random((8, 3)), "colors": np.full((8, 3), 9, "u1"), "face_part": np.arange(12)}
CLOUD = {"points": RNG.random((5, 3)), "intensity": RNG.random(5), "closest": RNG.random((5, 3)), "crs": "EPSG:2100"}
POLYLINE = {"vertices": RNG.random((3, 2)), "segments": np.array([[0, 1], [1, 2], [2, 0]]), "crs": "EPSG:2100"}
RASTER = {"values": RNG.random((3, 4), "f4"), "spacing": [2, -2], "crs": "EPSG:2100"}
IMAGE = {"values": RNG.integers(0, 255, (3, 4, 3), "u1"), "shape": [3, 4]}
VOLUME = {"values": RNG.integers(0, 99, (2, 3, 4), "i2"), "spacing": [1, 2, 3]}
BUNDLE = {"points": RNG.random((2, 3)), "observations": RNG.random((4, 2)), "cameras": RNG.random((2, 9))}
BUNDLE["cameras"][:, 7:] = 0  # NVM cannot hold BAL's distortion
BUNDLE |= {"camera_index": np.array([0, 0, 1, 1]), "point_index": np.array([0, 1, 0, 1])}

# The extension that reads it, the format that writes it, and the object.
WRITTEN = [(name, name, MESH) for name in ("ply", "obj", "stl", "csv", "las", "safetensors")]
WRITTEN += [(name, name, CLOUD) for name in ("ply", "csv", "las")] + [("geojson", "geojson", POLYLINE)]
WRITTEN += [(name, name, VOLUME) for name in ("npy", "nrrd", "nii", "mrc", "safetensors")]
WRITTEN += [("tif", "tif", RASTER), ("tif", "tif", IMAGE), ("png", "png", IMAGE), ("bin", "colmap_map", RASTER)]
WRITTEN += [("txt", "bal", BUNDLE), ("nvm", "nvm", BUNDLE), ("out", "bundler", BUNDLE)]
WRITTEN += [("tar", "colmap", BUNDLE), ("tar", "colmap_text", BUNDLE)]


def geopackage(geojson: str) -> bytes:
    """Without what the reader does not look at, and with small pages, so that it fits the fuzzer's length."""
    meta, _, shapes, columns = pyogrio.raw.read(geojson.encode(), columns=["a", "d"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.gpkg"
        pyogrio.raw.write(path, shapes, columns, meta["fields"], crs="EPSG:2100", geometry_type="Polygon")
        with contextlib.closing(sqlite3.connect(":memory:")) as small:
            small.executescript(f"PRAGMA page_size = 512; ATTACH '{path}' AS full")
            for table in ("a", "gpkg_geometry_columns", "gpkg_spatial_ref_sys"):
                small.execute(f"CREATE TABLE {table} AS SELECT * FROM full.{table}")
            return small.serialize()


def geometry() -> Seeds:
    ell = [(2, 0, 0), (2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0)], [[1, 2, 3, 4, 5, 0], [0, 1, 2]]
    yield from (("ply", files.mesh_ply(*ell, encoding)) for encoding in ("ascii", "binary_big_endian"))
    yield "ply", gzip.compress(files.mesh_ply(*ell), mtime=0)
    yield "ply", files.mesh_ply(*ell, "ascii").replace(b"face", b"tristrips")
    yield "obj", files.obj(*ell) + "f -1/1 -2/1/1 \\\n -3//1\n"
    textured = "# UP=y\nmtllib a\nvt 0 1\no a\nusemtl b\n" + files.obj(*ell) + "g c\nf 1/1 2/1 3/-1 4/1\n"
    yield "obj", textured
    yield "stl", files.text_stl(files.triangles_of(MESH)[:1]) * 2
    face = ([("vertex_indices", "u1", "i4"), ("texcoord", "u1", "f4")], [[p, [0.5] * 2 * len(p)] for p in ell[1]])
    yield "ply", files.ply({"vertex": ([(axis, "f4") for axis in "xyz"], ell[0]), "face": face}, "ascii")
    yield "off", files.off(*ell)
    yield "stl", files.text_stl(files.triangles_of(MESH)[:2])
    instanced = {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}}}
    yield "glb", files.mesh_glb(cube(), nodes=[{"children": [1], "rotation": [0, 1, 0, 0], "mesh": 0}, instanced])
    records = np.ones(3, [("x", "f4"), ("y", "f4"), ("z", "f8"), ("_", "u1", 2), ("rgb", "u4"), ("a", "i2", 2)])
    yield from (("pcd", files.pcd(records, encoding)) for encoding in ("ascii", "binary", "binary_compressed"))
    yield "e57", e57(e57_examples())
    yield "csv", 'Title 1\n# a\n"X (m)";Y;Z;name\n1.234,5;2;3;"a""b"\n4;5;NA;c\n'
    yield "pts", "2\n1 2 3 4 5 6 7\n1.5 2 3e1 4 5 6 7\n"
    ring = [[0, 0], [4, 0], [4, 4], [0, 0]]
    yield "geojson", json.dumps({"type": "MultiPolygon", "coordinates": [[ring, ring]]})
    properties = {"a": "b", "c": [1], "d": 1.5}
    feature = {"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": [ring]}}
    yield "geojson", json.dumps(feature)
    yield "cityjson", json.dumps(files.city())
    yield "gpkg", geopackage(json.dumps(feature))
    for point_format in (3, 8):
        las = laspy.create(point_format=point_format)
        las.add_extra_dim(laspy.ExtraBytesParams("a", "2i2", scales=[0.1, 1], offsets=[0, 0]))
        las.add_extra_dim(laspy.ExtraBytesParams("b", "i2", no_data=[0]))
        las.xyz = CLOUD["points"]
        las.withheld[1] = True
        for extension in ("las", "laz"):
            las.write(file := io.BytesIO(), do_compress=extension == "laz")
            yield extension, file.getvalue()


def grids() -> Seeds:
    yield "asc", "ncols 2\nnrows 2\nxllcorner 1\nyllcorner 2\ncellsize 1\nNODATA_value -9\n1 2\n-9 4.5\n"
    yield "nrrd", "NRRD0004\ntype: short\ndimension: 2\nsizes: 2 2\nencoding: ascii\nspacings: 1 2\n\n1 2 3 4\n"
    header = "LOCATION,A,-,B,C,1,38,23.7,2,10\n" + "COMMENTS,\n" * 6 + "DATA PERIODS,1,1,Data,Sunday,1/1,1/1\n"
    yield "epw", header + "".join(f"2023,1,1,{hour},0,?" + ",1" * 29 + "\n" for hour in range(1, 25))
    for compression in ("lzw", "deflate"):
        options = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": compression, "predictor": 3}
        options |= {"crs": "+proj=tmerc +lon_0=7 +ellps=GRS80", "transform": rasterio.Affine(1, 0.1, 5, 0, -1, 7)}
        with rasterio.MemoryFile() as memory:
            with memory.open("GTiff", 4, 3, 1, dtype="float32", nodata=-9, **options) as raster:
                raster.write(RASTER["values"], 1)
            yield "tif", memory.read()
    with rasterio.MemoryFile() as memory:
        options = {"compress": "lerc", "nodata": np.nan, "crs": "EPSG:26918+6360", "transform": options["transform"]}
        with memory.open("GTiff", 4, 3, 2, dtype="float32", **options) as raster:
            raster.write(np.where(RNG.random((2, 3, 4)) < 0.3, np.nan, 1))
        yield "tif", memory.read()
    page, description = Image.fromarray(IMAGE["values"]), "ImageJ=1\nchannels=2\nslices=2\nunit=um\n"
    page.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[page] * 3, description=description)
    yield "tif", file.getvalue()


def requests() -> Seeds:
    for fields in (
        {"target": MESH, "at": {"spacing": 0.5}, "sign": "normal", "transform": np.eye(4), "outputs": ["index"]},
        {"grid": VOLUME, "kernel": np.ones((1, 2, 2)), "parts": {"size": 2, "overlap": 1}},
        {"scene": RASTER, "at": CLOUD, "patches": "tregenza", "mask": np.ones(5, "?")},
        {"bundle": BUNDLE, "fixed_cameras": [0], "camera_priors": {"image": [0], "position": [[1, 2, 3]], "sigma": 1}},
        {"object": POLYLINE, "format": "ply"},
    ):
        yield "request-json", wire.to_json(fields)
        yield "request-safetensors", wire.encode(fields)
        parts = [f'name="{name}"\r\n\r\n{wire.to_json(value)}' for name, value in fields.items()]
        for body in (parts, ['name=object; filename="a.csv"\r\n\r\n1,2,3']):
            yield (
                "request-multipart",
                "".join(f"--B\r\nContent-Disposition: form-data; {p}\r\n" for p in body) + "--B--",
            )


def main() -> None:
    with Daemon(device="cpu") as daemon:
        written = [(target, daemon.get(object=thing, format=name).content) for target, name, thing in WRITTEN]
    for number, (target, content) in enumerate([*written, *geometry(), *grids(), *requests()]):
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"seed-{number}").write_bytes(files.upload(target, content).content)


main()
