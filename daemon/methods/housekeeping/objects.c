#include "daemon/engine/names.h"
#include "daemon/methods/housekeeping/description.h"
#include "protocol/methods/housekeeping.h"
#include "protocol/object_check.h"

static Status describe(Job *job, const Object *object, const char *handle)
{
    job->result_json = json_pack("{ss ss*}", "kind", kind_name(object->kind), "handle", handle);
    return object_describe(object, job->summary);
}

static Status choose_name(const Job *job, const char *given, ObjectName *name)
{
    *name = given ? (ObjectName){""} : input_name(job, "object");
    for (size_t i = 0; given && given[i]; i++) {
        if (i + 1 == sizeof name->text || (unsigned char)given[i] < ' ' || given[i] == 0x7f)
            return INVALID_FIELD("name", "must be at most %zu bytes of printable text", sizeof name->text - 1);
        name->text[i] = given[i];
    }
    return STATUS_OK;
}

static Status put_serve(Job *job, const ObjectRequest *request)
{
    Handle handle;
    ObjectName name;
    TRY(choose_name(job, request->name, &name));
    TRY(describe(job, request->object, NULL));
    TRY(store_put(job->space, request->object, &handle));
    json_object_set_new(job->result_json, "handle", json_string(handle.text));
    if ((request->name || name.text[0]) && store_set_name(job->space, handle.text, &name) != STATUS_OK)
        JOB_WARN(job, "The object is stored, but not its name: %s.", error_last()->message);
    return STATUS_OK;
}
SERVING_HANDLER(put, ObjectRequest);

static Status describe_serve(Job *job, const ObjectRequest *request)
{
    TRY(describe(job, request->object, job->handle_count ? job->handles[0].text : NULL));
    return object_describe_topology(request->object, job->summary);
}
SERVING_HANDLER(describe, ObjectRequest);

static Status no_such_array(const Object *object, const char *name)
{
    const char *names[OBJECT_MAX_MEMBERS + 1] = {0};
    for (int i = 0; i < object->member_count; i++)
        names[i] = object->members[i].name;
    return INVALID_FIELD("outputs", "this %s has no array \"%s\"; it has %s", kind_name(object->kind), name,
                         names[0] ? names_text(names).text : "none");
}

static Status get_serve(Job *job, const ObjectRequest *request)
{
    const Object *object = request->object;
    job->request.options.format = request->format;
    if (!request->outputs) {
        job->result = object_retain(object);
        return STATUS_OK;
    }
    TRY(object_new(object->kind, &job->result));
    TRY(object_copy_attributes(job->result, object));
    for (int i = 0; i < object->member_count && formats_want_sites(request->format); i++)
        if (!object_is_field(object, object->members[i].name))
            TRY(object_put(job->result, object->members[i].name, &object->members[i].array));
    for (size_t i = 0; i < json_array_size(request->outputs); i++) {
        const char *name = json_string_value(json_array_get(request->outputs, i));
        const Array *array = object_find(object, name);
        TRY(array ? object_put(job->result, name, array) : no_such_array(object, name));
    }
    return STATUS_OK;
}
SERVING_HANDLER(get, ObjectRequest);

static Status list_serve(Job *job, const PageRequest *request)
{
    job->result_json = json_object();
    store_list(job->space, request->page_token, (int)request->page_size, job->result_json);
    return STATUS_OK;
}
SERVING_HANDLER(list, PageRequest);

static Status delete_serve(Job *job, const DeleteRequest *request)
{
    TRY_FIELD("object", store_delete(job->space, request->object));
    return STATUS_OK;
}
SERVING_HANDLER(delete, DeleteRequest);
