/* Any object as an image. Only a mesh's rays need the device. */
#include "daemon/engine/job.h"
#include "daemon/methods/picture/cameras.h"
#include "daemon/methods/picture/legend.h"
#include "daemon/methods/picture/map.h"
#include "daemon/methods/picture/marks.h"
#include "daemon/methods/picture/surface.h"
#include "daemon/methods/rays/view.h"

typedef struct {
    Paint paint;
    Target mesh;
} PicturePlan;

static const double TALLEST = 1.25; /* a drawing's height over its width */

static bool is_map(const Object *object)
{
    return object->kind == KIND_GRID || object->kind == KIND_WEATHER;
}

static bool is_flat(const Object *object)
{
    return is_map(object) || object_positions(object)->shape[1] == 2;
}

static Affine viewer_axes(const PictureRequest *request)
{
    const PictureView *view = &request->view;
    int named = view->group.choice >= 0 && view->group.given ? view->group.choice
                : is_flat(request->object)                   ? VIEW_TOP
                                                             : VIEW_OBLIQUE;
    bool by_angles = view->group.given && view->group.choice < 0;
    return by_angles ? axes_from(view->azimuth, view->elevation) : axes_of_view(named);
}

static Status picture_plan(Job *job, const PictureRequest *request)
{
    PicturePlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    if (array_given(&request->range) && !(array_get(&request->range, 0) < array_get(&request->range, 1)))
        return INVALID_FIELD("range", "Give the low end first, and a high end above it.");
    if (object_site_count(request->object) == 0 && request->object->kind != KIND_WEATHER)
        return INVALID_FIELD("object", "The %s is empty, so there is nothing to draw.",
                             kind_name(request->object->kind));
    TRY(paint_choose(request, &plan->paint));
    job->plan = (Plan){.result_bytes = (size_t)(3 * request->width * (2 * request->width + 64)), .gpu_ms = 100};
    if (request->mesh && (request->object->kind != KIND_CLOUD || is_flat(request->object)))
        return INVALID_FIELD("mesh", "is for drawing a 3D cloud on; leave it out.");
    if (request->mesh || request->object->kind == KIND_MESH) {
        TRY(target_open(request->mesh ? request->mesh : request->object, request->mesh ? "mesh" : "object", NULL,
                        &plan->mesh));
        job->plan.min_bytes = job->plan.full_bytes = surface_device_bytes(job, &plan->mesh);
    }
    if (!job_wants_whole_object(job))
        job->request.options.format = "png";
    return STATUS_OK;
}

/* Makes the result a blank image, with an area for a drawing whose height over its width is `aspect`. */
static Status lay_out(const PictureRequest *request, const Paint *paint, double aspect, Object *result, Canvas *canvas,
                      Area *area)
{
    int width = (int)request->width, margin = width / 50, room = width - 2 * margin;
    aspect = isnan(aspect) ? 1 : fmin(fmax(aspect, 1 / 16.0), 16);
    *area = (Area){.top = margin, .width = (int)ceil(room * fmin(TALLEST / aspect, 1))};
    area->height = max_i((int)lround(area->width * aspect), 1);
    area->left = (width - area->width) / 2;
    int below = max_i(request->legend ? legend_height(paint, width) : 0, margin);
    *canvas = (Canvas){.width = width, .height = margin + area->height + below};

    Array layout = ARRAY_OF(DTYPE_U8, canvas->height, width, 3);
    result->kind = KIND_GRID;
    grid_set_shape(&result->grid, 2, layout.shape);
    TRY(object_add(result, "values", layout, &canvas->pixels));
    memset(canvas->pixels, 255, array_bytes(&layout));
    return STATUS_OK;
}

static Status draw_map(Job *job, const PictureRequest *request, Paint *paint, Object *result)
{
    Affine axes = viewer_axes(request);
    Map map;
    Canvas canvas;
    Area area;
    TRY(map_open(&job->compute->arena, request->object, affine_column(&axes, 2), paint, &map));
    TRY(paint_fit(&job->compute->arena, request, paint));
    TRY(lay_out(request, paint, map.aspect, result, &canvas, &area));
    TRY(map_draw(job, &map, paint, &canvas, area));
    canvas_outline(&canvas, area, color_mix(PAPER, INK, 0.4));
    if (request->legend)
        legend_draw(&canvas, paint, map.note);
    return STATUS_OK;
}

static Status frame_object(Job *job, const PictureRequest *request, Cameras *cameras, Affine *axes, DBox *box)
{
    *axes = viewer_axes(request);
    if (request->mesh)
        return bounds_along(request->mesh, "mesh", axes, box);
    if (request->object->kind != KIND_BUNDLE)
        return bounds_along(request->object, "object", axes, box);
    TRY(cameras_open(&job->compute->arena, request->object, cameras));
    Affine upright = cameras_upright_frame(cameras);
    *axes = affine_compose(&upright, axes);
    return cameras_scene_box(&job->compute->arena, cameras, request->object, axes, box);
}

static Status fill_stage(Job *job, const Object *object, const Paint *paint, const Cameras *cameras, Stage *stage)
{
    const Target *mesh = &((PicturePlan *)job->prepared)->mesh;
    if (object->kind == KIND_CLOUD && mesh->object) {
        TRY(surface_draw(job, mesh, &(Paint){.steps = {color_dimmed(PAPER, 0.85)}}, stage));
        return points_tint(job, object, paint, stage);
    }
    switch (object->kind) {
    case KIND_MESH:
        return surface_draw(job, mesh, paint, stage);
    case KIND_POLYLINE:
        return segments_draw(job, object, paint, stage);
    case KIND_BUNDLE:
        TRY(points_draw(job, object, paint, 0.4, stage));
        return cameras_draw(job, cameras, stage);
    default:
        return points_draw(job, object, paint, is_flat(object) ? 0.6 : 1, stage);
    }
}

static Status draw_in_space(Job *job, const PictureRequest *request, Paint *paint, Object *result)
{
    const Object *object = request->object;
    Cameras cameras = {0};
    Affine axes;
    DBox box;
    Canvas canvas;
    Area area;
    Stage stage;
    TRY(paint_fit(&job->compute->arena, request, paint));
    TRY(frame_object(job, request, &cameras, &axes, &box));
    double aspect = dbox_size(box).y / dbox_size(box).x;
    TRY(lay_out(request, paint, fmin(fmax(aspect, 0.25), 0.9), result, &canvas, &area));
    TRY(stage_open(&job->compute->arena, &axes, box, area, &stage));
    compute_progress_span(job->compute, 0, 0.7);
    TRY(fill_stage(job, object, paint, &cameras, &stage));

    compute_progress_span(job->compute, 0.7, 1);
    bool is_solid = object->kind == KIND_MESH || (object->kind == KIND_CLOUD && !is_flat(object));
    TRY(stage_draw(job, &stage, is_solid ? 0.6 : 0, &canvas, area));
    if (request->legend)
        legend_draw(&canvas, paint, "");
    return STATUS_OK;
}

static Status picture_run(Job *job, const PictureRequest *request, Object *result)
{
    Paint paint = ((PicturePlan *)job->prepared)->paint;
    compute_stage(job->compute, "drawing");
    return (is_map(request->object) ? draw_map : draw_in_space)(job, request, &paint, result);
}

COMPUTE_HANDLER(picture, PictureRequest, INPUTS_ON_HOST);
