/* Sky and sun. */
#pragma once

#include "protocol/method.h"

#define SKY_METHODS(X) X(sky_view) X(sunlight) X(summarize)

enum { ORIENTATION_HORIZONTAL, ORIENTATION_SURFACE, ORIENTATION_AUTO };
enum { WEIGHTING_COSINE, WEIGHTING_SOLID_ANGLE, WEIGHTING_OVERCAST };
enum { EVERY_MONTH, EVERY_DAY, EVERY_HOUR };
enum { PATCHES_TREGENZA, PATCHES_REINHART };

#define DEFAULT_AZIMUTHS 64
#define DEFAULT_SKY_RAYS 577

/* What both methods take: the scene, and who looks at its sky. */
typedef struct {
    const Object *scene, *terrain, *canopy, *canopy_base;
    SitesRequest sites;
    int orientation;
    double lift, max_distance, z_scale, trunk_share, transmissivity;
} SkyScene;

typedef struct {
    Group group;
    Array directions, radiation;
} Patches;

typedef struct {
    SkyScene sky;
    int weighting;
    int64_t azimuths, rays;
    Patches patches;
} SkyViewRequest;

enum { SKY_VIEW, SKY_VIEW_HORIZON, SKY_VIEW_VISIBLE, SKY_VIEW_HIT_DISTANCE, SKY_VIEW_HIT_INDEX };

typedef struct {
    SkyScene sky;
    const Object *weather;
    const char *start, *end, *time;
    int every;
    double step, utc_offset, latitude, longitude, north, albedo, min_elevation;
} SunlightRequest;

enum { SUNLIGHT_HOURS, SUNLIGHT_IRRADIATION, SUNLIGHT_DIRECT, SUNLIGHT_DIFFUSE, SUNLIGHT_REFLECTED, SUNLIGHT_LIT };

typedef struct {
    const Object *object, *scene;
    ObjectOrName zones;
    const json_t *fields;
} SummarizeRequest;
