#include "protocol/formats/bundle/tar.h"

#include "common/interruption.h"
#include "protocol/formats/output.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

enum { BLOCK_BYTES = 512 };

static void free_archive(void *archive)
{
    archive_free(archive);
}

static Status defer_archive(Arena *arena, struct archive *archive)
{
    return archive ? arena_defer(arena, free_archive, archive)
                   : FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for libarchive");
}

Status tar_list(const Reading *reading, const File **files, int *count)
{
    Writer *list;
    TRY(writer_new(reading->arena, &list));
    struct archive *tar = archive_read_new();
    TRY(defer_archive(reading->arena, tar));
    archive_read_support_format_tar(tar);
    size_t size = reading->content->size, end = 0;
    struct archive_entry *entry;
    int outcome = archive_read_open_memory(tar, reading->content->data, size);
    while (outcome == ARCHIVE_OK &&
           ((outcome = archive_read_next_header(tar, &entry)) == ARCHIVE_OK || outcome == ARCHIVE_WARN)) {
        TRY(interruption_check());
        size_t start = (size_t)archive_filter_bytes(tar, 0), length = (size_t)archive_entry_size(entry);
        outcome = archive_read_data_skip(tar);
        end = (size_t)archive_filter_bytes(tar, 0);
        const char *path = archive_entry_pathname(entry);
        if (outcome != ARCHIVE_OK || !path || archive_entry_filetype(entry) != AE_IFREG || length > end - start)
            continue;
        File file = {0};
        snprintf(file.name, sizeof file.name, "%s", strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
        TRY(buffer_slice(reading->content, start, length, &file.content));
        TRY(buffer_defer(reading->arena, file.content));
        writer_bytes(list, &file, sizeof file);
    }
    if (outcome != ARCHIVE_EOF || size - end < BLOCK_BYTES) /* a block of zeros ends a whole archive */
        return INVALID("byte %zu: the file is cut off, or this is no tar header", end);
    *files = (const File *)list->data;
    *count = (int)(list->size / sizeof(File));
    return list->status;
}

static la_ssize_t append(struct archive *tar, void *writing, const void *bytes, size_t size)
{
    output_bytes(writing, bytes, size); /* whose writer remembers a failure */
    return (la_ssize_t)size;
}

Status tar_write(const Writing *writing, const File *files, int count)
{
    struct archive *tar = archive_write_new();
    TRY(defer_archive(writing->arena, tar));
    archive_write_set_bytes_per_block(tar, 0); /* so that it passes a file on whole */
    size_t size = 2 * BLOCK_BYTES;
    for (int i = 0; i < count; i++)
        size += files[i].content->size + 2 * BLOCK_BYTES;
    output_expect(writing, size);
    struct archive_entry *entry = archive_entry_new();
    bool works = entry && archive_write_set_format_pax_restricted(tar) == ARCHIVE_OK &&
                 archive_write_open(tar, (void *)writing, NULL, append, NULL) == ARCHIVE_OK;
    for (const File *file = files; works && file < files + count; file++) {
        archive_entry_set_pathname(entry, file->name);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, (la_int64_t)file->content->size);
        works = archive_write_header(tar, entry) == ARCHIVE_OK &&
                archive_write_data(tar, file->content->data, file->content->size) == (la_ssize_t)file->content->size;
    }
    archive_entry_free(entry);
    works = works && archive_write_close(tar) == ARCHIVE_OK;
    return works ? writing->out->status : FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for libarchive");
}
