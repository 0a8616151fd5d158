/* How bright each part of the sky is, and the tables in which the kernels read that. */
#pragma once

#include "common/arena.h"
#include "daemon/methods/sky/perez.h"
#include "daemon/methods/sky/sky_light.h"

/* Nodes are 15° apart, and the sky between them is interpolated. */
enum { SKY_RINGS = 6, SKY_SECTORS = 24, SKY_NODES = SKY_RINGS * SKY_SECTORS };

/* In kWh/m²: what an open plain would get if all of the sky were as bright as that node. */
typedef struct {
    float nodes[SKY_NODES];
} SkyMap;

/* Each adds a sky that gives an open plain `energy`. */
void sky_map_add_even(SkyMap *map, double energy);
void sky_map_add(SkyMap *map, const SkyShape *shape, Vec3 sun, double energy);

/* Fills light->sky_tables and the skies of light->mix, from a map for each period. The light must have its dome's rays
 * or azimuths already. */
Status sky_tables_of(Arena *arena, const SkyMap *maps, SkyLight *light);
