import numpy as np
import pytest
from bench import hard_bundles, workloads
from oracles import bundles
from oracles.bundles import LENSES, NOISE, cost, pick_observations, residuals, scene, true_scene
from scipy.spatial.transform import Rotation
from support.client import ApiError, Upload, refused
from support.daemon import Daemon

EVERYTHING = ["poses", "points", "focal", "distortion", "principal_point"]
SOLVERS = pytest.mark.parametrize("solver", ["direct", "iterative"])
FORMS = pytest.mark.parametrize("models", [None, ["RADIAL", "OPENCV"]], ids=["bal", "colmap"])


def stages(answer):
    return {stage["name"] for stage in answer.usage["stages"]}


def chain(cameras=300, points=6000, reach=4):
    return workloads._bundle(cameras, points, reach, 7)


@pytest.mark.parametrize("model", [None, *LENSES])
def test_every_model_reaches_an_optimum(geomd, model):
    bundle = scene(model and [model], cameras=5, points=25)
    answer = geomd.bundle_adjust(bundle=bundle, refine=EVERYTHING, outputs=["residuals"], tolerance=1e-9)
    errors, summary = residuals(answer.result), answer.summary
    assert summary["initial_cost"] == pytest.approx(cost(residuals(bundle)), rel=1e-10)
    assert summary["final_cost"] == pytest.approx(cost(errors), rel=1e-8)
    assert summary["final_rms"] == pytest.approx(np.sqrt(np.mean(np.sum(errors**2, axis=1))), rel=1e-8)
    np.testing.assert_allclose(answer["residuals"], errors, atol=1e-7)
    names = ["poses", "cameras", "points"] + ["lenses"] * (model != "EQUIRECTANGULAR")
    assert bundles.fall_left(answer.result, names=names) < 1e-4 * summary["final_cost"]


@pytest.mark.parametrize("model", LENSES)
def test_the_oracle_projects_as_colmap_does(model):
    pycolmap = pytest.importorskip("pycolmap")
    local = np.random.default_rng(0).uniform([-1, -1, -3 if model == "EQUIRECTANGULAR" else 1], [1, 1, 3], (50, 3))
    camera = pycolmap.Camera(model=model, width=1280, height=960, params=LENSES[model])
    np.testing.assert_allclose(bundles.to_pixels(model, LENSES[model], local), camera.img_from_cam(local), atol=1e-9)


@SOLVERS
@pytest.mark.parametrize("cameras", [18, 24, 36], ids=["own lenses", "some shared", "all shared"])
def test_mixed_lenses_fit_exact_observations(geomd, solver, cameras):
    bundle = scene(list(LENSES), cameras=cameras, points=200, noise=0)
    answer = geomd.bundle_adjust(bundle=bundle, refine=EVERYTHING, solver=solver, max_iterations=70)
    assert np.abs(residuals(answer.result)).max() < 2e-3


@pytest.mark.parametrize("models", [None, ["SIMPLE_RADIAL"], ["OPENCV", "FOV"]])
def test_a_direct_step_is_a_gauss_newton_step(geomd, models):
    """Only an exact matrix converges this fast. Some points are seen twice in one image."""
    exact = true_scene(models, noise=0)
    bundle = bundles.disturbed(pick_observations(exact, np.r_[:40, : len(exact["observations"])]))
    answer = geomd.bundle_adjust(bundle=bundle, refine=EVERYTHING, solver="direct", max_iterations=7)
    assert answer.summary["final_rms"] < 1e-6


@pytest.mark.parametrize("shape", ["chain", "shuffled", "two chains"])
def test_long_chains_in_any_order(geomd, shape):
    bundle = chain()
    if shape == "shuffled":
        order = np.random.default_rng(1).permutation(300)
        bundle |= {"cameras": bundle["cameras"][order], "camera_index": np.argsort(order)[bundle["camera_index"]]}
    if shape == "two chains":
        bundle = pick_observations(bundle, abs(bundle["camera_index"] - 120) > 5)
    direct = geomd.bundle_adjust(bundle=bundle, max_iterations=4, profile=True)
    again = geomd.bundle_adjust(bundle=direct.result, solver="iterative", max_iterations=1)
    assert direct.summary["final_cost"] < 1.03 * workloads.noise_floor(chain())
    assert again.summary["final_cost"] == pytest.approx(direct.summary["final_cost"], rel=1e-4)
    matrix = next(entry["bytes"] for entry in direct.usage["allocations"] if entry["name"] == "reduced matrix")
    assert matrix < 8 * (9 * 300) ** 2 / 2 / 3, "a third of a dense triangle"


def test_a_chain_long_enough_to_be_dissected_on_either_backend(geomd):
    bundle = chain(2100, 8000, 3)
    bundle["observations"] = bundles.project(bundle, bundle["camera_index"], bundle["points"][bundle["point_index"]])
    bundle["cameras"][:, :6] += np.random.default_rng(0).normal(0, 1e-7, (2100, 6))
    summary = geomd.bundle_adjust(bundle=bundle, refine=["poses", "points"], solver="direct", max_iterations=3).summary
    assert summary["final_cost"] < 1e-7 * summary["initial_cost"]


@pytest.mark.parametrize(("cameras", "reach"), [(70, 35), (130, 22)], ids=["dense", "wide band"])
def test_a_matrix_of_several_supernodes_gives_an_exact_step(geomd, cameras, reach):
    bundle = chain(cameras, 1000, reach)
    bundle["observations"] = bundles.project(bundle, bundle["camera_index"], bundle["points"][bundle["point_index"]])
    bundle["cameras"][:, :6] += np.random.default_rng(0).normal(0, 1e-7, (cameras, 6))
    summary = geomd.bundle_adjust(bundle=bundle, refine=["poses", "points"], solver="direct", max_iterations=2).summary
    assert summary["final_cost"] < 1e-7 * summary["initial_cost"]


def test_auto_is_iterative_where_many_cameras_share_points(geomd):
    answer = geomd.bundle_adjust(bundle=chain(900, 8000, 400), max_iterations=1, profile=True)
    assert "conjugate gradients" in stages(answer)


@FORMS
def test_history_and_summary(geomd, models):
    summary = geomd.bundle_adjust(bundle=scene(models)).summary
    costs, times = zip(*((entry["cost"], entry["ms"]) for entry in summary["history"]))
    assert len(costs) == summary["iterations"] and costs[-1] == summary["final_cost"]
    assert np.all(np.diff([summary["initial_cost"], *costs]) <= 0) and np.all(np.diff([0, *times]) > 0)
    assert (summary["stop_reason"], summary["behind_camera"], summary["warnings"]) == ("converged", 0, [])
    assert "transform" not in summary and "control" not in summary


@FORMS
@pytest.mark.parametrize(
    ("options", "reason"),
    [({"max_iterations": 0}, "max_iterations"), ({"time_limit": 0}, "time_limit"), ({"refine": []}, "converged")],
)
def test_without_a_step_the_input_comes_back(geomd, models, options, reason):
    bundle = scene(models)
    answer = geomd.bundle_adjust(bundle=bundle, **options)
    assert answer.summary["final_cost"] == answer.summary["initial_cost"] and answer.summary["stop_reason"] == reason
    np.testing.assert_equal(answer.result, bundle | {"kind": "bundle"})


@FORMS
@SOLVERS
def test_fixed_parts_come_back_bit_for_bit(geomd, models, solver):
    bundle = scene(models)
    fixed = {"fixed_cameras": [2, "image 5.jpg" if models else 5], "fixed_points": [0, 7], "fixed_lenses": [1]}
    answer = geomd.bundle_adjust(bundle=bundle, solver=solver, **fixed)

    def unchanged(name, first_column=0):
        return np.flatnonzero(np.all((answer[name] == bundle[name])[:, first_column:], axis=1)).tolist()

    assert unchanged("poses" if models else "cameras") == [2, 5] and unchanged("points") == [0, 7]
    assert unchanged("lenses") == [1] if models else unchanged("cameras", 6) == [1, 2, 5]
    assert answer.summary["final_cost"] == pytest.approx(cost(residuals(answer.result)))


def test_everything_fixed(geomd):
    bundle = scene()
    answer = geomd.bundle_adjust(bundle=bundle, fixed_cameras=np.arange(8), fixed_points=np.arange(150))
    assert answer.summary["final_cost"] == answer.summary["initial_cost"]
    np.testing.assert_equal(answer.result, bundle | {"kind": "bundle"})


@SOLVERS
@pytest.mark.parametrize(
    ("part", "name", "columns"),
    [
        ("poses", "poses", range(6)),
        ("points", "points", range(3)),
        ("focal", "lenses", [0, 1]),
        ("principal_point", "lenses", [2, 3]),
        ("distortion", "lenses", range(4, 8)),
    ],
)
def test_refine_changes_only_what_it_names(geomd, solver, part, name, columns):
    bundle = scene(["OPENCV"], points=30)
    result = geomd.bundle_adjust(bundle=bundle, refine=[part], solver=solver, tolerance=1e-10).result
    for other in ("poses", "points", "lenses"):
        changed = np.flatnonzero(np.any(result[other] != bundle[other], axis=0)).tolist()
        assert changed == (list(columns) if other == name else [])
    if name != "lenses":
        assert bundles.fall_left(result, names=[name]) < 1e-6 * cost(residuals(result))


@FORMS
def test_unseen_cameras_and_points_come_back_unchanged(geomd, models):
    bundle, name = scene(models), "poses" if models else "cameras"
    bundle = pick_observations(bundle, (bundle["camera_index"] != 3) & (bundle["point_index"] != 9))
    answer = geomd.bundle_adjust(bundle=bundle)
    assert np.array_equal(answer[name][3], bundle[name][3]) and np.array_equal(answer["points"][9], bundle["points"][9])
    assert [text.split(" had no")[0] for text in answer.summary["warnings"]] == ["1 of the cameras", "1 of the points"]
    assert answer.summary["final_rms"] < 1.5 * NOISE


@SOLVERS
def test_points_without_depth_stay_finite(geomd, solver):
    """One is seen once, one twice from the same place, and one once along an axis."""
    bundle = scene()
    bundle["cameras"] = np.r_[bundle["cameras"], bundle["cameras"][:1], [[0, 0, 0, 0, 0, 0, 900, 0, 0]]]
    bundle["points"] = np.r_[bundle["points"], [[0.1, 0.2, 0.3], [0.3, 0.2, 0.1], [0, 0, -5]]]
    bundle = bundles.with_observations(bundle, [1, 0, 8, 9], [150, 151, 151, 152], [[5, 5], [9, 9], [9, 9.5], [3, 0]])
    answer = geomd.bundle_adjust(bundle=bundle, solver=solver)
    assert np.abs(answer["points"]).max() < 20 and np.isfinite(answer["cameras"]).all()
    assert np.abs(residuals(answer.result)[-4:]).max() < 0.01 and answer.summary["final_rms"] < 1.5 * NOISE


@FORMS
def test_points_behind_a_camera(geomd, models):
    bundle = scene(models)
    bundle["points"] = np.r_[bundle["points"], 1.5 * bundles.centres(bundle)[:1]]
    bundle = bundles.with_observations(bundle, [0], [150], [[10.0, 20.0]])
    answer = geomd.bundle_adjust(bundle=bundle, outputs=["residuals"])
    counted = residuals(bundle)[:-1] if models else residuals(bundle)
    assert answer.summary["behind_camera"] == 1 and answer.summary["initial_cost"] == pytest.approx(cost(counted))
    assert answer.summary["initial_rms"] == pytest.approx(np.sqrt(2 * cost(counted) / len(counted)))
    assert np.isnan(answer["residuals"]).sum() == (2 if models else 0)


def two_views(pixels, point):
    return {
        "poses": np.array([[0.0, 0, 0, 0, 0, 0], [0, 0, 0, -1, 0, 0]]),
        "lenses": np.array([[100.0, 0, 0]]),
        "lens_models": ["SIMPLE_PINHOLE"],
        "lens_index": [0, 0],
        "points": np.array([point], "f8"),
        "observations": np.array(pixels, "f8"),
        "camera_index": [0, 1],
        "point_index": [0, 0],
    }


@SOLVERS
def test_every_observation_behind(geomd, solver):
    summary = geomd.bundle_adjust(
        bundle=two_views([[1, 2], [3, 4]], [0, 0, -1]), refine=["poses"], solver=solver
    ).summary
    assert (summary["behind_camera"], summary["final_cost"], summary["final_rms"]) == (2, 0, None)


@pytest.mark.parametrize("start", [[0, 0, 1e8], [3, 1, 1e30], [0, 0, -10], [5, 5, 0], [0.2, 0, 1e-3]])
@pytest.mark.parametrize("file_format", [None, "bal"])
def test_a_point_comes_to_where_its_rays_meet(geomd, start, file_format):
    bundle = two_views([[5, 0], [-5, 0]], start)
    if file_format:
        bundle = Upload("a.bal", geomd.get(object=bundle, format=file_format).content)
    if start[2] or not file_format:  # BAL has no error for a point in the camera's plane, so it is left out
        answer = geomd.bundle_adjust(bundle=bundle, refine=["points"])
        np.testing.assert_allclose(answer["points"], [[0.5, 0, 10]], atol=1e-6)


@FORMS
def test_outliers_throw_no_point_out_of_reach(geomd, models):
    clean, rng = bundles.flight(), np.random.default_rng(0)
    clean = pick_observations(clean, rng.random(len(clean["observations"])) < 0.5)
    if not models:
        clean = geomd.get(object=Upload("a.bal", geomd.get(object=clean, format="bal").content)).result
    wrong = rng.random(len(clean["observations"])) < 0.1
    dirty = clean | {"observations": clean["observations"] + wrong[:, None] * rng.normal(0, 300, (len(wrong), 2))}
    first = geomd.bundle_adjust(bundle=dirty, loss="huber", refine=["poses", "points"]).result
    extent = np.ptp(bundles.centres(first), axis=0).max()
    assert 1e2 * extent < np.abs(first["points"]).max() < 1e4 * extent
    assert geomd.bundle_adjust(bundle=pick_observations(first, ~wrong)).summary["final_rms"] < 1.5 * NOISE


def test_hard_starts_end_near_the_cost_from_the_truth(geomd):
    """0.1.0 stopped 28, 51, 12 and 11% above it, with points at infinity or behind their cameras."""
    for seed in (2, 4, 7, 15):
        problem, truth = hard_bundles.drive(40, seed, 40, with_truth=True)
        best = geomd.bundle_adjust(bundle=problem | {name: truth[name] for name in ("cameras", "points")}).summary
        answer = geomd.bundle_adjust(bundle=problem)
        assert answer.summary["final_cost"] < 1.01 * best["final_cost"]
        assert answer.summary["final_cost"] == pytest.approx(cost(residuals(answer.result)))


def test_a_panorama_sees_behind_itself_and_across_its_seam(geomd):
    truth = true_scene(["EQUIRECTANGULAR"])
    turns = Rotation.from_rotvec([0, np.pi, 0]) * Rotation.from_rotvec(truth["poses"][:, :3])
    truth = bundles.with_poses(truth, turns, bundles.centres(truth))
    truth["observations"] += residuals(truth)
    answer = geomd.bundle_adjust(bundle=bundles.disturbed(truth), refine=EVERYTHING)
    assert answer.summary["behind_camera"] == 0 and answer.summary["initial_rms"] < 20
    assert answer.summary["final_rms"] < 1e-6 and np.array_equal(answer["lenses"], truth["lenses"])


@SOLVERS
@pytest.mark.parametrize("loss", ["none", "cauchy"])
def test_a_weight_counts_as_so_many_copies(geomd, solver, loss):
    bundle = scene(["RADIAL"])
    weights = np.random.default_rng(0).choice([0, 1, 2, 3], len(bundle["observations"]), p=[0.03, 0.37, 0.3, 0.3])
    options = {"loss": loss, "solver": solver, "tolerance": 1e-12}
    weighted = geomd.bundle_adjust(bundle=bundle, weights=weights, outputs=["residuals"], **options)
    copied = geomd.bundle_adjust(
        bundle=pick_observations(bundle, np.repeat(np.arange(len(weights)), weights)), **options
    )
    for name in ("initial_cost", "final_cost"):
        assert weighted.summary[name] == pytest.approx(copied.summary[name], rel=1e-7)
    np.testing.assert_allclose(weighted["poses"], copied["poses"], atol=1e-4)
    np.testing.assert_allclose(weighted["residuals"], residuals(weighted.result), atol=1e-7)


def test_no_step_moves_a_point_behind(geomd):
    """The first full step, from a depth of 10 towards 1, would overshoot to -80."""
    answer = geomd.bundle_adjust(bundle=two_views([[50, 0], [-50, 0]], [0.5, 0, 10]), refine=["points"])
    np.testing.assert_allclose(answer["points"], [[0.5, 0, 1]], atol=1e-6)


def test_no_step_makes_a_focal_length_negative(geomd):
    answer = geomd.bundle_adjust(bundle=two_views([[-50, 0], [50, 0]], [0.5, 0, 1]), refine=["focal"])
    assert 0 < answer["lenses"][0, 0] < 100


@FORMS
@SOLVERS
@pytest.mark.parametrize("noise", [0, NOISE])
def test_an_optimum_stops_at_once(geomd, models, solver, noise):
    optimum = geomd.bundle_adjust(bundle=scene(models, noise=noise), solver="direct", keep=True)
    summary = geomd.bundle_adjust(bundle=optimum["handle"], solver=solver).summary
    assert summary["iterations"] <= 3 and summary["final_cost"] <= summary["initial_cost"]


def test_the_order_of_observations_does_not_matter(geomd):
    bundle = scene()
    order = np.random.default_rng(0).permutation(len(bundle["observations"]))
    plain = geomd.bundle_adjust(bundle=bundle, outputs=["residuals"])
    mixed = geomd.bundle_adjust(bundle=pick_observations(bundle, order), outputs=["residuals"])
    assert mixed.summary["final_cost"] == pytest.approx(plain.summary["final_cost"], rel=1e-9)
    np.testing.assert_allclose(mixed["residuals"], plain["residuals"][order], atol=1e-6)


@SOLVERS
@pytest.mark.parametrize(("loss", "scale"), [("huber", 0.5), ("cauchy", 1.5)])
def test_robust_losses_ignore_outliers(geomd, solver, loss, scale):
    bundle = scene(["RADIAL"], points=400)
    rng = np.random.default_rng(2)
    wrong = rng.random(len(bundle["observations"])) < 0.05
    bundle["observations"][wrong] += rng.normal(0, 60, (wrong.sum(), 2))
    answer = geomd.bundle_adjust(bundle=bundle, loss=loss, loss_scale=scale, solver=solver)
    errors = residuals(answer.result)
    assert answer.summary["initial_cost"] == pytest.approx(cost(residuals(bundle), loss, scale))
    assert answer.summary["final_cost"] == pytest.approx(cost(errors, loss, scale))
    majority = np.bincount(bundle["point_index"], np.where(wrong, -1, 1))[bundle["point_index"]]
    inliers = errors[~wrong & (majority >= 2)]  # without a majority, a point may as well side with its outlier
    assert len(inliers) > 0.9 * len(errors) and np.sqrt(np.mean(inliers**2)) < 1.1 * NOISE


@pytest.mark.parametrize("models", [None, ["RADIAL"]])
def test_the_result_goes_back_onto_its_cameras(geomd, models):
    """With exact poses, only the truth has the same cameras."""
    truth = true_scene(models, noise=0)
    given = bundles.disturbed(truth) | {
        name: truth[name].copy() for name in ("poses", "cameras", "lenses") if name in truth
    }
    given["lenses" if models else "cameras"][:, 0 if models else 6] *= 0.8
    result = geomd.bundle_adjust(bundle=given).result
    np.testing.assert_allclose(result["points"], truth["points"], atol=1e-6)
    np.testing.assert_allclose(bundles.centres(result), bundles.centres(truth), atol=1e-6)


def test_other_members_pass_through_and_errors_are_renewed(geomd):
    extras = {"colors": np.ones((150, 3), "u1"), "point_ids": 3 * np.arange(150), "crs": "EPSG:2100"}
    answer = geomd.bundle_adjust(bundle=scene(["PINHOLE"]) | extras | {"error": np.zeros(150)})
    np.testing.assert_equal({name: answer[name] for name in extras}, extras)
    lengths, points = np.linalg.norm(residuals(answer.result), axis=1), answer["point_index"]
    np.testing.assert_allclose(answer["error"], np.bincount(points, lengths) / np.bincount(points))


def test_float32_comes_back_only_if_all_coordinates_are(geomd):
    bundle = scene()
    single = bundle | {name: bundle[name].astype("f4") for name in ("points", "cameras", "observations")}
    answer = geomd.bundle_adjust(bundle=single)
    assert answer["points"].dtype == answer["cameras"].dtype == "f4"
    assert cost(residuals(answer.result)) == pytest.approx(answer.summary["final_cost"], rel=1e-4)
    assert geomd.bundle_adjust(bundle=single | {"cameras": bundle["cameras"]})["points"].dtype == "f8"


@SOLVERS
@FORMS
def test_ten_runs_give_identical_bytes(geomd, solver, models):
    handle = geomd.store(scene(models, cameras=20, points=500) if models else chain(100, 2000))
    runs = [geomd.bundle_adjust(bundle=handle, solver=solver, loss="huber", max_iterations=2) for _ in range(10)]
    for run in runs[1:]:
        np.testing.assert_equal(run.result, runs[0].result)


@FORMS
@pytest.mark.parametrize("solver", ["auto", "direct", "iterative"])
@pytest.mark.parametrize(
    "options",
    [
        {"keep": True},
        {"outputs": ["residuals"]},
        {"max_iterations": 0},
        {"max_error": 30, "outputs": ["point_covariance"]},
    ],
)
def test_the_estimate_covers_the_run(geomd, models, solver, options):
    fields = {"bundle": scene(models, points=2000), "solver": solver, "max_iterations": 1} | options
    estimate = geomd.bundle_adjust(**fields, estimate=True).summary
    assert geomd.bundle_adjust(**fields).usage["peak_device_bytes"] <= estimate["full_device_bytes"]


def test_a_tight_budget_reaches_the_same_cost(geomd, tight):
    bundle = chain(30, 16_000, 10)
    ample, scant = (daemon.bundle_adjust(bundle=bundle, profile=True) for daemon in (geomd, tight))
    assert "cholesky" in stages(ample) and "cholesky" not in stages(scant)
    assert scant.summary["final_cost"] == pytest.approx(ample.summary["final_cost"], rel=1e-4)
    with refused("resource_exhausted", saying="MiB"):
        tight.bundle_adjust(bundle=bundle, solver="direct")


@pytest.mark.parametrize(
    "options",
    [
        {"keep": True},
        {"outputs": ["residuals"]},
        {"solver": "direct"},
        {"max_error": 30},
        {"outputs": ["point_covariance"]},
    ],
)
def test_the_least_budget_is_enough(geomd, options):
    fields = {"bundle": chain(30, 16_000, 10), "max_iterations": 1} | options
    least = geomd.bundle_adjust(**fields, estimate=True).summary["min_device_bytes"]
    with Daemon("--device-memory", str(least)) as daemon:
        assert daemon.bundle_adjust(**fields).usage["peak_device_bytes"] <= least


def test_a_time_limit_or_a_timeout_ends_a_long_run(geomd):
    endless = {"bundle": chain(1500, 40_000), "solver": "iterative", "loss": "cauchy", "loss_scale": 0.01}
    endless |= {"tolerance": 0, "max_iterations": 10**6}
    summary = geomd.bundle_adjust(**endless, time_limit=0.1).summary
    assert summary["stop_reason"] == "time_limit" and summary["final_cost"] <= summary["initial_cost"]
    with refused("deadline_exceeded"):
        geomd.bundle_adjust(**endless, timeout=0.1)


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_bundles_end_finite_and_no_worse(geomd, seed):
    """Few, repeated and zero numbers: cameras in one place, points on them, lenses without a focal length."""
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.choice([0, 0, 1, -1, 0.5, 3, 1e4], shape)

    cameras, points, count = rng.integers(1, [5, 6, 15])
    bundle = {"points": numbers(points, 3), "observations": numbers(count, 2)}
    bundle |= {"camera_index": rng.integers(cameras, size=count), "point_index": rng.integers(points, size=count)}
    if seed % 2:
        bundle["cameras"] = numbers(cameras, 9)
    else:
        bundle |= {"poses": numbers(cameras, 6), "lenses": np.abs(numbers(2, 16))}
        bundle |= {"lens_models": rng.choice(list(LENSES), 2).tolist(), "lens_index": rng.integers(2, size=cameras)}
        bundle["lenses"] += np.equal(bundle["lens_models"], "EQUIRECTANGULAR")[:, None]
    fields = {"solver": str(rng.choice(["direct", "iterative"])), "loss": str(rng.choice(["none", "huber", "cauchy"]))}
    if seed % 3 == 0:
        marks = {"control": rng.integers(3, size=6), "image": rng.integers(cameras, size=6), "pixel": numbers(6, 2)}
        fields["control"] = {"position": numbers(3, 3), "sigma": 0.1, "marks": marks}
        fields["camera_priors"] = {"image": rng.integers(cameras, size=2), "position": numbers(2, 3), "sigma": 1}
    try:
        answer = geomd.bundle_adjust(bundle=bundle, max_iterations=20, **fields)
    except ApiError as error:  # such a survey rarely fits
        assert error.code == "invalid_argument" and error.field.split(".")[0] in fields.keys() & {
            "control",
            "camera_priors",
        }
        return
    assert answer.summary["final_cost"] <= (1 + 1e-6) * answer.summary["initial_cost"] or "control" in fields
    assert all(np.isfinite(answer[name]).all() for name in bundle if name != "lens_models")


def changed(name, index, value):
    bundle = scene(["RADIAL"])
    bundle[name][index] = value
    return {"bundle": bundle}


@pytest.mark.parametrize(
    ("fields", "field", "saying"),
    [
        ({"bundle": pick_observations(scene(), slice(0))}, "bundle.observations", "no observations"),
        (changed("camera_index", 4, 8), "bundle.camera_index", "[4]"),
        (changed("points", (3, 1), np.nan), "bundle.points", "[3, 1]"),
        (changed("observations", (3, 1), 1e200), None, "too large"),
        (changed("lens_models", 0, "PANINI"), "bundle.lens_models", "PANINI"),
        ({"bundle": scene(["RADIAL"]) | {"lenses": np.ones((1, 4))}}, "bundle.lenses", "5 parameters"),
        ({"fixed_cameras": [8]}, "fixed_cameras", "8 cameras"),
        ({"fixed_cameras": ["image 3.png"]}, "fixed_cameras", "image 3.jpg"),
        ({"fixed_cameras": ["a"], "bundle": scene()}, "fixed_cameras", "image_names"),
        (changed("image_names", 0, "image 1.jpg") | {"fixed_cameras": ["image 1.jpg"]}, "fixed_cameras", "several"),
        ({"fixed_points": [0, 150]}, "fixed_points", "[1]"),
        ({"fixed_lenses": [1]}, "fixed_lenses", "1 lenses"),
        ({"refine": ["lens"]}, "refine", "focal"),
        ({"bundle": scene(["EQUIRECTANGULAR"]) | {"lenses": np.zeros((1, 2))}}, "bundle.lenses", "above 0"),
        ({"weights": [1, 2]}, "weights", "2 entries"),
        ({"weights": [-1]}, "weights", ""),
        ({"loss_scale": 0}, "loss_scale", ""),
    ],
)
def test_refusals(geomd, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.bundle_adjust(**{"bundle": scene(["RADIAL"])} | fields)
