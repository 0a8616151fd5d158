#pragma once

#include <jansson.h>

/* The method table as an OpenAPI 3.1 document. What OpenAPI has no word for stands under `x-geomd-…` keys. */
json_t *openapi_document(void);
