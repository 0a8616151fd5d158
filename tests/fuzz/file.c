/* Reads the input as a file whose extension is the target, then writes what it held in one of the formats. */
#include "protocol/formats/formats.h"
#include "protocol/object_check.h"
#include "setup.h"

#include <isa-l/crc.h>
#include <stdio.h>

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

void fuzz_input(Buffer *input)
{
    Arena arena = {0};
    json_t *warnings = json_array();
    expect_no_fault(read_and_write(&arena, input, warnings));
    json_decref(warnings);
    arena_release(&arena);
}
