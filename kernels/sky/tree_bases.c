#include "kernels/sky/tree_bases.h"

#include "kernels/sky/slope.h"

#define CROWN_REACH_METRES 10.0f
#define LEAST_WALL_METRES 2.0f

/* NaN for nodata. */
static float as_held(const TerrainSource *source, double height)
{
    return fabs(height) < MOST_HEIGHT ? (float)((height - source->datum) * source->z_scale) : NAN;
}

static float height_at(const TerrainSource *source, int64_t cell)
{
    return as_held(source, dtype_load(source->height_dtype, source->heights, cell));
}

static bool has_tree(const TerrainSource *source, int64_t cell)
{
    double height = dtype_load(source->tree_dtype, source->trees, cell);
    return height > 0 && height < MOST_HEIGHT;
}

/* The foot of the lowest wall that the crown goes down in one direction. A wall may take several cells. */
static float lowest_foot(const TerrainSource *source, const TreeGround *ground, int32_t x, int32_t y, int along_x,
                         int along_y)
{
    float width = hypotf((float)along_x * ground->widths[0], (float)along_y * ground->widths[1]);
    float last = height_at(source, (int64_t)y * source->columns + x), top = last, foot = INFINITY;
    for (int steps = (int)min_f(CROWN_REACH_METRES * ground->metre / width, CROWN_MOST_REACH); steps > 0; steps--) {
        x += along_x;
        y += along_y;
        int64_t cell = (int64_t)y * source->columns + x;
        if (x < 0 || x >= source->columns || y < 0 || y >= source->rows || !has_tree(source, cell))
            break;
        float height = height_at(source, cell);
        if (!(last - height > WALL_SLOPE * width))
            top = height;
        else if (top - height >= LEAST_WALL_METRES * ground->metre)
            foot = min_f(height, foot);
        last = height;
    }
    return foot;
}

static float base_at(const TerrainSource *source, const TreeGround *ground, int32_t x, int32_t y)
{
    int64_t cell = (int64_t)y * source->columns + x;
    float base = height_at(source, cell);
    if (ground->ground) {
        float given = as_held(source, dtype_load(ground->dtype, ground->ground, cell) * ground->scale);
        if (!isnan(given))
            return given;
    }
    for (int i = 0; i < 9 && !isnan(base) && has_tree(source, cell); i++)
        base = i == 4 ? base : min_f(lowest_foot(source, ground, x, y, i % 3 - 1, i / 3 - 1), base);
    return base;
}

void find_tree_bases(const TerrainSource *source, const TreeGround *ground, float *bases)
{
#pragma omp parallel for schedule(dynamic, 16)
    for (int32_t y = 0; y < source->rows; y++)
        for (int32_t x = 0; x < source->columns; x++)
            bases[(int64_t)y * source->columns + x] = base_at(source, ground, x, y);
}
