#include "kernels/query/winding/solid_kernels.h"

DEVICE Vec3 snapped_corner(const Shape *shape, uint32_t face, uint32_t corner)
{
    return solid_snap(shape_corner(shape, face, (int)corner));
}

/* A face's corners in sorted order. An edge has its second corner twice. */
typedef struct {
    Vec3 a, b, c;
    int sign; /* -1 if sorting reversed it; 0 if two corners coincide */
} Simplex;

DEVICE int put_in_order(Vec3 *first, Vec3 *second)
{
    Vec3 a = *first, b = *second;
    bool swap = a.x != b.x ? a.x > b.x : a.y != b.y ? a.y > b.y : a.z > b.z;
    *first = swap ? b : a;
    *second = swap ? a : b;
    return swap ? -1 : !vec3_equal(a, b);
}

DEVICE Simplex simplex_of(const Merge *merge, uint32_t number)
{
    Simplex simplex;
    uint32_t face = merge->corners == 3 ? number : number / 3, corner = merge->corners == 3 ? 0 : number % 3;
    simplex.a = snapped_corner(&merge->shape, face, corner);
    simplex.b = simplex.c = snapped_corner(&merge->shape, face, (corner + 1) % 3);
    simplex.sign = put_in_order(&simplex.a, &simplex.b);
    if (merge->corners == 2) {
        simplex.c = simplex.b;
        return simplex;
    }
    simplex.c = snapped_corner(&merge->shape, face, 2);
    simplex.sign *= put_in_order(&simplex.b, &simplex.c);
    simplex.sign *= put_in_order(&simplex.a, &simplex.b);
    return simplex;
}

DEVICE uint64_t hash_point(uint64_t hash, Vec3 point)
{
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        hash = (hash ^ float_bits(vec3_at(point, axis))) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 29;
    }
    return hash;
}

DEVICE bool stands_for(const Merge *merge, uint32_t owner, const Simplex *simplex)
{
    Simplex its = simplex_of(merge, owner);
    return vec3_equal(its.a, simplex->a) && vec3_equal(its.b, simplex->b) && vec3_equal(its.c, simplex->c);
}

/* There are more slots than items, so the search ends. */
KERNEL(merge_insert, merge, item)
{
    uint32_t number = (uint32_t)item;
    Simplex simplex = simplex_of(merge, number);
    int32_t weight = simplex.sign * (merge->corners == 3 ? 1 : merge->weights[number / 3]);
    if (weight == 0)
        return;
    uint64_t hash = hash_point(hash_point(hash_point(0, simplex.a), simplex.b), simplex.c);
    for (int64_t slot = (int64_t)(hash % (uint64_t)merge->slot_count);;
         slot = slot + 1 < merge->slot_count ? slot + 1 : 0) {
        uint32_t owner = atomic_swap_if_u32(&merge->owners[slot], MERGE_EMPTY, number);
        if (owner == MERGE_EMPTY || stands_for(merge, owner, &simplex)) {
            atomic_min_u32(&merge->owners[slot], number);
            atomic_add_u32(&merge->sums[slot], (uint32_t)weight);
            return;
        }
    }
}

KERNEL(merge_weigh_faces, merge, slot)
{
    if (merge->sums[slot])
        merge->weights[merge->owners[slot]] = (int32_t)merge->sums[slot] * simplex_of(merge, merge->owners[slot]).sign;
}

KERNEL(merge_list_edges, merge, slot)
{
    uint32_t place = merge->sums[slot] ? atomic_add_u32(merge->edge_count, 1) : (uint32_t)SOLID_MOST_EDGES;
    if (place < SOLID_MOST_EDGES) {
        merge->edge_numbers[place] = merge->owners[slot];
        merge->edge_weights[place] = merge->sums[slot];
    }
}

KERNEL(solid_boundary, args, index)
{
    Simplex simplex = simplex_of(&args->merge, args->merge.edge_numbers[index]);
    SolidEdge edge = {simplex.a, simplex.b, (int32_t)args->merge.edge_weights[index]};
    args->boundary[index] = edge;
}

KERNEL(solid_boxes, args, face)
{
    args->boxes[face] = args->weights[face] ? shape_box(&args->shape, face) : box_empty();
}

KERNEL(solid_triangles, args, position)
{
    uint32_t face = args->order[position];
    SolidTriangle triangle = {snapped_corner(&args->shape, face, 0), snapped_corner(&args->shape, face, 1),
                              snapped_corner(&args->shape, face, 2), args->weights[face]};
    args->triangles[position] = triangle;
}
