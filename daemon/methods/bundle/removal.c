#include "daemon/methods/bundle/removal.h"

#include "protocol/formats/bundle/conventions.h"
#include "protocol/object_check.h"
#include "protocol/text.h"
#include "protocol/text_field.h"

typedef struct {
    const uint8_t *goes;
    int64_t before, after;
} Selection;

/* Rows that stay come in long runs, which are copied whole. */
static Status keep_rows(const Selection *selection, Array *array)
{
    size_t width = (size_t)array_width(array) * dtype_size(array->dtype);
    json_t *strings = text_field_strings(array);
    Array kept = *array;
    kept.shape[0] = selection->after;
    TRY(buffer_fetch(array->buffer));
    TRY(strings ? text_field_allocate(strings, selection->after, &kept) : array_allocate(&kept));
    uint8_t *to = array_data(&kept);
    for (int64_t first = 0; first < selection->before;) {
        const uint8_t *next = memchr(selection->goes + first, 1, (size_t)(selection->before - first));
        int64_t end = next ? next - selection->goes : selection->before;
        if (end > first)
            to = mempcpy(to, array->buffer->data + first * width, (end - first) * width);
        first = end + 1;
    }
    array_release(array);
    *array = kept;
    return STATUS_OK;
}

Status bundle_remove(Arena *arena, const uint8_t *dropped, const uint8_t *fixed, bool all_fixed, Object *bundle)
{
    const int32_t *point_index = array_data(object_find(bundle, "point_index"));
    Selection observations = {dropped, object_find(bundle, "point_index")->shape[0]},
              points = {.before = object_site_count(bundle)};
    uint8_t *goes;
    int32_t *numbers;
    TRY(ARENA_NEW(arena, points.before, &goes));
    TRY(ARENA_NEW(arena, points.before, &numbers));
    for (int64_t point = 0; point < points.before; point++)
        goes[point] = !all_fixed && !(fixed && fixed[point]);
    for (int64_t i = 0; i < observations.before; i++) {
        goes[point_index[i]] &= dropped[i];
        observations.after += !dropped[i];
    }
    for (int64_t point = 0; point < points.before; points.after += !goes[point++])
        numbers[point] = (int32_t)points.after;
    points.goes = goes;

    for (Member *member = bundle->members; member < bundle->members + bundle->member_count; member++) {
        bool of_points =
            object_is_field(bundle, member->name) || names_find(NAMES("points", "point_ids"), member->name) >= 0;
        bool of_observations =
            strcmp(member->name, KEYPOINT_INDEX) == 0 ||
            names_find(NAMES("observations", "camera_index", "point_index", "residuals"), member->name) >= 0;
        const Selection *selection = of_points ? &points : &observations;
        if ((of_points || of_observations) && member->array.rank && member->array.shape[0] == selection->before)
            TRY(keep_rows(selection, &member->array));
    }
    int32_t *renumbered = array_data(object_find(bundle, "point_index"));
    for (int64_t i = 0; i < observations.after; i++)
        renumbered[i] = numbers[renumbered[i]];
    return STATUS_OK;
}
