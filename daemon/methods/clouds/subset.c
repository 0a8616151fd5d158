#include "daemon/methods/clouds/subset.h"

#include "daemon/engine/bulk.h"
#include "daemon/engine/cache.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/sink.h"
#include "protocol/object_check.h"
#include "protocol/text_field.h"

Status object_lengths(const Object *object, Affine *to_lengths)
{
    Frame frame;
    *to_lengths = affine_identity();
    if (frame_of(object, false, &frame) == STATUS_INVALID_ARGUMENT)
        return STATUS_OK; /* its crs is only a label */
    DBox box = dbox_empty();
    if (frame.in_degrees)
        TRY(cloud_bulk(object, &box));
    if (!dbox_is_empty(box))
        TRY(frame_ground(&frame, dbox_centre(box), to_lengths));
    to_lengths->m[2][2] = frame_height_scale(&frame);
    return STATUS_OK;
}

static const Array *elements_of(const Object *object)
{
    return object->kind == KIND_MESH       ? object_find(object, "faces")
           : object->kind == KIND_POLYLINE ? object_find(object, "segments")
                                           : NULL;
}

static bool gathers_on_device(const Job *job, const Object *object)
{
    return job->request.options.keep && object->kind == KIND_CLOUD && object->has_handle;
}

void subset_plan(Job *job, const Object *object, size_t choosing_bytes, double choosing_ms)
{
    const Array *elements = elements_of(object);
    size_t sites = (size_t)object_site_count(object), flags = sites + (elements ? (size_t)elements->shape[0] : 0) + 1;
    size_t runs = sites / LISTED_RUN + 2,
           listing = (runs + sites) * sizeof(uint32_t) + compute_scan_bytes((int64_t)runs);
    size_t least = flags + max_size(choosing_bytes, object->kind == KIND_CLOUD ? listing : 0);
    job->plan = (Plan){.min_bytes = least,
                       .full_bytes = least + (gathers_on_device(job, object) ? 2 * object_bytes(object) : 0),
                       .result_bytes = object_bytes(object),
                       .gpu_ms = choosing_ms + 1e-7 * (double)object_bytes(object)};
}

/* A member with the type and the channels of `like`, and its strings if it has any. */
static Status add_like(Object *object, const char *name, const Array *like, Array layout, void *data_pointer)
{
    json_t *strings = text_field_strings(like);
    if (!strings)
        return object_add(object, name, layout, data_pointer);
    Array text;
    TRY(text_field_allocate(strings, array_count(&layout), &text));
    layout.buffer = text.buffer;
    memcpy(data_pointer, &text.buffer->data, sizeof(void *));
    Status status = object_put(object, name, &layout);
    array_release(&text);
    return status;
}

static size_t row_bytes_of(const Array *array)
{
    return (size_t)array_width(array) * (size_t)dtype_size(array->dtype);
}

Status subset_gather(const Member *member, const uint32_t *rows, int64_t count, Object *result)
{
    Array layout = member->array;
    layout.shape[0] = count;
    uint8_t *to;
    TRY(buffer_fetch(member->array.buffer));
    TRY(add_like(result, member->name, &member->array, layout, &to));
    const uint8_t *from = array_data(&member->array);
    size_t bytes = row_bytes_of(&layout);
#pragma omp parallel for if (count > 65536)
    for (int64_t i = 0; i < count; i++)
        memcpy(to + (size_t)i * bytes, from + rows[i] * bytes, bytes);
    return STATUS_OK;
}

/* ---- A cloud ---- */

static Status gather_on_device(Job *job, const Member *member, const uint32_t *rows, int64_t count, Object *result)
{
    Array layout = member->array;
    layout.shape[0] = count;
    GatherRowsArgs args = {.rows = rows, .row_bytes = row_bytes_of(&layout)};
    TRY(cache_array(job, &member->array, &args.from));
    TRY(DEVICE_NEW(job->compute, "chosen rows", array_bytes(&layout), &args.to));
    LAUNCH(job->compute, gather_rows, count, &args);
    layout.buffer = NULL;
    return deliver_array(job, result, member->name, layout, args.to);
}

static Status list_chosen(Compute *compute, ListRowsArgs *args, uint32_t *count)
{
    int64_t runs = divide_up(args->count, LISTED_RUN);
    TRY(DEVICE_NEW(compute, "starts of runs", runs + 1, &args->starts));
    LAUNCH(compute, count_rows, runs + 1, args);
    TRY(compute_scan(compute, args->starts, args->starts, runs + 1));
    TRY(compute_download(compute, count, args->starts + runs, sizeof *count));
    TRY(DEVICE_NEW(compute, "chosen sites", *count, &args->rows));
    LAUNCH(compute, list_rows, runs, args);
    return STATUS_OK;
}

static Status take_points(Job *job, const Object *cloud, const Flags *flags, Object *result, int64_t *chosen)
{
    Compute *compute = job->compute;
    ListRowsArgs list = {flags->sites, object_site_count(cloud), flags->invert ? SITE_FAILS : SITE_PASSES};
    uint32_t count, *rows = NULL;
    TRY(list_chosen(compute, &list, &count));
    *chosen = count;
    bool may_stay = gathers_on_device(job, cloud) && job->granted_bytes >= job->plan.full_bytes && count > 0;
    for (const Member *member = cloud->members; member < cloud->members + cloud->member_count; member++) {
        bool is_points = strcmp(member->name, "points") == 0;
        if (!is_points && !object_is_field(cloud, member->name))
            continue;
        if (may_stay && !text_field_strings(&member->array) && array_width(&member->array) > 0) {
            TRY(gather_on_device(job, member, list.rows, count, result));
            continue;
        }
        if (!rows) {
            TRY(ARENA_NEW(&compute->arena, count + 1, &rows));
            TRY(compute_download(compute, rows, list.rows, count * sizeof *rows));
        }
        TRY(subset_gather(member, rows, count, result));
        TRY(compute_progress(compute, 0.9));
    }
    return STATUS_OK;
}

/* ---- A mesh or a polyline ---- */

static Status download_flags(Compute *compute, const uint8_t *device, int64_t count, uint8_t **host)
{
    TRY(ARENA_NEW(&compute->arena, count + 1, host));
    return compute_download(compute, *host, device, (size_t)count);
}

static bool is_of_elements(const Object *object, const Member *member)
{
    bool is_meta = strncmp(member->name, META_ARRAYS, strlen(META_ARRAYS)) == 0;
    const Array *elements = elements_of(object);
    return &member->array == elements ||
           (object_is_face_field(object, member->name + (is_meta ? strlen(META_ARRAYS) : 0)) &&
            member->array.rank > 0 && member->array.shape[0] == elements->shape[0]);
}

static Status take_elements(Job *job, const Object *object, const Flags *flags, Object *result, int64_t *chosen)
{
    Compute *compute = job->compute;
    const Array *elements = elements_of(object);
    int64_t vertex_count = object_site_count(object), corners = elements->shape[1], kept_vertices = 0;
    uint8_t *of_vertices, *of_faces = NULL;
    uint32_t *element_rows, *vertex_rows, *numbers;
    TRY(download_flags(compute, flags->sites, vertex_count, &of_vertices));
    if (flags->faces)
        TRY(download_flags(compute, flags->faces, elements->shape[0], &of_faces));
    TRY(ARENA_NEW(&compute->arena, elements->shape[0] + 1, &element_rows));
    TRY(ARENA_NEW(&compute->arena, vertex_count + 1, &vertex_rows));
    TRY(ARENA_ZEROED(&compute->arena, vertex_count + 1, &numbers));
    TRY(buffer_fetch(elements->buffer));

    const int32_t *indices = array_data(elements);
    for (int64_t element = 0; element < elements->shape[0]; element++) {
        bool passes = !of_faces || of_faces[element] == SITE_PASSES;
        for (int64_t k = 0; k < corners; k++)
            passes &= of_vertices[indices[element * corners + k]] == SITE_PASSES;
        if (passes == flags->invert)
            continue;
        element_rows[(*chosen)++] = (uint32_t)element;
        for (int64_t k = 0; k < corners; k++)
            numbers[indices[element * corners + k]] = 1;
    }
    for (int64_t vertex = 0; vertex < vertex_count; vertex++)
        if (numbers[vertex]) {
            numbers[vertex] = (uint32_t)kept_vertices;
            vertex_rows[kept_vertices++] = (uint32_t)vertex;
        }

    for (const Member *member = object->members; member < object->members + object->member_count; member++)
        if (is_of_elements(object, member))
            TRY(subset_gather(member, element_rows, *chosen, result));
        else if (&member->array == object_positions(object) || object_is_field(object, member->name))
            TRY(subset_gather(member, vertex_rows, kept_vertices, result));
    int32_t *renumbered = array_data(elements_of(result));
    for (int64_t i = 0; i < *chosen * corners; i++)
        renumbered[i] = (int32_t)numbers[renumbered[i]];
    if (object->kind == KIND_POLYLINE)
        json_object_del(result->attributes, "meta"); /* it describes the segments one by one */
    return STATUS_OK;
}

/* ---- A grid ---- */

typedef struct {
    const Grid *whole;
    int64_t low[3], high[3];
    const uint8_t *flags;
    uint8_t chosen;
} Window;

static int64_t fit_window(Window *window, bool crops)
{
    const int64_t *size = window->whole->size;
    int64_t count = 0, low[3] = {size[0], size[1], size[2]}, high[3] = {0, 0, 0};
    const uint8_t *flag = window->flags;
    for (int64_t z = 0; z < size[2]; z++)
        for (int64_t y = 0; y < size[1]; y++)
            for (int64_t x = 0; x < size[0]; x++) {
                if (*flag++ != window->chosen)
                    continue;
                count++;
                for (int axis = 0; axis < 3; axis++) {
                    int64_t at = axis == 0 ? x : axis == 1 ? y : z;
                    low[axis] = min_i64(low[axis], at);
                    high[axis] = max_i64(high[axis], at + 1);
                }
            }
    for (int axis = 0; axis < 3; axis++) {
        window->low[axis] = crops && count ? low[axis] : 0;
        window->high[axis] = crops && count ? high[axis] : size[axis];
    }
    return count;
}

/* Whole numbers become floats, which have NaN. Booleans become false, and strings null. */
static Status take_cells_of(const Window *window, const Member *member, Object *result)
{
    const Array *from = &member->array;
    bool is_text = text_field_strings(from), is_whole = !dtype_is_float(from->dtype) && from->dtype != DTYPE_BOOL;
    Array layout = *from;
    int rank = result->grid.rank;
    int64_t channels = 1;
    for (int axis = 0; axis < layout.rank; axis++)
        if (axis < rank)
            layout.shape[axis] = result->grid.size[rank - 1 - axis];
        else
            channels *= layout.shape[axis];
    if (is_whole && !is_text)
        layout.dtype = dtype_size(from->dtype) < 4 ? DTYPE_F32 : DTYPE_F64;
    double none = is_text ? -1 : from->dtype == DTYPE_BOOL ? 0 : NAN;
    void *to;
    TRY(buffer_fetch(from->buffer));
    TRY(add_like(result, member->name, from, layout, &to));
    const int64_t *size = window->whole->size, *low = window->low, *kept = result->grid.size;
#pragma omp parallel for if (array_count(&layout) > 65536)
    for (int64_t row = 0; row < kept[1] * kept[2]; row++) {
        int64_t first = ((low[2] + row / kept[1]) * size[1] + low[1] + row % kept[1]) * size[0] + low[0];
        for (int64_t x = 0; x < kept[0]; x++)
            for (int64_t k = 0; k < channels; k++)
                dtype_store(layout.dtype, to, (row * kept[0] + x) * channels + k,
                            window->flags[first + x] == window->chosen ? array_get(from, (first + x) * channels + k)
                                                                       : none);
    }
    return STATUS_OK;
}

static Status take_cells(Job *job, const Object *grid, const Flags *flags, Object *result, int64_t *chosen)
{
    uint8_t *on_host;
    TRY(download_flags(job->compute, flags->sites, object_site_count(grid), &on_host));
    Window window = {&grid->grid, .flags = on_host, .chosen = flags->invert ? SITE_FAILS : SITE_PASSES};
    *chosen = fit_window(&window, flags->crops);
    Affine to_world = grid_affine(&grid->grid);
    DVec3 origin = affine_point(&to_world, dvec3((double)window.low[0], (double)window.low[1], (double)window.low[2]));
    for (int axis = 0; axis < 3; axis++) {
        result->grid.origin[axis] = dvec3_at(origin, axis);
        result->grid.size[axis] = window.high[axis] - window.low[axis];
    }
    for (const Member *member = grid->members; member < grid->members + grid->member_count; member++)
        if (object_is_field(grid, member->name))
            TRY(take_cells_of(&window, member, result));
    return STATUS_OK;
}

Status subset_take(Job *job, const Object *object, const Flags *flags, Object *result)
{
    const Array *elements = elements_of(object);
    int64_t chosen = 0, all = elements ? elements->shape[0] : object_site_count(object);
    compute_stage(job->compute, "gather");
    TRY(object_copy_attributes(result, object));
    TRY((elements                    ? take_elements
         : object->kind == KIND_GRID ? take_cells
                                     : take_points)(job, object, flags, result, &chosen));
    json_object_set_new(job->summary, "kept", json_integer(chosen));
    json_object_set_new(job->summary, "dropped", json_integer(all - chosen));
    if (chosen == 0 && all > 0)
        JOB_WARN(job, "Nothing is left: the result is empty.");
    return STATUS_OK;
}
