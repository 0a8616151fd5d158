#include "daemon/methods/sky/raster_scene.h"

#include "daemon/methods/rays/vertex_normals.h"
#include "protocol/object_check.h"

#define LEAST_CELL_SIZE 1e-9
#define MOST_CELL_SIZE 1e12
#define EVEN_SCALE 1e-3       /* a map whose scale changes less across the scene has one metric */
#define CANOPY_TOLERANCE 0.05 /* cells */

enum { DATUM_SAMPLES = 997 };

/* The field `preferred`, else `values`, else `height` as distance_map makes it, else the only field. */
static Status find_heights(const Object *raster, const char *preferred, const Array **heights)
{
    const Grid *grid = &raster->grid;
    if (grid->rank != 2)
        return INVALID("is a 3D grid, not a raster of heights; `crop` takes a slice, and `isosurface` makes a mesh");
    const Member *field;
    const char *name = NULL;
    for (const char *const *each = NAMES(preferred, "values", "height"); *each && !name; each++)
        name = object_find(raster, *each) ? *each : NULL;
    if (object_pick_field(raster, name, &field) != STATUS_OK)
        return INVALID("must have its heights in `values`, or in its only field");
    *heights = &field->array;
    if (array_count(*heights) != object_site_count(raster))
        return INVALID("must have one height for each cell, but `%s` has the shape %s; take one band, and mind that a "
                       "coloured picture of the ground has no heights",
                       field->name, array_shape_text(*heights).text);
    if (array_count(*heights) == 0)
        return INVALID("has no cells");
    if (max_i64(grid->size[0], grid->size[1]) > TERRAIN_MOST_SIDE)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "is more than %d cells long; cut it into tiles", TERRAIN_MOST_SIDE);
    return STATUS_OK;
}

/* Counting from here leaves float32 its precision on high ground. Of a few heights it is the nearest to 0, since an
 * undeclared mark for nodata is far from that. */
static double find_datum(const Array *heights)
{
    double datum = MOST_HEIGHT;
    for (int64_t i = 0, count = array_count(heights); i < count; i += 1 + count / DATUM_SAMPLES)
        datum = fabs(array_get(heights, i)) < fabs(datum) ? array_get(heights, i) : datum;
    return datum < MOST_HEIGHT ? datum : 0;
}

static bool is_level(const Object *raster)
{
    const double *upward = raster->grid.axes[2];
    return fabs(upward[0]) < 1e-6 && fabs(upward[1]) < 1e-6;
}

/* The map from cells to the world, with heights left as they are. */
static Status map_of(const Object *raster, Affine *map)
{
    Affine full = grid_affine(&raster->grid);
    DVec3 x = affine_column(&full, 0), y = affine_column(&full, 1), origin = affine_column(&full, 3);
    if (!is_level(raster))
        return INVALID_FIELD("axes", "tilt the raster out of the horizontal; heights must stand on a level map");
    x.z = y.z = origin.z = 0;
    *map = affine_from_columns(x, y, dvec3(0, 0, 1), origin);
    return STATUS_OK;
}

/* How far, in cells, the farthest corner of `raster` is from the scene's cell of the same index plus `shift`. */
static double misfit(const RasterScene *scene, const Object *raster, DVec3 shift)
{
    Affine own = grid_affine(&raster->grid), to_cells = affine_compose(&scene->to_cells, &own);
    DBox cells = {dvec3(0, 0, 0), dvec3((double)raster->grid.size[0], (double)raster->grid.size[1], 0)};
    double most = 0;
    for (int i = 0; i < 8; i++) {
        DVec3 corner = dbox_corner(cells, i),
              off = dvec3_sub(affine_point(&to_cells, corner), dvec3_add(corner, shift));
        most = fmax(most, hypot(off.x, off.y));
    }
    return most;
}

static bool same_shape(const Object *one, const Object *other)
{
    return memcmp(one->grid.size, other->grid.size, sizeof one->grid.size) == 0;
}

static Status read_canopy(const Job *job, const SkyScene *request, RasterScene *scene)
{
    const Grid *own = &request->canopy->grid, *wanted = &request->scene->grid;
    const Array *trees;
    TRY(find_heights(request->canopy, "canopy", &trees));
    if (!same_shape(request->canopy, request->scene) ||
        misfit(scene, request->canopy, dvec3(0, 0, 0)) > CANOPY_TOLERANCE)
        return INVALID("does not line up with the scene: it has %lld × %lld cells of %g × %g from (%.10g, %.10g), and "
                       "the scene %lld × %lld of %g × %g from (%.10g, %.10g); `resample` it at the scene",
                       (long long)own->size[0], (long long)own->size[1], own->spacing[0], own->spacing[1],
                       own->origin[0], own->origin[1], (long long)wanted->size[0], (long long)wanted->size[1],
                       wanted->spacing[0], wanted->spacing[1], wanted->origin[0], wanted->origin[1]);
    if (request->transmissivity < 1 && request->trunk_share < 1) {
        scene->trees = trees;
        scene->source.trees = array_data(trees);
        scene->source.tree_dtype = trees->dtype;
        scene->source.tree_scale = scene->source.z_scale * frames_height_scale(job->request.frames, request->canopy);
    }
    return STATUS_OK;
}

static Status require_known_cells(const SkyScene *request, const Frame *frame)
{
    const Grid *grid = &request->scene->grid;
    if (!grid_has_cell_size(request->scene))
        return INVALID_FIELD("spacing", "is not in the file, and slopes depend on it; give the size of a cell, or send "
                                        "the world file too");
    const char *up = object_text(request->scene, "up");
    if (up && strcmp(up, "y") == 0)
        return INVALID_FIELD("up", "is y, so this raster shows its model from the side; give the mesh itself as the "
                                   "scene, or give `up` as z if the values are heights");
    bool fits_degrees = fabs(grid->spacing[0]) < 0.01 && fabs(grid->origin[0]) <= 360 && fabs(grid->origin[1]) <= 90 &&
                        fmax(fabs(grid->origin[0]), fabs(grid->origin[1])) > fabs(grid->spacing[0]);
    if (fits_degrees && !frame->unit && isnan(request->z_scale))
        return INVALID_FIELD("crs",
                             "is not given, and cells of %g at (%g, %g) look like degrees. If they are, give "
                             "\"EPSG:4326\"; if not, give the scene's `units`",
                             fabs(grid->spacing[0]), grid->origin[0], grid->origin[1]);
    return STATUS_OK;
}

/* From lengths on the ground to cells. */
static Affine cells_per_length(const Affine *ground, const Affine *map)
{
    Affine to_ground = affine_compose(ground, map);
    return affine_inverse(&to_ground);
}

/* A projection's metric changes across a wide scene. Along each axis, a parabola through both edges follows it. */
static Status measure_change(const Frame *frame, const Affine *map, DVec3 middle, RasterScene *scene)
{
    Metric *metric = &scene->wide_metric;
    Affine ground;
    TRY(frame_exact_ground(frame, affine_point(map, middle), &ground));
    Affine centre = cells_per_length(&ground, map);
    metric->changes = true;
    for (int axis = 0; axis < 2; axis++) {
        double half = dvec3_at(middle, axis) + 0.5;
        DVec3 out = dvec3(axis == 0 ? half : 0, axis == 1 ? half : 0, 0);
        Affine edge, to_cells[2];
        for (int side = 0; side < 2; side++) {
            TRY(frame_exact_ground(frame, affine_point(map, dvec3_add_scaled(middle, out, 2 * side - 1)), &edge));
            to_cells[side] = cells_per_length(&edge, map);
            scene->scale_changes |= ground_difference(&ground, &edge) > EVEN_SCALE;
        }
        metric->per_east[axis] = (float)centre.m[axis][0];
        metric->per_north[axis] = (float)centre.m[axis][1];
        metric->middle[axis] = (float)dvec3_at(middle, axis);
        for (int i = 0; i < 4; i++) {
            double low = to_cells[0].m[i % 2][i / 2], high = to_cells[1].m[i % 2][i / 2];
            metric->slope[axis][i] = (float)((high - low) / (2 * half));
            metric->bend[axis][i] = (float)((high + low - 2 * centre.m[i % 2][i / 2]) / (2 * half * half));
        }
    }
    return STATUS_OK;
}

static Status measure_ground(const Frame *frame, const Affine *map, RasterScene *scene)
{
    DVec3 middle = dvec3((scene->source.columns - 1) / 2.0, (scene->source.rows - 1) / 2.0, 0);
    Affine ground;
    TRY(frame_ground(frame, affine_point(map, middle), &ground));
    Affine to_cells = cells_per_length(&ground, map);
    scene->is_mirrored = ground.m[0][0] < 0;
    double narrowing = 1;
    if (frame->in_degrees) {
        double per_row = map->m[1][1] * RADIANS_PER_DEGREE, latitude = affine_point(map, middle).y * RADIANS_PER_DEGREE;
        scene->metric.latitude_per_row = (float)per_row;
        scene->metric.latitude = (float)(latitude - per_row * middle.y);
        narrowing = per_row != 0 ? cos(latitude) : 1;
    } else if (frame->crs) {
        TRY(measure_change(frame, map, middle, scene));
    }
    for (int axis = 0; axis < 2; axis++) {
        double east = to_cells.m[axis][0], north = to_cells.m[axis][1], cell_size = 1 / hypot(east, north);
        if (!(cell_size >= LEAST_CELL_SIZE && cell_size <= MOST_CELL_SIZE))
            return INVALID_FIELD("spacing", "makes cells %g across, which is no usable cell size", cell_size);
        scene->metric.per_east[axis] = (float)(east * narrowing);
        scene->metric.per_north[axis] = (float)north;
        scene->ground_per_unit[axis] = dvec3_length(affine_column(&ground, axis));
        scene->diagonal = hypot(scene->diagonal, cell_size * (2 * dvec3_at(middle, axis) + 1));
    }
    return STATUS_OK;
}

/* A raster of the scene's extent with other cells. */
static Status respace(Job *job, const SkyScene *request, const Affine *map, RasterScene *scene)
{
    if (!isnan(request->sites.at.margin))
        return INVALID_FIELD("margin", "has no meaning here, where the sites stand on the scene");
    Object *at;
    TRY(object_new_in(&job->arena, KIND_GRID, &at));
    TRY(object_copy_attributes(at, request->scene));
    DVec3 first_centre = dvec3(0, 0, 0);
    for (int axis = 0; axis < 2; axis++) {
        double spacing = fabs(request->sites.at.spacing[axis]) / scene->ground_per_unit[axis];
        double ratio = spacing / fabs(at->grid.spacing[axis]),
               size = fmax(round((double)at->grid.size[axis] / ratio), 1);
        if (size > TERRAIN_MOST_SIDE)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "would be %.3g cells long; use a coarser spacing", size);
        *(axis ? &first_centre.y : &first_centre.x) = (fmin(ratio, (double)at->grid.size[axis]) - 1) / 2;
        at->grid.size[axis] = (int64_t)size;
        at->grid.spacing[axis] *= ratio;
    }
    DVec3 origin = affine_point(map, first_centre);
    at->grid.origin[0] = origin.x;
    at->grid.origin[1] = origin.y;
    scene->at = at;
    return STATUS_OK;
}

static void relate_sites(const SkyScene *request, RasterScene *scene)
{
    const Object *at = scene->at;
    if (at->kind != KIND_GRID || at->grid.rank != 2 || !is_level(at)) {
        scene->on_surface = at->kind != KIND_GRID && object_positions(at)->shape[1] == 2;
        return;
    }
    const Array *values = object_find(at, "values");
    if (values && array_count(values) != object_site_count(at))
        values = NULL; /* a picture */
    DVec3 corner = affine_point(&scene->to_cells, dvec3(at->grid.origin[0], at->grid.origin[1], 0));
    DVec3 shift = dvec3(round(corner.x), round(corner.y), 0);
    double farthest = fmax(fabs(shift.x) + (double)at->grid.size[0], fabs(shift.y) + (double)at->grid.size[1]);
    bool moves_aside = request->orientation == ORIENTATION_SURFACE && object_find(at, "normals");
    scene->on_centres = misfit(scene, at, shift) < WALK_SNAP && farthest <= TERRAIN_MOST_SIDE && !moves_aside;
    scene->own_cells = scene->on_centres && shift.x == 0 && shift.y == 0 && same_shape(at, request->scene) &&
                       (!values || values->buffer == scene->heights->buffer);
    scene->on_surface = !values || scene->own_cells;
}

Status raster_scene_read(Job *job, const SkyScene *request, RasterScene *scene)
{
    *scene = (RasterScene){0};
    Affine map;
    TRY_FIELD("scene", find_heights(request->scene, "values", &scene->heights));
    TRY_FIELD("scene", map_of(request->scene, &map));
    const Frame *frame = job_frame(job);
    TRY_FIELD("scene", require_known_cells(request, frame));
    const int64_t *size = request->scene->grid.size;
    double z_scale = isnan(request->z_scale) ? frame_height_scale(frame) : request->z_scale;
    scene->source =
        (TerrainSource){array_data(scene->heights), .height_dtype = scene->heights->dtype, .columns = (int32_t)size[0],
                        .rows = (int32_t)size[1],   .datum = find_datum(scene->heights),   .z_scale = z_scale};
    scene->to_cells = affine_inverse(&map);
    scene->to_cells.m[2][2] = z_scale;
    scene->to_cells.m[2][3] = -scene->source.datum * z_scale;
    TRY_FIELD("scene", measure_ground(frame, &map, scene));
    if (request->canopy)
        TRY_FIELD("canopy", read_canopy(job, request, scene));

    scene->at = request->sites.at.object ? request->sites.at.object : request->scene;
    if (request->sites.at.spacing_count)
        TRY_FIELD("at", respace(job, request, &map, scene));
    if (request->orientation == ORIENTATION_SURFACE && scene->at->kind == KIND_MESH &&
        !object_find(scene->at, "normals"))
        TRY(with_vertex_normals(&job->arena, scene->at, &scene->at));
    relate_sites(request, scene);
    return STATUS_OK;
}
