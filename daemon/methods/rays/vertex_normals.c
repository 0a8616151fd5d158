#include "daemon/methods/rays/vertex_normals.h"

#include "daemon/engine/placement.h"
#include "kernels/rays/sample.h"

Status with_vertex_normals(Arena *arena, const Object *mesh, const Object **with_normals)
{
    const Array *vertices = object_positions(mesh), *faces = object_find(mesh, "faces");
    TRY(buffer_fetch(vertices->buffer));
    TRY(buffer_fetch(faces->buffer));
    Object *copy;
    DVec3 *normals;
    TRY(object_new_in(arena, KIND_MESH, &copy));
    TRY(object_copy(copy, mesh));
    TRY(object_add(copy, "normals", ARRAY_OF(DTYPE_F64, vertices->shape[0], 3), &normals));
    memset(normals, 0, (size_t)vertices->shape[0] * sizeof *normals);

    const int32_t *corners = array_data(faces);
    for (int64_t face = 0; face < faces->shape[0]; face++) {
        DVec3 normal = face_area_vector(face_at(positions_of(vertices, array_data(vertices)), corners, face));
        for (int64_t corner = 3 * face; corner < 3 * face + 3; corner++)
            normals[corners[corner]] = dvec3_add(normals[corners[corner]], normal);
    }
    for (int64_t vertex = 0; vertex < vertices->shape[0]; vertex++)
        normals[vertex] = dvec3_unit(normals[vertex]);
    *with_normals = copy;
    return STATUS_OK;
}
