/* Binary glTF 2.0: every triangle of the default scene, where its nodes put it, as one mesh. */
#include "protocol/field_value.h"
#include "protocol/formats/attributes.h"
#include "protocol/formats/format.h"
#include "protocol/formats/geometry/face_groups.h"
#include "protocol/formats/geometry/gltf_deform.h"
#include "protocol/formats/vector.h"
#include "protocol/message.h"

#include <math.h>

enum { MODE_POINTS = 0, MODE_TRIANGLES = 4, MODE_STRIP = 5, MODE_FAN = 6 };

/* Bounds the time that a small file of many instances of many parts can take. */
enum { MOST_PARTS = 1 << 22 };

/* The accessors of normals, colours, texture coordinates and indices have no width if they are absent. */
typedef struct {
    const json_t *primitive;
    bool is_deformed;
    int mode;
    Accessor positions, normals, colors, texcoords, indices;
    int64_t triangles;
} Part;

typedef struct {
    Gltf gltf;
    const GltfMatrix *worlds; /* of each node */
    Writer *placements, *numbers, *objects;
    bool is_mesh; /* or else the points of a cloud are wanted */
    int64_t parts, skipped, vertices, triangles;
    bool moved, all_have_normals, all_have_colors, has_texcoords, has_names;
    Dtype dtype;
    void *positions;
    float (*normals)[3], (*colors)[3], *s, *t;
    int32_t (*faces)[3];
} Scene;

static Status take_chunk(Cursor *file, const char *type, Cursor *chunk)
{
    uint32_t length = CURSOR_GET(file, uint32_t);
    if (!cursor_skip(file, type))
        return INVALID_AT_BYTE(file, "expected the %s chunk", type);
    cursor_take(file, 4 - strlen(type));
    *chunk = *file;
    cursor_take(file, length);
    chunk->end = file->at;
    return cursor_check(file, "a chunk");
}

static Status open_container(Reading *reading, Gltf *gltf)
{
    Cursor file = cursor_over(reading->content), text;
    if (!cursor_skip(&file, "glTF"))
        return INVALID_AT_BYTE(&file, "this is not a GLB file, which begins with \"glTF\"");
    uint32_t version = CURSOR_GET(&file, uint32_t), length = CURSOR_GET(&file, uint32_t);
    TRY(cursor_check(&file, "its header"));
    if (version != 2)
        return INVALID("it is glTF %u, and only glTF 2 can be read", version);
    if (length > reading->content->size)
        return INVALID("byte %zu: the file is cut off: its header promises %u bytes", reading->content->size, length);
    TRY(take_chunk(&file, "JSON", &text));
    gltf->binary = (Cursor){file.start, file.end, file.end};
    if (cursor_offset(&file) < length)
        TRY(take_chunk(&file, "BIN", &gltf->binary));
    json_t *root; /* some exporters pad the text with NULs */
    TRY(json_parse(text.at, strnlen((const char *)text.at, cursor_left(&text)), &root));
    gltf->root = root;
    return json_defer(reading->arena, root);
}

/* Whether the triangles are where we put them, whatever this extension says. */
static bool is_harmless(const char *extension)
{
    for (const char *const *part = NAMES("_materials_", "_texture_", "_lights_", "_technique", "KHR_mesh_quantization",
                                         "EXT_mesh_gpu_instancing");
         *part; part++)
        if (strstr(extension, *part))
            return true;
    return false;
}

static Status check_extensions(const Gltf *gltf)
{
    const json_t *required = json_object_get(gltf->root, "extensionsRequired");
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        if (name && (strstr(name, "draco") || strstr(name, "meshopt")))
            return INVALID("its geometry is compressed with %s (%s); export it without compression",
                           strstr(name, "draco") ? "Draco" : "meshopt", name);
        if (name && !is_harmless(name))
            return INVALID("it requires the extension %.60s, which cannot be read; export it without that", name);
    }
    if (json_object_get(json_object_get(gltf->root, "extensions"), "CESIUM_RTC"))
        return INVALID("the extension CESIUM_RTC places it on the globe, which cannot be read; export it without that");
    return STATUS_OK;
}

static Status open_attribute(const Gltf *gltf, const json_t *index, int most_width, const Part *part,
                             Accessor *accessor)
{
    if (!index)
        return STATUS_OK;
    TRY(accessor_open(gltf, index, most_width < 3 ? most_width : 3, most_width, accessor));
    return accessor->count == part->positions.count ? STATUS_OK
                                                    : INVALID("the attributes of a primitive differ in length");
}

/* A part that is not wanted is left with no positions. */
static Status open_part(const Scene *scene, const json_t *primitive, Part *part)
{
    const Gltf *gltf = &scene->gltf;
    const json_t *attributes = json_object_get(primitive, "attributes"), *mode = json_object_get(primitive, "mode"),
                 *positions = json_object_get(attributes, "POSITION"), *indices = json_object_get(primitive, "indices");
    *part = (Part){primitive, .mode = mode ? (int)json_integer_value(mode) : MODE_TRIANGLES};
    if (!positions ||
        (scene->is_mesh ? part->mode < MODE_TRIANGLES || part->mode > MODE_FAN : part->mode != MODE_POINTS))
        return STATUS_OK;
    TRY(accessor_open(gltf, positions, 3, 3, &part->positions));
    TRY(open_attribute(gltf, json_object_get(attributes, "NORMAL"), 3, part, &part->normals));
    TRY(open_attribute(gltf, json_object_get(attributes, "COLOR_0"), 4, part, &part->colors));
    TRY(open_attribute(gltf, json_object_get(attributes, "TEXCOORD_0"), 2, part, &part->texcoords));
    if (indices)
        TRY(accessor_open(gltf, indices, 1, 1, &part->indices));
    int64_t corners = indices ? part->indices.count : part->positions.count;
    if (scene->is_mesh && corners >= 3)
        part->triangles = part->mode == MODE_TRIANGLES ? corners / 3 : corners - 2;
    return STATUS_OK;
}

static void start_object(Scene *scene, const Placement *placement)
{
    const json_t *name = json_object_get(placement->node, "name");
    name = json_string_length(name) ? name : json_object_get(placement->mesh, "name");
    const uint8_t *text = (const uint8_t *)(json_is_string(name) ? json_string_value(name) : "");
    scene->has_names |= *text != '\0';
    face_groups_start(scene->objects, (Cursor){text, text, text + json_string_length(name)}, scene->triangles);
}

typedef Status PartWork(Scene *scene, const Part *part, const Placement *placement);

static Status for_each_part(Scene *scene, PartWork *work)
{
    scene->parts = scene->skipped = scene->vertices = scene->triangles = 0;
    scene->objects->size = 0;
    for (size_t i = 0; i < scene->placements->size / sizeof(Placement); i++) {
        const Placement *placement = (const Placement *)scene->placements->data + i;
        const json_t *primitives = json_object_get(placement->mesh, "primitives");
        start_object(scene, placement);
        for (size_t k = 0; k < json_array_size(primitives); k++) {
            Part part;
            TRY(open_part(scene, json_array_get(primitives, k), &part));
            part.is_deformed = gltf_is_deformed(placement, part.primitive);
            if (part.positions.width)
                TRY(work(scene, &part, placement));
            scene->skipped += !part.positions.width;
            scene->vertices += part.positions.count;
            scene->triangles += part.triangles;
            if (++scene->parts > MOST_PARTS || scene->vertices > INT32_MAX)
                return FAIL(STATUS_RESOURCE_EXHAUSTED, "its scene has more than %d parts or %d vertices; split it",
                            MOST_PARTS, INT32_MAX);
        }
    }
    return STATUS_OK;
}

static Status survey_part(Scene *scene, const Part *part, const Placement *placement)
{
    scene->all_have_normals &= part->normals.width > 0 && !part->is_deformed;
    scene->all_have_colors &= part->colors.width > 0;
    scene->has_texcoords |= part->texcoords.width > 0;
    for (int i = 0; i < 12; i++)
        scene->moved |= part->is_deformed || placement->to_world.m[i / 4][i % 4] != (i % 5 == 0);
    return STATUS_OK;
}

/* The cofactors move normals, but for the sign of the determinant, which is returned. */
static double find_cofactors(const GltfMatrix *matrix, double cofactors[3][3])
{
    for (int row = 0; row < 3; row++)
        vector_cross(matrix->m[(row + 1) % 3], matrix->m[(row + 2) % 3], cofactors[row]);
    return vector_dot(matrix->m[0], cofactors[0]) < 0 ? -1 : 1;
}

static Status copy_normals(Scene *scene, const Part *part, double cofactors[3][3], double sign)
{
    TRY(accessor_decode(&scene->gltf, &part->normals, scene->numbers));
    for (int64_t i = 0; i < part->normals.count; i++) {
        const double *given = (const double *)scene->numbers->data + 3 * i;
        double normal[3] = {vector_dot(cofactors[0], given), vector_dot(cofactors[1], given),
                            vector_dot(cofactors[2], given)};
        double length = sqrt(vector_dot(normal, normal));
        for (int axis = 0; axis < 3; axis++)
            scene->normals[scene->vertices + i][axis] = length > 0 ? (float)(sign * normal[axis] / length) : 0;
    }
    return STATUS_OK;
}

/* glTF counts from the top of an image, and the other formats from its bottom. */
static Status copy_texcoords(Scene *scene, const Part *part)
{
    if (part->texcoords.width)
        TRY(accessor_decode(&scene->gltf, &part->texcoords, scene->numbers));
    const double *given = (const double *)scene->numbers->data;
    for (int64_t i = 0; i < part->positions.count; i++) {
        scene->s[scene->vertices + i] = part->texcoords.width ? (float)given[2 * i] : 0;
        scene->t[scene->vertices + i] = part->texcoords.width ? (float)(1 - given[2 * i + 1]) : 0;
    }
    return STATUS_OK;
}

static Status copy_faces(Scene *scene, const Part *part, bool mirrored)
{
    if (part->indices.width)
        TRY(accessor_decode(&scene->gltf, &part->indices, scene->numbers));
    for (int64_t i = 0; i < part->triangles; i++) {
        bool reversed = mirrored != (part->mode == MODE_STRIP && i % 2);
        for (int corner = 0; corner < 3; corner++) {
            int64_t entry = part->mode == MODE_TRIANGLES            ? 3 * i + corner
                            : part->mode == MODE_FAN && corner == 0 ? 0
                                                                    : i + corner;
            double vertex = part->indices.width ? ((const double *)scene->numbers->data)[entry] : (double)entry;
            if (!(vertex >= 0 && vertex < (double)part->positions.count))
                return INVALID("index %lld of a primitive is %g, out of range: it has %lld vertices", (long long)entry,
                               vertex, (long long)part->positions.count);
            scene->faces[scene->triangles + i][reversed ? (3 - corner) % 3 : corner] =
                (int32_t)(scene->vertices + (int64_t)vertex);
        }
    }
    return STATUS_OK;
}

static Status copy_part(Scene *scene, const Part *part, const Placement *placement)
{
    const GltfMatrix *to_world = &placement->to_world;
    TRY(accessor_decode(&scene->gltf, &part->positions, scene->numbers));
    double *numbers = (double *)scene->numbers->data;
    if (part->is_deformed)
        TRY(gltf_deform(&scene->gltf, scene->worlds, placement, part->primitive, part->positions.count, numbers));
    for (int64_t i = 0; i < 3 * part->positions.count; i++)
        dtype_store(scene->dtype, scene->positions, 3 * scene->vertices + i,
                    part->is_deformed ? numbers[i]
                                      : vector_dot(to_world->m[i % 3], numbers + i / 3 * 3) + to_world->m[i % 3][3]);
    double cofactors[3][3], sign = find_cofactors(to_world, cofactors);
    if (scene->normals)
        TRY(copy_normals(scene, part, cofactors, sign));
    if (scene->colors)
        TRY(accessor_decode(&scene->gltf, &part->colors, scene->numbers));
    for (int64_t i = 0; scene->colors && i < 3 * part->colors.count; i++)
        scene->colors[scene->vertices + i / 3][i % 3] =
            (float)((const double *)scene->numbers->data)[i / 3 * part->colors.width + i % 3];
    if (scene->s)
        TRY(copy_texcoords(scene, part));
    return copy_faces(scene, part, sign < 0);
}

static Status allocate(Scene *scene, Object *object)
{
    object->kind = scene->is_mesh ? KIND_MESH : KIND_CLOUD;
    scene->dtype = scene->moved ? DTYPE_F64 : DTYPE_F32;
    TRY(object_add(object, scene->is_mesh ? "vertices" : "points", ARRAY_OF(scene->dtype, scene->vertices, 3),
                   &scene->positions));
    if (scene->is_mesh)
        TRY(object_add(object, "faces", ARRAY_OF(DTYPE_I32, scene->triangles, 3), &scene->faces));
    if (scene->all_have_normals)
        TRY(object_add(object, "normals", ARRAY_OF(DTYPE_F32, scene->vertices, 3), &scene->normals));
    if (scene->all_have_colors)
        TRY(object_add(object, "colors", ARRAY_OF(DTYPE_F32, scene->vertices, 3), &scene->colors));
    if (scene->has_texcoords) {
        TRY(object_add(object, "s", ARRAY_OF(DTYPE_F32, scene->vertices), &scene->s));
        TRY(object_add(object, "t", ARRAY_OF(DTYPE_F32, scene->vertices), &scene->t));
    }
    TRY(object_set_attribute(object, "units", json_string("m")));
    return object_set_attribute(object, "up", json_string("y"));
}

static Status read_glb(Reading *reading, Object *object)
{
    Scene scene = {.is_mesh = true, .all_have_normals = true, .all_have_colors = true};
    TRY(open_container(reading, &scene.gltf));
    TRY(check_extensions(&scene.gltf));
    TRY(writer_new(reading->arena, &scene.placements));
    TRY(writer_new(reading->arena, &scene.numbers));
    TRY(writer_new(reading->arena, &scene.objects));
    TRY(gltf_place_meshes(reading->arena, &scene.gltf, scene.placements, &scene.worlds));
    TRY(for_each_part(&scene, survey_part));
    if (scene.vertices == 0) {
        scene.is_mesh = false;
        TRY(for_each_part(&scene, survey_part));
    }
    if (scene.vertices == 0)
        return INVALID("its scene has no triangles or points");
    if (scene.skipped)
        warn(reading->warnings, "%s: %lld primitives that are not %s were left out.", reading->name,
             (long long)scene.skipped, scene.is_mesh ? "triangles" : "points");
    TRY(allocate(&scene, object));
    TRY(for_each_part(&scene, copy_part));
    return scene.is_mesh && scene.has_names ? face_groups_name_objects(reading->arena, scene.objects, false, object)
                                            : STATUS_OK;
}

const Format glb_format = {
    .extensions = NAMES("glb"),
    .read = read_glb,
};
