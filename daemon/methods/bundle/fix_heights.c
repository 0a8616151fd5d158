/* Under a tilted fit, the misses of three flights look like the teeth of a saw:
 *
 *     miss   ╲  │╲  │╲
 *             ╲ │ ╲ │ ╲      in the order of the list
 *
 * The slope is first taken from the changes between neighbours in the list, of which only a few are jumps. What is left
 * is a staircase, which sorts the fixes into levels. Those stand if one slope with a height for each level fits far
 * better than a slope alone. */
#include "daemon/methods/bundle/fix_heights.h"

enum { SLOPE_ROUNDS = 30, MOST_LEVELS = 32, WINDOW = 3, LEAST_FIXES_A_LEVEL = 5, BLUNDER = -1 };

/* A jump is over this many times the heights' sigma, and their scatter. */
#define JUMP_SIGMAS 3
#define JUMP_SCATTERS 4

/* Cameras that lean by less may look straight down, and those that lean by more at a wall. */
#define LEAST_LEAN (2 * RADIANS_PER_DEGREE)
#define MOST_LEAN (60 * RADIANS_PER_DEGREE)

/* Cameras look one way if the mean of their directions is this long. */
#define ONE_WAY 0.97

/* The median size of the difference of two normal errors, in their standard deviations. */
#define MEDIAN_CHANGE 0.954

typedef struct {
    const Match *matches;
    int count;
    DVec3 east, north, up;
    DVec3 slope; /* in x and y */
} Heights;

/* A fix's place on the map in x and y, and in z the miss of its height beyond the slope. */
static DVec3 miss_at(const Heights *heights, int i)
{
    const Match *match = &heights->matches[i];
    DVec3 arm = dvec3_sub(match->from, heights->matches->from);
    DVec3 miss = dvec3(dvec3_dot(arm, heights->east), dvec3_dot(arm, heights->north), 0);
    miss.z = dvec3_dot(dvec3_sub(match->to, match->from), heights->up) - dvec3_dot(miss, heights->slope);
    return miss;
}

static DVec3 change_at(const Heights *heights, int i)
{
    return dvec3_sub(miss_at(heights, i), miss_at(heights, i - 1));
}

/* The sums of a least-squares fit of z to x and y. */
typedef struct {
    DVec3 by_x, by_y;
} SlopeSums;

static void add_to_slope(SlopeSums *sums, DVec3 change, double weight)
{
    sums->by_x = dvec3_add_scaled(sums->by_x, change, weight * change.x);
    sums->by_y = dvec3_add_scaled(sums->by_y, change, weight * change.y);
}

static void correct_slope(Heights *heights, SlopeSums sums)
{
    double damping = 1e-4 * (sums.by_x.x + sums.by_y.y); /* for a flight along one line */
    sums.by_x.x += damping;
    sums.by_y.y += damping;
    DVec3 normal = dvec3_cross(sums.by_x, sums.by_y);
    if (normal.z > 0)
        heights->slope = dvec3_sub(heights->slope, dvec3(normal.x / normal.z, normal.y / normal.z, 0));
}

/* By reweighting, it makes the sum of the changes' sizes least. Each is divided by its way, since a long way, as
 * between flights, is the likeliest to have a jump. */
static void fit_slope_to_changes(Heights *heights, double sigma)
{
    for (int round = 0; round < SLOPE_ROUNDS; round++) {
        SlopeSums sums = {0};
        for (int i = 1; i < heights->count; i++) {
            DVec3 change = change_at(heights, i);
            add_to_slope(&sums, change, 1 / (fmax(fabs(change.z), sigma / 4) * fmax(hypot(change.x, change.y), sigma)));
        }
        correct_slope(heights, sums);
    }
}

static double median_from(const Heights *heights, int first)
{
    double misses[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        misses[i] = miss_at(heights, first + i).z;
    return quantile(misses, WINDOW, 0.5);
}

/* The jump just before fix `i`, or 0. Medians overlook a lone blunder, but see a jump from one place off as well. */
static double jump_at(const Heights *heights, int i, double least)
{
    if (i < WINDOW || i + WINDOW > heights->count)
        return 0;
    double jump = median_from(heights, i) - median_from(heights, i - WINDOW), sign = copysign(1, jump);
    double beside = fmax(sign * change_at(heights, i - 1).z, sign * change_at(heights, i + 1).z);
    return fabs(jump) > least && sign * change_at(heights, i).z > beside ? jump : 0;
}

/* Gives each fix the number of its level, or BLUNDER. A level with few fixes is a run of blunders. */
static void sort_into_levels(const Heights *heights, double least, double *level_of, HeightLevels *found)
{
    double levels[MOST_LEVELS] = {0}, largest = 0;
    int fixes[MOST_LEVELS] = {0}, numbers[MOST_LEVELS], count = 1, now = 0;
    for (int i = 0; i < heights->count; i++) {
        double jump = jump_at(heights, i, least), height = levels[now] + jump;
        if (jump != 0) {
            for (now = 0; now < min_i(count, MOST_LEVELS - 1) && fabs(levels[now] - height) > least;)
                now++;
            if (now == count)
                levels[count++] = height;
            found->largest_jump = fabs(jump) > largest ? i : found->largest_jump;
            largest = fmax(largest, fabs(jump));
        }
        fixes[now]++;
        double usual = median_from(heights, min_i(max_i(i - WINDOW / 2, 0), heights->count - WINDOW));
        level_of[i] = fabs(miss_at(heights, i).z - usual) > least ? BLUNDER : now;
    }
    for (int level = 0; level < count; level++) {
        numbers[level] = fixes[level] < LEAST_FIXES_A_LEVEL ? BLUNDER : found->count++;
        found->commonest = fixes[level] > found->most_fixes ? numbers[level] : found->commonest;
        found->most_fixes = max_i(found->most_fixes, fixes[level]);
    }
    for (int i = 0; i < heights->count; i++)
        level_of[i] = level_of[i] == BLUNDER ? BLUNDER : numbers[(int)level_of[i]];
}

/* Fits the slope, with a height for each level, or with one for all if `count` is 1. Returns the misses' squares,
 * in which none counts for over `most_miss`, so that a few blunders make no level. */
static double fit_levels(Heights *heights, const double *level_of, int count, double most_miss, double *levels)
{
    double squares = 0;
    for (int round = 0; round < 2; round++) {
        DVec3 means[MOST_LEVELS] = {0};
        int fixes[MOST_LEVELS] = {0};
        SlopeSums sums = {0};
        for (int i = 0; i < heights->count; i++)
            if (level_of[i] != BLUNDER) {
                int level = (int)level_of[i] % count;
                fixes[level]++;
                means[level] =
                    dvec3_add_scaled(means[level], dvec3_sub(miss_at(heights, i), means[level]), 1. / fixes[level]);
                levels[level] = means[level].z;
            }
        squares = 0;
        for (int i = 0; i < heights->count; i++)
            if (level_of[i] != BLUNDER) {
                DVec3 off = dvec3_sub(miss_at(heights, i), means[(int)level_of[i] % count]);
                add_to_slope(&sums, off, 1);
                squares += pow(fmin(fabs(off.z), most_miss), 2);
            }
        correct_slope(heights, sums);
    }
    return squares;
}

HeightLevels find_height_levels(const Match *matches, int count, DVec3 up, double least, double *level_of)
{
    double *scratch = level_of;
    HeightLevels one = {.count = 1, .most_fixes = count}, found = {0};
    if (count < 2 * LEAST_FIXES_A_LEVEL)
        return one;
    DVec3 east = dvec3_unit(dvec3_cross(fabs(up.y) < 0.5 ? dvec3(0, 1, 0) : dvec3(1, 0, 0), up));
    Heights heights = {matches, count, east, dvec3_cross(up, east), up};
    for (int i = 0; i < count; i++)
        scratch[i] = 1 / sqrt(matches[i].weight);
    found.sigma = quantile(scratch, count, 0.5);
    fit_slope_to_changes(&heights, found.sigma);
    for (int i = 1; i < count; i++)
        scratch[i - 1] = fabs(change_at(&heights, i).z);
    double scatter = quantile(scratch, count - 1, 0.5) / MEDIAN_CHANGE;
    least = fmax(least, fmax(JUMP_SIGMAS * found.sigma, JUMP_SCATTERS * scatter));
    sort_into_levels(&heights, least, level_of, &found);
    if (found.count <= 1)
        return one;

    double levels[MOST_LEVELS] = {0}, as_one = fit_levels(&heights, level_of, 1, least, levels);
    double squares = fit_levels(&heights, level_of, found.count, least, levels);
    double variance = fmax(found.sigma * found.sigma, squares / (count - found.count - 2));
    found.nearest = INFINITY;
    for (int level = 0; level < found.count; level++)
        if (level != found.commonest && fabs(levels[level] - levels[found.commonest]) < fabs(found.nearest))
            found.nearest = levels[level] - levels[found.commonest];
    quantile(levels, found.count, 0);
    found.range = levels[found.count - 1] - levels[0];
    return as_one - squares > fmax(MOST_SQUARE * (found.count - 1) * variance, squares) ? found : one;
}

Status report_height_levels(const HeightLevels *levels, int fix, double most_range, json_t *warnings)
{
    if (levels->range > fmax(most_range, sqrt(MOST_SQUARE) * levels->sigma))
        return INVALID_FIELD(
            "camera_priors",
            "its heights jump between %d levels that span %.3g, most at fix %d, as between flights, "
            "and nothing tells which is right; correct them, keep one flight's, or add three points as `control`",
            levels->count, levels->range, fix);
    warn(warnings,
         "The fixes' heights jump between %d levels that span %.3g, most at fix %d, as between flights. That may tilt "
         "the bundle; correct them, or add three points as `control`.",
         levels->count, levels->range, fix);
    return STATUS_OK;
}

void warn_of_lean(const Match *matches, int count, DVec3 up, DVec3 view, double turn_sigma, json_t *warnings)
{
    if (count <= 2 * WINDOW || dvec3_length(view) < ONE_WAY)
        return;
    DVec3 ahead = dvec3_unit(view), mean = dvec3(0, 0, 0);
    DVec3 uphill = dvec3_unit(dvec3_add_scaled(up, ahead, -dvec3_dot(up, ahead)));
    double lean = acos(fmin(-dvec3_dot(ahead, up), 1)), squares = 0, products = 0;
    for (int i = 0; i < count; i++)
        mean = dvec3_add_scaled(mean, dvec3_sub(matches[i].from, mean), 1. / (i + 1));
    for (int i = 0; i < count; i++) {
        DVec3 arm = dvec3_sub(matches[i].from, mean);
        squares += pow(dvec3_dot(arm, uphill), 2);
        products += dvec3_dot(arm, uphill) * dvec3_dot(arm, ahead);
    }
    if (lean > fmax(LEAST_LEAN, 3 * turn_sigma) && lean < MOST_LEAN && fabs(atan2(products, squares)) < lean / 3)
        warn(warnings,
             "The fixes slope by %.0f°, and the cameras lean with them. If those looked straight down, the bundle is "
             "tilted by heights that drift or jump between flights; correct them, or add three points as `control`.",
             lean / RADIANS_PER_DEGREE);
}
