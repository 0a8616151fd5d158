#include "daemon/store/checked_file.h"

#include "daemon/store/digest.h"
#include "protocol/json_text.h"
#include "protocol/object_message.h"

#define JSON_SEAL ",\"checksum\":\""

enum { JSON_SEAL_BYTES = sizeof JSON_SEAL - 1 + DIGEST_DIGITS + 2 };

Status sealed_write(DiskPath path, Pieces *content)
{
    Digest digest;
    Buffer *seal;
    TRY(digest_pieces(content, &digest));
    TRY(buffer_copy(digest.text, DIGEST_DIGITS, &seal));
    TRY(pieces_add(content, seal));
    return disk_write(path, content);
}

Status sealed_write_object(DiskPath path, const Object *object)
{
    Pieces content = {0};
    Status status = object_encode(object, 0, &content);
    if (status == STATUS_OK)
        status = sealed_write(path, &content);
    pieces_release(&content);
    return status;
}

/* `checksum` is NULL for a sealed file. */
static Status read_checked(DiskPath path, const char *checksum, Buffer **content)
{
    Buffer *file;
    Status status = disk_read(path, &file);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? FAIL(STATUS_DATA_LOSS, "the stored file %s is gone", path.text) : status;
    size_t seal = checksum ? 0 : DIGEST_DIGITS, size = file->size - seal;
    if (file->size < seal || memcmp(digest_bytes(file->data, size).text,
                                    checksum ? checksum : (char *)file->data + size, DIGEST_DIGITS) != 0)
        status = FAIL(STATUS_DATA_LOSS, "the stored file %s is damaged: its checksum does not match", path.text);
    else
        status = buffer_slice(file, 0, size, content);
    buffer_release(file);
    return status;
}

Status sealed_read(DiskPath path, Buffer **content)
{
    return read_checked(path, NULL, content);
}

Status checked_read_object(DiskPath path, Object **object)
{
    const char *suffix = strstr(strrchr(path.text, '/'), STORED_SUFFIX);
    Buffer *content;
    TRY(read_checked(path, suffix ? suffix - DIGEST_DIGITS : NULL, &content));
    Status status = object_new(KIND_NONE, object);
    if (status == STATUS_OK) {
        (*object)->has_handle = true;
        if ((status = object_decode(content, *object)) != STATUS_OK)
            object_release(*object);
    }
    buffer_release(content);
    return status;
}

Status sealed_write_json(DiskPath path, const json_t *object)
{
    TRY(json_check_memory());
    Writer text = {0};
    json_text_write(&text, NULL, object, 0);
    if (text.status == STATUS_OK) {
        text.size--; /* its closing brace */
        writer_printf(&text, JSON_SEAL "%s\"}", digest_bytes(text.data, text.size).text);
    }
    Buffer *content;
    TRY(writer_finish(&text, &content));
    Status status = disk_write(path, &(Pieces){&content, 1, content->size});
    buffer_release(content);
    return status;
}

Status sealed_parse_json(const Buffer *text, json_t **object)
{
    Status status = json_parse(text->data, text->size, object);
    if (status != STATUS_OK)
        return status == STATUS_INVALID_ARGUMENT ? STATUS_DATA_LOSS : status;
    const char *checksum = json_string_value(json_object_get(*object, "checksum"));
    if (checksum && (text->size < JSON_SEAL_BYTES ||
                     strcmp(checksum, digest_bytes(text->data, text->size - JSON_SEAL_BYTES).text) != 0)) {
        json_decref(*object);
        return STATUS_DATA_LOSS;
    }
    json_object_del(*object, "checksum");
    return STATUS_OK;
}
