/* Lists in a request that point into the bundle. */
#pragma once

#include "protocol/method.h"

/* Refuses an entry of an i64 list that is not below `limit`. `things` is a plural, for the message. */
Status require_indices_below(const Array *indices, int64_t limit, const char *things);

/* A flag for each of `limit` things, set for those in the list. NULL if the list is empty or not given. */
Status flags_from_indices(Arena *arena, const Array *indices, int64_t limit, const char *things, uint8_t **flags);

/* The cameras that indices or names stand for, as an i64 list that lasts as long as the arena. */
Status resolve_images(Arena *arena, const Object *bundle, int camera_count, const Labels *labels, Array *cameras);

/* For names from a survey's file, which may leave out the folder or differ in case. `index` is for find_image, which
 * gives -1 for an image that the bundle lacks. */
Status index_images(Arena *arena, const Object *bundle, json_t **index);
Status find_image(const json_t *index, const char *name, int32_t *camera);

static inline int64_t list_length(const Array *list)
{
    return array_given(list) ? list->shape[0] : 0;
}

static inline int64_t list_entry(const Array *list, int64_t position)
{
    return ((const int64_t *)array_data(list))[position];
}
