/* Rotations as files state them. All conversions pass through a unit quaternion. */
#pragma once

#include <stdbool.h>

typedef struct {
    double w, x, y, z;
} Quaternion;

/* False for a quaternion of no length. */
bool quaternion_normalize(Quaternion *q);

Quaternion quaternion_from_angle_axis(const double angle_axis[3]);
void quaternion_to_angle_axis(Quaternion q, double angle_axis[3]);

/* Matrices are rows first. False for one that is further than `tolerance` from a rotation. */
bool quaternion_from_matrix(const double matrix[9], double tolerance, Quaternion *q);
void quaternion_to_matrix(Quaternion q, double matrix[9]);

void quaternion_rotate(Quaternion q, const double vector[3], double rotated[3]);
