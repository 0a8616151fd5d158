#include "daemon/methods/picture/cameras.h"

#include "daemon/engine/placement.h"
#include "daemon/engine/poses.h"
#include "daemon/methods/picture/spread.h"

static const Color CAMERA_RED = {{225, 55, 40}};

Status cameras_open(Arena *arena, const Object *bundle, Cameras *cameras)
{
    const Array *rows = object_find(bundle, poses_name(bundle));
    cameras->look_along_z = object_find(bundle, "poses") != NULL;
    double flip = cameras->look_along_z ? 1 : -1;
    cameras->count = 0;
    TRY(ARENA_NEW(arena, (size_t)rows->shape[0] + 1, &cameras->to_world));
    for (int64_t camera = 0; camera < rows->shape[0]; camera++) {
        Pose pose = pose_read(rows, camera);
        const DVec3 *axes = pose.rotation.rows;
        if (!pose_is_unregistered(rows, camera))
            cameras->to_world[cameras->count++] =
                affine_from_columns(axes[0], dvec3_scale(axes[1], flip), dvec3_scale(axes[2], flip), pose.centre);
    }
    return STATUS_OK;
}

static DVec3 mean_column(const Cameras *cameras, int column)
{
    DVec3 mean = dvec3(0, 0, 0);
    for (int64_t i = 0; i < cameras->count; i++)
        mean = dvec3_add_scaled(mean, affine_column(&cameras->to_world[i], column), 1 / (double)cameras->count);
    return mean;
}

Affine cameras_upright_frame(const Cameras *cameras)
{
    DVec3 down = mean_column(cameras, 1), forward = mean_column(cameras, 2);
    /* A reconstruction starts out along its first camera's axis, so these were turned to look down on a map. */
    if (cameras->look_along_z && forward.z < -0.9)
        return affine_identity();
    bool from_the_air = dvec3_length(down) < 0.5;
    DVec3 up = dvec3_unit(dvec3_scale(from_the_air ? forward : down, -1));
    DVec3 right = dvec3_unit(dvec3_cross(from_the_air ? dvec3_scale(down, -1) : forward, up));
    if (!(dvec3_length(right) > 0.5))
        return affine_identity();
    return affine_from_columns(right, dvec3_cross(up, right), up, dvec3(0, 0, 0));
}

typedef struct {
    const Cameras *cameras;
    Positions points;
    DVec3 axis;
} Along;

static double camera_along(const void *context, int64_t index)
{
    const Along *along = context;
    return dvec3_dot(affine_column(&along->cameras->to_world[index], 3), along->axis);
}

static double point_along(const void *context, int64_t index)
{
    const Along *along = context;
    return dvec3_dot(positions_get(along->points, index), along->axis);
}

Status cameras_scene_box(Arena *arena, const Cameras *cameras, const Object *bundle, const Affine *axes, DBox *box)
{
    const Array *points = object_positions(bundle);
    double low[3], high[3];
    for (int axis = 0; axis < 3; axis++) {
        Along along = {cameras, positions_of(points, array_data(points)), affine_column(axes, axis)};
        Spread of_cameras, of_points;
        TRY(spread_of(arena, camera_along, &along, cameras->count, 0.02, &of_cameras));
        TRY(spread_of(arena, point_along, &along, points->shape[0], 0.04, &of_points));
        low[axis] = fmin(of_cameras.low, of_points.low);
        high[axis] = fmax(of_cameras.high, of_points.high);
    }
    double room = 0.04 * fmax(high[0] - low[0], high[1] - low[1]);
    *box = (DBox){dvec3(low[0] - room, low[1] - room, low[2]), dvec3(high[0] + room, high[1] + room, high[2])};
    return STATUS_OK;
}

/* Each is a pyramid with its tip at the camera's centre. */
Status cameras_draw(Job *job, const Cameras *cameras, Stage *stage)
{
    double spots = stage->width * fmin(fmax(0.12 / sqrt((double)cameras->count), 0.006), 0.028);
    double depth = spots / stage_scale(stage), radius = fmax(stage->width / 1800.0, 0.8);
    for (int64_t i = 0; i < cameras->count; i++) {
        TRY(compute_progress(job->compute, 1));
        Affine to_stage = affine_compose(&stage->from_world, &cameras->to_world[i]);
        DVec3 corners[4];
        for (int k = 0; k < 4; k++)
            corners[k] = affine_point(&to_stage,
                                      dvec3_scale(dvec3(k == 1 || k == 2 ? 0.6 : -0.6, k < 2 ? 0.4 : -0.4, 1), depth));
        for (int k = 0; k < 4; k++) {
            stage_line(stage, affine_column(&to_stage, 3), corners[k], radius, CAMERA_RED, CAMERA_RED);
            stage_line(stage, corners[k], corners[(k + 1) % 4], radius, CAMERA_RED, CAMERA_RED);
        }
    }
    return STATUS_OK;
}
