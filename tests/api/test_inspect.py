"""inspect, and what project_points knows of normals."""

import base64
import io
import re

import numpy as np
import pytest
from bench import scans
from PIL import Image
from scipy.spatial import KDTree
from support.client import Upload, refused
from support.shapes import box, joined, moved

SHEET, BLOCK = box([100, 60, 1]), box([100, 60, 30])


def top_of(part, count=6000):
    height = part["vertices"][:, 2].max()
    return np.c_[np.random.default_rng(0).uniform([2, 2], [98, 58], (count, 2)), np.full(count, height)]


def facing_up(points):
    return {"points": points, "normals": np.tile([0.0, 0, 1], (len(points), 1))}


@pytest.mark.parametrize("depth", [0.6, 0.9, 1.2])
def test_a_thin_sheet_is_measured_to_its_own_side(geomd, depth):
    scan = facing_up(top_of(SHEET) - [0, 0, depth])
    answer = geomd.inspect(part=SHEET, scan=scan, tolerance=0.15, align=False)
    np.testing.assert_allclose(answer["deviation"], -depth, atol=1e-4)
    assert (answer.summary["passed"], answer.summary["below"]) == (False, 1)
    distance = geomd.project_points(target=SHEET, at=scan, max_angle=45, sign="normal")["distance"]
    np.testing.assert_allclose(distance, -depth, atol=1e-4)


def test_a_dent_in_a_sheet_without_normals(geomd):
    scan = top_of(SHEET, 20_000)
    dent = -1.2 * np.exp(-((scan[:, :2] - [30, 30]) ** 2).sum(1) / 60)
    answer = geomd.inspect(part=SHEET, scan=scan + np.outer(dent, [0, 0, 1]), tolerance=0.1)
    np.testing.assert_allclose(answer["deviation"], dent, atol=0.01)


def test_a_sheet_that_steps_down_by_its_own_thickness(geomd):
    scan = top_of(SHEET, 20_000)
    step = -np.clip((scan[:, 0] - 85) / 2, 0, 1)
    answer = geomd.inspect(part=SHEET, scan=scan + np.outer(step, [0, 0, 1]), tolerance=0.1, align=False)
    np.testing.assert_allclose(answer["deviation"], step, atol=0.01)


def test_a_small_patch_whose_normals_come_out_turned_over_is_no_dent(geomd):
    """A lone piece of the underside is taken to face as the rest of the scan does."""
    patch = np.c_[np.random.default_rng(1).uniform([80, 25], [86, 31], (60, 2)), np.zeros(60)]
    part = box([100, 60, 1.8])
    top = top_of(part)
    scan = np.r_[top[top[:, 0] < 60], patch]
    assert geomd.estimate_normals(cloud=scan)["normals"][:, 2].min() > 0.9
    answer = geomd.inspect(part=part, scan=scan, tolerance=0.1, align=False)
    np.testing.assert_allclose(answer["deviation"], 0, atol=1e-4)


def test_both_sides_of_a_wall_that_the_normals_reach_through(geomd):
    """The wall is thinner than a point's neighbours reach, so its two sides get normals of one sign."""
    floor, wall = box([100, 60, 30]), box([100, 1.5, 12], [0, 20, 30])
    rng = np.random.default_rng(0)
    top = top_of(floor, 10_000)
    sides = rng.uniform([2, 0, 30], [98, 0, 42], (4000, 3))
    sides[:, 1] = rng.choice([20, 21.5], len(sides))
    scan = np.r_[top[np.abs(top[:, 1] - 20.75) > 0.75], sides]
    answer = geomd.inspect(part=joined(floor, wall), scan=scan, tolerance=0.1, align=False)
    np.testing.assert_allclose(answer["deviation"], 0, atol=1e-4)
    assert not answer.summary["warnings"]


@pytest.mark.parametrize("sunk", [0, 5], ids=["touching", "overlapping"])
def test_a_missing_body_bares_a_buried_face(geomd, sunk):
    part, scan = joined(BLOCK, box([20, 20, 12 + sunk], [40, 20, 30 - sunk])), top_of(BLOCK)
    inset = 10 - np.abs(scan[:, :2] - [50, 30]).max(axis=1)
    answer = geomd.inspect(part=part, scan=facing_up(scan), tolerance=0.1, align=False)
    assert not answer.summary["passed"]
    np.testing.assert_allclose(answer["deviation"][inset > 0.12], -12, atol=1e-3)
    np.testing.assert_allclose(answer["deviation"][inset < 0.1], 0, atol=1e-3)


@pytest.mark.parametrize(("name", "bump"), [("plate", 0), ("shaft", 0.5)])
def test_a_cluttered_scan_from_anywhere(geomd, name, bump):
    rng, part = np.random.default_rng(2), scans.PARTS[name](geomd)
    scan = scans.scan_from_one_side(geomd, part, rng, noise=0.02)
    centre = scan.true_points[scan.on_part][0]
    true = bump * np.exp(-((scan.true_points - centre) ** 2).sum(1) / 80) * scan.on_part
    points = moved(scan.points + true[:, None] * scan.normals, scans.random_pose(rng))
    answer = geomd.inspect(part=part, scan=points, tolerance=0.1)
    summary, errors = answer.summary, np.abs(answer["deviation"] - true)[scan.on_part]
    assert summary["passed"] == (bump == 0)
    assert np.nanmax(np.abs(answer["deviation"])) <= summary["max_distance"]
    assert np.nanmax(errors) < 0.12 and np.isnan(errors).mean() < 0.002
    assert summary["unanswered"] == pytest.approx(1 - scan.on_part.mean(), abs=0.02)
    assert summary["within"] + summary["above"] + summary["below"] + summary["unanswered"] == pytest.approx(1)
    assert 0.3 < summary["coverage"] < 0.6
    np.testing.assert_allclose(moved(points, summary["transform"]), answer["points"], atol=1e-6)


@pytest.mark.parametrize("part", [SHEET, BLOCK])
@pytest.mark.parametrize("height", [-8, 8])
def test_a_defect_beyond_max_distance_does_not_pass(geomd, part, height):
    scan = top_of(part, 20_000)
    radius = np.linalg.norm(scan[:, :2] - [50, 30], axis=1)
    scan[radius < 10, 2] += height
    answer = geomd.inspect(part=part, scan=facing_up(scan), tolerance=0.1, max_distance=1, align=False)
    assert not answer.summary["passed"]
    np.testing.assert_allclose(answer["deviation"][radius < 8], height, atol=1e-4)


@pytest.mark.parametrize("fault", ["no holes", "too long", None])
def test_what_goes_on_from_the_part_is_measured_and_a_vise_is_not(geomd, fault):
    design = scans.PARTS["holed plate"](geomd) if fault == "no holes" else BLOCK
    jaws = [box([120, 70, 24], [-10, y, 0]) for y in (-70, 60)]
    made = {"no holes": box([100, 60, 3], [-50, -30, -1.5]), "too long": box([115, 60, 30]), None: joined(BLOCK, *jaws)}
    scan = scans.scan_from_one_side(geomd, made[fault], np.random.default_rng(2), 40_000, noise=0.02)
    summary = geomd.inspect(part=design, scan=scan.points, tolerance=0.1, align=False).summary
    assert summary["passed"] == (fault is None)


@pytest.mark.parametrize("gap", [1, 12])
def test_the_table_under_an_overhang_is_no_bump(geomd, gap):
    """The table is a surface of its own, so its normals may have come out facing down, as the underside does."""
    x, y = np.random.default_rng(0).uniform([-40, -40], [140, 100], (12_000, 2)).T
    top, table = top_of(BLOCK), np.c_[x, y, np.full(len(x), -gap)]
    scan = {"points": np.r_[top, table], "normals": np.repeat([[0.0, 0, 1], [0, 0, -1]], [len(top), len(table)], 0)}
    answer = geomd.inspect(part=BLOCK, scan=scan, tolerance=0.1, align=False)
    assert answer.summary["passed"] and np.isnan(answer["deviation"][len(top) :]).mean() > 0.995


def without_strays(geomd, part):
    scan = scans.scan_from_one_side(geomd, part, np.random.default_rng(4), noise=0.02)
    return scan.points[np.linalg.norm(scan.points - scan.true_points, axis=1) < 0.1]


def on_a_post(plate, *more):
    return joined(plate, box([20, 20, 12], [40, 20, -12]), *more)


@pytest.mark.parametrize(
    "part",
    [on_a_post(BLOCK), on_a_post(SHEET), on_a_post(SHEET, box([2, 60, 30], [0, 0, 1]), box([2, 60, 30], [98, 0, 1]))],
    ids=["thick", "thin", "shaded"],
)
@pytest.mark.parametrize("tolerance", [0.1, 1])
def test_the_table_under_an_overhang_is_no_pit(geomd, part, tolerance):
    points = without_strays(geomd, part)
    deviation = geomd.inspect(part=part, scan=points, tolerance=tolerance, align=False).summary["deviation"]
    assert -tolerance <= deviation["min"] and deviation["max"] <= tolerance


@pytest.mark.parametrize(("stand", "thickness"), [(joined, 1), (joined, 6), (on_a_post, 1), (on_a_post, 6)])
def test_the_table_shows_what_is_missing(geomd, stand, thickness):
    design = stand(box([100, 60, thickness]))
    made = stand(joined(box([70, 60, thickness]), box([30, 20, thickness], [70, 0, 0])))
    points = without_strays(geomd, made)
    answer = geomd.inspect(part=design, scan=points, tolerance=0.1, align=False)
    x, y, z = points.T
    table = made["vertices"][:, 2].min()
    bared = (np.abs(x - 89) < 8) & (np.abs(y - 44) < 13) & (np.abs(z - table) < 0.1)
    assert not answer.summary["passed"] and bared.sum() > 100
    assert np.mean(np.abs(answer["deviation"][bared] - (table - thickness)) < 0.1) > 0.95


def test_what_hangs_over_a_scanned_face_is_clutter(geomd):
    scan = top_of(BLOCK)
    scan = np.r_[scan, scan[:600] + [0, 0, 8]]
    summary = geomd.inspect(part=BLOCK, scan=facing_up(scan), tolerance=0.1, align=False).summary
    assert summary["passed"] and summary["unanswered"] == pytest.approx(600 / 6600)
    assert summary["coverage"] == pytest.approx(6000 / 21600, abs=0.02)


def test_the_report_stands_alone_and_keeps_names_as_text(geomd):
    scan = top_of(BLOCK)
    scan[scan[:, 0] < 20, 2] += 0.5
    part = Upload("<img src=x>&Ø.stl", geomd.get(object=BLOCK, format="stl").content)
    page = geomd.inspect(part=part, scan=facing_up(scan), tolerance=0.1, align=False, format="html").content.decode()
    assert ">FAIL<" in page and "&#60;img src=x&#62;&#38;Ø.stl" in page and "<img src=x" not in page
    assert f"<b>{np.floor(1e4 * np.mean(scan[:, 0] >= 20)) / 100:.2f}%</b>" in page
    assert not re.search(r"<script|http:|https:|href|url\(", re.sub("base64,[^']*", "", page))
    views = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall("base64,([^']*)", page)]
    top, bottom = (np.asarray(views[index]).astype(int)[views[0].height // 2] for index in (0, 3))
    assert len(views) == 6 and (top[60].argmax(), top[400].argmax()) == (0, 1) and np.ptp(bottom, axis=1).max() < 10


def test_a_result_says_the_units_that_it_is_in(geomd):
    scan = {"points": top_of(BLOCK) / 1000, "units": "m"}
    result = geomd.inspect(part=BLOCK | {"units": "mm"}, scan=scan, tolerance=0.1, align=False)
    assert result["units"] == "m"
    np.testing.assert_allclose(result["points"], scan["points"], atol=1e-9)


def test_refusals(geomd):
    with refused(field="scan.units", saying='`scan.units` as "m"'):
        geomd.inspect(part=BLOCK, scan=top_of(BLOCK) / 1000, tolerance=0.1)
    in_metres = geomd.inspect(
        part=BLOCK, scan={"points": top_of(BLOCK) / 1000, "units": "m"}, tolerance=0.1, align=False
    )
    assert in_metres.summary["within"] == 1
    with refused("failed_precondition", saying="`align`"):
        geomd.inspect(part=BLOCK, scan=top_of(BLOCK) + 500, tolerance=0.1, align=False)
    with refused(field="max_distance"):
        geomd.inspect(part=BLOCK, scan=top_of(BLOCK), tolerance=0.1, max_distance=0.1)
    with refused(field="format", saying="`inspect`"):
        geomd.get(object=BLOCK, format="html")


def test_max_angle_and_plane_distance_against_brute_force(geomd, tight):
    rng = np.random.default_rng(0)
    points, sites, normals, own = (
        rng.random((500, 3)),
        rng.random((3000, 3)),
        *(
            vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            for vectors in (rng.normal(size=(n, 3)) for n in (500, 3000))
        ),
    )
    lengths = np.linalg.norm(sites[:, None] - points, axis=-1)
    lengths[(own @ normals.T < np.cos(np.radians(30))) | (lengths > 0.2)] = np.inf
    index, found = lengths.argmin(1), np.isfinite(lengths.min(1))
    request = {"target": {"points": points, "normals": normals}, "at": {"points": sites, "normals": own}}
    answer = tight.project_points(
        **request, max_angle=30, max_distance=0.2, outputs=["distance", "index", "plane_distance"]
    )
    np.testing.assert_array_equal(answer["index"], np.where(found, index, -1))
    np.testing.assert_allclose(answer["distance"], np.where(found, lengths.min(1), np.nan), atol=1e-6)
    heights = ((sites - points[index]) * normals[index]).sum(1)
    np.testing.assert_allclose(answer["plane_distance"], np.where(found, heights, np.nan), atol=1e-6)
    index = KDTree(points).query(sites)[1]
    heights = ((sites - points[index]) * normals[index]).sum(1)
    np.testing.assert_allclose(
        geomd.project_points(**request, outputs=["plane_distance"])["plane_distance"], heights, atol=1e-6
    )
    with refused(field="at", saying="normals"):
        geomd.project_points(target=BLOCK, at=sites, max_angle=30)
