#include "daemon/store/disk.h"

#include "common/fault.h"
#include "protocol/json_text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, PRIVATE_FILE = 0600, PRIVATE_FOLDER = 0700 };

static int directory = -1;
static size_t budget = SIZE_MAX / 2;
static atomic_size_t used, temp_serial;
static _Thread_local size_t *credit;

DiskPath disk_path(const char *format, ...)
{
    DiskPath path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

DiskPath disk_temp_path(void)
{
    return disk_path("temp/%zu", ++temp_serial);
}

int disk_directory(void)
{
    return directory;
}

size_t disk_budget(void)
{
    return budget;
}

size_t disk_used(void)
{
    return used;
}

void disk_draw_on(size_t *reserved)
{
    credit = reserved;
}

Status disk_reserve(size_t bytes)
{
    size_t held = credit ? *credit : 0, more = bytes > held ? bytes - held : 0;
    if (more == 0 || (more <= budget && atomic_fetch_add(&used, more) + more <= budget)) {
        if (credit)
            *credit -= bytes - more;
        return STATUS_OK;
    }
    if (more <= budget)
        used -= more;
    return FAIL(STATUS_RESOURCE_EXHAUSTED,
                "this needs %s of disk, and %s of the %s of --disk is in use; delete objects or jobs, or raise --disk",
                size_text(bytes).text, size_text(used).text, size_text(budget).text);
}

void disk_unreserve(size_t bytes)
{
    used -= bytes;
}

Status disk_failure(const char *doing)
{
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the disk is full: %s failed (%s); free some space, or lower --disk",
                    doing, strerror(errno));
    if (errno == EMFILE || errno == ENFILE)
        return FAIL(STATUS_UNAVAILABLE, "%s failed: %s; try again", doing, strerror(errno));
    return FAIL(STATUS_INTERNAL, "%s failed in the state directory: %s", doing, strerror(errno));
}

Status disk_write_all(int descriptor, const void *data, size_t size)
{
    if (fault_strikes(FAULT_FILE_WRITE)) {
        errno = ENOSPC;
        return disk_failure("writing");
    }
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return disk_failure("writing");
        done += written > 0 ? (size_t)written : 0;
    }
    return STATUS_OK;
}

void disk_sync_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    DiskPath parent = slash ? disk_path("%.*s", (int)(slash - path), path) : disk_path(".");
    int folder = openat(directory, parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static Status write_new_file(const char *path, const Pieces *content, bool durable)
{
    int file = openat(directory, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, PRIVATE_FILE);
    if (file < 0)
        return disk_failure("creating a file");
    Status status = STATUS_OK;
    for (int i = 0; i < content->count && status == STATUS_OK; i++)
        status = disk_write_all(file, content->pieces[i]->data, content->pieces[i]->size);
    if (status == STATUS_OK && durable && fdatasync(file) != 0)
        status = disk_failure("flushing a file");
    close(file);
    return status;
}

/* Each name counts in full, also where hard links share their bytes. */
static size_t size_of(const char *path)
{
    struct stat facts;
    return fstatat(directory, path, &facts, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(facts.st_mode) ? (size_t)facts.st_size
                                                                                                : 0;
}

Status disk_write(const char *path, const Pieces *content)
{
    TRY(disk_reserve(content->size));
    DiskPath unfinished = disk_temp_path();
    bool durable = strncmp(path, "temp/", 5) != 0;
    size_t replaced = size_of(path);
    Status status = write_new_file(unfinished.text, content, durable);
    if (status == STATUS_OK && renameat(directory, unfinished.text, directory, path) != 0)
        status = disk_failure("naming a file");
    if (status != STATUS_OK)
        unlinkat(directory, unfinished.text, 0);
    else if (durable)
        disk_sync_parent(path);
    disk_unreserve(status == STATUS_OK ? replaced : content->size);
    return status;
}

Status disk_write_json(const char *path, const json_t *value)
{
    Pieces text = {0};
    Status status = json_check_memory();
    if (status == STATUS_OK && (status = json_text_encode(&(Message){.json = (json_t *)value}, &text)) == STATUS_OK)
        status = disk_write(path, &text);
    pieces_release(&text);
    return status;
}

static Status read_open_file(int file, Buffer **content)
{
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return disk_failure("reading");
    size_t size = (size_t)facts.st_size;
    if (size > host_limit() / 2 || buffer_new(size, content) != STATUS_OK)
        return buffer_map(file, size, content);
    for (size_t done = 0; done < size;) {
        ssize_t got = read(file, (*content)->data + done, size - done);
        if (got == 0 || (got < 0 && errno != EINTR)) {
            Status status =
                FAIL(STATUS_DATA_LOSS, "a stored file cannot be read: %s", got ? strerror(errno) : "it shrank");
            buffer_release(*content);
            return status;
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

Status disk_read(const char *path, Buffer **content)
{
    int file = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? FAIL(STATUS_NOT_FOUND, "the stored file %s is missing", path)
                               : disk_failure("opening a file");
    Status status = read_open_file(file, content);
    close(file);
    return status;
}

Status disk_read_json(const char *path, json_t **value)
{
    Buffer *text;
    TRY(disk_read(path, &text));
    Status status = json_parse(text->data, text->size, value); /* NOLINT(clang-analyzer-core.NullDereference) */
    buffer_release(text);
    return status == STATUS_INVALID_ARGUMENT ? FAIL(STATUS_DATA_LOSS, "the stored file %s is damaged", path) : status;
}

Status disk_make_folder(const char *path)
{
    if (mkdirat(directory, path, PRIVATE_FOLDER) != 0)
        return errno == EEXIST ? STATUS_OK : disk_failure("creating a folder");
    disk_sync_parent(path);
    return STATUS_OK;
}

Status disk_link(const char *existing, const char *path)
{
    size_t size = size_of(existing);
    TRY(disk_reserve(size));
    if (linkat(directory, existing, directory, path, 0) == 0)
        return STATUS_OK;
    disk_unreserve(size);
    return disk_failure("linking a file");
}

void disk_touch(const char *path)
{
    int file = openat(directory, path, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    if (file >= 0)
        close(file);
}

bool disk_exists(const char *path)
{
    return faccessat(directory, path, F_OK, 0) == 0;
}

void disk_list(const char *folder, void (*visit)(void *context, const char *name, size_t bytes), void *context)
{
    int descriptor = openat(directory, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            visit(context, entry->d_name, size_of(disk_path("%s/%s", folder, entry->d_name).text));
    closedir(listing);
}

static void remove_within(void *folder, const char *name, size_t bytes)
{
    disk_remove(disk_path("%s/%s", (const char *)folder, name).text);
}

void disk_remove(const char *path)
{
    size_t size = size_of(path);
    if (unlinkat(directory, path, 0) == 0) {
        disk_unreserve(size);
    } else if (errno == EISDIR) {
        disk_list(path, remove_within, (void *)path);
        unlinkat(directory, path, AT_REMOVEDIR);
    }
}

static void count_within(void *folder, const char *name, size_t bytes)
{
    used += bytes;
    DiskPath inner = disk_path("%s/%s", (const char *)folder, name);
    if (bytes == 0)
        disk_list(inner.text, count_within, inner.text);
}

static Status lock_directory(const char *path)
{
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(partial, PRIVATE_FOLDER);
    }
    directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return FAIL(STATUS_FAILED_PRECONDITION, "cannot be opened: %s", strerror(errno));
    if (flock(directory, LOCK_EX | LOCK_NB) != 0)
        return FAIL(STATUS_FAILED_PRECONDITION, "is in use by another geomd; give each its own --state-dir");
    return STATUS_OK;
}

static Status check_version(void)
{
    json_t *version;
    Status status = disk_read_json("format", &version);
    if (status == STATUS_NOT_FOUND) {
        /* temp/ is about to be emptied, so this must not be a folder of somebody else's. */
        if (unlinkat(directory, "temp", AT_REMOVEDIR) != 0 && errno != ENOENT && !disk_exists("temp/1"))
            return FAIL(STATUS_FAILED_PRECONDITION, "has a temp folder that is not geomd's; choose an empty directory");
        TRY(disk_make_folder("temp"));
        version = json_integer(FORMAT_VERSION);
        status = disk_write_json("format", version);
    } else if (status == STATUS_OK && json_integer_value(version) != FORMAT_VERSION) {
        status = FAIL(STATUS_FAILED_PRECONDITION,
                      "has format version %lld, and this geomd knows only up to %d: it is from a newer release",
                      json_integer_value(version), FORMAT_VERSION);
    } else if (status != STATUS_OK) {
        return status;
    }
    json_decref(version);
    return status;
}

static Status prepare_directory(const char *path)
{
    TRY(lock_directory(path));
    TRY(check_version());
    disk_remove("temp");
    used = 0;
    for (const char *const *folder = (const char *const[]){"objects", "jobs", "temp", NULL}; *folder; folder++) {
        TRY(disk_make_folder(*folder));
        disk_list(*folder, count_within, (void *)*folder);
    }
    return STATUS_OK;
}

Status disk_open(const char *path, size_t given_budget)
{
    Status status = prepare_directory(path);
    if (status != STATUS_OK) {
        error_prefix("the state directory %s", path);
        return status;
    }
    struct statvfs room = {0};
    fstatvfs(directory, &room);
    budget = given_budget ? given_budget : used + room.f_bavail * room.f_frsize / 10 * 8;
    return STATUS_OK;
}
