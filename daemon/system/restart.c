#include "daemon/system/restart.h"

#include "common/host_memory.h"
#include "protocol/json_text.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#define HANDOVER "GEOMD_HANDOVER"

enum { MOST_DESCRIPTORS = 1 << 16 };

static int restarts;
static void (*blame_jobs)(void);
static struct {
    char program[PATH_MAX];
    char **argv;
    Listeners listeners;
    int descriptor_limit;
} successor;

int restart_count(void)
{
    return restarts;
}

static Status take_over(json_t *handover, Listeners *listeners)
{
    static char device[32];
    const char *name;
    json_int_t device_memory, host_memory, disk;
    json_t *sockets;
    if (json_unpack(handover, "{si ss sI sI sI so}", "restarts", &restarts, "device", &name, "device_memory",
                    &device_memory, "host_memory", &host_memory, "disk", &disk, "sockets", &sockets) != 0)
        return INVALID(HANDOVER " is the daemon's own; unset it");
    config.device = strncpy(device, name, sizeof device - 1);
    config.device_memory = (size_t)device_memory;
    config.host_memory = (size_t)host_memory;
    config.disk = (size_t)disk;
    for (size_t i = 0; i < json_array_size(sockets); i++) {
        int descriptor = -1, owns_path = 0;
        json_unpack(json_array_get(sockets, i), "[ib]", &descriptor, &owns_path);
        TRY(listeners_adopt(listeners, descriptor, owns_path));
    }
    return STATUS_OK;
}

Status restart_inherit(Listeners *listeners)
{
    const char *text = getenv(HANDOVER);
    if (!text)
        return STATUS_OK;
    json_t *handover;
    TRY(json_parse(text, strlen(text), &handover));
    Status status = take_over(handover, listeners);
    json_decref(handover);
    return status;
}

_Noreturn void restart_now(void)
{
    /* The driver's descriptors must close, or the dead context would live on. */
    for (int descriptor = STDERR_FILENO + 1; descriptor < successor.descriptor_limit; descriptor++)
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    for (int i = 0; i < successor.listeners.count; i++)
        fcntl(successor.listeners.all[i].descriptor, F_SETFD, 0);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(successor.program, successor.argv);
    _exit(EXIT_FAILURE);
}

static void on_crash(int number, siginfo_t *signal, void *context)
{
    static const char line[] = "{\"event\":\"restarting\",\"cause\":\"the process crashed\"}\n";
    (void)!write(STDERR_FILENO, line, sizeof line - 1);
    if (signal->si_code > 0 || signal->si_pid == getpid()) /* a signal from outside is no job's fault */
        blame_jobs();
    restart_now();
}

Status restart_arm(char **argv, const Listeners *listeners, const char *device, size_t device_bytes, size_t disk_bytes,
                   void (*blame)(void))
{
    blame_jobs = blame;
    successor.argv = argv;
    successor.listeners = *listeners;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    successor.descriptor_limit = files.rlim_cur < MOST_DESCRIPTORS ? (int)files.rlim_cur : MOST_DESCRIPTORS;
    uv_exepath(successor.program, &(size_t){sizeof successor.program});

    json_t *sockets = json_array();
    for (int i = 0; i < listeners->count; i++)
        json_array_append_new(sockets, json_pack("[ib]", listeners->all[i].descriptor, listeners->all[i].owns_path));
    json_t *handover = json_pack("{si ss sI sI sI so}", "restarts", restarts + 1, "device", device, "device_memory",
                                 (json_int_t)device_bytes, "host_memory", (json_int_t)config.host_memory, "disk",
                                 (json_int_t)disk_bytes, "sockets", sockets);
    char *text = json_dumps(handover, JSON_COMPACT);
    json_decref(handover);
    TRY(json_check_memory());
    setenv(HANDOVER, text, true);
    host_free(text);

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* their reports are worth more */
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (int i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO}, NULL);
#else
    (void)on_crash;
#endif
    return STATUS_OK;
}
