/* Builds the ray tree. A hash table finds the copies of faces, and the binary tree is built over the rest. That is
 * collapsed from the top down (Wald, Benthin and Boulos 2008): a node that stays absorbs its largest descendants until
 * it is full, and its children stay in turn. A scan numbers the nodes that stay, and each then writes itself. */
#include "kernels/backend/compute.h"
#include "kernels/query/ray/tree_kernels.h"

static int node_width(const Tuning *tuning)
{
    return tuning->has_warps ? GPU_NODE_WIDTH : CPU_NODE_WIDTH;
}

static size_t node_bytes(const Tuning *tuning)
{
    return sizeof(RayNode) / CPU_NODE_WIDTH * (size_t)node_width(tuning);
}

/* A node that is not full has only leaves, with more triangles than one leaf holds. Full nodes join those up. */
static size_t most_nodes(const Tuning *tuning, int64_t face_count)
{
    int64_t lowest = face_count / (RAY_LEAF_TRIANGLES + 1);
    return (size_t)(lowest + lowest / (node_width(tuning) - 1) + 2);
}

static size_t bytes_without_packets(const Tuning *tuning, int64_t face_count)
{
    return most_nodes(tuning, face_count) * node_bytes(tuning) +
           (size_t)(face_count + RAY_LEAF_TRIANGLES) * (sizeof(RayTriangle) + sizeof(int32_t));
}

size_t ray_tree_bytes(const Tuning *tuning, int64_t face_count)
{
    return bytes_without_packets(tuning, face_count) +
           (tuning->has_warps ? most_nodes(tuning, face_count) * 2 * sizeof(PacketCorners) : 0);
}

size_t ray_tree_build_bytes(const Tuning *tuning, int64_t face_count)
{
    size_t ranks = (size_t)(face_count + 2) * sizeof(uint32_t) + compute_scan_bytes(face_count + 2);
    size_t widening = bvh_bytes(face_count) + ranks + bytes_without_packets(tuning, face_count);
    return max_size(bvh_build_bytes(face_count), max_size(widening, ray_tree_bytes(tuning, face_count)));
}

static Status build_binary(Compute *compute, const Shape *shape, Bvh *bvh)
{
    DistinctArgs args = {.shape = *shape, .table_size = 2 * (uint64_t)shape->count + 1};
    TRY(DEVICE_NEW(compute, "primitive boxes", shape->count, &args.boxes));
    TRY(DEVICE_NEW(compute, "distinct faces", args.table_size, &args.table));
    compute_fill(compute, args.table, 0xff, args.table_size * sizeof *args.table);
    LAUNCH(compute, ray_tree_note_faces, shape->count, &args);
    LAUNCH(compute, ray_tree_face_boxes, shape->count, &args);
    compute_free(compute, args.table);
    TRY(bvh_build(compute, args.boxes, shape->count, BVH_FOR_RAYS, bvh));
    compute_free(compute, args.boxes);
    return STATUS_OK;
}

static Status rank_wide_nodes(Compute *compute, int64_t node_count, WidenArgs *args)
{
    const uint32_t stays = 1;
    TRY(DEVICE_NEW(compute, "ray node ranks", node_count + 1, &args->ranks));
    compute_fill(compute, args->ranks, 0, (size_t)(node_count + 1) * sizeof *args->ranks);
    TRY(compute_upload(compute, &args->ranks[node_count - 1], &stays, sizeof stays));
    BVH_PASS_DOWN(compute, &args->bvh, ray_tree_choose, args);
    TRY(compute_scan(compute, args->ranks, args->ranks, node_count + 1));
    return compute_download(compute, &args->wide_count, &args->ranks[node_count], sizeof args->wide_count);
}

static Status copy_for_packets(Compute *compute, int64_t node_count, RayTree *tree)
{
    PacketNodesArgs args = {*tree};
    TRY(DEVICE_NEW(compute, "packet nodes", 2 * node_count, &args.corners));
    LAUNCH(compute, ray_tree_copy_for_packets, node_count * GPU_NODE_WIDTH, &args);
    tree->packet_nodes = args.corners;
    return STATUS_OK;
}

Status ray_tree_build(Compute *compute, const Shape *shape, RayTree *tree)
{
    WidenArgs args = {.shape = *shape};
    TRY(build_binary(compute, shape, &args.bvh));
    int64_t node_count = max_i64((int64_t)args.bvh.count - 1, 1);
    TRY(rank_wide_nodes(compute, node_count, &args));
    TRY(compute_alloc(compute, "ray nodes", args.wide_count * node_bytes(compute->tuning), &args.nodes));
    TRY(DEVICE_NEW(compute, "ray triangles", args.bvh.count + RAY_LEAF_TRIANGLES, &args.triangles));
    compute_fill(compute, args.triangles + args.bvh.count, 0xff, RAY_LEAF_TRIANGLES * sizeof(RayTriangle));
    TRY(DEVICE_NEW(compute, "triangles of faces", shape->count, &args.triangle_of_face));
    LAUNCH(compute, ray_tree_write, node_count, &args);
    compute_free(compute, args.ranks);
    bvh_free(compute, &args.bvh);
    *tree = (RayTree){args.nodes, args.triangles, args.triangle_of_face, args.bvh.count};
    return compute->tuning->has_warps ? copy_for_packets(compute, args.wide_count, tree) : STATUS_OK;
}
