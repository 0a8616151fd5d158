import numpy as np
import pytest
from support.client import refused

PERCENTILES = [50, 0, 100, 99.9, 0.1, 33.3, 50]


def statistics(daemon, values, **fields):
    return daemon.statistics(object={"values": np.reshape(values, (1, -1))}, **fields).summary["values"]


def assert_as_numpy(found, values, percentiles, bins):
    known = values[np.isfinite(values)].astype("f8")
    assert (found["count"], found["missing"]) == (len(known), len(values) - len(known))
    assert (found["min"], found["max"]) == (known.min(), known.max())
    expected = [known.mean(), np.sqrt(np.mean(known**2)), known.std()]
    assert [found["mean"], found["rms"], found["std"]] == pytest.approx(expected, rel=1e-10)
    assert found["percentiles"] == pytest.approx(np.percentile(known, percentiles), rel=1e-13)
    counts, edges = np.histogram(known, bins)
    assert found["histogram"] == {"edges": edges.tolist(), "counts": counts.tolist()}


@pytest.mark.parametrize("dtype", ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
def test_every_type_matches_numpy(geomd, dtype):
    values = np.random.default_rng(0).normal(0.2, 1, 70_001)
    if dtype[0] == "f":
        values[::9], values[1], values[2] = np.nan, np.inf, -np.inf
    else:
        values = values > 0 if dtype == "bool" else (values * 2**27).astype("i8")
    values = values.astype(dtype)
    assert_as_numpy(statistics(geomd, values, percentiles=PERCENTILES, bins=17), values, PERCENTILES, 17)


@pytest.mark.parametrize("values", [[3.0], [2.0, 2, 2], [-0.0, 0, 1e-150, -1e150], 5e6 + np.arange(999) * 1e-4])
def test_few_equal_extreme_and_far_off_values(geomd, values):
    assert_as_numpy(statistics(geomd, values), np.array(values), [5, 25, 50, 75, 95], 10)


def test_many_percentiles_and_given_edges(geomd):
    values, percentiles = np.random.default_rng(1).exponential(size=5000).round(2), np.linspace(0, 100, 1001)
    for bins in ([0.1, 0.5, 1, 2], 5000):
        assert_as_numpy(statistics(geomd, values, percentiles=percentiles, bins=bins), values, percentiles, bins)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_shares_count_the_unanswered(geomd, dtype):
    values = np.array([-0.2, -0.1, 0, 0.1, 0.3, 0.4, np.nan, np.nan, np.nan, np.nan], dtype)
    for tolerance, shares in [(0.1, [0.1, 0.3, 0.2, 0.4]), ([0, 0.3], [0.2, 0.3, 0.1, 0.4]), (0, [0.2, 0.1, 0.3, 0.4])]:
        found = statistics(geomd, values, tolerance=tolerance)
        assert [found[name] for name in ("below", "within", "above", "unanswered")] == shares
    assert "within" not in statistics(geomd, values)


def test_no_answers_at_all(geomd):
    found = statistics(geomd, [np.nan] * 3, percentiles=[50], tolerance=1)
    assert (found["count"], found["unanswered"], found["within"]) == (0, 1, 0)
    assert [found["min"], found["mean"], found["std"], *found["percentiles"]] == [None] * 4
    empty = geomd.statistics(object={"points": np.zeros((0, 3)), "distance": np.zeros(0)}, tolerance=1)
    assert (empty.summary["distance"]["count"], empty.summary["distance"]["within"]) == (0, None)


def test_a_field_larger_than_the_device(geomd, tight):
    values = np.random.default_rng(2).normal(size=2_200_000).astype("f4")
    found = statistics(tight, values, percentiles=PERCENTILES)
    assert_as_numpy(found, values, PERCENTILES, 10)
    fields = {"object": {"values": values.reshape(1000, -1)}, "percentiles": PERCENTILES}
    whole = geomd.statistics(**fields)
    assert whole.summary["values"] == found
    assert whole.usage["peak_device_bytes"] <= geomd.statistics(**fields, estimate=True).summary["full_device_bytes"]


def test_normals_are_not_the_default_field(geomd):
    cloud = {"points": np.zeros((2, 3)), "normals": np.eye(2, 3), "distance": [1, 3]}
    assert geomd.statistics(object=cloud).summary["distance"]["mean"] == 2
    assert geomd.statistics(object=cloud, field="normals").summary["normals"]["count"] == 6


def test_bad_requests(geomd):
    cloud = {"points": np.zeros((2, 3)), "a": np.zeros(2), "b": np.zeros(2)}
    with refused(field="field", saying="a or b"):
        geomd.statistics(object=cloud)
    bad = {"percentiles": [101, [50] * 2000], "bins": [0, 2.5, 1e12, [1], [2, 1]], "tolerance": [-1, [2, 1], [1, 2, 3]]}
    for field, values in bad.items():
        for value in values:
            with refused(field=field):
                geomd.statistics(object=cloud, field="a", **{field: value})


def test_the_result_is_the_object_itself(geomd):
    cloud = {"points": np.zeros((3, 3)), "heat": np.arange(3.0)}
    assert geomd.statistics(object=cloud).result == {"kind": "cloud"}
    assert geomd.get(object=geomd.statistics(object=cloud, keep=True)["handle"])["heat"].tolist() == [0, 1, 2]


def test_the_result_is_only_a_kind(geomd):
    assert geomd.statistics(object={"values": [[1, 2]]}).result == {"kind": "grid"}
