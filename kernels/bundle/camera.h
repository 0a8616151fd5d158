/* A camera, and the residual and Jacobians of one observation.
 *
 * A pose is a rotation about the camera's own centre. That makes the steps independent of the world's origin, so
 * coordinates as large as UTM's need no normalising. */
#pragma once

#include "kernels/bundle/lens.h"
#include "kernels/bundle/rotation.h"

#include <stdalign.h>

/* The columns of a camera's Jacobian: a small rotation in its own frame, a shift of its centre, then the terms of its
 * lens. Problems whose lenses are all radial use only the narrow set. */
enum {
    COLUMN_CENTRE = 3,
    COLUMN_LENS = 6,
    NARROW_COLUMNS = COLUMN_LENS + RADIAL_TERMS,
    WIDE_COLUMNS = COLUMN_LENS + LENS_TERMS,
};

/* The camera looks down +z. BAL's looks down -z, and gets a mirror in its `rotation`. */
typedef struct {
    alignas(16) Rotation rotation;
    DVec3 centre;
    Lens lens;
} Camera;

typedef enum { LOSS_NONE, LOSS_HUBER, LOSS_CAUCHY } LossKind;

typedef struct {
    LossKind kind;
    double scale;
} Loss;

/* One observation's residual r, and its Jacobians Jp (2 × 3) and Jc (2 × columns). */
typedef struct {
    double depth, square; /* the point's z in the camera's frame; |r|² before it is weighted */
    double error[2];      /* r: projected minus observed */
    DVec3 j_point[2];
    double j_camera[2][WIDE_COLUMNS];
} Linearization;

/* A squared error after the loss. */
PORTABLE double loss_value(Loss loss, double square)
{
    double knee = loss.scale * loss.scale;
    if (loss.kind == LOSS_CAUCHY)
        return knee * log1p(square / knee);
    return loss.kind == LOSS_HUBER && square > knee ? 2 * loss.scale * sqrt(square) - knee : square;
}

PORTABLE double loss_slope(Loss loss, double square)
{
    double knee = loss.scale * loss.scale;
    if (loss.kind == LOSS_CAUCHY)
        return knee / (knee + square);
    return loss.kind == LOSS_HUBER && square > knee ? loss.scale / sqrt(square) : 1;
}

/* Callers use only a part of the result, and inlining is what drops the rest. */
#define INLINED PORTABLE __attribute__((always_inline))
#define INLINED_DEVICE DEVICE __attribute__((always_inline))

/* Fills the first `columns` of Jc. The robust loss weights r, Jp and Jc by the root of its slope. */
INLINED void linearize(const Camera *camera, DVec3 point, Pixel seen, Loss loss, int columns, Linearization *out)
{
    DVec3 local = rotate(&camera->rotation, dvec3_sub(point, camera->centre));
    double inverse_depth = 1 / local.z, ray[2] = {local.x * inverse_depth, local.y * inverse_depth};
    LensError image;
    if (columns == NARROW_COLUMNS)
        radial_lens_error(&camera->lens, ray, seen, &image);
    else
        lens_error(&camera->lens, ray, seen, &image);
    out->depth = local.z;
    out->square = image.error[0] * image.error[0] + image.error[1] * image.error[1];
    double weight = loss.kind == LOSS_NONE ? 1 : sqrt(loss_slope(loss, out->square));
    UNROLL
    for (int i = 0; i < 2; i++) {
        double x = weight * inverse_depth * image.by_ray[i][0], y = weight * inverse_depth * image.by_ray[i][1];
        DVec3 by_local = dvec3(x, y, -(x * ray[0] + y * ray[1])), by_rotation = dvec3_cross(local, by_local);
        out->error[i] = weight * image.error[i];
        out->j_point[i] = rotate_back(&camera->rotation, by_local);
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            out->j_camera[i][axis] = dvec3_at(by_rotation, axis);
            out->j_camera[i][COLUMN_CENTRE + axis] = -dvec3_at(out->j_point[i], axis);
        }
        UNROLL
        for (int column = COLUMN_LENS; column < columns; column++)
            out->j_camera[i][column] = weight * image.by_term[i][column - COLUMN_LENS];
    }
}

INLINED void linearize_unweighted(const Camera *camera, DVec3 point, Pixel seen, int columns, Linearization *out)
{
    Loss none = {LOSS_NONE, 1};
    linearize(camera, point, seen, none, columns, out);
}

/* `step` has an entry for each column. The centre moves along a helix, so one step can orbit an object. */
PORTABLE Camera camera_moved(const Camera *camera, const double *step, int columns)
{
    Camera moved = *camera;
    DVec3 angle_axis = dvec3(step[0], step[1], step[2]), axis = rotate_back(&camera->rotation, dvec3_unit(angle_axis));
    Rotation rotation = rotation_from_angle_axis(angle_axis);
    moved.rotation = rotation_product(&rotation, &camera->rotation);
    double angle = dvec3_length(angle_axis);
    DVec3 shift = dvec3(step[COLUMN_CENTRE], step[COLUMN_CENTRE + 1], step[COLUMN_CENTRE + 2]);
    if (angle > 0) {
        DVec3 sideways = dvec3_cross(shift, axis), inward = dvec3_cross(sideways, axis);
        shift = dvec3_add_scaled(dvec3_add_scaled(shift, sideways, (1 - cos(angle)) / angle), inward,
                                 1 - sin(angle) / angle);
    }
    moved.centre = dvec3_add(camera->centre, shift);
    for (int column = COLUMN_LENS; column < columns; column++)
        moved.lens.terms[column - COLUMN_LENS] += step[column];
    return moved;
}

/* Observations as the caller gives them, in any order. */
typedef struct {
    int64_t count;
    Positions pixels;
    const int32_t *cameras, *points;
} Observations;

typedef struct {
    int32_t camera, point;
    Pixel pixel;
} Observation;

PORTABLE Observation observation_at(const Observations *observations, int64_t index)
{
    DVec3 pixel = positions_get(observations->pixels, index);
    Observation observation = {observations->cameras[index], observations->points[index], {{pixel.x, pixel.y}}};
    return observation;
}
