#include "protocol/formats/geometry/face_groups.h"

#include "protocol/formats/attributes.h"
#include "protocol/json_tree.h"

typedef struct {
    Cursor name;
    int64_t first;
} Run;

void face_groups_start(Writer *runs, Cursor name, int64_t first_face)
{
    if (runs->size == 0 && first_face > 0)
        writer_bytes(runs, &(Run){{name.start, name.at, name.at}, 0}, sizeof(Run));
    cursor_trim(&name);
    writer_bytes(runs, &(Run){name, first_face}, sizeof(Run));
}

int64_t face_groups_count(const Writer *runs)
{
    return (int64_t)(runs->size / sizeof(Run));
}

Status face_groups_finish(Arena *arena, const Writer *runs, bool merge, const char *index, json_t *names, Object *mesh)
{
    TRY(runs->status);
    int64_t faces = object_find(mesh, "faces")->shape[0], count = face_groups_count(runs);
    int32_t *numbers;
    TRY(object_add(mesh, index, ARRAY_OF(DTYPE_I32, faces), &numbers));
    json_t *known = json_object();
    TRY(json_defer(arena, known));
    const Run *run = (const Run *)runs->data;
    for (int64_t i = 0; i < count; i++, run++) {
        int64_t end = i + 1 < count ? run[1].first : faces;
        if (end == run->first)
            continue;
        size_t number = json_array_size(names), length = cursor_left(&run->name);
        const char *name = (const char *)run->name.at;
        const json_t *earlier = json_object_getn(known, name, length);
        if (earlier)
            number = (size_t)json_integer_value(earlier);
        else
            TRY(list_add_text(names, name, strnlen(name, length)));
        if (merge && !earlier)
            json_object_setn_new_nocheck(known, name, length, json_integer((json_int_t)number));
        for (int64_t face = run->first; face < end; face++)
            numbers[face] = (int32_t)number;
    }
    return STATUS_OK;
}

Status face_groups_name_objects(Arena *arena, const Writer *runs, bool merge, Object *mesh)
{
    json_t *names;
    TRY(object_add_list(mesh, "object_names", &names));
    return face_groups_finish(arena, runs, merge, "face_object", names, mesh);
}

FaceGroups face_groups_of(const Object *mesh, const char *index, const json_t *names)
{
    const Array *numbers = object_find(mesh, index);
    bool fits = numbers && numbers->rank == 1 && numbers->shape[0] == object_find(mesh, "faces")->shape[0];
    return (FaceGroups){fits && json_array_size(names) ? numbers : NULL, names};
}

FaceGroups face_groups_of_objects(const Object *mesh)
{
    return face_groups_of(mesh, "face_object", json_object_get(mesh->attributes, "object_names"));
}

const char *face_groups_starting(const FaceGroups *groups, int64_t face)
{
    if (!groups->index || (face > 0 && array_get(groups->index, face) == array_get(groups->index, face - 1)))
        return NULL;
    double number = array_get(groups->index, face);
    const char *name =
        dtype_holds(DTYPE_U32, number) ? json_string_value(json_array_get(groups->names, (size_t)number)) : NULL;
    return name ? name : "";
}

void write_named_line(Writer *out, const char *keyword, const char *name)
{
    writer_printf(out, "%s ", keyword);
    for (; *name; name++) /* a last backslash would join the next line on */
        WRITER_PUT(out, char, (uint8_t)*name < ' ' || (*name == '\\' && !name[strspn(name, "\\ ")]) ? '_' : *name);
    writer_text(out, "\n");
}
