/* What a file format provides. Each is one `const Format NAME_format`, named in one of the lists under formats/. */
#pragma once

#include "protocol/arrival.h"
#include "protocol/file.h"
#include "protocol/object.h"
#include "protocol/text.h"

#include <strings.h>

/* In any letter case. `extension` is without its dot. */
static inline bool has_extension(const char *name, const char *extension)
{
    size_t length = strlen(name), tail = strlen(extension);
    return length > tail && name[length - tail - 1] == '.' && strcasecmp(name + length - tail, extension) == 0;
}

typedef struct {
    const char *name;        /* the file's, without its folder or ".gz" */
    Buffer *content;         /* already gunzipped, and not NUL-ended; array_view shares it */
    const File *partly_read; /* the file, if `content` is only its start: see Format.size_with_records */
    Arrival *arriving;       /* where the rest of the file is, if it is on its way */
    const File *files;       /* all that were sent for the field, this one included: a model's files, or sidecars */
    int file_count;
    KindSet wanted;      /* what the field takes, for files that could be read as more than one kind */
    Arena *arena;        /* released after the read */
    json_t *warnings;    /* for warn() */
    const char *columns; /* the file option, or NULL. A reader that uses it sets it to NULL */
    const double *lod;   /* likewise */
    bool lacks_spacing;  /* set by the reader of a raster that states no cell size */
    bool hides_crs;      /* set by a reader that finds a crs, but cannot tell which: the caller must then give it */
} Reading;

/* An empty file that a client has handed over. */
typedef struct {
    const char *member; /* it is for that file of a tar, or with NULL for a whole file */
    int descriptor;
    size_t size; /* so far */
    int error;   /* the errno of a write that failed */
} OutputFile;

typedef struct {
    OutputFile *list;
    int count;
    bool were_written;
} OutputFiles;

typedef struct {
    Writer *out;
    Arena *arena;
    json_t *warnings;
    OutputFile *output;   /* where the bytes of `out` go next (output.h), or NULL */
    OutputFiles *outputs; /* for a format of many files, or NULL */
    Arrival *sites;       /* those whose fields are final, or NULL if all are: see Format.writes_from_front */
} Writing;

typedef struct {
    const char *const *names;      /* the values of `format` that write it, lower case; NULL if it is only read */
    const char *const *extensions; /* lower case, without the dot; a written file gets the first */
    const char *media_type;
    KindSet writes;
    bool holds_text;      /* otherwise it is given no fields of strings */
    bool holds_one_array; /* so it is given the outputs alone, without their sites */

    /* It may be given an object whose fields are still being computed. It then looks at their values only in the
     * tasks of output.h, or after output_await. Positions, faces and attributes are final from the start. */
    bool writes_from_front;

    /* Optional. Where formats share an extension, those that have this are asked first. */
    bool (*recognize)(const Reading *reading);
    bool reads_many_files;

    /* Optional. The size of a file whose start is `content`, if it ends with the records that follow its header; or 0.
     * Of a file that has this size, `read` may get only that start, and then takes the records with input_records. */
    size_t (*size_with_records)(const Reading *start);

    /* `content` may be only the start of a file that is arriving. It moves through the rest with input_follow. */
    bool reads_from_front;

    /* Fills a new object of KIND_NONE, which object_check then judges. An error names the line or byte and the cause;
     * the file's name is added. Leave a bare array as `values`, with no kind. */
    Status (*read)(Reading *reading, Object *object);

    /* The object is on the host, and of a kind in `writes`. */
    Status (*write)(Writing *writing, const Object *object);
} Format;
