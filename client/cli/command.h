/* A command line, as a request. */
#pragma once

#include "client/cli/value.h"

enum { COMMAND_MOST_INPUTS = 1024 };

/* Starts as {0}. Its strings are the arguments'. */
typedef struct {
    const Method *method; /* NULL for `status` */
    geomd_request *request;
    const char *server, *token_file, *output, *format;
    const char *printed;                     /* the path of --print */
    const char *object;                      /* the value of the field `object` */
    const char *surface;                     /* that of `scene` or `mesh` */
    bool has_own_sites;                      /* `at` is an object, not a spacing */
    const char *inputs[COMMAND_MOST_INPUTS]; /* the files and folders that it reads */
    int input_count;
    struct {
        const Field *field;
        const char *value;
    } parts[COMMAND_MOST_INPUTS]; /* given for fields that join several */
    int part_count;
    bool wants_json, wants_help, overwrites;
    bool keeps, is_background, has_parts, is_estimate;
    bool has_text_model; /* a folder of COLMAP's text files was given */
} Command;

Status command_parse(int argc, char **argv, Command *command);

bool command_is(const Command *command, const char *method);
