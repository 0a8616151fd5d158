#include "setup.h"

#include "protocol/message.h"

#include <stdio.h>
#include <stdlib.h>

const char *fuzz_target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    if (!(fuzz_target = getenv("FUZZ_TARGET"))) {
        fputs("set FUZZ_TARGET, or use tests/fuzz/run\n", stderr);
        exit(2);
    }
    json_use_host_memory();
    host_set_budget((HostBudget){.limit = 32 << 20}); /* small, so that the paths of refusal run too */
    return 0;
}

void expect_no_fault(Status status)
{
    if (status == STATUS_OK || (status != STATUS_INTERNAL && error_last()->message[0]))
        return;
    fprintf(stderr, "%s: %s\n", status_name(status), error_last()->message);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Buffer *input;
    size_t used = host_used();
    if (buffer_copy(data, size, &input) != STATUS_OK)
        return 0;
    fuzz_input(input);
    buffer_release(input);
    json_forget_overdraft();
    if (host_used() != used) {
        fprintf(stderr, "%zd bytes of the host budget leaked\n", (ssize_t)(host_used() - used));
        abort();
    }
    return 0;
}
