#include "kernels/geometry/nearest/project.h"

#include "kernels/backend/compute.h"

Status project_chunk(Compute *compute, const SiteChunk *chunk, const Projection *projection)
{
    ProjectArgs args = {*chunk, *projection, .distance_only = projection->side == SIDE_IGNORED};
    for (int output = PROJECT_CLOSEST; output <= PROJECT_NORMAL; output++)
        args.distance_only &= !chunk->outputs[output];
    TRY(DEVICE_NEW(compute, "nearest primitives", chunk->count, &args.found));

    compute_stage(compute, "search");
    if (projection->tree.corners == 3)
        LAUNCH(compute, search_triangles, chunk->threads, &args);
    else if (projection->tree.corners == 2)
        LAUNCH(compute, search_segments, chunk->threads, &args);
    else
        LAUNCH(compute, search_points, chunk->threads, &args);
    compute_stage(compute, "outputs");
    LAUNCH(compute, finish_projection, chunk->threads, &args);
    compute_free(compute, args.found);
    return STATUS_OK;
}
