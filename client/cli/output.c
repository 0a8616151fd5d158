#include "client/cli/output.h"

#include "client/cli/value.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TAR_BLOCK = 512, TAR_NAME_BYTES = 100, TAR_SIZE_AT = 124, TAR_SIZE_BYTES = 12, TAR_TYPE_AT = 156 };

static Status cannot_write(const char *name)
{
    return FAIL(STATUS_FAILED_PRECONDITION, "cannot write %s: %s", name, strerror(errno));
}

/* A pipe or a device is written in place. */
static bool is_special(const char *name)
{
    struct stat facts;
    return lstat(name, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

Status output_open(const char *name, OutputFile *file)
{
    snprintf(file->name, sizeof file->name, "%s", name);
    snprintf(file->unfinished, sizeof file->unfinished, is_special(name) ? "%s" : "%s.%d.part", name, getpid());
    file->stream = fopen(file->unfinished, "we");
    return file->stream ? STATUS_OK : cannot_write(name);
}

Status output_close(OutputFile *file, Status outcome)
{
    bool is_in_place = strcmp(file->name, file->unfinished) == 0, failed = ferror(file->stream);
    failed |= fclose(file->stream) != 0;
    if (outcome == STATUS_OK && (failed || (!is_in_place && rename(file->unfinished, file->name) != 0)))
        outcome = cannot_write(file->name);
    if (outcome != STATUS_OK && !is_in_place)
        unlink(file->unfinished);
    return outcome;
}

Status output_write(const char *name, const void *content, size_t size)
{
    OutputFile file;
    TRY(output_open(name, &file));
    fwrite(content, 1, size, file.stream);
    return output_close(&file, STATUS_OK);
}

bool output_is_folder(const char *name)
{
    struct stat facts;
    if (stat(name, &facts) == 0)
        return S_ISDIR(facts.st_mode);
    return !strchr(strrchr(name, '/') ? strrchr(name, '/') : name, '.');
}

Status output_check(const char *name)
{
    char parent[4096];
    snprintf(parent, sizeof parent, "%s", name);
    if (is_special(name) || output_is_folder(name) || access(dirname(parent), W_OK | X_OK) == 0)
        return STATUS_OK;
    return cannot_write(name);
}

static Status make_folders(const char *folder)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return cannot_write(path);
    }
    return STATUS_OK;
}

/* COLMAP prefers binary files, and reads rigs and frames if they are there: leftovers would hide or spoil the model. */
static Status refuse_leftovers(const char *folder, const json_t *files)
{
    for (const char *const *name = NAMES("cameras.bin", "rigs.bin", "frames.bin", "rigs.txt", "frames.txt"); *name;
         name++) {
        char path[4200];
        snprintf(path, sizeof path, "%s/%s", folder, *name);
        bool matters = has_extension(*name, "bin") || !json_object_get(files, "cameras.bin");
        if (matters && !json_object_get(files, *name) && access(path, F_OK) == 0)
            return FAIL(STATUS_FAILED_PRECONDITION,
                        "%s belongs to another model, and would be read with this one; choose "
                        "another folder, or remove it",
                        path);
    }
    return STATUS_OK;
}

/* Maps each file's bare name to its [offset, size]. */
static Status list_tar(const char *tar, size_t size, json_t *files)
{
    for (size_t at = 0; at + TAR_BLOCK <= size && tar[at];) {
        char name[TAR_NAME_BYTES + 1] = "", digits[TAR_SIZE_BYTES + 1] = "";
        memcpy(name, tar + at, TAR_NAME_BYTES);
        memcpy(digits, tar + at + TAR_SIZE_AT, TAR_SIZE_BYTES);
        size_t length = strtoull(digits, NULL, 8);
        if (length > size - at - TAR_BLOCK)
            return FAIL(STATUS_DATA_LOSS, "the model that came is cut off");
        if (tar[at + TAR_TYPE_AT] == '0')
            json_object_set_new(files, basename(name),
                                json_pack("[II]", (json_int_t)at + TAR_BLOCK, (json_int_t)length));
        at += TAR_BLOCK + (length + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
    }
    return STATUS_OK;
}

static Status unpack_listed(const char *folder, const char *tar, size_t size, json_t *files)
{
    TRY(list_tar(tar, size, files));
    TRY(refuse_leftovers(folder, files));
    TRY(make_folders(folder));
    const char *name;
    json_t *span;
    json_object_foreach (files, name, span) {
        char path[4200];
        snprintf(path, sizeof path, "%s/%s", folder, name);
        TRY(output_write(path, tar + json_integer_value(json_array_get(span, 0)),
                         (size_t)json_integer_value(json_array_get(span, 1))));
    }
    return STATUS_OK;
}

Status output_unpack(const char *folder, const void *tar, size_t size)
{
    json_t *files = json_object();
    Status status = unpack_listed(folder, tar, size, files);
    json_decref(files);
    return status;
}

Status output_format(const Command *command, bool holds_bundle, FormatName *format)
{
    const char *const by_extension[][2] = {
        {"txt", holds_bundle ? "bal" : "csv"},
        {"out", "bundler"},
        {"bin", "colmap_map"},
        {"tar", "colmap"},
        {"tiff", "tif"},
    };
    if (output_is_folder(command->output)) {
        if (!holds_bundle)
            return INVALID("-o %s is a folder, or has no extension; only a bundle is written as a folder. Name a file, "
                           "such as result.ply",
                           command->output);
        snprintf(format->text, sizeof format->text, command->has_text_model ? "colmap_text" : "colmap");
        return STATUS_OK;
    }
    char name[4096];
    bool gzipped = has_extension(command->output, "gz");
    snprintf(name, sizeof name, "%.*s", (int)strlen(command->output) - 3 * gzipped, command->output);
    const char *chosen = strrchr(name, '.') ? strrchr(name, '.') + 1 : "";
    for (int i = 0; i < COUNT_OF(by_extension); i++)
        if (has_extension(name, by_extension[i][0]))
            chosen = by_extension[i][1];
    snprintf(format->text, sizeof format->text, "%s%s", chosen, gzipped ? ".gz" : "");
    return STATUS_OK;
}
