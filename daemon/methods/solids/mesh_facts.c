#include "daemon/methods/solids/mesh_facts.h"

#include "common/interruption.h"
#include "daemon/engine/placement.h"
#include "protocol/formats/parallel.h"

#include <stdlib.h>

enum { ITEMS_PER_CHECK = 1 << 16 };

/* Both halves of a wide product, which every bit of either factor reaches. The masks are NaNs, so no coordinate makes a
 * factor zero. */
static inline uint64_t mix(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)(a ^ 0x7ffa5c3d96e1b487u) * (b ^ 0xfff6b92d4c7e35a1u);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline uint64_t bits_of(double value)
{
    return *(uint64_t *)memcpy(&(uint64_t){0}, &(double){value + 0.0}, sizeof value); /* −0 is 0 */
}

static inline uint64_t hash_position(DVec3 position)
{
    return mix(mix(bits_of(position.x), bits_of(position.y)), bits_of(position.z));
}

static inline uint64_t hash_edge(uint64_t from, uint64_t to)
{
    return from == to ? 0 : mix(from + to, from ^ to);
}

typedef struct {
    Positions positions;
    const int32_t *corners;
    int64_t vertex_count, corner_count;
} Mesh;

static Status open_mesh(const Object *object, Mesh *mesh)
{
    const Array *vertices = object_find(object, "vertices"), *faces = object_find(object, "faces");
    TRY(buffer_fetch(vertices->buffer));
    TRY(buffer_fetch(faces->buffer));
    *mesh =
        (Mesh){positions_of(vertices, array_data(vertices)), array_data(faces), vertices->shape[0], array_count(faces)};
    return STATUS_OK;
}

typedef struct {
    double area, volume;         /* times 2 and 6 */
    uint64_t boundary, directed; /* sums of the edges' hashes, without and with their directions */
} FaceSums;

static inline void add_edge(FaceSums *sums, uint64_t from, uint64_t to)
{
    uint64_t hash = hash_edge(from, to);
    sums->boundary ^= hash;
    sums->directed += from < to ? hash : -hash;
}

static FaceSums sum_faces(const Mesh *mesh, DVec3 centre, int64_t first, int64_t end)
{
    FaceSums sums = {0};
    for (const int32_t *face = mesh->corners + 3 * first; face < mesh->corners + 3 * end; face += 3) {
        DVec3 a = positions_get(mesh->positions, face[0]), b = positions_get(mesh->positions, face[1]),
              c = positions_get(mesh->positions, face[2]), normal = dvec3_cross(dvec3_sub(b, a), dvec3_sub(c, a));
        sums.area += dvec3_length(normal);
        sums.volume += dvec3_dot(normal, dvec3_sub(a, centre));
        uint64_t at_a = hash_position(a), at_b = hash_position(b), at_c = hash_position(c);
        add_edge(&sums, at_a, at_b);
        add_edge(&sums, at_b, at_c);
        add_edge(&sums, at_c, at_a);
    }
    return sums;
}

/* A mesh has no boundary if every edge, by its ends' positions, is in an even number of faces. Then the edges' hashes
 * cancel; otherwise they do so once in 2^64 meshes. That needs no welding and no table of edges. */
Status mesh_measure(const Object *object, MeshMeasures *measures)
{
    Mesh mesh;
    DBox box;
    TRY(open_mesh(object, &mesh));
    TRY(object_bounds(object, &box));
    enum { PIECES = 64 };
    FaceSums sums[PIECES];
    int64_t faces = mesh.corner_count / 3;
#pragma omp parallel for if (faces > ITEMS_PER_CHECK)
    for (int piece = 0; piece < PIECES; piece++)
        sums[piece] = sum_faces(&mesh, dbox_centre(box), faces * piece / PIECES, faces * (piece + 1) / PIECES);
    uint64_t boundary = 0, directed = 0;
    double area = 0, volume = 0;
    for (int piece = 0; piece < PIECES; piece++) {
        boundary ^= sums[piece].boundary;
        directed += sums[piece].directed;
        area += sums[piece].area;
        volume += sums[piece].volume;
    }
    *measures =
        (MeshMeasures){area / 2, volume / 6, boundary == 0 && mesh.corner_count > 0, boundary == 0 && directed != 0};
    return STATUS_OK;
}

/* ---- Topology ---- */

/* Open addressing. A slot holds an item's number + 1, or 0. */
static Status new_table(Arena *arena, int64_t items, uint32_t **slots, uint64_t *mask)
{
    for (*mask = 15; *mask < (uint64_t)(items + items / 2);)
        *mask = 2 * *mask + 1;
    return ARENA_ZEROED(arena, *mask + 1, slots);
}

/* Gives each vertex the first that has its position. */
static Status find_firsts(Arena *arena, const Mesh *mesh, uint32_t *firsts)
{
    uint32_t *slots;
    uint64_t mask;
    TRY(new_table(arena, mesh->vertex_count, &slots, &mask));
    for (int64_t i = 0; i < mesh->vertex_count; i++) {
        if (i % ITEMS_PER_CHECK == 0)
            TRY(interruption_check());
        DVec3 position = positions_get(mesh->positions, i);
        uint64_t slot = hash_position(position) & mask;
        while (slots[slot] && !dvec3_equal(positions_get(mesh->positions, slots[slot] - 1), position))
            slot = (slot + 1) & mask;
        slots[slot] = slots[slot] ? slots[slot] : (uint32_t)i + 1;
        firsts[i] = slots[slot] - 1;
    }
    return STATUS_OK;
}

/* The same for each corner. */
static Status weld(Arena *arena, const Mesh *mesh, uint32_t *welded)
{
    uint32_t *firsts;
    TRY(ARENA_NEW(arena, mesh->vertex_count, &firsts));
    TRY(find_firsts(arena, mesh, firsts));
    for (int64_t i = 0; i < mesh->corner_count; i++)
        welded[i] = firsts[mesh->corners[i]];
    return STATUS_OK;
}

static Status new_sets(Arena *arena, int64_t count, uint32_t **parents)
{
    TRY(ARENA_NEW(arena, count, parents));
    for (int64_t i = 0; i < count; i++)
        (*parents)[i] = (uint32_t)i;
    return STATUS_OK;
}

static uint32_t root_of(uint32_t *parents, uint32_t item)
{
    while (parents[item] != item)
        item = parents[item] = parents[parents[item]];
    return item;
}

/* Returns whether they were apart. */
static bool unite(uint32_t *parents, uint32_t one, uint32_t other)
{
    one = root_of(parents, one);
    other = root_of(parents, other);
    parents[one > other ? one : other] = one > other ? other : one;
    return one != other;
}

static uint32_t next_corner(uint32_t corner)
{
    return corner % 3 == 2 ? corner - 2 : corner + 1;
}

/* The corners around each welded vertex. */
typedef struct {
    const Mesh *mesh;
    uint32_t *firsts;
    uint32_t *starts; /* of each vertex's `corners`, and the end */
    uint32_t *corners;
    bool is_manifold;
} Stars;

static uint32_t vertex_at(const Stars *stars, uint32_t corner)
{
    return stars->firsts[stars->mesh->corners[corner]];
}

static Status list_stars(Arena *arena, Stars *stars)
{
    const Mesh *mesh = stars->mesh;
    TRY(ARENA_ZEROED(arena, mesh->vertex_count + 1, &stars->starts));
    TRY(ARENA_NEW(arena, mesh->corner_count, &stars->corners));
    for (uint32_t corner = 0; corner < mesh->corner_count; corner++)
        stars->starts[vertex_at(stars, corner)]++;
    for (int64_t vertex = 0; vertex < mesh->vertex_count; vertex++)
        stars->starts[vertex + 1] += stars->starts[vertex];
    for (uint32_t corner = 0; corner < mesh->corner_count; corner++) {
        if (corner % ITEMS_PER_CHECK == 0)
            TRY(interruption_check());
        stars->corners[--stars->starts[vertex_at(stars, corner)]] = corner;
    }
    return STATUS_OK;
}

/* The edge that lies opposite a corner. */
typedef struct {
    uint32_t from, to;
} RimEdge;

enum { SHORT_RIM = 32 };

static int compare_rim_edges(const void *a, const void *b)
{
    const RimEdge *left = a, *right = b;
    return (left->from > right->from) - (left->from < right->from);
}

static void sort_rim(RimEdge *rim, uint32_t count)
{
    if (count > SHORT_RIM) {
        qsort(rim, count, sizeof *rim, compare_rim_edges);
        return;
    }
    for (uint32_t i = 1, at; i < count; i++) {
        RimEdge edge = rim[i];
        for (at = i; at > 0 && rim[at - 1].from > edge.from; at--)
            rim[at] = rim[at - 1];
        rim[at] = edge;
    }
}

/* Whether the edges are one path or one loop. The `to` of each becomes the place of the next, or `count`. */
static bool is_one_chain(RimEdge *rim, uint32_t count)
{
    sort_rim(rim, count);
    uint32_t ends = 0, unreached = 0; /* the places that are led to cancel, which leaves the head of a path */
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0 && rim[i].from == rim[i - 1].from)
            return false;
        const RimEdge *next = bsearch(&(RimEdge){rim[i].to}, rim, count, sizeof *rim, compare_rim_edges);
        rim[i].to = next ? (uint32_t)(next - rim) : count;
        ends += !next;
        unreached ^= i ^ (next ? rim[i].to : 0);
    }
    uint32_t head = ends ? unreached : 0, steps = 0, at = head;
    for (; at < count && steps < count && (steps == 0 || at != head); steps++)
        at = rim[at].to;
    return steps == count && at == (ends ? count : head);
}

static bool is_one_fan(const Stars *stars, uint32_t vertex, RimEdge *rim, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t next = next_corner(stars->corners[stars->starts[vertex] + i]);
        rim[i] = (RimEdge){vertex_at(stars, next), vertex_at(stars, next_corner(next))};
        if (rim[i].from == vertex)
            return false;
    }
    return is_one_chain(rim, count);
}

static Status check_fans(void *context, int worker, int64_t block)
{
    Stars *stars = context;
    int64_t first = block * ITEMS_PER_CHECK, end = min_i64(first + ITEMS_PER_CHECK, stars->mesh->vertex_count);
    for (int64_t vertex = first; vertex < end && __atomic_load_n(&stars->is_manifold, __ATOMIC_RELAXED); vertex++) {
        uint32_t count = stars->starts[vertex + 1] - stars->starts[vertex];
        RimEdge short_rim[SHORT_RIM], *long_rim = NULL;
        if (count > SHORT_RIM)
            TRY(host_alloc(count * sizeof *long_rim, &long_rim));
        if (!is_one_fan(stars, (uint32_t)vertex, long_rim ? long_rim : short_rim, count))
            __atomic_store_n(&stars->is_manifold, false, __ATOMIC_RELAXED);
        host_free(long_rim);
    }
    return STATUS_OK;
}

static Status count_bodies(Arena *arena, const Stars *stars, int64_t *bodies)
{
    const Mesh *mesh = stars->mesh;
    uint32_t *parents;
    TRY(new_sets(arena, mesh->vertex_count, &parents));
    *bodies = 0;
    for (int64_t vertex = 0; vertex < mesh->vertex_count; vertex++)
        *bodies += stars->starts[vertex + 1] > stars->starts[vertex];
    for (uint32_t corner = 0; corner < mesh->corner_count; corner += 3) {
        if (corner % ITEMS_PER_CHECK == 0)
            TRY(interruption_check());
        *bodies -= unite(parents, vertex_at(stars, corner), vertex_at(stars, corner + 1));
        *bodies -= unite(parents, vertex_at(stars, corner), vertex_at(stars, corner + 2));
    }
    return STATUS_OK;
}

static Status find_topology(Arena *arena, const Mesh *mesh, MeshTopology *topology)
{
    Stars stars = {mesh, .is_manifold = true};
    int64_t blocks = (mesh->vertex_count + ITEMS_PER_CHECK - 1) / ITEMS_PER_CHECK;
    TRY(ARENA_NEW(arena, mesh->vertex_count, &stars.firsts));
    TRY(find_firsts(arena, mesh, stars.firsts));
    TRY(list_stars(arena, &stars));
    TRY(parallel_blocks(blocks, parallel_workers(blocks), check_fans, &stars));
    topology->is_manifold = stars.is_manifold;
    return count_bodies(arena, &stars, &topology->bodies);
}

Status mesh_topology(const Object *object, MeshTopology *topology)
{
    Mesh mesh;
    TRY(open_mesh(object, &mesh));
    if (mesh.corner_count >= UINT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the mesh has over %u faces, too many to describe", UINT32_MAX / 3);
    Arena arena = {0};
    Status status = find_topology(&arena, &mesh, topology);
    arena_release(&arena);
    return status;
}

/* ---- Winding ---- */

#define UNPAIRED UINT32_MAX
#define CROWDED (UINT32_MAX - 1)

/* An edge in either direction, within one of the mesh's objects. */
static uint64_t edge_key(const uint32_t *ends, const Array *objects, uint32_t corner)
{
    uint64_t from = ends[corner], to = ends[next_corner(corner)];
    return mix(from < to ? from << 32 | to : to << 32 | from, objects ? bits_of(array_get(objects, corner / 3)) : 0);
}

static bool is_degenerate(const uint32_t *face)
{
    return face[0] == face[1] || face[1] == face[2] || face[2] == face[0];
}

/* Pairs the edges that have no partner yet, wherever just two of them have the same `ends`. */
static Status pair_edges(Arena *arena, const Mesh *mesh, const uint32_t *ends, const uint32_t *welded,
                         const Array *objects, uint32_t *partners)
{
    uint32_t *slots;
    uint64_t mask;
    TRY(new_table(arena, mesh->corner_count, &slots, &mask));
    for (uint32_t corner = 0; corner < mesh->corner_count; corner++) {
        if (corner % ITEMS_PER_CHECK == 0)
            TRY(interruption_check());
        if (partners[corner] != UNPAIRED || is_degenerate(welded + corner - corner % 3))
            continue;
        uint64_t key = edge_key(ends, objects, corner), slot = key & mask;
        while (slots[slot] && edge_key(ends, objects, slots[slot] - 1) != key)
            slot = (slot + 1) & mask;
        uint32_t first = slots[slot] - 1;
        if (!slots[slot]) {
            slots[slot] = corner + 1;
        } else if (partners[first] == UNPAIRED) {
            partners[first] = corner;
            partners[corner] = first;
        } else if (partners[first] != CROWDED) {
            partners[partners[first]] = CROWDED;
            partners[first] = CROWDED;
        }
    }
    return STATUS_OK;
}

/* Lists the faces that hang together with `shell[0]`, and gives each the sign that winds it as that one is. Returns how
 * many they are, and their volume with those signs: NaN unless they are closed and can be wound alike. */
static int64_t walk_shell(const Mesh *mesh, const uint32_t *welded, const uint32_t *partners, int8_t *signs,
                          uint32_t *shell, double *volume)
{
    DVec3 origin = positions_get(mesh->positions, mesh->corners[3 * *shell]);
    int64_t count = 1;
    signs[*shell] = 1;
    *volume = 0;
    for (int64_t i = 0; i < count; i++) {
        DVec3 at[3];
        for (uint32_t face = shell[i], corner = 3 * face; corner < 3 * face + 3; corner++) {
            at[corner % 3] = dvec3_sub(positions_get(mesh->positions, mesh->corners[corner]), origin);
            uint32_t partner = partners[corner];
            int sign = partner < CROWDED && welded[partner] == welded[corner] ? -signs[face] : signs[face];
            if (partner >= CROWDED || signs[partner / 3] == -sign)
                *volume = NAN;
            else if (!signs[partner / 3])
                signs[shell[count++] = partner / 3] = (int8_t)sign;
        }
        *volume += signs[shell[i]] * dvec3_dot(at[0], dvec3_cross(at[1], at[2]));
    }
    return count;
}

/* A sign for each face: -1 if it must be turned over. Edges are paired by their vertices, and what is left by their
 * positions, so neither solids that touch nor a mesh that is not welded are taken for open. */
static Status find_signs(Arena *arena, const Mesh *mesh, const Array *objects, int8_t *signs)
{
    uint32_t *welded, *partners, *shell;
    TRY(ARENA_NEW(arena, mesh->corner_count, &welded));
    TRY(ARENA_NEW(arena, mesh->corner_count, &partners));
    TRY(ARENA_NEW(arena, mesh->corner_count / 3, &shell));
    memset(partners, 0xff, (size_t)mesh->corner_count * sizeof *partners);
    TRY(weld(arena, mesh, welded));
    TRY(pair_edges(arena, mesh, (const uint32_t *)mesh->corners, welded, objects, partners));
    TRY(pair_edges(arena, mesh, welded, welded, objects, partners));
    for (uint32_t face = 0; face < mesh->corner_count / 3; face++) {
        double volume;
        *shell = face;
        int64_t count = signs[face] ? 0 : walk_shell(mesh, welded, partners, signs, shell, &volume);
        for (int64_t i = 0; i < count; i++)
            signs[shell[i]] = (int8_t)(volume > 0 ? signs[shell[i]] : volume < 0 ? -signs[shell[i]] : 1);
    }
    return STATUS_OK;
}

Status mesh_wound_outward(Arena *arena, const Object *object, const Object **outward)
{
    Mesh mesh;
    int8_t *signs;
    *outward = object;
    TRY(open_mesh(object, &mesh));
    if (mesh.corner_count >= CROWDED)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the mesh has over %u faces, too many to orient", CROWDED / 3);
    const Array *objects = object_find(object, "face_object");
    size_t faces = (size_t)mesh.corner_count / 3;
    TRY(ARENA_ZEROED(arena, faces, &signs));
    Arena scratch = {0};
    Status status = find_signs(&scratch, &mesh, objects && objects->rank == 1 ? objects : NULL, signs);
    arena_release(&scratch);
    if (status != STATUS_OK || !memchr(signs, -1, faces))
        return status;

    Object *turned;
    int32_t *corners;
    TRY(object_new_in(arena, KIND_MESH, &turned));
    TRY(object_copy(turned, object));
    TRY(object_add(turned, "faces", ARRAY_OF(DTYPE_I32, (int64_t)faces, 3), &corners));
    for (size_t i = 0; i < 3 * faces; i++)
        corners[i] = mesh.corners[signs[i / 3] < 0 ? i + 2 - 2 * (i % 3) : i];
    *outward = turned;
    return STATUS_OK;
}

Status mesh_as_solid(Arena *arena, const Object **mesh, MeshMeasures *measures)
{
    TRY(mesh_measure(*mesh, measures));
    if (!measures->is_wound_both_ways)
        return STATUS_OK;
    TRY(mesh_wound_outward(arena, *mesh, mesh));
    return mesh_measure(*mesh, measures);
}
