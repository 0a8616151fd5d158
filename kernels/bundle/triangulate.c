/* Starts from the point nearest to all rays, and refines it by Gauss-Newton on the pixel errors. */
#include "kernels/bundle/triangulate.h"

#include "kernels/bundle/bundle.h"

enum { RAY_STEPS = 30, POINT_STEPS = 8 };

/* Rays that are nearer to parallel than this, in radians, do not cross. */
#define LEAST_PARALLAX 1e-5

/* Undoes the lens by Newton's method, from the middle of the image. */
static DVec3 ray_direction(const Camera *camera, Pixel seen)
{
    double ray[2] = {0, 0};
    for (int step = 0; step < RAY_STEPS; step++) {
        LensError image;
        lens_error(&camera->lens, ray, seen, &image);
        double(*slope)[2] = image.by_ray, determinant = slope[0][0] * slope[1][1] - slope[0][1] * slope[1][0];
        ray[0] -= (slope[1][1] * image.error[0] - slope[0][1] * image.error[1]) / determinant;
        ray[1] -= (slope[0][0] * image.error[1] - slope[1][0] * image.error[0]) / determinant;
    }
    return dvec3_unit(rotate_back(&camera->rotation, dvec3(ray[0], ray[1], 1)));
}

/* Two errors that measure how far `point` is from the ray. */
static Linearization distance_from_ray(DVec3 origin, DVec3 direction, DVec3 point)
{
    Linearization linear = {0};
    linear.j_point[0] = dvec3_unit(dvec3_cross(direction, fabs(direction.x) < 0.5 ? dvec3(1, 0, 0) : dvec3(0, 1, 0)));
    linear.j_point[1] = dvec3_cross(direction, linear.j_point[0]);
    for (int i = 0; i < 2; i++)
        linear.error[i] = dvec3_dot(linear.j_point[i], dvec3_sub(point, origin));
    return linear;
}

static void take_step(const PointSystem *system, DVec3 *point)
{
    PointFactor factor = point_system_factor(system, 0);
    *point = dvec3_sub(*point, solve_upper(&factor, factor.gradient));
}

static bool meet_rays(const Camera *cameras, const Observation *marks, int count, DVec3 *point)
{
    PointSystem system = {0};
    DVec3 first = ray_direction(&cameras[marks[0].camera], marks[0].pixel);
    bool cross = false;
    *point = cameras[marks[0].camera].centre;
    for (int i = 0; i < count; i++) {
        DVec3 direction = ray_direction(&cameras[marks[i].camera], marks[i].pixel);
        Linearization linear = distance_from_ray(cameras[marks[i].camera].centre, direction, *point);
        point_system_add(&system, &linear);
        cross |= dvec3_length(dvec3_cross(first, direction)) > LEAST_PARALLAX;
    }
    take_step(&system, point);
    return cross;
}

bool triangulate(const Camera *cameras, const Observation *marks, int count, DVec3 *point)
{
    if (count < 2 || !meet_rays(cameras, marks, count, point))
        return false;
    for (int step = 0; step < POINT_STEPS; step++) {
        PointSystem system = {0};
        for (int i = 0; i < count; i++) {
            Linearization linear;
            linearize_unweighted(&cameras[marks[i].camera], *point, marks[i].pixel, WIDE_COLUMNS, &linear);
            if (!(linear.depth > 0))
                return false;
            point_system_add(&system, &linear);
        }
        take_step(&system, point);
    }
    return dvec3_is_finite(*point);
}
