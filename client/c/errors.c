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
