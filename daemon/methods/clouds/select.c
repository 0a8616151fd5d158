/* The sites that pass some tests. Each test is one pass over one array, which goes by in pieces if memory is short. */
#include "daemon/engine/feed.h"
#include "daemon/engine/sink.h"
#include "daemon/methods/clouds/subset.h"
#include "daemon/methods/clouds/target_tree.h"
#include "kernels/clouds/neighbors.h"
#include "protocol/methods/clouds.h"
#include "protocol/object_check.h"
#include "protocol/text_field.h"

enum { PIECE = 1 << 16, MOST_LISTED = 256, MOST_VALUE_TESTS = 3 };

typedef struct {
    const Array *array;
    bool of_faces;
    TestValuesArgs args;
    int32_t list[MOST_LISTED];
} ValueTest;

typedef struct {
    DBox box;
    TreeRecipe zones, cloud; /* each has no object unless it is needed */
    ValueTest tests[MOST_VALUE_TESTS];
    int test_count;
} Selection;

/* NaN leaves an end open. */
static Status read_interval(const Array *array, int64_t low_at, int64_t high_at, double *low, double *high)
{
    *low = fmax(array_get(array, low_at), -INFINITY);
    *high = fmin(array_get(array, high_at), INFINITY);
    return *low <= *high ? STATUS_OK : INVALID("runs from %.15g down to %.15g; give the low end first", *low, *high);
}

static Status plan_box(const SelectRequest *request, DBox *box)
{
    double low[3] = {-INFINITY, -INFINITY, -INFINITY}, high[3] = {INFINITY, INFINITY, INFINITY};
    const Object *object = request->object;
    int64_t axes = array_given(&request->box) ? array_count(&request->box) / 2 : 0;
    if (axes > (object->kind == KIND_GRID ? object->grid.rank : object_positions(object)->shape[1]))
        return INVALID("has a z, but the %s is 2D; give xmin, ymin, xmax, ymax", kind_name(object->kind));
    for (int axis = 0; axis < axes; axis++)
        TRY(read_interval(&request->box, axis, axes + axis, &low[axis], &high[axis]));
    *box = (DBox){dvec3(low[0], low[1], low[2]), dvec3(high[0], high[1], high[2])};
    return STATUS_OK;
}

static Status plan_zones(Job *job, const Object *zones, TreeRecipe *recipe)
{
    Object *flat;
    double *vertices;
    TRY(object_fetch(zones));
    const Array *given = object_positions(zones);
    TRY(object_new_in(&job->arena, KIND_POLYLINE, &flat));
    TRY(object_put(flat, "segments", object_find(zones, "segments")));
    TRY(object_add(flat, "vertices", ARRAY_OF(DTYPE_F64, given->shape[0], 2), &vertices));
    for (int64_t i = 0; i < given->shape[0]; i++)
        positions_set(vertices, true, 2, i, positions_get(positions_of(given, array_data(given)), i));
    recipe->copies = COPIES_KEPT;
    TRY(target_open(flat, "zones", NULL, &recipe->target));
    bool closed;
    TRY(target_is_rings(&recipe->target, &closed));
    return closed ? STATUS_OK : INVALID_FIELD("zones", "has open lines, which have no inside; give polygons");
}

static Status add_test(Selection *selection, const Object *object, const char *name, const Array *array,
                       ValueTest **test)
{
    bool of_faces = object_is_face_field(object, name);
    if (array_count(array) != (of_faces ? object_find(object, "faces")->shape[0] : object_site_count(object)))
        return INVALID("\"%s\" has several numbers for each site, and one is needed here", name);
    *test = &selection->tests[selection->test_count++];
    **test = (ValueTest){array, of_faces, {.dtype = array->dtype, .low = -INFINITY, .high = INFINITY}};
    return STATUS_OK;
}

static Status plan_range(const SelectRequest *request, Selection *selection)
{
    const Member *field;
    ValueTest *test;
    TRY(object_pick_field(request->object, request->field, &field));
    TRY_FIELD("field", add_test(selection, request->object, field->name, &field->array, &test));
    test->args.not_zero = !array_given(&request->range);
    if (test->args.not_zero)
        return STATUS_OK;
    TRY_FIELD("range", read_interval(&request->range, 0, 1, &test->args.low, &test->args.high));
    if (field->array.dtype == DTYPE_F32) { /* so that an end of 0.1 takes in a value of 0.1 */
        test->args.low = round_to_float(test->args.low);
        test->args.high = round_to_float(test->args.high);
    }
    return STATUS_OK;
}

static Status plan_classes(const SelectRequest *request, Selection *selection)
{
    const Array *classification = object_find(request->object, "classification");
    int64_t count = array_count(&request->classes);
    if (!classification || text_field_strings(classification))
        return INVALID("the %s has no `classification` field of numbers; use a classified LAS file, or give `field` "
                       "and `range`",
                       kind_name(request->object->kind));
    if (count < 1 || count > MOST_LISTED)
        return INVALID("must list 1 to %d classes", MOST_LISTED);
    ValueTest *test;
    TRY(add_test(selection, request->object, "classification", classification, &test));
    memcpy(test->list, array_data(&request->classes), array_bytes(&request->classes));
    test->args.list_count = (int)count;
    return STATUS_OK;
}

static Status plan_surfaces(const SelectRequest *request, Selection *selection)
{
    const Array *surfaces = object_find(request->object, "face_surface");
    const json_t *known = surfaces && text_field_strings(surfaces)
                              ? text_field_strings(surfaces)
                              : json_object_get(request->object->attributes, "surface_names");
    if (!surfaces || json_array_size(known) == 0)
        return INVALID("the %s has no `face_surface` with `surface_names`, as a CityJSON model has",
                       kind_name(request->object->kind));
    if (json_array_size(request->surfaces) == 0 || json_array_size(known) > MOST_LISTED)
        return INVALID("must list at least one name, of at most %d that the object has", MOST_LISTED);
    const char *names[MOST_LISTED + 1] = {0};
    for (size_t i = 0; i < json_array_size(known); i++)
        names[i] = json_string_value(json_array_get(known, i));
    ValueTest *test;
    TRY(add_test(selection, request->object, "face_surface", surfaces, &test));
    bool is_wanted[MOST_LISTED] = {0};
    for (size_t i = 0; i < json_array_size(request->surfaces); i++) {
        const char *name = json_string_value(json_array_get(request->surfaces, i));
        if (names_find(names, name) < 0)
            return INVALID("there is no surface \"%s\"; choose from %s", name, names_text(names).text);
        for (int k = 0; names[k]; k++)
            is_wanted[k] |= strcmp(names[k], name) == 0;
    }
    for (int k = 0; names[k]; k++)
        if (is_wanted[k])
            test->list[test->args.list_count++] = k;
    return STATUS_OK;
}

static Status plan_outliers(Job *job, const SelectRequest *request, TreeRecipe *recipe, SitesQuery *cost)
{
    if (request->object->kind != KIND_CLOUD)
        return INVALID_FIELD("outliers", "is for a cloud, not a %s", kind_name(request->object->kind));
    DBox box;
    TRY(object_bounds(request->object, &box));
    if (dbox_is_empty(box))
        return STATUS_OK;
    Affine to_lengths;
    TRY(object_lengths(request->object, &to_lengths));
    recipe->copies = COPIES_KEPT;
    TRY(target_open(request->object, "object", &to_lengths, &recipe->target));
    target_tree_plan(job, recipe, cost);
    int64_t count = recipe->target.count;
    int k = (int)request->outliers.neighbors + 1;
    cost->held_bytes += (size_t)count * sizeof(float) + sink_overhead_bytes(count) +
                        (size_t)neighbor_batch(job->tuning, count, k) * neighbor_heap_bytes(k);
    cost->setup_ms += 3e-7 * (double)count * k;
    return STATUS_OK;
}

static Status select_plan(Job *job, const SelectRequest *request)
{
    Selection *selection;
    TRY(ARENA_ZEROED(&job->arena, 1, &selection));
    job->prepared = selection;
    SitesQuery of_zones = {0}, of_outliers = {0};
    TRY_FIELD("box", plan_box(request, &selection->box));
    if (request->zones) {
        TRY(plan_zones(job, request->zones, &selection->zones));
        target_tree_plan(job, &selection->zones, &of_zones);
    }
    if (request->field || array_given(&request->range))
        TRY(plan_range(request, selection));
    if (array_given(&request->classes))
        TRY_FIELD("classes", plan_classes(request, selection));
    if (request->surfaces)
        TRY_FIELD("surfaces", plan_surfaces(request, selection));
    if (request->outliers.group.given)
        TRY(plan_outliers(job, request, &selection->cloud, &of_outliers));

    const Array *positions = object_positions(request->object);
    size_t largest = positions ? array_bytes(positions) : 0,
           fixed = of_zones.held_bytes + sizeof selection->tests->list;
    for (int i = 0; i < selection->test_count; i++)
        largest = max_size(largest, array_bytes(selection->tests[i].array));
    size_t trees = max_size(of_zones.setup_bytes, max_size(of_outliers.setup_bytes, of_outliers.held_bytes));
    subset_plan(job, request->object, max_size(trees, fixed + PIECE * sizeof(DVec3)),
                of_zones.setup_ms + of_outliers.setup_ms);
    job->plan.full_bytes = max_size(job->plan.full_bytes, job->plan.min_bytes + largest);
    return STATUS_OK;
}

/* Launches a kernel on each piece of an array, after pointing `*piece` and `*flags`, in its arguments, at that. */
static Status test_pieces(Job *job, const Array *array, size_t site_bytes, Kernel *kernel, const void *args,
                          const void **piece, uint8_t **flags)
{
    int64_t count = (int64_t)(array_bytes(array) / site_bytes), mark = compute_mark(job->compute);
    if (count == 0)
        return STATUS_OK;
    bool whole = job->granted_bytes >= job->plan.full_bytes;
    int64_t step = whole ? job->tuning->generated_points : PIECE;
    uint8_t *all_flags = *flags;
    Feed feed;
    TRY(feed_open(&feed, job, array, site_bytes, whole ? FEED_WHOLE : PIECE));
    for (int64_t first = 0; first < count; first += step) {
        *flags = all_flags + first;
        TRY(feed_piece(&feed, first, min_i64(step, count - first), piece));
        compute_launch(job->compute, kernel, args, min_i64(step, count - first));
        TRY(compute_progress(job->compute, 0));
    }
    compute_free_since(job->compute, mark);
    return whole ? cache_let_go(job, feed.whole) : STATUS_OK;
}

static Status test_cells(Job *job, const Object *grid, TestPlacesArgs args)
{
    int64_t count = object_site_count(grid), step = job->tuning->generated_points;
    uint8_t *all_flags = args.flags;
    args.cell_to_world = grid_affine(&grid->grid);
    memcpy(args.size, grid->grid.size, sizeof args.size);
    for (; args.first < count; args.first += step) {
        args.flags = all_flags + args.first;
        LAUNCH(job->compute, test_places, min_i64(step, count - args.first), &args);
        TRY(compute_progress(job->compute, 0));
    }
    return STATUS_OK;
}

static Status test_places(Job *job, const Object *object, const Selection *selection, uint8_t *flags)
{
    TestPlacesArgs args = {flags, .box = selection->box, .to_zones = selection->zones.target.to_local};
    const NearestTree *zones = NULL;
    if (selection->zones.target.object) {
        TRY(target_tree(job, &selection->zones, &zones));
        args.zones = *zones;
    }
    compute_stage(job->compute, "test");
    const Array *positions = object_positions(object);
    if (positions) {
        args.points = positions_of(positions, NULL);
        TRY(test_pieces(job, positions, (size_t)(args.points.columns * dtype_size(positions->dtype)),
                        &kernel_test_places, &args, &args.points.data, &args.flags));
    } else {
        TRY(test_cells(job, object, args));
    }
    return zones ? cache_let_go(job, zones) : STATUS_OK;
}

static Status test_field(Job *job, const ValueTest *test, uint8_t *flags)
{
    TestValuesArgs args = test->args;
    args.flags = flags;
    if (args.list_count)
        TRY(compute_upload_new(job->compute, "list", test->list, sizeof test->list, &args.list));
    TRY(test_pieces(job, test->array, (size_t)dtype_size(args.dtype), &kernel_test_values, &args, &args.values,
                    &args.flags));
    compute_free(job->compute, args.list);
    return STATUS_OK;
}

static Status test_outliers(Job *job, const SelectRequest *request, const TreeRecipe *cloud, uint8_t *flags)
{
    Compute *compute = job->compute;
    const NearestTree *tree;
    TRY(target_tree(job, cloud, &tree));
    int64_t count = cloud->target.count, mark = compute_mark(compute);
    MeanDistancesArgs args = {*tree, (int)request->outliers.neighbors + 1};
    int64_t batch = neighbor_batch(job->tuning, tree->count, args.k);
    compute_stage(compute, "outliers");
    TRY(DEVICE_NEW(compute, "mean distances", count, &args.means));
    if (neighbor_heap_bytes(args.k))
        TRY(DEVICE_NEW(compute, "neighbours", batch * args.k, &args.heaps));
    compute_fill(compute, args.means, 0xff, (size_t)count * sizeof *args.means); /* NaN */
    for (; args.first < tree->count; args.first += (uint32_t)batch) {
        LAUNCH(compute, mean_neighbor_distances, min_i64(batch, tree->count - args.first), &args);
        TRY(compute_wait(compute));
        TRY(compute_progress(compute, 0.9 * args.first / tree->count));
    }
    Moments moments;
    TRY(moments_of_array(job, DTYPE_F32, args.means, count, &moments));
    double mean = moments.sum / (double)moments.count;
    double deviation = sqrt(fmax(moments.squares / (double)moments.count - mean * mean, 0));
    double most = mean + request->outliers.sigma * deviation;
    const double rounding = 2e-7; /* of local coordinates: it must not tell evenly spaced points apart */
    TestValuesArgs test = {flags, args.means, DTYPE_F32, 0,
                           moments.most - moments.least < 2 * rounding ? INFINITY : most};
    LAUNCH(compute, test_values, count, &test);
    json_object_set_new(job->summary, "outlier_distance", json_real(most / cloud->target.scale));
    compute_free_since(compute, mark);
    return cache_let_go(job, tree);
}

static Status select_run(Job *job, const SelectRequest *request, Object *result)
{
    const Selection *selection = job->prepared;
    const Object *object = request->object;
    Flags flags = {.invert = request->invert, .crops = array_given(&request->box) || request->zones};
    TRY(DEVICE_NEW(job->compute, "flags", object_site_count(object), &flags.sites));
    TRY(test_places(job, object, selection, flags.sites));
    for (const ValueTest *test = selection->tests; test < selection->tests + selection->test_count; test++) {
        if (test->of_faces && !flags.faces) {
            TRY(DEVICE_NEW(job->compute, "flags", test->array->shape[0], &flags.faces));
            compute_fill(job->compute, flags.faces, SITE_PASSES, (size_t)test->array->shape[0]);
        }
        TRY(test_field(job, test, test->of_faces ? flags.faces : flags.sites));
    }
    if (selection->cloud.target.object)
        TRY(test_outliers(job, request, &selection->cloud, flags.sites));
    return subset_take(job, object, &flags, result);
}

COMPUTE_HANDLER(select, SelectRequest, INPUTS_ANYWHERE);
