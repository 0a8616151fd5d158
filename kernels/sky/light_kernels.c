#include "kernels/sky/light.h"

/* The aureole is tens of degrees wide, so this share of it is shaded as the dome is, and the rest as the sun is. */
#define WIDE_AUREOLE 0.25f

/* Perez's model gives each part of the diffuse light on an open plane. Each is shaded by the share of its own piece of
 * sky that is in view. */
DEVICE float diffuse_light(PeriodSky sky, DomeSums dome, float view_scale, SunSums suns)
{
    float view = dome.view * view_scale, open_view = (1 + dome.up) / 2, sine = sqrtf(max_f(1 - dome.up * dome.up, 0));
    float seen = clamp_f(view / open_view, 0, 1);
    float open_band = open_view - (float)(2 / (3 * PI)) * (sine + acosf(clamp_f(-dome.up, -1, 1)) * dome.up);
    float band_seen = open_band > 1e-3f ? clamp_f(dome.band * view_scale / open_band, 0, 1) : seen;
    return sky.isotropic * view + sky.band * sine * band_seen + (1 - WIDE_AUREOLE) * suns.circumsolar +
           WIDE_AUREOLE * seen * suns.open_circumsolar;
}

/* Rounding must not take a value below 0, nor a share above 1. */
KERNEL(finish_light, args, entry)
{
    const LightMix *mix = &args->mix;
    int64_t slot = mix->period_count == 1 ? entry : entry / mix->period_count;
    int64_t period = entry - slot * mix->period_count;
    DomeSums dome = args->sums.dome[slot];
    SunSums suns = {0, 0, 0, 0};
    if (args->sums.suns)
        suns = args->sums.suns[period * args->site_count + slot];
    float view = clamp_f(dome.view * mix->view_scale, 0, 1), direct = max_f(suns.direct, 0), reflected = 0;
    float diffuse = mix->skies ? max_f(diffuse_light(mix->skies[period], dome, mix->view_scale, suns), 0) : 0;
    for (int source = 0; source < mix->source_count; source++)
        reflected +=
            mix->source_mix[period * mix->source_count + source] * args->sums.bounced[source * args->site_count + slot];

    const float values[] = {0, view, max_f(suns.hours, 0), direct, diffuse, reflected, direct + diffuse + reflected};
    UNROLL
    for (int kind = SKY_OUTPUT_VIEW; kind <= SKY_OUTPUT_IRRADIATION; kind++)
        if (args->outputs[kind])
            args->outputs[kind][entry] = isnan(dome.view) ? NAN : values[kind];
}
