#include "kernels/sky/light.h"

/* A site gets the part that it sees of the sky of Perez's model of 1993, as in Radiance. His model of 1990, which pvlib
 * has, gives an open plane a few per cent more or less. They agree on a level one, so the difference counts as light
 * from low in the sky, and is added as far as the site sees that. */
DEVICE float diffuse_light(const FinishArgs *args, int64_t slot, int64_t period, float up, float open_circumsolar)
{
    const LightMix *mix = &args->mix;
    PeriodSky sky = mix->skies[period];
    SkySums sums = args->sums.skies[slot];
    sums.light = sums.open_light = 0;
    int64_t first = mix->sky_mix ? 0 : period, end = mix->sky_mix ? mix->sky_count : period + 1;
    for (int64_t i = first; i < end && sky.isotropic != 0; i++) {
        SkySums part = args->sums.skies[i * args->site_count + slot];
        float share = mix->sky_mix ? mix->sky_mix[period * mix->sky_count + i] : 1;
        sums.light = fmaf(share, part.light, sums.light);
        sums.open_light = fmaf(share, part.open_light, sums.open_light);
    }
    float open = sky.isotropic * (1 + up) / 2 + sky.band * sqrtf(max_f(1 - up * up, 0)) + open_circumsolar;
    return sums.light + (sums.open_band > 0 ? sums.band / sums.open_band * (open - sums.open_light) : 0);
}

/* Rounding must not take a value below 0, nor a share above 1. */
KERNEL(finish_light, args, entry)
{
    const LightMix *mix = &args->mix;
    int64_t slot = mix->period_count == 1 ? entry : entry / mix->period_count;
    int64_t period = entry - slot * mix->period_count;
    DomeSums dome = args->sums.dome[slot];
    SunSums suns = {0, 0, 0};
    if (args->sums.suns)
        suns = args->sums.suns[period * args->site_count + slot];
    float view = clamp_f(dome.view * mix->view_scale, 0, 1), direct = max_f(suns.direct, 0), reflected = 0;
    float diffuse = mix->skies ? max_f(diffuse_light(args, slot, period, dome.up, suns.open_circumsolar), 0) : 0;
    for (int source = 0; source < mix->source_count; source++)
        reflected += mix->source_mix[period * mix->source_count + source] *
                     (float)args->sums.bounced[source * args->site_count + slot];
    reflected *= dome.sampled > 0 ? dome.hidden / (float)dome.sampled : 0;

    const float values[] = {0, view, max_f(suns.hours, 0), direct, diffuse, reflected, direct + diffuse + reflected};
    UNROLL
    for (int kind = SKY_OUTPUT_VIEW; kind <= SKY_OUTPUT_IRRADIATION; kind++)
        if (args->outputs[kind])
            args->outputs[kind][entry] = isnan(dome.view) ? NAN : values[kind];
}
