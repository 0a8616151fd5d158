#include "kernels/clouds/surfels.h"

#include "kernels/math/eigen.h"

static uint64_t scramble(uint64_t bits)
{
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15u + 1;
    return bits;
}

static uint64_t cube_of(Vec3 point, float spacing)
{
    uint64_t cube = 0;
    for (int axis = 0; axis < 3; axis++)
        cube = cube << 21 | (uint64_t)clamp_f(vec3_at(point, axis) / spacing + 0x1p20f, 0, 0x1p21f - 1);
    return cube;
}

Status surfels_thin(Arena *arena, Surfels surfels, float spacing, Surfels *thinned)
{
    size_t slot_count = 2 * (size_t)surfels.count + 1;
    int32_t *slots; /* the number of a kept surfel + 1, or 0 */
    TRY(ARENA_ZEROED(arena, slot_count, &slots));
    TRY(ARENA_NEW(arena, surfels.count, &thinned->items));
    thinned->count = 0;
    for (const Surfel *surfel = surfels.items; surfel < surfels.items + surfels.count; surfel++) {
        uint64_t cube = cube_of(surfel->at, spacing);
        size_t slot = scramble(cube) % slot_count;
        bool is_new = vec3_length(surfel->normal) > 0;
        for (; is_new && slots[slot]; slot = (slot + 1) % slot_count) {
            const Surfel *kept = &thinned->items[slots[slot] - 1];
            is_new = cube_of(kept->at, spacing) != cube || vec3_dot(kept->normal, surfel->normal) < 0.6f;
        }
        if (is_new) {
            thinned->items[thinned->count++] = *surfel;
            slots[slot] = thinned->count;
        }
    }
    return STATUS_OK;
}

enum { BINS_ACROSS = 3, NORMAL_BINS = 3 * BINS_ACROSS * BINS_ACROSS };

/* On the sides of a cube, whatever the sign. */
static int normal_bin(Vec3 normal)
{
    float x = fabsf(normal.x), y = fabsf(normal.y), z = fabsf(normal.z);
    int axis = z >= x && z >= y ? 2 : y >= x, bin = axis;
    for (int k = 1; k < 3; k++) {
        float slope = vec3_at(normal, (axis + k) % 3) / vec3_at(normal, axis);
        bin = bin * BINS_ACROSS + (int)clamp_f((slope + 1) * BINS_ACROSS / 2, 0, BINS_ACROSS - 1);
    }
    return bin;
}

/* Each surfel draws a place in a queue, from a stretch that is longer the more common its normal is. */
Status surfels_shuffle(Arena *arena, Surfels surfels)
{
    enum { PLACES = 1 << 16 };
    int counts[NORMAL_BINS] = {0}, *places, *starts;
    Surfel *copy;
    TRY(ARENA_NEW(arena, surfels.count, &places));
    TRY(ARENA_ZEROED(arena, PLACES + 1, &starts));
    TRY(ARENA_NEW(arena, surfels.count, &copy));
    for (int i = 0; i < surfels.count; i++)
        counts[places[i] = normal_bin(surfels.items[i].normal)]++;
    for (int i = 0; i < surfels.count; i++) {
        copy[i] = surfels.items[i];
        float share = vec3_length(copy[i].normal) > 0 ? (float)counts[places[i]] / (float)surfels.count : 1;
        places[i] = (int)((float)(scramble((uint64_t)i) >> 48) * sqrtf(max_f(share, 1.0f / NORMAL_BINS)));
        starts[places[i] + 1]++;
    }
    for (int place = 0; place < PLACES; place++)
        starts[place + 1] += starts[place];
    int taken[32] = {0}; /* of the ranks from each power of two up to the next */
    for (int i = 0; i < surfels.count; i++) {
        int rank = starts[places[i]]++, power = 31 - __builtin_clz((unsigned)rank | 1);
        surfels.items[(power ? 1 << power : 0) + taken[power]++] = copy[i];
    }
    return STATUS_OK;
}

static void add_product(double sums[EIGEN_MOST][EIGEN_MOST], DVec3 one, DVec3 other)
{
    for (int j = 0; j < 3; j++)
        for (int k = 0; k < 3; k++)
            sums[j][k] += dvec3_at(one, j) * dvec3_at(other, k);
}

Affine surfels_frame(Surfels surfels, bool is_flat, double *radius)
{
    DVec3 centre = dvec3(0, 0, 0);
    double sums[EIGEN_MOST][EIGEN_MOST] = {0};
    for (int i = 0; i < surfels.count; i++)
        centre = dvec3_add_scaled(centre, dvec3_from(surfels.items[i].at), 1.0 / surfels.count);
    for (int i = 0; i < surfels.count; i++) {
        DVec3 offset = dvec3_sub(dvec3_from(surfels.items[i].at), centre);
        add_product(sums, offset, offset);
    }
    *radius = sqrt((sums[0][0] + sums[1][1] + sums[2][2]) / max_i(surfels.count, 1));
    Eigen eigen = eigen_of(is_flat ? 2 : 3, sums);
    DVec3 x = dvec3(eigen.vectors[0][0], eigen.vectors[0][1], eigen.vectors[0][2]);
    DVec3 y = is_flat ? dvec3(-x.y, x.x, 0) : dvec3(eigen.vectors[1][0], eigen.vectors[1][1], eigen.vectors[1][2]);
    return affine_from_columns(x, y, dvec3_cross(x, y), centre);
}

float surfels_outward(Surfels surfels)
{
    DVec3 sum = dvec3(0, 0, 0);
    double flux = 0;
    for (const Surfel *surfel = surfels.items; surfel < surfels.items + surfels.count; surfel++) {
        sum = dvec3_add(sum, dvec3_from(surfel->normal));
        flux += vec3_dot(surfel->normal, surfel->at);
    }
    return dvec3_length(sum) > 0.02 * surfels.count ? 0 : flux < 0 ? -1 : 1;
}

static DVec3 quaternion_rotate(const double *q, DVec3 v)
{
    DVec3 axis = dvec3(q[1], q[2], q[3]), twice = dvec3_scale(dvec3_cross(axis, v), 2);
    return dvec3_add(dvec3_add_scaled(v, twice, q[0]), dvec3_cross(axis, twice));
}

bool motion_between(const DVec3 *from, const DVec3 *to, int64_t count, bool is_flat, Affine *motion)
{
    DVec3 from_centre = dvec3(0, 0, 0), to_centre = from_centre;
    for (int64_t i = 0; i < count; i++) {
        from_centre = dvec3_add_scaled(from_centre, from[i], 1 / (double)count);
        to_centre = dvec3_add_scaled(to_centre, to[i], 1 / (double)count);
    }
    double s[EIGEN_MOST][EIGEN_MOST] = {0};
    for (int64_t i = 0; i < count; i++)
        add_product(s, dvec3_sub(from[i], from_centre), dvec3_sub(to[i], to_centre));
    double trace = s[0][0] + s[1][1] + s[2][2], fit[EIGEN_MOST][EIGEN_MOST] = {{trace}};
    for (int j = 0; j < 3; j++) {
        fit[0][j + 1] = fit[j + 1][0] = s[(j + 1) % 3][(j + 2) % 3] - s[(j + 2) % 3][(j + 1) % 3];
        for (int k = 0; k < 3; k++)
            fit[j + 1][k + 1] = s[j][k] + s[k][j] - (j == k ? trace : 0);
    }
    double turn = atan2(fit[0][3], trace) / 2, in_plane[4] = {cos(turn), 0, 0, sin(turn)};
    Eigen eigen = eigen_of(4, fit);
    const double *q = is_flat ? in_plane : eigen.vectors[0];
    *motion = affine_from_columns(quaternion_rotate(q, dvec3(1, 0, 0)), quaternion_rotate(q, dvec3(0, 1, 0)),
                                  quaternion_rotate(q, dvec3(0, 0, 1)),
                                  dvec3_sub(to_centre, quaternion_rotate(q, from_centre)));
    return eigen.values[0] > 0 && (is_flat || eigen.values[1] < (1 - 1e-4) * eigen.values[0]);
}
