/* Builds a Solid: merge the faces, merge their edges to find the boundary, and build a BVH of the faces that remain. */
#include "kernels/backend/compute.h"
#include "kernels/query/winding/solid_kernels.h"

static int64_t slots_for(int64_t items)
{
    return items + items / 2 + 1;
}

size_t solid_bytes(int64_t faces)
{
    return bvh_bytes(faces) + (size_t)faces * (sizeof(SolidTriangle) - sizeof(uint32_t)) +
           (size_t)min_i64(3 * faces, SOLID_MOST_EDGES) * sizeof(SolidEdge);
}

size_t solid_build_bytes(int64_t faces)
{
    size_t listing = (2 * SOLID_MOST_EDGES + 1) * sizeof(uint32_t) + compute_sort_bytes(4, SOLID_MOST_EDGES);
    size_t merging = (size_t)slots_for(3 * faces) * 2 * sizeof(uint32_t);
    size_t largest_step = max_size(max_size(merging, bvh_build_bytes(faces)), solid_bytes(faces));
    return largest_step + (size_t)faces * 2 * sizeof(int32_t) + listing + SOLID_MOST_EDGES * sizeof(SolidEdge);
}

/* Fills a table, and runs `collect` over it. */
static Status merge_copies(Compute *compute, Merge *merge, int corners, Kernel *collect)
{
    int64_t items = merge->shape.count * (corners == 3 ? 1 : 3);
    merge->corners = corners;
    merge->slot_count = slots_for(items);
    TRY(DEVICE_NEW(compute, "merge owners", merge->slot_count, &merge->owners));
    TRY(DEVICE_NEW(compute, "merge sums", merge->slot_count, &merge->sums));
    compute_fill(compute, merge->owners, 0xff, (size_t)merge->slot_count * sizeof *merge->owners);
    compute_fill(compute, merge->sums, 0, (size_t)merge->slot_count * sizeof *merge->sums);
    LAUNCH(compute, merge_insert, items, merge);
    compute_launch(compute, collect, merge, merge->slot_count);
    compute_free(compute, merge->owners);
    compute_free(compute, merge->sums);
    return compute_progress(compute, 0);
}

static Status find_boundary(Compute *compute, Merge *merge, Solid *solid)
{
    TRY(DEVICE_NEW(compute, "boundary count", 1, &merge->edge_count));
    TRY(DEVICE_NEW(compute, "boundary numbers", SOLID_MOST_EDGES, &merge->edge_numbers));
    TRY(DEVICE_NEW(compute, "boundary weights", SOLID_MOST_EDGES, &merge->edge_weights));
    compute_fill(compute, merge->edge_count, 0, sizeof *merge->edge_count);
    TRY(merge_copies(compute, merge, 2, &kernel_merge_list_edges));
    TRY(compute_download(compute, &solid->boundary_count, merge->edge_count, sizeof solid->boundary_count));
    if (solid->boundary_count > 0 && solid->boundary_count <= SOLID_MOST_EDGES) {
        /* They came in any order, and sums over them must not. */
        TRY(COMPUTE_SORT(compute, &merge->edge_numbers, &merge->edge_weights, solid->boundary_count, 32));
        TRY(DEVICE_NEW(compute, "boundary", solid->boundary_count, &solid->boundary));
        LAUNCH(compute, solid_boundary, solid->boundary_count, &(SolidBoundaryArgs){*merge, solid->boundary});
    }
    compute_free(compute, merge->edge_count);
    compute_free(compute, merge->edge_numbers);
    compute_free(compute, merge->edge_weights);
    return STATUS_OK;
}

static Status build_tree(Compute *compute, const Merge *merge, Solid *solid)
{
    SolidFacesArgs args = {merge->shape, merge->weights};
    TRY(DEVICE_NEW(compute, "primitive boxes", args.shape.count, &args.boxes));
    LAUNCH(compute, solid_boxes, args.shape.count, &args);
    TRY(bvh_build(compute, args.boxes, args.shape.count, BVH_FOR_RAYS, &solid->bvh));
    compute_free(compute, args.boxes);
    TRY(DEVICE_NEW(compute, "solid triangles", solid->bvh.count, &solid->triangles));
    args.order = solid->bvh.order;
    args.triangles = solid->triangles;
    LAUNCH(compute, solid_triangles, solid->bvh.count, &args);
    compute_free(compute, solid->bvh.order);
    solid->bvh.order = NULL;
    return STATUS_OK;
}

static Status find_thinnest_axis(Compute *compute, Solid *solid)
{
    Box box = {0};
    if (solid->bvh.count > 1)
        TRY(compute_download(compute, &box, &solid->bvh.boxes[solid->bvh.root], sizeof box));
    Vec3 size = box_size(box);
    solid->thinnest_axis = size.z <= min_f(size.x, size.y) ? 2 : size.y <= size.x;
    return STATUS_OK;
}

Status solid_build(Compute *compute, const Shape *shape, Solid *solid)
{
    if (3 * shape->count >= MERGE_EMPTY)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "winding numbers take at most %u faces; split the mesh",
                    MERGE_EMPTY / 3 - 1);
    *solid = (Solid){0};
    Merge merge = {*shape};
    TRY(DEVICE_NEW(compute, "face weights", shape->count, &merge.weights));
    compute_fill(compute, merge.weights, 0, (size_t)shape->count * sizeof *merge.weights);
    TRY(merge_copies(compute, &merge, 3, &kernel_merge_weigh_faces));
    TRY(find_boundary(compute, &merge, solid));
    TRY(build_tree(compute, &merge, solid));
    compute_free(compute, merge.weights);
    return find_thinnest_axis(compute, solid);
}
