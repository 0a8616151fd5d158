"""A mixed load in which every answer is checked against a closed form."""

import contextlib
import os
import tempfile

import httpx
import numpy as np
from support import wire
from support.client import ApiError, Upload, refused
from support.handover import form_around, sealed_memory
from support.shapes import cube, cube_distance

TRIANGLE = Upload("triangle.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
CUBE = {name: array.tolist() for name, array in cube().items()}


def points_of(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(0.5, 1, (int(10 ** rng.uniform(0, 3.5)), 3))


def check_distances(distance, points):
    np.testing.assert_allclose(distance, cube_distance(points), atol=1e-5)


def ask_inline(call, seed):
    check_distances(
        call("project_points", target=cube(), at=points_of(seed), sign="normal")["distance"], points_of(seed)
    )


def ask_by_handle(call, seed):
    moved = cube() | {"vertices": cube()["vertices"] + seed % 16}
    handle = call("put", object=moved)["handle"]
    for points in (points_of(seed), points_of(seed + 1)[:1]):
        check_distances(
            call("project_points", target=handle, at=points + seed % 16, sign="winding")["distance"], points
        )


def keep_and_chain(call, seed):
    grid = call("fill", grid={"shape": [48, 48, 48]}, value=seed % 1000, keep=True)["handle"]
    smooth = call("convolve", grid=grid, sigma=1, keep=True)["handle"]
    np.testing.assert_allclose(call("get", object=smooth)["values"], seed % 1000, rtol=1e-5)
    for handle in (grid, smooth):
        call("delete", object=handle)


def convert_a_file(call, seed):
    answer = call("project_points", target=TRIANGLE, at=[[0, 0, seed % 100]], format="csv")
    assert float(answer.content.split(b",")[-1]) == seed % 100


def see_the_sky(call, seed):
    np.testing.assert_allclose(call("sky_view", scene={"values": np.full((16, 16), seed % 50.0)})["sky_view"], 1, 1e-5)


def run_in_the_background(call, seed):
    job = call("project_points", target=cube(), at=points_of(seed), sign="normal", background=True, job=f"{seed}").job
    check_distances(call("job_result", job=job)["distance"], points_of(seed))
    call("job_delete", job=job)


def make_a_mistake(call, seed):
    with refused(field="target.faces"):
        call("project_points", target=cube() | {"faces": [[0, 1, 8 + seed]]}, at=[[0, 0, 0]])


def run_out_of_time(call, seed):
    """A large answer that is already on its way is ended by closing the connection."""
    with contextlib.suppress(ApiError, httpx.RemoteProtocolError):
        call("project_points", target=cube(), at={"shape": [64, 64, 64]}, timeout=1e-3)


def share_memory(call, seed):
    points = np.resize(points_of(seed), (20_000, 3))
    fields = {"target": CUBE, "sign": "normal", "outputs": ["distance", "closest"]}
    if seed % 2:
        arrays = {"at": {"dtype": f"F{8 * points.itemsize}", "shape": points.shape, "offset": 0}}
        body, header = wire.encode(fields), {"uploads": {"descriptor": 0, "bytes": points.nbytes, "arrays": arrays}}
    else:
        body = wire.encode(fields | {"at": points})[: -points.nbytes]
        header = {"gaps": [[len(body), points.nbytes, 0, 0]]}
    with sealed_memory(points.tobytes()) as given, sealed_memory(size=1 << 20) as out:
        _, content = call("project_points", body, [given, out], outputs=[{"descriptor": 1}], **header)
    check_distances(wire.decode(content)["result"]["distance"], points)


def hand_over_files(call, seed):
    body, gap = form_around("target", TRIANGLE.name, len(TRIANGLE.content), at=[[0, 0, seed % 100]], format="csv")
    with tempfile.TemporaryFile(buffering=0) as given, tempfile.TemporaryFile(buffering=0) as out:
        given.write(TRIANGLE.content)
        call("project_points", body, [given, out], gaps=[gap], outputs=[{"descriptor": 1}])
        assert float(out.read().split(b",")[-1]) == seed % 100


def cloud_file(seed):
    """Large enough to be read in blocks."""
    points = np.resize(points_of(seed), (24_000, 3)).astype("f4")
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    return points, header.encode() + points.tobytes()


def hand_over_a_cloud(call, seed, **options):
    points, content = cloud_file(seed)
    body, gap = form_around("at", "cloud.ply", len(content), target=CUBE, sign="normal", format="ply")
    with tempfile.TemporaryFile(buffering=0) as given, tempfile.TemporaryFile(buffering=0) as out:
        given.write(content)
        if call("project_points", body, [given, out], gaps=[gap], outputs=[{"descriptor": 1}], **options):
            rows = np.frombuffer(out.read().split(b"end_header\n", 1)[1], "f4").reshape(-1, 4)
            check_distances(rows[:, 3], points)


def die_half_way(call, seed):
    hand_over_a_cloud(call, seed, dies_after=seed % 4)


def hand_over_a_pipe(call, seed):
    body, gap = form_around("object", TRIANGLE.name, 100)
    reading, writing = os.pipe()
    with open(reading) as given, open(writing, "w"), refused(field="handover"):
        call("describe", body, [given], gaps=[gap])


# Their `call` also takes a body and open files.
HANDOVERS = [share_memory, hand_over_files, hand_over_a_cloud, die_half_way, hand_over_a_pipe]
MIX = [ask_inline] * 6 + [ask_by_handle] * 3
MIX += [keep_and_chain, convert_a_file, see_the_sky, run_in_the_background, make_a_mistake, run_out_of_time]
