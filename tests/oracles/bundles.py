"""Camera models and the cost of a bundle in NumPy, and small scenes whose truth is known."""

import numpy as np
from scipy.spatial.transform import Rotation

NOISE = 0.3

# A plausible lens of each model, in COLMAP's order.
LENSES = {
    "SIMPLE_PINHOLE": [900, 640, 480],
    "PINHOLE": [900, 930, 640, 480],
    "SIMPLE_RADIAL": [900, 640, 480, -0.08],
    "RADIAL": [900, 640, 480, -0.08, 0.02],
    "OPENCV": [900, 930, 640, 480, -0.08, 0.02, 0.003, -0.002],
    "FULL_OPENCV": [900, 930, 640, 480, -0.08, 0.02, 0.003, -0.002, 0.01, 0.05, -0.02, 0.03],
    "FOV": [900, 930, 640, 480, 0.7],
    "OPENCV_FISHEYE": [900, 930, 640, 480, -0.05, 0.02, 0.01, -0.015],
    "SIMPLE_RADIAL_FISHEYE": [900, 640, 480, -0.05],
    "RADIAL_FISHEYE": [900, 640, 480, -0.05, 0.02],
    "THIN_PRISM_FISHEYE": [900, 930, 640, 480, -0.05, 0.02, 0.003, -0.002, 0.01, -0.015, 0.004, -0.001],
    "RAD_TAN_THIN_PRISM_FISHEYE": [
        900,
        930,
        640,
        480,
        -0.05,
        0.02,
        0.01,
        -0.015,
        0.02,
        0.01,
        0.003,
        -0.002,
        0.004,
        -0.001,
        0.002,
        0.003,
    ],
    "SIMPLE_DIVISION": [900, 640, 480, -0.1],
    "DIVISION": [900, 930, 640, 480, 0.08],
    "SIMPLE_FISHEYE": [900, 640, 480],
    "FISHEYE": [900, 930, 640, 480],
    "EUCM": [900, 930, 640, 480, 0.6, 1.1],
    "EQUIRECTANGULAR": [6000, 3000],
}
ONE_FOCAL = {"SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"}
ONE_FOCAL |= {"SIMPLE_DIVISION", "SIMPLE_FISHEYE"}
PER_OBSERVATION = ("camera_index", "point_index", "observations")


def to_pixels(model, lens, local):
    """Points in the camera's frame, [N, 3], to pixels."""
    lens = list(lens[: len(LENSES[model])])
    if model == "EQUIRECTANGULAR":
        angles = np.arctan2(local[:, 0], local[:, 2]), 2 * np.arcsin(local[:, 1] / np.linalg.norm(local, axis=1))
        return (np.transpose(angles) / (2 * np.pi) + 0.5) * lens
    fx, fy, cx, cy, *extra = [lens[0], *lens] if model in ONE_FOCAL else lens
    ray = local[:, :2] / local[:, 2:]
    radius = np.linalg.norm(ray, axis=1, keepdims=True)
    if model == "FOV":
        return ray * np.arctan(2 * radius * np.tan(extra[0] / 2)) / (radius * extra[0]) * [fx, fy] + [cx, cy]
    if "DIVISION" in model:
        return ray * 2 / (1 + np.sqrt(1 - 4 * extra[0] * radius**2)) * [fx, fy] + [cx, cy]
    if model == "EUCM":
        return ray / (extra[0] * np.sqrt(1 + extra[1] * radius**2) + 1 - extra[0]) * [fx, fy] + [cx, cy]
    if "FISHEYE" in model:
        ray = ray * np.arctan(radius) / radius
    above, below, (p1, p2), prism = extra, [], (0, 0), np.zeros(2)
    if model in ("OPENCV", "FULL_OPENCV"):
        above, below, (p1, p2) = extra[:2] + extra[4:5], extra[5:], extra[2:4]
    if model == "THIN_PRISM_FISHEYE":
        above, (p1, p2), prism = extra[:2] + extra[4:6], extra[2:4], np.array(extra[6:])
    if model == "RAD_TAN_THIN_PRISM_FISHEYE":
        ray = ray * np.polyval([*extra[5::-1], 1], np.sum(ray**2, axis=1, keepdims=True))
        above, (p2, p1), prism = [], extra[6:8], extra[8::2] + np.sum(ray**2, axis=1, keepdims=True) * extra[9::2]
    x, y = ray.T
    r2 = x * x + y * y
    radial = np.polyval([*above[::-1], 1], r2) / np.polyval([*below[::-1], 1], r2)
    tangential = np.stack([2 * p1 * x * y + p2 * (r2 + 2 * x * x), 2 * p2 * x * y + p1 * (r2 + 2 * y * y)], axis=1)
    return (ray * radial[:, None] + tangential + r2[:, None] * prism) * [fx, fy] + [cx, cy]


def camera_rows(bundle):
    return np.array(bundle["cameras"] if "cameras" in bundle else bundle["poses"], "f8")


def project(bundle, images, points):
    rows = camera_rows(bundle)[images]
    local = Rotation.from_rotvec(rows[:, :3]).apply(np.array(points, "f8")) + rows[:, 3:6]
    if "cameras" in bundle:
        ray = -local[:, :2] / local[:, 2:]
        r2 = np.sum(ray**2, axis=1, keepdims=True)
        return rows[:, 6:7] * (1 + rows[:, 7:8] * r2 + rows[:, 8:9] * r2**2) * ray
    pixels = np.empty((len(local), 2))
    for index, model in enumerate(bundle["lens_models"]):
        through = bundle["lens_index"][images] == index
        pixels[through] = to_pixels(model, bundle["lenses"][index], local[through])
    return pixels


def residuals(bundle):
    return project(bundle, bundle["camera_index"], bundle["points"][bundle["point_index"]]) - bundle["observations"]


def cost(errors, loss="none", scale=1.0):
    squares = np.sum(errors**2, axis=1) / scale**2
    after = {"none": squares, "huber": np.where(squares > 1, 2 * np.sqrt(squares) - 1, squares)}
    return 0.5 * scale**2 * np.sum(np.log1p(squares) if loss == "cauchy" else after[loss])


def with_poses(bundle, turns, positions):
    name = "cameras" if "cameras" in bundle else "poses"
    return bundle | {name: np.c_[turns.as_rotvec(), -turns.apply(positions), bundle[name][:, 6:]]}


def moved(bundle, turn, scale=1.0, shift=0.0):
    """The bundle after a similarity."""
    turns = Rotation.from_rotvec(camera_rows(bundle)[:, :3]) * turn.inv()
    points = scale * turn.apply(bundle["points"]) + shift
    return with_poses(bundle, turns, scale * turn.apply(centres(bundle)) + shift) | {"points": points}


def centres(bundle):
    rows = camera_rows(bundle)
    return -Rotation.from_rotvec(rows[:, :3]).apply(rows[:, 3:6], inverse=True)


def true_scene(models=None, cameras=8, points=150, seed=0, noise=NOISE):
    """Cameras on a ring look at a cloud. They take turns at the lenses in `models`; without any, they are BAL's."""
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, cameras, endpoint=False)
    positions = np.c_[np.cos(angles), np.sin(angles), rng.uniform(-0.6, 0.6, cameras)] * rng.uniform(6, 8, (cameras, 1))
    forward = rng.normal(0, 0.5, positions.shape) - positions
    z = forward / np.linalg.norm(forward, axis=1, keepdims=True) * (1 if models else -1)
    x = np.cross(z, rng.normal(size=z.shape))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    turns = Rotation.from_matrix(np.stack([x, np.cross(z, x), z], axis=1))
    poses = np.c_[turns.as_rotvec(), -turns.apply(positions)]
    seen = rng.random((points, cameras)).argsort(axis=1) < rng.integers(3, min(cameras, 8) + 1, (points, 1))
    point_index, camera_index = (index.astype("i4") for index in np.nonzero(seen))
    bundle = {"points": rng.uniform(-2, 2, (points, 3)), "camera_index": camera_index, "point_index": point_index}
    if models:
        bundle |= {
            "poses": poses,
            "lenses": np.array([(LENSES[model] + [0] * 16)[:16] for model in models], "f8"),
            "lens_models": list(models),
            "lens_index": np.arange(cameras, dtype="i4") % len(models),
            "image_names": [f"image {camera}.jpg" for camera in range(cameras)],
        }
    else:
        bundle["cameras"] = np.c_[poses, rng.normal([900, -0.05, 0.01], [50, 0.02, 0.005], (cameras, 3))]
    pixels = project(bundle, camera_index, bundle["points"][point_index])
    return bundle | {"observations": pixels + rng.normal(0, noise, pixels.shape)}


def marks_of(bundle, points, rng, noise=NOISE):
    """Where the 1280 × 960 images see the points: the point, the image and the pixel of each observation."""
    point, image = (index.ravel().astype("i4") for index in np.indices((len(points), len(bundle["poses"]))))
    pixel = project(bundle, image, points[point])
    ahead = Rotation.from_rotvec(bundle["poses"][image, :3]).apply(points[point] - centres(bundle)[image])
    seen = (np.abs(pixel - [640, 480]) < [640, 480]).all(axis=1) & (np.hypot(*ahead[:, :2].T) < ahead[:, 2])
    return point[seen], image[seen], pixel[seen] + rng.normal(0, noise, (seen.sum(), 2))


def flight(strips=3, length=5, seed=0, points=300, tilt=(0, 0), heading=0):
    """Strips along x, 60 m above gentle ground. The cameras look down, but for a `tilt` about x and y."""
    rng = np.random.default_rng(seed)
    along, across = (index.ravel() for index in np.indices((length, strips)))
    positions = np.c_[18.0 * along, 25.0 * across, np.full(len(along), 60)] + rng.normal(0, 0.3, (len(along), 3))
    turns = Rotation.from_rotvec(rng.normal(0, 0.01, positions.shape)) * Rotation.from_rotvec([0, 0, heading])
    turns = turns * Rotation.from_rotvec([np.pi, 0, 0]) * Rotation.from_rotvec([*tilt, 0])
    bundle = {
        "poses": np.zeros((len(along), 6)),
        "lenses": np.array([[900, 640, 480, -0.05]]),
        "lens_models": ["SIMPLE_RADIAL"],
    }
    bundle |= {"lens_index": np.zeros(len(along), "i4"), "image_names": [f"DJI_{i:04}.JPG" for i in range(len(along))]}
    bundle = with_poses(bundle, turns, positions) | {"lens_sizes": np.array([[1280, 960]])}
    view = turns.inv().apply([0, 0, 1]).mean(axis=0)
    ground = rng.uniform(positions.min(axis=0) - 25, positions.max(axis=0) + 25, (points, 3)) - 60 * view / view[2]
    ground[:, 2] = 2 * np.sin(ground[:, 0] / 15) + rng.normal(0, 0.5, points)
    ground = ground[np.bincount(marks_of(bundle, ground, rng)[0], minlength=points) > 2]
    point_index, camera_index, pixels = marks_of(bundle, ground, rng)
    return bundle | {"points": ground, "point_index": point_index, "camera_index": camera_index, "observations": pixels}


def disturbed(bundle, seed=1):
    rng, pose = np.random.default_rng(seed), [0.005] * 3 + [0.03] * 3
    spreads = {"points": 0.03, "poses": pose, "cameras": [*pose, 10, 0.01, 0]}
    spreads["lenses"] = 0.01 * np.abs(bundle.get("lenses", 0))
    spreads["lenses"] *= np.not_equal(bundle.get("lens_models", [""]), "EQUIRECTANGULAR")[
        :, None
    ]  # an image's size is exact
    return bundle | {name: rng.normal(bundle[name], spread) for name, spread in spreads.items() if name in bundle}


def scene(models=None, **options):
    return disturbed(true_scene(models, **options))


def with_observations(bundle, cameras, points, pixels):
    more = np.array(cameras, "i4"), np.array(points, "i4"), pixels
    return bundle | {name: np.concatenate([bundle[name], values]) for name, values in zip(PER_OBSERVATION, more)}


def pick_observations(bundle, which):
    return bundle | {name: bundle[name][which] for name in PER_OBSERVATION}


def fall_left(bundle, errors_of=residuals, names=("poses", "cameras", "lenses", "points")):
    """The fall in cost that a Gauss-Newton step, with central differences, still promises. It is 0 at an optimum."""
    columns = []
    for name in (name for name in names if name in bundle):
        for index in np.ndindex(bundle[name].shape):
            step = np.zeros(bundle[name].shape)
            step[index] = 1e-5
            ahead, back = (errors_of(bundle | {name: bundle[name] + sign * step}).ravel() for sign in (1, -1))
            if np.any(ahead != back):
                columns.append((ahead - back) / np.linalg.norm(ahead - back))
    jacobian = np.transpose(columns)
    return 0.5 * np.sum((jacobian @ np.linalg.lstsq(jacobian, errors_of(bundle).ravel(), rcond=1e-5)[0]) ** 2)
