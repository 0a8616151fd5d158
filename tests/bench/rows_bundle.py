"""Bundle adjustment: the time until the cost is near the best, set-up included, and the least memory."""

import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from oracles import bundles
from support.daemon import Daemon
from support.places import BUILD, DATA

from bench import hard_bundles, workloads
from bench.harness import Bench, Row, alone, cached, measured

CERES = BUILD / "bin" / "peer_ceres"
CERES_SOLVERS = ["DENSE_SCHUR", "SPARSE_SCHUR", "ITERATIVE_SCHUR"]

# case: best cost, Ceres's stated time. These are real problems, and Ceres went from the same start to the same cost.
PUBLIC = {"16-22106": (18_033.90, 457), "49-7776": (13_344.24, 282), "21-11315": (30_378.64,)}

# case: best cost. These start two steps from it, so they show the speed of set-up and of a step. They have no peer,
# since real problems need more steps, and a ratio would overstate our lead.
GENERATED = {"street": 119_682.5, "plaza": 879_171.8}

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


def time_ours(bench, problem, cost_for, loss="none"):
    """The median time to reach a cost, whether the bundle as it stands at that iteration really has it, and the summary
    of a whole run. `cost_for` gives that cost from the one at which the run ends."""
    daemon, handle = bench.daemon, bench.daemon.store(problem)
    with alone():
        first = daemon.bundle_adjust(bundle=handle, loss=loss, keep=True)
    daemon.delete(object=first["handle"])
    cost = cost_for(first.summary["final_cost"])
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
    daemon.delete(object=kept)
    check = f"cost {found:,.1f} after {steps} iterations, {first.summary['final_cost']:,.1f} in the end"
    return statistics.median(times), {"check": check, "correct": found <= cost}, first.summary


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
    ours, verdict, _ = time_ours(bench, problem, lambda _: cost)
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
    short_drive = hard_bundles.drive(100)
    problems = problems | {"a short drive, to 1%": (short_drive, 1.01 * best_cost(bench, short_drive))}
    with Daemon(device="cpu", env={"OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "active")}) as daemon:
        on_cpu = Bench(daemon, "small", bench.runs, bench.show_stages)
        timed = {case: time_ours(on_cpu, problem, lambda _, at=cost: at) for case, (problem, cost) in problems.items()}
    for case, (problem, cost) in problems.items():
        ours, verdict, _ = timed[case]
        ceres = time_ceres(problem, cost)
        yield Row(case, ours, **measured("Ceres", ceres), **verdict)


def best_cost(bench, problem):
    return bench.daemon.bundle_adjust(bundle=problem, keep=True).summary["final_cost"]


def make_problems(bench):
    """All at once, and before anything is timed."""
    makers = {
        name: (f"{name}-{count}", lambda name=name, count=count: getattr(hard_bundles, name)(count))
        for name, count in ((name, bench.sized(cameras, 40)) for name, cameras, *_ in HARD.values())
    }
    for name in [] if bench.small else GENERATED:
        makers[name] = f"{name}-{bench.scale}", lambda name=name: getattr(workloads, name)(bench.scale)
    if bench.full:
        makers["final"] = "final", workloads.final
    with ThreadPoolExecutor(len(makers)) as pool:
        problems = dict(zip(makers, pool.map(lambda maker: cached(*maker), makers.values())))
    return problems | {"aerial": hard_bundles.shared(problems["aerial"])}


def generated_rows(bench, problems):
    """At any size but the full one, the best cost is the best that we find."""
    for name, stated_best in GENERATED.items():
        problem = problems[name]
        best = stated_best if bench.full else best_cost(bench, problem)
        row = speed_row(bench, name, problem, 1.001 * best)
        row.correct &= best <= 1.01 * workloads.noise_floor(problem)
        yield row
        if name == "plaza":
            yield memory_row(name, problem, best)
    if bench.full:
        yield speed_row(bench, "final", problems["final"], 1.005 * workloads.noise_floor(problems["final"]))


def hard_speed_rows(bench, problems):
    """The time to within 1% of the best cost, and where the defaults stop. At other sizes, the best is what we find."""
    for case, (name, _, loss, best, caspar) in HARD.items():
        ours, verdict, summary = time_ours(
            bench, problems[name], lambda found, best=best: 1.01 * (best if bench.full else found), loss
        )
        peer = {"peer": "Caspar", "peer_value": caspar} if caspar and bench.full else {}
        yield Row(f"{case}, to 1%", ours, **peer, **verdict)
        if bench.full:
            check = f"{summary['iterations']} steps, {summary['history'][-1]['ms']:,.0f} ms"
            yield Row(f"{case}, stops at", 100 * summary["final_cost"] / best, "% of the best cost", check=check)


def hard_starts_row(bench):
    """Each start is held against the cost that is reached from its truth."""
    above = []
    for seed in range(20):
        problem, truth = hard_bundles.drive(40, seed, 40, with_truth=True)
        best = best_cost(bench, problem | {name: truth[name] for name in ("cameras", "points")})
        above.append(100 * (cost_of(bench.daemon.bundle_adjust(bundle=problem).result) / best - 1))
    check = f"{sum(share < 1 for share in above)} within 1%; the worst is {max(above):.1f}% above"
    return Row("20 short drives", sum(share < 5 for share in above), "within 5%", check=check)


def direct_step_row(bench, problem):
    _, answer = bench.compute_ms("bundle_adjust", bundle=bench.daemon.store(problem), solver="direct", max_iterations=4)
    found = cost_of(bench.daemon.get(object=answer["handle"]).result)
    step = statistics.median(np.diff([entry["ms"] for entry in answer.summary["history"]]))
    verdict = {"check": f"cost {found:,.1f}", "correct": abs(found / answer.summary["final_cost"] - 1) < 1e-6}
    return Row("drive, a direct step", step, **verdict)


def cleaning_row(bench, problem):
    outputs = ["point_covariance", "pose_covariance"]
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


def measure(bench):
    problems, for_cpu = make_problems(bench), {}
    for name, (best, *stated) in PUBLIC.items():
        path = DATA / "bundles" / "bal" / f"problem-{name}-pre.txt.gz"
        if not path.exists():
            print(f"  BAL {name} is skipped, since {path} is not there")
            continue
        problem = bench.daemon.get(object=path).result
        for_cpu[f"BAL {name}"] = problem, 1.001 * best
        yield speed_row(bench, f"BAL {name}", problem, 1.001 * best, *stated)

    if bench.small:
        short_street = workloads._bundle(400, 30_000, 12, 2)
        best = best_cost(bench, short_street)
        yield speed_row(bench, "a short street", short_street, 1.001 * best)
        yield memory_row("a short street", short_street, best)
    else:
        yield from generated_rows(bench, problems)
    yield from hard_speed_rows(bench, problems)
    yield hard_starts_row(bench)
    yield direct_step_row(bench, problems["drive"])
    yield cleaning_row(bench, problems["aerial"])
    yield from cpu_rows(bench, for_cpu)
