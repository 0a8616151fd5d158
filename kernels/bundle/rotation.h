/* Rotations, as matrices. */
#pragma once

#include "kernels/math/vec3.h"

typedef struct {
    DVec3 rows[3];
} Rotation;

PORTABLE DVec3 rotate(const Rotation *rotation, DVec3 v)
{
    return dvec3(dvec3_dot(rotation->rows[0], v), dvec3_dot(rotation->rows[1], v), dvec3_dot(rotation->rows[2], v));
}

PORTABLE DVec3 rotate_back(const Rotation *rotation, DVec3 v)
{
    DVec3 sum = dvec3_add_scaled(dvec3_scale(rotation->rows[0], v.x), rotation->rows[1], v.y);
    return dvec3_add_scaled(sum, rotation->rows[2], v.z);
}

/* `first`, then `second`. */
PORTABLE Rotation rotation_product(const Rotation *second, const Rotation *first)
{
    Rotation product = {{rotate_back(first, second->rows[0]), rotate_back(first, second->rows[1]),
                         rotate_back(first, second->rows[2])}};
    return product;
}

/* A camera's `rotation` after the world has been rotated by `world`: rotation worldᵀ. */
PORTABLE Rotation rotation_in_turned_world(const Rotation *rotation, const Rotation *world)
{
    Rotation turned = {
        {rotate(world, rotation->rows[0]), rotate(world, rotation->rows[1]), rotate(world, rotation->rows[2])}};
    return turned;
}

PORTABLE Rotation rotation_inverse(const Rotation *rotation)
{
    const DVec3 *r = rotation->rows;
    Rotation inverse = {{dvec3(r[0].x, r[1].x, r[2].x), dvec3(r[0].y, r[1].y, r[2].y), dvec3(r[0].z, r[1].z, r[2].z)}};
    return inverse;
}

/* 1, or -1 for one that also mirrors. */
PORTABLE double rotation_handedness(const Rotation *rotation)
{
    return dvec3_dot(rotation->rows[0], dvec3_cross(rotation->rows[1], rotation->rows[2])) < 0 ? -1 : 1;
}

/* Of the unit quaternion w + v. */
PORTABLE Rotation rotation_from_quaternion(double w, DVec3 v)
{
    Rotation rotation = {
        {dvec3(1 - 2 * (v.y * v.y + v.z * v.z), 2 * (v.x * v.y - w * v.z), 2 * (v.x * v.z + w * v.y)),
         dvec3(2 * (v.x * v.y + w * v.z), 1 - 2 * (v.x * v.x + v.z * v.z), 2 * (v.y * v.z - w * v.x)),
         dvec3(2 * (v.x * v.z - w * v.y), 2 * (v.y * v.z + w * v.x), 1 - 2 * (v.x * v.x + v.y * v.y))}};
    return rotation;
}

PORTABLE Rotation rotation_from_angle_axis(DVec3 angle_axis)
{
    double angle = dvec3_length(angle_axis);
    return rotation_from_quaternion(cos(angle / 2), dvec3_scale(angle_axis, angle > 0 ? sin(angle / 2) / angle : 0.5));
}

/* The rest is for the host. */

/* The angle is at most π. */
DVec3 rotation_to_angle_axis(const Rotation *rotation);

typedef struct {
    Rotation rotation;
    double agreement; /* the sum of its entries times the matrix's */
    bool determined;  /* false if the matrix has rank 1: it then rotates as little as it can */
} NearestRotation;

/* The rotation that agrees best with a matrix (Horn 1987). `size` is about the largest agreement that there can be. */
NearestRotation rotation_nearest(const DVec3 rows[3], double size);
