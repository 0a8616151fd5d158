/* What the daemon and the program geomd-laz say to each other, over its standard input and output. Each request is a
 * LazRequest and `size` bytes. The helper's answer to anything that it cannot do is to exit. */
#pragma once

#include <stdint.h>

typedef enum {
    LAZ_SET_UP,         /* the LASzip record, for points of `count` bytes. Answers one byte */
    LAZ_DECODE_TABLE,   /* a chunk table without its header. Answers `count` LazEntry, all zero if it is damaged */
    LAZ_DECODE,         /* whole chunks and nothing else. Answers `count` LAS records */
    LAZ_DECODE_UNENDED, /* the same, with other bytes after them */
    LAZ_ENCODE,         /* `count` LAS records. Answers a uint64_t size, and one chunk of that size */
    LAZ_ENCODE_TABLE,   /* `count` LazEntry. Answers a uint64_t size, and a chunk table without its header */
} LazVerb;

typedef struct {
    uint64_t verb, count, size;
} LazRequest;

/* A chunk in the table. `points` is 0 where all chunks have the number that the LASzip record gives. */
typedef struct {
    uint32_t points, bytes;
} LazEntry;

#define LAZ_VARIABLE_CHUNKS UINT32_MAX
