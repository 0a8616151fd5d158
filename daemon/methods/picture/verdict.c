#include "daemon/methods/picture/verdict.h"

#include "daemon/methods/picture/surface.h"
#include "protocol/formats/report/inspection.h"

enum { WIDTH = 560, POINTS_PER_PROGRESS = 1 << 12 };

/* In the order of the report. */
static const int views[INSPECTION_VIEW_COUNT] = {VIEW_TOP, VIEW_FRONT, VIEW_LEFT, VIEW_BOTTOM, VIEW_BACK, VIEW_RIGHT};

const Method verdict_method = {
    .name = "verdict",
    .fields = (const Field[]){{FIELD(VerdictRequest, part, FIELD_OBJECT)}, {0}},
    .request_size = sizeof(VerdictRequest),
    .computes = true,
};

static Color color_of(uint32_t rgb)
{
    return (Color){{(uint8_t)(rgb >> 16), (uint8_t)(rgb >> 8), (uint8_t)rgb}};
}

static Status verdict_plan(Job *job, const VerdictRequest *request)
{
    Target *part;
    TRY(ARENA_NEW(&job->arena, 1, &part));
    job->prepared = part;
    TRY(target_open(request->part, "part", NULL, part));
    size_t bytes = surface_device_bytes(job, part);
    job->plan = (Plan){bytes, bytes, (size_t)INSPECTION_VIEW_COUNT * WIDTH * WIDTH * 3, 100};
    return STATUS_OK;
}

static Status tint_part(Job *job, const VerdictRequest *request, DVec3 forward, Arena *arena, Stage *stage)
{
    const float *deviations = array_data(object_find(request->measured, "deviation"));
    const DVec3 *feet = array_data(object_find(request->measured, "foot"));
    const Vec3 *normals = array_data(object_find(request->measured, "foot_normal"));
    double radius = fmin(fmax(1.2 * request->radius * stage_scale(stage), 2), stage->width / 30.0);
    TRY(stage_begin_tints(arena, stage));
    for (int64_t i = 0; i < object_site_count(request->measured); i++) {
        if (i % POINTS_PER_PROGRESS == 0)
            TRY(compute_progress(job->compute, 1));
        DVec3 normal = dvec3_from(normals[i]);
        if (!(dvec3_dot(normal, forward) < -0.02))
            continue;
        uint32_t rgb = fabsf(deviations[i]) <= request->tolerance ? COLOR_WITHIN
                       : deviations[i] > 0                        ? COLOR_ABOVE
                                                                  : COLOR_BELOW;
        stage_tint(stage, affine_point(&stage->from_world, feet[i]), radius, normal,
                   color_dimmed(color_of(rgb), 0.45 + 0.55 * stage_light(stage, normal)));
    }
    return STATUS_OK;
}

static Status draw_view(Job *job, const VerdictRequest *request, int view, DVec3 size, Arena *arena, Canvas canvas)
{
    const Target *part = job->prepared;
    Affine axes = axes_of_view(view), to_axes = affine_inverse(&axes);
    DVec3 centre = affine_point(&to_axes, dbox_centre(part->box));
    Area area = {0, 0, canvas.width, canvas.height};
    Stage stage;
    TRY(stage_open(arena, &axes, (DBox){dvec3_add_scaled(centre, size, -0.5), dvec3_add_scaled(centre, size, 0.5)},
                   area, &stage));
    TRY(surface_draw(job, part, &(Paint){.steps = {color_of(COLOR_UNSEEN)}}, &stage));
    TRY(tint_part(job, request, affine_column(&axes, 2), arena, &stage));
    return stage_draw(job, &stage, 0.6, &canvas, area);
}

/* All six have one scale. */
static Status verdict_run(Job *job, const VerdictRequest *request, Object *result)
{
    DVec3 part = dbox_size(((const Target *)job->prepared)->box),
          size = dvec3(fmax(part.x, part.y), fmax(part.y, part.z), 0);
    Canvas canvas = {.width = WIDTH, .height = (int)(WIDTH * clamp_f((float)(size.y / size.x), 0.4f, 0.85f))};
    TRY(object_add(result, INSPECTION_VIEWS, ARRAY_OF(DTYPE_U8, INSPECTION_VIEW_COUNT, canvas.height, WIDTH, 3),
                   &canvas.pixels));
    for (int i = 0; i < INSPECTION_VIEW_COUNT; i++, canvas.pixels += (size_t)3 * WIDTH * (size_t)canvas.height) {
        Arena arena = {0};
        int64_t mark = compute_mark(job->compute);
        compute_progress_span(job->compute, (double)i / INSPECTION_VIEW_COUNT, (i + 1.0) / INSPECTION_VIEW_COUNT);
        Status status = draw_view(job, request, views[i], size, &arena, canvas);
        arena_release(&arena);
        TRY(status);
        compute_free_since(job->compute, mark);
    }
    return STATUS_OK;
}

COMPUTE_HANDLER(verdict, VerdictRequest, INPUTS_ON_HOST);
