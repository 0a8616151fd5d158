"""Reading files through `describe`: CPU time and peak memory with the upload, and the wall time on all cores."""

import ctypes
import os
import statistics
import struct
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.client import read_answer
from support.daemon import Daemon
from support.places import DATA, facts

from bench.harness import Bench, Row, alone, measured, memory_bytes, wall_ms
from bench.rows_files import Commands

BLOCK = 50_000  # a file repeats this many distinct points, since formatting them all would take minutes
PUBLIC = ["meshes/bunny.ply", "meshes/delft_rd.obj", "points/bun000.ply"]
LAS_POINT = [("xyz", "<i4", 3), ("intensity", "<u2"), ("returns", "u1"), ("class", "u1"), ("rest", "u1", 4)]
LAS_POINT += [("time", "<f8"), ("color", "<u2", 3)]


@dataclass
class File:
    name: str
    pieces: list[bytes]
    points: np.ndarray  # one block of them


def lines(pattern: str, rows: np.ndarray) -> bytes:
    return (pattern * len(rows) % tuple(rows.ravel().tolist())).encode()


def files(repeats: int) -> Iterator[tuple[str, File]]:
    rng, count = np.random.default_rng(8), repeats * BLOCK
    local = rng.uniform(-100, 100, (BLOCK, 3))
    steps = rng.integers(0, 1_000_000, (BLOCK, 3))
    corner = [500_000, 5_000_000, 100]

    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
    header += "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz")) + "end_header\n"
    records = np.c_[local, local / 100].astype("<f4")
    yield "binary PLY", File("a.ply", [header.encode(), *[records.tobytes()] * repeats], records[:, :3])

    records = np.zeros(BLOCK, LAS_POINT)
    records["xyz"], records["returns"], records["class"] = steps, 9, 2
    start = struct.pack("<4s20x2B68xH2IBHI20x6d48x", b"LASF", 1, 2, 227, 227, 0, 3, 34, count, *[0.001] * 3, *corner)
    yield "LAS", File("a.las", [start, *[records.tobytes()] * repeats], steps * 0.001 + corner)

    cells = np.arange(BLOCK)[:, None] + [0, 1, 250, 1, 251, 250]  # a grid's triangles, with the longest indices
    faces = lines("f %d %d %d\n", (count - cells).reshape(-1, 3))
    yield "OBJ", File("a.obj", [lines("v %.6f %.6f %.6f\n", local)] * repeats + [faces] * repeats, local)

    survey = steps * 0.001 + corner
    yield "CSV", File("a.csv", [b"x,y,z\n", *[lines("%.3f,%.3f,%.3f\n", survey)] * repeats], survey)
    yield "CSV, 17 digits", File("a.csv", [b"x,y,z\n", *[lines("%r,%r,%r\n", local)] * repeats], local)

    seen = np.c_[rng.integers(0, 100, BLOCK), rng.integers(0, count, BLOCK), local[:, :2] * 9]
    pieces = [f"100 {count} {count}\n".encode(), *[lines("%d %d     %e %e\n", seen)] * repeats]
    pieces += [lines("%.16e\n", rng.random((900, 1))), *[lines("%.16e\n", local.reshape(-1, 1))] * repeats]
    yield "BAL", File("a.txt", pieces, local)


def cpu_seconds(daemon: Daemon) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(daemon.process.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def describe(daemon: Daemon, file: File) -> dict:
    boundary = os.urandom(16).hex()
    opening = f'--{boundary}\r\nContent-Disposition: form-data; name="object"; filename="{file.name}"\r\n\r\n'
    body = [opening.encode(), *file.pieces, f"\r\n--{boundary}--\r\n".encode()]
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Content-Length": str(sum(map(len, body)))}
    return read_answer(daemon.http.post("/v1/describe", content=iter(body), headers=headers)).summary


def read_speed(daemon: Daemon, file: File, runs: int) -> float:
    seconds = []
    for _ in range(runs):
        began = cpu_seconds(daemon)
        describe(daemon, file)
        seconds.append(cpu_seconds(daemon) - began)
    return sum(map(len, file.pieces)) / statistics.median(seconds) / 1e6


def finds(summary: dict, count: int, low, high) -> bool:
    positions = summary["arrays"].get("points", summary["arrays"].get("vertices"))
    return positions["shape"] == [count, 3] and np.allclose([summary["min"], summary["max"]], [low, high], 0, 1e-6)


def reader(**env: str) -> Daemon:
    return Daemon("--max-body", "16G", device="cpu", listen="unix", env=env)


def measure_file(case: str, file: File, count: int, bench: Bench) -> Iterator[Row]:
    with reader() as daemon, reader(OMP_NUM_THREADS="1") as one_core, tempfile.TemporaryDirectory() as folder:
        commands, path = Commands(bench, Path(folder)), Path(folder) / file.name
        with path.open("wb") as stream:
            stream.writelines(file.pieces)
        with alone():
            idle = memory_bytes(daemon)
            summary = describe(daemon, file)
            peak = memory_bytes(daemon) - idle
            speed = read_speed(one_core, file, min(bench.runs, 3))
        one_core_ms = wall_ms(lambda: commands.geom("describe", path, daemon=one_core), runs=1)
        wall = wall_ms(lambda: commands.geom("describe", path, daemon=daemon), bench.runs)
    size = sum(map(len, file.pieces))
    held = sum(np.prod(array["shape"]) * int(array["dtype"][1:]) // 8 for array in summary["arrays"].values())
    correct = finds(summary, count, file.points.min(0), file.points.max(0))
    shared = {"check": "count and bounds", "correct": correct}
    yield Row(f"{case}, {count:,} points", speed, "MB/s", higher_is_better=True, **shared)
    yield Row(f"{case}, `geom describe`", wall, **measured("the same on one core", one_core_ms), **shared)
    yield Row(
        f"{case}, peak memory", peak / 1e6, "MB", **measured("the file and its arrays", (size + held) / 1e6), **shared
    )


def measure_public_files(runs: int) -> Iterator[Row]:
    with reader(OMP_NUM_THREADS="1") as daemon, alone():
        for path in (DATA / name for name in PUBLIC if (DATA / name).exists()):
            known = facts(str(path.relative_to(DATA)))
            file = File(path.name, [path.read_bytes()], np.array([known["min"], known["max"]]))
            correct = finds(describe(daemon, file), known.get("points", known.get("vertices")), *file.points)
            yield Row(path.name, read_speed(daemon, file, runs), "MB/s", check="count and bounds", correct=correct)


def measure(bench: Bench) -> Iterator[Row]:
    repeats = bench.sized(200, 20)
    for case, file in files(repeats):
        yield from measure_file(case, file, repeats * BLOCK, bench)
    yield from measure_public_files(bench.runs)
