#include "daemon/engine/frame.h"

#include "daemon/engine/placement.h"
#include "protocol/object_check.h"

#define EARTH_RADIUS 6371008.8
#define TRUE_TO_SCALE 1e-3
#define SAME_UNIT 1e-5 /* as the two feet are */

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
    frame->height_unit = stated ? stated : units.metres_per_height_unit;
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
