"""PLY, OBJ, STL, OFF and GLB."""

import gzip
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import geometry_files as files
from support.client import refused
from support.geometry_files import area_vectors, read, triangles_of, upload, volume, warnings
from support.places import facts, public_file
from support.shapes import cube

CUBE = cube()
TRIANGLES = triangles_of(CUBE)
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
PUBLIC = "bunny.ply fandisk.obj screwdriver_big_endian.ply quadknot.obj multibody_ascii.stl plate_holes_binary.STL"
PUBLIC += " milk_truck.glb nested.glb delft_rd.obj"


@pytest.mark.parametrize("name", PUBLIC.split())
def test_public_meshes_have_their_facts_and_survive_every_format(geomd, name):
    path, known = public_file(f"meshes/{name}"), facts(f"meshes/{name}")
    mesh = geomd.get(object=path)
    assert len(mesh["vertices"]) == known["distinct_positions" if "stl" in name.lower() else "vertices"]
    assert len(mesh["faces"]) == known["triangles"] and not warnings(mesh)
    assert_allclose([mesh["vertices"].min(0), mesh["vertices"].max(0)], [known["min"], known["max"]], atol=1e-7, rtol=0)
    assert_allclose(np.linalg.norm(area_vectors(mesh), axis=1).sum(), known["area"], rtol=1e-7)
    if "volume" in known:
        assert_allclose(volume(mesh), known["volume"], rtol=1e-7)
    for extension in ("ply", "obj", "stl"):
        written = geomd.get(object=path, format=extension)
        expected = triangles_of(mesh).astype("f4" if extension == "stl" else "f8")
        assert_array_equal(triangles_of(read(geomd, f"again.{extension}", written.content)), expected)
        assert ("precision" in warnings(written)) == (extension == "stl" and name == "delft_rd.obj")


@pytest.mark.parametrize(
    ("size", "place", "is_pair", "is_warned"),
    [
        (100.1, 0.3, False, False),
        (100.1, 5000.3, False, False),
        (1000.1, 5e6 + 0.3, False, True),
        (1e5, 5e6 + 0.3, False, False),
        (1e5, 5e6 + 0.3, True, True),
    ],
)
def test_stl_warns_only_of_rounding_that_matters(geomd, size, place, is_pair, is_warned):
    """The last is two boxes of 10, which lie `size` apart."""
    corners = np.asarray(CUBE["vertices"], float)
    mesh = {"vertices": corners * size + place, "faces": CUBE["faces"]}
    if is_pair:
        mesh = {
            "vertices": np.r_[10 * corners, 10 * corners + size] + place,
            "faces": np.r_[CUBE["faces"], CUBE["faces"] + 8],
        }
    assert ("precision" in warnings(geomd.get(object=mesh, format="stl"))) == is_warned


@pytest.mark.parametrize("extension", ["ply", "obj", "stl"])
def test_trimesh_reads_what_is_written(geomd, extension):
    trimesh = pytest.importorskip("trimesh")
    colors = np.arange(24, dtype="u1").reshape(8, 3) * 10
    mesh = CUBE | {"colors": colors, "normals": CUBE["vertices"] - 0.5, "face_part": np.arange(12), "é b": np.ones(8)}
    content = geomd.get(object=mesh | {"crs": "EPSG:2100"}, format=extension).content
    loaded = trimesh.load(io.BytesIO(content), extension, process=False)
    assert_array_equal(loaded.triangles, TRIANGLES)
    if extension != "stl":
        assert_array_equal(loaded.visual.vertex_colors[:, :3], colors)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_takes_any_order_of_elements_and_properties(geomd, encoding, newline):
    corners = [(0, 0, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0.5), (3, 3, 0)]
    vertex = [("quality", "i2"), ("z", "f8"), ("views", "u1", "u2"), ("y", "i1"), ("x", "f4")]
    vertex += [("blue", "u1"), ("green", "u1"), ("red", "u1")]
    face = [("texcoord", "u1", "f4"), ("label", "u2"), ("vertex_index", "i4", "u2")]
    elements = {
        "camera": ([("focal", "f4")], [[35]]),
        "face": (face, [[[0.5, 0.5], 7, [0, 1, 2, 3]], [[], 8, [0, 1]], [[], 9, [1, 4, 2]]]),
        "vertex": (vertex, [[-i, z, [1] * i, y, x, 3, 2, 1] for i, (x, y, z) in enumerate(corners)]),
        "edge": ([("vertex1", "i4"), ("vertex2", "i4")], [[0, 1]]),
    }
    mesh = read(geomd, "Pièce 1.PLY", files.ply(elements, encoding, newline))
    assert_array_equal(mesh["vertices"], corners)
    assert mesh["faces"].tolist() == [[0, 1, 2], [0, 2, 3], [1, 4, 2]]
    assert mesh["face_label"].tolist() == [7, 7, 9] and "fewer than three corners" in warnings(mesh)
    assert mesh["quality"].dtype == "i2" and mesh["quality"].tolist() == [0, -1, -2, -3, -4]
    assert mesh["colors"].dtype == "u1" and mesh["colors"].tolist() == [[1, 2, 3]] * 5


def test_ply_strips_alternate_and_restart(geomd):
    vertex = ([(axis, "f4") for axis in "xyz"], [(i // 2, 1 - i % 2, 0) for i in range(8)])
    strips = ([("vertex_indices", "i4", "i4")], [[[0, 1, 2, 3, 4, -1, 4, 5, 6, 7]]])
    mesh = read(geomd, "a.ply", files.ply({"vertex": vertex, "tristrips": strips}))
    assert area_vectors(mesh).tolist() == [[0, 0, 0.5]] * 5


def test_ply_with_no_faces_is_a_cloud_in_its_declared_type(geomd):
    cloud = read(geomd, "a.ply", files.mesh_ply([(0.1, 2, 3)], [], "ascii"))
    assert cloud["kind"] == "cloud" and cloud["points"].dtype == "f4"


def test_ply_keeps_every_field_and_the_crs(geomd):
    rng = np.random.default_rng(1)
    fields = {f"a_{dtype}": rng.integers(0, 100, 8).astype(dtype) for dtype in files.PLY_TYPES}
    fields |= {"closest": rng.random((8, 3)), "one": rng.random((8, 1)), "face_weights": rng.random((12, 3))}
    fields |= {"normals": rng.random((8, 3)), "face_colors": np.ones((12, 4), "u1"), "big": np.arange(8) << 40}
    fields |= {"Höhe m\nend_header\nproperty": rng.random(8), "=1+1": rng.random(8)}
    mesh = CUBE | fields | {"crs": 'LOCAL_CS["site grid",\n' + "x" * 500 + "]"}
    content = geomd.get(object=mesh, format="ply").content
    lines = content[: content.index(b"end_header")].decode("ascii").splitlines()
    assert all(len(line.split()) == 3 for line in lines[1:] if "list" not in line)
    again = read(geomd, "a.ply.gz", gzip.compress(content))
    assert again.result.keys() == mesh.keys() | {"kind"}
    for name, value in mesh.items():
        assert_array_equal(again[name], value)


def star(rng, count):
    angles = (np.arange(count) + rng.random(count) * 0.9) * 2 * np.pi / count
    return rng.uniform(0.2, 1, (count, 1)) * np.c_[np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("extension", ["obj", "off", "ply"])
def test_concave_polygons_are_covered_exactly_once(geomd, extension):
    rng = np.random.default_rng(2)
    ell = [(2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 1), (0, 0), (1, 0)]
    keyhole = [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0), (1, 1), (1, 3), (3, 3), (3, 1), (1, 1)]
    outlines = [np.roll(shape, shift, 0) for shape in (ell, keyhole) for shift in range(len(shape))]
    for outline in outlines + [star(rng, count) for count in (4, 5, 6, 7, 9, 30, 200)]:
        x, y = outline.T
        frame = np.linalg.qr(rng.normal(size=(3, 3)))[0] if outline.dtype == "f8" else np.eye(3)[rng.permutation(3)]
        write = {"obj": files.obj, "off": files.off, "ply": files.mesh_ply}[extension]
        mesh = read(geomd, f"a.{extension}", write(outline @ frame[:2], [range(len(outline))]))
        areas = area_vectors(mesh) @ np.cross(frame[0], frame[1])
        assert len(areas) == len(outline) - 2 and areas.min() > -1e-7
        assert_allclose(areas.sum(), (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2, rtol=1e-5)


def test_a_polygon_with_very_many_corners_is_split(geomd):
    outline = np.pad(star(np.random.default_rng(3), 20000), ((0, 0), (0, 1)))
    assert area_vectors(read(geomd, "a.obj", files.obj(outline, [range(20000)])))[:, 2].min() >= 0


def test_obj_takes_every_form_of_index_and_several_objects(geomd):
    text = "\ufeff# a\nmtllib no.mtl\no a\nf 1 2 3\nv 0 0 0\nv\t1 0 0 1\n v 0 1e0 0 # c\nvt 0 0\nvn 0 0 1\nusemtl x\n"
    text += "f 1/1 2/1 3/1\nf 1//1 2//1 \\\n 3//1\no b\ng c d\ns off\nv 0 0 1,5\nf -1/-1/-1 -2/1/1 -3/1/1"
    for newline in ("\n", "\r\n", "\r"):
        mesh = read(geomd, "a.obj", text.replace("\n", newline))
        assert mesh["vertices"].tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.5]]
        assert mesh["faces"].tolist() == [[0, 1, 2]] * 3 + [[3, 2, 1]] and "normals" not in mesh.result


def test_obj_lines_may_mix_the_usual_forms_with_others(geomd):
    vertices = "v 0 0 0\nv 1  0 0\nv 1 1,0\t0\nv 0 1 0 \n" + "vn 0 0 1\n" * 4
    faces = "f 1 2 3 \nf 1 2 3 4\nf 1 -3 3\nf 1 2  3#4\nf 1 2 3 \\\n4\nf 1//1 2/4/2 3//-2\n" * 100
    mesh = read(geomd, "a.obj", vertices + faces)
    assert mesh["vertices"].tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]] and "normals" in mesh.result
    triangle, quad = [[0, 1, 2]], [[0, 1, 2], [0, 2, 3]]
    assert mesh["faces"].tolist() == (triangle + quad + 2 * triangle + quad + triangle) * 100
    assert "normals" not in read(geomd, "a.obj", vertices + faces + "f 1//1 2//2 3//4\n").result


def test_holes_that_mirror_each_other_do_not_cancel(geomd):
    corners = np.array([[1, 0, 0], [-1, -0.0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])
    faces = np.array([[x, y, z] for x in (0, 1) for y in (2, 3) for z in (4, 5)])
    for kept in range(1, 256):
        mesh = {"vertices": corners, "faces": faces[[bool(kept >> face & 1) for face in range(8)]]}
        assert geomd.describe(object=mesh).summary["closed"] == (kept == 255)


def test_obj_keeps_colours_and_normals_that_belong_to_vertices(geomd):
    mesh = CUBE | {"normals": CUBE["vertices"] - 0.5, "colors": CUBE["vertices"] / 4, "distance": np.ones(8)}
    written = geomd.get(object=mesh, format="obj")
    assert "distance" in warnings(written)
    for name in ("normals", "colors"):
        assert_array_equal(read(geomd, "a.obj", written.content)[name], mesh[name])


def test_stl_is_welded_whatever_its_dress(geomd):
    signed = np.where((TRIANGLES == 0) & (np.arange(12) % 2 == 0)[:, None, None], -0.0, TRIANGLES)
    text, binary = files.text_stl(signed), files.binary_stl(signed, b"solid binary")
    halves = files.text_stl(signed[:5]) + files.text_stl(signed[5:])
    one_line = text.replace("a vertex part", "").replace("\n", " ")
    for content in (
        text,
        text.upper(),
        "\ufeff" + text.replace(".", ","),
        halves,
        one_line,
        binary,
        binary + bytes(100),
    ):
        mesh = read(geomd, "a.stl", content)
        assert len(mesh["vertices"]) == 8 and not warnings(mesh)
        assert_array_equal(triangles_of(mesh), TRIANGLES)


@pytest.mark.parametrize("count", [0, 5, 13, 2**32 - 1])
def test_stl_with_a_wrong_count_is_read_whole(geomd, count):
    mesh = read(geomd, "a.stl", files.binary_stl(TRIANGLES, b"solid", count))
    assert len(mesh["faces"]) == 12 and f"claims {count}" in warnings(mesh)


def test_off_takes_its_variants(geomd):
    body = "0 0 0 0 0 1 255 0 0 255\n\n1 0 0 0 0 1 0 255 0 255 # b\n0 1 0 0 0 1 0 0 9 255\n3 0 1 2 0.5 0.5 0.5\n"
    mesh = read(geomd, "a.off", "# a\nCNOFF\n3 1 0\n" + body)
    assert mesh["normals"].tolist() == [[0, 0, 1]] * 3 and mesh["colors"][2].tolist() == [0, 0, 9, 255]
    for header in ("OFF3 1 0\n", "OFF 3 1\n", "3 1 0\n"):
        assert triangles_of(read(geomd, "a.off", header + body)).tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]


def test_glb_applies_nodes_and_keeps_mirrored_solids_outward(geomd):
    quarter_turn = [0, 0, 0.5**0.5, 0.5**0.5]
    nodes = [{"translation": [5e6, 0, 0.001], "rotation": quarter_turn, "scale": [2, 1, 1], "children": [1, 2]}]
    nodes += [{"mesh": 0}, {"mesh": 0, "matrix": [-1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 7, 1]}, {"mesh": 0}]
    mesh = read(geomd, "a.glb", files.mesh_glb(CUBE, nodes=nodes))
    x, y, z = CUBE["vertices"].T
    expected = np.r_[np.c_[-y, 2 * x, z], np.c_[-y, -2 * x, z + 7]] + [5e6, 0, 0.001]
    assert_allclose(mesh["vertices"], expected, atol=1e-8, rtol=0)
    assert_allclose(volume(mesh), 4, rtol=1e-6)


def test_glb_takes_the_shape_that_its_morph_weights_and_its_skin_give(geomd):
    rng = np.random.default_rng(0)
    moves, share = rng.normal(size=(8, 3)).astype("f4"), rng.random((8, 1))
    joints, weights = np.tile(np.array([0, 1, 9, 9], "u1"), (8, 1)), np.c_[share, 1 - share, np.zeros((8, 2))]
    binds = np.array([np.eye(4), np.eye(4)], "f4")
    binds[1, 3, :3] = -1, 0, 0  # columns first
    primitive = {"attributes": {"POSITION": 0, "JOINTS_0": 3, "WEIGHTS_0": 4}, "indices": 1}
    nodes = [{"mesh": 0, "skin": 0, "translation": [0, 9, 0]}, {"scale": [2, 2, 2], "children": [2]}]
    nodes += [{"translation": [0, 0, 3]}, {"mesh": 0, "weights": [1], "translation": [5, 0, 0]}]
    content = files.mesh_glb(
        CUBE,
        arrays=[moves, joints, weights.astype("f4"), binds.reshape(2, 16)],
        meshes=[{"primitives": [primitive | {"targets": [{"POSITION": 2}]}], "weights": [0.5]}],
        nodes=nodes,
        skins=[{"joints": [1, 2], "inverseBindMatrices": 5}],
        scenes=[{"nodes": [0, 1, 3]}],
    )
    morphed = CUBE["vertices"] + 0.5 * moves
    skinned = 2 * (morphed + (1 - share) * [-1, 0, 3])
    expected = np.r_[skinned, CUBE["vertices"] + moves + [5, 0, 0]]
    assert_allclose(read(geomd, "a.glb", content)["vertices"], expected, atol=1e-5)


def test_glb_takes_gpu_instances(geomd):
    shifts = np.array([[0, 0, 0], [3, 0, 0], [0, 4, 0]], "f4")
    node = {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 2}}}}
    mesh = read(geomd, "a.glb", files.mesh_glb(CUBE, arrays=[shifts], nodes=[node], scenes=[]))
    assert_array_equal(mesh["vertices"].reshape(3, 8, 3), CUBE["vertices"] + shifts[:, None])


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_glb_takes_strips_and_fans_of_quantised_interleaved_sparse_vertices(geomd, mode, order):
    square = np.array([[0, 0, 0, 99], [255, 0, 0, 99], [255, 255, 0, 99], [0, 255, 0, 99]], "u1")[order]
    views = [{"buffer": 0, "byteLength": 16, "byteStride": 4}, {"buffer": 0, "byteOffset": 16, "byteLength": 4}]
    sparse = {
        "count": 1,
        "indices": {"bufferView": 1, "componentType": 5121},
        "values": {"bufferView": 1, "byteOffset": 1},
    }
    accessor = {
        "bufferView": 0,
        "componentType": 5121,
        "normalized": True,
        "count": 4,
        "type": "VEC3",
        "sparse": sparse,
    }
    square[1] = 7
    meshes = [
        {"primitives": [{"attributes": {"POSITION": 0}, "mode": mode}, {"attributes": {"POSITION": 0}, "mode": 1}]}
    ]
    content = files.glb(
        [square, np.array([1, 255, 0, 0], "u1")], bufferViews=views, accessors=[accessor], meshes=meshes
    )
    mesh = read(geomd, "a.glb", content)
    assert area_vectors(mesh).tolist() == [[0, 0, 0.5]] * 2 and "not triangles" in warnings(mesh)


WHOLE = {f"{encoding}.ply": files.mesh_ply(CUBE["vertices"], CUBE["faces"], encoding) for encoding in ENCODINGS}
WHOLE |= {"a.off": files.off(*CUBE.values()).encode(), "a.glb": files.mesh_glb(CUBE)}
WHOLE |= {"text.stl": files.text_stl(TRIANGLES).encode()[:-14], "binary.stl": files.binary_stl(TRIANGLES, b"solid")}


@pytest.mark.parametrize("name", WHOLE)
def test_a_cut_off_file_is_never_read_as_a_shorter_one(geomd, name):
    content = WHOLE[name]
    assert len(read(geomd, name, content)["faces"]) == 12
    for size in {*range(0, len(content) - 1, len(content) // 30), *range(84, len(content) - 1, 50), len(content) - 2}:
        with refused(field="object", saying=name):
            read(geomd, name, content[:size])


TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
BAD = [
    ("a.obj", TRIANGLE + "f 1 2 4\n", "line 4: vertex 4 is out of range"),
    ("a.obj", TRIANGLE + "f 0 1 2\n", "line 4: vertex 0"),
    ("a.obj", TRIANGLE + "f 1 2", "line 4: the file is cut off"),
    ("a.obj", "v 0 0\nv 1 1 1\n", "line 1"),
    ("a.obj", TRIANGLE + "\u00a0v 1 1 1\nf -3 -2 -1\n", "line 4: expected a statement"),
    ("a.obj", TRIANGLE + "f 1 2 3\n<html>502 Bad Gateway</html>", "line 5: expected a statement"),
    ("a.obj", "v 0 0 nan\nf 1 1 1\n", "[0, 2]"),
    ("a.obj", TRIANGLE + "surf 0 1 0 1 1 2 3\n", "NURBS"),
    ("a.obj", TRIANGLE.encode("utf-16")[:-1], "UTF-16"),
    ("a.ply", files.mesh_ply([(0, 0, 0)], [(0, 0, 1)], "ascii"), "line 12: a face's vertex index is 1"),
    ("a.ply", files.mesh_ply([(0, 0, 0)], [(0, 0, -1)]), "index is -1"),
    ("a.ply", WHOLE["ascii.ply"].replace(b"vertex 8", b"vertex 2000000000"), "cut off"),
    ("a.ply", WHOLE["ascii.ply"].replace(b"vertex 8", b"vertex 7"), "line"),
    ("a.ply", WHOLE["ascii.ply"].replace(b"float32 x", b"half x"), '"half" is not a PLY type'),
    ("a.off", "OFF\n2000000000 0 0\n", "cut off"),
    ("a.off", WHOLE["a.off"].replace(b"8 12", b"8 11"), "after the 8 vertices and 11 faces"),
    ("a.off", WHOLE["a.off"] * 2, "after the 8 vertices and 12 faces"),
    ("a.stl", files.binary_stl(np.r_[TRIANGLES, TRIANGLES + 2])[:-560] + bytes(560), "not written whole"),
    ("a.off", "OFF BINARY\n", "binary OFF"),
    ("a.stl", files.binary_stl(TRIANGLES[:1], count=2**32 - 1), "cut off"),
    ("a.stl", files.text_stl(TRIANGLES) + "\nend", "cut off"),
    ("a.glb", files.mesh_glb(CUBE, extensionsRequired=["KHR_draco_mesh_compression"]), "Draco"),
    ("a.glb", files.mesh_glb(CUBE, extensionsRequired=["EXT_meshopt_compression"]), "meshopt"),
    ("a.glb", files.mesh_glb(CUBE, nodes=[{"mesh": 0, "children": [0]}]), "ancestor"),
    ("a.glb", files.mesh_glb(CUBE, buffers=[{"uri": "a.bin"}]), "self-contained"),
    ("a.glb", files.mesh_glb(CUBE | {"faces": CUBE["faces"] + 1}), "out of range"),
]


@pytest.mark.parametrize(("name", "content", "saying"), BAD, ids=[case[2] for case in BAD])
def test_bad_files_are_refused_with_their_cause(geomd, name, content, saying):
    with refused(field="object", saying=saying):
        geomd.describe(object=upload(name, content))


def test_what_may_be_left_over_in_a_sound_file(geomd):
    assert len(read(geomd, "a.off", WHOLE["a.off"] + b"0 1\n1 2\n# these were edges\n")["faces"]) == 12
    spare = np.r_[TRIANGLES, np.zeros((20, 3, 3))]
    assert_array_equal(triangles_of(read(geomd, "a.stl", files.binary_stl(spare))), spare)
    joined = (
        "\ufeff" + TRIANGLE.replace("\nv 1", "\n\ufeffv 1").replace("\nv 0", "\n\ufeff v 0") + "\ufeff\nf 1 2 3\n\ufeff"
    )
    assert triangles_of(read(geomd, "a.obj", joined)).tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]
    old_mac = files.text_stl(TRIANGLES).replace("a vertex part", "facet vertex 0").replace("\n", "\r")
    assert_array_equal(triangles_of(read(geomd, "a.stl", old_mac)), TRIANGLES)


def test_an_obj_full_of_unreadable_normals_and_texture_coordinates(geomd):
    """Were lines counted for each, it would take hours."""
    text = b"v 0 0 0\nv 1 0 0\nv 0 1 0\n" + b"vn -1.#IND -1.#IND -1.#IND\nvt 1.#QNAN 0\n" * 200_000 + b"f 1 2 3\n"
    mesh = read(geomd, "a.obj", text)
    assert mesh["faces"].tolist() == [[0, 1, 2]] and "normals" not in mesh.result
