/* Hours of sun and irradiation over a period, or the shade at an instant. */
#include "daemon/engine/job.h"
#include "daemon/methods/sky/lamps.h"
#include "daemon/methods/sky/sky_scene.h"
#include "protocol/json_tree.h"

/* In degrees. A raster pays for each azimuth alone, and a mesh for every bin. */
#define AZIMUTH_BIN 1.5
#define RASTER_ELEVATION_BIN 0.25
#define MESH_ELEVATION_BIN 1.5

static bool wants_energy(const Job *job)
{
    return job->request.outputs & ~(1u << SUNLIGHT_HOURS | 1u << SUNLIGHT_LIT);
}

static bool wants_sky(const Job *job)
{
    return job_wants(job, SUNLIGHT_IRRADIATION) || job_wants(job, SUNLIGHT_DIFFUSE);
}

static Status check_outputs(Job *job, const SunlightRequest *request)
{
    if (request->time && !job->request.options.outputs)
        job->request.outputs = 1u << SUNLIGHT_LIT;
    if (request->time && job->request.outputs != 1u << SUNLIGHT_LIT)
        return INVALID_FIELD("outputs",
                             "can only be `lit` at a `time`; the others add up a period from `start` to `end`");
    if (!request->time && job_wants(job, SUNLIGHT_LIT))
        return INVALID_FIELD("time", "is required for the output `lit`");
    if (wants_energy(job) && !request->weather)
        return INVALID_FIELD("weather", "is required for any output but `sun_hours` and `lit`; give an EPW file");
    return STATUS_OK;
}

static Status gather_daylight(Job *job, const SunlightRequest *request, Daylight *daytime, SkyLight *light)
{
    WeatherYear *weather = NULL;
    Period period;
    if (request->weather)
        TRY_FIELD("weather", weather_year_read(&job->arena, request->weather, request->utc_offset, &weather));
    DaylightQuery query = {&period,
                           .weather = weather,
                           request->min_elevation,
                           AZIMUTH_BIN,
                           request->sky.scene->kind == KIND_GRID ? RASTER_ELEVATION_BIN : MESH_ELEVATION_BIN,
                           wants_sky(job)};
    TRY(period_of(&job->arena, request, weather, &period));
    TRY(place_of(request, job_frame(job), job->request.warnings, &query.place));
    TRY(daylight_gather(&job->arena, &query, daytime));
    light->north = query.place.north;
    if (request->every >= 0) {
        TRY(json_defer(&job->arena, light->periods = period_starts(&period)));
        json_object_set(job->summary, "periods", light->periods);
    }
    if (!wants_energy(job) || daytime->daytime_unread == 0)
        return STATUS_OK;
    if (daytime->hours_read == 0)
        return INVALID_FIELD("weather", "has no reading for any month, day and hour of the period");
    return INVALID_FIELD("weather",
                         "has no readings for %.4g of the period's hours of daylight, in gaps too long to fill; choose "
                         "`start` and `end` within its readings",
                         daytime->daytime_unread);
}

static Status list_skies(Arena *arena, const Daylight *daytime, SkyLight *light)
{
    PeriodSky *skies;
    TRY(ARENA_NEW(arena, daytime->period_count, &skies));
    for (int32_t i = 0; i < daytime->period_count; i++)
        skies[i] = (PeriodSky){(float)daytime->skies[i].isotropic, (float)daytime->skies[i].band};
    light->mix.skies = skies;
    return sky_tables_of(arena, daytime->maps, light);
}

static Status sunlight_plan(Job *job, const SunlightRequest *request)
{
    TRY(check_outputs(job, request));
    bool is_raster = request->sky.scene->kind == KIND_GRID;
    bool with_bounce = job_wants(job, SUNLIGHT_IRRADIATION) || job_wants(job, SUNLIGHT_REFLECTED);
    bool with_dome = wants_sky(job) || with_bounce;
    SkyLight light = {.weighting = DOME_COSINE,
                      .mix = {{SKY_OUTPUT_HOURS, SKY_OUTPUT_IRRADIATION, SKY_OUTPUT_DIRECT, SKY_OUTPUT_DIFFUSE,
                               SKY_OUTPUT_REFLECTED, SKY_OUTPUT_HOURS}},
                      .follows_slope = true};
    Daylight daytime;
    TRY(gather_daylight(job, request, &daytime, &light));
    light.mix.period_count = daytime.period_count;
    if (with_bounce)
        TRY(lamps_of_daylight(&job->arena, &daytime, request->albedo, &light.bounce, &light.mix));
    if (job->request.outputs == 1u << SUNLIGHT_REFLECTED)
        daytime.sun_count = daytime.bin_count = 0;
    light.mix.has_suns = daytime.sun_count > 0;

    if (is_raster) {
        light.dome_azimuths = with_dome ? DEFAULT_AZIMUTHS : 0;
        TRY(daylight_table(&job->arena, &daytime, &light.suns));
    } else {
        TRY(daylight_rays(&job->arena, &daytime, with_dome, &light.rays, &light.ray_suns));
    }
    if (wants_sky(job))
        TRY(list_skies(&job->arena, &daytime, &light));
    return sky_scene_plan(job, &request->sky, &light);
}

static Status sunlight_run(Job *job, const SunlightRequest *request, Object *result)
{
    return sky_scene_run(job, &request->sky, result);
}

COMPUTE_HANDLER(sunlight, SunlightRequest, INPUTS_ON_HOST);
