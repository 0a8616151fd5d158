/* Choosing some of an object's sites. Each site has a flag; a test clears the flags of those that fail it. The sites
 * that are left are then listed in order, and each field's rows are gathered by that list. */
#pragma once

#include "kernels/query/nearest/tree.h"

/* A piece of the sites. One that is not finite is ABSENT, and is not chosen by `invert` either. */
enum { SITE_FAILS, SITE_PASSES, SITE_ABSENT };

typedef struct {
    uint8_t *flags;   /* of the piece */
    Positions points; /* no data for a grid, which has the three that follow */
    int64_t first, size[2];
    Affine cell_to_world;

    DBox box;
    NearestTree zones; /* of closed rings in the plane; no primitives if there are none */
    Affine to_zones;
} TestPlacesArgs;
KERNEL_DECLARE(test_places, TestPlacesArgs);

/* Passes what lies from `low` to `high` and, if there is a list, is in it. */
typedef struct {
    uint8_t *flags;
    const void *values;
    Dtype dtype;
    double low, high;
    bool not_zero;
    const int32_t *list;
    int list_count;
} TestValuesArgs;
KERNEL_DECLARE(test_values, TestValuesArgs);

/* Passes one point of each cubic cell. The cells are the slots of a hash table, which end up holding their winners. */
typedef struct {
    uint8_t *flags;
    Positions points;
    Affine to_lengths;
    double spacing;
    uint32_t *table;
    uint32_t table_size;
} ThinArgs;
KERNEL_DECLARE(contend_for_cells, ThinArgs); /* over points */
KERNEL_DECLARE(flag_winners, ThinArgs);      /* over slots */

enum { LISTED_RUN = 16 }; /* sites that one thread takes */

typedef struct {
    const uint8_t *flags;
    int64_t count;
    uint8_t chosen; /* the flag of those to list */
    uint32_t *starts, *rows;
} ListRowsArgs;
KERNEL_DECLARE(count_rows, ListRowsArgs); /* over runs, and one more */
KERNEL_DECLARE(list_rows, ListRowsArgs);  /* over runs, once `starts` is summed */

/* Over the rows of `to`. */
typedef struct {
    const uint8_t *from;
    uint8_t *to;
    const uint32_t *rows;
    size_t row_bytes;
} GatherRowsArgs;
KERNEL_DECLARE(gather_rows, GatherRowsArgs);
