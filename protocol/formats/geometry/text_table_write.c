/* Sites and their fields as comma-separated values (RFC 4180), under a header. */
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/text_table.h"
#include "protocol/number_text.h"

/* An apostrophe goes before whatever a spreadsheet would run as a formula, wherever it might take a cell to begin. */
static void write_name(Writer *out, const char *name)
{
    const char *quote = strpbrk(name, ",;\"") ? "\"" : "";
    writer_text(out, quote);
    for (bool may_begin_cell = true; *name; name++) {
        if (may_begin_cell && strchr("=+-@", *name))
            writer_text(out, "'");
        if (*name == '"')
            writer_text(out, "\"");
        writer_bytes(out, (uint8_t)*name < ' ' ? "_" : name, 1);
        may_begin_cell = strchr(",;", *name) || (may_begin_cell && strchr(" \"", *name));
    }
    writer_text(out, quote);
}

static void write_row(Writer *out, const Table *table, int64_t row)
{
    for (int i = 0; i < table->count; i++) {
        const Column *column = &table->columns[i];
        if (i < table->columns[0].channels) /* text is read as float64, so a float32 position needs all its digits */
            write_double(out, column_get(column, row));
        else
            write_element(out, column->held, column_at(column, row), 0);
        WRITER_PUT(out, char, i + 1 < table->count ? ',' : '\n');
    }
}

static Status write_csv(Writing *writing, const Object *object)
{
    Table table = {.arena = writing->arena};
    TRY(table_of_sites(&table, object, false));
    warn_of_lost_face_fields(writing, object, "CSV");
    for (int i = 0; i < table.count; i++) {
        write_name(writing->out, table.columns[i].name);
        writer_text(writing->out, i + 1 < table.count ? "," : "\n");
    }
    for (int64_t row = 0; row < table.rows && writing->out->status == STATUS_OK; row++)
        write_row(writing->out, &table, row);
    return STATUS_OK;
}

const Format csv_format = {
    .names = NAMES("csv"),
    .extensions = NAMES("csv", "xyz", "txt", "pts", "tsv", "xyzn", "xyzrgb"),
    .media_type = "text/csv",
    .writes = KINDS_WITH_SITES,
    .read = text_table_read,
    .write = write_csv,
};
