/* What the library's files share. A geomd_code is a Status, and a geomd_dtype a Dtype. */
#pragma once

#include "protocol/handover.h"
#include "protocol/message.h"
#include "protocol/writer.h"

#include <geomd.h>

_Static_assert((int)GEOMD_UNAUTHENTICATED == (int)STATUS_UNAUTHENTICATED && (int)GEOMD_F64 == (int)DTYPE_F64,
               "the public enumerations follow the inner ones");

/* A public struct must at least reach the member that was its last in the first release. */
#define SIZE_THROUGH(Struct, member) (offsetof(Struct, member) + sizeof((Struct){0}.member))

enum { FILE_NAME_LIMIT = 64 };

/* A descriptor for the handover: an open file, or an output. */
typedef struct {
    int descriptor;
    const Buffer *content; /* of the file, in the message; NULL for an output */
    char member[FILE_NAME_LIMIT];
} Offer;

struct geomd_request {
    char method[64];
    Message message;
    bool has_files;
    Offer offers[HANDOVER_MOST_DESCRIPTORS];
    int offer_count;
    Error failure; /* the first setter's that failed */
    geomd_progress_callback *on_progress;
    geomd_part_callback *on_part;
    void *progress_context, *part_context;
};

struct geomd_answer {
    Message message;
    Buffer *content;
    char file_name[FILE_NAME_LIMIT]; /* "" unless the content is a file */
    bool was_written;
    Arena texts;
};

/* A request on its way out. */
typedef struct {
    char content_type[96];
    Pieces pieces;

    /* Of one with a handover: */
    char *handover; /* the header */
    const Offer *offers;
    int offer_count;
} Body;

/* `json` stands in for the request's own tree. */
Status body_encode(const geomd_request *request, json_t *json, Body *body);

/* The same body with gaps where the request's open files are, and with its outputs. */
Status body_with_gaps(const geomd_request *request, const Body *whole, Body *body);
void body_release(Body *body);

/* Takes over `content`. `summary` is the header that comes with a file, or NULL. */
Status answer_decode(Buffer *content, bool is_safetensors, const char *summary, geomd_answer **made);

/* 32 hexadecimal digits. */
typedef struct {
    char text[33];
} RandomText;
RandomText random_text(void);
