"""Text files and STL are read in stretches. The arrays, and every error, are those of one core."""

import functools
import io
import os

import numpy as np
import pytest
from support import geometry_files
from support.client import ApiError, Upload, refused
from support.daemon import Daemon

SIDE = 250
ROWS, COLUMNS = np.divmod(np.arange(SIDE * SIDE), SIDE)
VERTICES = np.c_[COLUMNS, ROWS, np.random.default_rng(8).integers(-9999, 9999, SIDE * SIDE) / 2**16]
CORNERS = np.flatnonzero((ROWS < SIDE - 1) & (COLUMNS < SIDE - 1))
QUADS = CORNERS[:, None] + [0, 1, SIDE + 1, SIDE]
FACES = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
MESHES = ["a.obj", "backwards.obj", "a.off", "a.ply", "text.stl", "binary.stl"]
SEEDS = int(os.environ.get("GEOMD_TEST_SEEDS", "6"))


def lines(rows, start=""):
    return "".join(start + " ".join(map(str, row)) + "\n" for row in rows.tolist())


def obj_of_many_parts():
    """Each row of quads has a group, with its own vertices, colours, normals and texture coordinates."""
    text = io.StringIO()
    for row in range(SIDE):
        own = VERTICES[row * SIDE : (row + 1) * SIDE]
        text.write(f"g row {row}\nusemtl paint{row % 3}\n" + lines(np.c_[own, np.full((SIDE, 3), row / SIDE)], "v "))
        text.write("vn 0 0 1\n" * SIDE + lines(own[:, :2] / SIDE, "vt "))
        for quad in (QUADS[max(row - 1, 0) * (SIDE - 1) : row * (SIDE - 1)] + 1).tolist():
            text.write("f " + " ".join(f"{i}/{i if row % 50 else ''}/{i}" for i in quad) + "\n")
    return text.getvalue()


@functools.cache
def files():
    points, count, polygons = lines(VERTICES), len(VERTICES), lines(QUADS, "4 ")
    ply = geometry_files.mesh_ply([], [], "ascii").decode()
    pcd = f"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA ascii\n"
    cells = lines(np.tile(VERTICES[:, 2], 2).reshape(-1, SIDE))
    seen = np.c_[np.arange(count) % 2, np.arange(count), VERTICES[:, 1:]]
    texts = {
        "a.obj": lines(VERTICES, "v ") + lines(QUADS + 1, "f "),
        "backwards.obj": lines(VERTICES, "v ") + lines(QUADS - count, "f "),
        "parts.obj": obj_of_many_parts(),
        "a.off": f"OFF\n{count} {len(QUADS)} 0\n{points}{polygons}",
        "a.ply": ply.replace("vertex 0", f"vertex {count}").replace("face 0", f"face {len(QUADS)}") + points + polygons,
        "text.stl": geometry_files.text_stl(VERTICES[FACES[:20_000]].tolist()),
        "a.pcd": pcd + points,
        "a.xyz": points,
        "a.asc": f"ncols {SIDE}\nnrows {2 * SIDE}\nxllcorner 0\nyllcorner 0\ncellsize 1\n{cells}",
        "a.nrrd": f"NRRD0004\ntype: double\ndimension: 2\nsizes: {SIDE} {2 * SIDE}\nencoding: text\n\n{cells}",
        "bal.txt": f"2 {count} {count}\n"
        + "".join(f"{camera:.0f} {point:.0f} {u} {v}\n" for camera, point, u, v in seen.tolist())
        + "0\n0\n0\n0\n0\n-9\n500\n0\n0\n" * 2
        + lines(VERTICES.reshape(-1, 1) + 0.123456789),
    }
    return {name: text.encode() for name, text in texts.items()} | {
        "binary.stl": geometry_files.binary_stl(VERTICES[FACES])
    }


NAMES = [*MESHES, "parts.obj", "a.pcd", "a.xyz", "a.asc", "a.nrrd", "bal.txt"]


@pytest.fixture(scope="module")
def daemons():
    with (
        Daemon(device="cpu", env={"OMP_NUM_THREADS": "1"}) as one,
        Daemon(device="cpu", env={"OMP_NUM_THREADS": "3"}) as several,
    ):
        yield one, several


def judged_alike(daemons, name, content):
    """The result, or None if the file is refused."""
    outcomes = []
    for daemon in daemons:
        try:
            answer = daemon.get(object=Upload(name, content))
            outcomes.append((answer.result, answer.summary))
        except ApiError as error:
            assert error.code == "invalid_argument", error
            outcomes.append((None, error.message))
    np.testing.assert_equal(*outcomes)
    return outcomes[1][0]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", NAMES)
def test_a_sound_file(daemons, name, ending):
    content = files()[name] if name == "binary.stl" else files()[name].replace(b"\n", ending)
    assert len(content) > 1 << 20
    result = judged_alike(daemons, name, content)
    if "faces" in result:
        expected = VERTICES[FACES[: 20_000 if name == "text.stl" else None]]
        np.testing.assert_allclose(geometry_files.triangles_of(result), expected, 1e-6)
        assert len(result["vertices"]) == len(np.unique(expected.reshape(-1, 3), axis=0))
    elif "values" in result:
        np.testing.assert_array_equal(np.ravel(result["values"]), np.tile(VERTICES[:, 2], 2))
    elif name == "bal.txt":
        np.testing.assert_array_equal(result["point_index"], np.arange(len(VERTICES)))
        np.testing.assert_array_equal(result["points"], VERTICES + 0.123456789)
    else:
        np.testing.assert_array_equal(result["points"], VERTICES)


EDITS = [
    lambda line: line + b"\n",
    lambda line: line + b"\n# a remark",
    lambda line: line + b" \t ",
    lambda line: line.replace(b" ", b"\n", 1),
    lambda line: line.replace(b" ", b" \\\n"),
    lambda line: line + b"\r" + line,
    lambda line: line + b"\n" + line,
    lambda line: b"",
    lambda line: line + b" 7",
    lambda line: line + b"x",
    lambda line: line.rpartition(b" ")[0] + b" 99999999",
    lambda line: line.rpartition(b" ")[0] + b" -2",
    lambda line: line + b"\nendsolid\nsolid another",
    lambda line: line + b"\no another",
]


@pytest.mark.parametrize("name", NAMES)
def test_edits_anywhere_are_judged_alike(daemons, name):
    for seed in range(SEEDS):
        rng = np.random.default_rng([seed, NAMES.index(name)])
        edited = files()[name].split(b"\n")
        for edit in rng.choice(EDITS, rng.integers(1, 3)):
            for place in set(rng.integers(min(20, len(edited) - 1), len(edited), rng.choice([1, 2, 2000]))):
                edited[place] = edit(edited[place])
        judged_alike(daemons, name, b"\n".join(edited))


def test_every_statement_of_an_obj_may_go_on_in_the_next_line(daemons):
    result = judged_alike(daemons, "a.obj", files()["a.obj"].replace(b" ", b" \\\n"))
    np.testing.assert_allclose(geometry_files.triangles_of(result), VERTICES[FACES], 1e-6)


@pytest.mark.parametrize("filling", [b"\0", b"\xff"])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "binary.stl"])
def test_a_hole_is_refused(daemons, name, filling):
    """A crash leaves these. Here it hides whole lines, or a whole facet, so that the rest is well formed."""
    content, end = files()[name], b"endfacet\n" if name == "text.stl" else b"\n"
    start = content.index(end, len(content) * 9 // 10) + len(end)
    stop = content.index(end, start + 4096) + len(end) - 1
    with refused(saying="not written whole"):
        daemons[1].get(object=Upload(name, content[:start] + filling * (stop - start) + content[stop:]))
