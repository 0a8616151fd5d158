#include "kernels/bundle/rotation.h"

enum { SWEEPS = 30 };

/* A rotation is undetermined if the best beats the next by less than this share. */
#define LEAST_GAP 1e-10

typedef struct {
    double at[4][4];
} Quadric;

/* For a unit quaternion q with the rotation R, qᵀ N q is the sum of R's entries times those of `rows`. */
static Quadric quadric_of(const DVec3 *rows)
{
    DVec3 x = rows[0], y = rows[1], z = rows[2];
    return (Quadric){{{x.x + y.y + z.z, z.y - y.z, x.z - z.x, y.x - x.y},
                      {z.y - y.z, x.x - y.y - z.z, x.y + y.x, x.z + z.x},
                      {x.z - z.x, x.y + y.x, y.y - x.x - z.z, y.z + z.y},
                      {y.x - x.y, x.z + z.x, y.z + z.y, z.z - x.x - y.y}}};
}

static int largest_diagonal(const Quadric *quadric)
{
    int best = 0;
    for (int i = 1; i < 4; i++)
        best = quadric->at[i][i] > quadric->at[best][best] ? i : best;
    return best;
}

/* Here N + I = 4 q qᵀ, so its largest row is the quaternion, scaled. */
DVec3 rotation_to_angle_axis(const Rotation *rotation)
{
    Quadric quadric = quadric_of(rotation->rows);
    int best = largest_diagonal(&quadric);
    double *q = quadric.at[best];
    q[best] += 1;
    DVec3 axis = dvec3(q[1], q[2], q[3]);
    return dvec3_scale(dvec3_unit(axis), copysign(2 * atan2(dvec3_length(axis), fabs(q[0])), q[0]));
}

static void givens_rotate(double *a, double *b, double angle)
{
    double first = cos(angle) * *a - sin(angle) * *b;
    *b = sin(angle) * *a + cos(angle) * *b;
    *a = first;
}

/* Jacobi's method: leaves the eigenvalues on the diagonal, and returns the eigenvectors as rows. */
static Quadric diagonalize(Quadric *n)
{
    Quadric vectors = {{{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}}};
    for (int step = 0; step < SWEEPS * 16; step++) {
        int p = step / 4 % 4, q = step % 4;
        if (p >= q || n->at[p][q] == 0)
            continue;
        double angle = atan(2 * n->at[p][q] / (n->at[q][q] - n->at[p][p])) / 2;
        for (int k = 0; k < 4; k++) {
            givens_rotate(&n->at[p][k], &n->at[q][k], angle);
            givens_rotate(&vectors.at[p][k], &vectors.at[q][k], angle);
        }
        for (int k = 0; k < 4; k++)
            givens_rotate(&n->at[k][p], &n->at[k][q], angle);
    }
    return vectors;
}

NearestRotation rotation_nearest(const DVec3 rows[3], double size)
{
    Quadric quadric = quadric_of(rows);
    quadric.at[0][0] += 1e-14 * size; /* breaks a tie in favour of no rotation */
    Quadric vectors = diagonalize(&quadric);
    int best = largest_diagonal(&quadric);
    const double *q = vectors.at[best];
    NearestRotation nearest = {rotation_from_quaternion(q[0], dvec3(q[1], q[2], q[3])), quadric.at[best][best], true};
    for (int i = 0; i < 4; i++)
        nearest.determined &= i == best || nearest.agreement - quadric.at[i][i] > LEAST_GAP * size;
    return nearest;
}
