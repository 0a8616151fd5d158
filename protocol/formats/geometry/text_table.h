/* Point tables in text: CSV, XYZ, TXT and PTS. */
#pragma once

#include "protocol/formats/geometry/table.h"
#include "protocol/formats/text_cells.h"

typedef struct {
    Cursor text; /* at the first row of points */
    uint8_t delimiter, point;
    Table table;      /* a column that is passed over has no type */
    Cursor header;    /* empty if there is none */
    int64_t promised; /* by a count line before the first row, or -1 */
    bool has_index;   /* the first column is pandas' row numbers */
    Row row;          /* room to split one */
} TextTable;

/* Works out, from the lines at the top, where the points begin, how they are written and what the columns are. */
Status text_table_find_layout(Reading *reading, TextTable *file);

/* Names the columns of a table with no header, by what its first rows hold. */
Status text_table_guess_names(Reading *reading, TextTable *file);

/* Whether the header names x and y, if only among other words. */
bool text_table_find_plan(Table *table);

/* Where the header names no z plainly, finds it among other words, or refuses a column that could be it. */
Status text_table_find_height(TextTable *file);

/* The header's units become `units`, and heights are converted to the unit of x and y. */
Status text_table_apply_units(const Table *table, Object *object);

Status text_table_read(Reading *reading, Object *object);
