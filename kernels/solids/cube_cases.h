/* The 256 cases of marching cubes (Lorensen and Cline 1987).
 *
 * Bits 0, 1 and 2 of a corner's number are its x, y and z, and a case has a bit for each corner that is inside. Edge
 * 4·axis + k runs along `axis`; bits 0 and 1 of k are its place along the next two axes, in cyclic order. */
#pragma once

#include "kernels/backend/kernel.h"

enum { CUBE_CASE_COUNT = 256, CUBE_MOST_TRIANGLES = 5 };

/* Four bits for the number of triangles, then four for each of their corners' edges. They face the outside. */
typedef uint64_t CubeCase;

PORTABLE int cube_case_triangles(CubeCase cube)
{
    return (int)(cube & 15);
}

PORTABLE int cube_case_edge(CubeCase cube, int position)
{
    return (int)(cube >> 4 * (position + 1) & 15);
}

/* The corner at which an edge starts. */
PORTABLE int cube_edge_corner(int edge)
{
    int turned = (edge & 3) << (edge / 4 + 1);
    return (turned | turned >> 3) & 7;
}

/* All cases, on the host. */
const CubeCase *cube_cases(void);
