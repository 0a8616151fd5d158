/* Reads the input as a file whose extension is the target, then writes what it held in one of the formats. Some inputs
 * are also read while they arrive. */
#include "protocol/formats/formats.h"
#include "protocol/object_check.h"
#include "setup.h"

#include <isa-l/crc.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static const char *const written[] = {"safetensors", "npy", "ply",     "obj",    "stl",         "csv", "las",
                                      "geojson",     "tif", "png",     "nrrd",   "nii",         "mrc", "colmap_map",
                                      "bal",         "nvm", "bundler", "colmap", "colmap_text", "laz"};

/* Nearly every change to an E57 file would otherwise be stopped by its pages' checksums. */
static Status mend_checksums(Arena *arena, Buffer **content)
{
    enum { PAGE = 1024, PAGE_DATA = 1020 };
    TRY(buffer_copy((*content)->data, (*content)->size, content));
    for (size_t page = 0; page + PAGE <= (*content)->size; page += PAGE) {
        uint32_t sum = __builtin_bswap32(~crc32_iscsi((*content)->data + page, PAGE_DATA, UINT32_MAX));
        memcpy((*content)->data + page + PAGE_DATA, &sum, sizeof sum);
    }
    return buffer_defer(arena, *content);
}

static Status read_and_write(Arena *arena, Buffer *input, json_t *warnings)
{
    File file = {.content = input};
    snprintf(file.name, sizeof file.name, "input.%s", fuzz_target);
    if (strcmp(fuzz_target, "e57") == 0)
        TRY(mend_checksums(arena, &file.content));
    Object *object;
    TRY(object_new_in(arena, KIND_NONE, &object));
    TRY(formats_read(&file, 1, &(FileOptions){0}, ALL_KINDS, warnings, object));
    TRY(object_check(object, ALL_KINDS));
    Buffer *content;
    TRY(formats_write(written[input->size % COUNT_OF(written)], object, warnings, NULL, &content));
    return buffer_defer(arena, content);
}

/* ---- While it arrives ---- */

enum { LONG_BYTES = 400 << 10, PIECE_BYTES = 9973, ARRIVING_SHARE = 32 };

static Status arrive(Arrival *arrival, size_t size)
{
    arrival->size = MIN(arrival->size + PIECE_BYTES, arrival->most);
    arrival->is_whole = arrival->size == arrival->most;
    ASAN_UNPOISON_MEMORY_REGION(arrival->data, arrival->size);
    return STATUS_OK;
}

/* A short file is whole before its reader starts, so the input's last lines are repeated. */
static Status lengthen(Arena *arena, const Buffer *input, Buffer **longer)
{
    const uint8_t *end = input->data + input->size, *line = memchr(end - input->size / 2, '\n', input->size / 2);
    const uint8_t *tail = line && line + 1 < end ? line + 1 : input->data;
    size_t tail_bytes = (size_t)(end - tail), repeats = LONG_BYTES / tail_bytes;
    TRY(buffer_new(input->size + repeats * tail_bytes, longer));
    memcpy((*longer)->data, input->data, input->size);
    for (size_t i = 0; i < repeats; i++)
        memcpy((*longer)->data + input->size + i * tail_bytes, tail, tail_bytes);
    return buffer_defer(arena, *longer);
}

static Status read_arriving(const File *file, json_t *warnings, Object *object)
{
    Arrival arrival = {file->content->data, .most = file->content->size, .wait = arrive};
    size_t size;
    TRY(formats_foresee_size(file->name, &arrival, &size));
    if (!size && !formats_read_from_front(file->name))
        return STATUS_CANCELED;
    return formats_read_arriving(file->name, &arrival, size, ALL_KINDS, warnings, object);
}

static Status to_bytes(Arena *arena, const Object *object, json_t *warnings, Buffer **bytes)
{
    TRY(formats_write("safetensors", object, warnings, NULL, bytes));
    return buffer_defer(arena, *bytes);
}

/* It may give up, but it must not touch a byte that has yet to come, or differ from a reader of the whole file. */
static Status compare_arriving(Arena *arena, const Buffer *input, json_t *warnings)
{
    File file = {0};
    Object *early, *late;
    Buffer *found, *expected;
    snprintf(file.name, sizeof file.name, "input.%s", fuzz_target);
    TRY(lengthen(arena, input, &file.content));
    TRY(object_new_in(arena, KIND_NONE, &early));
    TRY(object_new_in(arena, KIND_NONE, &late));
    ASAN_POISON_MEMORY_REGION(file.content->data, file.content->size);
    Status status = read_arriving(&file, warnings, early);
    ASAN_UNPOISON_MEMORY_REGION(file.content->data, file.content->size);
    TRY(status);
    status = formats_read(&file, 1, &(FileOptions){0}, ALL_KINDS, warnings, late);
    if (status == STATUS_INVALID_ARGUMENT)
        abort();
    TRY(status);
    TRY(to_bytes(arena, early, warnings, &found));
    TRY(to_bytes(arena, late, warnings, &expected));
    if (found->size != expected->size || memcmp(found->data, expected->data, found->size) != 0)
        abort();
    return STATUS_OK;
}

void fuzz_input(Buffer *input)
{
    Arena arena = {0};
    json_t *warnings = json_array();
    expect_no_fault(read_and_write(&arena, input, warnings));
    if (input->size % ARRIVING_SHARE == 1)
        expect_no_fault(compare_arriving(&arena, input, warnings));
    json_decref(warnings);
    arena_release(&arena);
}
