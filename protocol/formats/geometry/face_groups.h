/* Named runs of a mesh's faces, such as an OBJ's objects or materials: a list of names, and an index for each face. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/object.h"

/* Reading. `runs` is any writer; a name must last until the finish. */
void face_groups_start(Writer *runs, Cursor name, int64_t first_face);
int64_t face_groups_count(const Writer *runs);

/* Gives a mesh that has its `faces` the member `index`, and fills the list `names`. Runs without faces are dropped.
 * With `merge`, those of one name are one group. */
Status face_groups_finish(Arena *arena, const Writer *runs, bool merge, const char *index, json_t *names, Object *mesh);

/* The same for `face_object` and `object_names`. */
Status face_groups_name_objects(Arena *arena, const Writer *runs, bool merge, Object *mesh);

/* Writing. `index` is NULL if the mesh has no such groups. */
typedef struct {
    const Array *index;
    const json_t *names;
} FaceGroups;
FaceGroups face_groups_of(const Object *mesh, const char *index, const json_t *names);
FaceGroups face_groups_of_objects(const Object *mesh);

/* The name of the run that begins at this face, or NULL if none does. */
const char *face_groups_starting(const FaceGroups *groups, int64_t face);

/* A keyword and a name, as one line whatever the name holds. */
void write_named_line(Writer *out, const char *keyword, const char *name);
