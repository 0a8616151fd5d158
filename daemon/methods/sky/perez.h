/* Perez's two models of diffuse light. That of 1990 says how much of it an open plane gets ("Modeling daylight
 * availability and irradiance components from direct and global irradiance"), and that of 1993 which parts of the sky
 * it comes from ("All-weather model for sky luminance distribution"). */
#pragma once

/* The state of the sky, from which both follow. */
typedef struct {
    double sun_height, zenith; /* the sine of the sun's elevation, and its angle from the zenith */
    double brightness;
    int clearness; /* from 0, overcast, to 7 */
} PerezSky;

/* The sun must be up, and there must be diffuse light. Irradiances are in W/m², and 1 January is day 0. */
PerezSky perez_sky(double direct_normal, double diffuse_horizontal, double sun_height, int day_of_year);

/* As multiples of the diffuse light on an open plain. */
typedef struct {
    double isotropic;   /* on an open horizontal surface */
    double circumsolar; /* on a surface that faces the sun */
    double horizon;     /* on an open wall; negative under a dull sky */
} DiffuseParts;

DiffuseParts perez_parts(PerezSky sky);

/* The paper's five parameters. A point of the sky is as bright as its gradation times its indicatrix. */
typedef struct {
    float a, b, c, d, e;
} SkyShape;

SkyShape perez_shape(PerezSky sky);
float perez_gradation(const SkyShape *shape, float sine_of_elevation);
float perez_indicatrix(const SkyShape *shape, float cosine_to_sun);
