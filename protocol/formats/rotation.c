#include "protocol/formats/rotation.h"

#include "protocol/formats/vector.h"

#include <math.h>

bool quaternion_normalize(Quaternion *q)
{
    double length = hypot(hypot(q->w, q->x), hypot(q->y, q->z));
    if (!(length > 0) || !isfinite(length))
        return false;
    *q = (Quaternion){q->w / length, q->x / length, q->y / length, q->z / length};
    return true;
}

Quaternion quaternion_from_angle_axis(const double angle_axis[3])
{
    double angle = vector_length(angle_axis);
    double scale = angle > 0 ? sin(angle / 2) / angle : 0;
    return (Quaternion){cos(angle / 2), scale * angle_axis[0], scale * angle_axis[1], scale * angle_axis[2]};
}

void quaternion_to_angle_axis(Quaternion q, double angle_axis[3])
{
    double sine = hypot(hypot(q.x, q.y), q.z);
    double scale = sine > 0 ? copysign(2 * atan2(sine, fabs(q.w)) / sine, q.w) : 0;
    angle_axis[0] = scale * q.x;
    angle_axis[1] = scale * q.y;
    angle_axis[2] = scale * q.z;
}

/* Shepperd 1978: each row is the quaternion times one of its parts, and the largest part is the most accurate. */
bool quaternion_from_matrix(const double m[9], double tolerance, Quaternion *q)
{
    const double rows[4][4] = {{1 + m[0] + m[4] + m[8], m[7] - m[5], m[2] - m[6], m[3] - m[1]},
                               {m[7] - m[5], 1 + m[0] - m[4] - m[8], m[1] + m[3], m[2] + m[6]},
                               {m[2] - m[6], m[1] + m[3], 1 - m[0] + m[4] - m[8], m[5] + m[7]},
                               {m[3] - m[1], m[2] + m[6], m[5] + m[7], 1 - m[0] - m[4] + m[8]}};
    int best = 0;
    for (int i = 1; i < 4; i++)
        if (rows[i][i] > rows[best][best])
            best = i;
    *q = (Quaternion){rows[best][0], rows[best][1], rows[best][2], rows[best][3]};
    bool is_rotation = quaternion_normalize(q);
    double back[9];
    quaternion_to_matrix(*q, back);
    for (int i = 0; i < 9; i++)
        is_rotation &= fabs(back[i] - m[i]) <= tolerance;
    return is_rotation;
}

void quaternion_to_matrix(Quaternion q, double m[9])
{
    m[0] = 1 - 2 * (q.y * q.y + q.z * q.z);
    m[1] = 2 * (q.x * q.y - q.w * q.z);
    m[2] = 2 * (q.x * q.z + q.w * q.y);
    m[3] = 2 * (q.x * q.y + q.w * q.z);
    m[4] = 1 - 2 * (q.x * q.x + q.z * q.z);
    m[5] = 2 * (q.y * q.z - q.w * q.x);
    m[6] = 2 * (q.x * q.z - q.w * q.y);
    m[7] = 2 * (q.y * q.z + q.w * q.x);
    m[8] = 1 - 2 * (q.x * q.x + q.y * q.y);
}

void quaternion_rotate(Quaternion q, const double vector[3], double rotated[3])
{
    double m[9];
    quaternion_to_matrix(q, m);
    for (int row = 0; row < 3; row++)
        rotated[row] = vector_dot(m + 3 * row, vector);
}
