#include "kernels/geometry/nearest/project.h"

#include "kernels/backend/compute.h"
#include "kernels/geometry/nearest/project_kernels.h"

Status project_chunk(Compute *compute, const SiteChunk *chunk, const Projection *projection)
{
    ProjectArgs args = {*chunk, *projection, .distance_only = projection->side == SIDE_IGNORED};
    for (int output = PROJECT_CLOSEST; output <= PROJECT_NORMAL; output++)
        args.distance_only &= !chunk->outputs[output];
    TRY(DEVICE_NEW(compute, "nearest primitives", chunk->count, &args.found));

    compute_stage(compute, "search");
    LAUNCH(compute, search_sites, chunk->threads, &args);
    compute_stage(compute, "outputs");
    LAUNCH(compute, finish_projection, chunk->threads, &args);
    compute_free(compute, args.found);
    return STATUS_OK;
}
