/* The typed views of a glTF file's binary chunk. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/writer.h"

#include <jansson.h>

typedef struct {
    const json_t *root;
    Cursor binary;
} Gltf;

/* The entry of a top-level list, such as "nodes", that `index` names. */
Status gltf_entry(const Gltf *gltf, const char *list, const json_t *index, const json_t **entry);

typedef struct {
    const json_t *json;
    int64_t count;
    int width;
    Dtype dtype;
    double divisor; /* of normalised integers; else 1 */
    Cursor values;  /* no `at` if they are all zero */
    size_t stride;
} Accessor;

/* Checks it against the bytes, and that its entries have from `least_width` to `most_width` numbers. */
Status accessor_open(const Gltf *gltf, const json_t *index, int least_width, int most_width, Accessor *accessor);

/* Replaces what `out` holds with its numbers, as doubles. */
Status accessor_decode(const Gltf *gltf, const Accessor *accessor, Writer *out);
