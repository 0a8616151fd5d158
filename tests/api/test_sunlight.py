"""Sun hours against geometry, and sun positions and irradiation against pvlib."""

import calendar

import numpy as np
import pytest
from oracles import horizons
from support.client import Upload, refused
from support.daemon import Daemon
from support.places import facts, public_file
from support.scenes import ORIGIN, as_mesh, either_kind, facing, observers, plain, raster, town, weather
from support.shapes import cube

EQUINOX = {"start": "2025-03-20", "end": "2025-03-21", "utc_offset": 0, "latitude": 0, "longitude": 0}
ENERGIES = ["irradiation", "direct", "diffuse", "reflected"]


def pvlib_sun(times, latitude, longitude):
    pvlib, pandas = pytest.importorskip("pvlib"), pytest.importorskip("pandas")
    return pvlib.solarposition.spa_python(pandas.to_datetime(times, unit="s", utc=True), latitude, longitude)


@either_kind
@pytest.mark.parametrize("utc_offset", [-11, 0, 5.75])
def test_twelve_hours_on_the_equator(geomd, shape, utc_offset):
    answer = geomd.sunlight(scene=shape(plain()), at=ORIGIN, **EQUINOX | {"utc_offset": utc_offset})
    assert answer["sun_hours"] == pytest.approx([12], abs=0.2)


def test_the_machines_time_zone_does_not_matter():
    morning = EQUINOX | {"scene": plain(), "at": ORIGIN, "end": "2025-03-20T09:00"}
    with Daemon(env={"TZ": "JST-9"}) as abroad:
        assert abroad.sunlight(**morning)["sun_hours"] == pytest.approx([2.87], abs=0.1)


@either_kind
@pytest.mark.parametrize(("latitude", "month"), [(45, 12), (-45, 6)])
def test_a_wall_shades_its_poleward_side_in_winter(geomd, shape, latitude, month):
    wall = shape(raster(lambda x, y: 10 * (y == 0), (-200, 200), (-4, 4)))
    fields = {"scene": wall, "at": np.sign(latitude) * np.array([[0, 2.0, 0], [0, -2, 0]]), "latitude": latitude}
    fields |= {"longitude": 0, "start": f"2025-{month:02}-21T00:00Z", "end": f"2025-{month:02}-22T00:00Z"}
    assert geomd.sunlight(**fields)["sun_hours"] == pytest.approx([0, 8.57], abs=0.15)
    assert geomd.sunlight(**fields, north=180)["sun_hours"] == pytest.approx([8.57, 0], abs=0.15)


@either_kind
def test_polar_night_and_day(geomd, shape):
    june = {"scene": shape(plain()), "at": ORIGIN, "start": "2025-06-10T00Z", "end": "2025-06-20T00Z", "longitude": 0}
    assert geomd.sunlight(**june, latitude=-90)["sun_hours"] == [0]
    assert geomd.sunlight(**june, latitude=80, step=7)["sun_hours"] == pytest.approx([240], rel=1e-5)


@either_kind
def test_sun_positions_match_pvlib(geomd, shape):
    """Planes that miss the sun by 0.02° on either side tell where it is."""
    rng, checked = np.random.default_rng(0), 0
    for time, latitude, longitude in rng.uniform([-6e8, -89, -180], [2.5e9, 89, 180], (60, 3)).round():
        sun = pvlib_sun([time], latitude, longitude).iloc[0]
        if sun.elevation < 1:
            continue
        towards = facing(sun.zenith, sun.azimuth)
        above, beside = facing(sun.zenith - 90, sun.azimuth), facing(90, sun.azimuth + 90)
        edges = np.array([np.cos(a) * above + np.sin(a) * beside for a in np.arange(8) * np.pi / 4])
        at = observers(np.vstack([edges + side * np.radians(0.02) * towards for side in (1, -1)]))
        start, end = (f"{np.datetime64(int(time) + offset, 's')}Z" for offset in (-300, 300))
        when = {"start": start, "end": end, "latitude": latitude, "longitude": longitude}
        hours = geomd.sunlight(scene=shape(plain()), at=at, orientation="surface", **when)["sun_hours"]
        np.testing.assert_allclose(hours, np.repeat([1 / 6, 0], 8), atol=1e-6)
        checked += 1
    assert checked > 20


@pytest.mark.parametrize("source", ["made up", "Athens"])
def test_open_planes_match_pvlibs_perez(geomd, source):
    pvlib = pytest.importorskip("pvlib")
    year = weather() if source == "made up" else geomd.get(object=public_file("weather/athens_2023.epw.gz")).result
    planes = np.array([[0, 0], [30, 180], [45, 100], [60, 0], [90, 0], [90, 90], [90, 180], [120, 250]])
    sun = pvlib_sun((year["time"][:, None] + np.arange(-1500, 1800, 600)).ravel(), year["latitude"], year["longitude"])
    direct, diffuse = (
        np.repeat(year["direct_normal"], 6) * (sun.elevation > 0),
        np.repeat(year["diffuse_horizontal"], 6),
    )
    light = {"dni": direct, "dhi": diffuse, "ghi": diffuse + direct * np.cos(np.radians(sun.zenith)), "albedo": 0.2}
    light |= {"dni_extra": pvlib.irradiance.get_extra_radiation(sun.index), "model": "perez"}
    parts = ["poa_global", "poa_direct", "poa_sky_diffuse", "poa_ground_diffuse"]
    expected = [
        pvlib.irradiance.get_total_irradiance(*plane, sun.zenith, sun.azimuth, **light)[parts].sum() / 6000
        for plane in planes
    ]
    for scene in [plain(), as_mesh(plain())]:
        at = observers(facing(*planes.T))
        answer = geomd.sunlight(scene=scene, at=at, orientation="surface", weather=year, outputs=ENERGIES)
        found, expected = np.transpose([answer[name] for name in ENERGIES]), np.array(expected)
        np.testing.assert_allclose(found[:, 0], expected[:, 0], rtol=0.01)
        assert (np.abs(found - expected) <= 0.01 * expected[:, :1]).all()


@either_kind
def test_an_open_plain_gets_the_files_global_sum(geomd, shape):
    name = "weather/athens_2023.epw.gz"
    scene = geomd.store(shape(plain()))
    answer = geomd.sunlight(scene=scene, at=ORIGIN, weather=public_file(name), outputs="irradiation")
    assert answer["irradiation"] == pytest.approx([facts(name)["ghi_kwh_m2"]], rel=0.03)


@pytest.mark.parametrize(("days", "tolerance"), [(1, 1e-4), (20, 0.01)])
def test_shadows_match_a_ray_for_every_step(geomd, days, tolerance):
    scene = town(spacing=[1.0, -1.0])
    cells = np.arange(17, 60 * 70, 41)
    times = calendar.timegm((2025, 4, 1, 0, 0, 0)) + np.arange(600, days * 86400, 1200)
    sun, sites = pvlib_sun(times, 52, 5).query("zenith < 90"), horizons.cell_sites(scene, cells)
    expected = sum(np.isnan(horizons.first_hit(scene, sites, ray)) for ray in facing(sun.zenith, sun.azimuth)) / 3
    period = {"start": "2025-04-01T00:00Z", "end": f"2025-04-{1 + days:02}T00:00Z", "step": 20}
    hours = geomd.sunlight(scene=scene, **period, latitude=52, longitude=5)["sun_hours"].ravel()[cells]
    assert np.percentile(np.abs(hours - expected), 90) <= tolerance * expected.mean()


def test_a_mesh_and_a_raster_get_the_same_year(geomd):
    scene = town(30, 30)
    fields = {"at": horizons.cell_sites(scene)[::13].copy(), "lift": 0.5, "weather": weather(), "albedo": 0.3}
    fields["outputs"] = ["sun_hours", *ENERGIES]
    on_raster, on_mesh = geomd.sunlight(scene=scene, **fields), geomd.sunlight(scene=as_mesh(scene), **fields)
    for name in ["sun_hours", "direct", "diffuse"]:
        assert np.abs(on_raster[name] - on_mesh[name]).mean() < 0.015 * on_mesh[name].mean()
    for answer in [on_raster, on_mesh]:
        np.testing.assert_allclose(answer["irradiation"], sum(answer[name] for name in ENERGIES[1:]), rtol=1e-5)
    assert (np.abs(on_raster["reflected"] - on_mesh["reflected"]) < 0.05 * on_mesh["irradiation"] + 10).all()


def test_a_closed_canopy_passes_its_share(geomd):
    fields = {"scene": plain(), "at": ORIGIN, "weather": weather(), "outputs": "sun_hours,direct,diffuse"}
    forest = raster(lambda x, y: 20, (-10, 10), (-10, 10))
    bare, shaded = geomd.sunlight(**fields), geomd.sunlight(**fields, canopy=forest, trunk_share=0, transmissivity=0.2)
    for name in ["sun_hours", "direct", "diffuse"]:
        assert shaded[name] == pytest.approx(0.2 * bare[name], rel=1e-3)


def energy(geomd, year, **period):
    return geomd.sunlight(scene=plain(), at=ORIGIN, weather=year, outputs="irradiation", **period)["irradiation"][0]


def test_weather_is_matched_by_month_day_and_hour(geomd):
    hours = np.arange(8760)
    lone = weather() | {"direct_normal": np.zeros(8760), "diffuse_horizontal": 500.0 * (hours == (31 + 27) * 24 + 10)}
    for start, end, expected in [
        ("1999-02-28T10:00", "1999-02-28T11:00", 0.5),
        ("2031-02-28T09:30Z", "2031-02-28T20:00+0800", 0.25),
        ("2024-02-29 10:00:00.000", "20240229T1015", 0.125),
        ("2023-02-28T11:00", "2023-02-28T24:00", 0),
    ]:
        assert energy(geomd, lone, start=start, end=end) == pytest.approx(expected, rel=1e-4)
    leap_year_without_leap_day = lone["time"] + 86400 * (365 + (hours >= 59 * 24))
    assert energy(geomd, lone | {"time": leap_year_without_leap_day}) == pytest.approx(0.5, rel=1e-4)


def test_periods_add_up_whatever_the_step(geomd):
    year = weather()
    halves = energy(geomd, year, end="2023-07-01") + energy(geomd, year, start="2023-07-01")
    assert halves == pytest.approx(energy(geomd, year), rel=1e-3)
    for step in [1, 7, 1440]:
        assert energy(geomd, year, step=step) == pytest.approx(energy(geomd, year), rel=1e-3)


def test_a_far_station_is_reported(geomd):
    answer = geomd.sunlight(scene=plain(), at=ORIGIN, weather=weather(), latitude=10, outputs="direct")
    (far,) = answer.summary["warnings"]
    assert "far from" in far


def test_short_gaps_in_the_weather_are_filled_and_long_ones_refused(geomd):
    hours = np.arange(8760)
    steady = weather() | {"direct_normal": np.zeros(8760), "diffuse_horizontal": 10.0 * (hours % 24) + hours / 24}
    june = {"start": "2023-06-10", "end": "2023-07-10"}

    def lacking(first, count):
        return steady | {"direct_normal": np.where((hours >= first) & (hours < first + count), np.nan, 0)}

    for count in (2, 5, 14 * 24):
        assert energy(geomd, lacking(4018, count), **june) == pytest.approx(energy(geomd, steady, **june), rel=1e-5)
    for first in (4018, 8760 - 20 * 24):
        with refused(field="weather"):
            energy(geomd, lacking(first, 20 * 24))


def test_weather_of_a_few_days_has_its_own_period(geomd):
    year = weather()
    days = year | {name: year[name][24:72] for name in ("time", "direct_normal", "diffuse_horizontal")}
    assert energy(geomd, days) == pytest.approx(energy(geomd, year, start="2023-01-02", end="2023-01-04"), rel=1e-5)


def test_the_crs_gives_the_place_and_north(geomd):
    """Here, 300 km east of the central meridian of UTM zone 33, true north is 6.5° anticlockwise of +y."""
    scene = town(20, 20, origin=[800_000, 7_500_000])
    day = {"start": "2025-08-01T00:00Z", "end": "2025-08-01T10:00Z", "step": 2}
    by_crs = geomd.sunlight(scene=scene | {"crs": "EPSG:32633"}, **day)["sun_hours"]
    by_hand = geomd.sunlight(scene=scene, **day, latitude=67.466, longitude=22.027, north=-6.495)["sun_hours"]
    assert np.abs(by_crs - by_hand).mean() < 0.005


def test_the_same_sunlight_in_strips(geomd, tight):
    fields = {"scene": town(1500, 900), "at": np.random.default_rng(0).uniform(0, 899, (200, 2)), "weather": weather()}
    fields |= {"start": "2023-05-01", "end": "2023-05-02", "step": 60, "outputs": "irradiation"}
    whole = geomd.sunlight(**fields)
    assert whole.usage["peak_device_bytes"] <= geomd.sunlight(**fields, estimate=True).summary["full_device_bytes"]
    np.testing.assert_allclose(tight.sunlight(**fields)["irradiation"], whole["irradiation"], rtol=1e-5)


@pytest.mark.parametrize(
    ("fields", "field", "saying"),
    [
        ({"latitude": 91}, "latitude", "-90 to 90"),
        ({"latitude": None}, "latitude", "required"),
        ({"end": "2025-03-19"}, "end", "before"),
        ({"end": "2025-03-20"}, "end", "the same"),
        ({"end": None}, "end", "required"),
        ({"utc_offset": None}, "start", "utc_offset"),
        ({"start": "2025-02-30"}, "start", "ISO 8601"),
        ({"start": "20/03/2025"}, "start", "ISO 8601"),
        ({"start": "2025-03-20T25:00"}, "start", "ISO 8601"),
        ({"step": 0}, "step", "above 0"),
        ({"time": "2025-03-20T12:00"}, "time", "in place of a period"),
        ({"outputs": "lit"}, "time", "required"),
        ({"terrain": plain()}, "terrain", "mesh"),
        ({"canopy_base": plain()}, "canopy_base", "canopy"),
        ({"weather": weather(), "latitude": None, "longitude": 23}, "weather", "595 km"),
        ({"outputs": "irradiation"}, "weather", "required"),
        ({"weather": weather() | {"time": 1e9 * weather()["time"]}}, "weather.time", "seconds"),
        ({"weather": weather() | {"direct_normal": np.full(8760, 9999.0)}}, "weather.direct_normal", "W/m²"),
        (
            {"weather": weather() | {"direct_normal": np.full(8760, np.nan)}, "outputs": "direct"},
            "weather",
            "no reading",
        ),
    ],
)
def test_refusals(geomd, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.sunlight(scene=plain(), **EQUINOX | fields)


def test_planes_by_tilt_and_azimuth_and_the_slope_of_cells(geomd):
    """A gable roof of 30° on walls of 6, whose ridge runs east between two rows."""
    scene = raster(
        lambda x, y: np.where((abs(x) < 6) & (abs(y) < 5), 9 - abs(y) * np.tan(np.pi / 6), 0), (-9, 9), (-8.5, 8.5)
    )
    fields = {"weather": geomd.store(weather()), "outputs": "direct"}
    panels = {"points": np.tile([0.0, 0, 5], (3, 1)), "tilt": [30, 30, 0], "azimuth": np.array([180, 0, np.nan])}
    south, north, level = geomd.sunlight(scene=plain(), at=panels, **fields)["direct"]
    assert geomd.sunlight(scene=plain(), at=observers(facing([30], 180)), **fields)["direct"] == pytest.approx([south])
    assert geomd.sunlight(scene=as_mesh(plain()), at=panels, north=70, **fields)["direct"][0] == pytest.approx(
        south, rel=1e-3
    )
    roof = geomd.sunlight(scene=scene, **fields)["direct"][4:14, 4:15]
    np.testing.assert_allclose(roof, np.repeat([south, north], 55).reshape(10, 11), rtol=0.005)
    assert geomd.sunlight(scene=scene, lift=0.5, **fields)["direct"][8, 9] == pytest.approx(level, rel=1e-3)


@pytest.mark.parametrize(("pitch", "turn"), [(15, 45), (35, 10), (45, 45), (60, 20)])
def test_every_cell_of_a_turned_gable_faces_as_its_side(geomd, pitch, turn):
    x, y = np.meshgrid(np.arange(-9, 9, 0.5) + 0.13, np.arange(-9, 9, 0.5) + 0.21)
    turned = (x + 1j * y) * np.exp(-1j * np.radians(turn))
    sides = np.where((abs(turned.real) < 6) & (abs(turned.imag) < 4), 1 + (turned.imag < 0), 0)
    scene = {"values": np.where(sides, 14 - abs(turned.imag) * np.tan(np.radians(pitch)), 0), "spacing": 0.5}
    azimuths = [360 - turn, 180 - turn]
    fields = {"weather": geomd.store(weather()), "outputs": ["direct", "diffuse"]}
    roof = geomd.sunlight(scene=scene, **fields)
    planes = geomd.sunlight(scene=plain(), at=observers(facing(pitch, azimuths)), **fields)
    for name in fields["outputs"]:
        np.testing.assert_allclose(roof[name][sides > 0], planes[name][sides[sides > 0] - 1], rtol=0.002)
    table = geomd.summarize(object=scene | {"side": sides.astype("i4")}, zones="side", scene=scene)
    np.testing.assert_allclose([table["tilt"][1:], table["azimuth"][1:]], [[pitch, pitch], azimuths], atol=0.01)


def test_windows_as_people_list_them(geomd):
    def hours(header, row):
        at = Upload("windows.csv", f"x,y,z,{header}\n0,0,5,{row}\n".encode())
        return geomd.sunlight(scene=plain(), at=at, **EQUINOX)

    for header, row in [
        ("Tilt,AZIMUTH", "90,67.5"),
        ("Tilt (deg),Azimuth [°]", "90°,67.5°"),
        ("surface_tilt,surface_azimuth", "90,ENE"),
    ]:
        assert hours(header, row)["sun_hours"] == pytest.approx([6], abs=0.2)
    assert "only one of `tilt` and `azimuth`" in hours("azimuth", "90").summary["warnings"][0]
    for row, saying in [("90,street", '"street" in `azimuth`'), ("270,90", "270 in `tilt`")]:
        with refused(field="at", saying=saying):
            hours("tilt,azimuth", row)


@pytest.mark.parametrize("wrong", [slice(0), slice(None), slice(0, None, 3)], ids=["none", "all", "some"])
@pytest.mark.parametrize("welded", [True, False])
def test_samples_of_a_closed_mesh_face_outward(geomd, wrong, welded):
    box = cube()
    faces = box["faces"].copy()
    faces[wrong] = faces[wrong, ::-1]
    mesh = (
        box | {"faces": faces}
        if welded
        else {"vertices": box["vertices"][faces.ravel()], "faces": np.arange(36).reshape(-1, 3)}
    )
    answer = geomd.sky_view(scene=mesh, at={"spacing": 0.3})
    assert (np.einsum("ij,ij->i", answer["normals"], answer["points"] - box["vertices"].mean(0)) > 0).all()
    np.testing.assert_allclose(answer["sky_view"], (1 + answer["normals"][:, 2]) / 2, atol=0.005)


@either_kind
def test_the_vertical_sky_component(geomd, shape):
    street = shape(
        raster(lambda x, y: (5 + 10 * np.tan(np.radians(25))) * (y == -10), (-300, 300), (-11, 1), (20.0, 1.0))
    )
    view = geomd.sky_view(scene=street, at=observers(facing([90, 90, 0], [0, 180, 0])), weighting="overcast")[
        "sky_view"
    ]
    assert view[:2] == pytest.approx([0.396, 0.273], abs=0.003)


@either_kind
def test_an_instant_and_a_least_elevation(geomd, shape):
    wall = shape(raster(lambda x, y: 10 * (x == 0), (-12, 12), (-4, 4)))
    at, place = np.array([[-3, 0, 0.0], [3, 0, 0]]), {"latitude": 0, "longitude": 0}
    assert geomd.sunlight(scene=wall, at=at, time="2025-03-20T09:00Z", **place)["lit"].tolist() == [0, 1]
    assert geomd.sunlight(scene=wall, at=at, time="2025-03-20T23:00Z", **place)["lit"].tolist() == [0, 0]
    high = geomd.sunlight(scene=shape(plain()), at=ORIGIN, **EQUINOX, min_elevation=30, step=2)["sun_hours"]
    assert high == pytest.approx([8], abs=0.05)


@either_kind
@pytest.mark.parametrize(("every", "count"), [("month", 12), ("day", 365), ("hour", 8760)])
def test_periods_add_up_to_the_year(geomd, shape, every, count):
    scene, names = town(24, 24), ["sun_hours", *ENERGIES]
    at = {
        "points": horizons.cell_sites(scene)[::190] + [0, 0, 1],
        "normals": facing([0, 30, 90, 100], [0, 150, 270, 0]),
    }
    fields = {"scene": shape(scene), "at": at, "weather": geomd.store(weather()), "outputs": names}
    whole, cut = geomd.sunlight(**fields), geomd.sunlight(**fields, every=every)
    assert (len(cut.summary["periods"]), cut.summary["periods"][0]) == (count, "2023-01-01T00:00:00+01:00")
    for name in names:
        assert cut[name].shape == (4, count)
        np.testing.assert_allclose(cut[name].sum(1, "f8"), whole[name], rtol=1e-3, atol=0.02)
    start, end = cut.summary["periods"][count // 2 :][:2]
    part = geomd.sunlight(**fields, start=start, end=end)
    np.testing.assert_allclose(cut["irradiation"][:, count // 2], part["irradiation"], rtol=0.08)


@either_kind
def test_a_panels_hours_match_pvlib(geomd, shape):
    pvlib, year = pytest.importorskip("pvlib"), weather()
    sun = pvlib_sun((year["time"][:, None] + np.arange(-1500, 1800, 600)).ravel(), 48, 15)
    direct, diffuse = (
        np.repeat(year["direct_normal"], 6) * (sun.elevation > 0),
        np.repeat(year["diffuse_horizontal"], 6),
    )
    light = {"dni": direct, "dhi": diffuse, "ghi": diffuse + direct * np.cos(np.radians(sun.zenith)), "albedo": 0.2}
    light |= {"dni_extra": pvlib.irradiance.get_extra_radiation(sun.index), "model": "perez"}
    power = pvlib.irradiance.get_total_irradiance(35, 200, sun.zenith, sun.azimuth, **light)["poa_global"]
    at = observers(facing([35], 200))
    found = geomd.sunlight(scene=shape(plain()), at=at, weather=year, every="hour", outputs="irradiation")[
        "irradiation"
    ]
    sure = (sun.elevation.to_numpy() > 0.02).reshape(-1, 6).all(1)  # pvlib leaves out the diffuse light of twilight
    expected = power.fillna(0).to_numpy().reshape(-1, 6).mean(1)
    np.testing.assert_allclose(1000 * found[0, sure], expected[sure], rtol=0.02, atol=8)


def test_every_hour_of_a_large_raster_is_refused_with_its_size(geomd):
    fields = {"scene": {"values": np.zeros((3000, 3000), "u1")}, "weather": weather(), "every": "hour"}
    with refused("resource_exhausted", saying="parts"):
        geomd.sunlight(**fields)
    fields["scene"] = town(5, 4)
    *parts, _ = geomd.parts("sunlight", **fields, parts={"size": 2})
    np.testing.assert_array_equal(
        np.vstack([part["result"]["sun_hours"] for part in parts]), geomd.sunlight(**fields)["sun_hours"]
    )


def test_pvgis_readings_are_at_their_time_offset(geomd):
    """Readings that are even about the true noon at 8° east on 21 March, which is 11:35 UTC."""
    header = "LOCATION,a,-,b,c,d,45,8,1,250\nCOMMENTS 2,Irradiance Time Offset (h):-0.9167\n"
    header += "DATA PERIODS,1,1,Data,Tuesday,3/21,3/21\n"
    rows = "".join(f"2023,3,21,{hour},0,?" + ",0" * 8 + f",{600 * (8 <= hour <= 17)},0,0\n" for hour in range(1, 25))
    fields = {"scene": plain(), "at": observers(facing(90, [90, 270])), "outputs": "direct"}
    east, west = geomd.sunlight(**fields, weather=Upload("a.epw", (header + rows).encode()))["direct"]
    assert east == pytest.approx(west, rel=0.005) and east > 1.5


def test_absurdly_many_steps(geomd):
    with refused("resource_exhausted", "step"):
        geomd.sunlight(scene=plain(), **EQUINOX, step=1e-9)
