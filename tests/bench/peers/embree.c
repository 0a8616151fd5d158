/* Embree 3 on all cores, as the benchmark's peer. embree.py loads it. */
#include "kernels/math/vec3.h"

#include <embree3/rtcore.h>

RTCScene scene_new(const Vec3 *vertices, int64_t vertex_count, const uint32_t *faces, int64_t face_count)
{
    RTCDevice device = rtcNewDevice(NULL);
    RTCScene scene = rtcNewScene(device);
    RTCGeometry mesh = rtcNewGeometry(device, RTC_GEOMETRY_TYPE_TRIANGLE);
    memcpy(rtcSetNewGeometryBuffer(mesh, RTC_BUFFER_TYPE_VERTEX, 0, RTC_FORMAT_FLOAT3, 12, (size_t)vertex_count),
           vertices, (size_t)vertex_count * 12);
    memcpy(rtcSetNewGeometryBuffer(mesh, RTC_BUFFER_TYPE_INDEX, 0, RTC_FORMAT_UINT3, 12, (size_t)face_count), faces,
           (size_t)face_count * 12);
    rtcCommitGeometry(mesh);
    rtcAttachGeometry(scene, mesh);
    rtcReleaseGeometry(mesh);
    rtcSetSceneBuildQuality(scene, RTC_BUILD_QUALITY_HIGH);
    rtcCommitScene(scene);
    rtcReleaseDevice(device);
    return scene;
}

void scene_free(RTCScene scene)
{
    rtcReleaseScene(scene);
}

/* Embree leaves this to its caller. It is the usual quick way, by Voronoi regions (Ericson 2004). */
static Vec3 closest_on_triangle(Vec3 a, Vec3 b, Vec3 c, Vec3 point)
{
    Vec3 ab = vec3_sub(b, a), ac = vec3_sub(c, a);
    float a_b = vec3_dot(ab, vec3_sub(point, a)), a_c = vec3_dot(ac, vec3_sub(point, a));
    if (a_b <= 0 && a_c <= 0)
        return a;
    float b_b = vec3_dot(ab, vec3_sub(point, b)), b_c = vec3_dot(ac, vec3_sub(point, b));
    if (b_b >= 0 && b_c <= b_b)
        return b;
    float c_b = vec3_dot(ab, vec3_sub(point, c)), c_c = vec3_dot(ac, vec3_sub(point, c));
    if (c_c >= 0 && c_b <= c_c)
        return c;
    float of_a = b_b * c_c - c_b * b_c, of_b = c_b * a_c - a_b * c_c, of_c = a_b * b_c - b_b * a_c;
    if (of_c <= 0 && a_b >= 0 && b_b <= 0)
        return vec3_add_scaled(a, ab, a_b / (a_b - b_b));
    if (of_b <= 0 && a_c >= 0 && c_c <= 0)
        return vec3_add_scaled(a, ac, a_c / (a_c - c_c));
    if (of_a <= 0 && b_c >= b_b && c_b >= c_c)
        return vec3_add_scaled(b, vec3_sub(c, b), (b_c - b_b) / (b_c - b_b + c_b - c_c));
    float by = 1 / (of_a + of_b + of_c);
    return vec3_add_scaled(vec3_add_scaled(a, ab, of_b * by), ac, of_c * by);
}

typedef struct {
    const Vec3 *vertices;
    const uint32_t *faces;
} Mesh;

static bool try_triangle(struct RTCPointQueryFunctionArguments *args)
{
    const Mesh *mesh = args->userPtr;
    const uint32_t *face = mesh->faces + 3 * (size_t)args->primID;
    Vec3 point = vec3(args->query->x, args->query->y, args->query->z);
    Vec3 closest =
        closest_on_triangle(mesh->vertices[face[0]], mesh->vertices[face[1]], mesh->vertices[face[2]], point);
    float distance = vec3_length(vec3_sub(closest, point));
    if (!(distance < args->query->radius))
        return false;
    args->query->radius = distance;
    return true;
}

void scene_distances(RTCScene scene, const Vec3 *points, int64_t count, float *distances)
{
    RTCGeometry geometry = rtcGetGeometry(scene, 0);
    Mesh mesh = {rtcGetGeometryBufferData(geometry, RTC_BUFFER_TYPE_VERTEX, 0),
                 rtcGetGeometryBufferData(geometry, RTC_BUFFER_TYPE_INDEX, 0)};
#pragma omp parallel for schedule(dynamic, 256)
    for (int64_t i = 0; i < count; i++) {
        struct RTCPointQuery query = {points[i].x, points[i].y, points[i].z, 0, INFINITY};
        struct RTCPointQueryContext context;
        rtcInitPointQueryContext(&context);
        rtcPointQuery(scene, &query, &context, try_triangle, &mesh);
        distances[i] = query.radius;
    }
}

/* How many of the rays from each origin meet nothing. */
void scene_open_rays(RTCScene scene, const Vec3 *origins, int64_t count, const Vec3 *directions,
                     int64_t direction_count, int32_t *open)
{
#pragma omp parallel for schedule(dynamic, 16)
    for (int64_t i = 0; i < count; i++) {
        struct RTCIntersectContext context;
        rtcInitIntersectContext(&context);
        open[i] = 0;
        for (int64_t k = 0; k < direction_count; k++) {
            Vec3 from = origins[i], along = directions[k];
            struct RTCRay ray = {from.x, from.y, from.z, 0, along.x, along.y, along.z, 0, INFINITY, UINT32_MAX};
            rtcOccluded1(scene, &context, &ray);
            open[i] += ray.tfar >= 0;
        }
    }
}
