#include "protocol/formats/bundle/rigs.h"

#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/rotation.h"

#include <stdlib.h>

void pose_compose(const double outer[6], const double inner[6], double pose[6])
{
    Quaternion a = quaternion_from_angle_axis(outer), b = quaternion_from_angle_axis(inner);
    double turned[3];
    quaternion_rotate(a, inner + TRANSLATION, turned);
    for (int axis = 0; axis < 3; axis++)
        pose[TRANSLATION + axis] = turned[axis] + outer[TRANSLATION + axis];
    quaternion_to_angle_axis(
        (Quaternion){a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z, a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
                     a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x, a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w},
        pose);
}

void pose_invert(const double pose[6], double inverse[6])
{
    double back[6];
    for (int i = 0; i < POSE_SIZE; i++)
        inverse[i] = back[i] = -pose[i];
    quaternion_rotate(quaternion_from_angle_axis(back), back + TRANSLATION, inverse + TRANSLATION);
}

static int64_t row_count(const Object *bundle, const char *name)
{
    const Array *array = object_find(bundle, name);
    return array && array->rank ? array->shape[0] : 0;
}

static Status load_sensors(Arena *arena, const Object *bundle, Rigs *rigs)
{
    int64_t count = row_count(bundle, RIG_SENSORS);
    rigs->sensors = bundle_member(bundle, RIG_SENSORS, ARRAY_OF(DTYPE_I64, count, 4));
    rigs->sensor_poses = bundle_member(bundle, SENSOR_POSES, ARRAY_OF(DTYPE_F64, count, POSE_SIZE));
    if (rigs->sensors && rigs->sensor_poses) {
        rigs->sensor_count = array_require_finite(object_find(bundle, SENSOR_POSES)) == STATUS_OK ? count : 0;
        return STATUS_OK;
    }
    count = row_count(bundle, RIG_IDS);
    const int64_t(*ids)[2] = bundle_member(bundle, RIG_IDS, ARRAY_OF(DTYPE_I64, count, 2));
    RigSensor *sensors;
    TRY(ARENA_NEW(arena, count, &sensors));
    TRY(ARENA_ZEROED(arena, count, &rigs->sensor_poses));
    for (rigs->sensors = sensors; ids && rigs->sensor_count < count; ids++)
        sensors[rigs->sensor_count++] = (RigSensor){(*ids)[0], CAMERA_SENSOR, (*ids)[1], true};
    return STATUS_OK;
}

typedef struct {
    int64_t first, second, position;
} Entry;

static int compare_entries(const void *a, const void *b)
{
    const Entry *left = a, *right = b;
    if (left->first != right->first)
        return left->first < right->first ? -1 : 1;
    return (left->second > right->second) - (left->second < right->second);
}

static Status find_sensors(Arena *arena, const Object *bundle, int64_t image_count, Rigs *rigs)
{
    const int64_t *lens_ids = array_data(object_find(bundle, "lens_ids"));
    const int32_t *lens_index = array_data(object_find(bundle, "lens_index"));
    Entry *entries;
    size_t count = 0;
    TRY(ARENA_NEW(arena, rigs->sensor_count, &entries));
    TRY(ARENA_NEW(arena, image_count, &rigs->sensor_of));
    for (int64_t i = 0; i < rigs->sensor_count; i++)
        if (rigs->sensors[i].type == CAMERA_SENSOR && rigs->sensors[i].has_pose)
            entries[count++] = (Entry){rigs->sensors[i].rig, rigs->sensors[i].id, i};
    qsort(entries, count, sizeof *entries, compare_entries);
    for (int64_t image = 0; image < image_count && rigs->sensor_count; image++) {
        Entry wanted = {rigs->frame_ids[image][1], lens_ids[lens_index[image]]};
        const Entry *found = bsearch(&wanted, entries, count, sizeof *entries, compare_entries);
        rigs->sensor_of[image] = found ? (int32_t)found->position : -1;
        rigs->sensor_count = found ? rigs->sensor_count : 0;
    }
    return STATUS_OK;
}

static Status link_frames(Arena *arena, int64_t image_count, Rigs *rigs)
{
    Entry *entries;
    TRY(ARENA_NEW(arena, image_count, &entries));
    TRY(ARENA_NEW(arena, image_count, &rigs->first_in_frame));
    TRY(ARENA_NEW(arena, image_count, &rigs->next_in_frame));
    for (int64_t image = 0; image < image_count; image++)
        entries[image] = (Entry){rigs->frame_ids[image][0], rigs->sensor_of[image], image};
    qsort(entries, image_count, sizeof *entries, compare_entries);
    for (const Entry *entry = entries; entry < entries + image_count; entry++) {
        int64_t image = entry->position,
                before = entry > entries && entry[-1].first == entry->first ? entry[-1].position : -1;
        rigs->first_in_frame[image] = before < 0 ? (int32_t)image : rigs->first_in_frame[before];
        rigs->next_in_frame[image] = -1;
        if (before < 0)
            continue;
        rigs->next_in_frame[before] = (int32_t)image;
        if (entry[-1].second == entry->second || rigs->frame_ids[before][1] != rigs->frame_ids[image][1])
            rigs->sensor_count = 0;
    }
    return STATUS_OK;
}

Status rigs_load(Arena *arena, const Object *bundle, Rigs *rigs)
{
    int64_t image_count = row_count(bundle, "poses");
    *rigs = (Rigs){.frame_ids = bundle_member(bundle, FRAME_IDS, ARRAY_OF(DTYPE_I64, image_count, 2))};
    if (!rigs->frame_ids || !object_find(bundle, "poses") || !object_find(bundle, "lens_ids"))
        return STATUS_OK;
    TRY(load_sensors(arena, bundle, rigs));
    TRY(find_sensors(arena, bundle, image_count, rigs));
    return rigs->sensor_count ? link_frames(arena, image_count, rigs) : STATUS_OK;
}
