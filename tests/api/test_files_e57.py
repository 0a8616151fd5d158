import numpy as np
import pytest
from support.client import refused
from support.e57_files import e57, e57_examples
from support.geometry_files import read
from support.places import public_file


def assert_as_pye57(cloud, path):
    with pytest.importorskip("pye57").E57(str(path)) as file:
        scans = [
            file.read_scan(i, intensity=True, colors=True, ignore_missing_fields=True) for i in range(file.scan_count)
        ]

    def joined(*names):
        return np.concatenate([np.stack([scan[name] for name in names], 1) for scan in scans])

    np.testing.assert_allclose(cloud["points"], joined("cartesianX", "cartesianY", "cartesianZ"), rtol=0, atol=1e-9)
    assert np.bincount(cloud["scan_index"]).tolist() == [len(scan["cartesianX"]) for scan in scans]
    if "colorRed" in scans[0]:
        np.testing.assert_array_equal(cloud["colors"], joined("colorRed", "colorGreen", "colorBlue"))
    if "intensity" in scans[0]:
        np.testing.assert_array_equal(cloud["intensity"], joined("intensity")[:, 0])


@pytest.mark.parametrize("name", ["two_posed_scans", "bunny_int32", "coloured_cube"])
def test_public_files(geomd, name):
    path = public_file(f"points/{name}.e57")
    assert_as_pye57(geomd.get(object=path).result, path)


def test_long_posed_scans_with_gaps(geomd, tmp_path):
    rng = np.random.default_rng(0)
    with pytest.importorskip("pye57").E57(str(tmp_path / "a.e57"), "w") as file:
        for count in (70_000, 300):
            scan = {f"cartesian{axis}": rng.normal(size=count) for axis in "XYZ"}
            scan |= {"intensity": rng.random(count), "cartesianInvalidState": rng.integers(0, 2, count, "i1")}
            file.write_scan_raw(scan, rotation=np.array([0.5, 0.5, -0.5, 0.5]), translation=rng.normal(size=3) * 1e5)
    assert_as_pye57(geomd.get(object=tmp_path / "a.e57").result, tmp_path / "a.e57")


def test_every_kind_of_field(geomd):
    cloud = read(geomd, "a.e57", e57(e57_examples()))
    posed = [[5e5, 1.993, 1.5], [5e5 - 2, 3.991, 1.5], [5e5 - 4, 5.989, 1.5]]
    np.testing.assert_allclose(cloud["points"], [*posed, [0, 2, 0], [12**0.5, 0, 2]], rtol=0, atol=1e-9)
    np.testing.assert_allclose(cloud["normals"], [[0, 1, 0]] * 3 + [[np.nan] * 3] * 2, atol=1e-7)
    np.testing.assert_array_equal(cloud["intensity"], [0, np.nan, 2000, np.nan, np.nan])
    np.testing.assert_array_equal(cloud["big"], [-(2**62), 2**51, 2**52, np.nan, np.nan])
    assert cloud["colors"][:, 0].tolist() == [0, 32768, 65535, 0, 0]
    assert cloud["row_index"].tolist() == [0, 0, 0, 7, 8] and cloud["scan_index"].tolist() == [0, 0, 0, 1, 1]
    assert cloud["units"] == "m"
    placed = e57(e57_examples(), "<coordinateMetadata><![CDATA[EPSG:28992]]></coordinateMetadata>")
    assert read(geomd, "a.e57", placed)["crs"] == "EPSG:28992"


@pytest.mark.parametrize(
    ("saying", "content"),
    [
        ("no E57 file", b"ply\n" * 300),
        ("cut off", e57(e57_examples())[:1500]),
        ("checksum", e57(e57_examples()).replace(b"cartesianY", b"cartesianW")),
        ("no scans", e57([])),
        ("of its XML", e57(e57_examples(), "<open>")),
        ("scan 0: its points have neither", e57([{"intensity": np.ones(3)}])),
        (
            "too short",
            e57(
                [
                    {
                        "xml": '<points fileOffset="48" recordCount="99999999999"><prototype>'
                        + "".join(f'<cartesian{axis} type="Float"/>' for axis in "XYZ")
                        + "</prototype></points>",
                        "a": np.ones(1),
                    }
                ]
            ),
        ),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_bad_files(geomd, saying, content):
    with refused(field="object", saying=saying):
        read(geomd, "a.e57", content)
