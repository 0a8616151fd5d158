import io

import numpy as np
import pytest
from bench.workloads import blob
from numpy.testing import assert_array_equal
from PIL import Image
from support.client import refused
from support.shapes import cube

RAMP = np.tile(np.linspace(0, 1, 96), (48, 1))
WHITE = [255, 255, 255]
BUNDLE = {
    "cameras": [[0, 0, 0, 0, 0, -9, 500, 0, 0], [0, 0.2, 0, 1, 0, -9, 500, 0, 0]],
    "points": np.random.default_rng(0).normal(size=(50, 3)),
    "observations": [[0, 0]],
    "camera_index": [0],
    "point_index": [0],
}
WEATHER = {
    "time": 1800.0 + 3600 * np.arange(72),
    "direct_normal": np.arange(72.0) % 24,
    "diffuse_horizontal": np.ones(72),
    "latitude": 38,
    "longitude": 24,
    "utc_offset": 0,
}


def draw(daemon, thing, **fields):
    answer = daemon.picture(object=thing, **{"width": 100} | fields)
    return np.asarray(Image.open(io.BytesIO(answer.content))).astype(int)


def lightness(pixels):
    """CIE L*, for all but the darkest colours."""
    return 116 * np.cbrt(((pixels / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]) - 16


def is_drawn(pixels):
    return (pixels != WHITE).any(-1)


@pytest.mark.parametrize("width", [16, 333])
@pytest.mark.parametrize(
    "thing",
    [
        cube(),
        cube() | {"face_number": np.arange(12)},
        {"points": np.random.default_rng(0).random((99, 2))},
        {"points": np.array([[1, 2, 3], [np.nan, 0, 0]])},
        {"vertices": [[0, 0], [1, 0], [1, 1]], "segments": [[0, 1], [1, 2]]},
        {"values": np.ones((1, 1))},
        {"values": np.arange(5000.0)[:, None]},
        {"values": np.full((3, 3, 3), np.nan)},
        {"values": np.array([[-1.7e308, 1.7e308], [np.inf, 0]])},
        {"shape": [2, 2], "gradient é\n": np.ones((2, 2, 2))},
        BUNDLE,
        WEATHER,
    ],
)
def test_every_kind_gives_a_png_of_that_width(geomd, thing, width):
    pixels = draw(geomd, thing, width=width)
    assert pixels.shape[1:] == (width, 3)
    assert is_drawn(pixels).any()


@pytest.mark.parametrize("colormap", ["viridis", "magma", "inferno", "plasma", "gray"])
def test_lightness_rises_evenly(geomd, colormap):
    steps = np.diff(lightness(draw(geomd, {"values": RAMP}, colormap=colormap)[20, 2:98])[15::8])
    assert 0 < steps.max() < 1.5 * steps.min()


def test_a_signed_field_is_centred_on_zero(geomd):
    row = draw(geomd, {"values": RAMP * 4 - 1})[20, 2:98]
    assert abs(lightness(row).argmax() - 24) <= 1
    assert row[0, 2] > row[0, 0] + 40
    assert row[-1, 0] > row[-1, 2] + 40
    assert abs(lightness(row)[0] - lightness(row)[48]) < 4


def test_range_and_outliers(geomd):
    row = draw(geomd, {"values": RAMP}, range=[0.25, 0.5])[20, 2:98]
    assert (row[:23] == row[0]).all()
    assert (row[49:] == row[-1]).all()
    spiked = RAMP.copy()
    spiked[0, 0] = 1e9
    assert abs(draw(geomd, {"values": spiked})[20] - draw(geomd, {"values": RAMP})[20]).max() < 20


def test_the_scale_is_labelled(geomd):
    one, ten, named = (
        draw(geomd, {"shape": [48, 96], name: RAMP * by}, width=400) for name, by in [("a", 1), ("a", 7), ("b", 1)]
    )
    assert_array_equal(one[:200], ten[:200])
    assert (one[-25:] != ten[-25:]).any()
    assert (one[200:-30] != named[200:-30]).any()


@pytest.mark.parametrize("colormap", ["gray", "coolwarm"])
def test_missing_values_are_hatched(geomd, colormap):
    hole = draw(geomd, {"values": np.where(RAMP < 0.5, np.nan, 1)}, colormap=colormap)[10:40, 10:40]
    assert np.ptp(hole, axis=-1).max() == 0
    assert np.ptp(hole, axis=1).min() > 50


def test_north_is_up_but_an_image_starts_at_the_top(geomd):
    rising = RAMP[:1, ::2].T * np.ones(96)
    north_up = draw(geomd, {"values": rising[::-1].copy(), "spacing": [2, -2]})
    assert lightness(north_up)[3, 50] > lightness(north_up)[45, 50]
    assert_array_equal(north_up, draw(geomd, {"values": rising, "spacing": [2, 2]}))
    assert_array_equal(north_up, draw(geomd, {"values": rising[::-1].copy()}))


def test_a_colour_image_keeps_its_colours(geomd):
    image = np.random.default_rng(0).integers(256, size=(30, 96, 3), dtype="u1")
    assert_array_equal(draw(geomd, {"shape": [30, 96], "values": image})[2:32, 2:98], image)


@pytest.mark.parametrize(("view", "cut"), [("top", np.s_[3]), ("front", np.s_[:, 4]), ("right", np.s_[:, :, 5])])
def test_a_volume_is_cut_through_its_middle(geomd, view, cut):
    volume = np.random.default_rng(0).random((6, 8, 10))
    assert_array_equal(
        draw(geomd, {"values": volume}, view=view)[:-49],
        draw(geomd, {"values": volume[cut].copy(), "spacing": 2})[:-49],
    )


def test_a_mesh_is_shaded_and_hides_its_far_side(geomd):
    colors, counts = np.unique(draw(geomd, cube()).reshape(-1, 3), axis=0, return_counts=True)
    assert ((counts > 300) & is_drawn(colors)).sum() == 3
    painted = cube() | {"face_side": np.where(np.arange(12) // 2 == 1, 1.0, -1.0)}
    for view, channel in [("top", 0), ("bottom", 2), ({"azimuth": 10, "elevation": 85}, 0)]:
        assert draw(geomd, painted, view=view)[40, 50].argmax() == channel


def test_the_nearer_point_is_seen(geomd):
    cloud = {"points": [[0, 0, 0], [0, 0, 1], [-1, -1, 0], [1, 1, 0]], "colors": np.eye(4, 3, dtype="u1") * 255}
    for view, channel in [("top", 1), ("bottom", 0)]:
        pixels = draw(geomd, cloud, view=view)
        assert pixels[len(pixels) // 2, 50].argmax() == channel


def test_a_result_shows_its_output(geomd):
    at = {"points": np.random.default_rng(0).random((500, 3)), "intensity": np.arange(500)}
    kept = geomd.cast_rays(scene=cube(), at=at, directions=[1, 0, 0], outputs=["distance", "index"], keep=True)
    assert_array_equal(draw(geomd, kept["handle"]), draw(geomd, kept["handle"], field="distance"))


def test_cameras_are_marked(geomd):
    pixels = draw(geomd, BUNDLE, width=400)
    assert (pixels[..., 0] > pixels[..., 2] + 60).sum() > 20


def test_keeping_and_the_plan(geomd, tight):
    call = {"object": blob(30), "width": 200}
    kept = geomd.picture(**call, keep=True)
    assert kept.usage["peak_device_bytes"] <= geomd.picture(**call, estimate=True).summary["full_device_bytes"]
    assert_array_equal(geomd.get(object=kept["handle"])["values"], draw(tight, blob(30), width=200))


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("field", {"field": "nothing"}),
        ("field", {"object": {"shape": [2, 2]}}),
        ("field", {"object": WEATHER, "field": "nothing"}),
        ("range", {"range": [1, 1]}),
        ("colormap", {"colormap": "jet"}),
        ("width", {"width": 10**6}),
        ("object", {"object": np.zeros((0, 3))}),
    ],
)
def test_refusals(geomd, field, fields):
    with refused(field=field):
        geomd.picture(**{"object": cube()} | fields)


def test_samples_are_drawn_on_their_mesh(geomd):
    samples = geomd.sample(mesh=cube(), spacing=0.3).result
    samples = samples | {"sky_view": samples["normals"][:, 2].copy()}
    solid = draw(geomd, samples, mesh=cube(), range=[-1, 1], colormap="viridis")
    plain = draw(geomd, cube())
    assert_array_equal(is_drawn(solid[: len(plain) - 2]), is_drawn(plain[:-2]))
    colors, counts = np.unique(solid[: len(plain)].reshape(-1, 3), axis=0, return_counts=True)
    assert ((counts > 300) & (np.ptp(colors, axis=1) > 40)).sum() == 3
