#include "daemon/store/disk.h"

#include "common/fault.h"
#include "protocol/json_tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FORMAT_DRAFT ".geomd-format"

enum { FORMAT_VERSION = 1, PRIVATE_FILE = 0600, PRIVATE_FOLDER = 0700 };

static int directory = -1;
static atomic_size_t temp_serial;

/* Held while a file loses a name, so that exactly one thread sees it lose its last. */
static pthread_mutex_t unlinking = PTHREAD_MUTEX_INITIALIZER;

DiskPath disk_path(Space *space, const char *format, ...)
{
    DiskPath path = {space};
    int root = space && strcmp(space->name, DEFAULT_SPACE) != 0
                   ? snprintf(path.text, sizeof path.text, "spaces/%s/", space->name)
                   : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + root, sizeof path.text - (size_t)root, format, arguments);
    va_end(arguments);
    return path;
}

DiskPath disk_within(DiskPath folder, const char *name)
{
    size_t length = strlen(folder.text);
    snprintf(folder.text + length, sizeof folder.text - length, "/%s", name);
    return folder;
}

DiskPath disk_temp_path(void)
{
    return disk_path(NULL, "temp/%zu", ++temp_serial);
}

int disk_directory(void)
{
    return directory;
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

void disk_sync_parent(DiskPath path)
{
    char *slash = strrchr(path.text, '/');
    if (slash)
        *slash = '\0';
    int folder = openat(directory, slash ? path.text : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static Status write_new_file(const char *path, const Pieces *content, bool durable)
{
    int file = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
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

size_t disk_size(DiskPath path)
{
    struct stat facts;
    return fstatat(directory, path.text, &facts, 0) == 0 && S_ISREG(facts.st_mode) ? (size_t)facts.st_size : 0;
}

/* Takes the name from its file, and gives it to `successor` unless that is NULL. The file's room is free once it has no
 * other name. The open descriptor keeps the slow part, which is freeing its blocks, out of the lock. */
static bool take_name(DiskPath path, const char *successor)
{
    struct stat facts = {0};
    pthread_mutex_lock(&unlinking);
    fstatat(directory, path.text, &facts, AT_SYMLINK_NOFOLLOW);
    int file = openat(directory, path.text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool taken =
        (successor ? renameat(directory, successor, directory, path.text) : unlinkat(directory, path.text, 0)) == 0;
    int error = errno;
    pthread_mutex_unlock(&unlinking);
    if (taken && S_ISREG(facts.st_mode) && facts.st_nlink == 1)
        disk_unreserve(path.space, disk_blocks((size_t)facts.st_size));
    if (file >= 0)
        close(file);
    errno = error;
    return taken;
}

static bool is_durable(DiskPath path)
{
    return strncmp(path.text, "temp/", 5) != 0;
}

Status disk_end_draft(DiskPath draft, const DiskPath *path, size_t size)
{
    Status status = path && !take_name(*path, draft.text) ? disk_failure("naming a file") : STATUS_OK;
    if (!path || status != STATUS_OK) {
        unlinkat(directory, draft.text, 0);
        disk_unreserve(draft.space, disk_blocks(size));
    } else if (is_durable(*path)) {
        disk_sync_parent(*path);
    }
    return status;
}

static Status write_draft(Space *space, const Pieces *content, bool durable, DiskPath *draft)
{
    TRY(disk_reserve(space, disk_blocks(content->size)));
    *draft = disk_temp_path();
    draft->space = space;
    Status status = write_new_file(draft->text, content, durable);
    if (status != STATUS_OK)
        disk_end_draft(*draft, NULL, content->size);
    return status;
}

Status disk_write_draft(Space *space, const Pieces *content, DiskPath *draft)
{
    return write_draft(space, content, true, draft);
}

Status disk_write(DiskPath path, const Pieces *content)
{
    DiskPath draft;
    TRY(write_draft(path.space, content, is_durable(path), &draft));
    return disk_end_draft(draft, &path, content->size);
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

Status disk_read(DiskPath path, Buffer **content)
{
    int file = openat(directory, path.text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? FAIL(STATUS_NOT_FOUND, "the stored file %s is missing", path.text)
                               : disk_failure("opening a file");
    Status status = read_open_file(file, content);
    close(file);
    return status;
}

/* One of the layout's own, which the ledger leaves out. A link to elsewhere could lead to files that are not ours. */
static Status make_standing_folder(DiskPath path)
{
    struct stat facts;
    if (fstatat(directory, path.text, &facts, AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISDIR(facts.st_mode)
                   ? STATUS_OK
                   : FAIL(STATUS_FAILED_PRECONDITION, "its %s must be a folder, not a file or a link", path.text);
    if (mkdirat(directory, path.text, PRIVATE_FOLDER) != 0 && errno != EEXIST)
        return disk_failure("creating a folder");
    disk_sync_parent(path);
    return STATUS_OK;
}

Status disk_prepare(Space *space)
{
    if (strcmp(space->name, DEFAULT_SPACE) != 0) {
        TRY(make_standing_folder(disk_path(NULL, "spaces")));
        TRY(make_standing_folder(disk_path(NULL, "spaces/%s", space->name)));
    }
    TRY(make_standing_folder(disk_path(space, "objects")));
    return make_standing_folder(disk_path(space, "jobs"));
}

Status disk_make_folder(DiskPath path)
{
    TRY(disk_reserve(path.space, disk_blocks(1)));
    if (mkdirat(directory, path.text, PRIVATE_FOLDER) != 0) {
        disk_unreserve(path.space, disk_blocks(1));
        return disk_failure("creating a folder");
    }
    disk_sync_parent(path);
    return STATUS_OK;
}

Status disk_link(DiskPath existing, DiskPath path)
{
    pthread_mutex_lock(&unlinking);
    Status status =
        linkat(directory, existing.text, directory, path.text, 0) == 0 ? STATUS_OK : disk_failure("linking a file");
    pthread_mutex_unlock(&unlinking);
    return status;
}

void disk_touch(const DiskPath *path)
{
    int file = openat(directory, path->text, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    if (file >= 0)
        close(file);
}

bool disk_exists(DiskPath path)
{
    return faccessat(directory, path.text, F_OK, 0) == 0;
}

void disk_list(DiskPath folder, void (*visit)(void *context, DiskPath folder, const char *name), void *context)
{
    int descriptor = openat(directory, folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            strlen(folder.text) + 1 + strlen(entry->d_name) < DISK_PATH_LIMIT)
            visit(context, folder, entry->d_name);
    closedir(listing);
}

void disk_remove(DiskPath path)
{
    take_name(path, NULL);
}

void disk_remove_empty_folder(DiskPath path)
{
    if (unlinkat(directory, path.text, AT_REMOVEDIR) == 0)
        disk_unreserve(path.space, disk_blocks(1));
}

/* ---- Opening ---- */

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

/* A new file system comes with lost+found, and a first start that was killed may leave the draft of `format`. */
static void find_foreign(void *found, DiskPath folder, const char *name)
{
    if (strcmp(name, "lost+found") != 0 && strcmp(name, FORMAT_DRAFT) != 0)
        *(DiskPath *)found = disk_path(NULL, "%s", name);
}

static Status adopt_if_empty(void)
{
    DiskPath foreign = {0};
    disk_list(disk_path(NULL, "."), find_foreign, &foreign);
    if (foreign.text[0])
        return FAIL(STATUS_FAILED_PRECONDITION,
                    "holds \"%s\" but no `format`, so it is not geomd's; give --state-dir an empty or a new folder",
                    foreign.text);
    char text[16];
    Buffer *version = &(Buffer){(uint8_t *)text, (size_t)snprintf(text, sizeof text, "%d\n", FORMAT_VERSION)};
    unlinkat(directory, FORMAT_DRAFT, 0);
    DiskPath draft = disk_path(NULL, FORMAT_DRAFT), path = disk_path(NULL, "format");
    Status status = write_new_file(draft.text, &(Pieces){&version, 1, version->size}, true);
    Status naming = disk_end_draft(draft, status == STATUS_OK ? &path : NULL, 0);
    return status == STATUS_OK ? naming : status;
}

static Status check_version(void)
{
    Buffer *text;
    Status status = disk_read(disk_path(NULL, "format"), &text);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? adopt_if_empty() : status;
    json_t *json = NULL;
    json_parse(text->data, text->size, &json); /* NOLINT(clang-analyzer-core.NullDereference) */
    json_int_t version = json_integer_value(json);
    json_decref(json);
    buffer_release(text);
    if (version > FORMAT_VERSION)
        return FAIL(STATUS_FAILED_PRECONDITION,
                    "has format version %lld, and this geomd knows only up to %d: it is from a newer release", version,
                    FORMAT_VERSION);
    return version < 1 ? FAIL(STATUS_FAILED_PRECONDITION, "has a file `format` that is damaged, or is not geomd's")
                       : STATUS_OK;
}

static void remove_if_numbered(void *unused, DiskPath folder, const char *name)
{
    if (strspn(name, "0123456789") == strlen(name))
        unlinkat(directory, disk_within(folder, name).text, 0);
}

static void find_space(void *unused, DiskPath folder, const char *name)
{
    if (space_name_is_valid(name, strlen(name)))
        space_named(name, &(Space *){NULL});
}

typedef struct {
    size_t bytes;
    void *linked; /* a search tree of the inodes that have several names, each of which counts once */
} Count;

static int compare_inodes(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void free_nothing(void *inode)
{
}

static void count_entry(void *context, DiskPath folder, const char *name)
{
    Count *count = context;
    DiskPath path = disk_within(folder, name);
    struct stat facts;
    if (fstatat(directory, path.text, &facts, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    void *inode = (void *)(uintptr_t)facts.st_ino; /* NOLINT(performance-no-int-to-ptr): only a key */
    if (S_ISDIR(facts.st_mode)) {
        count->bytes += disk_blocks(1);
        disk_list(path, count_entry, count);
    } else if (S_ISREG(facts.st_mode) && !tfind(inode, &count->linked, compare_inodes)) {
        count->bytes += disk_blocks((size_t)facts.st_size);
        if (facts.st_nlink > 1)
            tsearch(inode, &count->linked, compare_inodes);
    }
}

static Status count_space(Space *space)
{
    Count count = {0};
    disk_list(disk_path(space, "objects"), count_entry, &count);
    disk_list(disk_path(space, "jobs"), count_entry, &count);
    tdestroy(count.linked, free_nothing);
    space->used = count.bytes; /* which may be more than a quota that was lowered */
    return disk_reserve(NULL, count.bytes);
}

static Status prepare_directory(const char *path)
{
    Space *space;
    TRY(lock_directory(path));
    TRY(check_version());
    TRY(make_standing_folder(disk_path(NULL, "temp")));
    TRY(space_named(DEFAULT_SPACE, &space));
    TRY(disk_prepare(space));
    disk_list(disk_path(NULL, "temp"), remove_if_numbered, NULL);
    disk_list(disk_path(NULL, "spaces"), find_space, NULL);
    for (space = spaces(); space; space = space->next)
        TRY(count_space(space));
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
    disk_set_budget(given_budget ? given_budget : disk_used() + room.f_bavail * room.f_frsize / 10 * 8);
    return STATUS_OK;
}
