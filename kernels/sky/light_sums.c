#include "kernels/sky/light_sums.h"

static size_t sun_bytes(const LightMix *mix)
{
    return mix->has_suns ? (size_t)mix->period_count * sizeof(SunSums) : 0;
}

size_t light_sums_site_bytes(const LightMix *mix)
{
    return sizeof(DomeSums) + (size_t)mix->sky_count * sizeof(SkySums) + sun_bytes(mix) +
           (size_t)mix->source_count * sizeof(uint32_t);
}

static Status new_zeroed(Compute *compute, const char *name, size_t bytes, void *pointer)
{
    void *memory = NULL;
    if (bytes) {
        TRY(compute_alloc(compute, name, bytes, &memory));
        compute_fill(compute, memory, 0, bytes);
    }
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

Status light_sums_begin(Compute *compute, const LightMix *mix, const SiteChunk *chunk, LightSums *sums)
{
    size_t sites = (size_t)chunk->count;
    TRY(new_zeroed(compute, "dome sums", sites * sizeof(DomeSums), &sums->dome));
    TRY(new_zeroed(compute, "sky sums", sites * (size_t)mix->sky_count * sizeof(SkySums), &sums->skies));
    TRY(new_zeroed(compute, "sun sums", sites * sun_bytes(mix), &sums->suns));
    return new_zeroed(compute, "bounce sums", sites * (size_t)mix->source_count * sizeof(uint32_t), &sums->bounced);
}

void *light_output(const LightMix *mix, const SiteChunk *chunk, SkyOutput kind)
{
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (mix->outputs[i] == kind && chunk->outputs[i])
            return chunk->outputs[i];
    return NULL;
}

void light_sums_finish(Compute *compute, const LightMix *mix, const SiteChunk *chunk, LightSums sums)
{
    FinishArgs args = {*mix, sums, chunk->count};
    for (int kind = SKY_OUTPUT_VIEW; kind <= SKY_OUTPUT_IRRADIATION; kind++)
        args.outputs[kind] = light_output(mix, chunk, (SkyOutput)kind);
    compute_stage(compute, "outputs");
    LAUNCH(compute, finish_light, chunk->count * mix->period_count, &args);
}
