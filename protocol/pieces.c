#include "protocol/pieces.h"

#include "common/host_memory.h"

Status pieces_add(Pieces *pieces, Buffer *piece)
{
    Status status = host_resize((size_t)(pieces->count + 1) * sizeof *pieces->pieces, &pieces->pieces);
    if (status != STATUS_OK) {
        buffer_release(piece);
        return status;
    }
    pieces->pieces[pieces->count++] = piece;
    pieces->size += piece->size;
    return STATUS_OK;
}

Status pieces_empty(Pieces *pieces, int position)
{
    Buffer *empty;
    TRY(buffer_borrow("", 0, &empty));
    pieces->size -= pieces->pieces[position]->size;
    buffer_release(pieces->pieces[position]);
    pieces->pieces[position] = empty;
    return STATUS_OK;
}

void pieces_release(Pieces *pieces)
{
    for (int i = 0; i < pieces->count; i++)
        buffer_release(pieces->pieces[i]);
    host_free(pieces->pieces);
    *pieces = (Pieces){0};
}
