#include "kernels/math/curve.h"
#include "kernels/rays/sample.h"

enum { CURVE_BITS = 21 };

DEVICE DVec3 face_centre(Face face)
{
    return dvec3_add_scaled(face.a, dvec3_add(dvec3_sub(face.b, face.a), dvec3_sub(face.c, face.a)), 1.0 / 3);
}

DEVICE uint32_t curve_cell(double coordinate)
{
    const float half = 1 << (CURVE_BITS - 1);
    return (uint32_t)clamp_f(fmaf((float)coordinate, half, half), 0, 2 * half - 1);
}

KERNEL(sample_keys, args, index)
{
    Face face = face_at(args->vertices, args->faces, index);
    DVec3 centre = affine_point(&args->to_local, face_centre(face));
    uint64_t is_small = dvec3_length(face_area_vector(face)) < args->large_area;
    args->keys[index] =
        is_small << 63 | hilbert_key(curve_cell(centre.x), curve_cell(centre.y), curve_cell(centre.z), CURVE_BITS);
    args->order[index] = (uint32_t)index;
}

/* In units of 2⁻³² of a point. */
DEVICE uint64_t points_due(const SampleArgs *args, int64_t position)
{
    double area = dvec3_length(face_area_vector(face_at(args->vertices, args->faces, args->order[position])));
    double due = area < args->large_area ? area * args->small_density : fmax(area * args->large_density, 1.0);
    return (uint64_t)fma(due, 0x1p32, 0.5);
}

KERNEL(sample_fractions, args, position)
{
    args->fractions[position] = (uint32_t)points_due(args, position);
}

/* The sums of the fractions wrap around, and that is just when a face gets one more point. They start at a half. */
KERNEL(sample_counts, args, position)
{
    args->starts[position] = 0;
    if (position < args->face_count) {
        uint32_t carried = args->fractions[position] + 0x80000000u;
        args->starts[position] = (uint32_t)((points_due(args, position) + carried) >> 32);
    }
}

DEVICE double squared_distance(DVec3 a, DVec3 b)
{
    return dvec3_dot(dvec3_sub(a, b), dvec3_sub(a, b));
}

/* So that a to b is the longest edge. Edges that differ only by rounding count as equal, as they do on any backend. */
DEVICE Face longest_edge_first(Face face)
{
    const double clearly = 1 + 1e-6;
    double ab = squared_distance(face.a, face.b) * clearly, bc = squared_distance(face.b, face.c),
           ca = squared_distance(face.c, face.a);
    Face from_b = {face.b, face.c, face.a}, from_c = {face.c, face.a, face.b};
    return ca > ab && ca > bc * clearly ? from_c : bc > ab ? from_b : face;
}

/* One of `count` pieces of equal area. */
DEVICE Face face_piece(Face face, uint32_t count, uint32_t which)
{
    while (count > 1) {
        face = longest_edge_first(face);
        uint32_t beside_a = count / 2;
        DVec3 cut = dvec3_add_scaled(face.a, dvec3_sub(face.b, face.a), (double)beside_a / count);
        if (which < beside_a) {
            face.b = cut;
            count = beside_a;
        } else {
            face.a = cut;
            count -= beside_a;
            which -= beside_a;
        }
    }
    return face;
}

/* The centroids of slivers that lie side by side would line up, with gaps between the lines. So a sliver's point is in
 * a part of it that the golden ratio picks. */
DEVICE DVec3 piece_point(Face piece, uint32_t point)
{
    piece = longest_edge_first(piece);
    double slenderness = squared_distance(piece.a, piece.b) / dvec3_length(face_area_vector(piece));
    uint32_t parts = 1 + (uint32_t)fmin(slenderness / 8.1, 255.0), golden = point * 0x9e3779b9u;
    return face_centre(face_piece(piece, parts, (uint32_t)((uint64_t)golden * parts >> 32)));
}

KERNEL(sample_points, args, i)
{
    int64_t point = args->span.first + i, position = source_of(args->starts, args->face_count, point);
    uint32_t index = args->order[position], count = args->starts[position + 1] - args->starts[position];
    Face face = face_at(args->vertices, args->faces, index);
    DVec3 area_vector = face_area_vector(face);
    double area = dvec3_length(area_vector);

    Face from_a = {dvec3(0, 0, 0), dvec3_sub(face.b, face.a), dvec3_sub(face.c, face.a)};
    DVec3 centre = piece_point(face_piece(from_a, count, (uint32_t)point - args->starts[position]), (uint32_t)point);
    positions_set(args->span.arrays[SAMPLE_POINTS], args->vertices.is_double, 3, i, dvec3_add(face.a, centre));
    ((Vec3 *)args->span.arrays[SAMPLE_NORMALS])[i] = vec3_from(dvec3_unit(area_vector));
    ((float *)args->span.arrays[SAMPLE_AREA])[i] =
        (float)(area < args->large_area ? 1 / args->small_density : area / count);
    ((int32_t *)args->span.arrays[SAMPLE_INDEX])[i] = (int32_t)index;
}
