#include "client/cli/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"

enum { MOST_LINKS = 40 };

typedef struct {
    char text[PATH_MAX];
} Path;

Status cannot_write(const char *name)
{
    return FAIL(STATUS_FAILED_PRECONDITION, "cannot write %s: %s", name, strerror(errno));
}

static Path beside(const char *file, const char *name)
{
    Path folder, path;
    snprintf(folder.text, PATH_MAX, "%s", file);
    snprintf(path.text, PATH_MAX, "%s/%s", dirname(folder.text), name);
    return path;
}

/* Follows links, also to a target that does not exist yet. */
static Status find_target(const char *name, char *target, bool *is_in_place)
{
    snprintf(target, PATH_MAX, "%s", name);
    for (int links = 0; links < MOST_LINKS; links++) {
        Path folder = {""}, link = {""};
        struct stat facts;
        if (!realpath(beside(target, ".").text, folder.text))
            return cannot_write(name);
        *is_in_place = strncmp(folder.text, "/proc/", 6) == 0;
        if (*is_in_place || lstat(target, &facts) != 0)
            return STATUS_OK;
        if (readlink(target, link.text, PATH_MAX - 1) < 0) {
            *is_in_place = !S_ISREG(facts.st_mode);
            return STATUS_OK;
        }
        snprintf(target, PATH_MAX, "%s", link.text[0] == '/' ? link.text : beside(target, link.text).text);
    }
    errno = ELOOP;
    return cannot_write(name);
}

static Status find_writable_target(const char *name, char *target, bool *is_in_place)
{
    TRY(find_target(name, target, is_in_place));
    if (!*is_in_place &&
        ((access(target, W_OK) != 0 && errno != ENOENT) || access(beside(target, ".").text, W_OK | X_OK) != 0))
        return cannot_write(name);
    return STATUS_OK;
}

Status replace_check(const char *name)
{
    return find_writable_target(name, (Path){""}.text, &(bool){false});
}

static void next_draft_name(const char *target, char *name)
{
    static _Atomic unsigned serial;
    char unique[48];
    snprintf(unique, sizeof unique, ".geom-%d-%u", getpid(), serial++);
    snprintf(name, PATH_MAX, "%s", beside(target, unique).text);
}

/* A name beside `target` that no other file has, held by an empty file. */
static int open_unique(const char *target, char *name, mode_t mode)
{
    for (;;) {
        next_draft_name(target, name);
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

/* Whoever could not read the old file cannot read the new one. Only root can keep another user as its owner. */
static void copy_permissions(const char *old, const struct stat *facts, int descriptor)
{
    char list[4096];
    ssize_t length = getxattr(old, ACCESS_LIST, list, sizeof list);
    if (length > 0)
        fsetxattr(descriptor, ACCESS_LIST, list, (size_t)length, 0);
    else
        fremovexattr(descriptor, ACCESS_LIST);
    bool keeps_group =
        fchown(descriptor, facts->st_uid, facts->st_gid) == 0 || fchown(descriptor, (uid_t)-1, facts->st_gid) == 0;
    fchmod(descriptor, facts->st_mode & (keeps_group ? 0777 : 0707));
}

Status replace_begin(const char *name, Replacement *file)
{
    bool is_in_place;
    struct stat old;
    *file = (Replacement){0};
    TRY(find_writable_target(name, file->target, &is_in_place));
    bool has_old = stat(file->target, &old) == 0;
    int descriptor = is_in_place ? open(file->target, O_WRONLY | O_APPEND | O_CLOEXEC)
                                 : open_unique(file->target, file->draft, has_old ? 0600 : 0666);
    if (descriptor < 0)
        return cannot_write(name);
    if (has_old && !is_in_place)
        copy_permissions(file->target, &old, descriptor);
    file->stream = fdopen(descriptor, "w");
    return file->stream ? STATUS_OK : cannot_write(name);
}

int replace_open_nameless(const char *name)
{
    Path target, folder;
    bool is_in_place = false;
    struct rlimit size; /* which would not bind the other process */
    if (getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur != RLIM_INFINITY || access("/proc/self/fd", F_OK) != 0)
        return -1;
    if (find_target(name, target.text, &is_in_place) != STATUS_OK)
        snprintf(target.text, PATH_MAX, "%s", name);
    do {
        snprintf(folder.text, PATH_MAX, "%s", dirname(target.text));
        target = folder;
    } while (access(folder.text, F_OK) != 0 && strlen(folder.text) > 1);
    return is_in_place ? -1 : open(folder.text, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
}

Status replace_adopt(const char *name, int nameless, Replacement *file)
{
    bool is_in_place;
    struct stat old;
    char source[32];
    *file = (Replacement){0};
    TRY(find_writable_target(name, file->target, &is_in_place));
    if (stat(file->target, &old) == 0)
        copy_permissions(file->target, &old, nameless);
    snprintf(source, sizeof source, "/proc/self/fd/%d", nameless);
    int linked;
    do {
        next_draft_name(file->target, file->draft);
        linked = linkat(AT_FDCWD, source, AT_FDCWD, file->draft, AT_SYMLINK_FOLLOW);
    } while (linked != 0 && errno == EEXIST);
    if (linked == 0 && (file->stream = fdopen(nameless, "w")))
        return STATUS_OK;
    Status status = cannot_write(name);
    if (linked == 0)
        unlink(file->draft);
    return status;
}

/* Only a file that displaces another is worth the wait for the disk. */
static bool finish_writing(const Replacement *file)
{
    bool displaces = file->draft[0] && access(file->target, F_OK) == 0;
    bool written =
        !ferror(file->stream) && fflush(file->stream) == 0 && (!displaces || fsync(fileno(file->stream)) == 0);
    return fclose(file->stream) == 0 && written;
}

static Status move_old_aside(Replacement *file)
{
    if (!file->draft[0] || access(file->target, F_OK) != 0)
        return STATUS_OK;
    int holder = open_unique(file->target, file->former, 0600);
    if (holder >= 0 && close(holder) == 0 && rename(file->target, file->former) == 0)
        return STATUS_OK;
    Status status = cannot_write(file->target);
    if (holder >= 0)
        unlink(file->former);
    file->former[0] = '\0';
    return status;
}

/* Every old file leaves before a new one comes, so that not even a power cut leaves old and new side by side. */
static Status change_places(Replacement *files, int count)
{
    Status status = STATUS_OK;
    for (int i = 0; i < count && count > 1 && status == STATUS_OK; i++)
        status = move_old_aside(&files[i]);
    int placed = 0;
    while (placed < count && status == STATUS_OK) {
        if (files[placed].draft[0] && rename(files[placed].draft, files[placed].target) != 0)
            status = cannot_write(files[placed].target);
        else
            placed++;
    }
    for (int i = 0; i < count; i++) {
        if (status == STATUS_OK && files[i].former[0])
            unlink(files[i].former);
        else if (files[i].former[0])
            rename(files[i].former, files[i].target);
        else if (status != STATUS_OK && i < placed && files[i].draft[0])
            unlink(files[i].target);
    }
    return status;
}

Status replace_end(Replacement *files, int count, Status outcome)
{
    for (int i = 0; i < count; i++)
        if (!finish_writing(&files[i]) && outcome == STATUS_OK)
            outcome = cannot_write(files[i].target);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (outcome == STATUS_OK)
        outcome = change_places(files, count);
    for (int i = 0; i < count && outcome != STATUS_OK; i++)
        if (files[i].draft[0])
            unlink(files[i].draft);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return outcome;
}
