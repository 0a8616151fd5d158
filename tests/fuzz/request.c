/* Decodes the input as a body of the target's kind, then parses it as a request to every method. */
#include "protocol/request.h"
#include "protocol/formats/formats.h"
#include "protocol/json_text.h"
#include "protocol/methods/all.h"
#include "protocol/multipart.h"
#include "protocol/safetensors.h"
#include "setup.h"

enum { MOST_JSON = 1 << 20 };

static Status read_files(void *context, const File *files, int count, const FileOptions *options, KindSet wanted,
                         json_t *warnings, Object *object)
{
    return formats_read(files, count, options, wanted, warnings, object);
}

static Status find_nothing(void *context, const char *handle, Object **object)
{
    return FAIL(STATUS_NOT_FOUND, "there is no object %s", handle);
}

static Status take_first(void *context, Request *request, const char *field, const Part *parts, int count,
                         Object *joined)
{
    return object_copy(joined, parts->object);
}

static Status decode(Buffer *body, Message *message)
{
    if (strcmp(fuzz_target, "request-json") == 0)
        return json_text_decode(body, message);
    if (strcmp(fuzz_target, "request-safetensors") == 0)
        return safetensors_decode(body, MOST_JSON, message);
    return multipart_decode(body, "multipart/form-data; boundary=B", MOST_JSON, message);
}

void fuzz_input(Buffer *input)
{
    Message message = {0};
    Status status = decode(input, &message);
    expect_no_fault(status);
    for (const Method *const *method = method_table; status == STATUS_OK && *method; method++) {
        Request request = {0};
        Status parsing = request_parse_options(*method, &message, &request);
        if (parsing == STATUS_OK)
            parsing = request_parse_fields(
                &message, &(Resolver){NULL, find_nothing, read_files, formats_go_together, take_first}, &request);
        expect_no_fault(parsing);
        request_release(&request);
    }
    message_release(&message);
}
