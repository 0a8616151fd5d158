/* A chunk's LightSums, from their allocation to the outputs. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/sky/light.h"

size_t light_sums_site_bytes(const LightMix *mix);
Status light_sums_begin(Compute *compute, const LightMix *mix, const SiteChunk *chunk, LightSums *sums);
void light_sums_finish(Compute *compute, const LightMix *mix, const SiteChunk *chunk, LightSums sums);

/* The chunk's output of that kind, or NULL if it is not wanted. */
void *light_output(const LightMix *mix, const SiteChunk *chunk, SkyOutput kind);
