/* The eigenvalues and eigenvectors of a small symmetric matrix, by Jacobi rotations, on the host. */
#pragma once

#include <math.h>

enum { EIGEN_MOST = 6 };

typedef struct {
    double values[EIGEN_MOST];              /* the largest first */
    double vectors[EIGEN_MOST][EIGEN_MOST]; /* one to a row */
} Eigen;

static inline void rotate_pair(double *one, double *other, double cosine, double sine)
{
    double first = cosine * *one + sine * *other;
    *other = cosine * *other - sine * *one;
    *one = first;
}

/* Each rotation puts the larger value first, which also sorts them. `matrix` is destroyed. */
static inline Eigen eigen_of(int size, double matrix[EIGEN_MOST][EIGEN_MOST])
{
    Eigen eigen = {0};
    for (int i = 0; i < size; i++)
        eigen.vectors[i][i] = 1;
    for (int sweep = 0; sweep < 16; sweep++)
        for (int i = 0; i < size; i++)
            for (int j = i + 1; j < size; j++) {
                double angle = atan2(2 * matrix[i][j], matrix[i][i] - matrix[j][j]) / 2, c = cos(angle), s = sin(angle);
                for (int k = 0; k < size; k++) {
                    rotate_pair(&matrix[i][k], &matrix[j][k], c, s);
                    rotate_pair(&eigen.vectors[i][k], &eigen.vectors[j][k], c, s);
                }
                for (int k = 0; k < size; k++)
                    rotate_pair(&matrix[k][i], &matrix[k][j], c, s);
            }
    for (int i = 0; i < size; i++)
        eigen.values[i] = matrix[i][i];
    return eigen;
}
