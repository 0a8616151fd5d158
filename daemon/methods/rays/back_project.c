/* A depth map as a cloud. */
#include "kernels/rays/back_project.h"

#include "daemon/engine/generate.h"
#include "daemon/engine/job.h"
#include "daemon/methods/rays/view.h"
#include "protocol/object_check.h"

typedef struct {
    const Array *depths;
    BackProjectArgs args;
    Generator generator;
} BackProjectPlan;

static Status pick_depths(const BackProjectRequest *request, const Array **depths)
{
    const Grid *grid = &request->grid->grid;
    const CameraRequest *camera = &request->camera;
    const char *name = !request->field && object_find(request->grid, "depth") ? "depth" : request->field;
    const Member *field;
    TRY(object_pick_field(request->grid, name, &field));
    *depths = &field->array;
    if (grid->rank != 2 || array_count(*depths) != object_site_count(request->grid))
        return INVALID_FIELD("grid", "A depth map is 2D, with one number a pixel, but `%s` has the shape %s.",
                             field->name, array_shape_text(*depths).text);
    if ((camera->width != INTEGER_ABSENT && camera->width != grid->size[0]) ||
        (camera->height != INTEGER_ABSENT && camera->height != grid->size[1]))
        return INVALID_FIELD("camera",
                             "Its size is not the depth map's, which is %lld wide and %lld high; scale the "
                             "camera to that size.",
                             (long long)grid->size[0], (long long)grid->size[1]);
    if (array_count(*depths) > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "A depth map may have at most %d pixels; crop it.", INT32_MAX);
    return STATUS_OK;
}

static Status back_project_plan(Job *job, const BackProjectRequest *request)
{
    BackProjectPlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    TRY(pick_depths(request, &plan->depths));
    int64_t pixels = array_count(plan->depths);
    bool is_double = plan->depths->dtype != DTYPE_F32 || array_given(&request->camera.pose);
    plan->args = (BackProjectArgs){.dtype = plan->depths->dtype,
                                   .width = request->grid->grid.size[0],
                                   .pixel_count = pixels,
                                   .scale = request->scale,
                                   .points_are_double = is_double};
    plan->generator = (Generator){.arrays = {{"points", is_double ? DTYPE_F64 : DTYPE_F32, 3}},
                                  .array_count = 1,
                                  .count = pixels,
                                  .keep = job->request.options.keep,
                                  .held_bytes = array_bytes(plan->depths) + (size_t)(pixels + 1) * sizeof(uint32_t) +
                                                compute_scan_bytes(pixels + 1)};
    job->plan = generator_plan(job, &plan->generator);
    return view_from_camera(&request->camera, &plan->args.view);
}

static Status back_project_run(Job *job, const BackProjectRequest *request, Object *result)
{
    BackProjectPlan *plan = job->prepared;
    BackProjectArgs *args = &plan->args;
    uint32_t readings;
    compute_stage(job->compute, "readings");
    TRY(cache_array(job, plan->depths, &args->depths));
    TRY(DEVICE_NEW(job->compute, "reading ranks", args->pixel_count + 1, &args->starts));
    LAUNCH(job->compute, depth_readings, args->pixel_count + 1, args);
    TRY(compute_scan(job->compute, args->starts, args->starts, args->pixel_count + 1));
    TRY(compute_download(job->compute, &readings, &args->starts[args->pixel_count], sizeof readings));

    Generator generator = plan->generator;
    generator.count = readings;
    return generator_run(job, &generator, &kernel_depth_points, &args->span, job->granted_bytes, result);
}

COMPUTE_HANDLER(back_project, BackProjectRequest, INPUTS_ANYWHERE);
