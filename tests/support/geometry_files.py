"""Small files of meshes, clouds and polylines, written from the formats' descriptions."""

import io
import json
import struct

import numpy as np

from support.client import Upload

PLY_TYPES = {"i1": "char", "u1": "uint8", "i2": "int16", "u2": "ushort", "i4": "int", "u4": "uint"}
PLY_TYPES |= {"f4": "float32", "f8": "double"}


def upload(name, content):
    return Upload(name, content.encode() if isinstance(content, str) else bytes(content))


def read(geomd, name, content):
    return geomd.get(object=upload(name, content))


def warnings(answer):
    return " ".join(answer.summary.get("warnings", []))


def ply(elements, encoding="binary_little_endian", newline="\n"):
    """`elements` maps a name to (properties, rows). A property is (name, type), or (name, count type, item type)."""
    header, body = ["ply", f"format {encoding} 1.0", "comment made for a test"], b""
    order = ">" if encoding == "binary_big_endian" else "<"
    for name, (properties, rows) in elements.items():
        header.append(f"element {name} {len(rows)}")
        for label, *types in properties:
            header.append(" ".join(["property", *["list"] * (len(types) - 1), *map(PLY_TYPES.get, types), label]))
        for row in rows:
            values = []
            for (_, *types), value in zip(properties, row):
                is_list = len(types) == 2
                values += (
                    [(len(value), types[0]), *((item, types[1]) for item in value)] if is_list else [(value, *types)]
                )
            if encoding == "ascii":
                body += (" ".join(str(value) for value, _ in values) + newline).encode()
            else:
                body += b"".join(np.array(value, order + dtype).tobytes() for value, dtype in values)
    return newline.join([*header, "end_header", ""]).encode() + body


def mesh_ply(vertices, polygons, encoding="binary_little_endian"):
    vertex = ([(axis, "f4") for axis in "xyz"], vertices)
    return ply({"vertex": vertex, "face": ([("vertex_indices", "u1", "i4")], [[p] for p in polygons])}, encoding)


def obj(vertices, polygons):
    lines = [f"v {x} {y} {z}" for x, y, z in vertices]
    return "\n".join(lines + ["f " + " ".join(str(i + 1) for i in polygon) for polygon in polygons]) + "\n"


def off(vertices, polygons):
    lines = ["OFF", f"{len(vertices)} {len(polygons)} 0", *(f"{x} {y} {z}" for x, y, z in vertices)]
    return "\n".join(lines + [" ".join(map(str, [len(polygon), *polygon])) for polygon in polygons]) + "\n"


def binary_stl(triangles, title=b"", count=None):
    records = np.zeros(len(triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["corners"] = triangles
    return title.ljust(80) + struct.pack("<I", len(triangles) if count is None else count) + records.tobytes()


def text_stl(triangles):
    corners = ["".join(f"  vertex {x:e} {y:e} {z:e}\n" for x, y, z in triangle) for triangle in triangles]
    facets = "".join(f"facet normal 0 0 0\n outer loop\n{text} endloop\nendfacet\n" for text in corners)
    return f"solid a vertex part\n{facets}endsolid a vertex part\n"


def pcd(records, encoding):
    """`records` is a structured array."""
    fields = [(name, records.dtype[name]) for name in records.dtype.names]
    lines = {
        "FIELDS": ["_" if name.startswith("_") else name for name, _ in fields],
        "SIZE": [dtype.base.itemsize for _, dtype in fields],
        "TYPE": [dtype.base.kind.upper() for _, dtype in fields],
        "COUNT": [int(np.prod(dtype.shape)) for _, dtype in fields],
        "WIDTH": [len(records)],
        "HEIGHT": [1],
        "POINTS": [len(records)],
        "DATA": [encoding],
    }
    header = "# .PCD v0.7\n" + "".join(" ".join(map(str, [key, *words])) + "\n" for key, words in lines.items())
    if encoding == "ascii":
        rows = [" ".join(str(value) for name, _ in fields for value in np.ravel(row[name])) for row in records]
        return (header + "\n".join(rows) + "\n").encode()
    if encoding == "binary":
        return header.encode() + records.tobytes()
    plain = b"".join(records[name].tobytes() for name, _ in fields)
    runs = [plain[start : start + 32] for start in range(0, len(plain), 32)]
    packed = b"".join(bytes([len(run) - 1]) + run for run in runs)  # LZF's literal runs
    return header.encode() + struct.pack("<II", len(packed), len(plain)) + packed


def glb(arrays, **document):
    """Each array gets the buffer view and the accessor of its position, unless the document lists its own."""
    binary, views, accessors = b"", [], []
    for array in arrays:
        code = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}[array.dtype.str[1:]]
        kind = "SCALAR" if array.ndim == 1 else "MAT4" if array.shape[1] == 16 else f"VEC{array.shape[1]}"
        accessors.append({"bufferView": len(views), "componentType": code, "count": len(array), "type": kind})
        views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": array.nbytes})
        binary += array.tobytes() + b"\0" * (-array.nbytes % 4)
    usual = {"asset": {"version": "2.0"}, "buffers": [{"byteLength": len(binary)}]}
    text = json.dumps(usual | {"bufferViews": views, "accessors": accessors} | document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def mesh_glb(mesh, **document):
    meshes = [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}]
    arrays = [mesh["vertices"].astype("f4"), mesh["faces"].astype("u2").ravel(), *document.pop("arrays", [])]
    return glb(arrays, **{"meshes": meshes, "nodes": [{"mesh": 0}], "scenes": [{"nodes": [0]}]} | document)


def triangles_of(mesh):
    return np.asarray(mesh["vertices"], "f8")[mesh["faces"]]


def area_vectors(mesh):
    a, b, c = triangles_of(mesh).transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


def volume(mesh):
    return np.sum(area_vectors(mesh) * triangles_of(mesh)[:, 0]) / 3


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def city():
    """CityJSON: a house of 10 × 8 × 6 whose part has a roof with a hole of 2 × 2, a plain shed, and a tree."""
    box = [[x, y, z] for z in (0, 600) for y in (0, 800) for x in (0, 1000)]
    hole = [[400, 300, 600], [400, 500, 600], [600, 500, 600], [600, 300, 600]]
    sides = [[[0, 2, 3, 1]], [[0, 1, 5, 4]], [[1, 3, 7, 5]], [[3, 2, 6, 7]], [[2, 0, 4, 6]], [[4, 5, 7, 6]]]
    kinds = {
        "surfaces": [{"type": f"{name}Surface"} for name in ("Ground", "Wall", "Roof")],
        "values": [[0, 1, 1, 1, None, 2]],
    }
    detailed = {
        "type": "Solid",
        "lod": "2.2",
        "boundaries": [[*sides[:5], [sides[5][0], [8, 9, 10, 11]]]],
        "semantics": kinds,
    }
    shed = {"type": "MultiSolid", "lod": "1.2", "boundaries": [[[[[i + 12 for i in side[0]]] for side in sides]]]}
    tree = {
        "type": "GeometryInstance",
        "template": 0,
        "boundaries": [19],
        "transformationMatrix": np.diag([2, 2, 2, 1]).ravel().tolist(),
    }
    return {
        "type": "CityJSON",
        "version": "2.0",
        "metadata": {"referenceSystem": "https://www.opengis.net/def/crs/EPSG/0/7415"},
        "transform": {"scale": [0.01] * 3, "translate": [85000, 447000, 1]},
        "CityObjects": {
            "house-0": {
                "type": "BuildingPart",
                "parents": ["house"],
                "geometry": [{"type": "Solid", "lod": "1.2", "boundaries": [sides]}, detailed],
            },
            "house": {"type": "Building", "geometry": [{"type": "MultiSurface", "lod": "0", "boundaries": sides[:1]}]},
            "shed": {"type": "Building", "parents": ["street"], "geometry": [shed]},
            "street": {"type": "CityObjectGroup", "children": ["shed"]},
            "tree": {"type": "SolitaryVegetationObject", "geometry": [tree]},
        },
        "vertices": box + hole + [[x // 2 + 2000, y // 2, z // 2] for x, y, z in box],
        "geometry-templates": {
            "templates": [{"type": "MultiSurface", "lod": "3", "boundaries": [[[0, 1, 2]]]}],
            "vertices-templates": [[0, 0, 0], [1, 0, 0], [0, 0, 1]],
        },
    }
