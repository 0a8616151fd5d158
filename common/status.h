/* Errors. A function returns a Status; the message of the last failure is kept per thread, like errno. */
#pragma once

/* The values are gRPC's. */
typedef enum {
    STATUS_OK = 0,
    STATUS_CANCELED = 1,
    STATUS_INVALID_ARGUMENT = 3,
    STATUS_DEADLINE_EXCEEDED = 4,
    STATUS_NOT_FOUND = 5,
    STATUS_PERMISSION_DENIED = 7,
    STATUS_RESOURCE_EXHAUSTED = 8,
    STATUS_FAILED_PRECONDITION = 9,
    STATUS_UNIMPLEMENTED = 12,
    STATUS_INTERNAL = 13,
    STATUS_UNAVAILABLE = 14,
    STATUS_DATA_LOSS = 15,
    STATUS_UNAUTHENTICATED = 16,
    STATUS_LIMIT
} Status;

typedef struct {
    Status code;
    char field[128];
    char message[768];
} Error;

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                     \
    do {                              \
        Status try_status_ = (call);  \
        if (try_status_ != STATUS_OK) \
            return try_status_;       \
    } while (0)

/* As TRY, and lays the failure on a field of the request. */
#define TRY_FIELD(field, call)          \
    do {                                \
        Status try_status_ = (call);    \
        if (try_status_ != STATUS_OK) { \
            error_blame(field);         \
            return try_status_;         \
        }                               \
    } while (0)

/* Record a failure and evaluate to its code. A message says what is wrong, where, and what to do. */
#define FAIL(code, ...) (error_record(code, __VA_ARGS__), code)
#define INVALID(...) FAIL(STATUS_INVALID_ARGUMENT, __VA_ARGS__)
#define INVALID_FIELD(field, ...) \
    (error_record(STATUS_INVALID_ARGUMENT, __VA_ARGS__), error_blame(field), STATUS_INVALID_ARGUMENT)

void error_record(Status code, const char *format, ...) PRINTF_LIKE(2);

/* Puts "context: " before the last failure's message. */
void error_prefix(const char *format, ...) PRINTF_LIKE(1);

/* Names the field at fault, from the inside out: "faces", then "target", gives "target.faces". */
void error_blame(const char *field);

/* This thread's last failure. Copy it to carry it to another thread, and raise it again there. */
const Error *error_last(void);
Status error_raise(const Error *error);

const char *status_name(Status code); /* NULL for a number that is no code */
Status status_from_name(const char *name);
int status_http_code(Status code);
