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
    for (int i = file->has_index; i < file->table.count && sample->count < SAMPLE_COLUMNS; i++)
        if (has_number[i])
            sample->columns[sample->count++] = &file->table.columns[i];
}

static void take_sample(TextTable *file, Sample *sample)
{
    Cursor text = file->text;
    int needed = sample->count ? (int)(sample->columns[sample->count - 1] - file->table.columns) + 1 : 0;
    while (sample->rows < SAMPLE_ROWS && row_next(&text, file->delimiter, &file->row) && file->row.count >= needed) {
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

static bool column_is_whole(const Sample *sample, int column)
{
    return all_fit(sample, column, 1, DTYPE_I64);
}

static int count_changes(const Sample *sample, int column)
{
    int changes = 0;
    for (int row = 1; row < sample->rows; row++)
        changes += sample->values[row][column] != sample->values[row - 1][column];
    return changes;
}

/* Point numbers are whole and change from row to row. So does the x of a lattice, but its y then stands still. */
static bool begins_with_point_numbers(const Sample *sample)
{
    if (sample->count < 3 || sample->rows < 2 || !all_fit(sample, 0, 1, DTYPE_U32) ||
        2 * count_changes(sample, 0) < sample->rows)
        return false;
    if (sample->count == 3) /* as x, y and z, these would be 10 km up */
        return !column_is_whole(sample, 1) && fmin(fabs(sample->values[0][1]), fabs(sample->values[0][2])) > 1e4;
    if (sample->count == 6 && are_normals(sample, 3))
        return false;
    bool rises = sample->rows >= 3;
    for (int row = 1; row < sample->rows; row++)
        rises &= sample->values[row][0] > sample->values[row - 1][0];
    bool is_lattice = 2 * count_changes(sample, 1) < sample->rows && fabs(sample->values[0][2]) < 1e4;
    return !is_lattice && (rises || !column_is_whole(sample, 1));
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

/* The first row's, and one more if a later row adds a remark. */
static int count_columns(TextTable *file)
{
    Cursor text = file->text;
    Row *row = &file->row;
    row_split(&text, file->delimiter, row);
    int count = row->count;
    if (count && cell_kind(&row->cells[count - 1]) == CELL_TEXT)
        return count;
    for (int i = 0; i < SAMPLE_ROWS && row_next(&text, file->delimiter, row); i++)
        if (row->filled > count && cell_kind(&row->cells[count]) == CELL_TEXT)
            return count + 1;
    return count;
}

Status text_table_guess_names(Reading *reading, TextTable *file)
{
    file->table.count = 0;
    for (int i = 0, count = count_columns(file); i < count; i++) {
        char name[24];
        snprintf(name, sizeof name, "column_%d", i + 1);
        TRY(table_add_named(&file->table, name, DTYPE_NONE));
    }
    Sample sample = {0};
    find_numbers(file, &sample);
    take_sample(file, &sample);
    if (file->delimiter == ',' && sample.count == 6 && !memchr(file->text.at, '.', cursor_left(&file->text)) &&
        all_fit(&sample, 0, 6, DTYPE_I64) && all_fit(&sample, 3, 1, DTYPE_U32) && all_fit(&sample, 5, 1, DTYPE_U32))
        return INVALID_AT_LINE(&file->text, "this could be six whole numbers, or three with decimal commas; give its "
                                            "`columns`, or save it with decimal points or semicolons");
    if (!has_extension(reading->name, "pts") && begins_with_point_numbers(&sample))
        return INVALID_FIELD("columns",
                             "line %zu: the first column looks like point numbers, and no header says which is x and "
                             "which y; name the columns, as in id,x,y,z, or id,y,x,z for northing first",
                             cursor_line_number(&file->text));
    name_columns(&sample, 0, NAMES("x", "y", "z"));
    name_extras(reading, &sample);
    return STATUS_OK;
}
