"""Cleaning, rigs and edited models, judged by pycolmap."""

import io
import tarfile

import numpy as np
import pytest
from oracles import bundles
from oracles.bundles import NOISE, PER_OBSERVATION, centres, residuals
from scipy.spatial.transform import Rotation
from support.client import Upload, refused
from support.places import GEOM, public_file
from support.programs import output_of

RIG = ["poses", "points", "focal", "distortion", "rig"]


@pytest.fixture(name="pycolmap")
def pycolmap_fixture():
    return pytest.importorskip("pycolmap")


def opened(pycolmap, answer, folder):
    folder.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(answer.content)) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return pycolmap.Reconstruction(folder)


def tracks_of(model):
    return {
        (number, seen.image_id, seen.point2D_idx)
        for number, point in model.points3D.items()
        for seen in point.track.elements
    }


def cost_of(model):
    errors = [
        model.images[image].project_point(model.points3D[point].xyz) - model.images[image].points2D[at].xy
        for point, image, at in tracks_of(model)
    ]
    return np.sum(np.square(errors)) / 2


def with_outliers(bundle, share=0.05):
    rng = np.random.default_rng(0)
    wrong = rng.random(len(bundle["observations"])) < share
    angle, size = rng.uniform(0, 2 * np.pi, len(wrong)), wrong * rng.uniform(10, 100, len(wrong))
    return bundle | {
        "observations": bundle["observations"] + size[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    }, wrong


def pairs_of(bundle, which=slice(None)):
    return set(zip(bundle["point_ids"][bundle["point_index"][which]], bundle["camera_index"][which]))


@pytest.mark.parametrize("options", [{}, {"loss": "cauchy"}, {"solver": "iterative"}, {"keep": True}])
def test_cleaning_removes_the_outliers_and_no_more(geomd, options):
    truth = bundles.flight()
    count = len(truth["points"])
    given, wrong = with_outliers(
        bundles.disturbed(truth) | {"point_ids": 7 * np.arange(count), "tag": np.arange(count)}
    )
    answer = geomd.bundle_adjust(bundle=given, max_error=2, outputs=["residuals", "point_covariance"], **options)
    result = geomd.get(object=answer["handle"]).result if "keep" in options else answer.result
    assert not pairs_of(result) & pairs_of(given, wrong) and len(pairs_of(given, ~wrong) - pairs_of(result)) <= 3
    assert answer.summary["removed"] == {
        "observations": len(wrong) - len(result["observations"]),
        "points": count - len(result["points"]),
    }
    np.testing.assert_allclose(result["residuals"], residuals(result), atol=1e-7)
    np.testing.assert_equal(result["point_ids"], 7 * result["tag"])
    assert len(result["point_covariance"]) == len(result["points"]) and answer.summary["sigma0"] == pytest.approx(
        NOISE, rel=0.1
    )
    assert answer.summary["initial_cost"] == pytest.approx(bundles.cost(residuals(given), options.get("loss", "none")))


def test_cleaning_ends_when_nothing_fails(geomd):
    given = bundles.flight()
    given = bundles.pick_observations(given, np.random.default_rng(0).random(len(given["observations"])) < 0.7)
    first = geomd.bundle_adjust(bundle=given, max_error=0.6, min_angle=25, fixed_points=[0, 1, 2])
    result = first.result
    assert np.linalg.norm(residuals(result), axis=1).max() < 0.6 and first.summary["removed"]["points"] > 0
    rays = result["points"][result["point_index"]] - centres(result)[result["camera_index"]]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    for point in range(3, len(result["points"])):
        own = rays[result["point_index"] == point]
        assert np.min(own @ own.T) <= np.cos(np.radians(25))
    np.testing.assert_equal(result["points"][:3], given["points"][:3])
    with refused("failed_precondition", saying="min_angle"):
        geomd.bundle_adjust(bundle=given, min_angle=170)


def test_a_real_model_is_cleaned_with_its_ids_intact(geomd, pycolmap, tmp_path):
    clean = geomd.get(object=public_file("bundles/colmap/crane_mast")).result
    dirty, wrong = with_outliers(clean)
    before = opened(pycolmap, geomd.get(object=dirty, format="colmap"), tmp_path / "dirty")
    output_of(
        GEOM,
        "bundle-adjust",
        tmp_path / "dirty",
        "--max-error",
        "4",
        "--min-angle",
        "1",
        "-o",
        f"{tmp_path}/clean/",
        GEOMD_SERVER=geomd.url,
    )
    after, result = pycolmap.Reconstruction(tmp_path / "clean"), geomd.get(object=tmp_path / "clean").result
    assert (
        tracks_of(after)
        < tracks_of(before)
        == tracks_of(pycolmap.Reconstruction(public_file("bundles/colmap/crane_mast")))
    )
    assert all(after.images[number].num_points2D() == image.num_points2D() for number, image in before.images.items())
    # An outlier along the epipolar line of a point with two views cannot be seen.
    assert len(pairs_of(result) & pairs_of(dirty, wrong)) < 0.1 * wrong.sum()
    assert len(pairs_of(result) & pairs_of(dirty, ~wrong)) > 0.95 * (~wrong).sum()
    assert np.sqrt(2 * cost_of(after) / len(tracks_of(after))) < geomd.bundle_adjust(bundle=clean).summary["final_rms"]


def synthetic(pycolmap, folder, cameras=3, text=False):
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=2, num_cameras_per_rig=cameras, num_frames_per_rig=5, num_points3D=40
    )
    model = pycolmap.synthesize_dataset(options)
    noise = pycolmap.SyntheticNoiseOptions(
        point2D_stddev=0.5, point3D_stddev=0.01, rig_from_world_translation_stddev=0.01
    )
    pycolmap.synthesize_noise(noise, model)
    folder.mkdir()
    (model.write_text if text else model.write)(folder)
    return model


@pytest.mark.parametrize("edit", ["dropped", "reordered", "dropped and moved", "without point ids"])
def test_keypoints_stay_when_observations_are_edited(geomd, pycolmap, tmp_path, edit):
    before = synthetic(pycolmap, tmp_path / "in", 1)
    bundle = geomd.get(object=tmp_path / "in").result
    order = np.random.default_rng(0).permutation(len(bundle["observations"]))[edit != "reordered" :]
    bundle |= {name: bundle[name][order] for name in PER_OBSERVATION}
    bundle["observations"] = bundle["observations"] + 0.25 * ("moved" in edit)
    if edit == "without point ids":
        del bundle["point_ids"]
    answer = geomd.get(object=bundle, format="colmap")
    after = opened(pycolmap, answer, tmp_path / "out")
    assert all(after.images[number].num_points2D() == image.num_points2D() for number, image in before.images.items())
    kept, given = ({track[edit == "without point ids" :] for track in tracks_of(model)} for model in (after, before))
    assert kept <= given and len(kept) == len(order) and answer.summary["warnings"] == []


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("refines_rig", [False, True])
def test_rigs_reach_pycolmaps_cost(geomd, pycolmap, tmp_path, solver, refines_rig):
    model = synthetic(pycolmap, tmp_path / "in", text=refines_rig)
    file_format = "colmap_text" if solver == "direct" else "colmap"
    answer = geomd.bundle_adjust(
        bundle=tmp_path / "in", refine=RIG[: 4 + refines_rig], solver=solver, tolerance=1e-9, format=file_format
    )
    assert (
        answer.summary["initial_cost"] == pytest.approx(cost_of(model), rel=1e-9) and answer.summary["warnings"] == []
    )
    after = opened(pycolmap, answer, tmp_path / "out")
    assert cost_of(after) == pytest.approx(answer.summary["final_cost"], rel=1e-8)
    for number, rig in model.rigs.items():
        for sensor, pose in rig.non_ref_sensors.items():
            assert (
                np.allclose(after.rigs[number].sensor_from_rig(sensor).matrix(), pose.matrix(), atol=1e-12)
                != refines_rig
            )
    assert {number: set(frame.data_ids) for number, frame in after.frames.items()} == {
        number: set(frame.data_ids) for number, frame in model.frames.items()
    }
    pycolmap.bundle_adjustment(
        model, pycolmap.BundleAdjustmentOptions(refine_sensor_from_rig=refines_rig, print_summary=False)
    )
    assert 0.995 * cost_of(model) < answer.summary["final_cost"] < 1.0001 * cost_of(model)


def test_a_rig_follows_a_survey_and_a_transform(geomd, pycolmap, tmp_path):
    synthetic(pycolmap, tmp_path / "in")
    given = geomd.get(object=tmp_path / "in").result
    positions = 20 * Rotation.from_rotvec([1, 2, 3]).apply(centres(given)) + [5e5, 5e6, 0]
    priors = {"image": np.arange(len(positions)), "position": positions, "sigma": 1}
    placed = geomd.bundle_adjust(bundle=given, camera_priors=priors, keep=True)
    answer = geomd.transform(object=placed["handle"], transform=np.diag([0.5, 0.5, 0.5, 1]), format="colmap")
    after = opened(pycolmap, answer, tmp_path / "out")
    assert after.num_rigs() == 2 and cost_of(after) == pytest.approx(
        placed.summary["final_rms"] ** 2 * len(given["observations"]) / 2, rel=1e-5
    )


def test_a_fixed_image_holds_its_frame(geomd, pycolmap, tmp_path):
    synthetic(pycolmap, tmp_path / "in")
    given = geomd.get(object=tmp_path / "in").result
    answer = geomd.bundle_adjust(bundle=given, fixed_cameras=[1])
    assert np.flatnonzero(np.all(answer["poses"] == given["poses"], axis=1)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("refines_rig", [False, True])
def test_a_rigs_95_percent_ellipsoids_hold_the_truth(geomd, pycolmap, tmp_path, refines_rig):
    synthetic(pycolmap, tmp_path / "in")
    truth, rng, inside = geomd.get(object=tmp_path / "in").result, np.random.default_rng(0), []
    exact = truth["observations"] + residuals(truth)
    for _ in range(40):
        fields = {"refine": RIG[:2] + ["rig"] * refines_rig, "outputs": ["pose_covariance", "point_covariance"]}
        answer = geomd.bundle_adjust(bundle=truth | {"observations": rng.normal(exact, NOISE)}, **fields)
        errors = answer["points"] - truth["points"]
        inside += [np.einsum("ni,nij,nj->n", errors, np.linalg.inv(answer["point_covariance"]), errors) < 7.815]
    assert np.mean(inside) == pytest.approx(0.95, abs=0.025)


def test_images_that_leave_their_rig_keep_their_poses(geomd, pycolmap, tmp_path):
    synthetic(pycolmap, tmp_path / "in")
    given = geomd.get(object=tmp_path / "in").result
    given["poses"] = given["poses"] + np.eye(len(given["poses"]), 6) / 100
    answer = geomd.get(object=given, format="colmap")
    assert "no longer fit" in answer.summary["warnings"][0]
    assert cost_of(opened(pycolmap, answer, tmp_path / "out")) == pytest.approx(bundles.cost(residuals(given)))


def test_an_nvm_with_pixels_from_the_corner(geomd):
    """As COLMAP writes it."""
    truth = bundles.true_scene(["SIMPLE_PINHOLE"])
    truth["lenses"][0, 1:3] = 1000, 750.5
    truth["observations"] = truth["observations"] + residuals(truth)
    unmarked = truth | {"lenses": truth["lenses"] * (np.arange(16) == 0)}
    read = geomd.get(object=Upload("a.nvm", geomd.get(object=unmarked, format="nvm").content)).result
    assert np.all(read["lenses"] == [900, 1000, 750.5, 0])
    assert geomd.bundle_adjust(bundle=read, max_iterations=0).summary["initial_rms"] < 1e-9
