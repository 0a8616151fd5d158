#include "daemon/methods/solids/winding.h"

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

static const double SIGN_BETA = 2;

/* A grid's cells stand in straight rows, unless its values are heights. */
static bool has_rows(const Object *sites)
{
    return sites && sites->kind == KIND_GRID && (sites->grid.rank == 3 || !object_find(sites, "values"));
}

void winding_sign_plan(const Job *job, const Target *mesh, SitesQuery *query)
{
    winding_plan(job, mesh, SIGN_BETA, query);
    const Object *at = query->request->at.object;
    if (at && !has_rows(at))
        return;
    query->site_bytes += sizeof(uint32_t) + 1; /* the crossings, and their scan */
    query->held_bytes += sizeof(uint32_t) + compute_scan_bytes(1);
}

Status winding_sign_prepare(Job *job, const Target *mesh, double threshold, WindingSign *sign)
{
    bool rows = has_rows(sites_object(job));
    TRY(winding_open(job, mesh, rows ? SOLID_MOST_EDGES : SOLID_FEW_EDGES, SIGN_BETA, &sign->winding));
    sign->threshold = (float)threshold;
    sign->touch = (float)(2.5e-7 / mesh->scale);
    sign->by_rows = rows && !sign->winding.dipoles;
    return STATUS_OK;
}

static Line line_along(DVec3 direction)
{
    DVec3 along = dvec3_unit(direction);
    DVec3 u = dvec3_unit(dvec3_cross(fabs(along.z) < 0.7 ? dvec3(0, 0, 1) : dvec3(1, 0, 0), along));
    return (Line){vec3_from(u), vec3_from(dvec3_cross(along, u)), vec3_from(along)};
}

/* Longer runs visit the boundary less often, but keep a GPU waiting for the few threads that pass a hole. */
static int32_t cells_signed_together(const Tuning *tuning, const Solid *solid)
{
    return solid->boundary_count == 0 ? 1 : tuning->cells_signed_together;
}

static Status sign_rows(Compute *compute, const WindingSign *sign, const SiteChunk *chunk, float *distances)
{
    DVec3 step = affine_column(&chunk->to_local, 0);
    WindingRowsArgs args = {*chunk,
                            sign->winding.solid,
                            line_along(step),
                            dvec3_length(step),
                            .run_cells = cells_signed_together(compute->tuning, &sign->winding.solid),
                            .distances = distances,
                            .threshold = sign->threshold,
                            .touch = sign->touch};
    args.row_runs = (int32_t)divide_up(chunk->size[0], args.run_cells);
    int64_t rows = (int64_t)chunk->size[1] * chunk->size[2];
    TRY(DEVICE_NEW(compute, "crossings", chunk->count + 1, &args.crossings));
    compute_fill(compute, args.crossings, 0, (size_t)(chunk->count + 1) * sizeof *args.crossings);
    LAUNCH(compute, winding_cross_runs, rows * divide_up(chunk->size[0], WINDING_RUN_CELLS), &args);
    TRY(compute_scan(compute, args.crossings, args.crossings, chunk->count + 1));
    LAUNCH(compute, winding_sign_runs, rows * args.row_runs, &args);
    compute_free(compute, args.crossings);
    return STATUS_OK;
}

Status winding_sign_apply(Compute *compute, const WindingSign *sign, const SiteChunk *chunk, float *distances)
{
    compute_stage(compute, "sign");
    if (sign->by_rows)
        return sign_rows(compute, sign, chunk, distances);
    LAUNCH(compute, winding_sites, chunk->threads,
           &(WindingSitesArgs){*chunk, sign->winding, distances, sign->threshold, sign->touch});
    return STATUS_OK;
}
