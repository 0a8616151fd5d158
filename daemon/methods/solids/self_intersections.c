/* The faces that cross others, or are buried. */
#include "daemon/methods/solids/self_intersections.h"

#include "daemon/engine/sink.h"
#include "daemon/methods/clouds/target_tree.h"
#include "daemon/methods/solids/winding.h"
#include "kernels/solids/intersections.h"
#include "protocol/methods/solids.h"

typedef struct {
    TreeRecipe tree;
    int64_t batch;
    IntersectingCounts counts;
} Prepared;

bool has_inner_faces(const Job *step)
{
    const Prepared *prepared = step->prepared;
    return prepared->counts.intersecting || prepared->counts.any_touch;
}

static int64_t sampled_faces(const Target *mesh)
{
    return min_i64(mesh->count, HUB_SAMPLE);
}

static Status find_hubs(Compute *compute, const Target *mesh, IntersectingArgs *args)
{
    Hubs *hubs = &args->hubs;
    int64_t sampled = hubs->sampled = (uint32_t)sampled_faces(mesh);
    TRY(DEVICE_NEW(compute, "corner table", 4 * sampled, &hubs->slots));
    TRY(DEVICE_NEW(compute, "hubs", MOST_HUBS + 1, &hubs->listed));
    hubs->count = hubs->listed + MOST_HUBS;
    compute_fill(compute, hubs->slots, 0, 4 * (size_t)sampled * sizeof(CornerSlot));
    compute_fill(compute, hubs->count, 0, sizeof *hubs->count);
    LAUNCH(compute, count_corners, 3 * sampled, args);
    LAUNCH(compute, space_hubs, MOST_HUBS, args);
    return STATUS_OK;
}

static Status self_intersections_plan(Job *job, const SelfIntersectionsRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    Target *mesh = &prepared->tree.target;
    TRY(target_open(request->mesh, "mesh", NULL, mesh));
    SitesQuery needs = {0};
    target_tree_plan(job, &prepared->tree, &needs);
    needs.site_ns = 5;
    winding_plan(job, mesh, request->beta, &needs);
    size_t hubs = 4 * (size_t)sampled_faces(mesh) * sizeof(CornerSlot) + (MOST_HUBS + 1) * sizeof(uint32_t);
    size_t asking = target_shape_open_bytes(mesh) + hubs + (size_t)mesh->count + sizeof(IntersectingCounts);
    size_t bytes = max_size(needs.setup_bytes, needs.held_bytes + asking);
    prepared->batch = (int64_t)ceil(job->tuning->winding_ns / needs.site_ns);
    job->prepared = prepared;
    job->plan = (Plan){bytes, bytes, .result_bytes = (size_t)mesh->count,
                       .gpu_ms = needs.setup_ms + 1e-6 * needs.site_ns * (double)mesh->count};
    return STATUS_OK;
}

static Status self_intersections_run(Job *job, const SelfIntersectionsRequest *request, Object *result)
{
    Prepared *prepared = job->prepared;
    const Target *mesh = &prepared->tree.target;
    Compute *compute = job->compute;
    IntersectingArgs args = {0};
    const NearestTree *tree;
    TRY(target_tree(job, &prepared->tree, &tree));
    args.tree = *tree;
    TRY(winding_open(job, mesh, SOLID_FEW_EDGES, request->beta, &args.winding));
    TRY(target_shape_open(job, mesh, &args.shape));
    TRY(DEVICE_NEW(compute, "face_intersecting", mesh->count, &args.intersecting));
    TRY(DEVICE_NEW(compute, "counts", 1, &args.counts));
    compute_stage(compute, "faces");
    compute_fill(compute, args.counts, 0, sizeof *args.counts);
    compute_fill(compute, args.intersecting, 0, (size_t)mesh->count);
    TRY(find_hubs(compute, mesh, &args));
    for (; args.first_face < mesh->count; args.first_face += prepared->batch) {
        TRY(compute_progress(compute, (double)args.first_face / (double)mesh->count));
        LAUNCH(compute, find_intersecting, min_i64(prepared->batch, mesh->count - args.first_face), &args);
    }
    LAUNCH(compute, count_intersecting, mesh->count, &args);
    TRY(compute_download(compute, &prepared->counts, args.counts, sizeof *args.counts));
    json_object_set_new(job->summary, "intersecting", json_integer(prepared->counts.intersecting));

    result->kind = KIND_MESH;
    if (job_wants_whole_object(job))
        TRY(object_copy(result, request->mesh));
    return deliver_array(job, result, "face_intersecting", ARRAY_OF(DTYPE_BOOL, mesh->count), args.intersecting);
}

COMPUTE_HANDLER(self_intersections, SelfIntersectionsRequest, INPUTS_ANYWHERE);
