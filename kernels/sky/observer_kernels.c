/* From sites to observers on a raster, and from their sums to outputs. */
#include "kernels/sky/horizon.h"

DEVICE void split_coordinate(double coordinate, int32_t *cell, float *past)
{
    const double side = (double)TERRAIN_MOST_SIDE;
    double bounded = coordinate > -side ? (coordinate < 2 * side ? coordinate : 2 * side) : -side;
    double whole = floor(bounded + 2 * WALK_SNAP);
    *cell = (int32_t)whole;
    *past = bounded - whole < 2 * WALK_SNAP ? 0 : (float)(bounded - whole);
}

/* A central difference, or one-sided beside nodata. */
DEVICE float slope_at(const float *heights, int32_t cell, int32_t stride)
{
    float before = heights[cell - stride], here = heights[cell], after = heights[cell + stride];
    int steps = !is_void(before) + !is_void(after);
    return steps ? ((is_void(after) ? here : after) - (is_void(before) ? here : before)) / (float)steps : 0;
}

/* Interpolates the ground, its slope per cell and the trees at an observer's feet, from the centres around it that have
 * data. False if the cell that it stands in has none. */
DEVICE bool read_ground(const Terrain *terrain, Observer *observer, bool with_slope, float slope[2])
{
    int32_t row = observer->y - terrain->first_row;
    if (observer->x < -1 || observer->x >= terrain->columns || row < -1 || row >= terrain->rows)
        return false;
    int32_t origin = terrain_index(terrain, observer->x, observer->y);
    const float *past = observer->past;
    int32_t nearest_x = observer->x + (past[0] > 0.5f), nearest_y = observer->y + (past[1] > 0.5f);
    float nearest = terrain->heights[terrain_index(terrain, nearest_x, nearest_y)];
    if (is_void(nearest))
        return false;

    float total = 0, above_nearest = 0, tree = 0;
    for (int corner = 0; corner < 4; corner++) {
        int32_t cell = origin + corner % 2 + corner / 2 * terrain->pitch;
        float weight = (corner % 2 ? past[0] : 1 - past[0]) * (corner / 2 ? past[1] : 1 - past[1]);
        if (weight == 0 || is_void(terrain->heights[cell]))
            continue;
        total += weight;
        above_nearest += weight * (terrain->heights[cell] - nearest);
        tree += terrain->trees ? weight * terrain->trees[cell] : 0;
        for (int axis = 0; with_slope && axis < 2; axis++)
            slope[axis] += weight * slope_at(terrain->heights, cell, axis ? terrain->pitch : 1);
    }
    observer->ground = nearest + above_nearest / total;
    observer->tree = tree / total;
    observer->ground_cell = (uint32_t)nearest_y * (uint32_t)terrain->columns + (uint32_t)nearest_x;
    slope[0] /= total;
    slope[1] /= total;
    return true;
}

DEVICE Vec3 ground_normal(const Metric *metric, const float slope[2])
{
    return vec3_unit(vec3(-(slope[0] * metric->per_east[0] + slope[1] * metric->per_east[1]),
                          -(slope[0] * metric->per_north[0] + slope[1] * metric->per_north[1]), 1));
}

/* As it was given, in the world: the chunk's frame is no place for directions. */
DEVICE Vec3 own_normal(const SkyChunk *sky, const Site *site)
{
    Vec3 normal = vec3_from(dvec3_unit(positions_get(sky->chunk.normals, site->slot)));
    normal.x = sky->is_mirrored ? -normal.x : normal.x;
    return normal;
}

KERNEL(place_observers, args, thread)
{
    const SkyChunk *sky = &args->sky;
    Site site;
    if (!site_load(&sky->chunk, thread, &site))
        return;
    Observer observer = {0, 0, {0, 0}, NAN, TERRAIN_VOID, 0};
    split_coordinate(site.asked ? site.exact.x : 0, &observer.x, &observer.past[0]);
    split_coordinate(site.asked ? site.exact.y : 0, &observer.y, &observer.past[1]);
    if (observer.y < args->first_row || observer.y >= args->end_row) {
        if (!site.asked)
            sky->observers[site.slot] = observer;
        return;
    }

    float slope[2] = {0, 0};
    bool has_normal = sky->chunk.normals.data != NULL;
    bool has_ground = read_ground(&sky->terrain, &observer, sky->normals && !has_normal, slope);
    Metric metric = metric_at_cell(&sky->metric, observer.x, observer.y);
    Vec3 normal = has_normal ? own_normal(sky, &site) : sky->normals ? ground_normal(&metric, slope) : vec3(0, 0, 1);
    bool placed = args->on_surface ? has_ground : fabs(site.exact.z) < MOST_HEIGHT;
    if (site.asked && placed && vec3_dot(normal, normal) > 0.5f) {
        Vec3 lift = has_normal ? vec3_scale(normal, args->lift) : vec3(0, 0, args->lift);
        observer.z = (args->on_surface ? observer.ground : site.position.z) + lift.z;
        if (has_normal) {
            split_coordinate(site.exact.x + (lift.x * metric.per_east[0] + lift.y * metric.per_north[0]), &observer.x,
                             &observer.past[0]);
            split_coordinate(site.exact.y + (lift.x * metric.per_east[1] + lift.y * metric.per_north[1]), &observer.y,
                             &observer.past[1]);
        }
    }
    sky->observers[site.slot] = observer;
    if (sky->normals)
        sky->normals[site.slot] = normal;
}

KERNEL(finish_sums, args, slot)
{
    const SkyChunk *sky = &args->sky;
    bool answered = !isnan(sky->observers[slot].z);
    double sums[SKY_SUMS];
    for (int k = 0; k < SKY_SUMS; k++)
        sums[k] = sky->sums[slot].of[k];
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (sky->chunk.outputs[i] && args->outputs[i].kind == SKY_OUTPUT_SUM)
            ((float *)sky->chunk.outputs[i])[slot] = answered ? sky_output_value(&args->outputs[i], sums) : NAN;
}
