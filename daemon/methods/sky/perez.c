#include "daemon/methods/sky/perez.h"

#include "common/status.h"
#include "kernels/math/scalar.h"

/* 1990: the composite of all sites. Each brightening is a constant, plus multiples of the brightness and the zenith
 * angle. */
static const struct {
    double clearness_below, circumsolar[3], horizon[3];
} skies[] = {
    {1.065, {-0.008, 0.588, -0.062}, {-0.060, 0.072, -0.022}}, {1.23, {0.130, 0.683, -0.151}, {-0.019, 0.066, -0.029}},
    {1.5, {0.330, 0.487, -0.221}, {0.055, -0.064, -0.026}},    {1.95, {0.568, 0.187, -0.295}, {0.109, -0.152, -0.014}},
    {2.8, {0.873, -0.392, -0.362}, {0.226, -0.462, 0.001}},    {4.5, {1.132, -1.237, -0.412}, {0.288, -0.823, 0.056}},
    {6.2, {1.060, -1.600, -0.359}, {0.264, -1.127, 0.131}},    {NAN, {0.678, -0.327, -0.250}, {0.156, -1.377, 0.251}},
};

/* 1993, table 1: for each clearness and parameter, the factors of 1, of the zenith angle, of the brightness, and of
 * their product. The overcast sky's `c` and `d` have formulas of their own. */
/* clang-format off */
static const double shapes[8][5][4] = {
    {{1.3525, -0.2576, -0.2690, -1.4366}, {-0.7670, 0.0007, 1.2734, -0.1233}, {2.8000, 0.6004, 1.2375, 1.0000},
     {1.8734, 0.6297, 0.9738, 0.2809}, {0.0356, -0.1246, -0.5718, 0.9938}},
    {{-1.2219, -0.7730, 1.4148, 1.1016}, {-0.2054, 0.0367, -3.9128, 0.9156}, {6.9750, 0.1774, 6.4477, -0.1239},
     {-1.5798, -0.5081, -1.7812, 0.1080}, {0.2624, 0.0672, -0.2190, -0.4285}},
    {{-1.1000, -0.2515, 0.8952, 0.0156}, {0.2782, -0.1812, -4.5000, 1.1766}, {24.7219, -13.0812, -37.7000, 34.8438},
     {-5.0000, 1.5218, 3.9229, -2.6204}, {-0.0156, 0.1597, 0.4199, -0.5562}},
    {{-0.5484, -0.6654, -0.2672, 0.7117}, {0.7234, -0.6219, -5.6812, 2.6297}, {33.3389, -18.3000, -62.2500, 52.0781},
     {-3.5000, 0.0016, 1.1477, 0.1062}, {0.4659, -0.3296, -0.0876, -0.0329}},
    {{-0.6000, -0.3566, -2.5000, 2.3250}, {0.2937, 0.0496, -5.6812, 1.8415}, {21.0000, -4.7656, -21.5906, 7.2492},
     {-3.5000, -0.1554, 1.4062, 0.3988}, {0.0032, 0.0766, -0.0656, -0.1294}},
    {{-1.0156, -0.3670, 1.0078, 1.4051}, {0.2875, -0.5328, -3.8500, 3.3750}, {14.0000, -0.9999, -7.1406, 7.5469},
     {-3.4000, -0.1078, -1.0750, 1.5702}, {-0.0672, 0.4016, 0.3017, -0.4844}},
    {{-1.0000, 0.0211, 0.5025, -0.5119}, {-0.3000, 0.1922, 0.7023, -1.6317}, {19.0000, -5.0000, 1.2438, -1.9094},
     {-4.0000, 0.0250, 0.3844, 0.2656}, {1.0468, -0.3788, -2.4517, 1.4656}},
    {{-1.0500, 0.0289, 0.4260, 0.3590}, {-0.3250, 0.1156, 0.7781, 0.0025}, {31.0625, -14.5000, -46.1148, 55.3750},
     {-7.2312, 0.4050, 13.3500, 0.6234}, {1.5000, -0.6426, 1.8564, 0.5636}},
};
/* clang-format on */

/* Spencer 1971, in W/m². */
static double extraterrestrial(int day_of_year)
{
    double angle = 2 * PI * day_of_year / 365, c = cos(angle), s = sin(angle);
    return 1366.1 * (1.00011 + 0.034221 * c + 0.00128 * s + 0.000719 * (c * c - s * s) + 0.000077 * 2 * s * c);
}

/* Kasten and Young 1989. */
static double air_mass(double sun_height, double zenith)
{
    return 1 / (sun_height + 0.50572 * pow(96.07995 - zenith / RADIANS_PER_DEGREE, -1.6364));
}

PerezSky perez_sky(double direct_normal, double diffuse_horizontal, double sun_height, int day_of_year)
{
    double zenith = acos(fmin(sun_height, 1)), cubed = 1.041 * zenith * zenith * zenith;
    double clearness = (1 + direct_normal / diffuse_horizontal + cubed) / (1 + cubed);
    PerezSky sky = {sun_height, zenith,
                    diffuse_horizontal * air_mass(sun_height, zenith) / extraterrestrial(day_of_year)};
    while (clearness >= skies[sky.clearness].clearness_below)
        sky.clearness++;
    return sky;
}

DiffuseParts perez_parts(PerezSky sky)
{
    const double *f1 = skies[sky.clearness].circumsolar, *f2 = skies[sky.clearness].horizon;
    double circumsolar = fmax(0, f1[0] + f1[1] * sky.brightness + f1[2] * sky.zenith);
    return (DiffuseParts){
        .isotropic = 1 - circumsolar,
        .circumsolar = circumsolar / fmax(sky.sun_height, cos(85 * RADIANS_PER_DEGREE)),
        .horizon = f2[0] + f2[1] * sky.brightness + f2[2] * sky.zenith,
    };
}

/* The brightness is kept within the range that the model was fitted to, as in Radiance. */
SkyShape perez_shape(PerezSky sky)
{
    const double(*x)[4] = shapes[sky.clearness];
    double least = sky.clearness >= 1 && sky.clearness <= 4 ? 0.2 : 0.01;
    double brightness = fmin(fmax(sky.brightness, least), 0.6), found[5];
    for (int i = 0; i < COUNT_OF(found); i++)
        found[i] = x[i][0] + x[i][1] * sky.zenith + brightness * (x[i][2] + x[i][3] * sky.zenith);
    if (sky.clearness == 0) {
        found[2] = exp(pow(brightness * (x[2][0] + x[2][1] * sky.zenith), x[2][2])) - x[2][3];
        found[3] = -exp(brightness * (x[3][0] + x[3][1] * sky.zenith)) + x[3][2] + brightness * x[3][3];
    }
    return (SkyShape){(float)found[0], (float)found[1], (float)found[2], (float)found[3], (float)found[4]};
}

float perez_gradation(const SkyShape *shape, float sine_of_elevation)
{
    return 1 + shape->a * expf(shape->b / sine_of_elevation);
}

float perez_indicatrix(const SkyShape *shape, float cosine_to_sun)
{
    return 1 + shape->c * expf(shape->d * acosf(clamp_f(cosine_to_sun, -1, 1))) +
           shape->e * cosine_to_sun * cosine_to_sun;
}
