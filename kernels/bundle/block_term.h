/* What observations add to the blocks of the reduced matrix. */
#pragma once

#include "kernels/bundle/pass_common.h"

enum { LANES = BLOCK_THREADS / COLUMNS, ROUND_TERMS = LANES * COLUMNS };

/* One term leftᵀ right of a block. The last column of `right` gives the gradient. */
typedef struct {
    alignas(16) double right[2][COLUMNS + 1];
    double left[2][COLUMNS];
} BlockTerm;

typedef struct {
    double at[COLUMNS + ROW_EXTRAS];
} BlockRow;

/* The term that two observations of a point give: -Cᵀ P V⁻¹ P'ᵀ C', and Cᵀ C besides if they are the `same` one. */
INLINED_DEVICE void block_term(const Linear *first, const Linear *second, const PointFactor *factor, bool same,
                               BlockTerm *term)
{
    DVec3 across[2] = {factor_apply(factor, second->by_point[0]), factor_apply(factor, second->by_point[1])};
    UNROLL
    for (int i = 0; i < 2; i++) {
        DVec3 along = same ? across[i] : factor_apply(factor, first->by_point[i]);
        double mix[2] = {(same && i == 0) - dvec3_dot(along, across[0]),
                         (same && i == 1) - dvec3_dot(along, across[1])};
        UNROLL
        for (int column = 0; column < COLUMNS; column++) {
            term->left[i][column] = first->by_camera[i][column];
            term->right[i][column] = fma(mix[0], second->by_camera[0][column], mix[1] * second->by_camera[1][column]);
        }
        term->right[i][COLUMNS + ROW_GRADIENT] = same ? first->error[i] - dvec3_dot(along, factor->gradient) : 0;
    }
}

INLINED_DEVICE void block_row_add(BlockRow *sum, const BlockTerm *term, int row)
{
    double x = term->left[0][row], y = term->left[1][row];
    VECTORIZE
    for (int column = 0; column <= COLUMNS + ROW_GRADIENT; column++)
        sum->at[column] = fma(x, term->right[0][column], fma(y, term->right[1][column], sum->at[column]));
    sum->at[COLUMNS + ROW_DIAGONAL] = fma(x, x, fma(y, y, sum->at[COLUMNS + ROW_DIAGONAL]));
}
