/* The passes in which a group sums over the observations of one camera. */
#include "kernels/bundle/block_term.h"

enum { PRODUCT_THREADS = 64 };

DEVICE Pixel camera_pixel(const Tracks *tracks, uint32_t entry)
{
    return tracks->camera_pixels ? tracks->camera_pixels[entry].pixel : tracks->pixels[tracks->places[entry]].pixel;
}

/* Where a group's share of its camera's observations begins; the next split's start is where it ends. */
DEVICE uint32_t split_start(const Scene *scene, int camera, int split)
{
    const uint32_t *starts = scene->tracks.camera_starts + camera;
    return starts[0] + (uint32_t)((uint64_t)(starts[1] - starts[0]) * split / scene->splits);
}

typedef struct {
    double of[COLUMNS][PRODUCT_THREADS + 1];
} ProductShared;

PASS_GROUP_KERNEL(PASS(bundle_multiply), args, group, PRODUCT_THREADS, ProductShared, shared)
{
    if (*args->skip)
        return;
    const Scene *scene = &args->scene;
    int camera = (int)group / scene->splits, split = (int)group % scene->splits;
    uint32_t begin = split_start(scene, camera, split), end = split_start(scene, camera, split + 1);
    FOR_EACH_THREAD (thread) {
        double sum[COLUMNS] = {0};
        for (uint32_t entry = begin + thread; entry < end; entry += PRODUCT_THREADS) {
            PointState point = scene->points[scene->tracks.points[entry]];
            Pixel pixel = {{0, 0}};
            if (scene->slopes_need_pixels)
                pixel = camera_pixel(&scene->tracks, entry);
            Linear linear;
            linearize(&scene->views[camera], point.at, pixel, scene->loss, COLUMNS, &linear);
            UNROLL
            for (int i = 0; i < 2; i++) {
                double change =
                    row_times(linear.by_camera[i], &args->motion[camera]) + dvec3_dot(linear.by_point[i], point.work);
                UNROLL
                for (int column = 0; column < COLUMNS; column++)
                    sum[column] = fma(linear.by_camera[i][column], change, sum[column]);
            }
        }
        UNROLL
        for (int column = 0; column < COLUMNS; column++)
            shared->of[column][thread] = sum[column];
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if (thread < COLUMNS) {
            double sum = 0;
            for (int other = 0; other < PRODUCT_THREADS; other++)
                sum += shared->of[thread][other];
            scene->partial_sums[group * COLUMNS + thread] = sum;
        }
}

typedef union {
    BlockTerm terms[ROUND_TERMS];
    BlockRow rows[LANES][COLUMNS];
} ReduceShared;

PASS_GROUP_KERNEL(PASS(bundle_reduce), args, group, ROUND_TERMS, ReduceShared, shared)
{
    const Scene *scene = &args->scene;
    int camera = (int)group / scene->splits, split = (int)group % scene->splits;
    uint32_t begin = split_start(scene, camera, split), end = split_start(scene, camera, split + 1);
    const BlockRow zero = {{0}};
    PER_THREAD(BlockRow, sum);
    FOR_EACH_THREAD (thread)
        MINE(sum, thread) = zero;
    for (; begin < end; begin += ROUND_TERMS) {
        int count = (int)min_i64(end - begin, ROUND_TERMS);
        FOR_EACH_THREAD (thread)
            if (thread < count) {
                uint32_t point = scene->tracks.points[begin + thread];
                PointFactor factor = scene->factors[point];
                Linear linear;
                linearize(&scene->views[camera], scene->points[point].at, camera_pixel(&scene->tracks, begin + thread),
                          scene->loss, COLUMNS, &linear);
                block_term(&linear, &linear, &factor, true, &shared->terms[thread]);
            }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            for (int term = thread / COLUMNS; term < count; term += LANES)
                block_row_add(&MINE(sum, thread), &shared->terms[term], thread % COLUMNS);
        GROUP_SYNC();
    }
    FOR_EACH_THREAD (thread)
        shared->rows[thread / COLUMNS][thread % COLUMNS] = MINE(sum, thread);
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        for (int entry = thread; entry < block_sum_count(COLUMNS); entry += ROUND_TERMS) {
            double total = 0;
            for (int lane = 0; lane < LANES; lane++)
                total += shared->rows[lane][entry / (COLUMNS + ROW_EXTRAS)].at[entry % (COLUMNS + ROW_EXTRAS)];
            scene->partial_sums[group * block_sum_count(COLUMNS) + entry] = total;
        }
}
