/* The kernels that visit every observation. point_passes.h, camera_passes.h and each backend's pair_pass_*.h hold
 * them, and are compiled for each width. */
#pragma once

#include "kernels/bundle/reduced_matrix.h"

typedef struct {
    Scene scene;
    double damping;
    const NodeVector *motion; /* of the cameras */
    const uint32_t *skip;     /* unless this is 0, the two passes that take `motion` do nothing */
    ReducedMatrix matrix;
} PassArgs;

#define EACH_PASS(X, width)                                                                             \
    X(bundle_eliminate, width)   /* each point: its factor */                                           \
    X(bundle_reduce, width)      /* each split of each camera: its block, gradient and diagonal */      \
    X(bundle_answer, width)      /* each point: how it answers `motion` */                              \
    X(bundle_multiply, width)    /* each split of each camera: the reduced matrix times `motion` */     \
    X(bundle_couple, width)      /* each pair_group_size() pairs: their share of the explicit matrix */ \
    X(bundle_move_points, width) /* each POINT_GROUP points: their trial positions, and their totals there */

#define DECLARE_PASS(name, width) KERNEL_DECLARE(name##_##width, PassArgs);
EACH_PASS(DECLARE_PASS, narrow)
EACH_PASS(DECLARE_PASS, wide)

#define LAUNCH_PASS(compute, name, count, args)                                                                        \
    compute_launch(compute, (args)->scene.columns == NARROW_COLUMNS ? &kernel_##name##_narrow : &kernel_##name##_wide, \
                   args, count)

/* A group that sums blocks has lanes of one thread for each row. Each round, a lane takes as many terms as it has
 * threads. */
enum { BLOCK_THREADS = 64, PAIR_ROUNDS = 6 };

PORTABLE int pair_group_size(int columns)
{
    return BLOCK_THREADS / columns * columns * PAIR_ROUNDS;
}
