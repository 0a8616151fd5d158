/* What an object's coordinates mean: their units, their up axis, their handedness and their place on the Earth. */
#pragma once

#include "kernels/math/affine.h"
#include "protocol/formats/crs/crs.h"
#include "protocol/object.h"

/* {0} is the frame of plain numbers. Its strings are the object's. */
typedef struct {
    const char *crs;    /* NULL unless it is tied to the Earth */
    const char *space;  /* "RAS", "LPS" or NULL */
    const char *up;     /* "y", "z" or NULL */
    bool in_degrees;    /* x and y are angles */
    double unit;        /* metres in the unit of x and y; 1 for degrees, which are measured in metres. 0 if not known */
    double height_unit; /* 0 unless it is declared by itself */
    DVec3 centre;       /* of the data, once frames_settle has found it */
    bool geocentric;    /* its crs counts from the Earth's centre, so no axis is up */
} Frame;

/* Refuses a `crs` that PROJ does not know. `meets_earth`: another input is tied to the Earth, so GeoJSON that fits
 * longitude and latitude is WGS 84. */
Status frame_of(const Object *object, bool meets_earth, Frame *frame);

Status frame_require_heights(const Frame *frame); /* refuses a geocentric one */

/* What makes a height a length in the unit of x and y. */
double frame_height_scale(const Frame *frame);

/* From small steps at `position` to true lengths in the frame's unit, with heights left as they are. The map's +y stays
 * +y, and a map that is a mirror image is turned over. It is the identity unless the frame is tied to the Earth, and
 * for a projection that is true there to 0.1%, as national grids are, whose lengths are what people expect. */
Status frame_ground(const Frame *frame, DVec3 position, Affine *to_ground);
Status frame_exact_ground(const Frame *frame, DVec3 position, Affine *to_ground); /* also within that 0.1% */

/* The greatest change from one such map to another, as a share of the first. */
double ground_difference(const Affine *one, const Affine *other);

/* Refuses a `crs` whose scale at the middle of `what` cannot stand for that at its edge. */
Status ground_require_even(const Affine *middle, const Affine *edge, const char *what);

/* In the frame's unit; infinite unless it is tied to the Earth. */
double frame_earth_radius(const Frame *frame);

/* Whether the object itself states that this axis is up. */
bool says_up(const Object *object, const char *axis);

/* Gives an object that was moved by `move` the `up`, `units` or `space` that this converted it to. */
Status frame_follow_move(const Affine *move, Object *moved);

/* Whether a grid says where it is, and is not only an array or an image. */
bool grid_is_placed(const Object *grid);
bool grid_has_cell_size(const Object *grid); /* false if its file states none */
