#include "daemon/resources.h"

#include "common/installation.h"
#include "daemon/http/connections.h"
#include "daemon/system/config.h"
#include "protocol/formats/parallel.h"
#include "protocol/object_check.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    LEAST_HOST_BYTES = 8 << 20,
    GPU_STAGING_BYTES = 48 << 20,
    CPU_STAGING_BYTES = 1536 << 10,
    STAGING_STEP = 96 << 10,
    OTHER_DESCRIPTORS = 1024,
};

/* Before any code of the kernels' library runs, since all of it is compiled for those instructions. */
static Status check_processor(void)
{
#ifdef GEOMD_AVX2
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return FAIL(STATUS_FAILED_PRECONDITION,
                    "this build needs a processor with AVX2, FMA and BMI2 (x86-64-v3). In a virtual "
                    "machine, pass the host's processor through; or build with -DGEOMD_AVX2=OFF");
#endif
    return STATUS_OK;
}

static Status open_cuda(Device *device, int ordinal)
{
    const char *module = "geomd-cuda.so";
#ifdef GEOMD_FAULTS
    const char *tested = getenv("GEOMD_TEST_DEVICE");
    module = tested && strcmp(tested, "emulated") == 0 ? "geomd-emulated.so" : module;
#endif
    return device_open_cuda(device, installed_path(module).text, ordinal);
}

static Status open_device(Device *device, Resources *resources)
{
    static char reason[sizeof(Error)];
    const char *name = config.device;
    bool is_auto = strcmp(name, "auto") == 0;
    char *end = "";
    long ordinal = strncmp(name, "cuda:", 5) == 0 && name[5] ? strtol(name + 5, &end, 10)
                   : strcmp(name, "cuda") == 0 || is_auto    ? 0
                                                             : -1;
    if (strcmp(name, "cpu") != 0 && (ordinal < 0 || ordinal > INT_MAX || *end))
        return INVALID("--device must be auto, cpu, cuda or cuda:N, not \"%s\"", name);

    Status status = ordinal < 0 ? device_open_cpu(device) : open_cuda(device, (int)ordinal);
    if (!is_auto)
        snprintf(reason, sizeof reason, "--device %s", name);
    else
        snprintf(reason, sizeof reason, "%s", status == STATUS_OK ? "a CUDA device was found" : error_last()->message);
    config.device_reason = reason;
    TRY(status != STATUS_OK && is_auto ? device_open_cpu(device) : status);
    snprintf(resources->device, sizeof resources->device, device->backend->is_gpu ? "cuda:%ld" : "cpu", ordinal);
    return STATUS_OK;
}

/* The least limit of a control group and its ancestors. libuv 1.44 knows only the root of the first version. */
static size_t group_limit(const char *root, char *group, const char *file)
{
    size_t least = SIZE_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[2 * PATH_MAX], text[32];
        snprintf(path, sizeof path, "%s%s/%s", root, group, file);
        FILE *limit = fopen(path, "re");
        size_t bytes = limit && fgets(text, sizeof text, limit) ? strtoull(text, NULL, 10) : 0; /* "max" gives 0 */
        least = bytes ? min_size(least, bytes) : least;
        if (limit)
            fclose(limit);
    }
    return least;
}

static size_t usable_memory(void)
{
    size_t bytes = uv_get_total_memory();
    FILE *groups = fopen("/proc/self/cgroup", "re");
    for (char line[PATH_MAX], *found; groups && fgets(line, sizeof line, groups);)
        if (strncmp(line, "0::", 3) == 0)
            bytes = min_size(bytes, group_limit("/sys/fs/cgroup", line + 3, "memory.max"));
        else if ((found = strstr(line, ":memory:")))
            bytes = min_size(bytes, group_limit("/sys/fs/cgroup/memory", found + 8, "memory.limit_in_bytes"));
    if (groups)
        fclose(groups);
    return bytes;
}

static void allow_descriptors(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    size_t wanted = 2 * (config.max_connections + SPARE_CONNECTIONS) + OTHER_DESCRIPTORS; /* each may have a spool */
    files.rlim_cur = max_size(files.rlim_cur, min_size(wanted, files.rlim_max));
    setrlimit(RLIMIT_NOFILE, &files);
}

Status resources_open(Device *device, Resources *resources)
{
    TRY(check_processor());
    TRY(open_device(device, resources));
    if (!config.host_memory)
        config.host_memory = usable_memory() / 2;
    if (config.host_memory < LEAST_HOST_BYTES)
        return INVALID("--host-memory must be at least %s", size_text(LEAST_HOST_BYTES).text);

    size_t host = config.host_memory;
    if (!device->info.shares_host_memory) {
        device->budget = config.device_memory ? config.device_memory : device_free_bytes(device) / 10 * 8;
    } else {
        device->budget = config.device_memory ? min_size(config.device_memory, host / 4 * 3) : host / 2;
        host -= device->budget;
    }
    host_set_budget((HostBudget){host, store_reclaim, queue_others_hold_memory});
    object_check_set_runner(parallel_spans);
    size_t staging = min_size(host / 32, device->backend->is_gpu ? GPU_STAGING_BYTES : CPU_STAGING_BYTES);
    resources->staging_bytes = max_size(staging / STAGING_STEP, 1) * STAGING_STEP;
    allow_descriptors();
    return STATUS_OK;
}
