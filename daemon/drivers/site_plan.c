#include "daemon/drivers/site_plan.h"

#include "daemon/drivers/sink.h"
#include "kernels/sites/order.h"
#include "protocol/object_check.h"

#include <inttypes.h>

#define CHUNK_NS 10e6
#define CPU_SLOWNESS 500          /* of a few cores against a large GPU */
#define STREAMED_CHUNK_BYTES 32e6 /* enough to hide a copy's latency, and little enough to start overlapping soon */
#define MOST_CHUNK_SITES (1 << 28)

enum { LEAST_CHUNK_SITES = 256, LEAST_SORTED_SITES = 2048, GPU_FILLING_SITES = 1 << 17, DEFAULT_MARGIN_CELLS = 3 };

static size_t output_site_bytes(const SiteOutput *output)
{
    return size_product((size_t)max_i64(output->channels, 1), (size_t)dtype_size(output->dtype));
}

/* Sums are in double, so that absurd sizes stay absurd instead of wrapping. */
static size_t to_size(double bytes)
{
    return bytes < 0x1p62 ? (size_t)bytes : (size_t)1 << 62;
}

static double cut_bytes(const Job *job, const SitePlan *plan, SiteCut cut)
{
    double staged = (double)cut.chunk_sites * (cut.chunk_sites < cut.sites ? PIPELINE_SLOTS : 1);
    double bytes = (double)plan->query.held_bytes + (double)cut.chunk_sites * (double)plan->query.site_bytes;
    for (const SiteSource *source = plan->sources; source < plan->sources + SOURCE_COUNT; source++)
        bytes +=
            (double)source->site_bytes * (cut.resident_sources && source->outlives_call ? (double)plan->sites : staged);
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (job_wants(job, i))
            bytes += (double)output_site_bytes(&plan->query.outputs[i]) *
                         (cut.resident_outputs ? (double)cut.sites : staged) +
                     (double)sink_overhead_bytes(cut.chunk_sites);
    return bytes + (cut.sorted ? (double)site_order_bytes(cut.chunk_sites) : 0);
}

static SiteCut roomiest_cut(const Job *job, const SitePlan *plan, int64_t sites)
{
    bool sorted = plan->query.sorted && plan->sources[SOURCE_POINTS].site_bytes && sites >= LEAST_SORTED_SITES;
    SiteCut cut = {sites, sites, true, job->request.options.keep, sorted};

    double streamed = 0;
    for (const SiteSource *source = plan->sources; source < plan->sources + SOURCE_COUNT; source++)
        streamed += source->outlives_call ? 0 : (double)source->site_bytes;
    for (int i = 0; i < SITE_MOST_OUTPUTS && !cut.resident_outputs; i++)
        streamed += job_wants(job, i) ? (double)output_site_bytes(&plan->query.outputs[i]) : 0;
    double timely = CHUNK_NS / (fmax(plan->query.site_ns, 1e-3) * (compute_is_gpu() ? 1 : CPU_SLOWNESS));
    double least = compute_is_gpu() ? GPU_FILLING_SITES : LEAST_CHUNK_SITES * (double)the_device.info.processors;
    timely = fmax(timely, (double)plan->query.least_chunk_sites);
    double most = fmin(fmax(fmin(timely, STREAMED_CHUNK_BYTES / fmax(streamed, 1e-3)), least), MOST_CHUNK_SITES);
    if (plan->query.largest_chunks)
        most = MOST_CHUNK_SITES;
    if ((double)sites > 1.5 * most)
        cut.chunk_sites = divide_up(sites, (int64_t)ceil((double)sites / most));
    return cut;
}

static SiteCut leanest_cut(SiteCut cut)
{
    return (SiteCut){cut.sites, min_i64(cut.sites, LEAST_CHUNK_SITES), false, false, false};
}

SiteCut site_plan_cut(const Job *job, const SitePlan *plan, int64_t sites)
{
    const SiteCut roomiest = roomiest_cut(job, plan, sites), leanest = leanest_cut(roomiest);
    /* Staying on the device is worth chunks of an eighth of the size, and no less. */
    for (int concessions = 0; concessions < 3; concessions++) {
        SiteCut cut = roomiest;
        cut.resident_sources = concessions < 1;
        cut.resident_outputs &= concessions < 2;
        int64_t least = max_i64(concessions < 2 ? roomiest.chunk_sites / 8 : 0, leanest.chunk_sites);
        for (; cut.chunk_sites >= least; cut.chunk_sites -= cut.chunk_sites / 8 + 1) {
            cut.sorted &= cut.chunk_sites >= LEAST_SORTED_SITES;
            if (cut_bytes(job, plan, cut) <= (double)job->granted_bytes)
                return cut;
        }
    }
    return leanest;
}

static Status lay_grid(Job *job, const SitesQuery *query, const Object **laid)
{
    const At *at = &query->request->at;
    if (dbox_is_empty(query->target_box))
        return INVALID("`spacing` alone needs a target with some extent to lay the grid around");
    Object *object;
    TRY(object_new_in(&job->arena, KIND_GRID, &object));
    Grid *grid = &object->grid;
    grid->rank = query->dimensions == 2 ? 2 : 3;
    double given_margin = isnan(at->margin) ? query->request->margin : at->margin;
    for (int axis = 0; axis < grid->rank; axis++) {
        double spacing = at->spacing[axis],
               margin = isnan(given_margin) ? DEFAULT_MARGIN_CELLS * spacing : given_margin;
        double length = dvec3_at(dbox_size(query->target_box), axis) + 2 * margin;
        double steps = fmin(ceil(length / spacing * (1 - 1e-12)), 0x1p60);
        grid->size[axis] = (int64_t)steps + 1;
        grid->spacing[axis] = spacing;
        grid->origin[axis] = dvec3_at(query->target_box.low, axis) - margin;
    }
    for (int i = 0; i < job->request.object_count; i++)
        for (const char *const *key = NAMES("crs", "space"); *key; key++)
            if (object_text(job->request.objects[i], *key))
                json_object_set(object->attributes, *key, json_object_get(job->request.objects[i]->attributes, *key));
    *laid = object;
    return object_check(object, GRIDS);
}

static void set_source(SitePlan *plan, int which, const Array *array, bool outlives_call)
{
    if (array && array_given(array) && plan->sites)
        plan->sources[which] = (SiteSource){array, array_bytes(array) / (size_t)plan->sites, outlives_call};
}

static Status take_sites(SitePlan *plan, const Object *at)
{
    const SitesQuery *query = &plan->query;
    const Array *positions = object_positions(at), *mask = &query->request->mask;
    if (positions && positions->shape[1] == 2 && query->dimensions == 3 && positions->shape[0] > 0)
        return INVALID_FIELD("at", "has points with 2 coordinates, but this is asked in 3D; add z");
    plan->at = at;
    plan->sites = object_site_count(at);
    Array layout = object_field_layout(at, DTYPE_U8, 0);
    plan->row_sites = array_width(&layout);
    if (array_given(mask) && array_count(mask) != plan->sites)
        return INVALID_FIELD("mask", "has %" PRId64 " entries for %" PRId64 " sites", array_count(mask), plan->sites);

    memset(plan->sources, 0, sizeof plan->sources);
    bool lasting = at->has_handle || (positions && !buffer_is_on_host(positions->buffer));
    set_source(plan, SOURCE_POINTS, positions, lasting);
    const Array *values = object_find(at, "values");
    if (at->kind == KIND_GRID && at->grid.rank == 2 && query->dimensions == 3 && values &&
        array_count(values) == plan->sites)
        set_source(plan, SOURCE_HEIGHTS, values, lasting);
    const Array *normals = object_find(at, "normals");
    if (query->with_normals && normals && dtype_is_float(normals->dtype) &&
        (positions || array_count(normals) == 3 * plan->sites))
        set_source(plan, SOURCE_NORMALS, normals, lasting);
    set_source(plan, SOURCE_MASK, mask, false);
    for (int i = 0; i < SITE_MOST_INPUTS; i++)
        set_source(plan, SOURCE_INPUTS + i, query->inputs[i], false);
    return STATUS_OK;
}

static Status choose_sites(Job *job, SitePlan *plan)
{
    const SitesQuery *query = &plan->query;
    const Object *at = query->at ? query->at : query->request->at.object;
    if (!at && (query->sites_to_come || !query->request->at.spacing_count)) {
        plan->sites = query->sites_to_come;
        plan->row_sites = 1;
        plan->sources[SOURCE_POINTS].site_bytes = sizeof(DVec3);
        plan->sources[SOURCE_NORMALS].site_bytes = query->with_normals ? sizeof(DVec3) : 0;
        plan->sources[SOURCE_MASK].site_bytes = array_given(&query->request->mask);
        return STATUS_OK;
    }
    if (!at)
        TRY_FIELD("at", lay_grid(job, query, &at));
    return take_sites(plan, at);
}

static void fill_job_plan(Job *job, const SitePlan *plan)
{
    const SitesQuery *query = &plan->query;
    const Parts *parts = &job->request.options.parts;
    int64_t rows = plan->at ? object_field_layout(plan->at, DTYPE_U8, 0).shape[0] : plan->sites;
    int64_t run_sites = parts->group.given ? min_i64(parts->size, rows) * plan->row_sites : plan->sites;
    SiteCut roomiest = roomiest_cut(job, plan, run_sites), whole = roomiest;
    whole.chunk_sites = run_sites;
    double least = fmax(cut_bytes(job, plan, leanest_cut(roomiest)), (double)query->setup_bytes), result = 0;
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        result += job_wants(job, i) ? (double)plan->sites * (double)output_site_bytes(&query->outputs[i]) : 0;
    job->plan = (Plan){
        .min_bytes = to_size(least),
        .full_bytes = to_size(fmax(least, fmax(cut_bytes(job, plan, whole), cut_bytes(job, plan, roomiest)))),
        .result_bytes = to_size(result),
        .gpu_ms = query->setup_ms + (double)run_sites * query->site_ns * 1e-6,
        .rows = rows,
    };
}

Status sites_plan(Job *job, const SitesQuery *query)
{
    SitePlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->driver = plan;
    plan->query = *query;
    TRY(affine_from_field(&query->request->transform, "transform", &plan->transform));
    TRY(choose_sites(job, plan));
    fill_job_plan(job, plan);
    return STATUS_OK;
}

const Object *sites_object(const Job *job)
{
    return ((const SitePlan *)job->driver)->at;
}

bool sites_are_float32(const SitesRequest *request)
{
    const Array *positions = request->at.object ? object_positions(request->at.object) : NULL;
    return positions && positions->dtype == DTYPE_F32;
}

Status sites_supply(Job *job, const Object *at)
{
    SitePlan *plan = job->driver;
    TRY(object_defer(&job->arena, object_retain(at)));
    TRY(take_sites(plan, at));
    plan->made_here = true;
    job->plan.rows = plan->sites;
    const Parts *parts = &job->request.options.parts;
    job->rows.count = min_i64(parts->group.given ? parts->size : plan->sites, plan->sites - job->rows.first);
    return STATUS_OK;
}
