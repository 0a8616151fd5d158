/* What the 3D view (daemon/console/view.js) shows: a light copy in the object's own coordinates, and beside it, as
 * `summary.display`, what `picture` would decide about it:
 *
 *     to_view     4×4, from those coordinates to true lengths with z up
 *     unit        of those lengths, if it is known; `in_degrees` if x and y are angles
 *     low, high   the box, in those lengths, around all but the strays
 *     paints      each way to colour it: `name`, `kind`, `per_face`, and `low`, `high` and `colormap` or
 * `full_brightness` paint       the name of the first to show, if any colormaps   lists of red, green, blue, … cameras
 * a bundle's: `name`, and `to_world` from its right, down and forward */
#include "daemon/engine/bulk.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/poses.h"
#include "daemon/methods/clouds/subset.h"
#include "daemon/methods/picture/cameras.h"
#include "daemon/methods/picture/decimate.h"
#include "daemon/methods/picture/paint.h"
#include "protocol/object_check.h"

static Status preview_plan(Job *job, const PreviewRequest *request)
{
    int64_t count = element_count(request->object);
    if (count == 0)
        return INVALID_FIELD("object", "The %s is empty, so there is nothing to show.",
                             kind_name(request->object->kind));
    /* A thinned mesh may keep three vertices for each face, where the whole one has a half. */
    double share = (double)request->size / (double)count * (request->object->kind == KIND_CLOUD ? 1 : 6);
    job->plan = (Plan){.result_bytes = (size_t)(fmin(share, 1) * (double)object_bytes(request->object)), .gpu_ms = 100};
    return STATUS_OK;
}

static json_t *point_to_json(DVec3 point)
{
    return json_pack("[ooo]", json_number_or_null(point.x), json_number_or_null(point.y), json_number_or_null(point.z));
}

static json_t *cameras_to_json(const Object *bundle, const Cameras *cameras)
{
    const Array *rows = object_find(bundle, poses_name(bundle));
    const json_t *names = json_object_get(bundle->attributes, "image_names");
    json_t *list = json_array();
    for (int64_t row = 0, placed = 0; row < rows->shape[0]; row++)
        if (!pose_is_unregistered(rows, row))
            json_array_append_new(list, json_pack("{so so}", "name",
                                                  names ? json_copy(json_array_get(names, (size_t)row))
                                                        : json_sprintf("%lld", (long long)row),
                                                  "to_world", affine_to_json(&cameras->to_world[placed++])));
    return list;
}

/* A bundle that does not say which way is up has that of its cameras. */
static Status choose_frame(const Object *object, const Cameras *cameras, json_t *display, Affine *to_view)
{
    Frame frame;
    if (frame_of(object, false, &frame) != STATUS_OK)
        frame = (Frame){0}; /* its crs is only a label */
    TRY(object_lengths(object, to_view));
    const char *up = object_text(object, "up");
    Affine axes = affine_identity();
    if (up && strcmp(up, "y") == 0 && object_positions(object)->shape[1] == 3)
        axes = affine_from_columns(dvec3(1, 0, 0), dvec3(0, 0, -1), dvec3(0, 1, 0), dvec3(0, 0, 0));
    else if (object->kind == KIND_BUNDLE && !up && (!frame.crs || frame.geocentric))
        axes = cameras_upright_frame(cameras);
    Affine to_axes = affine_inverse(&axes);
    *to_view = affine_compose(&to_axes, to_view);

    const char *unit = frame.crs ? NULL : object_text(object, "units");
    for (const char *const *name = NAMES("m", "km", "ft", "us-ft"); *name && !unit; name++)
        unit = fabs(frame.unit / metres_per_unit(*name) - 1) < 1e-7 ? *name : NULL;
    json_object_update_new(display, json_pack("{so ss* sb}", "to_view", affine_to_json(to_view), "unit", unit,
                                              "in_degrees", frame.in_degrees));
    return STATUS_OK;
}

static Status add_box(Arena *arena, const Object *light, const Cameras *cameras, const Affine *to_view, json_t *display)
{
    DBox box;
    if (cameras->count > 0) {
        Affine rows =
            affine_from_columns(affine_row(to_view, 0), affine_row(to_view, 1), affine_row(to_view, 2), dvec3(0, 0, 0));
        TRY(cameras_scene_box(arena, cameras, light, &rows, &box));
    } else {
        TRY(light->kind == KIND_CLOUD ? cloud_bulk(light, &box) : object_bounds(light, &box));
        box = dbox_is_empty(box) ? (DBox){0} : affine_box(to_view, box);
    }
    json_object_update_new(display,
                           json_pack("{so so}", "low", point_to_json(box.low), "high", point_to_json(box.high)));
    return STATUS_OK;
}

static json_t *colormap_to_json(Colormap colormap)
{
    Color steps[COLORMAP_STEPS];
    colormap_compute(colormap, steps);
    json_t *list = json_array();
    for (int i = 0; i < 3 * COLORMAP_STEPS; i++)
        json_array_append_new(list, json_integer(steps[i / 3].channels[i % 3]));
    return list;
}

static Status add_paint(const Object *light, const char *field, json_t *paints)
{
    static const char *const kinds[] = {
        [PAINT_NUMBERS] = "numbers", [PAINT_Z] = "z", [PAINT_COLORS] = "colors", [PAINT_NORMALS] = "normals"};
    PictureRequest request = {light, .field = field, .colormap = -1};
    Paint paint;
    if (paint_choose(&request, &paint) != STATUS_OK)
        return STATUS_OK; /* it has nothing to show */
    Arena arena = {0};
    Status status = paint_fit(&arena, &request, &paint);
    arena_release(&arena);
    TRY(status);
    json_array_append_new(paints, json_pack("{ss ss sb so so ss sf}", "name", field, "kind", kinds[paint.kind],
                                            "per_face", paint.per_face, "low", json_number_or_null(paint.low), "high",
                                            json_number_or_null(paint.high), "colormap",
                                            paint.colormap == COLORMAP_COOLWARM ? "coolwarm" : "viridis",
                                            "full_brightness", paint.full_brightness));
    return STATUS_OK;
}

static Status add_paints(Job *job, const Object *light, json_t *display)
{
    Paint first;
    if (paint_choose(&(PictureRequest){light, .colormap = -1}, &first) != STATUS_OK)
        first.name = NULL;
    json_object_update_new(display, json_pack("{s[] ss* s{so so}}", "paints", "paint", first.name, "colormaps",
                                              "viridis", colormap_to_json(COLORMAP_VIRIDIS), "coolwarm",
                                              colormap_to_json(COLORMAP_COOLWARM)));
    json_t *paints = json_object_get(display, "paints");
    if (!object_find(light, "z"))
        TRY(add_paint(light, "z", paints));
    for (const Member *member = light->members; member < light->members + light->member_count; member++) {
        TRY(compute_progress(job->compute, 0.9));
        if (object_is_field(light, member->name))
            TRY(add_paint(light, member->name, paints));
    }
    return STATUS_OK;
}

static Status preview_run(Job *job, const PreviewRequest *request, Object *result)
{
    const Object *object = request->object;
    Arena *arena = &job->compute->arena;
    json_object_set_new(job->summary, "display", json_object());
    json_t *display = json_object_get(job->summary, "display");
    compute_stage(job->compute, "thinning");
    Cameras cameras = {0};
    if (object->kind == KIND_BUNDLE) {
        TRY(cameras_open(arena, object, &cameras));
        json_object_set_new(display, "cameras", cameras_to_json(object, &cameras));
        result->kind = KIND_CLOUD;
        TRY(object_copy_place(result, object));
    } else {
        TRY(object_copy_attributes(result, object));
        json_object_del(result->attributes, "meta"); /* it describes the whole */
    }
    Affine to_view;
    TRY(choose_frame(object, &cameras, display, &to_view));
    TRY(decimate(job, object, &to_view, request->size, result));
    json_object_update_new(job->summary, json_pack("{sI sI}", "shown", (json_int_t)element_count(result), "total",
                                                   (json_int_t)element_count(object)));
    TRY(add_box(arena, result, &cameras, &to_view, display));
    return add_paints(job, result, display);
}

COMPUTE_HANDLER(preview, PreviewRequest, INPUTS_ON_HOST);
