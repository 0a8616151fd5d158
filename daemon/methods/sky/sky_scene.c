#include "daemon/methods/sky/sky_scene.h"

#include "daemon/engine/step.h"
#include "daemon/methods/rays/vertex_normals.h"
#include "daemon/methods/sky/mesh_sky.h"
#include "daemon/methods/sky/raster_sky.h"
#include "daemon/methods/solids/mesh_facts.h"
#include "protocol/text_field.h"

#include <stdlib.h>
#include <strings.h>

/* What may follow an angle's name or number. */
static bool is_degrees_or_nothing(const char *text)
{
    text += strspn(text, " _([");
    size_t length = strcspn(text, ")]");
    for (const char *const *unit = NAMES("", "°", "deg", "degrees"); *unit; unit++)
        if (length == strlen(*unit) && strncasecmp(text, *unit, length) == 0)
            return true;
    return false;
}

/* Also as spreadsheets and pvlib call it: `Tilt`, `Tilt (deg)`, `surface_tilt`. */
static const Member *find_angles(const Object *at, const char *name)
{
    const Member *found = NULL;
    for (const Member *member = at->members; member < at->members + at->member_count; member++) {
        const char *own = member->name + (strncasecmp(member->name, "surface_", 8) == 0 ? 8 : 0);
        if (strncasecmp(own, name, strlen(name)) == 0 && is_degrees_or_nothing(own + strlen(name)) &&
            array_count(&member->array) == object_site_count(at) && (!found || strcmp(member->name, name) == 0))
            found = member;
    }
    return found;
}

/* In degrees; NaN where there is none. Text may be such as "90°", or a point of the compass. */
static Status read_angle(const Member *angles, int64_t site, double *angle)
{
    const json_t *strings = text_field_strings(&angles->array);
    *angle = array_get(&angles->array, site);
    if (!strings)
        return STATUS_OK;
    const char *text = *angle >= 0 ? json_string_value(json_array_get(strings, (size_t)*angle)) : NULL;
    *angle = NAN;
    if (!text)
        return STATUS_OK;
    const char *const *compass =
        NAMES("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW");
    int point = names_find(compass, text);
    char *end;
    double number = strtod(text, &end);
    if (point < 0 && (end == text || !is_degrees_or_nothing(end)))
        return INVALID("has \"%.40s\" in `%s`; give degrees, such as 180 for south", text, angles->name);
    *angle = point < 0 ? number : 22.5 * point;
    return STATUS_OK;
}

static bool faces_by_angles(const Object *at)
{
    return at && !object_find(at, "normals") && find_angles(at, "tilt") && find_angles(at, "azimuth");
}

/* Gives sites that have a `tilt` and an `azimuth` the normals that those mean, along the scene's axes. */
static Status with_angle_normals(Job *job, const SkyScene *request, double north, const Object **at)
{
    const Frame *frame = job_frame(job);
    CrsPlace place = {.ground = {{1}}};
    if (frame->crs)
        TRY_FIELD("scene.crs", crs_place(frame->crs, frame->centre.x, frame->centre.y, &place));
    north = isnan(north) ? place.north : north;
    bool is_mirrored = request->scene->kind == KIND_GRID && place.ground[0][0] < 0;
    const Member *tilts = find_angles(*at, "tilt"), *azimuths = find_angles(*at, "azimuth");
    Object *facing;
    Vec3 *normals;
    TRY(object_new_in(&job->arena, (*at)->kind, &facing));
    TRY(object_copy(facing, *at));
    TRY(object_add(facing, "normals", object_field_layout(facing, DTYPE_F32, 3), &normals));
    for (int64_t i = 0; i < array_count(&tilts->array); i++) {
        double tilt, azimuth;
        TRY_FIELD("at", read_angle(tilts, i, &tilt));
        TRY_FIELD("at", read_angle(azimuths, i, &azimuth));
        if (fabs(tilt) > 180)
            return INVALID_FIELD("at", "has %g in `%s`; a tilt is 0 facing up, 90 for a wall, and 180 facing down",
                                 tilt, tilts->name);
        azimuth = tilt == 0 ? 0 : azimuth + north;
        normals[i] =
            direction_at((is_mirrored ? -azimuth : azimuth) * RADIANS_PER_DEGREE, (90 - tilt) * RADIANS_PER_DEGREE);
    }
    *at = facing;
    return STATUS_OK;
}

/* Afterwards the sites have `normals` if they face any way of their own. It stays `auto` only for those that do not. */
static Status settle_orientation(Job *job, const SkyLight *light, SkyScene *request)
{
    const Object **at = &request->sites.at.object;
    if (request->orientation == ORIENTATION_HORIZONTAL || !*at)
        return STATUS_OK;
    if (faces_by_angles(*at))
        TRY(with_angle_normals(job, request, light->north, at));
    if (object_find(*at, "normals"))
        request->orientation = ORIENTATION_SURFACE;
    else if (request->orientation == ORIENTATION_SURFACE && (*at)->kind == KIND_MESH)
        TRY(with_vertex_normals(&job->arena, *at, at));
    else if (find_angles(*at, "tilt") || find_angles(*at, "azimuth"))
        JOB_WARN(job, "The sites have only one of `tilt` and `azimuth`, so it is not used. A window needs both, with a "
                      "tilt of 90.");
    return STATUS_OK;
}

Status sky_scene_plan(Job *job, const SkyScene *given, const SkyLight *light)
{
    bool is_raster = given->scene->kind == KIND_GRID;
    if (is_raster && given->terrain)
        return INVALID_FIELD("terrain", "goes around a mesh, and this scene is a raster; `merge` the two rasters");
    if (!is_raster && given->canopy && !given->terrain)
        return INVALID_FIELD("canopy", "needs a raster to stand on; give the ground around the mesh as `terrain`");
    if (given->canopy_base && !given->canopy)
        return INVALID_FIELD("canopy_base", "is the ground under a `canopy`, and none is given");
    if (!is_raster && !isnan(given->z_scale) && given->z_scale != 1)
        return INVALID_FIELD("z_scale", "needs a raster scene; `transform` stretches a mesh");
    SkyScene *request;
    TRY(ARENA_NEW(&job->arena, 1, &request));
    *request = *given;
    TRY(settle_orientation(job, light, request));
    return is_raster ? raster_sky_plan(job, request, light) : mesh_sky_plan(job, request, light);
}

/* On a mesh, `{"spacing": s}` stands for samples of its faces. */
static Status run_on_samples(Job *job, const SkyScene *sky, Object *result)
{
    Job *sampling;
    SampleRequest *sample;
    TRY(STEP_NEW(job, sample, &sampling, &sample));
    TRY(mesh_wound_outward(&job->arena, sky->scene, &sample->mesh));
    sample->spacing = sky->sites.at.spacing[0];
    TRY(step_run(sampling, 0));

    union {
        SkyScene sky; /* with which both requests begin */
        SkyViewRequest view;
        SunlightRequest sunlight;
    } on_samples;
    memcpy(&on_samples, sky, job->request.method->request_size);
    on_samples.sky.sites.at = (At){sampling->result, .margin = NAN};
    return step_continue(job, &on_samples, result);
}

Status sky_scene_run(Job *job, const SkyScene *request, Object *result)
{
    bool is_raster = request->scene->kind == KIND_GRID;
    if (!is_raster && !request->sites.at.object)
        return run_on_samples(job, request, result);
    TRY(is_raster ? raster_sky_run(job, result) : mesh_sky_run(job, result));
    if (faces_by_angles(request->sites.at.object))
        object_remove(result, "normals");
    return STATUS_OK;
}
