#include "client/cli/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_TEMP_ROOT = 70 }; /* a socket's path has 107 bytes at most */

static pid_t child;
static char folder[128], address[160], state[160], log_path[160];

static _Noreturn void become_daemon(int announcement)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0); /* Ctrl-C is geom's to handle */
    dup2(announcement, STDOUT_FILENO);
    dup2(open(log_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
    unsetenv("GEOMD_TOKEN_FILE");
    unsetenv("GEOMD_CORS");

    char own[PATH_MAX] = "", beside[PATH_MAX + 8];
    char *arguments[] = {"geomd", "--listen", address, "--state-dir", state, NULL};
    if (readlink("/proc/self/exe", own, sizeof own - 1) > 0) {
        snprintf(beside, sizeof beside, "%s/geomd", dirname(own));
        execv(beside, arguments);
    }
    execvp(arguments[0], arguments);
    fprintf(stderr, "geomd is neither beside geom nor on the PATH\n");
    _exit(EXIT_FAILURE);
}

static Status explain_failure(void)
{
    char line[512] = "it gave no reason";
    FILE *log = fopen(log_path, "re");
    while (log && fgets(line, sizeof line, log))
        continue;
    if (log)
        fclose(log);
    return FAIL(STATUS_UNAVAILABLE, "no daemon is running, and none could be started: %.*s", (int)strcspn(line, "\n"),
                line);
}

Status private_daemon_start(const char **server)
{
    const char *root = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/geom-XXXXXX",
             root && *root && strlen(root) <= LONGEST_TEMP_ROOT ? root : "/tmp");
    int ends[2];
    if (!mkdtemp(folder) || pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(STATUS_UNAVAILABLE, "cannot make %s for a private daemon: %s", folder, strerror(errno));
    snprintf(address, sizeof address, "unix:%s/socket", folder);
    snprintf(state, sizeof state, "%s/state", folder);
    snprintf(log_path, sizeof log_path, "%s/log", folder);
    child = fork();
    if (child == 0)
        become_daemon(ends[1]);
    close(ends[1]);
    char announcement[256];
    ssize_t got = read(ends[0], announcement, sizeof announcement);
    close(ends[0]);
    *server = address;
    return got > 0 ? STATUS_OK : explain_failure();
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place)
{
    return remove(path);
}

void private_daemon_stop(void)
{
    if (child == 0)
        return;
    if (child > 0)
        kill(child, SIGKILL); /* it holds nothing worth keeping, and a GPU takes long to shut down */
    waitpid(child, NULL, WNOHANG);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
