/* Beams on the CPU (beam_walk.h). A thread takes a tile, and finds each beam's legs by going up and down the pyramid of
 * ceilings. Legs are laid out when they are first needed, and kept for the tile's other beams. */
#include "kernels/sky/beam_walk.h"

enum { KEPT_LEGS = 128 };

typedef struct {
    int32_t starts[KEPT_LEGS];
    Leg legs[KEPT_LEGS];
} KeptLegs;

static const Leg *leg_from(const Terrain *terrain, const Tile *tile, int32_t start, bool of_crowns, KeptLegs *kept)
{
    uint32_t place = (uint32_t)start / LEG_STEPS % KEPT_LEGS;
    if (kept->starts[place] != start)
        for (int i = 0; i <= LEG_STEPS; i++)
            lay_out_step(terrain, &tile->walk, start, i, of_crowns, &kept->legs[place]);
    kept->starts[place] = start;
    return &kept->legs[place];
}

/* The next leg whose ceiling is above the floor, or the route's end. A ceiling of level k is tried on 4 · 2^k steps,
 * which begin at a multiple of that. The search goes up a level where it can, and down where it must. */
static int32_t next_leg(const Terrain *terrain, const Tile *tile, const Beam *beam, Floor lowest, bool of_crowns)
{
    int32_t start = lowest.step;
    for (int level = LEG_LEVEL; beam_goes_on(tile, beam, lowest, start);) {
        int32_t steps = STRETCH_STEPS << level;
        float ceiling = level == LEG_LEVEL ? leg_ceiling(terrain, tile, beam, start, of_crowns)
                                           : ceiling_around(terrain, tile, beam, start + steps / 2, level, of_crowns);
        if (!is_above_floor(ceiling, lowest, start, steps)) {
            start += steps;
            level += level < terrain->level_count - 1 && !(start & steps);
        } else if (level-- == LEG_LEVEL) {
            return start;
        }
    }
    return beam->route.end;
}

static void walk_beam(const Landscape *land, const Tile *tile, bool of_crowns, KeptLegs *kept, Beam *beam)
{
    for (int32_t start = beam->route.start; start < beam->route.end;) {
        meet_leg(land, leg_from(&land->terrain, tile, start, of_crowns, kept), start, of_crowns, beam);
        start += LEG_STEPS;
        if (start < beam->route.end)
            start = next_leg(&land->terrain, tile, beam, beam_floor(beam, start), of_crowns);
    }
}

static bool has_eyes(const Beam *beam)
{
    for (int y = 0; y < BEAM_HEIGHT; y++)
        for (int x = 0; x < BEAM_WIDTH; x++)
            if (beam->z[y][x] != ABOVE_ALL)
                return true;
    return false;
}

static void walk_tile(const Horizons *args, int32_t number, bool of_crowns)
{
    bool is_empty[TILE_BEAMS] = {false};
    for (int azimuth = 0; azimuth < args->azimuth_count; azimuth++) {
        Tile tile = tile_along(args, number, azimuth, of_crowns);
        KeptLegs kept;
        memset(kept.starts, -1, sizeof kept.starts);
        for (int i = 0; i < TILE_BEAMS; i++) {
            if (is_empty[i])
                continue;
            Route route = beam_route(&args->sky.land, &tile, i);
            if (args->resumes && route.end == 0)
                continue;
            Beam beam;
            beam_begin(args, &tile, route, 0, 0, of_crowns, &beam);
            is_empty[i] = !has_eyes(&beam);
            walk_beam(&args->sky.land, &tile, of_crowns, &kept, &beam);
            beam_end(args, &tile, of_crowns, &beam);
        }
    }
}

CPU_KERNEL(beam_horizons, args, begin, end, 1)
{
    for (int64_t number = begin; number < end; number++)
        walk_tile(args, (int32_t)number, false);
}

CPU_KERNEL(beam_crowns, args, begin, end, 1)
{
    for (int64_t number = begin; number < end; number++)
        walk_tile(args, (int32_t)number, true);
}
