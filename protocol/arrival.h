/* Bytes that arrive in order, in memory that does not move: a request's body, or a file in it. Without `data`, it
 * counts the sites of a result that is being computed. */
#pragma once

#include "common/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One thread uses it, and only its waiting changes it. */
typedef struct Arrival {
    const uint8_t *data;
    size_t size; /* so far */
    size_t most; /* that it can come to */
    bool is_whole;
    Status (*wait)(struct Arrival *arrival, size_t size); /* for some more bytes, or for `size` if it likes */
} Arrival;

/* Returns once the first `size` bytes are there, or all if there are fewer. */
static inline Status arrival_await(Arrival *arrival, size_t size)
{
    while (!arrival->is_whole && arrival->size < size)
        TRY(arrival->wait(arrival, size));
    return STATUS_OK;
}
