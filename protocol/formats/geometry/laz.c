#include "protocol/formats/geometry/laz.h"

#include "common/installation.h"
#include "protocol/formats/geometry/laz_helper.h"
#include "protocol/formats/parallel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_POINTS_PER_BYTE = 1024 }; /* even a run of equal points takes more than a byte for so many */
enum { POINTS_PER_CHUNK = 50000, RUN_BYTES = 1 << 16, POLL_MILLISECONDS = 10, STALL_MILLISECONDS = 30000 };
enum { UNCHUNKED_COMPRESSOR = 1, LAYERED_COMPRESSOR = 3 };
enum { POINT_ITEM = 10, COLOR_ITEM = 11, COLOR_AND_INFRARED_ITEM = 12, EXTRA_BYTES_ITEM = 14, ITEM_VERSION = 3 };

/* The start of the LASzip record. A type, a size and a version follow for each item of a point. */
typedef struct __attribute__((packed)) {
    uint16_t compressor, coder;
    uint8_t major, minor;
    uint16_t revision;
    uint32_t options, points_per_chunk;
    int64_t special_records[2];
    uint16_t item_count;
} LazRecord;

typedef struct {
    pid_t process; /* 0 until it is needed */
    int socket;
    uint8_t run[RUN_BYTES];
} Helper;

typedef struct {
    const uint8_t *bytes;
    size_t size;
    int64_t first, count;
    Writer encoded;
} Chunk;

struct Laz {
    Cursor record;
    size_t point_size;
    LazVerb verb;
    Chunk *chunks;
    int64_t chunk_count;
    Helper *helpers;
    int helper_count;
    TakeRecords *take;
    void *context;
};

/* ---- The helpers ---- */

static Status spawn(Helper *helper)
{
    InstalledPath path = installed_path("geomd-laz");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(STATUS_UNAVAILABLE, "the helper for LAZ cannot be started: %m; try again");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    pid_t process;
    int failure = posix_spawn(&process, path.text, &actions, NULL, (char *[]){path.text, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        errno = failure;
        return FAIL(STATUS_UNAVAILABLE, "the helper for LAZ, lib/geomd/geomd-laz, cannot be started: %m");
    }
    helper->process = process;
    helper->socket = ends[0];
    return STATUS_OK;
}

/* Sends or receives all of `data`, and looks out for an interruption while it waits. */
static Status transfer(const Helper *helper, short direction, void *data, size_t size)
{
    for (int waited = 0; size > 0;) {
        TRY(interruption_check());
        ssize_t moved = direction == POLLOUT ? send(helper->socket, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                             : recv(helper->socket, data, size, MSG_DONTWAIT);
        if (moved > 0) {
            data = (uint8_t *)data + moved;
            size -= (size_t)moved;
            waited = 0;
        } else if (moved == 0 || errno != EAGAIN || waited >= STALL_MILLISECONDS) {
            return INVALID("LASzip gave up");
        } else if (poll(&(struct pollfd){helper->socket, direction}, 1, POLL_MILLISECONDS) == 0) {
            waited += POLL_MILLISECONDS;
        }
    }
    return STATUS_OK;
}

static Status send_request(const Helper *helper, LazRequest request, const void *content)
{
    TRY(transfer(helper, POLLOUT, &request, sizeof request));
    return transfer(helper, POLLOUT, (void *)content, request.size);
}

static Status ask(const Laz *laz, Helper *helper, LazRequest request, const void *content)
{
    if (!helper->process) {
        TRY(spawn(helper));
        TRY(send_request(helper, (LazRequest){LAZ_SET_UP, laz->point_size, cursor_left(&laz->record)}, laz->record.at));
        TRY(transfer(helper, POLLIN, helper->run, 1));
    }
    return send_request(helper, request, content);
}

static void release(void *resource)
{
    Laz *laz = resource;
    for (int i = 0; i < laz->helper_count; i++)
        if (laz->helpers[i].process)
            kill(laz->helpers[i].process, SIGKILL);
    for (int i = 0; i < laz->helper_count; i++)
        if (laz->helpers[i].process) {
            close(laz->helpers[i].socket);
            while (waitpid(laz->helpers[i].process, NULL, 0) < 0 && errno == EINTR)
                continue;
        }
    for (int64_t i = 0; i < laz->chunk_count; i++)
        writer_discard(&laz->chunks[i].encoded);
}

static Status laz_new(Arena *arena, Cursor record, size_t point_size, int64_t most_chunks, Laz **made)
{
    TRY(ARENA_ZEROED(arena, 1, made));
    Laz *laz = *made;
    *laz = (Laz){record, point_size, LAZ_DECODE, .helper_count = parallel_workers(most_chunks)};
    TRY(ARENA_ZEROED(arena, (size_t)laz->helper_count, &laz->helpers));
    TRY(ARENA_ZEROED(arena, (size_t)most_chunks + 1, &laz->chunks));
    return arena_defer(arena, release, laz);
}

/* ---- Reading ---- */

/* Leaves no chunks if the table does not add up to the points. */
static Status read_table(Arena *arena, Laz *laz, Cursor table, uint32_t entry_count, Cursor points, int64_t count)
{
    LazEntry *entries;
    TRY(ARENA_NEW(arena, entry_count, &entries));
    size_t most_bytes = 64 + 2 * sizeof(LazEntry) * entry_count; /* records of any size may follow it */
    size_t size = cursor_left(&table) < most_bytes ? cursor_left(&table) : most_bytes;
    TRY(ask(laz, laz->helpers, (LazRequest){LAZ_DECODE_TABLE, entry_count, size}, table.at));
    TRY(transfer(laz->helpers, POLLIN, entries, entry_count * sizeof *entries));
    Cursor record = laz->record;
    int64_t usual = CURSOR_GET(&record, LazRecord).points_per_chunk, first = 0;
    for (uint32_t i = 0; i < entry_count; i++) {
        int64_t held = usual == LAZ_VARIABLE_CHUNKS ? entries[i].points : usual < count - first ? usual : count - first;
        const uint8_t *bytes = cursor_take(&points, entries[i].bytes);
        if (held)
            laz->chunks[laz->chunk_count++] = (Chunk){bytes, entries[i].bytes, first, held};
        first += held;
    }
    if (first != count || points.overrun || points.at == laz->chunks[0].bytes)
        laz->chunk_count = 0;
    return STATUS_OK;
}

Status laz_open(Arena *arena, const LasFile *file, Laz **opened)
{
    Cursor points = file->points, laszip = file->laszip, table = {0};
    LazRecord record = CURSOR_GET(&laszip, LazRecord);
    if (laszip.overrun)
        return INVALID("its points are compressed, but it has no LASzip record");
    int64_t count = (int64_t)file->header.count, length = points.end - points.start;

    /* The chunks follow the place of their table. A writer that could not seek put that at the file's end. */
    int64_t place = record.compressor > UNCHUNKED_COMPRESSOR && count ? CURSOR_GET(&points, int64_t) : 0;
    if (place == -1 && cursor_left(&points) >= sizeof place)
        memcpy(&place, points.end - sizeof place, sizeof place);
    if (points.overrun || place > length - 8 || file->header.count / MOST_POINTS_PER_BYTE > cursor_left(&points))
        return INVALID("byte %" PRId64 ": the file is cut off in its %" PRIu64 " compressed points", length,
                       file->header.count);
    uint32_t entry_count = 0;
    if (place > (int64_t)cursor_offset(&points)) {
        table = (Cursor){points.start, points.start + place, points.end};
        points.end = table.at;
        uint32_t version = CURSOR_GET(&table, uint32_t), claimed = CURSOR_GET(&table, uint32_t);
        entry_count = version == 0 && claimed <= cursor_left(&points) / file->header.point_size + 1 ? claimed : 0;
    }
    TRY(laz_new(arena, file->laszip, file->header.point_size, entry_count, opened));
    Laz *laz = *opened;
    Status status = entry_count ? read_table(arena, laz, table, entry_count, points, count) : STATUS_OK;
    TRY(status == STATUS_INVALID_ARGUMENT ? INVALID("its LASzip record or its table of chunks is damaged") : status);
    if (laz->chunk_count || !count)
        return STATUS_OK;
    if (record.compressor > UNCHUNKED_COMPRESSOR && record.points_per_chunk == LAZ_VARIABLE_CHUNKS)
        return INVALID("its table of chunks is cut off or damaged");
    laz->verb = table.at ? LAZ_DECODE : LAZ_DECODE_UNENDED; /* chunks of one size can be read in turn without it */
    laz->chunks[laz->chunk_count++] = (Chunk){points.at, cursor_left(&points), 0, count};
    return STATUS_OK;
}

static Status decode_chunk(const Laz *laz, Helper *helper, const Chunk *chunk)
{
    TRY(ask(laz, helper, (LazRequest){laz->verb, (uint64_t)chunk->count, chunk->size}, chunk->bytes));
    for (int64_t done = 0, most = (int64_t)(RUN_BYTES / laz->point_size); done < chunk->count; done += most) {
        int64_t count = chunk->count - done < most ? chunk->count - done : most;
        TRY(transfer(helper, POLLIN, helper->run, (size_t)count * laz->point_size));
        laz->take(laz->context, helper->run, chunk->first + done, count);
    }
    return STATUS_OK;
}

static Status decode_task(void *context, int worker, int64_t index)
{
    const Laz *laz = context;
    const Chunk *chunk = &laz->chunks[index];
    Status status = decode_chunk(laz, &laz->helpers[worker], chunk);
    if (status != STATUS_INVALID_ARGUMENT)
        return status;
    return INVALID("the compressed points %" PRId64 " to %" PRId64 " are cut off or damaged", chunk->first,
                   chunk->first + chunk->count - 1);
}

Status laz_decode(Laz *laz, TakeRecords *take, void *context)
{
    laz->take = take;
    laz->context = context;
    return parallel_blocks(laz->chunk_count, laz->helper_count, decode_task, laz);
}

/* ---- Writing ---- */

void laz_describe(const LasHeader *header, Writer *record)
{
    LasLayout layout = las_layout(header->point_format);
    int point_size = las_layout(LAS_FIRST_MODERN_FORMAT).size;
    const uint16_t items[][3] = {
        {POINT_ITEM, point_size, ITEM_VERSION},
        {layout.infrared ? COLOR_AND_INFRARED_ITEM : COLOR_ITEM, layout.size - point_size, ITEM_VERSION},
        {EXTRA_BYTES_ITEM, header->point_size - layout.size, ITEM_VERSION},
    };
    LazRecord start = {LAYERED_COMPRESSOR,
                       .major = 3,
                       .minor = 5,
                       .points_per_chunk = POINTS_PER_CHUNK,
                       .special_records = {-1, -1},
                       .item_count = 1 + (items[1][1] > 0) + (items[2][1] > 0)};
    writer_bytes(record, &start, sizeof start);
    for (int i = 0; i < COUNT_OF(items); i++)
        if (items[i][1] > 0)
            writer_bytes(record, items[i], sizeof items[i]);
}

static Status encode(const Laz *laz, Helper *helper, LazRequest request, const void *content, Writer *out)
{
    uint64_t size;
    TRY(ask(laz, helper, request, content));
    TRY(transfer(helper, POLLIN, &size, sizeof size));
    void *room = writer_extend(out, size);
    return room ? transfer(helper, POLLIN, room, size) : out->status;
}

static Status encode_task(void *context, int worker, int64_t index)
{
    Laz *laz = context;
    Chunk *chunk = &laz->chunks[index];
    return encode(laz, &laz->helpers[worker], (LazRequest){LAZ_ENCODE, (uint64_t)chunk->count, chunk->size},
                  chunk->bytes, &chunk->encoded);
}

Status laz_encode(Arena *arena, const LasHeader *header, const uint8_t *records, Writer *out)
{
    Writer *record;
    TRY(writer_new(arena, &record));
    laz_describe(header, record);
    TRY(record->status);
    size_t count = header->count, chunk_count = (count + POINTS_PER_CHUNK - 1) / POINTS_PER_CHUNK;
    Laz *laz;
    TRY(laz_new(arena, (Cursor){record->data, record->data, record->data + record->size}, header->point_size,
                (int64_t)chunk_count, &laz));
    for (size_t first = 0; first < count; first += POINTS_PER_CHUNK) {
        size_t held = count - first < POINTS_PER_CHUNK ? count - first : POINTS_PER_CHUNK;
        laz->chunks[laz->chunk_count++] =
            (Chunk){records + first * laz->point_size, held * laz->point_size, (int64_t)first, (int64_t)held};
    }
    TRY(parallel_blocks(laz->chunk_count, laz->helper_count, encode_task, laz));

    LazEntry *entries;
    TRY(ARENA_ZEROED(arena, chunk_count, &entries));
    uint64_t place = out->size + sizeof place;
    for (size_t i = 0; i < chunk_count; i++)
        place += entries[i].bytes = (uint32_t)laz->chunks[i].encoded.size;
    WRITER_PUT(out, uint64_t, place);
    for (size_t i = 0; i < chunk_count; i++) {
        writer_bytes(out, laz->chunks[i].encoded.data, entries[i].bytes);
        writer_discard(&laz->chunks[i].encoded);
    }
    writer_bytes(out, (uint32_t[]){0, (uint32_t)chunk_count}, 2 * sizeof(uint32_t)); /* the version, and the count */
    LazRequest table = {LAZ_ENCODE_TABLE, chunk_count, chunk_count * sizeof *entries};
    return chunk_count ? encode(laz, laz->helpers, table, entries, out) : out->status;
}
