"""Sun hours against geometry, and sun positions and irradiation against pvlib."""

import calendar

import numpy as np
import pytest
from oracles import horizons
from support.client import refused
from support.daemon import Daemon
from support.places import facts, public_file
from support.scenes import ORIGIN, as_mesh, either_kind, facing, observers, plain, raster, town

EQUINOX = {"start": "2025-03-20", "end": "2025-03-21", "utc_offset": 0, "latitude": 0, "longitude": 0}
ENERGIES = ["irradiation", "direct", "diffuse", "reflected"]


def weather():
    """Clear and dull days in no order."""
    hours = np.arange(8760) + 0.5
    daylight = np.maximum(np.cos((hours % 24 - 12) * np.pi / 12) - 0.45 * np.cos(hours * np.pi / 4380) - 0.05, 0)
    clearness = np.repeat(np.random.default_rng(0).random(365), 24)
    return {
        "time": calendar.timegm((2023, 1, 1, 0, 0, 0)) + 3600 * (hours - 1),
        "direct_normal": 800 * clearness**2 * np.sqrt(daylight),
        "diffuse_horizontal": daylight * (260 - 170 * clearness),
        "latitude": 48.0,
        "longitude": 15.0,
        "utc_offset": 1.0,
    }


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
        np.testing.assert_allclose(np.transpose([answer[name] for name in ENERGIES]), expected, rtol=0.03, atol=0.5)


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

    view = geomd.sky_view(scene=scene, at=fields["at"], lift=0.5)["sky_view"]
    np.testing.assert_allclose(
        on_raster["reflected"], 0.3 * energy(geomd, weather()) * (1 - view), rtol=0.005, atol=1e-3
    )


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
    assert energy(geomd, year, step=1) == pytest.approx(energy(geomd, year), rel=1e-3)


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


def test_absurdly_many_steps(geomd):
    with refused("resource_exhausted", "step"):
        geomd.sunlight(scene=plain(), **EQUINOX, step=1e-9)
