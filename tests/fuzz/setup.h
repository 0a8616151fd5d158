/* What the fuzz targets share. */
#pragma once

#include "common/buffer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What is under test: FUZZ_TARGET in the environment. */
extern const char *fuzz_target;

/* Bad input may be refused, but never as our own fault, and never without a message. */
void expect_no_fault(Status status);

/* Each target's work on one input. Whatever it takes from the host budget, it must give back. */
void fuzz_input(Buffer *input);
