#include "protocol/object_message.h"

#include "protocol/object_check.h"
#include "protocol/safetensors.h"
#include "protocol/text.h"
#include "protocol/text_field.h"

#include <stdio.h>

static const char *const grid_keys[] = {"shape", "origin", "spacing", "axes", NULL};

static Status read_member(const Message *message, const json_t *value, const char *name, Object *object)
{
    Array array;
    TRY(json_is_text_list(value) ? text_field_from_json(value, &array) : message_array(message, value, &array));
    Status status = object_put(object, name, &array);
    array_release(&array);
    return status;
}

/* A name with dots in it arrives as nested objects. */
static Status read_members(const Message *message, json_t *value, const char *name, Object *object)
{
    if (!json_is_object(value))
        return read_member(message, value, name, object);
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner) {
        char path[2 * MEMBER_NAME_LIMIT];
        snprintf(path, sizeof path, "%s.%s", name, key);
        TRY_FIELD(key, read_members(message, inner, path, object));
    }
    return STATUS_OK;
}

static Status require_plain(const Message *message, json_t *value)
{
    if (message_attachment(message, value))
        return INVALID("cannot be a tensor or a file; arrays that belong in `meta` go under `meta.arrays`");
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner)
        TRY_FIELD(key, require_plain(message, inner));
    return STATUS_OK;
}

static Status read_attribute(const Message *message, const char *name, json_t *value, Object *object)
{
    json_t *arrays = strcmp(name, "meta") == 0 ? json_object_get(value, "arrays") : NULL;
    if (json_is_object(arrays)) {
        TRY_FIELD("arrays", read_members(message, arrays, "meta.arrays", object));
        value = json_copy(value);
        json_object_del(value, "arrays");
    } else {
        json_incref(value);
    }
    Status status = require_plain(message, value);
    if (!json_is_object(value) || json_object_size(value) > 0)
        json_object_set(object->attributes, name, value);
    json_decref(value);
    return status;
}

static Status read_numbers(const Message *message, const json_t *value, int least, int most, double *numbers,
                           int *count)
{
    Array array;
    TRY(message_array(message, value, &array));
    int64_t given = array_count(&array);
    for (*count = 0; *count < given && *count < most; ++*count)
        numbers[*count] = array_get(&array, *count);
    array_release(&array);
    if (given < least || given > most)
        return least == most ? INVALID("must be %d numbers", most) : INVALID("must be %d to %d numbers", least, most);
    return STATUS_OK;
}

static Status read_shape(const Message *message, const json_t *value, Grid *grid)
{
    double sizes[3];
    int64_t shape[3];
    int rank;
    TRY(read_numbers(message, value, 2, 3, sizes, &rank));
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 0 || !dtype_holds(DTYPE_I64, sizes[axis]))
            return INVALID("must be whole numbers, 0 or more: [ny, nx] or [nz, ny, nx]");
        shape[axis] = (int64_t)sizes[axis];
    }
    grid_set_shape(grid, rank, shape);
    return STATUS_OK;
}

static Status read_grid_key(const Message *message, const char *key, const json_t *value, Grid *grid)
{
    int count;
    if (strcmp(key, "shape") == 0)
        return read_shape(message, value, grid);
    if (strcmp(key, "origin") == 0)
        return read_numbers(message, value, 2, 3, grid->origin, &count);
    if (strcmp(key, "axes") == 0) {
        double axes[9];
        TRY(read_numbers(message, value, 9, 9, axes, &count));
        memcpy(grid->axes, axes, sizeof axes);
        return STATUS_OK;
    }
    TRY(read_numbers(message, value, 1, 3, grid->spacing, &count));
    if (count == 1)
        grid->spacing[1] = grid->spacing[2] = grid->spacing[0];
    return STATUS_OK;
}

static Status read_kind(const json_t *value, Object *object)
{
    const json_t *kind = json_object_get(value, "kind");
    if (kind && !json_is_null(kind)) {
        object->kind =
            json_is_string(kind) ? kind_from_name(json_string_value(kind), json_string_length(kind)) : KIND_NONE;
        if (object->kind == KIND_NONE)
            return INVALID_FIELD("kind", "must be mesh, cloud, polyline, grid, bundle, weather or table");
        return STATUS_OK;
    }
    if (json_object_get(value, "vertices") || json_object_get(value, "points") || json_object_get(value, "time"))
        return STATUS_OK; /* object_check tells these apart */
    if (json_object_get(value, "values") || json_object_get(value, "shape") || json_object_get(value, "spacing"))
        object->kind = KIND_GRID;
    return STATUS_OK;
}

static Status read_key(const Message *message, const char *key, json_t *value, Object *object)
{
    if (json_is_null(value) || strcmp(key, "kind") == 0)
        return STATUS_OK;
    if (object->kind == KIND_GRID && names_find(grid_keys, key) >= 0)
        return read_grid_key(message, key, value, &object->grid);
    bool is_list_of_names = strstr(key, "_names") && json_is_array(value) && !json_is_number(json_array_get(value, 0));
    bool is_array = message_attachment(message, value) || (json_is_array(value) && !is_list_of_names);
    if (object_is_attribute(key) && !(is_array && object_allows_array_named(key)))
        return read_attribute(message, key, value, object);
    if (json_is_array(value) || json_is_object(value) || message_attachment(message, value))
        return read_members(message, value, key, object);
    Suggestion suggestion = {.typed = key};
    for (const char *const *known = NAMES("kind", "crs", "meta", "space", "units", "up", "shape", "origin", "spacing",
                                          "latitude", "longitude", "utc_offset");
         *known; known++)
        suggestion_offer(&suggestion, *known);
    return INVALID("is neither an array nor an attribute of this object; the nearest attribute is `%s`",
                   suggestion.nearest);
}

Status object_from_message(const Message *message, const json_t *value, Object *object)
{
    if (!json_is_object(value))
        return read_member(message, value, "values", object);
    TRY(read_kind(value, object));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        TRY_FIELD(key, read_key(message, key, member, object));
    return json_check_memory();
}

static json_t *numbers_to_json(const double *numbers, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_real(numbers[i] + 0.0)); /* no -0, so that equal grids get one handle */
    return list;
}

void object_attributes_to_json(const Object *object, json_t *json)
{
    const Grid *grid = &object->grid;
    if (object->kind == KIND_GRID && grid->rank > 0) { /* a result that is only a summary has just its kind */
        json_t *shape = json_array();
        for (int axis = grid->rank - 1; axis >= 0; axis--)
            json_array_append_new(shape, json_integer(grid->size[axis]));
        json_object_set_new(json, "shape", shape);
        json_object_set_new(json, "origin", numbers_to_json(grid->origin, grid->origin[2] != 0 ? 3 : grid->rank));
        json_object_set_new(json, "spacing", numbers_to_json(grid->spacing, grid->rank));
        if (grid_has_axes(grid))
            json_object_set_new(json, "axes",
                                json_pack("[ooo]", numbers_to_json(grid->axes[0], 3), numbers_to_json(grid->axes[1], 3),
                                          numbers_to_json(grid->axes[2], 3)));
    }
    json_object_update(json, object->attributes);
}

static json_t *meta_arrays(json_t *json)
{
    json_t *shared = json_object_get(json, "meta");
    if (!json_is_object(json_object_get(shared, "arrays"))) {
        json_t *meta = shared ? json_copy(shared) : json_object();
        json_object_set_new(meta, "arrays", json_object());
        json_object_set_new(json, "meta", meta);
    }
    return json_object_get(json_object_get(json, "meta"), "arrays");
}

Status object_to_message(const Object *object, Message *message, json_t *json)
{
    json_object_set_new(json, "kind", json_string(kind_name(object->kind)));
    object_attributes_to_json(object, json);
    for (int i = 0; i < object->member_count; i++) {
        const char *name = object->members[i].name;
        const Array *array = &object->members[i].array;
        json_t *value;
        if (text_field_strings(array))
            value = text_field_to_json(array);
        else
            TRY(message_attach(message, array, &value));
        if (strncmp(name, META_ARRAYS, strlen(META_ARRAYS)) == 0)
            json_object_set_new(meta_arrays(json), name + strlen(META_ARRAYS), value);
        else
            json_object_set_new(json, name, value);
    }
    return json_check_memory();
}

static Status encode_through(Message *message, const Object *object, int flags, Pieces *pieces)
{
    TRY(object_fetch(object));
    TRY(message_init(message));
    TRY(object_to_message(object, message, message->json));
    return safetensors_encode(message, flags, pieces);
}

Status object_encode(const Object *object, int flags, Pieces *pieces)
{
    Message message = {0};
    Status status = encode_through(&message, object, flags, pieces);
    message_release(&message);
    return status;
}

Status object_decode(Buffer *content, Object *object)
{
    Message message = {0};
    Status status = safetensors_decode(content, SIZE_MAX, &message);
    json_t *saved_answer = json_object_get(message.json, "result");
    if (status == STATUS_OK)
        status = object_from_message(&message, json_is_object(saved_answer) ? saved_answer : message.json, object);
    message_release(&message);
    return status;
}
