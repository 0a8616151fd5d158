/* libgeomd: calls a geomd daemon from C. This header is the manual.
 *
 *     geomd_client *client;
 *     geomd_answer *answer;
 *     geomd_array distance = GEOMD_ARRAY_INIT;
 *
 *     geomd_request *request = geomd_request_new("project_points");
 *     geomd_set_file(request, "target", "part.stl");
 *     geomd_set_array(request, "at", GEOMD_F32, 2, (int64_t[]){count, 3}, points);
 *     if (geomd_client_new(NULL, &client) || geomd_call(client, request, &answer) ||
 *         geomd_get_array(answer, "result.distance", &distance))
 *         fprintf(stderr, "%s\n", geomd_error_message());
 *
 * Methods, their fields and their answers are those of the HTTP API. A value is named by its dotted path:
 * "target.vertices" in a request, "summary.distance.mean" in an answer.
 *
 * Nothing is printed, and nothing aborts. A client may be used by any number of threads at once; a request or an
 * answer, by one at a time. Structs begin with their size and only ever grow, so start them from their _INIT. */
#ifndef GEOMD_H
#define GEOMD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GEOMD_API __attribute__((visibility("default")))

GEOMD_API const char *geomd_version(void);

/* ---- Errors ---- */

/* gRPC's codes. */
typedef enum {
    GEOMD_OK = 0,
    GEOMD_CANCELED = 1,
    GEOMD_INVALID_ARGUMENT = 3,
    GEOMD_DEADLINE_EXCEEDED = 4,
    GEOMD_NOT_FOUND = 5,
    GEOMD_PERMISSION_DENIED = 7,
    GEOMD_RESOURCE_EXHAUSTED = 8, /* waiting will not help */
    GEOMD_FAILED_PRECONDITION = 9,
    GEOMD_UNIMPLEMENTED = 12,
    GEOMD_INTERNAL = 13,
    GEOMD_UNAVAILABLE = 14, /* no daemon answers, or it was still busy after every retry */
    GEOMD_DATA_LOSS = 15,
    GEOMD_UNAUTHENTICATED = 16
} geomd_code;

GEOMD_API const char *geomd_code_name(geomd_code code); /* "invalid_argument" */

/* Of this thread's last failure, until its next call of the library. The field is "" if none is at fault. */
GEOMD_API const char *geomd_error_message(void);
GEOMD_API const char *geomd_error_field(void);

/* ---- Clients ---- */

typedef struct geomd_client geomd_client;

typedef struct {
    size_t size;
    const char *server;  /* a URL, HOST:PORT or unix:PATH. NULL: $GEOMD_SERVER, else 127.0.0.1:7340, but only
                            if what listens there belongs to this user or to a system account */
    const char *token;   /* NULL: $GEOMD_TOKEN, else none */
    const char *ca_file; /* the certificates to trust for https. NULL: $GEOMD_CA_FILE, else the system's */
    int64_t retries;     /* of a call that is `unavailable`, after pauses that grow from 0.1 to 4 seconds */
} geomd_options;

#define GEOMD_OPTIONS_INIT                          \
    {                                               \
        sizeof(geomd_options), NULL, NULL, NULL, 10 \
    }

/* `options` may be NULL, and is copied. Nothing is sent yet; connections are opened as needed, and kept. */
GEOMD_API geomd_code geomd_client_new(const geomd_options *options, geomd_client **client);

/* No call may be under way. Like the other _free functions, it takes NULL. */
GEOMD_API void geomd_client_free(geomd_client *client);

/* ---- Requests ---- */

typedef struct geomd_request geomd_request;
typedef struct geomd_answer geomd_answer;

typedef enum {
    GEOMD_BOOL = 1,
    GEOMD_U8,
    GEOMD_I8,
    GEOMD_U16,
    GEOMD_I16,
    GEOMD_U32,
    GEOMD_I32,
    GEOMD_I64,
    GEOMD_F32,
    GEOMD_F64
} geomd_dtype;

/* NULL without memory, which every function below then reports. */
GEOMD_API geomd_request *geomd_request_new(const char *method);
GEOMD_API void geomd_request_free(geomd_request *request);

/* Each field is set once. A setter's failure is returned again by geomd_call, so it is enough to check that. */
GEOMD_API geomd_code geomd_set_string(geomd_request *request, const char *path, const char *text); /* or a handle */
GEOMD_API geomd_code geomd_set_number(geomd_request *request, const char *path, double number);
GEOMD_API geomd_code geomd_set_bool(geomd_request *request, const char *path, int truth);
GEOMD_API geomd_code geomd_set_json(geomd_request *request, const char *path, const char *json);

/* A C-ordered array of up to six axes. It is not copied: each call reads `data` as it is then. */
GEOMD_API geomd_code geomd_set_array(geomd_request *request, const char *path, geomd_dtype dtype, int rank,
                                     const int64_t *shape, const void *data);

/* A file, which the daemon reads by its extension, or the folder of a COLMAP model. A large one stays open until
 * the request is freed, and a daemon on this machine reads it itself. */
GEOMD_API geomd_code geomd_set_file(geomd_request *request, const char *path, const char *file_name);

/* A file in memory, not copied. For several files, repeat it with the same path. */
GEOMD_API geomd_code geomd_set_file_content(geomd_request *request, const char *path, const char *file_name,
                                            const void *content, size_t size);

/* Offers an empty regular file, open for writing, for the file that `format` asks for. A daemon on this machine writes
 * straight into it, which geomd_was_written tells; any other sends the content as usual. With a `member`, the offer is
 * for that file of a tar, such as "cameras.bin"; a tar is written only if each of its files has an offer. The
 * descriptor stays the caller's. It is emptied before each attempt, and holds nothing of use after a failure. */
GEOMD_API geomd_code geomd_offer_output(geomd_request *request, int descriptor, const char *member);

/* Callbacks run on the thread of geomd_call. Returning non-zero cancels the call. */

/* Called about five times a second during a longer call, with `fraction` from 0 to 1. */
typedef int geomd_progress_callback(void *context, double fraction, const char *stage);
GEOMD_API void geomd_on_progress(geomd_request *request, geomd_progress_callback *callback, void *context);

/* Needed with `parts`: called with each part ("offset", "result.distance"), which is freed on return. The call's own
 * answer then has the summary. */
typedef int geomd_part_callback(void *context, geomd_answer *part);
GEOMD_API void geomd_on_part(geomd_request *request, geomd_part_callback *callback, void *context);

/* ---- Calls ---- */

/* Waits for the answer. The request may be sent again. On failure `*answer` is NULL. */
GEOMD_API geomd_code geomd_call(geomd_client *client, geomd_request *request, geomd_answer **answer);

/* GET /v1/status, without retries. */
GEOMD_API geomd_code geomd_status(geomd_client *client, geomd_answer **answer);

/* ---- Answers ---- */

typedef struct {
    size_t size;
    geomd_dtype dtype;
    int rank;
    const int64_t *shape;
    int64_t count;    /* of elements */
    const void *data; /* C-ordered and aligned, where it was received */
} geomd_array;

#define GEOMD_ARRAY_INIT                                  \
    {                                                     \
        sizeof(geomd_array), GEOMD_BOOL, 0, NULL, 0, NULL \
    }

/* What these give lasts as long as the answer. A path that is not there is GEOMD_NOT_FOUND, and a value of another
 * type GEOMD_INVALID_ARGUMENT. A step of a path may be a position in a list: "summary.warnings.0". */
GEOMD_API geomd_code geomd_get_array(geomd_answer *answer, const char *path, geomd_array *array);
GEOMD_API geomd_code geomd_get_number(geomd_answer *answer, const char *path, double *number); /* null is NaN */
GEOMD_API geomd_code geomd_get_string(geomd_answer *answer, const char *path, const char **text);

/* Any value as JSON text, with arrays as lists. The path "" is the whole answer. */
GEOMD_API geomd_code geomd_get_json(geomd_answer *answer, const char *path, const char **json);

/* The bytes that came: with `format`, the file; otherwise the message. */
GEOMD_API const void *geomd_get_content(geomd_answer *answer, size_t *size);

/* If the content is a file, a name whose extension tells its format: "result.ply". Otherwise NULL. */
GEOMD_API const char *geomd_get_file_name(geomd_answer *answer);

/* Whether the file went into what geomd_offer_output offered. The content is empty then. */
GEOMD_API int geomd_was_written(geomd_answer *answer);

GEOMD_API void geomd_answer_free(geomd_answer *answer);

#ifdef __cplusplus
}
#endif

#endif
