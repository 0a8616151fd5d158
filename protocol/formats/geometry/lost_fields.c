#include "protocol/formats/geometry/lost_fields.h"

#include "protocol/object_check.h"

void warn_of_lost_fields(const Writing *writing, const Object *object, const char *format, const char *const *kept)
{
    const char *lost[OBJECT_MAX_MEMBERS + 1];
    int count = 0;
    for (int i = 0; i < object->member_count; i++)
        if (object_is_field(object, object->members[i].name) && names_find(kept, object->members[i].name) < 0)
            lost[count++] = object->members[i].name;
    lost[count] = NULL;
    if (count)
        warn(writing->warnings, "%s has no place for %s; safetensors keeps every field.", format,
             names_text(lost).text);
}

void warn_of_lost_face_fields(const Writing *writing, const Object *object, const char *format)
{
    for (int i = 0; i < object->member_count; i++)
        if (object_is_face_field(object, object->members[i].name))
            warn(writing->warnings, "%s holds a mesh's vertices, not %s; PLY keeps it.", format,
                 object->members[i].name);
}
