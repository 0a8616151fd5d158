#include "kernels/clouds/icp.h"

#include "kernels/backend/compute.h"
#include "kernels/math/eigen.h"

enum { MOST_SUMS = ICP_MOST_MATCHES / ICP_RUN + ICP_MOST_POSES };

static const double MOST_TURN = 0.3; /* radians in one step, within which the linear model holds */
static const double DAMPING = 1e-4;  /* keeps still what the shape leaves free, such as a slide along a plane */

typedef struct {
    double rows[6][7];
    DVec3 offsets;
    double weight, squared_offsets, gaps, score;
} Totals;

size_t icp_bytes(int count)
{
    return (size_t)count * sizeof(Surfel) + ICP_MOST_POSES * sizeof(Pose) + ICP_MOST_MATCHES * sizeof(Match) +
           MOST_SUMS * sizeof(IcpSums);
}

Status icp_open(Compute *compute, const Surfel *points, int count, Icp *icp)
{
    *icp = (Icp){compute, {.count = count, .max_distance = INFINITY}};
    TRY(compute_upload_new(compute, "points to align", points, (size_t)count * sizeof *points, &icp->args.points));
    TRY(DEVICE_NEW(compute, "poses", ICP_MOST_POSES, &icp->args.poses));
    TRY(DEVICE_NEW(compute, "matches", ICP_MOST_MATCHES, &icp->args.matches));
    TRY(DEVICE_NEW(compute, "sums", MOST_SUMS, &icp->args.sums));
    return ARENA_NEW(&compute->arena, MOST_SUMS, &icp->sums);
}

static Status match_points(Icp *icp, const Pose *poses, int count)
{
    TRY(compute_progress(icp->compute, 0));
    TRY(compute_upload(icp->compute, icp->args.poses, poses, (size_t)count * sizeof *poses));
    if (icp->args.is_coarse)
        LAUNCH(icp->compute, icp_match_sample, (int64_t)count * icp->args.count, &icp->args);
    else
        LAUNCH(icp->compute, icp_match, (int64_t)count * icp->args.count, &icp->args);
    return STATUS_OK;
}

Status icp_matches(Icp *icp, const Pose *pose, Match *matches)
{
    TRY(match_points(icp, pose, 1));
    return compute_download(icp->compute, matches, icp->args.matches, (size_t)icp->args.count * sizeof *matches);
}

static int64_t runs_of(const Icp *icp)
{
    return divide_up(icp->args.count, ICP_RUN);
}

static Status sum_matches(Icp *icp, const Pose *poses, int count)
{
    TRY(match_points(icp, poses, count));
    LAUNCH(icp->compute, icp_sums, count * runs_of(icp), &icp->args);
    return compute_download(icp->compute, icp->sums, icp->args.sums, (size_t)(count * runs_of(icp)) * sizeof(IcpSums));
}

static Totals add_up(const Icp *icp, int pose)
{
    Totals totals = {0};
    for (const IcpSums *sums = icp->sums + pose * runs_of(icp), *end = sums + runs_of(icp); sums < end; sums++) {
        for (int j = 0; j < 6; j++)
            for (int k = j; k < 7; k++)
                totals.rows[j][k] += sums->rows[j][k];
        totals.offsets = dvec3_add(totals.offsets, dvec3_from(sums->offsets));
        totals.weight += sums->weight;
        totals.squared_offsets += sums->squared_offsets;
        totals.gaps += sums->gaps;
        totals.score += sums->score;
    }
    return totals;
}

static Eigen stiffness_of(const Totals *totals)
{
    double matrix[EIGEN_MOST][EIGEN_MOST];
    for (int j = 0; j < 6; j++)
        for (int k = j; k < 6; k++)
            matrix[j][k] = matrix[k][j] = totals->rows[j][k] / (totals->weight + 1e-30);
    return eigen_of(6, matrix);
}

static void hold_free_motions(Totals *totals, double least_stiffness)
{
    Eigen eigen = stiffness_of(totals);
    for (int i = 5; i >= 0 && eigen.values[i] < least_stiffness; i--)
        for (int j = 0; j < 6; j++)
            for (int k = j; k < 6; k++)
                totals->rows[j][k] += totals->weight * eigen.vectors[i][j] * eigen.vectors[i][k];
}

/* By elimination, which needs no pivoting on a positive definite matrix. */
static void solve_equations(Totals *totals, double step[6])
{
    double(*rows)[7] = totals->rows;
    for (int j = 0; j < 6; j++) {
        rows[j][j] = fmax(rows[j][j], 0) + DAMPING * totals->weight;
        for (int below = j + 1; below < 6; below++)
            for (int k = below; k < 7; k++)
                rows[below][k] -= rows[j][below] / rows[j][j] * rows[j][k];
    }
    for (int j = 5; j >= 0; j--) {
        step[j] = rows[j][6] / rows[j][j];
        for (int k = j + 1; k < 6; k++)
            step[j] -= rows[j][k] / rows[j][j] * step[k];
    }
}

Affine rigid_motion(DVec3 turn, DVec3 centre, DVec3 shift)
{
    DVec3 gibbs = dvec3_scale(turn, 0.5), axes[3] = {dvec3(1, 0, 0), dvec3(0, 1, 0), dvec3(0, 0, 1)};
    for (int axis = 0; axis < 3; axis++)
        axes[axis] = gibbs_rotate_f64(gibbs, axes[axis]);
    return affine_from_columns(axes[0], axes[1], axes[2],
                               dvec3_sub(dvec3_add(centre, shift), gibbs_rotate_f64(gibbs, centre)));
}

static Affine solve_motion(Totals *totals, Pose *pose)
{
    double step[6];
    solve_equations(totals, step);
    DVec3 turn = dvec3(step[0], step[1], step[2]), shift = dvec3(step[3], step[4], step[5]);
    double length = hypot(dvec3_length(turn), dvec3_length(shift));
    if (!isfinite(length))
        return affine_identity();
    double share = fmin(fmin(MOST_TURN * pose->radius / dvec3_length(turn), ICP_REACH * pose->scale / length), 1);
    pose->step = (float)(share * length);
    return rigid_motion(dvec3_scale(turn, share / pose->radius), dvec3_from(pose->pivot), dvec3_scale(shift, share));
}

static void update_pose(Totals *totals, bool moves, Pose *pose)
{
    pose->score = (float)totals->score;
    pose->mean_gap = (float)(totals->gaps / totals->weight);
    pose->step = 0;
    if (totals->weight == 0)
        return;
    Affine motion = moves ? solve_motion(totals, pose) : affine_identity();
    DVec3 mean = dvec3_scale(totals->offsets, 1 / totals->weight);
    double variance = totals->squared_offsets / totals->weight - dvec3_dot(mean, mean);
    pose->move = affine_compose(&motion, &pose->move);
    pose->pivot = vec3_from(affine_point(&motion, dvec3_add(dvec3_from(pose->pivot), mean)));
    pose->radius = (float)fmax(sqrt(fmax(variance, 0)), 0.1 * pose->radius + 1e-6);
}

static Status update_poses(Icp *icp, Pose *poses, int count, bool moves)
{
    int batch = min_i(ICP_MOST_MATCHES / icp->args.count, ICP_MOST_POSES);
    for (int first = 0; first < count; first += batch) {
        int here = min_i(batch, count - first);
        TRY(sum_matches(icp, poses + first, here));
        for (int i = 0; i < here; i++) {
            Totals totals = add_up(icp, i);
            if (moves && icp->least_stiffness > 0)
                hold_free_motions(&totals, icp->least_stiffness);
            update_pose(&totals, moves, &poses[first + i]);
        }
    }
    return STATUS_OK;
}

Status icp_score(Icp *icp, Pose *poses, int count)
{
    return update_poses(icp, poses, count, false);
}

Status icp_step(Icp *icp, Pose *poses, int count)
{
    return update_poses(icp, poses, count, true);
}

Status icp_stiffness(Icp *icp, const Pose *pose, double stiffness[6])
{
    TRY(sum_matches(icp, pose, 1));
    Totals totals = add_up(icp, 0);
    memcpy(stiffness, stiffness_of(&totals).values, 6 * sizeof *stiffness);
    return STATUS_OK;
}
