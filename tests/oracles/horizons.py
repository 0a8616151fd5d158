"""Rays over a height raster by brute force, in float64: every crossing of a row or column of centres is tested."""

import numpy as np


def crossings(raster, sites, azimuth, max_distance=np.inf, layer=None):
    """Distances and interpolated values, [sites, crossings]; NaN where there is nothing."""
    values = raster["values"] if layer is None else layer
    spacing = np.broadcast_to(raster.get("spacing", 1.0), 2)
    start = (np.asarray(sites)[:, :2] - raster.get("origin", [0, 0])) / spacing
    pace = np.array([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))]) / spacing
    distances, found = [], []
    for axis, lines in enumerate([values.T, values]):
        if abs(pace[axis]) < 1e-9 * abs(pace[1 - axis]):
            continue
        line = np.arange(len(lines))
        distance = (line - start[:, axis, None]) / pace[axis]
        across = np.round(start[:, 1 - axis, None] + distance * pace[1 - axis], 7)
        low, high = np.floor(across), np.ceil(across)
        counts = (distance > 1e-7) & (distance <= max_distance + 1e-7) & (low >= 0) & (high < lines.shape[1])
        one, other = (lines[line, np.where(counts, index, 0).astype(int)] for index in (low, high))
        found.append(np.where(counts, one + (across - low) * np.subtract(other, one, dtype="f8"), np.nan))
        distances.append(np.where(counts, distance, np.nan))
    return np.hstack(distances), np.hstack(found)


def horizon(raster, sites, azimuths=64, max_distance=np.inf):
    """Elevation angles in degrees, [sites, azimuths], from sites [N, 3]."""
    tangents = []
    for k in range(azimuths):
        distance, height = crossings(raster, sites, 360 * k / azimuths, max_distance)
        tangents.append(np.fmax.reduce((height - sites[:, 2:]) / distance, 1, initial=-np.inf))
    return np.degrees(np.arctan(np.stack(tangents, 1)))


def sky_view(angles, weighting="cosine"):
    """Of horizontal observers."""
    above = np.radians(np.maximum(angles, 0))
    return np.mean(np.cos(above) ** 2 if weighting == "cosine" else 1 - np.sin(above), -1)


def first_hit(raster, sites, direction):
    """How far a ray from each site gets before it is below the ground; NaN if it never is."""
    level = np.hypot(*direction[:2])
    distance, height = crossings(raster, sites, np.degrees(np.arctan2(*direction[:2])))
    below = height - sites[:, 2:] > distance * direction[2] / level
    return np.fmin.reduce(np.where(below, distance, np.nan), 1) * np.linalg.norm(direction) / level


def view_through_trees(raster, trees, site, azimuths, trunk_share, transmissivity):
    """The cosine sky view from one site that is under no tree, by a fan of rays along each azimuth.

    A ray meets a crown if it passes through it at a crossing, or from under it to over it between two.
    """
    shares = (np.arange(2000)[:, None] + 0.5) / 2000
    tangents, light = np.sqrt(shares / (1 - shares)), 0
    for azimuth in 360 * np.arange(azimuths) / azimuths:
        layers = [crossings(raster, site[None], azimuth, layer=layer) for layer in (None, trees, 1.0 * (trees > 0))]
        order = np.argsort(layers[0][0][0])
        distance, (ground, tree, cover) = layers[0][0][0, order], (found[0, order] for _, found in layers)
        bottom = trunk_share * tree / np.maximum(cover, 1e-9)
        above_ground = site[2] + tangents * distance - ground
        under, over, crown = above_ground < bottom, above_ground > tree, (tree > bottom) & ~np.isnan(ground)
        between = crown[1:] & crown[:-1] & (under[:, 1:] & over[:, :-1] | over[:, 1:] & under[:, :-1])
        shaded = (crown & ~under & ~over).any(1) | between.any(1)
        light += np.mean(~(above_ground < 0).any(1) * np.where(shaded, transmissivity, 1))
    return light / azimuths


def highest_around(raster, sites):
    """Of the four centres around each site; NaN beyond the raster."""
    values = np.pad(raster["values"].astype("f8"), 2, constant_values=np.nan)
    cells = np.floor((sites[:, :2] - raster.get("origin", [0, 0])) / raster.get("spacing", 1.0)) + 2
    x, y = np.clip(cells, 0, np.array(values.shape[::-1]) - 2).astype(int).T
    return np.fmax.reduce([values[y + down, x + across] for down in (0, 1) for across in (0, 1)])


def cell_sites(raster, cells=None):
    """[N, 3], of all cells or of those with these flat indices."""
    values = raster["values"]
    rows, columns = np.unravel_index(np.arange(values.size) if cells is None else cells, values.shape)
    places = np.c_[columns, rows] * np.broadcast_to(raster.get("spacing", 1.0), 2) + raster.get("origin", [0, 0])
    return np.c_[places, values[rows, columns]]
