/* Heights of fixes that are off by another amount in each flight. A similarity takes most of that up as a tilt, so the
 * fixes may seem to fit. Each match here goes from where the similarity puts an antenna to its fix, and has the weight
 * of the fix's height. They are in the order of the list, in which a flight's fixes follow each other. */
#pragma once

#include "daemon/methods/bundle/survey.h"
#include "kernels/bundle/gauge.h"

typedef struct {
    int count;                 /* of levels that the heights' misses jump between; 1 if they do not */
    int commonest, most_fixes; /* the level with most fixes, and how many */
    double nearest;            /* the next level's height over that one */
    double range;              /* from the lowest level to the highest */
    double sigma;              /* the usual one of a height */
    int largest_jump;          /* the match after it */
} HeightLevels;

/* Jumps under `least` do not count. `level_of` gets a number for each match, which is negative for a blunder. */
HeightLevels find_height_levels(const Match *matches, int count, DVec3 up, double least, double *level_of);

/* Refuses levels that span over `most_range` and 5 sigma, and warns of others. `fix` is at their largest jump. */
Status report_height_levels(const HeightLevels *levels, int fix, double most_range, json_t *warnings);

/* Heights that drift, or jump by little, tilt the bundle and still fit. This warns if one turn would level both the
 * flight and the cameras, whose mean direction is `view`. `turn_sigma` is the tilt that the fixes' noise gives. */
void warn_of_lean(const Match *matches, int count, DVec3 up, DVec3 view, double turn_sigma, json_t *warnings);
