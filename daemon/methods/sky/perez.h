/* Splits diffuse light into three parts (Perez et al. 1990, "Modeling daylight availability and irradiance components
 * from direct and global irradiance"). */
#pragma once

/* In the unit of the irradiance given. */
typedef struct {
    double isotropic;   /* on an open horizontal surface */
    double circumsolar; /* on a surface that faces the sun */
    double horizon;     /* on an open wall; negative under a dull sky */
} DiffuseParts;

/* `sun_height` is the sine of its elevation; with the sun down, all is isotropic. 1 January is day 0. */
DiffuseParts perez_parts(double direct_normal, double diffuse_horizontal, double sun_height, int day_of_year);
