/* Every lens model, with its derivatives. Each is a special case of one of a few families, with the terms that it lacks
 * held at zero. */
#pragma once

#include "kernels/math/vec3.h"

/* The commonest models use only the first three, or the first eight, so those come first. */
enum {
    TERM_FOCAL,
    TERM_K1, /* also FOV's angle, the division model's k, EUCM's alpha and NVM's r */
    TERM_K2, /* also EUCM's beta */
    TERM_CX,
    TERM_CY,
    TERM_FOCAL_Y,
    TERM_P1,
    TERM_P2,
    TERM_K3,
    TERM_K4,
    TERM_K5,
    TERM_K6,
    TERM_PRISM_X, /* the thin prism, times r² */
    TERM_PRISM_Y,
    TERM_PRISM_X2, /* times r⁴ */
    TERM_PRISM_Y2,
    LENS_TERMS,
    RADIAL_TERMS = TERM_CX,
    OPENCV_TERMS = TERM_K3,
};

typedef enum {
    FAMILY_RATIONAL,
    FAMILY_FISHEYE,
    FAMILY_RAD_TAN, /* a fisheye whose tangential and prism terms act after its radial ones */
    FAMILY_FOV,
    FAMILY_DIVISION,
    FAMILY_EUCM,
    FAMILY_NVM,
    FAMILY_SPHERE, /* equirectangular: TERM_CX and TERM_CY are the image's width and height */
} LensFamily;

typedef struct {
    double terms[LENS_TERMS];
    LensFamily family;
    bool two_focals;
} Lens;

typedef struct {
    double xy[2];
} Pixel;

/* A ray is (x / z, y / z) in the camera's frame. A sphere has none, and fills `by_local` instead of `by_ray`. */
typedef struct {
    double error[2]; /* projected minus observed */
    double by_ray[2][2];
    DVec3 by_local[2];
    double by_term[2][LENS_TERMS];
} LensError;

/* For a rational lens with one focal length, k1 and k2. Fills the first RADIAL_TERMS of `by_term`. */
PORTABLE void radial_lens_error(const Lens *lens, const double *ray, Pixel seen, LensError *out)
{
    double focal = lens->terms[TERM_FOCAL], k1 = lens->terms[TERM_K1], k2 = lens->terms[TERM_K2];
    double square = ray[0] * ray[0] + ray[1] * ray[1];
    double radial = 1 + square * (k1 + square * k2), slope = 2 * focal * (k1 + 2 * square * k2);
    UNROLL
    for (int i = 0; i < 2; i++) {
        out->error[i] = focal * radial * ray[i] + (lens->terms[TERM_CX + i] - seen.xy[i]);
        out->by_ray[i][i] = slope * ray[i] * ray[i] + focal * radial;
        out->by_ray[i][1 - i] = slope * ray[0] * ray[1];
        out->by_term[i][TERM_FOCAL] = radial * ray[i];
        out->by_term[i][TERM_K1] = focal * square * ray[i];
        out->by_term[i][TERM_K2] = focal * square * square * ray[i];
    }
}

PORTABLE void nvm_lens_error(const Lens *lens, const double *ray, Pixel seen, LensError *out)
{
    double focal = lens->terms[TERM_FOCAL], r = lens->terms[TERM_K1] / (focal * focal);
    double m[2] = {seen.xy[0] - lens->terms[TERM_CX], seen.xy[1] - lens->terms[TERM_CY]};
    double square = m[0] * m[0] + m[1] * m[1];
    UNROLL
    for (int i = 0; i < 2; i++) {
        out->error[i] = focal * ray[i] - m[i] * (1 + r * square);
        out->by_ray[i][i] = focal;
        out->by_ray[i][1 - i] = 0;
        out->by_term[i][TERM_FOCAL] = ray[i] + 2 * m[i] * r * square / focal;
        out->by_term[i][TERM_K1] = -m[i] * square / (focal * focal);
        out->by_term[i][TERM_CX + i] = 1 + r * (square + 2 * m[i] * m[i]);
        out->by_term[i][TERM_CY - i] = 2 * r * m[0] * m[1];
    }
}

/* Longitude and latitude. An error across the image's seam is taken the short way round. */
PORTABLE void sphere_lens_error(const Lens *lens, DVec3 local, Pixel seen, LensError *out)
{
    double width = lens->terms[TERM_CX], height = lens->terms[TERM_CY];
    double level_square = fmax(local.x * local.x + local.z * local.z, 1e-24 * local.y * local.y);
    double level = sqrt(level_square), across = width / (2 * PI) / level_square;
    double down = height / PI / (level * (level_square + local.y * local.y));
    out->error[0] = remainder(width * (atan2(local.x, local.z) / (2 * PI) + 0.5) - seen.xy[0], width);
    out->error[1] = height * (atan2(local.y, level) / PI + 0.5) - seen.xy[1];
    out->by_local[0] = dvec3(across * local.z, 0, -across * local.x);
    out->by_local[1] = dvec3(-down * local.x * local.y, down * level_square, -down * local.z * local.y);
}

/* What a wide-angle lens multiplies a ray by, before any polynomial. */
typedef struct {
    double factor, by_square, by_k1, by_k2;
} RayScale;

/* atan(x) / x, given x². */
PORTABLE RayScale arc_ratio(double square)
{
    RayScale ratio = {1 + square * (-1. / 3 + square * (1. / 5 - square / 7)),
                      -1. / 3 + square * (2. / 5 - square * 3 / 7), 0};
    if (square > 1e-4) {
        ratio.factor = atan(sqrt(square)) / sqrt(square);
        ratio.by_square = (1 / (1 + square) - ratio.factor) / (2 * square);
    }
    return ratio;
}

/* Devernay and Faugeras 2001: atan(2 r tan(angle / 2)) / (r angle). */
PORTABLE RayScale fov_scale(double angle, double square)
{
    double reach = 2 * tan(angle / 2), reach_slope = 1 + reach * reach / 4;
    bool tiny = fabs(angle) < 1e-4;
    double gain = tiny ? 1 + angle * angle / 12 : reach / angle;
    double gain_slope = tiny ? angle / 6 : (reach_slope - gain) / angle;
    RayScale arc = arc_ratio(reach * reach * square);
    RayScale scale = {gain * arc.factor, gain * reach * reach * arc.by_square,
                      gain_slope * arc.factor + 2 * gain * arc.by_square * reach * reach_slope * square};
    return scale;
}

/* Fitzgibbon 2001, solved for the distorted radius. NaN beyond the lens's rim. */
PORTABLE RayScale division_scale(double k, double square)
{
    double root = sqrt(1 - 4 * k * square), factor = 2 / (1 + root), slope = factor * factor / root;
    RayScale scale = {factor, slope * k, slope * square, 0};
    return scale;
}

/* The enhanced unified model (Khomutenko et al. 2016). NaN beyond the lens's rim. */
PORTABLE RayScale eucm_scale(double alpha, double beta, double square)
{
    double root = sqrt(1 + beta * square), below = alpha * root + 1 - alpha, factor = below > 0 ? 1 / below : NAN;
    double by_root = -factor * factor * alpha / (2 * root);
    RayScale scale = {factor, by_root * beta, factor * factor * (1 - root), by_root * square};
    return scale;
}

PORTABLE RayScale ray_scale(const Lens *lens, double square)
{
    RayScale plain = {1, 0, 0, 0};
    if (lens->family == FAMILY_FISHEYE || lens->family == FAMILY_RAD_TAN)
        return arc_ratio(square);
    if (lens->family == FAMILY_FOV)
        return fov_scale(lens->terms[TERM_K1], square);
    if (lens->family == FAMILY_DIVISION)
        return division_scale(lens->terms[TERM_K1], square);
    return lens->family == FAMILY_EUCM ? eucm_scale(lens->terms[TERM_K1], lens->terms[TERM_K2], square) : plain;
}

/* How far in front of the lens a point is: 0 or less where it forms no image. */
PORTABLE double lens_depth(const Lens *lens, DVec3 local)
{
    if (lens->family == FAMILY_SPHERE)
        return dvec3_length(local);
    if (lens->family != FAMILY_DIVISION && lens->family != FAMILY_EUCM)
        return local.z;
    return ray_scale(lens, (local.x * local.x + local.y * local.y) / (local.z * local.z)).factor > 0 ? local.z : 0;
}

/* The tangential and prism terms at `at`, with their derivatives. */
PORTABLE void decentre(const double *t, const double *at, LensError *out)
{
    double q = at[0] * at[0] + at[1] * at[1];
    UNROLL
    for (int i = 0; i < 2; i++) {
        double own = at[i], other = at[1 - i], across = t[TERM_P1 + i], along = t[TERM_P2 - i];
        double prism = t[TERM_PRISM_X + i] + q * t[TERM_PRISM_X2 + i], by_q = along + prism + q * t[TERM_PRISM_X2 + i];
        out->error[i] = 2 * across * own * other + along * (q + 2 * own * own) + prism * q;
        out->by_ray[i][i] = 2 * own * by_q + 2 * across * other + 4 * along * own;
        out->by_ray[i][1 - i] = 2 * other * by_q + 2 * across * own;
        out->by_term[i][TERM_P1 + i] = 2 * own * other;
        out->by_term[i][TERM_P2 - i] = q + 2 * own * own;
        out->by_term[i][TERM_PRISM_X + i] = q;
        out->by_term[i][TERM_PRISM_X2 + i] = q * q;
    }
}

/* Radial, tangential and prism distortion of `w`. Leaves the distorted ray in `error`. */
PORTABLE void distort(const Lens *lens, const double *w, LensError *out)
{
    const double *t = lens->terms;
    bool rational = lens->family == FAMILY_RATIONAL, chained = lens->family == FAMILY_RAD_TAN;
    double q = w[0] * w[0] + w[1] * w[1], q2 = q * q, q3 = q2 * q;

    /* k4 to k6 divide in a rational lens, and continue the polynomial in a fisheye. */
    double high = q * t[TERM_K4] + q2 * t[TERM_K5] + q3 * t[TERM_K6];
    double high_slope = t[TERM_K4] + 2 * q * t[TERM_K5] + 3 * q2 * t[TERM_K6], below = rational ? 1 / (1 + high) : 1;
    double radial = (1 + q * t[TERM_K1] + q2 * t[TERM_K2] + q3 * t[TERM_K3] + (rational ? 0 : q3 * high)) * below;
    double by_high = rational ? -radial : q3;
    double slope =
        (t[TERM_K1] + 2 * q * t[TERM_K2] + 3 * q2 * (t[TERM_K3] + (rational ? 0 : high)) + by_high * high_slope) *
        below;
    double gain = chained ? radial : 1, at[2] = {gain * w[0], gain * w[1]};
    decentre(t, at, out);
    UNROLL
    for (int i = 0; i < 2; i++) {
        double by_radial = w[i] + (chained ? out->by_ray[i][0] * w[0] + out->by_ray[i][1] * w[1] : 0);
        out->error[i] += w[i] * radial;
        UNROLL
        for (int j = 0; j < 2; j++)
            out->by_ray[i][j] = gain * out->by_ray[i][j] + (i == j ? radial : 0) + 2 * by_radial * slope * w[j];
        double *by = out->by_term[i], top = by_radial * below;
        by[TERM_K1] = top * q;
        by[TERM_K2] = top * q2;
        by[TERM_K3] = top * q3;
        by[TERM_K4] = top * by_high * q;
        by[TERM_K5] = top * by_high * q2;
        by[TERM_K6] = top * by_high * q3;
    }
}

/* Scales the ray, distorts it, and applies the focal lengths and the principal point. */
PORTABLE void scaled_lens_error(const Lens *lens, const double *ray, Pixel seen, LensError *out)
{
    RayScale scale = ray_scale(lens, ray[0] * ray[0] + ray[1] * ray[1]);
    double scaled[2] = {scale.factor * ray[0], scale.factor * ray[1]};
    if (lens->family <= FAMILY_RAD_TAN) {
        distort(lens, scaled, out);
    } else {
        UNROLL
        for (int i = 0; i < 2; i++) {
            out->error[i] = scaled[i];
            out->by_ray[i][i] = 1;
            out->by_term[i][TERM_K1] = ray[i] * scale.by_k1;
            out->by_term[i][TERM_K2] = ray[i] * scale.by_k2;
        }
    }
    UNROLL
    for (int i = 0; i < 2; i++) {
        bool second = i == 1 && lens->two_focals;
        double focal = second ? lens->terms[TERM_FOCAL_Y] : lens->terms[TERM_FOCAL], *by = out->by_term[i];
        double outward = out->by_ray[i][0] * ray[0] + out->by_ray[i][1] * ray[1];
        UNROLL
        for (int j = 0; j < 2; j++)
            out->by_ray[i][j] = focal * (out->by_ray[i][j] * scale.factor + 2 * outward * scale.by_square * ray[j]);
        UNROLL
        for (int term = 0; term < LENS_TERMS; term++)
            by[term] *= focal;
        by[TERM_FOCAL] = second ? 0 : out->error[i];
        by[TERM_FOCAL_Y] = second ? out->error[i] : 0;
        by[TERM_CX + i] = 1;
        out->error[i] = focal * out->error[i] + (lens->terms[TERM_CX + i] - seen.xy[i]);
    }
}

/* Any lens, for a point in the camera's frame whose ray is `ray`. */
PORTABLE void lens_error(const Lens *lens, DVec3 local, const double *ray, Pixel seen, LensError *out)
{
    LensError zero = {{0}};
    *out = zero;
    if (lens->family == FAMILY_SPHERE)
        sphere_lens_error(lens, local, seen, out);
    else if (lens->family == FAMILY_NVM)
        nvm_lens_error(lens, ray, seen, out);
    else
        scaled_lens_error(lens, ray, seen, out);
}

/* The direction in the camera's frame that a pixel sees. Newton's method undoes the lens, from the image's middle. */
PORTABLE DVec3 lens_direction(const Lens *lens, Pixel seen)
{
    if (lens->family == FAMILY_SPHERE) {
        double around = (seen.xy[0] / lens->terms[TERM_CX] - 0.5) * 2 * PI;
        double down = (seen.xy[1] / lens->terms[TERM_CY] - 0.5) * PI;
        return dvec3(cos(down) * sin(around), sin(down), cos(down) * cos(around));
    }
    double ray[2] = {0, 0}, step[2] = {0, 0}, miss = INFINITY;
    for (int round = 0; round < 20 && miss > 1e-6; round++) {
        double tried[2] = {ray[0] - step[0], ray[1] - step[1]};
        LensError image;
        lens_error(lens, dvec3(tried[0], tried[1], 1), tried, seen, &image);
        double(*slope)[2] = image.by_ray, determinant = slope[0][0] * slope[1][1] - slope[0][1] * slope[1][0];
        double now = fabs(image.error[0]) + fabs(image.error[1]);
        bool is_better = now < miss && determinant != 0;
        miss = is_better ? now : miss;
        UNROLL
        for (int i = 0; i < 2; i++) {
            ray[i] = is_better ? tried[i] : ray[i];
            step[i] = is_better
                          ? (slope[1 - i][1 - i] * image.error[i] - slope[i][1 - i] * image.error[1 - i]) / determinant
                          : step[i] / 2;
        }
    }
    return dvec3_unit(dvec3(ray[0], ray[1], 1));
}
