/* Each placed control point and each fix is a pair: where the bundle has it, and where it was surveyed.
 *
 *   1. Fixes that jump together are set aside. A similarity that is tilted or stretched can come near both them and
 *      the rest, so no loss would tell them apart. They are found by a fit that has a translation for each part.
 *   2. The similarities of many triples are scored by a loss that grows only as the logarithm of a miss. The best one
 *      is refined by reweighted least squares. Where there are both groups, each has its own translation, since the
 *      priors may be shifted.
 *   3. The same is done for the bundle's mirror image. Positions with the northing first fit that one. If they lie in
 *      a plane they fit both, and then the proper fit is upside down.
 *   4. Positions on a line leave the turn about it to their noise. It is taken from the way that the cameras look. */
#include "daemon/methods/bundle/georeference.h"

#include "daemon/engine/poses.h"
#include "daemon/methods/bundle/fix_heights.h"

enum { TRIPLES = 200, SCORED_PAIRS = 128, REFINEMENTS = 12, GROUND_SAMPLES = 512, JUMP_TRIALS = 64, LEAST_JUMPED = 3 };

/* The positions are on a line if they are this much narrower than long, and leave the turn about it this uncertain. */
#define LINE_WIDTH 0.4
#define FREE_TURN (2 * RADIANS_PER_DEGREE)
#define HARMFUL_TURN (5 * RADIANS_PER_DEGREE)

/* A bundle's own shape may be out by this share of its size. That alone can turn over a line that is this thin. */
#define ROUGHNESS 0.01
#define THIN_LINE 0.1

/* As shares of the cameras' spread: what a bundle that is in place misses by, and what none that fits at all does. */
#define IN_PLACE 0.05
#define MISFIT 0.25

/* Positions that leave the scale more uncertain than this share do not place the bundle. */
#define MOST_SCALE_SIGMA 0.25

/* Of fixes that are as good as their sigma, 98% have a square under this. */
#define CLOSE_SQUARE 10.0

/* Of two parts of the fixes, neither is the majority if the smaller has over this share. */
#define MOST_JUMPED 0.45

/* Datums differ by some hundreds of metres at most. */
#define MOST_SHIFT 2000

typedef struct {
    DVec3 from, arm; /* the lever arm, turned into the bundle's frame but in the survey's unit */
    Prior to;
    int entry;
} Pair;

typedef struct {
    const Survey *survey;
    const Cameras *cameras;
    Pair *pairs[SURVEY_GROUPS];
    int counts[SURVEY_GROUPS], count;
    Match *matches;  /* scratch, for all pairs */
    double *numbers; /* likewise */
    DVec3 up;
    DVec3 view, image_down; /* the cameras' means, in the bundle's frame */
    DVec3 middle;
    double spread; /* of the cameras */
} Pairs;

typedef struct {
    Similarity similarity;
    DVec3 offsets[SURVEY_GROUPS]; /* what each group reads more than the similarity gives */
    double factors[SURVEY_GROUPS];
    double score; /* the mean loss */
} Fit;

static DVec3 pair_from(const Pair *pair, const Fit *fit)
{
    return dvec3_add_scaled(pair->from, pair->arm, fit->similarity.scale > 0 ? 1 / fit->similarity.scale : 0);
}

static DVec3 pair_moved(const Pair *pair, const Fit *fit, int group)
{
    const Similarity *move = &fit->similarity;
    return dvec3_add_scaled(dvec3_add(move->shift, fit->offsets[group]), rotate(&move->rotation, pair_from(pair, fit)),
                            move->scale);
}

/* Every `stride`th pair counts. */
static void center_group(const Pairs *pairs, int group, int stride, Fit *fit)
{
    double medians[3];
    fit->offsets[group] = dvec3(0, 0, 0);
    for (int axis = 0; axis < 3; axis++) {
        int count = 0;
        for (const Pair *pair = pairs->pairs[group]; count * stride < pairs->counts[group]; count++)
            pairs->numbers[count] = dvec3_at(
                dvec3_sub(pair[count * stride].to.position, pair_moved(&pair[count * stride], fit, group)), axis);
        medians[axis] = quantile(pairs->numbers, count, 0.5);
    }
    fit->offsets[group] = dvec3(medians[0], medians[1], medians[2]);
}

/* Sets the score, and the variance factors unless it only samples the pairs. */
static void score(const Pairs *pairs, bool samples, Fit *fit)
{
    fit->score = 0;
    for (int group = 0; group < SURVEY_GROUPS; group++) {
        int stride = samples ? 1 + pairs->counts[group] / SCORED_PAIRS : 1, count = 0;
        for (int i = 0; i < pairs->counts[group]; i += stride) {
            const Pair *pair = &pairs->pairs[group][i];
            pairs->numbers[count] = prior_square(&pair->to, pair_moved(pair, fit, group));
            fit->score += log1p(pairs->numbers[count++] / MOST_SQUARE) * stride / pairs->count;
        }
        if (!samples)
            fit->factors[group] = fmax(1, quantile(pairs->numbers, count, 0.5) / MEDIAN_SQUARE);
    }
}

static double mean_weight(const Prior *prior)
{
    return 2 / (1 / prior->weight.x + 1 / prior->weight.y);
}

/* Fills `matches`, each group about its own weighted mean. Without factors yet, all pairs count in full. */
static void weigh(const Pairs *pairs, const Fit *fit, Match means[SURVEY_GROUPS])
{
    Match *matches = pairs->matches;
    for (int group = 0; group < SURVEY_GROUPS; matches += pairs->counts[group++]) {
        for (int i = 0; i < pairs->counts[group]; i++) {
            const Pair *pair = &pairs->pairs[group][i];
            double factor = fit->factors[group], square = prior_square(&pair->to, pair_moved(pair, fit, group));
            double trust = factor > 0 ? pow(fmin(1, MOST_SQUARE * factor / square), 2) / factor : 1;
            matches[i] = (Match){pair_from(pair, fit), pair->to.position, trust * mean_weight(&pair->to)};
        }
        means[group] = pairs->counts[group] ? mean_match(matches, pairs->counts[group]) : (Match){0};
        for (int i = 0; i < pairs->counts[group]; i++)
            matches[i] = (Match){dvec3_sub(matches[i].from, means[group].from),
                                 dvec3_sub(matches[i].to, means[group].to), matches[i].weight};
    }
}

/* After the rotation or the scale has changed. The control, if there is any, gives the translation. */
static void translate(const Pairs *pairs, const Match means[SURVEY_GROUPS], Fit *fit)
{
    Similarity *move = &fit->similarity;
    DVec3 shifts[SURVEY_GROUPS];
    for (int group = 0; group < SURVEY_GROUPS; group++)
        shifts[group] = dvec3_add_scaled(means[group].to, rotate(&move->rotation, means[group].from), -move->scale);
    move->shift = shifts[pairs->counts[CONTROL] ? CONTROL : PRIORS];
    for (int group = 0; group < SURVEY_GROUPS; group++)
        fit->offsets[group] = pairs->counts[group] ? dvec3_sub(shifts[group], move->shift) : dvec3(0, 0, 0);
    score(pairs, false, fit);
}

static void refine(const Pairs *pairs, Fit *fit)
{
    Match means[SURVEY_GROUPS];
    weigh(pairs, fit, means);
    fit->similarity = similarity_fit(pairs->matches, pairs->count);
    translate(pairs, means, fit);
}

static const Pair *draw_pair(const Pair *pairs, int count, uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return &pairs[(*state >> 33) % count];
}

static Fit fit_triple(const Pair *pairs, int count, uint64_t *state)
{
    Match triple[3];
    for (int i = 0; i < 3; i++) {
        const Pair *pair = draw_pair(pairs, count, state);
        triple[i] = (Match){pair->from, pair->to.position, 1};
    }
    return (Fit){similarity_fit(triple, 3)};
}

static Fit fit_robustly(const Pairs *pairs)
{
    Fit best = {0};
    refine(pairs, &best);
    score(pairs, true, &best);
    uint64_t state = 1;
    for (int trial = 0; trial < TRIPLES; trial++) {
        int group = pairs->counts[trial % 2] >= 3 ? trial % 2 : 1 - trial % 2;
        if (pairs->counts[group] < 3)
            break;
        Fit fit = fit_triple(pairs->pairs[group], pairs->counts[group], &state);
        center_group(pairs, 1 - group, 1 + pairs->counts[1 - group] / SCORED_PAIRS, &fit);
        score(pairs, true, &fit);
        best = fit.score < best.score && fit.similarity.scale > 0 ? fit : best;
    }
    score(pairs, false, &best);
    for (int round = 0; round < REFINEMENTS; round++)
        refine(pairs, &best);
    return best;
}

static Fit fit_mirror_image(const Pairs *pairs)
{
    Fit fit = {0};
    for (int pass = 0; pass < 2; pass++) { /* the second mirrors them back */
        for (int group = 0; group < SURVEY_GROUPS; group++)
            for (Pair *pair = pairs->pairs[group]; pair < pairs->pairs[group] + pairs->counts[group]; pair++) {
                pair->from.x = -pair->from.x;
                pair->arm.x = -pair->arm.x;
            }
        fit = pass == 0 ? fit_robustly(pairs) : fit;
    }
    return fit;
}

/* ---- Lines and planes ---- */

/* A symmetric matrix's eigenvector of the greatest eigenvalue, by squaring it again and again. */
static DVec3 main_axis(Affine matrix)
{
    for (int round = 0; round < 12; round++) {
        double trace = matrix.m[0][0] + matrix.m[1][1] + matrix.m[2][2];
        Affine shrink = affine_scale_shift(trace > 0 ? 1 / trace : 0, dvec3(0, 0, 0)),
               scaled = affine_compose(&shrink, &matrix);
        matrix = affine_compose(&scaled, &scaled);
    }
    int best = matrix.m[1][1] > matrix.m[0][0];
    return dvec3_unit(affine_row(&matrix, matrix.m[2][2] > matrix.m[best][best] ? 2 : best));
}

static void add_outer(Affine *sum, DVec3 v, double weight)
{
    for (int entry = 0; entry < 9; entry++)
        sum->m[entry / 3][entry % 3] += weight * dvec3_at(v, entry / 3) * dvec3_at(v, entry % 3);
}

static DVec3 across(DVec3 v, DVec3 axis)
{
    return dvec3_add_scaled(v, axis, -dvec3_dot(v, axis));
}

typedef struct {
    DVec3 axis;          /* in the bundle's frame */
    double width;        /* over its length */
    double turn, growth; /* the standard deviations of the turn about it, and of the scale's logarithm */
} Line;

static Line find_line(const Pairs *pairs, const Fit *fit)
{
    Affine moments = {0};
    double surveyed = 0;
    for (const Match *match = pairs->matches; match < pairs->matches + pairs->count; match++) {
        add_outer(&moments, match->from, match->weight);
        surveyed += match->weight * dvec3_dot(match->to, match->to);
    }
    DVec3 axis = main_axis(moments);
    double along = dvec3_dot(axis, affine_vector(&moments, axis));
    double aside = fmax(moments.m[0][0] + moments.m[1][1] + moments.m[2][2] - along, 0);
    return (Line){axis, sqrt(aside / along), 1 / (fit->similarity.scale * sqrt(aside)),
                  1 / fmin(fit->similarity.scale * sqrt(along + aside), sqrt(surveyed))};
}

/* The longest side of three positions, or 0 if they are a line by their shape, whatever their weights. */
static double triangle_size(const Pair *three)
{
    DVec3 a = dvec3_sub(three[1].from, three[0].from), b = dvec3_sub(three[2].from, three[0].from);
    double longest = fmax(fmax(dvec3_length(a), dvec3_length(b)), dvec3_length(dvec3_sub(a, b)));
    return dvec3_length(dvec3_cross(a, b)) > THIN_LINE * longest * longest ? longest : 0;
}

/* The direction from the line to a flat ground along it, or zero. The farthest fifth of the points is ignored. */
static DVec3 toward_flat_ground(const Pairs *pairs, const Object *bundle, DVec3 axis)
{
    const Array *points = object_find(bundle, "points");
    int count = (int)min_i64(points->shape[0], GROUND_SAMPLES), kept = 0;
    DVec3 offsets[GROUND_SAMPLES], mean = dvec3(0, 0, 0);
    double distances[GROUND_SAMPLES];
    for (int i = 0; i < count; i++) {
        int64_t x = 3 * (i * points->shape[0] / count);
        offsets[i] = across(
            dvec3_sub(dvec3(array_get(points, x), array_get(points, x + 1), array_get(points, x + 2)), pairs->middle),
            axis);
        distances[i] = dvec3_length(offsets[i]);
    }
    double limit = quantile(distances, count, 0.8);
    for (int i = 0; i < count; i++)
        if (dvec3_length(offsets[i]) <= limit) {
            offsets[kept++] = offsets[i];
            mean = dvec3_add_scaled(mean, dvec3_sub(offsets[i], mean), 1. / kept);
        }
    Affine moments = {0};
    for (int i = 0; i < kept; i++)
        add_outer(&moments, dvec3_sub(offsets[i], mean), 1);
    DVec3 wide = main_axis(moments), normal = dvec3_cross(axis, wide);
    bool is_flat =
        dvec3_dot(normal, affine_vector(&moments, normal)) < 0.02 * dvec3_dot(wide, affine_vector(&moments, wide));
    return dvec3_scale(normal, !is_flat ? 0 : dvec3_dot(normal, mean) > 0 ? 1 : -1);
}

/* Whether `down` is between where the cameras look and the bottom of their images, give or take 15°. */
static bool is_plausible_down(const Pairs *pairs, DVec3 down)
{
    double ahead = dvec3_dot(down, pairs->view), below = dvec3_dot(down, pairs->image_down);
    return ahead > -0.25 && below > -0.25 && hypot(ahead, below) > 0.7;
}

/* Whether the bundle's own -z is down. The line must slope there as it does in the survey. A frame that is some
 * camera's says nothing: with `poses` its z is ahead, but with BAL's it is behind, so there the scale must be right
 * too. */
static bool is_upright(const Pairs *pairs, const Fit *fit, DVec3 axis)
{
    DVec3 down = dvec3(0, 0, -1), surveyed = rotate(&fit->similarity.rotation, axis);
    bool has_scale = fabs(log(fit->similarity.scale)) < 0.1;
    bool is_square = fmax(dvec3_dot(down, pairs->view), dvec3_dot(down, pairs->image_down)) > 0.98;
    if (fabs(axis.z - dvec3_dot(surveyed, pairs->up)) > 0.05)
        return false;
    if (has_scale && dvec3_dot(surveyed, axis) > 0.998 && dvec3_length(pairs->view) < 0.5)
        return true;
    return is_plausible_down(pairs, down) && (has_scale || (is_square && !pairs->cameras->is_bal));
}

/* Which way is down in the bundle's frame, or zero if nothing tells. */
static DVec3 find_down(const Pairs *pairs, const Object *bundle, const Fit *fit, DVec3 axis)
{
    int looking = pairs->survey->looking;
    if (looking >= 0)
        return looking == LOOKING_LEVEL ? pairs->image_down : dvec3_scale(pairs->view, looking == LOOKING_UP ? -1 : 1);
    if (is_upright(pairs, fit, axis))
        return dvec3(0, 0, -1);

    /* If the images' rows cross the line, the cameras look along it or straight down, and either way the rows are
     * level. */
    double along = 0;
    for (int camera = 0; camera < pairs->cameras->count; camera++)
        along += fabs(dvec3_dot(pairs->cameras->given_cameras[camera].rotation.rows[0], axis)) / pairs->cameras->count;
    if (along < 0.5)
        return dvec3_add(pairs->view, pairs->image_down);

    /* Otherwise a plane that faces the cameras may be the ground or a wall. One that they see at a slant is the ground.
     */
    DVec3 ground = toward_flat_ground(pairs, bundle, axis);
    return dvec3_scale(ground, is_plausible_down(pairs, ground) && dvec3_dot(ground, pairs->image_down) > 0.35);
}

/* Up is z, but in coordinates about the Earth's centre. */
static DVec3 find_up(const Pairs *pairs)
{
    DVec3 at = pairs->pairs[pairs->counts[CONTROL] ? CONTROL : PRIORS]->to.position;
    return fabs(dvec3_length(at) - 6.37e6) < 3e4 && fabs(at.z) > 2e4 ? dvec3_unit(at) : dvec3(0, 0, 1);
}

static const char *leading_field(const Pairs *pairs)
{
    return pairs->survey->groups[pairs->counts[PRIORS] ? PRIORS : CONTROL].field;
}

static Status refuse_free_turn(const Pairs *pairs)
{
    return INVALID_FIELD(
        "looking", pairs->survey->looking < 0
                       ? "the positions lie on one line, which leaves the turn about it free, and the bundle does not "
                         "show which way is down; give \"down\" or \"level\", or a control point beside the line"
                       : "the positions lie on one line, and the cameras do not look that way across it; give the "
                         "other way, or a control point beside the line");
}

/* Turns the fit about the line, until `down` points down. */
static Status settle_turn(const Pairs *pairs, const Object *bundle, const Line *line, const Match *means, Fit *fit,
                          DVec3 *held_turn)
{
    Rotation *rotation = &fit->similarity.rotation;
    DVec3 axis = rotate(rotation, line->axis), wanted = across(dvec3_scale(pairs->up, -1), axis);
    DVec3 down = across(rotate(rotation, find_down(pairs, bundle, fit, line->axis)), axis);
    if (dvec3_length(wanted) < 0.3 && line->turn > HARMFUL_TURN)
        return INVALID_FIELD("position",
                             "these lie on one upright line, which leaves the heading free; add a position beside it");
    if (dvec3_length(down) < 0.3 || dvec3_length(wanted) < 0.3)
        return line->turn > HARMFUL_TURN ? refuse_free_turn(pairs) : STATUS_OK;
    Rotation turn = rotation_from_angle_axis(
        dvec3_scale(axis, atan2(dvec3_dot(axis, dvec3_cross(down, wanted)), dvec3_dot(down, wanted))));
    *rotation = rotation_product(&turn, rotation);
    translate(pairs, means, fit);
    *held_turn = axis;
    return STATUS_OK;
}

/* ---- Fixes that jump together ---- */

static Pairs fixes_alone(const Pairs *pairs)
{
    Pairs fixes = *pairs;
    fixes.counts[CONTROL] = 0;
    fixes.count = fixes.counts[PRIORS];
    return fixes;
}

/* Here the two groups are two parts of the fixes, side by side in one list. This sorts each fix into the part whose
 * translation is nearer, or into the second if it is far from both. It returns the sum of their squares, of which none
 * counts for more than `most`. */
static double part_fixes(Pairs *parts, const Fit *fit, double most)
{
    Pair *first = parts->pairs[0], *second = first;
    double sum = 0;
    for (Pair *pair = first; pair < first + parts->count; pair++) {
        Pair own = *pair;
        double one = prior_square(&own.to, pair_moved(&own, fit, 0)),
               other = prior_square(&own.to, pair_moved(&own, fit, 1));
        sum += fmin(fmin(one, other), most);
        if (one <= fmin(other, 2 * most)) {
            *pair = *second;
            *second++ = own;
        }
    }
    parts->pairs[1] = second;
    parts->counts[0] = (int)(second - first);
    parts->counts[1] = parts->count - parts->counts[0];
    return sum;
}

static double refine_parts(Pairs *parts, int rounds, double most, Fit *fit)
{
    for (int round = 0; round < rounds; round++) {
        part_fixes(parts, fit, most);
        score(parts, false, fit);
        refine(parts, fit);
    }
    return part_fixes(parts, fit, most);
}

/* Each trial takes a similarity from three fixes, and the jump from a fourth. */
static double fit_parts(Pairs *parts, double most, Fit *best)
{
    Pair sampled[SCORED_PAIRS];
    Pairs sample = *parts;
    uint64_t state = 1;
    double least = INFINITY;
    sample.pairs[0] = sampled;
    sample.count = min_i(parts->count, SCORED_PAIRS);
    for (int i = 0; i < sample.count; i++)
        sampled[i] = parts->pairs[0][(int64_t)i * parts->count / sample.count];
    for (int trial = 0; trial < JUMP_TRIALS; trial++) {
        Fit fit = fit_triple(sampled, sample.count, &state);
        const Pair *fourth = draw_pair(sampled, sample.count, &state);
        fit.offsets[1] = dvec3_sub(fourth->to.position, pair_moved(fourth, &fit, 0));
        double sum = refine_parts(&sample, 2, most, &fit);
        if (sum < least && fit.similarity.scale > 0) {
            least = sum;
            *best = fit;
        }
    }
    return refine_parts(parts, REFINEMENTS, most, best);
}

/* Takes from `v` what it has along `way`, but no more than `share` times that. */
static DVec3 shortened(DVec3 v, DVec3 way, double share)
{
    double along = dvec3_dot(v, dvec3_unit(way));
    return dvec3_add_scaled(v, dvec3_unit(way), -copysign(fmin(fabs(along), share * dvec3_length(way)), along));
}

/* Whether the lesser part lies 5 sigma from the greater. If the greater misses by well over its sigma, the misses may
 * be the bundle's own, which have any shape, so it takes six times the usual miss of either part. Two strips leave the
 * turn about them to their noise, and what that turn could make of the jump does not count. */
static bool is_clear_jump(const Pairs *parts, const Fit *fit, int lesser)
{
    Match means[SURVEY_GROUPS];
    weigh(parts, fit, means);
    Line line = find_line(parts, fit);
    DVec3 apart = dvec3_scale(across(dvec3_sub(means[1].from, means[0].from), line.axis), fit->similarity.scale);
    DVec3 outward = rotate(&fit->similarity.rotation, apart),
          onward = rotate(&fit->similarity.rotation, dvec3_cross(line.axis, apart));
    double turn = fmin(3 * line.turn, M_PI), usual = MEDIAN_SQUARE * fit->factors[1 - lesser];
    for (int i = 0; i < parts->counts[lesser]; i++) {
        const Pair *pair = &parts->pairs[lesser][i];
        DVec3 jump = dvec3_sub(pair->to.position, pair_moved(pair, fit, 1 - lesser));
        jump = shortened(shortened(jump, outward, 1 - cos(turn)), onward, fmin(turn, 1));
        parts->numbers[i] = prior_square(&pair->to, dvec3_add(pair->to.position, jump));
    }
    double least = usual < 2 * MEDIAN_SQUARE ? MOST_SQUARE * fit->factors[1 - lesser]
                                             : 36 * fmax(usual, MEDIAN_SQUARE * fit->factors[lesser]);
    return quantile(parts->numbers, parts->counts[lesser], 0.5) > least;
}

/* Returns the lesser part, or -1 if the fixes are one. Parting n fixes in any way takes up to 2 n ln 2 from their
 * squares by chance, and the jump must gain more. No square counts for over `most`. */
static int part_at_jump(Pairs *parts, const Fit *as_one, double most, Fit *fit)
{
    double sum = part_fixes(parts, as_one, most), by_chance = MOST_SQUARE + 2 * log(2) * parts->count;
    if (!(sum > by_chance))
        return -1;
    *fit = *as_one;
    double gain = sum - fit_parts(parts, most, fit);
    int lesser = parts->counts[1] < parts->counts[0];
    bool is_jump = parts->counts[lesser] >= LEAST_JUMPED && gain > by_chance * fit->factors[1 - lesser];
    return is_jump && is_clear_jump(parts, fit, lesser) ? lesser : -1;
}

/* Fills `matches` as fix_heights.h takes them. */
static void match_heights(const Pairs *pairs, const Fit *fit)
{
    for (int i = 0; i < pairs->counts[PRIORS]; i++) {
        const Pair *pair = &pairs->pairs[PRIORS][i];
        pairs->matches[i] = (Match){pair_moved(pair, fit, PRIORS), pair->to.position, pair->to.weight.z};
    }
}

/* Three or more levels of height, of which none has the majority, cannot be told apart as two parts. With control, the
 * commonest stays. Flights at several heights seem to have levels if the northing comes first: see check_sides. */
static Status check_levels(const Pairs *fixes, const Fit *as_one, bool has_control, json_t *warnings,
                           Georeference *found, bool *has_levels)
{
    double spread = as_one->similarity.scale * fixes->spread;
    match_heights(fixes, as_one);
    HeightLevels levels =
        find_height_levels(fixes->matches, fixes->count, find_up(fixes), ROUGHNESS * spread, fixes->numbers);
    *has_levels = levels.count >= 3 && levels.most_fixes < (1 - MOST_JUMPED) * fixes->count &&
                  (has_control || as_one->score <= 2 * fit_mirror_image(fixes).score + 0.3);
    if (!*has_levels)
        return STATUS_OK;
    if (!has_control)
        return report_height_levels(&levels, fixes->pairs[PRIORS][levels.largest_jump].entry, IN_PLACE * spread,
                                    warnings);
    found->jump = dvec3_scale(find_up(fixes), levels.nearest);
    for (int i = 0; i < fixes->count; i++)
        found->jumped[fixes->pairs[PRIORS][i].entry] = fixes->numbers[i] != levels.commonest;
    return STATUS_OK;
}

/* Flags the fixes that jump, and leaves their list in disorder. It looks first for a majority that fits within its
 * sigma, since then the rest may have jumped in several ways. */
static Status find_jump(const Pairs *pairs, json_t *warnings, Georeference *found)
{
    Pairs parts = fixes_alone(pairs);
    if (parts.count <= 2 * LEAST_JUMPED || !pairs->survey->groups[PRIORS].has_heights)
        return STATUS_OK;
    Fit as_one = fit_robustly(&parts), fit;
    bool has_levels;
    TRY(check_levels(&parts, &as_one, pairs->counts[CONTROL] >= 3, warnings, found, &has_levels));
    if (has_levels)
        return STATUS_OK;
    parts.pairs[0] = parts.pairs[PRIORS];
    int lesser = part_at_jump(&parts, &as_one, CLOSE_SQUARE, &fit);
    if (lesser < 0)
        lesser = part_at_jump(&parts, &as_one, MOST_SQUARE * as_one.factors[PRIORS], &fit);
    if (lesser < 0)
        return STATUS_OK;
    DVec3 jump = dvec3_scale(fit.offsets[1], lesser ? 1 : -1);
    if (parts.counts[lesser] > MOST_JUMPED * parts.count && !pairs->counts[CONTROL])
        return dvec3_length(jump) < IN_PLACE * fit.similarity.scale * pairs->spread
                   ? STATUS_OK
                   : INVALID_FIELD("camera_priors",
                                   "%d of its fixes jump together by %.3g, %.3g, %.3g from the other %d, and nothing "
                                   "tells which are right; correct or remove one part, or add `control`",
                                   parts.counts[lesser], jump.x, jump.y, jump.z, parts.counts[1 - lesser]);
    found->jump = jump;
    for (int i = 0; i < parts.counts[lesser]; i++)
        found->jumped[parts.pairs[lesser][i].entry] = true;
    return STATUS_OK;
}

/* ---- What cannot be right ---- */

/* The median miss of a group beyond 5 sigma, as a share of `size`. */
static double median_miss(const Pairs *pairs, const Fit *fit, int group, double size)
{
    for (int i = 0; i < pairs->counts[group]; i++) {
        const Pair *pair = &pairs->pairs[group][i];
        DVec3 moved = pair_moved(pair, fit, group);
        pairs->numbers[i] = prior_square(&pair->to, moved) <= MOST_SQUARE
                                ? 0
                                : fmin(dvec3_length(dvec3_sub(moved, pair->to.position)) / size, INFINITY);
    }
    return quantile(pairs->numbers, pairs->counts[group], 0.5);
}

/* How far the cameras look up. A mirrored fit takes the bundle with its x reversed. */
static double upwardness(const Pairs *pairs, const Fit *fit, bool is_mirrored)
{
    DVec3 down = dvec3_add(pairs->view, pairs->image_down);
    down.x *= is_mirrored ? -1 : 1;
    return dvec3_dot(pairs->up, rotate(&fit->similarity.rotation, down));
}

static Status check_sides(const Pairs *pairs, const Fit *fit, bool is_in_place)
{
    Fit mirrored = fit_mirror_image(pairs);
    const char *advice = "the easting or longitude must come before the northing or latitude";
    double upward = upwardness(pairs, fit, false);
    /* A flight's fixes fit either way up, so one wrong height among few control points can favour the mirror image. */
    bool is_by_chance = pairs->counts[CONTROL] && pairs->counts[PRIORS] >= 3 && upward < -0.5 &&
                        upwardness(pairs, &mirrored, true) > 0.5 && pairs->survey->looking != LOOKING_UP;
    if (fit->score > 2 * mirrored.score + 0.3 && !is_by_chance)
        return INVALID_FIELD("position", "these fit the bundle only as its mirror image; %s", advice);
    if (pairs->count >= 3 && median_miss(pairs, fit, pairs->counts[PRIORS] >= 3 ? PRIORS : CONTROL,
                                         fit->similarity.scale * pairs->spread) > MISFIT)
        return STATUS_OK; /* it fits in no way, which check_groups reports */
    if (upward > 0.5 && mirrored.score < 1.5 * fit->score + 0.05 && !is_in_place &&
        pairs->survey->looking != LOOKING_UP)
        return INVALID_FIELD("position",
                             "these fit the bundle only upside down, with the ground above the cameras; %s. If the "
                             "cameras do look up, give `looking` as \"up\"",
                             advice);
    return STATUS_OK;
}

/* Two control points always fit each other. If the fixes contradict them, nothing tells which of the two is wrong. */
static Status check_two_points(const Pairs *pairs)
{
    if (pairs->counts[CONTROL] != 2 || pairs->counts[PRIORS] < 3)
        return STATUS_OK;
    Pairs fixes = fixes_alone(pairs);
    Match means[SURVEY_GROUPS];
    Fit fit = fit_robustly(&fixes);
    weigh(&fixes, &fit, means);
    const Pair *two = pairs->pairs[CONTROL];
    DVec3 surveyed = dvec3_sub(two[1].to.position, two[0].to.position);
    Prior both = {surveyed,
                  dvec3_scale(two[0].to.weight.z < two[1].to.weight.z ? two[0].to.weight : two[1].to.weight, 0.5)};
    DVec3 found = dvec3_sub(pair_moved(&two[1], &fit, PRIORS), pair_moved(&two[0], &fit, PRIORS));
    double miss = dvec3_length(dvec3_sub(found, surveyed)), turn = find_line(&fixes, &fit).turn;
    if (miss > dvec3_length(found) * (IN_PLACE + sqrt(MOST_SQUARE) * turn) &&
        prior_square(&both, found) > MOST_SQUARE && both.weight.z > both.weight.x * 1e-6)
        return INVALID_FIELD("control",
                             "its two points contradict the fixes by %.3g, and nothing tells which is wrong; check "
                             "them, or add a third",
                             miss);
    return STATUS_OK;
}

/* A robust fit of three control points may settle on two. None can be spared, so all count in full. */
static Status fit_triangle(const Pairs *pairs, double size, Fit *fit)
{
    *fit = (Fit){0};
    refine(pairs, fit);
    if (median_miss(pairs, fit, CONTROL, fit->similarity.scale * size) > ROUGHNESS)
        return INVALID_FIELD("control", "its three points contradict each other, and nothing tells which is wrong; "
                                        "check them and their `sigma`, or add more");
    return STATUS_OK;
}

/* Positions that fit far better than their sigma are taken at what their misses show, down to a thousandth of it. */
static bool gives_scale(const Pairs *pairs, const Fit *fit, const Line *line)
{
    double squares = 0;
    for (int group = 0; group < SURVEY_GROUPS; group++)
        for (const Pair *pair = pairs->pairs[group]; pair < pairs->pairs[group] + pairs->counts[group]; pair++)
            squares += prior_square(&pair->to, pair_moved(pair, fit, group));
    double variance = fmin(fmax(squares / max_i(3 * pairs->count - 7, 1), 1e-6), 1);
    return line->growth * sqrt(variance) < MOST_SCALE_SIGMA;
}

static Status check_groups(const Pairs *pairs, const Fit *fit)
{
    for (int group = 0; group < SURVEY_GROUPS; group++)
        if (pairs->counts[group] >= 3 && median_miss(pairs, fit, group, fit->similarity.scale * pairs->spread) > MISFIT)
            return INVALID_FIELD(pairs->survey->groups[group].field,
                                 "most of its positions do not fit the bundle; check their images, their `crs`, and "
                                 "that the easting or longitude comes first");
    DVec3 offset = fit->offsets[PRIORS];
    double shift = pairs->survey->groups[PRIORS].has_heights ? dvec3_length(offset) : hypot(offset.x, offset.y);
    if (shift > MOST_SHIFT && shift > 10 * fit->similarity.scale * pairs->spread)
        return INVALID_FIELD("camera_priors",
                             "they lie %.3g away from where the control puts the cameras; give the `crs` of both, with "
                             "the easting or longitude first",
                             shift);
    return STATUS_OK;
}

/* ---- The pairs ---- */

static void measure_cameras(Pairs *pairs)
{
    const Cameras *cameras = pairs->cameras;
    int count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < cameras->count; i++) {
            const Camera *camera = &cameras->given_cameras[i];
            DVec3 arm = dvec3_sub(camera->centre, pairs->middle);
            if (pose_is_unregistered(cameras->poses, i))
                continue;
            if (pass == 0) {
                pairs->middle = dvec3_add_scaled(pairs->middle, arm, 1. / ++count);
                continue;
            }
            pairs->spread += dvec3_dot(arm, arm) / count;
            pairs->view = dvec3_add_scaled(pairs->view, camera->rotation.rows[2], 1. / count);
            pairs->image_down =
                dvec3_add_scaled(pairs->image_down, camera->rotation.rows[1], (cameras->is_bal ? -1. : 1.) / count);
        }
    pairs->spread = sqrt(pairs->spread);
}

/* A control point that its marks do not place is a pair only `with_rays`, to tell whether the bundle is in place. */
static void list_pairs(Pairs *pairs, const bool *const skipped[SURVEY_GROUPS], bool with_rays)
{
    const Survey *survey = pairs->survey;
    const Camera *cameras = pairs->cameras->given_cameras;
    pairs->count = 0;
    for (int group = 0; group < SURVEY_GROUPS; group++) {
        pairs->counts[group] = 0;
        for (int i = 0; i < survey->groups[group].count; i++) {
            const Surveyed *entry = &survey->groups[group].entries[i];
            Pair pair = {.to = surveyed_prior(entry, INFINITY), .entry = i};
            if (skipped[group][i] || (group == PRIORS ? entry->camera < 0 : entry->is_check || entry->mark_count == 0))
                continue;
            if (group == PRIORS) {
                pair.from = cameras[entry->camera].centre;
                pair.arm = rotate_back(&cameras[entry->camera].rotation, survey->lever_arm);
            } else {
                Marked marked = survey_place(survey, cameras, entry);
                if (!marked.is_placed && !with_rays)
                    continue;
                pair.from = marked.at;
            }
            pairs->pairs[group][pairs->counts[group]++] = pair;
            pairs->count++;
        }
    }
}

static bool checks_are_in_place(const Pairs *pairs)
{
    const SurveyGroup *control = &pairs->survey->groups[CONTROL];
    for (const Surveyed *point = control->entries; point < control->entries + control->count; point++) {
        Marked marked = survey_place(pairs->survey, pairs->cameras->given_cameras, point);
        if (dvec3_length(dvec3_sub(marked.at, point->position)) < pairs->spread)
            return true;
    }
    return false;
}

static Status fit_pairs(Pairs *pairs, const Object *bundle, bool is_in_place, json_t *warnings, Fit *fit,
                        DVec3 *held_turn)
{
    Match means[SURVEY_GROUPS];
    pairs->up = find_up(pairs);
    *fit = fit_robustly(pairs);
    weigh(pairs, fit, means);
    Line line = find_line(pairs, fit);
    if (!(fit->similarity.scale > 0) || !dvec3_is_finite(fit->similarity.shift))
        return INVALID_FIELD(leading_field(pairs), "no similarity fits these positions to the bundle");
    if (isnan(line.width) && (is_in_place || !pairs->survey->crs)) {
        warn(warnings, "The control points and priors fix only the bundle's position, not its scale or its "
                       "orientation. That takes three that are not on one line.");
        return STATUS_OK;
    }
    if (!gives_scale(pairs, fit, &line))
        return INVALID_FIELD(
            leading_field(pairs),
            "its positions give the bundle no scale: they lie too close together for their `sigma`, or "
            "do not fit their images; placing it takes three that are well apart");
    bool is_line = line.width < LINE_WIDTH && line.turn > FREE_TURN;
    double size = pairs->count == 3 && !pairs->counts[PRIORS] ? triangle_size(pairs->pairs[CONTROL]) : 0;
    if (is_line && size > 0) {
        TRY(fit_triangle(pairs, size, fit));
        weigh(pairs, &(Fit){0}, means);
        line = find_line(pairs, fit);
        is_line = line.width < LINE_WIDTH && line.turn * sqrt(fit->factors[CONTROL]) > FREE_TURN;
    }
    if (!pairs->counts[PRIORS] && line.width < THIN_LINE && upwardness(pairs, fit, false) > 0.5 &&
        pairs->survey->looking != LOOKING_UP) {
        is_line = true;
        line.turn = INFINITY;
    }
    TRY(check_two_points(pairs));
    if (is_line)
        TRY_FIELD(leading_field(pairs), settle_turn(pairs, bundle, &line, means, fit, held_turn));
    if (dvec3_length(*held_turn) > 0 && pairs->survey->looking < 0)
        warn(warnings,
             "The positions lie on one line, so the turn about it was taken from the way that the cameras look.");
    if (dvec3_length(*held_turn) == 0)
        TRY_FIELD(leading_field(pairs), check_sides(pairs, fit, is_in_place));
    match_heights(pairs, fit);
    if (pairs->counts[CONTROL] < 3)
        warn_of_lean(pairs->matches, pairs->counts[PRIORS], pairs->up, rotate(&fit->similarity.rotation, pairs->view),
                     line.turn, warnings);
    return check_groups(pairs, fit);
}

Status georeference(Arena *arena, const Survey *survey, const Cameras *cameras, const Object *bundle,
                    const bool *skipped, bool is_held, json_t *warnings, Georeference *found)
{
    Pairs pairs = {survey, cameras};
    size_t most = (size_t)survey->groups[CONTROL].count + survey->groups[PRIORS].count;
    for (int group = 0; group < SURVEY_GROUPS; group++)
        TRY(ARENA_NEW(arena, survey->groups[group].count, &pairs.pairs[group]));
    TRY(ARENA_NEW(arena, most, &pairs.matches));
    TRY(ARENA_NEW(arena, most, &pairs.numbers));
    *found = (Georeference){0};
    TRY(ARENA_ZEROED(arena, survey->groups[PRIORS].count, &found->jumped));
    const bool *const left_out[] = {[CONTROL] = skipped, [PRIORS] = found->jumped};
    measure_cameras(&pairs);

    Fit fit = {{rotation_from_angle_axis(dvec3(0, 0, 0)), 1}};
    list_pairs(&pairs, left_out, true);
    int leading = pairs.counts[CONTROL] ? CONTROL : PRIORS, with_rays = pairs.count;
    double miss = median_miss(&pairs, &fit, leading, pairs.spread);
    if (is_held && miss > MISFIT)
        return INVALID_FIELD(survey->groups[leading].field,
                             "its positions are far from the bundle, which cannot move onto them while some poses or "
                             "points are held; hold none, or `transform` the bundle first");
    if (is_held && leading == CONTROL)
        center_group(&pairs, PRIORS, 1, &fit);
    else if (!is_held)
        TRY(find_jump(&pairs, warnings, found));
    list_pairs(&pairs, left_out, false);
    found->count = with_rays;
    bool is_short = pairs.count < 3 && with_rays > pairs.count;
    if (!is_held && is_short && miss > IN_PLACE)
        return INVALID_FIELD("control",
                             "only %d of its points have marks in two images, whose rays cross, and placing the bundle "
                             "takes three; add marks, or `camera_priors`",
                             pairs.counts[CONTROL]);
    if (with_rays == 0 && survey->crs && !checks_are_in_place(&pairs))
        return INVALID_FIELD(survey->groups[survey->groups[CONTROL].count ? CONTROL : PRIORS].field,
                             "none of its positions can place the bundle, which does not lie in their system yet; that "
                             "takes three that are no check points, and whose images the bundle has");
    found->moves = !is_held && !is_short && pairs.count > 0;
    if (found->moves)
        TRY(fit_pairs(&pairs, bundle, miss <= IN_PLACE, warnings, &fit, &found->held_turn));
    else
        score(&pairs, false, &fit);
    found->similarity = fit.similarity;
    found->shift = fit.offsets[PRIORS];
    memcpy(found->factors, fit.factors, sizeof found->factors);
    return STATUS_OK;
}
