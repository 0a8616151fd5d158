#include "daemon/methods/sky/perez.h"

#include "kernels/math/scalar.h"

/* The composite of all sites. Each brightening is a constant, plus multiples of the brightness and the zenith angle. */
static const struct {
    double clearness_below, circumsolar[3], horizon[3];
} skies[] = {
    {1.065, {-0.008, 0.588, -0.062}, {-0.060, 0.072, -0.022}}, {1.23, {0.130, 0.683, -0.151}, {-0.019, 0.066, -0.029}},
    {1.5, {0.330, 0.487, -0.221}, {0.055, -0.064, -0.026}},    {1.95, {0.568, 0.187, -0.295}, {0.109, -0.152, -0.014}},
    {2.8, {0.873, -0.392, -0.362}, {0.226, -0.462, 0.001}},    {4.5, {1.132, -1.237, -0.412}, {0.288, -0.823, 0.056}},
    {6.2, {1.060, -1.600, -0.359}, {0.264, -1.127, 0.131}},    {NAN, {0.678, -0.327, -0.250}, {0.156, -1.377, 0.251}},
};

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

DiffuseParts perez_parts(double direct_normal, double diffuse_horizontal, double sun_height, int day_of_year)
{
    if (sun_height <= 0 || diffuse_horizontal <= 0)
        return (DiffuseParts){.isotropic = diffuse_horizontal};
    double zenith = acos(fmin(sun_height, 1)), cubed = 1.041 * zenith * zenith * zenith;
    double clearness = (1 + direct_normal / diffuse_horizontal + cubed) / (1 + cubed);
    double brightness = diffuse_horizontal * air_mass(sun_height, zenith) / extraterrestrial(day_of_year);
    int sky = 0;
    while (clearness >= skies[sky].clearness_below)
        sky++;
    const double *f1 = skies[sky].circumsolar, *f2 = skies[sky].horizon;
    double circumsolar = fmax(0, f1[0] + f1[1] * brightness + f1[2] * zenith);
    return (DiffuseParts){
        .isotropic = diffuse_horizontal * (1 - circumsolar),
        .circumsolar = diffuse_horizontal * circumsolar / fmax(sun_height, cos(85 * RADIANS_PER_DEGREE)),
        .horizon = diffuse_horizontal * (f2[0] + f2[1] * brightness + f2[2] * zenith),
    };
}
