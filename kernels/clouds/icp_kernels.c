#include "kernels/clouds/icp.h"

/* Each thread takes its own share of the points, so the sums have a fixed order. */
KERNEL(icp_sums, args, part)
{
    IcpSums sums;
    memset(&sums, 0, sizeof sums);
    for (int64_t i = part; i < args->count; i += args->parts) {
        DVec3 point = affine_point(&args->pose, args->points[i]), gap = dvec3_sub(args->closest[i], point);
        double distance = dvec3_length(gap);
        /* Off a mesh's edge, the distance grows along the gap rather than along either face's normal. */
        DVec3 normal = args->to_mesh && distance > 1e-5 ? dvec3_unit(gap) : dvec3_from(args->normals[i]);
        if (isnan(distance) || !dvec3_is_finite(normal))
            continue;
        DVec3 turn = dvec3_scale(dvec3_cross(dvec3_sub(point, args->centre), normal), 1 / args->radius);
        double row[7] = {turn.x, turn.y, turn.z, normal.x, normal.y, normal.z, dvec3_dot(normal, gap)};
        double root = 1 / (1 + distance * distance / (args->scale * args->scale)); /* Geman and McClure */
        UNROLL
        for (int j = 0; j < 6; j++) {
            UNROLL
            for (int k = j; k < 7; k++)
                sums.rows[j][k] += root * root * row[j] * row[k];
        }
    }
    args->sums[part] = sums;
}
