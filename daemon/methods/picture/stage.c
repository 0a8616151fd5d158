#include "daemon/methods/picture/stage.h"

#include "protocol/methods/picture.h"

enum { ROWS_PER_PROGRESS = 512, RUN_PIXELS = 128 };

Affine axes_from(double azimuth, double elevation)
{
    double around = azimuth * RADIANS_PER_DEGREE, above = elevation * RADIANS_PER_DEGREE;
    DVec3 forward = dvec3(-sin(around) * cos(above), -cos(around) * cos(above), -sin(above));
    DVec3 right = dvec3(-cos(around), sin(around), 0);
    return affine_from_columns(right, dvec3_cross(forward, right), forward, dvec3(0, 0, 0));
}

Affine axes_of_view(int view)
{
    static const double standpoints[][2] = {
        [VIEW_OBLIQUE] = {150, 35}, [VIEW_TOP] = {180, 90}, [VIEW_BOTTOM] = {0, -90}, [VIEW_FRONT] = {180, 0},
        [VIEW_BACK] = {0, 0},       [VIEW_LEFT] = {270, 0}, [VIEW_RIGHT] = {90, 0},
    };
    return axes_from(standpoints[view][0], standpoints[view][1]);
}

Status stage_open(Arena *arena, const Affine *axes, DBox box, Area area, Stage *stage)
{
    *stage = (Stage){arena, .width = area.width * STAGE_FINENESS, .height = area.height * STAGE_FINENESS};
    DVec3 size = dbox_size(box);
    double scale = 0.98 * fmin(stage->width / size.x, stage->height / size.y);
    scale = isnormal(scale) ? scale : 1;
    DVec3 middle = dvec3(stage->width / 2.0, stage->height / 2.0, 0);
    Affine to_axes = affine_inverse(axes);
    Affine fit = affine_scale_shift(scale, dvec3_add_scaled(middle, dbox_centre(box), -scale));
    stage->from_world = affine_compose(&fit, &to_axes);
    stage->forward = vec3_from(affine_column(axes, 2));
    stage->lamp = vec3_from(affine_vector(axes, dvec3(0.48, 0.64, 0.6)));

    size_t count = (size_t)stage->width * (size_t)stage->height;
    TRY(ARENA_NEW(arena, count, &stage->spots));
#pragma omp parallel for if (count > 65536)
    for (size_t i = 0; i < count; i++)
        stage->spots[i] = (Spot){INFINITY, PAPER};
    return STATUS_OK;
}

static bool is_on_stage(const Stage *stage, DVec3 place, double margin)
{
    return place.x > -margin && place.x < stage->width + margin && place.y > -margin &&
           place.y < stage->height + margin && isfinite(place.z);
}

double stage_scale(const Stage *stage)
{
    return dvec3_length(affine_column(&stage->from_world, 0));
}

/* It bulges a little, so that where discs of one plane overlap, the nearest centre shows. */
void stage_disc(Stage *stage, DVec3 centre, double radius, DVec3 world_normal, Color color)
{
    if (!is_on_stage(stage, centre, radius))
        return;
    DVec3 normal = dvec3_unit(affine_vector(&stage->from_world, world_normal));
    normal = dvec3_is_finite(normal) && radius > 1.5 ? normal : dvec3(0, 0, 0);
    double facing = copysign(fmax(fabs(normal.z), 0.25), normal.z); /* never quite edge on */
    int right = min_i((int)(centre.x + radius), stage->width - 1);
    int bottom = min_i((int)(centre.y + radius), stage->height - 1);
    for (int y = max_i((int)(centre.y - radius), 0); y <= bottom; y++)
        for (int x = max_i((int)(centre.x - radius), 0); x <= right; x++) {
            double dx = x + 0.5 - centre.x, dy = y + 0.5 - centre.y, dz = -(dx * normal.x + dy * normal.y) / facing;
            double inside = radius * radius - dx * dx - dy * dy - dz * dz;
            Spot *spot = &stage->spots[(size_t)y * (size_t)stage->width + (size_t)x];
            float depth = (float)(centre.z + dz - 0.1 * inside / radius);
            if (inside >= 0 && depth < spot->depth)
                *spot = (Spot){depth, color};
        }
}

void stage_line(Stage *stage, DVec3 from, DVec3 to, double radius, Color from_color, Color to_color)
{
    if (!is_on_stage(stage, from, stage->width) || !is_on_stage(stage, to, stage->width))
        return;
    DVec3 along = dvec3_sub(to, from);
    int steps = (int)(1.5 * hypot(along.x, along.y) / radius) + 1;
    for (int step = 0; step <= steps; step++) {
        double share = (double)step / steps;
        Color nearer = share < 0.5 ? from_color : to_color;
        stage_disc(stage, dvec3_add_scaled(from, along, share), radius, dvec3(0, 0, 0),
                   from_color.hatched || to_color.hatched ? nearer : color_mix(from_color, to_color, share));
    }
}

Status stage_begin_tints(Arena *arena, Stage *stage)
{
    size_t count = (size_t)stage->width * (size_t)stage->height;
    TRY(ARENA_NEW(arena, count, &stage->tint_distances));
    for (size_t i = 0; i < count; i++)
        stage->tint_distances[i] = INFINITY;
    return STATUS_OK;
}

void stage_tint(Stage *stage, DVec3 place, double radius, DVec3 world_normal, Color color)
{
    if (!is_on_stage(stage, place, radius))
        return;
    DVec3 normal = dvec3_unit(affine_vector(&stage->from_world, world_normal));
    normal = dvec3_is_finite(normal) ? normal : dvec3(0, 0, 0);
    int right = min_i((int)(place.x + radius), stage->width - 1);
    int bottom = min_i((int)(place.y + radius), stage->height - 1);
    for (int y = max_i((int)(place.y - radius), 0); y <= bottom; y++)
        for (int x = max_i((int)(place.x - radius), 0); x <= right; x++) {
            size_t at = (size_t)y * (size_t)stage->width + (size_t)x;
            DVec3 gap = dvec3_sub(dvec3(x + 0.5, y + 0.5, stage->spots[at].depth), place);
            double squared = dvec3_dot(gap, gap), height = dvec3_dot(gap, normal),
                   weighed = squared + 25 * height * height;
            if (squared < radius * radius && weighed < stage->tint_distances[at]) {
                stage->tint_distances[at] = (float)weighed;
                stage->spots[at].color = color;
            }
        }
}

/* How far a spot lies behind the middle of those on either side of it, over a few distances and directions. A plane
 * stays as it is, whatever its slope; hollows and the far side of an outline darken. */
static void measure_hollowness(const Stage *stage, int left, int y, int count, float *hollowness)
{
    static const int offsets[][2] = {{1, 0}, {0, 1}, {2, 2}, {2, -2}, {6, 2}, {-2, 6}, {6, 11}, {11, -6}};
    const Spot *spots = &stage->spots[(size_t)y * (size_t)stage->width + (size_t)left];
    int unit = max_i(stage->width / 900, 1);
    memset(hollowness, 0, (size_t)count * sizeof *hollowness);
    for (int i = 0; i < COUNT_OF(offsets); i++) {
        int dx = offsets[i][0] * unit, dy = offsets[i][1] * unit, reach_x = max_i(dx, -dx), reach_y = max_i(dy, -dy);
        if (y < reach_y || y + reach_y >= stage->height)
            continue;
        ptrdiff_t step = (ptrdiff_t)dy * stage->width + dx;
        float share = 1.0f / COUNT_OF(offsets), per_depth = share / (float)(2 * (reach_x + reach_y));
        int end = min_i(stage->width - reach_x - left, count);
#pragma omp simd
        for (int x = max_i(reach_x - left, 0); x < end; x++)
            hollowness[x] +=
                clamp_f((spots[x].depth - (spots[x + step].depth + spots[x - step].depth) / 2) * per_depth, 0, share);
    }
}

static void draw_run(const Stage *stage, double relief, Canvas *canvas, Area area, int left, int y)
{
    int count = min_i(RUN_PIXELS, area.width - left);
    Mixture mixtures[RUN_PIXELS] = {0};
    float hollowness[RUN_PIXELS * STAGE_FINENESS];
    for (int row = y * STAGE_FINENESS; row < (y + 1) * STAGE_FINENESS; row++) {
        const Spot *spots = &stage->spots[(size_t)row * (size_t)stage->width + (size_t)left * STAGE_FINENESS];
        measure_hollowness(stage, left * STAGE_FINENESS, row, relief > 0 ? count * STAGE_FINENESS : 0, hollowness);
        for (int i = 0; i < count * STAGE_FINENESS; i++) {
            double light = relief > 0 && spots[i].depth < INFINITY ? 1 - relief * hollowness[i] : 1;
            mixture_add(&mixtures[i / STAGE_FINENESS], canvas, left + i / STAGE_FINENESS, y,
                        color_dimmed(spots[i].color, light));
        }
    }
    for (int i = 0; i < count; i++)
        mixture_put(&mixtures[i], canvas, area.left + left + i, area.top + y);
}

Status stage_draw(Job *job, const Stage *stage, double relief, Canvas *canvas, Area area)
{
    compute_stage(job->compute, "smooth");
    for (int top = 0; top < area.height; top += ROWS_PER_PROGRESS) {
        TRY(compute_progress(job->compute, (double)top / area.height));
#pragma omp parallel for schedule(dynamic)
        for (int y = top; y < min_i(top + ROWS_PER_PROGRESS, area.height); y++)
            for (int x = 0; x < area.width; x += RUN_PIXELS)
                draw_run(stage, relief, canvas, area, x, y);
    }
    return STATUS_OK;
}
