"""Alignment from anywhere, inspection, offsets and pictures. Open3D is measured beside `align` if it is installed."""

import contextlib
import importlib.util
import io
import time

import numpy as np
from scipy.spatial.transform import Rotation
from support.client import ApiError
from support.places import DATA
from support.shapes import moved
from support.surfaces import volume

from bench import scans
from bench.harness import Row, alone, measured, wall_ms
from bench.rows_nearest import mesh_of

NOISE = 0.0002
TIMED_TRIALS = 5


def open3d_pose(target, points):
    """As in Open3D's tutorial on global registration: FPFH, RANSAC, and point-to-plane ICP."""
    import open3d

    registration, within = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid
    voxel = np.linalg.norm(np.ptp(target["points"], axis=0)) / 50
    fixed, moving = (
        open3d.geometry.PointCloud(open3d.utility.Vector3dVector(np.array(p, "f8"))) for p in (target["points"], points)
    )
    fixed.normals = open3d.utility.Vector3dVector(target["normals"].astype("f8"))
    thinned = [cloud.voxel_down_sample(voxel) for cloud in (moving, fixed)]
    for cloud in thinned:
        cloud.estimate_normals(within(2 * voxel, 30))
    features = [registration.compute_fpfh_feature(cloud, within(5 * voxel, 100)) for cloud in thinned]
    checks = [
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
    ]
    to_points, to_planes = (
        registration.TransformationEstimationPointToPoint,
        registration.TransformationEstimationPointToPlane,
    )
    criteria = registration.RANSACConvergenceCriteria(100_000, 0.999)
    rough = registration.registration_ransac_based_on_feature_matching(
        *thinned, *features, True, 1.5 * voxel, to_points(), 3, checks, criteria
    )
    return registration.registration_icp(moving, fixed, 0.4 * voxel, rough.transformation, to_planes()).transformation


def simulated_trials(daemon, name):
    """Each has its own view and noise. A right pose puts the scanned places on the part, to twice the noise."""
    part, noise = scans.PARTS[name](daemon), 0.05
    target = daemon.store(part)

    def trial(rng, _):
        scan = scans.scan_from_one_side(daemon, part, rng, noise=noise)
        return scan.points, lambda pose: scans.misfit(daemon, target, scan, pose) / (2 * noise)

    return f"{name} on a table", target, trial


def bunny_trials(daemon):
    """The real scans in turn, in millimetres. A pose is right if no point is 1 mm from where `bun.conf` puts it."""
    placed = []
    for _, name, *pose in map(str.split, filter(str.strip, (DATA / "points/bun.conf").read_text().splitlines())):
        if (path := DATA / "points" / name).exists():
            points, pose = daemon.get(object=path)["points"], np.array(pose, float)
            placed.append(1000 * (Rotation.from_quat(pose[3:]).inv().apply(points) + pose[:3]))

    def trial(_, number):
        points = placed[number % len(placed)]
        return points, lambda pose: np.linalg.norm(moved(points, pose) - points, axis=1).max()

    return "the bunny's real scans", daemon.store(DATA / "meshes/bunny.ply"), trial


def recovery_rows(bench, name, target, trial):
    """`trial` gives points in place, and a pose's error as a share of what is allowed. Open3D gets 2.5 times that."""
    daemon, trials = bench.daemon, bench.sized(100, TIMED_TRIALS)
    samples = daemon.sample(mesh=target, spacing=0.7).result if importlib.util.find_spec("open3d") else None
    ours, theirs, wrong, our_ms, their_ms = 0, 0, 0, [], []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        (in_place, error_of), pose = trial(rng, seed), scans.random_pose(rng)
        points = moved(in_place, pose)
        try:
            with alone() if seed < TIMED_TRIALS else contextlib.nullcontext():
                answer = daemon.align(target=target, at=points)
            is_right = error_of(answer.summary["transform"] @ pose) < 1
            ours, wrong = ours + is_right, wrong + (not is_right)
            our_ms.append(answer.usage["compute_ms"])
        except ApiError as error:
            if error.code != "failed_precondition":
                raise
        if samples:
            began = time.perf_counter()
            found = open3d_pose(samples, points)
            their_ms.append(1e3 * (time.perf_counter() - began))
            theirs += error_of(found @ pose) < 2.5

    def peer(value):
        return measured("Open3D", value) if samples else {}

    yield Row(
        f"align, {name}: {trials} poses, recovered",
        100 * ours / trials,
        "%",
        higher_is_better=True,
        **peer(100 * theirs / trials),
        check=f"{wrong} wrong; {trials - ours - wrong} refused",
        correct=wrong == 0,
    )
    yield Row(
        f"align, {name}: one pose", np.median(our_ms[:TIMED_TRIALS]), **peer(np.median(their_ms[:TIMED_TRIALS] or [0]))
    )


def scan_rows(bench, mesh):
    daemon, rng = bench.daemon, np.random.default_rng(1)
    target = daemon.store(mesh)
    points = daemon.sample(mesh=target, spacing=0.002 * (bench.sized(5_300_000, 50_000) / 5.3e6) ** -0.5)["points"]
    pose = scans.random_pose(rng, reach=2)
    scan = daemon.store(moved(points + rng.normal(0, NOISE, points.shape), pose).astype("f4"))

    def error(answer):
        back = moved(points[::97], answer.summary["transform"] @ pose)
        return daemon.project_points(target=target, at=back)["distance"].max()

    ms, answer = bench.compute_ms("align", target=target, at=scan)
    case, off = f"align {len(points) / 1e6:.2g} M points to blob, from a random pose", error(answer)
    yield Row(case, ms, check=f"off by {off:.1g} at most", correct=off < NOISE)
    ms, answer = bench.compute_ms("inspect", part=target, scan=scan, tolerance=4 * NOISE)
    summary = answer.summary
    check = f"{summary['within']:.4f} within; coverage {summary['coverage']:.2f}"
    correct = error(answer) < NOISE and summary["passed"] and summary["within"] > 0.999 and summary["coverage"] > 0.97
    yield Row("inspect, the same", ms, check=check, correct=correct)


def offset_row(bench, mesh):
    size, cells = np.ptp(mesh["vertices"], axis=0).max(), bench.sized(512, 96, axes=3)
    target, distance, spacing = bench.daemon.store(mesh), 0.02 * float(size), 1.04 * float(size) / cells
    ms, answer = bench.compute_ms("offset", mesh=target, distance=distance, spacing=spacing)
    found = bench.daemon.project_points(target=target, at=answer["handle"]).summary["distance"]
    off = max(found["max"] - distance, distance - found["min"]) / spacing
    grown = bench.daemon.get(object=answer["handle"]).result
    correct = off < 0.75 and bench.daemon.describe(object=answer["handle"]).summary["closed"] and volume(grown) > 4.4
    return Row(f"offset blob by 2%, {cells}³", ms, check=f"closed; off by {off:.2f} cells", correct=correct)


def picture_row(bench):
    terrain, drawn = bench.daemon.store(mesh_of(bench, "terrain")), io.BytesIO()
    ms = wall_ms(lambda: drawn.write(bench.daemon.picture(object=terrain).content), bench.runs)
    size = drawn.tell() // (bench.runs + 1)
    correct = drawn.getvalue().startswith(b"\x89PNG") and size > 30_000
    return Row("picture of terrain, wall time", ms, check=f"a PNG of {size // 1000} KB", correct=correct)


def measure(bench):
    mesh = mesh_of(bench, "blob")
    yield from scan_rows(bench, mesh)
    yield offset_row(bench, mesh)
    yield picture_row(bench)
    for name in scans.PARTS:
        yield from recovery_rows(bench, *simulated_trials(bench.daemon, name))
    if (DATA / "points/bun.conf").exists():
        yield from recovery_rows(bench, *bunny_trials(bench.daemon))
