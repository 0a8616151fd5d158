/* Light that reaches a site by way of its surroundings, by path tracing (Kajiya 1986).
 *
 *                sun or sky       sun or sky
 *                    :                :
 *     site ------- a hit ------- the next hit ---- …        each surface is diffuse, and has the same albedo
 *
 * A path starts in a direction in which the site sees no sky. At each hit it looks towards one lamp, and goes on with a
 * chance near the albedo. Lamps are directions of equal energy, drawn from the suns and the sky of the whole period.
 * A path that leaves the scene downwards has met open, lit ground.
 *
 * How much of a site's view is hidden is known exactly, so the paths only have to find how bright that part is. The
 * more is hidden, the more of the site's light comes this way, and the more paths it takes.
 *
 * Every choice follows from the path's number alone, by low-discrepancy sequences. So all sites take alike paths, which
 * keeps a warp together, and no answer depends on the chunks, the tiles or the other sites. Nothing is cached, so no
 * light leaks through a wall, and the size of the faces does not matter.
 *
 * Sums are kept by source, so that they can be shared out among periods: open ground, the sky, and groups of suns. */
#pragma once

#include "kernels/sky/light.h"

enum { LAMP_BITS = 10, LAMPS = 1 << LAMP_BITS, LAMP_CANDIDATES = 8, MOST_BOUNCES = 8 };
enum { SOURCE_OPEN_GROUND, SOURCE_SKY, SOURCE_SUNS };

typedef struct __attribute__((aligned(16))) {
    Vec3 direction;
    int32_t source;
} Lamp;

typedef struct {
    const Lamp *lamps; /* NULL if no bounce light is wanted. Neighbours are close in the sky */
    float albedo;
} BounceLight;

typedef struct {
    uint32_t number;
    float weight; /* of the light on the surface that it hits next; 0 once it has ended */
    float reach;  /* that it has left */
    Vec3 direction;
} Path;

typedef enum { CHOICE_AIM, CHOICE_START, CHOICE_PICK, CHOICE_LAMP, CHOICE_GO_ON, CHOICE_TILT, CHOICE_TURN } PathChoice;

/* In units of 2⁻³². The first multiplier is the golden ratio. Each of the others was the best of many in the
 * wrap-around discrepancy that it gives together with those before it, over the first 32 to 512 numbers. */
DEVICE uint32_t path_bits(uint32_t number, PathChoice choice)
{
    const uint32_t multipliers[] = {0x9e3779b9u, 0x72eb61dfu, 0x42d0cb77u, 0xb3a83d5bu,
                                    0xc5cacb25u, 0x9718cd5bu, 0x22057d3fu};
    return number * multipliers[choice] + 0x80000000u;
}

DEVICE float path_share(uint32_t number, PathChoice choice)
{
    return (float)(path_bits(number, choice) >> 8) * 0x1p-24f;
}

/* Bright surroundings, such as snow, give more of a site's light, and get so many times the paths. */
DEVICE float path_effort(const BounceLight *light)
{
    return max_f(4 * light->albedo, 1);
}

/* Even shares give directions whose density is the cosine to the normal. The frame is that of Duff et al. 2017. */
DEVICE Vec3 diffuse_direction(Vec3 normal, float tilt_share, float turn_share)
{
    float sign = normal.z < -0.5f ? -1.0f : 1.0f, a = -1 / (sign + normal.z), b = normal.x * normal.y * a;
    Vec3 one = vec3(1 + sign * normal.x * normal.x * a, sign * b, -sign * normal.x);
    Vec3 other = vec3(b, sign + normal.y * normal.y * a, -normal.y);
    float sine = sqrtf(tilt_share), turn = (float)(2 * PI) * turn_share;
    Vec3 aside = vec3_add_scaled(vec3_scale(one, sine * cosf(turn)), other, sine * sinf(turn));
    return vec3_add_scaled(aside, normal, sqrtf(1 - tilt_share));
}

/* Picks one of several lamps by their cosines, to stand for them all (Talbot et al. 2005). Returns what the hit adds to
 * the site's light if that lamp is not shaded, as a share of all the lamps' energy. */
DEVICE float pick_lamp(const BounceLight *light, const Path *path, Vec3 normal, Lamp *picked)
{
    enum { APART = LAMPS / LAMP_CANDIDATES };
    const Lamp *first = light->lamps + (path_bits(path->number, CHOICE_LAMP) >> (32 - LAMP_BITS)) / LAMP_CANDIDATES;
    float running[LAMP_CANDIDATES], total = 0;
    UNROLL
    for (int i = 0; i < LAMP_CANDIDATES; i++)
        running[i] = total += max_f(vec3_dot(normal, first[i * APART].direction), 0);
    float mark = total * path_share(path->number, CHOICE_PICK);
    int passed = 0;
    UNROLL
    for (int i = 0; i < LAMP_CANDIDATES - 1; i++)
        passed += running[i] <= mark;
    *picked = first[passed * APART];
    return path->weight / (float)LAMP_CANDIDATES * total;
}

/* From a hit into a new direction, or to its end. */
DEVICE void path_go_on(const BounceLight *light, Vec3 normal, Path *path)
{
    float chance = clamp_f(light->albedo, 0.25f, 1);
    path->weight *= path_share(path->number, CHOICE_GO_ON) < chance ? light->albedo / chance : 0;
    if (path->weight == 0)
        return;
    path->direction =
        diffuse_direction(normal, path_share(path->number, CHOICE_TILT), path_share(path->number, CHOICE_TURN));
    path->number = (path->number ^ path->number >> 15) * 0x2c1b3c6du + 0x297a2d39u;
}

DEVICE uint32_t path_units(float share)
{
    return (uint32_t)fmaf(share, 1 / PATH_UNIT, 0.5f);
}
