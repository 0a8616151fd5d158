#include "kernels/bundle/similarity.h"

static Match mean_match(const Match *matches, int count)
{
    Match mean = {matches[0].from, matches[0].to, 0};
    for (int i = 0; i < count; i++) {
        mean.weight += matches[i].weight;
        double share = matches[i].weight / mean.weight;
        mean.from = dvec3_add_scaled(mean.from, dvec3_sub(matches[i].from, mean.from), share);
        mean.to = dvec3_add_scaled(mean.to, dvec3_sub(matches[i].to, mean.to), share);
    }
    return mean;
}

Similarity similarity_fit(const Match *matches, int count)
{
    Match mean = mean_match(matches, count);
    DVec3 covariance[3] = {0};
    double from_spread = 0, to_spread = 0;
    for (int i = 0; i < count; i++) {
        DVec3 from = dvec3_sub(matches[i].from, mean.from), to = dvec3_sub(matches[i].to, mean.to);
        for (int axis = 0; axis < 3; axis++)
            covariance[axis] = dvec3_add_scaled(covariance[axis], from, matches[i].weight * dvec3_at(to, axis));
        from_spread += matches[i].weight * dvec3_dot(from, from);
        to_spread += matches[i].weight * dvec3_dot(to, to);
    }
    Similarity fit = {rotation_from_angle_axis(dvec3(0, 0, 0)), 1};
    double size = sqrt(from_spread * to_spread);
    if (size > 0) {
        NearestRotation nearest = rotation_nearest(covariance, size);
        fit = (Similarity){nearest.rotation, nearest.agreement / from_spread, .determined = nearest.determined};
    }
    fit.shift = dvec3_add_scaled(mean.to, rotate(&fit.rotation, mean.from), -fit.scale);
    return fit;
}

Affine similarity_affine(const Similarity *similarity)
{
    const Rotation *rotation = &similarity->rotation;
    double scale = similarity->scale;
    return affine_from_columns(rotate(rotation, dvec3(scale, 0, 0)), rotate(rotation, dvec3(0, scale, 0)),
                               rotate(rotation, dvec3(0, 0, scale)), similarity->shift);
}

void similarity_move_view(const Similarity *similarity, View *view)
{
    Affine move = similarity_affine(similarity);
    view->centre = affine_point(&move, view->centre);
    view->rotation = rotation_in_turned_world(&view->rotation, &similarity->rotation);
}
