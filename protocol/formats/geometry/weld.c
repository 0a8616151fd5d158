#include "protocol/formats/geometry/weld.h"

#include "common/interruption.h"

enum { EMPTY = -1, FIRST_SLOTS = 1024 };

Status weld_begin(Arena *arena, size_t size, Weld *weld)
{
    *weld = (Weld){.size = size};
    TRY(writer_new(arena, &weld->positions));
    return writer_new(arena, &weld->slots);
}

/* Where the position is, or belongs, in an open-addressed table. */
static int32_t *find_slot(const Weld *weld, const void *position)
{
    uint64_t words[3] = {0};
    memcpy(words, position, weld->size);
    int32_t *slots = (int32_t *)weld->slots->data;
    size_t mask = weld->slots->size / sizeof *slots - 1;
    size_t at = mix_bits(mix_bits(mix_bits(words[0]) + words[1]) + words[2]) & mask;
    while (slots[at] != EMPTY &&
           memcmp(weld->positions->data + (size_t)slots[at] * weld->size, position, weld->size) != 0)
        at = (at + 1) & mask;
    return &slots[at];
}

static Status grow(Weld *weld)
{
    if (weld->count == INT32_MAX / 2 + 1)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "it has more than %d vertices; split it", weld->count);
    if (!writer_extend(weld->slots, weld->slots->size ? weld->slots->size : FIRST_SLOTS * sizeof(int32_t)))
        return weld->slots->status;
    memset(weld->slots->data, EMPTY, weld->slots->size);
    for (int32_t vertex = 0; vertex < weld->count && !is_interrupted(interruption_watched); vertex++)
        *find_slot(weld, weld->positions->data + (size_t)vertex * weld->size) = vertex;
    return interruption_check();
}

Status weld_add(Weld *weld, const void *position, int32_t *vertex)
{
    if ((size_t)weld->count * 2 * sizeof(int32_t) >= weld->slots->size)
        TRY(grow(weld));
    int32_t *slot = find_slot(weld, position);
    if (*slot == EMPTY) {
        writer_bytes(weld->positions, position, weld->size);
        TRY(weld->positions->status);
        *slot = weld->count++;
    }
    *vertex = *slot;
    return STATUS_OK;
}
