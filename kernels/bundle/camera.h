/* A camera, and the residual and Jacobians of one observation.
 *
 * A pose is a rotation about the camera's own centre. That makes the steps independent of the world's origin, so
 * coordinates as large as UTM's need no normalising. */
#pragma once

#include "kernels/bundle/lens.h"
#include "kernels/bundle/rotation.h"

#include <stdalign.h>

/* The columns of a camera's Jacobian: a small rotation in its own frame, a shift of its centre, then the terms of its
 * lens. A problem takes the smallest of three widths that holds its unknowns; the narrow one knows only radial lenses.
 */
enum {
    COLUMN_CENTRE = 3,
    COLUMN_LENS = 6,
    NARROW_COLUMNS = COLUMN_LENS + RADIAL_TERMS,
    MEDIUM_COLUMNS = COLUMN_LENS + OPENCV_TERMS,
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
    double depth, square; /* see lens_depth; |r|² before it is weighted */
    double root;          /* of its weight: r, Jp and Jc are multiplied by it */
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

/* Fills the first `columns` of Jc. If `reweights`, `given` is the observation's own weight, which the loss's slope then
 * multiplies. Otherwise it is the `root` that such a call found. That is a float32, so every pass gets the same. */
INLINED void linearize_with(const Camera *camera, DVec3 point, Pixel seen, bool reweights, Loss loss, double given,
                            int columns, Linearization *out)
{
    DVec3 local = rotate(&camera->rotation, dvec3_sub(point, camera->centre));
    double inverse_depth = 1 / local.z, ray[2] = {local.x * inverse_depth, local.y * inverse_depth};
    bool is_narrow = columns == NARROW_COLUMNS, is_sphere = !is_narrow && camera->lens.family == FAMILY_SPHERE;
    LensError image;
    if (is_narrow)
        radial_lens_error(&camera->lens, ray, seen, &image);
    else
        lens_error(&camera->lens, local, ray, seen, &image);
    out->depth = is_narrow ? local.z : lens_depth(&camera->lens, local);
    out->square = image.error[0] * image.error[0] + image.error[1] * image.error[1];
    double root = given;
    if (reweights && (loss.kind != LOSS_NONE || given != 1))
        root = sqrtf((float)(given * loss_slope(loss, out->square)));
    out->root = root;
    UNROLL
    for (int i = 0; i < 2; i++) {
        double x = root * inverse_depth * image.by_ray[i][0], y = root * inverse_depth * image.by_ray[i][1];
        DVec3 by_local = is_sphere ? dvec3_scale(image.by_local[i], root) : dvec3(x, y, -(x * ray[0] + y * ray[1]));
        DVec3 by_rotation = dvec3_cross(local, by_local);
        out->error[i] = root * image.error[i];
        out->j_point[i] = rotate_back(&camera->rotation, by_local);
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            out->j_camera[i][axis] = dvec3_at(by_rotation, axis);
            out->j_camera[i][COLUMN_CENTRE + axis] = -dvec3_at(out->j_point[i], axis);
        }
        UNROLL
        for (int column = COLUMN_LENS; column < columns; column++)
            out->j_camera[i][column] = root * image.by_term[i][column - COLUMN_LENS];
    }
}

INLINED void linearize(const Camera *camera, DVec3 point, Pixel seen, double root, int columns, Linearization *out)
{
    Loss none = {LOSS_NONE, 1};
    linearize_with(camera, point, seen, false, none, root, columns, out);
}

PORTABLE double camera_depth(const Camera *camera, DVec3 point)
{
    return lens_depth(&camera->lens, rotate(&camera->rotation, dvec3_sub(point, camera->centre)));
}

PORTABLE DVec3 camera_ray(const Camera *camera, Pixel seen)
{
    return rotate_back(&camera->rotation, lens_direction(&camera->lens, seen));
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

/* A camera's place in a rig. The images that a rig takes at one instant are a frame, which has one pose. */
typedef struct {
    Rotation rotation;     /* rig to camera */
    DVec3 offset;          /* the camera's centre in the rig */
    int32_t frame, sensor; /* the blocks of the frame's pose and of this place; -1 without a rig, or if it is held */
} Mount;

PORTABLE DVec3 unit_vector(int axis)
{
    return dvec3(axis == 0, axis == 1, axis == 2);
}

/* The first six columns of a step. */
typedef struct {
    DVec3 turn, shift;
} PoseStep;

PORTABLE double pose_step_at(PoseStep step, int column)
{
    return column < COLUMN_CENTRE ? dvec3_at(step.turn, column) : dvec3_at(step.shift, column - COLUMN_CENTRE);
}

PORTABLE PoseStep pose_step_of(const double *columns)
{
    PoseStep step = {dvec3(columns[0], columns[1], columns[2]), dvec3(columns[3], columns[4], columns[5])};
    return step;
}

PORTABLE double pose_step_dot(PoseStep a, PoseStep b)
{
    return dvec3_dot(a.turn, b.turn) + dvec3_dot(a.shift, b.shift);
}

/* The camera's step for a unit step in one column of its frame's pose, or of its mount. */
PORTABLE PoseStep mount_column(const Camera *camera, const Mount *mount, bool of_frame, int column)
{
    DVec3 unit = unit_vector(column % 3), zero = dvec3(0, 0, 0);
    bool turns = column < COLUMN_CENTRE;
    DVec3 in_rig = turns ? dvec3_cross(mount->offset, unit) : unit;
    DVec3 in_world = rotate_back(&camera->rotation, rotate(&mount->rotation, in_rig));
    PoseStep by_frame = {turns ? rotate(&mount->rotation, unit) : zero, turns ? in_world : unit};
    PoseStep by_mount = {turns ? unit : zero, turns ? zero : in_world};
    return of_frame ? by_frame : by_mount;
}

/* The camera with its frame's pose in place of its own, and the reverse. */
PORTABLE Camera camera_unmounted(const Camera *camera, const Mount *mount)
{
    Camera frame = *camera;
    Rotation back = rotation_inverse(&mount->rotation);
    frame.rotation = rotation_product(&back, &camera->rotation);
    frame.centre = dvec3_sub(camera->centre, rotate_back(&frame.rotation, mount->offset));
    return frame;
}

PORTABLE Camera camera_mounted(const Camera *frame, const Mount *mount)
{
    Camera camera = *frame;
    camera.rotation = rotation_product(&mount->rotation, &frame->rotation);
    camera.centre = dvec3_add(frame->centre, rotate_back(&frame->rotation, mount->offset));
    return camera;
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
