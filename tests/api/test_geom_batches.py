"""Files without flags, batches, and the words of geom's help and errors."""

import functools
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile

import numpy as np
import pytest
from bench.workloads import blob, street
from oracles.bundles import flight
from support.places import GEOM
from support.scenes import epw_text
from support.shapes import cube, cube_distance

SCANS = {name: np.random.default_rng(seed).normal(0.5, 1, (50, 3)) for seed, name in enumerate("abc")}


@pytest.fixture
def write(geomd, tmp_path):
    def write(name, thing):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(geomd.get(object=thing, format=name.partition(".")[2]).content)

    return write


@pytest.fixture
def geom(geomd, tmp_path, write):
    write("part.stl", cube())
    for name, points in SCANS.items():
        write(f"scans/{name}.ply", points)

    def run(line, code=0):
        env = os.environ | {"GEOMD_SERVER": geomd.url}
        command = ["bash", "-c", f"{shlex.quote(str(GEOM))} {line}"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.mark.parametrize(
    "files",
    [
        "part.stl scans/*.ply",
        "--target part.stl scans/*.ply",
        "scans/*.ply --target part.stl",
        "--at scans/*.ply --target part.stl",
    ],
)
def test_a_batch_runs_once_for_each_file(geom, geomd, tmp_path, files):
    done = geom(f"project-points {files} --sign normal -o 'out/deep/{{stem}}.ply'")
    assert sorted(done.stdout.splitlines()) == [f"scans/{name}.ply -> out/deep/{name}.ply" for name in SCANS]
    for name, points in SCANS.items():
        found = geomd.get(object=tmp_path / "out" / "deep" / f"{name}.ply")["distance"]
        np.testing.assert_allclose(found, cube_distance(points), atol=1e-5)


def test_a_bad_file_stops_no_other_and_the_batch_resumes(geom, tmp_path, write):
    (tmp_path / "scans" / "b.ply").write_text("ply\nnonsense")
    line = "convert scans/*.ply scans/gone.ply -o 'out/{stem}.csv' --skip-existing"
    errors = geom(line, code=1).stderr
    assert re.search(r"scans/b\.ply: --object: ", errors) and "2 written, 0 skipped, 2 failed" in errors
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.csv", "c.csv"]

    (tmp_path / "out" / "a.csv").write_text("stays")
    for name in ("b", "gone"):
        write(f"scans/{name}.ply", SCANS["b"])
    assert "2 written, 2 skipped, 0 failed" in geom(line.replace(" scans/gone.ply", "")).stderr
    assert "skipped" in geom("convert scans/a.ply -o out/a.csv --skip-existing").stderr
    assert (tmp_path / "out" / "a.csv").read_text() == "stays"


def test_a_mistyped_print_is_named_once_and_fails_no_file(geom, tmp_path):
    done = geom("project-points part.stl scans/*.ply -o 'out/{stem}.csv' --print summary.distance.rsm", code=1)
    first, counts, last = done.stderr.splitlines()
    assert "summary.distance.rsm" in first and counts == "3 written, 0 skipped, 0 failed" and "3 of the files" in last
    assert done.stdout == "" and len(list((tmp_path / "out").iterdir())) == 3


def test_the_stem_pairs_files_and_names_each_answer(geom, write):
    for name, points in SCANS.items():
        write(f"later/{name}.ply.gz", points + [0, 0, 1e-3])
    line = "project-points later/*.gz --target 'scans/{stem}.ply' -o '{stem}.csv'"
    printed = dict(row.split("\t") for row in geom(f"{line} --print summary.distance.max").stdout.splitlines())
    assert {name: float(most) for name, most in printed.items()} == pytest.approx(
        {f"later/{name}.ply.gz": 1e-3 for name in SCANS}, rel=1e-2
    )
    answers = [json.loads(row) for row in geom(f"{line} --json").stdout.splitlines()]
    assert {(it["output"], it["summary"]["distance"]["count"]) for it in answers} == {(f"{it}.csv", 50) for it in SCANS}


def test_a_model_for_a_folder_is_read_once(geom, geomd, tmp_path):
    (tmp_path / "model.tar").write_bytes(geomd.get(object=flight(), format="colmap").content)
    described = geomd.log_path.read_text().count('"describe"')
    geom("get model.tar -o model/")
    assert geomd.log_path.read_text().count('"describe"') == described
    np.testing.assert_array_equal(geomd.get(object=tmp_path / "model")["points"], flight()["points"])
    assert "only a bundle is written as a folder" in geom("get scans/a.ply -o cloud/", code=1).stderr
    assert not (tmp_path / "cloud").exists()


def test_files_without_flags_fill_the_fields_or_are_joined(geom, geomd, tmp_path):
    geom("project-points part.stl scans/a.ply --sign normal -o one.ply")
    np.testing.assert_allclose(geomd.get(object=tmp_path / "one.ply")["distance"], cube_distance(SCANS["a"]), atol=1e-5)
    assert geom("info scans/*.ply --print summary.arrays.points.shape").stdout.strip() == "[150,3]"
    joined = "project-points --target scans/a.ply scans/b.ply --at scans/b.ply --print summary.distance.max"
    assert float(geom(joined).stdout) == 0
    geom("convert scans/a.ply a.csv --object.units m")
    np.testing.assert_array_equal(geomd.get(object=tmp_path / "a.csv")["points"], SCANS["a"])


@pytest.mark.parametrize(
    ("line", "code", "saying"),
    [
        ("convert scans/a.ply scans/b.ply", 2, "convert needs -o FILE"),
        ("convert scans/a.ply ./scans/../scans/a.ply -o '{stem}.csv'", 2, "would both be written to a.csv"),
        ("convert scans/a.ply scans/b.ply -o 'scans/{stem}.ply'", 1, "which this command reads"),
        ("inspect part.stl scans/*.ply --tolerance 1 -o r.html", 2, "one file too many"),
        ("project-points --target part.stl --at scans/*.ply -o r.ply", 2, "put {stem} in -o"),
        ("project-points --target scans/*.ply --at scans/*.ply -o '{stem}.csv'", 2, "both --target and --at"),
        ("project-points part.stl scans/a.ply --ouput x.ply", 2, "did you mean --output?"),
        ("project-points part.stl scans/a.ply --parts.sise 4", 2, "did you mean --parts.size?"),
        ("project-points part.stl -at scans/a.ply", 2, "as in --at"),
        ("convert scans/*.ply -o 'scans/{stem}.ply' --skip-existing", 1, "both read and written"),
        ("convert part.stl -o part.stl --skip-existing", 1, "both read and written"),
        ("convert scans/*.ply -o '{name}.ply'", 2, "only {stem} stands for"),
        ("convert scans/*.ply -o out/", 1, "such as 'out/{stem}.ply'"),
        ("convert part.stl -o part.jpg", 1, '-o part.jpg: "jpg" cannot be written'),
        ("thin scans/*.ply --spacing 1 --job a -o '{stem}.csv'", 2, "--job is for one job"),
        ("thin scans/a.ply thin.ply --spacing 1", 2, "put -o before it"),
        ("offset part.stl 0.1", 2, '"0.1" has no --field'),
        ("sky-view part.stl --crs EPSG:2100", 2, "as in --scene.crs"),
        ("convert part.stl --format obj -o -", 2, "/dev/stdout"),
        ("skyview part.stl", 2, "did you mean sky-view?"),
        ("part.stl", 2, "geom info part.stl"),
        ("project-points scans/b.ply scans/a.ply --max-angle 30", 1, "which --max-angle needs"),
        ("project-points part.stl", 1, "invalid_argument: --at: "),
    ],
)
def test_mistakes_name_their_flags_and_cost_no_file(geom, tmp_path, line, code, saying):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert saying in geom(line, code).stderr
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_batch_does_not_replace_another_of_its_inputs(geom, write):
    write("scans/a_thin.ply", SCANS["b"])
    assert "both an input and the output" in geom("thin scans/*.ply --spacing 1 -o 'scans/{stem}_thin.ply'", 2).stderr


@pytest.mark.parametrize(
    ("ending", "code"), [(signal.SIGINT, 130), (signal.SIGHUP, -signal.SIGHUP), (signal.SIGPIPE, -signal.SIGPIPE)]
)
def test_a_batch_that_is_cut_short_leaves_only_whole_outputs(geom, tmp_path, ending, code):
    for number in range(300):
        (tmp_path / "scans" / f"{number}.ply").symlink_to("a.ply")
    command = [GEOM, "convert", *tmp_path.glob("scans/[0-9]*"), "-o", tmp_path / "out" / "{stem}.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # a runner may ignore it
    with tempfile.TemporaryDirectory() as private:
        env = os.environ | {"GEOMD_SERVER": "", "TMPDIR": private}
        with subprocess.Popen(command, env=env, pipesize=4096, bufsize=0, preexec_fn=restore, **pipes) as process:
            process.stdout.readline()  # the pipe is too small for all the lines
            if ending == signal.SIGPIPE:
                process.stdout.close()
            else:
                process.send_signal(ending)
                process.stdout.read()
            errors = process.stderr.read().decode()
        assert process.returncode == code and not os.listdir(private)
    outputs = [path.read_text() for path in (tmp_path / "out").iterdir()]
    assert f"{len(outputs)} written, 0 skipped, 0 failed, {300 - len(outputs)} left" in errors
    assert {text.count("\n") for text in outputs} == {51}


def test_the_example_of_every_method_runs(geom, geomd, tmp_path, write):
    rng, corner = np.random.default_rng(0), np.array([476_000, 4_205_000, 0])
    part = {"vertices": blob(12)["vertices"] * [10, 8, 6], "faces": blob(12)["faces"]}
    write("part.stl", part)
    write("scan.ply", geomd.sample(mesh=part, spacing=1)["points"])
    for name in ("survey", "later"):
        points = corner + rng.uniform(0, [16, 16, 0.1], (2000, 3))
        write(f"{name}.laz", {"points": points, "classification": np.full(2000, 2, "u1"), "crs": "EPSG:2100"})
    write("ct.nii.gz", {"values": 1000 - 100 * np.linalg.norm(np.mgrid[-8:8, -8:8, -8:8], axis=0), "space": "RAS"})
    write("depth.png", {"values": np.full((6, 8), 900, "u2")})
    write("model.bal", street(0.02))
    geom("convert model.bal -o sparse/0")
    ring = (corner[:2] + [[2, 2], [9, 2], [9, 9], [2, 2]]).tolist()
    documents = {
        "pose.json": np.eye(4).tolist(),
        "camera.json": {"fx": 9, "fy": 9, "cx": 4, "cy": 3},
        "roofs.geojson": {"type": "Polygon", "coordinates": [ring]},
    }
    for name, document in documents.items():
        (tmp_path / name).write_text(json.dumps(document))
    (tmp_path / "city.epw").write_text(epw_text(38, 23.7, 2))
    job = geom("thin scan.ply --spacing 2 --background --keep --print job").stdout.strip()
    handle = geom("put depth.png --print result.handle").stdout.strip()

    methods = re.findall(r"^  ([a-z][\w-]+)   ", geom("--help").stdout, re.MULTILINE)
    assert len(methods) == 3 + sum("post" in path for path in geomd.http.get("/openapi.json").json()["paths"].values())
    for method in (it for it in methods if it not in ("status", "info", "convert")):
        example = re.search(r"Example:\n  geom (.*)", geom(f"{method} --help").stdout)[1]
        geom(example.replace("JOB", job).replace("HANDLE", handle))
