#include "daemon/methods/bundle/labels.h"

#include "protocol/json_tree.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { AMBIGUOUS = -1 };

Status require_indices_below(const Array *indices, int64_t limit, const char *things)
{
    for (int64_t i = 0; i < list_length(indices); i++)
        if (list_entry(indices, i) >= limit)
            return INVALID("entry [%" PRId64 "] is %" PRId64 ", out of range: there are %" PRId64
                           " %s, numbered from 0",
                           i, list_entry(indices, i), limit, things);
    return STATUS_OK;
}

Status flags_from_indices(Arena *arena, const Array *indices, int64_t limit, const char *things, uint8_t **flags)
{
    *flags = NULL;
    if (list_length(indices) == 0)
        return STATUS_OK;
    TRY(require_indices_below(indices, limit, things));
    TRY(ARENA_ZEROED(arena, limit, flags));
    for (int64_t i = 0; i < list_length(indices); i++)
        (*flags)[list_entry(indices, i)] = 1;
    return STATUS_OK;
}

static Status index_names(Arena *arena, const json_t *names, json_t **index)
{
    *index = json_object();
    TRY(json_defer(arena, *index));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_object_set_new(*index, name, json_integer(json_object_get(*index, name) ? AMBIGUOUS : (json_int_t)i));
    }
    return json_check_memory();
}

static Status refuse_name(const json_t *names, int64_t position, const char *name)
{
    Suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < json_array_size(names); i++)
        suggestion_offer(&suggestion, json_string_value(json_array_get(names, i)));
    if (!suggestion.nearest)
        return INVALID("entry [%" PRId64 "] is the name \"%s\", but this bundle has no `image_names`; give indices",
                       position, name);
    return INVALID("entry [%" PRId64 "]: no image is called \"%s\"; the nearest name is \"%s\"", position, name,
                   suggestion.nearest);
}

Status resolve_images(Arena *arena, const Object *bundle, int camera_count, const Labels *labels, Array *cameras)
{
    *cameras = labels->indices;
    TRY(require_indices_below(cameras, camera_count, "cameras"));
    if (!labels->names)
        return STATUS_OK;
    const json_t *names = json_object_get(bundle->attributes, "image_names");
    json_t *index;
    TRY(index_names(arena, names, &index));
    TRY(array_allocate(cameras));
    TRY(buffer_defer(arena, cameras->buffer));
    int64_t *resolved = array_data(cameras);
    for (int64_t i = 0; i < list_length(cameras); i++) {
        const char *name = json_string_value(json_array_get(labels->names, i));
        const json_t *found = name ? json_object_get(index, name) : NULL;
        if (name && !found)
            return refuse_name(names, i, name);
        resolved[i] = name ? json_integer_value(found) : list_entry(&labels->indices, i);
        if (resolved[i] == AMBIGUOUS)
            return INVALID("entry [%" PRId64 "]: several images are called \"%s\"; give the index", i, name);
    }
    return STATUS_OK;
}

/* A name's last part in lower case, after a mark that no name begins with. */
typedef struct {
    char text[256];
} LooseName;

static LooseName loose_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (*at == '/' || *at == '\\')
            name = at + 1;
    LooseName loose;
    snprintf(loose.text, sizeof loose.text, "\n%s", name);
    for (char *letter = loose.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return loose;
}

Status index_images(Arena *arena, const Object *bundle, json_t **index)
{
    const json_t *names = json_object_get(bundle->attributes, "image_names");
    if (!names)
        return INVALID("the file names images, but this bundle has no `image_names`; give arrays, with indices");
    TRY(index_names(arena, names, index));
    for (size_t i = 0; i < json_array_size(names); i++) {
        LooseName loose = loose_name(json_string_value(json_array_get(names, i)));
        json_object_set_new_nocheck(*index, loose.text,
                                    json_integer(json_object_get(*index, loose.text) ? AMBIGUOUS : (json_int_t)i));
    }
    return json_check_memory();
}

Status find_image(const json_t *index, const char *name, int32_t *camera)
{
    const json_t *found = json_object_get(index, name);
    found = found ? found : json_object_get(index, loose_name(name).text);
    *camera = found ? (int32_t)json_integer_value(found) : -1;
    return found && *camera == AMBIGUOUS ? INVALID("several images are called \"%s\"; give its folder too", name)
                                         : STATUS_OK;
}
