/* Brings a scene's rows to the device. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/sky/terrain.h"

/* On the host. */
typedef struct {
    const void *heights, *trees; /* `trees` may be NULL */
    Dtype height_dtype, tree_dtype;
    int32_t columns, rows;
    double datum, z_scale; /* the device holds (height - datum) · z_scale */
    double tree_scale;
    const float *bases; /* what the trees stand on, as the device holds it; see tree_bases.h */
} TerrainSource;

/* For a terrain with room for so many rows, while it is being loaded. */
size_t terrain_bytes(const TerrainSource *source, int32_t rows);

/* The most rows that fit in so many bytes; 0 if none do. */
int32_t terrain_rows_within(const TerrainSource *source, size_t bytes);

Status terrain_allocate(Compute *compute, const TerrainSource *source, int32_t rows, Terrain *terrain);

/* `rows` must be no more than it was allocated for. */
Status terrain_load(Compute *compute, const TerrainSource *source, int32_t first_row, int32_t rows, Terrain *terrain);
