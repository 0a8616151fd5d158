/* Each map is a path through Oklab (Ottosson 2020). */
#include "daemon/methods/picture/colormap.h"

#include "kernels/math/vec3.h"

enum { KNOTS = 5 };

/* Lightness runs straight from each end to the middle. Chroma and hue, in degrees, are at evenly spaced knots. */
static const struct {
    double lightness[3], chroma[KNOTS], hue[KNOTS];
} paths[] = {
    [COLORMAP_VIRIDIS] = {{0.28, 0.60, 0.92}, {0.13, 0.11, 0.10, 0.16, 0.19}, {315, 266, 197, 149, 102}},
    [COLORMAP_MAGMA] = {{0.10, 0.54, 0.98}, {0.04, 0.15, 0.18, 0.16, 0.08}, {280, 302, 350, 398, 465}},
    [COLORMAP_INFERNO] = {{0.10, 0.54, 0.98}, {0.04, 0.15, 0.18, 0.18, 0.12}, {280, 312, 372, 420, 468}},
    [COLORMAP_PLASMA] = {{0.30, 0.61, 0.92}, {0.18, 0.22, 0.18, 0.16, 0.18}, {267, 310, 362, 416, 470}},
    [COLORMAP_GRAY] = {{0.12, 0.56, 1}},
    [COLORMAP_COOLWARM] = {{0.42, 0.96, 0.42}, {0.15, 0.12, 0, 0.13, 0.16}, {264, 245, 0, 40, 20}},
};

static double along(const double *knots, int count, double share)
{
    int below = min_i((int)(share * (count - 1)), count - 2);
    return knots[below] + (share * (count - 1) - below) * (knots[below + 1] - knots[below]);
}

static DVec3 linear_rgb(double lightness, double chroma, double hue)
{
    double a = chroma * cos(hue * RADIANS_PER_DEGREE), b = chroma * sin(hue * RADIANS_PER_DEGREE);
    DVec3 cones = dvec3(pow(lightness + 0.3963377774 * a + 0.2158037573 * b, 3),
                        pow(lightness - 0.1055613458 * a - 0.0638541728 * b, 3),
                        pow(lightness - 0.0894841775 * a - 1.2914855480 * b, 3));
    return dvec3(dvec3_dot(cones, dvec3(4.0767416621, -3.3077115913, 0.2309699292)),
                 dvec3_dot(cones, dvec3(-1.2684380046, 2.6097574011, -0.3413193965)),
                 dvec3_dot(cones, dvec3(-0.0041960863, -0.7034186147, 1.7076147010)));
}

/* A colour that sRGB lacks gives up chroma, and keeps its lightness. */
static Color nearest_color(double lightness, double chroma, double hue)
{
    DVec3 rgb = linear_rgb(lightness, chroma, hue);
    while (chroma > 1e-3 && (fmin(rgb.x, fmin(rgb.y, rgb.z)) < 0 || fmax(rgb.x, fmax(rgb.y, rgb.z)) > 1)) {
        chroma *= 0.99;
        rgb = linear_rgb(lightness, chroma, hue);
    }
    Color color = {0};
    for (int i = 0; i < 3; i++) {
        double light = clamp_f((float)dvec3_at(rgb, i), 0, 1);
        color.channels[i] =
            (uint8_t)lround(255 * (light < 0.0031308 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055));
    }
    return color;
}

void colormap_compute(Colormap colormap, Color steps[COLORMAP_STEPS])
{
    const double *chromas = paths[colormap].chroma;
    for (int step = 0; step < COLORMAP_STEPS; step++) {
        double share = (double)step / (COLORMAP_STEPS - 1);
        bool beside_grey = chromas[KNOTS / 2] == 0 && fabs(share - 0.5) < 0.25; /* which has no hue to turn to */
        double hue = along(paths[colormap].hue, KNOTS, !beside_grey ? share : share < 0.5 ? 0.25 : 0.75);
        steps[step] = nearest_color(along(paths[colormap].lightness, 3, share), along(chromas, KNOTS, share), hue);
    }
}
