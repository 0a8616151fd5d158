#include "daemon/methods/solids/winding_cache.h"

void winding_plan(const Job *job, const Target *mesh, double beta, SitesQuery *query)
{
    size_t building =
        max_size(target_shape_open_bytes(mesh), target_shape_bytes(mesh) + solid_build_bytes(mesh->count));
    CacheKey key = target_key(mesh, "solid");
    query->setup_bytes = max_size(query->setup_bytes, query->held_bytes + building);
    query->held_bytes += solid_bytes(mesh->count) + (size_t)mesh->count * sizeof(Dipole);
    query->setup_ms += cache_contains(job, &key) ? 0 : 1 + 3e-6 * (double)mesh->count;
    query->site_ns += fmin(beta * beta / 4, 1 + 0.005 * (double)mesh->count); /* at most a visit to every face */
}

static Status build_solid(Job *job, const void *mesh, void *solid)
{
    Shape shape;
    compute_stage(job->compute, "build solid");
    TRY(target_shape_open(job, mesh, &shape));
    TRY(solid_build(job->compute, &shape, solid));
    return target_shape_close(job, &shape);
}

static Status build_dipoles(Job *job, const void *solid, void *dipoles)
{
    DipolesArgs args = {.solid = *(const Solid *)solid};
    compute_stage(job->compute, "build dipoles");
    TRY(DEVICE_NEW(job->compute, "dipoles", args.solid.bvh.count, &args.dipoles));
    BVH_PASS_UP(job->compute, &args.solid.bvh, dipoles_join, &args);
    *(Dipole **)dipoles = args.dipoles;
    return STATUS_OK;
}

Status winding_open(Job *job, const Target *mesh, uint32_t most_edges, double beta, Winding *winding)
{
    const Solid *solid;
    CacheKey key = target_key(mesh, "solid");
    TRY(cache_derive(job, &key, sizeof *solid, build_solid, mesh, &solid));
    *winding = (Winding){*solid, .beta = (float)fmin(beta, 1e9)};
    if (solid->boundary_count <= most_edges)
        return STATUS_OK;

    const Dipole *const *dipoles;
    key = target_key(mesh, "dipoles");
    TRY(cache_derive(job, &key, sizeof *dipoles, build_dipoles, solid, &dipoles));
    winding->dipoles = *dipoles;
    return STATUS_OK;
}
