#include "daemon/methods/rays/sampling.h"

#include "daemon/engine/placement.h"

static Status add_areas(const Target *mesh, double large_area, double *large, double *small)
{
    TRY(buffer_fetch(mesh->positions->buffer));
    TRY(buffer_fetch(mesh->indices->buffer));
    Positions vertices = positions_of(mesh->positions, array_data(mesh->positions));
    *large = *small = 0;
    for (int64_t face = 0; face < mesh->count; face++) {
        double area = dvec3_length(face_area_vector(face_at(vertices, array_data(mesh->indices), face)));
        *(area < large_area ? small : large) += area;
    }
    return STATUS_OK;
}

Status sampling_open(const Object *mesh, const char *field, double spacing, Sampling *sampling)
{
    const Target *target = &sampling->mesh;
    TRY(target_open(mesh, field, NULL, &sampling->mesh));
    double square = spacing * spacing, large_area = square * (1 - 1e-9), large, small;
    TRY(add_areas(target, large_area, &large, &small));
    if (large + small == 0)
        return INVALID_FIELD(field, "Its faces have no area, so there is nothing to sample.");

    /* Slivers left over from larger faces are not worth a point. */
    double on_large = large > 0 ? fmax(ceil(large / large_area - 1e-3), 1) : 0;
    double on_small = small > 1e-9 * large ? fmax(round(small / square), 1) : 0;
    if (!(on_large + on_small <= INT32_MAX))
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "A spacing of %g on an area of %g makes %.3g points, and the most is %d; "
                    "give a larger spacing.",
                    spacing, large + small, on_large + on_small, INT32_MAX);
    sampling->args = (SampleArgs){.vertices = positions_of(target->positions, NULL),
                                  .face_count = target->count,
                                  .to_local = target->to_local,
                                  .large_area = large_area,
                                  .large_density = large > 0 ? on_large / large : 0,
                                  .small_density = small > 0 ? on_small / small : 0};
    sampling->generator = (Generator){.arrays = {[SAMPLE_POINTS] = {"points", target->positions->dtype, 3},
                                                 [SAMPLE_NORMALS] = {"normals", DTYPE_F32, 3},
                                                 [SAMPLE_AREA] = {"area", DTYPE_F32},
                                                 [SAMPLE_INDEX] = {"index", DTYPE_I32}},
                                      .array_count = SAMPLE_ARRAYS,
                                      .count = (int64_t)(on_large + on_small),
                                      .held_bytes = array_bytes(target->positions) + array_bytes(target->indices) +
                                                    sample_allot_bytes(target->count)};
    return STATUS_OK;
}

Status sampling_run(Job *job, const Sampling *sampling, size_t granted_bytes, Object *cloud)
{
    SampleArgs args = sampling->args;
    compute_stage(job->compute, "allotting samples");
    TRY(cache_array(job, sampling->mesh.positions, &args.vertices.data));
    TRY(cache_array(job, sampling->mesh.indices, &args.faces));
    int64_t mark = compute_mark(job->compute);
    TRY(sample_allot(job->compute, &args));
    TRY(generator_run(job, &sampling->generator, &kernel_sample_points, &args.span, granted_bytes, cloud));
    compute_free_since(job->compute, mark);
    TRY(cache_let_go(job, args.vertices.data));
    TRY(cache_let_go(job, args.faces));
    return object_copy_place(cloud, sampling->mesh.object);
}
