#include "daemon/methods/bundle/survey.h"

#include "common/numbers.h"
#include "daemon/engine/frame.h"
#include "daemon/engine/poses.h"
#include "daemon/methods/bundle/labels.h"
#include "protocol/formats/bundle/survey_files.h"
#include "protocol/json_tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The host triangulates every surveyed point before the job can be canceled. */
enum { MOST_ENTRIES = 1 << 20 };

/* OpenDroneMap's defaults, in metres. */
#define CONTROL_SIGMA 0.01
#define CONTROL_HEIGHT_SIGMA 0.1
#define FIX_SIGMA 3.0

/* For a position without a height, which is given the mean height of the others. */
#define UNKNOWN_HEIGHT_SIGMA 1e3

typedef struct {
    Arena *arena;
    const Object *bundle;
    const Cameras *cameras;
    json_t *warnings;
    Survey *survey;
    bool sigma_in_metres[SURVEY_GROUPS];
} Reader;

static Status require_given(bool is_given)
{
    return is_given ? STATUS_OK : INVALID("is required, unless there is a `file`");
}

static Status require_length(const Array *array, int64_t length, const char *things)
{
    if (list_length(array) == length)
        return STATUS_OK;
    return INVALID("has %" PRId64 " entries for %" PRId64 " %s", list_length(array), length, things);
}

static Status require_few(int64_t count)
{
    return count <= MOST_ENTRIES ? STATUS_OK
                                 : FAIL(STATUS_RESOURCE_EXHAUSTED, "has more than %d entries", MOST_ENTRIES);
}

static Status read_positions(const Reader *reader, const Array *position, SurveyGroup *group)
{
    TRY(require_given(array_given(position)));
    TRY(require_few(list_length(position)));
    group->count = (int)list_length(position);
    TRY(ARENA_ZEROED(reader->arena, group->count, &group->entries));
    for (int i = 0; i < group->count; i++)
        group->entries[i].position = ((const DVec3 *)array_data(position))[i];
    return STATUS_OK;
}

static Status read_sigma(const Array *sigma, SurveyGroup *group)
{
    TRY(require_given(array_given(sigma)));
    if (sigma->rank == 2)
        TRY(require_length(sigma, group->count, "positions"));
    for (int64_t i = 0; i < group->count; i++) {
        int64_t first = sigma->rank == 2 ? 3 * i : 0, step = sigma->rank > 0;
        group->entries[i].sigma =
            dvec3(array_get(sigma, first), array_get(sigma, first + step), array_get(sigma, first + 2 * step));
    }
    return STATUS_OK;
}

/* Sorts the marks by their points. One whose camera is -1, or is not placed, is left out. */
static Status list_marks(const Reader *reader, const Observation *marks, int64_t count)
{
    Survey *survey = reader->survey;
    const SurveyGroup *group = &survey->groups[CONTROL];
    TRY(ARENA_NEW(reader->arena, count, &survey->mark_cameras));
    TRY(ARENA_NEW(reader->arena, count, &survey->mark_pixels));
    for (const Observation *mark = marks; mark < marks + count; mark++)
        group->entries[mark->point].first_mark++;
    for (int point = 0, sum = 0; point < group->count; point++) {
        sum += group->entries[point].first_mark;
        group->entries[point].first_mark = sum - group->entries[point].first_mark;
    }
    for (const Observation *mark = marks; mark < marks + count; mark++) {
        Surveyed *point = &group->entries[mark->point];
        if (mark->camera < 0 || pose_is_unregistered(reader->cameras->poses, mark->camera))
            continue;
        survey->mark_cameras[point->first_mark + point->mark_count] = (uint32_t)mark->camera;
        survey->mark_pixels[point->first_mark + point->mark_count++].pixel = mark->pixel;
    }
    return STATUS_OK;
}

static Status read_marks(const Reader *reader, const ControlMarks *given)
{
    int64_t count = list_length(&given->control);
    Array images;
    Observation *marks;
    TRY(require_given(given->group.given));
    TRY_FIELD("control", require_few(count));
    TRY_FIELD("control", require_indices_below(&given->control, reader->survey->groups[CONTROL].count, "positions"));
    TRY_FIELD("image", resolve_images(reader->arena, reader->bundle, reader->cameras->count, &given->image, &images));
    TRY_FIELD("image", require_length(&images, count, "marks"));
    TRY_FIELD("pixel", require_length(&given->pixel, count, "marks"));
    TRY(ARENA_NEW(reader->arena, count, &marks));
    for (int64_t i = 0; i < count; i++)
        marks[i] = (Observation){(int32_t)list_entry(&images, i), (int32_t)list_entry(&given->control, i),
                                 ((const Pixel *)array_data(&given->pixel))[i]};
    return list_marks(reader, marks, count);
}

/* A survey lists all images of a flight, of which the bundle may lack some. */
static Status open_file(const Reader *reader, const File *file, int which, SurveyFile *read, int32_t **cameras,
                        json_t **labels)
{
    SurveyGroup *group = &reader->survey->groups[which];
    json_t *index;
    TRY(survey_file_read(reader->arena, file, which == CONTROL, read));
    TRY(require_few(read->count));
    TRY(index_images(reader->arena, reader->bundle, &index));
    TRY(ARENA_NEW(reader->arena, read->count, cameras));
    TRY(ARENA_ZEROED(reader->arena, read->count, &group->entries));
    TRY(json_defer(reader->arena, *labels = json_array()));
    group->labels = *labels;
    group->crs = group->crs ? group->crs : read->crs;
    int64_t missing = 0;
    const char *example = NULL;
    for (int64_t i = 0; i < read->count; i++) {
        TRY(find_image(index, read->rows[i].image, &(*cameras)[i]));
        if ((*cameras)[i] < 0 && missing++ == 0)
            example = read->rows[i].image;
    }
    if (missing == read->count)
        return INVALID(
            "%s names no image of the bundle: it has \"%.80s\", and the bundle \"%.80s\"", file->name, example,
            json_string_value(json_array_get(json_object_get(reader->bundle->attributes, "image_names"), 0)));
    if (missing)
        warn(reader->warnings, "%" PRId64 " of the rows of %s name an image that the bundle lacks, such as %.80s.",
             missing, file->name, example);
    return STATUS_OK;
}

static Surveyed surveyed_at(const SurveyRow *row, double across, double upward)
{
    return (Surveyed){dvec3(row->position[0], row->position[1], row->position[2]), dvec3(across, across, upward),
                      .lacks_height = isnan(row->position[2])};
}

/* Marks that were set in larger or smaller copies of the images still have rays that cross, but in the wrong place. */
static Status check_image_size(const Reader *reader, const File *file, const Observation *marks, int64_t count)
{
    enum { TELLING_MARKS = 16 };
    const Array *sizes = object_find(reader->bundle, "lens_sizes"), *lenses = object_find(reader->bundle, "lens_index");
    int64_t known = 0, outside = 0, in_corner = 0;
    double width = 0, height = 0;
    for (const Observation *mark = marks; sizes && lenses && mark < marks + count; mark++) {
        int64_t row = mark->camera < 0 ? -1 : 2 * (int64_t)array_get(lenses, mark->camera);
        if (row < 0 || array_get(sizes, row) <= 0)
            continue;
        width = array_get(sizes, row);
        height = array_get(sizes, row + 1);
        double reach = fmax(mark->pixel.xy[0] / width, mark->pixel.xy[1] / height);
        known++;
        outside += reach > 1.01;
        in_corner += reach < 0.5;
    }
    bool too_large = outside > 1 && outside > known / 10;
    if (!too_large && (known < TELLING_MARKS || in_corner < known))
        return STATUS_OK;
    return INVALID("%" PRId64 " of the marks in %s lie %s the bundle's images, of %.0f × %.0f pixels; if they were set "
                   "in images of another size, scale them to this one",
                   too_large ? outside : in_corner, file->name, too_large ? "outside" : "in the top left quarter of",
                   width, height);
}

/* The rows that have the same position are the marks of one point. */
static Status read_control_file(const Reader *reader, const File *file)
{
    SurveyGroup *group = &reader->survey->groups[CONTROL];
    SurveyFile read;
    int32_t *cameras;
    json_t *labels, *points = json_object();
    Observation *marks;
    TRY(json_defer(reader->arena, points));
    TRY(open_file(reader, file, CONTROL, &read, &cameras, &labels));
    TRY(ARENA_NEW(reader->arena, read.count, &marks));
    for (int64_t i = 0; i < read.count; i++) {
        const SurveyRow *row = &read.rows[i];
        const Lens *lens = &reader->cameras->given_cameras[max_i(cameras[i], 0)].lens;
        if (lens->terms[TERM_CX] == 0 && lens->terms[TERM_CY] == 0)
            return INVALID("%s measures pixels from the corner of the image, and this bundle from its middle, with no "
                           "image size; give `marks` as arrays",
                           file->name);
        const char *key = (const char *)row->position;
        if (!json_object_getn(points, key, sizeof row->position)) {
            json_object_setn_new_nocheck(points, key, sizeof row->position, json_integer(group->count));
            json_array_append_new(labels,
                                  row->name ? text_to_json(row->name, strlen(row->name)) : json_integer(group->count));
            group->entries[group->count] = surveyed_at(row, CONTROL_SIGMA, CONTROL_HEIGHT_SIGMA);
            group->entries[group->count++].is_check = row->name && strncmp(row->name, "CHK-", 4) == 0;
        }
        marks[i] = (Observation){cameras[i],
                                 (int32_t)json_integer_value(json_object_getn(points, key, sizeof row->position)),
                                 {{row->pixel[0], row->pixel[1]}}};
    }
    TRY(json_check_memory());
    TRY(check_image_size(reader, file, marks, read.count));
    return list_marks(reader, marks, read.count);
}

static Status check_by_name(const Labels *check, int64_t entry, SurveyGroup *group)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, list_entry(&check->indices, entry));
    const char *name = json_string_value(json_array_get(check->names, (size_t)entry));
    Suggestion suggestion = {.typed = name ? name : number};
    bool is_found = false;
    for (int point = 0; point < group->count; point++) {
        const char *own = json_string_value(json_array_get(group->labels, (size_t)point));
        bool is_named = own ? strcmp(own, suggestion.typed) == 0 : !name && list_entry(&check->indices, entry) == point;
        group->entries[point].is_check |= is_named;
        is_found |= is_named;
    }
    for (size_t point = 0; !is_found && point < json_array_size(group->labels); point++)
        if (json_is_string(json_array_get(group->labels, point)))
            suggestion_offer(&suggestion, json_string_value(json_array_get(group->labels, point)));
    if (is_found)
        return STATUS_OK;
    return suggestion.nearest
               ? INVALID("no point is called \"%s\"; the nearest name is \"%s\"", suggestion.typed, suggestion.nearest)
               : INVALID("no point is called \"%s\"; the file gives no names", suggestion.typed);
}

static Status read_checks(const Labels *check, SurveyGroup *group)
{
    int64_t count = list_length(&check->indices);
    bool are_flags = !check->names;
    for (int64_t i = 0; i < count; i++)
        are_flags &= list_entry(&check->indices, i) <= 1;
    if (group->labels && !(are_flags && count == group->count)) {
        for (int64_t i = 0; i < count; i++)
            TRY(check_by_name(check, i, group));
        return STATUS_OK;
    }
    if (!are_flags)
        return INVALID("must be true or false for each position; only a file's points have names");
    TRY(require_length(&check->indices, group->count, "positions"));
    for (int i = 0; i < group->count; i++)
        group->entries[i].is_check |= list_entry(&check->indices, i) != 0;
    return STATUS_OK;
}

static Status refuse_beside_file(bool has_arrays)
{
    return has_arrays
               ? INVALID_FIELD("file", "already has the positions and their images; give either it or the arrays")
               : STATUS_OK;
}

static Status read_control(Reader *reader, const Control *control)
{
    SurveyGroup *group = &reader->survey->groups[CONTROL];
    *group = (SurveyGroup){"control", .crs = control->crs};
    if (control->file) {
        TRY(refuse_beside_file(array_given(&control->position) || control->marks.group.given));
        TRY(read_control_file(reader, control->file));
    } else {
        TRY_FIELD("position", read_positions(reader, &control->position, group));
        TRY_FIELD("marks", read_marks(reader, &control->marks));
    }
    reader->sigma_in_metres[CONTROL] = control->file && !array_given(&control->sigma);
    if (!reader->sigma_in_metres[CONTROL])
        TRY_FIELD("sigma", read_sigma(&control->sigma, group));
    if (array_given(&control->check.indices))
        TRY_FIELD("check", read_checks(&control->check, group));
    return STATUS_OK;
}

static Status read_fix_file(const Reader *reader, const File *file)
{
    SurveyGroup *group = &reader->survey->groups[PRIORS];
    SurveyFile read;
    int32_t *cameras;
    json_t *labels;
    TRY(open_file(reader, file, PRIORS, &read, &cameras, &labels));
    for (const SurveyRow *row = read.rows; row < read.rows + read.count; row++, group->count++) {
        group->entries[group->count] = surveyed_at(row, row->accuracy[0] > 0 ? row->accuracy[0] : FIX_SIGMA,
                                                   row->accuracy[1] > 0 ? row->accuracy[1] : FIX_SIGMA);
        group->entries[group->count].camera = cameras[group->count];
        json_array_append_new(labels, text_to_json(row->image, strlen(row->image)));
    }
    return json_check_memory();
}

static Status read_priors(Reader *reader, const CameraPriors *priors)
{
    SurveyGroup *group = &reader->survey->groups[PRIORS];
    *group = (SurveyGroup){"camera_priors", .labels = priors->image.names, .crs = priors->crs};
    if (priors->file) {
        TRY(refuse_beside_file(array_given(&priors->position) || array_given(&priors->image.indices)));
        TRY(read_fix_file(reader, priors->file));
    } else {
        Array images;
        TRY_FIELD("image", require_given(array_given(&priors->image.indices)));
        TRY_FIELD("position", read_positions(reader, &priors->position, group));
        TRY_FIELD("image",
                  resolve_images(reader->arena, reader->bundle, reader->cameras->count, &priors->image, &images));
        TRY_FIELD("position", require_length(&priors->position, list_length(&images), "images"));
        for (int i = 0; i < group->count; i++)
            group->entries[i].camera = (int32_t)list_entry(&images, i);
    }
    reader->sigma_in_metres[PRIORS] = priors->file && !array_given(&priors->sigma);
    if (!reader->sigma_in_metres[PRIORS])
        TRY_FIELD("sigma", read_sigma(&priors->sigma, group));
    for (Surveyed *fix = group->entries; fix < group->entries + group->count; fix++)
        if (fix->camera >= 0 && pose_is_unregistered(reader->cameras->poses, fix->camera))
            fix->camera = -1;
    if (array_given(&priors->lever_arm)) {
        reader->survey->lever_arm = *(const DVec3 *)array_data(&priors->lever_arm);
        reader->survey->lever_arm.z *= reader->cameras->is_bal ? -1 : 1;
    }
    return STATUS_OK;
}

/* ---- One coordinate system ---- */

/* The median position, and how far three quarters of them reach from it along each axis. A stray fix at 0, 0 sways
 * neither. */
static Status find_middle(Arena *arena, const SurveyGroup *group, DVec3 *middle, DVec3 *spread)
{
    double *values, medians[2][3];
    TRY(ARENA_NEW(arena, group->count, &values));
    for (int pass = 0; pass < 6; pass++) {
        for (int i = 0; i < group->count; i++) {
            double value = dvec3_at(group->entries[i].position, pass % 3);
            values[i] = pass < 3 ? value : fabs(value - medians[0][pass % 3]);
        }
        medians[pass / 3][pass % 3] = quantile(values, group->count, pass < 3 ? 0.5 : 0.75);
    }
    *middle = dvec3(medians[0][0], medians[0][1], medians[0][2]);
    *spread = dvec3(medians[1][0], medians[1][1], medians[1][2]);
    return STATUS_OK;
}

/* As lengths, such positions would lie in a speck far from their origin, which their sigma or their heights dwarf. */
static bool can_only_be_degrees(const SurveyGroup *group, DVec3 middle, DVec3 spread)
{
    double across = fmax(spread.x, spread.y);
    return fabs(middle.x) <= 180 && fabs(middle.y) <= 90 && across > 0 && across < 0.25 &&
           hypot(middle.x, middle.y) > 20 * across && (across < 2 * group->entries->sigma.x || spread.z > 10 * across);
}

/* Returns how many entries have a height, check points apart, and their mean. */
static int mean_height(const SurveyGroup *group, double *mean)
{
    int known = 0;
    *mean = 0;
    for (const Surveyed *entry = group->entries; entry < group->entries + group->count; entry++)
        if (!entry->lacks_height && !entry->is_check)
            *mean += (entry->position.z - *mean) / ++known;
    return known;
}

/* Neither the ground nor a flight can be taken for level, so fixes without any heights need control to tilt the bundle.
 */
static Status fill_heights(Survey *survey, int which)
{
    SurveyGroup *group = &survey->groups[which];
    double mean, of_control;
    bool some_lack = false;
    group->has_heights = mean_height(group, &mean) > 0;
    for (const Surveyed *entry = group->entries; entry < group->entries + group->count; entry++)
        some_lack |= entry->lacks_height && !entry->is_check;
    if (!group->has_heights && some_lack && which == CONTROL)
        return INVALID_FIELD("control", "none of its points has a height; give that of one at least, and of three if "
                                        "there are no `camera_priors`");
    if (!group->has_heights && which == PRIORS && mean_height(&survey->groups[CONTROL], &of_control) < 3)
        return INVALID_FIELD("camera_priors", "its fixes have no heights, so nothing gives the bundle's height or its "
                                              "tilt; add them as a fourth column (for a level flight, its one "
                                              "altitude), or give three `control` points");
    for (Surveyed *entry = group->entries; entry < group->entries + group->count; entry++)
        if (entry->lacks_height) {
            entry->position.z = mean;
            entry->sigma.z = UNKNOWN_HEIGHT_SIGMA;
        }
    return STATUS_OK;
}

/* A similarity can fit a bundle only to a map whose lengths are true, and the same as its heights'. It must keep
 * shapes more exactly than sizes: an equal-area map stretches one way, and no similarity takes that up. */
static Status is_true_map(const char *crs, DVec3 middle, bool *is_true)
{
    CrsUnits units;
    CrsPlace place = {.ground = {{1, 0}, {0, 1}}};
    TRY(crs_units(crs, &units));
    if (units.on_earth && !units.geographic)
        TRY(crs_place(crs, middle.x, middle.y, &place));
    double unit = units.on_earth ? units.metres_per_unit : 1;
    double stretch = hypot(place.ground[0][0] - place.ground[1][1], place.ground[1][0]) / unit;
    *is_true =
        !units.geographic && stretch < 1e-4 &&
        fabs(place.ground[0][0] / unit - 1) + fabs(place.ground[1][1] / unit - 1) < 0.005 &&
        (units.metres_per_height_unit == 0 || fabs(units.metres_per_height_unit / units.metres_per_unit - 1) < 1e-5);
    return STATUS_OK;
}

static Status name_utm_zone(Arena *arena, const char *crs, DVec3 middle, const char **zone)
{
    CrsPlace place;
    char *code;
    TRY(crs_place(crs, middle.x, middle.y, &place));
    TRY(ARENA_NEW(arena, sizeof "EPSG:32600", &code));
    snprintf(code, sizeof "EPSG:32600", "EPSG:%d", (uint16_t)crs_utm_zone(place.longitude, place.latitude));
    *zone = code;
    return STATUS_OK;
}

static Status reproject_group(const Reader *reader, SurveyGroup *group, DVec3 middle)
{
    Survey *survey = reader->survey;
    Reprojection *operation;
    TRY(reprojection_open(reader->arena, group->crs, survey->crs, middle.x, middle.y, &operation));
    TRY(reproject(
        operation, false, &(DVec3[]) { middle } -> x, 1, 3));
    for (Surveyed *entry = group->entries; entry < group->entries + group->count; entry++)
        if (reproject(operation, false, &entry->position.x, 1, 3) != STATUS_OK)
            entry->position.x = entry->position.y = 1e9; /* off the map, so it will be rejected */
    if (survey->reprojected)
        return STATUS_OK;
    survey->reprojected = json_pack("{ss ss so}", "input", group->field, "operation", operation->name, "accuracy",
                                    json_number_or_null(operation->accuracy));
    return json_defer(reader->arena, survey->reprojected);
}

static Status convert_group(const Reader *reader, int which, DVec3 middle)
{
    Survey *survey = reader->survey;
    SurveyGroup *group = &survey->groups[which];
    CrsUnits from, to;
    bool is_same;
    TRY(crs_units(group->crs, &from));
    TRY(crs_units(survey->crs, &to));
    TRY(crs_same_map(group->crs, survey->crs, &is_same));
    if (which == CONTROL || !survey->groups[CONTROL].count) /* otherwise the priors' shift takes up the difference */
        TRY(crs_require_same_vertical_datum(group->crs, survey->crs));
    if (!is_same && strcmp(group->crs, survey->crs) != 0) /* a system about the Earth's centre has no map */
        TRY(reproject_group(reader, group, middle));
    double own = from.geographic ? 1 : from.metres_per_unit,
           sigma = (reader->sigma_in_metres[which] ? 1 : own) / to.metres_per_unit;
    double height = (from.metres_per_height_unit > 0 ? from.metres_per_height_unit : own) / to.metres_per_unit;
    for (Surveyed *entry = group->entries; entry < group->entries + group->count; entry++) {
        entry->position.z *= height;
        entry->sigma = dvec3_scale(entry->sigma, sigma);
    }
    if (which == PRIORS)
        survey->lever_arm = dvec3_scale(survey->lever_arm, sigma);
    return STATUS_OK;
}

/* The result's system is the bundle's, else the control's, else the priors', if that is a true map; else a UTM zone. */
static Status settle_crs(const Reader *reader)
{
    Survey *survey = reader->survey;
    DVec3 middles[SURVEY_GROUPS], spread;
    Frame frame;
    TRY_FIELD("bundle", frame_of(reader->bundle, false, &frame));
    survey->crs = frame.in_degrees ? NULL : frame.crs;
    int first = -1;
    for (int which = 0; which < SURVEY_GROUPS; which++) {
        SurveyGroup *group = &survey->groups[which];
        bool is_true = false;
        if (!group->count)
            continue;
        TRY(fill_heights(survey, which));
        TRY(find_middle(reader->arena, group, &middles[which], &spread));
        if (!group->crs && can_only_be_degrees(group, middles[which], spread))
            group->crs = "EPSG:4326";
        if (group->crs)
            TRY_FIELD(group->field, is_true_map(group->crs, middles[which], &is_true));
        survey->crs = !survey->crs && is_true ? group->crs : survey->crs;
        first = first < 0 && group->crs ? which : first;
    }
    if (!survey->crs && first >= 0)
        TRY_FIELD(survey->groups[first].field,
                  name_utm_zone(reader->arena, survey->groups[first].crs, middles[first], &survey->crs));
    for (int which = 0; which < SURVEY_GROUPS; which++)
        if (survey->groups[which].count && survey->groups[which].crs)
            TRY_FIELD(survey->groups[which].field, convert_group(reader, which, middles[which]));
    return STATUS_OK;
}

Status survey_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Survey *survey)
{
    Reader reader = {arena, request->bundle, cameras, warnings, survey};
    *survey = (Survey){.looking = -1};
    if (request->control.group.given) {
        TRY_FIELD("control", read_control(&reader, &request->control));
        survey->looking = request->control.looking;
    }
    if (request->camera_priors.group.given) {
        TRY_FIELD("camera_priors", read_priors(&reader, &request->camera_priors));
        survey->looking = request->camera_priors.looking >= 0 ? request->camera_priors.looking : survey->looking;
    }
    return survey->groups[CONTROL].count + survey->groups[PRIORS].count ? settle_crs(&reader) : STATUS_OK;
}

double quantile(double *values, int count, double share)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return count ? values[max_i((int)ceil(share * count) - 1, 0)] : 0;
}

/* Rays that are nearer to parallel than this, in radians, do not cross. */
#define LEAST_PARALLAX 1e-5

Marked survey_place(const Survey *survey, const Camera *cameras, const Surveyed *point)
{
    Track track = {cameras, survey->mark_cameras + point->first_mark, survey->mark_pixels + point->first_mark, NULL,
                   point->mark_count};
    PointRules rules = {{LOSS_NONE, 1}, INFINITY, true};
    Marked marked = {.at = dvec3(NAN, NAN, NAN)};
    if (track.count == 0)
        return marked;
    const Camera *first = &cameras[track.seen_by[0]];
    if (isfinite(triangulate(&track, &rules, &marked.at)) && !track_score(&track, &rules, marked.at).behind)
        for (int i = 1; i < track.count; i++) {
            DVec3 one = dvec3_unit(dvec3_sub(marked.at, first->centre)),
                  other = dvec3_unit(dvec3_sub(marked.at, cameras[track.seen_by[i]].centre));
            marked.is_placed |= dvec3_length(dvec3_cross(one, other)) > LEAST_PARALLAX;
        }
    if (!marked.is_placed) {
        DVec3 ray = camera_ray(first, track.pixels[0].pixel);
        marked.at = dvec3_add_scaled(first->centre, ray, dvec3_dot(ray, dvec3_sub(point->position, first->centre)));
    }
    marked.fit = track_score(&track, &rules, marked.at);
    if (marked.fit.behind || !isfinite(marked.fit.cost))
        marked = (Marked){.at = dvec3(NAN, NAN, NAN)};
    return marked;
}
