/* A camera as the solver holds it, and the derivatives of one observation.
 *
 * A pose is a rotation about the camera's own centre. That makes the steps independent of the world's origin, so
 * coordinates as large as UTM's need no normalising. */
#pragma once

#include "kernels/bundle/lens.h"
#include "kernels/bundle/rotation.h"

#include <stdalign.h>

/* A camera's unknowns: a small turn in its own frame, a shift of its centre, then the terms of its lens. Problems whose
 * lenses are all radial run narrower kernels. */
enum {
    COLUMN_SHIFT = 3,
    COLUMN_LENS = 6,
    NARROW_COLUMNS = COLUMN_LENS + RADIAL_TERMS,
    WIDE_COLUMNS = COLUMN_LENS + LENS_TERMS,
};

/* The camera looks down +z. BAL's looks down -z, and gets a mirror in its `rotation`. */
typedef struct {
    alignas(16) Rotation rotation;
    DVec3 centre;
    Lens lens;
} View;

typedef enum { LOSS_NONE, LOSS_HUBER, LOSS_CAUCHY } LossKind;

typedef struct {
    LossKind kind;
    double scale;
} Loss;

/* The derivatives by the shift of the camera are those by the point, negated. */
typedef struct {
    double depth, square; /* of the error, before it is weighted */
    double error[2];
    DVec3 by_point[2];
    double by_camera[2][WIDE_COLUMNS];
} Linear;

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

/* The error of one observation and its first `columns` derivatives, all weighted by the root of the loss's slope. */
INLINED void linearize(const View *view, DVec3 point, Pixel seen, Loss loss, int columns, Linear *out)
{
    DVec3 local = rotate(&view->rotation, dvec3_sub(point, view->centre));
    double nearness = 1 / local.z, ray[2] = {local.x * nearness, local.y * nearness};
    LensError image;
    if (columns == NARROW_COLUMNS)
        radial_lens_error(&view->lens, ray, seen, &image);
    else
        lens_error(&view->lens, ray, seen, &image);
    out->depth = local.z;
    out->square = image.error[0] * image.error[0] + image.error[1] * image.error[1];
    double weight = loss.kind == LOSS_NONE ? 1 : sqrt(loss_slope(loss, out->square));
    UNROLL
    for (int i = 0; i < 2; i++) {
        double x = weight * nearness * image.by_ray[i][0], y = weight * nearness * image.by_ray[i][1];
        DVec3 by_local = dvec3(x, y, -(x * ray[0] + y * ray[1])), by_turn = dvec3_cross(local, by_local);
        out->error[i] = weight * image.error[i];
        out->by_point[i] = rotate_back(&view->rotation, by_local);
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            out->by_camera[i][axis] = dvec3_at(by_turn, axis);
            out->by_camera[i][COLUMN_SHIFT + axis] = -dvec3_at(out->by_point[i], axis);
        }
        UNROLL
        for (int column = COLUMN_LENS; column < columns; column++)
            out->by_camera[i][column] = weight * image.by_term[i][column - COLUMN_LENS];
    }
}

INLINED void linearize_unweighted(const View *view, DVec3 point, Pixel seen, int columns, Linear *out)
{
    Loss none = {LOSS_NONE, 1};
    linearize(view, point, seen, none, columns, out);
}

/* `step` has an entry for each column. The centre moves along a helix, so that circling an object is a straight step.
 */
PORTABLE View view_moved(const View *view, const double *step, int columns)
{
    View moved = *view;
    DVec3 turn = dvec3(step[0], step[1], step[2]), axis = rotate_back(&view->rotation, dvec3_unit(turn));
    Rotation rotation = rotation_from_angle_axis(turn);
    moved.rotation = rotation_product(&rotation, &view->rotation);
    double angle = dvec3_length(turn);
    DVec3 shift = dvec3(step[COLUMN_SHIFT], step[COLUMN_SHIFT + 1], step[COLUMN_SHIFT + 2]);
    if (angle > 0) {
        DVec3 sideways = dvec3_cross(shift, axis), inward = dvec3_cross(sideways, axis);
        shift = dvec3_add_scaled(dvec3_add_scaled(shift, sideways, (1 - cos(angle)) / angle), inward,
                                 1 - sin(angle) / angle);
    }
    moved.centre = dvec3_add(view->centre, shift);
    for (int column = COLUMN_LENS; column < columns; column++)
        moved.lens.terms[column - COLUMN_LENS] += step[column];
    return moved;
}
