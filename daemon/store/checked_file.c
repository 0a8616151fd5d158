#include "daemon/store/checked_file.h"

#include "daemon/store/digest.h"
#include "protocol/object_message.h"

Status sealed_write(const char *path, Pieces *content)
{
    Digest digest;
    Buffer *seal;
    TRY(digest_pieces(content, &digest));
    TRY(buffer_copy(digest.text, DIGEST_DIGITS, &seal));
    TRY(pieces_add(content, seal));
    return disk_write(path, content);
}

Status sealed_write_object(const char *path, const Object *object)
{
    Pieces content = {0};
    Status status = object_encode(object, 0, &content);
    if (status == STATUS_OK)
        status = sealed_write(path, &content);
    pieces_release(&content);
    return status;
}

/* `checksum` is NULL for a sealed file. */
static Status read_checked(const char *path, const char *checksum, Buffer **content)
{
    Buffer *file;
    Status status = disk_read(path, &file);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? FAIL(STATUS_DATA_LOSS, "the stored file %s is gone", path) : status;
    size_t seal = checksum ? 0 : DIGEST_DIGITS, size = file->size - seal;
    if (file->size < seal || memcmp(digest_bytes(file->data, size).text,
                                    checksum ? checksum : (char *)file->data + size, DIGEST_DIGITS) != 0)
        status = FAIL(STATUS_DATA_LOSS, "the stored file %s is damaged: its checksum does not match", path);
    else
        status = buffer_slice(file, 0, size, content);
    buffer_release(file);
    return status;
}

Status sealed_read(const char *path, Buffer **content)
{
    return read_checked(path, NULL, content);
}

Status checked_read_object(const char *path, Object **object)
{
    const char *suffix = strstr(path, STORED_SUFFIX);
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
