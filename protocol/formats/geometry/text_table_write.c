/* Sites and their fields as comma-separated values (RFC 4180), under a header. */
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/text_table.h"
#include "protocol/formats/parallel.h"
#include "protocol/number_text.h"
#include "protocol/object_check.h"

enum { CELLS_PER_TASK = 1 << 13 };

/* An apostrophe goes before whatever a spreadsheet would run as a formula, wherever it might take a cell to begin. */
static void write_text(Writer *out, const char *text, bool is_name)
{
    const char *quote = strpbrk(text, is_name ? ",;\"" : ",;\"\r\n\t|") ? "\"" : "";
    writer_text(out, quote);
    for (bool at_start = true; *text; text++) {
        uint8_t byte = is_name && (uint8_t)*text < ' ' ? '_' : (uint8_t)*text;
        if (at_start && strchr("=+-@", byte))
            writer_text(out, "'");
        if (byte == '"')
            writer_text(out, "\"");
        writer_bytes(out, &byte, 1);
        at_start = may_begin_cell(at_start, byte);
    }
    writer_text(out, quote);
}

static void write_row(Writer *out, const Table *table, int64_t row)
{
    for (int i = 0; i < table->count; i++) {
        const Column *column = &table->columns[i];
        if (i < table->columns[0].channels) /* text is read as float64, so a float32 position needs all its digits */
            write_double(out, column_get(column, row));
        else if (!column->strings)
            write_element(out, column->held, column_at(column, row), 0);
        else if (column_get(column, row) >= 0)
            write_text(out, json_string_value(json_array_get(column->strings, (size_t)column_get(column, row))), false);
        WRITER_PUT(out, char, i + 1 < table->count ? ',' : '\n');
    }
}

static void write_rows(void *table, Writer *out, int64_t first, int64_t end)
{
    for (int64_t row = first; row < end; row++)
        write_row(out, table, row);
}

static Status write_csv(Writing *writing, const Object *object)
{
    Table table = {.arena = writing->arena};
    TRY(table_of_sites(&table, object, false));
    warn_of_lost_face_fields(writing, object, "CSV");
    const char *lonlat = json_string_value(object_meta(object, "lonlat"));
    bool in_degrees =
        lonlat && strcmp(lonlat, "named") == 0 && (!object_text(object, "crs") || object_epsg(object) == 4326);
    for (int i = 0; i < table.count; i++) {
        write_text(writing->out, in_degrees && i < 2 ? (i ? "lat" : "lon") : table.columns[i].name, true);
        writer_text(writing->out, i + 1 < table.count ? "," : "\n");
    }
    return parallel_write(writing->out, table.rows, CELLS_PER_TASK / table.count + 1, write_rows, &table);
}

const Format csv_format = {
    .names = NAMES("csv"),
    .extensions = NAMES("csv", "xyz", "txt", "pts", "tsv", "xyzn", "xyzrgb", "asc"),
    .media_type = "text/csv",
    .writes = KINDS_WITH_SITES,
    .holds_text = true,
    .read = text_table_read,
    .write = write_csv,
};
