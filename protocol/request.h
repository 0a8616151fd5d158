/* A message, checked against its method's table and turned into that method's request struct. */
#pragma once

#include "protocol/message.h"
#include "protocol/method.h"

/* How a request reaches what lies outside its message. */
typedef struct {
    void *context;
    Status (*find_handle)(void *context, const char *handle, Object **object); /* a new reference */
    Status (*read_files)(void *context, const File *files, int count, const FileOptions *options, KindSet wanted,
                         json_t *warnings, Object *object);
} Resolver;

/* Starts as {0}. Its strings point into the message, which must outlive it. */
typedef struct {
    const Method *method;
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
} Request;

/* The options come first, and need nothing from outside. The fields may be parsed again after a failure. */
Status request_parse_options(const Method *method, const Message *message, Request *request);
Status request_parse_fields(const Message *message, const Resolver *resolver, Request *request);

/* For a request that code makes: every field has its default, and the required ones are still to be set. Then
 * request_list_objects fills `objects`. */
Status request_of_defaults(const Method *method, Request *request);
void request_list_objects(Request *request);

void request_release(Request *request);
