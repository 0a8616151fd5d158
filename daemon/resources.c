#include "daemon/resources.h"

#include "daemon/calls/call.h"
#include "daemon/http/connections.h"
#include "daemon/http/upload.h"
#include "daemon/system/config.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    LEAST_HOST_BYTES = 8 << 20,
    GPU_STAGING_BYTES = 24 << 20,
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

static Status open_cuda(int ordinal)
{
    char program[PATH_MAX], module[PATH_MAX + 32];
    uv_exepath(program, &(size_t){sizeof program});
    snprintf(module, sizeof module, "%s/../lib/geomd/geomd-cuda.so", dirname(program));
    return device_open_cuda(module, ordinal);
}

static Status open_device(Resources *resources)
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

    Status status = ordinal < 0 ? device_open_cpu() : open_cuda((int)ordinal);
    if (!is_auto)
        snprintf(reason, sizeof reason, "--device %s", name);
    else
        snprintf(reason, sizeof reason, "%s", status == STATUS_OK ? "a CUDA device was found" : error_last()->message);
    config.device_reason = reason;
    TRY(status != STATUS_OK && is_auto ? device_open_cpu() : status);
    snprintf(resources->device, sizeof resources->device, compute_is_gpu() ? "cuda:%ld" : "cpu", ordinal);
    return STATUS_OK;
}

static bool others_will_free(void)
{
    return calls_holding_memory() > 1 || uploads_hold_memory();
}

static void allow_descriptors(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    size_t wanted = 2 * (config.max_connections + SPARE_CONNECTIONS) + OTHER_DESCRIPTORS; /* each may have a spool */
    files.rlim_cur = max_size(files.rlim_cur, min_size(wanted, files.rlim_max));
    setrlimit(RLIMIT_NOFILE, &files);
}

Status resources_open(Resources *resources)
{
    TRY(check_processor());
    TRY(open_device(resources));
    if (!config.host_memory) {
        size_t confined = uv_get_constrained_memory(), installed = uv_get_total_memory();
        config.host_memory = (confined ? min_size(confined, installed) : installed) / 2;
    }
    if (config.host_memory < LEAST_HOST_BYTES)
        return INVALID("--host-memory must be at least %s", size_text(LEAST_HOST_BYTES).text);

    size_t host = config.host_memory;
    if (compute_is_gpu()) {
        the_device.budget = config.device_memory ? config.device_memory : device_free_bytes() / 10 * 8;
    } else {
        the_device.budget = config.device_memory ? min_size(config.device_memory, host / 4 * 3) : host / 2;
        host -= the_device.budget;
    }
    host_set_budget((HostBudget){host, store_reclaim, others_will_free});
    size_t staging = min_size(host / 32, compute_is_gpu() ? GPU_STAGING_BYTES : CPU_STAGING_BYTES);
    resources->staging_bytes = max_size(staging / STAGING_STEP, 1) * STAGING_STEP;
    allow_descriptors();
    return STATUS_OK;
}
