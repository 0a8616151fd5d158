/* Named columns of numbers, as PLY, PCD, LAS and CSV have them, and the arrays of an object that they stand for:
 * x, y, z are the positions; nx, ny, nz `normals`; red, green, blue, alpha `colors`; a[0], a[1], … the field `a`. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"

enum { TABLE_MOST_COLUMNS = 4096, COLUMN_NAME_LIMIT = MEMBER_NAME_LIMIT - 24 };

typedef struct {
    char name[MEMBER_NAME_LIMIT];
    Dtype dtype;   /* in the file; DTYPE_NONE for a column that is passed over */
    size_t offset; /* in a binary record */

    const char *member; /* the array that holds it, and where its values are there */
    int channel, channels;
    Dtype held;
    uint8_t *data;
    size_t stride;
    json_t *strings; /* of a field of strings, whose values are indices into these */
} Column;

/* Starts as {.arena = …}. */
typedef struct {
    Arena *arena;
    Column *columns;
    int count, capacity;
    size_t record_size;
    int64_t rows;
} Table;

/* Adds a column at the end of the record. */
Status table_add(Table *table, const void *name, size_t length, Dtype dtype);

static inline Status table_add_named(Table *table, const char *name, Dtype dtype)
{
    return table_add(table, name, strlen(name), dtype);
}

/* Adds the columns that the file option `columns` lists. One with no name, or called _ or -, is passed over. */
Status table_add_listed(Table *table, const char *names, Dtype dtype);

static inline Column *table_end(const Table *table)
{
    return table->count ? table->columns + table->count : table->columns;
}

static inline void *column_at(const Column *column, int64_t row)
{
    return column->data + (size_t)row * column->stride;
}

static inline double column_get(const Column *column, int64_t row)
{
    return dtype_load(column->held, column_at(column, row), 0);
}

static inline void column_set(const Column *column, int64_t row, double value)
{
    dtype_store(column->held, column_at(column, row), 0, value);
}

/* Reading: table_read.c */

typedef enum { ROWS_ARE_POINTS, ROWS_ARE_VERTICES, ROWS_ARE_FACES } RowMeaning;

/* Whether two of the columns go by a name for x and y, such as "X (m)" or "Easting". */
bool table_names_coordinates(const Table *table);
bool table_is_coordinate(const Table *table, const Column *column);
int table_find_coordinates(const Table *table, Column *axes[4]); /* how many: 0, 2 or 3 */

/* Makes of a file's name for a field one that is free in the object, valid UTF-8, and no dotted path. */
void choose_field_name(const Object *object, const char *prefix, const char *given, size_t length, int number,
                       char *name);

/* Gives the object the arrays that the columns stand for, not filled, and points the columns at them. */
Status table_allocate(Table *table, RowMeaning meaning, int64_t rows, Object *object);

/* Fills `count` rows, from `first` on, with binary records that the caller has checked to be there. It
 * stops at an interruption, which fails the whole file. */
void table_unpack(const Table *table, Cursor *records, int64_t first, int64_t count);

/* The same on this thread alone, for records that are little-endian. It is a RecordsTask, whose context is the table.
 */
void table_take(void *context, const uint8_t *records, int64_t first, int64_t count);

/* Fills one value from the next word of a text. */
Status column_parse(const Column *column, int64_t row, Cursor *text);

/* Refuses values that are left on the line of a row. */
Status table_require_row_end(Cursor *text);

/* Writing: table_write.c */

/* The columns of an object's sites and their fields. A grid's sites are its cell centres. With `always_3d`, flat
 * positions get a z of 0. */
Status table_of_sites(Table *table, const Object *object, bool always_3d);
Status table_of_faces(Table *table, const Object *mesh);

/* Places the columns in a record, from `offset` on, after their types were chosen. */
void table_lay_out(Table *table, size_t offset);

/* Writes the rows from `first` to `end` as binary records. It is a PackingTask, whose context is the table. */
void table_pack(void *context, uint8_t *records, int64_t first, int64_t end);
