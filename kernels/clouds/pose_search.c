#include "kernels/clouds/pose_search.h"

#include "kernels/backend/compute.h"
#include "kernels/clouds/fit_evidence.h"
#include "kernels/clouds/point_pairs.h"

#include <stdlib.h>

enum { USUAL_TARGET_POINTS = 1200, ENOUGH_SCAN_POINTS = 250, LEAST_POINTS = 8, SYMMETRY_TURNS = 24 };
enum { GIVEN_POSES = 4, SEMIFINALISTS = 48, RUNNERS_UP = 10, FINALISTS = 4, MOST_WALLS = 3, FINAL_POINTS = 4096 };

static const double RESOLUTION = 1e-6;     /* of distances in the local frame */
static const double CLEARLY_BETTER = 1.01; /* times the score */
static const double TIED = 0.96;
static const double WRONG_SIGN = 0.9;    /* times the score of a pose that turns trusted normals over */
static const double SCALE_IN_GAPS = 4.5; /* three deviations of Gaussian noise, in weighted mean gaps */
static const double LEAST_STIFFNESS = 1.5e-3;

static const double MOST_FORM_ERROR = 0.012; /* of the size */

typedef struct {
    Pose *items;
    int count;
} Poses;

typedef struct {
    const PoseProblem *problem;
    Compute *compute;
    Icp icp;
    Match *matches; /* on the host */
    Affine target_frame, scan_frame;
    double target_radius, scan_radius;
    double size;                 /* across the smaller of the two */
    double spacing;              /* of the point pairs, and so about the error of a guess */
    double scale;                /* at which the finalists are compared */
    Pose runners_up[RUNNERS_UP]; /* of the latest fine round, with its winner */
    int runner_count;
} Search;

size_t pose_find_bytes(int scan_count, bool searches)
{
    return icp_bytes(scan_count) + (searches ? poses_from_pairs_bytes() : 0);
}

/* ---- Rounds of ICP ---- */

static Pose pose_at(const Search *search, Affine move, float sign)
{
    bool scan_is_smaller = search->scan_radius < search->target_radius;
    DVec3 pivot = scan_is_smaller ? affine_point(&move, affine_column(&search->scan_frame, 3))
                                  : affine_column(&search->target_frame, 3);
    return (Pose){move, vec3_from(pivot), (float)(search->size / 3), .sign = sign};
}

/* About how far apart two poses put the points that matched in the first. */
static double distance_between(const Pose *pose, const Affine *other)
{
    Affine back = affine_inverse(&pose->move), change = affine_compose(other, &back);
    DVec3 pivot = dvec3_from(pose->pivot);
    double squared_turn = fmax(3 - change.m[0][0] - change.m[1][1] - change.m[2][2], 0);
    return hypot(dvec3_length(dvec3_sub(affine_point(&change, pivot), pivot)), pose->radius * sqrt(squared_turn));
}

typedef struct {
    const IcpTarget *target;
    int points, steps;
    double first_scale, last_scale;
    NormalsRule rule;
} Round;

/* Ends with the poses' scores at the last scale. */
static Status run_round(Search *search, Round round, Poses poses)
{
    search->icp.args.target = *round.target;
    search->icp.args.rule = round.rule;
    search->icp.args.count = min_i(round.points, search->problem->scan.count);
    for (int step = 0; step <= round.steps; step++) {
        double share = step < round.steps - 1 ? (double)step / (round.steps - 1) : 1;
        for (int i = 0; i < poses.count; i++)
            poses.items[i].scale = (float)(round.first_scale * pow(round.last_scale / round.first_scale, share));
        TRY((step < round.steps ? icp_step : icp_score)(&search->icp, poses.items, poses.count));
    }
    for (Pose *pose = poses.items; pose < poses.items + poses.count; pose++)
        if (search->problem->trusts_signs && pose->sign < 0 && pose->score > 0)
            pose->score *= (float)WRONG_SIGN;
    return STATUS_OK;
}

static int compare_scores(const void *one, const void *other)
{
    float a = ((const Pose *)one)->score, b = ((const Pose *)other)->score;
    return (a < b) - (a > b);
}

/* Keeps up to `most` of the best, no two of them within `apart`, and none below a share of the best score. */
static void keep_best(Poses *poses, int most, double apart, double least_share)
{
    qsort(poses->items, (size_t)poses->count, sizeof(Pose), compare_scores);
    int kept = 0;
    for (const Pose *pose = poses->items; pose < poses->items + poses->count && kept < most; pose++) {
        bool is_new = kept == 0 || pose->score >= least_share * poses->items[0].score;
        for (const Pose *other = poses->items; other < poses->items + kept && is_new; other++)
            is_new = other->sign != pose->sign || distance_between(other, &pose->move) > apart;
        if (is_new)
            poses->items[kept++] = *pose;
    }
    poses->count = kept;
}

static Status run_fine_round(Search *search, NormalsRule rule, Poses poses)
{
    double first_scale = fmax(search->spacing / 3, search->scale);
    return run_round(search, (Round){&search->problem->target, 1024, 5, first_scale, search->scale, rule}, poses);
}

/* Estimated normals may face the wrong way in patches, which only the coarse rounds can bear. */
static NormalsRule final_rule(const Search *search)
{
    return search->problem->trusts_signs ? NORMALS_ALIKE : NORMALS_PARALLEL;
}

static Status run_final_round(Search *search, Poses poses)
{
    return run_round(
        search, (Round){&search->problem->target, FINAL_POINTS, 3, search->scale, search->scale, final_rule(search)},
        poses);
}

/* Leaves the finalists, the best first. */
static Status narrow_down(Search *search, Poses *poses, double least_share)
{
    const IcpTarget *sampled = &search->problem->sampled_target;
    double spacing = search->spacing;
    compute_stage(search->compute, "coarse poses");
    TRY(run_round(search, (Round){sampled, 128, 2, spacing, spacing / 2}, *poses));
    keep_best(poses, SEMIFINALISTS, spacing, least_share / 2);

    /* From the wide scale, clutter may pull a good pose away. So each also goes on from a narrow one. */
    Poses again = {poses->items + poses->count, poses->count};
    memcpy(again.items, poses->items, (size_t)poses->count * sizeof(Pose));
    TRY(run_round(search, (Round){sampled, 256, 5, spacing, spacing / 4}, *poses));
    TRY(run_round(search, (Round){sampled, 256, 2, spacing / 4, spacing / 4, final_rule(search)}, again));
    poses->count *= 2;
    TRY(run_round(search, (Round){sampled, 256, 0, spacing / 4, spacing / 4, final_rule(search)},
                  (Poses){poses->items, again.count}));
    keep_best(poses, SEMIFINALISTS / 2, spacing / 2, least_share);
    compute_stage(search->compute, "fine poses");
    TRY(run_fine_round(search, final_rule(search), *poses));
    keep_best(poses, RUNNERS_UP, spacing / 2, least_share);
    for (search->runner_count = 0; search->runner_count < poses->count; search->runner_count++) {
        if (search->runner_count > 0 && poses->items[search->runner_count].score < 0.8 * poses->items[0].score)
            break;
        search->runners_up[search->runner_count] = poses->items[search->runner_count];
    }
    poses->count = min_i(poses->count, FINALISTS);
    TRY(run_final_round(search, *poses));
    keep_best(poses, FINALISTS, 0, least_share);
    return STATUS_OK;
}

/* ---- Judging a pose ---- */

static Status count_free_motions(Search *search, Pose pose, PoseFound *found)
{
    const PoseProblem *problem = search->problem;
    double stiffness[6];
    pose.scale = (float)problem->inlier_distance;
    search->icp.args.rule = NORMALS_PARALLEL;
    TRY(icp_stiffness(&search->icp, &pose, stiffness));
    /* Noise tilts a cloud's normals, which then seem to hold every motion a little. */
    double gap = problem->target.gap_between_points, tilt = gap > 0 ? 0.35 * problem->noise / gap : 0;
    double least = LEAST_STIFFNESS + fmin(tilt * tilt, 0.02);
    found->unconstrained = 0;
    for (int i = 0; i < (problem->is_flat ? 3 : 6); i++)
        found->unconstrained += stiffness[i] < least;
    return STATUS_OK;
}

/* By the first `points` of the scan. */
static Status judge(Search *search, const Pose *pose, int points, PoseFound *found)
{
    const PoseProblem *problem = search->problem;
    double widest = fmax(MOST_FORM_ERROR * search->size, 3 * problem->noise), squares = 0;
    Pose measured = *pose;
    measured.scale = (float)(fmax(fmax(4 * widest, search->size / 8), problem->inlier_distance) / ICP_REACH);
    search->icp.args.target = problem->target;
    search->icp.args.rule = NORMALS_ANY;
    int count = search->icp.args.count = min_i(points, problem->scan.count);
    TRY(icp_matches(&search->icp, &measured, search->matches));
    *found = (PoseFound){pose->move, pose->sign};
    for (const Match *match = search->matches; match < search->matches + count; match++)
        if (fabsf(match->gap) <= problem->inlier_distance) {
            found->inliers++;
            squares += (double)match->gap * match->gap;
        }
    found->rms = found->inliers ? sqrt(squares / (double)found->inliers) : NAN;
    found->stayed = distance_between(pose, &problem->given) <= fmax(2 * problem->inlier_distance, widest);
    FitEvidence evidence = {search->matches,
                            problem->scan.items,
                            count,
                            &pose->move,
                            problem->target_sample,
                            problem->noise,
                            problem->inlier_distance,
                            widest,
                            problem->min_overlap,
                            .must_explain_all = problem->target.tree.corners == 3 && !found->stayed};
    found->is_fit = is_true_fit(&evidence);
    found->is_plane = fits_one_plane(&evidence);
    TRY(count_free_motions(search, *pose, found));
    /* Any flat face fits any table. */
    if (found->is_plane && !found->stayed && (double)found->inliers < 0.9 * count)
        found->is_fit = false;
    return STATUS_OK;
}

typedef struct {
    Pose pose;
    PoseFound found;
    bool exists;
} Choice;

/* A pose replaces the choice if it fits where that does not, or else scores `margin` times as much. */
static Status consider(Search *search, const Pose *pose, double margin, Choice *choice)
{
    bool scores_more = !choice->exists || pose->score > choice->pose.score + (margin - 1) * fabsf(choice->pose.score);
    if (!scores_more && choice->found.is_fit)
        return STATUS_OK;
    PoseFound found;
    TRY(judge(search, pose, FINAL_POINTS, &found));
    if (found.is_fit == choice->found.is_fit ? scores_more : found.is_fit)
        *choice = (Choice){*pose, found, true};
    return STATUS_OK;
}

/* ---- The given pose ---- */

/* It is refined twice: at a fine scale, so that a scan that is in place stays, and from a wide one. Of those that fit
 * equally, the one that moved least wins. */
static Status refine_given(Search *search, Choice *choice)
{
    const PoseProblem *problem = search->problem;
    Pose poses[GIVEN_POSES];
    for (int i = 0; i < GIVEN_POSES; i++)
        poses[i] = pose_at(search, problem->given, i % 2 ? -1 : 1);
    compute_stage(search->compute, "given pose");
    Round wide = {&problem->sampled_target, 512, 24, fmax(search->size / 3, search->spacing), search->spacing / 4};
    TRY(run_round(search, wide, (Poses){poses + 2, 2}));
    search->icp.least_stiffness = LEAST_STIFFNESS;
    TRY(run_fine_round(search, NORMALS_ALIKE, (Poses){poses, GIVEN_POSES}));
    TRY(run_final_round(search, (Poses){poses, GIVEN_POSES}));
    search->icp.least_stiffness = 0;
    for (int left = GIVEN_POSES; left > 0; left--) {
        int nearest = 0;
        for (int i = 1; i < left; i++)
            if (distance_between(&poses[i], &problem->given) < distance_between(&poses[nearest], &problem->given))
                nearest = i;
        TRY(consider(search, &poses[nearest], CLEARLY_BETTER, choice));
        poses[nearest] = poses[left - 1];
    }
    return STATUS_OK;
}

/* No search can better it. Two scans may overlap far more in a wrong pose, by their floors alone. */
static bool is_settled(const Search *search, const PoseFound *found)
{
    int judged = min_i(FINAL_POINTS, search->problem->scan.count);
    bool holds_a_scan = search->problem->target.tree.corners == 1 && found->unconstrained == 0;
    return found->is_fit && found->stayed && (holds_a_scan || (double)found->inliers >= 0.999 * judged);
}

/* ---- Guesses ---- */

static Status thin_target(Search *search, int most, Surfels *thinned)
{
    const PoseProblem *problem = search->problem;
    for (search->spacing = search->size / (problem->is_flat ? 60 : 28);;) {
        TRY(surfels_thin(&search->compute->arena, problem->target_sample, (float)search->spacing, thinned));
        if (thinned->count <= most)
            return STATUS_OK;
        search->spacing *= 1.03 * sqrt((double)thinned->count / most);
    }
}

static Status guess_by_pairs(Search *search, Poses *poses)
{
    const PoseProblem *problem = search->problem;
    Surfels target, scan = {0};
    for (int attempt = 0; attempt < 2 && scan.count < ENOUGH_SCAN_POINTS; attempt++) {
        TRY(thin_target(search, attempt ? PAIRS_MOST_TARGET_POINTS : USUAL_TARGET_POINTS, &target));
        TRY(surfels_thin(&search->compute->arena, problem->scan, (float)search->spacing, &scan));
    }
    if (target.count < LEAST_POINTS || scan.count < LEAST_POINTS)
        return STATUS_OK;
    PairProblem pairs = {
        target.items,           scan.items,          target.count,    min_i(scan.count, PAIRS_MOST_SCAN_POINTS),
        (float)search->spacing, (float)search->size, problem->is_flat};
    TRY(poses_from_pairs(search->compute, &pairs, poses->items, &poses->count));
    for (Pose *pose = poses->items; pose < poses->items + poses->count; pose++)
        *pose = pose_at(search, pose->move, pose->sign);
    return STATUS_OK;
}

/* `move`, and then a turn about one of the target's principal axes. */
static Affine turned_about(const Search *search, const Affine *move, int axis, double angle)
{
    Affine half = rigid_motion(dvec3_scale(affine_column(&search->target_frame, axis), 2 * tan(angle / 4)),
                               affine_column(&search->target_frame, 3), dvec3(0, 0, 0));
    Affine turn = affine_compose(&half, &half);
    return affine_compose(&turn, move);
}

static void guess_by_axes(const Search *search, Poses *poses)
{
    Affine from_scan = affine_inverse(&search->scan_frame), matched = affine_compose(&search->target_frame, &from_scan);
    for (int over = 0; over < (search->problem->is_flat ? 1 : 2); over++)
        for (int i = 0; i < 8; i++) {
            Affine move = over ? turned_about(search, &matched, 0, PI) : matched;
            poses->items[poses->count++] =
                pose_at(search, turned_about(search, &move, 2, PI / 2 * (i % 4)), i < 4 ? 1 : -1);
        }
}

/* The move from one runner-up to another is nearly a symmetry too, and so is a product of two such moves. */
static void guess_by_symmetry(const Search *search, const Pose *pose, Poses *poses)
{
    poses->items[0] = *pose;
    poses->items[1] = pose_at(search, pose->move, -pose->sign); /* the other side of a thin wall */
    poses->count = 2;
    const Pose *runners = search->runners_up;
    Affine back = affine_inverse(&runners[0].move);
    for (int i = 0; i < search->runner_count * search->runner_count; i++) {
        const Pose *moved = &runners[i % search->runner_count];
        Affine symmetry = affine_compose(&runners[i / search->runner_count].move, &back);
        Affine move = affine_compose(&symmetry, &moved->move);
        bool is_new = true;
        for (int k = 0; k < poses->count && is_new; k++)
            is_new = distance_between(&poses->items[k], &move) > search->spacing;
        if (is_new)
            poses->items[poses->count++] = pose_at(search, move, moved->sign);
    }
    for (int axis = search->problem->is_flat ? 2 : 0; axis < 3; axis++)
        for (int i = 1; i < SYMMETRY_TURNS; i++) {
            double angle = remainder(2 * PI * i / SYMMETRY_TURNS, 2 * PI);
            poses->items[poses->count++] = pose_at(search, turned_about(search, &pose->move, axis, angle), pose->sign);
        }
}

/* Where a patch of normals is turned over, a thin wall fits by its wrong side. So the pose is shifted through each of
 * the walls that it matches. */
static Status guess_through_walls(Search *search, const Pose *pose, Poses *poses)
{
    Vec3 walls[MOST_WALLS];
    int count = 0;
    poses->count = 0;
    search->icp.args.count = min_i(256, search->problem->scan.count);
    search->icp.args.rule = NORMALS_PARALLEL;
    TRY(icp_matches(&search->icp, pose, search->matches));
    for (const Match *match = search->matches; match < search->matches + search->icp.args.count; match++) {
        bool is_new = count < MOST_WALLS && fabsf(match->gap) < pose->scale && fabsf(match->cosine) > 0.98f;
        for (int i = 0; i < count && is_new; i++)
            is_new = fabsf(vec3_dot(walls[i], match->direction)) < 0.7f;
        if (!is_new)
            continue;
        walls[count++] = match->direction;
        for (int i = 0; i < 4; i++) {
            double length = (i % 2 ? -1 : 1) * (i < 2 ? 0.3 : 0.7) * search->spacing;
            Affine shift = affine_scale_shift(1, dvec3_scale(dvec3_from(match->direction), length));
            poses->items[poses->count++] = pose_at(search, affine_compose(&shift, &pose->move), pose->sign);
        }
    }
    return STATUS_OK;
}

/* Poses that differ only by a small hole need many points, and a close fit first. Only the best is left. */
static Status break_tie(Search *search, Poses *poses)
{
    keep_best(poses, FINALISTS, search->scale, TIED);
    if (poses->count == 1)
        return STATUS_OK;
    double fine = fmax(4 * search->problem->noise, search->scale / 4);
    Round round = {&search->problem->target, 4 * FINAL_POINTS, 3, search->scale, fine, final_rule(search)};
    TRY(run_round(search, round, *poses));
    TRY(run_round(search, (Round){round.target, round.points, 0, search->scale, search->scale, NORMALS_ANY}, *poses));
    keep_best(poses, 1, 0, 1);
    return run_final_round(search, *poses);
}

static Status consider_all(Search *search, Poses poses, Choice *choice)
{
    for (int i = 0; i < poses.count; i++)
        TRY(consider(search, &poses.items[i], 1, choice));
    return STATUS_OK;
}

static Status search_everywhere(Search *search, Choice *choice)
{
    Poses poses = {0};
    Choice best = {0};
    TRY(ARENA_NEW(&search->compute->arena, ICP_MOST_POSES, &poses.items));
    TRY(guess_by_pairs(search, &poses));
    guess_by_axes(search, &poses);
    TRY(narrow_down(search, &poses, 0.4));
    TRY(consider_all(search, poses, &best));
    TRY(consider(search, &choice->pose, 1, &best));

    guess_by_symmetry(search, &best.pose, &poses);
    TRY(narrow_down(search, &poses, 0.8));
    TRY(break_tie(search, &poses));
    best.pose.score *= (float)TIED; /* it took part in that */
    TRY(consider_all(search, poses, &best));
    if (!search->problem->trusts_signs && search->problem->target.tree.corners > 1) {
        TRY(guess_through_walls(search, &best.pose, &poses));
        TRY(run_round(search, (Round){&search->problem->target, 512, 4, search->scale, search->scale, NORMALS_PARALLEL},
                      poses));
        keep_best(&poses, 2, search->scale, 0.8);
        TRY(run_final_round(search, poses));
        TRY(consider_all(search, poses, &best));
    }
    /* A given pose that had to move far is only one more guess. */
    if (distance_between(&choice->pose, &search->problem->given) < search->size / 4)
        return consider(search, &best.pose, CLEARLY_BETTER, choice);
    *choice = best;
    return STATUS_OK;
}

/* ---- The last refinement ---- */

/* With every point. The scale falls to that of the gaps themselves, so that dents and clutter do not pull. */
static Status polish(Search *search, Pose *pose, int64_t *iterations, bool *converged)
{
    compute_stage(search->compute, "refine");
    search->icp.args.count = search->problem->scan.count;
    search->icp.args.rule = final_rule(search);
    while (!*converged && *iterations < search->problem->max_iterations) {
        TRY(icp_step(&search->icp, pose, 1));
        if (isnan(pose->mean_gap))
            break;
        ++*iterations;
        double wanted = fmin(fmax(SCALE_IN_GAPS * pose->mean_gap, RESOLUTION), search->spacing / 2);
        *converged = fabs(wanted - pose->scale) < 0.1 * pose->scale && pose->step < RESOLUTION / 4 + 5e-3 * pose->scale;
        if (pose->step < 0.1 * pose->scale)
            pose->scale = (float)fmax(wanted, pose->scale / 4);
    }
    return STATUS_OK;
}

static Status open_search(Compute *compute, const PoseProblem *problem, Search *search)
{
    *search = (Search){problem, compute};
    search->target_frame = surfels_frame(problem->target_sample, problem->is_flat, &search->target_radius);
    search->scan_frame = surfels_frame(problem->scan, problem->is_flat, &search->scan_radius);
    search->size = fmax(3 * fmin(search->target_radius, search->scan_radius), 100 * RESOLUTION);
    if (problem->scan.count < LEAST_POINTS)
        search->size = fmax(search->size, search->target_radius);
    search->spacing = search->size / 20;
    search->scale =
        fmax(fmin(problem->inlier_distance, search->size / 80), fmax(search->size / 250, 3 * problem->noise));
    TRY(surfels_shuffle(&compute->arena, problem->scan));
    TRY(ARENA_NEW(&compute->arena, problem->scan.count, &search->matches));
    TRY(icp_open(compute, problem->scan.items, problem->scan.count, &search->icp));
    search->icp.args.sample = problem->sampled_target;
    return STATUS_OK;
}

Status pose_find(Compute *compute, const PoseProblem *problem, PoseFound *found)
{
    Search search;
    TRY(open_search(compute, problem, &search));
    Choice choice = {pose_at(&search, problem->given, 1)};
    float max_distance = search.icp.args.max_distance = (float)problem->max_distance;
    int64_t iterations = 0;
    bool converged = false;
    if (problem->max_iterations > 0) {
        TRY(refine_given(&search, &choice));
        search.icp.args.max_distance = INFINITY;
        compute_progress_span(compute, 0.3, 1);
        if (problem->searches && problem->scan.count >= LEAST_POINTS && !is_settled(&search, &choice.found))
            TRY(search_everywhere(&search, &choice));
        search.icp.args.max_distance = max_distance;
        compute_progress_span(compute, 0.8, 1);
        search.icp.least_stiffness = choice.found.stayed ? LEAST_STIFFNESS : 0;
        TRY(polish(&search, &choice.pose, &iterations, &converged));
    }
    compute_stage(compute, "measure");
    TRY(judge(&search, &choice.pose, problem->scan.count, found));
    found->iterations = iterations;
    found->converged = converged;
    return STATUS_OK;
}
