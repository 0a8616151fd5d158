"""Surveys as they come: with blunders, in degrees, on one line, and in OpenDroneMap's files."""

import json
import re

import numpy as np
import pytest
from oracles import bundles
from oracles.bundles import centres, flight, marks_of, moved, residuals
from scipy.spatial.transform import Rotation
from support.client import Upload, refused
from support.places import GEOM
from support.programs import output_of

UTM = np.array([500_000.0, 5_400_000.0, 0])
TRUTH = flight()
SITES = np.array([[x, y, np.sin(x + y)] for x in (0, 36, 72) for y in (0, 25, 50)] + [[18, 12, 1], [54, 40, -1]])


def as_reconstructed(truth, seed=0):
    """In some frame and scale, a little off."""
    rough = bundles.disturbed(truth, seed) | {"lenses": truth["lenses"] * [1.01, 1, 1, 0.9]}
    return moved(rough, Rotation.random(random_state=seed), 0.07, [1, 2, 3])


def gps(truth, seed=0, sigma=2.0):
    noise = np.random.default_rng(seed).normal(0, sigma, centres(truth).shape)
    return {"image": np.arange(len(noise)), "position": centres(truth) + UTM + noise, "sigma": sigma}


def control(sites=SITES, seed=0, truth=TRUTH):
    rng = np.random.default_rng(seed)
    marks = dict(zip(("control", "image", "pixel"), marks_of(truth, sites, rng)))
    position = sites + UTM + rng.normal(0, 0.01, sites.shape)
    return {"position": position, "sigma": 0.01, "marks": marks, "check": np.arange(len(sites)) >= 9}


def gcp_list(survey):
    rows = [
        "{} {} {} {} {} DJI_{:04}.JPG gcp{}".format(*survey["position"][point], *pixel, image, point)
        for point, image, pixel in zip(*survey["marks"].values())
    ]
    return Upload("gcp_list.txt", "\n".join(["EPSG:32632", *rows]).encode())


def worst_miss(answer, truth=TRUTH):
    return np.abs(answer["points"] - UTM - truth["points"]).max()


def to_degrees(positions):
    pyproj = pytest.importorskip("pyproj")
    return np.c_[
        np.transpose(pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(*positions.T[:2])),
        positions[:, 2],
    ]


@pytest.mark.parametrize("blunder", [[500, 0, 0], [0, 0, -40], -UTM])
def test_a_bad_fix_changes_nothing(geomd, blunder):
    fixes, given = gps(TRUTH), as_reconstructed(TRUTH)
    others = fixes | {name: np.delete(fixes[name], 3, axis=0) for name in ("image", "position")}
    fixes["position"][3] += blunder
    answer, without = (
        geomd.bundle_adjust(bundle=given, camera_priors=priors, tolerance=1e-9) for priors in (fixes, others)
    )
    assert answer.summary["rejected"] == {"control": [], "priors": [3]} and "fix 3" in answer.summary["warnings"][0]
    np.testing.assert_allclose(answer["points"], without["points"], rtol=0, atol=0.02)
    np.testing.assert_allclose(answer.summary["priors"], centres(answer.result) - fixes["position"], atol=1e-6)


@pytest.mark.parametrize(
    ("jump", "sigma"), [([40, 0, 0], 3), ([0, 0, 40], 3), ([0, 25, 0], 3), ([0.2, 0.1, 0.6], 0.02)]
)
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [0, 3, 6, 9, 12]], ids=["one end", "one strip"])
def test_fixes_that_jump_together_are_left_out(geomd, rows, jump, sigma):
    fixes = gps(TRUTH, sigma=0.7 * sigma) | {"sigma": sigma}
    others = fixes | {name: np.delete(fixes[name], rows, axis=0) for name in ("image", "position")}
    fixes["position"][rows] += jump
    given = moved(TRUTH, Rotation.random(random_state=0), 0.07)
    answer, without = (geomd.bundle_adjust(bundle=given, camera_priors=priors) for priors in (fixes, others))
    assert answer.summary["rejected"]["priors"] == rows and "jump together" in str(answer.summary["warnings"])
    np.testing.assert_allclose(answer["points"], without["points"], rtol=0, atol=0.02)


@pytest.mark.parametrize("heights", [[0, 30, -25], [0, 25, 50]])
def test_the_majority_is_followed_though_the_rest_jump_twice(geomd, heights):
    truth = flight(4, 6, points=400)
    fixes = gps(truth) | {"sigma": 3}
    fixes["position"][:, 2] += np.repeat(heights, [14, 5, 5])
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth), camera_priors=fixes)
    assert answer.summary["rejected"]["priors"] == list(range(14, 24)) and worst_miss(answer, truth) < 5


@pytest.mark.parametrize("heights", [[0, 30, -25], [0, 25, 50], [0, 40, 80]])
def test_three_flights_with_heights_of_their_own_need_control(geomd, heights):
    truth = flight(4, 6, points=400)
    fixes, given = gps(truth) | {"sigma": 3}, as_reconstructed(truth)
    fixes["position"][:, 2] += np.repeat(heights, 8)
    with refused(field="camera_priors", saying="heights jump between 3 levels"):
        geomd.bundle_adjust(bundle=given, camera_priors=fixes)
    answer = geomd.bundle_adjust(bundle=given, camera_priors=fixes, control=control(truth=truth))
    assert worst_miss(answer, truth) < 1 and answer.summary["rejected"]["priors"] == list(range(8, 24))


def test_blunders_side_by_side_make_no_level(geomd):
    truth = flight(4, 6, points=200, tilt=(0.15, 0))
    by_strips = np.arange(24).reshape(6, 4).T.ravel()
    fixes = {"image": by_strips, "position": gps(truth, 117)["position"][by_strips], "sigma": 3}
    fixes["position"][[5, 12, 13], 2] += [92, -33, -15]
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth, 117), camera_priors=fixes)
    assert {5, 12} <= set(answer.summary["rejected"]["priors"]) <= {5, 12, 13}


def test_small_jumps_between_three_flights_are_warned_of(geomd):
    truth = flight(4, 6, points=400)
    fixes = gps(truth, sigma=0.02)
    fixes["position"][:, 2] += np.repeat([0, 0.7, 1.4], 8)
    answer = geomd.bundle_adjust(bundle=moved(truth, Rotation.identity(), 0.07), camera_priors=fixes)
    span = re.search(r"heights jump between 3 levels that span (.*?),", answer.summary["warnings"][0])[1]
    assert float(span) == pytest.approx(1.4, abs=0.05)


@pytest.mark.parametrize("cause", ["jumps", "drift", "hillside", "three altitudes"])
def test_a_tilt_that_only_the_cameras_show_is_warned_of(geomd, cause):
    """In the last two, the drone really flew at those heights."""
    truth = flight(4, 6, points=400)
    rise = np.repeat([0, 8, 16], 8) if cause in ("jumps", "three altitudes") else 0.15 * centres(truth)[:, 0]
    is_false = cause in ("jumps", "drift")
    fixes = gps(truth) | {"sigma": 3}
    fixes["position"][:, 2] += rise
    flown = centres(truth) + np.outer(rise, [0, 0, not is_false])
    given = as_reconstructed(bundles.with_poses(truth, Rotation.from_rotvec(truth["poses"][:, :3]), flown))
    warnings = str(geomd.bundle_adjust(bundle=given, camera_priors=fixes, max_iterations=0).summary["warnings"])
    assert ("the cameras lean with them" in warnings) == is_false and "levels" not in warnings


def test_halves_that_jump_apart_need_control(geomd):
    fixes = gps(TRUTH)
    fixes["position"][:7, 2] += 40
    with refused(field="camera_priors", saying="7 of its fixes jump together"):
        geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), camera_priors=fixes)
    assert worst_miss(geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), camera_priors=fixes, control=control())) < 0.4


def test_a_jump_in_the_bundle_is_mended_and_no_fix_is_lost(geomd):
    step = np.outer(np.arange(15) < 5, [0, 0, 1.5])
    given = bundles.with_poses(TRUTH, Rotation.from_rotvec(TRUTH["poses"][:, :3]), centres(TRUTH) + step)
    answer = geomd.bundle_adjust(bundle=given, camera_priors=gps(TRUTH, sigma=0.02))
    assert answer.summary["warnings"] == [] and np.abs(answer.summary["priors"]).max() < 0.06


def test_two_strips_with_a_shutter_lag_are_no_jump(geomd):
    truth = flight(2, 8, points=200)
    fixes = gps(truth, 125, 3)
    fixes["position"][:, 0] += np.tile([-4, 4], 8)
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth, 125), camera_priors=fixes | {"looking": "down"})
    assert answer.summary["rejected"]["priors"] == []


def test_plain_fixes_that_claim_to_be_rtk_do_not_bend_the_bundle(geomd):
    truth = flight(4, 6, points=400)
    answer = geomd.bundle_adjust(
        bundle=as_reconstructed(truth), camera_priors=gps(truth) | {"sigma": [0.02, 0.02, 0.04]}
    )
    assert "widened" in answer.summary["warnings"][-1] and answer.summary["rejected"]["priors"] == []
    assert worst_miss(answer, truth) < 4 and answer.summary["final_rms"] < 1.5 * bundles.NOISE


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("wrong", [[0, 5], [0], [4], [7]])
def test_bad_control_is_rejected_and_shows_its_whole_miss(geomd, wrong, solver):
    """Two labels are swapped, or one height is 1 m off."""
    survey = control(seed=wrong[0])
    true = survey["position"].copy()
    survey["position"][wrong] = true[wrong[::-1]] + [0, 0, len(wrong) == 1]
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), control=survey, loss="huber", solver=solver)
    assert answer.summary["rejected"]["control"] == wrong and worst_miss(answer) < 0.4
    np.testing.assert_allclose(answer.summary["control"], true - survey["position"], atol=0.12)


@pytest.mark.parametrize("seed", range(6))
def test_good_positions_stay_though_the_bundle_starts_domed_or_sigma_is_too_small(geomd, seed):
    positions = centres(TRUTH)
    dome = np.outer(np.sum((positions - positions.mean(axis=0))[:, :2] ** 2, axis=1), [0, 0, -1e-3])
    given = bundles.with_poses(TRUTH, Rotation.from_rotvec(TRUTH["poses"][:, :3]), positions + dome)
    surveys = {"control": control(seed=seed) | {"sigma": 0.003}, "camera_priors": gps(TRUTH, seed) | {"sigma": 0.5}}
    answer = geomd.bundle_adjust(bundle=as_reconstructed(given, seed), **surveys)
    assert answer.summary["rejected"] == {"control": [], "priors": []}
    from_truth = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH, 9), **surveys)
    np.testing.assert_allclose(answer["points"], from_truth["points"], rtol=0, atol=0.01)


def straight_down(seed, lenses=15):
    """Every camera looks straight down. With free focal lengths, the ground sinks by kilometres."""
    truth = bundles.with_poses(TRUTH, Rotation.from_rotvec([[np.pi, 0, 0]] * 15), centres(TRUTH))
    truth["observations"] = np.random.default_rng(seed).normal(truth["observations"] + residuals(truth), bundles.NOISE)
    return truth | {
        "lenses": np.repeat(truth["lenses"], lenses, 0),
        "lens_sizes": np.repeat(truth["lens_sizes"], lenses, 0),
        "lens_models": truth["lens_models"] * lenses,
        "lens_index": np.arange(15) % lenses,
    }


@pytest.mark.parametrize("seed", range(3))
def test_focal_lengths_that_nothing_determines_are_held(geomd, seed):
    truth = straight_down(seed)
    answer = geomd.bundle_adjust(bundle=truth, camera_priors=gps(truth, seed), max_iterations=30)
    assert "focal lengths" in answer.summary["warnings"][0] and worst_miss(answer) < 8


@pytest.mark.parametrize("options", [{}, {"keep": True}, {"max_error": 3}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize("lenses", [1, 15])
def test_they_are_held_without_a_survey_too(geomd, lenses, options):
    truth = straight_down(1, lenses)
    answer = geomd.bundle_adjust(bundle=truth, max_iterations=30, **options)
    result, summary = geomd.get(object=answer["handle"]).result if "keep" in options else answer.result, answer.summary
    assert "focal lengths" in summary["warnings"][0] and np.array_equal(result["lenses"], truth["lenses"])
    assert np.abs(result["points"] - truth["points"]).max() < 0.5
    assert summary["history"][-1]["cost"] == summary["final_cost"]
    assert summary["final_cost"] == pytest.approx(bundles.cost(residuals(result), options.get("loss", "none")))


def test_a_held_focal_length_still_widens_the_covariances(geomd):
    given = {"bundle": straight_down(1, 1), "outputs": ["point_covariance"], "max_iterations": 30}
    doubtful, known = geomd.bundle_adjust(**given), geomd.bundle_adjust(**given, refine=["poses", "points"])
    assert np.all(doubtful["point_covariance"][:, 2, 2] > 100 * known["point_covariance"][:, 2, 2])


def test_a_wrong_focal_length_is_refined_on_a_nadir_block(geomd):
    answer = geomd.bundle_adjust(bundle=TRUTH | {"lenses": TRUTH["lenses"] * [0.7, 1, 1, 1]})
    costs = [entry["cost"] for entry in answer.summary["history"]]
    assert answer["lenses"][0, 0] == pytest.approx(900, rel=0.06) and answer.summary["warnings"] == []
    assert np.all(np.diff(costs) <= 0) and costs[-1] == answer.summary["final_cost"]


def test_a_focal_length_that_the_images_determine_is_refined(geomd):
    truth = bundles.true_scene(["SIMPLE_PINHOLE"])
    answer = geomd.bundle_adjust(
        bundle=truth | {"lenses": truth["lenses"] * np.r_[1.05, np.ones(15)]}, camera_priors=gps(truth, sigma=0.05)
    )
    assert answer["lenses"][0, 0] == pytest.approx(900, abs=5) and answer.summary["warnings"] == []


@pytest.mark.parametrize("seed", range(2))
def test_control_from_a_handheld_receiver_does_not_bend_the_bundle(geomd, seed):
    survey = control(seed=seed)
    survey["position"] += np.random.default_rng(seed).normal(0, 1, SITES.shape)
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), control=survey, camera_priors=gps(TRUTH, seed))
    assert "widened" in answer.summary["warnings"][-1] and worst_miss(answer) < 4
    assert answer.summary["final_rms"] < 1.5 * bundles.NOISE and answer["lenses"][0, 0] == pytest.approx(900, rel=0.06)


@pytest.mark.parametrize(("seed", "noise"), [(1, 1), (3, 0.1)])
@pytest.mark.parametrize("wrong", [[], ["gcp4"]])
def test_control_far_worse_than_its_sigma_loses_only_its_blunders(geomd, seed, noise, wrong):
    survey = control(seed=seed)
    survey["position"] += np.random.default_rng(seed).normal(0, noise, SITES.shape)
    survey["position"][4, 0] += 30 * noise * len(wrong)
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), control=gcp_list(survey))
    assert answer.summary["rejected"]["control"] == wrong and worst_miss(answer) < 4 * noise


def test_three_good_points_place_a_rough_oblique_block(geomd):
    truth = flight(3, 6, tilt=(0, 0.7))
    low, high = np.percentile(truth["points"], [12, 88], axis=0)
    sites = np.array([[x, y, np.sin(x)] for x, y in (low[:2], (low[0], high[1]), high[:2])])
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth), control=gcp_list(control(sites, truth=truth)))
    assert worst_miss(answer, truth) < 0.4


def test_control_along_a_road_is_a_line_and_no_mirror_image(geomd):
    truth = flight(2, 20, points=700)
    low, high = np.percentile(truth["points"], [12, 88], axis=0)
    survey = control(np.array([[x, low[1], np.sin(x)] for x in np.linspace(low[0], high[0], 3)]), truth=truth)
    with refused(field="control.looking", saying="one line"):
        geomd.bundle_adjust(bundle=as_reconstructed(truth), control=survey)
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth), control=survey | {"looking": "down"})
    assert roll_of(answer, truth) < 1.5


def test_fixes_without_heights_need_control_and_may_climb(geomd):
    turn = Rotation.from_rotvec([0, 0.4, 0])
    truth, survey = moved(TRUTH, turn, shift=[0, 0, 3000]), control()
    survey["position"] = turn.apply(SITES) + UTM + [0, 0, 3000]
    rows = [f"{name} {x} {y}" for name, (x, y, _) in zip(truth["image_names"], gps(truth)["position"])]
    fixes = Upload("geo.txt", "\n".join(["EPSG:32632", *rows]).encode())
    with refused(field="camera_priors", saying="no heights"):
        geomd.bundle_adjust(bundle=as_reconstructed(truth), camera_priors=fixes)
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth), camera_priors=fixes, control=survey)
    assert worst_miss(answer, truth) < 0.4 and answer.summary["warnings"] == []
    assert answer.summary["prior_shift"][2] is None


@pytest.mark.parametrize(("scale", "saying"), [(2, "outside"), (1.2, "outside"), (0.5, "top left quarter")])
def test_marks_from_images_of_another_size_are_refused(geomd, scale, saying):
    survey = control()
    survey["marks"]["pixel"] *= scale
    with refused(field="control", saying=saying):
        geomd.bundle_adjust(bundle=TRUTH, control=gcp_list(survey))


def test_good_marks_in_a_camera_that_starts_askew_are_taken_back(geomd):
    survey, turns = control(), np.zeros((15, 3))
    turns[0] = [0.2, 0, 0]
    askew = Rotation.from_rotvec(turns) * Rotation.from_rotvec(TRUTH["poses"][:, :3])
    answer = geomd.bundle_adjust(bundle=bundles.with_poses(TRUTH, askew, centres(TRUTH)), control=survey)
    assert answer.summary["rejected"]["control"] == [] and worst_miss(answer) < 0.4


def few_points(rows, blunder=0):
    survey = control(SITES[rows])
    survey["position"][-1] += blunder
    return survey


@pytest.mark.parametrize("seed", range(3))
def test_one_wrong_height_among_three_is_no_mirror_image(geomd, seed):
    surveys = {"control": few_points([0, 6, 8], [0, 0, 15]), "camera_priors": gps(TRUTH, seed)}
    assert geomd.bundle_adjust(bundle=as_reconstructed(TRUTH, seed), **surveys).summary["rejected"]["control"] == [2]


@pytest.mark.parametrize(
    ("surveys", "saying"),
    [
        ({"control": few_points([0, 8], [30, 0, 0]), "camera_priors": gps(TRUTH)}, "two points contradict the fixes"),
        ({"control": few_points([0, 6, 8], [8, 0, 0])}, "contradict each other"),
        ({"control": few_points([4]) | {"crs": "EPSG:32632"}}, "no scale"),
        ({"camera_priors": gps(TRUTH) | {"position": np.random.default_rng(0).normal(UTM, 1, (15, 3))}}, "no scale"),
        ({"camera_priors": gps(TRUTH) | {"position": np.tile(UTM, (15, 1))}}, "no scale"),
        ({"control": control() | {"check": np.ones(11, bool), "crs": "EPSG:32632"}}, "none of its positions"),
        ({"control": Upload("gcp_list.txt", b"EPSG:32632\n500000 5400000 NaN 4 5 DJI_0001.JPG\n")}, "has a height"),
    ],
)
def test_a_survey_that_says_too_little_is_refused(geomd, surveys, saying):
    with refused(saying=saying):
        geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), **surveys)


def test_two_good_points_with_fixes_and_check_points_alone_are_taken(geomd):
    placed = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), control=few_points([0, 8]), camera_priors=gps(TRUTH))
    checks = control() | {"check": np.ones(11, bool), "crs": "EPSG:32632"}
    assert worst_miss(placed) < 4
    assert max(geomd.bundle_adjust(bundle=placed.result, control=checks).summary["check_rms"]) < 3


def test_marks_that_contradict_each_other_are_rejected(geomd):
    survey = control()
    survey["marks"]["pixel"][np.argmax(survey["marks"]["control"] == 4)] += 300
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), control=survey)
    assert answer.summary["rejected"]["control"] == [4] and worst_miss(answer) < 0.4


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_the_shift_and_the_lever_arm_of_exact_fixes(geomd, solver):
    arm, shift = np.array([0.3, -0.2, -0.5]), np.array([0.4, -0.7, 47])
    truth = TRUTH | {"observations": TRUTH["observations"] + residuals(TRUTH)}
    survey = control() | {"position": SITES + UTM}
    survey["marks"]["pixel"] = marks_of(truth, SITES, np.random.default_rng(), 0)[2]
    antennas = centres(truth) + Rotation.from_rotvec(truth["poses"][:, :3]).inv().apply(arm) + UTM + shift
    fixes = {"image": np.arange(15), "position": antennas, "sigma": 0.02, "lever_arm": arm}
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth), control=survey, camera_priors=fixes, solver=solver)
    np.testing.assert_allclose(answer.summary["prior_shift"], shift, atol=1e-3)
    assert worst_miss(answer) < 1e-3 and np.abs(answer.summary["priors"]).max() < 1e-4


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("field", ["control", "camera_priors"])
def test_the_northing_first_is_refused(geomd, field, seed):
    survey = control(seed=seed) if field == "control" else gps(TRUTH, seed)
    survey["position"] = survey["position"][:, [1, 0, 2]]
    with refused(field=f"{field}.position", saying="before the northing"):
        geomd.bundle_adjust(bundle=as_reconstructed(TRUTH, seed), **{field: survey})


def test_cameras_may_look_up(geomd):
    truth = moved(TRUTH, Rotation.from_rotvec([np.pi, 0, 0]))
    answer = geomd.bundle_adjust(
        bundle=as_reconstructed(truth), camera_priors=gps(truth, sigma=0.5) | {"looking": "up"}
    )
    assert worst_miss(answer, truth) < 5


def roll_of(answer, truth):
    """In degrees, about the flight line."""
    turns = Rotation.from_rotvec(answer["poses"][:, :3].copy()).inv() * Rotation.from_rotvec(truth["poses"][:, :3])
    return abs(np.degrees(turns.mean().as_rotvec()[0]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("camera", "looking", "is_upright"),
    [
        ({}, "down", False),
        ({}, None, True),
        ({"heading": np.pi / 2}, None, False),  # the images' top is ahead
        ({"heading": np.pi / 2, "tilt": (0, 0.5)}, None, False),
        ({"tilt": (-0.6, 0)}, None, False),  # they look to the side, at the ground
    ],
)
def test_one_flight_line_ends_up_level(geomd, camera, looking, is_upright, seed):
    truth = flight(1, 10, seed, **camera)
    given = bundles.disturbed(truth) if is_upright else as_reconstructed(truth, seed)
    answer = geomd.bundle_adjust(
        bundle=given, camera_priors=gps(truth, seed) | {"looking": looking}, refine=["poses", "points"]
    )
    assert roll_of(answer, truth) < 1.5


def test_a_line_along_a_plane_could_be_a_flight_or_a_facade(geomd):
    truth = moved(flight(1, 10), Rotation.from_rotvec([np.pi / 2, 0, 0]))
    with refused(field="camera_priors.looking", saying="one line"):
        geomd.bundle_adjust(bundle=as_reconstructed(truth), camera_priors=gps(truth))
    answer = geomd.bundle_adjust(bundle=as_reconstructed(truth), camera_priors=gps(truth) | {"looking": "level"})
    assert roll_of(answer, truth) < 1.5


@pytest.mark.parametrize("crs", [None, "EPSG:4326", "+proj=longlat +datum=WGS84"])
def test_degrees_land_in_the_local_utm_zone(geomd, crs):
    fixes, given = gps(TRUTH), as_reconstructed(TRUTH)
    answer = geomd.bundle_adjust(
        bundle=given, camera_priors=fixes | {"position": to_degrees(fixes["position"]), "crs": crs}
    )
    assert answer["crs"] == "EPSG:32632" and answer.summary["reprojected"]["input"] == "camera_priors"
    np.testing.assert_allclose(
        answer["points"], geomd.bundle_adjust(bundle=given, camera_priors=fixes)["points"], rtol=0, atol=1e-3
    )


def test_degrees_land_in_the_bundles_crs_and_its_unit(geomd):
    feet = "+proj=utm +zone=32 +datum=WGS84 +units=ft"
    survey = control()
    survey |= {"position": to_degrees(survey["position"]), "crs": "EPSG:4326"}
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH) | {"crs": feet}, control=survey)
    assert answer["crs"] == feet and np.abs(answer["points"] * 0.3048 - UTM - TRUTH["points"]).max() < 0.4


def test_a_map_that_shears_goes_to_the_local_utm_zone(geomd):
    """Europe's equal-area map, in Portugal."""
    survey = control()
    to_map = pytest.importorskip("pyproj").Transformer.from_crs(32629, 3035, always_xy=True)
    survey["position"][:, :2] = np.transpose(to_map.transform(*(survey["position"] - [0, 1.2e6, 0]).T[:2]))
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), control=survey | {"crs": "EPSG:3035"})
    assert answer["crs"] == "EPSG:32629" and worst_miss({"points": answer["points"] + [0, 1.2e6, 0]}) < 0.4


def test_fixes_about_the_earths_centre_stay_there(geomd):
    truth = moved(TRUTH, Rotation.from_rotvec([0, 0.7, 0]), shift=6.37e6 * np.array([np.sin(0.7), 0, np.cos(0.7)]))
    fixes = {"image": np.arange(15), "position": centres(truth), "sigma": 0.02, "crs": "EPSG:4978"}
    answer = geomd.bundle_adjust(bundle=as_reconstructed(TRUTH), camera_priors=fixes)
    assert answer["crs"] == "EPSG:4978" and np.abs(answer["points"] - truth["points"]).max() < 1


def test_surveys_that_cannot_place_the_bundle_are_refused(geomd):
    given, survey = as_reconstructed(TRUTH), control()
    with refused(field="control", saying="held"):
        geomd.bundle_adjust(bundle=given, control=survey, fixed_cameras=[0])
    once = np.unique(survey["marks"]["control"], return_index=True)[1]
    single = survey | {"marks": {name: values[once] for name, values in survey["marks"].items()}}
    with refused(field="control", saying="two images"):
        geomd.bundle_adjust(bundle=given, control=single)
    assert (
        worst_miss(
            geomd.bundle_adjust(bundle=given, control=single, camera_priors=gps(TRUTH), refine=["poses", "points"])
        )
        < 2
    )
    with refused(saying="do not fit"):
        geomd.bundle_adjust(
            bundle=given, camera_priors=gps(TRUTH, sigma=0.1) | {"image": np.random.default_rng(0).permutation(15)}
        )


def survey_files():
    """Point 2 has the position of a target 20 m away, and the fix of image 3 is 300 m off."""
    survey, fixes = control(), gps(TRUTH)
    survey["position"][2] += [12, 16, 0]
    fixes["position"] += [0, 0, 47]
    fixes["position"][3, 0] += 300
    names = [f"gcp{point}" for point in range(10)] + ["CHK-1"]
    marks = [
        "{:.3f} {:.3f} {:.3f} {:.2f} {:.2f} {} {}".format(
            *survey["position"][point], *pixel, TRUTH["image_names"][image], names[point]
        )
        for point, image, pixel in zip(*survey["marks"].values())
    ]
    rows = [
        "{} {:.8f} {:.8f} {:.2f}".format(name, *fix)
        for name, fix in zip(TRUTH["image_names"], to_degrees(fixes["position"]))
    ]
    return "\n".join(["WGS84 UTM 32N", *marks, ""]), "\n".join(["EPSG:4326", *rows, "DJI_0999.JPG 9 48.7 100", ""])


def test_a_drone_block_from_files_with_geom(geomd, tmp_path):
    for name, text in zip(("gcp_list.txt", "geo.txt"), survey_files()):
        (tmp_path / name).write_text(text)
    (tmp_path / "block.tar").write_bytes(geomd.get(object=as_reconstructed(TRUTH), format="colmap").content)
    files = ["--control", tmp_path / "gcp_list.txt", "--control.check", "gcp9", "--camera-priors", tmp_path / "geo.txt"]
    summary = json.loads(
        output_of(
            GEOM,
            "bundle-adjust",
            tmp_path / "block.tar",
            *files,
            "-o",
            f"{tmp_path}/placed/",
            "--json",
            GEOMD_SERVER=geomd.url,
        )
    )["summary"]
    assert summary["rejected"] == {"control": ["gcp2"], "priors": ["DJI_0003.JPG"]}
    assert np.all(np.array(summary["check_rms"]) < [0.03, 0.03, 0.1]) and summary["control_names"][9:] == [
        "gcp9",
        "CHK-1",
    ]
    np.testing.assert_allclose(summary["control"][2], [-12, -16, 0], atol=0.2)
    assert summary["prior_shift"][2] == pytest.approx(47, abs=4) and summary["priors"][15] == [None] * 3
    assert worst_miss(geomd.get(object=tmp_path / "placed")) < 0.4


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: text.replace(" ", "\t").encode("utf-16"),
        lambda text: text.replace(" ", ",").replace("32N", "32N,,,,\nx,y,z,column,row,image,name").encode(),
        lambda text: text.replace("WGS84 UTM 32N", "+proj=utm +zone=32 +datum=WGS84").replace(" ", ",").encode(),
        lambda text: text.replace("WGS84 UTM 32N", '"+init=epsg:32632"').encode(),
        lambda text: (
            text.replace(" ", ";")
            .replace("WGS84;UTM;32N", "EPSG:32632;;;")
            .replace(".", ",")
            .replace(",JPG", ".JPG")
            .encode()
        ),
        lambda text: (
            "# marks\n\n"
            + text.replace("DJI", "images/dji").replace("WGS84 UTM 32N", "+proj=utm +zone=32 +datum=WGS84")
        ).encode(),
    ],
)
def test_a_file_as_people_save_it(geomd, saved):
    text = survey_files()[0]
    plain, other = (
        geomd.bundle_adjust(bundle=TRUTH, control=Upload("gcp_list.txt", content), max_iterations=1)
        for content in (text.encode(), saved(text))
    )
    np.testing.assert_equal(other["points"], plain["points"])


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("", "empty"),
        ("1 2 3 4 5 DJI_0001.JPG\n", "line 1: expected the coordinate system"),
        ("WGS84 UTM 61N\n", "zone"),
        ("EPSG:32632\n", "no rows"),
        (
            "EPSG:32632\n1 2 3 4 5 DJI_0001.JPG\n1 north 3 4 5 DJI_0001.JPG\n",
            "line 3: expected the latitude or northing",
        ),
        ("EPSG:32632\n1 2 3 4 5\n", "name is missing"),
        ("EPSG:32632\n1 2 3 4 5 other.jpg\n", "no image of the bundle"),
        ("EPSG:1\n1 2 3 4 5 DJI_0001.JPG\n", "unknown"),
    ],
)
def test_bad_files_are_refused(geomd, text, saying):
    with refused(field="control", saying=saying):
        geomd.bundle_adjust(bundle=TRUTH, control=Upload("gcp_list.txt", text.encode()))
