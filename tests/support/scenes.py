"""Ground for the sky methods, as rasters and as meshes."""

import calendar

import numpy as np
import pytest

ORIGIN = np.zeros((1, 3))


def raster(height, x_range, y_range, spacing=(1.0, 1.0)):
    """`height(x, y)` at centres from one end of each range to the other."""
    x, y = (
        np.arange(low, high + step / 2, step) for (low, high), step in zip((x_range, y_range), spacing, strict=True)
    )
    values = np.broadcast_to(height(*np.meshgrid(x, y)), (len(y), len(x))).astype("f8")
    return {"values": values, "origin": [float(x[0]), float(y[0])], "spacing": list(spacing)}


def plain(half_width=10):
    return raster(lambda x, y: 0, (-half_width, half_width), (-half_width, half_width))


def town(rows=60, columns=70, seed=0, **attributes):
    """Blocks of all heights on rolling ground."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:rows, :columns]
    values = 4 * np.sin(x / 11) * np.cos(y / 17)
    for _ in range(rows * columns // 250):
        row, column = rng.integers(rows), rng.integers(columns)
        values[row : row + rng.integers(2, 12), column : column + rng.integers(2, 12)] = rng.lognormal(2.2, 0.6)
    return {"values": values.astype("f4"), **attributes}


def hills(rows, columns):
    """The heights of steep, smooth mountains."""
    y, x = np.ogrid[:rows, :columns]
    return sum(100 / 2**k * np.sin(2**k * x / 130 + k) * np.cos(2**k * y / 95 + 2 * k) for k in range(4)).astype("f4")


def as_mesh(grid):
    """Two triangles between each four centres, facing up."""
    rows, columns = grid["values"].shape
    y, x = np.mgrid[:rows, :columns]
    places = np.c_[x.ravel(), y.ravel()] * np.array(grid.get("spacing", [1.0, 1.0])) + grid.get("origin", [0, 0])
    corner = (y[:-1, :-1] * columns + x[:-1, :-1]).ravel()
    faces = (corner[:, None] + [0, 1, columns + 1, 0, columns + 1, columns]).reshape(-1, 3).astype("i4")
    mirrored = np.prod(grid.get("spacing", [1, 1])) < 0
    return {"vertices": np.c_[places, grid["values"].ravel()], "faces": faces[:, ::-1].copy() if mirrored else faces}


def facing(tilt, azimuth):
    """The normals of planes that are tilted towards a compass bearing, in degrees."""
    tilt, azimuth = np.broadcast_arrays(np.radians(tilt), np.radians(azimuth))
    return np.stack([np.sin(tilt) * np.sin(azimuth), np.sin(tilt) * np.cos(azimuth), np.cos(tilt)], -1)


def observers(normals):
    """Above the middle of plain()."""
    return {"points": np.tile([0.0, 0, 5], (len(normals), 1)), "normals": normals}


either_kind = pytest.mark.parametrize("shape", [dict, as_mesh], ids=["raster", "mesh"])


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


def epw_text(latitude, longitude, utc_offset):
    """`weather()` as a file of that place."""
    place = (
        f"LOCATION,Town,-,-,made up,1,{latitude},{longitude},{utc_offset},0\nDATA PERIODS,1,1,Data,Sunday,1/1,12/31\n"
    )
    year, hours = weather(), np.arange("2023", "2024", dtype="M8[h]").tolist()
    records = zip(hours, year["direct_normal"], year["diffuse_horizontal"], strict=True)
    rows = (f"2023,{at.month},{at.day},{at.hour + 1},0,?{',0' * 8},{dni:.0f},{dhi:.0f},0\n" for at, dni, dhi in records)
    return place + "".join(rows)
