"""Control points, check points and priors."""

import numpy as np
import pytest
from oracles import bundles
from oracles.bundles import centres, cost, project, residuals, true_scene
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from support.client import refused

TURN, SCALE = Rotation.from_rotvec([0.4, -2.1, 1.3]), 12.0
UTM = np.array([476_000.0, 4_205_000.0, 120.0])
FORMS = pytest.mark.parametrize("models", [None, ["OPENCV"]], ids=["bal", "colmap"])


def on_ground(points, origin=UTM):
    return SCALE * TURN.apply(points) + origin


def survey(truth, count=7):
    """Surveyed points, each marked in four images. The last two are check points."""
    rng = np.random.default_rng(5)
    points = rng.uniform(-2, 2, (count, 3))
    order = rng.permutation(4 * count)
    control = order // 4
    images = (2 * order + control) % 8
    pixels = project(truth, images, points[control]) + rng.normal(0, bundles.NOISE, (len(control), 2))
    return {
        "position": on_ground(points),
        "sigma": 0.01,
        "check": np.arange(count) >= count - 2,
        "marks": {"control": control, "image": images, "pixel": pixels},
    }


@FORMS
@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_a_model_lands_on_control_in_utm(geomd, models, solver):
    truth = true_scene(models)
    control = survey(truth)
    answer = geomd.bundle_adjust(bundle=bundles.disturbed(truth), control=control, solver=solver)
    misses = np.array(answer.summary["control"])
    assert np.abs(misses).max() < 0.08 and answer.summary["rejected"] == {"control": [], "priors": []}
    np.testing.assert_allclose(answer.summary["check_rms"], np.sqrt(np.mean(misses[5:] ** 2, axis=0)))
    assert np.abs(answer["points"] - on_ground(truth["points"])).max() < 0.25
    np.testing.assert_allclose(np.array(answer.summary["transform"])[:3, :3], SCALE * TURN.as_matrix(), atol=0.4)

    def errors(point, offset, pull):
        own = control["marks"]["control"] == point
        pixels = project(answer.result, control["marks"]["image"][own], [control["position"][point] + offset] * 4)
        return np.r_[(pixels - control["marks"]["pixel"][own]).ravel(), pull * offset]

    def best(point, pull):
        return least_squares(lambda offset: errors(point, offset, pull), np.zeros(3), "3-point", x_scale=0.01)

    np.testing.assert_allclose(misses, [best(point, 0).x for point in range(7)], atol=1e-4)
    whole = cost(residuals(answer.result)) + sum(best(point, 100).cost for point in range(5))
    assert answer.summary["final_cost"] == pytest.approx(whole, rel=1e-5)


def test_check_points_exert_no_pull(geomd):
    truth = true_scene(["RADIAL"])
    control = survey(truth)
    control["marks"]["image"] = [truth["image_names"][image] for image in control["marks"]["image"]]
    wrong = control | {"position": control["position"] + 3 * control["check"][:, None]}
    plain, shifted = (geomd.bundle_adjust(bundle=truth, control=given) for given in (control, wrong))
    np.testing.assert_equal(plain.result, shifted.result)
    np.testing.assert_allclose(np.subtract(plain.summary["control"], shifted.summary["control"])[5:], 3)


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_priors_reach_the_optimum_of_the_whole_cost(geomd, solver):
    truth, rng = true_scene(["PINHOLE"], points=30), np.random.default_rng(3)
    images = [0, 1, 2, 4, 4, 7]
    sigma = rng.uniform(0.02, 0.2, (6, 3))
    position = on_ground(centres(truth)[images], 0) + rng.normal(0, sigma)
    priors = {"image": images, "position": position, "sigma": sigma}
    answer = geomd.bundle_adjust(bundle=bundles.disturbed(truth), camera_priors=priors, solver=solver, tolerance=1e-10)

    def errors(bundle):
        return np.r_[residuals(bundle).ravel(), ((centres(bundle)[images] - position) / sigma).ravel()]

    assert answer.summary["final_cost"] == pytest.approx(0.5 * np.sum(errors(answer.result) ** 2))
    assert bundles.fall_left(answer.result, errors, ["poses", "points"]) < 1e-5


@FORMS
def test_the_similarity_is_exact_for_exact_priors(geomd, models):
    truth = true_scene(models)
    priors = {"image": np.arange(8), "position": on_ground(centres(truth)), "sigma": [1, 1, 3]}
    answer = geomd.bundle_adjust(bundle=truth, camera_priors=priors, max_iterations=0)
    np.testing.assert_allclose(answer.summary["transform"][:3], np.c_[SCALE * TURN.as_matrix(), UTM], atol=1e-7)
    np.testing.assert_allclose(answer["points"], on_ground(truth["points"]), rtol=0, atol=1e-7)
    np.testing.assert_allclose(residuals(answer.result), residuals(truth), atol=1e-5)


@pytest.mark.parametrize("held", [{"fixed_points": [0]}, {"fixed_cameras": [0]}, {"refine": ["poses"]}])
def test_nothing_is_moved_first_if_something_is_fixed(geomd, held):
    truth = true_scene()
    priors = {"image": np.arange(8), "position": centres(truth) + 0.5, "sigma": 10}
    summary = geomd.bundle_adjust(bundle=truth, camera_priors=priors, **held).summary
    assert "transform" not in summary
    assert summary["initial_cost"] == pytest.approx(cost(residuals(truth)) + 24 * 0.5 * 0.05**2)


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_priors_give_a_warning(geomd, count):
    truth = true_scene()
    priors = {"image": np.arange(count), "position": centres(truth)[:count] + UTM, "sigma": 0.1}
    answer = geomd.bundle_adjust(bundle=truth, camera_priors=priors)
    assert "one line" in answer.summary["warnings"][0]
    np.testing.assert_allclose(answer["points"], truth["points"] + UTM, rtol=0, atol=0.05)


def test_surveyed_points_with_too_few_marks(geomd):
    """A point with one mark or none has no residual."""
    truth = true_scene()
    control = survey(truth, 8)
    marks = control["marks"]
    kept = ~np.isin(marks["control"], [0, 1, 7])
    kept[[np.argmax(marks["control"] == 0), np.argmax(marks["control"] == 7)]] = True
    control["marks"] = {name: values[kept] for name, values in marks.items()}
    summary = geomd.bundle_adjust(bundle=truth, control=control).summary
    misses = np.array(summary["control"], "f8")
    assert np.flatnonzero(np.isnan(misses[:, 0])).tolist() == [0, 1, 7] and len(summary["warnings"]) == 3
    assert summary["rejected"]["control"] == []


CONTROL = survey(true_scene())


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"sigma": 0}, "sigma"),
        ({"sigma": np.ones((2, 3))}, "sigma"),
        ({"check": [True]}, "check"),
        ({"check": ["a"]}, "check"),
        ({"sigma": None}, "sigma"),
        ({"marks": None}, "marks"),
        ({"marks": CONTROL["marks"] | {"control": np.full(28, 7)}}, "marks.control"),
        ({"marks": CONTROL["marks"] | {"image": np.full(28, 8)}}, "marks.image"),
        ({"marks": CONTROL["marks"] | {"image": [0]}}, "marks.image"),
        ({"marks": CONTROL["marks"] | {"pixel": np.zeros((3, 2))}}, "marks.pixel"),
    ],
)
def test_bad_control_is_refused(geomd, change, field):
    with refused(field=f"control.{field}"):
        geomd.bundle_adjust(bundle=true_scene(), control=CONTROL | change)


def test_priors_need_a_position_for_each_image(geomd):
    with refused(field="camera_priors.position", saying="1 entries for 2 images"):
        geomd.bundle_adjust(bundle=true_scene(), camera_priors={"image": [0, 1], "position": [[0, 0, 0]], "sigma": 1})
