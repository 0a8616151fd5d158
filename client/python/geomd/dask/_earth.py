"""What blocks cannot ask the daemon: how wide their halo must be, and where the whole raster's centre is."""

from typing import Any

import numpy as np
import pyproj
from numpy.typing import NDArray

from ._lattice import Lattice

HALO_PROBES = 5  # along each axis
HALO_MARGIN = 1.01  # for the scale between the probes, and for a grid that the daemon takes as true to scale


class _Map:
    """A crs that is tied to the Earth."""

    def __init__(self, crs: pyproj.CRS, globe: pyproj.CRS, ellipsoid: pyproj.Geod) -> None:
        self._ellipsoid = ellipsoid
        self._to_globe = pyproj.Transformer.from_crs(crs, globe, always_xy=True).transform
        self._degrees = np.degrees(globe.axis_info[0].unit_conversion_factor)
        meridian = globe.prime_meridian
        self._meridian = np.degrees(meridian.longitude * float(meridian.unit_conversion_factor)) if meridian else 0
        self.metres_per_length = 1 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
        self.short_step = 1e-5 if crs.is_geographic else 1

    def on_globe(self, positions: NDArray[Any]) -> tuple[Any, Any]:
        longitude, latitude = self._to_globe(positions[..., 0], positions[..., 1])
        return longitude * self._degrees + self._meridian, latitude * self._degrees

    def on_ground(self, positions: NDArray[Any], step: NDArray[Any]) -> NDArray[Any]:
        """Metres east and north of a step on the map."""
        share = self.short_step / np.linalg.norm(step)
        azimuth, _, metres = self._ellipsoid.inv(*self.on_globe(positions), *self.on_globe(positions + share * step))
        bearing = np.radians(azimuth)
        return np.asarray(np.stack([metres * np.sin(bearing), metres * np.cos(bearing)], -1) / share)


def _map_of(lattice: Lattice) -> _Map | None:
    try:
        crs = pyproj.CRS(lattice.attributes["crs"]).to_2d()
    except (KeyError, pyproj.exceptions.CRSError):  # the daemon says what is wrong with it
        return None
    globe, ellipsoid = crs.geodetic_crs, crs.get_geod()
    return _Map(crs, globe, ellipsoid) if globe and ellipsoid else None


def cells_per_distance(lattice: Lattice) -> NDArray[Any]:
    """The most rows and columns that one unit of distance on the ground crosses, anywhere in the raster."""
    steps, earth = lattice.steps[None], _map_of(lattice)
    if earth:
        shares = np.indices((HALO_PROBES, HALO_PROBES)).reshape(2, -1).T / (HALO_PROBES - 1)
        probes = lattice.position(shares * (np.array(lattice.shape) - 1))
        steps = np.stack([earth.on_ground(probes, step) for step in lattice.steps], 1)
        steps /= earth.metres_per_length * HALO_MARGIN
    row, column = steps[:, 0, :2], steps[:, 1, :2]
    area = np.maximum(np.abs(row[:, 0] * column[:, 1] - row[:, 1] * column[:, 0]), np.finfo("f4").tiny)
    return np.asarray(np.nanmax(np.linalg.norm([column, row], axis=2) / area, axis=1))


def place_of(lattice: Lattice) -> dict[str, float]:
    """`sunlight`'s defaults for the whole raster. If each block took its own centre, there would be seams."""
    earth = _map_of(lattice)
    if not earth:
        return {}
    centre = lattice.position((np.array(lattice.shape) - 1) / 2)[None]
    (longitude,), (latitude,) = earth.on_globe(centre)
    east, north = earth.on_ground(centre, np.array([0.0, 1, 0]))[0]
    return {
        "latitude": latitude,
        "longitude": (longitude + 180) % 360 - 180,
        "north": -np.degrees(np.arctan2(east, north)),
    }
