"""Sky view and sunlight on rasters. For the row beside RVT: pip install --no-deps rvt-py."""

import calendar
import functools
import importlib.util

import numpy as np
from oracles import horizons
from support.places import DATA

from bench import workloads
from bench.harness import Row, cached, wall_ms

CHECKED_CELLS, FEW_CELLS = 256, 16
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


def sky_view_row(bench, size, handle):
    ms, answer = bench.compute_ms("sky_view", scene=handle)
    view = bench.daemon.get(object=answer["handle"])["sky_view"].ravel()[checked_cells(city(size))]
    errors = np.abs(view - brute_force_view(size))
    return Row(
        f"`city` ({size}²) sky view, 64 azimuths",
        ms,
        must=250,
        goal=25,
        peer="145 rays a cell at cuBQL's rate",
        peer_value=1300,
        check=f"{errors.mean():.4f} from brute force on average, {errors.max():.4f} at most",
        correct=errors.mean() <= 0.004 and np.percentile(errors, 99) <= 0.02,
    )


def exact_row(bench, name, handle, **fields):
    ms, answer = bench.compute_ms("sky_view", scene=handle, **fields)
    scene = bench.daemon.get(object=handle).result
    cells = checked_cells(scene, FEW_CELLS)
    exact = horizons.sky_view(horizons.horizon(scene, horizons.cell_sites(scene, cells), **fields))
    error = np.abs(bench.daemon.get(object=answer["handle"])["sky_view"].ravel()[cells] - exact).max()
    return Row(f"{name} sky view, 64 azimuths", ms, check=f"within {error:.0e} of brute force", correct=error < 1e-4)


def sunlight_row(bench, size, handle):
    fields = {"scene": handle, "weather": bench.daemon.store(fair_year()), "outputs": ["sun_hours", "irradiation"]}
    ms, answer = bench.compute_ms("sunlight", **fields)
    timed, cells = bench.daemon.get(object=answer["handle"]), checked_cells(city(size))
    exact = bench.daemon.sunlight(**fields, at=horizons.cell_sites(city(size), cells))
    error = max(
        np.abs(timed[name].ravel()[cells] - exact[name]).mean() / exact[name].mean() for name in fields["outputs"]
    )
    check = f"{error:.2%} from the same cells asked one by one"
    return Row("`city`, a year's sun hours and irradiation", ms, must=1500, goal=100, check=check, correct=error < 0.01)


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
        f"`city` (512²) sky view, {PEER_AZIMUTHS} azimuths, reach {REACH}: our speed over rvt-py's",
        theirs / ours,
        "×",
        must=5,
        goal=30,
        higher_is_better=True,
        on_any_machine=True,
        check=f"{ours:.0f} ms against {theirs:.0f} ms; {difference:.4f} apart on average",
        correct=difference < 0.02,
    )


def measure(bench):
    size = bench.sized(4096, 256, axes=2)
    handle = bench.daemon.store(city(size))
    yield sky_view_row(bench, size, handle)
    yield exact_row(bench, f"`city` ({size}²), reach {REACH},", handle, max_distance=REACH)
    yield sunlight_row(bench, size, handle)
    if (athens := DATA / "terrain" / "athens_dsm.tif").exists() and bench.scale in (1, None):
        yield exact_row(bench, athens.name, bench.daemon.store(athens))
    if not bench.on_gpu and importlib.util.find_spec("rvt"):
        yield rvt_row(bench)
