/* Hours of sun and irradiation over a period. */
#include "daemon/engine/job.h"
#include "daemon/methods/sky/sky_scene.h"

/* A raster pays for each azimuth alone, and a mesh for every bin. */
static const SunBins raster_bins = {1.5, 0.25}, mesh_bins = {1.5, 1.5};

/* `view_scale` turns SUM_VIEW into the sky view. */
static void describe_outputs(const Daylight *daylight, double albedo, double view_scale, SkyOutput *outputs)
{
    float reflected = (float)(albedo * daylight->global_horizontal);
    float per_view = (float)(daylight->isotropic * view_scale), lost_per_view = reflected * (float)view_scale;
    outputs[SUNLIGHT_HOURS] = (SkyOutput){SKY_OUTPUT_SUM, .factors[SUM_HOURS] = 1};
    outputs[SUNLIGHT_DIRECT] = (SkyOutput){SKY_OUTPUT_SUM, .factors[SUM_DIRECT] = 1};
    outputs[SUNLIGHT_DIFFUSE] = (SkyOutput){SKY_OUTPUT_SUM, .factors = {[SUM_VIEW] = per_view, [SUM_DIFFUSE] = 1}};
    outputs[SUNLIGHT_REFLECTED] = (SkyOutput){SKY_OUTPUT_SUM, reflected, .factors[SUM_VIEW] = -lost_per_view};
    outputs[SUNLIGHT_IRRADIATION] =
        (SkyOutput){SKY_OUTPUT_SUM, reflected,
                    .factors = {[SUM_VIEW] = per_view - lost_per_view, [SUM_DIRECT] = 1, [SUM_DIFFUSE] = 1}};
}

static Status gather_daylight(Job *job, const SunlightRequest *request, SunBins bins, Daylight *daylight)
{
    bool wants_energy = job->request.outputs >> SUNLIGHT_IRRADIATION;
    if (wants_energy && !request->weather)
        return INVALID_FIELD("weather", "is required for any output but `sun_hours`; give an EPW file");
    WeatherYear *weather = NULL;
    Period period;
    Place place;
    if (request->weather)
        TRY_FIELD("weather", weather_year_read(&job->arena, request->weather, request->utc_offset, &weather));
    TRY(period_of(request, weather, &period));
    TRY(place_of(request, job_frame(job), job->request.warnings, &place));
    TRY(daylight_gather(&job->arena, &period, place, weather, bins, daylight));
    if (!wants_energy || daylight->daytime_unread == 0)
        return STATUS_OK;
    if (daylight->hours_read == 0)
        return INVALID_FIELD("weather", "has no reading for any month, day and hour of the period");
    return INVALID_FIELD("weather",
                         "has no readings for %.4g of the period's hours of daylight, in gaps too long to fill; choose "
                         "`start` and `end` within its readings",
                         daylight->daytime_unread);
}

static Status sunlight_plan(Job *job, const SunlightRequest *request)
{
    bool is_raster = request->sky.scene->kind == KIND_GRID;
    bool with_sky =
        job_wants(job, SUNLIGHT_IRRADIATION) || job_wants(job, SUNLIGHT_DIFFUSE) || job_wants(job, SUNLIGHT_REFLECTED);
    Daylight daylight;
    TRY(gather_daylight(job, request, is_raster ? raster_bins : mesh_bins, &daylight));
    if (job->request.outputs == 1u << SUNLIGHT_REFLECTED)
        daylight.sun_count = 0;

    SkyLight light = {.by_cosine = true, .horizon_band = daylight.horizon_band};
    describe_outputs(&daylight, request->albedo, is_raster ? 1.0 / DEFAULT_AZIMUTHS : 1, light.outputs);
    if (is_raster) {
        light.dome_azimuths = with_sky ? DEFAULT_AZIMUTHS : 0;
        TRY(daylight_table(&job->arena, &daylight, &light.suns));
    } else {
        TRY(daylight_rays(&job->arena, &daylight, with_sky, &light.rays));
    }
    return sky_scene_plan(job, &request->sky, &light);
}

static Status sunlight_run(Job *job, const SunlightRequest *request, Object *result)
{
    return sky_scene_run(job, &request->sky, result);
}

COMPUTE_HANDLER(sunlight, SunlightRequest, INPUTS_ON_HOST);
