/* gradient and curvature. */
#include "kernels/grid/derivatives.h"
#include "daemon/engine/placement.h"
#include "daemon/methods/grid/grid_input.h"
#include "protocol/object_check.h"

_Static_assert((int)DERIVATIVES_MOST_OUTPUTS <= SLAB_MOST_OUTPUTS, "a slab has room for them all");

/* A raster's scale on the ground changes from row to row in degrees, and in most maps of the world. It is taken in
 * bands of rows, across each of which it changes by no more than this. */
#define BAND_SCALE_CHANGE 2e-4

typedef struct {
    DerivativesArgs *bands; /* what the slabs share */
    int64_t band_count, band_rows;
    int64_t components[DERIVATIVES_MOST_OUTPUTS]; /* of one channel of each output */
} Derivatives;

static Status derive_block(Compute *compute, Slab *slab, const Derivatives *derivatives, DerivativesArgs args)
{
    args.tiling.block = slab->block;
    for (int64_t channel = 0; channel < slab->inputs[0].channels; channel++) {
        args.input = volume_channel(slab->inputs[0], channel);
        for (int output = 0; output < DERIVATIVES_MOST_OUTPUTS; output++)
            if (slab->outputs[output])
                args.outputs[output] = (float *)slab->outputs[output] + channel * derivatives->components[output];
        TRY(derivatives_run(compute, args, &slab->summarized));
    }
    return STATUS_OK;
}

static Status derivatives_slab(Compute *compute, Slab *slab, const void *context)
{
    const Derivatives *derivatives = context;
    if (derivatives->band_count == 1)
        return derive_block(compute, slab, derivatives, derivatives->bands[0]);
    const Block whole = slab->block;
    for (int32_t row = whole.first[1], end = row + whole.size[1]; row < end;) {
        int64_t band = row / derivatives->band_rows;
        int64_t entries_before = (int64_t)(row - whole.first[1]) * whole.size[0] * slab->inputs[0].channels;
        Slab part = *slab;
        part.summarized = (FloatOutput){0};
        part.block.first[1] = row;
        part.block.size[1] = (int32_t)min_i64((band + 1) * derivatives->band_rows, end) - row;
        for (int output = 0; output < DERIVATIVES_MOST_OUTPUTS; output++)
            if (part.outputs[output])
                part.outputs[output] = (float *)part.outputs[output] + entries_before * derivatives->components[output];
        TRY(derive_block(compute, &part, derivatives, derivatives->bands[band]));
        row += part.block.size[1];
    }
    return STATUS_OK;
}

/* `value_scale` multiplies the field, which changes no curvature. */
static DerivativesArgs args_on_ground(const Grid *grid, const Affine *ground, double value_scale)
{
    const double right_angle_slack = 1e-6;
    Affine to_map = grid_affine(grid), to_world = affine_compose(ground, &to_map);
    Affine for_slopes = affine_for_normals(&to_world);
    DerivativesArgs args = {.rank = grid->rank};
    float per_length[3];
    for (int i = 0; i < 3; i++) {
        DVec3 axis = affine_column(&to_world, i), next = affine_column(&to_world, (i + 1) % 3);
        per_length[i] = (float)(1 / dvec3_length(axis));
        args.skewed |= fabs(dvec3_dot(dvec3_unit(axis), dvec3_unit(next))) > right_angle_slack;
        for (int j = 0; j < 3; j++) {
            args.to_world[i][j] = (float)(value_scale * for_slopes.m[i][j]);
            args.turned |= i != j && args.to_world[i][j] != 0;
        }
    }
    args.scales = jet_scales(per_length[0], per_length[1], per_length[2]);
    return args;
}

/* At a share of a row's length, with the map's own x, also where that is mirrored. */
static Status ground_at(const Frame *frame, const Grid *grid, double share, double row, Affine *ground)
{
    Affine to_map = grid_affine(grid);
    TRY(frame_ground(frame, affine_point(&to_map, dvec3(share * (double)(grid->size[0] - 1), row, 0)), ground));
    ground->m[0][0] = fmax(fabs(ground->m[0][0]), 1e-9 * ground->m[1][1]); /* a pole has no width */
    ground->m[2][2] = grid->rank == 3 ? frame_height_scale(frame) : 1;
    return STATUS_OK;
}

static Status choose_band_rows(const Frame *frame, const Grid *grid, int64_t *band_rows)
{
    double last = (double)grid->size[1] - 1, per_row = 0;
    for (int end = 0; end < 2 && grid->rank == 2 && last > 0; end++) {
        double rows = fmax(last / 8, 1);
        Affine outer, inner;
        TRY(ground_at(frame, grid, 0.5, end * last, &outer));
        TRY(ground_at(frame, grid, 0.5, end ? last - rows : rows, &inner));
        per_row = fmax(per_row, ground_difference(&outer, &inner) / rows);
    }
    *band_rows = (int64_t)fmax(fmin(BAND_SCALE_CHANGE / per_row, last + 1), 1);
    return STATUS_OK;
}

static Status require_even_rows(const Frame *frame, const Grid *grid)
{
    for (int corner = 0; corner < 4; corner++) {
        double row = corner < 2 ? 0 : (double)grid->size[1] - 1;
        Affine middle, end;
        TRY(ground_at(frame, grid, 0.5, row, &middle));
        TRY(ground_at(frame, grid, corner % 2, row, &end));
        TRY(ground_require_even(&middle, &end, "raster"));
    }
    return STATUS_OK;
}

static Status measure_bands(Job *job, const GridRequest *request, bool curved, Derivatives *derivatives)
{
    const Frame *frame = job_frame(job);
    const Grid *grid = &request->input.grid->grid;
    const Member *field;
    TRY(object_pick_field(request->input.grid, request->input.field, &field));
    bool of_heights = !curved && grid->rank == 2 && names_find(NAMES("values", "height"), field->name) >= 0;
    TRY(require_even_rows(frame, grid));
    TRY(choose_band_rows(frame, grid, &derivatives->band_rows));
    derivatives->band_count = divide_up(grid->size[1], derivatives->band_rows);
    TRY(ARENA_NEW(&job->arena, derivatives->band_count, &derivatives->bands));
    for (int64_t band = 0; band < derivatives->band_count; band++) {
        int64_t first = band * derivatives->band_rows, end = min_i64(first + derivatives->band_rows, grid->size[1]);
        Affine ground;
        TRY(ground_at(frame, grid, 0.5, (double)(first + end - 1) / 2, &ground));
        derivatives->bands[band] = args_on_ground(grid, &ground, of_heights ? frame_height_scale(frame) : 1);
        derivatives->bands[band].curved = curved;
    }
    return STATUS_OK;
}

static Status plan_derivatives(Job *job, const GridRequest *request, bool curved)
{
    SlabQuery query;
    Derivatives *derivatives;
    TRY(grid_query(&request->input, &query));
    TRY(ARENA_NEW(&job->arena, 1, &derivatives));
    *derivatives = (Derivatives){.components = {1, 1, 1, 1}};
    TRY_FIELD("grid", measure_bands(job, request, curved, derivatives));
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
