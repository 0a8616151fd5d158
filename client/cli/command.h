/* A command line: its method, the values of that method's fields, and geom's own flags. */
#pragma once

#include "client/cli/value.h"
#include "common/arena.h"

#define STEM "{stem}"

/* One value, as it was typed. A field that joins objects may have several. */
typedef struct {
    const Field *field; /* NULL for a word that has not found its field yet */
    const char *path, *value;
    bool is_varied; /* one of the files of a batch, which runs once for each */
} Setting;

/* Starts as {0}. */
typedef struct {
    const Method *method; /* NULL for `status` */
    Setting *settings;
    int setting_count;
    const char *server, *token_file, *output;
    const char *printed; /* the path of --print */
    bool wants_json, wants_help, overwrites, skips_existing;
    bool is_batch;           /* `output` holds STEM */
    const char *batch_input; /* in one run of a batch: its file */
    geomd_request *request;  /* from command_make_request */
} Command;

/* Reads no file. The command lasts as long as the arena and the arguments. */
Status command_parse(Arena *arena, int argc, char **argv, Command *command);

/* Opens the files that the settings name. The arena frees the request. */
Status command_make_request(Arena *arena, Command *command);

bool command_is(const Command *command, const char *method);

/* The value of a field that was given once, else NULL. */
const char *command_value(const Command *command, const char *path);

/* Whether a field, or a member of it, was given as anything but false. */
bool command_has(const Command *command, const char *name);
