"""`geom -o` and Python's `save` never cost a file that was there."""

import contextlib
import http.server
import os
import resource
import signal
import subprocess
import sys
import threading

import geomd as package
import numpy as np
import pytest
from oracles import bundles
from support.places import GEOM, ROOT
from support.raw import eventually, slow_call
from support.shapes import cube

SAVE = "import geomd, sys; geomd.Client().get(sys.argv[1]).save(sys.argv[2], overwrite=len(sys.argv) > 3)"


def content_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(geomd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEOMD_SERVER", geomd.url)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python"))
    (tmp_path / "part.obj").write_bytes(geomd.get(object=cube(), format="obj").content)
    return tmp_path


@pytest.fixture(params=["geom", "python"])
def convert(request, folder):
    def run(source, output, *flags, **options):
        geom, python = [GEOM, "get", source, "-o", output], [sys.executable, "-B", "-c", SAVE, source, output]
        return subprocess.run([*(geom if request.param == "geom" else python), *flags], capture_output=True, **options)

    return run


def write_model(client, name, cameras):
    scene = bundles.true_scene(["PINHOLE"], cameras=cameras, points=300) | {"lens_sizes": [[1280, 960]]}
    client.get(scene).save(name)


@pytest.mark.parametrize("output", ["part.obj", "./here/part.obj", "soft.obj", "hard.obj"])
def test_an_input_is_not_replaced_under_any_of_its_names(convert, folder, output):
    os.symlink(".", "here"), os.symlink("part.obj", "soft.obj"), os.link("part.obj", "hard.obj")
    (folder / "part.obj").write_bytes(original := b"# mine\n" + (folder / "part.obj").read_bytes())
    done = convert("part.obj", output)
    assert done.returncode == 1 and b"overwrite" in done.stderr and (folder / output).read_bytes() == original
    assert convert("part.obj", output, "--overwrite").returncode == 0 and (folder / output).read_bytes() != original


@pytest.mark.parametrize("output", ["model", "model/", "model/cameras.bin"])
def test_an_input_model_is_not_replaced(convert, folder, output):
    write_model(package.Client(), "model", 3)
    before = content_of(folder)
    assert b"overwrite" in convert("model", output).stderr and content_of(folder) == before


def test_what_a_result_was_made_from_is_not_replaced_through_a_handle(folder):
    client = package.Client()
    with pytest.raises(package.InvalidArgument, match="overwrite"):
        client.picture(client.put("part.obj")).save("part.obj")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_links_target_is_replaced_and_keeps_its_mode(convert, folder, mode):
    (folder / "elsewhere").mkdir()
    (target := folder / "elsewhere/old.ply").write_text("old")
    target.chmod(mode)
    os.symlink("elsewhere/old.ply", "link.ply"), os.symlink("elsewhere/new.ply", "dangling.ply")
    assert convert("part.obj", "link.ply").returncode == convert("part.obj", "dangling.ply").returncode == 0
    assert (folder / "link.ply").is_symlink() and target.stat().st_mode & 0o777 == mode
    assert target.read_bytes() == (folder / "elsewhere/new.ply").read_bytes() != b"old"
    assert len(list((folder / "elsewhere").iterdir())) == 2


def test_a_write_that_fails_half_way_leaves_the_old_model_and_all_else(convert, folder):
    write_model(package.Client(), "old", 3), write_model(package.Client(), "new", 4)
    (folder / "old/project.ini").write_text("mine")
    before = content_of(folder)
    done = convert("new", "old/", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert done.returncode == 1 and b"too large" in done.stderr and content_of(folder) == before
    assert convert("new", "old/").returncode == convert("new", "fresh/").returncode == 0
    expected = {path.name: content for path, content in content_of(folder / "fresh").items()} | {"project.ini": b"mine"}
    assert {path.name: content for path, content in content_of(folder / "old").items()} == expected


@pytest.mark.parametrize("leftover", ["cameras.bin.gz", "points3D.bin.gz", "rigs.bin"])
def test_a_model_is_not_written_beside_files_that_would_be_read_with_it(convert, folder, leftover):
    write_model(package.Client(), "new", 3)
    (folder / "old").mkdir(), (folder / "old" / leftover).write_text("old")
    before = content_of(folder)
    assert b"another model" in convert("new", "old/").stderr and content_of(folder) == before


def test_a_folder_under_the_home_directory_may_have_a_dot(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "model.v2").mkdir()
    write_model(package.Client(), "~/model.v2", 3)
    assert (folder / "model.v2/cameras.bin").exists()


def test_ctrl_c_in_a_stream_leaves_a_links_target(geomd, folder):
    (folder / "old").write_text("old")
    os.symlink("old", "link.safetensors")
    before = content_of(folder)
    flags = ["--target", slow_call(geomd)["target"], "--at", '{"shape": [9999, 64, 64], "spacing": 1e-9}']
    with subprocess.Popen([GEOM, "project-points", *flags, "--parts.size", "1", "-o", "link.safetensors"]) as process:
        eventually(lambda: any(path.stat().st_size for path in folder.glob(".geom-*")))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and content_of(folder) == before


def test_standard_output_is_added_to(folder):
    (folder / "log").write_text("before\n")
    with open("log", "a") as log:
        subprocess.run([GEOM, "get", "part.obj", "--format", "obj", "-o", "/dev/stdout"], stdout=log, check=True)
    assert (folder / "log").read_text().startswith("before\n" + (folder / "part.obj").read_text())


def test_two_outputs_are_an_error(folder):
    done = subprocess.run([GEOM, "get", "part.obj", "-o", "a.ply", "-o", "b.ply"], capture_output=True, text=True)
    assert done.returncode == 2 and "twice" in done.stderr and not list(folder.glob("*.ply"))


@pytest.mark.parametrize("count", [5, 100_000])
@pytest.mark.parametrize("change", [lambda p: p.__iadd__(100), lambda p: p.sort(axis=0), lambda p: p.__imul__(-1)])
def test_a_result_is_not_saved_beside_sites_that_have_changed(folder, count, change):
    points = np.random.default_rng(0).random((count, 3))
    result = package.Client().project_points(cube(), {"points": points})
    result.save("first.npy")
    change(points)
    with pytest.raises(package.FailedPrecondition, match="has changed"):
        result.save("x.csv")


def test_nor_beside_a_file_that_has_changed(folder):
    (folder / "scan.xyz").write_text("0 0 3\n")
    result = package.Client().project_points(cube(), "scan.xyz")
    (folder / "scan.xyz").write_text("0 0 30\n")
    with pytest.raises(package.FailedPrecondition, match="has changed"):
        result.save("x.csv")


def test_a_long_summary_passes_a_proxy_and_reaches_our_clients_whole(geomd, folder):
    fields = {"object": {"points": [[0, 0, 0]] * 3000, "score": list(range(3000))}, "field": "score", "bins": 330}
    whole = geomd.statistics(**fields).summary
    plain = geomd.http.post("/v1/statistics", json=fields | {"format": "csv"}, headers={"Cookie": "x" * 12000})
    assert len(str(whole)) > 6000 and sum(len(name + value) + 4 for name, value in plain.headers.items()) < 3000
    result = package.Client().statistics(**fields, format="csv")
    assert result.summary == whole and result.content == plain.content
    flags = ["--field", "score", "--bins", "330", "-o", "out.csv", "--print", "summary.score.histogram.counts.329"]
    printed = subprocess.check_output([GEOM, "statistics", geomd.store(fields["object"]), *flags])
    assert (
        int(printed) == whole["score"]["histogram"]["counts"][329]
        and (folder / "out.csv").read_bytes() == plain.content
    )


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_file_is_whole_without_a_length_and_is_not_taken_when_cut_off(is_cut_off):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nGeomd-Summary: {}\r\nGeomd-Summary-Bytes: 19\r\n")
            self.wfile.write(b"Content-Length: 23\r\n\r\n" if is_cut_off else b'\r\nfile{"summary":{"a":1}}')

    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        client = package.Client(f"127.0.0.1:{proxy.server_port}", retries=0)
        with pytest.raises(package.Unavailable) if is_cut_off else contextlib.nullcontext():
            result = client.get("mesh-0", format="obj")
            assert (result.content, result.summary) == (b"file", {"a": 1})


def test_notes_that_would_move_a_new_raster_are_not_left_beside_it(convert, geomd, folder):
    (folder / "dem.tif").write_bytes(geomd.get(object={"values": np.eye(3), "spacing": [1, -1]}, format="tif").content)
    notes = folder / "out.tif.aux.xml"
    notes.write_text("<PAMDataset><GeoTransform>9, 2, 0, 9, 0, -2</GeoTransform></PAMDataset>")
    assert b"belongs to another raster" in convert("dem.tif", "out.tif").stderr and not (folder / "out.tif").exists()
    notes.write_text('<PAMDataset><Metadata><MDI key="STATISTICS_MEAN">1</MDI></Metadata></PAMDataset>')
    assert convert("dem.tif", "out.tif").returncode == 0
