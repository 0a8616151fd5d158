/* From sites to observers on a raster. */
#include "kernels/sky/horizon.h"
#include "kernels/sky/slope.h"

/* The length on the ground of a move across the cells. */
DEVICE Vec3 on_ground(const Metric *metric, float along_x, float along_y)
{
    float determinant = metric->per_east[0] * metric->per_north[1] - metric->per_north[0] * metric->per_east[1];
    return vec3((along_x * metric->per_north[1] - along_y * metric->per_north[0]) / determinant,
                (along_y * metric->per_east[0] - along_x * metric->per_east[1]) / determinant, 0);
}

/* Interpolates the slopes of the centres around an observer that stands on the ground. */
DEVICE Vec3 slope_normal(const Terrain *terrain, const Metric *metric, const Observer *observer)
{
    float rises[2] = {0, 0}, total = 0;
    Surroundings around;
    around.widths[0] = vec3_length(on_ground(metric, 1, 0));
    around.widths[1] = vec3_length(on_ground(metric, 0, 1));
    for (int corner = 0; corner < 4; corner++) {
        const float *cell = terrain->heights + corner_index(terrain, observer, corner);
        float weight = corner_weight(observer, corner);
        if (weight == 0 || is_void(*cell))
            continue;
        total += weight;
        UNROLL
        for (int i = 0; i < 25; i++) {
            float height = cell[(i / 5 - 2) * terrain->pitch + i % 5 - 2];
            around.heights[i / 5][i % 5] = is_void(height) ? NAN : height;
        }
        float own[2];
        cell_rises(&around, own);
        rises[0] += weight * own[0];
        rises[1] += weight * own[1];
    }
    return ground_normal(metric, rises[0] / total, rises[1] / total);
}

/* The first place on the way from an observer to a centre at which the ground is no higher than `level`. */
DEVICE Observer way_out(const Terrain *terrain, const Observer *from, float along_x, float along_y, float level,
                        float *share)
{
    Observer out = *from;
    float inside = 0, tried = *share = 1;
    for (int i = 0; i < 12; i++, tried = (inside + *share) / 2) {
        Observer there = observer_at((double)from->x + (from->past[0] + tried * along_x),
                                     (double)from->y + (from->past[1] + tried * along_y), level);
        if ((read_ground(terrain, &there) && there.ground <= level) || i == 0) {
            out = there;
            *share = tried;
        } else {
            inside = tried;
        }
    }
    out.z = max_f(out.ground, level);
    return out;
}

/* A site below the surface comes out by the shortest way: up, as a LiDAR point does, or sideways, as a window does from
 * the ramp that stands for its wall. False if it is lower than all the cells around it. */
DEVICE bool bring_to_surface(const PlaceArgs *args, const Metric *metric, Vec3 normal, Observer *observer)
{
    const Terrain *terrain = &args->sky.land.terrain;
    const Observer buried = *observer;
    int nearest = nearest_corner(&buried);
    const float *middle = terrain->heights + corner_index(terrain, &buried, nearest);
    float shortest = buried.ground - buried.z;
    bool is_near = shortest <= args->tolerance;
    observer->z = buried.ground;
    for (int i = 0; i < 9 && buried.ground - buried.z > args->tolerance; i++) {
        int x = i % 3 - 1, y = i / 3 - 1;
        float height = middle[y * terrain->pitch + x], share;
        if (is_void(height) || height > buried.z + args->tolerance)
            continue;
        is_near = true;
        float along_x = (float)(nearest % 2 + x) - buried.past[0],
              along_y = (float)((nearest >> 1) + y) - buried.past[1];
        Observer out = way_out(terrain, &buried, along_x, along_y, max_f(height, buried.z), &share);
        Vec3 move = on_ground(metric, share * along_x, share * along_y);
        float length = vec3_length(move) * (vec3_dot(move, normal) < 0 ? 4.0f : 1.0f) + (out.z - buried.z);
        if (length < shortest) {
            shortest = length;
            *observer = out;
        }
    }
    return is_near;
}

/* As it was given, in the world: the chunk's frame is no place for directions. */
DEVICE Vec3 own_normal(const SkyChunk *sky, const Site *site)
{
    Vec3 normal = vec3_from(dvec3_unit(positions_get(sky->chunk.normals, site->slot)));
    normal.x = sky->land.is_mirrored ? -normal.x : normal.x;
    return normal;
}

KERNEL(place_observers, args, thread)
{
    const SkyChunk *sky = &args->sky;
    const Terrain *terrain = &sky->land.terrain;
    Site site;
    if (!site_load(&sky->chunk, thread, &site))
        return;
    bool has_normal = sky->chunk.normals.data != NULL;
    Vec3 normal = has_normal ? own_normal(sky, &site) : vec3(0, 0, 1);
    bool has_direction = vec3_dot(normal, normal) > 0.5f;
    bool answered =
        site.asked && (has_direction || !sky->normals) && (args->on_surface || fabs(site.exact.z) < MOST_HEIGHT);
    Observer feet = observer_at(answered ? site.exact.x : 0, answered ? site.exact.y : 0, NAN), observer = feet;
    Metric metric = metric_at_cell(&sky->land.metric, feet.x, feet.y);
    Vec3 lift = vec3_scale(has_direction ? normal : vec3(0, 0, 1), args->lift);
    if (answered && has_normal)
        observer = observer_at(site.exact.x + (lift.x * metric.per_east[0] + lift.y * metric.per_north[0]),
                               site.exact.y + (lift.x * metric.per_east[1] + lift.y * metric.per_north[1]), NAN);
    feet = args->on_surface ? feet : observer;
    if (answered && (feet.y < args->first_row || feet.y >= args->end_row))
        return;

    bool has_ground = answered && read_ground(terrain, &feet);
    if (has_ground && sky->normals && !has_normal)
        normal = slope_normal(terrain, &metric, &feet);
    observer.ground = feet.ground;
    observer.tree = feet.tree;
    observer.z = (args->on_surface ? feet.ground : site.position.z) + lift.z;
    if (args->on_surface) {
        answered = has_ground;
    } else if (answered) {
        answered = observer.z >= observer.ground || bring_to_surface(args, &metric, normal, &observer);
        atomic_add_u64(&args->counts[!answered], 1);
    }
    DomeSums sums = {answered ? 0 : NAN, sky->normals ? normal.z : 1, 0, 0};
    sky->sums.dome[site.slot] = sums;
    observer.z = answered ? observer.z : NAN;
    sky->observers[site.slot] = observer;
    if (sky->eyes)
        sky->eyes[site.slot] = observer.z;
    if (sky->normals)
        sky->normals[site.slot] = normal;
}
