/* A message, checked against its method's table and turned into that method's request struct. */
#pragma once

#include "protocol/message.h"
#include "protocol/method.h"

typedef struct Request Request;

/* One of several objects that were given for one field. */
typedef struct {
    const Object *object;
    const char *name; /* of its file, or its place in the list */
} Part;

/* Whether the field takes several objects, and joins them. They come as several files, as a list, or as the members
 * "0", "1" and so on, beside which file options count for all. */
bool field_joins(const Field *field);

/* How a request reaches what lies outside its message. */
typedef struct {
    void *context;
    Status (*find_handle)(void *context, const char *handle, Object **object); /* a new reference */
    Status (*read_files)(void *context, const File *files, int count, const FileOptions *options, KindSet wanted,
                         json_t *warnings, Object *object);
    bool (*goes_with)(const File *files, int count, int file, int leader); /* see formats_go_together */
    Status (*join)(void *context, Request *request, const char *field, const Part *parts, int count, Object *joined);
} Resolver;

/* Starts as {0}. Its strings point into the message, which must outlive it. */
struct Request {
    const Method *method;
    const Message *message;
    void *fields; /* the method's request struct */
    CallOptions options;
    uint32_t outputs; /* a bit for each wanted position in the method's outputs; the first if none were named */
    json_t *warnings;
    Arena arena;
    const Object *objects[8]; /* every object among the fields */
    int object_count;
    const Object *mask_grid; /* whose values the `mask` is, if that was given as a grid */
    struct Frames *frames;   /* the daemon's, once it has settled these fields */
    bool is_settled;
    json_t *joining; /* what the joining of objects adds to the summary, or NULL */
};

/* The options come first, and need nothing from outside. The fields may be parsed again after a failure. */
Status request_parse_options(const Method *method, const Message *message, Request *request);
Status request_parse_fields(const Message *message, const Resolver *resolver, Request *request);

/* For a request that code makes: every field has its default, and the required ones are still to be set. Then
 * request_list_objects fills `objects`. */
Status request_of_defaults(const Method *method, Request *request);
void request_list_objects(Request *request);

/* The name of the file that was sent for a field, without its folder; or NULL. */
const char *request_file_name(const Request *request, const char *field);

void request_release(Request *request);
