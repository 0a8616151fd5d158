#include "kernels/clouds/normals.h"

#include "kernels/backend/compute.h"
#include "kernels/clouds/neighbors.h"

enum { SKY_SAMPLE = 1 << 15 }; /* points that tell whether a cloud is a height field */

size_t normals_scratch_bytes(const Tuning *tuning, int64_t count, const NormalsOptions *options)
{
    size_t points = (size_t)count + 16; /* which covers the few single values */
    size_t heaps = (size_t)neighbor_batch(tuning, count, options->neighbors) * neighbor_heap_bytes(options->neighbors);
    if (options->facing != FACING_OUTWARD)
        return points * sizeof(Plane) + heaps;
    size_t links = points * MOST_LINKS * sizeof(uint32_t), components = points * (sizeof(uint32_t) + 1);
    size_t joining = components + points * (sizeof(uint32_t) + 1 + sizeof(Votes));
    return points * sizeof(Plane) +
           max_size(links + max_size(heaps, joining), components + points * sizeof(ComponentSums));
}

/* Of k points that are scattered at random on a plane, the roundness is below r with the chance r^(k/2 - 1). */
static float least_roundness(int neighbors)
{
    const double chance = 1e-5;
    return (float)fmin(fmax(pow(chance, 2.0 / max_i(neighbors - 2, 1)), 1e-5), 0.3);
}

static Status fit_planes(Compute *compute, const NormalGraph *graph, const NormalsOptions *options)
{
    int64_t count = graph->tree.count, batch = neighbor_batch(compute->tuning, count, options->neighbors);
    FitPlanesArgs args = {*graph, *options, .least_roundness = least_roundness(options->neighbors)};
    compute_stage(compute, "fit planes");
    if (neighbor_heap_bytes(options->neighbors))
        TRY(DEVICE_NEW(compute, "neighbours", batch * options->neighbors, &args.heaps));
    for (; args.first < count; args.first += (uint32_t)batch) {
        LAUNCH(compute, fit_planes, min_i64(batch, count - args.first), &args);
        TRY(compute_wait(compute));
        TRY(compute_progress(compute, 0.7 * args.first / (double)count));
    }
    compute_free(compute, args.heaps);
    return STATUS_OK;
}

/* A closed shape covers as much as it leaves open, and a town a little. What is scanned from the side covers little
 * too, but it is steep: the steeper a cloud, the less it may cover. */
static bool is_height_field(const SkySums *sums)
{
    double level = (double)sums->open / (double)sums->weight;
    return level > 0.125 && (double)sums->covered < 0.5 * pow(level, 4) * (double)sums->open;
}

/* A sample tells whether the cloud is a height field. If so, this sets components->skies. */
static Status look_up(Compute *compute, ComponentsArgs *components)
{
    int64_t count = components->graph.tree.count;
    SkyArgs args = {components->graph, components->up, .stride = (uint32_t)divide_up(count, SKY_SAMPLE)};
    SkySums sums;
    compute_stage(compute, "look up");
    TRY(DEVICE_NEW(compute, "skies", count, &args.skies));
    TRY(DEVICE_NEW(compute, "sums of skies", 1, &args.sums));
    compute_fill(compute, args.sums, 0, sizeof sums);
    LAUNCH(compute, sum_flatness, divide_up(count, args.stride), &args);
    TRY(compute_download(compute, &sums, args.sums, sizeof sums));
    args.least_flatness = 0.25f * (float)sums.squared_weight / (float)(sums.weight + 1);
    LAUNCH(compute, look_up, divide_up(count, args.stride), &args);
    TRY(compute_download(compute, &sums, args.sums, sizeof sums));
    components->skies = is_height_field(&sums) ? args.skies : NULL;
    if (!components->skies || args.stride == 1)
        return STATUS_OK;

    args.sums = NULL;
    args.stride = 1;
    int64_t batch = neighbor_batch(compute->tuning, count, MOST_LINKS);
    for (; args.first < count; args.first += (uint32_t)batch) {
        LAUNCH(compute, look_up, min_i64(batch, count - args.first), &args);
        TRY(compute_progress(compute, 0.7));
    }
    return STATUS_OK;
}

static Status grow_components(Compute *compute, ComponentsArgs *args, bool smooth_only)
{
    uint32_t count = args->graph.tree.count;
    args->smooth_only = smooth_only;
    TRY(DEVICE_NEW(compute, "best links", count, &args->best_links));
    for (uint32_t any_joined = 1; any_joined;) {
        compute_fill(compute, args->best_links, 0xff, count * sizeof *args->best_links);
        compute_fill(compute, args->any_joined, 0, sizeof any_joined);
        LAUNCH(compute, choose_links, count, args);
        LAUNCH(compute, join_components, count, args);
        LAUNCH(compute, flatten_components, count, args);
        TRY(compute_download(compute, &any_joined, args->any_joined, sizeof any_joined));
        TRY(compute_progress(compute, 0.8));
    }
    compute_free(compute, args->best_links);
    return STATUS_OK;
}

static Status join_open_patches(Compute *compute, ComponentsArgs *args)
{
    uint32_t count = args->graph.tree.count;
    TRY(grow_components(compute, args, true));
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "votes", count, &args->votes));
    compute_fill(compute, args->votes, 0, count * sizeof *args->votes);
    LAUNCH(compute, count_votes, divide_up(count, SUMMED_RUN), args);
    LAUNCH(compute, find_first_open, count, args);
    LAUNCH(compute, join_open, count, args);
    LAUNCH(compute, flatten_components, count, args);
    compute_free_since(compute, mark);
    return STATUS_OK;
}

static Status find_components(Compute *compute, ComponentsArgs *args)
{
    uint32_t count = args->graph.tree.count;
    compute_stage(compute, "orient");
    TRY(DEVICE_NEW(compute, "components", count, &args->memberships));
    TRY(DEVICE_NEW(compute, "first open patch", 1, &args->first_open));
    compute_fill(compute, args->first_open, 0xff, sizeof *args->first_open);
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "joined components", count, &args->joined));
    TRY(DEVICE_NEW(compute, "inner points", count, &args->is_inner));
    TRY(DEVICE_NEW(compute, "any joined", 1, &args->any_joined));
    LAUNCH(compute, start_components, count, args);
    if (args->skies)
        TRY(join_open_patches(compute, args));
    TRY(grow_components(compute, args, false));
    compute_free_since(compute, mark);
    return STATUS_OK;
}

/* Frees the graph's links. */
static Status turn_outward(Compute *compute, const NormalGraph *graph, const NormalsOptions *options)
{
    uint32_t count = graph->tree.count;
    ComponentsArgs args = {*graph, .up = options->up};
    if (options->dimensions == 3)
        TRY(look_up(compute, &args));
    TRY(find_components(compute, &args));
    compute_free(compute, graph->links);
    TRY(DEVICE_NEW(compute, "sums of components", count, &args.sums));
    compute_fill(compute, args.sums, 0, count * sizeof *args.sums);
    LAUNCH(compute, sum_components, divide_up(count, SUMMED_RUN), &args);
    TRY(DEVICE_NEW(compute, "largest component", 1, &args.largest));
    compute_fill(compute, args.largest, 0xff, sizeof *args.largest);
    LAUNCH(compute, find_largest, count, &args);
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
        TRY(turn_outward(compute, &graph, options));
    LAUNCH(compute, scatter_normals, tree->count, &(ScatterNormalsArgs){graph, normals});
    compute_free_since(compute, mark);
    return STATUS_OK;
}
