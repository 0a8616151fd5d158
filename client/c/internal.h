/* What the library's files share. A geomd_code is a Status, and a geomd_dtype a Dtype. */
#pragma once

#include "protocol/message.h"
#include "protocol/writer.h"

#include <geomd.h>

_Static_assert((int)GEOMD_UNAUTHENTICATED == (int)STATUS_UNAUTHENTICATED && (int)GEOMD_F64 == (int)DTYPE_F64,
               "the public enumerations follow the inner ones");

/* A public struct must at least reach the member that was its last in the first release. */
#define SIZE_THROUGH(Struct, member) (offsetof(Struct, member) + sizeof((Struct){0}.member))

enum { FILE_NAME_LIMIT = 64 };

struct geomd_request {
    char method[64];
    Message message;
    bool has_files;
    Error failure; /* the first setter's that failed */
    geomd_progress_callback *on_progress;
    geomd_part_callback *on_part;
    void *progress_context, *part_context;
};

struct geomd_answer {
    Message message;
    Buffer *content;
    char file_name[FILE_NAME_LIMIT]; /* "" unless the content is a file */
    Arena texts;
};

/* A request on its way out. */
typedef struct {
    char content_type[96];
    Pieces pieces;
} Body;

/* `json` stands in for the request's own tree. */
Status body_encode(const geomd_request *request, json_t *json, Body *body);

/* Takes over `content`. `summary` is the header that comes with a file, or NULL. */
Status answer_decode(Buffer *content, bool is_safetensors, const char *summary, geomd_answer **made);

/* 32 hexadecimal digits. */
typedef struct {
    char text[33];
} RandomText;
RandomText random_text(void);
