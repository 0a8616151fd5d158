#include "kernels/bundle/dissection.h"

typedef struct {
    const BitMatrix *graph;
    int largest_leaf;
    Dissection *result;
    uint64_t *waiting;
    int32_t *queue, *levels; /* by position in the search */
    int32_t *word_starts;    /* by node, into `words` */
    uint16_t *words;         /* those of each row that are not zero: few, in a long chain of cameras */
} Dissector;

/* Appends the neighbours that are still waiting to the queue, and returns its new length. */
static int enqueue_neighbours(const Dissector *dissector, int position, int length)
{
    int node = dissector->queue[position];
    const uint64_t *row = bit_row(dissector->graph, node);
    for (int i = dissector->word_starts[node]; i < dissector->word_starts[node + 1]; i++) {
        int word = dissector->words[i];
        uint64_t found = row[word] & dissector->waiting[word];
        for (dissector->waiting[word] &= ~found; found; found &= found - 1) {
            dissector->levels[length] = dissector->levels[position] + 1;
            dissector->queue[length++] = word * 64 + __builtin_ctzll(found);
        }
    }
    return length;
}

/* Sorts `nodes` by their distance from the last of them. What cannot be reached follows, on further levels. */
static void search(const Dissector *dissector, int32_t *nodes, int count)
{
    for (int i = 0; i < count; i++)
        bit_set(dissector->waiting, nodes[i]);
    for (int seed = count - 1, position = 0, length = 0; length < count; seed--) {
        uint64_t *word = &dissector->waiting[nodes[seed] / 64], bit = (uint64_t)1 << nodes[seed] % 64;
        if (!(*word & bit))
            continue;
        *word &= ~bit;
        dissector->levels[length] = length ? dissector->levels[length - 1] + 1 : 0;
        dissector->queue[length++] = nodes[seed];
        for (; position < length; position++)
            length = enqueue_neighbours(dissector, position, length);
    }
    memcpy(nodes, dissector->queue, count * sizeof *nodes);
}

static void dissect_part(const Dissector *dissector, int first, int count)
{
    int32_t *nodes = dissector->result->order + first;
    const int32_t *levels = dissector->levels;
    search(dissector, nodes, count);
    search(dissector, nodes, count); /* now from a far end */
    if (count == dissector->graph->size)
        dissector->result->depth = levels[count - 1] + 1;

    int low = count / 2, high = low;
    while (low > 0 && levels[low - 1] == levels[count / 2])
        low--;
    while (high < count && levels[high] == levels[count / 2])
        high++;
    int rest = count - high;
    if (count <= dissector->largest_leaf || min_i(low, rest) < DISSECTION_LEAST_PART)
        return;
    memcpy(nodes + low, dissector->queue + high, rest * sizeof *nodes);
    memcpy(nodes + low + rest, dissector->queue + low, (high - low) * sizeof *nodes);
    dissector->result->starts_part[first + low] = true;
    dissect_part(dissector, first, low);
    dissect_part(dissector, first + low, rest);
}

static Status list_words(Arena *arena, Dissector *dissector)
{
    const BitMatrix *graph = dissector->graph;
    TRY(ARENA_ZEROED(arena, graph->size + 1, &dissector->word_starts));
    TRY(ARENA_NEW(arena, (size_t)graph->size * graph->words, &dissector->words));
    for (int node = 0, count = 0; node < graph->size; node++) {
        for (int word = 0; word < graph->words; word++)
            if (bit_row(graph, node)[word])
                dissector->words[count++] = (uint16_t)word;
        dissector->word_starts[node + 1] = count;
    }
    return STATUS_OK;
}

Status dissect(Arena *arena, const BitMatrix *graph, int largest_leaf, Dissection *dissection)
{
    Dissector dissector = {graph, largest_leaf, dissection};
    TRY(ARENA_NEW(arena, graph->size, &dissection->order));
    TRY(ARENA_ZEROED(arena, graph->size, &dissection->starts_part));
    TRY(ARENA_ZEROED(arena, graph->words, &dissector.waiting));
    TRY(ARENA_NEW(arena, graph->size, &dissector.queue));
    TRY(ARENA_NEW(arena, graph->size, &dissector.levels));
    TRY(list_words(arena, &dissector));
    for (int node = 0; node < graph->size; node++)
        dissection->order[node] = node;
    dissect_part(&dissector, 0, graph->size);
    return STATUS_OK;
}
