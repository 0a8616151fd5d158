#include "daemon/system/name_index.h"

#include "common/host_memory.h"

#include <string.h>

/* The number of items whose name is not after this one. */
static int count_up_to(const NameIndex *index, const char *name)
{
    int low = 0, high = index->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (strcmp(index->items[middle], name) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *name_index_find(const NameIndex *index, const char *name)
{
    int place = count_up_to(index, name) - 1;
    return place >= 0 && strcmp(index->items[place], name) == 0 ? index->items[place] : NULL;
}

Status name_index_add(NameIndex *index, void *item)
{
    if (index->count == index->capacity) {
        TRY(host_resize((size_t)(2 * index->capacity + 256) * sizeof(void *), &index->items));
        index->capacity = 2 * index->capacity + 256;
    }
    int place = count_up_to(index, item);
    memmove(index->items + place + 1, index->items + place, (size_t)(index->count++ - place) * sizeof(void *));
    index->items[place] = item;
    return STATUS_OK;
}

void name_index_remove(NameIndex *index, const void *item)
{
    int place = count_up_to(index, item) - 1;
    while (index->items[place] != item) /* two jobs on disk may have one id */
        place--;
    memmove(index->items + place, index->items + place + 1, (size_t)(--index->count - place) * sizeof(void *));
}

void name_index_release(NameIndex *index)
{
    host_free(index->items);
    *index = (NameIndex){0};
}

void name_index_page(const NameIndex *index, const char *page_token, int page_size,
                     json_t *(*describe)(const void *item), const char *key, json_t *result)
{
    json_t *list = json_array();
    int place = page_token ? count_up_to(index, page_token) : 0;
    for (int end = place + page_size; place < end && place < index->count; place++)
        json_array_append_new(list, describe(index->items[place]));
    json_object_set_new(result, key, list);
    if (place < index->count)
        json_object_set_new(result, "next_page_token", json_string(index->items[place - 1]));
}
