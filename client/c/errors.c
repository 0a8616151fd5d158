#include "client/c/internal.h"

const char *geomd_version(void)
{
    return GEOMD_VERSION;
}

const char *geomd_code_name(geomd_code code)
{
    const char *name = status_name((Status)code);
    return name ? name : "unknown";
}

const char *geomd_error_message(void)
{
    return error_last()->message;
}

const char *geomd_error_field(void)
{
    return error_last()->field;
}

Status raise_json_error(const json_t *json)
{
    const char *code = "internal", *message = "the daemon gave no reason", *field = NULL;
    json_unpack((json_t *)json, "{s?s s?s s?s}", "code", &code, "message", &message, "field", &field);
    Status status = status_from_name(code) == STATUS_OK ? STATUS_INTERNAL : status_from_name(code);
    error_record(status, "%s", message);
    if (field)
        error_blame(field);
    return status;
}
