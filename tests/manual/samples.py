"""The files that each page expects its reader to have.

Each function of SAMPLES writes them on a desk, and returns what is true of them. `fine` is for pictures.
"""

import json

import numpy as np
from bench.workloads import blob
from oracles import bundles
from scipy.spatial.transform import Rotation
from support import geometry_files
from support.scenes import epw_text

DELFT = np.array([85_000.0, 447_000, 0])
UTM = np.array([500_000.0, 5_400_000, 0])
PLOT = 24
VIEWER = np.array([0.4, -0.7, 0.6])  # where a picture is taken from by default


def resized(mesh, size):
    """About the origin, with a longest side of `size`."""
    vertices = mesh["vertices"].astype("f8")
    return {"vertices": (vertices - vertices.mean(0)) * size / np.ptp(vertices, axis=0).max(), "faces": mesh["faces"]}


def pebble(fine=False):
    """Smooth, and without symmetry."""
    mesh = blob(160 if fine else 40)
    directions = mesh["vertices"] / np.linalg.norm(mesh["vertices"], axis=1, keepdims=True)
    x, y, z = directions.T[..., None]
    return mesh | {"vertices": directions * (1 + 0.4 * x * y + 0.2 * np.sin(4 * z + 2 * x)) * [1, 0.8, 0.7]}


def scatter(mesh, count, rng):
    """Random points on the faces, and the faces' normals there."""
    corners = mesh["vertices"][mesh["faces"]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    return np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], count), corners[faces]), normals[faces] / areas[faces, None]


def facing_the_viewer(mesh):
    """The vertex in the middle of a picture."""
    return mesh["vertices"][np.argmax(mesh["vertices"] / np.linalg.norm(mesh["vertices"], axis=1)[:, None] @ VIEWER)]


def inspection(desk, fine=False, mesh=None):
    """A scan from one side, turned far round. It has a raised patch, and its last 100 points are clutter."""
    rng = np.random.default_rng(0)
    part = resized(mesh or pebble(fine), 100)
    points, normals = scatter(part, 60_000 if fine else 12_000, rng)
    seen = normals @ VIEWER > 0
    points, normals = points[seen], normals[seen]
    is_raised = np.linalg.norm(points - facing_the_viewer(part), axis=1) < 10
    deviation = rng.normal(0, 0.05, len(points)) + 0.6 * is_raised
    scan = np.r_[points + deviation[:, None] * normals, rng.normal([0, 0, 90], 3, (100, 3))]
    turn = Rotation.from_rotvec(np.radians(140) * np.array([2, -1, 2]) / 3)
    desk.write("part.stl", part)
    desk.write("scan.ply", turn.apply(scan) + [3, -4, 0])
    return scan, deviation


def offsetting(desk, fine=False, mesh=None):
    """A model with a hole."""
    model = resized(mesh or pebble(fine), 70)
    if not mesh:
        from_hole = np.linalg.norm(model["vertices"][model["faces"][:, 0]] - facing_the_viewer(model), axis=1)
        model["faces"] = model["faces"][from_hole > 8]
    desk.write("model.ply", model)
    return model


def reconstruction(desk, fine=False, mesh=None, size=27, count=40_000):
    original = resized(mesh or pebble(fine), size)
    points = scatter(original, count, np.random.default_rng(0))[0]
    desk.write("scan.ply", points)
    return original, points


def town(places):
    """The ground's height at each place, and that of the house and of the tree above it, or 0."""
    plots, within = np.divmod(places, PLOT)
    kind = (plots @ [3, 5] + plots.prod(-1)) % 7
    off = np.abs(within - [10, 14])
    from_ridge = np.where(kind % 2, off[..., 0], off[..., 1])
    house = (off.max(-1) < 7) * (9 + 1.5 * kind - 0.7 * from_ridge * (kind % 3 > 0))
    from_trunk = np.linalg.norm(within - [20, 4], axis=-1)
    return places @ [0.02, 0.01], house, (from_trunk < 3.5) * (12 - 0.3 * from_trunk**2)


def town_size(fine):
    return PLOT * np.array([6, 4] if fine else [2, 1])


def town_raster(fine):
    spacing = 0.5 if fine else 1
    width, depth = town_size(fine)
    y, x = np.mgrid[depth - spacing / 2 : 0 : -spacing, spacing / 2 : width : spacing]
    ground, house, _ = town(np.stack([x, y], -1))
    origin = (DELFT[:2] + [x[0, 0], y[0, 0]]).tolist()
    return {"values": ground + house, "origin": origin, "spacing": [spacing, -spacing], "crs": "EPSG:28992"}


def town_survey(fine):
    """Eight points to the square metre. A fifth of those that meet a tree reach the ground."""
    rng, size = np.random.default_rng(0), town_size(fine)
    places = rng.uniform(0, size, (8 * size.prod(), 2))
    ground, house, tree = town(places)
    tree *= rng.random(len(tree)) < 0.8
    classes = np.select([house > 0, tree > 0], [6, 5], 2).astype("u1")
    return np.c_[places, ground + house + tree] + DELFT, classes


def sky_view(desk, fine=False):
    points, classes = town_survey(False)
    square = DELFT[:2] + [[3, 7], [17, 7], [17, 21], [3, 21], [3, 7]]
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [(square + [x, 0]).tolist()]}}
        for x in (0, PLOT)
    ]
    desk.write("dsm.tif", town_raster(fine))
    desk.write("city.epw", epw_text(52, 4.4, 1))
    desk.write("city.json", json.dumps(geometry_files.city()))
    desk.write("lidar.laz", {"points": points, "classification": classes, "crs": "EPSG:28992"})
    desk.write("footprints.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    desk.write("windows.csv", "x,y,z,tilt,azimuth\n85005,446999.9,3,90,180\n85010.1,447002,2,90,90\n")
    desk.write("panel.csv", "x,y,z,tilt,azimuth\n85002,447002,7.5,0,180\n")


def landslide(places):
    """How far a slope has risen: it lost 1 m uphill, and gained as much below."""
    scar, deposit = (np.exp(-np.sum((places - at) ** 2, axis=1) / 50) for at in ([32, 15], [14, 15]))
    return deposit - scar


def lidar(desk, fine=False):
    points, classes = town_survey(fine)
    is_west = points[:, 0] < DELFT[0] + 30
    for name, part in {"west": is_west, "east": ~is_west}.items():
        desk.write(f"tiles/{name}.laz", {"points": points[part], "classification": classes[part], "crs": "EPSG:28992"})
    rng = np.random.default_rng(0)
    for name, moved in {"before": 0, "after": 1}.items():
        places = rng.uniform(0, [46, 30], (40_000 if fine else 3000, 2))
        heights = rng.normal(0.3 * places[:, 0] - 20 + moved * landslide(places), 0.03)
        desk.write(f"{name}.las", np.c_[places, heights])
    return classes


def write_model(desk, bundle):
    """As a reconstruction leaves it: a little off, and in a frame and a scale of its own."""
    rough = bundles.moved(bundles.disturbed(bundle), Rotation.random(random_state=0), 0.07, [1, 2, 3])
    desk.write("model.safetensors", rough)
    (desk.folder / "sparse").mkdir()
    desk.sh("geom convert model.safetensors -o sparse/0/")


def bundle_adjustment(desk, fine=False):
    """A drone's flight, with GPS fixes and eleven surveyed targets."""
    rng = np.random.default_rng(0)
    flight = bundles.flight(4, 7, points=6000) if fine else bundles.flight()
    flight["colors"] = (np.clip(flight["points"][:, 2:] + 3, 0, 6) * [25, 15, 10] + [50, 110, 60]).astype("u1")
    targets = np.array([[x, y, np.sin(x + y)] for x in (0, 36, 72) for y in (0, 25, 50)] + [[18, 12, 1], [54, 40, -1]])
    target, image, pixels = bundles.marks_of(flight, targets, rng)
    surveyed, names = targets + UTM, np.array(flight["image_names"])
    marks = [(*surveyed[t], *pixel, names[i], f"gcp{t}") for t, i, pixel in zip(target, image, pixels)]
    fixes = [(name, *fix) for name, fix in zip(names, rng.normal(bundles.centres(flight) + UTM, 2))]
    write_model(desk, flight)
    for name, rows in {"gcp_list.txt": marks, "geo.txt": fixes}.items():
        desk.write(name, "WGS84 UTM 32N\n" + "".join(" ".join(map(str, row)) + "\n" for row in rows))
    desk.names |= {"surveyed": surveyed, "is_check_point": np.arange(11) > 8, "which_point": target, "pixels": pixels}
    desk.names["image_names"] = names[image].tolist()
    return flight["points"] + UTM


def bone(places):
    """The signed distance, in millimetres, to a shaft with two knobs at each end."""
    x, y, z = np.moveaxis(np.abs(places), -1, 0)
    shaft = np.linalg.norm([np.maximum(x - 26, 0), y, z], axis=0) - 7
    return np.minimum(shaft, np.linalg.norm([x - 28, y - 7, z], axis=0) - 10)


def volumes(desk, fine=False):
    """A noisy CT scan, whose slices are farther apart than its pixels. The bone's surface is at 300."""
    spacing = np.array([1, 1, 1.5]) / (2 if fine else 1)
    z, y, x = np.mgrid[-15 : 15.1 : spacing[2], -24 : 24.1 : spacing[1], -45 : 45.1 : spacing[0]]
    values = np.random.default_rng(0).normal(300 - 300 * np.tanh(bone(np.stack([x, y, z], -1))), 80).astype("i2")
    desk.write("ct.nii.gz", {"values": values, "origin": [-45, -24, -15], "spacing": spacing.tolist(), "units": "mm"})
    desk.write("photo.png", {"shape": [2, 3], "values": np.arange(18, dtype="u1").reshape(2, 3, 3)})


def readme(desk, fine=False):
    part = resized(pebble(), 20)
    desk.write("part.stl", part)
    desk.write("scan.ply", scatter(part, 500, np.random.default_rng(0))[0])
    desk.write("city.tif", town_raster(False))
    write_model(desk, bundles.flight())


SAMPLES = {
    "README": readme,
    "tutorial": lambda desk, fine=False: None,  # it makes its own
    "inspection": inspection,
    "offsetting": offsetting,
    "reconstruction": reconstruction,
    "sky-view": sky_view,
    "lidar": lidar,
    "bundle-adjustment": bundle_adjustment,
    "volumes": volumes,
}
