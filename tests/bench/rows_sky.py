"""Sky view and sunlight on rasters and on a mesh. For the row beside RVT: pip install --no-deps rvt-py."""

import calendar
import functools
import importlib.util
import itertools
import json
import os
from pathlib import Path

import numpy as np
from oracles import horizons, radiance
from support.client import Upload
from support.places import DATA

from bench import workloads
from bench.harness import Row, cached, measured, wall_ms

CHECKED_CELLS, FEW_CELLS = 256, 16
RADIANCE_SITES, RADIANCE_RAYS = 100, 16384
REACH, PEER_AZIMUTHS = 100, 16


@functools.cache
def city(size):
    return cached(f"city-{size}", lambda: workloads.city(size))


def checked_cells(scene, count=CHECKED_CELLS):
    """Fewer of a very large scene, where brute force is slow."""
    size = scene["values"].size
    return np.random.default_rng(0).choice(size, count if size <= 1 << 24 else count // 4, replace=False)


def brute_force_view(size):
    scene = city(size)
    sites = horizons.cell_sites(scene, checked_cells(scene))
    return cached(f"city-{size}-sky-view", lambda: horizons.sky_view(horizons.horizon(scene, sites)))


def fair_year():
    """The same weather on every day, at 38° north."""
    hours = np.arange(8760) + 0.5
    daylight = np.maximum(np.cos((hours % 24 - 12) * np.pi / 12), 0)
    place = {"latitude": 38.0, "longitude": 0.0, "utc_offset": 0.0}
    time = calendar.timegm((2023, 1, 1, 0, 0, 0)) + 3600 * hours
    return {"time": time, "direct_normal": 600 * np.sqrt(daylight), "diffuse_horizontal": 150 * daylight} | place


def canopy(size):
    """Blocks of 8 × 8 cells, 12 high, on 15% of the ground."""
    blocks = np.random.default_rng(2).random((-(-size // 8),) * 2) < 0.15
    return {"values": 12 * blocks.repeat(8, 0).repeat(8, 1)[:size, :size].astype("f4")}


def sky_view_row(bench, size, handle):
    ms, answer = bench.compute_ms("sky_view", scene=handle)
    view = bench.daemon.get(object=answer["handle"])["sky_view"].ravel()[checked_cells(city(size))]
    error = np.abs(view - brute_force_view(size)).max()
    return Row(
        f"`city` ({size}²) sky view, 64 azimuths",
        ms,
        check=f"within {error:.0e} of brute force",
        correct=error < 1e-4,
    )


def exact_row(bench, name, handle, **fields):
    ms, answer = bench.compute_ms("sky_view", scene=handle, **fields)
    scene = bench.daemon.get(object=handle).result
    cells = checked_cells(scene, FEW_CELLS)
    exact = horizons.sky_view(horizons.horizon(scene, horizons.cell_sites(scene, cells), **fields))
    error = np.abs(bench.daemon.get(object=answer["handle"])["sky_view"].ravel()[cells] - exact).max()
    return Row(f"{name} sky view, 64 azimuths", ms, check=f"within {error:.0e} of brute force", correct=error < 1e-4)


def canopy_row(bench, size, name, method, output, **fields):
    """Cells that are asked one by one walk alone, by other kernels."""
    ms, answer = bench.compute_ms(method, outputs=output, **fields)
    cells = checked_cells(city(size))
    timed = bench.daemon.get(object=answer["handle"])[output].ravel()[cells]
    orientation = "surface" if method == "sunlight" else "horizontal"
    at = horizons.cell_sites(city(size), cells)[:, :2].copy()
    alone = getattr(bench.daemon, method)(**fields, outputs=output, at=at, orientation=orientation)[output]
    error = np.abs(timed - alone).max() / alone.mean()
    check = f"within {error:.0e} of the same cells asked one by one"
    return Row(f"`city` under a canopy, {name}", ms, check=check, correct=error < 2e-3)


def canopy_rows(bench, size, handle):
    fields = {"scene": handle, "canopy": bench.daemon.store(canopy(size))}
    yield canopy_row(bench, size, "sky view", "sky_view", "sky_view", **fields)
    fields["weather"] = bench.daemon.store(fair_year())
    year = ("sunlight", "irradiation")
    yield canopy_row(bench, size, "a year's irradiation, `albedo` 0", *year, albedo=0, **fields)
    yield canopy_row(bench, size, "a year with bounce light", *year, **fields)


def summarize_row(bench, size, handle):
    """Squares that tile the raster, so that every cell is counted once."""
    across = round(100_000**0.5 * size / 4096) + 1
    edges = np.linspace(-0.5, size - 0.5, across + 1).round(3).tolist()
    rings = [
        [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]
        for y0, y1 in itertools.pairwise(edges)
        for x0, x1 in itertools.pairwise(edges)
    ]
    features = [{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}} for ring in rings]
    zones = bench.daemon.store(
        Upload("zones.geojson", json.dumps({"type": "FeatureCollection", "features": features}).encode())
    )
    ms, answer = bench.compute_ms("summarize", object=handle, zones=zones)
    table, total = bench.daemon.get(object=answer["handle"]), city(size)["values"].sum(dtype="f8")
    correct = table["count"].sum() == size**2 and np.isclose(table["values_total"].sum(), total, rtol=1e-9)
    return Row(
        f"`summarize` of `city` by {len(rings):,} polygons",
        ms,
        check="counts and totals add up",
        correct=correct,
    )


def delft_row(bench, path):
    fields = {"scene": bench.daemon.store(path), "weather": bench.daemon.store(fair_year()), "outputs": "irradiation"}
    ms, answer = bench.compute_ms("sunlight", at={"spacing": 0.25 if bench.on_gpu else 4}, **fields)
    timed = bench.daemon.get(object=answer["handle"])
    few = slice(None, None, len(timed["points"]) // CHECKED_CELLS)
    alone = bench.daemon.sunlight(at={name: timed[name][few].copy() for name in ("points", "normals")}, **fields)
    error = np.abs(timed["irradiation"][few] - alone["irradiation"]).max()
    return Row(
        f"Delft's mesh at {len(timed['points']):,} samples, a year with bounce light",
        ms,
        check=f"within {error:.1f} kWh/m² of a few asked alone",
        correct=error < 1,
    )


def daemon_cpu_ms(daemon):
    user, system = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[13:15]
    return 1e3 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def radiance_row(bench, path, weather_path):
    """Both by their CPU time. Radiance takes a few of the samples, and its time is scaled to all of them."""
    mesh, weather = bench.daemon.get(object=path).result, bench.daemon.get(object=weather_path).result
    mesh = {"vertices": mesh["vertices"] - mesh["vertices"].mean(0), "faces": mesh["faces"]}
    began = daemon_cpu_ms(bench.daemon)
    ours = bench.daemon.sunlight(scene=mesh, at={"spacing": 2}, lift=0.01, weather=weather, outputs="irradiation")
    our_ms = daemon_cpu_ms(bench.daemon) - began
    few = slice(None, None, len(ours["points"]) // RADIANCE_SITES)
    points, normals = (ours["points"] + 0.01 * ours["normals"])[few], ours["normals"][few]

    def by_radiance(count):
        before = os.times().children_user
        found = radiance.coefficients(mesh, points[:count], normals[:count], rays=RADIANCE_RAYS)
        return found, 1e3 * (os.times().children_user - before)

    (_, one_ms), (coefficients, all_ms) = by_radiance(1), by_radiance(len(points))
    expected = coefficients @ radiance.sky(weather)
    worst = (np.abs(ours["irradiation"][few] - expected) / (10 + 0.05 * expected)).max()
    return Row(
        "Delft's mesh at 2 m, a year with bounce light, in CPU time",
        our_ms,
        **measured("Radiance's `rcontrib`", (all_ms - one_ms) / (len(points) - 1) * len(ours["points"])),
        check=f"the worst of {len(expected)} sites is off by {worst:.2f} times 10 kWh/m² + 5%",
        correct=worst <= 1,
    )


def rvt_row(bench):
    """RVT takes the nearest cell where we interpolate, so the two agree only loosely."""
    import rvt.vis

    scene, found = city(512), {}
    fields = {"scene": scene, "azimuths": PEER_AZIMUTHS, "max_distance": REACH, "weighting": "solid_angle"}
    peer_fields = {"resolution": 1, "svf_n_dir": PEER_AZIMUTHS, "svf_r_max": REACH}
    ours = wall_ms(lambda: found.update(bench.daemon.sky_view(**fields).result), bench.runs)
    theirs = wall_ms(lambda: found.update(rvt.vis.sky_view_factor(scene["values"].copy(), **peer_fields)), 1)
    difference = np.abs(found["sky_view"] - found["svf"])[REACH:-REACH, REACH:-REACH].mean()
    return Row(
        f"`city` (512²) sky view, {PEER_AZIMUTHS} azimuths, reach {REACH}",
        ours,
        **measured("rvt-py", theirs),
        check=f"{difference:.4f} apart on average",
        correct=difference < 0.02,
    )


def measure(bench):
    size = bench.sized(4096, 256, axes=2)
    handle = bench.daemon.store(city(size))
    yield sky_view_row(bench, size, handle)
    yield exact_row(bench, f"`city` ({size}²), reach {REACH},", handle, max_distance=REACH)
    yield from canopy_rows(bench, size, handle)
    yield summarize_row(bench, size, handle)
    if (delft := DATA / "meshes" / "delft_rd.obj").exists() and bench.scale in (1, None):
        yield delft_row(bench, delft)
        year = DATA / "weather" / "athens_2023.epw.gz"
        if not bench.on_gpu and year.exists() and importlib.util.find_spec("pyradiance"):
            yield radiance_row(bench, delft, year)
    if (athens := DATA / "terrain" / "athens_dsm.tif").exists() and bench.scale in (1, None):
        yield exact_row(bench, athens.name, bench.daemon.store(athens))
    if not bench.on_gpu and importlib.util.find_spec("rvt"):
        yield rvt_row(bench)
