/* Point-to-plane ICP (Chen and Medioni 1992) with graduated robust weights: their scale starts wide, so that every
 * point pulls, and is halved whenever the pose has settled, down to that of the noise. */
#include "kernels/clouds/icp.h"

#include "kernels/backend/compute.h"
#include "kernels/sites/order.h"

enum { SUM_PARTS = 1024, BIN_SHIFT = 19, BIN_COUNT = 1 << (31 - BIN_SHIFT) };

static const double RESOLUTION = 1e-6;   /* of distances in the local frame */
static const double MOST_TURN = 0.3;     /* radians in one step, within which the linear model holds */
static const double DAMPING = 1e-7;      /* keeps still what the shape leaves free, such as a slide along a plane */
static const double NOISE_QUARTILES = 9; /* three deviations of Gaussian noise, in lower quartiles of its size */
static const double INLIER_SCALES = 1.5;

typedef struct {
    Compute *compute;
    SiteChunk chunk;
    Projection projection;
    IcpSumsArgs args;
    DVec3 centre; /* before the pose */
    float *distances;
    IcpSums *sums; /* these two on the host */
} Icp;

/* How many points found the target, and the least and the first scale of the weights that their distances suggest. */
typedef struct {
    int64_t matched;
    double noise_scale, wide_scale;
} Spread;

size_t icp_bytes(int64_t count)
{
    size_t each = 2 * sizeof(DVec3) + sizeof(Vec3) + sizeof(float) + sizeof(uint32_t) + PROJECT_SITE_BYTES;
    return max_size((size_t)count * each + SUM_PARTS * sizeof(IcpSums) + 64,
                    (size_t)count * sizeof(DVec3) + site_order_bytes(count));
}

static void measure_points(Icp *icp, const IcpProblem *problem)
{
    for (int64_t i = 0; i < problem->count; i++)
        icp->centre = dvec3_add_scaled(icp->centre, problem->points[i], 1.0 / (double)problem->count);
    double sum = 0;
    for (int64_t i = 0; i < problem->count; i++)
        sum += dvec3_length(dvec3_sub(problem->points[i], icp->centre));
    icp->args.radius = fmax(sum / (double)problem->count, RESOLUTION);
    /* A stray point far away must not set the pivot: those that count end up by the target. */
    if (icp->args.radius > 2) {
        icp->args.radius = 2;
        icp->centre = dvec3(0, 0, 0);
    }
}

static Status icp_open(Compute *compute, const IcpProblem *problem, Icp *icp)
{
    int64_t count = problem->count;
    Affine same = affine_identity();
    *icp = (Icp){compute,
                 {.count = count, .threads = count, .to_local = same, .points = {NULL, true, 3}},
                 {{problem->tree, search_limits(problem->max_distance, 0, 1), 1, (float)problem->max_distance},
                  .to_world = same,
                  .normals_to_world = same,
                  .columns = 3,
                  .closest_is_double = true,
                  .normals = problem->normals,
                  .normals_to_local = same},
                 {.count = count, .parts = min_i64(count, SUM_PARTS), .pose = same, .to_mesh = !problem->normals.data}};
    measure_points(icp, problem);
    IcpSumsArgs *args = &icp->args;
    TRY(compute_upload_new(compute, "points to align", problem->points, (size_t)count * sizeof(DVec3), &args->points));
    icp->chunk.points.data = args->points;
    TRY(site_order(compute, (Box){vec3(-4, -4, -4), vec3(4, 4, 4)}, &icp->chunk));
    TRY(DEVICE_NEW(compute, "closest", count, &args->closest));
    TRY(DEVICE_NEW(compute, "normals", count, &args->normals));
    TRY(DEVICE_NEW(compute, "sums", args->parts, &args->sums));
    TRY(compute_alloc(compute, "distances", (size_t)count * sizeof(float), &icp->chunk.outputs[PROJECT_DISTANCE]));
    icp->chunk.outputs[PROJECT_CLOSEST] = (void *)args->closest;
    icp->chunk.outputs[PROJECT_NORMAL] = (void *)args->normals;
    TRY(ARENA_NEW(&compute->arena, count, &icp->distances));
    return ARENA_NEW(&compute->arena, args->parts, &icp->sums);
}

/* The distance of a given rank, from a histogram of float bits. It is interpolated within its bin: a scale that jumped
 * between bins would keep the pose from settling. */
static double ranked_distance(const int32_t *bins, int64_t rank)
{
    uint32_t bin = 0;
    while (rank >= bins[bin] && bin + 1 < BIN_COUNT)
        rank -= bins[bin++];
    return float_from_bits((bin << BIN_SHIFT) + (uint32_t)((rank << BIN_SHIFT) / max_i(bins[bin], 1)));
}

/* Finds the closest points. The lower quartile of the distances estimates the noise even where most of the points have
 * no counterpart. */
static Status match_points(Icp *icp, Spread *spread)
{
    icp->chunk.to_local = icp->args.pose;
    TRY(project_chunk(icp->compute, &icp->chunk, &icp->projection, 0));
    TRY(compute_download(icp->compute, icp->distances, icp->chunk.outputs[PROJECT_DISTANCE],
                         (size_t)icp->chunk.count * sizeof(float)));
    int32_t bins[BIN_COUNT] = {0};
    *spread = (Spread){0};
    for (int64_t i = 0; i < icp->chunk.count; i++)
        if (isfinite(icp->distances[i])) {
            bins[float_bits(fabsf(icp->distances[i])) >> BIN_SHIFT]++;
            spread->matched++;
        }
    if (spread->matched > 0) {
        spread->noise_scale = fmax(NOISE_QUARTILES * ranked_distance(bins, spread->matched / 4), RESOLUTION);
        spread->wide_scale = fmin(2 * ranked_distance(bins, spread->matched * 99 / 100), 1);
    }
    return STATUS_OK;
}

static Status add_up_equations(Icp *icp, IcpSums *total)
{
    compute_stage(icp->compute, "sums");
    LAUNCH(icp->compute, icp_sums, icp->args.parts, &icp->args);
    TRY(compute_download(icp->compute, icp->sums, icp->args.sums, (size_t)icp->args.parts * sizeof(IcpSums)));
    *total = (IcpSums){0};
    for (int64_t part = 0; part < icp->args.parts; part++)
        for (int j = 0; j < 6; j++)
            for (int k = j; k < 7; k++)
                total->rows[j][k] += icp->sums[part].rows[j][k];
    return STATUS_OK;
}

/* By elimination, which needs no pivoting on a positive definite matrix. */
static void solve_equations(IcpSums *sums, double step[6])
{
    double(*rows)[7] = sums->rows, damping = DAMPING * (rows[3][3] + rows[4][4] + rows[5][5]) + 1e-300;
    for (int j = 0; j < 6; j++) {
        rows[j][j] += damping;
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

/* The turn is by 2 atan(|turn| / 2), about `centre`. */
static Affine rigid_motion(DVec3 turn, DVec3 centre, DVec3 shift)
{
    DVec3 gibbs = dvec3_scale(turn, 0.5), axes[3] = {dvec3(1, 0, 0), dvec3(0, 1, 0), dvec3(0, 0, 1)};
    for (int axis = 0; axis < 3; axis++)
        axes[axis] = gibbs_rotate_f64(gibbs, axes[axis]);
    return affine_from_columns(axes[0], axes[1], axes[2],
                               dvec3_sub(dvec3_add(centre, shift), gibbs_rotate_f64(gibbs, centre)));
}

/* `moved` is about how far it took the points. */
static Status take_step(Icp *icp, double *moved)
{
    IcpSumsArgs *args = &icp->args;
    IcpSums sums;
    double step[6];
    args->centre = affine_point(&args->pose, icp->centre);
    TRY(add_up_equations(icp, &sums));
    solve_equations(&sums, step);
    DVec3 turn = dvec3(step[0], step[1], step[2]), shift = dvec3(step[3], step[4], step[5]);
    double share = fmin(MOST_TURN * args->radius / dvec3_length(turn), 1);
    Affine motion = rigid_motion(dvec3_scale(turn, share / args->radius), args->centre, dvec3_scale(shift, share));
    args->pose = affine_compose(&motion, &args->pose);
    *moved = share * hypot(dvec3_length(turn), dvec3_length(shift));
    return STATUS_OK;
}

static void measure_fit(const Icp *icp, double most, IcpResult *result)
{
    double inliers = 0, squares = 0;
    for (int64_t i = 0; i < icp->chunk.count; i++)
        if (icp->distances[i] <= most) {
            inliers++;
            squares += (double)icp->distances[i] * icp->distances[i];
        }
    result->pose = icp->args.pose;
    result->rms = inliers > 0 ? sqrt(squares / inliers) : NAN;
    result->inlier_share = inliers / (double)icp->chunk.count;
}

Status icp_run(Compute *compute, const IcpProblem *problem, IcpResult *result)
{
    Icp icp;
    Spread spread;
    TRY(icp_open(compute, problem, &icp));
    TRY(match_points(&icp, &spread));
    double scale = spread.wide_scale, moved;
    for (*result = (IcpResult){0};
         spread.matched && !result->converged && result->iterations < problem->max_iterations;) {
        bool at_noise = scale <= spread.noise_scale;
        icp.args.scale = fmax(scale, spread.noise_scale);
        TRY(take_step(&icp, &moved));
        TRY(match_points(&icp, &spread));
        result->converged = moved < RESOLUTION / 4 + (at_noise ? 1e-3 * spread.noise_scale : 0);
        scale = moved < 0.1 * icp.args.scale ? icp.args.scale / 2 : icp.args.scale;
        TRY(compute_progress(compute, (double)++result->iterations / (double)problem->max_iterations));
    }
    measure_fit(&icp, isfinite(problem->max_distance) ? INFINITY : INLIER_SCALES * spread.noise_scale, result);
    return STATUS_OK;
}
