/* A solid, grown or shrunk: a level of its signed distance volume.
 *
 * That is right as it stands only where the nearest face is a true boundary of the solid. A hole has no face to
 * measure to, and a buried face is no boundary. Such a mesh first gets a skin, a closed surface just outside it, and
 * the skin is offset by the rest of the distance. */
#include "daemon/engine/step.h"
#include "daemon/methods/solids/mesh_facts.h"
#include "daemon/methods/solids/self_intersections.h"
#include "daemon/methods/solids/winding.h"

static const double LEAST_CELLS = 1 << 21, MOST_CELLS = 1 << 25, MOST_ACROSS = 4096;

/* In cells. A skin that grows is thick enough to cover sheets. Any other only covers the rounding of a distance of 0.
 */
static const double THICK_SKIN = 1, THIN_SKIN = 0.004;

/* The corners of a cell that the surface cuts are this near to it. */
static const double BAND_CELLS = 2;

typedef struct {
    Target mesh;
    double spacing;
} Prepared;

static double choose_spacing(DVec3 size, double distance)
{
    size = dvec3_add(size, dvec3_scale(dvec3(2, 2, 2), fmax(distance, 0)));
    double volume = size.x * size.y * size.z, longest = fmax(size.x, fmax(size.y, size.z));
    double spacing = fmax(fmin(fabs(distance) / 4, cbrt(volume / LEAST_CELLS)), cbrt(volume / MOST_CELLS));
    return fmax(spacing, longest / MOST_ACROSS);
}

static Status offset_plan(Job *job, const OffsetRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_NEW(&job->arena, 1, &prepared));
    job->prepared = prepared;
    TRY(target_open(request->mesh, "mesh", NULL, &prepared->mesh));
    DVec3 size = dbox_size(prepared->mesh.box);
    double spacing = isnan(request->spacing) ? choose_spacing(size, request->distance) : request->spacing;
    prepared->spacing = spacing;
    if (!isnormal(spacing))
        return INVALID_FIELD("mesh", "has no extent to lay a grid around; give `spacing`");

    double margin = 2 * (fmax(request->distance, 0) / spacing + BAND_CELLS + 1);
    double cells = (size.x / spacing + margin) * (size.y / spacing + margin) * (size.z / spacing + margin);
    if (!(sizeof(float) * cells <= (double)max_size(host_limit(), job->device->budget)))
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "a `spacing` of %g makes %.3g cells, too many for the memory; raise it",
                    spacing, cells);
    SitesQuery needs = {0};
    winding_plan(job, &prepared->mesh, 2, &needs);
    size_t bytes = max_size(needs.setup_bytes, needs.held_bytes);
    job->plan = (Plan){bytes, bytes, (size_t)(300 * pow(cells, 2.0 / 3)), needs.setup_ms + 1 + 5e-7 * cells};
    return STATUS_OK;
}

/* A closed mesh needs exact distances only near the level. Across a hole the sign changes far from any face. */
static Status surface_at(Job *job, const Object *mesh, bool is_closed, double level, double share, Job **surface)
{
    double spacing = ((const Prepared *)job->prepared)->spacing, band = BAND_CELLS * spacing;
    Job *volume;
    ProjectRequest *distances;
    TRY(STEP_NEW(job, project_points, &volume, &distances));
    distances->target = mesh;
    /* The odd margin keeps the cells' centres off the faces of a box. */
    distances->sites.at = (At){NULL, 1, {spacing, spacing, spacing}, fmax(level, 0) + 0.691 * band};
    distances->sign = SIGN_WINDING;
    distances->min_distance = fmax(fabs(level) - band, 0);
    distances->max_distance = is_closed ? fabs(level) + band : NAN;
    TRY(step_run(volume, 0.9 * share));

    IsosurfaceRequest *isosurface;
    TRY(STEP_NEW(job, isosurface, surface, &isosurface));
    *isosurface = (IsosurfaceRequest){volume->result, .level = level, .inside = INSIDE_BELOW};
    TRY(step_run(*surface, 0.1 * share));
    object_release(volume->result);
    volume->result = NULL;
    if (object_site_count((*surface)->result) == 0)
        return INVALID_FIELD("distance",
                             "leaves nothing of the solid on a grid of %g; shrink it less, or give a finer `spacing`",
                             spacing);
    return STATUS_OK;
}

static Status find_buried_faces(Job *job, const Object *mesh, bool *any)
{
    Job *search;
    SelfIntersectionsRequest *request;
    TRY(STEP_NEW(job, self_intersections, &search, &request));
    request->mesh = mesh;
    TRY(step_run(search, 0.1));
    *any = has_inner_faces(search);
    return STATUS_OK;
}

static Status offset_run(Job *job, const OffsetRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    Winding winding;
    TRY(winding_open(job, &prepared->mesh, UINT32_MAX, 2, &winding));
    bool is_closed = winding.solid.boundary_count == 0;
    const Object *mesh = request->mesh;
    if (!is_closed) { /* faces that are wound the wrong way look like holes */
        MeshMeasures measures;
        TRY(mesh_as_solid(&job->arena, &mesh, &measures));
        is_closed = measures.is_closed && !measures.is_wound_both_ways;
    }
    bool needs_skin = !is_closed;
    double thin = THIN_SKIN * prepared->spacing, level = fabs(request->distance) < thin ? thin : request->distance;
    if (is_closed && level < 0)
        TRY(find_buried_faces(job, mesh, &needs_skin));

    Job *surface;
    double skin = level > 0 ? THICK_SKIN * prepared->spacing : thin;
    if (needs_skin && (level < 0 || level > 1.5 * skin)) {
        TRY(surface_at(job, mesh, is_closed, skin, 0.45, &surface));
        TRY(surface_at(job, surface->result, true, level - skin, 0.45, &surface));
    } else {
        TRY(surface_at(job, mesh, is_closed, level, 0.9, &surface));
    }
    json_object_update(job->summary, surface->summary);
    json_object_set_new(job->summary, "spacing", json_real(prepared->spacing));
    return object_copy(result, surface->result);
}

COMPUTE_HANDLER(offset, OffsetRequest, INPUTS_ANYWHERE);
