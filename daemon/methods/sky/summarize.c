/* A table with a row for each zone, and for each period. It is made on the host's cores: every value is read once,
 * which takes less time than bringing it to the device. */
#include "common/interruption.h"
#include "daemon/engine/placement.h"
#include "daemon/methods/clouds/subset.h"
#include "daemon/methods/sky/facets.h"
#include "daemon/methods/sky/zones.h"
#include "protocol/formats/attributes.h"
#include "protocol/formats/geometry/features.h"
#include "protocol/methods/sky.h"
#include "protocol/object_check.h"
#include "protocol/periods.h"
#include "protocol/text_field.h"

#include <stdio.h>

enum { MOST_FIELDS = 128, RUN_SITES = 64 };

/* Level parts of normals that add up to less than this share of the area point nowhere. */
#define LEAST_LEANING 1e-3

/* Its columns hold the sums meanwhile: `means` has the weights. */
typedef struct {
    const Member *field;
    int64_t width; /* 1, or the periods */
    double *means, *least, *most, *totals;
} Tally;

typedef struct {
    int64_t count;
    double area;
    double facing_weight, tilt, east, north; /* over the sites that have a normal */
} Extent;

typedef struct {
    Facets facets;
    Zones zones;
    const Member *labels; /* that the zones are the values of, or NULL */
    const json_t *names;  /* of those, or NULL */
    json_t *period_starts;
    int64_t periods; /* 0 if no field has any */
    Tally tallies[MOST_FIELDS];
    int tally_count;
    Extent *extents;
} Summary;

static int64_t rows_each(const Summary *summary)
{
    return max_i64(summary->periods, 1);
}

static bool has_areas(const Summary *summary)
{
    return summary->facets.areas || summary->facets.sites->kind == KIND_GRID;
}

/* ---- The plan ---- */

/* GeoJSON's longitudes and latitudes cannot be brought to an object that does not say where it is. */
static Status require_same_map(const Job *job, const SummarizeRequest *request)
{
    if (job_frame(job)->crs || !object_meta(request->zones.object, "lonlat") || !object_site_count(request->object))
        return STATUS_OK;
    DBox own, zones;
    TRY(object_bounds(request->object, &own));
    TRY(object_bounds(request->zones.object, &zones));
    double gap = fmax(fmax(own.low.x - zones.high.x, zones.low.x - own.high.x),
                      fmax(own.low.y - zones.high.y, zones.low.y - own.high.y));
    return gap > 360 && isfinite(gap)
               ? INVALID_FIELD("object.crs", "is not given, and the `zones` are in longitude and latitude, far from "
                                             "its coordinates; give it, such as \"EPSG:28992\"")
               : STATUS_OK;
}

static Status open_zones(Job *job, const SummarizeRequest *request, Summary *summary)
{
    if (request->zones.object)
        return zones_of_polygons(&job->arena, request->zones.object, &summary->zones);
    const Object *sites = summary->facets.sites;
    const char *name = request->zones.name;
    for (const Member *member = sites->members; member < sites->members + sites->member_count; member++)
        if (strcmp(member->name, name) == 0 && array_count(&member->array) == object_site_count(sites))
            summary->labels = member;
    if (!summary->labels)
        return INVALID("is neither polygons nor a field with one value for each site: the object has no \"%.60s\"",
                       name);
    summary->names = strcmp(name, "face_object") == 0    ? json_object_get(sites->attributes, "object_names")
                     : strcmp(name, "face_surface") == 0 ? json_object_get(sites->attributes, "surface_names")
                                                         : NULL;
    const Array *labels = &summary->labels->array;
    return zones_of_labels(&job->arena, labels, summary->names || text_field_strings(labels), &summary->zones);
}

static int64_t width_of(const Object *sites, const Member *field)
{
    return field->array.rank > (sites->kind == KIND_GRID ? 2 : 1) ? field->array.shape[field->array.rank - 1] : 1;
}

/* Without their starts, as from a PLY file, the periods are the last axis of the first field that has one. */
static Status add_tally(const Member *field, bool is_named, Summary *summary)
{
    const Object *sites = summary->facets.sites;
    int64_t width = width_of(sites, field), known = (int64_t)json_array_size(summary->period_starts);
    known = known ? known : summary->periods ? summary->periods : width;
    bool has_periods = known > 0 && field_has_periods(sites, field, known);
    if (!has_periods && array_count(&field->array) != object_site_count(sites))
        return is_named ? INVALID("`%s` has the shape %s; choose fields with one value for each site, or for each site "
                                  "and period",
                                  field->name, array_shape_text(&field->array).text)
                        : STATUS_OK;
    if (summary->tally_count == MOST_FIELDS)
        return INVALID("can be at most %d; name those that you need", MOST_FIELDS);
    for (int i = 0; i < summary->tally_count; i++)
        if (summary->tallies[i].field == field)
            return STATUS_OK;
    summary->periods = has_periods ? width : summary->periods;
    summary->tallies[summary->tally_count++] = (Tally){field, width};
    return STATUS_OK;
}

static Status choose_fields(const json_t *named, Summary *summary)
{
    const Object *sites = summary->facets.sites;
    const char *const *geometry =
        NAMES("normals", "colors", "area", "index", "tilt", "azimuth", "face_object", "face_surface", "face_texcoord");
    for (const Member *member = sites->members; !named && member < sites->members + sites->member_count; member++)
        if (object_is_field(sites, member->name) && member != summary->labels && !text_field_strings(&member->array) &&
            names_find(geometry, member->name) < 0)
            TRY(add_tally(member, false, summary));
    for (size_t i = 0; i < json_array_size(named); i++) {
        const Member *field;
        if (object_pick_field(sites, json_string_value(json_array_get(named, i)), &field) != STATUS_OK)
            return INVALID("the object has no field of numbers called \"%.60s\"",
                           json_string_value(json_array_get(named, i)));
        TRY(add_tally(field, true, summary));
    }
    return STATUS_OK;
}

static Status summarize_plan(Job *job, const SummarizeRequest *request)
{
    Summary *summary;
    TRY(ARENA_ZEROED(&job->arena, 1, &summary));
    job->prepared = summary;
    summary->period_starts = object_periods(request->object);
    TRY(facets_open(job, request->object, request->scene, &summary->facets));
    if (request->zones.object)
        TRY(require_same_map(job, request));
    TRY_FIELD("zones", open_zones(job, request, summary));
    TRY_FIELD("fields", choose_fields(request->fields, summary));
    size_t rows = size_product((size_t)summary->zones.count, (size_t)rows_each(summary));
    if (rows > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the table would have %zu rows; give fewer zones or periods", rows);
    job->plan = (Plan){.result_bytes = rows * (size_t)(6 + 4 * summary->tally_count) * sizeof(double),
                       .gpu_ms = 1e-6 * (double)object_bytes(request->object)};
    if (request->zones.object)
        job->plan.result_bytes += object_bytes(request->zones.object) * (size_t)rows_each(summary);
    return STATUS_OK;
}

/* ---- The sums ---- */

/* Sites in a row, whose sums for one column stay in registers. */
typedef struct {
    int64_t first;
    int count;
    Facet facets[RUN_SITES];
    double weights[RUN_SITES]; /* NaN for a site that is left out */
    uint64_t with_values;      /* a bit for each */
} Run;

static void measure_run(const Facets *facets, Run *run)
{
    if (facets->sites->kind != KIND_GRID) {
        for (int i = 0; i < run->count; i++) {
            run->facets[i] = facet_of_point(facets, run->first + i);
            run->weights[i] = !facets->areas ? 1 : run->facets[i].area >= 0 ? run->facets[i].area : NAN;
        }
        return;
    }
    facets_of_cells(facets, run->first, run->count, run->facets);
    for (int i = 0; i < run->count; i++)
        run->weights[i] = run->facets[i].area;
}

static void add_values(const Tally *tally, int64_t period, int64_t row, Run *run)
{
    const Array *array = &tally->field->array;
    const Dtype dtype = array->dtype;
    const void *data = array_data(array);
    double weights = 0, total = 0, least = INFINITY, most = -INFINITY;
    uint64_t with_values = 0;
    for (int i = 0; i < run->count; i++) {
        int64_t entry = (run->first + i) * tally->width + period;
        double weight = run->weights[i];
        double value = dtype == DTYPE_F32 ? ((const float *)data)[entry] : dtype_load(dtype, data, entry);
        if (isunordered(value, weight))
            continue;
        with_values |= (uint64_t)1 << i;
        weights += weight;
        total += weight * value;
        least = value < least ? value : least;
        most = value > most ? value : most;
    }
    if (!with_values)
        return;
    run->with_values |= with_values;
    tally->means[row] += weights;
    tally->totals[row] += total;
    tally->least[row] = least >= tally->least[row] ? tally->least[row] : least;
    tally->most[row] = most <= tally->most[row] ? tally->most[row] : most;
}

static void add_extent(const Run *run, Extent *sums)
{
    Extent extent = *sums;
    for (int i = 0; i < run->count; i++) {
        DVec3 normal = run->facets[i].normal;
        double weight = run->weights[i];
        if (!(run->with_values >> i & 1) || isnan(weight))
            continue;
        extent.count++;
        extent.area += run->facets[i].area;
        if (isnan(normal.z))
            continue;
        extent.facing_weight += weight;
        extent.tilt += normal.z < 1 ? weight * acos(fmax(normal.z, -1)) : 0;
        extent.east += weight * normal.x;
        extent.north += weight * normal.y;
    }
    *sums = extent;
}

static void add_sites(void *context, int64_t zone, int64_t first, int64_t count)
{
    const Summary *summary = context;
    Run run;
    for (run.first = first; run.first < first + count; run.first += RUN_SITES) {
        run.count = (int)min_i64(first + count - run.first, RUN_SITES);
        run.with_values = summary->tally_count ? 0 : UINT64_MAX;
        measure_run(&summary->facets, &run);
        for (const Tally *tally = summary->tallies; tally < summary->tallies + summary->tally_count; tally++)
            for (int64_t period = 0; period < tally->width; period++)
                add_values(tally, period, zone * rows_each(summary) + period, &run);
        add_extent(&run, &summary->extents[zone]);
    }
}

/* ---- The table ---- */

static Status add_column(Object *table, const char *name, const char *suffix, int64_t rows, double fill,
                         double **column)
{
    char whole[MEMBER_NAME_LIMIT];
    snprintf(whole, sizeof whole, "%.*s%s", MEMBER_NAME_LIMIT - 8, name, suffix);
    TRY(object_add(table, whole, ARRAY_OF(DTYPE_F64, rows), column));
    for (int64_t row = 0; row < rows; row++)
        (*column)[row] = fill;
    return STATUS_OK;
}

static Status gather_sums(Job *job, Summary *summary, Object *sums)
{
    int64_t rows = summary->zones.count * rows_each(summary);
    for (Tally *tally = summary->tallies; tally < summary->tallies + summary->tally_count; tally++) {
        TRY(add_column(sums, tally->field->name, "_mean", rows, 0, &tally->means));
        TRY(add_column(sums, tally->field->name, "_min", rows, NAN, &tally->least));
        TRY(add_column(sums, tally->field->name, "_max", rows, NAN, &tally->most));
        TRY(add_column(sums, tally->field->name, "_total", rows, 0, &tally->totals));
    }
    TRY(ARENA_ZEROED(&job->compute->arena, summary->zones.count, &summary->extents));
    const int *watched = interruption_watch(job->compute->owner.interruption);
    Status status = zones_visit(&job->compute->arena, &summary->zones, summary->facets.sites, add_sites, summary);
    interruption_watch(watched);
    TRY(compute_progress(job->compute, 0.9));
    TRY(status);

    for (const Tally *tally = summary->tallies; tally < summary->tallies + summary->tally_count; tally++)
        for (int64_t row = rows - 1; row >= 0; row--) {
            int64_t own = tally->width > 1 ? row : row - row % rows_each(summary);
            tally->means[row] = tally->totals[own] / tally->means[own];
            tally->totals[row] = has_areas(summary) ? tally->totals[own] : NAN;
            tally->least[row] = tally->least[own];
            tally->most[row] = tally->most[own];
        }
    return STATUS_OK;
}

/* A column of indices into a list of strings; -1 past its end. */
static Status add_text(Object *table, const char *name, const json_t *strings, int64_t rows, int32_t **indices)
{
    Array text;
    TRY(text_field_allocate((json_t *)strings, rows, &text));
    *indices = array_data(&text);
    Status status = object_put(table, name, &text);
    array_release(&text);
    return status;
}

/* The polygons' properties, or the value and its name. One that is called as a column of ours gets `zone_` before it.
 */
static Status add_identities(Job *job, const Summary *summary, const Object *polygons, const Object *sums,
                             Object *table)
{
    int64_t each = rows_each(summary), rows = summary->zones.count * each;
    uint32_t *examples;
    TRY(ARENA_NEW(&job->compute->arena, rows, &examples));
    for (int64_t row = 0; row < rows; row++)
        examples[row] = summary->zones.examples[row / each];
    const Member *first = polygons ? polygons->members : summary->labels;
    for (const Member *member = first; member < first + (polygons ? polygons->member_count : 1); member++) {
        if (polygons && !object_is_field(polygons, member->name))
            continue;
        char name[MEMBER_NAME_LIMIT];
        bool is_taken = object_find(sums, member->name) ||
                        names_find(NAMES("count", "area", "tilt", "azimuth", "period"), member->name) >= 0;
        snprintf(name, sizeof name, "%s%.*s", is_taken ? "zone_" : "", MEMBER_NAME_LIMIT - 8, member->name);
        Member renamed = {name, member->array};
        renamed.array.rank = polygons ? renamed.array.rank : 1;
        TRY(subset_gather(&renamed, examples, rows, table));
    }
    int32_t *names;
    if (summary->names)
        TRY(add_text(table, "name", summary->names, rows, &names));
    for (int64_t row = 0; summary->names && row < rows; row++) {
        double value = summary->zones.values[row / each];
        names[row] = value < (double)json_array_size(summary->names) ? (int32_t)value : -1;
    }
    return STATUS_OK;
}

static Status add_extents(const Summary *summary, Object *table)
{
    const Facets *facets = &summary->facets;
    int64_t each = rows_each(summary), rows = summary->zones.count * each, *counts;
    int32_t *periods = NULL;
    double *areas, *tilts = NULL, *azimuths = NULL;
    if (summary->periods)
        TRY(summary->period_starts ? add_text(table, "period", summary->period_starts, rows, &periods)
                                   : object_add(table, "period", ARRAY_OF(DTYPE_I32, rows), &periods));
    TRY(object_add(table, "count", ARRAY_OF(DTYPE_I64, rows), &counts));
    TRY(add_column(table, "area", "", rows, 0, &areas));
    if (facets->normals || facets->scene) {
        TRY(add_column(table, "tilt", "", rows, NAN, &tilts));
        TRY(add_column(table, "azimuth", "", rows, NAN, &azimuths));
    }
    for (int64_t row = 0; row < rows; row++) {
        const Extent *extent = &summary->extents[row / each];
        if (periods)
            periods[row] = (int32_t)(row % each);
        counts[row] = extent->count;
        areas[row] = extent->area;
        if (tilts)
            tilts[row] = extent->tilt / extent->facing_weight / RADIANS_PER_DEGREE;
        if (azimuths && hypot(extent->east, extent->north) > LEAST_LEANING * extent->facing_weight)
            azimuths[row] = fmod(atan2(extent->east, extent->north) / RADIANS_PER_DEGREE - facets->north + 720, 360);
    }
    return STATUS_OK;
}

/* As they came, for GeoJSON. */
static Status keep_polygons(const Object *polygons, Object *table)
{
    TRY(object_put(table, ZONE_VERTICES, object_positions(polygons)));
    TRY(object_put(table, ZONE_SEGMENTS, object_find(polygons, "segments")));
    for (const char *const *key = NAMES(GEOJSON_ROLES, GEOJSON_PROPERTIES); *key; key++)
        if (object_meta(polygons, *key))
            TRY(object_set_meta(table, *key, json_incref(object_meta(polygons, *key))));
    json_t *crs = json_object_get(polygons->attributes, "crs");
    return crs ? object_set_attribute(table, "crs", json_incref(crs)) : STATUS_OK;
}

static Status summarize_run(Job *job, const SummarizeRequest *request, Object *table)
{
    Summary *summary = job->prepared;
    const Object *polygons = frames_given(job->request.frames, request->zones.object);
    Object *sums;
    TRY(object_new_in(&job->compute->arena, KIND_TABLE, &sums));
    compute_stage(job->compute, "zones");
    TRY(gather_sums(job, summary, sums));
    TRY(add_identities(job, summary, polygons, sums, table));
    TRY(add_extents(summary, table));
    TRY(object_copy(table, sums));

    int64_t empty = 0;
    for (int64_t zone = 0; zone < summary->zones.count; zone++)
        empty += summary->extents[zone].count == 0;
    json_object_update_new(job->summary,
                           json_pack("{sI sI}", "zones", (json_int_t)summary->zones.count, "empty", (json_int_t)empty));
    if (polygons && empty == summary->zones.count)
        JOB_WARN(job, "No zone holds a site that has a value.");
    if (!has_areas(summary))
        JOB_WARN(job, "The points have no field `area`, so they weigh alike, and `area` and the totals are left empty. "
                      "Points that `sample` spreads over a mesh have one.");
    return polygons ? keep_polygons(polygons, table) : STATUS_OK;
}

COMPUTE_HANDLER(summarize, SummarizeRequest, INPUTS_ON_HOST);
