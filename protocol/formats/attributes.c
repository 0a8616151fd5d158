#include "protocol/formats/attributes.h"

#include "protocol/formats/encoding.h"
#include "protocol/text.h"

static Status check_memory(int failed)
{
    if (failed)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "no host memory is left for the file's attributes; raise --host-memory");
    return STATUS_OK;
}

Status object_set_attribute(Object *object, const char *name, json_t *value)
{
    return check_memory(json_object_set_new(object->attributes, name, value));
}

Status object_add_list(Object *object, const char *name, json_t **list)
{
    *list = json_array();
    return object_set_attribute(object, name, *list);
}

static Status list_add_recoded(Arena *arena, json_t *list, const char *text, size_t length)
{
    Buffer *name;
    TRY(buffer_copy(text, length, &name));
    TRY(buffer_defer(arena, name));
    TRY(recode_windows_1252(arena, &name));
    return check_memory(json_array_append_new(list, text_to_json((const char *)name->data, name->size)));
}

Status list_add_text(json_t *list, const char *text, size_t length)
{
    json_t *valid = json_stringn(text, length);
    if (valid)
        return check_memory(json_array_append_new(list, valid));
    Arena arena = {0};
    Status status = list_add_recoded(&arena, list, text, length);
    arena_release(&arena);
    return status;
}
