/* An object: a kind, named arrays and a few attributes. It is built by one thread and never changes once shared. */
#pragma once

#include "common/array.h"
#include "protocol/writer.h"

#include <jansson.h>

/* KIND_NONE is an object whose members have yet to show its kind, or a bare array held as `values`. */
typedef enum {
    KIND_NONE,
    KIND_MESH,
    KIND_CLOUD,
    KIND_POLYLINE,
    KIND_GRID,
    KIND_BUNDLE,
    KIND_WEATHER,
    KIND_TABLE,
    KIND_LIMIT
} Kind;

typedef unsigned KindSet;
#define KIND_BIT(kind) (1u << (kind))
enum {
    MESHES = KIND_BIT(KIND_MESH),
    CLOUDS = KIND_BIT(KIND_CLOUD),
    POLYLINES = KIND_BIT(KIND_POLYLINE),
    GRIDS = KIND_BIT(KIND_GRID),
    BUNDLES = KIND_BIT(KIND_BUNDLE),
    WEATHERS = KIND_BIT(KIND_WEATHER),
    TABLES = KIND_BIT(KIND_TABLE), /* named columns of one length */
    KINDS_WITH_SITES = MESHES | CLOUDS | POLYLINES | GRIDS | BUNDLES,
    ALL_KINDS = KINDS_WITH_SITES | WEATHERS | TABLES,
};

/* The centre of cell (x, y, z) is origin + axes · (x·spacing[0], y·spacing[1], z·spacing[2]). */
typedef struct {
    int rank;        /* 2 or 3; 0 takes the shape of `values` */
    int64_t size[3]; /* along x, y, z: the reverse of `shape`. size[2] is 1 in 2D */
    double origin[3];
    double spacing[3];
    double axes[3][3]; /* rows first; the columns are the world directions of the grid's x, y, z */
} Grid;

typedef struct {
    char *name;
    Array array;
} Member;

/* Arrays that a reader must remember are members with this prefix. They may have any shape, and are no fields. */
#define META_ARRAYS "meta.arrays."

enum { OBJECT_MAX_MEMBERS = 1024, MEMBER_NAME_LIMIT = 200 };

typedef struct Object {
    Kind kind;
    Member *members; /* in the order they were added */
    int member_count;
    Grid grid;
    json_t *attributes; /* crs, meta, space, a bundle's names and models, a weather's place */

    bool has_handle; /* it outlives the call, so its arrays are worth keeping on the device */
    int references;
    int bounds_state; /* daemon/engine/placement.c fills these once */
    double bounds[2][3];
    bool has_bulk; /* and daemon/engine/bulk.c these */
    double bulk[2][3];
    struct Object *converted; /* daemon/engine/conversion.c keeps its latest copy in another frame here */
    json_t *converted_how;
} Object;

const char *kind_name(Kind kind);
Kind kind_from_name(const char *name, size_t length); /* KIND_NONE if there is no such kind */

/* A grid starts at the origin, with unit cells along the world's axes. */
Status object_new(Kind kind, Object **object);
Status object_new_in(Arena *arena, Kind kind, Object **object); /* released with the arena */
Object *object_retain(const Object *object);
void object_release(Object *object);               /* NULL is allowed */
Status object_defer(Arena *arena, Object *object); /* hands a reference to an arena, even on failure */

const Array *object_find(const Object *object, const char *name); /* NULL if absent; stale after the object changes */
Member *object_member(const Object *object, const char *name);

/* Each replaces a member of the same name. */
Status object_put(Object *object, const char *name, const Array *array);               /* shares `array` */
Status object_add(Object *object, const char *name, Array layout, void *data_pointer); /* allocates ARRAY_OF(…) */
Status object_adopt(Object *object, const char *name, Array layout, Writer *content);  /* finishes `content` */
void object_remove(Object *object, const char *name);

/* Gives `to` the kind, grid and attributes of `from`; object_copy shares its members too. */
Status object_copy_attributes(Object *to, const Object *from);
Status object_copy(Object *to, const Object *from);

/* For a result of another kind: the `crs`, `space`, `units` and `up` of what it was made from, and of its `meta` only
 * `lonlat`. */
Status object_copy_place(Object *to, const Object *from);

/* A string attribute such as "crs", or NULL. */
const char *object_text(const Object *object, const char *attribute);

/* One entry of `meta`. Setting takes over `value`, even on failure. */
json_t *object_meta(const Object *object, const char *key);
Status object_set_meta(Object *object, const char *key, json_t *value);

/* `vertices` or `points`: [N, 2 or 3], f32 or f64. NULL for a grid, a weather or a table. */
const Array *object_positions(const Object *object);
int64_t object_site_count(const Object *object);
size_t object_bytes(const Object *object);
size_t object_bytes_off_host(const Object *object); /* what object_fetch would bring */

/* Brings members that are on the device alone to the host. */
Status object_fetch(const Object *object);

/* The layout of a field with one entry per site, and `channels` trailing values unless that is 0. */
Array object_field_layout(const Object *object, Dtype dtype, int64_t channels);

bool grid_has_axes(const Grid *grid); /* other than the world's */
void grid_set_shape(Grid *grid, int rank, const int64_t *numpy_shape);
