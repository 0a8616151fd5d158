/* What each kind of object must hold. Every object from a request or a file passes through here. */
#pragma once

#include "protocol/object.h"

/* Settles the kind, refuses what breaks its rules, and normalises types: coordinates become f32 or f64, indices i32,
 * and ids i64. A bare array becomes a cloud or a grid, whichever of `wanted` it fits. */
Status object_check(Object *object, KindSet wanted);

/* Lends the checks of large arrays the program's other cores, through parallel_spans. The clients link no OpenMP. */
typedef Status SpanRunner(int64_t count, int64_t each, void (*task)(void *, int64_t first, int64_t end), void *context);
void object_check_set_runner(SpanRunner *runner);

/* Refuses an object of another kind. */
Status object_require_kind(const Object *object, KindSet wanted);

/* Whether the member is a field: not one that the kind defines (but `normals` and `values` are), nor one of `meta`. */
bool object_is_field(const Object *object, const char *name);
bool object_is_face_field(const Object *object, const char *name);

/* Whether objects may have an attribute of this name. */
bool object_is_attribute(const char *name);

/* Whether an array may go by this attribute's name, in an object that lacks the attribute. */
bool object_allows_array_named(const char *name);

/* The length of a `units` such as "mm"; 0 for NULL, or for a name that is not known. */
double metres_per_unit(const char *units);

/* The field called `name`, or a bundle's `residuals`. If `name` is NULL: `values`, else the only field of numbers. */
Status object_pick_field(const Object *object, const char *name, const Member **field);

/* The number in a `crs` of the form "EPSG:2100", or 0. */
long object_epsg(const Object *object);

/* The length of its first column. */
int64_t table_row_count(const Object *table);
