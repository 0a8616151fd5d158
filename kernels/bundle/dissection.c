/* Orders a graph for Cholesky factorisation by automatic nested dissection (George and Liu 1978). A breadth-first
 * search from a far end sorts the vertices into levels. No edge skips a level, so the middle one is a separator:
 *
 *     near | separator | far    becomes    near | far | separator,    and both halves are dissected in the same way.
 *
 * Eliminating one half causes no fill-in in the other, so the two can be factored in parallel. A part that is
 * small, or that has no thin separator, is a leaf. It is eliminated from one end, with the least front (King 1970). */
#include "kernels/bundle/dissection.h"

typedef struct {
    const BitMatrix *graph;
    int largest_leaf;
    Dissection *result;
    uint64_t *waiting;       /* a bit for each vertex that the search has yet to reach */
    int32_t *queue, *levels; /* by position in the search */
    int32_t *word_starts;    /* by vertex, into `words` */
    uint16_t *words;         /* which words of each row are not zero; a long chain of cameras has few */
    uint64_t *front;         /* in a leaf: a bit for each neighbour of what is eliminated */
    int32_t *growths;        /* in a leaf, by vertex: its neighbours that are not in the front */
} Dissector;

/* Appends the neighbours that are still waiting to the queue, and returns its new length. */
static int enqueue_neighbours(const Dissector *dissector, int position, int length)
{
    int vertex = dissector->queue[position];
    const uint64_t *row = bit_row(dissector->graph, vertex);
    for (int i = dissector->word_starts[vertex]; i < dissector->word_starts[vertex + 1]; i++) {
        int word = dissector->words[i];
        uint64_t found = row[word] & dissector->waiting[word];
        for (dissector->waiting[word] &= ~found; found; found &= found - 1) {
            dissector->levels[length] = dissector->levels[position] + 1;
            dissector->queue[length++] = word * 64 + __builtin_ctzll(found);
        }
    }
    return length;
}

/* Sorts `vertices` by their distance from the last of them. What cannot be reached follows, on further levels. */
static void breadth_first(const Dissector *dissector, int32_t *vertices, int count)
{
    for (int i = 0; i < count; i++)
        bit_set(dissector->waiting, vertices[i]);
    for (int seed = count - 1, position = 0, length = 0; length < count; seed--) {
        uint64_t *word = &dissector->waiting[vertices[seed] / 64], bit = (uint64_t)1 << vertices[seed] % 64;
        if (!(*word & bit))
            continue;
        *word &= ~bit;
        dissector->levels[length] = length ? dissector->levels[length - 1] + 1 : 0;
        dissector->queue[length++] = vertices[seed];
        for (; position < length; position++)
            length = enqueue_neighbours(dissector, position, length);
    }
    memcpy(vertices, dissector->queue, count * sizeof *vertices);
}

/* Takes the vertex's neighbours into the front. */
static void grow_front(const Dissector *dissector, int vertex)
{
    const BitMatrix *graph = dissector->graph;
    for (int i = dissector->word_starts[vertex]; i < dissector->word_starts[vertex + 1]; i++) {
        int word = dissector->words[i];
        uint64_t entering = bit_row(graph, vertex)[word] & ~dissector->front[word];
        for (dissector->front[word] |= entering; entering; entering &= entering - 1) {
            int entered = word * 64 + __builtin_ctzll(entering);
            for (int j = dissector->word_starts[entered]; j < dissector->word_starts[entered + 1]; j++) {
                int other = dissector->words[j];
                for (uint64_t bits = bit_row(graph, entered)[other] & dissector->waiting[other]; bits; bits &= bits - 1)
                    dissector->growths[other * 64 + __builtin_ctzll(bits)]--;
            }
        }
    }
}

/* Always takes the vertex of the front that makes it grow least. Ties, and an empty front, go by the search's order. */
static void order_leaf(const Dissector *dissector, int32_t *vertices, int count)
{
    const BitMatrix *graph = dissector->graph;
    memset(dissector->front, 0, graph->words * sizeof *dissector->front);
    for (int i = 0; i < count; i++) {
        bit_set(dissector->waiting, vertices[i]);
        dissector->growths[vertices[i]] = (int32_t)bit_count(bit_row(graph, vertices[i]), graph->words);
    }
    for (int placed = 0; placed < count; placed++) {
        int best = placed, least = INT32_MAX;
        for (int i = placed; i < count && least > 0; i++)
            if (dissector->front[vertices[i] / 64] >> vertices[i] % 64 & 1 && dissector->growths[vertices[i]] < least)
                least = dissector->growths[vertices[best = i]];
        int vertex = vertices[best];
        memmove(vertices + placed + 1, vertices + placed, (best - placed) * sizeof *vertices);
        vertices[placed] = vertex;
        dissector->waiting[vertex / 64] &= ~((uint64_t)1 << vertex % 64);
        grow_front(dissector, vertex);
    }
}

static void dissect_part(const Dissector *dissector, int first, int count)
{
    int32_t *vertices = dissector->result->order + first;
    const int32_t *levels = dissector->levels;
    breadth_first(dissector, vertices, count);
    breadth_first(dissector, vertices, count); /* now from a far end */
    if (count == dissector->graph->size)
        dissector->result->depth = levels[count - 1] + 1;

    int low = count / 2, high = low;
    while (low > 0 && levels[low - 1] == levels[count / 2])
        low--;
    while (high < count && levels[high] == levels[count / 2])
        high++;
    int rest = count - high;
    if (count <= dissector->largest_leaf || min_i(low, rest) < DISSECTION_LEAST_PART || high - low > low + rest) {
        order_leaf(dissector, vertices, count);
        return;
    }
    memcpy(vertices + low, dissector->queue + high, rest * sizeof *vertices);
    memcpy(vertices + low + rest, dissector->queue + low, (high - low) * sizeof *vertices);
    dissector->result->starts_part[first + low] = true;
    dissect_part(dissector, first, low);
    dissect_part(dissector, first + low, rest);
}

static Status list_words(Arena *arena, Dissector *dissector)
{
    const BitMatrix *graph = dissector->graph;
    TRY(ARENA_ZEROED(arena, graph->size + 1, &dissector->word_starts));
    TRY(ARENA_NEW(arena, (size_t)graph->size * graph->words, &dissector->words));
    for (int vertex = 0, count = 0; vertex < graph->size; vertex++) {
        for (int word = 0; word < graph->words; word++)
            if (bit_row(graph, vertex)[word])
                dissector->words[count++] = (uint16_t)word;
        dissector->word_starts[vertex + 1] = count;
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
    TRY(ARENA_NEW(arena, graph->words, &dissector.front));
    TRY(ARENA_NEW(arena, graph->size, &dissector.growths));
    TRY(list_words(arena, &dissector));
    for (int vertex = 0; vertex < graph->size; vertex++)
        dissection->order[vertex] = vertex;
    dissect_part(&dissector, 0, graph->size);
    return STATUS_OK;
}
