/* NRRD files with their data attached, up to NRRD0005. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"

typedef struct {
    Dtype dtype;
    bool is_unsigned_64;
    const char *const *names; /* the first is written */
} NrrdType;

enum { NRRD_TYPE_COUNT = 10 };
extern const NrrdType nrrd_types[NRRD_TYPE_COUNT];

typedef struct {
    Cursor name; /* of the encoding */
    bool big_endian;
    int64_t line_skip, byte_skip;
} NrrdEncoding;

/* Sets `values` from what follows the header. */
Status nrrd_read_data(Reading *reading, Cursor data, const NrrdEncoding *encoding, Array layout, Object *object);

Status nrrd_read(Reading *reading, Object *object);
