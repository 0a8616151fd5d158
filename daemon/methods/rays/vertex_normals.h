#pragma once

#include "protocol/object.h"

/* The mesh with `normals`: at each vertex, the area-weighted mean of its faces'. It is released with the arena. */
Status with_vertex_normals(Arena *arena, const Object *mesh, const Object **with_normals);
