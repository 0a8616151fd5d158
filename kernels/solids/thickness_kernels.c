#include "kernels/clouds/pseudonormal.h"
#include "kernels/query/nearest/facing.h"
#include "kernels/rays/successive_hits.h"
#include "kernels/solids/thickness.h"

enum { MOST_FACES_PASSED = 256 };

/* The ray starts this far inside its face's edges and below the face, so that it neither runs along a neighbouring
 * face nor meets its own. */
#define CLEARANCE 2e-6

DEVICE DVec3 away_from_edges(const Primitive *face, DVec3 point)
{
    DVec3 a = dvec3_from(face->a.at), b = dvec3_from(face->b.at), c = dvec3_from(face->c.at);
    DVec3 to_centroid = dvec3_sub(dvec3_scale(dvec3_add(dvec3_add(a, b), c), 1.0 / 3), point);
    return dvec3_add_scaled(point, to_centroid, fmin(8 * CLEARANCE / dvec3_length(to_centroid), 1.0));
}

/* A face is buried if the next face that a ray meets on its way outward is one that it leaves a body by. */
DEVICE bool is_buried(const ThicknessArgs *args, DVec3 start, Vec3 direction)
{
    SuccessiveHits hits = hits_along(start, direction, INFINITY);
    hits.start = CLEARANCE;
    return args->is_closed && next_hit(&args->rays, &hits) && args->inward * vec3_dot(hits.normal, direction) < 0;
}

/* Where two bodies touch, a ray meets only one of their faces. This finds the other. */
DEVICE bool has_opposite(const ThicknessArgs *args, const SuccessiveHits *hits)
{
    Vec3 place = vec3_from(dvec3_add_scaled(hits->origin, dvec3_from(hits->direction), hits->distance));
    return args->is_closed && nearest_facing(&args->nearest, NULL, place, vec3_scale(vec3_unit(hits->normal), -1),
                                             0.999f, (float)(CLEARANCE * CLEARANCE), NO_PRIMITIVE)
                                      .position != NO_PRIMITIVE;
}

/* Each face that the ray meets from the front begins a further body. If some never end, the last exit counts. */
DEVICE double length_inside(const ThicknessArgs *args, DVec3 start, Vec3 inward)
{
    SuccessiveHits hits = hits_along(start, inward, INFINITY);
    hits.start = CLEARANCE;
    double length = NAN;
    for (int bodies = 1, passed = 0; bodies > 0 && passed < MOST_FACES_PASSED && next_hit(&args->rays, &hits);
         passed++) {
        bool leaves = args->inward * vec3_dot(hits.normal, inward) < 0;
        if (has_opposite(args, &hits))
            hits.start += CLEARANCE;
        else
            bodies += leaves ? -1 : 1;
        length = leaves || passed == 0 ? hits.distance : length;
    }
    return length;
}

DEVICE double thickness_near(const ThicknessArgs *args, DVec3 site)
{
    SearchLimits anywhere = search_limits(INFINITY, 0, 1);
    uint32_t position = nearest_f64(&args->nearest, site, &anywhere, NO_PRIMITIVE);
    if (position == NO_PRIMITIVE)
        return NAN;
    Primitive face = primitive_load(&args->nearest, position, 3);
    DVec3 closest = closest_on_primitive(&face, 3, clamp_far_point(site)).at;
    DVec3 normal = primitive_normal(&face, 3);
    if (dvec3_length(normal) == 0)
        normal = normal_around(&args->nearest, vec3_from(closest), face.a.at, face.a.at);
    if (dvec3_length(normal) == 0)
        return NAN;
    DVec3 start = away_from_edges(&face, closest);
    Vec3 inward = vec3_scale(vec3_from(dvec3_unit(normal)), args->inward);
    return is_buried(args, start, vec3_scale(inward, -1)) ? NAN : length_inside(args, start, inward);
}

KERNEL(measure_thickness, args, thread)
{
    Site site;
    if (site_load(&args->chunk, thread, &site))
        site_write_f32(&args->chunk, &site, 0,
                       site.asked ? (float)(thickness_near(args, site.exact) * args->unit) : NAN);
}
