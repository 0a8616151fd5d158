#include "daemon/methods/sky/sky_light.h"

static size_t sky_mix_count(const LightMix *mix)
{
    return mix->sky_mix ? (size_t)mix->period_count * (size_t)mix->sky_count : 0;
}

Status sky_light_upload(Compute *compute, const SkyLight *light, LightMix *mix, BounceLight *bounce)
{
    *mix = light->mix;
    *bounce = light->bounce;
    TRY(UPLOAD_TABLE(compute, "skies", light->mix.skies, mix->skies ? mix->period_count : 0, &mix->skies));
    TRY(UPLOAD_TABLE(compute, "skies", light->mix.sky_mix, sky_mix_count(mix), &mix->sky_mix));
    TRY(UPLOAD_TABLE(compute, "skies", (const char *)light->sky_tables, light->sky_table_bytes, &mix->sky_tables));
    TRY(UPLOAD_TABLE(compute, "lamps", light->bounce.lamps, mix->source_count ? LAMPS : 0, &bounce->lamps));
    return UPLOAD_TABLE(compute, "sources", light->mix.source_mix, mix->period_count * mix->source_count,
                        &mix->source_mix);
}

size_t sky_light_bytes(const SkyLight *light)
{
    const LightMix *mix = &light->mix;
    return (size_t)mix->period_count * (sizeof(PeriodSky) + (size_t)mix->source_count * sizeof(float)) +
           (mix->source_count ? LAMPS * sizeof(Lamp) : 0) + sky_mix_count(mix) * sizeof(float) + light->sky_table_bytes;
}

static SiteOutput layout_of(const SkyLight *light, SkyOutput kind)
{
    switch (kind) {
    case SKY_OUTPUT_HORIZON:
        return (SiteOutput){DTYPE_F32, light->dome_azimuths};
    case SKY_OUTPUT_VISIBLE:
        return (SiteOutput){DTYPE_U8, divide_up(light->rays.count, 8)};
    case SKY_OUTPUT_HIT_DISTANCE:
        return (SiteOutput){DTYPE_F32, light->rays.count};
    case SKY_OUTPUT_HIT_INDEX:
        return (SiteOutput){DTYPE_I32, light->rays.count};
    default:
        return (SiteOutput){DTYPE_F32, light->periods ? light->mix.period_count : 0};
    }
}

void sky_light_lay_out(const SkyLight *light, SitesQuery *query)
{
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        query->outputs[i] = layout_of(light, light->mix.outputs[i]);
    query->periods = light->periods;
}
