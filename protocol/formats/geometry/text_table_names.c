/* Coordinates under the names that people give them: LONGITUDE_MID, easting_m, "Ortho Height (ft)". A name is taken as
 * its words. A column that is found this way is renamed, so that the rules of table_read.c see it. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/geometry/text_table.h"
#include "protocol/methods/all.h"
#include "protocol/object_check.h"

#include <ctype.h>
#include <stdio.h>

enum { MOST_CANDIDATES = 8 }; /* for x; each is compared with every column */

static const char *const *const axis_words[] = {
    NAMES("x", "easting", "east", "rechtswert", "ost", "este", "longitude", "lon", "lng"),
    NAMES("y", "northing", "north", "hochwert", "nord", "norte", "latitude", "lat"),
    NAMES("z", "elevation", "elev", "height", "altitude", "alt", "rl", "ht", "hgt", "höhe", "hoehe", "hoogte", "cota",
          "quota"),
};

/* With one of these, a column measures something else. */
static const char *const *const other_measures =
    NAMES("err", "error", "sigma", "sd", "std", "stdev", "dev", "rms", "acc", "accuracy", "precision", "residual",
          "delta", "diff", "offset", "normal", "vel", "velocity", "antenna", "instrument", "target", "rod", "pole",
          "geoid", "tree", "canopy", "building", "sun", "solar");

/* A column that has one of these in its name is no height. */
static const char *const *const no_heights =
    NAMES("id", "fid", "pt", "point", "pid", "no", "nr", "num", "number", "name", "label", "code", "class", "desc",
          "description", "remark", "remarks", "note", "notes", "comment", "time", "date", "intensity", "classification",
          "values", "tilt", "azimuth", "area", "mask", "weight", "nx", "ny", "red", "green", "blue", "r", "g", "b");

typedef struct {
    char text[MEMBER_NAME_LIMIT + 2]; /* in lower case, with a space before and after each */
} Words;

static Words words_of(const Column *column)
{
    Words words = {" "};
    char *to = words.text + 1;
    for (const uint8_t *at = (const uint8_t *)column->name; *at; at++)
        if (isalnum(*at) || *at >= 0x80)
            *to++ = (char)lower_case(*at);
        else if (to[-1] != ' ')
            *to++ = ' ';
    *to = to[-1] == ' ' ? '\0' : ' ';
    return words;
}

/* Removes the first of `wanted` that is there, and returns it. */
static const char *take_word(Words *words, const char *const *wanted)
{
    for (; *wanted; wanted++) {
        size_t length = strlen(*wanted);
        for (char *at = words->text; (at = strstr(at + 1, *wanted));)
            if (at[-1] == ' ' && at[length] == ' ') {
                memmove(at, at + length + 1, strlen(at + length));
                return *wanted;
            }
    }
    return NULL;
}

/* The word by which the column is that axis, or NULL. `rest` gets its other words. */
static const char *axis_word(const Column *column, int axis, Words *rest)
{
    *rest = words_of(column);
    return column->dtype == DTYPE_NONE || take_word(rest, other_measures) ? NULL : take_word(rest, axis_words[axis]);
}

static const char *unit_of(const Column *column)
{
    const struct {
        const char *unit, *const *words;
    } units[] = {{"us-ft", NAMES("us ft", "usft", "ftus", "ft us", "us survey feet")},
                 {"ft", NAMES("ft", "feet")},
                 {"m", NAMES("m", "metres", "meters")},
                 {"mm", NAMES("mm")},
                 {"cm", NAMES("cm")},
                 {"km", NAMES("km")}};
    Words words = words_of(column);
    for (int i = 0; i < COUNT_OF(units); i++)
        if (take_word(&words, units[i].words))
            return units[i].unit;
    return NULL;
}

static void rename_column(Column *column, const char *axis, const char *word)
{
    bool is_angle = word[0] == 'l';
    const char *unit = unit_of(column);
    snprintf(column->name, sizeof column->name, unit ? "%s (%s)" : "%s", is_angle ? word : axis, unit);
}

bool text_table_find_plan(Table *table)
{
    if (table_names_coordinates(table))
        return true;
    Column *found[2] = {0};
    const char *found_words[2] = {0};
    int candidates = 0;
    for (Column *x = table->columns; x < table_end(table); x++) {
        Words x_rest, y_rest;
        const char *x_word = axis_word(x, 0, &x_rest), *y_word;
        if (x_word && ++candidates > MOST_CANDIDATES)
            return false;
        for (Column *y = table->columns; x_word && y < table_end(table); y++) {
            if (y == x || !(y_word = axis_word(y, 1, &y_rest)) || strcmp(x_rest.text, y_rest.text) != 0)
                continue;
            if (found[0])
                return false; /* such as x_start and x_end */
            found[0] = x, found[1] = y;
            found_words[0] = x_word, found_words[1] = y_word;
        }
    }
    for (int axis = 0; found[0] && axis < 2; axis++)
        rename_column(found[axis], axis ? "y" : "x", found_words[axis]);
    return found[0];
}

static bool is_output(const char *name)
{
    for (const Method *const *method = method_table; *method; method++)
        for (const Output *output = (*method)->outputs; output && output->name; output++)
            if (strcmp(output->name, name) == 0)
                return true;
    return false;
}

Status text_table_find_height(TextTable *file)
{
    Column *axes[4], *height = NULL, *unknown = NULL;
    if (table_find_coordinates(&file->table, axes) != 2)
        return STATUS_OK;
    Cursor text = file->text;
    row_split(&text, file->delimiter, &file->row);
    int unknown_count = 0;
    for (int i = 0; i < file->table.count; i++) {
        Column *column = &file->table.columns[i];
        CellKind kind = i < file->row.count ? cell_kind(&file->row.cells[i]) : CELL_EMPTY;
        Words words;
        if (column == axes[0] || column == axes[1] || is_output(column->name))
            continue;
        if (axis_word(column, 2, &words) && (kind != CELL_TEXT || !words.text[1])) { /* not "Height type" */
            if (height)
                return INVALID_FIELD("columns",
                                     "the height could be \"%s\" or \"%s\"; name the columns, with z for one of these",
                                     height->name, column->name);
            height = column;
        } else if (words = words_of(column), i > 0 && kind != CELL_TEXT && cursor_left(&file->text) &&
                                                 !take_word(&words, no_heights) && !strstr(column->name, "[0]")) {
            unknown = column;
            unknown_count++;
        }
    }
    if (height)
        rename_column(height, "z", "z");
    else if (unknown_count == 1 && unknown->name[0] && !strstr(unknown->name, "[1]"))
        return INVALID_FIELD("columns",
                             "\"%s\" could be the height, or a field of flat points; name the columns, with z for it "
                             "if it is the height",
                             unknown->name);
    return STATUS_OK;
}

Status text_table_apply_units(const Table *table, Object *object)
{
    const Column *axes[3] = {0};
    for (const Column *column = table->columns; column < table_end(table); column++)
        if (column->member == object->members[0].name)
            axes[column->channel] = column;
    const char *plan = !axes[0] ? NULL : object_meta(object, "lonlat") ? "m" : unit_of(axes[0]);
    const char *height = axes[2] ? unit_of(axes[2]) : NULL;
    double scale = plan && height ? metres_per_unit(height) / metres_per_unit(plan) : 1;
    for (int64_t row = 0; axes[2] && scale != 1 && row < object_site_count(object); row++)
        column_set(axes[2], row, column_get(axes[2], row) * scale);
    if (height && !plan)
        return object_set_meta(object, "height_units", json_string(height));
    return plan && !object_meta(object, "lonlat") ? object_set_attribute(object, "units", json_string(plan))
                                                  : STATUS_OK;
}
