#include "daemon/methods/rays/view.h"

#include "daemon/engine/placement.h"

Status direction_from_field(const Array *given, const char *field, DVec3 *direction)
{
    *direction = direction_unit(dvec3(array_get(given, 0), array_get(given, 1), array_get(given, 2)));
    if (dvec3_length(*direction) == 0)
        return INVALID_FIELD(field, "A direction must be finite and not zero; [0, 0, -1] is straight down.");
    return STATUS_OK;
}

Status view_from_camera(const CameraRequest *camera, PixelRays *view)
{
    Affine pose;
    TRY_FIELD("camera", affine_from_field(&camera->pose, "pose", &pose));
    Affine to_world = affine_inverse(&pose);
    DVec3 first_pixel = dvec3((0.5 - camera->cx) / camera->fx, (0.5 - camera->cy) / camera->fy, 1);
    *view = (PixelRays){.is_pinhole = true,
                        .origin = affine_column(&to_world, 3),
                        .across = affine_vector(&to_world, dvec3(1 / camera->fx, 0, 0)),
                        .down = affine_vector(&to_world, dvec3(0, 1 / camera->fy, 0)),
                        .forward = affine_vector(&to_world, first_pixel)};
    if (!isnormal(dvec3_length(view->across) * dvec3_length(view->down) * dvec3_length(view->forward)))
        return INVALID_FIELD("camera", "Its numbers are too large or too small to compute with; give them in pixels.");
    return STATUS_OK;
}

Affine view_axes(DVec3 forward)
{
    bool vertical = forward.x == 0 && forward.y == 0;
    DVec3 right = vertical ? dvec3(1, 0, 0) : direction_unit(dvec3(forward.y, -forward.x, 0));
    return affine_from_columns(right, dvec3_cross(forward, right), forward, dvec3(0, 0, 0));
}

Status bounds_along(const Object *object, const char *field, const Affine *axes, DBox *bounds)
{
    Affine to_axes = affine_inverse(axes);
    Target turned;
    TRY(target_open(object, field, &to_axes, &turned));
    TRY(target_tighten_box(&turned));
    *bounds = turned.box;
    return STATUS_OK;
}

PixelRays view_in_frame(const PixelRays *view, const Target *scene)
{
    double scale = view->is_pinhole ? 1 : scene->scale; /* a pinhole's steps are between directions */
    return (PixelRays){view->is_pinhole, affine_point(&scene->to_local, view->origin), dvec3_scale(view->across, scale),
                       dvec3_scale(view->down, scale), view->forward};
}
