/* A scan against its part, from any pose to a verdict:
 *
 *     align  →  normals  →  measure a sample  →  what was seen  →  measure every point  →  figures  →  pictures
 *
 * The sample settles which way the normals face, and which places of the part the scan has seen. Those give the
 * coverage, and tell a deep defect from clutter. */
#include "daemon/engine/names.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/step.h"
#include "daemon/engine/target.h"
#include "daemon/methods/clouds/align.h"
#include "daemon/methods/clouds/even_sample.h"
#include "daemon/methods/picture/verdict.h"
#include "daemon/methods/solids/deviation.h"
#include "daemon/methods/solids/mesh_facts.h"
#include "protocol/formats/report/inspection.h"

enum { MAX_DISTANCE_TOLERANCES = 20, SAMPLED = 1 << 17, COVERAGE_SAMPLE = 1 << 14, LEAST_POINTS = 16 };
enum { BINS_PER_TOLERANCE = 8, BINS_EACH_SIDE = 3 * BINS_PER_TOLERANCE };

static const double SEEN_SPACINGS = 1.5;     /* how far around it a point has seen the part */
static const double DENT_SPACINGS = 12;      /* how far from its flanks a dent may lie on the other side of the wall */
static const double MOST_OPPOSED = 0.25;     /* of estimated normals, beyond which their signs mean nothing */
static const double LEAST_OTHER_SIDE = 0.25; /* of the feet across a wall, that a scan of both its sides shows */

typedef struct {
    Job *job;
    const InspectRequest *request;
    Job *alignment;
    const Object *scan;   /* aligned, with sound normals if it can have any */
    const Object *sample; /* of that */
    ScanFacts facts;
    DeviationRequest measuring;
} Inspection;

static bool wants_report(const Job *job)
{
    const Format *format;
    const char *name = job->request.options.format;
    return name && formats_find_writer(name, &format) == STATUS_OK && format == &inspection_format;
}

static Status inspect_plan(Job *job, const InspectRequest *request)
{
    Target part;
    TRY(target_open(request->part, "part", NULL, &part));
    if (object_positions(request->scan)->shape[1] != 3)
        return INVALID_FIELD("scan", "has points with 2 coordinates, but the part is 3D; add z");
    if (request->max_distance <= request->tolerance)
        return INVALID_FIELD("max_distance", "is not above `tolerance`, so no point could fail; raise it");
    int64_t count = object_site_count(request->scan);
    job->plan = (Plan){.result_bytes = object_bytes(request->scan) + (size_t)count * sizeof(float),
                       .gpu_ms = 100 + 2e-5 * (double)count};
    return STATUS_OK;
}

static Status align_scan(Inspection *work)
{
    AlignRequest *align;
    TRY(STEP_NEW(work->job, align, &work->alignment, &align));
    align->target = work->request->part;
    align->at = work->request->scan;
    align->max_iterations = work->request->align ? align->max_iterations : 0;
    align->min_overlap = 0.05;
    align->for_inspection = true;
    TRY(step_run(work->alignment, 0.4));
    work->scan = work->alignment->result;
    work->facts = align_scan_facts(work->alignment);
    work->measuring.attached = work->facts.attached;
    work->measuring.attached_radius = SEEN_SPACINGS * work->facts.attached_spacing;
    work->measuring.table_point = work->facts.table_point;
    work->measuring.table_normal = work->facts.table_normal;
    return STATUS_OK;
}

/* From enough neighbours to reach well past the noise. */
static Status estimate_scan_normals(Inspection *work)
{
    Job *estimating;
    NormalsRequest *normals;
    Object *points;
    TRY(object_new_in(&work->job->arena, KIND_CLOUD, &points));
    TRY(object_put(points, "points", object_positions(work->scan)));
    work->scan = points;
    if (object_site_count(points) < LEAST_POINTS)
        return STATUS_OK;
    TRY(STEP_NEW(work->job, estimate_normals, &estimating, &normals));
    normals->cloud = points;
    work->measuring.thinnest_wall = 1.5 * sqrt(work->facts.point_area);
    normals->neighbors = (int64_t)fmin(fmax(PI * pow(4 * work->facts.noise, 2) / work->facts.point_area, 16), 64);
    TRY(step_run(estimating, 0.3));
    work->scan = estimating->result;
    return STATUS_OK;
}

static Status measure(Inspection *work, const Object *sites, uint32_t outputs, double share, Job **step)
{
    DeviationRequest *request;
    TRY(STEP_NEW(work->job, deviation, step, &request));
    *request = work->measuring;
    request->sites.at.object = sites;
    (*step)->request.outputs = outputs;
    return step_run(*step, share);
}

static Status measure_sample(Inspection *work, const Object **measured)
{
    Job *step;
    TRY(measure(work, work->sample, (1 << (DEVIATION_AGREEMENT + 1)) - 1, 0.02, &step));
    *measured = step->result;
    return object_fetch(*measured);
}

/* Estimated normals face outward if most of those that lie on the part agree with it. */
static float sign_by_vote(Inspection *work, const Object *measured)
{
    const float *agreements = array_data(object_find(measured, "agreement"));
    double alike = 0, opposed = 0;
    for (int64_t i = 0; i < object_site_count(measured); i++) {
        alike += agreements[i] > 0.7f;
        opposed += agreements[i] < -0.7f;
    }
    if (fmin(alike, opposed) <= MOST_OPPOSED * (alike + opposed))
        return opposed > alike ? -1 : 1;
    JOB_WARN(work->job, "The scan's normals could not be made to face one way, so points were measured to the nearer "
                        "side of each wall. For dents deeper than half a wall, export the scan with normals.");
    return 0;
}

/* A point that is too deep lies in a dent, or across a wall: on one side of it, but facing as the other does. */
typedef enum { ANSWERED, IN_DENT, ACROSS_WALL } Which;

/* The feet of some of the sample's points, with the part's normals; NULL if none. */
static Status collect_feet(Inspection *work, const Object *measured, Which which, const Object **collected)
{
    const DVec3 *feet = array_data(object_find(measured, "foot"));
    const Vec3 *normals = array_data(object_find(measured, "foot_normal"));
    const float *agreements = array_data(object_find(measured, "agreement"));
    const float *deviations = array_data(object_find(measured, "deviation"));
    int64_t *rows, count = 0;
    TRY(ARENA_NEW(&work->job->arena, object_site_count(measured), &rows));
    for (int64_t i = 0; i < object_site_count(measured); i++)
        if (dvec3_is_finite(feet[i]) &&
            (which == ANSWERED ||
             (deviations[i] < -work->request->tolerance && which == (isnan(agreements[i]) ? IN_DENT : ACROSS_WALL))))
            rows[count++] = i;
    if (count == 0)
        return STATUS_OK;
    Object *cloud;
    DVec3 *cloud_points;
    Vec3 *cloud_normals;
    TRY(object_new_in(&work->job->arena, KIND_CLOUD, &cloud));
    TRY(object_add(cloud, "points", ARRAY_OF(DTYPE_F64, count, 3), &cloud_points));
    TRY(object_add(cloud, "normals", ARRAY_OF(DTYPE_F32, count, 3), &cloud_normals));
    for (int64_t i = 0; i < count; i++) {
        cloud_points[i] = feet[rows[i]];
        cloud_normals[i] = normals[rows[i]];
    }
    *collected = cloud;
    return STATUS_OK;
}

static Status collect_seen(Inspection *work, const Object *measured)
{
    DeviationRequest *measuring = &work->measuring;
    TRY(collect_feet(work, measured, ANSWERED, &measuring->seen));
    if (!measuring->seen)
        return FAIL(STATUS_FAILED_PRECONDITION, "no point of the scan is within `max_distance` (%g) of the part; %s",
                    measuring->max_distance, work->request->align ? "raise it" : "raise it, or turn `align` on");
    double spacing =
        sqrt(work->facts.point_area * (double)object_site_count(work->scan) / (double)object_site_count(measured));
    measuring->seen_radius = SEEN_SPACINGS * spacing;
    measuring->dent_radius = DENT_SPACINGS * spacing;
    return STATUS_OK;
}

/* Of the places, the share with a point of the scan within `reach`. */
static Status share_scanned(Inspection *work, const Object *scan, const Object *places, double reach, double max_angle,
                            double *share)
{
    Job *search;
    ProjectRequest *project;
    TRY(STEP_NEW(work->job, project_points, &search, &project));
    project->target = scan;
    project->sites.at.object = places;
    project->max_distance = reach;
    project->max_angle = max_angle;
    TRY(step_run(search, 0.01));
    *share = (double)search->output_moments[0].moments.count / (double)object_site_count(places);
    return STATUS_OK;
}

/* Unless a dent leads down to them, points across a wall have estimated normals that are turned over: if they are few,
 * or if the scan shows the other side in its place too. Otherwise a sheet may be out by its own thickness. */
static Status collect_dents(Inspection *work, const Object *measured)
{
    DeviationRequest *measuring = &work->measuring;
    const Object *across = NULL;
    if (work->facts.normal_sign != 0)
        return STATUS_OK;
    TRY(collect_feet(work, measured, ACROSS_WALL, &across));
    measuring->needs_dent = !across || (double)object_site_count(across) < PI * DENT_SPACINGS * DENT_SPACINGS;
    if (!measuring->needs_dent) {
        double share; /* those points themselves are at least the thinnest wall away */
        TRY(share_scanned(work, work->scan, across, 0.8 * measuring->thinnest_wall, NAN, &share));
        measuring->needs_dent = share > LEAST_OTHER_SIDE;
    }
    return measuring->needs_dent ? collect_feet(work, measured, IN_DENT, &measuring->dents) : STATUS_OK;
}

/* The sample's other points, among which deep defects are. */
static Status collect_unanswered(Inspection *work, const Object *measured)
{
    const DVec3 *feet = array_data(object_find(measured, "foot"));
    int64_t count = object_site_count(measured), unanswered = count - object_site_count(work->measuring.seen);
    if (unanswered == 0 || !object_find(work->sample, "normals"))
        return STATUS_OK;
    Object *cloud;
    TRY(object_new_in(&work->job->arena, KIND_CLOUD, &cloud));
    for (const char *const *name = NAMES("points", "normals"); *name; name++) {
        const DVec3 *from = array_data(object_find(work->sample, *name));
        DVec3 *to;
        TRY(object_add(cloud, *name, ARRAY_OF(DTYPE_F64, unanswered, 3), &to));
        for (int64_t i = 0; i < count; i++)
            if (!dvec3_is_finite(feet[i]))
                *to++ = from[i];
    }
    work->measuring.unanswered = cloud;
    return STATUS_OK;
}

static Status find_seen(Inspection *work)
{
    Object *taken;
    const Object *measured;
    TRY(sample_of_sites(&work->job->arena, work->scan, SAMPLED, &taken, &(int64_t){0}));
    work->sample = taken;
    work->measuring.sign = work->facts.normal_sign ? work->facts.normal_sign * work->measuring.outward : 1;
    TRY(measure_sample(work, &measured));
    if (work->facts.normal_sign == 0 && (work->measuring.sign = sign_by_vote(work, measured)) != 1)
        TRY(measure_sample(work, &measured));
    TRY(collect_seen(work, measured));
    TRY(collect_dents(work, measured));
    return collect_unanswered(work, measured);
}

static Status measure_coverage(Inspection *work)
{
    Object *places;
    TRY(sample_of_surface(&work->job->arena, work->request->part, COVERAGE_SAMPLE, &places, NULL));
    DVec3 *normals = array_data(object_find(places, "normals"));
    for (int64_t i = 0; i < object_site_count(places); i++)
        normals[i] = dvec3_scale(normals[i], work->measuring.outward);
    double share;
    TRY(share_scanned(work, work->measuring.seen, places, work->measuring.seen_radius, 60, &share));
    json_object_set_new(work->job->summary, "coverage", json_real(share));
    return STATUS_OK;
}

/* The figures of `deviation` stand under that name, and the shares beside it. */
static Status add_figures(Inspection *work, const Object *measured)
{
    Job *counting, *job = work->job;
    StatisticsRequest *statistics;
    Object *arrays;
    double *edges, *tolerance;
    TRY(object_new_in(&job->arena, KIND_NONE, &arrays));
    TRY(object_add(arrays, "edges", ARRAY_OF(DTYPE_F64, 2 * BINS_EACH_SIDE + 1), &edges));
    TRY(object_add(arrays, "tolerance", ARRAY_OF(DTYPE_F64, 2), &tolerance));
    tolerance[1] = work->request->tolerance;
    tolerance[0] = -tolerance[1];
    for (int i = 0; i <= 2 * BINS_EACH_SIDE; i++)
        edges[i] = tolerance[1] * (i - BINS_EACH_SIDE) / BINS_PER_TOLERANCE;
    TRY(STEP_NEW(job, statistics, &counting, &statistics));
    *statistics = (StatisticsRequest){measured, "deviation", statistics->percentiles, *object_find(arrays, "edges"),
                                      *object_find(arrays, "tolerance")};
    TRY(step_run(counting, 0.03));

    json_t *all = job_summary(counting), *figures = json_object_get(all, "deviation");
    for (const char *const *name = NAMES("within", "above", "below", "unanswered"); *name; name++) {
        json_object_set(job->summary, *name, json_object_get(figures, *name));
        json_object_del(figures, *name);
    }
    double within = json_number_value(json_object_get(job->summary, "within")) * (double)object_site_count(measured);
    double answered = json_number_value(json_object_get(figures, "count"));
    json_object_set_new(job->summary, "passed", json_boolean(round(within) >= work->request->min_within * answered));
    json_object_set_new(job->summary, "max_distance", json_real(work->measuring.max_distance));
    for (const char *const *name = NAMES("transform", "unconstrained"); *name; name++)
        json_object_set(job->summary, *name, json_object_get(work->alignment->summary, *name));
    json_object_set(job->summary, "deviation", figures);
    json_decref(all);
    return json_check_memory();
}

static Status add_report(Inspection *work, Object *result)
{
    const InspectRequest *request = work->request;
    const Object *measured;
    TRY(measure_sample(work, &measured));
    Job *drawing;
    VerdictRequest *verdict;
    TRY(STEP_NEW(work->job, verdict, &drawing, &verdict));
    *verdict = (VerdictRequest){request->part, measured, request->tolerance, work->measuring.seen_radius};
    TRY(step_run(drawing, 0.1));
    for (int i = 0; i < drawing->result->member_count; i++)
        TRY(object_put(result, drawing->result->members[i].name, &drawing->result->members[i].array));

    const char *units = object_text(request->part, "units");
    json_t *report = json_pack("{sf sf sb ss* sI}", "tolerance", request->tolerance, "min_within", request->min_within,
                               "aligned", request->align, "units", units ? units : object_text(result, "units"),
                               "faces", (json_int_t)object_find(request->part, "faces")->shape[0]);
    for (const char *const *field = NAMES("part", "scan"); *field; field++) {
        ObjectName name = input_name(work->job, *field);
        if (name.text[0])
            json_object_set_new(report, *field, json_string(name.text));
    }
    json_object_update(report, work->job->summary);
    json_object_set(report, "warnings", work->job->request.warnings);
    return object_set_meta(result, "inspection", report);
}

static Status inspect_run(Job *job, const InspectRequest *given, Object *result)
{
    InspectRequest solid = *given;
    const InspectRequest *request = &solid;
    MeshMeasures part;
    TRY(mesh_as_solid(&job->arena, &solid.part, &part));
    Inspection work = {job, request,
                       .measuring = {request->part, .tolerance = request->tolerance,
                                     .max_distance = isnan(request->max_distance)
                                                         ? MAX_DISTANCE_TOLERANCES * request->tolerance
                                                         : request->max_distance,
                                     .outward = part.is_closed && part.volume < 0 ? -1 : 1}};
    Job *measuring;
    TRY(align_scan(&work));
    if (work.facts.normal_sign == 0)
        TRY(estimate_scan_normals(&work));
    TRY(find_seen(&work));
    work.measuring.finds_buried = part.is_closed;
    TRY(measure(&work, work.scan, 1 << DEVIATION_VALUE, 0.1, &measuring));
    TRY(add_figures(&work, measuring->result));
    TRY(measure_coverage(&work));
    TRY(object_copy(result, work.alignment->result));
    if (frames_change_result(job->request.frames)) { /* it goes back into the scan's own frame, not the part's */
        json_object_clear(result->attributes);
        TRY(object_copy_attributes(result, request->scan));
    }
    TRY(object_put(result, "deviation", object_find(measuring->result, "deviation")));
    return wants_report(job) ? add_report(&work, result) : STATUS_OK;
}

COMPUTE_HANDLER(inspect, InspectRequest, INPUTS_ANYWHERE);
