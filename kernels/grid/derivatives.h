/* Gradients and the curvature of level surfaces, from central differences. Past an edge, the gradient
 * continues the field along a line, which gives numpy.gradient's one-sided difference, and the curvature along a
 * parabola. */
#pragma once

#include "kernels/grid/march.h"
#include "kernels/math/vec3.h"

enum { DERIVATIVES_TILE_WIDTH = 64, DERIVATIVES_TILE_HEIGHT = 16, DERIVATIVES_HALO = 2 };

enum { DERIVATIVES_CPU_WIDTH = 256, DERIVATIVES_CPU_HEIGHT = 16, DERIVATIVES_CPU_DEPTH = 16 };

enum { GRADIENT_VECTOR, GRADIENT_MAGNITUDE };
enum { CURVATURE_MEAN, CURVATURE_GAUSSIAN, CURVATURE_K1, CURVATURE_K2, DERIVATIVES_MOST_OUTPUTS };

/* First and second derivatives. */
typedef struct {
    Vec3 gradient;
    float xx, yy, zz, xy, xz, yz;
} Jet;

/* What takes each difference to its derivative, given one over each spacing. First differences span two cells. */
PORTABLE Jet jet_scales(float x, float y, float z)
{
    Jet scales = {vec3(x / 2, y / 2, z / 2), x * x, y * y, z * z, x * y / 4, x * z / 4, y * z / 4};
    return scales;
}

typedef struct {
    March march;  /* its figures are those of the magnitude, or of the mean */
    Volume input; /* one channel, with BORDER_THIRD */
    int rank;
    bool curved;          /* the outputs are curvatures */
    float to_world[3][3]; /* takes differences along the grid's axes to derivatives along the world's */
    bool turned;          /* it is not diagonal */
    bool skewed;          /* the axes are not at right angles */
    Jet scales;           /* if they are */
    float *outputs[DERIVATIVES_MOST_OUTPUTS]; /* NULL where not wanted. They have as many channels as the input */
} DerivativesArgs;

/* The first three want plain floats in planes of fewer than 2³¹ cells, and the first of them axes at right angles. */
KERNEL_DECLARE(mean_curvature_of_floats, DerivativesArgs);
KERNEL_DECLARE(curvature_of_floats, DerivativesArgs);
KERNEL_DECLARE(gradient_of_floats, DerivativesArgs);
KERNEL_DECLARE(curvature_of_any, DerivativesArgs);
KERNEL_DECLARE(gradient_of_any, DerivativesArgs);
KERNEL_DECLARE(derivatives_in_rows, DerivativesArgs); /* the CPU's own, for all cases. It gathers no figures */

PORTABLE bool wants_only_mean(const DerivativesArgs *args)
{
    return !args->outputs[CURVATURE_GAUSSIAN] && !args->outputs[CURVATURE_K1] && !args->outputs[CURVATURE_K2];
}
