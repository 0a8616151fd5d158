#include "client/cli/output.h"

#include "client/cli/replace.h"
#include "client/cli/value.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_MODEL_FILES = 8 };

Status output_write(const char *name, const void *content, size_t size)
{
    Replacement file;
    TRY(replace_begin(name, &file));
    fwrite(content, 1, size, file.stream);
    return replace_end(&file, 1, STATUS_OK);
}

bool output_is_folder(const char *name)
{
    struct stat facts;
    if (stat(name, &facts) == 0)
        return S_ISDIR(facts.st_mode);
    return !strchr(strrchr(name, '/') ? strrchr(name, '/') : name, '.');
}

/* Calls `visit` with a file, or with each file of the model in a folder, until it fails. */
static Status visit_files(const char *name, Status (*visit)(const char *file, const struct stat *, const void *context),
                          const void *context)
{
    struct stat facts;
    if (stat(name, &facts) != 0)
        return STATUS_OK;
    if (!S_ISDIR(facts.st_mode))
        return S_ISREG(facts.st_mode) ? visit(name, &facts, context) : STATUS_OK;
    for (const char *const *stem = NAMES("cameras", "images", "points3D", "rigs", "frames"); *stem; stem++)
        for (const char *const *extension = NAMES("bin", "txt", "bin.gz", "txt.gz"); *extension; extension++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%s.%s", name, *stem, *extension);
            if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode))
                TRY(visit(path, &facts, context));
        }
    return STATUS_OK;
}

static Status refuse_same(const char *input, const struct stat *facts, const void *context)
{
    const struct stat *output = context;
    if (facts->st_dev != output->st_dev || facts->st_ino != output->st_ino)
        return STATUS_OK;
    return INVALID("-o would replace %s, which this command reads; choose another name, or add --overwrite", input);
}

static Status refuse_input(const char *output, const struct stat *facts, const void *context)
{
    const Command *command = context;
    for (int i = 0; i < command->setting_count; i++)
        if (!value_is_text(command->settings[i].field))
            TRY(visit_files(command->settings[i].value, refuse_same, facts));
    return command->token_file ? visit_files(command->token_file, refuse_same, facts) : STATUS_OK;
}

static Status refuse_any(const char *file, const struct stat *facts, const void *context)
{
    return INVALID("%s exists", file);
}

Status output_is_skipped(const Command *command, bool *is_skipped)
{
    *is_skipped = command->skips_existing && visit_files(command->output, refuse_any, NULL) != STATUS_OK;
    if (*is_skipped && visit_files(command->output, refuse_input, command) != STATUS_OK)
        return INVALID("%s is both read and written, so --skip-existing cannot tell whether it is done; choose another "
                       "name",
                       command->output);
    return STATUS_OK;
}

/* What GDAL noted beside an older raster overrules the file, so it would move or rescale the new one. */
static Status refuse_stale_notes(const char *output)
{
    char name[PATH_MAX], *notes;
    snprintf(name, sizeof name, "%s.aux.xml", output);
    if (read_text_file(name, &notes) != STATUS_OK)
        return STATUS_OK;
    bool overrules = false;
    for (const char *const *tag = NAMES("<SRS", "<GeoTransform", "<NoDataValue", "<Scale", "<Offset"); *tag; tag++)
        overrules |= strstr(notes, *tag) != NULL;
    free(notes);
    return overrules
               ? FAIL(
                     STATUS_FAILED_PRECONDITION,
                     "%s belongs to another raster, and would be read with this one; choose another name, or remove it",
                     name)
               : STATUS_OK;
}

Status output_check(const Command *command)
{
    TRY(refuse_stale_notes(command->output));
    if (!command->overwrites)
        TRY(visit_files(command->output, refuse_input, command));
    return output_is_folder(command->output) ? STATUS_OK : replace_check(command->output);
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

Status output_make_folder(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(basename(name) - name), name);
    return *path ? make_folders(path) : STATUS_OK;
}

/* COLMAP prefers binary files, and reads rigs and frames if they are there: leftovers would hide or spoil the model. */
static Status refuse_leftover(const char *path, const struct stat *facts, const void *written)
{
    const char *name = basename(path);
    if (names_find(written, name) >= 0 || (strstr(name, ".txt") && names_find(written, "cameras.bin") >= 0))
        return STATUS_OK;
    return FAIL(STATUS_FAILED_PRECONDITION,
                "%s belongs to another model, and would be read with this one; choose another folder, or remove it",
                path);
}

static Status write_model(const char *folder, struct archive *tar, Replacement *files, int *count)
{
    char names[MOST_MODEL_FILES][NAME_MAX + 1], path[PATH_MAX];
    const char *written[MOST_MODEL_FILES + 1] = {0};
    struct archive_entry *entry;
    int found;
    while ((found = archive_read_next_header(tar, &entry)) == ARCHIVE_OK && *count < MOST_MODEL_FILES) {
        snprintf(names[*count], sizeof *names, "%s", basename(archive_entry_pathname(entry)));
        written[*count] = names[*count];
        snprintf(path, sizeof path, "%s/%s", folder, names[*count]);
        TRY(replace_begin(path, &files[*count]));
        if (archive_read_data_into_fd(tar, fileno(files[(*count)++].stream)) != ARCHIVE_OK) {
            errno = archive_errno(tar);
            return cannot_write(path);
        }
    }
    return found == ARCHIVE_EOF ? visit_files(folder, refuse_leftover, written)
                                : FAIL(STATUS_DATA_LOSS, "the model that came is damaged");
}

Status output_unpack(const char *folder, const void *tar, size_t size)
{
    TRY(make_folders(folder));
    Replacement files[MOST_MODEL_FILES];
    int count = 0;
    struct archive *archive = archive_read_new();
    archive_read_support_format_tar(archive);
    archive_read_open_memory(archive, tar, size);
    Status status = write_model(folder, archive, files, &count);
    archive_read_free(archive);
    return replace_end(files, count, status);
}

void output_offer(const Command *command, const char *format, Drafts *drafts)
{
    bool is_model = output_is_folder(command->output);
    const char *const *stems = NAMES("cameras", "images", "points3D", "rigs", "frames");
    for (drafts->count = 0; drafts->count < (is_model ? COUNT_OF(drafts->members) : 1); drafts->count++) {
        char *member = drafts->members[drafts->count], path[PATH_MAX];
        snprintf(member, sizeof *drafts->members, "%s.%s", stems[drafts->count],
                 strcasestr(format, "text") ? "txt" : "bin");
        member[0] = is_model ? member[0] : '\0';
        snprintf(path, sizeof path, "%s%s%s", command->output, is_model ? "/" : "", member);
        if ((drafts->descriptors[drafts->count] = replace_open_nameless(path)) < 0)
            return;
        geomd_offer_output(command->request, drafts->descriptors[drafts->count], member);
    }
}

static Status adopt_drafts(const char *output, Drafts *drafts, Replacement *files, int *count)
{
    bool is_model = drafts->members[0][0];
    const char *written[MOST_MODEL_FILES + 1] = {0};
    if (is_model)
        TRY(make_folders(output));
    for (int i = 0; i < drafts->count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", output, is_model ? "/" : "", drafts->members[i]);
        if (is_model && lseek(drafts->descriptors[i], 0, SEEK_END) == 0)
            continue;
        TRY(replace_adopt(path, drafts->descriptors[i], &files[*count]));
        drafts->descriptors[i] = -1;
        written[(*count)++] = drafts->members[i];
    }
    return is_model ? visit_files(output, refuse_leftover, written) : STATUS_OK;
}

Status output_take(const Command *command, Drafts *drafts, bool were_written, Status outcome)
{
    Replacement files[MOST_MODEL_FILES];
    int count = 0;
    if (outcome == STATUS_OK && were_written) {
        outcome = adopt_drafts(command->output, drafts, files, &count);
        outcome = replace_end(files, count, outcome);
    }
    for (int i = 0; i < drafts->count; i++)
        if (drafts->descriptors[i] >= 0)
            close(drafts->descriptors[i]);
    return outcome;
}

static bool holds_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

static bool reads_text_model(const Command *command)
{
    for (const Setting *setting = command->settings; setting < command->settings + command->setting_count; setting++)
        if (holds_file(setting->value, "cameras.txt") && !holds_file(setting->value, "cameras.bin"))
            return true;
    return false;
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
                           "such as result.ply, or one for each input, such as 'out/" STEM ".ply'",
                           command->output);
        snprintf(format->text, sizeof format->text, reads_text_model(command) ? "colmap_text" : "colmap");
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
