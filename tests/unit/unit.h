/* Unit tests, on Check. UNIT_TEST(name) { … } in any file of this folder registers itself. */
#pragma once

#include "kernels/backend/compute.h"

#include <check.h>

void unit_register(const TTest *test);

#define UNIT_TEST(name)                                                     \
    static void name##_body(int iteration);                                 \
    __attribute__((constructor)) static void name##_register(void)          \
    {                                                                       \
        static const TTest test = {#name, name##_body, __FILE__, __LINE__}; \
        unit_register(&test);                                               \
    }                                                                       \
    static void name##_body(int iteration)

#define ASSERT_OK(call)                                                               \
    do {                                                                              \
        Status checked_ = (call);                                                     \
        ck_assert_msg(checked_ == STATUS_OK, "%s: %s", #call, error_last()->message); \
    } while (0)

/* A Compute on the device under test (GEOMD_TEST_DEVICE=cuda, else the CPU), emptied after each test. */
Compute *unit_compute(void);

/* Seeded, and the same everywhere: uniform in [0, 1). */
double unit_random(uint64_t *state);
