#include "kernels/clouds/pseudonormal.h"
#include "kernels/rays/successive_hits.h"
#include "kernels/solids/deviation.h"

#define FACING_COSINE 0.5f
#define PARALLEL_COSINE 0.87f
#define OPPOSED_COSINE (-0.5f)
#define UNDERSIDE_COSINE (-0.3f)

#define CLEAR_OF_FACE 1e-5 /* in the part's frame, and so is the next */
#define ACROSS_FRAME 4

#define LOWEST_VIEW_SINE 0.2f /* of a scanner's angle over the table */
#define GOLDEN_ANGLE 2.39996323f

enum { MOST_FACES_PASSED = 3, LEAST_COMPANY = 6, VIEWS = 128 };
enum { TABLE_TOLERANCES = 3 }; /* how far from its plane the table's points may be */
enum { WIDEST_GAP_RADII = 3 }; /* of `seen`: chance leaves no larger gap between a scan's points */

typedef struct {
    float deviation; /* NaN if there is none */
    DVec3 at;
    Vec3 normal;
    float aside; /* how far the point is from being straight over the face */
} Foot;

DEVICE Foot no_foot(void)
{
    Foot none = {NAN, {NAN, NAN, NAN}, {NAN, NAN, NAN}, NAN};
    return none;
}

/* Only around the nearest point of all do the neighbouring faces tell the side. */
DEVICE Foot foot_on(const DeviationArgs *args, uint32_t position, DVec3 point, bool is_nearest)
{
    Primitive face = primitive_load(&args->tree, position, 3);
    ClosestPoint closest = closest_on_primitive(&face, 3, point);
    DVec3 gap = dvec3_sub(point, closest.at), own = primitive_normal(&face, 3);
    DVec3 around = is_nearest || dvec3_length(own) == 0 ? pseudonormal(&args->tree, &face, &closest) : own;
    DVec3 normal = dvec3_scale(dvec3_unit(dvec3_length(own) > 0 ? own : around), args->outward);
    Foot foot = {(float)copysign(dvec3_length(gap), args->outward * dvec3_dot(gap, around)), closest.at,
                 vec3_from(normal), (float)dvec3_length(dvec3_cross(gap, normal))};
    return foot;
}

DEVICE bool covers(const NearbyCloud *cloud, DVec3 place, Vec3 normal, float least_cosine)
{
    return nearest_facing(&cloud->tree, &cloud->normals, vec3_from(affine_point(&cloud->from_part, place)), normal,
                          least_cosine, cloud->radius_squared, NO_PRIMITIVE)
               .position != NO_PRIMITIVE;
}

/* Whether a point that lies on one side of a wall, but faces as the other does, stands for that other side. It may
 * instead be on the wall's rim, or have an estimated normal that is turned over. */
DEVICE bool is_sunk_through_wall(const DeviationArgs *args, const Site *site, Vec3 normal, Foot other_side)
{
    if (fabsf(other_side.deviation) < args->thinnest_wall)
        return false;
    Candidate rim = nearest_facing(&args->tree, NULL, site->position, vec3_scale(normal, args->outward), OPPOSED_COSINE,
                                   args->tolerance * args->tolerance, NO_PRIMITIVE);
    if (rim.position != NO_PRIMITIVE)
        return false;
    return !args->needs_dent ||
           (args->dents.radius_squared > 0 && covers(&args->dents, other_side.at, other_side.normal, FACING_COSINE));
}

/* `normal` is zero if the point has none. */
DEVICE Foot facing_foot(const DeviationArgs *args, const Site *site, Vec3 normal, Foot nearest)
{
    float cosine = vec3_dot(normal, nearest.normal), distance = fabsf(nearest.deviation);
    if (args->sign == 0 && cosine < 0) {
        normal = vec3_scale(normal, -1);
        cosine = -cosine;
    }
    /* Normals blend across an edge, so a point that is in tolerance only has to be on the right side of the wall. */
    bool is_close = distance <= args->tolerance;
    if (vec3_dot(normal, normal) == 0 || cosine >= FACING_COSINE || (is_close && cosine > -PARALLEL_COSINE))
        return nearest;
    Candidate found = nearest_facing(&args->tree, NULL, site->position, vec3_scale(normal, args->outward),
                                     FACING_COSINE, args->max_distance * args->max_distance, NO_PRIMITIVE);
    if (found.position != NO_PRIMITIVE) {
        Foot facing = foot_on(args, found.position, site->exact, false);
        if (fabsf(facing.deviation) <= 1.001f * distance) { /* the two faces share the nearest edge */
            nearest.normal = facing.normal;
            return nearest;
        }
        if (is_close && !is_sunk_through_wall(args, site, normal, facing))
            return nearest;
        if (facing.aside <= 0.3f * fabsf(facing.deviation) && (facing.deviation < 0 || nearest.deviation > 0) &&
            (nearest.deviation < 0 || cosine < OPPOSED_COSINE || facing.deviation > 0))
            return facing;
    }
    /* A table comes near the part's sides, but not into it. */
    return is_close || nearest.deviation < 0 ? nearest : no_foot();
}

/* A speck has no surface around it, and nor has a point in a crease, whose normal belongs to neither side. */
DEVICE bool has_company(const DeviationArgs *args, DVec3 point, Vec3 normal)
{
    Vec3 centre = vec3_from(affine_point(&args->unanswered.from_part, point));
    int count = 0;
    FOR_EACH_WITHIN_RADIUS (other, position, &args->unanswered.tree, 1, centre, args->unanswered.radius_squared) {
        float height = vec3_dot(vec3_sub(other.a.at, centre), normal);
        float cosine = vec3_dot(unit_normal_of(&other, 1, &args->unanswered.normals), normal);
        count += fabsf(cosine) > 0.95f && height * height < 0.04f * args->unanswered.radius_squared;
        if (count == LEAST_COMPANY)
            return true;
    }
    return false;
}

/* The attached points' normals may have either sign. */
DEVICE Foot attached_foot(const DeviationArgs *args, const Site *site, Vec3 normal)
{
    for (int sign = -1; sign <= 1; sign += 2)
        if (covers(&args->attached, site->exact, vec3_scale(normal, (float)sign), PARALLEL_COSINE))
            return foot_on(args, nearest_within(&args->tree, site->position, INFINITY).position, site->exact, true);
    return no_foot();
}

/* Looks inward for the face that a bump hides, and outward for the one that a pit has taken. */
DEVICE Foot deep_foot(const DeviationArgs *args, const Site *site, Vec3 normal)
{
    Foot deep = no_foot();
    float reach = args->deepest;
    for (int way = -1; way <= 1; way += 2) {
        Vec3 direction = vec3_scale(normal, (float)way);
        SuccessiveHits hits = hits_along(site->exact, direction, reach);
        for (int passed = 0; passed < MOST_FACES_PASSED && next_hit(&args->rays, &hits); passed++) {
            Vec3 outward = vec3_scale(hits.normal, args->outward);
            float cosine = vec3_dot(outward, normal);
            if ((args->sign == 0 ? fabsf(cosine) : cosine) < PARALLEL_COSINE)
                continue;
            Foot foot = {-(float)hits.distance * vec3_dot(direction, outward),
                         dvec3_add_scaled(site->exact, dvec3_from(direction), hits.distance), outward, 0};
            if (covers(&args->seen, foot.at, outward, FACING_COSINE))
                return no_foot();
            deep = hits.distance < reach ? foot : deep;
            reach = min_f((float)hits.distance, reach);
        }
    }
    return !isnan(deep.deviation) && has_company(args, site->exact, normal) ? deep : no_foot();
}

DEVICE Vec3 level_direction(Vec3 up, float turn)
{
    Vec3 east = vec3_unit(vec3_cross(up, fabsf(up.x) < 0.5f ? vec3(1, 0, 0) : vec3(0, 1, 0)));
    return vec3_add_scaled(vec3_scale(east, cosf(turn)), vec3_cross(up, east), sinf(turn));
}

/* How much of the part lies over a place on one of its faces: 0, unless that is buried. */
DEVICE float cover_over(const DeviationArgs *args, DVec3 place, Vec3 normal)
{
    SuccessiveHits hits = hits_along(dvec3_add_scaled(place, dvec3_from(normal), CLEAR_OF_FACE), normal, ACROSS_FRAME);
    bool leaves_part = next_hit(&args->rays, &hits) && args->outward * vec3_dot(hits.normal, normal) > 0;
    return leaves_part ? (float)(hits.distance + CLEAR_OF_FACE) : 0;
}

/* A point in a crease may be nearest to the buried rest of its own face, so the places around must be buried too. */
DEVICE Foot foot_over_buried(const DeviationArgs *args, Foot foot)
{
    float cover = cover_over(args, foot.at, foot.normal);
    for (int i = 0; i < 8 && cover > 0; i++) {
        Vec3 aside = level_direction(foot.normal, (float)(PI / 4) * (float)i);
        if (cover_over(args, dvec3_add_scaled(foot.at, dvec3_from(aside), 1.1 * args->tolerance), foot.normal) == 0)
            cover = 0;
    }
    foot.deviation -= cover;
    foot.at = dvec3_add_scaled(foot.at, dvec3_from(foot.normal), cover);
    return foot;
}

/* One of VIEWS directions, in a spiral from the lowest to straight up. */
DEVICE Vec3 view_direction(Vec3 up, int view)
{
    float sine = LOWEST_VIEW_SINE + (1 - LOWEST_VIEW_SINE) * (float)view / (float)VIEWS;
    Vec3 level = level_direction(up, GOLDEN_ANGLE * (float)view);
    return vec3_add_scaled(vec3_scale(up, sine), level, sqrtf(1 - sine * sine));
}

DEVICE bool is_hidden(const DeviationArgs *args, DVec3 point, Vec3 view)
{
    SuccessiveHits hits = hits_along(point, view, 2 * args->deepest);
    return next_hit(&args->rays, &hits);
}

/* Whether a scanner could have seen this point of the table, and missed the face above it, on a sound part. */
DEVICE bool shows_under_overhang(const DeviationArgs *args, DVec3 point, Foot foot, bool touches_part)
{
    NearbyCloud seen = args->seen;
    seen.radius_squared *= WIDEST_GAP_RADII * WIDEST_GAP_RADII;
    bool is_face_seen = covers(&seen, foot.at, foot.normal, FACING_COSINE);
    if (is_face_seen && !touches_part)
        return true;
    DVec3 over_face = dvec3_add_scaled(foot.at, dvec3_from(foot.normal), args->tolerance);
    for (int i = 0; i < VIEWS; i++) {
        Vec3 view = view_direction(args->table_normal, i);
        if (!is_hidden(args, point, view) &&
            (is_face_seen || vec3_dot(view, foot.normal) < LOWEST_VIEW_SINE / 2 || is_hidden(args, over_face, view)))
            return true;
    }
    return false;
}

/* Infinite without a table. */
DEVICE float distance_to_table(const DeviationArgs *args, Vec3 point)
{
    return vec3_dot(args->table_normal, args->table_normal) > 0
               ? fabsf(vec3_dot(vec3_sub(point, args->table_point), args->table_normal))
               : INFINITY;
}

/* The table touches the underside that rests on it, but faces the other way. */
DEVICE bool is_table_on_underside(const DeviationArgs *args, const Site *site, Vec3 normal, Foot foot)
{
    return distance_to_table(args, site->position) < args->tolerance &&
           vec3_dot(normal, args->table_normal) > PARALLEL_COSINE &&
           vec3_dot(foot.normal, args->table_normal) < -PARALLEL_COSINE;
}

/* The table may show where material is missing, but it is never too much material. Until it is known what the scan has
 * seen, it counts as neither. */
DEVICE bool is_mere_table(const DeviationArgs *args, const Site *site, Foot foot, bool touches_part)
{
    float height = distance_to_table(args, site->position);
    float upward = vec3_dot(foot.normal, args->table_normal), size = fabsf(foot.deviation);
    if (!(size > args->tolerance && height < size / 2))
        return false;
    if (foot.deviation > 0)
        return height < (upward < UNDERSIDE_COSINE ? args->max_distance : args->tolerance);
    return height < (float)TABLE_TOLERANCES * args->tolerance &&
           (args->deepest == 0 || shows_under_overhang(args, site->exact, foot, touches_part));
}

KERNEL(measure_deviation, args, thread)
{
    const SiteChunk *chunk = &args->chunk;
    Site site;
    if (!site_load(chunk, thread, &site))
        return;
    Foot foot = no_foot();
    float agreement = NAN;
    if (site.asked && ray_is_near(site.position)) {
        Vec3 normal = chunk->normals.data ? site_normal(chunk, &site) : vec3(0, 0, 0);
        normal = vec3_is_finite(normal) ? vec3_scale(normal, args->sign < 0 ? -1 : 1) : vec3(0, 0, 0);
        Candidate found = nearest_within(&args->tree, site.position, args->max_distance * args->max_distance);
        bool touches_part = false;
        if (found.position != NO_PRIMITIVE) {
            Foot nearest = foot_on(args, found.position, site.exact, true);
            bool is_close = fabsf(nearest.deviation) <= args->tolerance;
            if (is_close && !is_table_on_underside(args, &site, normal, nearest))
                agreement = vec3_dot(normal, nearest.normal);
            foot = facing_foot(args, &site, normal, nearest);
            if (is_table_on_underside(args, &site, normal, foot))
                foot = no_foot();
            if (args->finds_buried && fabsf(foot.deviation) <= args->tolerance)
                foot = foot_over_buried(args, foot);
            touches_part = nearest.deviation <= args->tolerance && foot.deviation < 0;
        }
        if (isnan(foot.deviation) && args->deepest > 0 && vec3_dot(normal, normal) > 0)
            foot = deep_foot(args, &site, normal);
        if (isnan(foot.deviation) && args->attached.radius_squared > 0)
            foot = attached_foot(args, &site, normal);
        if (is_mere_table(args, &site, foot, touches_part))
            foot = no_foot();
    }
    site_write_f32(chunk, &site, DEVIATION_VALUE, (float)(foot.deviation * args->to_world.m[0][0]));
    site_write_vec3(chunk, &site, DEVIATION_NORMAL, foot.normal);
    site_write_f32(chunk, &site, DEVIATION_AGREEMENT, agreement);
    if (chunk->outputs[DEVIATION_FOOT])
        positions_set(chunk->outputs[DEVIATION_FOOT], true, 3, site.slot, affine_point(&args->to_world, foot.at));
}
