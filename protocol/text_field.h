/* A field of strings. It is an i32 array of indices into a list of distinct strings, with -1 for null. The array's
 * buffer holds that list, so code that shares or slices an array keeps its text without knowing. On the wire it is a
 * JSON list with one string for each entry. */
#pragma once

#include "common/array.h"

#include <jansson.h>

/* The distinct strings, or NULL if the array holds numbers. */
json_t *text_field_strings(const Array *array);

/* About what its text takes in a message or on disk; 0 if the array holds numbers. It must be filled. */
size_t text_field_bytes(const Array *array);

/* One entry: a JSON string, or null. */
json_t *text_field_get(const Array *array, int64_t index);

/* Makes an array of `count` indices into `strings`, not filled. The list may grow until the array is shared. */
Status text_field_allocate(json_t *strings, int64_t count, Array *array);

/* Collects distinct strings. */
typedef struct {
    json_t *strings, *indices;
} Dictionary;
Status dictionary_new(Arena *arena, Dictionary *dictionary);
Status dictionary_index(const Dictionary *dictionary, const char *text, size_t length, int32_t *index);

/* Whether this is a list whose first entry, nulls apart, is a string. */
bool json_is_text_list(const json_t *value);

Status text_field_from_json(const json_t *list, Array *array);
json_t *text_field_to_json(const Array *array);
