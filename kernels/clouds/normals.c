#include "kernels/clouds/normals.h"

#include "kernels/backend/compute.h"

/* Heap entries for one launch: enough to fill a GPU, or about 10 ms of a few cores. */
static int64_t batch_size(const Tuning *tuning, int64_t count, int neighbors)
{
    return min_i64(count, tuning->neighbor_entries / neighbors);
}

size_t normals_scratch_bytes(const Tuning *tuning, int64_t count, const NormalsOptions *options)
{
    size_t points = (size_t)count,
           heaps = (size_t)(batch_size(tuning, count, options->neighbors) * options->neighbors) * 8;
    if (options->facing != FACING_OUTWARD)
        return points * sizeof(Plane) + heaps;
    size_t links = points * MOST_LINKS * sizeof(uint32_t), joining = (points + 1) * 2 * sizeof(uint64_t);
    size_t summing = points * (sizeof(uint32_t) + sizeof(ComponentSums));
    return points * sizeof(Plane) + max_size(links + max_size(heaps, joining), summing);
}

static Status fit_planes(Compute *compute, const NormalGraph *graph, const NormalsOptions *options)
{
    uint32_t count = graph->tree.count;
    FitPlanesArgs args = {*graph, *options, .batch = (uint32_t)batch_size(compute->tuning, count, options->neighbors)};
    args.options.neighbors = (int)min_i64(options->neighbors, count);
    compute_stage(compute, "fit planes");
    TRY(DEVICE_NEW(compute, "neighbours", (int64_t)args.batch * args.options.neighbors, &args.heaps));
    for (; args.first < count; args.first += args.batch) {
        LAUNCH(compute, fit_planes, min_i64(args.batch, count - args.first), &args);
        TRY(compute_wait(compute));
        TRY(compute_progress(compute, 0.8 * args.first / count));
    }
    compute_free(compute, args.heaps);
    return STATUS_OK;
}

static Status grow_components(Compute *compute, ComponentsArgs *args)
{
    uint32_t count = args->graph.tree.count;
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "joined components", count, &args->joined));
    TRY(DEVICE_NEW(compute, "best links", count, &args->best_links));
    TRY(DEVICE_NEW(compute, "any joined", 1, &args->any_joined));
    LAUNCH(compute, start_components, count, args);
    for (uint32_t any_joined = 1; any_joined;) {
        compute_fill(compute, args->best_links, 0xff, count * sizeof *args->best_links);
        compute_fill(compute, args->any_joined, 0, sizeof any_joined);
        LAUNCH(compute, choose_links, count, args);
        LAUNCH(compute, join_components, count, args);
        LAUNCH(compute, flatten_components, count, args);
        TRY(compute_download(compute, &any_joined, args->any_joined, sizeof any_joined));
        TRY(compute_progress(compute, 0.8));
    }
    compute_free_since(compute, mark);
    return STATUS_OK;
}

/* Frees the graph's links. */
static Status turn_outward(Compute *compute, const NormalGraph *graph)
{
    uint32_t count = graph->tree.count;
    ComponentsArgs args = {*graph};
    compute_stage(compute, "orient");
    TRY(DEVICE_NEW(compute, "components", count, &args.memberships));
    TRY(grow_components(compute, &args));
    compute_free(compute, graph->links);
    TRY(DEVICE_NEW(compute, "sums of components", count, &args.sums));
    compute_fill(compute, args.sums, 0, count * sizeof *args.sums);
    LAUNCH(compute, sum_components, divide_up(count, SUMMED_RUN), &args);
    LAUNCH(compute, face_outward, count, &args);
    return STATUS_OK;
}

Status normals_estimate(Compute *compute, const NearestTree *tree, const NormalsOptions *options, Vec3 *normals)
{
    int64_t mark = compute_mark(compute);
    NormalGraph graph = {*tree};
    TRY(DEVICE_NEW(compute, "planes", tree->count, &graph.planes));
    if (options->facing == FACING_OUTWARD) {
        graph.link_count = (int)min_i64(min_i(options->neighbors, MOST_LINKS), tree->count);
        TRY(DEVICE_NEW(compute, "links", (int64_t)graph.link_count * tree->count, &graph.links));
    }
    TRY(fit_planes(compute, &graph, options));
    if (options->facing == FACING_OUTWARD)
        TRY(turn_outward(compute, &graph));
    LAUNCH(compute, scatter_normals, tree->count, &(ScatterNormalsArgs){graph, normals});
    compute_free_since(compute, mark);
    return STATUS_OK;
}
