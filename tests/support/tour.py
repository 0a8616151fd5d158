"""A small job for each whole recipe and each reader that has a library or a helper behind it, checked by a closed form.

The soak runs them side by side, and test_faults.py fails each of their allocations in turn. Each takes a function that
calls a method, and a seed.
"""

import json

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from oracles import bundles

from support import geometry_files
from support.client import Upload
from support.e57_files import e57, e57_examples
from support.shapes import box, cube
from support.surfaces import volume

LATTICE = np.mgrid[:8, :8, :1].reshape(3, -1).T.astype("f8")
SQUARE = {"type": "Polygon", "coordinates": [[[0.5, 0.5], [4.5, 0.5], [4.5, 4.5], [0.5, 4.5], [0.5, 0.5]]]}
NOON = {"latitude": 0, "longitude": 0, "utc_offset": 0, "time": 1679313600 + 3600 * np.arange(2.0) - 1800}


def sift_a_cloud(call, seed):
    lifted = LATTICE + [0, 0, seed % 50]
    merged = call("merge", objects=[{"points": lifted}, {"points": [[40, 40, 99]]}]).result
    assert_array_equal(call("select", object=merged, outliers={"neighbors": 4})["points"], lifted)
    assert len(call("thin", cloud=lifted, spacing=4)["points"]) == 4
    assert_allclose(call("neighbors", target=lifted, at=lifted, k=2)["distance"], [[0, 1]] * 64, atol=1e-4)


def compare_surveys(call, seed):
    rise = 0.5 + seed % 4
    change = call("m3c2", before=LATTICE, after=LATTICE + [0, 0, rise], normal_radius=3, radius=2, depth=5)
    assert_allclose(change["distance"], rise, atol=1e-4)
    ground = {"points": LATTICE[::3] + [0.5, 0.5, rise], "classification": np.full(22, 2, "u1")}
    assert_allclose(call("rasterize", cloud=ground, spacing=1, outputs="ground")["ground"], rise, atol=1e-4)


def inspect_a_block(call, seed):
    part = box([9, 6, 4])
    scan = call("sample", mesh=part, spacing=0.7)["points"] + [0.2, 0.1 * (seed % 3), 0]
    found = call("inspect", part=part, scan=scan, tolerance=0.05)
    assert found.summary["passed"] and abs(found["deviation"]).max() < 0.01


def grow_a_solid(call, seed):
    side = 2 + seed % 3
    assert_allclose(
        volume(call("offset", mesh=box(side), distance=-0.5, spacing=side / 16).result), (side - 1) ** 3, 0.06
    )
    assert_allclose(call("thickness", mesh=cube(), at=[[0.4, 0.5, 1]])["thickness"], 1, 1e-5)


def light_a_roof(call, seed):
    """Two hours around noon of the equinox, at the equator."""
    weather = NOON | {"direct_normal": np.zeros(2), "diffuse_horizontal": np.full(2, 100.0 + seed % 50)}
    scene, zones = {"values": np.zeros((6, 6))}, Upload("roof.geojson", json.dumps(SQUARE).encode())
    lit = call("sunlight", scene=scene, weather=weather, outputs="irradiation", keep=True)["handle"]
    table = call("summarize", object=lit, zones=zones)
    call("delete", object=lit)
    assert_allclose(table["irradiation_total"], 16 * weather["diffuse_horizontal"].sum() / 1000, 0.01)
    boxed = call("sunlight", scene=cube(), at=[[0.5, 0.5, 0.5]], weather=weather, outputs="irradiation")
    assert_allclose(boxed["irradiation"], 0, atol=1e-6)


def clean_a_bundle(call, seed):
    bundle = bundles.scene(cameras=5, points=30, seed=seed % 4)
    bundle["observations"][7] += 80
    outputs = ["point_covariance", "pose_covariance"]
    cleaned = call("bundle_adjust", bundle=bundle, loss="huber", max_error=4, outputs=outputs).result
    assert len(cleaned["observations"]) < len(bundle["observations"]) and abs(bundles.residuals(cleaned)).max() < 4


def read_survey_files(call, seed):
    cloud = {"points": LATTICE + [476_000, 4_205_000, seed % 50], "crs": "EPSG:2100"}
    packed = Upload("a.laz", call("get", object=cloud, format="laz").content)
    assert_allclose(call("get", object=packed)["points"], cloud["points"], 0, 1e-3)
    assert call("get", object=Upload("a.e57", e57(e57_examples())))["scan_index"].max() == len(e57_examples()) - 1
    assert (
        "house" in call("get", object=Upload("a.city.json", json.dumps(geometry_files.city()).encode()))["object_names"]
    )


TOUR = [sift_a_cloud, compare_surveys, inspect_a_block, grow_a_solid, light_a_roof, clean_a_bundle, read_survey_files]
