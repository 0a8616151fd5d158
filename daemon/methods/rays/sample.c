/* A cloud spread evenly over a mesh. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/subset.h"
#include "daemon/methods/rays/sampling.h"
#include "protocol/formats/attributes.h"
#include "protocol/methods/rays.h"
#include "protocol/object_check.h"

/* Texture coordinates belong to a face's corners, and say nothing of a point in it. */
static bool is_carried(const Object *mesh, const Member *member)
{
    return object_is_face_field(mesh, member->name) && strcmp(member->name, "face_texcoord") != 0;
}

static Status carry_face_fields(Job *job, const Object *mesh, Object *cloud)
{
    const Array faces = *object_find(cloud, "index");
    for (const Member *member = mesh->members; member < mesh->members + mesh->member_count; member++) {
        if (!is_carried(mesh, member))
            continue;
        TRY(compute_wait(job->compute));
        TRY(buffer_fetch(faces.buffer));
        TRY(subset_gather(member, array_data(&faces), faces.shape[0], cloud));
    }
    for (const char *const *name = NAMES("object_names", "surface_names"); *name; name++)
        if (json_object_get(mesh->attributes, *name))
            TRY(object_set_attribute(cloud, *name, json_incref(json_object_get(mesh->attributes, *name))));
    return STATUS_OK;
}

static Status sample_plan(Job *job, const SampleRequest *request)
{
    Sampling *sampling;
    TRY(ARENA_NEW(&job->arena, 1, &sampling));
    job->prepared = sampling;
    TRY(sampling_open(request->mesh, "mesh", request->spacing, sampling));
    sampling->generator.keep = job->request.options.keep;
    job->plan = generator_plan(job, &sampling->generator);
    const Object *mesh = request->mesh;
    for (const Member *member = mesh->members; member < mesh->members + mesh->member_count; member++)
        if (is_carried(mesh, member))
            job->plan.result_bytes +=
                array_bytes(&member->array) / (size_t)sampling->mesh.count * (size_t)sampling->generator.count;
    return STATUS_OK;
}

static Status sample_run(Job *job, const SampleRequest *request, Object *result)
{
    TRY(sampling_run(job, job->prepared, job->granted_bytes, result));
    return carry_face_fields(job, request->mesh, result);
}

COMPUTE_HANDLER(sample, SampleRequest, INPUTS_ANYWHERE);
