/* Single rays over a raster, from anywhere: the ground under a point, and where a ray first meets the ground. */
#pragma once

#include "kernels/math/vec3.h"
#include "kernels/sky/crowns.h"

DEVICE void split_coordinate(double coordinate, int32_t *cell, float *past)
{
    const double side = (double)TERRAIN_MOST_SIDE;
    double bounded = coordinate > -side ? (coordinate < 2 * side ? coordinate : 2 * side) : -side;
    double whole = floor(bounded + 2 * WALK_SNAP);
    *cell = (int32_t)whole;
    *past = bounded - whole < 2 * WALK_SNAP ? 0 : (float)(bounded - whole);
}

/* At a position in cells, with nothing known of the ground. */
DEVICE Observer observer_at(double x, double y, float z)
{
    Observer observer = {0, 0, {0, 0}, z, TERRAIN_VOID, {TERRAIN_VOID, 0}};
    split_coordinate(x, &observer.x, &observer.past[0]);
    split_coordinate(y, &observer.y, &observer.past[1]);
    return observer;
}

/* Of the four centres around an observer, numbered along x first. */
DEVICE float corner_weight(const Observer *observer, int corner)
{
    const float *past = observer->past;
    return (corner % 2 ? past[0] : 1 - past[0]) * (corner / 2 ? past[1] : 1 - past[1]);
}

DEVICE int32_t corner_index(const Terrain *terrain, const Observer *observer, int corner)
{
    return terrain_index(terrain, observer->x + corner % 2, observer->y + corner / 2);
}

DEVICE int nearest_corner(const Observer *observer)
{
    return (observer->past[0] > 0.5f) + 2 * (observer->past[1] > 0.5f);
}

/* Interpolates the ground and the tree at an observer's feet, from the centres around it that have data. False if the
 * cell that it stands in has none. */
DEVICE bool read_ground(const Terrain *terrain, Observer *observer)
{
    int32_t row = observer->y - terrain->first_row;
    if (observer->x < -1 || observer->x >= terrain->columns || row < -1 || row >= terrain->rows)
        return false;
    float nearest = terrain->heights[corner_index(terrain, observer, nearest_corner(observer))];
    if (is_void(nearest))
        return false;
    float total = 0, ground = 0, base = 0, tree = 0;
    UNROLL
    for (int corner = 0; corner < 4; corner++) {
        int32_t cell = corner_index(terrain, observer, corner);
        float weight = corner_weight(observer, corner);
        if (weight == 0 || is_void(terrain->heights[cell]))
            continue;
        total += weight;
        ground += weight * (terrain->heights[cell] - nearest);
        base += terrain->trees ? weight * (terrain->trees[cell].base - nearest) : 0;
        tree += terrain->trees ? weight * terrain->trees[cell].height : 0;
    }
    observer->ground = nearest + ground / total;
    observer->tree.base = nearest + base / total;
    observer->tree.height = tree / total;
    return true;
}

/* From the rise per cell along x and y. */
DEVICE Vec3 ground_normal(const Metric *metric, float along_x, float along_y)
{
    return vec3_unit(vec3(-(along_x * metric->per_east[0] + along_y * metric->per_east[1]),
                          -(along_x * metric->per_north[0] + along_y * metric->per_north[1]), 1));
}

/* `reach` is on the level. */
DEVICE Walk walk_towards(const Landscape *land, const Metric *metric, const Observer *observer, float east, float north,
                         float reach)
{
    Walk walk = walk_from(&land->terrain, observer, walk_heading(metric, east, north), reach, 0);
    walk.drop = land->drop * walk.heading.step_length * walk.heading.step_length;
    return walk;
}

typedef struct {
    Walk walk;
    float rise, length; /* for each step */
} TerrainRay;

/* A vertical ray is tipped a little, so that it has a heading. */
DEVICE TerrainRay terrain_ray(const Landscape *land, const Metric *metric, const Observer *observer, Vec3 direction,
                              float reach)
{
    if (fabsf(direction.x) + fabsf(direction.y) < 1e-6f)
        direction.y = 1e-6f;
    float per_level = quick_inverse_root(direction.x * direction.x + direction.y * direction.y);
    TerrainRay ray;
    ray.walk = walk_towards(land, metric, observer, direction.x * per_level, direction.y * per_level, reach);
    ray.length = ray.walk.heading.step_length * per_level;
    ray.rise = direction.z * ray.length;
    return ray;
}

/* A crossing at which the ground is above a ray. */
typedef struct {
    float along;
    int32_t cell; /* the nearer of its two, in the terrain's arrays */
} Crossing;

/* The first such crossing, if there is one. */
DEVICE bool meets_ground(const Terrain *terrain, const TerrainRay *ray, float z, Crossing *met)
{
    const Walk *walk = &ray->walk;
    Seeker seeker = {walk->first, 0};
    met->along = INFINITY;
    met->cell = 0;
    while (isinf(met->along) && walk_seek(terrain, terrain->ceilings, walk, z, ray->rise, &seeker)) {
        UNROLL
        for (int32_t i = STRETCH_STEPS - 1; i >= 0; i--) {
            Step step = walk_step(walk, seeker.step + i);
            if (main_height(terrain->heights, walk, step) - z > ray->rise * step.along) {
                met->along = step.along;
                met->cell = step.cell + (step.weight > 0.5f ? walk->minor_stride : 0);
            }
            if (side_height(terrain->heights, walk, step) - z > ray->rise * step.side_along) {
                met->along = step.side_along;
                met->cell = step.cell - (step.side_weight < 0.5f ? walk->major_stride : 0);
            }
        }
        seeker_pass(&seeker, walk, terrain->level_count - 1);
    }
    return !isinf(met->along);
}

/* What a ray to the sky meets, as bits. */
enum { BEHIND_GROUND = 1, BEHIND_CROWN = 2 };

DEVICE int terrain_shade(const Landscape *land, const Metric *metric, const Observer *observer, Vec3 direction)
{
    TerrainRay ray = terrain_ray(land, metric, observer, direction, land->max_distance);
    Crossing met;
    if (meets_ground(&land->terrain, &ray, observer->z, &met))
        return BEHIND_GROUND;
    return land->terrain.trees && first_crown(land, &ray.walk, observer, ray.rise, INFINITY) < INFINITY ? BEHIND_CROWN
                                                                                                        : 0;
}

DEVICE float shade_share(const Landscape *land, int shade)
{
    return shade & BEHIND_GROUND ? 0 : shade ? land->transmissivity : 1;
}

/* Where a ray enters the ground, between the four centres that it passes just before a crossing. */
typedef struct {
    Observer place; /* a little above the ground */
    Vec3 normal;
    int corners; /* that have data */
} GroundHit;

DEVICE GroundHit ground_hit(const Terrain *terrain, const Metric *metric, const Observer *from, const TerrainRay *ray,
                            float along)
{
    const float inset = 0.005f;
    const Heading *heading = &ray->walk.heading;
    float major = (float)heading->major_sign, minor = (float)heading->minor_sign * heading->slope;
    float pace_x = heading->x_major ? major : minor, pace_y = heading->x_major ? minor : major;
    float u = fmaf(along, pace_x, from->past[0]), v = fmaf(along, pace_y, from->past[1]);
    float column = floorf(u - inset * pace_x), row = floorf(v - inset * pace_y);
    u -= column;
    v -= row;

    GroundHit hit = {
        {from->x + (int32_t)column, from->y + (int32_t)row, {0, 0}, 0, 0, {TERRAIN_VOID, 0}}, {0, 0, 1}, 0};
    float eye = from->z + ray->rise * along + walk_drop(&ray->walk, along), above[4], sum = 0;
    UNROLL
    for (int corner = 0; corner < 4; corner++) {
        above[corner] = terrain->heights[corner_index(terrain, &hit.place, corner)] - eye;
        hit.corners += !is_void(above[corner]);
        sum += is_void(above[corner]) ? 0 : above[corner];
    }
    UNROLL
    for (int corner = 0; corner < 4; corner++)
        above[corner] = is_void(above[corner]) ? sum / (float)max_i(hit.corners, 1) : above[corner];

    /* One step of Newton's method, back along the ray. */
    float by_x = above[1] - above[0], by_y = above[2] - above[0], twist = above[3] - above[2] - by_x;
    float closing = (by_x + twist * v) * pace_x + (by_y + twist * u) * pace_y - ray->rise;
    float back = clamp_f((above[0] + by_x * u + (by_y + twist * u) * v) / closing, 0, min_f(along, 1));
    hit.place.past[0] = u = clamp_f(u - back * pace_x, inset, 1 - inset);
    hit.place.past[1] = v = clamp_f(v - back * pace_y, inset, 1 - inset);
    if (terrain->trees)
        read_ground(terrain, &hit.place);
    hit.place.ground = eye + above[0] + by_x * u + (by_y + twist * u) * v;
    hit.place.z = hit.place.ground + inset * heading->step_length + 1e-6f * fabsf(eye);
    hit.normal = ground_normal(metric, by_x + twist * v, by_y + twist * u);
    return hit;
}
