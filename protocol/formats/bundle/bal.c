/* The text files of "Bundle Adjustment in the Large" (Agarwal et al. 2010): three counts, then the observations, the
 * cameras and the points. */
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/numeric_text.h"
#include "protocol/formats/stretches.h"

#include <inttypes.h>

enum { OBSERVATION_WORDS = 4 };

typedef struct {
    int64_t cameras, points, observations;
} Counts;

static Status read_counts(Cursor *text, Counts *counts)
{
    TRY(cursor_count(text, "the number of cameras", &counts->cameras));
    TRY(cursor_count(text, "the number of points", &counts->points));
    return cursor_count(text, "the number of observations", &counts->observations);
}

/* A point table may begin with three whole numbers too, but its next line is no wider. Going by that, and not by the
 * length alone, gives a cut-off problem an error instead of reading it as a cloud. */
static bool recognize_bal(const Reading *reading)
{
    if (reading->wanted == BUNDLES || has_extension(reading->name, "bal"))
        return true;
    TextStart start;
    Cursor text = numeric_text_peek(reading, &start), first, second;
    Counts counts;
    int64_t camera, point;
    return cursor_filled_line(&text, &first) && cursor_count_words(first) == 3 &&
           read_counts(&first, &counts) == STATUS_OK && cursor_filled_line(&text, &second) &&
           cursor_count_words(second) == OBSERVATION_WORDS && cursor_integer(&second, "", &camera) == STATUS_OK &&
           cursor_integer(&second, "", &point) == STATUS_OK;
}

typedef struct {
    Counts counts;
    int32_t *camera_index, *point_index;
    double (*pixels)[2];
} Observations;

static Status read_observation(void *context, Cursor *text, int64_t i)
{
    const Observations *all = context;
    int64_t camera, point;
    TRY(cursor_bounded_integer(text, "a camera index", 0, all->counts.cameras - 1, &camera));
    TRY(cursor_bounded_integer(text, "a point index", 0, all->counts.points - 1, &point));
    all->camera_index[i] = (int32_t)camera;
    all->point_index[i] = (int32_t)point;
    return cursor_finite_numbers(text, "a pixel coordinate", 2, all->pixels[i]);
}

static Status read_observations(Cursor *text, const Counts *counts, Object *object)
{
    Observations all = {*counts};
    TRY(cursor_require_words(text, counts->observations, OBSERVATION_WORDS, "observations"));
    TRY(object_add(object, "observations", ARRAY_OF(DTYPE_F64, counts->observations, 2), &all.pixels));
    TRY(object_add(object, "camera_index", ARRAY_OF(DTYPE_I32, counts->observations), &all.camera_index));
    TRY(object_add(object, "point_index", ARRAY_OF(DTYPE_I32, counts->observations), &all.point_index));
    return stretches_read_items(text, ITEMS_ARE_LINES, counts->observations, read_observation, &all);
}

typedef struct {
    const char *what;
    double *values;
} Parameters;

static Status read_parameter(void *context, Cursor *text, int64_t i)
{
    const Parameters *all = context;
    return cursor_finite_numbers(text, all->what, 1, all->values + i);
}

static Status read_table(Cursor *text, Object *object, const char *name, int64_t rows, int columns, const char *what)
{
    Parameters all = {what};
    TRY(cursor_require_words(text, rows, columns, name));
    TRY(object_add(object, name, ARRAY_OF(DTYPE_F64, rows, columns), &all.values));
    return stretches_read_items(text, ITEMS_ARE_WORDS, rows * columns, read_parameter, &all);
}

static Status read_bal(Reading *reading, Object *object)
{
    Cursor text;
    Counts counts;
    object->kind = KIND_BUNDLE;
    TRY(numeric_text_open(reading, &text));
    TRY(read_counts(&text, &counts));
    TRY(read_observations(&text, &counts, object));
    TRY(read_table(&text, object, "cameras", counts.cameras, BAL_CAMERA_SIZE, "a camera's parameter"));
    TRY(read_table(&text, object, "points", counts.points, 3, "a point's coordinate"));
    return cursor_require_end(&text, "the last point that the first line counts");
}

static Status write_bal(Writing *writing, const Object *object)
{
    BundleArrays bundle;
    TRY(bundle_for_bal(writing, object, &bundle));
    Writer *out = writing->out;
    writer_printf(out, "%" PRId64 " %" PRId64 " %" PRId64 "\n", bundle.camera_count, bundle.point_count,
                  bundle.observation_count);
    for (int64_t i = 0; i < bundle.observation_count; i++) {
        write_index(out, bundle.camera_index[i], ' ');
        write_index(out, bundle.point_index[i], ' ');
        write_doubles(out, bundle.observations[i], 2, ' ', '\n');
    }
    write_doubles(out, *bundle.cameras, bundle.camera_count * BAL_CAMERA_SIZE, '\n', '\n');
    write_doubles(out, *bundle.points, bundle.point_count * 3, '\n', '\n');
    return STATUS_OK;
}

const Format bal_format = {
    .names = NAMES("bal"),
    .extensions = NAMES("txt", "bal"),
    .media_type = "text/plain",
    .writes = BUNDLES,
    .recognize = recognize_bal,
    .read = read_bal,
    .write = write_bal,
};
