#include "daemon/methods/sky/facets.h"

#include "daemon/engine/placement.h"
#include "kernels/rays/sample.h"
#include "kernels/sky/slope.h"
#include "protocol/object_check.h"
#include "protocol/text_field.h"

#define EVEN_GROUND 1e-4

static double square_metres(const Frame *frame)
{
    return frame->unit ? frame->unit * frame->unit : 1;
}

/* ---- Points and faces ---- */

static Status add_face_means(const Object *mesh, const Member *field, Object *cloud)
{
    const Array *faces = object_find(mesh, "faces");
    const int32_t *corners = array_data(faces);
    Array layout = field->array;
    int64_t width = array_width(&layout);
    double *means;
    layout.dtype = DTYPE_F64;
    layout.shape[0] = faces->shape[0];
    TRY(object_add(cloud, field->name, layout, &means));
    for (int64_t face = 0; face < faces->shape[0]; face++)
        for (int64_t k = 0; k < width; k++) {
            double sum = 0;
            for (int corner = 0; corner < 3; corner++)
                sum += array_get(&field->array, corners[3 * face + corner] * width + k);
            means[face * width + k] = sum / 3;
        }
    return STATUS_OK;
}

/* Its points are the faces' centres, and a field of the vertices becomes the mean of each face's three. */
static Status cloud_of_faces(Arena *arena, const Object *mesh, const Affine *to_lengths, const Object **made)
{
    const Array *vertices = object_positions(mesh), *faces = object_find(mesh, "faces");
    Object *cloud;
    TRY(object_new_in(arena, KIND_CLOUD, &cloud));
    TRY(object_copy_attributes(cloud, mesh));
    cloud->kind = KIND_CLOUD;
    TRY(add_face_means(mesh, &(Member){"points", *vertices}, cloud));
    for (const Member *member = mesh->members; member < mesh->members + mesh->member_count; member++)
        if (object_is_face_field(mesh, member->name))
            TRY(object_put(cloud, member->name, &member->array));
        else if (object_is_field(mesh, member->name) && !text_field_strings(&member->array))
            TRY(add_face_means(mesh, member, cloud));
    double *areas;
    DVec3 *normals;
    TRY(object_add(cloud, "area", ARRAY_OF(DTYPE_F64, faces->shape[0]), &areas));
    TRY(object_add(cloud, "normals", ARRAY_OF(DTYPE_F64, faces->shape[0], 3), &normals));
    for (int64_t i = 0; i < faces->shape[0]; i++) {
        Face face = face_at(positions_of(vertices, array_data(vertices)), array_data(faces), i);
        normals[i] = face_area_vector((Face){dvec3(0, 0, 0), affine_vector(to_lengths, dvec3_sub(face.b, face.a)),
                                             affine_vector(to_lengths, dvec3_sub(face.c, face.a))});
        areas[i] = dvec3_length(normals[i]);
    }
    *made = cloud;
    return STATUS_OK;
}

static Status open_points(Job *job, Facets *facets)
{
    if (facets->sites->kind == KIND_MESH) {
        Affine to_lengths;
        TRY(frame_ground(&facets->frame, facets->frame.centre, &to_lengths));
        to_lengths.m[2][2] = frame_height_scale(&facets->frame);
        TRY(cloud_of_faces(&job->arena, facets->sites, &to_lengths, &facets->sites));
    }
    const Array *areas = object_find(facets->sites, "area"), *normals = object_find(facets->sites, "normals");
    facets->areas = areas && areas->rank == 1 && !text_field_strings(areas) ? areas : NULL;
    facets->normals = normals && normals->shape[1] == 3 ? normals : NULL;
    return STATUS_OK;
}

Facet facet_of_point(const Facets *facets, int64_t point)
{
    Facet facet = {facets->areas ? array_get(facets->areas, point) * square_metres(&facets->frame) : NAN,
                   {NAN, NAN, NAN}};
    DVec3 normal = facets->normals ? positions_get(positions_of(facets->normals, array_data(facets->normals)), point)
                                   : dvec3(0, 0, 0);
    if (facets->frame.up && *facets->frame.up == 'y')
        normal = dvec3(normal.x, -normal.z, normal.y);
    if (dvec3_length(normal) > 0)
        facet.normal = dvec3_unit(normal);
    return facet;
}

/* ---- Cells ---- */

/* From a raster's cells to the map, with heights left as they are. */
static Affine flat_map(const Object *raster)
{
    Affine map = grid_affine(&raster->grid);
    for (int i = 0; i < 4; i++)
        map.m[2][i] = map.m[i % 2][2] = 0;
    map.m[2][2] = 1;
    return map;
}

/* At shares of the raster's width and height. */
static Status measure_shape(const Facets *facets, double across, double down, CellShape *shape)
{
    const int64_t *size = facets->sites->grid.size;
    Affine ground, map = flat_map(facets->sites), scene_map = flat_map(facets->scene ? facets->scene : facets->sites);
    DVec3 cell = dvec3(across * (double)(size[0] - 1), down * (double)(size[1] - 1), 0);
    TRY(frame_ground(&facets->frame, affine_point(&map, cell), &ground));
    Affine own = affine_compose(&ground, &map), of_scene = affine_compose(&ground, &scene_map),
           back = affine_inverse(&of_scene);
    *shape =
        (CellShape){fabs(affine_determinant(&own)) * square_metres(&facets->frame),
                    affine_from_columns(affine_row(&back, 0), affine_row(&back, 1), dvec3(0, 0, 0), dvec3(0, 0, 0))};
    for (int axis = 0; axis < 2; axis++)
        shape->widths[axis] = (float)dvec3_length(affine_column(&of_scene, axis));
    return STATUS_OK;
}

static Status open_cells(const Job *job, Facets *facets)
{
    if (facets->sites->grid.rank != 2)
        return INVALID_FIELD("object", "is a volume, which has no areas; `crop` takes a slice");
    if (facets->scene) {
        const Member *heights;
        if (facets->scene->grid.rank != 2 || object_pick_field(facets->scene, NULL, &heights) != STATUS_OK ||
            array_count(&heights->array) != object_site_count(facets->scene))
            return INVALID_FIELD("scene", "must be a raster with one height for each cell");
        Affine map = flat_map(facets->sites), scene_map = flat_map(facets->scene), back = affine_inverse(&scene_map);
        facets->heights = &heights->array;
        facets->height_scale =
            frame_height_scale(job_frame(job)) * frames_height_scale(job->request.frames, facets->scene);
        facets->to_scene = affine_compose(&back, &map);
    }
    CellShape *middle = facets->shapes[0], corner;
    TRY(measure_shape(facets, 0.5, 0.5, middle));
    facets->is_even = true;
    for (int i = 0; i < 4 && facets->frame.crs; i++) {
        TRY(measure_shape(facets, i & 1, i >> 1, &corner));
        facets->is_even &= fabs(corner.area / middle->area - 1) < EVEN_GROUND &&
                           fabsf(corner.widths[0] / middle->widths[0] - 1) < EVEN_GROUND;
    }
    for (int y = 0; y < GROUND_PROBES && !facets->is_even; y++)
        for (int x = 0; x < GROUND_PROBES; x++)
            TRY(measure_shape(facets, x / (GROUND_PROBES - 1.0), y / (GROUND_PROBES - 1.0), &facets->shapes[y][x]));
    return STATUS_OK;
}

static CellShape shape_of_cell(const Facets *facets, int64_t column, int64_t row)
{
    const int64_t *size = facets->sites->grid.size;
    double u = (double)column / fmax((double)size[0] - 1, 1) * (GROUND_PROBES - 1);
    double v = (double)row / fmax((double)size[1] - 1, 1) * (GROUND_PROBES - 1);
    int x = min_i((int)u, GROUND_PROBES - 2), y = min_i((int)v, GROUND_PROBES - 2);
    CellShape shape = {0};
    for (int corner = 0; corner < 4; corner++) {
        const CellShape *probe = &facets->shapes[y + corner / 2][x + corner % 2];
        double weight = (corner % 2 ? u - x : x + 1 - u) * (corner / 2 ? v - y : y + 1 - v);
        shape.area += weight * probe->area;
        shape.widths[0] += (float)weight * probe->widths[0];
        shape.widths[1] += (float)weight * probe->widths[1];
        for (int i = 0; i < 4; i++)
            shape.to_slope.m[i / 2][i % 2] += weight * probe->to_slope.m[i / 2][i % 2];
    }
    return shape;
}

/* NaN past the edge. */
static inline double height_at(const Facets *facets, int64_t x, int64_t y)
{
    const int64_t *size = facets->scene->grid.size;
    return x >= 0 && x < size[0] && y >= 0 && y < size[1] ? array_get(facets->heights, y * size[0] + x) : NAN;
}

/* The heights around a cell of the scene, above `datum`. It moves along a row by reading one column. */
typedef struct {
    Surroundings around;
    int64_t x, y;
    double datum;
} Window;

static void move_window(const Facets *facets, int64_t x, int64_t y, double here, Window *window)
{
    bool slides = y == window->y && x == window->x + 1 && fabs(here - window->datum) < 1e3 * window->around.widths[0];
    window->datum = slides ? window->datum : here;
    window->x = x;
    window->y = y;
    for (int row = 0; row < 5; row++) {
        float *heights = window->around.heights[row];
        memmove(heights, heights + 1, 4 * sizeof *heights);
        for (int i = slides ? 4 : 0; i < 5; i++)
            heights[i] = (float)((height_at(facets, x + i - 2, y + row - 2) - window->datum) * facets->height_scale);
    }
}

static Facet sloping_facet(const Facets *facets, const CellShape *shape, int64_t column, int64_t row, Window *window)
{
    Facet facet = {shape->area, {NAN, NAN, NAN}};
    const double(*m)[4] = facets->to_scene.m;
    double at_x = m[0][0] * (double)column + m[0][1] * (double)row + m[0][3] + 0.5;
    double at_y = m[1][0] * (double)column + m[1][1] * (double)row + m[1][3] + 0.5;
    if (!(at_x >= 0 && at_y >= 0 && at_x < INT32_MAX && at_y < INT32_MAX))
        return facet;
    int64_t x = (int64_t)at_x, y = (int64_t)at_y;
    double here = height_at(facets, x, y);
    if (isnan(here))
        return facet;
    float rises[2];
    memcpy(window->around.widths, shape->widths, sizeof shape->widths);
    move_window(facets, x, y, here, window);
    cell_rises(&window->around, rises);
    m = shape->to_slope.m;
    double east = m[0][0] * rises[0] + m[0][1] * rises[1], north = m[1][0] * rises[0] + m[1][1] * rises[1];
    double stretch = sqrt(1 + east * east + north * north);
    return (Facet){shape->area * stretch, {-east / stretch, -north / stretch, 1 / stretch}};
}

void facets_of_cells(const Facets *facets, int64_t first, int count, Facet *found)
{
    int64_t columns = facets->sites->grid.size[0], row = first / columns, column = first % columns;
    CellShape own;
    Window window = {.y = -1};
    const CellShape *shape = facets->is_even ? facets->shapes[0] : &own;
    for (int i = 0; i < count; i++) {
        if (!facets->is_even)
            own = shape_of_cell(facets, column + i, row);
        found[i] = facets->scene ? sloping_facet(facets, shape, column + i, row, &window)
                                 : (Facet){shape->area, {NAN, NAN, NAN}};
    }
}

Status facets_open(Job *job, const Object *object, const Object *scene, Facets *facets)
{
    *facets = (Facets){object, *job_frame(job), .scene = scene};
    if (!job->request.frames)
        TRY_FIELD("object", frame_of(object, false, &facets->frame));
    facets->frame.up = object_text(object, "up");
    if (facets->frame.crs && object_site_count(object)) {
        DBox box;
        CrsPlace place;
        TRY(object_bounds(object, &box));
        facets->frame.centre = dbox_centre(box);
        TRY_FIELD("object.crs", crs_place(facets->frame.crs, facets->frame.centre.x, facets->frame.centre.y, &place));
        facets->north = place.north;
    }
    if (scene && object->kind != KIND_GRID)
        return INVALID_FIELD("scene", "gives the slopes of a raster's cells, and the object is a %s",
                             kind_name(object->kind));
    return object->kind == KIND_GRID ? open_cells(job, facets) : open_points(job, facets);
}
