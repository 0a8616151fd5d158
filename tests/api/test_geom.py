"""The command line, and through it libgeomd."""

import json
import os
import pty
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import faults, wire
from support.daemon import Daemon
from support.places import BUILD, DEVICE, GEOM
from support.raw import eventually, slow_call
from support.shapes import cube, cube_distance

POINTS = np.random.default_rng(7).normal(0.5, 1, (500, 3))


@pytest.fixture
def folder(geomd, tmp_path):
    (tmp_path / "a pièce.STL").write_bytes(geomd.get(object=cube(), format="stl").content)
    (tmp_path / "scan.ply").write_bytes(geomd.get(object=POINTS, format="ply").content)
    return tmp_path


@pytest.fixture
def geom(geomd, folder):
    def run(*arguments, code=0, server=geomd.url, **env):
        env = dict(os.environ) | {"GEOMD_SERVER": server} | env
        done = subprocess.run([GEOM, *arguments], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    return run


MAIN_JOB = ["project-points", "--target", "a pièce.STL", "--at", "scan.ply", "--sign", "normal"]


def test_the_main_job_with_a_private_daemon(geom, geomd, folder):
    (folder / "tmp").mkdir()
    private = {"server": "", "TMPDIR": str(folder / "tmp"), "GEOMD_DEVICE": DEVICE}
    if "restarts: 0" in geom("status", **private) and "objects: 0" not in geom("status", **private):
        pytest.skip("a daemon of the user's is at the default address")
    assert "distance: count 500, missing 0" in geom(*MAIN_JOB, "-o", "deviation.ply", **private)
    written = geomd.get(object=folder / "deviation.ply")
    np.testing.assert_array_equal(written["points"], POINTS)
    np.testing.assert_allclose(written["distance"], cube_distance(POINTS), atol=1e-5)
    assert not list((folder / "tmp").iterdir())
    assert "start geomd" in geom("put", "scan.ply", code=1, **private)


def test_values_are_files_handles_json_or_lists(geom, folder):
    handle = geom("put", "a pièce.STL", "--json")["result"]["handle"]
    np.save(folder / "mask.npy", np.array([False, True]))
    (folder / "up.json").write_text(json.dumps([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]]))
    common = ["project-points", "--target", handle, "--json"]
    assert geom(*common, "--at", "0,0,-.5", "--outputs", "distance,closest")["result"]["closest"] == [[0, 0, 0]]
    assert geom(*common, "--at=[[0,0,2],[0,0,3]]", "--mask", "mask.npy", "--transform", "up.json")["result"][
        "distance"
    ] == [None, 3]
    assert geom(*common, "--at", '{"spacing": 0.5}', "--margin", "0")["result"]["shape"] == [3, 3, 3]


def test_keeping_background_jobs_and_parts(geom, geomd, folder):
    kept = geom(*MAIN_JOB, "--keep", "--json")["result"]["handle"]
    geom("get", kept, "-o", "kept.csv")
    job = geom(*MAIN_JOB, "--background", "--format", "csv", "--json")["job"]
    geom("job-result", job, "-o", "later.csv")
    assert (folder / "kept.csv").read_text() == (folder / "later.csv").read_text()

    geom(*MAIN_JOB, "--parts.size", "200", "-o", "parts.safetensors")
    *parts, last = wire.decode_stream([(folder / "parts.safetensors").read_bytes()])
    distance = np.concatenate([part["result"]["distance"] for part in parts])
    np.testing.assert_array_equal(distance, geomd.get(object=kept)["distance"])
    assert last["summary"]["distance"]["count"] == 500


def test_a_png_is_a_picture_unless_the_result_is_an_image(geom, geomd, folder):
    assert "handle" not in geom(*MAIN_JOB, "-o", "scan.png")
    assert geomd.describe(object=folder / "scan.png").summary["shape"][1] > 100
    geom("fill", "--grid", '{"shape": [3, 5]}', "--value", "9", "--dtype", "u8", "-o", "image.png")
    np.testing.assert_array_equal(geomd.get(object=folder / "image.png")["values"], np.full((3, 5), 9))


@pytest.mark.parametrize(
    ("arguments", "code", "saying"),
    [
        (["project-point"], 2, "did you mean project-points?"),
        ([*MAIN_JOB, "--max-distanse", "1"], 2, "did you mean --max-distance"),
        ([*MAIN_JOB, "--max-distance"], 2, "needs a value"),
        (["project-points", "--target", "missing.stl"], 2, 'no file or folder "missing.stl"'),
        ([*MAIN_JOB, "--max-distance", "-1", "-o", "scan.ply", "--overwrite"], 1, "invalid_argument: --max-distance: "),
        ([*MAIN_JOB, "-o", "nowhere/out.ply"], 1, "cannot write nowhere/out.ply"),
        (["status", "-o", "objects.ply"], 1, "makes no file"),
        ([*MAIN_JOB, "--server", "unix:no-socket"], 1, "no daemon answers"),
    ],
)
def test_mistakes_are_named_and_cost_no_file(geom, folder, arguments, code, saying):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert saying in geom(*arguments, code=code)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def test_help_comes_from_the_table(geom):
    assert "project-points" in geom("--help")
    assert "--target-transform ARRAY" in geom("project-points", "--help")
    assert "by the method `align`" in geom("inspect", "--help")  # which also has a flag of that name


def test_a_terminal_shows_progress_and_ctrl_c_cancels(geomd):
    slow, (ours, theirs) = slow_call(geomd), pty.openpty()
    arguments = ["project-points", "--server", geomd.url, "--target", slow["target"], "--at", json.dumps(slow["at"])]
    with subprocess.Popen([GEOM, *arguments, "--job", "by hand"], stderr=theirs) as process:
        assert b"%" in os.read(ours, 100)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    eventually(lambda: geomd.job_status(job="by hand")["state"] == "canceled")


@pytest.mark.skipif(bool(os.environ.get("GEOMD_TEST_WRAPPER")), reason="the illegal access is deliberate")
def test_the_client_retries_across_a_restart(geom, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    with Daemon("--token-file", tmp_path / "token", headers={"Authorization": "Bearer secret"}) as daemon:
        daemon.expects_restarts = True
        assert "unauthenticated" in geom(*MAIN_JOB, server=daemon.url, code=1)
        faults.arm(daemon, faults.DEVICE_ERROR)
        assert "count 500" in geom(*MAIN_JOB, "--token-file", "token", server=daemon.url)
        assert daemon.status()["restarts"] == 1


def test_many_threads_share_one_client(geomd, tmp_path):
    POINTS.astype("f4").tofile(tmp_path / "points")
    arguments = [geomd.url, geomd.store(cube()), tmp_path / "points", "5", "10", "10"]
    means = json.loads(subprocess.check_output([BUILD / "bin" / "load_client", *arguments]))["means"]
    np.testing.assert_allclose(means, np.abs(cube_distance(POINTS)).reshape(-1, 5).mean(1), atol=1e-5)


def test_geojson_may_be_named_json(geom, folder):
    (folder / "road.json").write_text(json.dumps({"type": "LineString", "coordinates": [[0, 0], [1, 0]]}))
    assert geom("project-points", "--target", "road.json", "--at", "0,2", "--json")["result"]["distance"] == [2]


def test_the_kept_result_of_a_job_is_written_in_any_format(geom, geomd, folder):
    job = geom(*MAIN_JOB, "--background", "--keep", "--json")["job"]
    geom("job-result", job, "-o", "later.ply")
    np.testing.assert_allclose(geomd.get(object=folder / "later.ply")["distance"], cube_distance(POINTS), atol=1e-5)


@pytest.mark.parametrize("started_with", [["--format", "csv"], ["-o", "any.las.gz"], ["-o", "any.png"]])
def test_the_file_of_a_job_is_converted_to_what_the_extension_names(geom, geomd, folder, started_with):
    job = geom(*MAIN_JOB, "--background", *started_with, "--json")["job"]
    geom("job-result", job, "-o", "later.PLY")
    assert (folder / "later.PLY").read_bytes().startswith(b"ply\n")
    np.testing.assert_allclose(geomd.get(object=folder / "later.PLY")["distance"], cube_distance(POINTS), atol=1e-5)


def test_the_plain_result_of_a_job_is_converted_if_it_is_a_whole_object(geom, geomd, folder):
    job = geom("fill", '{"shape": [3, 5]}', "--value", "9", "--background", "--json")["job"]
    geom("job-result", job, "-o", "later.npy")
    np.testing.assert_array_equal(np.load(folder / "later.npy"), np.full((3, 5), 9))

    job = geom(*MAIN_JOB, "--background", "--json")["job"]
    assert "not their sites" in geom("job-result", job, "-o", "later.ply", code=1)
    geom("job-result", job, "-o", "later.safetensors")
    assert wire.decode((folder / "later.safetensors").read_bytes())["summary"]["distance"]["count"] == 500


def test_a_kept_result_loses_no_precision_silently(geom):
    far = json.dumps({"vertices": (cube()["vertices"] + 5_000_000.1).tolist(), "faces": cube()["faces"].tolist()})
    assert "float32" in geom(
        "transform", far, "--transform", str(np.eye(4).tolist()), "--keep", "-o", "far.stl", code=1
    )


def test_print_leaves_one_value_on_standard_output(geomd, folder):
    def printed(*arguments):
        return subprocess.run([GEOM, *arguments, "--server", geomd.url], cwd=folder, capture_output=True, text=True)

    kept = printed(*MAIN_JOB, "--keep", "--print", "result.handle", "-o", "kept.ply")
    assert geomd.describe(object=kept.stdout.removesuffix("\n")).summary["arrays"]["distance"]["shape"] == [500]
    assert "count 500" in kept.stderr and "wrote kept.ply" in kept.stderr
    assert printed(*MAIN_JOB, "--print", "summary.distance.count").stdout == "500\n"
    missing = printed(*MAIN_JOB, "--print", "result.handle")
    assert (missing.returncode, missing.stdout) == (1, "") and "has no result.handle" in missing.stderr


def test_a_timeout_covers_all_attempts(geom):
    attempts = []

    class BusyThenSlow(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            attempts.append(self.path)
            if len(attempts) > 1 and self.path == "/v1/job_result":
                self.rfile.read()  # until the client hangs up
            else:
                self.send_error(503)

    with ThreadingHTTPServer(("127.0.0.1", 0), BusyThenSlow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        said = geom("job-result", "any", "--timeout", "1", server=f"127.0.0.1:{server.server_port}", code=1)
        server.shutdown()
    assert "deadline_exceeded" in said
