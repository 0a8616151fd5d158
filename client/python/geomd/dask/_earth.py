"""What a raster's crs says about all of it. No block can know that by itself."""

import functools
from typing import Any

import numpy as np
import pyproj
from numpy.typing import NDArray

from ._lattice import Lattice


def _horizontal_crs(lattice: Lattice) -> pyproj.CRS | None:
    try:
        return pyproj.CRS(lattice.attributes["crs"]).to_2d()
    except (KeyError, pyproj.exceptions.CRSError):  # the daemon says what is wrong with it
        return None


def shortest_steps(lattice: Lattice) -> NDArray[Any]:
    """East and north of one row and one column, in the unit of distances, where the cells are narrowest."""
    steps, crs = lattice.steps[:, :2], _horizontal_crs(lattice)
    if not (crs and crs.is_geographic and crs.ellipsoid):
        return steps
    radians = crs.axis_info[0].unit_conversion_factor
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(lattice.shape) - 1)
    latitude = min(np.abs(lattice.position(corners)[:, 1]).max() * radians, np.pi / 2)
    least_radius = crs.ellipsoid.semi_minor_metre**2 / crs.ellipsoid.semi_major_metre  # of curvature, anywhere
    return np.asarray(steps * radians * least_radius * np.array([np.cos(latitude), 1]))


def place_of(lattice: Lattice) -> dict[str, float]:
    """`sunlight`'s defaults for the whole raster. If each block took its own centre, there would be seams."""
    crs = _horizontal_crs(lattice)
    globe = crs.geodetic_crs if crs else None
    if not (globe and globe.prime_meridian):
        return {}
    to_globe = pyproj.Transformer.from_crs(crs, globe, always_xy=True).transform
    to_map = functools.partial(to_globe, direction=pyproj.enums.TransformDirection.INVERSE)
    x, y, _ = lattice.position((np.array(lattice.shape) - 1) / 2)
    longitude, latitude = to_globe(float(x), float(y))
    radians, meridian = globe.axis_info[0].unit_conversion_factor, globe.prime_meridian
    step = (-1e-6 if latitude > 0 else 1e-6) / radians  # along the meridian, off the pole
    northward = np.subtract(to_map(longitude, latitude + step), to_map(longitude, latitude)) / step
    from_greenwich = np.degrees(longitude * radians + meridian.longitude * float(meridian.unit_conversion_factor))
    return {
        "latitude": np.degrees(latitude * radians),
        "longitude": (from_greenwich + 180) % 360 - 180,
        "north": np.degrees(np.arctan2(*northward)),
    }
