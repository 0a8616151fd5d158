/* The surface of a volume. A volume that does not fit goes through in slabs, and a mesh that does not fit leaves for
 * the host in batches; either way the mesh is the same. */
#include "kernels/solids/isosurface.h"

#include "common/interruption.h"
#include "daemon/engine/feed.h"
#include "daemon/engine/job.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/sink.h"
#include "protocol/methods/solids.h"
#include "protocol/object_check.h"

enum {
    HALO_LAYERS = 3, /* one before a slab and two after it settle which vertices it has and shares */
    LEAST_MESH_ROOM = 256 << 10,
    MOST_SLAB_CELLS = UINT32_MAX / CUBE_MOST_TRIANGLES,
    VERTEX_BYTES = sizeof(DVec3),
    FACE_BYTES = 3 * sizeof(int32_t),
};

typedef struct {
    const Array *values;
    int64_t layers, layer_cells, layer_stretches;
    int64_t most_layers; /* in one slab, with its halo */
    size_t layer_bytes;
    bool inside_is_above;
} Volume;

typedef struct {
    uint32_t first, count;
} Numbers;

typedef struct {
    Job *job;
    const Volume *volume;
    Feed feed;
    IsoSlab slab;
    size_t mesh_room;

    /* The slab in hand, without its halo: */
    uint32_t first_stretch, end_stretch;
    Numbers slab_vertices, slab_faces;

    int64_t vertex_count, face_count; /* of the slabs before it */
    Writer *vertices, *faces;
} Extraction;

static int64_t scan_length(const Volume *volume, int64_t layers)
{
    return 2 * layers * volume->layer_stretches + 1;
}

static size_t work_bytes(const Volume *volume, int64_t layers)
{
    int64_t length = scan_length(volume, layers);
    return (size_t)(layers * volume->layer_stretches) * (sizeof(SampleBits) + sizeof(CutEdges)) +
           (size_t)(length + 1) * sizeof(uint32_t) + compute_scan_bytes(length) + CUBE_CASE_COUNT * sizeof(CubeCase);
}

static size_t streaming_bytes(const Volume *volume, int64_t layers)
{
    return (size_t)layers * volume->layer_bytes + work_bytes(volume, layers) + LEAST_MESH_ROOM;
}

static size_t resident_bytes(const Volume *volume)
{
    return array_bytes(volume->values) + work_bytes(volume, volume->most_layers) + LEAST_MESH_ROOM;
}

/* Each cut edge is one vertex. It belongs to four cubes at most, and a cube has fewer triangles than cut edges. */
static Status bound_mesh(const Job *job, size_t *bytes)
{
    const IsosurfaceRequest *request = job->fields;
    const Array *values = ((const Volume *)job->prepared)->values;
    const int64_t *size = request->grid->grid.size, strides[3] = {1, size[0], size[0] * size[1]};
    TRY(buffer_fetch(values->buffer));
    size_t cut = 0;
    for (int64_t row = 0, cell = 0; row < size[1] * size[2]; row++) {
        TRY(interruption_check());
        for (int64_t x = 0; x < size[0]; x++, cell++) {
            const bool has_next[3] = {x + 1 < size[0], row % size[1] + 1 < size[1], row / size[1] + 1 < size[2]};
            double here = array_get(values, cell) - request->level;
            for (int axis = 0; axis < 3; axis++) {
                double next = has_next[axis] ? array_get(values, cell + strides[axis]) - request->level : here;
                cut += (here < 0) != (next < 0) || (here > 0) != (next > 0);
            }
        }
    }
    *bytes = cut * (VERTEX_BYTES + 4 * FACE_BYTES);
    return STATUS_OK;
}

/* Whether fewer of the grid's outermost samples are above the level than below it. */
static Status is_border_below(const Grid *grid, const Array *values, double level, bool *below)
{
    const int64_t *size = grid->size;
    TRY(buffer_fetch(values->buffer));
    int64_t balance = 0;
    for (int64_t row = 0; row < size[1] * size[2]; row++) {
        int64_t y = row % size[1], z = row / size[1];
        bool is_outer = y == 0 || z == 0 || y == size[1] - 1 || z == size[2] - 1;
        for (int64_t x = 0; x < size[0]; x += is_outer ? 1 : max_i64(size[0] - 1, 1)) {
            double value = array_get(values, row * size[0] + x);
            balance += (value < level) - (value > level);
        }
    }
    *below = balance > 0;
    return STATUS_OK;
}

static Status choose_inside(const IsosurfaceRequest *request, const Member *field, bool *is_above)
{
    const Object *grid = request->grid;
    *is_above = request->inside == INSIDE_ABOVE;
    if (request->inside != INSIDE_AUTO || request->level == 0 || strcmp(field->name, "distance") == 0)
        return STATUS_OK;
    *is_above = object_text(grid, "space") || object_meta(grid, "mrc") || !dtype_is_float(field->array.dtype);
    return *is_above ? STATUS_OK : is_border_below(&grid->grid, &field->array, request->level, is_above);
}

static Status isosurface_plan(Job *job, const IsosurfaceRequest *request)
{
    const Grid *grid = &request->grid->grid;
    const Member *field;
    if (grid->rank != 3)
        return INVALID_FIELD("grid", "is 2D, and a surface needs a volume; give a grid of shape [nz, ny, nx]");
    TRY(object_pick_field(request->grid, request->field, &field));
    if (array_count(&field->array) != object_site_count(request->grid))
        return INVALID_FIELD("field", "\"%s\" has shape %s; choose a field with one value a cell", field->name,
                             array_shape_text(&field->array).text);

    Volume *volume;
    TRY(ARENA_NEW(&job->arena, 1, &volume));
    *volume = (Volume){&field->array, grid->size[2], grid->size[0] * grid->size[1],
                       divide_up(grid->size[0], STRETCH_SAMPLES) * grid->size[1]};
    volume->layer_bytes = (size_t)volume->layer_cells * dtype_size(field->array.dtype);
    TRY(choose_inside(request, field, &volume->inside_is_above));
    int64_t least_layers = min_i64(volume->layers, HALO_LAYERS + 1), layer_cells = max_i64(volume->layer_cells, 1);
    if (layer_cells > MOST_SLAB_CELLS / (HALO_LAYERS + 1) || volume->layers > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "a volume of shape %s is too wide; crop it into blocks",
                    array_shape_text(&field->array).text);
    int64_t slab_cells = min_i64(MOST_SLAB_CELLS, job->tuning->surface_cells);
    volume->most_layers = max_i64(least_layers, min_i64(volume->layers, slab_cells / layer_cells));

    /* The mesh's size is known only after counting. Smooth surfaces need about a quarter of this. */
    size_t mesh_bytes = 4 * (size_t)array_count(volume->values);
    job->prepared = volume;
    job->plan = (Plan){.min_bytes = streaming_bytes(volume, least_layers),
                       .full_bytes = resident_bytes(volume) + mesh_bytes,
                       .result_bytes = mesh_bytes / 4,
                       .gpu_ms = 2e-8 * (double)array_count(volume->values),
                       .bound_result = bound_mesh};
    return STATUS_OK;
}

/* Takes the job's memory; `*layers` is then how many a slab may have, with its halo. */
static Status open_slabs(Extraction *work, int64_t *layers)
{
    const Volume *volume = work->volume;
    Compute *compute = work->job->compute;
    size_t granted = work->job->granted_bytes;
    bool resident = granted >= resident_bytes(volume);
    *layers = volume->most_layers;
    while (!resident && *layers > HALO_LAYERS + 1 && streaming_bytes(volume, *layers) > granted - granted / 4)
        *layers -= 1 + *layers / 16;
    work->mesh_room =
        granted + LEAST_MESH_ROOM - (resident ? resident_bytes(volume) : streaming_bytes(volume, *layers));

    TRY(feed_open(&work->feed, work->job, volume->values, volume->layer_bytes, resident ? FEED_WHOLE : *layers));
    TRY(compute_upload_new(compute, "cube cases", cube_cases(), CUBE_CASE_COUNT * sizeof(CubeCase), &work->slab.cases));
    TRY(compute_upload_new(compute, "rim flag", &(uint32_t){0}, sizeof(uint32_t), &work->slab.reaches_rim));
    TRY(DEVICE_NEW(compute, "sample bits", *layers * volume->layer_stretches, &work->slab.bits));
    TRY(DEVICE_NEW(compute, "cut edges", *layers * volume->layer_stretches, &work->slab.cuts));
    return DEVICE_NEW(compute, "starts", scan_length(volume, *layers), &work->slab.vertex_starts);
}

static Status read_numbers(const Extraction *work, const uint32_t *starts, Numbers *numbers)
{
    uint32_t end;
    TRY(compute_download(work->job->compute, &numbers->first, starts + work->first_stretch, sizeof end));
    TRY(compute_download(work->job->compute, &end, starts + work->end_stretch, sizeof end));
    numbers->count = end - numbers->first;
    return STATUS_OK;
}

/* Numbers the vertices and faces that start in layers `from` up to `to`. */
static Status count_slab(Extraction *work, int64_t from, int64_t to)
{
    const Volume *volume = work->volume;
    Compute *compute = work->job->compute;
    IsoSlab *slab = &work->slab;
    slab->first_layer = (int32_t)max_i64(from - 1, 0);
    slab->size[2] = (int32_t)(min_i64(to + HALO_LAYERS - 1, volume->layers) - slab->first_layer);
    int64_t stretches = slab->size[2] * volume->layer_stretches;
    slab->face_starts = slab->vertex_starts + stretches; /* so that one scan serves both */
    work->first_stretch = (uint32_t)((from - slab->first_layer) * volume->layer_stretches);
    work->end_stretch = (uint32_t)((to - slab->first_layer) * volume->layer_stretches);

    compute_stage(compute, "classify");
    TRY(feed_piece(&work->feed, slab->first_layer, slab->size[2], &slab->values));
    LAUNCH(compute, iso_classify, stretches, slab);
    compute_stage(compute, "count");
    LAUNCH(compute, iso_count, stretches, slab);
    compute_fill(compute, slab->face_starts + stretches, 0, sizeof(uint32_t));
    TRY(compute_scan(compute, slab->vertex_starts, slab->vertex_starts, 2 * stretches + 1));
    TRY(read_numbers(work, slab->vertex_starts, &work->slab_vertices));
    TRY(read_numbers(work, slab->face_starts, &work->slab_faces));
    if (work->vertex_count + work->slab_vertices.count > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the surface has over 2³¹ vertices; smooth, resample or crop the volume");
    compute_stage(compute, "emit");
    return STATUS_OK;
}

static void emit(const Extraction *work, Kernel *kernel, Numbers numbers, void *out)
{
    IsoEmitArgs args = {work->slab,
                        work->first_stretch,
                        numbers.first,
                        numbers.count,
                        .vertex_shift = (uint32_t)work->vertex_count - work->slab_vertices.first,
                        .out = out};
    compute_launch(work->job->compute, kernel, &args, work->end_stretch - work->first_stretch);
}

static Status emit_to_result(const Extraction *work, Kernel *kernel, Numbers numbers, Dtype dtype, const char *name,
                             Object *result)
{
    Array layout = ARRAY_OF(dtype, numbers.count, 3);
    void *out;
    TRY(compute_alloc(work->job->compute, name, array_bytes(&layout), &out));
    emit(work, kernel, numbers, out);
    return deliver_array(work->job, result, name, layout, out);
}

static Status emit_to_host(const Extraction *work, Kernel *kernel, Numbers numbers, size_t entry_bytes, Writer *writer)
{
    Compute *compute = work->job->compute;
    size_t batch_size = min_size(work->mesh_room / entry_bytes, numbers.count);
    void *out;
    TRY(compute_alloc(compute, "mesh batch", batch_size * entry_bytes, &out));
    for (size_t done = 0; done < numbers.count; done += batch_size) {
        Numbers batch = {numbers.first + (uint32_t)done, (uint32_t)min_size(batch_size, numbers.count - done)};
        void *host = writer_extend(writer, batch.count * entry_bytes);
        TRY(writer->status);
        emit(work, kernel, batch, out);
        TRY(compute_download(compute, host, out, batch.count * entry_bytes));
        TRY(compute_progress(compute, (double)work->slab.first_layer / (double)work->volume->layers));
    }
    compute_free(compute, out);
    return STATUS_OK;
}

static Status extract(Extraction *work, Object *result)
{
    int64_t layers = work->volume->layers, slab_layers = 0;
    bool is_empty = array_count(work->volume->values) == 0, stays_on_device = false;
    if (!is_empty)
        TRY(open_slabs(work, &slab_layers));
    int64_t step = slab_layers == layers ? layers : slab_layers - HALO_LAYERS;
    for (int64_t from = 0; from < layers && !is_empty; from += step) {
        TRY(compute_progress(work->job->compute, (double)from / (double)layers));
        TRY(count_slab(work, from, min_i64(from + step, layers)));
        Numbers vertices = work->slab_vertices, faces = work->slab_faces;
        stays_on_device = step == layers &&
                          (size_t)vertices.count * VERTEX_BYTES + (size_t)faces.count * FACE_BYTES <= work->mesh_room;
        if (stays_on_device) {
            TRY(emit_to_result(work, &kernel_iso_emit_vertices, vertices, DTYPE_F64, "vertices", result));
            TRY(emit_to_result(work, &kernel_iso_emit_faces, faces, DTYPE_I32, "faces", result));
        } else {
            TRY(emit_to_host(work, &kernel_iso_emit_vertices, vertices, VERTEX_BYTES, work->vertices));
            TRY(emit_to_host(work, &kernel_iso_emit_faces, faces, FACE_BYTES, work->faces));
        }
        work->vertex_count += vertices.count;
        work->face_count += faces.count;
    }
    if (stays_on_device)
        return STATUS_OK;
    TRY(object_adopt(result, "vertices", ARRAY_OF(DTYPE_F64, work->vertex_count, 3), work->vertices));
    return object_adopt(result, "faces", ARRAY_OF(DTYPE_I32, work->face_count, 3), work->faces);
}

static Status summarize(const Extraction *work, const Object *grid)
{
    Job *job = work->job;
    json_object_set_new(job->summary, "vertices", json_integer(work->vertex_count));
    json_object_set_new(job->summary, "faces", json_integer(work->face_count));
    if (work->face_count == 0) {
        JOB_WARN(job, "The mesh is empty: no cell has values on both sides of level %g.", work->slab.level);
        return STATUS_OK;
    }
    uint32_t reaches_rim;
    TRY(compute_download(job->compute, &reaches_rim, work->slab.reaches_rim, sizeof reaches_rim));
    const json_t *margin = object_meta(grid, "default_margin");
    if (reaches_rim && margin && work->slab.level > 0.999 * json_number_value(margin))
        return INVALID_FIELD("level",
                             "is %g, but the volume reaches only %g past its target, which cuts the surface open; "
                             "make the volume with a larger `margin`, or use `offset`",
                             work->slab.level, json_number_value(margin));
    if (reaches_rim)
        JOB_WARN(job, "The surface is open where it meets the edge of the grid. For a closed offset, use `offset`, or "
                      "make the volume with a `margin` larger than the level.");
    return STATUS_OK;
}

/* Wide enough for float32 to tell the vertices around one sample apart, unless that would show. */
static Status choose_end_gap(const Object *volume, double *gap)
{
    const double least = 1e-6, most = 0.025, *spacing = volume->grid.spacing;
    DBox box;
    TRY(object_bounds(volume, &box));
    DVec3 farthest = dvec3_max(box.high, dvec3_scale(box.low, -1));
    *gap = 0x1p-22 * fmax(farthest.x, fmax(farthest.y, farthest.z)) /
           fmin(fabs(spacing[0]), fmin(fabs(spacing[1]), fabs(spacing[2])));
    *gap = *gap > least && *gap < most ? *gap : least;
    return STATUS_OK;
}

static Status isosurface_run(Job *job, const IsosurfaceRequest *request, Object *result)
{
    const Grid *grid = &request->grid->grid;
    const Volume *volume = job->prepared;
    Extraction work = {job, volume,
                       .slab = {.dtype = volume->values->dtype,
                                .level = request->level,
                                .inside_is_above = volume->inside_is_above,
                                .size = {(int32_t)grid->size[0], (int32_t)grid->size[1]},
                                .row_stretches = (int32_t)divide_up(grid->size[0], STRETCH_SAMPLES),
                                .volume_layers = (int32_t)grid->size[2],
                                .to_world = grid_affine(grid)}};
    work.slab.mirrored = affine_determinant(&work.slab.to_world) < 0;
    TRY(choose_end_gap(request->grid, &work.slab.end_gap));
    TRY(writer_new(&job->arena, &work.vertices));
    TRY(writer_new(&job->arena, &work.faces));
    result->kind = KIND_MESH;
    TRY(object_copy_place(result, request->grid));
    TRY(extract(&work, result));
    return summarize(&work, request->grid);
}

COMPUTE_HANDLER(isosurface, IsosurfaceRequest, INPUTS_ANYWHERE);
