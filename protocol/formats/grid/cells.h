/* A grid's `values` on their way from a file's layout and coding to an object's, and back. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"
#include "protocol/formats/values.h"

/* Reading: cells_read.c */

/* Refuses what a header claims, if no memory could hold it. Do this before asking whether the file is that long. */
Status cells_check_size(const Array *layout);

/* That check, and then values_load. */
Status cells_load(Buffer *source, Cursor *cursor, Array layout, Object *object);

typedef struct {
    double scale, offset;
} Scaling;

typedef struct {
    bool has_nodata;
    double nodata;           /* as stored */
    const uint8_t *valid;    /* one per cell, or NULL */
    const Scaling *scalings; /* one per channel, or NULL */
    int64_t channels;
} Coding;

/* Scales `values`, and makes missing cells NaN. Integers stay as they are if neither applies. */
Status cells_decode(Object *object, const Coding *given);

/* Writing: cells_write.c */

/* A grid in the writing's arena whose `values` hold all the fields of `object` as channels, in a type that holds each:
 * [cells…] if there is one, else [cells…, channels]. */
Status cells_gather(Writing *writing, const Object *object, Object **gathered, int64_t *channels);

/* For formats of plain images: refuses a volume, and axes that are more than flipped or swapped. */
Status cells_require_image(const Object *object, const char *format);

/* Makes `values` f32 for a format that has nothing wider, with a warning if that changes any. */
Status cells_to_float(Writing *writing, Object *object, const char *format);
