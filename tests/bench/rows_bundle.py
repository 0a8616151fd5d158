"""Bundle adjustment: the time until the cost is near the best, set-up included, and the least memory."""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from oracles import bundles
from support.daemon import Daemon
from support.places import BUILD, DATA

from bench import hard_bundles, workloads
from bench.harness import Bench, Row, alone, cached, measured

CERES = BUILD / "bin" / "peer_ceres"
CERES_SOLVERS = ["DENSE_SCHUR", "SPARSE_SCHUR", "ITERATIVE_SCHUR"]

# case: best cost, Ceres's stated time
PUBLIC = {"16-22106": (18_033.90, 457), "49-7776": (13_344.24, 282), "21-11315": (30_378.64,)}
GENERATED = {"street": (119_682.5, 4970), "plaza": (879_171.8, 15_700)}

# case: generator, cameras, loss, best cost, Caspar's time
HARD = {
    "landmarks": ("landmarks", 1778, "none", 126_973_148, 3004),
    "drive": ("drive", 1724, "none", 12_220_640, 305),
    "aerial with one lens": ("aerial", 2000, "none", 27_515_330, None),
    "landmarks, huber": ("landmarks", 1778, "huber", 8_265_565, None),
}


def cost_of(bundle, loss="none"):
    """By NumPy."""
    if "poses" in bundle:
        return bundles.cost(bundles.residuals(bundle), loss)
    seen = workloads.project_observed(*(bundle[name] for name in ("cameras", "points", "camera_index", "point_index")))
    return bundles.cost(seen - bundle["observations"], loss)


def ms_until(history, cost):
    return next((entry["ms"] for entry in history if entry["cost"] <= cost), float("inf"))


def time_ours(bench, problem, cost, loss="none"):
    """The median time to reach `cost`, and whether the bundle as it stands at that iteration really has it."""
    daemon, handle = bench.daemon, bench.daemon.store(problem)
    first = daemon.bundle_adjust(bundle=handle, loss=loss, keep=True)
    daemon.delete(object=first["handle"])
    steps = min(1 + sum(entry["cost"] > cost for entry in first.summary["history"]), first.summary["iterations"])
    times, kept = [], None
    with alone():
        for _ in range(bench.runs):
            if kept:
                daemon.delete(object=kept)
            answer = daemon.bundle_adjust(bundle=handle, loss=loss, max_iterations=steps, keep=True)
            kept = answer["handle"]
            times.append(ms_until(answer.summary["history"], cost))
        if bench.show_stages:
            profiled = daemon.bundle_adjust(bundle=handle, loss=loss, max_iterations=steps, keep=True, profile=True)
            print("  bundle_adjust:", ", ".join(f"{s['name']} {s['ms']:.3f}" for s in profiled.usage["stages"]))
    moved = [name for name in ("cameras", "poses", "lenses", "points") if name in problem]
    found = cost_of(problem | daemon.get(object=kept, outputs=moved).result, loss)
    check = f"cost {found:,.1f} after {steps} iterations, {first.summary['final_cost']:,.1f} in the end"
    return statistics.median(times), {"check": check, "correct": found <= cost}


def time_ceres(problem, cost):
    """Ceres's time to reach `cost` with its best solver, or None if the peer is not built."""
    if not CERES.exists():
        return None
    counts = np.array([len(problem[name]) for name in ("cameras", "points", "observations")], "i4")
    arrays = [problem[name] for name in ("camera_index", "point_index", "observations", "cameras", "points")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "problem"
        path.write_bytes(b"".join(array.tobytes() for array in [counts, *arrays]))
        threads = os.environ.get("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
        solvers = CERES_SOLVERS if counts[0] <= 300 else CERES_SOLVERS[1:]
        return min(float(subprocess.check_output([CERES, path, solver, threads, str(cost)])) for solver in solvers)


def speed_row(bench, case, problem, cost, stated=None):
    ours, verdict = time_ours(bench, problem, cost)
    ceres = time_ceres(problem, cost) if stated else None
    peer = {"peer": "Ceres", "peer_value": ceres or stated, "peer_measured": ceres is not None}
    return Row(case, ours, **peer, **verdict)


def memory_row(case, problem, best):
    """Runs the problem on a daemon that has only the memory which the estimate asks for."""
    with Daemon() as daemon:
        least = daemon.bundle_adjust(bundle=problem, estimate=True).summary["min_device_bytes"]
    with Daemon("--device-memory", str(least)) as daemon:
        answer = daemon.bundle_adjust(bundle=problem, keep=True, tolerance=1e-4)
    cost, peak = answer.summary["final_cost"], answer.usage["peak_device_bytes"]
    count = len(problem["observations"])
    return Row(
        f"{case}, least device memory",
        least / count,
        unit="bytes an observation",
        peer="Graphite",
        peer_value=200,
        check=f"cost {cost:,.1f} at a peak of {peak / count:.1f}",
        correct=cost <= 1.001 * best and peak <= least,
    )


def cpu_rows(bench, problems):
    """Our speed over Ceres's, on the same cores."""
    if not CERES.exists():
        print("  no comparison on the CPU; install Ceres and build the target peer_ceres")
        return
    with Daemon(device="cpu", env={"OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "active")}) as daemon:
        on_cpu = Bench(daemon, "small", bench.runs, bench.show_stages)
        timed = {case: time_ours(on_cpu, problem, 1.001 * best) for case, (problem, best) in problems.items()}
    for case, (problem, best) in problems.items():
        ours, verdict = timed[case]
        ceres = time_ceres(problem, 1.001 * best)
        yield Row(f"{case}, on the CPU", ours, **measured("Ceres", ceres), **verdict)


def best_cost(bench, problem):
    return bench.daemon.bundle_adjust(bundle=problem, keep=True).summary["final_cost"]


def generated(bench, name):
    """The problem at this run's size, and its best cost: at any size but the full one, the best that we find."""
    if bench.full:
        return cached(name, getattr(workloads, name)), GENERATED[name][0]
    problem = cached(f"{name}-{bench.scale}", lambda: getattr(workloads, name)(bench.scale))
    return problem, best_cost(bench, problem)


def generated_rows(bench):
    for name, (_, *stated) in GENERATED.items():
        problem, best = generated(bench, name)
        row = speed_row(bench, name, problem, 1.001 * best, *(stated if bench.full else []))
        row.correct &= best <= 1.01 * workloads.noise_floor(problem)
        yield row
        if name == "plaza":
            yield memory_row(name, problem, best)
    if bench.full:
        final = cached("final", workloads.final)
        yield speed_row(bench, "final", final, 1.005 * workloads.noise_floor(final))


def hard_problem(bench, name, cameras):
    count = bench.sized(cameras, 40)
    problem = cached(f"{name}-{count}", lambda: getattr(hard_bundles, name)(count))
    return hard_bundles.shared(problem) if name == "aerial" else problem


def hard_speed_rows(bench):
    """The time to within 1% of the best cost, and where the defaults stop. At other sizes, the best is what we find."""
    for case, (name, cameras, loss, best, caspar) in HARD.items():
        problem = hard_problem(bench, name, cameras)
        summary = bench.daemon.bundle_adjust(bundle=problem, loss=loss, keep=True).summary
        best = best if bench.full else summary["final_cost"]
        ours, verdict = time_ours(bench, problem, 1.01 * best, loss)
        peer = {"peer": "Caspar", "peer_value": caspar} if caspar and bench.full else {}
        yield Row(f"{case}, to 1%", ours, **peer, **verdict)
        if bench.full:
            check = f"{summary['iterations']} steps, {summary['history'][-1]['ms']:,.0f} ms"
            yield Row(
                f"{case}, stops at",
                100 * summary["final_cost"] / best,
                "% of the best cost",
                check=check,
            )


def hard_starts_row(bench):
    """Each start is held against the cost that is reached from its truth."""
    above = []
    for seed in range(20):
        problem, truth = hard_bundles.drive(40, seed, 40, with_truth=True)
        best = best_cost(bench, problem | {name: truth[name] for name in ("cameras", "points")})
        above.append(100 * (cost_of(bench.daemon.bundle_adjust(bundle=problem).result) / best - 1))
    check = f"{sum(share < 1 for share in above)} within 1%; the worst is {max(above):.1f}% above"
    return Row("20 short drives", sum(share < 5 for share in above), "within 5%", check=check)


def direct_step_row(bench):
    problem = hard_problem(bench, *HARD["drive"][:2])
    _, answer = bench.compute_ms("bundle_adjust", bundle=bench.daemon.store(problem), solver="direct", max_iterations=4)
    found = cost_of(bench.daemon.get(object=answer["handle"]).result)
    step = statistics.median(np.diff([entry["ms"] for entry in answer.summary["history"]]))
    verdict = {"check": f"cost {found:,.1f}", "correct": abs(found / answer.summary["final_cost"] - 1) < 1e-6}
    return Row("drive, a direct step", step, **verdict)


def cleaning_row(bench):
    problem, outputs = hard_problem(bench, *HARD["aerial with one lens"][:2]), ["point_covariance", "pose_covariance"]
    ours, answer = bench.compute_ms(
        "bundle_adjust", bundle=bench.daemon.store(problem), max_error=4, min_angle=1, outputs=outputs
    )
    result = bench.daemon.get(object=answer["handle"]).result
    worst, kept = (
        np.linalg.norm(bundles.residuals(result), axis=1).max(),
        len(result["observations"]) / len(problem["observations"]),
    )
    is_definite = all((np.linalg.eigvalsh(result[name][::7]) > 0).all() for name in outputs)
    verdict = {
        "check": f"{kept:.1%} kept, the worst at {worst:.3f} px",
        "correct": worst <= 4 and kept > 0.95 and is_definite,
    }
    return Row(
        "aerial, cleaned, with covariances",
        ours,
        **verdict,
    )


def hard_rows(bench):
    yield from hard_speed_rows(bench)
    yield from (hard_starts_row(bench), direct_step_row(bench), cleaning_row(bench))


def measure(bench):
    for_cpu = {}
    for name, (best, *stated) in PUBLIC.items():
        path = DATA / "bundles" / "bal" / f"problem-{name}-pre.txt.gz"
        if not path.exists():
            print(f"  BAL {name} is skipped, since {path} is not there")
            continue
        problem = bench.daemon.get(object=path).result
        for_cpu[f"BAL {name}"] = problem, best
        yield speed_row(bench, f"BAL {name}", problem, 1.001 * best, *stated)

    short_street = workloads._bundle(400, 30_000, 12, 2)
    for_cpu["a short street"] = short_street, best_cost(bench, short_street)
    if bench.small:
        yield speed_row(bench, "a short street", short_street, 1.001 * for_cpu["a short street"][1])
        yield memory_row("a short street", *for_cpu["a short street"])
    else:
        yield from generated_rows(bench)
    yield from hard_rows(bench)
    yield from cpu_rows(bench, for_cpu)
