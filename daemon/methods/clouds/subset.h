/* The part of an object that its sites' flags choose (kernels/clouds/subset.h), with every field. */
#pragma once

#include "daemon/engine/job.h"
#include "kernels/clouds/subset.h"

/* Fills job->plan. `choosing_bytes` is the most that is held while the flags are set, besides them. */
void subset_plan(Job *job, const Object *object, size_t choosing_bytes, double choosing_ms);

typedef struct {
    uint8_t *sites, *faces; /* on the device; `faces` is NULL if there was no test of them */
    bool invert;
    bool crops; /* a grid shrinks to the cells that are chosen */
} Flags;

/* A face or a segment passes if all its vertices do. A grid's other cells become NaN. */
Status subset_take(Job *job, const Object *object, const Flags *flags, Object *result);

/* Gives `result` a member of that name, with these of its rows. It works on the host. */
Status subset_gather(const Member *member, const uint32_t *rows, int64_t count, Object *result);

/* From an object's coordinates to true lengths in the unit of x and y. Methods that only choose sites measure through
 * this, rather than take a converted copy, so that the coordinates come back bit for bit. */
Status object_lengths(const Object *object, Affine *to_lengths);
