"""M3C2 by brute force, in float64."""

import numpy as np


def m3c2(before, after, cores, normal_radius, radius, depth, registration_error=0, normals=None):
    """The distance, the uncertainty and the normal at each core point."""
    rows = []
    for i, core in enumerate(cores):
        near = before[np.linalg.norm(before - core, axis=1) <= normal_radius] - core
        if normals is None and len(near) < 3:
            rows.append([np.nan] * 5)
            continue
        normal = np.linalg.eigh(np.cov(near.T))[1][:, 0] if normals is None else normals[i]
        normal = -normal if normals is None and normal[2] < 0 else normal
        means, variance = [], 0
        for points in (before - core, after - core):
            heights = points @ normal
            heights = heights[(abs(heights) <= depth) & ((points**2).sum(1) - heights**2 <= radius**2)]
            means.append(heights.mean() if len(heights) else np.nan)
            variance += heights.var(ddof=1) / len(heights) if len(heights) > 1 else np.nan
        rows.append([means[1] - means[0], 1.96 * (np.sqrt(variance) + registration_error), *normal])
    rows = np.array(rows)
    return rows[:, 0], rows[:, 1], rows[:, 2:]


def by_py4dgeo(before, after, cores, normal_radius, radius, depth, registration_error=0):
    """The distance and the uncertainty."""
    import py4dgeo

    origin = before.mean(0)
    distance, spread = py4dgeo.M3C2(
        epochs=(py4dgeo.Epoch(before - origin), py4dgeo.Epoch(after - origin)),
        corepoints=cores - origin,
        normal_radii=[normal_radius],
        cyl_radius=radius,
        max_distance=depth,
        registration_error=registration_error,
    ).run()
    return distance, spread["lodetection"]
