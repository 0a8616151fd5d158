"""Asks how far two points are from a mesh, and writes the mesh grown by 2.  Usage: python distance.py part.stl"""

import sys

import geomd
import numpy as np

client = geomd.Client()
part = client.put(sys.argv[1])

points = np.array([[0, 0, 3], [0.5, 0.5, 0.25]])
print(*client.project_points(target=part, at=points, sign="winding").distance, sep="\n")

volume = client.project_points(target=part, at={"spacing": 0.5}, margin=3, sign="winding", keep=True)
client.isosurface(grid=volume, level=2.0).save("offset.stl")
