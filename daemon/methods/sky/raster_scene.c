#include "daemon/methods/sky/raster_scene.h"

#include "daemon/engine/cache.h"
#include "protocol/object_check.h"

#define LEAST_CELL_SIZE 1e-9
#define MOST_CELL_SIZE 1e12
#define EVEN_SCALE 1e-3       /* a map whose scale changes less across the scene has one metric */
#define CANOPY_TOLERANCE 0.05 /* cells */
#define LEAST_DEPTH_METRES 0.25f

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

/* A raster that lies on the scene's cells, and what takes its values to the unit of the scene's. */
static Status read_layer(const Job *job, const Object *layer, const char *name, const RasterScene *scene,
                         const Array **values, double *scale)
{
    const Grid *own = &layer->grid, *wanted = &scene->raster->grid;
    TRY(find_heights(layer, name, values));
    if (!same_shape(layer, scene->raster) || misfit(scene, layer, dvec3(0, 0, 0)) > CANOPY_TOLERANCE)
        return INVALID("does not line up with the scene: it has %lld × %lld cells of %g × %g from (%.10g, %.10g), and "
                       "the scene %lld × %lld of %g × %g from (%.10g, %.10g); `resample` it at the scene",
                       (long long)own->size[0], (long long)own->size[1], own->spacing[0], own->spacing[1],
                       own->origin[0], own->origin[1], (long long)wanted->size[0], (long long)wanted->size[1],
                       wanted->spacing[0], wanted->spacing[1], wanted->origin[0], wanted->origin[1]);
    *scale = frames_height_scale(job->request.frames, layer) / frames_height_scale(job->request.frames, scene->raster);
    return STATUS_OK;
}

static Status read_canopy(const Job *job, const SkyScene *request, RasterScene *scene)
{
    const Array *trees;
    double scale;
    TRY_FIELD("canopy", read_layer(job, request->canopy, "canopy", scene, &trees, &scale));
    if (request->canopy_base) {
        TRY_FIELD("canopy_base",
                  read_layer(job, request->canopy_base, "ground", scene, &scene->bases, &scene->tree_ground.scale));
        scene->tree_ground.ground = array_data(scene->bases);
        scene->tree_ground.dtype = scene->bases->dtype;
    }
    if (request->transmissivity < 1 && request->trunk_share < 1) {
        scene->trees = trees;
        scene->source.trees = array_data(trees);
        scene->source.tree_dtype = trees->dtype;
        scene->source.tree_scale = scene->source.z_scale * scale;
    }
    return STATUS_OK;
}

static Status require_known_cells(const SkyScene *request, const Object *raster, const Frame *frame)
{
    const Grid *grid = &raster->grid;
    if (!grid_has_cell_size(raster))
        return INVALID_FIELD("spacing", "is not in the file, and slopes depend on it; give the size of a cell, or send "
                                        "the world file too");
    const char *up = object_text(raster, "up");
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
        scene->tree_ground.widths[axis] = (float)cell_size;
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
    bool on_centres = misfit(scene, at, shift) < WALK_SNAP && farthest <= TERRAIN_MOST_SIDE;
    scene->on_surface = !values || (on_centres && shift.x == 0 && shift.y == 0 && same_shape(at, request->scene) &&
                                    values->buffer == scene->heights->buffer);
    scene->on_centres = on_centres && scene->on_surface && !moves_aside;
}

/* A terrain comes with a mesh, so the frames have put it in true lengths already. */
static Status read_raster(const Job *job, const SkyScene *request, Affine *map, RasterScene *scene)
{
    const Frame *frame = job_frame(job);
    TRY(find_heights(scene->raster, request->terrain ? "ground" : "values", &scene->heights));
    TRY(map_of(scene->raster, map));
    TRY(require_known_cells(request, scene->raster, frame));
    const int64_t *size = scene->raster->grid.size;
    double z_scale = request->terrain          ? frames_height_scale(job->request.frames, request->terrain)
                     : isnan(request->z_scale) ? frame_height_scale(frame)
                                               : request->z_scale;
    scene->source =
        (TerrainSource){array_data(scene->heights), .height_dtype = scene->heights->dtype, .columns = (int32_t)size[0],
                        .rows = (int32_t)size[1],   .datum = find_datum(scene->heights),   .z_scale = z_scale};
    scene->to_cells = affine_inverse(map);
    scene->to_cells.m[2][2] = request->terrain ? 1 : z_scale;
    scene->to_cells.m[2][3] = -scene->source.datum * z_scale;
    TRY(measure_ground(request->terrain ? &(Frame){0} : frame, map, scene));
    const float *widths = scene->tree_ground.widths;
    scene->tree_ground.metre = frame->unit ? (float)(1 / frame->unit) : 1;
    scene->tolerance = fmaxf(fminf(widths[0], widths[1]) / 2, LEAST_DEPTH_METRES * scene->tree_ground.metre);
    return STATUS_OK;
}

Status raster_scene_read(Job *job, const SkyScene *request, RasterScene *scene)
{
    *scene = (RasterScene){request->terrain ? request->terrain : request->scene};
    Affine map;
    TRY_FIELD(request->terrain ? "terrain" : "scene", read_raster(job, request, &map, scene));
    if (request->canopy)
        TRY(read_canopy(job, request, scene));
    if (request->terrain)
        return STATUS_OK;
    scene->at = request->sites.at.object ? request->sites.at.object : request->scene;
    if (request->sites.at.spacing_count)
        TRY_FIELD("at", respace(job, request, &map, scene));
    relate_sites(request, scene);
    return STATUS_OK;
}

Landscape raster_scene_landscape(const Job *job, const SkyScene *request, const RasterScene *scene,
                                 double least_degrees)
{
    double drop = 0.5 / frame_earth_radius(job_frame(job)), reach = fmin(request->max_distance, scene->diagonal);
    Landscape land = {.metric = scene->metric,
                      .is_mirrored = scene->is_mirrored,
                      .drop = drop * reach > least_degrees * RADIANS_PER_DEGREE ? (float)drop : 0,
                      .max_distance = isnan(request->max_distance) ? INFINITY : (float)request->max_distance,
                      .trunk_share = (float)request->trunk_share,
                      .transmissivity = (float)request->transmissivity};
    /* Observers that walk alone anyway follow the scale too, so tiles of a wide scene agree with the whole. */
    if (scene->wide_metric.changes && (scene->scale_changes || land.drop > 0))
        land.metric = scene->wide_metric;
    return land;
}

Status raster_scene_plant(Job *job, const RasterScene *scene, TerrainSource *source)
{
    float *bases;
    if (!source->trees || source->bases)
        return STATUS_OK;
    TRY(ARENA_NEW(&job->arena, array_count(scene->heights), &bases));
    find_tree_bases(source, &scene->tree_ground, bases);
    source->bases = bases;
    return STATUS_OK;
}

static Status build_terrain(Job *job, const void *scene, void *terrain)
{
    TerrainSource source = ((const RasterScene *)scene)->source;
    compute_stage(job->compute, "terrain");
    TRY(raster_scene_plant(job, scene, &source));
    TRY(terrain_allocate(job->compute, &source, source.rows, terrain));
    return terrain_load(job->compute, &source, 0, source.rows, terrain);
}

Status raster_scene_terrain(Job *job, const RasterScene *scene, Terrain *terrain)
{
    const TreeGround *ground = &scene->tree_ground;
    const double parameters[] = {scene->source.z_scale, scene->source.tree_scale, scene->source.columns, ground->scale,
                                 ground->widths[0],     ground->widths[1],        ground->metre};
    CacheKey key = {
        "terrain", {scene->heights, scene->trees, scene->trees ? scene->bases : NULL}, parameters, sizeof parameters};
    const Terrain *cached;
    TRY(cache_derive(job, &key, sizeof *cached, build_terrain, scene, &cached));
    *terrain = *cached;
    return STATUS_OK;
}

Status raster_scene_begin_counts(Job *job, const RasterScene *scene, uint64_t **counts)
{
    *counts = NULL;
    if (scene->on_surface)
        return STATUS_OK;
    return compute_upload_new(job->compute, "counts", scene->counts, sizeof scene->counts, counts);
}

Status raster_scene_end_counts(Job *job, RasterScene *scene, const uint64_t *counts)
{
    if (!counts)
        return STATUS_OK;
    TRY(compute_download(job->compute, scene->counts, counts, sizeof scene->counts));
    json_object_set_new(job->summary, "buried", json_integer((json_int_t)scene->counts[1]));
    if (scene->counts[0] > 0 || scene->counts[1] == 0 || job->rows.first + job->rows.count < job->plan.rows)
        return STATUS_OK;
    return INVALID_FIELD("at", "has only sites that lie below the ground. If their heights count from the ground, give "
                               "only x and y, and the height as `lift`");
}
