/* Points are sampled. Faces and segments are simplified by vertex clustering (Rossignac and Borrel 1993): space is cut
 * into cubes, the vertex nearest a cube's centre stands for all in it, and an element survives if its corners lie in
 * different cubes. That test needs no table, so the cubes' size is found by bisection on a sample of the elements. */
#include "daemon/methods/picture/decimate.h"

#include "common/numbers.h"
#include "daemon/engine/placement.h"
#include "daemon/methods/clouds/subset.h"
#include "protocol/object_check.h"

enum { SAMPLED = 1 << 15, BISECTIONS = 14 };

typedef struct {
    uint32_t *rows; /* NULL for all of them */
    int64_t count;
} Chosen;

static const char *elements_name(const Object *object)
{
    return object->kind == KIND_MESH ? "faces" : object->kind == KIND_POLYLINE ? "segments" : NULL;
}

int64_t element_count(const Object *object)
{
    return elements_name(object) ? object_find(object, elements_name(object))->shape[0] : object_site_count(object);
}

/* One from each of `taken` equal runs. Where it lies in its run is random, since a stride would beat with scan lines.
 */
static int64_t sampled_row(int64_t run, int64_t taken, int64_t count)
{
    int64_t first = run * count / taken, end = (run + 1) * count / taken;
    return first + (int64_t)(mix_bits((uint64_t)run + 1) % (uint64_t)(end - first));
}

static Status gather_member(const Member *member, Chosen chosen, Object *result)
{
    return chosen.rows ? subset_gather(member, chosen.rows, chosen.count, result)
                       : object_put(result, member->name, &member->array);
}

static Status gather(const Object *object, Chosen sites, Chosen elements, Object *result)
{
    for (const Member *member = object->members; member < object->members + object->member_count; member++) {
        bool is_elements = elements_name(object) && strcmp(member->name, elements_name(object)) == 0;
        bool is_narrow_field =
            object_is_field(object, member->name) && array_width(&member->array) <= DECIMATED_MOST_CHANNELS;
        if (is_elements || is_narrow_field || &member->array == object_positions(object))
            TRY(gather_member(member, is_elements || object_is_face_field(object, member->name) ? elements : sites,
                              result));
    }
    return STATUS_OK;
}

/* ---- Vertex clustering ---- */

typedef struct {
    Positions vertices;
    int64_t vertex_count;
    const int32_t *indices;
    int64_t count, corners; /* of the elements */
    Affine to_lengths;
    DVec3 low;
    double side; /* of a cube */
} Lattice;

/* A hash of 64 bits stands for the cube. It is never 0. */
static uint64_t cube_of(const Lattice *lattice, int64_t vertex, double *off_centre)
{
    DVec3 place = affine_point(&lattice->to_lengths, positions_get(lattice->vertices, vertex));
    place = dvec3_scale(dvec3_sub(place, lattice->low), 1 / lattice->side);
    uint64_t key = 0;
    *off_centre = 0;
    for (int axis = 0; axis < 3; axis++) {
        double along = dvec3_at(place, axis), whole = along > 0 && along < 0x1p62 ? floor(along) : 0;
        key = mix_bits(key + (uint64_t)whole + 0x9e3779b97f4a7c15u);
        *off_centre += (along - whole - 0.5) * (along - whole - 0.5);
    }
    return key | 1;
}

static bool all_differ(const uint64_t cubes[3], int64_t corners)
{
    return cubes[0] != cubes[1] && (corners == 2 || (cubes[0] != cubes[2] && cubes[1] != cubes[2]));
}

static double estimate_survivors(const Lattice *lattice)
{
    int64_t taken = min_i64(lattice->count, SAMPLED), survivors = 0;
    for (int64_t run = 0; run < taken; run++) {
        const int32_t *corners = lattice->indices + sampled_row(run, taken, lattice->count) * lattice->corners;
        uint64_t cubes[3] = {0};
        for (int64_t k = 0; k < lattice->corners; k++)
            cubes[k] = cube_of(lattice, corners[k], &(double){0});
        survivors += all_differ(cubes, lattice->corners);
    }
    return (double)survivors / (double)taken * (double)lattice->count;
}

/* The largest cubes that leave `wanted` elements or more. */
static void fit_cubes(Lattice *lattice, double diagonal, double wanted)
{
    double small = diagonal * 0x1p-32, large = diagonal;
    for (int i = 0; i < BISECTIONS; i++) {
        lattice->side = sqrt(small) * sqrt(large);
        *(estimate_survivors(lattice) >= wanted ? &small : &large) = lattice->side;
    }
    lattice->side = small;
}

/* Where even so more than `most` survive, as when one face is there many times, they are sampled. */
static Status find_survivors(Arena *arena, const Lattice *lattice, const uint64_t *cubes, int64_t most,
                             Chosen *elements)
{
    TRY(ARENA_NEW(arena, (size_t)lattice->count + 1, &elements->rows));
    int64_t count = 0;
    for (int64_t element = 0; element < lattice->count; element++) {
        uint64_t own[3] = {0};
        for (int64_t k = 0; k < lattice->corners; k++)
            own[k] = cubes[lattice->indices[element * lattice->corners + k]];
        if (all_differ(own, lattice->corners))
            elements->rows[count++] = (uint32_t)element;
    }
    elements->count = min_i64(count, most);
    for (int64_t run = 0; count > most && run < most; run++)
        elements->rows[run] = elements->rows[sampled_row(run, most, count)];
    return STATUS_OK;
}

typedef struct {
    uint64_t cube;    /* 0 while the slot is free */
    float off_centre; /* of the vertex that stands for it so far */
    int32_t number;   /* in the result */
} Cluster;

static Cluster *find_cluster(Cluster *table, uint64_t size, uint64_t cube)
{
    uint64_t slot = (cube >> 32) * size >> 32;
    while (table[slot].cube && table[slot].cube != cube)
        slot = slot + 1 == size ? 0 : slot + 1;
    return &table[slot];
}

static Status cluster_vertices(Job *job, const Object *object, const Lattice *lattice, int64_t most, Object *result)
{
    Arena *arena = &job->compute->arena;
    uint64_t *cubes;
    float *off_centres;
    TRY(ARENA_NEW(arena, (size_t)lattice->vertex_count, &cubes));
    TRY(ARENA_NEW(arena, (size_t)lattice->vertex_count, &off_centres));
#pragma omp parallel for if (lattice->vertex_count > 65536)
    for (int64_t vertex = 0; vertex < lattice->vertex_count; vertex++) {
        double off_centre;
        cubes[vertex] = cube_of(lattice, vertex, &off_centre);
        off_centres[vertex] = (float)off_centre;
    }
    Chosen elements, sites = {0};
    TRY(compute_progress(job->compute, 0.3));
    TRY(find_survivors(arena, lattice, cubes, most, &elements));

    int64_t corner_count = elements.count * lattice->corners;
    size_t most_clusters = (size_t)min_i64(corner_count, lattice->vertex_count), size = most_clusters * 3 / 2 + 1;
    Cluster *table;
    int32_t *numbers;
    TRY(ARENA_ZEROED(arena, size, &table));
    TRY(ARENA_NEW(arena, most_clusters + 1, &sites.rows));
    TRY(ARENA_NEW(arena, (size_t)corner_count + 1, &numbers));
    for (int64_t i = 0; i < corner_count; i++) {
        int32_t vertex =
            lattice->indices[elements.rows[i / lattice->corners] * lattice->corners + i % lattice->corners];
        Cluster *cluster = find_cluster(table, size, cubes[vertex]);
        if (!cluster->cube) {
            *cluster = (Cluster){cubes[vertex], off_centres[vertex], (int32_t)sites.count};
            sites.rows[sites.count++] = (uint32_t)vertex;
        }
        numbers[i] = cluster->number;
    }
    TRY(compute_progress(job->compute, 0.6));
    for (int64_t vertex = 0; vertex < lattice->vertex_count; vertex++) {
        Cluster *cluster = find_cluster(table, size, cubes[vertex]);
        if (cluster->cube && off_centres[vertex] < cluster->off_centre) {
            cluster->off_centre = off_centres[vertex];
            sites.rows[cluster->number] = (uint32_t)vertex;
        }
    }
    TRY(gather(object, sites, elements, result));
    memcpy(array_data(object_find(result, elements_name(object))), numbers, (size_t)corner_count * sizeof *numbers);
    return STATUS_OK;
}

static Status simplify(Job *job, const Object *object, const Affine *to_lengths, int64_t most, Object *result)
{
    const Array *vertices = object_positions(object), *elements = object_find(object, elements_name(object));
    DBox box;
    TRY(object_bounds(object, &box));
    box = affine_box(to_lengths, box);
    Lattice lattice = {positions_of(vertices, array_data(vertices)),
                       vertices->shape[0],
                       array_data(elements),
                       elements->shape[0],
                       elements->shape[1],
                       *to_lengths,
                       box.low};
    /* The estimate may be off by this many, at three standard deviations. */
    double doubt = 3 * sqrt((double)most * (double)lattice.count / SAMPLED);
    fit_cubes(&lattice, dvec3_length(dbox_size(box)), fmax(0.95 * (double)most - doubt, 0.25 * (double)most));
    return cluster_vertices(job, object, &lattice, most, result);
}

Status decimate(Job *job, const Object *object, const Affine *to_lengths, int64_t most, Object *result)
{
    int64_t count = element_count(object);
    if (count <= most)
        return gather(object, (Chosen){0}, (Chosen){0}, result);
    if (elements_name(object))
        return simplify(job, object, to_lengths, most, result);
    Chosen sites = {.count = most};
    TRY(ARENA_NEW(&job->compute->arena, (size_t)most, &sites.rows));
    for (int64_t run = 0; run < most; run++)
        sites.rows[run] = (uint32_t)sampled_row(run, most, count);
    return gather(object, sites, (Chosen){0}, result);
}
