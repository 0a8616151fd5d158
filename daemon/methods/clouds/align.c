/* Moves a scan rigidly onto a mesh, a cloud or an outline. This file samples the two and measures their noise;
 * kernels/clouds/pose_search.h finds the pose. */
#include "daemon/methods/clouds/align.h"

#include "daemon/methods/clouds/align_units.h"
#include "daemon/methods/clouds/even_sample.h"
#include "daemon/methods/clouds/target_tree.h"
#include "kernels/clouds/pose_search.h"

#include <stdlib.h>

enum { SCAN_SAMPLE = 1 << 15, TARGET_SAMPLE = 1 << 14, TEXTURE_SAMPLE = 1024, FEW_VERTICES = 2000, FEW_POINTS = 32 };

typedef struct {
    NormalsRecipe target;
    bool is_flat;
    double unit_scale; /* from the scan's units to the target's */
    double size_ratio; /* the target's over the scan's */
    Affine guess;
    Object *sample; /* of the scan */
    int64_t strays; /* that were left out of it */
    ScanFacts facts;
} Prepared;

ScanFacts align_scan_facts(const Job *step)
{
    return ((const Prepared *)step->prepared)->facts;
}

/* ---- Planning ---- */

static Status read_pairs(Job *job, const AlignRequest *request, Prepared *prepared)
{
    const Array *given[] = {&request->pairs.at, &request->pairs.target};
    const Object *objects[] = {request->at, request->target};
    int64_t count = given[0]->shape[0];
    if (array_given(&request->transform))
        return INVALID_FIELD("pairs", "and `transform` are both a first guess; give one of them");
    if (given[1]->shape[0] != count || count < (prepared->is_flat ? 2 : 3))
        return INVALID_FIELD("pairs",
                             "has %lld points of `at` and %lld of `target`; give three or more of each, in one order",
                             (long long)count, (long long)given[1]->shape[0]);
    DVec3 *points[2];
    for (int side = 0; side < 2; side++) {
        double scale = frames_height_scale(job->request.frames, objects[side]) * (side ? 1 : prepared->unit_scale);
        TRY(ARENA_NEW(&job->arena, count, &points[side]));
        for (int64_t i = 0; i < count; i++)
            points[side][i] = dvec3_scale(positions_get(positions_of(given[side], array_data(given[side])), i), scale);
    }
    if (!motion_between(points[0], points[1], count, prepared->is_flat, &prepared->guess))
        return INVALID_FIELD("pairs", "lie on a line, which leaves a turn open; pick points that are well spread");
    return STATUS_OK;
}

/* Outlines are often stored with one z throughout. */
static Status choose_dimensions(const AlignRequest *request, DBox scan, Prepared *prepared)
{
    const Target *target = &prepared->target.tree.target;
    bool target_is_2d = target->positions->shape[1] == 2, scan_is_2d = object_positions(request->at)->shape[1] == 2;
    prepared->is_flat = target->corners < 3 && dbox_size(target->box).z == 0 && dbox_size(scan).z == 0;
    if (!prepared->is_flat && (target_is_2d || scan_is_2d))
        return INVALID_FIELD(scan_is_2d ? "at" : "target", "has points with 2 coordinates, but the other is 3D; add z");
    if (!prepared->is_flat && target->corners == 2)
        return INVALID_FIELD("target", "is a polyline, which can only be aligned to in 2D; drop the z of both");
    return STATUS_OK;
}

static Status plan_guess(Job *job, const AlignRequest *request, Prepared *prepared)
{
    const Target *target = &prepared->target.tree.target;
    DBox scan;
    TRY(object_bounds(prepared->sample, &scan));
    TRY(affine_from_field(&request->transform, "transform", &prepared->guess));
    TRY(choose_dimensions(request, affine_box(&prepared->guess, scan), prepared));
    double ratio = dvec3_length(dbox_size(target->bulk)) / dvec3_length(dbox_size(scan)) /
                   cbrt(fabs(affine_determinant(&prepared->guess)));
    prepared->unit_scale = scale_to_millimetres(request, ratio);
    prepared->size_ratio = ratio / prepared->unit_scale;
    if (request->pairs.group.given)
        TRY(read_pairs(job, request, prepared));
    Affine scaling = affine_scale_shift(prepared->unit_scale, dvec3(0, 0, 0));
    prepared->guess = affine_compose(&prepared->guess, &scaling);
    if (prepared->is_flat && request->max_iterations > 0)
        prepared->guess.m[2][3] += target->box.low.z - affine_point(&prepared->guess, scan.low).z;
    return STATUS_OK;
}

static NormalsOptions normals_options(const Prepared *prepared)
{
    return (NormalsOptions){.up = vec3(0, 0, 1),
                            .facing = FACING_OUTWARD,
                            .neighbors = neighborhood_points(prepared->is_flat),
                            .dimensions = prepared->is_flat ? 2 : 3};
}

static bool searches(const AlignRequest *request)
{
    return request->start == START_AUTO && request->max_iterations > 0;
}

/* For a sample's tree, normals and neighbourhoods. */
static size_t sample_bytes(const Job *job, const Prepared *prepared, int64_t count)
{
    NearestTreeBytes tree = nearest_tree_bytes(count, 1, false);
    NormalsOptions options = normals_options(prepared);
    return (size_t)count * (2 * sizeof(Surfel) + sizeof(Neighborhood)) +
           max_size(max_size(tree.beginning, tree.finishing),
                    tree.held + normals_scratch_bytes(job->tuning, count, &options));
}

static void plan_memory(Job *job, const AlignRequest *request, const Prepared *prepared)
{
    const Target *target = &prepared->target.tree.target;
    SitesQuery tree = {0}, normals = {0};
    target_tree_plan(job, &prepared->target.tree, &tree);
    if (target->corners == 1 && !object_find(request->target, "normals"))
        cloud_normals_plan(job, &prepared->target, &normals);
    else if (target->corners == 1)
        normals.held_bytes = target_normals_bytes(target);
    int64_t count = object_site_count(prepared->sample);
    size_t held = tree.held_bytes + (target->corners == 1 ? (size_t)target->count * sizeof(Neighborhood) : 0);
    size_t working = surfel_grid_bytes(TARGET_SAMPLE) +
                     max_size(sample_bytes(job, prepared, count), pose_find_bytes((int)count, searches(request)));
    size_t bytes = max_size(normals.setup_bytes, normals.held_bytes + max_size(tree.setup_bytes, held + working));
    job->plan = (Plan){bytes, bytes, object_bytes(request->at), tree.setup_ms + normals.setup_ms + 50};
}

static Status align_plan(Job *job, const AlignRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    job->prepared = prepared;
    TRY(target_open(request->target, "target", NULL, &prepared->target.tree.target));
    /* The few vertices of a designed part say little of its faces. */
    if (request->at->kind == KIND_MESH && object_site_count(request->at) < FEW_VERTICES && request->max_iterations > 0)
        TRY(sample_of_surface(&job->arena, request->at, TARGET_SAMPLE, &prepared->sample, NULL));
    if (!prepared->sample || object_site_count(prepared->sample) == 0)
        TRY(sample_of_sites(&job->arena, request->at, SCAN_SAMPLE, &prepared->sample, &prepared->strays));
    if (object_site_count(prepared->sample) == 0)
        return INVALID_FIELD(request->for_inspection ? "scan" : "at",
                             "has no finite points, so there is nothing to align");
    TRY(plan_guess(job, request, prepared));
    prepared->target.options = normals_options(prepared);
    prepared->target.options.up = up_of(request->target);
    prepared->target.tree.copies = request->target->kind == KIND_CLOUD ? COPIES_KEPT : COPIES_DROPPED;
    plan_memory(job, request, prepared);
    return STATUS_OK;
}

/* ---- Samples, on the device ---- */

static Status surfels_of(Arena *arena, const Object *sample, const Affine *to_local, Surfels *surfels)
{
    const Array *normals = object_find(sample, "normals");
    const DVec3 *points = array_data(object_positions(sample));
    Affine for_normals = affine_for_normals(to_local);
    surfels->count = (int)object_site_count(sample);
    TRY(ARENA_ZEROED(arena, surfels->count, &surfels->items));
    for (int i = 0; i < surfels->count; i++) {
        surfels->items[i].at = vec3_from(clamp_far_point(affine_point(to_local, points[i])));
        DVec3 normal = normals ? affine_vector(&for_normals, ((const DVec3 *)array_data(normals))[i]) : dvec3(0, 0, 0);
        if (dvec3_is_finite(normal))
            surfels->items[i].normal = vec3_from(dvec3_unit(normal));
    }
    return STATUS_OK;
}

static Status upload_vectors(Compute *compute, Surfels surfels, bool normals, Vec3 **device)
{
    Vec3 *vectors;
    TRY(ARENA_NEW(&compute->arena, surfels.count, &vectors));
    for (int i = 0; i < surfels.count; i++)
        vectors[i] = normals ? surfels.items[i].normal : surfels.items[i].at;
    return compute_upload_new(compute, "sample", vectors, (size_t)surfels.count * sizeof *vectors, device);
}

static Status measure_neighborhoods(Compute *compute, NeighborhoodsArgs args)
{
    for (int64_t batch = compute->tuning->searched_sites; args.first < args.sample.count; args.first += batch) {
        TRY(compute_progress(compute, 0));
        LAUNCH(compute, measure_neighborhoods, min_i64(batch, args.sample.count - args.first), &args);
    }
    return STATUS_OK;
}

/* The points must lie within [-1, 1]³. */
static Status open_sample(Compute *compute, Surfels surfels, bool is_flat, CloudSample *cloud)
{
    Vec3 *points, *normals;
    Bvh bvh;
    TRY(upload_vectors(compute, surfels, false, &points));
    TRY(upload_vectors(compute, surfels, true, &normals));
    *cloud = (CloudSample){.normals = {normals, false, 3}, .is_flat = is_flat};
    TRY(nearest_tree_begin(compute, &(Shape){points, NULL, surfels.count, surfels.count, 1}, NULL, COPIES_KEPT, &bvh,
                           &cloud->tree));
    return nearest_tree_finish(compute, &bvh, &cloud->tree);
}

/* What is usual in a cloud's neighbourhoods. */
typedef struct {
    double radius, noise;
    double spacing; /* the side of the square, or in a plane the length, that a point stands for */
    bool has_sound_normals;
} Texture;

static int compare_floats(const void *one, const void *other)
{
    return (*(const float *)one > *(const float *)other) - (*(const float *)one < *(const float *)other);
}

/* Curvature adds to the roughness, so the noise is told from the smoother places. */
static Texture texture_of(const Neighborhood *measured, int taken, bool is_flat)
{
    float radii[TEXTURE_SAMPLE], roughnesses[TEXTURE_SAMPLE];
    int neighbors = 0, beside = 0, alike = 0, k = min_i(neighborhood_points(is_flat), taken);
    for (int i = 0; i < taken; i++) {
        const Neighborhood *one = &measured[i];
        radii[i] = one->radius;
        roughnesses[i] = one->roughness;
        neighbors += one->count;
        beside += one->beside;
        alike += one->alike;
    }
    qsort(radii, (size_t)taken, sizeof(float), compare_floats);
    qsort(roughnesses, (size_t)taken, sizeof(float), compare_floats);
    double radius = radii[taken / 2];
    return (Texture){radius, 1.2 * roughnesses[taken / 4], radius * (is_flat ? 2.0 / k : sqrt(PI / k)),
                     beside > 0.4 * neighbors && alike > 0.8 * beside};
}

static Status measure_texture(Compute *compute, CloudSample cloud, Texture *texture)
{
    Neighborhood measured[TEXTURE_SAMPLE];
    cloud.count = min_i64(cloud.tree.count, TEXTURE_SAMPLE);
    NeighborhoodsArgs args = {cloud};
    TRY(DEVICE_NEW(compute, "neighborhoods", cloud.count, &args.neighborhoods));
    TRY(measure_neighborhoods(compute, args));
    TRY(compute_download(compute, measured, args.neighborhoods, (size_t)cloud.count * sizeof *measured));
    compute_free(compute, args.neighborhoods);
    *texture = texture_of(measured, (int)cloud.count, cloud.is_flat);
    return STATUS_OK;
}

/* Fetches `count` of a cloud's points. */
static Status gather(Compute *compute, CloudSample cloud, int count, Surfels *surfels)
{
    cloud.count = surfels->count = count;
    GatherSurfelsArgs args = {cloud};
    TRY(DEVICE_NEW(compute, "sample", count, &args.surfels));
    LAUNCH(compute, gather_surfels, count, &args);
    TRY(ARENA_NEW(&compute->arena, count, &surfels->items));
    TRY(compute_download(compute, surfels->items, args.surfels, (size_t)count * sizeof(Surfel)));
    compute_free(compute, args.surfels);
    return STATUS_OK;
}

/* The sample is examined in a frame of its own, since it may be of any size. It ends centred, at the target's scale. */
static Status open_scan(Compute *compute, const Prepared *prepared, PoseProblem *problem, Texture *texture)
{
    const Target *target = &prepared->target.tree.target;
    DBox box;
    TRY(object_bounds(prepared->sample, &box));
    Affine normalizing = affine_normalizing(affine_box(&prepared->guess, box)), back = affine_inverse(&normalizing);
    Affine to_own = affine_compose(&normalizing, &prepared->guess);
    int64_t mark = compute_mark(compute);
    CloudSample cloud;
    Surfels *scan = &problem->scan;
    TRY(surfels_of(&compute->arena, prepared->sample, &to_own, scan));
    TRY(open_sample(compute, *scan, prepared->is_flat, &cloud));
    TRY(measure_texture(compute, cloud, texture));
    bool has_normals = object_find(prepared->sample, "normals");
    bool keeps_normals = has_normals && (texture->has_sound_normals || scan->count < FEW_POINTS);
    if (!keeps_normals && scan->count >= FEW_POINTS) {
        NormalsOptions options = normals_options(prepared);
        TRY(normals_estimate(compute, &cloud.tree, &options, (Vec3 *)cloud.normals.data));
    }
    TRY(gather(compute, cloud, scan->count, scan));
    compute_free_since(compute, mark);

    double scale = target->scale / normalizing.m[0][0];
    for (int i = 0; i < scan->count; i++)
        scan->items[i].at = vec3_scale(scan->items[i].at, (float)scale);
    *texture = (Texture){scale * texture->radius, scale * texture->noise, scale * texture->spacing, keeps_normals};
    problem->given = affine_scale_shift(1, affine_point(&target->to_local, affine_column(&back, 3)));
    return STATUS_OK;
}

static Status build_neighborhoods(Job *job, const void *context, void *value)
{
    NeighborhoodsArgs args = {*(const CloudSample *)context, .by_index = true};
    TRY(DEVICE_NEW(job->compute, "neighborhoods", ((const Prepared *)job->prepared)->target.tree.target.count,
                   &args.neighborhoods));
    *(Neighborhood **)value = args.neighborhoods;
    return measure_neighborhoods(job->compute, args);
}

static Status open_cloud_target(Job *job, const Prepared *prepared, PoseProblem *problem, Texture *texture,
                                double *spacing)
{
    const Target *target = &prepared->target.tree.target;
    const Array *given = object_find(target->object, "normals");
    CloudSample cloud = {.normals = {NULL, false, 3}, .is_flat = prepared->is_flat};
    TRY(given ? target_normals(job, target, &cloud.normals)
              : cloud_normals(job, &prepared->target, (const Vec3 **)&cloud.normals.data));
    const NearestTree *tree;
    TRY(target_tree(job, &prepared->target.tree, &tree));
    cloud.tree = *tree;
    cloud.count = tree->count;
    Neighborhood *const *cached;
    CacheKey key = {"neighborhoods", {target->positions, given}, &prepared->is_flat, sizeof prepared->is_flat};
    TRY(cache_derive(job, &key, sizeof *cached, build_neighborhoods, &cloud, &cached));

    Surfels *sample = &problem->target_sample;
    TRY(measure_texture(job->compute, cloud, texture));
    TRY(gather(job->compute, cloud, (int)min_i64(tree->count, TARGET_SAMPLE), sample));
    problem->target =
        (IcpTarget){cloud.tree, {cloud.normals, affine_identity()}, *cached, (float)(0.6 * texture->radius)};
    *spacing = texture->spacing * pow((double)tree->count / sample->count, prepared->is_flat ? 1 : 0.5);
    int kept = 0;
    for (int i = 0; i < sample->count; i++)
        if (dbox_holds((DBox){dvec3(-1, -1, -1), dvec3(1, 1, 1)}, dvec3_from(sample->items[i].at)))
            sample->items[kept++] = sample->items[i]; /* not a stray */
    sample->count = kept;
    return STATUS_OK;
}

static Status open_surface_target(Job *job, const Prepared *prepared, PoseProblem *problem, double *spacing)
{
    const Target *target = &prepared->target.tree.target;
    const NearestTree *tree;
    Object *sample;
    TRY(target_tree(job, &prepared->target.tree, &tree));
    problem->target = (IcpTarget){*tree};
    compute_stage(job->compute, "sample target");
    TRY(sample_of_surface(&job->compute->arena, target->object, TARGET_SAMPLE, &sample, spacing));
    *spacing *= target->scale;
    return surfels_of(&job->compute->arena, sample, &target->to_local, &problem->target_sample);
}

static Status open_target(Job *job, const Prepared *prepared, PoseProblem *problem, Texture *texture)
{
    bool is_cloud = prepared->target.tree.target.corners == 1;
    double spacing; /* of the sample */
    TRY(is_cloud ? open_cloud_target(job, prepared, problem, texture, &spacing)
                 : open_surface_target(job, prepared, problem, &spacing));
    if (problem->target_sample.count == 0)
        return INVALID_FIELD("target", "has no area, so there is nothing to align to");
    Surfels sample = problem->target_sample;
    problem->sampled_target.is_solid = !is_cloud;
    return surfel_grid_build(job->compute, sample.items, sample.count, spacing, &problem->sampled_target);
}

/* ---- The answer ---- */

/* A speck fits any surface, so a scan that is far too small must prove more. */
static Status require_fit(const AlignRequest *request, const Prepared *prepared, const PoseFound *found, double share)
{
    double ratio = prepared->size_ratio;
    bool is_site = request->target->kind == KIND_CLOUD || object_text(request->target, "crs");
    bool is_speck = ratio > 100 ? !(found->stayed && is_site) : ratio > 15 && found->is_plane && !found->stayed;
    if (request->min_overlap == 0 || (request->max_iterations == 0 && !request->for_inspection))
        return STATUS_OK;
    if (sizes_suggest_units(ratio) && (!found->is_fit || (is_speck && searches(request))))
        return refuse_units(request, ratio);
    if (found->is_fit && found->is_ambiguous)
        return FAIL(
            STATUS_FAILED_PRECONDITION,
            "the scan fits equally well at two places of the %s that are not symmetric, so it shows too little to "
            "tell its pose; scan more of it, or %s",
            request->for_inspection ? "part" : "target",
            request->for_inspection ? "place it with the method `align` and its `pairs` first" : "give picked `pairs`");
    if (found->is_fit || request->max_iterations == 0)
        return STATUS_OK;
    if (request->for_inspection)
        return FAIL(
            STATUS_FAILED_PRECONDITION,
            "no pose was found in which the scan fits the part; check that it shows this part and crop what "
            "surrounds it, or place it with the method `align` and its `pairs`, and inspect that with `align` false");
    return FAIL(STATUS_FAILED_PRECONDITION,
                "no pose was found in which `min_overlap` (%g) of the sites fit the target; the best brought %.2g of "
                "them near it%s. Check that they show the same thing, %s",
                request->min_overlap, share,
                share >= request->min_overlap ? ", but as chance or a flat table would" : "",
                searches(request) ? "give picked `pairs`, or lower `min_overlap`" : "or give `start` as \"auto\"");
}

static void report(Job *job, const PoseProblem *problem, const PoseFound *found, const Affine *transform, double share)
{
    const Prepared *prepared = job->prepared;
    double unit = 1 / prepared->target.tree.target.scale;
    json_object_update_new(job->summary,
                           json_pack("{so so sf sf si sI sb}", "transform", affine_to_json(transform), "rms",
                                     json_number_or_null(found->rms * unit), "inlier_share", share, "inlier_distance",
                                     problem->inlier_distance * unit, "unconstrained", found->unconstrained,
                                     "iterations", (json_int_t)found->iterations, "converged", found->converged));
    if (prepared->unit_scale != 1)
        JOB_WARN(job, "The scan was converted to millimetres, which its target seems to be in; state the target's "
                      "`units` if not.");
    if (!found->converged && found->iterations > 0)
        JOB_WARN(job, "The alignment was still moving; raise max_iterations.");
}

static Status collect_attached(Job *job, const PoseProblem *problem, const PoseFound *found, ScanFacts *facts)
{
    const Target *target = &((const Prepared *)job->prepared)->target.tree.target;
    int64_t count = 0;
    for (int i = 0; i < problem->scan.count; i++)
        count += found->roles[i] == POINT_ATTACHED;
    if (count == 0)
        return STATUS_OK;
    Object *attached;
    DVec3 *points;
    Vec3 *normals;
    TRY(object_new_in(&job->arena, KIND_CLOUD, &attached));
    TRY(object_add(attached, "points", ARRAY_OF(DTYPE_F64, count, 3), &points));
    TRY(object_add(attached, "normals", ARRAY_OF(DTYPE_F32, count, 3), &normals));
    for (int i = 0; i < problem->scan.count; i++)
        if (found->roles[i] == POINT_ATTACHED) {
            Surfel point = problem->scan.items[i];
            *points++ = affine_point(&target->to_world, affine_point(&found->move, dvec3_from(point.at)));
            *normals++ = vec3_from(affine_vector(&found->move, dvec3_from(point.normal)));
        }
    facts->attached = attached;
    facts->attached_spacing = problem->scan_spacing / target->scale;
    return STATUS_OK;
}

/* The moved scan is where the target is. One that was converted on its way in is converted back instead. */
static Status take_place(const Job *job, const AlignRequest *request, Object *result)
{
    if (frames_change_result(job->request.frames))
        return STATUS_OK;
    for (const char *const *name = NAMES("crs", "up", "space"); *name; name++)
        json_object_del(result->attributes, *name);
    if (((const Prepared *)job->prepared)->unit_scale != 1)
        json_object_set_new(result->attributes, "units", json_string("mm"));
    return object_copy_place(result, request->target);
}

static Status align_run(Job *job, const AlignRequest *request, Object *result)
{
    Prepared *prepared = job->prepared;
    const Target *target = &prepared->target.tree.target;
    PoseProblem problem = {.is_flat = prepared->is_flat,
                           .searches = searches(request),
                           .max_distance =
                               isnan(request->max_distance) ? INFINITY : request->max_distance * target->scale,
                           .min_overlap = request->min_overlap,
                           .max_iterations = request->max_iterations};
    Texture of_target = {0}, of_scan;
    compute_progress_span(job->compute, 0, 0.2);
    TRY(open_target(job, prepared, &problem, &of_target));
    compute_stage(job->compute, "sample scan");
    TRY(open_scan(job->compute, prepared, &problem, &of_scan));
    problem.trusts_signs =
        of_scan.has_sound_normals && (target->corners == 3 || object_find(request->target, "normals"));
    problem.noise = hypot(of_scan.noise, of_target.noise);
    problem.scan_spacing = of_scan.spacing;
    double spacing = target->corners == 1 ? fmin(of_scan.spacing, of_target.spacing) : of_scan.spacing;
    problem.inlier_distance = fmax(fmin(3 * problem.noise + spacing / 2, problem.max_distance), 1e-6);

    PoseFound found;
    compute_progress_span(job->compute, 0.2, 1);
    TRY(pose_find(job->compute, &problem, &found));
    double share = (double)found.inliers / (double)(problem.scan.count + prepared->strays);
    TRY(require_fit(request, prepared, &found, share));

    Affine from_given = affine_inverse(&problem.given), transform = affine_compose(&target->to_local, &prepared->guess);
    transform = affine_compose(&from_given, &transform);
    transform = affine_compose(&found.move, &transform);
    transform = request->max_iterations ? affine_compose(&target->to_world, &transform) : prepared->guess;
    for (int i = 0; i < 2 && prepared->is_flat; i++) /* rounding must not lift a 2D result out of its plane */
        transform.m[2][i] = transform.m[i][2] = 0;
    transform.m[2][3] = prepared->is_flat ? prepared->guess.m[2][3] : transform.m[2][3];
    report(job, &problem, &found, &transform, share);
    double sampled_share = (double)problem.scan.count / (double)max_i64(object_site_count(request->at), 1);
    prepared->facts = (ScanFacts){fmin(of_scan.noise, found.rms) / target->scale,
                                  pow(of_scan.spacing / target->scale, 2) * sampled_share,
                                  of_scan.has_sound_normals ? found.sign : 0};
    prepared->facts.table_point = affine_point(&target->to_world, dvec3_from(found.table.at));
    prepared->facts.table_normal = found.table.normal;
    if (request->for_inspection)
        TRY(collect_attached(job, &problem, &found, &prepared->facts));
    compute_stage(job->compute, "move");
    TRY(object_move(request->at, &transform, result));
    return take_place(job, request, result);
}

COMPUTE_HANDLER(align, AlignRequest, INPUTS_ANYWHERE);
