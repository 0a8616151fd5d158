/* Sites and their fields as comma-separated values (RFC 4180), under a header. */
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/text_table.h"
#include "protocol/formats/output.h"
#include "protocol/number_text.h"
#include "protocol/object_check.h"
#include "protocol/periods.h"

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

typedef struct {
    Table table;
    int position_count;    /* of its first columns */
    const json_t *periods; /* NULL unless some field has them. Then each site has a row for each, */
    bool *is_periodic;     /* and these columns an entry for each of those rows */
} Sheet;

static int64_t period_count(const Sheet *sheet)
{
    return sheet->periods ? (int64_t)json_array_size(sheet->periods) : 1;
}

static bool is_periodic(const Object *object, const char *name, const json_t *periods)
{
    const Member field = {(char *)name, *object_find(object, name)};
    return object_is_field(object, name) && field_has_periods(object, &field, (int64_t)json_array_size(periods));
}

static void write_row(Writer *out, const Sheet *sheet, int64_t site, int64_t period)
{
    for (int i = 0; i < sheet->table.count; i++) {
        const Column *column = &sheet->table.columns[i];
        int64_t entry = sheet->is_periodic[i] ? site * period_count(sheet) + period : site;
        if (sheet->periods && i == sheet->position_count) {
            write_text(out, json_string_value(json_array_get(sheet->periods, (size_t)period)), false);
            WRITER_PUT(out, char, ',');
        }
        if (i < sheet->position_count) /* text is read as float64, so a float32 position needs all its digits */
            write_double(out, column_get(column, entry));
        else if (!column->strings)
            write_element(out, column->held, column_at(column, entry), 0);
        else if (column_get(column, entry) >= 0)
            write_text(out, json_string_value(json_array_get(column->strings, (size_t)column_get(column, entry))),
                       false);
        WRITER_PUT(out, char, i + 1 < sheet->table.count ? ',' : '\n');
    }
}

static void write_rows(void *sheet, Writer *out, int64_t first, int64_t end)
{
    for (int64_t row = first, each = period_count(sheet); row < end; row++)
        write_row(out, sheet, row / each, row % each);
}

/* A field with periods is given one column, by hiding its last axis. */
static Status lay_out_sheet(Arena *arena, const Object *object, Sheet *sheet)
{
    const json_t *periods = object->kind == KIND_TABLE ? NULL : object_periods(object);
    Object *shown;
    TRY(object_new_in(arena, object->kind, &shown));
    TRY(object_copy(shown, object));
    for (Member *member = shown->members; periods && member < shown->members + shown->member_count; member++)
        if (is_periodic(object, member->name, periods))
            member->array.rank--;
    TRY(table_of_sites(&sheet->table, shown, false));
    TRY(ARENA_ZEROED(arena, sheet->table.count, &sheet->is_periodic));
    if (sheet->table.count == 0)
        return INVALID("this table has no columns");
    sheet->position_count = object->kind == KIND_TABLE ? 0 : sheet->table.columns->channels;
    for (int i = sheet->position_count; periods && i < sheet->table.count; i++)
        if ((sheet->is_periodic[i] = is_periodic(object, sheet->table.columns[i].member, periods)))
            sheet->periods = periods;
    return STATUS_OK;
}

static Status write_csv(Writing *writing, const Object *object)
{
    Sheet sheet = {{.arena = writing->arena}};
    const Table *table = &sheet.table;
    TRY(lay_out_sheet(writing->arena, object, &sheet));
    warn_of_lost_face_fields(writing, object, "CSV");
    const char *lonlat = json_string_value(object_meta(object, "lonlat"));
    bool in_degrees = sheet.position_count && lonlat && strcmp(lonlat, "named") == 0 &&
                      (!object_text(object, "crs") || object_epsg(object) == 4326);
    for (int i = 0; i < table->count; i++) {
        writer_text(writing->out, sheet.periods && i == sheet.position_count ? "period," : "");
        write_text(writing->out, in_degrees && i < 2 ? (i ? "lat" : "lon") : table->columns[i].name, true);
        writer_text(writing->out, i + 1 < table->count ? "," : "\n");
    }
    return output_items(writing, table->rows * period_count(&sheet), CELLS_PER_TASK / table->count + 1, write_rows,
                        &sheet);
}

const Format csv_format = {
    .names = NAMES("csv"),
    .extensions = NAMES("csv", "xyz", "txt", "pts", "tsv", "xyzn", "xyzrgb", "asc"),
    .media_type = "text/csv",
    .writes = KINDS_WITH_SITES | TABLES,
    .holds_text = true,
    .writes_from_front = true,
    .read = text_table_read,
    .write = write_csv,
};
