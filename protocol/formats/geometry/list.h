/* Formats of meshes, clouds and polylines. */
#pragma once

#define GEOMETRY_FORMATS(X) X(ply) X(obj) X(stl) X(csv)
