/* Sites add up the light of each table's sky. A few periods have a table each. Where there are more periods than nodes,
 * each node has a table instead, and a period mixes their sums, so that every hour of a year costs no more than that.
 */
#include "daemon/methods/sky/sky_map.h"

#define RING_HEIGHT (PI / 2 / SKY_RINGS)
#define SECTOR_WIDTH (2 * PI / SKY_SECTORS)

void sky_map_add_even(SkyMap *map, double energy)
{
    for (int node = 0; node < SKY_NODES; node++)
        map->nodes[node] += (float)energy;
}

/* The nodes of a ring are the sun's azimuth turned step by step. */
void sky_map_add(SkyMap *map, const SkyShape *shape, Vec3 sun, double energy)
{
    const float turn_cosine = (float)cos(SECTOR_WIDTH), turn_sine = (float)sin(SECTOR_WIDTH);
    float own[SKY_NODES], on_plain = 0;
    for (int ring = 0; ring < SKY_RINGS; ring++) {
        float elevation = (float)((ring + 0.5) * RING_HEIGHT), sine = sinf(elevation), cosine = cosf(elevation);
        float gradation = perez_gradation(shape, sine), ahead = sun.y, aside = sun.x;
        float share = 2 * sine * cosine * (float)(sin(RING_HEIGHT) / SKY_SECTORS); /* of an even sky, on a plain */
        for (int node = ring * SKY_SECTORS; node < (ring + 1) * SKY_SECTORS; node++) {
            own[node] = max_f(gradation * perez_indicatrix(shape, ahead * cosine + sun.z * sine), 0);
            on_plain += share * own[node];
            float turned = ahead * turn_cosine + aside * turn_sine;
            aside = aside * turn_cosine - ahead * turn_sine;
            ahead = turned;
        }
    }
    if (!isnormal(on_plain)) {
        sky_map_add_even(map, energy);
        return;
    }
    for (int node = 0; node < SKY_NODES; node++)
        map->nodes[node] += own[node] / on_plain * (float)energy;
}

static double radiance_at(const SkyMap *map, double azimuth, double elevation)
{
    double around = azimuth / SECTOR_WIDTH + SKY_SECTORS, up = fmax(elevation / RING_HEIGHT - 0.5, 0);
    int sector = (int)around, ring = (int)up;
    double radiance = 0;
    for (int corner = 0; corner < 4; corner++)
        radiance +=
            map->nodes[min_i(ring + corner / 2, SKY_RINGS - 1) * SKY_SECTORS + (sector + corner % 2) % SKY_SECTORS] *
            (corner % 2 ? around - sector : sector + 1 - around) * (corner / 2 ? up - ring : ring + 1 - up);
    return radiance;
}

static Status tabulate_rays(Arena *arena, const SkyMap *skies, SkyLight *light)
{
    const SkyRay *rays = light->rays.rays + light->ray_suns.ray_count;
    int64_t count = light->rays.count - light->ray_suns.ray_count;
    float *table;
    TRY(ARENA_NEW(arena, count * light->mix.sky_count, &table));
    for (int64_t ray = 0; ray < count; ray++) {
        Vec3 direction = rays[ray].direction;
        double azimuth = atan2f(direction.x, direction.y), elevation = asinf(direction.z);
        for (int32_t sky = 0; sky < light->mix.sky_count; sky++)
            table[sky * count + ray] = rays[ray].weight * (float)radiance_at(&skies[sky], azimuth, elevation);
    }
    light->sky_tables = table;
    light->sky_table_bytes = (size_t)(count * light->mix.sky_count) * sizeof *table;
    return STATUS_OK;
}

static Status tabulate_azimuths(Arena *arena, const SkyMap *skies, SkyLight *light)
{
    int azimuths = light->dome_azimuths, columns = light->mix.sky_count * azimuths;
    SkyAbove *table;
    TRY(ARENA_ZEROED(arena, columns * SKY_COLUMN, &table));
    for (int level = SKY_LEVELS - 1; level >= 0; level--) {
        double low = atan2(level, SKY_LEVELS - level), high = atan2(level + 1, SKY_LEVELS - level - 1);
        double up = (cos(2 * low) - cos(2 * high)) / 2 / azimuths, middle = (low + high) / 2;
        double forward = (high - low + (sin(2 * high) - sin(2 * low)) / 2) / azimuths, band = 1 - sin(middle);
        for (int column = 0; column < columns; column++) {
            double radiance = radiance_at(&skies[column / azimuths], 2 * PI * (column % azimuths) / azimuths, middle);
            SkyAbove *entry = &table[column * SKY_COLUMN + level], above = entry[1];
            *entry = (SkyAbove){above.up + (float)(radiance * up), above.forward + (float)(radiance * forward),
                                above.band_up + (float)(band * up), above.band_forward + (float)(band * forward)};
        }
    }
    light->sky_tables = table;
    light->sky_table_bytes = (size_t)columns * SKY_COLUMN * sizeof *table;
    return STATUS_OK;
}

Status sky_tables_of(Arena *arena, const SkyMap *maps, SkyLight *light)
{
    LightMix *mix = &light->mix;
    mix->sky_count = min_i(mix->period_count, SKY_NODES);
    if (mix->period_count > SKY_NODES) {
        SkyMap *lone_nodes;
        TRY(ARENA_ZEROED(arena, SKY_NODES, &lone_nodes));
        for (int node = 0; node < SKY_NODES; node++)
            lone_nodes[node].nodes[node] = 1;
        mix->sky_mix = (const float *)maps;
        maps = lone_nodes;
    }
    return light->dome_azimuths ? tabulate_azimuths(arena, maps, light) : tabulate_rays(arena, maps, light);
}
