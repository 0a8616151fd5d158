/* What a mesh's faces say of it, found on the host. Vertices at one position count as one, so it need not be welded. */
#pragma once

#include "protocol/object.h"

typedef struct {
    double area;
    double
        volume; /* below 0 if it is wound inside out. An open mesh's is that of its cone from the middle of its box */
    bool is_closed;
    bool is_wound_both_ways; /* it is closed, but some neighbours disagree on which side is out */
} MeshMeasures;

/* One pass over the faces. */
Status mesh_measure(const Object *object, MeshMeasures *measures);

typedef struct {
    int64_t bodies;   /* sets of faces that hang together by their vertices */
    bool is_manifold; /* the faces around each vertex are one fan, and all wound the same way. It may have holes */
} MeshTopology;

Status mesh_topology(const Object *object, MeshTopology *topology);

/* The mesh with the faces of each closed shell wound outward: itself if they are, and else a copy in the arena. */
Status mesh_wound_outward(Arena *arena, const Object *object, const Object **outward);

/* Measures `*mesh`, after replacing one that is wound both ways with such a copy. */
Status mesh_as_solid(Arena *arena, const Object **mesh, MeshMeasures *measures);
