/* The method table. Each method's fields, defaults, ranges, outputs and help stand once, in protocol/methods/.
 * Validation, the OpenAPI document, `geom --help`, the reference and the Python signatures all come from it. */
#pragma once

#include "protocol/file.h"
#include "protocol/object.h"
#include "protocol/text.h"

#include <stddef.h>

/* Beside each type: the member of the request struct that receives it, and what it holds if the field is left out and
 * has no default. */
typedef enum {
    FIELD_BOOL,    /* bool: false */
    FIELD_INTEGER, /* int64_t: INTEGER_ABSENT */
    FIELD_NUMBER,  /* double: NaN; one with its sign set if the field is null */
    FIELD_STRING,  /* const char *: NULL. `choices`, if any, are only hints */
    FIELD_CHOICE,  /* int, the position in `choices`: -1 */
    FIELD_CHOICES, /* uint32_t, a bit for each position in `choices`: 0 */
    FIELD_NAMES,   /* const json_t *, a list of strings: NULL */
    FIELD_LABELS,  /* Labels: none */
    FIELD_ARRAY,   /* Array, on the host: not given */
    FIELD_OBJECT,  /* const Object *: NULL */
    FIELD_SITES,   /* At: no object and no spacing */
    FIELD_GROUP,  /* a struct that begins with a Group, filled by `members`. With `choices`, one of those will do too */
    FIELD_HANDLE, /* const char *, a handle that is not looked up: NULL */
    FIELD_FILE, /* const File *, for the method to read: NULL. As a group's first member, it may stand for the group */
} FieldType;

#define INTEGER_ABSENT INT64_MIN

typedef struct {
    bool given;
    int choice; /* -1 unless it was given as one of `choices` */
} Group;

/* A list of indices, in which names may stand too. */
typedef struct {
    Array indices;       /* i64 [N], with -1 for each name */
    const json_t *names; /* the list as it was given if it has any names, else NULL */
} Labels;

/* Where a query is asked: an object's sites, or `{"spacing": s}`, which each method reads in its own way. */
typedef struct {
    const Object *object;
    int spacing_count; /* as given: 1 to 3; all three entries are filled */
    double spacing[3];
    double margin; /* NaN unless given beside `spacing` */
} At;

/* What a FIELD_OBJECT that has `choices` fills. It takes the name of a field too, of which those are examples. */
typedef struct {
    const Object *object;
    const char *name;
} ObjectOrName;

typedef struct {
    bool has_least, has_most, least_excluded;
    double least, most;
} Range;

#define AT_LEAST(value)                     \
    {                                       \
        .has_least = true, .least = (value) \
    }
#define ABOVE(value)                                                \
    {                                                               \
        .has_least = true, .least_excluded = true, .least = (value) \
    }
#define BETWEEN(low, high)                                                  \
    {                                                                       \
        .has_least = true, .has_most = true, .least = (low), .most = (high) \
    }

/* What a field or an output means in space, so that daemon/engine/frames.h can convert it with the objects. */
typedef enum {
    ROLE_NONE,
    ROLE_POSITION,     /* as a field, one point in the first input's coordinates */
    ROLE_VECTOR,       /* from one such point to another */
    ROLE_MOVES_SITES,  /* a 4×4 matrix in the sites' coordinates */
    ROLE_MOVES_TARGET, /* one in the first input's */
    ROLE_DIRECTION,
    ROLE_HEIGHT,
    ROLE_Z_SCALE,         /* replaces the unit of heights */
    ROLE_MASK,            /* if it is a grid with a place, it is matched by position */
    ROLE_LOOSE_SITES,     /* the sites, which may lie anywhere since the method finds their pose */
    ROLE_POSE,            /* a 4×4 matrix from the first input's coordinates to a camera's */
    ROLE_SEEN_FROM_ABOVE, /* an input that is stood upright, unless the request says from where to look */
    ROLE_PATCH,           /* a grid that is placed by index */
} Role;

/* What a method needs of its inputs' coordinates, beyond their being in one frame. Each includes the one before. */
typedef enum {
    MEASURE_AS_STORED,
    MEASURE_LENGTHS, /* one unit along every axis, and metres for degrees */
    MEASURE_UPRIGHT, /* with z up, for a picture */
    MEASURE_GROUND,  /* without a projection's scale and shape */
} Measurement;

typedef struct Field {
    const char *name; /* NULL ends a list */
    size_t offset;
    FieldType type;
    const char *help; /* whole sentences */
    bool required;
    const char *fallback; /* the default, as JSON text */
    Range range;          /* of a number, or of every element of an array */
    const char *const *choices;
    KindSet kinds;
    Dtype dtype;        /* an array is converted to this; DTYPE_NONE keeps its type */
    const char *shapes; /* "[4,4]", or "[] [3] [N,3]": a letter is any size, and [] one number. NULL allows any */
    bool allows_nan;    /* in an array; otherwise every element must be finite */
    const struct Field *members;
    Role role;
} Field;

/* The start of a table row: {FIELD(WindingRequest, beta, FIELD_NUMBER), "help", .fallback = "2"}. It does not compile
 * unless the member has the C type that receives such a field. */
#define FIELD(Struct, member, type) #member, CHECKED_OFFSET(Struct, member, type), type
#define CHECKED_OFFSET(Struct, member, type) _Generic(((Struct *)0)->member, TYPE_##type : offsetof(Struct, member))

#define TYPE_FIELD_BOOL bool
#define TYPE_FIELD_INTEGER int64_t
#define TYPE_FIELD_NUMBER double
#define TYPE_FIELD_STRING const char *
#define TYPE_FIELD_CHOICE int
#define TYPE_FIELD_CHOICES uint32_t
#define TYPE_FIELD_NAMES const json_t *
#define TYPE_FIELD_LABELS Labels
#define TYPE_FIELD_ARRAY Array
#define TYPE_FIELD_OBJECT const Object *
#define TYPE_FIELD_SITES At
#define TYPE_FIELD_HANDLE const char *
#define TYPE_FIELD_FILE const File *
#define TYPE_FIELD_GROUP default

typedef struct {
    const char *name;   /* NULL ends a list */
    const char *layout; /* for people: "f32 [sites, 3]" */
    const char *help;
    Role role;
} Output;

typedef struct {
    const char *name;
    const char *summary; /* one line */
    const char *details; /* Markdown, or NULL */
    const Field *fields;
    size_t request_size;
    bool computes;  /* takes call_option_fields, and runs on a lane */
    bool has_parts; /* its result is fields on sites, so it can be streamed */
    Measurement measure;
    const Output *outputs;
    const Output *figures; /* what it adds to `summary` */
} Method;

typedef struct {
    Group group;
    int64_t size, overlap;
} Parts;

/* The fields that every compute method takes. */
typedef struct {
    const json_t *outputs;
    bool keep, estimate, profile, background;
    const char *format, *job;
    Parts parts;
    double timeout;
} CallOptions;

extern const Field call_option_fields[];
extern const char *const format_names[];

/* The fields that most queries on sites share. */
typedef struct {
    At at;
    Array mask, transform; /* bool, of any shape; f64 [4, 4] */
    double margin;
} SitesRequest;

#define SITES_FIELD(Struct, member, type) #member, CHECKED_OFFSET(Struct, sites.member, type), type
#define AT_FIELD(Struct)                                                                                          \
    {SITES_FIELD(Struct, at, FIELD_SITES),                                                                        \
     "Where to ask: any object that has sites, or `{\"spacing\": s}` for a grid around the target.",              \
     .required = true},                                                                                           \
    {                                                                                                             \
        SITES_FIELD(Struct, margin, FIELD_NUMBER),                                                                \
            "How far the grid of `{\"spacing\": s}` reaches past the target's bounding box. The default is 3 s.", \
            .range = AT_LEAST(0)                                                                                  \
    }
#define MASK_FIELD(Struct)                                                                                           \
    {                                                                                                                \
        SITES_FIELD(Struct, mask, FIELD_ARRAY),                                                                      \
            "One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or " \
            "nodata there is no answer.",                                                                            \
            .dtype = DTYPE_BOOL, .role = ROLE_MASK                                                                   \
    }
#define TRANSFORM_FIELD(Struct)                                                                             \
    {                                                                                                       \
        SITES_FIELD(Struct, transform, FIELD_ARRAY), "An affine matrix, rows first, that moves the sites.", \
            .dtype = DTYPE_F64, .shapes = "[4,4]", .role = ROLE_MOVES_SITES                                 \
    }

const Field *fields_find(const Field *fields, const char *name);

/* One of the method's own fields, or a call option if it takes those. */
const Field *method_field(const Method *method, const char *name);
