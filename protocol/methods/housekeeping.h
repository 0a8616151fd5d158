/* Objects and jobs. */
#pragma once

#include "protocol/method.h"

#define OBJECT_METHODS(X) X(put) X(describe) X(get) X(list) X(delete)
#define JOB_METHODS(X) X(job_status) X(job_result) X(job_cancel) X(job_delete) X(job_list)

typedef struct {
    const Object *object;
    const json_t *outputs;
    const char *format, *name;
} ObjectRequest;

typedef struct {
    const char *object;
} DeleteRequest;

typedef struct {
    int64_t page_size;
    const char *page_token;
} PageRequest;

typedef struct {
    const char *job;
    double timeout;
} JobRequest;
