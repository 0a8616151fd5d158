#include "daemon/methods/picture/paint.h"

#include "kernels/math/scalar.h"
#include "protocol/formats/colors.h"
#include "protocol/methods/all.h"
#include "protocol/object_check.h"

static const Color CLAY = {{214, 220, 230}}, PENCIL = {{60, 90, 140}};

static int64_t channels_of(const Object *object, const Member *field)
{
    int64_t channels = 1;
    for (int axis = object->kind == KIND_GRID ? object->grid.rank : 1; axis < field->array.rank; axis++)
        channels *= field->array.shape[axis];
    return channels;
}

/* A measure that one of the methods has added. A sample's `area` only comes with it. */
static const Member *find_result(const Object *object)
{
    for (const Method *const *method = method_table; *method; method++)
        for (const Output *output = (*method)->outputs; output && output->name; output++) {
            const Member *field = object_is_field(object, output->name) ? object_member(object, output->name) : NULL;
            if (field && channels_of(object, field) == 1 && field->array.dtype != DTYPE_I32 &&
                *method != &sample_method)
                return field;
        }
    return NULL;
}

static const Member *default_field(const Object *object)
{
    const Member *found = object_member(object, object->kind == KIND_WEATHER ? "direct_normal" : "values");
    found = found ? found : find_result(object);
    found = found ? found : object_member(object, "colors");
    if (found)
        return found;
    int count = 0;
    for (int i = 0; i < object->member_count; i++) {
        const Member *member = &object->members[i];
        if (object_is_field(object, member->name) && (object->kind == KIND_GRID || channels_of(object, member) == 1))
            found = count++ ? found : member;
    }
    return count == 1 || object->kind == KIND_GRID ? found : NULL;
}

static PaintKind kind_of_field(const Member *field, int64_t channels)
{
    bool is_image = strcmp(field->name, "values") == 0, named_colors = strstr(field->name, "colors") != NULL;
    bool is_pixel_type = field->array.dtype == DTYPE_U8 || field->array.dtype == DTYPE_U16;
    if (channels >= 2 && channels <= 4 && (named_colors || (is_image && (is_pixel_type || channels > 2))))
        return PAINT_COLORS;
    return channels == 3 && strstr(field->name, "normal") ? PAINT_NORMALS : PAINT_NUMBERS;
}

static Status find_field(const Object *object, const char *name, const Member **field)
{
    *field = name ? object_member(object, name) : default_field(object);
    if (object->kind == KIND_WEATHER && *field)
        return STATUS_OK;
    if (object->kind == KIND_BUNDLE && name && strcmp(name, "residuals") == 0)
        return INVALID_FIELD("field", "`residuals` belong to the observations; `error` has their mean for each point.");
    if (name || (object->kind == KIND_GRID && !*field))
        return object_pick_field(object, name, field);
    return STATUS_OK;
}

Status paint_choose(const PictureRequest *request, Paint *paint)
{
    const Object *object = request->object;
    const Array *positions = object_positions(object);
    bool has_z = positions && positions->shape[1] == 3;
    bool asks_z = has_z && request->field && strcmp(request->field, "z") == 0 && !object_find(object, "z");
    bool asks_scale = request->colormap >= 0 || array_given(&request->range);
    const Member *field = NULL;
    if (!asks_z)
        TRY(find_field(object, request->field, &field));
    if (field) {
        int64_t channels = channels_of(object, field);
        if (channels == 0)
            return INVALID_FIELD("field", "`%s` has no values to show; choose another field.", field->name);
        *paint = (Paint){kind_of_field(field, channels), field->name, field->array, channels,
                         object_is_face_field(object, field->name)};
    } else if (asks_z || (has_z && (asks_scale || object->kind == KIND_CLOUD))) {
        *paint = (Paint){PAINT_Z, "z", *positions, 3};
    } else {
        *paint = (Paint){.steps = {object->kind == KIND_MESH ? CLAY : PENCIL}};
    }
    return STATUS_OK;
}

static double number_at(const void *context, int64_t entry)
{
    const Paint *paint = context;
    if (paint->kind == PAINT_Z)
        return array_get(&paint->array, 3 * entry + 2);
    if (paint->channels == 1)
        return array_get(&paint->array, entry);
    double squares = 0;
    for (int64_t at = entry * paint->channels; at < (entry + 1) * paint->channels; at++)
        squares += array_get(&paint->array, at) * array_get(&paint->array, at);
    return sqrt(squares);
}

/* Land that dips below the sea is not a signed field, nor is an index of -1. */
static bool is_signed(const Object *object, const Paint *paint)
{
    bool is_terrain = object_text(object, "crs") && strcmp(paint->name, "values") == 0;
    bool is_height = paint->kind == PAINT_Z || strcmp(paint->name, "height") == 0 || is_terrain;
    return paint->low < 0 && paint->high > 0 && !is_height && !strstr(paint->name, "index");
}

Status paint_fit(Arena *arena, const PictureRequest *request, Paint *paint)
{
    if (paint->kind == PAINT_COLORS)
        paint->full_brightness = colors_full_scale(&paint->array);
    if (!paint_has_scale(paint))
        return STATUS_OK;
    TRY(spread_of(arena, number_at, paint, array_count(&paint->array) / paint->channels, 0.01, &paint->spread));
    bool has_range = array_given(&request->range), has_numbers = paint->spread.low <= paint->spread.high;
    paint->low = has_range ? array_get(&request->range, 0) : has_numbers ? paint->spread.low : 0;
    paint->high = has_range ? array_get(&request->range, 1) : has_numbers ? paint->spread.high : 1;

    paint->colormap = request->colormap >= 0              ? (Colormap)request->colormap
                      : is_signed(request->object, paint) ? COLORMAP_COOLWARM
                                                          : COLORMAP_VIRIDIS;
    colormap_compute(paint->colormap, paint->steps);
    if (paint->colormap == COLORMAP_COOLWARM && !has_range) {
        paint->high = fmax(fabs(paint->low), fabs(paint->high));
        paint->low = -paint->high;
    }
    if (paint->low == paint->high) {
        double room = paint->low == 0 ? 1 : fabs(paint->low) / 2;
        paint->low -= room;
        paint->high += room;
    }
    return STATUS_OK;
}

Color paint_step(const Paint *paint, double share)
{
    return paint->steps[(int)(clamp_f((float)share, 0, 1) * (COLORMAP_STEPS - 1) + 0.5f)];
}

/* Halves keep the differences finite. */
static Color paint_number(const Paint *paint, double number)
{
    return isnan(number) ? MISSING
                         : paint_step(paint, (number / 2 - paint->low / 2) / (paint->high / 2 - paint->low / 2));
}

/* Two channels are grey and alpha, and four are red, green, blue and alpha. */
static Color paint_channels(const Paint *paint, int64_t entry)
{
    int64_t first = entry * paint->channels;
    Color color = {0};
    for (int i = 0; i < 3; i++) {
        double value = array_get(&paint->array, first + (paint->channels > 2 ? i : 0));
        if (isnan(value))
            return MISSING;
        value = paint->kind == PAINT_NORMALS ? (value + 1) / 2 : value / paint->full_brightness;
        color.channels[i] = (uint8_t)(255 * clamp_f((float)value, 0, 1) + 0.5f);
    }
    if (paint->channels == 3 || strcmp(paint->name, "values") != 0) /* outside images, alpha is often left at 0 */
        return color;
    double alpha = array_get(&paint->array, first + paint->channels - 1) / paint->full_brightness;
    return color_mix(PAPER, color, clamp_f((float)alpha, 0, 1));
}

Color paint_entry(const Paint *paint, int64_t entry)
{
    if (paint->kind == PAINT_PLAIN)
        return paint->steps[0];
    return paint_has_scale(paint) ? paint_number(paint, number_at(paint, entry)) : paint_channels(paint, entry);
}

Color paint_between(const Paint *paint, const int32_t *entries, const float *weights, int count)
{
    int nearest = 0;
    for (int i = 1; i < count; i++)
        nearest = weights[i] > weights[nearest] ? i : nearest;
    Color color = paint_entry(paint, entries[nearest]);
    bool is_label = paint_has_scale(paint) && !dtype_is_float(paint->array.dtype);
    if (color.hatched || is_label || paint->kind == PAINT_PLAIN)
        return color;

    double sum = 0, total = 0;
    for (int i = 0; i < count; i++) {
        double number = paint_has_scale(paint) ? number_at(paint, entries[i]) : 0;
        if (isnan(number) || !(weights[i] > 0))
            continue;
        sum += weights[i] * number;
        total += weights[i];
        if (!paint_has_scale(paint))
            color = color_mix(color, paint_entry(paint, entries[i]), weights[i] / total);
    }
    return paint_has_scale(paint) ? paint_number(paint, sum / total) : color;
}
