/* PLY (Turk, "The PLY polygon file format", 1994). */
#pragma once

#include "protocol/formats/geometry/table.h"

/* The names of each type, the original one first. */
extern const char *const ply_type_names[DTYPE_LIMIT][2];

/* "comment crs …" holds a piece of that attribute. A list is joined by line feeds, which also end it. */
enum { PLY_COMMENTED_COUNT = 3 };
static const char *const ply_commented[PLY_COMMENTED_COUNT] = {"crs", "object_names", "surface_names"};

/* How MeshLab and others name a mesh's images. */
#define PLY_TEXTURE_COMMENT "comment TextureFile"

Status ply_read(Reading *reading, Object *object);
Status ply_write(Writing *writing, const Object *object);
