/* A PLY file that is being read. */
#pragma once

#include "protocol/formats/geometry/ply.h"
#include "protocol/formats/geometry/polygons.h"

enum { MOST_ELEMENTS = 32, MOST_LISTS = 16 };

typedef struct {
    int column; /* which is passed over */
    Dtype count_type, item_type;
} List;

typedef struct {
    Cursor name;
    int64_t count;
    Table table;
    List lists[MOST_LISTS];
    int list_count;
    const List *corners; /* of faces or strips */
    const List *texcoords;
} Element;

typedef struct {
    Cursor cursor;
    bool has_format, is_text;
    Element elements[MOST_ELEMENTS], *vertices, *faces, *strips;
    int element_count;
    Object *object;
    Writer *commented[PLY_COMMENTED_COUNT];
    Polygons polygons;
} Ply;

/* Lists the elements, and leaves the cursor at the first one's rows. */
Status ply_parse_header(Ply *ply, Arena *arena);
