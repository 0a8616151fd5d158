#include "protocol/json_tree.h"

#include "common/host_memory.h"
#include "common/interruption.h"

#include <math.h>
#include <string.h>

static _Thread_local Error json_memory_error;

/* jansson's lexer aborts after a failed allocation, so the budget is overdrawn and the failure noted instead. */
static void *json_allocate(size_t bytes)
{
    void *memory;
    if (host_alloc(bytes, &memory) == STATUS_OK)
        return memory;
    json_memory_error = *error_last();
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    Status status = host_alloc(bytes, &memory);
    host_set_policy(policy);
    return status == STATUS_OK ? memory : NULL;
}

void json_use_host_memory(void)
{
    json_set_alloc_funcs(json_allocate, host_free);
    json_object_seed(0);
}

Status json_check_memory(void)
{
    Status status = json_memory_error.code == STATUS_OK ? STATUS_OK : error_raise(&json_memory_error);
    json_forget_overdraft();
    return status;
}

void json_forget_overdraft(void)
{
    json_memory_error.code = STATUS_OK;
}

Status json_out_of_memory(void)
{
    TRY(json_check_memory());
    return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for JSON");
}

static Status check_depth(const char *text, size_t length)
{
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < length && !is_interrupted(interruption_watched); i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else if (text[i] == ']' || text[i] == '}')
            depth--;
        else if ((text[i] == '[' || text[i] == '{') && ++depth > JSON_MOST_DEPTH)
            return INVALID("the JSON nests more than %d deep, at byte %zu", JSON_MOST_DEPTH, i);
    }
    return STATUS_OK;
}

typedef struct {
    const char *at;
    size_t left;
} Feed;

/* The text ends early once memory has run out, or the job is interrupted. */
static size_t feed_parser(void *block, size_t room, void *context)
{
    Feed *feed = context;
    size_t size = json_memory_error.code != STATUS_OK || is_interrupted(interruption_watched) ? 0
                  : room < feed->left                                                         ? room
                                                                                              : feed->left;
    if (size == 0)
        return 0;
    memcpy(block, feed->at, size);
    *feed = (Feed){feed->at + size, feed->left - size};
    return size;
}

static Status parse(const void *text, size_t length, size_t flags, json_t **value)
{
    const char *start = text;
    if (length >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0) {
        start += 3;
        length -= 3;
    }
    if (length >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
        return INVALID("the JSON is UTF-16; save it as UTF-8");
    TRY(check_depth(start, length));
    json_error_t error;
    *value = json_load_callback(feed_parser, &(Feed){start, length}, flags, &error);
    if (!*value && json_error_code(&error) == json_error_numeric_overflow) /* JavaScript writes 1e20 in full */
        *value = json_load_callback(feed_parser, &(Feed){start, length}, flags | JSON_DECODE_INT_AS_REAL, &error);
    Status status = json_check_memory();
    if (status != STATUS_OK) {
        json_decref(*value);
        *value = NULL;
        return status;
    }
    if (!*value)
        return INVALID("not valid JSON at line %d, column %d: %s%s", error.line, error.column, error.text,
                       strstr(error.text, "'NaN'") ? " (write NaN as null)" : "");
    return STATUS_OK;
}

Status json_parse(const void *text, size_t length, json_t **value)
{
    return parse(text, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, value);
}

Status json_parse_last_key_wins(const void *text, size_t length, json_t **value)
{
    return parse(text, length, JSON_DECODE_ANY, value);
}

json_t *json_number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static void release_json(void *value)
{
    json_decref(value);
}

Status json_defer(Arena *arena, json_t *value)
{
    return value ? arena_defer(arena, release_json, value) : json_out_of_memory();
}
