"""Bodies, answers, errors and the fields that every compute method takes."""

import gzip
import json
import struct

import numpy as np
import pytest
from support import wire
from support.client import Upload, refused
from support.daemon import Daemon
from support.geometry_files import npy
from support.raw import QUICK_CALL, connect, head, read_response, slow_call
from support.shapes import cube, cube_distance

CUBE_OBJ = "".join(f"v {x} {y} {z}\n" for x, y, z in cube()["vertices"])
CUBE_OBJ += "".join(f"f {a} {b} {c}\n" for a, b, c in cube()["faces"] + 1)


def test_json_in_and_out(geomd):
    answer = geomd.http.post(
        "/v1/project_points", json=QUICK_CALL | {"at": [[0, 0, 3], [None, 0, 0], [0, 0, 5]]}
    ).json()
    assert answer["result"] == {"kind": "cloud", "distance": [2.0, None, 4.0]}
    assert answer["summary"] == {
        "distance": {"count": 2, "missing": 1, "min": 2, "max": 4, "mean": 3, "rms": pytest.approx(10**0.5)},
        "warnings": [],
    }
    assert set(answer["usage"]) == {"device", "queue_ms", "compute_ms", "total_ms", "chunks", "peak_device_bytes"}


def test_json_as_windows_saves_it(geomd):
    body = b"\xef\xbb\xbf" + json.dumps(QUICK_CALL, indent=1).replace("\n", "\r\n").encode()
    assert geomd.http.post("/v1/project_points", content=body).json()["result"]["distance"] == [2]


def test_a_chunked_body(geomd):
    body = wire.encode({"target": cube(), "at": np.full((50000, 3), 1.0) + [0, 0, 1]})
    pieces = (body[start : start + 7001] for start in range(0, len(body), 7001))
    response = geomd.http.post("/v1/project_points", content=pieces, headers={"Content-Type": wire.MEDIA_TYPE})
    assert response.json()["result"]["distance"] == [1] * 50000


def test_the_safetensors_library_reads_our_answers_and_we_read_its_requests(geomd):
    library = pytest.importorskip("safetensors.numpy")
    arrays = {f"target.{name}": array for name, array in cube().items()} | {"at": np.array([[0, 0, 3]], "f4")}
    body = library.save(arrays, metadata={"json": '{"outputs": ["distance", "index", "closest"]}'})
    headers = {"Content-Type": wire.MEDIA_TYPE, "Accept": wire.MEDIA_TYPE}
    tensors = library.load(geomd.http.post("/v1/project_points", content=body, headers=headers).content)
    assert tensors["result.distance"] == [2]
    assert tensors["result.closest"].tolist() == [[0, 0, 1]]


def test_tensors_need_not_be_aligned(geomd):
    header = json.dumps(
        {
            "__metadata__": {"json": json.dumps({"target": QUICK_CALL["target"]})},
            "mask": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
            "at": {"dtype": "F64", "shape": [1, 3], "data_offsets": [1, 25]},
        }
    ).encode()
    body = struct.pack("<Q", len(header)) + header + b"\1" + struct.pack("<3d", 0, 0, 3)
    response = geomd.http.post("/v1/project_points", content=body, headers={"Content-Type": wire.MEDIA_TYPE})
    assert response.json()["result"]["distance"] == [2]


def test_a_form_with_unquoted_names_plain_text_and_a_parameter_after_the_boundary(geomd):
    parts = [('name=target; filename="a; b.OBJ"', CUBE_OBJ), ("name=at", "[[0.5,0.5,0.75]]"), ('name="sign"', "normal")]
    body = "".join(f"--xx\r\ncontent-disposition: form-data; {name}\r\n\r\n{value}\r\n" for name, value in parts)
    headers = {"Content-Type": 'multipart/form-data; boundary="xx"; charset=utf-8'}
    response = geomd.http.post("/v1/project_points", content=body + "--xx--\r\n", headers=headers)
    assert response.json()["result"]["distance"] == [-0.25]
    cut_off = geomd.http.post("/v1/project_points", content=body, headers=headers)
    assert cut_off.status_code == 400 and "cut off" in cut_off.json()["message"]


def test_a_part_ends_at_its_boundary_at_every_offset_and_at_nothing_like_it(geomd):
    headers = {"Content-Type": "multipart/form-data; boundary=xyz"}
    head = b"--xyz\r\ncontent-disposition: form-data; name="
    for count in range(2, 140):
        at = np.frombuffer(b"\r\n--xy" * count, "u1")[: 3 * count].reshape(-1, 3)
        body = head + b'at; filename="a.npy"\r\n\r\n' + npy(at) + b"\r\n"
        body += head + b'target; filename="a.obj"\r\n\r\n' + CUBE_OBJ.encode() + b"\r\n--xyz--\r\n"
        answer = geomd.http.post("/v1/project_points", content=body, headers=headers).json()
        assert answer["result"]["distance"] == pytest.approx(cube_distance(at))


def test_gzipped_files_in_and_out(geomd):
    packed = gzip.compress(CUBE_OBJ.encode())
    assert geomd.describe(object=Upload("cube.obj.gz", packed)).summary["area"] == 6
    with refused(field="object", saying="cut off"):
        geomd.describe(object=Upload("cube.obj.gz", packed[:-9]))
    assert (
        gzip.decompress(geomd.get(object=cube(), format="ply.gz").content)
        == geomd.get(object=cube(), format="ply").content
    )


@pytest.mark.parametrize(
    ("change", "code", "field", "saying"),
    [
        ({"max_distanse": 1}, "invalid_argument", "max_distanse", "did you mean `max_distance`"),
        ({"target": None}, "invalid_argument", "target", "required"),
        ({"target": "mesh-" + "0" * 32}, "not_found", "target", "there is no object"),
        ({"target": "/etc/hostname"}, "not_found", "target", "opens no paths"),
        ({"target": cube() | {"faces": [[0, 1, 8]]}}, "invalid_argument", "target.faces", "[0, 2] is 8"),
        ({"target": cube() | {"faces": [[0, 1, 2.5]]}}, "invalid_argument", "target.faces", "not a whole number"),
        ({"target": {"vertices": [[0, None, 0]], "faces": []}}, "invalid_argument", "target.vertices", "[0, 1] is nan"),
        ({"target": cube() | {"heat": [1, 2]}}, "invalid_argument", "target.heat", "one entry per site"),
        ({"target": {"values": [[1, 2], [3, 4]]}}, "invalid_argument", "target", "not a grid"),
        ({"at": {"points": [[1, 2, 3, 4]]}}, "invalid_argument", "at.points", "shape"),
        ({"at": [[1, 2, 3], [4, 5]]}, "invalid_argument", "at", "ragged"),
        ({"at": [[1, 2, "3"]]}, "invalid_argument", "at", "[0, 2] must be a number"),
        ({"at": {"spacing": 0}}, "invalid_argument", "at.spacing", "above 0"),
        ({"at": {"spacing": 1e-9}}, "resource_exhausted", "at", "coarser"),
        ({"at": {"spacing": 2e-4}}, "resource_exhausted", None, "parts"),
        ({"mask": [1, 0]}, "invalid_argument", "mask", "2 entries for 1 sites"),
        ({"transform": np.diag([1.0, 1, 0, 1])}, "invalid_argument", "transform", "singular"),
        ({"transform": np.ones((4, 4))}, "invalid_argument", "transform", "affine"),
        ({"sign": "outside"}, "invalid_argument", "sign", "none, winding or normal"),
        ({"outputs": ["distanse"]}, "invalid_argument", "outputs", "choose from distance"),
        ({"format": "doc"}, "invalid_argument", "format", "ply"),
        ({"keep": 1}, "invalid_argument", "keep", "true or false"),
        ({"parts": {"size": 2, "overlap": 2}}, "invalid_argument", "parts.overlap", "less than"),
        (
            {"target": cube() | {"crs": "EPSG:2100"}, "at": {"points": [[0, 0, 0]], "crs": "Greek grid"}},
            "invalid_argument",
            "at.crs",
            "unknown",
        ),
    ],
)
def test_bad_requests_name_their_field(geomd, change, code, field, saying):
    with refused(code, field, saying):
        geomd.project_points(**QUICK_CALL | change)


@pytest.mark.parametrize(
    ("body", "content_type", "saying"),
    [
        (b'{"at": [1,', "application/json", "line 1"),
        (b"[]", "text/plain", "must be an object"),
        (b'{"at": 1, "at": 2}', "application/json", "duplicate"),
        (b'{"at": NaN}', "application/json", "null"),
        (b'{"at":' + b"[" * 32 + b"]" * 32 + b"}", "application/json", "more than 32 deep"),
        (b"\xff" * 20, wire.MEDIA_TYPE, "header"),
        (wire.encode({"at": np.zeros((4, 3))})[:-1], wire.MEDIA_TYPE, "cut off"),
        (b"anything", "multipart/form-data", "boundary"),
    ],
)
def test_broken_bodies(geomd, body, content_type, saying):
    response = geomd.http.post("/v1/project_points", content=body, headers={"Content-Type": content_type})
    assert (response.status_code, response.json()["code"]) == (400, "invalid_argument")
    assert saying in response.json()["message"]


def test_unknown_methods_and_paths(geomd):
    response = geomd.http.post("/v1/project_point", json={})
    assert (response.status_code, response.json()["code"]) == (501, "unimplemented")
    assert "project_points" in response.json()["message"]
    assert geomd.http.get("/nothing").json()["code"] == "not_found"
    with connect(geomd) as connection:
        connection.sendall(head("/v1/%ff%0a", 0))
        assert read_response(connection)[0] == 501


def test_a_file_has_the_sites_too_and_its_summary_in_a_header(geomd):
    at = {"points": np.array([[0.0, 0, 3]]), "heat": np.array([7], "u1"), "distance": np.array([-1.0])}
    answer = geomd.project_points(target=cube(), at=at, format="safetensors")
    file = wire.decode(answer.content)
    assert (file["points"].tolist(), file["heat"], file["distance"]) == ([[0, 0, 3]], [7], [2])
    assert answer.summary["distance"]["mean"] == 2 and answer.usage["chunks"] == 1


def test_the_summary_header_drops_long_lists(geomd):
    count = 900  # of control points, each of which has a residual in the summary
    points = np.random.default_rng(0).normal(size=(count, 3)) - [0, 0, 9]
    pixels, images = -points[:, :2] / points[:, 2:], np.zeros(count, "i4")
    bundle = {"cameras": [[0, 0, 0, 0, 0, 0, 1, 0, 0]], "points": points, "observations": pixels}
    bundle |= {"camera_index": images, "point_index": np.arange(count)}
    control = {"position": points, "sigma": 1, "marks": {"control": np.arange(count), "image": images, "pixel": pixels}}
    fields = {"bundle": bundle, "control": control, "fixed_cameras": [0], "max_iterations": 0}
    assert len(json.dumps(geomd.bundle_adjust(**fields).summary, separators=",:")) > 8192
    summary = geomd.bundle_adjust(**fields, format="safetensors").summary
    assert "final_cost" in summary and len(json.dumps(summary, separators=",:")) <= 8192


def test_an_estimate_computes_nothing_and_covers_the_run(geomd):
    fields = {"target": cube(), "at": np.random.default_rng(0).random((30000, 3)), "outputs": ["distance", "closest"]}
    estimate, run = geomd.project_points(**fields, estimate=True), geomd.project_points(**fields, profile=True)
    assert estimate.usage["peak_device_bytes"] == 0
    assert estimate.summary["result_bytes"] == run["distance"].nbytes + run["closest"].nbytes
    assert (
        estimate.summary["min_device_bytes"] < run.usage["peak_device_bytes"] <= estimate.summary["full_device_bytes"]
    )
    assert {"upload", "sort sites", "download"} <= {stage["name"] for stage in run.usage["stages"]}
    assert {"sites", "distance", "closest"} <= {allocation["name"] for allocation in run.usage["allocations"]}


def test_a_timeout(geomd):
    with refused("deadline_exceeded"):
        geomd.project_points(**slow_call(geomd, 0.2), timeout=0.02)


def test_a_unix_socket_is_private_and_removed(tmp_path):
    path = tmp_path / "socket"
    with Daemon(listen=f"unix:{path}") as daemon:
        points = np.random.default_rng(1).normal(size=(100, 3))
        distance = daemon.project_points(target=cube(), at=points, sign="normal")["distance"]
        assert np.allclose(distance, cube_distance(points), atol=1e-5)
        assert path.stat().st_mode & 0o077 == 0 and daemon.state_dir.stat().st_mode & 0o077 == 0
    assert not path.exists()


def test_the_openapi_document_is_valid_and_names_every_field(geomd):
    document = geomd.http.get("/openapi.json").json()
    schema = document["paths"]["/v1/project_points"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert schema["required"] == ["target", "at"]
    assert schema["properties"]["sign"]["enum"] == ["none", "winding", "normal"]
    assert schema["properties"]["threshold"]["default"] == 0.5
    pytest.importorskip("openapi_spec_validator").validate(document)


def test_status_metrics_and_the_log():
    with Daemon("--device-memory", "64M", env={"GEOMD_MAX_QUEUE": "7"}) as daemon:
        daemon.project_points(**QUICK_CALL)
        with refused(field='x"\n'):
            daemon.project_points(**{'x"\n': 1})
        with refused("not_found"):
            daemon.describe(object='forged"}\n{"event":"call')
        status, metrics = daemon.status(), daemon.http.get("/metrics").text
        assert (status["budget_bytes"], status["limits"]["max_queue"], status["queue_depth"]) == (64 << 20, 7, 0)
        assert status["device"] in ("cpu", "cuda") and status["device_reason"]
        assert 'geomd_calls_total{method="project_points",code="ok"} 1\n' in metrics
        assert 'geomd_call_seconds_count{method="project_points"} 2\n' in metrics
        calls = [line for line in map(json.loads, daemon.log().splitlines()) if line["event"] == "call"]
        assert [call["code"] for call in calls] == ["ok", "invalid_argument", "not_found"]
