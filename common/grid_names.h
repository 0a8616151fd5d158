/* The grid methods' borders and the positions of their outputs. The method table and the kernels both count by these.
 */
#pragma once

/* As in scipy.ndimage; and BORDER_THIRD, the third cell from the edge, from which derivatives extrapolate. */
typedef enum { BORDER_REFLECT, BORDER_NEAREST, BORDER_MIRROR, BORDER_WRAP, BORDER_CONSTANT, BORDER_THIRD } Border;

enum { GRADIENT_VECTOR, GRADIENT_MAGNITUDE };
enum { CURVATURE_MEAN, CURVATURE_GAUSSIAN, CURVATURE_K1, CURVATURE_K2, DERIVATIVES_MOST_OUTPUTS };
