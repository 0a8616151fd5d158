/* Structs in the order of their names. Each must begin with its name, as an array of char. */
#pragma once

#include "common/status.h"

#include <jansson.h>

/* Starts as {0}. */
typedef struct {
    void **items;
    int count, capacity;
} NameIndex;

void *name_index_find(const NameIndex *index, const char *name);
Status name_index_add(NameIndex *index, void *item);
void name_index_remove(NameIndex *index, const void *item);
void name_index_release(NameIndex *index);

/* Sets `key` in `result` to a list of the items after `page_token`, and `next_page_token` if more follow. */
void name_index_page(const NameIndex *index, const char *page_token, int page_size,
                     json_t *(*describe)(const void *item), const char *key, json_t *result);
