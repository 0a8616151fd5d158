#include "protocol/openapi.h"

#include "protocol/methods/all.h"
#include "protocol/safetensors.h"

#include <stdio.h>

static const char *const type_names[] = {
    [FIELD_BOOL] = "bool",     [FIELD_INTEGER] = "integer", [FIELD_NUMBER] = "number", [FIELD_STRING] = "string",
    [FIELD_CHOICE] = "choice", [FIELD_CHOICES] = "choices", [FIELD_NAMES] = "names",   [FIELD_LABELS] = "labels",
    [FIELD_ARRAY] = "array",   [FIELD_OBJECT] = "object",   [FIELD_SITES] = "sites",   [FIELD_GROUP] = "group",
    [FIELD_HANDLE] = "handle", [FIELD_FILE] = "file",
};

static const char components[] =
    "{\"securitySchemes\": {\"token\": {\"type\": \"http\", \"scheme\": \"bearer\"}},"
    " \"schemas\": {"
    "  \"Array\": {\"description\": \"Nested lists of numbers or booleans; null is NaN.\", \"type\": \"array\","
    "   \"items\": {\"type\": [\"number\", \"boolean\", \"null\", \"array\"]}},"
    "  \"Object\": {\"description\": \"A kind, named arrays and a few attributes.\", \"type\": \"object\","
    "   \"properties\": {\"kind\": {\"enum\": [\"mesh\", \"cloud\", \"polyline\", \"grid\", \"bundle\", \"weather\","
    " \"table\"]},"
    "    \"handle\": {\"type\": \"string\"}, \"crs\": {\"type\": \"string\"}, \"meta\": {\"type\": \"object\"}}},"
    "  \"Input\": {\"description\": \"A handle, an object or a bare array; in a form, also a file.\","
    "   \"anyOf\": [{\"type\": \"string\"}, {\"$ref\": \"#/components/schemas/Object\"},"
    "    {\"$ref\": \"#/components/schemas/Array\"}, {\"description\": \"Several, to be joined as by `merge`.\","
    "     \"type\": \"array\", \"items\": {\"type\": [\"string\", \"object\"]}}]},"
    "  \"Answer\": {\"type\": \"object\", \"required\": [\"result\", \"summary\", \"usage\"], \"properties\": {"
    "   \"result\": {\"type\": \"object\"},"
    "   \"summary\": {\"type\": \"object\", \"properties\": {"
    "    \"warnings\": {\"type\": \"array\", \"items\": {\"type\": \"string\"}}}},"
    "   \"usage\": {\"type\": \"object\", \"properties\": {\"device\": {\"enum\": [\"cuda\", \"cpu\"]},"
    "    \"queue_ms\": {\"type\": \"number\"}, \"compute_ms\": {\"type\": \"number\"},"
    "    \"total_ms\": {\"type\": \"number\"}, \"chunks\": {\"type\": \"integer\"},"
    "    \"peak_device_bytes\": {\"type\": \"integer\"}}}}},"
    "  \"Accepted\": {\"type\": \"object\", \"required\": [\"job\"], \"properties\": {\"job\": {\"type\": "
    "\"string\"}}},"
    "  \"Error\": {\"type\": \"object\", \"required\": [\"code\", \"message\"], \"properties\": {"
    "   \"code\": {\"type\": \"string\"}, \"message\": {\"type\": \"string\"}, \"field\": {\"type\": \"string\"}}}}}";

static json_t *reference(const char *schema)
{
    return json_pack("{ss+}", "$ref", "#/components/schemas/", schema);
}

static json_t *names_to_json(const char *const *names)
{
    json_t *list = json_array();
    for (; *names; names++)
        json_array_append_new(list, json_string(*names));
    return list;
}

static json_t *kinds_to_json(KindSet kinds)
{
    json_t *list = json_array();
    for (int kind = KIND_MESH; kind < KIND_LIMIT; kind++)
        if (kinds & KIND_BIT(kind))
            json_array_append_new(list, json_string(kind_name((Kind)kind)));
    return list;
}

static json_t *outputs_to_json(const Output *outputs)
{
    json_t *list = json_array();
    for (; outputs && outputs->name; outputs++)
        json_array_append_new(list, json_pack("{ss ss? ss?}", "name", outputs->name, "layout", outputs->layout,
                                              "description", outputs->help));
    return list;
}

static json_t *number_schema(const char *type, const Range *range)
{
    json_t *schema = json_pack("{ss}", "type", type);
    if (range->has_least)
        json_object_set_new(schema, range->least_excluded ? "exclusiveMinimum" : "minimum", json_real(range->least));
    if (range->has_most)
        json_object_set_new(schema, "maximum", json_real(range->most));
    return schema;
}

static json_t *choice_schema(const Field *field)
{
    return json_pack("{ss so}", "type", "string", "enum", names_to_json(field->choices));
}

static json_t *list_schema(json_t *items)
{
    return json_pack("{ss so}", "type", "array", "items", items);
}

static json_t *fields_schema(const Field *fields, const Field *more);

static json_t *type_schema(const Field *field)
{
    switch (field->type) {
    case FIELD_BOOL:
        return json_pack("{ss}", "type", "boolean");
    case FIELD_INTEGER:
    case FIELD_NUMBER:
        return number_schema(type_names[field->type], &field->range);
    case FIELD_CHOICE:
        return choice_schema(field);
    case FIELD_CHOICES:
        return list_schema(choice_schema(field));
    case FIELD_NAMES:
        return list_schema(json_pack("{ss}", "type", "string"));
    case FIELD_LABELS:
        return list_schema(json_pack("{s[ss]}", "type", "integer", "string"));
    case FIELD_ARRAY:
        return json_pack("{s[oo] ss*}", "anyOf", reference("Array"), number_schema("number", &field->range),
                         "x-geomd-shapes", field->shapes);
    case FIELD_OBJECT:
    case FIELD_SITES:
        return json_pack("{s[o] so}", "allOf", reference("Input"), "x-geomd-kinds",
                         kinds_to_json(field->kinds ? field->kinds : KINDS_WITH_SITES));
    case FIELD_FILE:
        return json_pack("{ss ss}", "type", "string", "format", "binary");
    case FIELD_GROUP:
        return field->choices ? json_pack("{s[oo]}", "anyOf", fields_schema(field->members, NULL), choice_schema(field))
                              : fields_schema(field->members, NULL);
    default:
        return json_pack("{ss so*}", "type", "string", "examples",
                         field->choices ? names_to_json(field->choices) : NULL);
    }
}

static void add_fields(const Field *fields, bool are_call_options, json_t *schema)
{
    for (const Field *field = fields; field && field->name; field++) {
        json_t *property = type_schema(field);
        json_object_update_new(property,
                               json_pack("{ss* so* ss so*}", "description", field->help, "default",
                                         field->fallback ? json_loads(field->fallback, JSON_DECODE_ANY, NULL) : NULL,
                                         "x-geomd-type", type_names[field->type], "x-geomd-call-option",
                                         are_call_options ? json_true() : NULL));
        json_object_set_new(json_object_get(schema, "properties"), field->name, property);
        if (field->required)
            json_array_append_new(json_object_get(schema, "required"), json_string(field->name));
    }
}

static json_t *fields_schema(const Field *fields, const Field *more)
{
    json_t *schema =
        json_pack("{ss s{} s[] sb}", "type", "object", "properties", "required", "additionalProperties", false);
    add_fields(fields, false, schema);
    add_fields(more, true, schema);
    return schema;
}

static json_t *json_response(const char *description, json_t *schema)
{
    return json_pack("{ss s{s{so}}}", "description", description, "content", "application/json", "schema", schema);
}

static json_t *responses(const Method *method)
{
    json_t *answer = json_response("The answer; as safetensors if `Accept` asks for that, and a file with `format`.",
                                   reference("Answer"));
    json_object_update_new(json_object_get(answer, "content"), json_pack("{s{} s{}}", SAFETENSORS_MEDIA_TYPE, "*/*"));
    return json_pack("{so so* so}", "200", answer, "202",
                     method->computes ? json_response("A background job is on disk.", reference("Accepted")) : NULL,
                     "default", json_response("An error.", reference("Error")));
}

static json_t *operation(const Method *method)
{
    json_t *schema = fields_schema(method->fields, method->computes ? call_option_fields : NULL);
    json_t *content = json_pack("{s{sO} s{so} s{}}", "application/json", "schema", schema, "multipart/form-data",
                                "schema", schema, SAFETENSORS_MEDIA_TYPE);
    return json_pack("{ss ss ss* s{so} so sb sb so so}", "operationId", method->name, "summary", method->summary,
                     "description", method->details, "requestBody", "content", content, "responses", responses(method),
                     "x-geomd-computes", method->computes, "x-geomd-parts", method->has_parts, "x-geomd-outputs",
                     outputs_to_json(method->outputs), "x-geomd-figures", outputs_to_json(method->figures));
}

static void add_pages(json_t *paths)
{
    static const char *const pages[][3] = {
        {"/v1/status", "status", "The version, the device, memory, the queue and the limits."},
        {"/healthz", "health", "Whether the process answers."},
        {"/readyz", "readiness", "Whether the daemon takes calls."},
        {"/metrics", "metrics", "Counters and gauges for Prometheus."},
    };
    for (int i = 0; i < COUNT_OF(pages); i++)
        json_object_set_new(paths, pages[i][0],
                            json_pack("{s{ss ss s{s{ss} so}}}", "get", "operationId", pages[i][1], "summary",
                                      pages[i][2], "responses", "200", "description", "The page.", "default",
                                      json_response("An error.", reference("Error"))));
}

json_t *openapi_document(void)
{
    json_t *paths = json_object();
    for (const Method *const *method = method_table; *method; method++) {
        char path[64];
        snprintf(path, sizeof path, "/v1/%s", (*method)->name);
        json_object_set_new(paths, path, json_pack("{so}", "post", operation(*method)));
    }
    add_pages(paths);
    return json_pack("{ss s{ss ss ss} s[{}{s[]}] so so}", "openapi", "3.1.0", "info", "title", "geomd", "version",
                     GEOMD_VERSION, "description", "Geometry on a GPU, over HTTP.", "security", "token", "paths", paths,
                     "components", json_loads(components, 0, NULL));
}
