"""A year's irradiation on a mesh by Radiance: `rcontrib`'s daylight coefficients, times `gendaymtx`'s Perez sky."""

import datetime
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SURROUNDINGS = """
void glow sky 0 0 4 1 1 1 0
sky source above 0 0 4 0 0 1 180
sky source below 0 0 4 0 0 -1 180
"""


def _run(program, *arguments, stdin=b""):
    import pyradiance

    home = Path(pyradiance.__file__).parent
    command = [home / "bin" / program, *map(str, arguments)]
    env = os.environ | {"RAYPATH": f".:{home / 'lib'}"}
    return subprocess.run(command, input=stdin, capture_output=True, check=True, env=env).stdout


def patches(split=4):
    """The directions and solid angles of Reinhart's patches of the sky."""
    height = np.pi / 2 / (7 * split + 0.5)
    counts = [*np.repeat([30, 30, 24, 24, 18, 12, 6], split) * split, 1]
    rings = np.repeat(np.arange(len(counts)), counts)
    azimuths = np.concatenate([2 * np.pi * np.arange(count) / count for count in counts])
    low, middle, high = np.minimum((rings + np.array([[0], [0.5], [1]])) * height, np.pi / 2)
    directions = np.c_[np.sin(azimuths) * np.cos(middle), np.cos(azimuths) * np.cos(middle), np.sin(middle)]
    return directions, 2 * np.pi * (np.sin(high) - np.sin(low)) / np.repeat(counts, counts)


def sky(weather, albedo=0.2, split=4, per_hour=3, flags=()):
    """The year's radiance from the ground and each of Reinhart's patches, in kWh/m²/sr. One sun an hour would leave
    gaps of 15° between them."""
    lines = [f"place x\nlatitude {weather['latitude']}\nlongitude {-weather['longitude']}"]
    lines += [f"time_zone {-15 * weather['utc_offset']:.0f}\nsite_elevation 0\nweather_data_file_units 1"]
    for time, direct, diffuse in zip(
        weather["time"], weather["direct_normal"], weather["diffuse_horizontal"], strict=True
    ):
        for hours in weather["utc_offset"] + (np.arange(per_hour) + 0.5) / per_hour - 0.5:
            at = datetime.datetime.fromtimestamp(round(time + 3600 * hours), datetime.UTC)
            lines.append(f"{at.month} {at.day} {at.hour + at.minute / 60:.3f} {direct:.1f} {diffuse:.1f}")
    arguments = ["-h", "-A", "-O1", "-m", split, "-c", 1, 1, 1, "-g", albedo, albedo, albedo, *flags]
    mean = np.array(_run("gendaymtx", *arguments, stdin="\n".join(lines).encode() + b"\n").split(), "f8")
    return mean[::3] * len(weather["time"]) / 1000


def coefficients(mesh, points, normals, albedo=0.2, split=4, bounces=5, rays=16384):
    """[sites, patches]."""
    faces = mesh["vertices"][mesh["faces"]].reshape(-1, 9)
    scene = f"void plastic grey 0 0 5 {albedo} {albedo} {albedo} 0 0\n" + SURROUNDINGS
    scene += "".join(f"grey polygon f{i} 0 0 9 {' '.join(map(str, face))}\n" for i, face in enumerate(faces))
    sites = "".join(" ".join(map(str, site)) + "\n" for site in np.c_[points, normals])
    with tempfile.NamedTemporaryFile(suffix=".oct") as octree:
        Path(octree.name).write_bytes(_run("oconv", "-f", "-", stdin=scene.encode()))
        arguments = ["-h", "-I+", "-faf", "-ab", bounces, "-ad", rays, "-lw", 0.5 / rays, "-e", f"MF:{split}"]
        arguments += ["-f", "reinhart.cal", "-b", "rbin", "-bn", "Nrbins", "-m", "sky", octree.name]
        found = _run("rcontrib", *arguments, stdin=sites.encode())
    return np.frombuffer(found, "f4").reshape(len(points), -1, 3)[..., 0]
