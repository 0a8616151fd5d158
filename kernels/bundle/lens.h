/* Every lens model, with its derivatives. Each is a special case of one of four families, with the terms that it lacks
 * held at zero. */
#pragma once

#include "kernels/math/vec3.h"

/* The commonest models use only the first three, so those come first. */
enum {
    TERM_FOCAL,
    TERM_K1, /* also FOV's angle and NVM's r */
    TERM_K2,
    TERM_CX,
    TERM_CY,
    TERM_FOCAL_Y,
    TERM_P1,
    TERM_P2,
    TERM_K3,
    TERM_K4,
    TERM_K5, /* in a fisheye, the last two are the thin prism */
    TERM_K6,
    LENS_TERMS,
    RADIAL_TERMS = TERM_CX,
};

typedef enum { FAMILY_RATIONAL, FAMILY_FISHEYE, FAMILY_FOV, FAMILY_NVM } LensFamily;

typedef struct {
    double terms[LENS_TERMS];
    LensFamily family;
    bool two_focals;
} Lens;

typedef struct {
    double xy[2];
} Pixel;

/* A ray is (x / z, y / z) in the camera's frame. */
typedef struct {
    double error[2]; /* projected minus observed */
    double by_ray[2][2];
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
        UNROLL
        for (int term = 0; term < LENS_TERMS; term++)
            out->by_term[i][term] = 0;
        out->error[i] = focal * ray[i] - m[i] * (1 + r * square);
        out->by_ray[i][i] = focal;
        out->by_ray[i][1 - i] = 0;
        out->by_term[i][TERM_FOCAL] = ray[i] + 2 * m[i] * r * square / focal;
        out->by_term[i][TERM_K1] = -m[i] * square / (focal * focal);
        out->by_term[i][TERM_CX + i] = 1 + r * (square + 2 * m[i] * m[i]);
        out->by_term[i][TERM_CY - i] = 2 * r * m[0] * m[1];
    }
}

/* What a wide-angle lens multiplies a ray by, before any polynomial. */
typedef struct {
    double factor, by_square, by_angle;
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

/* Radial, tangential and prism distortion of `w`. Leaves the distorted ray in `error`. */
PORTABLE void distort(const Lens *lens, const double *w, LensError *out)
{
    const double *t = lens->terms;
    bool fisheye = lens->family == FAMILY_FISHEYE;
    double q = w[0] * w[0] + w[1] * w[1], q2 = q * q, q3 = q2 * q;
    double k1 = lens->family == FAMILY_FOV ? 0 : t[TERM_K1], k4 = fisheye ? t[TERM_K4] : 0;
    double below = fisheye ? 1 : 1 / (1 + q * t[TERM_K4] + q2 * t[TERM_K5] + q3 * t[TERM_K6]);
    double below_slope = fisheye ? 0 : t[TERM_K4] + 2 * q * t[TERM_K5] + 3 * q2 * t[TERM_K6];
    double radial = (1 + q * k1 + q2 * t[TERM_K2] + q3 * t[TERM_K3] + q2 * q2 * k4) * below;
    double slope = (k1 + 2 * q * t[TERM_K2] + 3 * q2 * t[TERM_K3] + 4 * q3 * k4 - radial * below_slope) * below;
    UNROLL
    for (int i = 0; i < 2; i++) {
        double own = w[i], other = w[1 - i], across = t[TERM_P1 + i], along = t[TERM_P2 - i];
        double prism = fisheye ? t[TERM_K5 + i] : 0, by_q = own * slope + along + prism;
        out->error[i] = own * radial + 2 * across * own * other + along * (q + 2 * own * own) + prism * q;
        out->by_ray[i][i] = radial + 2 * own * by_q + 2 * across * other + 4 * along * own;
        out->by_ray[i][1 - i] = 2 * other * by_q + 2 * across * own;
        double *by = out->by_term[i], top = own * below, bottom = -top * radial;
        by[TERM_K1] = top * q;
        by[TERM_K2] = top * q2;
        by[TERM_K3] = top * q3;
        by[TERM_K4] = fisheye ? top * q2 * q2 : bottom * q;
        by[TERM_K5] = fisheye ? (1 - i) * q : bottom * q2;
        by[TERM_K6] = fisheye ? i * q : bottom * q3;
        by[TERM_P1 + i] = 2 * own * other;
        by[TERM_P2 - i] = q + 2 * own * own;
    }
}

PORTABLE void lens_error(const Lens *lens, const double *ray, Pixel seen, LensError *out)
{
    if (lens->family == FAMILY_NVM) {
        nvm_lens_error(lens, ray, seen, out);
        return;
    }
    double square = ray[0] * ray[0] + ray[1] * ray[1];
    RayScale scale = {1, 0, 0};
    if (lens->family != FAMILY_RATIONAL)
        scale = lens->family == FAMILY_FOV ? fov_scale(lens->terms[TERM_K1], square) : arc_ratio(square);
    double scaled[2] = {scale.factor * ray[0], scale.factor * ray[1]};
    distort(lens, scaled, out);
    UNROLL
    for (int i = 0; i < 2; i++) {
        bool second = i == 1 && lens->two_focals;
        double focal = second ? lens->terms[TERM_FOCAL_Y] : lens->terms[TERM_FOCAL], *by = out->by_term[i];
        double outward = out->by_ray[i][0] * ray[0] + out->by_ray[i][1] * ray[1];
        if (lens->family == FAMILY_FOV)
            by[TERM_K1] = outward * scale.by_angle;
        UNROLL
        for (int j = 0; j < 2; j++)
            out->by_ray[i][j] = focal * (out->by_ray[i][j] * scale.factor + 2 * outward * scale.by_square * ray[j]);
        by[TERM_K1] *= focal;
        by[TERM_K2] *= focal;
        UNROLL
        for (int term = TERM_P1; term < LENS_TERMS; term++)
            by[term] *= focal;
        by[TERM_FOCAL] = second ? 0 : out->error[i];
        by[TERM_FOCAL_Y] = second ? out->error[i] : 0;
        by[TERM_CX] = 1 - i;
        by[TERM_CY] = i;
        out->error[i] = focal * out->error[i] + (lens->terms[TERM_CX + i] - seen.xy[i]);
    }
}
