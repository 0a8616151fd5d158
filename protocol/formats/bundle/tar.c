#include "protocol/formats/bundle/tar.h"

#include "protocol/formats/cursor.h"

#include <stddef.h>
#include <stdio.h>

enum { BLOCK = 512, MOST_FILES = 1 << 16 };

typedef struct {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], type, link[100], magic[8];
    char rest[247];
} Header;
_Static_assert(sizeof(Header) == BLOCK, "a header is one block");

static const Header blank;

static size_t padding(size_t size)
{
    return (BLOCK - size % BLOCK) % BLOCK;
}

static size_t checksum(Header header)
{
    memset(header.checksum, ' ', sizeof header.checksum);
    size_t sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

static size_t octal(const char *digits, size_t length)
{
    size_t value = 0;
    for (size_t i = 0; i < length; i++)
        if (digits[i] >= '0' && digits[i] <= '7')
            value = 8 * value + (size_t)(digits[i] - '0');
    return value;
}

static Status add_file(const Reading *reading, const Header *header, size_t offset, size_t size, Writer *list)
{
    size_t length = strnlen(header->name, sizeof header->name);
    const char *slash = memrchr(header->name, '/', length), *name = slash ? slash + 1 : header->name;
    File file = {0};
    memcpy(file.name, name, (size_t)(header->name + length - name));
    TRY(buffer_slice(reading->content, offset, size, &file.content));
    TRY(buffer_defer(reading->arena, file.content));
    writer_bytes(list, &file, sizeof file);
    return list->status;
}

Status tar_list(const Reading *reading, const File **files, int *count)
{
    Writer *list;
    TRY(writer_new(reading->arena, &list));
    for (Cursor cursor = cursor_over(reading->content); list->size < MOST_FILES * sizeof(File);) {
        Header header = CURSOR_GET(&cursor, Header);
        TRY(cursor_check(&cursor, "a tar header"));
        if (memcmp(&header, &blank, sizeof header) == 0) {
            *files = (const File *)list->data;
            *count = (int)(list->size / sizeof(File));
            return STATUS_OK;
        }
        if (octal(header.checksum, sizeof header.checksum) != checksum(header))
            return INVALID("byte %zu: this is no tar header", cursor_offset(&cursor) - BLOCK);
        size_t offset = cursor_offset(&cursor), size = octal(header.size, sizeof header.size);
        cursor_take(&cursor, size + padding(size));
        TRY(cursor_check(&cursor, "one of the archive's files"));
        if (header.type == '0' || header.type == '\0')
            TRY(add_file(reading, &header, offset, size, list));
    }
    return INVALID("the archive holds more than %d files; pack the model alone", MOST_FILES);
}

size_t tar_begin_file(Writer *out)
{
    writer_bytes(out, &blank, BLOCK);
    return out->size;
}

Status tar_end_file(Writer *out, size_t begin, const char *name)
{
    TRY(out->status);
    size_t size = out->size - begin;
    if (size >> 33)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "%s would be over the 8 GiB that tar holds; choose safetensors", name);
    Header header = {.mode = "0000644", .owner = "0000000", .group = "0000000", .time = "00000000000", .type = '0'};
    memcpy(header.magic, (char[]){'u', 's', 't', 'a', 'r', '\0', '0', '0'}, sizeof header.magic);
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.size, sizeof header.size, "%011zo", size);
    snprintf(header.checksum, sizeof header.checksum, "%07zo", checksum(header));
    memcpy(out->data + begin - BLOCK, &header, BLOCK);
    writer_bytes(out, &blank, padding(size));
    return STATUS_OK;
}

void tar_finish(Writer *out)
{
    writer_bytes(out, &blank, BLOCK);
    writer_bytes(out, &blank, BLOCK);
}
