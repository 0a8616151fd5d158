#include "kernels/bundle/node_kernels.h"

enum { SHARER_THREADS = 32 };

KERNEL(bundle_sum_splits, args, index)
{
    const Scene *scene = &args->scene;
    const double *parts = scene->partial_sums + index / args->width * scene->splits * args->width + index % args->width;
    double sum = 0;
    for (int split = 0; split < scene->splits; split++)
        sum += parts[(int64_t)split * args->width];
    scene->sums[index] = sum;
}

typedef struct {
    double of[SHARER_THREADS];
} SharerShared;

GROUP_KERNEL(bundle_sum_sharers, args, group, SHARER_THREADS, SharerShared, shared)
{
    const Scene *scene = &args->scene;
    const int32_t *starts = scene->sharer_starts + group / args->width;
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int i = starts[0] + thread; i < starts[1]; i += SHARER_THREADS)
            sum += scene->sums[(int64_t)scene->sharers[i] * args->width + group % args->width];
        shared->of[thread] = sum;
    }
    double sum = group_sum(shared->of, SHARER_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            scene->sums[(int64_t)scene->camera_count * args->width + group] = sum;
}

DEVICE int first_prior(const Scene *scene, int64_t node)
{
    return scene->first_priors && node < scene->camera_count ? scene->first_priors[node] : -1;
}

KERNEL(bundle_damp, args, index)
{
    const Scene *scene = &args->scene;
    int64_t node = index / scene->columns;
    int column = (int)(index % scene->columns), axis = column - COLUMN_SHIFT;
    const double *extras = block_row(scene, node, column) + scene->columns;
    double gradient = extras[ROW_GRADIENT], weight = 0;
    for (int i = axis >= 0 && axis < 3 ? first_prior(scene, node) : -1; i >= 0; i = scene->priors[i].next) {
        weight += dvec3_at(scene->priors[i].weight, axis);
        gradient += dvec3_at(anchor_pull(&scene->priors[i], scene->views[node].centre), axis);
    }
    double diagonal = extras[ROW_DIAGONAL] + weight;
    bool is_unknown = scene->free_columns[node] >> column & 1 && diagonal > 1e-200;
    scene->gradients[node].at[column] = is_unknown ? gradient : 0;
    scene->scales[node].at[column] = is_unknown ? inverse_root(diagonal) : 0;
    scene->stiffness[node].at[column] = is_unknown ? weight + args->damping * diagonal : 0;
}

DEVICE bool loses_focus(const Lens *before, const Lens *after, int term)
{
    return before->terms[term] >= 0 && after->terms[term] < 0;
}

DEVICE Totals move_node(const Scene *scene, int64_t node)
{
    const double *step = scene->steps[node].at;
    Totals totals = {0};
    for (int column = 0; column < scene->columns; column++)
        totals.predicted -= step[column] * scene->gradients[node].at[column] / 2;
    if (node >= scene->camera_count)
        return totals;
    const View *view = &scene->views[node];
    View moved = view_moved(view, step, scene->columns);
    scene->trial_views[node] = moved;
    for (int i = first_prior(scene, node); i >= 0; i = scene->priors[i].next)
        totals.cost += anchor_cost(&scene->priors[i], moved.centre);
    if (loses_focus(&view->lens, &moved.lens, TERM_FOCAL) || loses_focus(&view->lens, &moved.lens, TERM_FOCAL_Y))
        totals.cost = INFINITY;
    return totals;
}

GROUP_KERNEL(bundle_move_cameras, scene, group, POINT_GROUP, GroupTotals, shared)
{
    FOR_EACH_THREAD (thread) {
        int64_t node = group * POINT_GROUP + thread;
        Totals none = {0};
        shared->of[thread] = node < scene->node_count ? move_node(scene, node) : none;
    }
    group_totals_store(shared, &scene->totals[1 + point_group_count(scene) + group], POINT_GROUP);
}

GROUP_KERNEL(bundle_add_totals, scene, group, POINT_GROUP, GroupTotals, shared)
{
    int64_t parts = point_group_count(scene) + node_group_count(scene);
    FOR_EACH_THREAD (thread) {
        Totals sum = {0};
        for (int64_t part = thread; part < parts; part += POINT_GROUP)
            totals_add(&sum, scene->totals[1 + part]);
        shared->of[thread] = sum;
    }
    group_totals_store(shared, scene->totals, POINT_GROUP);
}

KERNEL(bundle_accept, scene, index)
{
    if (index < scene->point_count)
        scene->points[index].at = scene->points[index].work;
    else
        scene->views[index - scene->point_count] = scene->trial_views[index - scene->point_count];
}
