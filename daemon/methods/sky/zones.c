/* Polygons are scanned row by row, with a list of the edges that each row meets, and the even-odd rule. A raster has
 * its own rows. Points are first sorted into the bins of a grid, whose rows then serve. */
#include "daemon/methods/sky/zones.h"

#include "common/interruption.h"
#include "common/numbers.h"
#include "daemon/engine/placement.h"
#include "protocol/formats/parallel.h"

#include <stdlib.h>

enum { ZONES_PER_BLOCK = 32, POINTS_PER_BIN = 8, SITES_PER_CHECK = 1 << 20 };

/* ---- Labels ---- */

/* -1 for none. */
static int64_t zone_of_value(const Zones *zones, double value)
{
    const double *found = zones->count && !isnan(value)
                              ? bsearch(&value, zones->values, (size_t)zones->count, sizeof value, compare_doubles)
                              : NULL;
    return found ? found - zones->values : -1;
}

Status zones_of_labels(Arena *arena, const Array *labels, bool from_zero, Zones *zones)
{
    Writer *seen;
    TRY(writer_new(arena, &seen));
    *zones = (Zones){.labels = labels};
    int64_t sites = array_count(labels);
    if (sites > UINT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "has more than %u sites; summarize it in tiles", UINT32_MAX);
    double recent[256];
    for (int i = 0; i < COUNT_OF(recent); i++)
        recent[i] = NAN;
    for (int64_t i = 0; i < sites; i++) {
        double value = array_get(labels, i);
        if (isnan(value) || (from_zero && value < 0))
            continue;
        if (!dtype_holds(DTYPE_I64, value))
            return INVALID("names a field that holds %g; zones need whole numbers or text", value);
        double *slot = &recent[(uint64_t)(int64_t)value % COUNT_OF(recent)];
        if (*slot != value)
            WRITER_PUT(seen, double, *slot = value);
    }
    TRY(seen->status);
    zones->values = (double *)seen->data;
    if (seen->size)
        qsort(zones->values, seen->size / sizeof(double), sizeof(double), compare_doubles);
    for (size_t i = 0; i < seen->size / sizeof(double); i++)
        if (i == 0 || zones->values[i] != zones->values[zones->count - 1])
            zones->values[zones->count++] = zones->values[i];
    return ARENA_ZEROED(arena, zones->count, &zones->examples);
}

static Status visit_labels(const Zones *zones, const Object *sites, ZoneVisit *visit, void *context)
{
    int64_t count = array_count(zones->labels), row = sites->kind == KIND_GRID ? sites->grid.size[0] : SITES_PER_CHECK;
    for (int64_t first = 0, end; first < count; first = end) {
        if (first % row == 0)
            TRY(interruption_check());
        double value = array_get(zones->labels, first);
        for (end = first + 1; end < count && end % row && array_get(zones->labels, end) == value;)
            end++;
        int64_t zone = zone_of_value(zones, value);
        if (zone >= 0) {
            zones->examples[zone] = (uint32_t)first;
            visit(context, zone, first, end - first);
        }
    }
    return STATUS_OK;
}

/* ---- Polygons ---- */

Status zones_of_polygons(Arena *arena, const Object *polygons, Zones *zones)
{
    *zones = (Zones){0};
    Paths *paths = &zones->paths;
    TRY(paths_find(arena, polygons, paths));
    if (paths->count == 0)
        return INVALID("has no polygons");
    TRY(ARENA_NEW(arena, paths->count, &zones->examples));
    TRY(ARENA_ZEROED(arena, paths->count + 1, &zones->first_paths));
    for (size_t path = 0; path < paths->count; zones->count++) {
        size_t edges = 0;
        zones->examples[zones->count] = (uint32_t)paths_first_vertex(paths, path);
        for (size_t end = paths_feature_end(paths, path); path < end; path++) {
            if (!paths_is_closed(paths, path))
                return INVALID("must be polygons, but feature %lld has a line that is not closed",
                               (long long)zones->count);
            for (int32_t start = paths->starts[path], at = start; at != NO_SEGMENT; at = paths_next(paths, start, at))
                edges++;
        }
        zones->first_paths[zones->count + 1] = path;
        zones->most_edges = max_size(zones->most_edges, edges);
    }
    return STATUS_OK;
}

/* In the rows' and columns' units. It runs upwards. */
typedef struct {
    double low_y, low_x, high_y, high_x;
} Edge;

typedef struct {
    const Zones *zones;
    ZoneVisit *visit;
    void *context;
    Affine to_cells;
    int64_t columns, rows;
    Edge *edges;       /* each worker has its own stretch of these, */
    double *crossings; /* and of these */

    Positions points;             /* no data for a raster */
    uint32_t *bin_starts, *order; /* the points of each bin */
} Scan;

static DVec3 in_cells(const Scan *scan, Positions positions, int64_t index)
{
    DVec3 at = positions_get(positions, index);
    return affine_point(&scan->to_cells, dvec3(at.x, at.y, 0));
}

static bool crosses(const Edge *edge, double y)
{
    return edge->low_y <= y && y < edge->high_y;
}

static double crossing_x(const Edge *edge, double y)
{
    return edge->low_x + (y - edge->low_y) / (edge->high_y - edge->low_y) * (edge->high_x - edge->low_x);
}

static int64_t clamped(double index, int64_t most)
{
    return index > 0 ? (index < (double)most ? (int64_t)index : most) : 0;
}

static void scan_cells(const Scan *scan, int64_t zone, const Edge *edges, size_t count, int64_t row)
{
    double *crossings = scan->crossings;
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (crosses(&edges[i], (double)row))
            crossings[found++] = crossing_x(&edges[i], (double)row);
    if (found > 2)
        qsort(crossings, found, sizeof *crossings, compare_doubles);
    for (size_t i = 0; i + 1 < found; i += 2) {
        int64_t one = clamped(ceil(crossings[i]), scan->columns),
                other = clamped(ceil(crossings[i + 1]), scan->columns);
        if (one != other)
            scan->visit(scan->context, zone, row * scan->columns + min_i64(one, other), llabs(other - one));
    }
}

static void scan_points(const Scan *scan, int64_t zone, const Edge *edges, size_t count, int64_t row)
{
    double left = INFINITY, right = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        left = fmin(left, fmin(edges[i].low_x, edges[i].high_x));
        right = fmax(right, fmax(edges[i].low_x, edges[i].high_x));
    }
    const uint32_t *starts = scan->bin_starts + row * scan->columns;
    for (uint32_t at = starts[clamped(left, scan->columns)]; at < starts[clamped(right + 1, scan->columns)]; at++) {
        DVec3 point = in_cells(scan, scan->points, scan->order[at]);
        bool is_inside = false;
        for (size_t i = 0; i < count; i++)
            is_inside ^= crosses(&edges[i], point.y) && crossing_x(&edges[i], point.y) <= point.x;
        if (is_inside)
            scan->visit(scan->context, zone, scan->order[at], 1);
    }
}

static size_t list_edges(const Scan *scan, int64_t zone, Edge *edges)
{
    const Paths *paths = &scan->zones->paths;
    Positions vertices = positions_of(paths->vertices, array_data(paths->vertices));
    size_t count = 0;
    for (size_t path = scan->zones->first_paths[zone]; path < scan->zones->first_paths[zone + 1]; path++)
        for (int32_t start = paths->starts[path], at = start; at != NO_SEGMENT; at = paths_next(paths, start, at)) {
            DVec3 a = in_cells(scan, vertices, paths->segments[at][0]),
                  b = in_cells(scan, vertices, paths->segments[at][1]);
            edges[count++] = a.y < b.y ? (Edge){a.y, a.x, b.y, b.x} : (Edge){b.y, b.x, a.y, a.x};
        }
    qsort(edges, count, sizeof *edges, compare_doubles); /* by `low_y` */
    return count;
}

/* The edges from `passed` up to `met` are those that the row meets. */
static Status scan_zone(const Scan *scan, int64_t zone)
{
    Edge *edges = scan->edges;
    size_t count = list_edges(scan, zone, edges), passed = 0, met = 0;
    for (int64_t row = clamped(edges->low_y, scan->rows); row < scan->rows && passed < count; row++) {
        while (met < count && edges[met].low_y < (double)(row + 1))
            met++;
        for (size_t i = passed; i < met; i++)
            if (edges[i].high_y <= (double)row)
                edges[i] = edges[passed++];
        (scan->points.data ? scan_points : scan_cells)(scan, zone, edges + passed, met - passed, row);
        TRY(interruption_check());
    }
    return STATUS_OK;
}

/* With room to spare, so that no two workers write to one line of the cache. */
static size_t worker_edges(const Zones *zones)
{
    return zones->most_edges + 16;
}

static Status scan_block(void *context, int worker, int64_t block)
{
    Scan scan = *(const Scan *)context;
    scan.edges += (size_t)worker * worker_edges(scan.zones);
    scan.crossings += (size_t)worker * worker_edges(scan.zones);
    for (int64_t zone = block * ZONES_PER_BLOCK; zone < min_i64((block + 1) * ZONES_PER_BLOCK, scan.zones->count);
         zone++)
        TRY(scan_zone(&scan, zone));
    return STATUS_OK;
}

/* -1 outside the grid. */
static int64_t bin_of(const Scan *scan, int64_t point)
{
    DVec3 at = in_cells(scan, scan->points, point);
    bool is_inside = at.x >= 0 && at.x < (double)scan->columns && at.y >= 0 && at.y < (double)scan->rows;
    return is_inside ? (int64_t)at.y * scan->columns + (int64_t)at.x : -1;
}

/* The grid covers the polygons. */
static Status bin_points(Arena *arena, const Array *points, Scan *scan)
{
    const Array *vertices = scan->zones->paths.vertices;
    DVec3 low = dvec3(INFINITY, INFINITY, 0), high = dvec3(-INFINITY, -INFINITY, 0);
    for (int64_t i = 0; i < vertices->shape[0]; i++) {
        low = dvec3_min(low, positions_get(positions_of(vertices, array_data(vertices)), i));
        high = dvec3_max(high, positions_get(positions_of(vertices, array_data(vertices)), i));
    }
    int64_t count = points->shape[0];
    scan->points = positions_of(points, array_data(points));
    scan->columns = scan->rows = 1 + (int64_t)sqrt((double)count / POINTS_PER_BIN);
    double scale = ((double)scan->rows - 0.5) / fmax(fmax(high.x - low.x, high.y - low.y), 1e-100);
    scan->to_cells = affine_scale_shift(scale, dvec3_scale(low, -scale));

    int64_t bins = scan->columns * scan->rows;
    TRY(ARENA_ZEROED(arena, bins + 2, &scan->bin_starts));
    TRY(ARENA_NEW(arena, count, &scan->order));
    uint32_t *next = scan->bin_starts + 1; /* each ends as the start of the bin after it */
    for (int64_t i = 0, bin; i < count; i++)
        if ((bin = bin_of(scan, i)) >= 0)
            next[bin + 1]++;
    for (int64_t bin = 0; bin < bins; bin++)
        next[bin + 1] += next[bin];
    for (int64_t i = 0, bin; i < count; i++)
        if ((bin = bin_of(scan, i)) >= 0)
            scan->order[next[bin]++] = (uint32_t)i;
    return STATUS_OK;
}

Status zones_visit(Arena *arena, const Zones *zones, const Object *sites, ZoneVisit *visit, void *context)
{
    if (object_site_count(sites) == 0)
        return STATUS_OK;
    if (zones->labels)
        return visit_labels(zones, sites, visit, context);
    Scan scan = {zones, visit, context, .columns = sites->grid.size[0], .rows = sites->grid.size[1]};
    Affine to_world = grid_affine(&sites->grid);
    scan.to_cells = affine_inverse(&to_world);
    if (sites->kind != KIND_GRID)
        TRY(bin_points(arena, object_positions(sites), &scan));
    int64_t blocks = divide_up(zones->count, ZONES_PER_BLOCK);
    int workers = parallel_workers(blocks);
    TRY(ARENA_NEW(arena, (size_t)workers * worker_edges(zones), &scan.edges));
    TRY(ARENA_NEW(arena, (size_t)workers * worker_edges(zones), &scan.crossings));
    return parallel_blocks(blocks, workers, scan_block, &scan);
}
