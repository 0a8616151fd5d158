#include "kernels/clouds/rasterize.h"

#include "kernels/clouds/ordered.h"

DEVICE bool class_is_wanted(const RasterBand *band, int64_t index)
{
    if (!band->classification)
        return true;
    double its_class = dtype_load(band->class_dtype, band->classification, index);
    for (int i = 0; i < band->class_count; i++)
        if (band->classes[i] == its_class)
            return !band->leaves_classes_out;
    return band->leaves_classes_out;
}

/* False if the point does not count in this band. */
DEVICE bool locate(const RasterBand *band, int64_t index, int64_t *cell, double *height)
{
    DVec3 point = positions_get(band->points, index);
    if (!dvec3_is_finite(point) || !class_is_wanted(band, index))
        return false;
    int64_t row = (int64_t)(band->north - north_edge(band->cells, point.y)) - band->first_row;
    *cell = row * band->columns + (int64_t)(west_edge(band->cells, point.x) - band->west);
    *height = point.z;
    return row >= 0 && row < band->rows;
}

DEVICE double cell_lowest(const RasterBand *band, int64_t cell)
{
    return -double_from_ordered(band->lowest[cell]);
}

DEVICE double cell_highest(const RasterBand *band, int64_t cell)
{
    return double_from_ordered(band->highest[cell]);
}

KERNEL(raster_extremes, band, index)
{
    int64_t cell;
    double height;
    if (!locate(band, index, &cell, &height))
        return;
    if (band->highest)
        atomic_max_u64(&band->highest[cell], double_to_ordered(height));
    if (band->lowest)
        atomic_max_u64(&band->lowest[cell], double_to_ordered(-height));
}

KERNEL(raster_sums, band, index)
{
    int64_t cell;
    double height;
    if (!locate(band, index, &cell, &height))
        return;
    double lowest = cell_lowest(band, cell), share = (height - lowest) / (cell_highest(band, cell) - lowest);
    atomic_add_u64(&band->counts[cell], 1);
    if (share > 0)
        atomic_add_u64(&band->sums[cell], (uint64_t)rint(share * band->sum_unit));
}

KERNEL(raster_values, band, cell)
{
    double value = band->lowest ? cell_lowest(band, cell) : cell_highest(band, cell);
    if (band->sums && band->sums[cell])
        value += (cell_highest(band, cell) - value) *
                 ((double)band->sums[cell] / ((double)band->counts[cell] * band->sum_unit));
    dtype_store(band->points.is_double ? DTYPE_F64 : DTYPE_F32, band->values, cell, isnan(value) ? NAN : value);
}

KERNEL(canopy_heights, args, cell)
{
    double height = dtype_load(args->dtype, args->canopy, cell) - dtype_load(args->dtype, args->ground, cell);
    bool is_hole = args->any && isnan(dtype_load(args->dtype, args->any, cell)) && isnan(height);
    dtype_store(args->dtype, args->canopy, cell, is_hole ? NAN : height > 0 ? height : 0);
}

KERNEL(clear_canopy_holes, args, cell)
{
    if (isnan(dtype_load(args->dtype, args->canopy, cell)))
        dtype_store(args->dtype, args->canopy, cell, 0);
}
