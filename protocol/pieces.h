#pragma once

#include "common/buffer.h"

/* An encoded message. Arrays are pieces of their own, so nothing is copied. Starts as {0}. */
typedef struct {
    Buffer **pieces;
    int count;
    size_t size;
} Pieces;

Status pieces_add(Pieces *pieces, Buffer *piece);  /* takes over the reference, even on failure */
Status pieces_empty(Pieces *pieces, int position); /* leaves a piece of no bytes in its place */
void pieces_release(Pieces *pieces);
