#include "daemon/engine/feed.h"

#include "daemon/engine/cache.h"

Status feed_open(Feed *feed, Job *job, const Array *array, size_t entry_bytes, int64_t slot_entries)
{
    *feed = (Feed){job->compute, array, entry_bytes};
    if (slot_entries == FEED_WHOLE)
        return cache_array(job, array, &feed->whole);
    TRY(buffer_fetch(array->buffer));
    return DEVICE_NEW(job->compute, "piece", (size_t)slot_entries * entry_bytes, &feed->slot);
}

Status feed_piece(const Feed *feed, int64_t first, int64_t count, const void **piece)
{
    size_t offset = (size_t)first * feed->entry_bytes;
    *piece = feed->slot ? feed->slot : feed->whole + offset;
    if (!feed->slot)
        return STATUS_OK;
    return compute_upload(feed->compute, feed->slot, (const uint8_t *)array_data(feed->array) + offset,
                          (size_t)count * feed->entry_bytes);
}
