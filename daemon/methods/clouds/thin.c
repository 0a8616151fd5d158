/* Of each cubic cell, the point nearest its centre. */
#include "daemon/engine/cache.h"
#include "daemon/engine/placement.h"
#include "daemon/methods/clouds/subset.h"
#include "protocol/methods/clouds.h"

static uint32_t table_size(int64_t points)
{
    return (uint32_t)(points + points / 2 + 1);
}

static Status thin_plan(Job *job, const ThinRequest *request)
{
    Affine *to_lengths;
    TRY(ARENA_NEW(&job->arena, 1, &to_lengths));
    job->prepared = to_lengths;
    TRY_FIELD("cloud", object_lengths(request->cloud, to_lengths));
    const Array *points = object_positions(request->cloud);
    subset_plan(job, request->cloud, array_bytes(points) + table_size(points->shape[0]) * sizeof(uint32_t),
                2e-7 * (double)points->shape[0]);
    return STATUS_OK;
}

static Status thin_run(Job *job, const ThinRequest *request, Object *result)
{
    Compute *compute = job->compute;
    const Array *points = object_positions(request->cloud);
    int64_t count = points->shape[0];
    ThinArgs args = {.points = positions_of(points, NULL),
                     .to_lengths = *(const Affine *)job->prepared,
                     .spacing = request->spacing,
                     .table_size = table_size(count)};
    compute_stage(compute, "thin");
    TRY(DEVICE_NEW(compute, "flags", count, &args.flags));
    if (count > 0) {
        TRY(cache_array(job, points, &args.points.data));
        TRY(DEVICE_NEW(compute, "cells", args.table_size, &args.table));
        compute_fill(compute, args.flags, SITE_FAILS, (size_t)count);
        compute_fill(compute, args.table, 0xff, args.table_size * sizeof *args.table);
        LAUNCH(compute, contend_for_cells, count, &args);
        LAUNCH(compute, flag_winners, args.table_size, &args);
        compute_free(compute, args.table);
        TRY(cache_let_go(job, args.points.data));
    }
    return subset_take(job, request->cloud, &(Flags){args.flags}, result);
}

COMPUTE_HANDLER(thin, ThinRequest, INPUTS_ANYWHERE);
