/* What its nearest neighbours say of each point of a cloud: how dense and how noisy the scan is there, and whether the
 * point's normal is sound. Lengths are in the tree's frame. */
#pragma once

#include "kernels/query/nearest/tree.h"

PORTABLE int neighborhood_points(bool is_flat)
{
    return is_flat ? 8 : 16;
}

typedef struct {
    float radius;    /* to the farthest neighbour */
    float roughness; /* their root mean square distance from the plane that fits them */
    uint8_t count;
    uint8_t beside; /* those that lie about square to the point's normal */
    uint8_t alike;  /* those of them whose normal is much the same */
} Neighborhood;

/* Over the tree's points. */
typedef struct {
    NearestTree tree;
    int64_t first;
    Positions normals;
    bool is_flat;
    Neighborhood *by_index;
} NeighborhoodsArgs;
KERNEL_DECLARE(measure_neighborhoods, NeighborhoodsArgs);

/* A point of a surface. Its normal is of unit length, or zero if it is not known. */
typedef struct {
    Vec3 at, normal;
} Surfel;

/* Takes `count` points, evenly along the tree's order. */
typedef struct {
    NeighborhoodsArgs cloud;
    int64_t count;
    Surfel *surfels;
    Neighborhood *neighborhoods;
} GatherSurfelsArgs;
KERNEL_DECLARE(gather_surfels, GatherSurfelsArgs);
