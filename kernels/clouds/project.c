#include "kernels/clouds/project.h"

#include "kernels/backend/compute.h"

enum { MANY_SITES = 1 << 20 };

Status project_chunk(Compute *compute, const SiteChunk *chunk, const Projection *projection, double progress_share)
{
    ProjectArgs args = {{*chunk, projection->query, .distances = chunk->outputs[PROJECT_DISTANCE]},
                        *projection,
                        .distance_only = projection->sign == UNSIGNED && !projection->by_facing};
    NearestArgs *search = &args.search;
    for (int output = PROJECT_CLOSEST; output <= PROJECT_PLANE_DISTANCE; output++)
        args.distance_only &= !chunk->outputs[output];
    TRY(transfer_alloc_items(compute, "nearest primitives", chunk->count, sizeof *search->results, &search->results));

    /* The CPU takes the chunk in slices, between which the job can be cancelled. */
    int64_t slice = min_i64(chunk->threads, compute->tuning->searched_sites);
    for (; search->first < chunk->threads; search->first += slice) {
        int64_t count = min_i64(slice, chunk->threads - search->first);
        search->end = search->first + count;
        args.finishers = args.distance_only && count >= MANY_SITES ? divide_up(count, MOST_PER_FINISHER) : count;
        TRY(compute_progress(compute, progress_share * (double)search->first / (double)chunk->threads));
        compute_stage(compute, "search");
        LAUNCH(compute, find_nearest, count, search);
        compute_stage(compute, "outputs");
        LAUNCH(compute, finish_projection, args.finishers, &args);
    }
    compute_free(compute, search->results);
    return STATUS_OK;
}
