/* The time of each stage and the size of each allocation of one job. Every function takes NULL and does nothing. */
#pragma once

#include "kernels/backend/backend.h"

enum { PROFILE_MOST_NAMES = 128, PROFILE_MOST_MARKS = 256 };

typedef struct {
    const char *name;
    double amount; /* a stage's total milliseconds, or the largest allocation of this name in bytes */
    int64_t count;
} ProfileLine;

/* Starts as {0}. */
typedef struct Profile {
    ProfileLine stages[PROFILE_MOST_NAMES], allocations[PROFILE_MOST_NAMES];
    int stage_count, allocation_count;
    struct {
        const char *name;
        Event *event;
    } marks[PROFILE_MOST_MARKS];
    int mark_count;
} Profile;

/* A stage of a stream, timed by the device. NULL ends the last without starting another. */
void profile_stage(Profile *profile, const Backend *backend, Stream *stream, const char *name);

/* A stage that the host thread spent from `began_ms` until now, beside the device's. */
void profile_host_stage(Profile *profile, const char *name, double began_ms);

void profile_allocation(Profile *profile, const char *name, size_t bytes);

/* Reads the device's times. All marked work must have ended. */
void profile_settle(Profile *profile, const Backend *backend);
