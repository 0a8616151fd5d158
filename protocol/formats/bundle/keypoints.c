/* A caller may have dropped, reordered, moved or added observations, and left `meta` as it was. So an observation takes
 * the first free keypoint of these: one that saw the same point id at the same pixel, one that saw the same point id,
 * one at the same pixel, the one that KEYPOINT_INDEX names, or a new one. Usually KEYPOINT_INDEX names the first. */
#include "protocol/formats/bundle/keypoints.h"

#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/parallel.h"

#include <stdlib.h>

enum { OBSERVATIONS_PER_TASK = 1 << 15 };

typedef enum { SAME_POINT = 1, SAME_PIXEL = 2 } Likeness;

typedef struct {
    const BundleArrays *bundle;
    int64_t count; /* of the keypoints that were read */
    const double (*pixels)[2];
    const int64_t *starts, *seen_ids, *point_ids;
    const int32_t *index;
    int32_t *numbers; /* -1 while an observation has none */
    bool *taken;
    int64_t unmatched;
} Matching;

typedef struct {
    int64_t image, point;
    double pixel[2];
    int64_t position; /* of the keypoint, or of the observation */
} Key;

static inline int compare_likeness(const Key *a, const Key *b)
{
    if (a->image != b->image || a->point != b->point)
        return (a->image != b->image ? a->image < b->image : a->point < b->point) ? -1 : 1;
    int axis = a->pixel[0] == b->pixel[0];
    return (a->pixel[axis] > b->pixel[axis]) - (a->pixel[axis] < b->pixel[axis]);
}

static int compare_keys(const void *a, const void *b)
{
    const Key *left = a, *right = b;
    int order = compare_likeness(left, right);
    return order ? order : (left->position > right->position) - (left->position < right->position);
}

static Key keypoint_key(const Matching *matching, int64_t image, int64_t keypoint, int likeness)
{
    const double *pixel = likeness & SAME_PIXEL ? matching->pixels[keypoint] : (const double[2]){0};
    return (Key){image, likeness & SAME_POINT ? matching->seen_ids[keypoint] : 0, {pixel[0], pixel[1]}, keypoint};
}

static Key observation_key(const Matching *matching, int64_t observation, int likeness)
{
    const BundleArrays *bundle = matching->bundle;
    const double *pixel = likeness & SAME_PIXEL ? bundle->observations[observation] : (const double[2]){0};
    return (Key){bundle->camera_index[observation],
                 likeness & SAME_POINT ? matching->point_ids[bundle->point_index[observation]] : 0,
                 {pixel[0], pixel[1]},
                 observation};
}

static void take(Matching *matching, int64_t observation, int64_t keypoint)
{
    matching->numbers[observation] =
        (int32_t)(keypoint - matching->starts[matching->bundle->camera_index[observation]]);
    matching->taken[keypoint] = true;
    matching->unmatched--;
}

/* The keypoint that KEYPOINT_INDEX names, if it is alike; else -1. */
static inline int64_t named_keypoint(const Matching *matching, int64_t observation, int likeness)
{
    int64_t image = matching->bundle->camera_index[observation];
    int64_t keypoint = matching->starts[image] + matching->index[observation];
    if (matching->index[observation] < 0 || keypoint >= matching->starts[image + 1])
        return -1;
    Key wanted = observation_key(matching, observation, likeness),
        found = keypoint_key(matching, image, keypoint, likeness);
    return compare_likeness(&wanted, &found) == 0 ? keypoint : -1;
}

static void mark_named(void *context, int64_t first, int64_t end)
{
    const Matching matching = *(const Matching *)context;
    for (int64_t i = first, keypoint; i < end; i++)
        if ((keypoint = named_keypoint(&matching, i, SAME_POINT | SAME_PIXEL)) >= 0)
            __atomic_store_n(&matching.taken[keypoint], true, __ATOMIC_RELAXED);
}

/* Whether each observation is what its keypoint saw, and has that to itself. If so, those keypoints are `taken`. */
static bool are_as_read(Matching *matching)
{
    if (!matching->index || !matching->seen_ids ||
        parallel_shares(matching->unmatched, OBSERVATIONS_PER_TASK, mark_named, matching) != STATUS_OK)
        return false;
    uint32_t marked = 0;
    for (int64_t i = 0; i < matching->count; i++)
        marked += ((const uint8_t *)matching->taken)[i];
    if (marked != matching->unmatched)
        memset(matching->taken, 0, (size_t)matching->count);
    return marked == matching->unmatched;
}

static void match_by_index(Matching *matching, int likeness)
{
    for (int64_t i = 0, keypoint; matching->index && i < matching->bundle->observation_count; i++)
        if (matching->numbers[i] < 0 && (keypoint = named_keypoint(matching, i, likeness)) >= 0 &&
            !matching->taken[keypoint])
            take(matching, i, keypoint);
}

/* Sorts what is still free on both sides, and walks the two lists together. */
static Status match_by_sorting(Matching *matching, int likeness)
{
    if (matching->unmatched == 0 || (likeness & SAME_POINT && !matching->seen_ids))
        return STATUS_OK;
    Key *keys;
    TRY(host_alloc(size_product(matching->count + matching->unmatched, sizeof *keys), &keys));
    Key *wanted = keys, *end = keys;
    for (int64_t i = 0; i < matching->bundle->observation_count; i++)
        if (matching->numbers[i] < 0)
            *end++ = observation_key(matching, i, likeness);
    Key *offered = end, *wanted_end = end;
    for (int64_t image = 0; image < matching->bundle->camera_count; image++)
        for (int64_t keypoint = matching->starts[image]; keypoint < matching->starts[image + 1]; keypoint++)
            if (!matching->taken[keypoint])
                *end++ = keypoint_key(matching, image, keypoint, likeness);
    qsort(wanted, wanted_end - wanted, sizeof *keys, compare_keys);
    qsort(offered, end - offered, sizeof *keys, compare_keys);
    while (wanted < wanted_end && offered < end) {
        int order = compare_likeness(wanted, offered);
        if (order == 0)
            take(matching, wanted->position, offered->position);
        wanted += order <= 0;
        offered += order >= 0;
    }
    host_free(keys);
    return STATUS_OK;
}

static Status load_kept(Writing *writing, Matching *matching)
{
    const BundleArrays *bundle = matching->bundle;
    const Array *kept = object_find(bundle->object, KEYPOINTS);
    int64_t count = kept && kept->rank ? kept->shape[0] : 0;
    const int64_t *starts =
        bundle_member(bundle->object, KEYPOINT_STARTS, ARRAY_OF(DTYPE_I64, bundle->camera_count + 1));
    matching->pixels = bundle_member(bundle->object, KEYPOINTS, ARRAY_OF(DTYPE_F64, count, 2));
    bool fits = matching->pixels && starts && starts[0] == 0 && starts[bundle->camera_count] == count;
    for (int64_t image = 0; fits && image < bundle->camera_count; image++)
        fits = starts[image] <= starts[image + 1];
    if (kept && !fits)
        warn(writing->warnings, "The keypoints in meta do not fit the images, and were numbered anew.");
    if (!fits)
        return ARENA_ZEROED(writing->arena, bundle->camera_count + 1, &matching->starts);
    matching->count = count;
    matching->starts = starts;
    matching->index = bundle_member(bundle->object, KEYPOINT_INDEX, ARRAY_OF(DTYPE_I32, bundle->observation_count));
    matching->point_ids = bundle_member(bundle->object, "point_ids", ARRAY_OF(DTYPE_I64, bundle->point_count));
    if (matching->point_ids)
        matching->seen_ids = bundle_member(bundle->object, KEYPOINT_POINTS, ARRAY_OF(DTYPE_I64, count));
    return ARENA_ZEROED(writing->arena, count, &matching->taken);
}

typedef struct {
    const Matching *matching;
    const int64_t *ids_of_points;
    int64_t *starts, *point_ids;
    double (*pixels)[2];
    bool *is_observed;
} Listing;

static void place_observations(void *context, int64_t first, int64_t end)
{
    const Listing *listing = context;
    const BundleArrays *bundle = listing->matching->bundle;
    for (int64_t i = first; i < end; i++) {
        int64_t keypoint = listing->starts[bundle->camera_index[i]] + listing->matching->numbers[i];
        memcpy(listing->pixels[keypoint], bundle->observations[i], sizeof *listing->pixels);
        listing->point_ids[keypoint] = listing->ids_of_points[bundle->point_index[i]];
        listing->is_observed[keypoint] = true;
    }
}

/* Observations without a keypoint get new ones, after those of their image. */
static Status list_keypoints(Arena *arena, const Matching *matching, const int64_t *point_ids, Keypoints *keypoints)
{
    const BundleArrays *bundle = matching->bundle;
    Listing listing = {matching, point_ids};
    int64_t total = matching->count + matching->unmatched;
    TRY(ARENA_ZEROED(arena, bundle->camera_count + 1, &listing.starts));
    TRY(ARENA_NEW(arena, total, &listing.pixels));
    TRY(ARENA_NEW(arena, total, &listing.point_ids));
    TRY(ARENA_ZEROED(arena, total, &listing.is_observed));
    int64_t *starts = listing.starts;
    for (int64_t image = 0; image < bundle->camera_count; image++)
        starts[image + 1] = matching->starts[image + 1] - matching->starts[image];
    for (int64_t i = 0; matching->unmatched && i < bundle->observation_count; i++)
        if (matching->numbers[i] < 0)
            matching->numbers[i] = (int32_t)starts[bundle->camera_index[i] + 1]++;
    for (int64_t image = 0; image < bundle->camera_count; image++) {
        int64_t first = matching->starts[image], kept = matching->starts[image + 1] - first;
        starts[image + 1] += starts[image];
        if (kept)
            memcpy(listing.pixels[starts[image]], matching->pixels[first], (size_t)kept * sizeof *listing.pixels);
    }
    *keypoints = (Keypoints){starts, (const double(*)[2])listing.pixels, listing.is_observed, listing.point_ids,
                             matching->numbers};
    return parallel_spans(bundle->observation_count, OBSERVATIONS_PER_TASK, place_observations, &listing);
}

Status keypoints_match(Writing *writing, const BundleArrays *bundle, const int64_t *point_ids, Keypoints *keypoints)
{
    Matching matching = {bundle, .unmatched = bundle->observation_count};
    TRY(load_kept(writing, &matching));
    if (are_as_read(&matching)) {
        *keypoints = (Keypoints){matching.starts, matching.pixels, matching.taken, matching.seen_ids, matching.index};
        return STATUS_OK;
    }
    TRY(ARENA_NEW(writing->arena, bundle->observation_count, &matching.numbers));
    memset(matching.numbers, -1, bundle->observation_count * sizeof *matching.numbers);
    if (matching.count) {
        match_by_index(&matching, SAME_PIXEL | (matching.seen_ids ? SAME_POINT : 0));
        TRY(match_by_sorting(&matching, SAME_POINT | SAME_PIXEL));
        TRY(match_by_sorting(&matching, SAME_POINT));
        TRY(match_by_sorting(&matching, SAME_PIXEL));
        match_by_index(&matching, 0);
    }
    return list_keypoints(writing->arena, &matching, point_ids, keypoints);
}
