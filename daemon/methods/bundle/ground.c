/* A position is judged by its miss: for a fix, its distance from the antenna; for a control point, its distance from
 * where its marks alone put it. The miss is squared in units of its own uncertainty, and compared with those of its
 * group, so that a sigma which is too small for all of them rejects none. */
#include "daemon/methods/bundle/ground.h"

#include "daemon/engine/placement.h"
#include "daemon/engine/poses.h"
#include "daemon/methods/bundle/labels.h"
#include "protocol/json_tree.h"

#include <stdio.h>

/* The marks of one point contradict each other, even in a rough bundle, if they miss by this many pixels and by ten
 * times what is usual. */
#define CONTRADICTION 20.0

/* A greater variance factor shows that a group's sigma is too small. The second holds for control once there is other
 * cause to doubt its sigma. */
#define MOST_FACTOR 9.0
#define MOST_DOUBTED_FACTOR 2.0

static bool takes_part(const Ground *ground, int group, int index)
{
    const Surveyed *entry = &ground->survey.groups[group].entries[index];
    return !ground->rejected[group][index] &&
           (group == PRIORS ? entry->camera >= 0 : !entry->is_check && entry->mark_count > 0);
}

/* The variance of one coordinate of a point's marks, as their own rays show it. */
static double mark_variance(const Surveyed *point, const Marked *marked)
{
    return marked->fit.squares / (2 * point->mark_count - (marked->is_placed ? 3 : 2));
}

/* Places all control points, and finds the median variance of those with several marks. */
static Status place_all(Arena *arena, const Ground *ground, const Camera *cameras, Marked **marked, double *variance)
{
    const SurveyGroup *control = &ground->survey.groups[CONTROL];
    double *variances;
    int count = 0;
    TRY(ARENA_NEW(arena, control->count, marked));
    TRY(ARENA_NEW(arena, control->count, &variances));
    for (int i = 0; i < control->count; i++) {
        (*marked)[i] = survey_place(&ground->survey, cameras, &control->entries[i]);
        if ((*marked)[i].is_placed && takes_part(ground, CONTROL, i))
            variances[count++] = mark_variance(&control->entries[i], &(*marked)[i]);
    }
    *variance = quantile(variances, count, 0.5);
    return STATUS_OK;
}

static bool marks_contradict(const Surveyed *point, const Marked *marked, double usual_variance)
{
    return isnan(marked->at.x) ||
           (point->mark_count > 1 &&
            mark_variance(point, marked) > fmax(100 * usual_variance, CONTRADICTION * CONTRADICTION));
}

/* Marks that contradict each other would wrench their cameras. Once the bundle `is_in_place`, that includes marks whose
 * rays do not cross. */
static Status reject_contradictions(Arena *arena, const Camera *cameras, bool is_in_place, Ground *ground)
{
    const SurveyGroup *control = &ground->survey.groups[CONTROL];
    Marked *marked;
    double usual;
    TRY(place_all(arena, ground, cameras, &marked, &usual));
    for (int i = 0; i < control->count; i++)
        if (takes_part(ground, CONTROL, i) && (marked[i].is_placed || is_in_place))
            ground->rejected[CONTROL][i] = marks_contradict(&control->entries[i], &marked[i], usual);
    return STATUS_OK;
}

static DVec3 antenna_of(const Problem *problem, const Surveyed *fix)
{
    return antenna_position(&problem->cameras[fix->camera], problem->lever_arm, problem->shift);
}

static void reject_jumped(Ground *ground)
{
    memcpy(ground->rejected[PRIORS], ground->start.jumped, ground->survey.groups[PRIORS].count * sizeof(bool));
}

/* If most of the fixes that jumped now fit, the jump was the bundle's own. */
static bool readmit_jumped(Ground *ground, const Problem *adjusted)
{
    const SurveyGroup *fixes = &ground->survey.groups[PRIORS];
    int balance = 0;
    for (int i = 0; i < fixes->count; i++)
        if (ground->start.jumped[i]) {
            DVec3 off = dvec3_sub(fixes->entries[i].position, antenna_of(adjusted, &fixes->entries[i]));
            balance += dvec3_length(off) < dvec3_length(ground->start.jump) / 2 ? 1 : -1;
        }
    if (balance <= 0)
        return false;
    memset(ground->start.jumped, 0, fixes->count * sizeof(bool));
    ground->start.jump = dvec3(0, 0, 0);
    reject_jumped(ground);
    return true;
}

Status ground_readmit(Arena *arena, Ground *ground, const Problem *adjusted, bool *any)
{
    const SurveyGroup *control = &ground->survey.groups[CONTROL];
    Marked *marked;
    double usual;
    TRY(place_all(arena, ground, adjusted->cameras, &marked, &usual));
    *any = readmit_jumped(ground, adjusted);
    for (int i = 0; i < control->count; i++)
        if (ground->rejected[CONTROL][i] && !marks_contradict(&control->entries[i], &marked[i], usual)) {
            ground->rejected[CONTROL][i] = false;
            *any = true;
        }
    return STATUS_OK;
}

static Status move_cameras(Arena *arena, const Cameras *cameras, const Similarity *similarity, Problem *problem)
{
    TRY(ARENA_NEW(arena, cameras->count, &problem->cameras));
    if (problem->mounts)
        TRY(ARENA_NEW(arena, cameras->count, &problem->mounts));
    for (int camera = 0; camera < cameras->count; camera++) {
        problem->cameras[camera] = cameras->given_cameras[camera];
        if (problem->mounts)
            problem->mounts[camera] = cameras->given_mounts[camera];
        if (!pose_is_unregistered(cameras->poses, camera))
            similarity_move_camera(similarity, &problem->cameras[camera],
                                   problem->mounts ? &problem->mounts[camera] : NULL);
    }
    return STATUS_OK;
}

/* Keeps the solver from turning the bundle about `axis`: the image in the middle of the list of observations may not
 * turn about that of its own axes which is nearest. */
static void hold_turn(const Object *bundle, DVec3 axis, Problem *problem)
{
    int camera = ((const int32_t *)array_data(object_find(bundle, "camera_index")))[problem->observation_count / 2];
    int block = pose_block(problem->mounts, camera), nearest = 0;
    Camera pose = block == camera ? problem->cameras[camera]
                                  : camera_unmounted(&problem->cameras[camera], &problem->mounts[camera]);
    DVec3 local = rotate(&pose.rotation, axis);
    for (int other = 1; other < 3; other++)
        nearest = fabs(dvec3_at(local, other)) > fabs(dvec3_at(local, nearest)) ? other : nearest;
    problem->free_columns[block] &= ~(1u << nearest);
}

/* Three positions fix a similarity, and a held pose is as good as two. */
static bool fixes_gauge(const Ground *ground, const BundleAdjustRequest *request, const Cameras *cameras,
                        const Problem *problem)
{
    bool rig_has_scale = problem->mounts && !(request->refine & REFINE_RIG);
    int64_t positions = list_length(&request->fixed_points) + ground->start.count + 2 * (int64_t)cameras->fixed_count;
    return problem->points_fixed ||
           positions + (cameras->fixed_count && rig_has_scale) + (dvec3_length(ground->start.held_turn) > 0) >= 3;
}

Status ground_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Ground *ground, Problem *problem)
{
    *ground =
        (Ground){.is_given = request->control.group.given || request->camera_priors.group.given, .is_robust = true};
    ground->is_held = cameras->fixed_count || problem->points_fixed || problem->fixed_points;
    if (ground->is_given) {
        TRY(survey_read(arena, request, cameras, warnings, &ground->survey));
        for (int group = 0; group < SURVEY_GROUPS; group++)
            TRY(ARENA_ZEROED(arena, ground->survey.groups[group].count, &ground->rejected[group]));
        TRY(reject_contradictions(arena, problem->cameras, false, ground));
        TRY(georeference(arena, &ground->survey, cameras, request->bundle, ground->rejected[CONTROL], ground->is_held,
                         warnings, &ground->start));
        reject_jumped(ground);
        if (ground->start.moves)
            TRY(move_cameras(arena, cameras, &ground->start.similarity, problem));
        if (dvec3_length(ground->start.held_turn) > 0)
            hold_turn(request->bundle, ground->start.held_turn, problem);
        TRY(reject_contradictions(arena, problem->cameras, true, ground));
        problem->lever_arm = ground->survey.lever_arm;
        TRY(ground_fill(arena, ground, problem));
        if (problem->prior_count && problem->marks.count >= 2) {
            cameras_add_shift(problem);
            problem->shift = ground->start.shift;
        }
    }
    ground->gauge_is_free = !ground->is_held && problem->control_count + problem->prior_count == 0;
    ground->gauge_is_fixed = fixes_gauge(ground, request, cameras, problem);
    return STATUS_OK;
}

/* The knee of the priors allows for how rough the bundle is at the start. That of the control must not: a point
 * that is good draws the bundle to itself even from beyond it. */
static Prior prior_of(const Ground *ground, int group, int index)
{
    double knee = !ground->is_robust ? INFINITY : MOST_SQUARE * (group == PRIORS ? ground->start.factors[PRIORS] : 1);
    Prior prior = surveyed_prior(&ground->survey.groups[group].entries[index], knee);
    prior.weight = dvec3_scale(prior.weight, ground->is_slack ? 1 / ground->start.factors[group] : 1);
    return prior;
}

static Status fill_priors(Arena *arena, const Ground *ground, Problem *problem)
{
    const SurveyGroup *fixes = &ground->survey.groups[PRIORS];
    problem->prior_count = 0;
    if (fixes->count == 0)
        return STATUS_OK;
    TRY(ARENA_NEW(arena, fixes->count, &problem->priors));
    TRY(ARENA_NEW(arena, problem->camera_count, &problem->first_priors));
    memset(problem->first_priors, -1, problem->camera_count * sizeof(int32_t));
    for (int i = 0; i < fixes->count; i++)
        if (takes_part(ground, PRIORS, i)) {
            int32_t *first = &problem->first_priors[fixes->entries[i].camera];
            problem->priors[problem->prior_count] = prior_of(ground, PRIORS, i);
            problem->priors[problem->prior_count].next = *first;
            *first = problem->prior_count++;
        }
    return STATUS_OK;
}

/* The least of (x - at)ᵀ V (x - at) / variance plus the prior's square at x; and that x. */
static double least_miss(const Prior *prior, const Marked *marked, double variance, DVec3 *between)
{
    PointSystem system = marked->fit.system;
    system.gradient = dvec3(0, 0, 0);
    point_system_add_prior(&system, dvec3_scale(prior->weight, variance), dvec3_sub(marked->at, prior->position));
    PointFactor factor = point_system_factor(&system, 0);
    *between = dvec3_sub(marked->at, solve_upper(&factor, factor.gradient));
    return fmax(0, prior_square(prior, marked->at) - dvec3_dot(factor.gradient, factor.gradient) / variance);
}

/* Under the robust loss a control point starts where its marks put it, so that a blunder stays there. */
static Status fill_control(Arena *arena, const Ground *ground, Problem *problem)
{
    const Survey *survey = &ground->survey;
    const SurveyGroup *control = &survey->groups[CONTROL];
    int64_t most = 0, count = 0;
    for (int i = 0; i < control->count; i++)
        most += control->entries[i].mark_count;
    problem->control_count = 0;
    if (most == 0)
        return STATUS_OK;
    Pixel *pixels;
    int32_t *cameras, *points;
    TRY(ARENA_NEW(arena, most, &pixels));
    TRY(ARENA_NEW(arena, most, &cameras));
    TRY(ARENA_NEW(arena, most, &points));
    TRY(ARENA_NEW(arena, control->count, &problem->control));
    TRY(ARENA_NEW(arena, control->count, &problem->control_points));
    for (int i = 0; i < control->count; i++) {
        const Surveyed *point = &control->entries[i];
        if (!takes_part(ground, CONTROL, i))
            continue;
        int number = problem->control_count++;
        Marked marked = survey_place(survey, problem->cameras, point);
        problem->control[number] = prior_of(ground, CONTROL, i);
        if (!ground->is_robust)
            least_miss(&problem->control[number], &marked, 1, &marked.at);
        problem->control_points[number] = dvec3_is_finite(marked.at) ? marked.at : point->position;
        for (int mark = point->first_mark; mark < point->first_mark + point->mark_count; mark++) {
            pixels[count] = survey->mark_pixels[mark].pixel;
            cameras[count] = (int32_t)survey->mark_cameras[mark];
            points[count++] = number;
        }
    }
    problem->marks = (Observations){count, {pixels, true, 2}, cameras, points};
    return STATUS_OK;
}

Status ground_fill(Arena *arena, const Ground *ground, Problem *problem)
{
    TRY(fill_priors(arena, ground, problem));
    return fill_control(arena, ground, problem);
}

/* The marks' own misses count once they are three times what is usual. */
static double control_square(const Surveyed *point, const Marked *marked, double variance)
{
    Prior prior = surveyed_prior(point, INFINITY);
    DVec3 between;
    return isnan(marked->at.x) ? INFINITY
                               : least_miss(&prior, marked, variance, &between) +
                                     fmax(0, marked->fit.squares / variance - 18.0 * point->mark_count);
}

Status ground_measure(Arena *arena, const Ground *ground, const Problem *problem, double noise, Misses *misses)
{
    Marked *marked;
    double variance, *sorted;
    *misses = (Misses){0};
    TRY(place_all(arena, ground, problem->cameras, &marked, &variance));
    variance = fmax(variance, pow(fmax(noise, LEAST_MARK_NOISE), 2));
    for (int group = 0; group < SURVEY_GROUPS; group++) {
        const SurveyGroup *own = &ground->survey.groups[group];
        TRY(ARENA_NEW(arena, own->count, &misses->squares[group]));
        TRY(ARENA_NEW(arena, own->count, &sorted));
        for (int i = 0; i < own->count; i++) {
            double *square = &misses->squares[group][i];
            *square = -1;
            if (!takes_part(ground, group, i))
                continue;
            Prior prior = prior_of(ground, group, i);
            DVec3 at = group == PRIORS ? antenna_of(problem, &own->entries[i]) : marked[i].at;
            *square = prior_square(&prior, at);
            misses->some_pull_weakly |= *square > prior.knee;
            if (group == CONTROL)
                *square = control_square(&own->entries[i], &marked[i], variance);
            sorted[misses->counts[group]++] = *square;
        }
        misses->factors[group] = fmax(1, quantile(sorted, misses->counts[group], 0.5) / MEDIAN_SQUARE);
    }
    const SurveyGroup *control = &ground->survey.groups[CONTROL];
    TRY(ARENA_NEW(arena, control->count, &misses->rejected_squares));
    for (int i = 0; i < control->count; i++)
        misses->rejected_squares[i] =
            ground->rejected[CONTROL][i] ? control_square(&control->entries[i], &marked[i], variance) : -1;
    return STATUS_OK;
}

/* A blunder among the control also bends the bundle away from its neighbours, so only the worst go at once. */
Status ground_reject(Ground *ground, const Misses *misses, bool *any)
{
    int left = 0;
    *any = false;
    for (int group = 0; group < SURVEY_GROUPS; group++) {
        const double *squares = misses->squares[group];
        double limit = MOST_SQUARE * misses->factors[group];
        for (int i = 0; group == CONTROL && i < ground->survey.groups[group].count; i++)
            limit = isfinite(squares[i]) ? fmax(limit, squares[i] / 4) : limit;
        for (int i = 0; i < ground->survey.groups[group].count; i++) {
            *any |= squares[i] > limit;
            ground->rejected[group][i] |= squares[i] > limit;
            left += takes_part(ground, group, i);
        }
    }
    if (*any && left < 3 && !ground->is_held)
        return INVALID_FIELD(ground->survey.groups[misses->counts[CONTROL] ? CONTROL : PRIORS].field,
                             "the positions contradict each other, and too few agree to tell which are wrong; check "
                             "them and their `sigma`, or add more");
    return STATUS_OK;
}

/* The variance factor of the control points, by which to widen their sigma; or 0 if that stands. The median of a few
 * misses understates it, since the bundle has moved and bent to them, and then good points are rejected. So this is the
 * mean over the coordinates that a similarity leaves spare. It includes each rejected point that does not stand out
 * from the rest, and the fewer they are, the farther it must. */
static Status control_factor(Arena *arena, const Ground *ground, const Misses *misses, double *factor)
{
    int count = ground->survey.groups[CONTROL].count, spare = max_i(3 * misses->counts[CONTROL] - 7, 2), rejected = 0;
    double sum = 0, *sorted;
    TRY(ARENA_NEW(arena, count, &sorted));
    for (int i = 0; i < count; i++) {
        sum += fmax(misses->squares[CONTROL][i], 0);
        if (misses->rejected_squares[i] >= 0)
            sorted[rejected++] = misses->rejected_squares[i];
    }
    quantile(sorted, rejected, 0);
    bool was_widened = ground->variance_factors[CONTROL] > 0, is_doubted = sum > MOST_DOUBTED_FACTOR * spare;
    int taken = 0;
    for (; taken < rejected && (was_widened || is_doubted); taken++, spare += 3) {
        if (sorted[taken] > MOST_SQUARE * (1 + MOST_SQUARE / spare) * sum / spare)
            break;
        sum += sorted[taken];
    }
    bool widens = taken > 0 || (was_widened && is_doubted) || misses->factors[CONTROL] > MOST_FACTOR;
    *factor = widens ? fmax(fmax(sum / spare, misses->factors[CONTROL]), MOST_DOUBTED_FACTOR) : 0;
    return STATUS_OK;
}

double ground_most_strain(const Ground *ground)
{
    double sum = 0;
    for (int group = 0; group < SURVEY_GROUPS; group++)
        if (ground->start.factors[group] > MOST_FACTOR)
            sum += 3 * ground->start.factors[group] * ground->survey.groups[group].count;
    return sum;
}

/* One group can bend the bundle away from the other, so only the worse is widened at a time. */
Status ground_widen(Arena *arena, Ground *ground, const Misses *misses, double strain, const Problem *start,
                    bool *widened)
{
    double factors[] = {[PRIORS] = misses->factors[PRIORS] > MOST_FACTOR ? misses->factors[PRIORS] : 0};
    if (misses->counts[CONTROL])
        TRY(control_factor(arena, ground, misses, &factors[CONTROL]));
    const double *at_start = ground->start.factors;
    int straining = at_start[CONTROL] > at_start[PRIORS] ? CONTROL : PRIORS;
    double hidden = fmin(strain / max_i(3 * misses->counts[straining], 1), at_start[straining]);
    factors[straining] = fmax(factors[straining], hidden > MOST_FACTOR ? hidden : 0);
    int which = factors[CONTROL] > factors[PRIORS] ? CONTROL : PRIORS;
    const SurveyGroup *group = &ground->survey.groups[which];
    double factor = factors[which];
    *widened = factor > 0 && isfinite(factor);
    if (!*widened)
        return STATUS_OK;
    for (Surveyed *entry = group->entries; entry < group->entries + group->count; entry++) {
        DVec3 sigma = entry->sigma;
        double least = sqrt(factor) * fmin(sigma.x, fmin(sigma.y, sigma.z));
        entry->sigma = dvec3(fmax(sigma.x, least), fmax(sigma.y, least), fmax(sigma.z, least));
    }
    ground->variance_factors[which] = fmax(ground->variance_factors[which], 1) * factor;
    ground->start.factors[which] = fmax(ground->start.factors[which] / factor, 1);
    memset(ground->rejected[CONTROL], 0, ground->survey.groups[CONTROL].count * sizeof(bool));
    reject_jumped(ground);
    return reject_contradictions(arena, start->cameras, true, ground);
}

int ground_suspect(const Ground *ground, const Misses *misses, double below)
{
    const double *squares = misses->squares[CONTROL];
    int worst = -1, rejected = 0, count = misses->counts[CONTROL];
    double greatest = 0;
    for (int i = 0; i < ground->survey.groups[CONTROL].count; i++) {
        rejected += ground->rejected[CONTROL][i];
        greatest = fmax(greatest, squares[i]);
        if (squares[i] > MEDIAN_SQUARE && squares[i] < below && (worst < 0 || squares[i] > squares[worst]))
            worst = i;
    }
    bool enough_stay = count > (misses->counts[PRIORS] || ground->is_held ? 3 : 4) && count - 1 > rejected + 1;
    return enough_stay && greatest > MOST_SQUARE ? worst : -1;
}

static json_t *vector_to_json(DVec3 v)
{
    return json_pack("[ooo]", json_number_or_null(v.x), json_number_or_null(v.y), json_number_or_null(v.z));
}

static json_t *label_of(const SurveyGroup *group, int index)
{
    json_t *label = json_array_get(group->labels, (size_t)index);
    return json_is_string(label) ? json_incref(label) : json_integer(index);
}

static void warn_of(const SurveyGroup *group, int index, const char *what, const char *why, double miss,
                    json_t *warnings)
{
    const char *name = json_string_value(json_array_get(group->labels, (size_t)index));
    char number[16], by[48] = "";
    snprintf(number, sizeof number, "%d", index);
    if (isfinite(miss))
        snprintf(by, sizeof by, ": it is off by %.3g", miss);
    warn(warnings, "%s %.80s %s%s.", what, name ? name : number, why, by);
}

static void summarize_group(const Ground *ground, const Problem *problem, int which, json_t *summary, json_t *warnings)
{
    enum { MOST_NAMED = 8 };
    const SurveyGroup *group = &ground->survey.groups[which];
    const char *name = which == CONTROL ? "control" : "priors", *what = which == CONTROL ? "Surveyed point" : "The fix";
    json_t *rows = json_array(), *rejected = json_array();
    double squares[3] = {0}, checks[3] = {0};
    for (int i = 0; i < group->count; i++) {
        const Surveyed *entry = &group->entries[i];
        Marked marked = which == CONTROL     ? survey_place(&ground->survey, problem->cameras, entry)
                        : entry->camera >= 0 ? (Marked){true, antenna_of(problem, entry)}
                                             : (Marked){0};
        DVec3 off = marked.is_placed ? dvec3_sub(marked.at, entry->position) : dvec3(NAN, NAN, NAN);
        double miss = dvec3_length(off);
        off.z = entry->lacks_height ? NAN : off.z;
        json_array_append_new(rows, vector_to_json(off));
        for (int axis = 0; axis < 3 && entry->is_check; axis++)
            if (isfinite(dvec3_at(off, axis))) {
                squares[axis] += pow(dvec3_at(off, axis), 2);
                checks[axis]++;
            }
        if (ground->rejected[which][i])
            json_array_append_new(rejected, label_of(group, i));
        if (ground->rejected[which][i] && json_array_size(rejected) <= MOST_NAMED)
            warn_of(group, i, what, "does not fit, and was left out", miss, warnings);
        else if (which == CONTROL && !marked.is_placed)
            warn_of(group, i, what, "has no residual: it needs marks in two images, whose rays cross", NAN, warnings);
    }
    if (group->field)
        json_object_set(summary, name, rows);
    json_decref(rows);
    json_object_set_new(json_object_get(summary, "rejected"), name, rejected);
    if (checks[0] > 0)
        json_object_set_new(summary, "check_rms",
                            vector_to_json(dvec3(sqrt(squares[0] / checks[0]), sqrt(squares[1] / checks[1]),
                                                 sqrt(squares[2] / checks[2]))));
}

void ground_summarize(const Ground *ground, const Problem *problem, const Misses *misses, json_t *summary,
                      json_t *warnings)
{
    const Survey *survey = &ground->survey;
    json_object_set_new(summary, "rejected", json_object());
    DVec3 jump = ground->start.jump;
    if (dvec3_length(jump) > 0)
        warn(warnings, "Some fixes jump together by about %.3g, %.3g, %.3g from the rest, and were left out.", jump.x,
             jump.y, jump.z);
    for (int group = 0; group < SURVEY_GROUPS; group++) {
        summarize_group(ground, problem, group, summary, warnings);
        double widening = ground->variance_factors[group];
        if (widening > 0 || misses->factors[group] > MOST_FACTOR)
            warn(warnings, "The positions of `%s` miss by about %.0f times their sigma%s.", survey->groups[group].field,
                 sqrt(fmax(widening, 1) * misses->factors[group]), widening > 0 ? ", so that was widened" : "");
    }
    if (survey->groups[CONTROL].labels)
        json_object_set_new(summary, "control_names", json_deep_copy(survey->groups[CONTROL].labels));
    DVec3 shift =
        dvec3(problem->shift.x, problem->shift.y, survey->groups[PRIORS].has_heights ? problem->shift.z : NAN);
    if (problem->has_shift)
        json_object_set_new(summary, "prior_shift", vector_to_json(shift));
    if (survey->crs)
        json_object_set_new(summary, "crs", text_to_json(survey->crs, strlen(survey->crs)));
    if (survey->reprojected)
        json_object_set(summary, "reprojected", survey->reprojected);
    if (ground->start.moves) {
        Affine move = similarity_affine(&ground->start.similarity);
        json_object_set_new(summary, "transform", affine_to_json(&move));
    }
}
