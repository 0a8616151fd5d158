/* A mesh as a grid of distances, heights or depths, by parallel rays or through a pinhole. */
#include "daemon/engine/job.h"
#include "daemon/methods/rays/scene.h"
#include "daemon/methods/rays/view.h"

typedef struct {
    Target scene;
    PixelRays view;
    SitesRequest sites;
} MapPlan;

/* From where parallel rays start. */
typedef struct {
    DVec3 corner, sides[2];
} Rectangle;

static const char *first_parallel_field(const DistanceMapRequest *request)
{
    const Array *arrays[] = {&request->direction, &request->spacing, &request->shape,
                             &request->corner,    &request->x_range, &request->y_range};
    const char *names[] = {"direction", "spacing", "shape", "corner", "x_range", "y_range"};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        if (array_given(arrays[i]))
            return names[i];
    return NULL;
}

static Status lay_out_pinhole(Job *job, const DistanceMapRequest *request, MapPlan *plan, Object *pixels)
{
    const CameraRequest *camera = &request->camera;
    if (first_parallel_field(request))
        return INVALID_FIELD(first_parallel_field(request),
                             "It is for parallel rays; leave out either it or `camera`.");
    if (camera->width == INTEGER_ABSENT || camera->height == INTEGER_ABSENT)
        return INVALID_FIELD(camera->width == INTEGER_ABSENT ? "camera.width" : "camera.height",
                             "The camera needs its `width` and `height`, in pixels.");
    if (!job->request.options.outputs)
        job->request.outputs = 1u << MAP_DEPTH;
    grid_set_shape(&pixels->grid, 2, (int64_t[]){camera->height, camera->width});
    return view_from_camera(camera, &plan->view);
}

static DVec3 vector_of(const Array *array)
{
    return dvec3(array_get(array, 0), array_get(array, 1), array_get(array, 2));
}

static Status given_rectangle(const DistanceMapRequest *request, Rectangle *rectangle)
{
    const char *absent = !array_given(&request->corner)    ? "corner"
                         : !array_given(&request->x_range) ? "x_range"
                         : !array_given(&request->y_range) ? "y_range"
                                                           : NULL;
    if (absent)
        return INVALID_FIELD(absent, "A rectangle needs all of `corner`, `x_range` and `y_range`; give `%s` too.",
                             absent);
    *rectangle = (Rectangle){vector_of(&request->corner), {vector_of(&request->x_range), vector_of(&request->y_range)}};
    DVec3 x, y;
    TRY(direction_from_field(&request->x_range, "x_range", &x));
    TRY(direction_from_field(&request->y_range, "y_range", &y));
    if (dvec3_length(dvec3_cross(x, y)) < 1e-9)
        return INVALID_FIELD("y_range", "It is parallel to `x_range`; give two sides that meet at `corner`.");
    return STATUS_OK;
}

/* A mesh that is seen edge on gets a thin rectangle, so that its cells have a size. */
static Status covering_rectangle(const Target *scene, DVec3 direction, Rectangle *rectangle)
{
    Affine axes = view_axes(direction);
    DBox box;
    TRY(bounds_along(scene->object, "scene", &axes, &box));
    rectangle->corner = affine_point(&axes, box.low);
    for (int side = 0; side < 2; side++)
        rectangle->sides[side] =
            dvec3_scale(affine_column(&axes, side), fmax(dvec3_at(dbox_size(box), side), 1e-9 / scene->scale));
    return STATUS_OK;
}

/* Cells of a given spacing may overhang: on both sides alike if `centred`, so that their centres stay within. */
static Status divide_rectangle(const DistanceMapRequest *request, const Rectangle *rectangle, bool centred,
                               PixelRays *view, Grid *grid)
{
    bool by_shape = array_given(&request->shape);
    if (by_shape == array_given(&request->spacing))
        return INVALID_FIELD("spacing", "Give either `spacing` or `shape`, or a `camera` in their place.");
    int64_t shape[2];
    view->origin = rectangle->corner;
    for (int side = 0; side < 2; side++) {
        double length = dvec3_length(rectangle->sides[side]);
        double spacing = by_shape ? length / array_get(&request->shape, 1 - side)
                                  : array_get(&request->spacing, side % array_count(&request->spacing));
        double cells = by_shape ? array_get(&request->shape, 1 - side) : fmax(ceil(length / spacing - 1e-6), 1);
        if (!(cells <= INT32_MAX))
            return FAIL(STATUS_RESOURCE_EXHAUSTED,
                        "The map would be %.3g cells across; give a larger `spacing` or a "
                        "smaller `shape`.",
                        cells);
        shape[1 - side] = (int64_t)cells;
        DVec3 along = direction_unit(rectangle->sides[side]);
        *(side ? &view->down : &view->across) = dvec3_scale(along, spacing);
        double overhang = centred && !by_shape ? cells * spacing - length : 0;
        view->origin = dvec3_add_scaled(view->origin, along, (spacing - overhang) / 2);
    }
    grid_set_shape(grid, 2, shape);
    return STATUS_OK;
}

/* A level map of vertical rays is a raster like any other, whose values are heights above z = 0. */
static void place_grid(const PixelRays *view, Grid *grid)
{
    bool level = view->across.z == 0 && view->down.z == 0;
    DVec3 origin = view->origin;
    if (level && view->forward.x == 0 && view->forward.y == 0)
        origin.z = 0;
    DVec3 normal = level ? dvec3(0, 0, 1) : direction_unit(dvec3_cross(view->across, view->down));
    Affine cells = affine_from_columns(view->across, view->down, normal, origin);
    grid_set_affine(grid, &cells);
}

static bool has_rectangle(const DistanceMapRequest *request)
{
    return array_given(&request->corner) || array_given(&request->x_range) || array_given(&request->y_range);
}

static Status lay_out_parallel(Job *job, const DistanceMapRequest *request, MapPlan *plan, Object *pixels)
{
    if (job_wants(job, MAP_DEPTH))
        return INVALID_FIELD("outputs", "`depth` needs a `camera`; parallel rays give `distance` or `height`.");
    plan->view.forward = dvec3(0, 0, -1);
    if (array_given(&request->direction))
        TRY(direction_from_field(&request->direction, "direction", &plan->view.forward));
    Rectangle rectangle;
    TRY(has_rectangle(request) ? given_rectangle(request, &rectangle)
                               : covering_rectangle(&plan->scene, plan->view.forward, &rectangle));
    TRY(divide_rectangle(request, &rectangle, !has_rectangle(request), &plan->view, &pixels->grid));
    place_grid(&plan->view, &pixels->grid);
    return object_copy_place(pixels, request->scene);
}

static Status distance_map_plan(Job *job, const DistanceMapRequest *request)
{
    MapPlan *plan;
    Object *pixels;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    TRY(target_open(request->scene, "scene", NULL, &plan->scene));
    TRY(scene_check_limits(request->min_distance, request->max_distance));
    TRY(object_new_in(&job->arena, KIND_GRID, &pixels));
    TRY((request->camera.group.given ? lay_out_pinhole : lay_out_parallel)(job, request, plan, pixels));

    plan->sites = (SitesRequest){.at = {.object = pixels, .margin = NAN}, .margin = NAN};
    SitesQuery query = {.request = &plan->sites,
                        .outputs = {[CAST_DISTANCE] = {DTYPE_F32},
                                    [MAP_HEIGHT] = {DTYPE_F32},
                                    [CAST_INDEX] = {DTYPE_I32},
                                    [CAST_WEIGHTS] = {DTYPE_F32, 3},
                                    [CAST_NORMAL] = {DTYPE_F32, 3},
                                    [MAP_DEPTH] = {DTYPE_F32}},
                        .held_bytes = sizeof(uint32_t),
                        .site_bytes = sizeof(uint64_t),
                        .site_ns = 0.15};
    scene_plan(job, &plan->scene, &query);
    return sites_plan(job, &query);
}

static Status distance_map_run(Job *job, const DistanceMapRequest *request, Object *result)
{
    const MapPlan *plan = job->prepared;
    MapArgs args = {.view = view_in_frame(&plan->view, &plan->scene)};
    TRY(scene_for_casting(job, &plan->scene, request->min_distance, request->max_distance, &args.scene));
    args.least_distance = args.scene.min_distance;
    bool touches_mesh = !args.view.is_pinhole && !has_rectangle(request);
    if (touches_mesh && request->min_distance <= 0) { /* rounding must not hide a face in the plane itself */
        args.scene.min_distance = -0x1p-10;
        args.least_distance = 0;
    }
    return sites_run(job, &plan->scene.to_local, cast_map, &args, result);
}

COMPUTE_HANDLER(distance_map, DistanceMapRequest, INPUTS_ANYWHERE);
