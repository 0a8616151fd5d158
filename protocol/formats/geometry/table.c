#include "protocol/formats/geometry/table.h"

#include <stdio.h>

static Status make_room(Table *table)
{
    if (table->count == TABLE_MOST_COLUMNS)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "a table holds at most %d columns; use safetensors", TABLE_MOST_COLUMNS);
    if (table->count < table->capacity)
        return STATUS_OK;
    Column *columns;
    int capacity = 2 * table->count + 8;
    TRY(ARENA_NEW(table->arena, (size_t)capacity, &columns));
    if (table->count)
        memcpy(columns, table->columns, (size_t)table->count * sizeof *columns);
    table->columns = columns;
    table->capacity = capacity;
    return STATUS_OK;
}

Status table_add(Table *table, const void *name, size_t length, Dtype dtype)
{
    TRY(make_room(table));
    Column *column = &table->columns[table->count++];
    *column = (Column){.dtype = dtype, .offset = table->record_size};
    snprintf(column->name, COLUMN_NAME_LIMIT, "%.*s", length < COLUMN_NAME_LIMIT ? (int)length : COLUMN_NAME_LIMIT,
             (const char *)name);
    table->record_size += dtype == DTYPE_NONE ? 0 : (size_t)dtype_size(dtype);
    return STATUS_OK;
}

Status table_add_listed(Table *table, const char *names, Dtype dtype)
{
    for (bool more = true; more; names += more) {
        Cursor name = {.at = (const uint8_t *)names};
        names += strcspn(names, ",");
        name.end = (const uint8_t *)names;
        more = *names;
        cursor_trim(&name);
        TRY(table_add(table, name.at, cursor_left(&name), dtype));
        if (!cursor_left(&name) || cursor_is(&name, "_") || cursor_is(&name, "-"))
            table->columns[table->count - 1].dtype = DTYPE_NONE;
    }
    return table_names_coordinates(table) ? STATUS_OK : INVALID_FIELD("columns", "must name x and y, as in id,y,x,z");
}
