#include "kernels/bundle/iterative.h"

#include "kernels/bundle/node_sums.h"
#include "kernels/bundle/passes.h"

/* A GPU runs several iterations between two looks from the host; those past the end do nothing. */
enum { BATCH_OBSERVATIONS = 1 << 24 };

size_t iterative_bytes(const Scene *scene)
{
    size_t node_bytes = (size_t)scene->columns * scene->columns * sizeof(double) + 3 * sizeof(NodeVector);
    return scene->node_count * node_bytes + 2 * cg_group_count(scene) * sizeof(double) + sizeof(CgState);
}

Status iterative_open(Compute *compute, const Scene *scene, Iterative *iterative)
{
    *iterative = (Iterative){.cg.scene = *scene};
    Cg *cg = &iterative->cg;
    TRY(DEVICE_NEW(compute, "preconditioner", (size_t)scene->node_count * scene->columns * scene->columns,
                   &cg->inverses));
    TRY(DEVICE_NEW(compute, "gradient vectors", 3 * (size_t)scene->node_count, &cg->residuals));
    cg->directions = cg->residuals + scene->node_count;
    cg->images = cg->directions + scene->node_count;
    TRY(DEVICE_NEW(compute, "dot products", 2 * cg_group_count(scene), &cg->curvatures));
    cg->fits = cg->curvatures + cg_group_count(scene);
    return DEVICE_NEW(compute, "gradient state", 1, &cg->state);
}

static void advance(Compute *compute, const Cg *cg)
{
    LAUNCH(compute, bundle_cg_advance, cg_group_count(&cg->scene), cg);
    LAUNCH(compute, bundle_cg_judge, 1, cg);
    LAUNCH(compute, bundle_cg_turn, (int64_t)cg->scene.node_count * cg->scene.columns, cg);
}

static void record_batch(Compute *compute, const void *context)
{
    const Cg *cg = context;
    const Scene *scene = &cg->scene;
    PassArgs pass = {.scene = *scene, .motion = cg->directions, .skip = &cg->state->done};
    int64_t batch = min_i64(1 + BATCH_OBSERVATIONS / (scene->tracks.count + 1), compute->tuning->replayed_cg_rounds);
    for (int i = 0; i < batch; i++) {
        LAUNCH_PASS(compute, bundle_answer, scene->point_count, &pass);
        LAUNCH_PASS(compute, bundle_multiply, (int64_t)scene->camera_count * scene->splits, &pass);
        sum_over_nodes(compute, scene, scene->columns);
        LAUNCH(compute, bundle_cg_curve, cg_group_count(scene), cg);
        advance(compute, cg);
    }
}

Status iterative_solve(Iterative *iterative, Pace *pace)
{
    Compute *compute = pace->compute;
    compute_stage(compute, "conjugate gradients");
    Cg start = iterative->cg;
    start.starting = true;
    LAUNCH(compute, bundle_cg_invert, start.scene.node_count, &start);
    advance(compute, &start);
    CgState state = {0};
    while (!state.done && !pace->late) {
        TRY(compute_replay(compute, &iterative->batch, record_batch, &iterative->cg));
        TRY(compute_download(compute, &state, start.state, sizeof state));
        TRY(pace_check(pace));
    }
    return STATUS_OK;
}
