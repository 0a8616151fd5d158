#include "daemon/engine/frames.h"

#include "daemon/engine/conversion.h"
#include "daemon/engine/placement.h"
#include "protocol/formats/attributes.h"
#include "protocol/json_tree.h"

/* Two inputs are far apart when the gap is more than both of these. */
#define FAR_METRES 1000.0
#define FAR_DIAGONALS 10.0 /* of the larger one */

#define SAME_PLACE_METRES 1e-3
#define LOCAL_METRES 500e3    /* within which one local map serves every call on a target */
#define MOST_LOCAL_METRES 2e6 /* from its origin, where a local map's scale is 2.5% off */

enum { MOST_INPUTS = 9 };

typedef struct {
    const char *name;
    const Object **slot; /* in the request */
    const Object *given; /* what was there */
    Role role;
    Frame frame;
    bool borrows_crs;
    bool changes_map; /* its own is not the shared one */
    DBox box;
    Conversion conversion;
} Input;

struct Frames {
    Request *request;
    Measurement measure;
    Input inputs[MOST_INPUTS];
    int count;
    Input *anchor;  /* whose frame is shared */
    Input *subject; /* in whose frame the result is: the sites, else the first input */
    bool lays_grid, has_matrix;
    bool ups_differ; /* one input says that y is up, and another z */
    double z_scale;  /* NaN unless the request replaces the unit of heights */
    Frame shared;
    const char *local_map; /* on which degrees are measured; NULL if they are only scaled */
    Affine to_lengths;
};

static void add_input(Frames *frames, const char *name, Role role, const Object **slot)
{
    if (*slot && KIND_BIT((*slot)->kind) & KINDS_WITH_SITES && frames->count < MOST_INPUTS)
        frames->inputs[frames->count++] = (Input){name, slot, *slot, role};
}

static void list_inputs(Request *request, Frames *frames)
{
    *frames = (Frames){request, request->method->measure, .z_scale = NAN, .to_lengths = affine_identity()};
    frames->subject = frames->inputs;
    for (const Field *field = request->method->fields; field->name; field++) {
        void *member = (char *)request->fields + field->offset;
        int before = frames->count;
        if (field->type == FIELD_OBJECT)
            add_input(frames, field->name, field->role, member);
        if (field->type == FIELD_SITES) {
            add_input(frames, field->name, field->role, &((At *)member)->object);
            frames->lays_grid = ((At *)member)->spacing_count > 0;
        }
        if (frames->count > before && (field->type == FIELD_SITES || field->role == ROLE_LOOSE_SITES))
            frames->subject = &frames->inputs[before];
        if (field->role == ROLE_MOVES_SITES || field->role == ROLE_MOVES_TARGET)
            frames->has_matrix |= array_given(member);
        if (field->role == ROLE_Z_SCALE)
            frames->z_scale = *(double *)member;
    }
    if (request->mask_grid && grid_is_placed(request->mask_grid))
        add_input(frames, "mask", ROLE_MASK, &request->mask_grid);
}

static bool is_grid(const Input *input)
{
    return input->given->kind == KIND_GRID;
}

/* Whether it has a z that counts. A mask's values and a picture's are no heights. */
static bool has_heights(const Input *input)
{
    if (!is_grid(input))
        return object_positions(input->given)->shape[1] == 3;
    return input->role != ROLE_MASK && (input->given->grid.rank == 3 || input->given->member_count > 0);
}

/* ---- The shared frame ---- */

/* A crs that PROJ does not know is only a label, which will do where nothing depends on it. */
static bool label_will_do(const Frames *frames, const char *crs)
{
    bool agree = frames->measure != MEASURE_GROUND;
    for (const Input *input = frames->inputs; input < frames->inputs + frames->count; input++)
        agree &= !object_text(input->given, "crs") || strcmp(object_text(input->given, "crs"), crs) == 0;
    return agree;
}

static Status read_frames(Frames *frames, bool meets_earth)
{
    for (Input *input = frames->inputs; input < frames->inputs + frames->count; input++) {
        Status status = frame_of(input->given, meets_earth, &input->frame);
        if (status != STATUS_INVALID_ARGUMENT || !label_will_do(frames, object_text(input->given, "crs")))
            TRY_FIELD(input->name, status);
    }
    return STATUS_OK;
}

static bool same_unit(const Frame *one, const Frame *other)
{
    return fabs(one->unit - other->unit) <= 1e-5 * one->unit;
}

/* Heights with no unit of their own take another input's only if the two agree in the unit of x and y. */
static void borrow(Input *input, const Frame *shared)
{
    Frame *frame = &input->frame;
    input->borrows_crs = shared->crs && !frame->crs;
    if (!frame->up && !frame->crs)
        frame->up = shared->up;
    if (!frame->unit)
        *frame =
            (Frame){shared->crs,        frame->space, frame->up,
                    shared->in_degrees, shared->unit, frame->height_unit ? frame->height_unit : shared->height_unit};
    else if (frame->crs && !frame->height_unit && same_unit(frame, shared))
        frame->height_unit = shared->height_unit;
}

static bool any_says_up(const Frames *frames, const char *axis)
{
    bool any = false;
    for (int i = 0; i < frames->count; i++)
        any |= says_up(frames->inputs[i].given, axis);
    return any;
}

static Status refuse_geocentric(const Frames *frames, bool meets_earth)
{
    for (const Input *input = frames->inputs; input < frames->inputs + frames->count; input++)
        if (meets_earth || frames->measure == MEASURE_GROUND || input->role == ROLE_SEEN_FROM_ABOVE)
            TRY_FIELD(input->name, frame_require_heights(&input->frame));
    return STATUS_OK;
}

static Status choose_shared(Frames *frames)
{
    Input *anchor = frames->inputs, *end = frames->inputs + frames->count;
    bool meets_earth = false;
    TRY(read_frames(frames, false));
    for (const Input *input = frames->inputs; input < end; input++)
        meets_earth |= input->frame.crs != NULL;
    if (meets_earth)
        TRY(read_frames(frames, true));
    TRY(refuse_geocentric(frames, meets_earth));
    frames->ups_differ = !frames->has_matrix && any_says_up(frames, "y") && any_says_up(frames, "z");
    for (Input *input = frames->inputs; input < end; input++)
        if (input->frame.crs && (!anchor->frame.crs || (is_grid(input) && !is_grid(anchor))))
            anchor = input;
    frames->anchor = anchor;

    Frame *shared = &frames->shared;
    *shared = anchor->frame;
    for (const Input *input = frames->inputs; input < end; input++) {
        const Frame *frame = &input->frame;
        shared->space = shared->space ? shared->space : frame->space;
        shared->unit = shared->unit ? shared->unit : frame->unit;
        if (!shared->height_unit && has_heights(input) && same_unit(shared, frame))
            shared->height_unit = frame->height_unit;
    }
    /* Points that say nothing go with the first input, such as a city, rather than with a raster around it. */
    const Input *first = frames->inputs;
    bool first_lends = first != anchor && first->frame.crs;
    for (Input *input = frames->inputs; input < end; input++)
        borrow(input, first_lends && !is_grid(input) && !input->frame.crs ? &first->frame : shared);
    return STATUS_OK;
}

/* ---- Each input's way into it ---- */

/* (x, y, z) with y up and −z north becomes (x, −z, y). */
static Affine y_up_to_z_up(void)
{
    return affine_from_columns(dvec3(1, 0, 0), dvec3(0, 0, 1), dvec3(0, -1, 0), dvec3(0, 0, 0));
}

static Affine upright(const Frames *frames, const Input *input)
{
    bool is_flat = is_grid(input) ? input->given->grid.rank == 2 : !has_heights(input);
    bool matters = frames->measure >= MEASURE_UPRIGHT || frames->ups_differ;
    return matters && !is_flat && input->frame.up && strcmp(input->frame.up, "y") == 0 ? y_up_to_z_up()
                                                                                       : affine_identity();
}

static DBox upright_box(const Input *input)
{
    return affine_box(&input->conversion.before, input->box);
}

static double ratio_of_units(double from, double to)
{
    return from && to && fabs(from / to - 1) > 1e-12 ? from / to : 1;
}

static double height_metres(const Frame *frame)
{
    return frame->height_unit ? frame->height_unit : frame->unit;
}

/* Units and handedness. An input that has a crs gets its x and y from that. */
static Affine rescaling(const Frame *from, const Frame *to)
{
    Affine scaling = affine_identity();
    double flip = from->space && to->space && strcmp(from->space, to->space) != 0 ? -1 : 1;
    scaling.m[0][0] = scaling.m[1][1] = flip * (from->crs ? 1 : ratio_of_units(from->unit, to->unit));
    scaling.m[2][2] = ratio_of_units(height_metres(from), height_metres(to));
    return scaling;
}

static Status open_reprojection(Frames *frames, Input *input, const char *to)
{
    Conversion *conversion = &input->conversion;
    if (dbox_is_empty(input->box))
        return STATUS_OK;
    DVec3 centre = dbox_centre(upright_box(input));
    conversion->from = input->frame.crs;
    conversion->to = to;
    return reprojection_open(&frames->request->arena, conversion->from, to, centre.x, centre.y,
                             &conversion->reprojection);
}

/* Two texts for one system need not be equivalent to PROJ, as ESRI's and EPSG's often are not. They move nothing. */
static Status require_unmoved(const Frames *frames, Input *input)
{
    Conversion *conversion = &input->conversion;
    Affine ground;
    TRY(frame_ground(&input->frame, dbox_centre(input->box), &ground));
    for (int i = 0; conversion->reprojection && i < 4; i++) {
        DVec3 corner = dbox_corner(input->box, i), moved = corner;
        TRY(reproject(conversion->reprojection, false, &moved.x, 1, 3));
        if (dvec3_length(affine_vector(&ground, dvec3_sub(moved, corner))) * input->frame.unit > SAME_PLACE_METRES)
            return INVALID("its crs is \"%.60s\", but that of `%s` is \"%.60s\", and a raster is not reprojected; warp "
                           "one to the other's crs first",
                           input->frame.crs, frames->anchor->name, frames->shared.crs);
    }
    conversion->reprojection = NULL;
    conversion->from = conversion->to = NULL;
    input->changes_map = false;
    return STATUS_OK;
}

static Status compare_crs(Frames *frames, Input *input)
{
    const char *own = input->frame.crs, *shared = frames->shared.crs;
    if (!own || !shared || strcmp(own, shared) == 0)
        return STATUS_OK;
    /* Sites at which a raster is only read bring no heights to it. */
    const Input *anchor = frames->anchor;
    bool only_read = frames->measure == MEASURE_AS_STORED && input->role != ROLE_PATCH && anchor->given->grid.rank == 2;
    if (has_heights(input) && has_heights(anchor) && !only_read)
        TRY(crs_require_same_vertical_datum(own, shared));
    bool same;
    TRY(crs_same_map(own, shared, &same));
    input->changes_map = !same;
    return STATUS_OK;
}

/* Longitudes run from −180 or from 0. This is the whole turn, if any, that brings an input to the anchor's. */
static double longitude_shift(const Frames *frames, const Input *input)
{
    DBox own = input->box, shared = frames->anchor->box;
    if (!frames->shared.in_degrees || !input->frame.in_degrees || frames->local_map || input->borrows_crs ||
        dbox_is_empty(own) || dbox_is_empty(shared))
        return 0;
    return 360 * nearbyint((dbox_centre(shared).x - dbox_centre(own).x) / 360) *
           (own.high.x < shared.low.x || own.low.x > shared.high.x);
}

static Status plan_conversion(Frames *frames, Input *input)
{
    Conversion *conversion = &input->conversion;
    TRY_FIELD("crs", compare_crs(frames, input));
    if (frames->local_map || input->changes_map)
        TRY_FIELD("crs", open_reprojection(frames, input, frames->local_map ? frames->local_map : frames->shared.crs));
    if (input->changes_map && is_grid(input))
        TRY_FIELD("crs", require_unmoved(frames, input));
    Affine to_shared = rescaling(&input->frame, &frames->shared);
    to_shared.m[0][3] = longitude_shift(frames, input);
    conversion->after = affine_compose(&frames->to_lengths, &to_shared);
    return conversion_finish(conversion, input->box);
}

/* ---- True lengths ---- */

/* How far the corners of an input are from its centre on the ground, in metres, and where that is. */
static Status locate(const Input *input, CrsPlace *place, double *radius)
{
    DBox box = upright_box(input);
    TRY_FIELD("crs", crs_place(input->frame.crs, dbox_centre(box).x, dbox_centre(box).y, place));
    *radius = hypot(dbox_size(box).x * place->ground[0][0], dbox_size(box).y * place->ground[1][1]) / 2;
    return STATUS_OK;
}

/* Around the target, so that its converted copy serves every call; around the sites, if the target is too wide. */
static Status choose_local_map(Frames *frames)
{
    CrsPlace place;
    double radius;
    TRY_FIELD(frames->anchor->name, locate(frames->anchor, &place, &radius));
    if (radius > LOCAL_METRES && !dbox_is_empty(frames->subject->box))
        TRY_FIELD(frames->subject->name, locate(frames->subject, &place, &radius));
    if (radius > MOST_LOCAL_METRES)
        return INVALID_FIELD(frames->subject->name,
                             "is in degrees and %.0f km across, too wide to measure on one flat "
                             "map; ask for one region at a time",
                             2e-3 * radius);
    return crs_local_map(&frames->request->arena, frames->shared.crs, place.longitude, place.latitude,
                         &frames->local_map);
}

/* A grid and a matrix can follow an affine map, but no projection. */
static bool can_project(const Frames *frames)
{
    bool can = frames->count > 1 && !frames->has_matrix;
    for (const Input *input = frames->inputs; input < frames->inputs + frames->count; input++)
        can &= !is_grid(input) && input->frame.crs;
    return can;
}

static Status scale_to_ground(Frames *frames, Affine *to_ground)
{
    const Input *anchor = frames->anchor;
    DVec3 centre = frames->shared.centre;
    TRY(frame_ground(&frames->shared, centre, to_ground));
    bool is_picture = frames->measure == MEASURE_UPRIGHT;
    for (int i = 0; i < 4 && !is_picture; i++) {
        Affine there;
        TRY(frame_ground(&frames->shared, dbox_corner(upright_box(anchor), i), &there));
        TRY(ground_require_even(to_ground, &there, kind_name(anchor->given->kind)));
    }
    /* The centre stays near the origin, where a move by the request's matrix is a move on the ground. */
    if (frames->shared.in_degrees)
        for (int row = 0; row < 2; row++)
            to_ground->m[row][3] = -to_ground->m[row][0] * centre.x - to_ground->m[row][1] * centre.y;
    return STATUS_OK;
}

/* In metres: the unit of the first input's x and y, even where a raster has brought it to a map with another. */
static double length_unit(const Frames *frames)
{
    bool has_lengths = frames->measure == MEASURE_LENGTHS || frames->measure == MEASURE_GROUND;
    const Input *first = frames->inputs;
    return has_lengths && first->frame.crs && !is_grid(first) && !dbox_is_empty(frames->anchor->box)
               ? first->frame.unit
               : frames->shared.unit;
}

static Status choose_lengths(Frames *frames)
{
    const Frame *shared = &frames->shared;
    if (frames->measure == MEASURE_AS_STORED || is_grid(frames->inputs) || dbox_is_empty(frames->anchor->box))
        return STATUS_OK;
    if (shared->in_degrees && can_project(frames))
        TRY(choose_local_map(frames));
    else if (shared->in_degrees || frames->measure == MEASURE_GROUND)
        TRY_FIELD(frames->anchor->name, scale_to_ground(frames, &frames->to_lengths));
    frames->to_lengths.m[2][2] = isnan(frames->z_scale) ? frame_height_scale(shared) : 1;
    Affine to_unit = affine_scale_shift(ratio_of_units(shared->unit, length_unit(frames)), dvec3(0, 0, 0));
    frames->to_lengths = affine_compose(&to_unit, &frames->to_lengths);
    return STATUS_OK;
}

/* ---- Inputs that were only taken to be in the others' crs ---- */

static DBox shared_box(const Input *input)
{
    return affine_box(&input->conversion.linear, input->box);
}

static Status require_near(const Frames *frames, const Input *input, const Input *other)
{
    if (dbox_is_empty(input->box) || dbox_is_empty(other->box))
        return STATUS_OK;
    /* Degrees that were not scaled to metres are about this long. */
    bool still_degrees = frames->shared.in_degrees && !frames->local_map && frames->to_lengths.m[1][1] == 1;
    double metres = still_degrees ? frame_earth_radius(&frames->shared) * RADIANS_PER_DEGREE : frames->shared.unit;
    DBox one = shared_box(input), another = shared_box(other);
    DVec3 gap =
        dvec3_max(dvec3_max(dvec3_sub(one.low, another.high), dvec3_sub(another.low, one.high)), dvec3(0, 0, 0));
    double size = fmax(hypot(dbox_size(one).x, dbox_size(one).y), hypot(dbox_size(another).x, dbox_size(another).y));
    double apart = hypot(gap.x, gap.y);
    if (apart * metres <= FAR_METRES || apart <= FAR_DIAGONALS * size)
        return STATUS_OK;
    return INVALID_FIELD("crs", "is not given, and in that of `%s`, \"%.60s\", the two lie %.4g km apart; give its own",
                         other->name, other->frame.crs, 1e-3 * apart * metres);
}

static bool may_lie_anywhere(const Frames *frames, const Input *input)
{
    return frames->has_matrix || input->role == ROLE_PATCH || frames->subject->role == ROLE_LOOSE_SITES;
}

static Status check_borrowed_crs(const Frames *frames, const Input *input)
{
    if (!input->borrows_crs || may_lie_anywhere(frames, input))
        return STATUS_OK;
    return require_near(frames, input, input->changes_map ? frames->inputs : frames->anchor);
}

/* ---- The request ---- */

static Affine moved_between(const Affine *move, const Affine *to_frame)
{
    Affine back = affine_inverse(to_frame), inner = affine_compose(move, &back);
    return affine_compose(to_frame, &inner);
}

/* Gives a field's array new numbers, which `*numbers` points at. */
static Status renew_array(Arena *arena, Array *array, double **numbers)
{
    Buffer *copy;
    TRY(buffer_copy(array_data(array), array_bytes(array), &copy));
    TRY(buffer_defer(arena, copy));
    array->buffer = copy;
    *numbers = array_data(array);
    return STATUS_OK;
}

static Status convert_field(Frames *frames, const Field *field, Array *array)
{
    const Conversion *conversion = &(field->role == ROLE_MOVES_SITES ? frames->subject : frames->inputs)->conversion;
    if (!array_given(array) || !conversion_changes(conversion))
        return STATUS_OK;
    double *numbers;
    TRY(renew_array(&frames->request->arena, array, &numbers));
    if (field->role == ROLE_MOVES_SITES || field->role == ROLE_MOVES_TARGET) {
        Affine move;
        TRY(affine_from_field(array, field->name, &move));
        move = moved_between(&move, &conversion->linear);
        memcpy(numbers, move.m, sizeof move.m);
        return STATUS_OK;
    }
    int columns = (int)array->shape[0];
    DVec3 given = positions_get((Positions){numbers, true, columns}, 0);
    positions_set(numbers, true, columns, 0,
                  (field->role == ROLE_POSITION ? affine_point : affine_vector)(&conversion->linear, given));
    return STATUS_OK;
}

/* Directions are along the axes of the sites that they start from. */
static Status turn_directions(Frames *frames, Array *array)
{
    const Conversion *conversion = &frames->subject->conversion;
    if (!array_given(array) || !conversion_changes(conversion))
        return STATUS_OK;
    Array turned = *array;
    turned.dtype = DTYPE_F64;
    TRY(array_allocate(&turned));
    TRY(buffer_defer(&frames->request->arena, turned.buffer));
    for (int64_t i = 0; i < array_count(array) / 3; i++) {
        DVec3 given = dvec3(array_get(array, 3 * i), array_get(array, 3 * i + 1), array_get(array, 3 * i + 2));
        positions_set(array_data(&turned), true, 3, i, affine_vector(&conversion->turn, given));
    }
    *array = turned;
    return STATUS_OK;
}

/* The camera keeps its place in the scene and its bearing, and measures true lengths. */
static Status convert_pose(Frames *frames, const Field *field, Array *array)
{
    const Conversion *conversion = &frames->inputs->conversion;
    if (!array_given(array) || !conversion_changes(conversion))
        return STATUS_OK;
    Affine pose;
    TRY(affine_from_field(array, field->name, &pose));
    Affine given = affine_inverse(&pose), to_world = affine_compose(&conversion->turn, &given);
    DVec3 centre = affine_point(&conversion->linear, affine_column(&given, 3));
    for (int row = 0; row < 3; row++)
        to_world.m[row][3] = dvec3_at(centre, row);
    pose = affine_inverse(&to_world);
    double *numbers;
    TRY(renew_array(&frames->request->arena, array, &numbers));
    memcpy(numbers, pose.m, sizeof pose.m);
    return STATUS_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): groups nest only as deep as the table of methods has them. */
static Status convert_fields(Frames *frames, const Field *fields, char *values)
{
    for (const Field *field = fields; field->name; field++) {
        Array *array = (Array *)(values + field->offset);
        if (field->type == FIELD_GROUP)
            TRY_FIELD(field->name, convert_fields(frames, field->members, values + field->offset));
        else if (field->role == ROLE_POSE)
            TRY(convert_pose(frames, field, array));
        else if (field->role == ROLE_DIRECTION)
            TRY(turn_directions(frames, array));
        else if (field->role >= ROLE_POSITION && field->role <= ROLE_MOVES_TARGET)
            TRY(convert_field(frames, field, array));
    }
    return STATUS_OK;
}

static Status convert_request(Frames *frames)
{
    Request *request = frames->request;
    for (Input *input = frames->inputs; input < frames->inputs + frames->count; input++)
        if (conversion_changes(&input->conversion))
            TRY_FIELD(input->name, object_converted(&request->arena, input->given, &input->conversion, input->slot));
    request_list_objects(request);
    return convert_fields(frames, request->method->fields, request->fields);
}

/* A raster of heights has z up, so this is for good: the result does not go back. */
static Status stand_upright(Request *request)
{
    const Object **slot = NULL;
    bool has_view = false;
    for (const Field *field = request->method->fields; field->name; field++) {
        void *member = (char *)request->fields + field->offset;
        if (field->role == ROLE_SEEN_FROM_ABOVE)
            slot = member;
        if (field->role == ROLE_DIRECTION || field->role == ROLE_POSITION)
            has_view |= array_given(member);
        if (field->type == FIELD_GROUP && strcmp(field->name, "camera") == 0)
            has_view |= ((const Group *)member)->given;
    }
    if (!slot || has_view || !says_up(*slot, "y") || object_positions(*slot)->shape[1] != 3)
        return STATUS_OK;
    Conversion conversion = {y_up_to_z_up(), affine_identity()};
    const Object *turned;
    Object *standing;
    TRY(conversion_finish(&conversion, dbox_empty()));
    TRY(object_converted(&request->arena, *slot, &conversion, &turned));
    TRY(object_new_in(&request->arena, turned->kind, &standing));
    TRY(object_copy(standing, turned));
    standing->has_handle = turned->has_handle;
    *slot = standing;
    request_list_objects(request);
    return object_set_attribute(standing, "up", json_string("z"));
}

static bool says_anything(const Object *object)
{
    for (const char *const *name = NAMES("crs", "units", "up", "space"); *name; name++)
        if (object_text(object, *name))
            return true;
    return object_meta(object, "lonlat") || object_meta(object, "height_units");
}

bool frames_need_settling(const Request *request)
{
    int count = request->object_count + (request->mask_grid != NULL);
    bool any = request->mask_grid && says_anything(request->mask_grid);
    for (int i = 0; i < request->object_count; i++)
        any |= KIND_BIT(request->objects[i]->kind) & KINDS_WITH_SITES && says_anything(request->objects[i]);
    return any && (count > 1 || request->method->measure != MEASURE_AS_STORED);
}

Status frames_settle(Request *request, Frames **settled)
{
    *settled = NULL;
    TRY(stand_upright(request));
    if (!frames_need_settling(request))
        return STATUS_OK;
    Frames *frames;
    TRY(ARENA_NEW(&request->arena, 1, &frames));
    list_inputs(request, frames);
    TRY(choose_shared(frames));
    for (Input *input = frames->inputs; input < frames->inputs + frames->count; input++) {
        input->conversion.before = upright(frames, input);
        input->box = dbox_empty();
        /* A box takes a pass over the points, which is spared where it cannot matter. */
        bool is_plain = !input->borrows_crs && input != frames->anchor && !frames->shared.in_degrees &&
                        (!input->frame.crs || strcmp(input->frame.crs, frames->shared.crs) == 0);
        if (frames->shared.crs && !is_plain)
            TRY(object_bounds(input->given, &input->box));
    }
    if (!dbox_is_empty(frames->anchor->box))
        frames->shared.centre = dbox_centre(upright_box(frames->anchor));
    TRY(choose_lengths(frames));
    for (Input *input = frames->inputs; input < frames->inputs + frames->count; input++)
        TRY_FIELD(input->name, plan_conversion(frames, input));
    frames->shared.unit = length_unit(frames);
    for (Input *input = frames->inputs; input < frames->inputs + frames->count; input++)
        TRY_FIELD(input->name, check_borrowed_crs(frames, input));
    if (frames->measure == MEASURE_GROUND && is_grid(frames->inputs) && conversion_changes(&frames->inputs->conversion))
        TRY_FIELD(frames->inputs->name, INVALID_FIELD("crs",
                                                      "is not given, and the `units` are not those of the crs of "
                                                      "`%s`; give it",
                                                      frames->anchor->name));
    TRY(convert_request(frames));
    *settled = frames;
    return STATUS_OK;
}

const Frame *frames_shared(const Frames *frames)
{
    static const Frame plain;
    return frames ? &frames->shared : &plain;
}

double frames_height_scale(const Frames *frames, const Object *raster)
{
    for (int i = 0; frames && i < frames->count; i++)
        if (*frames->inputs[i].slot == raster)
            return frames->inputs[i].conversion.linear.m[2][2];
    return 1;
}

const Object *frames_given(const Frames *frames, const Object *input)
{
    for (int i = 0; frames && i < frames->count; i++)
        if (*frames->inputs[i].slot == input)
            return frames->inputs[i].given;
    return input;
}

void frames_report(const Frames *frames, json_t *summary)
{
    json_t *report = NULL;
    for (int i = 0; frames && i < frames->count; i++) {
        const Input *input = &frames->inputs[i];
        const Reprojection *reprojection = input->conversion.reprojection;
        if (input->changes_map && reprojection && !report)
            report = json_pack("{ss ss so}", "input", input->name, "operation", reprojection->name, "accuracy",
                               json_number_or_null(reprojection->accuracy));
    }
    if (report)
        json_object_set_new(summary, "reprojected", report);
}

/* ---- The result ---- */

bool frames_change_result(const Frames *frames)
{
    return frames && frames->measure != MEASURE_UPRIGHT && conversion_changes(&frames->subject->conversion);
}

static bool same_cells(const Grid *one, const Grid *other)
{
    Affine a = grid_affine(one), b = grid_affine(other);
    bool same = one->rank == other->rank && memcmp(one->size, other->size, sizeof one->size) == 0;
    for (int i = 0; i < 12; i++)
        same &= a.m[i / 4][i % 4] == b.m[i / 4][i % 4];
    return same;
}

static Status restore_grid(const Frames *frames, Object *result)
{
    const Input *subject = frames->subject;
    if (is_grid(subject) && same_cells(&result->grid, &(*subject->slot)->grid)) {
        result->grid = subject->given->grid;
        return STATUS_OK;
    }
    bool is_image = !is_grid(subject) && !frames->lays_grid && !says_anything(result);
    if (is_image)
        return STATUS_OK;
    TRY(object_convert_back(result, &subject->conversion));
    Grid *grid = &result->grid;
    double length = hypot(hypot(grid->axes[0][2], grid->axes[1][2]), grid->axes[2][2]);
    for (int row = 0; row < 3 && grid->rank == 2; row++)
        grid->axes[row][2] /= length;
    return STATUS_OK;
}

/* Sites that the method left alone come back bit for bit. */
static Status restore_geometry(const Frames *frames, Object *result)
{
    const Object *given = frames->subject->given, *converted = *frames->subject->slot;
    const Array *positions = object_positions(result);
    if (result->kind == KIND_GRID)
        return restore_grid(frames, result);
    if (!positions)
        return STATUS_OK;
    if (!object_positions(converted) || positions->buffer != object_positions(converted)->buffer)
        return object_convert_back(result, &frames->subject->conversion);
    for (const Member *member = given->members; member < given->members + given->member_count; member++) {
        const Array *kept = object_find(result, member->name);
        if (kept && kept->buffer == object_find(converted, member->name)->buffer)
            TRY(object_put(result, member->name, &member->array));
    }
    return STATUS_OK;
}

static void restore_matrix(const Conversion *conversion, json_t *summary, const char *name)
{
    const json_t *rows = json_object_get(summary, name);
    if (!rows)
        return;
    Affine move, back = affine_inverse(&conversion->linear);
    for (size_t i = 0; i < 12; i++)
        move.m[i / 4][i % 4] = json_number_value(json_array_get(json_array_get(rows, i / 4), i % 4));
    move = moved_between(&move, &back);
    json_object_set_new(summary, name, affine_to_json(&move));
}

Status frames_restore(const Frames *frames, Object *result, json_t *summary)
{
    const Request *request = frames->request;
    const Conversion *conversion = &frames->subject->conversion;
    TRY(restore_geometry(frames, result));
    for (int i = 0; request->method->outputs && request->method->outputs[i].name; i++) {
        const Output *output = &request->method->outputs[i];
        if (!(request->outputs >> i & 1) || !object_find(result, output->name))
            continue;
        if (output->role == ROLE_POSITION)
            TRY(positions_convert_back(result, output->name, conversion));
        else if (output->role == ROLE_DIRECTION)
            TRY(directions_convert_back(result, output->name, conversion));
        else if (output->role == ROLE_HEIGHT)
            TRY(heights_convert_back(result, output->name, conversion));
    }
    for (const Output *figure = request->method->figures; figure && figure->name; figure++)
        if (figure->role == ROLE_MOVES_SITES)
            restore_matrix(conversion, summary, figure->name);
    return STATUS_OK;
}

void frames_restore_moments(const Frames *frames, const char *name, Moments *moments)
{
    const Output *output = frames_change_result(frames) ? frames->request->method->outputs : NULL;
    for (; output && output->name; output++)
        if (output->role == ROLE_HEIGHT && strcmp(output->name, name) == 0) {
            double scale = frames->subject->conversion.linear.m[2][2];
            moments->least /= scale;
            moments->most /= scale;
            moments->sum /= scale;
            moments->squares /= scale * scale;
        }
}
