#include "daemon/methods/bundle/ground.h"

#include "daemon/engine/placement.h"
#include "daemon/engine/poses.h"
#include "daemon/methods/bundle/labels.h"
#include "kernels/bundle/gauge.h"
#include "kernels/bundle/triangulate.h"
#include "protocol/message.h"

#include <inttypes.h>

/* The host triangulates every surveyed point before the job can be canceled. */
enum { MOST_ENTRIES = 1 << 22 };

static Status require_length(const Array *array, int64_t length, const char *things)
{
    if (list_length(array) == length)
        return STATUS_OK;
    return INVALID("has %" PRId64 " entries for %" PRId64 " %s", list_length(array), length, things);
}

static Status require_few(const Array *array)
{
    return list_length(array) <= MOST_ENTRIES
               ? STATUS_OK
               : FAIL(STATUS_RESOURCE_EXHAUSTED, "has more than %d entries", MOST_ENTRIES);
}

static Status check_priors(const Array *position, const Array *sigma)
{
    TRY_FIELD("position", require_few(position));
    if (sigma->rank == 2)
        TRY_FIELD("sigma", require_length(sigma, list_length(position), "positions"));
    return STATUS_OK;
}

static Prior prior_at(const Array *position, const Array *sigma, int index)
{
    double weights[3];
    for (int axis = 0; axis < 3; axis++)
        weights[axis] = pow(array_get(sigma, sigma->rank == 2 ? 3 * index + axis : sigma->rank * axis), -2);
    return (Prior){((const DVec3 *)array_data(position))[index], dvec3(weights[0], weights[1], weights[2]), -1};
}

static Status read_priors(Arena *arena, const Object *bundle, const CameraPriors *priors, Problem *problem)
{
    Array images;
    TRY(check_priors(&priors->position, &priors->sigma));
    TRY_FIELD("image", resolve_images(arena, bundle, problem->camera_count, &priors->image, &images));
    TRY_FIELD("position", require_length(&priors->position, list_length(&images), "images"));
    problem->prior_count = (int)list_length(&images);
    TRY(ARENA_NEW(arena, problem->prior_count, &problem->priors));
    TRY(ARENA_NEW(arena, problem->camera_count, &problem->first_priors));
    memset(problem->first_priors, -1, problem->camera_count * sizeof(int32_t));
    for (int i = 0; i < problem->prior_count; i++) {
        problem->priors[i] = prior_at(&priors->position, &priors->sigma, i);
        problem->priors[i].next = problem->first_priors[list_entry(&images, i)];
        problem->first_priors[list_entry(&images, i)] = i;
    }
    return STATUS_OK;
}

static int surveyed_count(const Ground *ground)
{
    return (int)list_length(&ground->control->position);
}

static Status read_marks(Arena *arena, const Object *bundle, int camera_count, Ground *ground)
{
    const ControlMarks *marks = &ground->control->marks;
    int64_t count = list_length(&marks->control);
    Array images;
    TRY_FIELD("control", require_few(&marks->control));
    TRY_FIELD("control", require_indices_below(&marks->control, surveyed_count(ground), "positions"));
    TRY_FIELD("image", resolve_images(arena, bundle, camera_count, &marks->image, &images));
    TRY_FIELD("image", require_length(&images, count, "marks"));
    TRY_FIELD("pixel", require_length(&marks->pixel, count, "marks"));
    TRY(ARENA_NEW(arena, count, &ground->marks));
    TRY(ARENA_ZEROED(arena, surveyed_count(ground) + 1, &ground->mark_starts));
    for (int64_t i = 0; i < count; i++)
        ground->mark_starts[list_entry(&marks->control, i)]++;
    for (int point = 0; point < surveyed_count(ground); point++)
        ground->mark_starts[point + 1] += ground->mark_starts[point];
    for (int64_t i = count - 1; i >= 0; i--) {
        int32_t point = (int32_t)list_entry(&marks->control, i);
        ground->marks[--ground->mark_starts[point]] =
            (Observation){(int32_t)list_entry(&images, i), point, ((const Pixel *)array_data(&marks->pixel))[i]};
    }
    return STATUS_OK;
}

static bool place_by_marks(const Ground *ground, const Camera *cameras, int point, DVec3 *position)
{
    const int32_t *starts = ground->mark_starts + point;
    return triangulate(cameras, ground->marks + starts[0], starts[1] - starts[0], position);
}

/* The marks of the control points, without those of the check points. */
static Status list_marks(Arena *arena, const Ground *ground, Problem *problem)
{
    int given = ground->mark_starts[surveyed_count(ground)], count = 0;
    Pixel *pixels;
    int32_t *cameras, *points;
    TRY(ARENA_NEW(arena, given, &pixels));
    TRY(ARENA_NEW(arena, given, &cameras));
    TRY(ARENA_NEW(arena, given, &points));
    for (const Observation *mark = ground->marks; mark < ground->marks + given; mark++)
        if (ground->numbers[mark->point] >= 0) {
            pixels[count] = mark->pixel;
            cameras[count] = mark->camera;
            points[count++] = ground->numbers[mark->point];
        }
    problem->marks = (Observations){count, {pixels, true, 2}, cameras, points};
    return STATUS_OK;
}

/* A control point starts where its marks place it. If they do not, it is NaN until ground_read sets it. */
static Status read_control(Arena *arena, const Object *bundle, Ground *ground, Problem *problem)
{
    const Control *control = ground->control;
    int count = surveyed_count(ground);
    TRY(check_priors(&control->position, &control->sigma));
    if (array_given(&control->check))
        TRY_FIELD("check", require_length(&control->check, count, "positions"));
    TRY_FIELD("marks", read_marks(arena, bundle, problem->camera_count, ground));
    TRY(ARENA_NEW(arena, count, &ground->numbers));
    TRY(ARENA_NEW(arena, count, &problem->control));
    TRY(ARENA_NEW(arena, count, &problem->control_points));
    for (int point = 0; point < count; point++) {
        bool is_check = array_given(&control->check) && array_get(&control->check, point) != 0;
        bool is_control = !is_check && ground->mark_starts[point + 1] > ground->mark_starts[point];
        int number = ground->numbers[point] = is_control ? problem->control_count++ : -1;
        if (!is_control)
            continue;
        problem->control[number] = prior_at(&control->position, &control->sigma, point);
        if (!place_by_marks(ground, problem->cameras, point, &problem->control_points[number]))
            problem->control_points[number] = dvec3(NAN, NAN, NAN);
    }
    return list_marks(arena, ground, problem);
}

static Match match_of(const Prior *prior, DVec3 from)
{
    return (Match){from, prior->position, 3 / (1 / prior->weight.x + 1 / prior->weight.y + 1 / prior->weight.z)};
}

static int list_matches(const Problem *problem, Match *matches)
{
    int count = 0;
    for (int i = 0; i < problem->control_count; i++)
        if (dvec3_is_finite(problem->control_points[i]))
            matches[count++] = match_of(&problem->control[i], problem->control_points[i]);
    for (int camera = 0; problem->first_priors && camera < problem->camera_count; camera++)
        for (int i = problem->first_priors[camera]; i >= 0; i = problem->priors[i].next)
            matches[count++] = match_of(&problem->priors[i], problem->cameras[camera].centre);
    return count;
}

static Status georeference(Arena *arena, const Cameras *cameras, json_t *warnings, Ground *ground, Problem *problem)
{
    Match *matches;
    TRY(ARENA_NEW(arena, problem->control_count + problem->prior_count, &matches));
    int count = list_matches(problem, matches);
    Similarity fit = count ? similarity_fit(matches, count) : (Similarity){0};
    if (!fit.determined)
        warn(warnings, "The control points and priors do not fix the bundle's frame. That takes three that are not on "
                       "one line, and a control point counts only if it is marked in two images.");
    if (!(fit.scale > 0))
        return STATUS_OK;
    ground->moved = true;
    ground->move = similarity_affine(&fit);
    TRY(ARENA_NEW(arena, cameras->count, &problem->cameras));
    for (int camera = 0; camera < cameras->count; camera++) {
        problem->cameras[camera] = cameras->given_cameras[camera];
        if (!pose_is_unregistered(cameras->poses, camera))
            similarity_move_camera(&fit, &problem->cameras[camera]);
    }
    for (int i = 0; i < problem->control_count; i++)
        problem->control_points[i] = affine_point(&ground->move, problem->control_points[i]);
    return STATUS_OK;
}

Status ground_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Ground *ground, Problem *problem)
{
    *ground = (Ground){&request->control};
    if (request->control.group.given)
        TRY_FIELD("control", read_control(arena, request->bundle, ground, problem));
    if (request->camera_priors.group.given)
        TRY_FIELD("camera_priors", read_priors(arena, request->bundle, &request->camera_priors, problem));
    for (int camera = 0; problem->first_priors && camera < cameras->count; camera++)
        if (pose_is_unregistered(cameras->poses, camera))
            problem->first_priors[camera] = -1;
    bool is_held = cameras->some_pose_is_fixed || problem->points_fixed || problem->fixed_points;
    ground->gauge_is_free = !is_held && problem->control_count + problem->prior_count == 0;
    if (!is_held && !ground->gauge_is_free)
        TRY(georeference(arena, cameras, warnings, ground, problem));
    for (int i = 0; i < problem->control_count; i++)
        if (!dvec3_is_finite(problem->control_points[i]))
            problem->control_points[i] = problem->control[i].position;
    return STATUS_OK;
}

static json_t *control_residual(const Ground *ground, const Camera *cameras, const DVec3 *control_points, int point,
                                json_t *warnings)
{
    DVec3 position;
    if (ground->numbers[point] >= 0) {
        position = control_points[ground->numbers[point]];
    } else if (!place_by_marks(ground, cameras, point, &position)) {
        warn(warnings, "Surveyed point %d has no residual: it needs marks in two images, whose rays cross.", point);
        return json_pack("[nnn]");
    }
    DVec3 off = dvec3_sub(position, ((const DVec3 *)array_data(&ground->control->position))[point]);
    return json_pack("[ooo]", json_number_or_null(off.x), json_number_or_null(off.y), json_number_or_null(off.z));
}

void ground_summarize(const Ground *ground, const Camera *cameras, const DVec3 *control_points, json_t *summary,
                      json_t *warnings)
{
    if (ground->control->group.given) {
        json_t *residuals = json_array();
        for (int point = 0; point < surveyed_count(ground); point++)
            json_array_append_new(residuals, control_residual(ground, cameras, control_points, point, warnings));
        json_object_set_new(summary, "control", residuals);
    }
    if (ground->moved)
        json_object_set_new(summary, "transform", affine_to_json(&ground->move));
}
