#include "daemon/engine/slabs.h"

#include "daemon/engine/cache.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/sink.h"

/* A slab takes about 10 ms to compute. If it is copied, it is also small enough for copies and kernels to overlap. But
 * it always has several times as many rows as its halo. */
static const double SLAB_NS = 1e7;
enum { COPIED_SLAB_BYTES = 64 << 20, ROWS_PER_HALO = 8 };

typedef struct {
    int64_t rows; /* in one slab */
    bool resident[SLAB_MOST_INPUTS], kept;
} Layout;

typedef struct {
    SlabQuery query;
    Job *job;
    int axis, input_count;
    int64_t most_rows; /* in one run */
    Layout best;
    size_t best_bytes;

    /* In one run: */
    Layout layout;
    const void *whole[SLAB_MOST_INPUTS];
    void *slots[SLAB_MOST_INPUTS][PIPELINE_SLOTS];
    Sink sinks[SLAB_MOST_OUTPUTS];
    Draft *draft;     /* or NULL */
    Moments *moments; /* on the device, if an output has its own */
} Driver;

static Block rows_block(const Driver *driver, int64_t first, int64_t count)
{
    const int64_t *size = driver->query.grid.size;
    Block block = {.size = {(int32_t)size[0], (int32_t)size[1], (int32_t)size[2]}};
    block.first[driver->axis] = (int32_t)first;
    block.size[driver->axis] = (int32_t)count;
    return block;
}

static int64_t cells_in(const Driver *driver, int64_t rows)
{
    return block_cells(rows_block(driver, 0, rows));
}

static Slab describe_slab(const Driver *driver, int64_t first, int64_t count)
{
    Slab slab = {.block = rows_block(driver, first, count)};
    for (int i = 0; i < driver->input_count; i++) {
        const SlabInput *input = &driver->query.inputs[i];
        int64_t from = input->reversed ? input->offset - (first + count - 1) : input->offset + first;
        slab.windows[i] = volume_window(&input->volume, input->axis, from, count, input->halo);
        slab.inputs[i] = input->volume;
        slab.inputs[i].held = slab.windows[i];
    }
    return slab;
}

/* A slab of so many rows whose windows are not cut short by an edge. */
static Slab largest_slab(const Driver *driver, int64_t rows)
{
    Slab slab = describe_slab(driver, 0, rows);
    for (int i = 0; i < driver->input_count; i++) {
        const SlabInput *input = &driver->query.inputs[i];
        slab.windows[i].size[input->axis] = (int32_t)min_i64(rows + 2 * input->halo, input->volume.size[input->axis]);
    }
    return slab;
}

static size_t window_bytes(const Slab *slab, int input)
{
    return (size_t)block_cells(slab->windows[input]) * volume_cell_bytes(&slab->inputs[input]);
}

static bool is_wanted(const Driver *driver, int output)
{
    return driver->query.outputs[output].dtype != DTYPE_NONE && job_wants(driver->job, output);
}

static bool has_own_moments(const Driver *driver, int output)
{
    const Array *cell = &driver->query.outputs[output];
    return output == driver->query.summarized && is_wanted(driver, output) && cell->dtype == DTYPE_F32 &&
           array_count(cell) == 1;
}

static size_t result_bytes(const Driver *driver, int64_t rows)
{
    size_t cell_bytes = 0;
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++)
        cell_bytes += is_wanted(driver, output) ? array_bytes(&driver->query.outputs[output]) : 0;
    return size_product((size_t)cells_in(driver, rows), cell_bytes);
}

static size_t layout_bytes(const Driver *driver, Layout layout)
{
    const SlabQuery *query = &driver->query;
    Slab slab = largest_slab(driver, layout.rows);
    size_t slots = layout.rows < driver->most_rows ? PIPELINE_SLOTS : 1;
    size_t bytes = query->held_bytes + sizeof(Moments) +
                   max_size(query->scratch_bytes(&slab, query->context), output_tally_bytes(block_cells(slab.block)));
    for (int i = 0; i < driver->input_count; i++)
        bytes += layout.resident[i] ? array_bytes(query->inputs[i].array) : slots * window_bytes(&slab, i);
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++)
        bytes += is_wanted(driver, output) ? sink_overhead_bytes(block_cells(slab.block)) : 0;
    return bytes + (layout.kept ? result_bytes(driver, driver->most_rows) : slots * result_bytes(driver, layout.rows));
}

static int64_t preferred_rows(const Driver *driver, Layout layout)
{
    double row_ns = driver->query.cell_ns * (double)cells_in(driver, 1) * driver->job->tuning->cell_slowdown;
    int64_t rows = (int64_t)(SLAB_NS / row_ns), halo = 0;
    size_t copied = layout.kept ? 0 : result_bytes(driver, 1);
    Slab slab = largest_slab(driver, 1);
    for (int i = 0; i < driver->input_count; i++) {
        const SlabInput *input = &driver->query.inputs[i];
        copied += layout.resident[i] ? 0 : window_bytes(&slab, i) / (size_t)slab.windows[i].size[input->axis];
        halo = max_i64(halo, input->halo);
    }
    if (copied)
        rows = min_i64(rows, (int64_t)(COPIED_SLAB_BYTES / copied));
    rows = max_i64(rows, max_i64(ROWS_PER_HALO * halo, 1));
    return divide_up(driver->most_rows, divide_up(driver->most_rows, rows));
}

bool is_worth_holding(const Job *job, const Array *array)
{
    for (int i = 0; i < job->request.object_count; i++) {
        const Object *object = job->request.objects[i];
        for (int member = 0; object->has_handle && member < object->member_count; member++)
            if (object->members[member].array.buffer == array->buffer)
                return true;
    }
    return false;
}

Status slabs_plan(Job *job, const SlabQuery *query)
{
    Driver *driver;
    TRY(ARENA_ZEROED(&job->arena, 1, &driver));
    *driver = (Driver){*query, job, query->grid.rank - 1};
    job->driver = driver;
    int64_t rows = query->grid.size[driver->axis];
    const Parts *parts = &job->request.options.parts;
    driver->most_rows = parts->group.given ? min_i64(parts->size, rows) : rows;
    job->plan = (Plan){.result_bytes = result_bytes(driver, rows),
                       .gpu_ms = 1e-6 * query->cell_ns * (double)cells_in(driver, rows),
                       .rows = rows};
    if (job->plan.result_bytes > SIZE_MAX / 16)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the result would be larger than any memory; ask for fewer cells");
    if (job->plan.result_bytes == 0)
        return STATUS_OK;

    driver->best.kept = job_keeps_outputs(job);
    for (int i = 0; i < SLAB_MOST_INPUTS && query->inputs[i].array; i++, driver->input_count++)
        driver->best.resident[i] = is_worth_holding(job, query->inputs[i].array);
    driver->best.rows = preferred_rows(driver, driver->best);
    driver->best_bytes = job->plan.full_bytes = layout_bytes(driver, driver->best);
    job->plan.min_bytes = min_size(driver->best_bytes, layout_bytes(driver, (Layout){.rows = 1}));
    return STATUS_OK;
}

/* Without room for the best layout, everything passes through slots, which are as large as will fit. */
static Layout choose_layout(const Driver *driver, size_t room)
{
    if (room >= driver->best_bytes)
        return driver->best;
    Layout layout = {.rows = 1};
    for (int64_t most = preferred_rows(driver, layout); layout.rows < most;) {
        int64_t rows = layout.rows + divide_up(most - layout.rows, 2);
        if (layout_bytes(driver, (Layout){.rows = rows}) <= room)
            layout.rows = rows;
        else
            most = rows - 1;
    }
    return layout;
}

/* A window that is cut along x is not contiguous, so it is gathered on the host first. */
static Status upload_columns(Compute *compute, Stream *stream, const uint8_t *host, const Volume *volume, void *device)
{
    size_t cell = volume_cell_bytes(volume), run = cell * (size_t)volume->held.size[0];
    size_t rows = (size_t)volume->size[1] * (size_t)volume->size[2];
    uint8_t *gathered;
    TRY(host_alloc(rows * run, &gathered));
    for (size_t row = 0; row < rows; row++)
        memcpy(gathered + row * run, host + cell * (row * (size_t)volume->size[0] + (size_t)volume->held.first[0]),
               run);
    Status status = transfer_upload(compute, stream, device, gathered, rows * run);
    host_free(gathered);
    return status;
}

Status upload_window(Compute *compute, Stream *stream, const Array *array, const Volume *volume, void *device)
{
    const uint8_t *host = array_data(array);
    const Block *held = &volume->held;
    if (held->size[0] < volume->size[0])
        return block_cells(*held) ? upload_columns(compute, stream, host, volume, device) : STATUS_OK;
    int axis = held->size[1] < volume->size[1] ? 1 : 2;
    int32_t size = volume->size[axis], first = border_cell(BORDER_WRAP, size, held->first[axis]);
    size_t row = array_bytes(array) / (size_t)size, to_end = row * (size_t)min_i(held->size[axis], size - first);
    TRY(transfer_upload(compute, stream, device, host + row * (size_t)first, to_end));
    return transfer_upload(compute, stream, (uint8_t *)device + to_end, host, row * (size_t)held->size[axis] - to_end);
}

/* A chunk's rows, counted from the first of the run. */
static Rows chunk_rows(const Driver *driver, int64_t chunk)
{
    int64_t first = chunk * driver->layout.rows;
    return (Rows){first, min_i64(driver->layout.rows, driver->job->rows.count - first)};
}

static Slab chunk_slab(const Driver *driver, int64_t chunk)
{
    Rows rows = chunk_rows(driver, chunk);
    Slab slab = describe_slab(driver, driver->job->rows.first + rows.first, rows.count);
    for (int i = 0; i < driver->input_count; i++) {
        slab.inputs[i].data = driver->whole[i] ? driver->whole[i] : driver->slots[i][chunk % PIPELINE_SLOTS];
        if (driver->whole[i])
            slab.inputs[i].held = volume_whole(&slab.inputs[i]);
    }
    return slab;
}

static Status stage_in(void *context, int64_t chunk, Stream *stream)
{
    const Driver *driver = context;
    Slab slab = chunk_slab(driver, chunk);
    for (int i = 0; i < driver->input_count; i++)
        if (!driver->whole[i])
            TRY(upload_window(driver->job->compute, stream, driver->query.inputs[i].array, &slab.inputs[i],
                              driver->slots[i][chunk % PIPELINE_SLOTS]));
    return STATUS_OK;
}

static Status compute_slab(void *context, int64_t chunk)
{
    Driver *driver = context;
    const SlabQuery *query = &driver->query;
    Job *job = driver->job;
    Slab slab = chunk_slab(driver, chunk);
    int64_t first = cells_in(driver, chunk_rows(driver, chunk).first), mark = compute_mark(job->compute);
    int64_t cells = block_cells(slab.block), repeated = max_i64(cells_in(driver, job->rows.repeated) - first, 0);
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++)
        slab.outputs[output] = is_wanted(driver, output) ? sink_chunk(&driver->sinks[output], chunk, first) : NULL;
    slab.summarized.values = slab.outputs[query->summarized];
    slab.summarized.moments = repeated ? NULL : driver->moments;

    compute_stage(job->compute, job->request.method->name);
    TRY(query->run(job->compute, &slab, query->context));
    compute_free_since(job->compute, mark);
    if (driver->moments && repeated < cells) {
        FloatOutput fresh = {slab.summarized.values + repeated, driver->moments, slab.summarized.tallied};
        TRY(output_tally(job->compute, &fresh, cells - repeated));
    }
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++)
        if (is_wanted(driver, output))
            sink_summarize(&driver->sinks[output], chunk, first, cells);
    return STATUS_OK;
}

static Status stage_out(void *context, int64_t chunk, Stream *stream)
{
    Driver *driver = context;
    Rows rows = chunk_rows(driver, chunk);
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++)
        if (is_wanted(driver, output))
            TRY(sink_stage_out(&driver->sinks[output], chunk, cells_in(driver, rows.first),
                               cells_in(driver, rows.count), stream));
    draft_advance(driver->draft, cells_in(driver, rows.first + rows.count));
    return STATUS_OK;
}

static Status open_inputs(Driver *driver, int64_t chunks)
{
    Slab slab = largest_slab(driver, driver->layout.rows);
    for (int i = 0; i < driver->input_count; i++) {
        const Array *array = driver->query.inputs[i].array;
        driver->whole[i] = NULL;
        TRY(driver->layout.resident[i] ? cache_array(driver->job, array, &driver->whole[i])
                                       : buffer_fetch(array->buffer));
    }
    for (int i = 0; i < driver->input_count; i++)
        for (int slot = 0; !driver->whole[i] && slot < min_i64(chunks, PIPELINE_SLOTS); slot++)
            TRY(compute_alloc(driver->job->compute, "input slab", window_bytes(&slab, i), &driver->slots[i][slot]));
    return STATUS_OK;
}

static Status open_outputs(Driver *driver, const Object *result)
{
    Job *job = driver->job;
    SinkShape shape = {cells_in(driver, job->rows.count),
                       cells_in(driver, min_i64(driver->layout.rows, job->rows.count)),
                       cells_in(driver, job->rows.repeated), driver->layout.kept};
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++) {
        const Array *cell = &driver->query.outputs[output];
        Array layout = object_field_layout(result, cell->dtype, 0);
        for (int axis = 0; axis < cell->rank; axis++)
            layout.shape[layout.rank++] = cell->shape[axis];
        shape.has_own_moments = has_own_moments(driver, output);
        if (is_wanted(driver, output))
            TRY(sink_open(&driver->sinks[output], job, job->request.method->outputs[output].name, layout, shape));
    }
    if (has_own_moments(driver, driver->query.summarized))
        TRY(transfer_alloc_zeroed(job->compute, "moments", sizeof(Moments), &driver->moments));
    return STATUS_OK;
}

static Status close_outputs(Driver *driver, Object *result)
{
    Job *job = driver->job;
    if (driver->moments) {
        Moments moments;
        TRY(compute_download(job->compute, &moments, driver->moments, sizeof moments));
        summary_add_moments(job, driver->sinks[driver->query.summarized].name, moments);
    }
    for (int output = 0; output < SLAB_MOST_OUTPUTS; output++)
        if (is_wanted(driver, output))
            TRY(sink_close(&driver->sinks[output], result));
    return STATUS_OK;
}

Block slabs_block(const Job *job)
{
    return rows_block(job->driver, job->rows.first, job->rows.count);
}

Status slabs_run(Job *job, Object *result)
{
    Driver *driver = job->driver;
    TRY(object_copy_attributes(result, driver->query.like));
    result->grid = grid_block(&driver->query.grid, slabs_block(job));
    int64_t chunks = 0;
    if (job->plan.result_bytes) {
        driver->layout = choose_layout(driver, job->granted_bytes);
        chunks = divide_up(job->rows.count, driver->layout.rows);
        TRY(open_inputs(driver, chunks));
    }
    TRY(open_outputs(driver, result));
    TRY(sinks_show_draft(job, driver->sinks, SLAB_MOST_OUTPUTS, chunks, result, &driver->draft));
    TRY(pipeline_run(job->compute, &(Pipeline){driver, stage_in, compute_slab, stage_out}, chunks));
    return close_outputs(driver, result);
}

Grid grid_block(const Grid *grid, Block block)
{
    Grid part = *grid;
    Affine to_world = grid_affine(grid);
    DVec3 origin = affine_point(&to_world, dvec3(block.first[0], block.first[1], block.first[2]));
    for (int axis = 0; axis < 3; axis++) {
        part.origin[axis] = dvec3_at(origin, axis);
        part.size[axis] = block.size[axis];
    }
    return part;
}
