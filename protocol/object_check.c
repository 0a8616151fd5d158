#include "protocol/object_check.h"

#include "protocol/text.h"
#include "protocol/text_field.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

/* A grid needs no arrays, so nothing else bounds its size. */
#define MOST_CELLS ((int64_t)1 << 40)

typedef enum { REAL, FINITE, INDEX, WHOLE, SQUARES } Content;

typedef struct {
    KindSet kinds;
    const char *name;
    Content content;
    int least_columns, most_columns; /* 0 for a 1D array */
    bool optional;
    const char *as_long_as;
    const char *points_into; /* for an index; a bundle's `poses` stand in for its `cameras` */
} Rule;

static const Rule rules[] = {
    {MESHES, "vertices", FINITE, 3, 3},
    {MESHES, "faces", INDEX, 3, 3, .points_into = "vertices"},
    {CLOUDS, "points", REAL, 2, 3},
    {POLYLINES, "vertices", FINITE, 2, 3},
    {POLYLINES, "segments", INDEX, 2, 2, .points_into = "vertices"},
    {BUNDLES, "points", FINITE, 3, 3},
    {BUNDLES, "observations", FINITE, 2, 2},
    {BUNDLES, "cameras", FINITE, 9, 9, true},
    {BUNDLES, "poses", FINITE, 6, 6, true},
    {BUNDLES, "lenses", FINITE, 1, 16, true},
    {BUNDLES, "camera_index", INDEX, 0, 0, false, "observations", "cameras"},
    {BUNDLES, "point_index", INDEX, 0, 0, false, "observations", "points"},
    {BUNDLES, "lens_index", INDEX, 0, 0, true, "cameras", "lenses"},
    {BUNDLES, "image_ids", WHOLE, 0, 0, true, "cameras"},
    {BUNDLES, "point_ids", WHOLE, 0, 0, true, "points"},
    {BUNDLES, "lens_ids", WHOLE, 0, 0, true, "lenses"},
    {BUNDLES, "lens_sizes", WHOLE, 2, 2, true, "lenses"},
    {BUNDLES, "residuals", REAL, 2, 2, true, "observations"},
    {BUNDLES, "pose_covariance", SQUARES, 6, 6, true, "cameras"},
    {BUNDLES, "centre_covariance", SQUARES, 3, 3, true, "cameras"},
    {WEATHERS, "time", FINITE},
    {WEATHERS, "direct_normal", REAL, .as_long_as = "time"},
    {WEATHERS, "diffuse_horizontal", REAL, .as_long_as = "time"},
};

typedef struct {
    KindSet kinds;
    const char *name;
    json_type type;
    double least, most;     /* of a number */
    const char *as_long_as; /* of a list of strings */
    bool may_name_array;
} AttributeRule;

static const AttributeRule attribute_rules[] = {
    {ALL_KINDS, "crs", JSON_STRING},
    {ALL_KINDS, "meta", JSON_OBJECT},
    {KINDS_WITH_SITES, "space", JSON_STRING},
    {KINDS_WITH_SITES, "units", JSON_STRING, .may_name_array = true},
    {KINDS_WITH_SITES, "up", JSON_STRING, .may_name_array = true},
    {MESHES | CLOUDS, "object_names", JSON_ARRAY, .may_name_array = true},
    {MESHES | CLOUDS, "surface_names", JSON_ARRAY, .may_name_array = true},
    {BUNDLES, "image_names", JSON_ARRAY, .as_long_as = "cameras"},
    {BUNDLES, "lens_models", JSON_ARRAY, .as_long_as = "lenses"},
    {WEATHERS, "latitude", JSON_REAL, -90, 90},
    {WEATHERS, "longitude", JSON_REAL, -180, 360},
    {WEATHERS, "utc_offset", JSON_REAL, -24, 24},
};

static const char *const unit_names[] = {"m",        "km", "dm", "cm",    "mm", "um", "nm",
                                         "angstrom", "in", "ft", "us-ft", "yd", NULL};
static const double unit_metres[] = {1, 1e3, 0.1, 0.01, 1e-3, 1e-6, 1e-9, 1e-10, 0.0254, 0.3048, 1200.0 / 3937, 0.9144};

double metres_per_unit(const char *units)
{
    int position = units ? names_find(unit_names, units) : -1;
    return position < 0 ? 0 : unit_metres[position];
}

static const AttributeRule *find_attribute_rule(const char *name)
{
    for (int i = 0; i < COUNT_OF(attribute_rules); i++)
        if (strcmp(attribute_rules[i].name, name) == 0)
            return &attribute_rules[i];
    return NULL;
}

bool object_is_attribute(const char *name)
{
    return find_attribute_rule(name) != NULL;
}

bool object_allows_array_named(const char *name)
{
    const AttributeRule *rule = find_attribute_rule(name);
    return !rule || rule->may_name_array;
}

bool object_is_field(const Object *object, const char *name)
{
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].kinds & KIND_BIT(object->kind) && strcmp(rules[i].name, name) == 0)
            return false;
    return strncmp(name, META_ARRAYS, strlen(META_ARRAYS)) != 0;
}

bool object_is_face_field(const Object *object, const char *name)
{
    return object->kind == KIND_MESH && strncmp(name, "face_", 5) == 0;
}

static int64_t length_of(const Object *object, const char *name)
{
    const Array *array = object_find(object, name);
    if (!array && strcmp(name, "cameras") == 0)
        array = object_find(object, "poses");
    return array && array->rank ? array->shape[0] : 0;
}

int64_t table_row_count(const Object *table)
{
    for (int i = 0; i < table->member_count; i++)
        if (object_is_field(table, table->members[i].name))
            return length_of(table, table->members[i].name);
    return 0;
}

static Status check_shape(Array *array, int least_columns, int most_columns)
{
    if (most_columns && array->rank == 1 && array->shape[0] == 0) { /* JSON's [] has no columns to count */
        array->rank = 2;
        array->shape[1] = most_columns;
    }
    ShapeText shape = array_shape_text(array);
    if (!most_columns && array->rank != 1)
        return INVALID("must have the shape [N], not %s", shape.text);
    if (most_columns && (array->rank != 2 || array->shape[1] < least_columns || array->shape[1] > most_columns))
        return least_columns == most_columns
                   ? INVALID("must have the shape [N, %d], not %s", most_columns, shape.text)
                   : INVALID("must have the shape [N, %d to %d], not %s", least_columns, most_columns, shape.text);
    if (array->shape[0] > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "has more than %d entries; split it", INT32_MAX);
    return STATUS_OK;
}

static SpanRunner *run_spans;

void object_check_set_runner(SpanRunner *runner)
{
    run_spans = runner;
}

/* A quick look at whether an array has a fault. Only then is it searched, in order. */
typedef struct {
    const Array *array;
    uint32_t bound; /* of indices */
    bool has_fault;
} Scan;

static void scan_span(void *context, int64_t first, int64_t end)
{
    Scan *scan = context;
    uint32_t has_fault = 0, bound = scan->bound;
    const int32_t *indices = array_data(scan->array);
    if (dtype_is_float(scan->array->dtype))
        has_fault = !array_is_finite(scan->array, first, end);
    else
        for (int64_t i = first; i < end; i++) /* without a branch, so that it vectorises */
            has_fault |= (uint32_t)indices[i] >= bound;
    if (has_fault)
        __atomic_store_n(&scan->has_fault, true, __ATOMIC_RELAXED);
}

static Status run_scan(Scan *scan)
{
    enum { ELEMENTS_PER_TASK = 1 << 18 };
    int64_t count = array_count(scan->array);
    if (run_spans && count > 2 * ELEMENTS_PER_TASK)
        return run_spans(count, ELEMENTS_PER_TASK, scan_span, scan);
    scan_span(scan, 0, count);
    return STATUS_OK;
}

static Status check_finite(const Array *array)
{
    Scan scan = {array};
    TRY(buffer_fetch(array->buffer));
    TRY(run_scan(&scan));
    return scan.has_fault ? array_require_finite(array) : STATUS_OK;
}

static Status check_indices(const Array *array, int64_t limit, const char *into)
{
    const int32_t *indices = array_data(array);
    int64_t count = array_count(array);
    Scan scan = {array, limit < INT32_MAX ? (uint32_t)limit : INT32_MAX};
    TRY(run_scan(&scan));
    for (int64_t i = 0; scan.has_fault && i < count; i++)
        if (indices[i] < 0 || indices[i] >= limit)
            return INVALID("entry %s is %d, out of range: there are %" PRId64 " %s, numbered from 0",
                           array_position_text(array, i).text, indices[i], limit, into);
    return STATUS_OK;
}

static Status check_member(const Object *object, const Rule *rule)
{
    Array *array = (Array *)object_find(object, rule->name);
    if (!array)
        return rule->optional ? STATUS_OK : INVALID("is missing, and a %s needs it", kind_name(object->kind));
    int side = rule->most_columns;
    if (rule->content != SQUARES)
        TRY(check_shape(array, rule->least_columns, rule->most_columns));
    else if (array->rank != 3 || array->shape[1] != side || array->shape[2] != side)
        return INVALID("must have the shape [N, %d, %d], not %s", side, side, array_shape_text(array).text);
    if (rule->as_long_as && array->shape[0] != length_of(object, rule->as_long_as))
        return INVALID("has %" PRId64 " entries for %" PRId64 " %s", array->shape[0],
                       length_of(object, rule->as_long_as), rule->as_long_as);
    if (array->dtype == DTYPE_BOOL || text_field_strings(array))
        return INVALID("must hold numbers, not %s", array->dtype == DTYPE_BOOL ? "booleans" : "strings");
    if (rule->content == WHOLE)
        return array_convert(array, DTYPE_I64);
    if (rule->content == INDEX) {
        TRY(array_convert(array, DTYPE_I32));
        return check_indices(array, length_of(object, rule->points_into), rule->points_into);
    }
    if (!dtype_is_float(array->dtype))
        return array_convert(array, DTYPE_F64);
    return rule->content == FINITE ? check_finite(array) : STATUS_OK;
}

static Status check_field(const Object *object, Member *field)
{
    Array *array = &field->array, layout = object_field_layout(object, array->dtype, 0);
    bool per_face = object_is_face_field(object, field->name);
    if (per_face || object->kind == KIND_WEATHER)
        layout.shape[0] = length_of(object, per_face ? "faces" : "time");
    if (object->kind == KIND_TABLE)
        layout.shape[0] = table_row_count(object);
    if (array->rank < layout.rank || memcmp(array->shape, layout.shape, (size_t)layout.rank * sizeof(int64_t)) != 0)
        return INVALID("is a field, with one entry per %s, so its shape must begin with %s, not %s",
                       per_face                     ? "face"
                       : object->kind == KIND_TABLE ? "row"
                                                    : "site",
                       array_shape_text(&layout).text, array_shape_text(array).text);
    const Array *positions = object_positions(object);
    if (!positions || strcmp(field->name, "normals") != 0)
        return STATUS_OK;
    TRY(check_shape(array, (int)positions->shape[1], 3));
    return dtype_is_float(array->dtype) ? STATUS_OK : array_convert(array, DTYPE_F64);
}

static Status check_name(const Object *object, const char *name)
{
    json_t *text = json_string(name);
    bool plain = text && *name && strlen(name) < MEMBER_NAME_LIMIT;
    json_decref(text);
    if (!plain)
        return INVALID("an array's name must be UTF-8 text of 1 to %d bytes", MEMBER_NAME_LIMIT - 1);
    if (!object_allows_array_named(name) || json_object_get(object->attributes, name) || strcmp(name, "kind") == 0 ||
        strcmp(name, "handle") == 0)
        return INVALID_FIELD(name, "is the name of an attribute; call the array something else");
    return STATUS_OK;
}

static Status check_attribute(Object *object, const AttributeRule *rule, json_t *value)
{
    if (!(rule->kinds & KIND_BIT(object->kind)))
        return INVALID("is not an attribute of a %s", kind_name(object->kind));
    if (rule->type == JSON_REAL) {
        double number = json_number_value(value);
        if (!json_is_number(value) || number < rule->least || number > rule->most)
            return INVALID("must be a number from %g to %g", rule->least, rule->most);
        json_object_set_new(object->attributes, rule->name, json_real(number)); /* 2 and 2.0 are one content */
    } else if (rule->type == JSON_ARRAY) {
        int64_t length = rule->as_long_as ? length_of(object, rule->as_long_as) : (int64_t)json_array_size(value);
        bool fits = json_is_array(value) && (int64_t)json_array_size(value) == length;
        for (size_t i = 0; fits && i < json_array_size(value); i++)
            fits = json_is_string(json_array_get(value, i));
        if (!fits && !rule->as_long_as)
            return INVALID("must be a list of strings");
        if (!fits)
            return INVALID("must list one string for each of the %" PRId64 " %s", length, rule->as_long_as);
    } else if (json_typeof(value) != rule->type) {
        return INVALID("must be %s", rule->type == JSON_STRING ? "a string" : "a JSON object");
    }
    return STATUS_OK;
}

static Status check_attributes(Object *object)
{
    for (int i = 0; i < COUNT_OF(attribute_rules); i++) {
        json_t *value = json_object_get(object->attributes, attribute_rules[i].name);
        if (value)
            TRY_FIELD(attribute_rules[i].name, check_attribute(object, &attribute_rules[i], value));
    }
    const char *space = object_text(object, "space");
    if (space && strcmp(space, "RAS") != 0 && strcmp(space, "LPS") != 0)
        return INVALID_FIELD("space", "must be \"RAS\" or \"LPS\", not \"%s\"", space);
    const char *up = object_text(object, "up"), *units = object_text(object, "units");
    if (up && strcmp(up, "y") != 0 && strcmp(up, "z") != 0)
        return INVALID_FIELD("up", "must be \"y\" or \"z\", not \"%s\"", up);
    if (units && metres_per_unit(units) == 0)
        return INVALID_FIELD("units", "must be %s, not \"%s\"", names_text(unit_names).text, units);
    return STATUS_OK;
}

static Status settle_grid_shape(Object *object)
{
    const Array *values = object_find(object, "values");
    for (int i = 0; !values && i < object->member_count; i++)
        if (object_is_field(object, object->members[i].name))
            values = &object->members[i].array;
    if (!values)
        return INVALID_FIELD("shape", "is missing, and a grid without `values` needs it");
    if (values->rank != 2 && values->rank != 3)
        return INVALID_FIELD("values",
                             "has the shape %s, but a grid is [ny, nx] or [nz, ny, nx]; with channels, "
                             "give `shape` too",
                             array_shape_text(values).text);
    grid_set_shape(&object->grid, values->rank, values->shape);
    return STATUS_OK;
}

static Status check_grid(Object *object)
{
    Grid *grid = &object->grid;
    if (grid->rank == 0)
        TRY(settle_grid_shape(object));
    if (object_site_count(object) > MOST_CELLS || grid->size[0] > INT32_MAX || grid->size[1] > INT32_MAX ||
        grid->size[2] > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "a grid of %" PRId64 " x %" PRId64 " x %" PRId64 " cells is too large; "
                    "use a coarser spacing or a smaller block",
                    grid->size[0], grid->size[1], grid->size[2]);
    if (grid->rank == 2)
        grid->spacing[2] = 1;
    double determinant = 0;
    for (int i = 0; i < 3; i++) {
        if (!isfinite(grid->origin[i]))
            return INVALID_FIELD("origin", "must be finite");
        if (!isfinite(grid->spacing[i]) || grid->spacing[i] == 0)
            return INVALID_FIELD("spacing", "is %g, which is no usable cell size", grid->spacing[i]);
        int j = (i + 1) % 3, k = (i + 2) % 3;
        determinant += grid->axes[0][i] * (grid->axes[1][j] * grid->axes[2][k] - grid->axes[1][k] * grid->axes[2][j]);
    }
    if (!isfinite(determinant) || fabs(determinant) < 1e-12)
        return INVALID_FIELD("axes", "is singular: its three columns must be independent directions");
    return STATUS_OK;
}

/* `meta.has_spacing` is false for a raster whose file gave no cell size, until it is given one. */
static void settle_has_spacing(Object *object)
{
    const Grid *grid = &object->grid;
    if (!object_meta(object, "has_spacing") ||
        (object->kind == KIND_GRID && grid->rank == 2 && grid->spacing[0] == 1 && grid->spacing[1] == 1))
        return;
    json_t *meta = json_copy(json_object_get(object->attributes, "meta"));
    json_object_del(meta, "has_spacing");
    json_object_set_new(object->attributes, "meta", meta);
    if (json_object_size(json_object_get(object->attributes, "meta")) == 0)
        json_object_del(object->attributes, "meta");
}

static Status check_cameras(const Object *object)
{
    bool has_poses = object_find(object, "poses");
    if (has_poses == (object_find(object, "cameras") != NULL))
        return INVALID("a bundle needs either `cameras` (BAL's convention) or `poses` (COLMAP's), and not both");
    if (has_poses && !(object_find(object, "lenses") && object_find(object, "lens_index") &&
                       json_object_get(object->attributes, "lens_models")))
        return INVALID("a bundle with `poses` needs `lenses`, `lens_models` and `lens_index` too");
    return STATUS_OK;
}

static Status settle_bare_array(Object *object, KindSet wanted)
{
    Array values = object->members[0].array;
    bool is_table = (values.rank == 2 && (values.shape[1] == 2 || values.shape[1] == 3)) ||
                    (values.rank == 1 && values.shape[0] == 0);
    if (wanted & CLOUDS && (is_table || !(wanted & GRIDS))) {
        object->kind = KIND_CLOUD;
        TRY(object_put(object, "points", &values));
        object_remove(object, "values");
    } else if (wanted & GRIDS && (values.rank == 2 || values.rank == 3)) {
        object->kind = KIND_GRID;
    } else {
        return INVALID("a bare array must be a cloud, [N, 2 or 3], or a grid's values, where one of these is asked "
                       "for; this one has the shape %s",
                       array_shape_text(&values).text);
    }
    return STATUS_OK;
}

static Status settle_kind(Object *object, KindSet wanted)
{
    static const struct {
        const char *member;
        Kind kind;
    } signs[] = {{"faces", KIND_MESH},   {"segments", KIND_POLYLINE},     {"observations", KIND_BUNDLE},
                 {"points", KIND_CLOUD}, {"direct_normal", KIND_WEATHER}, {"vertices", KIND_MESH}};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (object_find(object, signs[i].member)) {
            object->kind = signs[i].kind;
            return STATUS_OK;
        }
    if (object->member_count == 1 && object_find(object, "values"))
        return settle_bare_array(object, wanted);
    return INVALID("its members show no kind: give `vertices` and `faces` for a mesh, `points` for a cloud, "
                   "`vertices` and `segments` for a polyline, or `values` or `shape` for a grid");
}

Status object_require_kind(const Object *object, KindSet wanted)
{
    if (wanted & KIND_BIT(object->kind))
        return STATUS_OK;
    const char *names[KIND_LIMIT] = {0};
    for (int kind = KIND_MESH, count = 0; kind < KIND_LIMIT; kind++)
        if (wanted & KIND_BIT(kind))
            names[count++] = kind_name((Kind)kind);
    return INVALID("must be a %s, not a %s", names_text(names).text, kind_name(object->kind));
}

Status object_check(Object *object, KindSet wanted)
{
    if (object->kind == KIND_NONE)
        TRY(settle_kind(object, wanted));
    TRY(object_require_kind(object, wanted));
    if (object->kind == KIND_GRID)
        TRY(check_grid(object));
    settle_has_spacing(object);
    if (object->kind == KIND_BUNDLE)
        TRY(check_cameras(object));
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].kinds & KIND_BIT(object->kind))
            TRY_FIELD(rules[i].name, check_member(object, &rules[i]));
    for (int i = 0; i < object->member_count; i++) {
        Member *member = &object->members[i];
        TRY(check_name(object, member->name));
        if (object_is_field(object, member->name))
            TRY_FIELD(member->name, check_field(object, member));
    }
    return check_attributes(object);
}

Status object_pick_field(const Object *object, const char *name, const Member **field)
{
    const char *names[OBJECT_MAX_MEMBERS + 1];
    int count = 0;
    for (int i = 0; i < object->member_count; i++) {
        const Member *member = &object->members[i];
        bool is_geometry = object->kind != KIND_GRID && strcmp(member->name, "normals") == 0;
        bool is_residuals = object->kind == KIND_BUNDLE && strcmp(member->name, "residuals") == 0;
        if (!(object_is_field(object, member->name) || is_residuals) || ((is_geometry || is_residuals) && !name))
            continue;
        if (text_field_strings(&member->array)) {
            if (name && strcmp(member->name, name) == 0)
                return INVALID_FIELD("field", "\"%s\" holds text, and numbers are needed here", name);
            continue;
        }
        *field = member;
        if (strcmp(member->name, name ? name : "values") == 0)
            return STATUS_OK;
        names[count++] = member->name;
    }
    names[count] = NULL;
    if (count == 0)
        return INVALID_FIELD("field", "this %s has no fields", kind_name(object->kind));
    if (name)
        return INVALID_FIELD("field", "this %s has no field \"%s\"; choose %s", kind_name(object->kind), name,
                             names_text(names).text);
    if (count > 1)
        return INVALID_FIELD("field", "this %s has several fields; choose %s", kind_name(object->kind),
                             names_text(names).text);
    return STATUS_OK;
}

long object_epsg(const Object *object)
{
    const char *crs = object_text(object, "crs");
    return crs && strncasecmp(crs, "EPSG:", 5) == 0 ? strtol(crs + 5, NULL, 10) : 0;
}
