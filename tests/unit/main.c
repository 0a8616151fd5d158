#include "protocol/message.h"
#include "unit.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

static const TTest *tests[1024];
static int test_count;
static Device opened;
static Compute compute;

void unit_register(const TTest *test)
{
    tests[test_count++] = test;
}

Compute *unit_compute(void)
{
    return &compute;
}

double unit_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) * 0x1p-53;
}

static void begin_test(void)
{
    compute_begin(&compute, (ComputeOwner){0}, NULL);
}

static void end_test(void)
{
    ASSERT_OK(compute_end(&compute));
}

static Status open_device(char *program)
{
    const char *device = getenv("GEOMD_TEST_DEVICE");
    char module[4096];
    bool is_gpu = device && (strcmp(device, "cuda") == 0 || strcmp(device, "emulated") == 0);
    snprintf(module, sizeof module, "%s/../lib/geomd/geomd-%s.so", dirname(program), is_gpu ? device : "");
    TRY(is_gpu ? device_open_cuda(&opened, module, 0) : device_open_cpu(&opened));
    return compute_open(&compute, &opened, false, 6 << 10); /* so little that copies go round the ring */
}

int main(int argc, char **argv)
{
    json_use_host_memory();
    if (open_device(argv[0]) != STATUS_OK) {
        fprintf(stderr, "%s\n", error_last()->message);
        return EXIT_FAILURE;
    }
    TCase *cases = tcase_create("all");
    tcase_add_checked_fixture(cases, begin_test, end_test);
    for (int i = 0; i < test_count; i++)
        if (argc < 2 || strstr(tests[i]->name, argv[1]))
            tcase_add_test(cases, tests[i]);
    Suite *suite = suite_create("geomd");
    suite_add_tcase(suite, cases);

    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); /* neither CUDA nor OpenMP survives a fork */
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    compute_close(&compute);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
