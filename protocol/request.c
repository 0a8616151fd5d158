#include "protocol/request.h"

#include "protocol/field_value.h"
#include "protocol/file_options.h"
#include "protocol/object_check.h"
#include "protocol/object_message.h"

#include <math.h>

typedef struct {
    const Message *message;
    const Resolver *resolver;
    Request *request;
    Arena *arena;
} Parser;

static Status read_fields(const Parser *parser, const Field *fields, const json_t *json, void *target);
static Status refuse_unknown(const json_t *json, const Field *fields, const Field *more);

/* A handle is its text, or the {"kind", "handle"} of an earlier answer. */
static const char *handle_in(const Parser *parser, const json_t *value)
{
    if (json_is_object(value))
        value = json_object_get(value, "handle");
    return message_attachment(parser->message, value) ? NULL : json_string_value(value);
}

typedef struct {
    const char *crs, *units, *up, *columns;
    double lod;
    Array spacing;
} GivenOptions;

const Field file_option_fields[] = {
    {FIELD(GivenOptions, crs, FIELD_STRING)},
    {FIELD(GivenOptions, units, FIELD_STRING)},
    {FIELD(GivenOptions, up, FIELD_STRING)},
    {FIELD(GivenOptions, columns, FIELD_STRING)},
    {FIELD(GivenOptions, lod, FIELD_NUMBER), .range = BETWEEN(0, 9)},
    {FIELD(GivenOptions, spacing, FIELD_ARRAY), .shapes = "[] [2] [3]"},
    {0},
};

static Status read_fields_of_file(const Parser *parser, const json_t *value, FileOptions *options)
{
    GivenOptions given = {0};
    TRY(refuse_unknown(value, file_option_fields, (const Field[]){{.name = "file"}, {0}}));
    TRY(read_fields(parser, file_option_fields, value, &given));
    *options =
        (FileOptions){given.crs, given.units, given.up, given.columns, .has_lod = !isnan(given.lod), .lod = given.lod};
    for (; array_given(&given.spacing) && options->spacing_count < array_count(&given.spacing);
         options->spacing_count++)
        options->spacing[options->spacing_count] = array_get(&given.spacing, options->spacing_count);
    return STATUS_OK;
}

static Status read_unchecked_object(const Parser *parser, const json_t *value, KindSet wanted, Object **object)
{
    if (!message_attachment(parser->message, value) && !json_is_object(value) && !json_is_array(value))
        return INVALID("must be a handle, an object or a file");
    TRY(object_new_in(parser->arena, KIND_NONE, object));
    const Attachment *sent = message_files(parser->message, value);
    if (!sent)
        return object_from_message(parser->message, value, *object);
    FileOptions options = {0};
    if (json_is_object(value))
        TRY(read_fields_of_file(parser, value, &options));
    return parser->resolver->read_files(parser->resolver->context, sent->files, sent->file_count, &options, wanted,
                                        parser->request->warnings, *object);
}

/* Taken as a grid, such an array would give a plausible answer at places that nobody meant. */
static Status refuse_doubtful_sites(const Object *object, bool is_file)
{
    const Array *bare = object->kind == KIND_NONE && object->member_count == 1 ? object_find(object, "values") : NULL;
    if (bare && bare->rank == 2 && bare->shape[1] >= 4 && bare->shape[1] <= 9)
        return INVALID("an array of the shape %s could be points with further columns, or a grid; %s",
                       array_shape_text(bare).text,
                       is_file ? "give the file's `columns`, such as x,y,z,intensity, or its `spacing`"
                               : "give {\"points\": array[:, :3]}, or {\"values\": array}");
    if (bare && bare->rank == 2 && bare->shape[1] > 9 && (bare->shape[0] == 2 || bare->shape[0] == 3))
        return INVALID("an array of the shape %s could be points with a row for each coordinate, or a grid; %s",
                       array_shape_text(bare).text,
                       is_file ? "save it with a row for each point, or give the file's `spacing`"
                               : "give {\"points\": array.T}, or {\"values\": array}");
    if (bare && bare->rank == 3 && bare->shape[2] == 3)
        return INVALID("an array of the shape %s could be a batch of points, or a grid; %s",
                       array_shape_text(bare).text,
                       is_file ? "save it as [N, 3], or give the file's `spacing`"
                               : "give {\"points\": array.reshape(-1, 3)}, or {\"values\": array}");
    return STATUS_OK;
}

static Status find_object(const Parser *parser, const json_t *value, KindSet wanted, bool as_sites, Object **object)
{
    const char *handle = handle_in(parser, value);
    if (handle) {
        TRY(parser->resolver->find_handle(parser->resolver->context, handle, object));
        TRY(object_defer(parser->arena, *object));
        return object_require_kind(*object, wanted);
    }
    TRY(read_unchecked_object(parser, value, wanted, object));
    const Attachment *sent = message_files(parser->message, value);
    Status status = as_sites && wanted & CLOUDS && wanted & GRIDS ? refuse_doubtful_sites(*object, sent) : STATUS_OK;
    if (status == STATUS_OK)
        status = object_check(*object, wanted);
    if (status != STATUS_OK && sent)
        error_prefix("%s", sent->files[0].name);
    return status;
}

/* Exporters fill the columns for normals with zeros where they have none. What is stored stays as it was given. */
static Status hide_zero_normals(Arena *arena, Object **object)
{
    const Object *whole = *object;
    const Array *normals = object_positions(whole) ? object_find(whole, "normals") : NULL;
    if (!normals || !buffer_is_on_host(normals->buffer) || array_count(normals) == 0)
        return STATUS_OK;
    for (int64_t i = 0, count = array_count(normals); i < count; i++)
        if (array_get(normals, i) != 0)
            return STATUS_OK;
    TRY(object_new_in(arena, whole->kind, object));
    TRY(object_copy(*object, whole));
    (*object)->has_handle = whole->has_handle;
    object_remove(*object, "normals");
    return STATUS_OK;
}

static void take_object(Request *request, const Object *object, const Object **member)
{
    if (request->object_count < COUNT_OF(request->objects))
        request->objects[request->object_count++] = object;
    *member = object;
}

static Status read_object(const Parser *parser, const json_t *value, KindSet wanted, bool as_sites,
                          const Object **member)
{
    Object *object;
    TRY(find_object(parser, value, wanted, as_sites, &object));
    if (parser->request->method->computes)
        TRY(hide_zero_normals(parser->arena, &object));
    take_object(parser->request, object, member);
    return STATUS_OK;
}

/* ---- Several objects for one field ---- */

enum { JOINED_KINDS = MESHES | CLOUDS | POLYLINES | GRIDS };

bool field_joins(const Field *field)
{
    return field->type == FIELD_OBJECT && field->kinds & JOINED_KINDS;
}

static Status add_part(const Parser *parser, Object *object, const char *name, Writer *parts)
{
    TRY(hide_zero_normals(parser->arena, &object));
    writer_bytes(parts, &(Part){object, name}, sizeof(Part));
    return parts->status;
}

/* Each file that leads others, or stands alone, is a part. */
static Status read_parts_of_files(const Parser *parser, const json_t *value, KindSet wanted, Writer *parts)
{
    const Resolver *resolver = parser->resolver;
    const Attachment *sent = message_files(parser->message, value);
    FileOptions options = {0};
    if (json_is_object(value))
        TRY(read_fields_of_file(parser, value, &options));
    File *group;
    TRY(ARENA_NEW(parser->arena, (size_t)sent->file_count, &group));
    for (int leader = 0; leader < sent->file_count; leader++) {
        int count = 0;
        for (int file = 0; file < sent->file_count; file++)
            if (resolver->goes_with(sent->files, sent->file_count, file, leader))
                group[count++] = sent->files[file];
        if (count == 0)
            continue;
        Object *object;
        TRY(object_new_in(parser->arena, KIND_NONE, &object));
        TRY(resolver->read_files(resolver->context, group, count, &options, wanted, parser->request->warnings, object));
        Status status = object_check(object, wanted);
        if (status != STATUS_OK)
            error_prefix("%s", sent->files[leader].name);
        TRY(status);
        TRY(add_part(parser, object, sent->files[leader].name, parts));
    }
    return STATUS_OK;
}

static Status read_part(const Parser *parser, const json_t *value, const char *name, KindSet wanted, Writer *parts)
{
    if (message_files(parser->message, value))
        return read_parts_of_files(parser, value, wanted, parts);
    Object *object;
    TRY(find_object(parser, value, wanted, false, &object));
    return add_part(parser, object, name, parts);
}

static bool is_number_text(const char *key)
{
    return *key && !key[strspn(key, "0123456789")];
}

/* A file among numbered members gets the options that stand beside those. */
static Status with_shared_options(const Parser *parser, const json_t *members, const json_t **value)
{
    const char *key;
    json_t *option, *own = NULL;
    json_object_foreach ((json_t *)members, key, option) {
        if (is_number_text(key))
            continue;
        if (!message_files(parser->message, *value))
            return INVALID_FIELD(key, "is an option for files, but not all of these are files");
        if (!own) {
            own = json_is_object(*value) ? json_copy((json_t *)*value) : json_pack("{sO}", "file", *value);
            TRY(json_defer(parser->arena, own));
            *value = own;
        }
        if (!json_object_get(own, key))
            json_object_set(own, key, option);
    }
    return STATUS_OK;
}

/* 0 unless the value lists objects. A list of numbers, or of lists, is an array. */
static size_t count_listed(const json_t *value)
{
    const json_t *first = json_array_get(value, 0);
    if (json_is_string(first) || json_is_object(first))
        return json_array_size(value);
    size_t count = 0;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        if (is_number_text(key))
            count++;
        else if (!fields_find(file_option_fields, key))
            return 0;
    }
    return count;
}

static Status read_listed(const Parser *parser, const json_t *list, size_t index, KindSet wanted, Writer *parts)
{
    json_t *name = json_sprintf("input %zu", index);
    TRY(json_defer(parser->arena, name));
    const char *key = json_string_value(name) + strlen("input ");
    const json_t *value = json_is_array(list) ? json_array_get(list, index) : json_object_get(list, key);
    if (!value)
        return INVALID_FIELD(key, "is missing; number the inputs from 0");
    TRY(with_shared_options(parser, list, &value));
    Status status = read_part(parser, value, json_string_value(name), wanted, parts);
    if (status == STATUS_INVALID_ARGUMENT && !message_files(parser->message, value))
        error_prefix("%s", json_string_value(name));
    return status;
}

static Status read_joined(const Parser *parser, const Field *field, const json_t *value, const Object **member)
{
    const Attachment *sent = message_files(parser->message, value);
    size_t listed = count_listed(value);
    bool may_be_model = field->kinds & BUNDLES; /* whose files are read together */
    if (!listed && (!sent || sent->file_count == 1 || may_be_model))
        return read_object(parser, value, field->kinds, false, member);
    Writer *list;
    TRY(writer_new(parser->arena, &list));
    if (!listed)
        TRY(read_parts_of_files(parser, value, field->kinds, list));
    for (size_t i = 0; i < listed; i++)
        TRY(read_listed(parser, value, i, listed > 1 ? field->kinds & JOINED_KINDS : field->kinds, list));
    const Part *parts = (const Part *)list->data;
    int count = (int)(list->size / sizeof *parts);
    Object *joined = NULL;
    if (count > 1) {
        TRY(object_new_in(parser->arena, KIND_NONE, &joined));
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only defaults have no resolver, and none is an object */
        TRY(parser->resolver->join(parser->resolver->context, parser->request, field->name, parts, count, joined));
    }
    take_object(parser->request, joined ? joined : parts->object, member);
    return STATUS_OK;
}

/* ---- Other fields ---- */

/* Where an array is asked for, a file or a handle gives its one array, or else its one field. */
static Status read_array_of_object(const Parser *parser, const Field *field, const json_t *value, Array *array)
{
    Object *object;
    if (handle_in(parser, value))
        TRY(find_object(parser, value, ALL_KINDS, false, &object));
    else
        TRY(read_unchecked_object(parser, value, CLOUDS | GRIDS, &object));
    if (field->role == ROLE_MASK && object->kind == KIND_GRID) {
        if (!handle_in(parser, value))
            TRY(object_check(object, GRIDS));
        parser->request->mask_grid = object;
    }
    const Member *member = object->members;
    if (object->member_count != 1 && object_pick_field(object, NULL, &member) != STATUS_OK)
        return INVALID("must be one array, but this %s has %d", kind_name(object->kind), object->member_count);
    TRY(buffer_fetch(member->array.buffer));
    *array = array_share(&member->array);
    return STATUS_OK;
}

/* Anything but 0 and nodata is on. */
static Status fit_mask(Array *array)
{
    if (array->dtype == DTYPE_BOOL)
        return STATUS_OK;
    Array flags = *array;
    flags.dtype = DTYPE_BOOL;
    TRY(array_allocate(&flags));
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        flags.buffer->data[i] = fabs(array_get(array, i)) > 0;
    array_release(array);
    *array = flags;
    return STATUS_OK;
}

static Status read_array(const Parser *parser, const Field *field, const json_t *value, Array *array)
{
    const char *handle = handle_in(parser, value);
    if (message_files(parser->message, value) ||
        (handle && kind_from_name(handle, strcspn(handle, "-")) != KIND_NONE) ||
        (field->role == ROLE_MASK && json_object_get(value, "values")))
        TRY(read_array_of_object(parser, field, value, array));
    else
        TRY(message_array(parser->message, value, array));
    Status status = field->role == ROLE_MASK ? fit_mask(array) : field_fit_array(field, array);
    TRY(buffer_defer(parser->arena, array->buffer));
    return status;
}

static Status read_labels(const Parser *parser, const json_t *value, Labels *labels)
{
    static const Field indices = {.dtype = DTYPE_I64, .shapes = "[N]", .range = AT_LEAST(0)};
    if (json_is_string(value) && !message_attachment(parser->message, value)) {
        json_t *list = json_pack("[O]", value);
        TRY(json_defer(parser->arena, list));
        value = list;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_is_string(json_array_get(value, i)))
            labels->names = value;
    if (!labels->names)
        return read_array(parser, &indices, value, &labels->indices);

    labels->indices = ARRAY_OF(DTYPE_I64, (int64_t)json_array_size(value));
    TRY(array_allocate(&labels->indices));
    TRY(buffer_defer(parser->arena, labels->indices.buffer));
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *label = json_array_get(value, i);
        double index = json_is_number(label) ? json_number_value(label) : -1;
        if (!json_is_string(label) && (index < 0 || !dtype_holds(DTYPE_I64, index)))
            return INVALID("entry [%zu] must be an index or a name", i);
        dtype_store(DTYPE_I64, array_data(&labels->indices), (int64_t)i, index);
    }
    return STATUS_OK;
}

static Status read_sites(const Parser *parser, const Field *field, const json_t *value, At *at)
{
    typedef struct {
        Array spacing;
        double margin;
    } Spacing;
    static const Field spacing_fields[] = {
        {FIELD(Spacing, spacing, FIELD_ARRAY), .required = true, .shapes = "[] [2] [3]", .range = ABOVE(0)},
        {FIELD(Spacing, margin, FIELD_NUMBER), .range = AT_LEAST(0)},
        {0},
    };
    size_t others = json_object_size(value) - !!json_object_get(value, "margin") - !!json_object_get(value, "kind");
    if (!json_object_get(value, "spacing") || others != 1)
        return read_object(parser, value, field->kinds ? field->kinds : KINDS_WITH_SITES, true, &at->object);

    Spacing given = {0};
    TRY(read_fields(parser, spacing_fields, value, &given));
    at->margin = given.margin;
    at->spacing_count = (int)array_count(&given.spacing);
    for (int axis = 0; axis < 3; axis++)
        at->spacing[axis] = array_get(&given.spacing, axis < at->spacing_count ? axis : at->spacing_count - 1);
    return STATUS_OK;
}

static Status refuse_unknown(const json_t *json, const Field *fields, const Field *more)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)json, key, value) {
        if (fields_find(fields, key) || fields_find(more, key))
            continue;
        Suggestion suggestion = {.typed = key};
        for (const Field *field = fields; field->name; field++)
            suggestion_offer(&suggestion, field->name);
        for (const Field *field = more; field && field->name; field++)
            suggestion_offer(&suggestion, field->name);
        return INVALID_FIELD(key, "is not a known field; did you mean `%s`?", suggestion.nearest);
    }
    return STATUS_OK;
}

static Status read_group(const Parser *parser, const Field *field, const json_t *value, Group *group)
{
    group->given = true;
    if (field->choices && json_is_string(value))
        return field_read_plain(field, parser->message, value, parser->arena, &group->choice);
    if (field->members->type == FIELD_FILE && !json_is_object(value)) {
        if (!message_files(parser->message, value))
            return INVALID("must be a file, or a JSON object such as {\"%s\": ...}", field->members[1].name);
        json_t *members = json_pack("{sO}", field->members->name, value);
        TRY(json_defer(parser->arena, members));
        value = members;
    }
    if (!json_is_object(value))
        return INVALID("must be a JSON object, such as {\"%s\": ...}", field->members[0].name);
    TRY(refuse_unknown(value, field->members, NULL));
    return read_fields(parser, field->members, value, group);
}

static Status read_file(const Parser *parser, const json_t *value, const File **file)
{
    const Attachment *sent = message_files(parser->message, value);
    if (!sent)
        return INVALID("must be a file that is sent with the request");
    *file = sent->files; /* any others are its sidecars */
    return STATUS_OK;
}

static bool is_field_name(const char *text)
{
    return text && (!strchr(text, '-') || kind_from_name(text, strcspn(text, "-")) == KIND_NONE);
}

static Status read_field(const Parser *parser, const Field *field, const json_t *value, void *member)
{
    switch (field->type) {
    case FIELD_ARRAY:
        return read_array(parser, field, value, member);
    case FIELD_LABELS:
        return read_labels(parser, value, member);
    case FIELD_OBJECT:
        if (field->choices && json_is_string(value) && is_field_name(handle_in(parser, value))) {
            ((ObjectOrName *)member)->name = json_string_value(value);
            return STATUS_OK;
        }
        return field_joins(field) ? read_joined(parser, field, value, member)
                                  : read_object(parser, value, field->kinds, false, member);
    case FIELD_SITES:
        return read_sites(parser, field, value, member);
    case FIELD_GROUP:
        return read_group(parser, field, value, member);
    case FIELD_FILE:
        return read_file(parser, value, member);
    case FIELD_HANDLE:
        *(const char **)member = handle_in(parser, value);
        return *(const char **)member ? STATUS_OK : INVALID("must be a handle");
    default:
        return field_read_plain(field, parser->message, value, parser->arena, member);
    }
}

/* Members whose absence is not all zeros. */
static void mark_absent(const Field *field, void *member)
{
    if (field->type == FIELD_INTEGER)
        *(int64_t *)member = INTEGER_ABSENT;
    else if (field->type == FIELD_NUMBER)
        *(double *)member = NAN;
    else if (field->type == FIELD_CHOICE)
        *(int *)member = -1;
    else if (field->type == FIELD_SITES)
        ((At *)member)->margin = NAN;
    else if (field->type == FIELD_GROUP)
        ((Group *)member)->choice = -1;
}

static Status read_fields(const Parser *parser, const Field *fields, const json_t *json, void *target)
{
    for (const Field *field = fields; field->name; field++) {
        void *member = (char *)target + field->offset;
        json_t *value = json_object_get(json, field->name);
        mark_absent(field, member);
        if (field->type == FIELD_NUMBER && json_is_null(value))
            *(double *)member = copysign(NAN, -1);
        if ((!value || json_is_null(value)) && field->fallback) {
            TRY(json_parse(field->fallback, strlen(field->fallback), &value));
            TRY(json_defer(parser->arena, value));
        }
        if (value && !json_is_null(value))
            TRY_FIELD(field->name, read_field(parser, field, value, member));
        else if (field->required && json)
            return INVALID_FIELD(field->name, "is required. %s", field->help ? field->help : "");
    }
    return STATUS_OK;
}

static Status choose_outputs(Request *request)
{
    const char *names[33] = {0};
    for (int i = 0; request->method->outputs && request->method->outputs[i].name; i++)
        names[i] = request->method->outputs[i].name;
    const json_t *wanted = request->options.outputs;
    request->outputs = wanted ? 0 : 1;
    if (wanted && (!names[0] || json_array_size(wanted) == 0))
        return names[0] ? INVALID("is empty; choose from %s", names_text(names).text)
                        : INVALID("%s has no outputs to choose from", request->method->name);
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *name = json_string_value(json_array_get(wanted, i));
        int position = names_find(names, name);
        if (position < 0)
            return INVALID("%s has no output \"%s\"; choose from %s", request->method->name, name,
                           names_text(names).text);
        request->outputs |= 1u << position;
    }
    return STATUS_OK;
}

static Status check_options(const Method *method, const CallOptions *options)
{
    if (options->keep && options->format)
        return INVALID_FIELD("format", "cannot go with `keep`; keep the result, then `get` it in this format");
    if (!options->parts.group.given)
        return STATUS_OK;
    if (!method->has_parts)
        return INVALID_FIELD("parts", "is for methods whose result is fields on sites, and %s is not one",
                             method->name);
    if (options->keep || options->format || options->background)
        return INVALID_FIELD("parts", "cannot go with `keep`, `format` or `background`");
    if (options->parts.overlap >= options->parts.size)
        return INVALID_FIELD("parts.overlap", "must be less than `size`");
    return STATUS_OK;
}

Status request_parse_options(const Method *method, const Message *message, Request *request)
{
    request->method = method;
    request->options.timeout = NAN;
    request->warnings = json_array();
    TRY(json_defer(&request->arena, request->warnings));
    TRY(refuse_unknown(message->json, method->fields, method->computes ? call_option_fields : NULL));
    if (!method->computes)
        return STATUS_OK;
    TRY(read_fields(&(Parser){message, NULL, request, &request->arena}, call_option_fields, message->json,
                    &request->options));
    TRY(check_options(method, &request->options));
    TRY_FIELD("outputs", choose_outputs(request));
    return STATUS_OK;
}

Status request_parse_fields(const Message *message, const Resolver *resolver, Request *request)
{
    request->object_count = 0;
    request->message = message;
    request->mask_grid = NULL;
    request->frames = NULL;
    request->joining = NULL;
    request->is_settled = false;
    TRY(arena_alloc_zeroed(&request->arena, request->method->request_size, &request->fields));
    TRY(read_fields(&(Parser){message, resolver, request, &request->arena}, request->method->fields, message->json,
                    request->fields));
    return json_check_memory();
}

Status request_of_defaults(const Method *method, Request *request)
{
    static const Message none;
    TRY(request_parse_options(method, &none, request));
    return request_parse_fields(&none, NULL, request);
}

void request_list_objects(Request *request)
{
    request->object_count = 0;
    for (const Field *field = request->method->fields; field->name; field++) {
        const void *member = (const char *)request->fields + field->offset;
        const Object *object = field->type == FIELD_OBJECT  ? *(const Object *const *)member
                               : field->type == FIELD_SITES ? ((const At *)member)->object
                                                            : NULL;
        if (object && request->object_count < COUNT_OF(request->objects))
            request->objects[request->object_count++] = object;
    }
}

const char *request_file_name(const Request *request, const char *field)
{
    const Attachment *sent = message_files(request->message, json_object_get(request->message->json, field));
    const char *name = sent ? sent->files[0].name : NULL;
    for (const char *at = name; at && *at; at++)
        if (*at == '/' || *at == '\\')
            name = at + 1;
    return name;
}

void request_release(Request *request)
{
    arena_release(&request->arena);
    *request = (Request){0};
}
