#include "kernels/bundle/problem.h"

#include "kernels/bundle/passes.h"

Scene problem_scene(const Tuning *tuning, const Problem *problem)
{
    int64_t cameras = problem->camera_count;
    int64_t wanted = divide_up(tuning->camera_groups, cameras);
    return (Scene){
        .camera_count = problem->camera_count,
        .node_count = problem->camera_count + problem->shared_lens_count,
        .columns = problem->needs_wide ? WIDE_COLUMNS : NARROW_COLUMNS,
        .splits = (int)min_i64(wanted, divide_up(problem->observation_count, cameras * 2 * BLOCK_THREADS)),
        .point_count = problem->point_count + problem->control_count,
        .own_points = problem->point_count,
        .loss = problem->loss,
        .forbids_behind = problem->forbids_behind,
        .slopes_need_pixels = problem->loss.kind != LOSS_NONE || problem->has_nvm_lens,
        .own_points_fixed = problem->points_fixed,
    };
}

typedef struct {
    const char *name;
    const void *host; /* NULL if the problem has none */
    size_t bytes;
    void *device_pointer;
} Upload;

enum { UPLOAD_COUNT = 13 };

typedef struct {
    Upload of[UPLOAD_COUNT];
} Uploads;

static Uploads list_uploads(const Problem *problem, Scene *scene, TrackSource *source)
{
    size_t cameras = problem->camera_count, lenses = problem->shared_lens_count, index = sizeof(int32_t);
    size_t control = problem->control_count, marks = problem->marks.count;
    return (Uploads){{
        {"views", problem->views, cameras * sizeof(View), &scene->views},
        {"free columns", problem->free_columns, (cameras + lenses) * index, &scene->free_columns},
        {"lens nodes", problem->lens_nodes, cameras * index, &scene->lens_nodes},
        {"sharer starts", problem->sharer_starts, (lenses + 1) * index, &scene->sharer_starts},
        {"sharers", problem->sharers, cameras * index, &scene->sharers},
        {"fixed points", problem->fixed_points, problem->point_count, &scene->fixed_points},
        {"control", problem->control, control * sizeof(Anchor), &scene->control},
        {"priors", problem->priors, problem->prior_count * sizeof(Anchor), &scene->priors},
        {"first priors", problem->first_priors, cameras * index, &scene->first_priors},
        {"control points", problem->control_points, control * sizeof(DVec3), &source->control_points},
        {"marked pixels", problem->marks.pixels.data, marks * sizeof(Pixel), &source->marks.pixels.data},
        {"marked cameras", problem->marks.cameras, marks * index, &source->marks.cameras},
        {"marked points", problem->marks.points, marks * index, &source->marks.points},
    }};
}

size_t problem_bytes(const Problem *problem)
{
    Uploads uploads = list_uploads(problem, &(Scene){0}, &(TrackSource){0});
    size_t bytes = 0;
    for (int i = 0; i < UPLOAD_COUNT; i++)
        bytes += uploads.of[i].host ? uploads.of[i].bytes : 0;
    return bytes;
}

Status problem_upload(Compute *compute, const Problem *problem, Scene *scene, TrackSource *source)
{
    source->marks = problem->marks;
    Uploads uploads = list_uploads(problem, scene, source);
    for (const Upload *upload = uploads.of; upload < uploads.of + UPLOAD_COUNT; upload++)
        if (upload->host)
            TRY(compute_upload_new(compute, upload->name, upload->host, upload->bytes, upload->device_pointer));
    return STATUS_OK;
}
