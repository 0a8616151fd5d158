#include "daemon/engine/target.h"

#include "daemon/engine/bulk.h"
#include "daemon/engine/placement.h"

/* A rotation that was rounded to float32 still counts as one, and costs a fifth of the accuracy at most. */
static const double SIMILARITY_TOLERANCE = 2e-7;

/* A similarity is folded into the sites, so that one tree serves every pose. Anything else is baked into the shape. */
static void choose_frame(Target *target, DBox own_box)
{
    const Affine *placement = &target->placement;
    Affine baked = affine_identity();
    if (affine_similarity_scale(placement, SIMILARITY_TOLERANCE) == 0) {
        baked.m[0][0] = affine_determinant(placement) < 0 ? -1 : 1;
        baked = affine_compose(&baked, placement);
    }
    Affine normalizing = affine_normalizing(affine_box(&baked, own_box)), world_to_own = affine_inverse(placement);
    target->own_to_local = affine_compose(&normalizing, &baked);
    target->to_local = affine_compose(&target->own_to_local, &world_to_own);
    target->to_world = affine_inverse(&target->to_local);
    target->scale = dvec3_length(affine_column(&target->to_local, 0));
}

Status target_open(const Object *object, const char *field, const Affine *placement, Target *target)
{
    int corners = object->kind == KIND_MESH ? 3 : object->kind == KIND_POLYLINE ? 2 : 1;
    const char *primitives = corners == 3 ? "faces" : corners == 2 ? "segments" : "finite points";
    *target = (Target){.object = object,
                       .positions = object_positions(object),
                       .indices = corners > 1 ? object_find(object, primitives) : NULL,
                       .corners = corners,
                       .placement = placement ? *placement : affine_identity()};
    target->count = (target->indices ? target->indices : target->positions)->shape[0];
    /* What a placement does to z means nothing to a flat target, and must not decide whether it is a mirror. */
    double(*m)[4] = target->placement.m, area_scale = fabs(m[0][0] * m[1][1] - m[0][1] * m[1][0]);
    if (target->positions->shape[1] == 2 && area_scale > 0)
        m[2][2] = sqrt(area_scale);
    DBox own_box;
    TRY(object_bounds(object, &own_box));
    if (target->count == 0 || dbox_is_empty(own_box))
        return INVALID_FIELD(field, "the %s has no %s, so there is nothing to ask against; give one that has some",
                             kind_name(object->kind), primitives);
    target->box = affine_box(&target->placement, own_box);
    DBox bulk = own_box;
    if (object->kind == KIND_CLOUD)
        TRY(cloud_bulk(object, &bulk));
    target->bulk = affine_box(&target->placement, bulk);
    target->has_strays = !dbox_holds(bulk, own_box.low) || !dbox_holds(bulk, own_box.high);
    choose_frame(target, bulk);
    if (!isnormal(affine_determinant(&target->to_local)) || !isnormal(affine_determinant(&target->to_world)))
        return INVALID_FIELD(field, "the %s is too large or too small to compute with; give it in other units",
                             kind_name(object->kind));
    return STATUS_OK;
}

static bool turns(const Affine *affine)
{
    for (int row = 0; row < 3; row++)
        if ((affine->m[row][0] != 0) + (affine->m[row][1] != 0) + (affine->m[row][2] != 0) > 1)
            return true;
    return false;
}

Status target_tighten_box(Target *target)
{
    if (!turns(&target->placement))
        return STATUS_OK;
    TRY(buffer_fetch(target->positions->buffer));
    Positions positions = positions_of(target->positions, array_data(target->positions));
    enum { PIECES = 64 };
    DBox boxes[PIECES];
    int64_t count = target->positions->shape[0];
#pragma omp parallel for if (count > 65536)
    for (int piece = 0; piece < PIECES; piece++) {
        DBox box = dbox_empty();
        for (int64_t i = count * piece / PIECES; i < count * (piece + 1) / PIECES; i++) {
            DVec3 point = affine_point(&target->placement, positions_get(positions, i));
            if (dvec3_is_finite(point) && !dbox_holds(box, point))
                box = dbox_with(box, point);
        }
        boxes[piece] = box;
    }
    target->box = dbox_empty();
    for (int piece = 0; piece < PIECES; piece++)
        target->box = dbox_union(target->box, boxes[piece]);
    return STATUS_OK;
}

CacheKey target_key(const Target *target, const char *name)
{
    return (CacheKey){name, {target->positions, target->indices}, &target->own_to_local, sizeof target->own_to_local};
}

Status target_shape_open(Job *job, const Target *target, Shape *shape)
{
    *shape = (Shape){.vertex_count = target->positions->shape[0], .count = target->count, .corners = target->corners};
    const void *given;
    TRY(cache_array(job, target->positions, &given));
    ShapeVerticesArgs args = {positions_of(target->positions, given), target->own_to_local};
    TRY(DEVICE_NEW(job->compute, "local vertices", shape->vertex_count, &args.vertices));
    LAUNCH(job->compute, shape_vertices, shape->vertex_count, &args);
    shape->vertices = args.vertices;
    TRY(cache_let_go(job, given));
    return target->indices ? cache_array(job, target->indices, &shape->indices) : STATUS_OK;
}

Status target_shape_close(Job *job, const Shape *shape)
{
    compute_free(job->compute, shape->vertices);
    return shape->indices ? cache_let_go(job, shape->indices) : STATUS_OK;
}

size_t target_shape_bytes(const Target *target)
{
    return (size_t)target->positions->shape[0] * sizeof(Vec3) + (target->indices ? array_bytes(target->indices) : 0);
}

size_t target_shape_open_bytes(const Target *target)
{
    return target_shape_bytes(target) + array_bytes(target->positions);
}
