#include "kernels/query/nearest/project.h"

#include "kernels/backend/compute.h"
#include "kernels/query/nearest/project_kernels.h"

enum { MANY_SITES = 1 << 20 };

Status project_chunk(Compute *compute, const SiteChunk *chunk, const Projection *projection, double progress_share)
{
    ProjectArgs args = {*chunk, *projection, .distance_only = projection->side == SIDE_IGNORED};
    for (int output = PROJECT_CLOSEST; output <= PROJECT_NORMAL; output++)
        args.distance_only &= !chunk->outputs[output];
    TRY(transfer_alloc_items(compute, "nearest primitives", chunk->count, sizeof *args.found, &args.found));

    /* A GPU takes the whole chunk in about as long as a CPU takes one slice. */
    int64_t slice = min_i64(chunk->threads, compute->tuning->searched_sites);
    for (; args.first < chunk->threads; args.first += slice) {
        int64_t count = min_i64(slice, chunk->threads - args.first);
        args.end = args.first + count;
        args.finishers = args.distance_only && count >= MANY_SITES ? divide_up(count, MOST_PER_FINISHER) : count;
        TRY(compute_progress(compute, progress_share * (double)args.first / (double)chunk->threads));
        compute_stage(compute, "search");
        LAUNCH(compute, search_sites, count, &args);
        compute_stage(compute, "outputs");
        LAUNCH(compute, finish_projection, args.finishers, &args);
    }
    compute_free(compute, args.found);
    return STATUS_OK;
}
