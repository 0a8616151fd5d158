#include "kernels/solids/winding.h"

KERNEL(winding_sites, args, thread)
{
    Site site;
    if (!site_load(&args->chunk, thread, &site) || (args->distances && !(args->distances[site.slot] > args->touch)))
        return;
    float winding = site.asked ? winding_at(&args->winding, site.position, args->winding.solid.thinnest_axis, 0) : NAN;
    if (!args->distances)
        site_write_f32(&args->chunk, &site, 0, winding);
    else if (fabsf(winding) > args->threshold)
        args->distances[site.slot] = -args->distances[site.slot];
}

/* The line of a row, and the depth of the row's first cell on it. */
DEVICE Line row_line(const WindingRowsArgs *args, uint32_t row, double *first_depth)
{
    const SiteChunk *chunk = &args->chunk;
    uint32_t y = row % (uint32_t)chunk->size[1], z = row / (uint32_t)chunk->size[1];
    DVec3 first = affine_point(&chunk->to_local, dvec3(chunk->start[0], chunk->start[1] + y, chunk->start[2] + z));

    /* The line's directions are rounded, so take them from the row's point nearest the mesh, however far off it starts.
     */
    DVec3 along = dvec3_scale(affine_column(&chunk->to_local, 0), 1 / args->step);
    *first_depth = dvec3_dot(along, first);
    DVec3 nearest = dvec3_add_scaled(first, along, -*first_depth);
    Line line = args->line;
    line.at_u = (float)dvec3_dot(dvec3_from(line.u), nearest);
    line.at_v = (float)dvec3_dot(dvec3_from(line.v), nearest);
    return line;
}

/* Finds the crossings just past the cells of one run; a row's last run takes all that lie beyond it too. */
KERNEL(winding_cross_runs, args, run)
{
    uint32_t rows = (uint32_t)args->chunk.size[1] * args->chunk.size[2], row = (uint32_t)run % rows;
    int32_t length = args->chunk.size[0], first = (int32_t)((uint32_t)run / rows) * WINDING_RUN_CELLS;
    int32_t end = min_i(first + WINDING_RUN_CELLS, length);
    double first_depth;
    Line line = row_line(args, row, &first_depth);
    if (!(fabsf(line.at_u) + fabsf(line.at_v) < FAR_AWAY))
        return;
    uint32_t stack[BVH_MOST_DEPTH + 1];
    LineTraversal traversal =
        line_traversal_start(&args->solid, &line, (float)(first_depth + first * args->step),
                             end < length ? (float)(first_depth + end * args->step) : INFINITY, stack);
    for (const SolidTriangle *triangle; (triangle = line_traversal_next(&args->solid, &traversal, stack));) {
        float depth = 0;
        int weight = line_crosses(&line, triangle, &depth);
        if (weight == 0)
            continue;
        double cell = fmin(ceil((depth - first_depth) / args->step), (double)length) - 1;
        if (cell >= first && cell < end)
            args->crossings[(int64_t)row * length + (int32_t)cell] += (uint32_t)weight;
    }
}

/* Whether the boundary term of a cell that is `away` along the row cannot have changed by `margin` here. */
DEVICE bool term_decides(BoundaryTerm term, float away, float margin)
{
    return term.slope * away < margin * (1 - away / term.radius);
}

KERNEL(winding_sign_runs, args, run)
{
    uint32_t row = (uint32_t)run / (uint32_t)args->row_runs;
    int32_t length = args->chunk.size[0], first = (int32_t)(run - (int64_t)row * args->row_runs) * args->run_cells;
    const uint32_t *before = args->crossings + (int64_t)row * length;
    float *distances = args->distances + (int64_t)row * length;
    BoundaryTerm term = {0, INFINITY, INFINITY};
    int32_t term_cell = first - 1;
    for (int32_t cell = first; cell < min_i(first + args->run_cells, length); cell++) {
        if (!(distances[cell] > args->touch))
            continue;
        float crossed = (float)(int32_t)(before[length] - before[cell]);
        float margin = fabsf(fabsf(crossed + term.winding) - args->threshold);
        if (args->solid.boundary_count && !term_decides(term, (float)(cell - term_cell) * (float)args->step, margin)) {
            double first_depth;
            Line line = row_line(args, row, &first_depth);
            term = boundary_term(&args->solid, &line, (float)(first_depth + cell * args->step));
            term_cell = cell;
        }
        if (fabsf(crossed + term.winding) > args->threshold)
            distances[cell] = -distances[cell];
    }
}
