/* Formats of meshes, clouds and polylines. */
#pragma once

#define GEOMETRY_FORMATS(X) \
    X(ply) X(obj) X(stl) X(off) X(glb) X(csv) X(pcd) X(las) X(laz) X(e57) X(geojson) X(cityjson) X(geopackage)
