#include "kernels/clouds/pose_search.h"

#include "kernels/backend/compute.h"
#include "kernels/clouds/point_pairs.h"

#include <stdlib.h>

enum { USUAL_TARGET_POINTS = 1200, ENOUGH_SCAN_POINTS = 250, LEAST_POINTS = 8, SYMMETRY_TURNS = 48 };
enum { GIVEN_POSES = 4, SEMIFINALISTS = 48, RUNNERS_UP = 24, FINALISTS = 3, MOST_WALLS = 3, MOST_CHALLENGES = 3 };
enum { FINE_POINTS = 512, FINAL_POINTS = 2048, JUDGED_POINTS = 4096 };

static const double RESOLUTION = 1e-6;     /* of distances in the local frame */
static const double CLEARLY_BETTER = 1.01; /* times the score */
static const double TIED = 0.9;
static const double NEARER_SHARE = 0.1;    /* of the points, and more than a thin part's rim has */
static const double SYMMETRIC_SHARE = 0.9; /* of a target, that a near symmetry brings onto it */
static const double WRONG_SIGN = 0.9;      /* times the score of a pose that turns trusted normals over */
static const double SCALE_IN_GAPS = 4.5;   /* three deviations of Gaussian noise, in weighted mean gaps */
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
    Match *matches, *other_matches; /* these three on the host, for each point of the scan */
    PointRole *roles;
    const Surfel *scan; /* these three on the device */
    Surfel *fitted;     /* `off_table`, and then points that are out of reach */
    Surfel *chosen;     /* FINE_POINTS that stand in for the scan for a while */
    Surfels off_table;  /* the whole scan, until the table is known */
    bool knows_table;
    Affine target_frame, scan_frame;
    double target_radius, scan_radius;
    float outward;               /* of the target; see surfels_outward */
    double size;                 /* across the smaller of the two */
    double spacing;              /* of the point pairs, and so about the error of a guess */
    double scale;                /* at which the finalists are compared */
    Pose runners_up[RUNNERS_UP]; /* of the guesses, with their winner */
    int runner_count;
} Search;

size_t pose_find_bytes(int scan_count, bool searches)
{
    return icp_bytes(scan_count) + (size_t)(scan_count + FINE_POINTS) * sizeof(Surfel) +
           (searches ? poses_from_pairs_bytes() : 0);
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
    enum { COARSE, EXACT } target;
    int points, steps;
    double first_scale, last_scale;
    NormalsRule rule;
} Round;

/* Ends with the poses' scores at the last scale. */
static Status run_round(Search *search, Round round, Poses poses)
{
    search->icp.args.is_coarse = round.target == COARSE;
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

static Status run_fine_round(Search *search, NormalsRule rule, int steps, Poses poses)
{
    double first_scale = fmax(search->spacing / 3, search->scale);
    compute_stage(search->compute, "fine poses");
    return run_round(search, (Round){EXACT, FINE_POINTS, steps, first_scale, search->scale, rule}, poses);
}

/* Estimated normals may face the wrong way in patches, which only the first rounds can bear. */
static NormalsRule usual_rule(const Search *search)
{
    return search->problem->trusts_signs ? NORMALS_ALIKE : NORMALS_PARALLEL;
}

/* They also round a thin wall's edge off, so near the end they serve only to keep a table from pulling. */
static NormalsRule final_rule(const Search *search)
{
    return search->knows_table && !search->problem->trusts_signs ? NORMALS_ANY : usual_rule(search);
}

static Status run_final_round(Search *search, Poses poses)
{
    return run_round(search, (Round){EXACT, FINAL_POINTS, 2, search->scale, search->scale, final_rule(search)}, poses);
}

/* Leaves up to RUNNERS_UP poses, the best first. */
static Status run_coarse_rounds(Search *search, Poses *poses, NormalsRule first_rule, double least_share)
{
    double spacing = search->spacing;
    compute_stage(search->compute, "coarse poses");
    TRY(run_round(search, (Round){COARSE, 128, 3, spacing, spacing / 2, first_rule}, *poses));
    keep_best(poses, SEMIFINALISTS, spacing, least_share / 2);

    /* From the wide scale, clutter may pull a good pose away. So each also goes on from a narrow one. */
    Poses again = {poses->items + poses->count, poses->count};
    memcpy(again.items, poses->items, (size_t)poses->count * sizeof(Pose));
    TRY(run_round(search, (Round){COARSE, 256, 5, spacing, spacing / 4, first_rule}, *poses));
    poses->count *= 2;
    TRY(run_round(search, (Round){COARSE, FINE_POINTS, 2, spacing / 4, spacing / 4, usual_rule(search)}, *poses));
    keep_best(poses, RUNNERS_UP, spacing / 2, least_share);
    return STATUS_OK;
}

/* Matches the first `count` points, out to `reach`, whichever way they face. */
static Status match_all(Search *search, Pose pose, int count, double reach, Match *matches)
{
    pose.scale = (float)(reach / ICP_REACH);
    search->icp.args.is_coarse = false;
    search->icp.args.rule = NORMALS_ANY;
    search->icp.args.count = count;
    return icp_matches(&search->icp, &pose, matches);
}

/* Rounds use these in place of the scan, until `icp.args.points` is set back to `fitted`. */
static Status stand_in(Search *search, const Surfel *points, int count)
{
    search->icp.args.points = search->chosen;
    return compute_upload(search->compute, search->chosen, points, (size_t)count * sizeof *points);
}

/* ---- Judging a pose ---- */

/* Rounds use the whole scan, table and all, until `icp.args` is set back to what this returns. */
static IcpArgs begin_judging(Search *search)
{
    IcpArgs before = search->icp.args;
    compute_stage(search->compute, "judge");
    search->icp.args.points = search->scan;
    search->icp.args.is_coarse = false;
    /* An open mesh's rims are where it was cut off. */
    search->icp.args.sample.is_solid = search->problem->target.tree.corners == 3 && search->outward != 0;
    return before;
}

static Status count_free_motions(Search *search, Pose pose, int *count)
{
    const PoseProblem *problem = search->problem;
    double stiffness[6];
    IcpArgs before = begin_judging(search);
    pose.scale = (float)problem->inlier_distance;
    search->icp.args.rule = NORMALS_PARALLEL;
    search->icp.args.count = min_i(JUDGED_POINTS, problem->scan.count);
    TRY(icp_stiffness(&search->icp, &pose, stiffness));
    search->icp.args = before;
    /* Noise tilts a cloud's normals, which then seem to hold every motion a little. */
    double gap = problem->target.gap_between_points, tilt = gap > 0 ? 0.35 * problem->noise / gap : 0;
    double least = LEAST_STIFFNESS + fmin(tilt * tilt, 0.02);
    *count = 0;
    for (int i = 0; i < (problem->is_flat ? 3 : 6); i++)
        *count += stiffness[i] < least;
    return STATUS_OK;
}

/* By the first `points` of the scan. It does not count the free motions. */
static Status judge(Search *search, const Pose *pose, int points, bool is_last, PoseFound *found)
{
    const PoseProblem *problem = search->problem;
    double widest = fmax(MOST_FORM_ERROR * search->size, 3 * problem->noise), squares = 0;
    int count = min_i(points, problem->scan.count);
    double spacing = problem->scan_spacing * pow((double)problem->scan.count / count, problem->is_flat ? 1 : 0.5);
    float outward = problem->target.tree.corners == 3 ? search->outward : 0;
    IcpArgs before = begin_judging(search);
    search->icp.args.far_reach = (float)fmin(fmax(4 * widest, search->size / 8), before.max_distance);
    double near = fmax(fmax(widest, problem->inlier_distance), fmin(LINK_SPACINGS * spacing, 4 * widest));
    TRY(match_all(search, *pose, count, near * 1.001, search->matches));
    *found = (PoseFound){pose->move, pose->sign, .roles = search->roles};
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
                            pose,
                            problem->target_sample,
                            outward,
                            problem->noise,
                            spacing,
                            problem->inlier_distance,
                            widest,
                            problem->min_overlap,
                            .is_part = problem->target.tree.corners == 3,
                            .stayed = found->stayed,
                            .wants_attached = is_last};
    compute_stage(search->compute, "weigh evidence");
    TRY(weigh_evidence(&evidence, search->roles, &found->is_fit));
    if (is_last && evidence.is_part)
        found->table = find_wide_table(&evidence);
    found->is_plane = fits_one_plane(&evidence);
    compute_stage(search->compute, "judge");
    search->icp.args = before;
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
    TRY(judge(search, pose, JUDGED_POINTS, false, &found));
    if (found.is_fit == choice->found.is_fit ? scores_more : found.is_fit)
        *choice = (Choice){*pose, found, true};
    return STATUS_OK;
}

/* The points that only one of two poses explains, and those that both do. */
typedef struct {
    int first, second, both;
    int nearer; /* of `both`: those that the first brings nearer by more than the noise, less those that the second does
                 */
} Tally;

static Status tally_points(Search *search, const Pose *first, const Pose *second, Tally *tally)
{
    int count = search->problem->scan.count;
    double near = fmin(fmax(4 * search->problem->noise, search->scale / 3), search->scale);
    TRY(match_all(search, *first, count, 2 * near, search->matches));
    TRY(match_all(search, *second, count, 2 * near, search->other_matches));
    *tally = (Tally){0};
    for (int i = 0; i < count; i++) {
        double one = fabsf(search->matches[i].gap), other = fabsf(search->other_matches[i].gap);
        tally->first += one <= near && !(other <= 2 * near);
        tally->second += other <= near && !(one <= 2 * near);
        if (one <= near && other <= near) {
            tally->both++;
            tally->nearer += (other - one > near / 3) - (one - other > near / 3);
        }
    }
    return STATUS_OK;
}

/* By three deviations of what tossing a coin for each point would give (McNemar 1947). */
static bool favours_first(Tally tally)
{
    return tally.first - tally.second > 3 * sqrt(tally.first + tally.second);
}

/* A near symmetry may leave every point nearly in place. A few strays then differ by chance, and must not outvote a
 * surface that lies nearer all over. */
static bool explains_more(Tally tally, bool scores_more)
{
    bool is_clear = favours_first(tally) || favours_first((Tally){tally.second, tally.first});
    if (!is_clear && abs(tally.nearer) > fmax(NEARER_SHARE * tally.both, 3 * sqrt(tally.both)))
        return tally.nearer > 0;
    return tally.first == tally.second ? scores_more : tally.first > tally.second;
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
    Round wide = {COARSE, 512, 24, fmax(search->size / 3, search->spacing), search->spacing / 4};
    TRY(run_round(search, wide, (Poses){poses + 2, 2}));
    search->icp.least_stiffness = LEAST_STIFFNESS;
    TRY(run_fine_round(search, NORMALS_ALIKE, 6, (Poses){poses, GIVEN_POSES}));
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
static Status is_settled(Search *search, const Choice *choice, bool *answer)
{
    const PoseFound *found = &choice->found;
    int judged = min_i(JUDGED_POINTS, search->problem->scan.count), free_motions = -1;
    if (found->is_fit && found->stayed && search->problem->target.tree.corners == 1)
        TRY(count_free_motions(search, choice->pose, &free_motions));
    *answer = found->is_fit && found->stayed && (free_motions == 0 || (double)found->inliers >= 0.999 * judged);
    return STATUS_OK;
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
        TRY(surfels_thin(&search->compute->arena, search->off_table, (float)search->spacing, &scan));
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

/* The move from one runner-up to another is nearly a symmetry too, and so is a product of two such moves. A round part
 * may be turned by any angle, and also turned over. */
static void guess_by_symmetry(const Search *search, const Pose *pose, Poses *poses)
{
    enum { MOST_FACTORS = 10 };
    const Pose *runners = search->runners_up;
    int factors = 0;
    while (factors < min_i(search->runner_count, MOST_FACTORS) && runners[factors].score >= 0.8 * runners[0].score)
        factors++;
    memcpy(poses->items, runners, (size_t)search->runner_count * sizeof(Pose));
    poses->count = search->runner_count;
    poses->items[poses->count++] = pose_at(search, pose->move, -pose->sign); /* the other side of a thin wall */
    Affine back = affine_inverse(&runners[0].move);
    for (int i = factors; i < factors * factors; i++) {
        Affine symmetry = affine_compose(&runners[i / factors].move, &back);
        const Pose *moved = &runners[i % factors];
        poses->items[poses->count++] = pose_at(search, affine_compose(&symmetry, &moved->move), moved->sign);
    }
    bool is_flat = search->problem->is_flat;
    for (int axis = is_flat ? 2 : 0; axis < 3; axis++)
        for (int i = 1; i < (is_flat ? 1 : 2) * SYMMETRY_TURNS; i++) {
            Affine move = i < SYMMETRY_TURNS ? pose->move : turned_about(search, &pose->move, (axis + 1) % 3, PI);
            double angle = remainder(2 * PI * i / SYMMETRY_TURNS, 2 * PI);
            poses->items[poses->count++] = pose_at(search, turned_about(search, &move, axis, angle), pose->sign);
        }
}

/* Where a patch of normals is turned over, a thin wall fits by its wrong side. So the pose is shifted through each of
 * the walls that it matches. */
static Status guess_through_walls(Search *search, const Pose *pose, Poses *poses)
{
    Vec3 walls[MOST_WALLS];
    int count = 0;
    TRY(match_all(search, *pose, min_i(256, search->problem->scan.count), pose->scale, search->matches));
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

/* ---- Choosing among them ---- */

/* Goes down the runners-up, a few at a time, until one fits: a table may hold more of a flat part than its scan does.
 */
static Status choose_finalist(Search *search, Poses poses, Choice *best)
{
    for (int first = 0; first < min_i(poses.count, 4 * FINALISTS) && !best->found.is_fit; first += FINALISTS) {
        Poses finalists = {poses.items + first, min_i(FINALISTS, poses.count - first)};
        TRY(run_final_round(search, finalists));
        keep_best(&finalists, FINALISTS, 0, 0);
        for (int i = 0; i < finalists.count; i++)
            TRY(consider(search, &finalists.items[i], 1, best));
    }
    return STATUS_OK;
}

/* Takes in turn a point that the pose last judged leaves unexplained and one that fits. Returns
 * how many of the first kind there are. */
static int choose_telling_points(const Search *search, Surfel chosen[FINE_POINTS])
{
    Surfels scan = search->problem->scan;
    int unexplained = 0;
    for (PointRole role = POINT_ATTACHED; role >= POINT_NEARBY; role--)
        for (int i = 0; i < scan.count && 2 * unexplained + 1 < min_i(FINE_POINTS, scan.count); i++)
            if (search->roles[i] == role)
                chosen[2 * unexplained++ + 1] = scan.items[i];
    for (int place = 0, i = 0; place < FINE_POINTS; place += place + 1 < 2 * unexplained ? 2 : 1) {
        while (i < scan.count && search->roles[i] != POINT_FITS)
            i++;
        chosen[place] = scan.items[i++ % scan.count];
    }
    return unexplained;
}

/* Leaves the few poses that do better than this one on the points that tell. */
static Status find_challengers(Search *search, const Pose *pose, Poses *poses)
{
    Surfel telling[FINE_POINTS];
    poses->count = 0;
    bool is_within_noise = !(pose->mean_gap > fmax(search->problem->noise, search->scale / 30));
    if (choose_telling_points(search, telling) == 0 && is_within_noise)
        return STATUS_OK;
    TRY(stand_in(search, telling, FINE_POINTS));
    guess_by_symmetry(search, pose, poses);
    TRY(run_coarse_rounds(search, poses, usual_rule(search), 0.8));
    poses->count = min_i(poses->count, RUNNERS_UP / 2);
    if (!search->problem->trusts_signs && search->problem->target.tree.corners > 1) {
        const Pose *far = poses->items, *end = far + poses->count;
        while (far < end && distance_between(pose, &far->move) < search->spacing)
            far++;
        TRY(guess_through_walls(search, pose, poses));
        if (far < end)
            TRY(guess_through_walls(search, far, poses));
    }
    Pose *own = &poses->items[poses->count++];
    *own = *pose;
    TRY(run_fine_round(search, final_rule(search), 3, *poses));
    search->icp.args.points = search->fitted;

    int better = 0;
    for (Pose *other = poses->items; other < own; other++)
        if (other->score > own->score + 1 && distance_between(pose, &other->move) > search->scale)
            poses->items[better++] = *other;
    poses->count = better;
    keep_best(poses, FINALISTS, search->scale, 0);
    return STATUS_OK;
}

/* The table would pull a thin part into itself. The roles are the best pose's. */
static Status set_table_aside(Search *search)
{
    Surfels scan = search->problem->scan, *kept = &search->off_table;
    if (kept->items == scan.items)
        TRY(ARENA_NEW(&search->compute->arena, scan.count, &kept->items));
    kept->count = 0;
    for (int i = 0; i < scan.count; i++)
        if (search->roles[i] != POINT_ON_TABLE)
            kept->items[kept->count++] = scan.items[i];
    for (int i = kept->count; i < scan.count; i++)
        kept->items[i] = (Surfel){vec3(1e6f, 1e6f, 1e6f)};
    search->knows_table = true;
    return compute_upload(search->compute, search->fitted, kept->items, (size_t)scan.count * sizeof(Surfel));
}

/* A challenger wins if it fits where the best does not, or else if it explains more of all the points. */
static Status challenge(Search *search, Poses poses, Choice *best, bool *has_changed)
{
    *has_changed = false;
    TRY(judge(search, &best->pose, search->problem->scan.count, false, &(PoseFound){0}));
    if (best->found.is_fit && search->problem->target.tree.corners == 3) {
        TRY(set_table_aside(search));
        TRY(run_final_round(search, (Poses){&best->pose, 1}));
    }
    TRY(find_challengers(search, &best->pose, &poses));
    TRY(run_final_round(search, poses));
    for (const Pose *pose = poses.items; pose < poses.items + poses.count; pose++) {
        if (best->found.is_fit && pose->score < TIED * best->pose.score)
            continue;
        PoseFound found;
        Tally tally;
        TRY(judge(search, pose, JUDGED_POINTS, false, &found));
        TRY(tally_points(search, pose, &best->pose, &tally));
        bool is_better = explains_more(tally, pose->score > best->pose.score);
        if (found.is_fit == best->found.is_fit ? is_better : found.is_fit) {
            *best = (Choice){*pose, found, true};
            *has_changed = true;
        }
    }
    return STATUS_OK;
}

/* Whether the move from one pose to the other brings nearly all of the target onto itself. */
static Status is_symmetry(Search *search, const Pose *from, const Pose *to, bool *answer)
{
    Surfels target = search->problem->target_sample;
    Surfel points[FINE_POINTS];
    int count = min_i(min_i(FINE_POINTS, target.count), search->problem->scan.count), brought = 0;
    for (int i = 0; i < count; i++)
        points[i] = target.items[(int64_t)i * target.count / count];
    Affine back = affine_inverse(&from->move);
    Pose change = {affine_compose(&to->move, &back), .sign = 1};
    TRY(stand_in(search, points, count));
    TRY(match_all(search, change, count, search->spacing / 2, search->matches));
    search->icp.args.points = search->fitted;
    for (int i = 0; i < count; i++)
        brought += !isnan(search->matches[i].gap);
    *answer = brought >= SYMMETRIC_SHARE * count;
    return STATUS_OK;
}

/* The scan may show only what several places of the target have in common, such as a corner. */
static Status find_ambiguity(Search *search, Choice *best)
{
    int tried = 0;
    for (int i = 0; i < search->runner_count && tried < FINALISTS && !best->found.is_ambiguous; i++) {
        Pose rival = search->runners_up[i];
        bool is_same = rival.score < TIED * search->runners_up[0].score ||
                       distance_between(&best->pose, &rival.move) < search->size / 8;
        if (!is_same)
            TRY(is_symmetry(search, &best->pose, &rival, &is_same));
        if (is_same)
            continue;
        tried++;
        PoseFound found;
        Tally tally;
        TRY(run_final_round(search, (Poses){&rival, 1}));
        TRY(tally_points(search, &best->pose, &rival, &tally));
        if (favours_first(tally) || tally.both < tally.first) /* the second is a twin beside the part */
            continue;
        TRY(judge(search, &rival, JUDGED_POINTS, false, &found));
        TRY(is_symmetry(search, &best->pose, &rival, &is_same));
        best->found.is_ambiguous = found.is_fit && !is_same;
    }
    return STATUS_OK;
}

/* A given pose gives way only to one that scores clearly more, or that explains more and loses next to nothing. */
static Status replace_given(Search *search, const Choice *best, Choice *given)
{
    Tally tally = {0};
    TRY(run_round(search, (Round){EXACT, FINAL_POINTS, 0, search->scale, search->scale, final_rule(search)},
                  (Poses){&given->pose, 1}));
    if (best->found.is_fit && distance_between(&given->pose, &best->pose.move) > search->spacing)
        TRY(tally_points(search, &best->pose, &given->pose, &tally));
    if (!favours_first(tally) || 4 * tally.second > tally.first)
        return consider(search, &best->pose, CLEARLY_BETTER, given);
    *given = *best;
    return STATUS_OK;
}

static Status choose_guess(Search *search, Pose *room, Choice *best)
{
    Poses poses = {room};
    compute_stage(search->compute, "thin");
    TRY(guess_by_pairs(search, &poses));
    guess_by_axes(search, &poses);
    TRY(run_coarse_rounds(search, &poses, NORMALS_ALIKE, 0.4));
    if (!search->problem->trusts_signs && search->problem->target.tree.corners > 1)
        TRY(guess_through_walls(search, &poses.items[0], &poses));
    TRY(run_fine_round(search, usual_rule(search), 3, poses));
    keep_best(&poses, RUNNERS_UP, search->spacing / 2, 0.4);
    memcpy(search->runners_up, poses.items, (size_t)poses.count * sizeof(Pose));
    search->runner_count = poses.count;
    *best = (Choice){0};
    return choose_finalist(search, poses, best);
}

static Status search_everywhere(Search *search, Choice *choice)
{
    Poses poses = {0};
    Choice best;
    TRY(ARENA_NEW(&search->compute->arena, ICP_MOST_POSES, &poses.items));
    TRY(choose_guess(search, poses.items, &best));
    /* A large table may draw all the guesses, but they then show where it is. */
    if (!best.found.is_fit && search->problem->target.tree.corners == 3) {
        TRY(judge(search, &best.pose, search->problem->scan.count, false, &(PoseFound){0}));
        TRY(set_table_aside(search));
        if (search->off_table.count < 0.75 * search->problem->scan.count)
            TRY(choose_guess(search, poses.items, &best));
        TRY(run_final_round(search, (Poses){&choice->pose, 1}));
    }
    TRY(consider(search, &choice->pose, 1, &best));
    bool has_changed = true;
    for (int round = 0; round < MOST_CHALLENGES && has_changed; round++)
        TRY(challenge(search, poses, &best, &has_changed));

    /* A given pose that had to move far is only one more guess. */
    if (choice->found.is_fit && distance_between(&choice->pose, &search->problem->given) < search->size / 4)
        return replace_given(search, &best, choice);
    *choice = best;
    int free_motions = -1;
    if (best.found.is_fit)
        TRY(count_free_motions(search, best.pose, &free_motions));
    return free_motions == 0 ? find_ambiguity(search, choice) : STATUS_OK;
}

/* ---- The last refinement ---- */

/* The scale falls to that of the gaps themselves, so that dents and clutter do not pull. Then every point takes part.
 */
static Status polish(Search *search, Pose *pose, int64_t *iterations, bool *converged)
{
    compute_stage(search->compute, "refine");
    search->icp.args.is_coarse = false;
    int all = search->problem->scan.count, *count = &search->icp.args.count;
    *count = min_i(JUDGED_POINTS, all);
    search->icp.args.rule = final_rule(search);
    while (!*converged && *iterations < search->problem->max_iterations) {
        *count = 2 * (*iterations + 1) > search->problem->max_iterations ? all : *count;
        TRY(icp_step(&search->icp, pose, 1));
        if (isnan(pose->mean_gap))
            break;
        ++*iterations;
        double wanted = fmin(fmax(SCALE_IN_GAPS * pose->mean_gap, RESOLUTION), search->spacing / 2);
        *converged =
            fabs(wanted - pose->scale) < 0.1 * pose->scale && pose->step < RESOLUTION / 4 + 0.015 * pose->scale;
        if (pose->step < 0.1 * pose->scale)
            pose->scale = (float)fmax(wanted, pose->scale / 4);
        if (*converged && *count < all) {
            *converged = false;
            *count = all;
        }
    }
    return STATUS_OK;
}

static Status open_search(Compute *compute, const PoseProblem *problem, Search *search)
{
    *search = (Search){problem, compute, .off_table = problem->scan};
    search->target_frame = surfels_frame(problem->target_sample, problem->is_flat, &search->target_radius);
    search->scan_frame = surfels_frame(problem->scan, problem->is_flat, &search->scan_radius);
    search->outward = surfels_outward(problem->target_sample);
    search->size = fmax(3 * fmin(search->target_radius, search->scan_radius), 100 * RESOLUTION);
    if (problem->scan.count < LEAST_POINTS)
        search->size = fmax(search->size, search->target_radius);
    search->spacing = search->size / 20;
    search->scale =
        fmax(fmin(problem->inlier_distance, search->size / 80), fmax(search->size / 250, 3 * problem->noise));
    TRY(surfels_shuffle(&compute->arena, problem->scan));
    TRY(ARENA_NEW(&compute->arena, problem->scan.count, &search->matches));
    TRY(ARENA_NEW(&compute->arena, problem->scan.count, &search->other_matches));
    TRY(ARENA_NEW(&compute->arena, problem->scan.count, &search->roles));
    TRY(compute_upload_new(compute, "points to fit", problem->scan.items, (size_t)problem->scan.count * sizeof(Surfel),
                           &search->fitted));
    TRY(DEVICE_NEW(compute, "chosen points", FINE_POINTS, &search->chosen));
    TRY(icp_open(compute, problem->scan.items, problem->scan.count, &search->icp));
    search->scan = search->icp.args.points;
    search->icp.args.points = search->fitted;
    search->icp.args.target = problem->target;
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
        bool needs_no_search;
        TRY(refine_given(&search, &choice));
        TRY(is_settled(&search, &choice, &needs_no_search));
        search.icp.args.max_distance = INFINITY;
        compute_progress_span(compute, 0.3, 1);
        if (problem->searches && problem->scan.count >= LEAST_POINTS && !needs_no_search)
            TRY(search_everywhere(&search, &choice));
        search.icp.args.max_distance = max_distance;
        compute_progress_span(compute, 0.8, 1);
        search.icp.least_stiffness = choice.found.stayed ? LEAST_STIFFNESS : 0;
        TRY(polish(&search, &choice.pose, &iterations, &converged));
    }
    TRY(judge(&search, &choice.pose, problem->scan.count, true, found));
    TRY(count_free_motions(&search, choice.pose, &found->unconstrained));
    found->iterations = iterations;
    found->converged = converged;
    found->is_ambiguous = choice.found.is_ambiguous;
    return STATUS_OK;
}
