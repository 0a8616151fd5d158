#include "kernels/sites/order.h"

#include "kernels/backend/compute.h"

enum { SITES_PER_GROUP = 16384, MOST_GROUPS = 256 };

size_t site_order_bytes(int64_t count)
{
    return (size_t)(2 * count + 6) * sizeof(uint32_t) + compute_sort_bytes(sizeof(uint32_t), count);
}

Status site_order(Compute *compute, Box focus, SiteChunk *chunk)
{
    OrderArgs args = {*chunk, focus, .groups = (int)min_i64(divide_up(chunk->count, SITES_PER_GROUP), MOST_GROUPS)};
    TRY(DEVICE_NEW(compute, "site extent", 6, &args.extent));
    TRY(DEVICE_NEW(compute, "site keys", chunk->count, &args.keys));
    TRY(DEVICE_NEW(compute, "site order", chunk->count, &args.order));
    compute_fill(compute, args.extent, 0xff, 6 * sizeof *args.extent);
    LAUNCH(compute, measure_sites, args.groups, &args);
    LAUNCH(compute, key_sites, chunk->count, &args);
    TRY(COMPUTE_SORT(compute, &args.keys, &args.order, chunk->count, 3 * ORDER_AXIS_BITS));
    compute_free(compute, args.keys);
    chunk->order = args.order;
    return STATUS_OK;
}
