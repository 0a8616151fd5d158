#include "kernels/bundle/direct_kernels.h"

enum { NEIGHBOUR_THREADS = 512 };

/* A fixed point couples no cameras. */
DEVICE uint32_t coupled_count(const Scene *scene, int64_t point)
{
    return point_is_free(scene, point) ? scene->tracks.point_starts[point + 1] - scene->tracks.point_starts[point] : 0;
}

DEVICE uint64_t pairs_among(uint64_t count)
{
    return count * (count - 1) / 2;
}

KERNEL(bundle_count_pairs, args, index)
{
    uint64_t sum = 0;
    int64_t end = min_i64((index + 1) * COUNTED_POINTS, args->scene.point_count);
    for (int64_t point = index * COUNTED_POINTS; point < end; point++) {
        uint64_t pairs = pairs_among(coupled_count(&args->scene, point));
        args->pair_starts[point] = (uint32_t)pairs;
        sum += pairs;
    }
    atomic_add_u64(args->pair_count, sum);
}

typedef struct {
    uint8_t seen[DIRECT_MOST_CAMERAS];
} NeighbourShared;

GROUP_KERNEL(bundle_find_neighbours, args, camera, NEIGHBOUR_THREADS, NeighbourShared, shared)
{
    const Tracks *tracks = &args->scene.tracks;
    int words = (int)divide_up(args->scene.camera_count, 64);
    FOR_EACH_THREAD (thread)
        for (int other = thread; other < words * 64; other += NEIGHBOUR_THREADS)
            shared->seen[other] = 0;
    GROUP_SYNC();
    uint32_t begin = tracks->camera_starts[camera], end = tracks->camera_starts[camera + 1];
    FOR_EACH_THREAD (thread)
        for (uint32_t entry = begin + thread; entry < end; entry += NEIGHBOUR_THREADS) {
            uint32_t point = tracks->points[entry];
            const uint32_t *cameras = tracks->cameras + tracks->point_starts[point];
            for (uint32_t i = 0, count = coupled_count(&args->scene, point); i < count; i++)
                shared->seen[cameras[i]] = 1;
        }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        for (int word = thread; word < words; word += NEIGHBOUR_THREADS) {
            uint64_t bits = 0;
            for (int bit = 0; bit < 64; bit++)
                bits |= (uint64_t)shared->seen[word * 64 + bit] << bit;
            args->graph[camera * words + word] = bits;
        }
}

/* Pairs an observation with those before it in its track. The higher camera of each pair comes first. */
KERNEL(bundle_list_pairs, args, entry)
{
    const Tracks *tracks = &args->scene.tracks;
    uint32_t point = tracks->points[entry], start = tracks->point_starts[point], own = tracks->places[entry] - start;
    if (!point_is_free(&args->scene, point))
        return;
    const uint32_t *cameras = tracks->cameras + start;
    uint64_t pair = args->pair_starts[point] + pairs_among(own);
    for (uint32_t other = 0; other < own; other++, pair++) {
        uint64_t first = cameras[own] >= cameras[other] ? own : other, second = own + other - first;
        args->matrix.pairs.keys[pair] =
            first << 48 | second << 32 | (cameras[first] * (uint32_t)args->scene.camera_count + cameras[second]);
        args->matrix.pairs.points[pair] = point;
    }
}

KERNEL(bundle_add_blocks, args, index)
{
    const Scene *scene = &args->scene;
    uint32_t camera = (uint32_t)(index / scene->columns);
    int row = (int)(index % scene->columns);
    matrix_add_row(&args->matrix, scene, camera, row, camera, block_row(scene, camera, row), scene->columns, true);
}

KERNEL(bundle_float_tiles, args, index)
{
    int64_t fixed;
    memcpy(&fixed, &args->matrix.tiles.values[index], sizeof fixed);
    args->matrix.tiles.values[index] = (double)fixed / FIXED_ONE;
}

/* A row that is padding, or whose unknown nothing depends on, becomes a row of the identity. */
KERNEL(bundle_set_unknowns, args, row)
{
    const Scene *scene = &args->scene;
    int32_t unknown = args->unknowns[row];
    int node = unknown / WIDE_COLUMNS, column = unknown % WIDE_COLUMNS;
    double scale = unknown < 0 ? 0 : scene->scales[node].at[column];
    TileCursor cursor = {-1, -1, NULL};
    *tiles_entry(&args->matrix.tiles, &cursor, (int)row, (int)row) +=
        scale > 0 ? scene->stiffness[node].at[column] * scale * scale : 1;
    args->vector[row] = scale > 0 ? -scene->gradients[node].at[column] * scale : 0;
}

KERNEL(bundle_get_steps, args, index)
{
    const Scene *scene = &args->scene;
    int64_t node = index / scene->columns;
    int column = (int)(index % scene->columns);
    int64_t owner = column_owner(scene, node, column);
    int place = args->matrix.places[owner].at[column];
    scene->steps[node].at[column] = place < 0 ? 0 : args->vector[place] * scene->scales[owner].at[column];
}
