#include "daemon/methods/clouds/target_tree.h"

static CacheKey tree_key(const TreeRecipe *recipe)
{
    CacheKey key = target_key(&recipe->target, recipe->copies == COPIES_KEPT ? "nearest tree, whole" : "nearest tree");
    key.sources[2] = recipe->offsets;
    return key;
}

void target_tree_plan(const Job *job, const TreeRecipe *recipe, SitesQuery *query)
{
    const Target *target = &recipe->target;
    NearestTreeBytes bytes = nearest_tree_bytes(target->count, target->corners, recipe->offsets);
    size_t beginning =
        target_shape_bytes(target) + (recipe->offsets ? array_bytes(recipe->offsets) : 0) + bytes.beginning;
    CacheKey key = tree_key(recipe);
    query->held_bytes = bytes.held;
    query->setup_bytes = max_size(target_shape_open_bytes(target), max_size(beginning, bytes.finishing));
    query->setup_ms = cache_contains(job, &key) ? 0 : 0.3 + 1e-6 * (double)target->count;
}

void target_tree_plan_more(const Job *job, const TreeRecipe *recipe, SitesQuery *query)
{
    SitesQuery more = {0};
    target_tree_plan(job, recipe, &more);
    query->setup_bytes = max_size(query->setup_bytes, query->held_bytes + more.setup_bytes);
    query->held_bytes += more.held_bytes;
    query->setup_ms += more.setup_ms;
}

static Status build_tree(Job *job, const void *context, void *tree)
{
    const TreeRecipe *recipe = context;
    const float *offsets = NULL;
    Shape shape;
    Bvh bvh;
    compute_stage(job->compute, "read target");
    TRY(target_shape_open(job, &recipe->target, &shape));
    if (recipe->offsets)
        TRY(cache_array(job, recipe->offsets, &offsets));
    TRY(nearest_tree_begin(job->compute, &shape, offsets, recipe->copies, &bvh, tree));
    if (offsets)
        TRY(cache_let_go(job, offsets));
    TRY(target_shape_close(job, &shape));
    return nearest_tree_finish(job->compute, &bvh, tree);
}

Status target_tree(Job *job, const TreeRecipe *recipe, const NearestTree **tree)
{
    CacheKey key = tree_key(recipe);
    return cache_derive(job, &key, sizeof **tree, build_tree, recipe, tree);
}

double target_points_within(const Target *cloud, double radius)
{
    return (double)cloud->count * fmin(pow(radius * cloud->scale, 2), 1);
}

Status object_as_cloud(Arena *arena, const Object *object, const Object **cloud)
{
    *cloud = object;
    if (object->kind == KIND_CLOUD)
        return STATUS_OK;
    Object *vertices;
    TRY(object_new_in(arena, KIND_CLOUD, &vertices));
    *cloud = vertices;
    return object_put(vertices, "points", object_positions(object));
}

Vec3 up_of(const Object *object)
{
    const char *up = object_text(object, "up");
    return up && strcmp(up, "y") == 0 ? vec3(0, 1, 0) : vec3(0, 0, 1);
}

Status target_fit_to_sites(Target *target, const SitesRequest *sites)
{
    if (!sites->at.object)
        return target_tighten_box(target);
    target->box = target->bulk;
    return STATUS_OK;
}

Status target_check_sites(const Target *target, const Object *at)
{
    if (target->positions->shape[1] == 2 && at && object_site_count(at) > 0 &&
        (at->kind == KIND_GRID ? at->grid.rank : object_positions(at)->shape[1]) != 2)
        return INVALID_FIELD("at", "is 3D, but is asked against something 2D; drop its z, or give the other one");
    return STATUS_OK;
}

static uint64_t place_hash(DVec3 place)
{
    uint64_t hash = 0, bits;
    for (int axis = 0; axis < 2; axis++) {
        double coordinate = dvec3_at(place, axis) + 0.0; /* the sum makes -0 into 0 */
        memcpy(&bits, &coordinate, sizeof bits);
        hash ^= bits;
        for (int round = 0; round < 3; round++)
            hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    }
    return hash;
}

/* Rings are closed if the places where segments start are those where they end, so the sums of their hashes agree. */
Status target_is_rings(const Target *target, bool *closed)
{
    TRY(buffer_fetch(target->positions->buffer));
    TRY(buffer_fetch(target->indices->buffer));
    Positions vertices = positions_of(target->positions, array_data(target->positions));
    const int32_t *ends = array_data(target->indices);
    uint64_t balance = 0;
    for (int64_t i = 0; i < target->count; i++)
        balance +=
            place_hash(positions_get(vertices, ends[2 * i])) - place_hash(positions_get(vertices, ends[2 * i + 1]));
    *closed = balance == 0;
    return STATUS_OK;
}

size_t target_normals_bytes(const Target *target)
{
    return array_bytes(object_find(target->object, "normals"));
}

Status target_normals(Job *job, const Target *target, Positions *normals)
{
    const Array *array = object_find(target->object, "normals");
    const void *device;
    TRY(cache_array(job, array, &device));
    *normals = positions_of(array, device);
    return STATUS_OK;
}

Status target_require_normals(const Target *target, const char *field, const char *need)
{
    if (object_find(target->object, "normals"))
        return STATUS_OK;
    return INVALID_FIELD(field, "has no `normals`, which %s; estimate_normals makes them", need);
}

void cloud_normals_plan(const Job *job, const NormalsRecipe *recipe, SitesQuery *query)
{
    int64_t count = recipe->tree.target.count;
    target_tree_plan(job, &recipe->tree, query);
    size_t normals = (size_t)count * sizeof(Vec3);
    query->setup_bytes = max_size(query->setup_bytes, query->held_bytes + normals +
                                                          normals_scratch_bytes(job->tuning, count, &recipe->options));
    query->held_bytes = normals;
    query->setup_ms += 1e-6 * (double)count * recipe->options.neighbors;
}

static Status build_normals(Job *job, const void *context, void *value)
{
    const NormalsRecipe *recipe = context;
    const NearestTree *tree;
    Vec3 **normals = value;
    int64_t count = recipe->tree.target.count;
    TRY(target_tree(job, &recipe->tree, &tree));
    TRY(DEVICE_NEW(job->compute, "estimated normals", count, normals));
    compute_fill(job->compute, *normals, 0xff, (size_t)count * sizeof(Vec3)); /* NaN */
    TRY(normals_estimate(job->compute, tree, &recipe->options, *normals));
    return cache_let_go(job, tree);
}

Status cloud_normals(Job *job, const NormalsRecipe *recipe, const Vec3 **normals)
{
    CacheKey key = {"estimated normals", {recipe->tree.target.positions}, &recipe->options, sizeof recipe->options};
    const Vec3 *const *cached;
    TRY(cache_derive(job, &key, sizeof *cached, build_normals, recipe, &cached));
    *normals = *cached;
    return STATUS_OK;
}
