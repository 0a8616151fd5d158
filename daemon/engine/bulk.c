/* The core of a cloud is the box that a sample of it fills, less an eighth at each end of each axis. A point is a stray
 * if it lies many times the core's size away from that. */
#include "daemon/engine/bulk.h"

#include "common/numbers.h"
#include "daemon/engine/placement.h"

#include <pthread.h>
#include <stdlib.h>

enum { SAMPLED = 256, TRIMMED_PART = 8, STRAY_CORES = 8 };

/* Copies count once, since a scanner writes the same point for every ray that found nothing. */
static int sample_points(Positions positions, int64_t count, double sample[3][SAMPLED])
{
    int taken = 0;
    for (int64_t i = 0; i < min_i64(count, SAMPLED); i++) {
        double place = fmod((double)i * 0.6180339887498949, 1);
        DVec3 point = positions_get(positions, count <= SAMPLED ? i : (int64_t)(place * (double)count));
        bool is_new = dvec3_is_finite(point);
        for (int k = 0; k < taken && is_new; k++)
            is_new = !dvec3_equal(point, dvec3(sample[0][k], sample[1][k], sample[2][k]));
        for (int axis = 0; axis < 3; axis++)
            sample[axis][taken] = dvec3_at(point, axis);
        taken += is_new;
    }
    return taken;
}

static DBox measure_bulk(const Array *points, DBox whole)
{
    Positions positions = positions_of(points, array_data(points));
    double sample[3][SAMPLED];
    int taken = sample_points(positions, points->shape[0], sample), first = taken / TRIMMED_PART;
    if (first == 0)
        return whole;
    for (int axis = 0; axis < 3; axis++)
        qsort(sample[axis], (size_t)taken, sizeof(double), compare_doubles);
    int last = taken - 1 - first;
    DBox core = {dvec3(sample[0][first], sample[1][first], sample[2][first]),
                 dvec3(sample[0][last], sample[1][last], sample[2][last])};
    double reach = STRAY_CORES * dvec3_length(dbox_size(core));
    DBox near = {dvec3_sub(core.low, dvec3(reach, reach, reach)), dvec3_add(core.high, dvec3(reach, reach, reach))};
    if (reach == 0 || (dbox_holds(near, whole.low) && dbox_holds(near, whole.high)))
        return whole;
    DBox bulk = core;
    for (int64_t i = 0; i < points->shape[0]; i++) {
        DVec3 point = positions_get(positions, i);
        if (!dbox_holds(bulk, point) && dbox_holds(near, point))
            bulk = dbox_with(bulk, point);
    }
    return bulk;
}

Status cloud_bulk(const Object *cloud, DBox *bulk)
{
    static pthread_mutex_t remembering = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&remembering);
    bool is_known = cloud->has_bulk;
    memcpy(bulk, cloud->bulk, sizeof *bulk);
    pthread_mutex_unlock(&remembering);
    if (is_known)
        return STATUS_OK;

    const Array *points = object_positions(cloud);
    TRY(object_bounds(cloud, bulk));
    TRY(buffer_fetch(points->buffer));
    *bulk = measure_bulk(points, *bulk);
    Object *memo = (Object *)cloud;
    pthread_mutex_lock(&remembering);
    memcpy(memo->bulk, bulk, sizeof *bulk);
    memo->has_bulk = true;
    pthread_mutex_unlock(&remembering);
    return STATUS_OK;
}
