"""Point tables in text, and NPY."""

import csv
import gzip
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.client import refused
from support.geometry_files import npy, read, upload, warnings
from support.shapes import cube, grid_centres

POINTS = [[500000.125, 5000000.001, -1.5], [2, 3.25, 4e-3], [0.1, 0.2, 0.3]]


def rows(pattern, point="."):
    cells = [{axis: str(value).replace(".", point) for axis, value in zip("xyz", row)} for row in POINTS]
    return "".join(pattern.format(i=i + 7, **row) + "\n" for i, row in enumerate(cells))


PLAIN, SPACED = rows("{x},{y},{z}"), rows("{x} {y} {z}")
SAME = {
    "commas": PLAIN,
    "commas and spaces": rows("{x}, {y} ,\t{z} "),
    "aligned": rows("  {x:>14}\t\t{y}   {z}"),
    "aligned by tabs": rows("{x}\t\t{y}\t\t{z}"),
    "bars": rows("{x}|{y}|{z}"),
    "semicolons and decimal commas": "X;Y;Z\n" + rows("{x};{y};{z}", ","),
    "tabs and decimal commas": rows("{x}\t{y}\t{z}", ","),
    "spaces and decimal commas": rows("{x} {y} {z}", ","),
    "quoted decimal commas": rows('"{x}","{y}","{z}"', ","),
    "thousands": '"500,000.125","5,000,000.001",-1.5\n' + PLAIN.partition("\n")[2],
    "typography": "500\u00a0000,125;5\u202f000\u202f000,001;\u22121,5\n2;3,25;0,004\n0,1;0,2;0,3\n",
    "Windows": "\ufeffx,y,z\r\n" + PLAIN.replace("\n", "\r\n") + "\x1a",
    "old Mac": PLAIN.replace("\n", "\r"),
    "UTF-16": ("X\tY\tZ\r\n" + rows("{x}\t{y}\t{z}\r")).encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "no last line end": PLAIN[:-1],
    "CloudCompare": "//X,Y,Z\n3\n" + PLAIN,
    "NumPy": "# z y x\n" + rows("{z},{y},{x}"),
    "survey": "Northing,Easting,Elevation\n" + rows("{y},{x},{z}"),
    "units": "Y [m] X (m) Z (m)\n" + rows("{y} {x} {z}"),
    "a row of units": "x,y,z\nm,m,m\n" + PLAIN,
    "titles": "Site 12, scan 3 of 40\n2024-05-01\n\nx,y,z\n" + PLAIN,
    "a title with numbers": "Scan 12 of 40\n" + SPACED,
    "a spreadsheet": 'sep=;\nSurvey;;;\n"# x; y";;;\n;;;\nx;y;z;\n' + rows("{x};{y};{z};") + ";;;\n",
    "comments": "# x and y are metres\n% b\n" + rows("{x} {y} {z} # c\n\n// d"),
    "joined files": rows("x,y,z\n{x},{y},{z}"),
    "counts": rows("1\n{x} {y} {z}"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_was_saved(geomd, form):
    cloud = read(geomd, "Relevé 1.TXT", SAME[form])
    assert cloud["points"].tolist() == POINTS and cloud.result.keys() - {"units"} == {"kind", "points"}
    assert not warnings(cloud)


def test_named_columns_become_fields(geomd):
    header = "id,NZ,Red,x,Green,y,nx,Blue,z,Intensity,ny,dist.m,kind,height\n"
    cloud = read(geomd, "a.csv", header + rows("{i},1,255,{x},0,{y},0,9,{z},0.5,0,,2,NA"))
    assert cloud["points"].tolist() == POINTS and cloud["id"].tolist() == [7, 8, 9]
    assert cloud["normals"].tolist() == [[0, 0, 1]] * 3 and cloud["intensity"].tolist() == [0.5] * 3
    assert cloud["colors"].dtype == "u1" and cloud["colors"].tolist() == [[255, 0, 9]] * 3
    assert np.isnan([cloud["dist_m"], cloud["height"]]).all() and cloud["kind_13"].tolist() == [2] * 3


@pytest.mark.parametrize(
    ("name", "extra", "fields"),
    [
        ("a.xyz", "0.5", {"column_4"}),
        ("a.pts", "-1200", {"intensity"}),
        ("a.xyz", "10 20 30", {"colors"}),
        ("a.xyz", "0 0.6 0.8", {"normals"}),
        ("a.xyz", "1.5 2 3", {"column_4", "column_5", "column_6"}),
        ("a.pts", "40 10 20 30", {"intensity", "colors"}),
        ("a.txt", "10 20 30 0 0.6 0.8", {"colors", "normals"}),
    ],
)
def test_unnamed_columns_are_known_by_their_values(geomd, name, extra, fields):
    assert read(geomd, name, rows("{x} {y} {z} " + extra)).result.keys() == fields | {"kind", "points"}


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("name,x,y,z,note\n" + rows('P{i},{x},{y},{z},"an ""oak"", 1,2\n3"'), "note", ['an "oak", 1,2\n3'] * 3),
        (rows("P{i} {x} {y} {z}"), "column_1", ["P7", "P8", "P9"]),
        (rows("{x} {y} {z} {i}oak").replace("8oak", "old oak"), "column_4", ["7oak", "old oak", "9oak"]),
        ("x,y,z,code\n" + rows("{x},{y},{z},0{i}").replace(",09", ",9b"), "code", ["07", "08", "9b"]),
        ("X,Y,Z,Remarks\n" + PLAIN.replace("0.004", "0.004,nail, bent"), "Remarks", [None, "nail, bent", None]),
        (PLAIN.replace("0.004", "0.004,nail"), "column_4", [None, "nail", None]),
        ("Name,X,Y,Z\n# 1,2,3,4\n" + rows("#{i},{x},{y},{z}").replace("#8", "A8"), "Name", ["#7", "A8", "#9"]),
        ("Name X Y Z\n#scan 3 of 40\n" + rows("#{i} {x} {y} {z}"), "Name", ["#7", "#8", "#9"]),
        ("id,x,y,z\n" + rows("P{i},{x},{y},{z}").replace("P9", "Max"), "id", ["P7", "P8", "Max"]),
    ],
)
def test_text_columns_are_fields(geomd, text, name, values):
    cloud = read(geomd, "a.csv", text)
    assert cloud["points"].tolist() == POINTS and cloud[name] == values and not warnings(cloud)


def test_flat_empty_and_missing_points(geomd):
    assert read(geomd, "a.csv", "1,2\n3,4\n")["points"].tolist() == [[1, 2], [3, 4]]
    assert read(geomd, "a.csv", "x,y,z\n")["points"].shape == (0, 3)
    assert_array_equal(read(geomd, "a.csv", "x,y,z\n1,,3\nnan,5,6\n")["points"], [[1, np.nan, 3], [np.nan, 5, 6]])


@pytest.mark.parametrize("absent", ["", "n/a", "#DIV/0!", "#N/A"])
def test_a_gap_in_the_first_row_moves_nothing(geomd, absent):
    assert_array_equal(read(geomd, "a.csv", f"{absent},2,3\n4,5,6\n")["points"], [[np.nan, 2, 3], [4, 5, 6]])
    assert_array_equal(read(geomd, "a.csv", f"1,2,{absent}\n4,5,6\n")["points"], [[1, 2, np.nan], [4, 5, 6]])


@pytest.mark.parametrize(
    "text",
    [
        rows("{i} {x} {y} {z}"),
        rows("{i},{y},{x},{z},oak").replace("9,", "100,"),
        "5,5401234.5,512345.1\n3,5401240.7,512350.3\n",
        "Pt,Easting,Northing,Niveau\n" + rows("{i},{x},{y},{z}"),
        "x,y,Ortho Height,Ellipsoid Height\n" + rows("{x},{y},{z},1"),
        "x_from y_from x_to y_to\n" + rows("{x} {y} {z} 1"),
    ],
)
def test_columns_that_cannot_be_told_are_refused(geomd, text):
    with refused(field="object.columns"):
        read(geomd, "a.csv", text)


@pytest.mark.parametrize(
    "text",
    [
        "Pt,Easting,Northing,RL\n" + rows("{i},{x},{y},{z}"),
        "Name,Easting,Northing,Antenna Height,Ortho Height\n" + rows("{i},{x},{y},2,{z}"),
        "id,northing_m,easting_m,elevation_m,sigma_x,sigma_y\n" + rows("{i},{y},{x},{z},1,1"),
        "# SHOT TIME LONGITUDE_MID LATITUDE_MID ELEVATION_MID\n" + rows("{i} 36.5 {x} {y} {z}"),
        "0,1,2\n" + PLAIN,
        ",0,1,2\n" + rows("{i},{x},{y},{z}"),
        "id,x,y,z\n" + rows("{i},{x},{y},{z}") + "\nAverage:,1,2,3\nMax,4,5,6\n",
        "x,y,z\n" + PLAIN + "Total,3,\n",
    ],
)
def test_the_coordinates_are_found(geomd, text):
    assert read(geomd, "a.asc", text)["points"].tolist() == POINTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_table_reads_the_same_in_excels_encoding(geomd, encoding):
    name = "Zürich " + bytes(range(128, 256)).decode("cp1252", "ignore")
    cloud = read(geomd, "a.csv", f"x,y,Höhe,Größe,name\n1,2,3,4,{name}\n".encode(encoding))
    assert (cloud["points"].tolist(), cloud["Größe"].tolist(), cloud["name"]) == ([[1, 2, 3]], [4], [name])


def test_whole_numbers_can_be_coordinates(geomd):
    assert read(geomd, "a.csv", "0,1,2\n3,4,5\n")["points"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert read(geomd, "a.xyz", "".join(f"{x} 7 0.{x} 9\n" for x in range(9)))["points"][8].tolist() == [8, 7, 0.8]


def test_the_header_tells_degrees_and_units(geomd):
    cloud = read(geomd, "a.csv", "lat,lon,Height (ft)\n48.5,9.25,1000\n")
    assert cloud["points"].tolist() == [[9.25, 48.5, 304.8]] and cloud["meta"] == {"lonlat": "named"}
    assert geomd.get(object=cloud.result, format="csv").content == b"lon,lat,z\n9.25,48.5,304.8\n"
    assert read(geomd, "a.txt", "X [mm] Y [mm] Z [mm]\n1 2 3\n")["units"] == "mm"


@pytest.mark.parametrize("seed", range(40))
def test_a_random_table_reads_the_same_however_it_was_saved(geomd, seed):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    points = rng.uniform(0, 1e3, (pick([1, 2, 70]), 3)).round(3) + [5e5, 4e6, 0.0625]
    notes = [pick(["oak", "#4", "Zürich", 'a "b"', "c,d;e", "f 1 2 3 4 5"]) for _ in points]
    names = pick(
        [("x", "y", "z"), ("Easting", "Northing", "RL"), ("X (m)", "Y (m)", "Z (m)"), ("x_m", "y_m", "elev_m")]
    )
    delimiter, mark, end = pick(",;\t|"), pick(".,"), pick(["\n", "\r\n", "\r"])
    table = [[*names, "note"]] + [[*(str(v).replace(".", mark) for v in p), n] for p, n in zip(points.tolist(), notes)]
    order, text = rng.permutation(4), io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows(pick([[], [["Site 12"], []], [["# made on 2024-05-01"]]]))
    writer.writerows([row[i] for i in order] for row in table)
    writer.writerows(pick([[], [[""] * 4], [["Total", "1", "2", "3"]]]))
    content = text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16"]))
    cloud = read(geomd, *pick([("a.csv", content), ("a.TXT.gz", gzip.compress(content))]))
    assert cloud["points"].tolist() == points.tolist() and cloud["note"] == notes


def test_csv_text_is_not_run_and_comes_back(geomd):
    notes = ["=1+1", "@a", "-b", 'd,"e"', "f;=g", "h\n+i", "5'-3", None, "NA"]
    content = geomd.get(object={"points": np.ones((9, 3)), "note": notes}, format="csv").content.decode()
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(content), delimiter=delimiter) for cell in row]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    assert read(geomd, "a.csv", content)["note"] == notes


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("1,5,2,25,3,5\n", "line 1: this could be six whole numbers, or three with decimal commas"),
        ("x,y,z\n1,5,2,25,3,5\n", "decimal commas"),
        ("1,5;2;3\n1.5;2;3\n", "line 2"),
        ("a,b,c,d\n1.5,2,3,4\n", "line 1: the header"),
        ("x,y,z\n1,2,3\n4,five,6\n", 'line 3: expected a number for y, found "five"'),
        ("x,y,z\n1,two,3\n", "line 2"),
        ("x,y,RL\n1,2\n4,5,6\n", "line 2"),
        ("x,y,RL\n1,2,?\n4,5,6\n", "line 2: expected a number for z"),
        ("about 1,2,3\n4,5,6\n", "line 1"),
        ("1,2,(3)\n4,5,(6)\n", "line 1: expected a number for z"),
        ("1,2,3-\n4,5,6-\n", "line 1: expected a number for z"),
        ("1 2 3\n4 5\n6 7 8\n", "line 2"),
        ("1 2 3\n4 5 6 7\n", "line 2"),
        ("1 2 3\n4 5", "cut off"),
        ("1 2 3\n0", "cut off"),
        ("1,2,3\n4,5,", "cut off"),
        ("4\n" + SPACED, "promises 4 points, and 3 follow"),
        ("nothing here\n", "line 1: expected a row of coordinates"),
    ],
)
def test_doubtful_tables_are_refused_by_line(geomd, text, saying):
    with refused(field="object", saying=saying):
        read(geomd, "a.xyz", text)


def test_csv_keeps_every_digit_and_channel(geomd):
    rng = np.random.default_rng(1)
    cloud = {"points": (rng.random((500, 3)) * 1e6).astype("f4"), "closest": rng.normal(size=(500, 3))}
    cloud |= {"colors": rng.integers(0, 256, (500, 3), "u1"), "distance": np.r_[np.nan, rng.random(499)]}
    again = read(geomd, "a.csv", geomd.get(object=cloud, format="csv").content)
    for name, value in cloud.items():
        assert_array_equal(again[name], value)


@pytest.mark.parametrize("count", [2, 60_000])
@pytest.mark.parametrize(
    ("usual", "last"),
    [
        ("17", "1700000000123456789"),
        ("-9007199254740993", "9007199254740993"),
        ("1680100000012345", "0363100012169587"),
    ],
)
def test_ids_and_nanoseconds_come_back_as_they_were(geomd, usual, last, count):
    text = "x,y,z,id\n" + f"1.5,2.25,3.125,{usual}\n" * count + f"4,5,6,{last}\n"
    assert geomd.get(object=upload("a.csv", text), format="csv").content.decode() == text


def test_other_long_or_padded_numbers_stay_float64(geomd):
    text = "x,y,z,hour,intensity,mass,gappy\n00001,00002,00003,07,00045,1e18,\n4,5,6,008,12345,0.5,1e18\n"
    cloud = read(geomd, "a.csv", text).result
    assert cloud["points"].tolist() == [[1, 2, 3], [4, 5, 6]]
    found = np.array([cloud[name] for name in ("hour", "intensity", "mass", "gappy")])
    assert_array_equal(found, [[7, 8], [45, 12345], [1e18, 0.5], [np.nan, 1e18]])


def test_a_table_that_is_cut_inside_its_quotes_is_refused(geomd):
    whole = 'x,y,z,remark\n1,2,3,"a, b"\n4,5,6,"c, d"'
    assert list(read(geomd, "a.csv", whole)["remark"]) == ["a, b", "c, d"]
    for size in range(1, 6):
        with refused(saying="line 3"):
            read(geomd, "a.csv", whole[:-size])


def test_csv_names_stay_text(geomd):
    names = ["=1+1", "@a", "-b", " +c", 'd,"e"', "f;=g", "h\n=i"]
    content = geomd.get(object=cube() | {name: np.ones(8) for name in names}, format="csv").content.decode()
    for delimiter in ",;":
        table = list(csv.reader(io.StringIO(content), delimiter=delimiter))
        assert len(table) == 9 and not any(cell.strip().startswith(tuple("=+-@")) for cell in table[0])
    assert {"=1+1", 'd,"e"', "f;=g"} <= read(geomd, "a.csv", content).result.keys()


@pytest.mark.parametrize("extension", ["csv", "ply"])
def test_a_grid_is_written_as_its_cells(geomd, extension):
    grid = {
        "shape": [2, 3, 4],
        "origin": [5e6, 1, 2],
        "spacing": [0.5, -1, 2],
        "axes": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
    }
    values = np.arange(48, dtype="f4").reshape(2, 3, 4, 2)
    cloud = read(geomd, f"a.{extension}", geomd.get(object=grid | {"values": values}, format=extension).content)
    assert_array_equal(cloud["points"], grid_centres(grid).reshape(-1, 3))
    assert_array_equal(cloud["values"], values.reshape(-1, 2))


@pytest.mark.parametrize("extension", ["csv", "ply"])
def test_a_bundle_is_written_as_its_points(geomd, extension):
    bundle = {"points": np.array(POINTS), "cameras": np.ones((1, 9)), "observations": np.ones((3, 2))}
    bundle |= {"camera_index": np.zeros(3, "i4"), "point_index": np.arange(3), "error": np.arange(3.0)}
    cloud = read(geomd, f"a.{extension}", geomd.get(object=bundle, format=extension).content)
    assert cloud["points"].tolist() == POINTS and cloud.result.keys() == {"kind", "points", "error"}


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">u2", "i2", "u4", ">i4", "i8", "u8", "f2", ">f2", "f4", ">f8"])
def test_npy_takes_any_type_and_order(geomd, dtype):
    values = np.random.default_rng(1).uniform(-90 if "f" in dtype else 0, 90, (3, 4, 5)).astype(dtype)
    for content in (npy(values), npy(np.asfortranarray(values), version=(2, 0))):
        grid = read(geomd, "a.npy", content)
        assert_array_equal(grid["values"], values)
        assert_array_equal(np.load(io.BytesIO(geomd.get(object=grid.result, format="npy").content)), values)


def test_npy_writes_the_one_field_or_the_only_array(geomd):
    cloud = read(geomd, "a.npy", npy(np.array(POINTS))).result
    assert np.load(io.BytesIO(geomd.get(object=cloud, format="npy").content)).tolist() == POINTS
    assert np.load(io.BytesIO(geomd.get(object=cloud | {"a": np.ones(3)}, format="npy").content)).tolist() == [1] * 3
    with refused(saying="holds one array"):
        geomd.get(object=cloud | {"a": np.ones(3), "b": np.ones(3)}, format="npy")


def test_npy_leaves_the_sites_out_of_a_result(geomd):
    at = {"points": np.array([[0.5, 0.5, 3]]), "intensity": np.ones(1)}
    assert np.load(io.BytesIO(geomd.project_points(target=cube(), at=at, format="npy").content)).tolist() == [2]
    faces = geomd.get(object=cube(), outputs=["faces"], format="npy")
    assert_array_equal(np.load(io.BytesIO(faces.content)), cube()["faces"])


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        (npy(np.ones((4, 3)))[:-1], "cut off"),
        (npy(np.ones((4, 3))).replace(b"(4, 3), }" + b" " * 11, b"(400000000000, 3), }"), "cut off"),
        (npy(np.ones((4, 3), "c8")), "complex"),
        (npy(np.array([{}])), "pickled"),
        (npy(np.ones(4, "f4,f4")), "structured"),
    ],
    ids=["short", "vast", "complex", "pickled", "structured"],
)
def test_bad_npy_is_refused(geomd, content, saying):
    with refused(field="object", saying=saying):
        read(geomd, "a.npy", content)


@pytest.mark.parametrize("size", [1, 40000])
def test_gzip_of_several_members_or_cut_anywhere(geomd, size):
    points = np.random.default_rng(size).random((size, 3))
    packed = geomd.get(object=points, format="npy.gz").content
    plain = gzip.decompress(packed)
    assert plain == geomd.get(object=points, format="npy").content
    members = b"".join(gzip.compress(part) for part in (plain[:7], b"", plain[7:-5], plain[-5:]))
    for content in (packed, members, members + bytes(9)):
        assert_array_equal(read(geomd, "a.npy.gz", content)["points"], points)
    for content in (packed[:5], packed[: len(packed) // 2], packed[:-1], packed[:-8] + bytes(8)):
        with refused(saying="the gzip data is"):
            read(geomd, "a.npy.gz", content)
