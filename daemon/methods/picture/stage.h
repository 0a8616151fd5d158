/* Things in space, drawn in parallel projection on a buffer of depths that is finer than the picture. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/methods/picture/canvas.h"
#include "kernels/math/affine.h"

enum { STAGE_FINENESS = 2 }; /* spots along a pixel's side */

typedef struct {
    float depth; /* infinite where nothing is */
    Color color;
} Spot;

typedef struct {
    Arena *arena; /* that lasts as long as it does */
    int width, height;
    Affine from_world;  /* to a spot's column, row and depth, all in the same unit */
    Vec3 forward, lamp; /* the ways that the viewer and the main light look, in the world */
    Spot *spots;
    float *tint_distances; /* squared, from each spot to what coloured it */
} Stage;

/* The right, down and forward of a viewer who stands clockwise from +y, and above the horizontal, in degrees. */
Affine axes_from(double azimuth, double elevation);
Affine axes_of_view(int view); /* VIEW_TOP and so on */

/* Shows `box`, which is measured along `axes`: right, down and forward. */
Status stage_open(Arena *arena, const Affine *axes, DBox box, Area area, Stage *stage);

/* How many spots one unit of the world's is long. */
double stage_scale(const Stage *stage);

/* These take places on the stage, and ignore what is off it. */
void stage_disc(Stage *stage, DVec3 centre, double radius, DVec3 world_normal, Color color); /* zero faces the viewer */
void stage_line(Stage *stage, DVec3 from, DVec3 to, double radius, Color from_color, Color to_color);

/* Colours what is already drawn around a place on it, unless a nearer place has. Distances are in space, so a hidden
 * place colours nothing, and those off the plane of `world_normal` count more, so colours stop at edges. */
Status stage_begin_tints(Arena *arena, Stage *stage);
void stage_tint(Stage *stage, DVec3 place, double radius, DVec3 world_normal, Color color);

/* From 0 to 1, on either side of a surface with this normal in the world. There is a lamp above the viewer's left
 * shoulder, and a weaker one at the viewer. */
static inline double stage_light(const Stage *stage, DVec3 normal)
{
    double inverse = 1 / dvec3_length(normal);
    float ahead = (float)(dvec3_dot(normal, dvec3_from(stage->forward)) * inverse);
    float from_lamp = (float)(dvec3_dot(normal, dvec3_from(stage->lamp)) * inverse) * copysignf(1, ahead);
    return isnan(ahead) ? 1 : min_f(0.42f + 0.45f * max_f(from_lamp, 0) + 0.22f * fabsf(ahead), 1);
}

/* `relief` is how strongly a spot darkens beside nearer ones; 0 for not at all. */
Status stage_draw(Job *job, const Stage *stage, double relief, Canvas *canvas, Area area);
