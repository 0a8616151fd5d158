/* gradient and curvature. */
#include "daemon/engine/placement.h"
#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/dispatch.h"

_Static_assert((int)GRADIENT_OUTPUT_GRADIENT == GRADIENT_VECTOR &&
                   (int)GRADIENT_OUTPUT_MAGNITUDE == GRADIENT_MAGNITUDE &&
                   (int)CURVATURE_OUTPUT_MEAN == CURVATURE_MEAN &&
                   (int)CURVATURE_OUTPUT_GAUSSIAN == CURVATURE_GAUSSIAN && (int)CURVATURE_OUTPUT_K1 == CURVATURE_K1 &&
                   (int)CURVATURE_OUTPUT_K2 == CURVATURE_K2,
               "the kernels number the outputs as the methods do");
_Static_assert((int)DERIVATIVES_MOST_OUTPUTS <= SLAB_MOST_OUTPUTS, "a slab has room for them all");

typedef struct {
    DerivativesArgs args;                         /* what every slab shares */
    int64_t components[DERIVATIVES_MOST_OUTPUTS]; /* of one channel of each output */
} Derivatives;

static Status derivatives_slab(Compute *compute, Slab *slab, const void *context)
{
    const Derivatives *derivatives = context;
    DerivativesArgs args = derivatives->args;
    args.tiling.block = slab->block;
    for (int64_t channel = 0; channel < slab->inputs[0].channels; channel++) {
        args.input = volume_channel(slab->inputs[0], channel);
        for (int output = 0; output < DERIVATIVES_MOST_OUTPUTS; output++)
            if (slab->outputs[output])
                args.outputs[output] = (float *)slab->outputs[output] + channel * derivatives->components[output];
        TRY(grid_kernels(compute->tuning)->derivatives(compute, args, &slab->summarized));
    }
    return STATUS_OK;
}

static DerivativesArgs frame_of(const Grid *grid)
{
    const double right_angle_slack = 1e-6;
    Affine to_world = grid_affine(grid), for_slopes = affine_for_normals(&to_world);
    DerivativesArgs args = {.rank = grid->rank};
    float per_length[3];
    for (int i = 0; i < 3; i++) {
        DVec3 axis = affine_column(&to_world, i), next = affine_column(&to_world, (i + 1) % 3);
        per_length[i] = (float)(1 / dvec3_length(axis));
        args.skewed |= fabs(dvec3_dot(dvec3_unit(axis), dvec3_unit(next))) > right_angle_slack;
        for (int j = 0; j < 3; j++) {
            args.to_world[i][j] = (float)for_slopes.m[i][j];
            args.turned |= i != j && args.to_world[i][j] != 0;
        }
    }
    args.scales = jet_scales(per_length[0], per_length[1], per_length[2]);
    return args;
}

static Status plan_derivatives(Job *job, const GridRequest *request, bool curved)
{
    SlabQuery query;
    Derivatives *derivatives;
    TRY(grid_query(&request->input, &query));
    TRY(ARENA_NEW(&job->arena, 1, &derivatives));
    *derivatives = (Derivatives){frame_of(&query.grid), {1, 1, 1, 1}};
    derivatives->args.curved = curved;
    query.outputs[0].dtype = DTYPE_F32;
    for (int output = 1; output < DERIVATIVES_MOST_OUTPUTS; output++)
        query.outputs[output] = query.outputs[0];
    if (!curved) {
        Array *vector = &query.outputs[GRADIENT_VECTOR];
        if (query.grid.rank + vector->rank == ARRAY_MAX_RANK)
            return INVALID_FIELD("field", "has %d axes, and its gradient would have one too many", ARRAY_MAX_RANK);
        vector->shape[vector->rank++] = derivatives->components[GRADIENT_VECTOR] = query.grid.rank;
    }
    query.summarized = curved ? CURVATURE_MEAN : GRADIENT_MAGNITUDE;
    query.inputs[0].volume.border = BORDER_THIRD;
    query.inputs[0].halo = DERIVATIVES_HALO;
    query.run = derivatives_slab;
    query.context = derivatives;
    query.cell_ns *= 3;
    return slabs_plan(job, &query);
}

static Status gradient_plan(Job *job, const GridRequest *request)
{
    return plan_derivatives(job, request, false);
}

static Status curvature_plan(Job *job, const GridRequest *request)
{
    return plan_derivatives(job, request, true);
}

SLAB_HANDLER(gradient, GridRequest);
SLAB_HANDLER(curvature, GridRequest);
