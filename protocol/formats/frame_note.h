/* An object's `space`, `up` and `units` as words in a comment, for formats that have no other place for them:
 * "SPACE=RAS UP=y UNITS=mm". The first is how 3D Slicer marks its meshes. "CRS=" may follow, up to the line's end. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/object.h"

/* Each word follows a space. It is empty if the object states nothing, and never has a `crs` that is no code. */
typedef struct {
    char text[58];
} FrameNote;
FrameNote frame_note(const Object *object, bool with_crs);

/* Takes what it knows from any comment, and passes over the rest. */
Status frame_note_read(Cursor comment, Object *object);

/* The `units` for a name as files spell it, such as "microns" or "US survey foot"; NULL if it is no known length. */
const char *units_from_name(Cursor name);
