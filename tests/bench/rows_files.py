"""One `geom` command from file to file, over its floor: plain reading and writing on one thread, plus `compute_ms`."""

import ctypes
import json
import os
import re
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geomd
import numpy as np
from support.daemon import Daemon
from support.handover import BOUNDARY, form_around
from support.places import GEOM
from support.raw import connect, head, read_response

from bench import workloads
from bench.harness import Row, alone, measured, memory_bytes, wall_ms
from bench.rows_nearest import mesh_of

BLOCK_BYTES = 1 << 20
GIGABIT = 125e6  # bytes a second
PARTS = 16  # of a cloud, which are generated side by side
LARGEST_CITY = 8192  # a larger one is slow to generate, so it is made of mirror images
LAS_POINT = [("xyz", "<i4", 3), ("intensity", "<u2"), ("returns", "u1"), ("class", "u1"), ("rest", "u1", 4)]
LAS_POINT += [("time", "<f8")]


def files_at(place):
    return sorted(place.iterdir()) if place.is_dir() else [place]


def size_of(place):
    return sum(file.stat().st_size for file in files_at(place))


def remove(place):
    shutil.rmtree(place) if place.is_dir() else place.unlink(missing_ok=True)


def plain_ms(inputs, output, output_bytes, runs, syncs=False):
    """Through one small buffer, which is the least that plain calls can take."""
    block, times = bytearray(os.urandom(BLOCK_BYTES)), []
    for _ in range(runs):
        began = time.perf_counter()
        for file in (file for given in inputs for file in files_at(given)):
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(block):
                    pass
        with output.open("wb", buffering=0) as stream:
            for done in range(0, output_bytes, BLOCK_BYTES):
                stream.write(memoryview(block)[: output_bytes - done])
            if syncs:
                os.fdatasync(stream.fileno())
        times.append(1e3 * (time.perf_counter() - began))
        output.unlink()
    return statistics.median(times)


class Commands:
    def __init__(self, bench, folder):
        self.bench, self.daemon, self.folder = bench, bench.daemon, folder

    def geom(self, *arguments, daemon=None):
        command = [GEOM, *map(str, arguments), "--server", (daemon or self.daemon).url, "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def save(self, thing, name):
        with geomd.Client(self.daemon.url) as client:
            kept = client.put(thing) if isinstance(thing, dict) else thing
            self.geom("get", getattr(kept, "handle", kept), "-o", self.folder / name)
            client.delete(kept)
        return self.folder / name

    def timed(self, *arguments, undo):
        """The medians of the wall time and of `compute_ms`, and the last answer."""
        times, answers = [], [None]
        with alone():
            for _ in range(self.bench.runs + 1):
                undo(answers[-1])
                began = time.perf_counter()
                answers.append(self.geom(*arguments))
                times.append(1e3 * (time.perf_counter() - began))
        if self.bench.show_stages:
            print(f"  {arguments[0]}: {times[0]:.0f} ms at first; at last {times[-1]:.0f}, with {answers[-1]['usage']}")
        compute_ms = statistics.median(answer["usage"]["compute_ms"] for answer in answers[2:])
        return statistics.median(times[1:]), compute_ms, answers[-1]

    def row(self, case, arguments, output, verify, plain_bytes=None, more_ms=0):
        """`verify(answer, output)` gives what was checked, and whether it holds."""
        output = self.folder / output
        wall, compute, answer = self.timed(*arguments, "-o", output, undo=lambda _: remove(output))
        inputs = [argument for argument in arguments if isinstance(argument, Path)]
        written = plain_bytes(output) if plain_bytes else size_of(output)
        with alone():
            plain = plain_ms(inputs, self.folder / "plain", written, self.bench.runs)
        check, correct = verify(answer, output)
        remove(output)
        check += f"; plain {plain:.0f}, compute {compute:.0f}{f', inflating {more_ms:.0f}' * bool(more_ms)}"
        return Row(case, wall, **measured("the floor", plain + compute + more_ms), check=check, correct=correct)

    def raster_bytes(self, path):
        values = self.geom("describe", path)["summary"]["arrays"].popitem()[1]
        return int(np.prod(values["shape"])) * int(values["dtype"][1:]) // 8


def in_parts(make):
    with ThreadPoolExecutor() as pool:
        return np.concatenate(list(pool.map(make, range(1, PARTS + 1))))


def peak_of_client(command):
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max([peak, *map(int, found)])
    return 1024 * peak


def measure_ply(commands, count):
    blob = mesh_of(commands.bench, "blob")
    points = in_parts(lambda seed: workloads.queries(blob, "near", count // PARTS, seed))
    scan, target = commands.folder / "scan.ply", commands.save(blob, "blob.ply")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n"
    with scan.open("wb") as file:
        file.write((header + "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n").encode())
        file.write(points.data)

    def verify(answer, output):
        rows = np.fromfile(output, "<f4", offset=output.stat().st_size - 16 * len(points)).reshape(-1, 4)
        expected = commands.daemon.project_points(target=blob, at=points[::997], sign="normal")["distance"]
        same = np.array_equal(rows[:, :3], points) and np.allclose(rows[::997, 3], expected, 0, 1e-6)
        return "the points, and a sample of distances against plain HTTP", same

    arguments = ["project-points", "--target", target, "--at", scan, "--sign", "normal"]
    yield commands.row(f"`project-points`: {len(points):,} points, PLY to PLY", arguments, "out.ply", verify)

    with Daemon(listen="unix") as fresh:
        commands.geom("project-points", "--target", target, "--at", "0,0,0", daemon=fresh)
        idle = memory_bytes(fresh)
        client = peak_of_client([GEOM, *arguments, "--server", fresh.url, "-o", commands.folder / "out.ply"])
        arrays = 16 * len(points) + sum(array.nbytes for array in blob.values())
        yield Row("its memory at the daemon, beyond the arrays", (memory_bytes(fresh) - idle - arrays) / 1e6, "MB")
        yield Row("its memory at the client", client / 1e6, "MB")
    remove(commands.folder / "out.ply")

    def forget(answer):
        return answer and commands.daemon.delete(object=answer["result"]["handle"])

    wall, _, answer = commands.timed("put", scan, undo=forget)
    with alone():
        plain = plain_ms([], commands.daemon.state_dir.with_name("plain"), size_of(scan), commands.bench.runs, True)
    correct = answer["summary"]["max"] == points.max(0).tolist()
    yield Row(
        "`put` of that PLY", wall, **measured("writing and syncing it", plain), check="its bounds", correct=correct
    )
    forget(answer)
    remove(scan)


def measure_sky(commands, side):
    heights = workloads.city(min(side, LARGEST_CITY))["values"]
    heights = np.pad(heights, (0, side - len(heights)), "symmetric")
    scene = commands.save({"values": heights, "spacing": [1, -1]}, "city.tif")

    def verify(answer, output):
        found = commands.geom("statistics", output)["summary"]
        mean = next(entry["mean"] for entry in (found, *found.values()) if isinstance(entry, dict) and "mean" in entry)
        return "the file's mean is the summary's", abs(mean - answer["summary"]["sky_view"]["mean"]) < 1e-6

    case = f"`sky-view`: `city` at {side}², GeoTIFF to GeoTIFF"
    yield commands.row(case, ["sky-view", "--scene", scene], "sky.tif", verify, commands.raster_bytes)


def measure_batch(commands, count, side):
    """The floors are those of the same files, each in a command of its own, where it has the device to itself."""
    heights, out = workloads.city(2 * side)["values"], commands.folder / "batch"
    corners = np.random.default_rng(0).integers(side, size=(count, 2))
    tiles = [
        commands.save({"values": heights[y : y + side, x : x + side].copy(), "spacing": [1, -1]}, f"tile-{number}.tif")
        for number, (y, x) in enumerate(corners)
    ]
    command = [GEOM, "sky-view", *tiles, "-o", out / "{stem}.tif", "--server", commands.daemon.url]
    wall = wall_ms(lambda: (remove(out), subprocess.run(command, check=True, capture_output=True)), 2)
    one, some, floors, same = commands.folder / "one.tif", tiles[:: max(count // 20, 1)], [], True
    with alone():
        for tile in some:
            compute = commands.geom("sky-view", tile, "-o", one)["usage"]["compute_ms"]
            floors.append(compute + plain_ms([tile], commands.folder / "plain", 4 * side**2, 3))
            same &= one.read_bytes() == (out / tile.name).read_bytes()
    yield Row(
        f"`sky-view` of {count} rasters of {side}² in one command",
        wall,
        **measured("the sum of their floors", count * np.mean(floors)),
        check=f"{len(some)} files are those of single commands",
        correct=same and len(files_at(out)) == count,
    )


def measure_bundle(commands, scale):
    problem = workloads.plaza(scale)
    model = commands.save(problem, "model")

    def verify(answer, output):
        again = commands.geom("bundle-adjust", "--bundle", output, "--loss", "huber", "--max-iterations", 0, "--keep")
        cost, written = answer["summary"]["final_cost"], again["summary"]["initial_cost"]
        floor = workloads.noise_floor(problem)
        check = f"cost {cost:,.0f}; of the written model {written:,.0f}; noise floor {floor:,.0f}"
        return check, abs(written / cost - 1) < 1e-4 and cost < 1.05 * floor

    arguments = ["bundle-adjust", "--bundle", model, "--loss", "huber"]
    yield commands.row("`bundle-adjust --loss huber`: `plaza`, COLMAP to COLMAP", arguments, "adjusted", verify)
    remove(model)


def write_las(path, count):
    """A survey of rolling ground, in strips, with ten points to a square metre."""
    side = round((count / 10) ** 0.5 * 1000)

    def strip(seed):
        rng, records = np.random.default_rng(seed), np.zeros(count // PARTS, LAS_POINT)
        y = (seed - 1 + np.linspace(0, 1, len(records))) * side / PARTS
        x = (np.arange(len(records)) * 316.3 + rng.uniform(0, 300, len(records))) % side
        records["xyz"] = np.stack([x, y, 30_000 * np.sin(x / 7e5) * np.cos(y / 9e5) + rng.normal(0, 50, len(x))], 1)
        records["intensity"], records["returns"], records["class"] = rng.integers(0, 256, len(x)), 9, 2
        records["time"] = y / 1e3
        return records.view("u1")

    records = in_parts(strip).view(LAS_POINT)
    layout = (b"LASF", 1, 2, 227, 227, 0, 1, records.itemsize, len(records), *[0.001] * 3, 0, 0, 0)
    with path.open("wb") as file:
        file.write(struct.pack("<4s20x2B68xH2IBHI20x6d48x", *layout))
        file.write(records.view("u1").data)
    return records["xyz"][:, 2].max() * 0.001


def measure_las(commands, count):
    survey, tenth, folder = commands.folder / "survey.las", commands.folder / "tenth.las", commands.folder
    highest = write_las(survey, count)

    def verify(answer, output):
        return "the highest point", abs(np.nanmax(commands.daemon.get(object=output)["values"]) - highest) < 1e-4

    arguments = ["rasterize", "--cloud", survey, "--spacing", 1]
    yield commands.row(
        f"`rasterize`: {count:,} points, LAS to GeoTIFF", arguments, "dsm.tif", verify, commands.raster_bytes
    )

    write_las(tenth, count // 10)
    for las in (survey, tenth):
        commands.geom("get", las, "-o", las.with_suffix(".laz"))
        remove(las)
    wall, _, answer = commands.timed("describe", folder / "survey.laz", undo=lambda _: None)
    with Daemon(device="cpu", listen="unix", env={"OMP_NUM_THREADS": "1"}) as one_core, alone():
        commands.geom("describe", folder / "tenth.laz", daemon=one_core)
        alone_ms = 10 * commands.geom("describe", folder / "tenth.laz", daemon=one_core)["usage"]["total_ms"]
    correct = abs(answer["summary"]["max"][2] - highest) < 1e-9
    yield Row(
        f"reading {count:,} points as LAZ",
        wall,
        **measured("LASzip on one core", alone_ms),
        check="the highest point",
        correct=correct,
    )


def inflating_ms(path):
    """By libdeflate, which libtiff brings with it, into memory that has been touched."""
    library, packed = ctypes.CDLL("libdeflate.so.0"), path.read_bytes()
    library.libdeflate_alloc_decompressor.restype = ctypes.c_void_p
    inflater, out = (
        ctypes.c_void_p(library.libdeflate_alloc_decompressor()),
        bytearray(*struct.unpack("<I", packed[-4:])),
    )
    target, sizes = (
        (ctypes.c_char * len(out)).from_buffer(out),
        [ctypes.c_size_t(len(packed)), ctypes.c_size_t(len(out))],
    )
    return wall_ms(lambda: library.libdeflate_gzip_decompress(inflater, packed, sizes[0], target, sizes[1], None), 1)


def measure_throttled(commands, volume):
    """A plain HTTP client that sends 1 Gbit/s. The daemon takes bytes as they come, whatever else it does."""
    form, (at, *_) = form_around("grid", volume.name, 0, level=1.5, inside="above", keep=True)
    body = memoryview(b"".join([form[:at], volume.read_bytes(), form[at:]]))
    with Daemon() as daemon:
        handed = commands.geom("isosurface", volume, "--level", 1.5, "--inside", "above", "--keep", daemon=daemon)
        with alone(), connect(daemon) as connection:
            began = time.perf_counter()
            content_type = f"Content-Type: multipart/form-data; boundary={BOUNDARY}"
            connection.sendall(head("/v1/isosurface", len(body), content_type))
            for start in range(0, len(body), BLOCK_BYTES // 4):
                piece = body[start : start + BLOCK_BYTES // 4]
                time.sleep(max(0, began + (start + len(piece)) / GIGABIT - time.perf_counter()))
                connection.sendall(piece)
            transfer = time.perf_counter() - began
            answer = read_response(connection)[1]
            wall = time.perf_counter() - began
    return Row(
        f"`isosurface` of that file, kept: {len(body) / 1e6:.0f} MB over TCP at 1 Gbit/s",
        1e3 * wall,
        **measured("the transfer alone", 1e3 * transfer),
        check="the summary is that of the handed file",
        correct=answer["summary"] == handed["summary"],
    )


def measure_volume(commands, side):
    x, y, z = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j, -1 : 1 : side * 1j]
    across = (x * x + y * y).astype("f4")
    values = (1000 * (0.9 - np.sqrt(across + (z * z).astype("f4")))).astype("i2")
    values += np.random.default_rng(1).integers(0, 3, (side, side), "i2")
    volume = commands.save({"values": values, "space": "RAS"}, "volume.nii.gz")

    def verify(answer, output):
        found = commands.geom("describe", output)["summary"]
        return "closed, and as wide as the ball", found["closed"] and abs(
            np.ptp([found["min"], found["max"]]) / side - 0.9
        ) < 0.02

    arguments = ["isosurface", "--grid", volume, "--level", 1.5, "--inside", "above"]
    yield commands.row(
        f"`isosurface`: a {side}³ `.nii.gz` to STL", arguments, "out.stl", verify, None, inflating_ms(volume)
    )
    yield measure_throttled(commands, volume)


def measure(bench):
    with tempfile.TemporaryDirectory(prefix="geomd-") as folder:
        commands, points = Commands(bench, Path(folder)), bench.sized(20_000_000, 400_000)
        yield from measure_ply(commands, points)
        yield from measure_sky(commands, bench.sized(8192, 256, axes=2))
        yield from measure_batch(commands, bench.sized(200, 8), 128 if bench.small else 1000)
        yield from measure_las(commands, points)
        yield from measure_volume(commands, bench.sized(512, 128, axes=3))
        yield from measure_bundle(commands, bench.sized(1000, 20) / 1000)
