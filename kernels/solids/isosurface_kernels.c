#include "kernels/solids/isosurface.h"

#define OWNED_BITS 0x7ffffffeu

typedef struct {
    int32_t column, y, z;
} Stretch;

DEVICE Stretch stretch_at(const IsoSlab *slab, uint32_t index)
{
    uint32_t row = index / (uint32_t)slab->row_stretches, z = row / (uint32_t)slab->size[1];
    Stretch stretch = {(int32_t)(index - row * slab->row_stretches), (int32_t)(row - z * slab->size[1]), (int32_t)z};
    return stretch;
}

DEVICE uint32_t stretch_index(const IsoSlab *slab, int32_t column, int32_t y, int32_t z)
{
    return ((uint32_t)z * slab->size[1] + y) * slab->row_stretches + column;
}

DEVICE int32_t sample_x(Stretch stretch, int bit)
{
    return stretch.column * STRETCH_SAMPLES + bit - 1;
}

DEVICE int64_t sample_index(const IsoSlab *slab, Stretch stretch, int bit)
{
    return ((int64_t)stretch.z * slab->size[1] + stretch.y) * slab->size[0] + sample_x(stretch, bit);
}

DEVICE int lowest_bit(uint32_t bits)
{
    return count_ones_u32(~bits & (bits - 1));
}

DEVICE SampleBits classify(const IsoSlab *slab, Stretch stretch, Dtype dtype)
{
    SampleBits bits = {0, 0};
    int64_t first = sample_index(slab, stretch, 0);
    int end = min_i(32, slab->size[0] - sample_x(stretch, 0));
    double sign = slab->inside_is_above ? -1 : 1;
    for (int bit = stretch.column == 0; bit < end; bit++) {
        double value = dtype_load(dtype, slab->values, first + bit);
        bits.inside |= (uint32_t)(sign * value < sign * slab->level) << bit;
        bits.known |= (uint32_t)!isnan(value) << bit;
    }
    return bits;
}

KERNEL(iso_classify, slab, index)
{
    Stretch stretch = stretch_at(slab, (uint32_t)index);
    /* The usual type gets a loop without a switch. */
    slab->bits[index] =
        slab->dtype == DTYPE_F32 ? classify(slab, stretch, DTYPE_F32) : classify(slab, stretch, slab->dtype);
}

DEVICE SampleBits bits_beside(const IsoSlab *slab, Stretch stretch, int dy, int dz)
{
    int32_t y = stretch.y + dy, z = stretch.z + dz;
    SampleBits none = {0, 0};
    if (y < 0 || y >= slab->size[1] || z < 0 || z >= slab->size[2])
        return none;
    return slab->bits[stretch_index(slab, stretch.column, y, z)];
}

/* A row of cubes. */
typedef struct {
    uint32_t inside[4];    /* of the rows of samples around it, by y + 2 z */
    uint32_t known, mixed; /* the cubes whose corners are all known; those whose corners differ */
} Cubes;

DEVICE Cubes cubes_beside(const IsoSlab *slab, Stretch stretch, int dy, int dz)
{
    Cubes cubes;
    uint32_t known = ~0u, all = ~0u, any = 0;
    UNROLL
    for (int row = 0; row < 4; row++) {
        SampleBits bits = bits_beside(slab, stretch, dy + row % 2, dz + row / 2);
        cubes.inside[row] = bits.inside;
        known &= bits.known;
        all &= bits.inside;
        any |= bits.inside;
    }
    cubes.known = known & known >> 1;
    cubes.mixed = (any | any >> 1) & ~(all & all >> 1) & OWNED_BITS;
    return cubes;
}

DEVICE CubeCase case_at(const IsoSlab *slab, const Cubes *cubes, int bit)
{
    uint32_t corners = 0;
    UNROLL
    for (int row = 0; row < 4; row++)
        corners |= (cubes->inside[row] >> bit & 3) << 2 * row;
    return slab->cases[corners];
}

/* An edge carries a vertex if its ends differ and one of the four cubes around it is known. */
DEVICE CutEdges cut_edges(const IsoSlab *slab, Stretch stretch, const Cubes *cubes)
{
    uint32_t before = cubes_beside(slab, stretch, -1, 0).known, below = cubes_beside(slab, stretch, 0, -1).known;
    uint32_t around_x = cubes->known | before | below | cubes_beside(slab, stretch, -1, -1).known;
    uint32_t around_y = cubes->known | below, around_z = cubes->known | before, own = cubes->inside[0];
    CutEdges cuts = {{(own ^ own >> 1) & around_x & OWNED_BITS,
                      (own ^ cubes->inside[1]) & (around_y | around_y << 1) & OWNED_BITS,
                      (own ^ cubes->inside[2]) & (around_z | around_z << 1) & OWNED_BITS}};
    return cuts;
}

KERNEL(iso_count, slab, index)
{
    Stretch stretch = stretch_at(slab, (uint32_t)index);
    Cubes cubes = cubes_beside(slab, stretch, 0, 0);
    uint32_t vertices = 0, faces = 0;
    if (cubes.mixed) {
        CutEdges cuts = cut_edges(slab, stretch, &cubes);
        slab->cuts[index] = cuts;
        vertices = count_ones_u32(cuts.along[0]) + count_ones_u32(cuts.along[1]) + count_ones_u32(cuts.along[2]);
    }
    for (uint32_t left = cubes.mixed & cubes.known; left; left &= left - 1)
        faces += cube_case_triangles(case_at(slab, &cubes, lowest_bit(left)));
    slab->vertex_starts[index] = vertices;
    slab->face_starts[index] = faces;
}

/* In cells of the volume. */
DEVICE DVec3 vertex_cell(const IsoSlab *slab, Stretch stretch, int bit, int axis)
{
    int64_t sample = sample_index(slab, stretch, bit);
    int64_t step = axis == 0 ? 1 : axis == 1 ? slab->size[0] : (int64_t)slab->size[0] * slab->size[1];
    double from = dtype_load(slab->dtype, slab->values, sample);
    double to = dtype_load(slab->dtype, slab->values, sample + step);
    double share = !isinf(from) ? (slab->level - from) / (to - from) : isinf(to) ? 0.5 : 1;
    share = fmin(fmax(share, slab->end_gap), 1 - slab->end_gap);
    return dvec3(sample_x(stretch, bit) + (axis == 0 ? share : 0), stretch.y + (axis == 1 ? share : 0),
                 slab->first_layer + stretch.z + (axis == 2 ? share : 0));
}

DEVICE void write_vertex(const IsoSlab *slab, DVec3 cell, DVec3 *vertex)
{
    *vertex = affine_point(&slab->to_world, cell);
    if (cell.x == 0 || cell.y == 0 || cell.z == 0 || cell.x == slab->size[0] - 1 || cell.y == slab->size[1] - 1 ||
        cell.z == slab->volume_layers - 1)
        atomic_max_u32(slab->reaches_rim, 1);
}

KERNEL(iso_emit_vertices, args, item)
{
    const IsoSlab *slab = &args->slab;
    uint32_t index = args->first_stretch + (uint32_t)item;
    if (slab->vertex_starts[index] == slab->vertex_starts[index + 1])
        return;
    Stretch stretch = stretch_at(slab, index);
    uint32_t slot = slab->vertex_starts[index] - args->first;
    for (int axis = 0; axis < 3; axis++)
        for (uint32_t left = slab->cuts[index].along[axis]; left; left &= left - 1, slot++)
            if (slot < args->count)
                write_vertex(slab, vertex_cell(slab, stretch, lowest_bit(left), axis), (DVec3 *)args->out + slot);
}

/* Of the vertex on an edge of the cube at `bit`. */
DEVICE uint32_t vertex_number(const IsoSlab *slab, Stretch stretch, int bit, int edge)
{
    int corner = cube_edge_corner(edge), axis = edge / 4, its_bit = bit + (corner & 1);
    bool in_next = its_bit > STRETCH_SAMPLES;
    uint32_t index =
        stretch_index(slab, stretch.column + in_next, stretch.y + (corner >> 1 & 1), stretch.z + (corner >> 2));
    uint32_t number = slab->vertex_starts[index], earlier = (1u << (in_next ? 1 : its_bit)) - 1;
    UNROLL
    for (int along = 0; along < 3; along++)
        number += count_ones_u32(slab->cuts[index].along[along] & (along < axis ? ~0u : along == axis ? earlier : 0));
    return number;
}

KERNEL(iso_emit_faces, args, item)
{
    const IsoSlab *slab = &args->slab;
    uint32_t index = args->first_stretch + (uint32_t)item;
    if (slab->face_starts[index] == slab->face_starts[index + 1])
        return;
    Stretch stretch = stretch_at(slab, index);
    Cubes cubes = cubes_beside(slab, stretch, 0, 0);
    uint32_t slot = slab->face_starts[index] - args->first;
    for (uint32_t left = cubes.mixed & cubes.known; left; left &= left - 1) {
        int bit = lowest_bit(left);
        CubeCase cube = case_at(slab, &cubes, bit);
        for (int triangle = 0; triangle < cube_case_triangles(cube); triangle++, slot++) {
            if (slot >= args->count)
                continue;
            uint32_t numbers[3];
            UNROLL
            for (int corner = 0; corner < 3; corner++)
                numbers[corner] = vertex_number(slab, stretch, bit, cube_case_edge(cube, 3 * triangle + corner));
            UNROLL
            for (int corner = 0; corner < 3; corner++)
                ((uint32_t *)args->out)[3 * (int64_t)slot + (slab->mirrored ? 2 - corner : corner)] =
                    numbers[corner] + args->vertex_shift;
        }
    }
}
