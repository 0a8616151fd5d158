/* Reads a file that is meant to be read from front to back on all cores.
 *
 * What lies ahead of the reader is cut into stretches, at line ends. In a round, each core reads some stretches as if
 * the reader had just come to them, into slots of their own or straight into an array. The results are then taken in
 * order, up to the first stretch that fails, which it may for any reason: an error, a comment, a row that takes two
 * lines.
 *
 *     | taken | taken | fails | dropped |  next round …
 *                     ^ the reader goes on alone, to the end of this round
 *
 * So what is read, and every error, is the lone reader's, on any number of cores. */
#pragma once

#include "protocol/formats/cursor.h"

enum { STRETCH_SLOTS = 64 };

/* What is counted, so that a stretch knows where its items belong. */
typedef enum { ITEMS_UNCOUNTED, ITEMS_ARE_LINES, ITEMS_ARE_WORDS, ITEMS_ARE_RECORDS } ItemKind;

typedef struct {
    ItemKind items;
    size_t record_bytes;   /* of binary records */
    const char *last_word; /* if a stretch must end with a line that has this */

    /* `begin` empties a slot and `take` adds it to the result; both may be NULL. `read` runs on any core. It must leave
     * only blanks of its text, whose `start` is the stretch's, so that an error is cheap. */
    Status (*begin)(void *context, int slot);
    Status (*read)(void *context, int slot, Cursor *text, int64_t first, int64_t end);
    Status (*take)(void *context, int slot);
    void *context;

    int64_t next, end; /* the reader's next item, and how many there are at most; it moves `next` too */

    const uint8_t *alone_until;
    int width; /* of the next round */
} Stretches;

Status stretches_read_rounds(Stretches *reader, Cursor *text);

/* Call it between two items. It moves `text` and `next` past whatever it could read, and leaves the last item. */
static inline Status stretches_read(Stretches *stretches, Cursor *text)
{
    bool is_alone = stretches->alone_until && text->at < stretches->alone_until;
    return is_alone ? STATUS_OK : stretches_read_rounds(stretches, text);
}

/* The whole loop, for `count` items that go straight into arrays. `task` may run more than once for an item. */
typedef Status ItemTask(void *context, Cursor *text, int64_t item);
Status stretches_read_items(Cursor *text, ItemKind items, int64_t count, ItemTask *task, void *context);
