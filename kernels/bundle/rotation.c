#include "kernels/bundle/rotation.h"

enum { SWEEPS = 30 };

/* Matches are on a line if the best turn beats the next by less than this share. */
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

static void turn_pair(double *a, double *b, double angle)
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
            turn_pair(&n->at[p][k], &n->at[q][k], angle);
            turn_pair(&vectors.at[p][k], &vectors.at[q][k], angle);
        }
        for (int k = 0; k < 4; k++)
            turn_pair(&n->at[k][p], &n->at[k][q], angle);
    }
    return vectors;
}

static Match mean_match(const Match *matches, int count)
{
    Match mean = {matches[0].from, matches[0].to, 0};
    for (int i = 0; i < count; i++) {
        mean.weight += matches[i].weight;
        double share = matches[i].weight / mean.weight;
        mean.from = dvec3_add_scaled(mean.from, dvec3_sub(matches[i].from, mean.from), share);
        mean.to = dvec3_add_scaled(mean.to, dvec3_sub(matches[i].to, mean.to), share);
    }
    return mean;
}

Similarity similarity_fit(const Match *matches, int count)
{
    Match mean = mean_match(matches, count);
    DVec3 covariance[3] = {0};
    double from_spread = 0, to_spread = 0;
    for (int i = 0; i < count; i++) {
        DVec3 from = dvec3_sub(matches[i].from, mean.from), to = dvec3_sub(matches[i].to, mean.to);
        for (int axis = 0; axis < 3; axis++)
            covariance[axis] = dvec3_add_scaled(covariance[axis], from, matches[i].weight * dvec3_at(to, axis));
        from_spread += matches[i].weight * dvec3_dot(from, from);
        to_spread += matches[i].weight * dvec3_dot(to, to);
    }
    Similarity fit = {rotation_from_angle_axis(dvec3(0, 0, 0)), 1};
    double size = sqrt(from_spread * to_spread);
    if (size > 0) {
        Quadric quadric = quadric_of(covariance);
        quadric.at[0][0] += 1e-14 * size; /* breaks a tie in favour of no turn */
        Quadric vectors = diagonalize(&quadric);
        int best = largest_diagonal(&quadric);
        const double *q = vectors.at[best];
        fit.rotation = rotation_from_quaternion(q[0], dvec3(q[1], q[2], q[3]));
        fit.scale = quadric.at[best][best] / from_spread;
        fit.determined = true;
        for (int i = 0; i < 4; i++)
            fit.determined &= i == best || quadric.at[best][best] - quadric.at[i][i] > LEAST_GAP * size;
    }
    fit.shift = dvec3_add_scaled(mean.to, rotate(&fit.rotation, mean.from), -fit.scale);
    return fit;
}

Affine similarity_affine(const Similarity *similarity)
{
    const Rotation *rotation = &similarity->rotation;
    double scale = similarity->scale;
    return affine_from_columns(rotate(rotation, dvec3(scale, 0, 0)), rotate(rotation, dvec3(0, scale, 0)),
                               rotate(rotation, dvec3(0, 0, scale)), similarity->shift);
}

void similarity_move_view(const Similarity *similarity, View *view)
{
    Affine move = similarity_affine(similarity);
    view->centre = affine_point(&move, view->centre);
    for (int row = 0; row < 3; row++)
        view->rotation.rows[row] = rotate(&similarity->rotation, view->rotation.rows[row]);
}
