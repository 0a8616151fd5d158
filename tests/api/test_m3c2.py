import numpy as np
import pytest
from oracles import change
from support.client import refused
from support.places import public_file

SCALES = {"normal_radius": 1.5, "radius": 0.6, "depth": 2}


def slope(seed, lift=0, count=4000):
    """Where x > 10, it is `lift` higher."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 20, (2, count))
    return np.c_[x, y, np.sin(x / 2) + 0.5 * y + rng.normal(0, 0.03, count) + lift * (x > 10)] + [5e5, 4e6, 300]


def test_matches_brute_force(geomd):
    before, after = slope(0), slope(1, 0.3)
    after = np.r_[after[after[:, 1] < 4e6 + 17], [[0, 0, 0], [np.nan] * 3]]
    cores = np.r_[before[:300], before[:3] + 50]
    answer = geomd.m3c2(before=before, after=after, at=cores, registration_error=0.02, **SCALES)
    distance, uncertainty, normals = change.m3c2(before, after, cores, registration_error=0.02, **SCALES)
    assert np.isnan(distance).sum() > 10 and 50 < (abs(distance) > uncertainty).sum() < 200
    np.testing.assert_allclose(answer["normals"], normals, atol=1e-5)
    np.testing.assert_allclose(answer["distance"], distance, atol=1e-5)
    np.testing.assert_allclose(answer["uncertainty"], uncertainty, atol=1e-5)
    np.testing.assert_array_equal(answer["significant"], abs(distance) > uncertainty)


def test_each_copy_in_a_heap_counts(geomd):
    before, after = slope(0), slope(1, 0.3)
    before = np.repeat(before, np.r_[50_000, 300, 9, np.full(997, 2), np.ones(3000, int)], axis=0)
    after = np.r_[after, np.repeat(before[[0, 50_000]] + [0, 0, 0.2], [50_000, 50], axis=0)]
    answer = geomd.m3c2(before=before, after=after, **SCALES)
    some = np.r_[0, 50_000, 50_300 : len(before) : 150]
    distance, uncertainty, _ = change.m3c2(before, after, before[some], **SCALES)
    np.testing.assert_allclose(answer["distance"][some], distance, atol=1e-5)
    np.testing.assert_allclose(answer["uncertainty"][some], uncertainty, atol=1e-5)


@pytest.mark.parametrize("with_ground", [True, False])
def test_walls_face_outward(geomd, with_ground):
    def tower(seed, radius):
        rng = np.random.default_rng(seed)
        angle, z = rng.uniform(0, [[2 * np.pi], [8]], (2, 4000))
        ground = np.c_[rng.uniform(-12, 12, (4000 * with_ground, 2)), np.zeros(4000 * with_ground)]
        ground[:, 2] = 8 * (np.hypot(*ground.T[:2]) < radius)
        points = np.r_[np.c_[radius * np.cos(angle), radius * np.sin(angle), z], ground]
        return points + rng.normal(0, 0.03, points.shape)

    before = tower(0, 6)
    cores = before[:4000][abs(before[:4000, 2] - 4) < 2.5]
    found = geomd.m3c2(before=before, after=tower(1, 6.3), at=cores, **SCALES | {"radius": 1})["distance"]
    np.testing.assert_allclose(found, 0.3, atol=0.05)


def test_sites_bring_their_own_normals(geomd):
    before, after = slope(0), slope(1, 0.3)
    normals = np.tile([0, 0.6, -0.8], (100, 1))
    at = {"points": before[:100], "normals": 2 * normals}
    found = geomd.m3c2(before=before, after=after, at=at, radius=0.6, depth=2)["distance"]
    np.testing.assert_allclose(found, change.m3c2(before, after, before[:100], normals=normals, **SCALES)[0], atol=1e-5)


def test_the_sites_are_before_or_a_thinned_copy_or_a_raster(geomd):
    before, after = {"points": slope(0), "time": np.arange(4000.0), "crs": "EPSG:26918"}, slope(1, 0.3)
    everywhere = geomd.m3c2(before=before, after=after, **SCALES)["distance"]
    thinned = geomd.m3c2(before=before, after=after, at={"spacing": 2}, **SCALES)
    np.testing.assert_array_equal(thinned["time"], geomd.thin(cloud=before, spacing=2)["time"])
    np.testing.assert_array_equal(thinned["distance"], everywhere[thinned["time"].astype(int)])
    assert thinned["crs"] == "EPSG:26918"
    ground = geomd.rasterize(cloud=before, spacing=1, reduce="mean").result
    significant = geomd.m3c2(before=before, after=after, at=ground, **SCALES)["significant"]
    assert significant[:, 11:].mean() > 0.95 and significant[:, :9].mean() < 0.1


def test_two_real_surveys_in_feet_agree_with_py4dgeo(geomd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # it writes a log
    pytest.importorskip("py4dgeo")
    files = [public_file(f"points/autzen_bmx_{name}.las") for name in ("1_4", "2023")]
    before, after = (geomd.get(object=file)["points"] * [1, 1, 1200 / 3937] for file in files)
    scales = {"normal_radius": 3, "radius": 2, "depth": 5, "registration_error": 0.02}
    answer = geomd.m3c2(before=files[0], after=files[1], **scales)
    distance, uncertainty = change.by_py4dgeo(before, after, before, **scales)
    assert np.isfinite(distance).mean() > 0.9
    np.testing.assert_allclose(answer["distance"], distance, atol=1e-4)
    known = np.isfinite(answer["uncertainty"])
    assert known.mean() > 0.9
    np.testing.assert_allclose(answer["uncertainty"][known], uncertainty[known], atol=1e-4)


def test_bad_requests(geomd):
    with refused(field="normal_radius", saying="required"):
        geomd.m3c2(before=slope(0), after=slope(1), radius=1, depth=1)
    with refused(field="after", saying="no finite points"):
        geomd.m3c2(before=slope(0), after=np.zeros((0, 3)), **SCALES)
    with refused(field="before", saying="add z"):
        geomd.m3c2(before=slope(0)[:, :2], after=slope(1), **SCALES)
