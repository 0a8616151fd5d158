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

/* `count` of a cloud's points, taken evenly along its tree's order. */
typedef struct {
    NearestTree tree;
    Positions normals;
    bool is_flat;
    int64_t count;
} CloudSample;

typedef struct {
    CloudSample sample;
    int64_t first; /* of a launch */
    bool by_index; /* or else in the order of the sample */
    Neighborhood *neighborhoods;
} NeighborhoodsArgs;
KERNEL_DECLARE(measure_neighborhoods, NeighborhoodsArgs);

/* A point of a surface. Its normal is of unit length, or zero if it is not known. */
typedef struct {
    Vec3 at, normal;
} Surfel;

typedef struct {
    CloudSample sample;
    Surfel *surfels;
} GatherSurfelsArgs;
KERNEL_DECLARE(gather_surfels, GatherSurfelsArgs);
