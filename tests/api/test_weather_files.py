"""EPW files."""

import gzip
import io
from datetime import UTC, datetime

import numpy as np
import pytest
from support.client import refused
from support.grid_files import assert_cuts_are_refused, read, warnings_of
from support.places import facts, public_file


def epw(per_hour=1, end="1/ 2"):
    lines = ["LOCATION,Zürich,-,CHE,IWEC,066700,47.38,8.57,1.5,413.0", "DESIGN CONDITIONS,0", "COMMENTS 1,none"]
    lines += [f"DATA PERIODS,1,{per_hour},Data,Sunday, 1/ 1, {end}"]
    for record in range(48 * per_hour):
        day, hour = divmod(record // per_hour, 24)
        lines += [f"1995,1,{day + 1},{hour + 1},60,?9,1.5,0,80,99000,0,0,300,7,{record}.5,{2 * record},0,0,99.0"]
    return "\n".join(lines) + "\n"


def test_athens_matches_its_facts_and_pvlib(geomd):
    name = "weather/athens_2023.epw.gz"
    weather, known = geomd.get(object=public_file(name)), facts(name)
    assert [weather[key] for key in ("latitude", "longitude", "utc_offset")] == [38, 23.75, 2]
    assert weather["direct_normal"].sum() / 1000 == pytest.approx(known["dni_kwh_m2"])
    assert weather["diffuse_horizontal"].sum() / 1000 == pytest.approx(known["dhi_kwh_m2"])
    text = io.StringIO(gzip.decompress(public_file(name).read_bytes()).decode())
    starts = pytest.importorskip("pvlib").iotools.read_epw(text)[0].index
    np.testing.assert_array_equal(weather["time"], [start.timestamp() + 1800 for start in starts])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
        lambda text: text.replace("\n", ",,,\n,,,\n").encode("latin-1"),
        lambda text: ("sep=;\nA title\n\n" + text.replace(",", ";").replace(".", ",")).encode(),
        lambda text: text.replace(",", "\t").replace("Zürich", "Zürich, Fluntern").encode(),
        lambda text: ('"' + text.replace(",", '","').replace("\n", '"\n"')[:-1]).encode(),
        lambda text: text.replace("Zürich", "Zürich, Fluntern").encode(),
    ],
)
@pytest.mark.parametrize("per_hour", [1, 4])
def test_weather_as_people_save_it(geomd, saved, per_hour):
    weather, records = read(geomd, "a.EPW", saved(epw(per_hour))), np.arange(48 * per_hour)
    midnight = datetime(1995, 1, 1, tzinfo=UTC).timestamp() - 1.5 * 3600
    np.testing.assert_array_equal(weather["time"], midnight + (records + 0.5) * 3600 / per_hour)
    np.testing.assert_array_equal(weather["direct_normal"], records + 0.5)
    np.testing.assert_array_equal(weather["diffuse_horizontal"], 2 * records)
    assert (weather["latitude"], weather["longitude"]) == (47.38, 8.57)


def test_missing_readings_are_nan(geomd):
    weather = read(geomd, "a.epw", epw().replace(",12.5,", ",9999,").encode())
    assert list(np.flatnonzero(np.isnan(weather["direct_normal"]))) == [12]
    assert "lacks 1 " in warnings_of(weather)


def test_bad_weather_is_refused(geomd):
    assert_cuts_are_refused(geomd, "a.epw", epw().encode(), spare=4)
    lines = epw().splitlines(keepends=True)
    for text, saying in [
        (epw(end="12/31"), "cut off"),
        ("".join(lines[:9] + lines[10:]), "line 10"),
        (epw().replace("47.38", "147.38"), "-90 to 90"),
    ]:
        with refused(saying=saying):
            read(geomd, "a.epw", text.encode())


@pytest.mark.parametrize(
    "location", ["A,-,B,C,000000,{},12,Cfb", "A, a,-,B,C,000012,{},12", "A, a,-,B,C,-,{},12,3,Cfb"]
)
def test_the_place_is_found_among_further_fields(geomd, location):
    text = "LOCATION," + location.format("47.25,8.5,1.0") + "\n" + epw().partition("\n")[2]
    weather = read(geomd, "a.epw", text.encode())
    assert (weather["latitude"], weather["longitude"], weather["utc_offset"]) == (47.25, 8.5, 1)
