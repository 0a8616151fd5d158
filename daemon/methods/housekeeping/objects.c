#include "daemon/calls/call.h"
#include "daemon/methods/housekeeping/description.h"
#include "protocol/methods/housekeeping.h"
#include "protocol/object_check.h"

static Status describe(Call *call, const Object *object, const char *handle)
{
    call->result_json = json_pack("{ss ss*}", "kind", kind_name(object->kind), "handle", handle);
    return object_describe(object, call->job.summary);
}

static Status put_serve(Call *call, const ObjectRequest *request)
{
    Handle handle;
    TRY(describe(call, request->object, NULL));
    TRY(store_put(request->object, &handle));
    json_object_set_new(call->result_json, "handle", json_string(handle.text));
    return STATUS_OK;
}
SERVING_HANDLER(put, ObjectRequest, false);

static Status describe_serve(Call *call, const ObjectRequest *request)
{
    return describe(call, request->object, call->handle_count ? call->handles[0].handle : NULL);
}
SERVING_HANDLER(describe, ObjectRequest, false);

static Status no_such_array(const Object *object, const char *name)
{
    const char *names[OBJECT_MAX_MEMBERS + 1] = {0};
    for (int i = 0; i < object->member_count; i++)
        names[i] = object->members[i].name;
    return INVALID_FIELD("outputs", "this %s has no array \"%s\"; it has %s", kind_name(object->kind), name,
                         names[0] ? names_text(names).text : "none");
}

static Status get_serve(Call *call, const ObjectRequest *request)
{
    const Object *object = request->object;
    call->format = request->format;
    if (!request->outputs) {
        call->result = object_retain(object);
        return STATUS_OK;
    }
    TRY(object_new(object->kind, &call->result));
    TRY(object_copy_attributes(call->result, object));
    for (int i = 0; i < object->member_count && formats_want_sites(request->format); i++)
        if (!object_is_field(object, object->members[i].name))
            TRY(object_put(call->result, object->members[i].name, &object->members[i].array));
    for (size_t i = 0; i < json_array_size(request->outputs); i++) {
        const char *name = json_string_value(json_array_get(request->outputs, i));
        const Array *array = object_find(object, name);
        TRY(array ? object_put(call->result, name, array) : no_such_array(object, name));
    }
    return STATUS_OK;
}
SERVING_HANDLER(get, ObjectRequest, false);

static Status list_serve(Call *call, const PageRequest *request)
{
    call->result_json = json_object();
    store_list(request->page_token, (int)request->page_size, call->result_json);
    return STATUS_OK;
}
SERVING_HANDLER(list, PageRequest, false);

static Status delete_serve(Call *call, const DeleteRequest *request)
{
    TRY_FIELD("object", store_delete(request->object));
    return STATUS_OK;
}
SERVING_HANDLER(delete, DeleteRequest, false);
