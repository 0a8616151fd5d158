#include "protocol/formats/stretches.h"

#include "protocol/formats/parallel.h"

#include <sys/param.h>

enum { STRETCH_BYTES = 256 << 10 };

typedef struct {
    Cursor text;
    int64_t first, count;
    bool is_read;
} Stretch;

typedef struct {
    const Stretches *reader;
    Stretch stretches[STRETCH_SLOTS];
} Round;

/* Where the stretch that begins at `at` ends, or NULL. It stays clear of `end`, which may be only what has arrived. */
static const uint8_t *find_end(const Stretches *reader, const uint8_t *at, const uint8_t *end)
{
    if (end - at <= 3 * STRETCH_BYTES)
        return NULL;
    if (reader->items == ITEMS_ARE_RECORDS)
        return at + STRETCH_BYTES / reader->record_bytes * reader->record_bytes;
    const uint8_t *from = at + STRETCH_BYTES, *limit = from + STRETCH_BYTES;
    if (reader->last_word && !(from = memmem(from, STRETCH_BYTES, reader->last_word, strlen(reader->last_word))))
        return NULL;
    const uint8_t *blank = memchr(from, '\n', (size_t)(limit - from));
    if (!blank && reader->items == ITEMS_ARE_WORDS)
        blank = memchr(from, ' ', (size_t)(limit - from));
    return blank ? blank + 1 : NULL;
}

static Status count_items(void *context, int worker, int64_t slot)
{
    const Stretches *reader = ((Round *)context)->reader;
    Stretch *stretch = &((Round *)context)->stretches[slot];
    const uint8_t *at = stretch->text.at, *end = stretch->text.end;
    uint32_t count = 0;
    if (reader->items == ITEMS_ARE_RECORDS)
        count = (uint32_t)(cursor_left(&stretch->text) / reader->record_bytes);
    for (; reader->items == ITEMS_ARE_LINES && at < end; at++)
        count += *at == '\n';
    for (; reader->items == ITEMS_ARE_WORDS && at + 1 < end; at++)
        count += is_blank(at[0]) < is_blank(at[1]); /* a word's end */
    stretch->count = count;
    return STATUS_OK;
}

static Status read_stretch(void *context, int worker, int64_t slot)
{
    const Stretches *reader = ((Round *)context)->reader;
    Stretch *stretch = &((Round *)context)->stretches[slot];
    Cursor text = stretch->text;
    Status status = reader->read(reader->context, (int)slot, &text, stretch->first, stretch->first + stretch->count);
    stretch->is_read = status == STATUS_OK && !cursor_skip_blanks(&text);
    return STATUS_OK;
}

/* Returns how many stretches it has cut. */
static int cut_round(const Stretches *reader, Cursor text, Round *round)
{
    if (reader->items == ITEMS_ARE_LINES) { /* the last item's line end may still be ahead */
        cursor_skip(&text, "\r");
        cursor_skip(&text, "\n");
    }
    int count = 0;
    for (const uint8_t *at = text.at, *end; count < reader->width && (end = find_end(reader, at, text.end)); at = end)
        round->stretches[count++] = (Stretch){{at, at, end}};
    return count;
}

static Status read_round(Stretches *reader, Cursor *text, int workers)
{
    Round round = {reader};
    int count = cut_round(reader, *text, &round), fitting = 0, taken = 0;
    TRY(parallel_blocks(reader->items == ITEMS_UNCOUNTED ? 0 : count, workers, count_items, &round));
    for (int64_t first = reader->next; fitting < count; first += round.stretches[fitting++].count) {
        round.stretches[fitting].first = first;
        if (reader->items != ITEMS_UNCOUNTED && first + round.stretches[fitting].count >= reader->end)
            break;
        if (reader->begin)
            TRY(reader->begin(reader->context, fitting));
    }
    TRY(parallel_blocks(fitting, workers, read_stretch, &round));
    for (; taken < fitting && round.stretches[taken].is_read; taken++) {
        if (reader->take)
            TRY(reader->take(reader->context, taken));
        text->at = round.stretches[taken].text.end;
        reader->next += round.stretches[taken].count;
    }
    /* A round that fails is followed by a narrow one, so that little is read in vain. */
    reader->width = taken < count ? workers : MIN(2 * reader->width, STRETCH_SLOTS);
    reader->alone_until = count == 0 ? text->end : taken < count ? round.stretches[count - 1].text.end : NULL;
    return STATUS_OK;
}

Status stretches_read_rounds(Stretches *reader, Cursor *text)
{
    int workers = parallel_workers(MIN((int64_t)(cursor_left(text) / STRETCH_BYTES), STRETCH_SLOTS));
    reader->width = MAX(reader->width, workers);
    reader->alone_until = workers > 1 ? NULL : text->end;
    while (!reader->alone_until)
        TRY(read_round(reader, text, workers));
    return STATUS_OK;
}

typedef struct {
    ItemTask *task;
    void *context;
} Items;

static Status read_items(void *context, int slot, Cursor *text, int64_t first, int64_t end)
{
    const Items *items = context;
    for (int64_t item = first; item < end; item++)
        TRY(items->task(items->context, text, item));
    return STATUS_OK;
}

Status stretches_read_items(Cursor *text, ItemKind items, int64_t count, ItemTask *task, void *context)
{
    Stretches stretches = {items, .read = read_items, .context = &(Items){task, context}, .end = count};
    for (; stretches.next < count; stretches.next++) {
        TRY(stretches_read(&stretches, text));
        TRY(task(context, text, stretches.next));
    }
    return STATUS_OK;
}
