#include "daemon/queue/handover.h"

#include "common/interruption.h"
#include "daemon/engine/cache.h"
#include "daemon/store/spool.h"
#include "daemon/system/config.h"
#include "protocol/formats/bundle/tar.h"
#include "protocol/formats/input.h"
#include "protocol/formats/output.h"
#include "protocol/formats/parallel.h"
#include "protocol/json_text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    SPOOLED_BYTES = 16 << 20, /* at a time */
    MOST_OPEN = 512,          /* of all calls together, which leaves the daemon descriptors for its own work */
};

static atomic_int open_everywhere;

/* ---- The header ---- */

static bool is_descriptor(const Handover *handover, json_int_t position)
{
    return position >= 0 && position < handover->count;
}

static Status read_gaps(Handover *handover, const json_t *list)
{
    if (json_array_size(list) > HANDOVER_MOST_GAPS)
        return INVALID("has more than %d gaps", HANDOVER_MOST_GAPS);
    for (size_t end = 0; handover->gap_count < (int)json_array_size(list);) {
        json_int_t at, size, descriptor, offset;
        if (json_unpack(json_array_get(list, (size_t)handover->gap_count), "[IIII!]", &at, &size, &descriptor,
                        &offset) != 0 ||
            at < (json_int_t)end || size < 0 || offset < 0 || !is_descriptor(handover, descriptor))
            return INVALID("each gap must be [at, size, descriptor, offset], and begin after the one before");
        if ((size_t)at > config.max_body || (size_t)size > config.max_body - (size_t)at)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "the body is larger than the %s of --max-body",
                        size_text(config.max_body).text);
        handover->gaps[handover->gap_count++] = (Gap){(size_t)at, (size_t)size, (int)descriptor, (size_t)offset};
        handover->gap_bytes += (size_t)size;
        end = (size_t)at + (size_t)size;
    }
    return STATUS_OK;
}

/* GPU memory that the connection has mapped already needs no descriptor. */
static Status read_gpu(Handover *handover)
{
    handover->gpu = json_object_get(handover->header, "gpu");
    const json_t *position = json_object_get(handover->gpu, "descriptor");
    if (position && !(json_is_integer(position) && is_descriptor(handover, json_integer_value(position))))
        return INVALID("the `descriptor` of `gpu` must be the position of one");
    if (position)
        handover->descriptors[json_integer_value(position)] = (Handed){.is_gpu = true, .is_output = true};
    return STATUS_OK;
}

static Status read_header(Handover *handover, const char *text)
{
    TRY(json_parse(text, strlen(text), &handover->header));
    json_t *gaps = NULL, *outputs = NULL;
    if (json_unpack(handover->header, "{si s?o s?o}", "descriptors", &handover->count, "gaps", &gaps, "outputs",
                    &outputs) != 0 ||
        handover->count < (json_object_get(handover->header, "gpu") ? 0 : 1) ||
        handover->count > HANDOVER_MOST_DESCRIPTORS || (gaps && !json_is_array(gaps)) ||
        (outputs && !json_is_array(outputs)))
        return INVALID("must be {\"descriptors\": 1 to %d, \"gaps\": […], \"outputs\": […]}",
                       HANDOVER_MOST_DESCRIPTORS);
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        json_int_t position, stays = 0;
        const char *member = NULL;
        if (json_unpack(json_array_get(outputs, i), "{sI s?s s?I}", "descriptor", &position, "member", &member, "stays",
                        &stays) != 0 ||
            !is_descriptor(handover, position))
            return INVALID("each output must be {\"descriptor\": its position}, perhaps with a \"member\"");
        handover->descriptors[position] = (Handed){.is_output = true, .stays = stays, .member = member};
    }
    TRY(read_gpu(handover));
    handover->uploads = json_object_get(handover->header, "uploads");
    return read_gaps(handover, gaps);
}

Status handover_new(const char *header, Handover **handover)
{
    TRY(host_alloc_zeroed(sizeof **handover, handover));
    TRY_FIELD(HANDOVER_FIELD, read_header(*handover, header));
    return STATUS_OK;
}

/* ---- The descriptors ---- */

static Status take(Handover *handover, const int *numbers, int count)
{
    for (; handover->open_count < count; handover->open_count++)
        handover->descriptors[handover->open_count].number = numbers[handover->open_count];
    if (atomic_fetch_add(&open_everywhere, count) + count > MOST_OPEN)
        return FAIL(STATUS_UNIMPLEMENTED, "other calls hold too many descriptors now; send the bytes");
    if (count < handover->count) /* a proxy has dropped them, or the kernel had no room */
        return FAIL(STATUS_UNIMPLEMENTED, "only %d of %d descriptors came; send the bytes", count, handover->count);
    return count == handover->count ? STATUS_OK : INVALID("%d descriptors came, not %d", count, handover->count);
}

Status handover_take(Handover *handover, const int *numbers, int count)
{
    TRY_FIELD(HANDOVER_FIELD, take(handover, numbers, count));
    return STATUS_OK;
}

static Status check_descriptor(Handover *handover, Handed *handed)
{
    const struct stat *facts = &handed->facts;
    struct statfs system;
    if (fstat(handed->number, &handed->facts) != 0 || !S_ISREG(facts->st_mode) || fstatfs(handed->number, &system) != 0)
        return INVALID("it is neither a regular file nor sealed memory; send what a pipe or a device gives as bytes");
    int flags = fcntl(handed->number, F_GETFL), mode = flags & O_ACCMODE;
    if (flags & O_PATH || (mode != O_RDWR && mode != (handed->is_output ? O_WRONLY : O_RDONLY)))
        return INVALID("it is not open for %s", handed->is_output ? "writing" : "reading");
    if (facts->st_size > 0 && is_sealed_memory(handed->number) && (handed->is_output || mode == O_RDWR) &&
        !(fcntl(handed->number, F_GET_SEALS) & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE))) {
        TRY(mappings_get(&handover->mappings, handed->number, facts, &handed->memory));
        if (handed->is_output && !handed->member) {
            handover->outlet = (Outlet){handed->memory};
            handover->outlet_position = (int)(handed - handover->descriptors);
        }
        return STATUS_OK;
    }
    /* The files of /proc and its like act with the rights of whoever reads or writes them. */
    if (system.f_blocks == 0 && system.f_type != TMPFS_MAGIC)
        return FAIL(STATUS_UNIMPLEMENTED, "its file system has no blocks; send the bytes");
    if (handed->is_output && (facts->st_size > 0 || flags & O_APPEND || facts->st_mode & (S_ISUID | S_ISGID)))
        return INVALID("an output must be sealed memory, or an empty, ordinary file that is not open for appending");
    handover->outputs.list = handover->output_list;
    if (handed->is_output)
        handover->output_list[handover->outputs.count++] = (OutputFile){handed->member, handed->number};
    return STATUS_OK;
}

static Status check_descriptors(Handover *handover)
{
    for (int i = 0; i < handover->count; i++) {
        Status status =
            handover->descriptors[i].is_gpu ? STATUS_OK : check_descriptor(handover, &handover->descriptors[i]);
        if (status != STATUS_OK) {
            error_prefix("descriptor %d", i);
            return status;
        }
    }
    return STATUS_OK;
}

void handover_close(Handover *handover)
{
    if (!handover)
        return;
    for (; handover->open_count > 0; open_everywhere--) {
        Handed *handed = &handover->descriptors[--handover->open_count];
        close(handed->number);
        buffer_release(handed->memory);
    }
    buffer_release(handover->gpu_memory);
    handover->gpu_memory = handover->outlet.memory = NULL;
}

void handover_free(Handover *handover)
{
    handover_close(handover);
    if (handover)
        json_decref(handover->header);
    host_free(handover);
}

/* ---- Copies, in blocks on all cores ---- */

typedef struct {
    uint8_t *to;
    const uint8_t *from; /* NULL to read `file` */
    size_t size;
    int file;
    size_t offset;
} Copy;

static Status run_copy(Copy copy)
{
    if (!copy.from)
        return input_read(copy.file, copy.offset, copy.size, copy.to);
    parallel_copy(copy.to, copy.from, copy.size);
    return interruption_check();
}

/* ---- The body ---- */

/* Where the whole body is put together: in memory, or like any upload on disk if it is large. */
typedef struct {
    Buffer *memory; /* all of it, or one stretch at a time */
    size_t filled;
    bool is_spooled;
    Spool spool;
} Assembly;

static Status append(Assembly *whole, Copy copy)
{
    for (size_t left = copy.size; left > 0; left -= copy.size, copy.offset += copy.size) {
        copy.to = whole->memory->data + whole->filled;
        copy.size = min_size(left, whole->memory->size);
        TRY(run_copy(copy));
        copy.from = copy.from ? copy.from + copy.size : NULL;
        if (whole->is_spooled)
            TRY(spool_append(&whole->spool, copy.to, copy.size));
        else
            whole->filled += copy.size;
    }
    return STATUS_OK;
}

static Status append_gap(const Handed *handed, const Gap *gap, Assembly *whole)
{
    if (handed->memory)
        return append(whole, (Copy){.from = handed->memory->data + gap->offset, .size = gap->size});
    return append(whole, (Copy){.size = gap->size, .file = handed->number, .offset = gap->offset});
}

static Status check_unchanged(const Handover *handover)
{
    for (const Gap *gap = handover->gaps; gap < handover->gaps + handover->gap_count; gap++) {
        const Handed *handed = &handover->descriptors[gap->descriptor];
        struct stat now;
        if (!handed->memory && (fstat(handed->number, &now) != 0 || now.st_size != handed->facts.st_size ||
                                memcmp(&now.st_mtim, &handed->facts.st_mtim, sizeof now.st_mtim) != 0))
            return FAIL(STATUS_FAILED_PRECONDITION, FILE_HAS_CHANGED);
    }
    return STATUS_OK;
}

Status handover_check_unchanged(const Handover *handover)
{
    if (handover && !handover->is_filled)
        TRY_FIELD(HANDOVER_FIELD, check_unchanged(handover));
    return STATUS_OK;
}

static Status assemble(const Handover *handover, const Buffer *sent, Assembly *whole)
{
    size_t taken = 0, end = 0;
    for (const Gap *gap = handover->gaps; gap < handover->gaps + handover->gap_count; gap++) {
        TRY(append(whole, (Copy){.from = sent->data + taken, .size = gap->at - end}));
        TRY(append_gap(&handover->descriptors[gap->descriptor], gap, whole));
        taken += gap->at - end;
        end = gap->at + gap->size;
    }
    return append(whole, (Copy){.from = sent->data + taken, .size = sent->size - taken});
}

/* A gap takes any part of sealed memory, but all of a file, so that one which has grown is not read by halves. */
static Status check_gaps(const Handover *handover, size_t size)
{
    if (size > config.max_body)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the body is larger than the %s of --max-body",
                    size_text(config.max_body).text);
    for (const Gap *gap = handover->gaps; gap < handover->gaps + handover->gap_count; gap++) {
        const Handed *handed = &handover->descriptors[gap->descriptor];
        size_t held = (size_t)handed->facts.st_size;
        if (gap->at + gap->size > size)
            return INVALID("the gap at byte %zu lies beyond the body", gap->at);
        if (handed->is_output || (handed->memory && (gap->offset > held || gap->size > held - gap->offset)))
            return INVALID("the gap at byte %zu lies in an output, or beyond its memory's %zu bytes", gap->at, held);
        if (!handed->memory && (gap->offset > 0 || gap->size != held))
            return FAIL(STATUS_FAILED_PRECONDITION, "a file has %zu bytes, not %zu: it has changed since it was opened",
                        held, gap->size);
    }
    return STATUS_OK;
}

static Status fill(Handover *handover, Buffer **body)
{
    size_t size = (*body)->size + handover->gap_bytes;
    if (handover->gap_count == 0)
        return STATUS_OK;
    Assembly whole = {0};
    whole.is_spooled = size > host_limit() / 4 || buffer_new(size, &whole.memory) != STATUS_OK;
    if (whole.is_spooled)
        TRY(buffer_new(min_size(host_limit() / 16, SPOOLED_BYTES), &whole.memory));
    Status status = assemble(handover, *body, &whole);
    if (status == STATUS_OK) {
        buffer_release(*body);
        *body = whole.is_spooled ? NULL : buffer_retain(whole.memory);
    }
    if (status == STATUS_OK && whole.is_spooled)
        status = spool_finish(&whole.spool, body);
    spool_discard(&whole.spool);
    buffer_release(whole.memory);
    return status == STATUS_OK ? check_unchanged(handover) : status;
}

Status handover_fill(Handover *handover, Buffer **body)
{
    handover->is_filled = true;
    TRY_FIELD(HANDOVER_FIELD, fill(handover, body));
    return STATUS_OK;
}

int handover_list_files(const Handover *handover, MissingFile files[HANDOVER_MOST_GAPS])
{
    size_t before = 0;
    for (int i = 0; i < handover->gap_count; before += handover->gaps[i++].size) {
        const Gap *gap = &handover->gaps[i];
        const Handed *handed = &handover->descriptors[gap->descriptor];
        if (handed->memory)
            return 0;
        files[i] = (MissingFile){gap->at - before, gap->size, handed->number};
    }
    return handover->gap_bytes > host_limit() / 4 ? 0 : handover->gap_count; /* such a body goes to disk */
}

Status handover_check(Handover *handover, const Device *device, size_t sent_bytes)
{
    TRY_FIELD(HANDOVER_FIELD, check_descriptors(handover));
    TRY_FIELD(HANDOVER_FIELD, check_gaps(handover, sent_bytes + handover->gap_bytes));
    for (const Handed *handed = handover->descriptors; handed < handover->descriptors + handover->count; handed++)
        if (handed->stays > 0 && handed->memory && handed->memory == handover->outlet.memory)
            handover->outlet.pinned = mappings_pin(handover->mappings, device, handed->memory, (size_t)handed->stays);
    return STATUS_OK;
}

/* ---- The answer ---- */

/* A file that is whole in the reply, as a background job's is, goes to the output, or each file of a tar to its own. */
static Status write_file(OutputFiles *outputs, const Reply *reply, Arena *arena)
{
    File whole = {.content = reply->body.pieces[0]};
    const File *files = &whole;
    bool is_whole = outputs_find(outputs, NULL);
    int count = is_whole;
    if (!is_whole && outputs->count > 0 && has_extension(reply->file_name, "tar"))
        TRY(tar_list(&(Reading){.content = whole.content, .arena = arena}, &files, &count));
    for (int i = 0; !is_whole && i < count; i++)
        if (!outputs_find(outputs, files[i].name))
            return STATUS_OK;
    for (const File *file = files; file < files + count; file++)
        TRY(output_append(outputs_find(outputs, is_whole ? NULL : file->name), file->content->data,
                          file->content->size));
    outputs->were_written = count > 0;
    return STATUS_OK;
}

Status handover_empty_outputs(Handover *handover)
{
    int error = 0;
    for (int i = 0; handover && i < handover->outputs.count; i++) {
        const OutputFile *output = &handover->output_list[i];
        if (output->size > 0)
            (void)!ftruncate(output->descriptor, 0);
        error = output->error ? output->error : error;
    }
    if (error) /* a limit on the size of this process's files does not bind the client */
        TRY_FIELD(HANDOVER_FIELD, FAIL(error == EFBIG ? STATUS_UNIMPLEMENTED : STATUS_FAILED_PRECONDITION,
                                       "cannot write the output: %s", strerror(error)));
    return STATUS_OK;
}

static Status move_arrays(Handover *handover, Pieces *body, json_t *header)
{
    json_t *gaps = json_array();
    json_object_set_new(header, "gaps", gaps);
    Outlet *outlet = &handover->outlet;
    size_t at = body->pieces[0]->size, offset;
    for (int i = 1; i < body->count; i++) {
        const Buffer *piece = body->pieces[i];
        size_t size = piece->size;
        at += size;
        const uint8_t *place = outlet_find(outlet, piece);
        if (place)
            offset = (size_t)(place - outlet->memory->data);
        else if (json_array_size(gaps) >= HANDOVER_MOST_GAPS || (size < OUTLET_LEAST_BYTES && !outlet->cache) ||
                 !outlet_claim(outlet, size, &offset))
            continue;
        else if (outlet->cache)
            TRY(cache_export(outlet->cache, piece, outlet->memory->data + offset));
        else
            TRY(run_copy((Copy){outlet->memory->data + offset, piece->data, size}));
        json_array_append_new(gaps, json_pack("[IIiI]", (json_int_t)(at - size), (json_int_t)size,
                                              handover->outlet_position, (json_int_t)offset));
        TRY(pieces_empty(body, i));
    }
    for (int i = 1; i < body->count; i++)
        TRY(buffer_fetch(body->pieces[i]));
    return STATUS_OK;
}

static Status write_arrays(Handover *handover, Pieces *body, json_t *header)
{
    Status status = move_arrays(handover, body, header);
    if (handover->outlet.cache)
        TRY(cache_await_exports(handover->outlet.cache));
    return status;
}

static Status write_reply(Handover *handover, Reply *reply, Arena *arena)
{
    json_t *header = json_object();
    TRY(json_defer(arena, header));
    if (reply->summary_header && !handover->outputs.were_written)
        TRY(write_file(&handover->outputs, reply, arena));
    if (handover->outputs.were_written) {
        json_object_set_new(header, "written", json_true());
        TRY(pieces_empty(&reply->body, 0));
    }
    if (!reply->summary_header && handover->outlet.memory)
        TRY(write_arrays(handover, &reply->body, header));
    TRY(json_check_memory());
    Writer text = {0};
    json_text_write(&text, NULL, header, 0);
    writer_bytes(&text, "", 1);
    return writer_finish(&text, &reply->handover_header);
}

Status handover_write(Handover *handover, Reply *reply)
{
    Arena arena = {0};
    Status status = write_reply(handover, reply, &arena);
    arena_release(&arena);
    TRY_FIELD(HANDOVER_FIELD, status);
    return STATUS_OK;
}

size_t handover_bytes_to_write(const Handover *handover, const Object *result)
{
    Outlet outlet = handover->outlet;
    size_t bytes = 0, offset;
    for (const Member *member = result->members; member < result->members + result->member_count; member++) {
        const Buffer *buffer = member->array.buffer;
        size_t size = array_bytes(&member->array);
        if (outlet_find(&outlet, buffer))
            continue;
        if (buffer_is_on_host(buffer))
            bytes += outlet.memory ? size : 0;
        else if (!outlet.cache || !outlet_claim(&outlet, size, &offset))
            bytes += size;
    }
    return bytes;
}
