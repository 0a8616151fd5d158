/* With no header, the first three columns of numbers are x, y and z. Later ones are known by their values. */
#include "protocol/formats/geometry/text_table.h"
#include "protocol/formats/vector.h"

#include <math.h>
#include <stdio.h>

enum { SAMPLE_ROWS = 64, SAMPLE_COLUMNS = 16 };

typedef struct {
    Column *columns[SAMPLE_COLUMNS];
    double values[SAMPLE_ROWS][SAMPLE_COLUMNS];
    int rows, count;
} Sample;

/* "(1.5)" and "1.5-" are refused as coordinates, but must not pass for a column of labels. */
static bool is_accounting_negative(Cursor cell)
{
    if (cursor_left(&cell) < 2 || cell.end[-1] != (cursor_skip(&cell, "(") ? ')' : '-'))
        return false;
    cell.end--;
    return cell_kind(&cell) == CELL_NUMBER;
}

/* The first columns that have a number in any of the first rows. Those that are all empty are passed over. */
static void find_numbers(TextTable *file, Sample *sample)
{
    bool has_number[TABLE_MOST_COLUMNS] = {0};
    Cursor text = file->text;
    for (int row = 0; row < SAMPLE_ROWS && row_next(&text, file->delimiter, &file->row); row++)
        for (int i = 0; i < file->row.filled && i < file->table.count; i++) {
            CellKind kind = cell_kind(&file->row.cells[i]);
            has_number[i] |= kind == CELL_NUMBER || is_accounting_negative(file->row.cells[i]);
            if (kind != CELL_EMPTY)
                file->table.columns[i].dtype = DTYPE_F64;
        }
    for (int i = 0; i < file->table.count && sample->count < SAMPLE_COLUMNS; i++)
        if (has_number[i])
            sample->columns[sample->count++] = &file->table.columns[i];
}

static void take_sample(TextTable *file, Sample *sample)
{
    Cursor text = file->text;
    while (sample->rows < SAMPLE_ROWS && row_next(&text, file->delimiter, &file->row) &&
           file->row.count >= file->table.count) {
        for (int i = 0; i < sample->count; i++)
            cell_value(&file->row.cells[sample->columns[i] - file->table.columns], file->point,
                       &sample->values[sample->rows][i]);
        sample->rows++;
    }
}

static bool all_fit(const Sample *sample, int first, int count, Dtype dtype)
{
    for (int row = 0; row < sample->rows; row++)
        for (int i = first; i < first + count; i++)
            if (!dtype_holds(dtype, sample->values[row][i]))
                return false;
    return true;
}

static bool are_normals(const Sample *sample, int first)
{
    bool any = false;
    for (int row = 0; row < sample->rows; row++) {
        const double *normal = &sample->values[row][first];
        double square = vector_dot(normal, normal);
        if (square > 0 && fabs(square - 1) > 0.05)
            return false;
        any |= square > 0;
    }
    return any;
}

static bool counts_rows(const Sample *sample)
{
    for (int row = 1; row < sample->rows; row++)
        if (sample->values[row][0] != sample->values[row - 1][0] + 1)
            return false;
    return sample->rows >= 3 && sample->count >= 4 && all_fit(sample, 0, 1, DTYPE_U32);
}

static void name_columns(const Sample *sample, int first, const char *const *names)
{
    for (int i = 0; names[i] && first + i < sample->count; i++)
        snprintf(sample->columns[first + i]->name, MEMBER_NAME_LIMIT, "%s", names[i]);
}

/* From the right, because an intensity that could be a colour comes before red, not after blue. */
static void name_extras(const Reading *reading, const Sample *sample)
{
    bool has_normals = false, has_colors = false;
    int end = sample->count, first_named = end;
    while (end >= 6) {
        if (!has_normals && !has_extension(reading->name, "xyzrgb") &&
            (are_normals(sample, end - 3) || has_extension(reading->name, "xyzn"))) {
            name_columns(sample, first_named = end -= 3, NAMES("nx", "ny", "nz"));
            has_normals = true;
        } else if (!has_colors && (all_fit(sample, end - 3, 3, DTYPE_U8) || has_extension(reading->name, "xyzrgb"))) {
            name_columns(sample, first_named = end -= 3, NAMES("red", "green", "blue"));
            has_colors = true;
        } else {
            end--;
        }
    }
    if (first_named == 4 && (has_colors || has_extension(reading->name, "pts")))
        name_columns(sample, 3, NAMES("intensity"));
}

Status text_table_guess_names(Reading *reading, TextTable *file)
{
    Cursor text = file->text;
    Row *row = &file->row;
    row_split(&text, file->delimiter, row);
    file->table.count = 0;
    for (int i = 0; i < row->count; i++) {
        char name[24];
        snprintf(name, sizeof name, "column_%d", i + 1);
        TRY(table_add_named(&file->table, name, DTYPE_NONE));
    }
    Sample sample = {0};
    find_numbers(file, &sample);
    take_sample(file, &sample);
    if (file->delimiter == ',' && sample.count == 6 && !memchr(file->text.at, '.', cursor_left(&file->text)) &&
        all_fit(&sample, 0, 6, DTYPE_I64) && all_fit(&sample, 3, 1, DTYPE_U32) && all_fit(&sample, 5, 1, DTYPE_U32))
        return INVALID_AT_LINE(&file->text,
                               "this could be six whole numbers, or three with decimal commas; add a header "
                               "that names six columns, or save it with decimal points or semicolons");
    if (counts_rows(&sample))
        warn(reading->warnings,
             "%s: from line %zu the first column counts up like a point number, but was read as x; if it is "
             "one, add a header such as id,x,y,z.",
             reading->name, cursor_line_number(&file->text));
    name_columns(&sample, 0, NAMES("x", "y", "z"));
    name_extras(reading, &sample);
    return STATUS_OK;
}
