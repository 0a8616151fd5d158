"""The fixed inputs of the benchmark."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.transform import Rotation

PIXEL_NOISE = 0.5


def _grid_mesh(x, y, z):
    rows, cols = z.shape
    a = (np.arange(rows - 1)[:, None] * cols + np.arange(cols - 1)).ravel()
    faces = np.stack([a, a + 1, a + cols + 1, a, a + cols + 1, a + cols], 1)
    return {
        "vertices": np.stack([x, y, z], -1).reshape(-1, 3).astype("f4"),
        "faces": faces.reshape(-1, 3).astype("i4"),
    }


def terrain(n=1024):
    """Rough mountains, 1 m cells: 2.09 M triangles, normals up."""
    x, y = np.meshgrid(np.arange(n, dtype="f8"), np.arange(n, dtype="f8"))
    w = 2 * np.pi / 1024
    z = sum(120 / 2**k * np.sin(w * 2**k * x * 1.3 + k) * np.cos(w * 2**k * y * 1.7 + 2 * k) for k in range(7))
    return _grid_mesh(x, y, z)


def blob(n=512):
    """A bumpy sphere: 1.05 M triangles, normals out, an unwelded seam, degenerate faces at the poles."""
    theta, phi = np.meshgrid(np.linspace(0, np.pi, n + 1), np.linspace(0, 2 * np.pi, 2 * n + 1))
    r = 1 + 0.2 * np.sin(5 * theta) * np.sin(7 * phi) + 0.02 * np.sin(40 * theta) * np.sin(37 * phi)
    return _grid_mesh(r * np.sin(theta) * np.cos(phi), r * np.sin(theta) * np.sin(phi), r * np.cos(theta))


def queries(mesh, kind, count=1 << 22, seed=1):
    """In random order. 'uniform' fills the bounding box; 'near' is the surface plus noise of 0.5% of the diagonal."""
    rng = np.random.default_rng(seed)
    lo, hi = mesh["vertices"].min(0), mesh["vertices"].max(0)
    if kind == "uniform":
        return rng.uniform(lo, hi, (count, 3)).astype("f4")
    corners = mesh["vertices"][mesh["faces"][rng.integers(len(mesh["faces"]), size=count)]]
    surface = np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], count), corners)
    return (surface + rng.normal(0, 0.005 * np.linalg.norm(hi - lo), (count, 3))).astype("f4")


def city(n=4096, seed=1):
    """A surface model with 1 m cells: rolling ground, a building on most 40 m plots, a few towers."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.arange(n), np.arange(n))
    z = 30 * np.sin(x / 700) * np.cos(y / 900)
    for row in range(0, n - 40, 40):
        for col in range(0, n - 40, 40):
            if rng.random() < 0.8:
                depth, width = rng.integers(12, 33, 2)
                z[row : row + depth, col : col + width] = z[row, col] + min(rng.lognormal(2.7, 0.6), 250)
    return {"values": z.astype("f4")}


def in_blocks(work, *arrays, block=1 << 16):
    """`work` of the arrays' rows, in blocks on several threads."""
    with ThreadPoolExecutor() as pool:
        starts = range(0, max(len(arrays[0]), 1), block)
        return np.concatenate(list(pool.map(lambda at: work(*(array[at : at + block] for array in arrays)), starts)))


def project_observed(cameras, points, camera_index, point_index):
    """Each observation's pixel in a BAL camera: angle-axis, translation, f, k1, k2, looking down -z."""
    turns = Rotation.from_rotvec(np.array(cameras[:, :3])).as_matrix()

    def project(camera, point):
        rest = cameras[camera, 3:]
        p = np.einsum("nij,nj->ni", turns[camera], points[point]) + rest[:, :3]
        q = -p[:, :2] / p[:, 2:]
        r2 = (q * q).sum(1, keepdims=True)
        return rest[:, 3:4] * (1 + r2 * (rest[:, 4:5] + r2 * rest[:, 5:6])) * q

    return in_blocks(project, camera_index, point_index)


def _bundle(camera_count, point_count, reach, seed):
    """Cameras along a line face a deep facade; each point is seen by cameras within `reach` places of it."""
    rng = np.random.default_rng(seed)
    step = 8.0 / reach
    centres = rng.normal(0, [0.1 * step, 1.5, 2.0], (camera_count, 3))
    centres[:, 0] += step * (np.arange(camera_count) - camera_count / 2)
    turns = Rotation.from_rotvec(rng.normal(0, 0.1, (camera_count, 3)))
    lenses = np.c_[rng.uniform(800, 1600, camera_count), rng.normal(0, [0.02, 0.002], (camera_count, 2))]

    track = np.minimum(1 + rng.geometric(0.27, point_count), reach)
    track[rng.random(point_count) < 0.003] = min(reach, 120)
    first = np.clip(rng.integers(-reach, camera_count - reach, point_count), 0, camera_count - 2 * reach)
    points = np.c_[
        step * (first + reach - camera_count / 2) + rng.uniform(-4, 4, point_count),
        rng.uniform(-9, 9, point_count),
        -rng.uniform(25, 50, point_count),
    ]
    point_index = np.repeat(np.arange(point_count), track)
    rank = np.arange(len(point_index)) - np.repeat(np.cumsum(track) - track, track)
    stride = (2 * reach // track)[point_index]
    camera_index = first[point_index] + rank * stride + rng.integers(0, stride)

    def cameras(turns, centres, lenses):
        return np.c_[turns.as_rotvec(), -turns.apply(centres), lenses]

    true_cameras = cameras(turns, centres, lenses)
    seen = project_observed(true_cameras, points, camera_index, point_index)
    return {
        "cameras": cameras(
            Rotation.from_rotvec(rng.normal(0, 0.003, (camera_count, 3))) * turns,
            centres + rng.normal(0, 0.05, centres.shape),
            lenses * np.c_[rng.normal(1, 0.02, camera_count), np.zeros((camera_count, 2))],
        ),
        "points": points + rng.normal(0, 0.2, points.shape),
        "observations": seen + rng.normal(0, PIXEL_NOISE, seen.shape),
        "camera_index": camera_index.astype("i4"),
        "point_index": point_index.astype("i4"),
    }


def plaza(scale=1):
    """Sized like BAL's Venice: 1,778 cameras, 5 M observations, most cameras share points."""
    return _bundle(round(1778 * scale), round(993_923 * scale), round(600 * scale), 1)


def street(scale=1):
    """Sized like BAL's Ladybug: 1,723 cameras in a long chain, badly conditioned."""
    return _bundle(round(1723 * scale), round(156_502 * scale), 12, 2)


def final():
    """Sized like BAL's largest: 13,682 cameras, 29 M observations."""
    return _bundle(13_682, 5_750_000, 1500, 3)


def noise_floor(problem):
    """The expected cost (half the squared error) at the optimum: noise over the unfitted degrees of freedom."""
    free = problem["cameras"].size + problem["points"].size - 7
    return 0.5 * PIXEL_NOISE**2 * (problem["observations"].size - free)


def write_bal(problem, out):
    print(len(problem["cameras"]), len(problem["points"]), len(problem["observations"]), file=out)
    np.savetxt(out, np.c_[problem["camera_index"], problem["point_index"], problem["observations"]], "%d %d %.9e %.9e")
    np.savetxt(out, np.r_[problem["cameras"].ravel(), problem["points"].ravel()], "%.16e")
