/* A request's control points and GPS fixes, from arrays or files, in one coordinate system. */
#pragma once

#include "daemon/methods/bundle/cameras.h"

enum { CONTROL, PRIORS, SURVEY_GROUPS };

typedef struct {
    DVec3 position, sigma;
    bool lacks_height, is_check;
    int32_t camera;                 /* of a fix; -1 if the bundle lacks its image, or has not placed it */
    int32_t first_mark, mark_count; /* of a control point */
} Surveyed;

typedef struct {
    const char *field; /* of the request; NULL if it was not given */
    Surveyed *entries;
    int count;
    const json_t *labels; /* a name or a number for each entry, if it came with names */
    const char *crs;
    bool has_heights; /* for some entries at least */
} SurveyGroup;

typedef struct {
    SurveyGroup groups[SURVEY_GROUPS];
    uint32_t *mark_cameras; /* point after point */
    StoredPixel *mark_pixels;
    DVec3 lever_arm;
    int looking;     /* -1 if it is not given */
    const char *crs; /* of all positions, and so of the result; NULL if no input has one */
    json_t *reprojected;
} Survey;

Status survey_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Survey *survey);

static inline Prior surveyed_prior(const Surveyed *entry, double knee)
{
    DVec3 variance = times_each(entry->sigma, entry->sigma);
    return (Prior){entry->position, dvec3(1 / variance.x, 1 / variance.y, 1 / variance.z), knee, -1};
}

/* Where a control point's marks alone put it. */
typedef struct {
    bool is_placed; /* their rays cross. Otherwise `at` is on the first ray, as near as it gets to the surveyed position
                     */
    DVec3 at;       /* NaN if that is behind a camera, or there are no marks */
    TrackFit fit;
} Marked;

Marked survey_place(const Survey *survey, const Camera *cameras, const Surveyed *point);

/* A position does not fit if its squared miss, in sigmas, is over this many times its group's variance factor. By
 * chance, that befalls one in 60,000. The factor is the median square over that of a χ² of 3 degrees, and at least 1.
 */
#define MOST_SQUARE 25.0
#define MEDIAN_SQUARE 2.366

/* Sorts the values. Of two middle ones, the median is the lower. */
double quantile(double *values, int count, double share);
