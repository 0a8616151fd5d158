/* Any object as a safetensors file, in the shape that it has in a request. */
#include "protocol/formats/format.h"
#include "protocol/formats/output.h"
#include "protocol/object_message.h"
#include "protocol/safetensors.h"

static Status read_safetensors(Reading *reading, Object *object)
{
    TRY(object_decode(reading->content, object));
    if (object->kind == KIND_NONE && object->member_count == 1 && !object_find(object, "points")) {
        Member only = object->members[0]; /* one tensor of any name is a bare array */
        TRY(object_put(object, "values", &only.array));
        if (object->member_count > 1)
            object_remove(object, only.name);
    }
    return STATUS_OK;
}

static Status write_safetensors(Writing *writing, const Object *object)
{
    Pieces pieces = {0};
    Status status = object_encode(object, 0, &pieces);
    output_expect(writing, pieces.size);
    for (int i = 0; i < pieces.count && status == STATUS_OK; i++)
        status = output_bytes(writing, pieces.pieces[i]->data, pieces.pieces[i]->size);
    pieces_release(&pieces);
    return status;
}

const Format safetensors_format = {
    .names = NAMES("safetensors"),
    .extensions = NAMES("safetensors"),
    .media_type = SAFETENSORS_MEDIA_TYPE,
    .writes = ALL_KINDS,
    .holds_text = true,
    .read = read_safetensors,
    .write = write_safetensors,
};
