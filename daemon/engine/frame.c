#include "daemon/engine/frame.h"

#include "daemon/engine/placement.h"
#include "protocol/formats/attributes.h"
#include "protocol/object_check.h"
#include "protocol/text.h"

#define EARTH_RADIUS 6371008.8
#define TRUE_TO_SCALE 1e-3
#define MOST_SCALE_CHANGE 0.025
#define SAME_UNIT 1e-5      /* as the two feet are */
#define ROUNDED_FACTOR 1e-3 /* as 3.28 and 39.37 are */

/* The object may have been moved since its reader saw that it fits. */
static Status implied_crs(const Object *object, bool meets_earth, const char **crs)
{
    const char *lonlat = json_string_value(object_meta(object, "lonlat"));
    if (!lonlat || !(meets_earth || strcmp(lonlat, "named") == 0))
        return STATUS_OK;
    DBox box;
    TRY(object_bounds(object, &box));
    if (box.low.x >= -360 && box.high.x <= 360 && box.low.y >= -90 && box.high.y <= 90)
        *crs = "EPSG:4326";
    return STATUS_OK;
}

Status frame_of(const Object *object, bool meets_earth, Frame *frame)
{
    double stated = metres_per_unit(object_text(object, "units"));
    *frame = (Frame){.space = object_text(object, "space"), .up = object_text(object, "up"), .unit = stated};
    frame->height_unit = stated ? 0 : metres_per_unit(json_string_value(object_meta(object, "height_units")));
    const char *crs = object_text(object, "crs");
    if (!crs)
        TRY(implied_crs(object, meets_earth, &crs));
    if (!crs)
        return STATUS_OK;
    CrsUnits units;
    TRY_FIELD("crs", crs_units(crs, &units));
    frame->crs = units.on_earth ? crs : NULL;
    frame->in_degrees = units.geographic;
    frame->unit = units.geographic ? 1 : units.metres_per_unit;
    frame->geocentric = units.geocentric;
    frame->height_unit = stated ? stated : frame->height_unit ? frame->height_unit : units.metres_per_height_unit;
    return STATUS_OK;
}

Status frame_require_heights(const Frame *frame)
{
    if (frame->geocentric)
        return INVALID_FIELD("crs",
                             "counts from the Earth's centre, so it has no map and no heights; project it first");
    return STATUS_OK;
}

double frame_height_scale(const Frame *frame)
{
    double scale = frame->height_unit && frame->unit ? frame->height_unit / frame->unit : 1;
    return fabs(scale - 1) < SAME_UNIT ? 1 : scale;
}

double ground_difference(const Affine *one, const Affine *other)
{
    Affine back = affine_inverse(one), change = affine_compose(other, &back);
    return fmax(fmax(fabs(change.m[0][0] - 1), fabs(change.m[1][1] - 1)), fabs(change.m[1][0]));
}

Status ground_require_even(const Affine *middle, const Affine *edge, const char *what)
{
    if (ground_difference(middle, edge) > MOST_SCALE_CHANGE)
        return INVALID_FIELD("crs",
                             "changes its scale by %.0f%% from the middle of this %s to its edge, too much to "
                             "measure with; cut it into tiles, or reproject it",
                             100 * ground_difference(middle, edge), what);
    return STATUS_OK;
}

Status frame_exact_ground(const Frame *frame, DVec3 position, Affine *to_ground)
{
    *to_ground = affine_identity();
    if (!frame->crs)
        return STATUS_OK;
    CrsPlace place;
    TRY_FIELD("crs", crs_place(frame->crs, position.x, position.y, &place));
    for (int row = 0; row < 2; row++)
        for (int column = 0; column < 2; column++)
            to_ground->m[row][column] = place.ground[row][column] / frame->unit;
    return STATUS_OK;
}

Status frame_ground(const Frame *frame, DVec3 position, Affine *to_ground)
{
    TRY(frame_exact_ground(frame, position, to_ground));
    Affine nominal = affine_identity();
    nominal.m[0][0] = copysign(1, to_ground->m[0][0]);
    if (ground_difference(&nominal, to_ground) <= TRUE_TO_SCALE)
        *to_ground = nominal;
    return STATUS_OK;
}

double frame_earth_radius(const Frame *frame)
{
    return frame->crs ? EARTH_RADIUS / frame->unit : INFINITY;
}

static Status follow_up(const Affine *move, Object *moved)
{
    const char *up = object_text(moved, "up");
    if (!up)
        return STATUS_OK;
    bool is_y = strcmp(up, "y") == 0;
    DVec3 now = dvec3_unit(affine_column(move, is_y ? 1 : 2));
    return (is_y ? now.z : now.y) > M_SQRT1_2 ? object_set_attribute(moved, "up", json_string(is_y ? "z" : "y"))
                                              : STATUS_OK;
}

/* Ten times larger is more likely a scale model than a change to or from decimetres. */
static Status follow_units(const Affine *move, Object *moved)
{
    double metres = metres_per_unit(object_text(moved, "units"));
    if (!metres || object_text(moved, "crs") || fabs(dvec3_length(affine_column(move, 0)) - 1) < SAME_UNIT)
        return STATUS_OK;
    for (const char *const *name = NAMES("m", "km", "cm", "mm", "um", "nm", "angstrom", "in", "ft"); *name; name++) {
        bool fits = true;
        for (int axis = 0; axis < object_positions(moved)->shape[1]; axis++)
            fits &=
                fabs(dvec3_length(affine_column(move, axis)) * metres_per_unit(*name) / metres - 1) < ROUNDED_FACTOR;
        if (fits)
            return object_set_attribute(moved, "units", json_string(*name));
    }
    return STATUS_OK;
}

static Status follow_space(const Affine *move, Object *moved)
{
    const char *space = object_text(moved, "space");
    bool flips = space != NULL;
    for (int i = 0; i < 12; i++)
        flips &= move->m[i / 4][i % 4] == (i == 10) - (i == 0 || i == 5);
    return flips ? object_set_attribute(moved, "space", json_string(strcmp(space, "RAS") == 0 ? "LPS" : "RAS"))
                 : STATUS_OK;
}

Status frame_follow_move(const Affine *move, Object *moved)
{
    TRY(follow_up(move, moved));
    TRY(follow_units(move, moved));
    return follow_space(move, moved);
}

bool grid_has_cell_size(const Object *grid)
{
    return !json_is_false(object_meta(grid, "has_spacing"));
}

bool grid_is_placed(const Object *object)
{
    const Grid *grid = &object->grid;
    bool is_array = !object_text(object, "crs") && !grid_has_axes(grid);
    for (int axis = 0; axis < grid->rank; axis++)
        is_array &= grid->origin[axis] == 0 && grid->spacing[axis] == 1;
    return !is_array && grid_has_cell_size(object);
}

bool says_up(const Object *object, const char *axis)
{
    return object_text(object, "up") && strcmp(object_text(object, "up"), axis) == 0;
}
