#include "protocol/object.h"

#include "protocol/text_field.h"

static const char *const kind_names[KIND_LIMIT] = {"array", "mesh",   "cloud",   "polyline",
                                                   "grid",  "bundle", "weather", "table"};

const char *kind_name(Kind kind)
{
    return kind_names[kind];
}

Kind kind_from_name(const char *name, size_t length)
{
    for (int kind = KIND_MESH; kind < KIND_LIMIT; kind++)
        if (strlen(kind_names[kind]) == length && memcmp(kind_names[kind], name, length) == 0)
            return (Kind)kind;
    return KIND_NONE;
}

static Status no_memory_for_attributes(void)
{
    return FAIL(STATUS_RESOURCE_EXHAUSTED, "no host memory is left for an object's attributes; raise --host-memory");
}

Status object_new(Kind kind, Object **object)
{
    Object *made;
    TRY(host_alloc(sizeof *made, &made));
    *made = (Object){
        .kind = kind,
        .grid = {.size = {1, 1, 1}, .spacing = {1, 1, 1}, .axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}},
        .attributes = json_object(),
        .references = 1,
    };
    if (!made->attributes) {
        host_free(made);
        return no_memory_for_attributes();
    }
    *object = made;
    return STATUS_OK;
}

static void release_deferred(void *object)
{
    object_release(object);
}

Status object_defer(Arena *arena, Object *object)
{
    return arena_defer(arena, release_deferred, object);
}

Status object_new_in(Arena *arena, Kind kind, Object **object)
{
    TRY(object_new(kind, object));
    return object_defer(arena, *object);
}

Object *object_retain(const Object *object)
{
    Object *shared = (Object *)object;
    __atomic_add_fetch(&shared->references, 1, __ATOMIC_RELAXED);
    return shared;
}

static void member_release(Member *member)
{
    array_release(&member->array);
    host_free(member->name);
}

void object_release(Object *object)
{
    if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (int i = 0; i < object->member_count; i++)
        member_release(&object->members[i]);
    host_free(object->members);
    json_decref(object->attributes);
    object_release(object->converted);
    json_decref(object->converted_how);
    host_free(object);
}

Member *object_member(const Object *object, const char *name)
{
    for (int i = 0; i < object->member_count; i++)
        if (strcmp(object->members[i].name, name) == 0)
            return &object->members[i];
    return NULL;
}

const Array *object_find(const Object *object, const char *name)
{
    const Member *member = object_member(object, name);
    return member ? &member->array : NULL;
}

Status object_put(Object *object, const char *name, const Array *array)
{
    Array given = *array; /* it may be one of this object's members, which are about to move */
    Member *member = object_member(object, name);
    if (!member) {
        if (object->member_count == OBJECT_MAX_MEMBERS)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "an object holds at most %d arrays", OBJECT_MAX_MEMBERS);
        TRY(host_resize((size_t)(object->member_count + 1) * sizeof *member, &object->members));
        member = &object->members[object->member_count];
        *member = (Member){0};
        TRY(host_alloc(strlen(name) + 1, &member->name));
        memcpy(member->name, name, strlen(name) + 1);
        object->member_count++;
    }
    Array replaced = member->array;
    member->array = array_share(&given);
    array_release(&replaced);
    return STATUS_OK;
}

static Status put_and_release(Object *object, const char *name, Array *array)
{
    Status status = object_put(object, name, array);
    array_release(array);
    return status;
}

Status object_add(Object *object, const char *name, Array layout, void *data_pointer)
{
    TRY(array_allocate(&layout));
    memcpy(data_pointer, &layout.buffer->data, sizeof(void *));
    return put_and_release(object, name, &layout);
}

Status object_adopt(Object *object, const char *name, Array layout, Writer *content)
{
    if (content->status == STATUS_OK && content->size != array_bytes(&layout))
        return FAIL(STATUS_INTERNAL, "%s has %zu bytes for the shape %s", name, content->size,
                    array_shape_text(&layout).text);
    TRY(writer_finish(content, &layout.buffer));
    return put_and_release(object, name, &layout);
}

void object_remove(Object *object, const char *name)
{
    Member *member = object_member(object, name);
    if (!member)
        return;
    member_release(member);
    object->member_count--;
    memmove(member, member + 1, (size_t)(object->members + object->member_count - member) * sizeof *member);
}

Status object_copy_attributes(Object *to, const Object *from)
{
    to->kind = from->kind;
    to->grid = from->grid;
    return json_object_update(to->attributes, from->attributes) == 0 ? STATUS_OK : no_memory_for_attributes();
}

Status object_copy(Object *to, const Object *from)
{
    for (int i = 0; i < from->member_count; i++)
        TRY(object_put(to, from->members[i].name, &from->members[i].array));
    return object_copy_attributes(to, from);
}

Status object_copy_place(Object *to, const Object *from)
{
    const char *const names[] = {"crs", "space", "units", "up"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        json_t *value = json_object_get(from->attributes, names[i]);
        if (value && json_object_set(to->attributes, names[i], value) != 0)
            return no_memory_for_attributes();
    }
    json_t *lonlat = object_meta(from, "lonlat");
    return lonlat ? object_set_meta(to, "lonlat", json_incref(lonlat)) : STATUS_OK;
}

const char *object_text(const Object *object, const char *attribute)
{
    return json_string_value(json_object_get(object->attributes, attribute));
}

json_t *object_meta(const Object *object, const char *key)
{
    return json_object_get(json_object_get(object->attributes, "meta"), key);
}

Status object_set_meta(Object *object, const char *key, json_t *value)
{
    /* A copy, because `meta` may be shared with the object that this one was made from. */
    json_t *shared = json_object_get(object->attributes, "meta");
    json_t *meta = shared ? json_copy(shared) : json_object();
    int failed = json_object_set_new(meta, key, value);
    failed |= json_object_set_new(object->attributes, "meta", meta);
    return failed ? no_memory_for_attributes() : STATUS_OK;
}

const Array *object_positions(const Object *object)
{
    if (object->kind == KIND_MESH || object->kind == KIND_POLYLINE)
        return object_find(object, "vertices");
    return object->kind == KIND_CLOUD || object->kind == KIND_BUNDLE ? object_find(object, "points") : NULL;
}

Array object_field_layout(const Object *object, Dtype dtype, int64_t channels)
{
    Array layout = {.dtype = dtype};
    const Array *positions = object_positions(object);
    if (object->kind == KIND_GRID)
        for (int axis = object->grid.rank - 1; axis >= 0; axis--)
            layout.shape[layout.rank++] = object->grid.size[axis];
    else
        layout.shape[layout.rank++] = positions ? positions->shape[0] : 0;
    if (channels)
        layout.shape[layout.rank++] = channels;
    return layout;
}

int64_t object_site_count(const Object *object)
{
    Array layout = object_field_layout(object, DTYPE_U8, 0);
    return array_count(&layout);
}

size_t object_bytes(const Object *object)
{
    size_t bytes = 0;
    for (int i = 0; i < object->member_count; i++)
        bytes += array_bytes(&object->members[i].array) + text_field_bytes(&object->members[i].array);
    return bytes;
}

size_t object_bytes_off_host(const Object *object)
{
    size_t bytes = 0;
    for (const Member *member = object->members; member < object->members + object->member_count; member++)
        bytes += buffer_is_on_host(member->array.buffer) ? 0 : array_bytes(&member->array);
    return bytes;
}

Status object_fetch(const Object *object)
{
    for (int i = 0; i < object->member_count; i++)
        TRY(buffer_fetch(object->members[i].array.buffer));
    return STATUS_OK;
}

bool grid_has_axes(const Grid *grid)
{
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            if (grid->axes[row][column] != (row == column))
                return true;
    return false;
}

void grid_set_shape(Grid *grid, int rank, const int64_t *numpy_shape)
{
    grid->rank = rank;
    for (int axis = 0; axis < 3; axis++)
        grid->size[axis] = axis < rank ? numpy_shape[rank - 1 - axis] : 1;
}
