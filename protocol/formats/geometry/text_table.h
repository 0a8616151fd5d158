/* Point tables in text: CSV, XYZ, TXT and PTS. */
#pragma once

#include "protocol/formats/geometry/table.h"
#include "protocol/formats/text_cells.h"

typedef struct {
    Cursor text; /* at the first row of points */
    uint8_t delimiter, point;
    Table table;      /* a column of text has no type */
    Cursor header;    /* empty if there is none */
    int64_t promised; /* by a count line before the first row, or -1 */
    Row row;          /* room to split one */
} TextTable;

/* Works out, from the lines at the top, where the points begin, how they are written and what the columns are. */
Status text_table_survey(Reading *reading, TextTable *file);

/* Names the columns of a table with no header, by what its first rows hold. */
Status text_table_guess_names(Reading *reading, TextTable *file);

Status text_table_read(Reading *reading, Object *object);
