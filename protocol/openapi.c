/* Writes the method table as OpenAPI 3.1, in the part of it that generators of clients get right:
 *
 *   - An input has no type. Of a choice between a string and an object, openapi-generator keeps only the object.
 *   - A form's parts are files, or text. Generators would send a list as several parts, and an object as a file.
 *   - openapi-generator takes only a method's first kind of body. So that is a form for `put`, and JSON for the rest.
 *   - Answers allow further members, or else the generated types would drop them. */
#include "protocol/openapi.h"

#include "protocol/file_options.h"
#include "protocol/methods/all.h"
#include "protocol/safetensors.h"

#include <stdio.h>
#include <string.h>

static const char *const type_names[] = {
    [FIELD_BOOL] = "bool",     [FIELD_INTEGER] = "integer", [FIELD_NUMBER] = "number", [FIELD_STRING] = "string",
    [FIELD_CHOICE] = "choice", [FIELD_CHOICES] = "choices", [FIELD_NAMES] = "names",   [FIELD_LABELS] = "labels",
    [FIELD_ARRAY] = "array",   [FIELD_OBJECT] = "object",   [FIELD_SITES] = "sites",   [FIELD_GROUP] = "group",
    [FIELD_HANDLE] = "handle", [FIELD_FILE] = "file",
};

#define JSON_TEXT(...) #__VA_ARGS__

/* clang-format off */
static const char schemas[] = JSON_TEXT({
    "Array": {"description": "Nested lists of numbers or booleans; null is NaN.", "type": "array", "items": {}},
    "Input": {"description": "A handle, an Object or an Array; or a list of handles and Objects, to be joined."},
    "Upload": {
        "description": "A file with its name, or several; or as text, a handle or JSON.",
        "anyOf": [
            {"type": "string", "format": "binary"},
            {"type": "array", "items": {"type": "string", "format": "binary"}},
            {"type": "string"}]},
    "Object": {
        "description": "A kind, named arrays and a few attributes.",
        "type": "object", "additionalProperties": true,
        "properties": {
            "kind": {"type": "string", "enum": ["mesh", "cloud", "polyline", "grid", "bundle", "weather", "table"]},
            "handle": {"type": "string"},
            "crs": {"type": "string"},
            "meta": {"type": "object", "additionalProperties": true}}},
    "Answer": {
        "type": "object", "additionalProperties": true, "required": ["result", "summary", "usage"],
        "properties": {
            "result": {"type": "object", "$ref": "#/components/schemas/Object"},
            "summary": {
                "type": "object", "additionalProperties": true,
                "properties": {"warnings": {"type": "array", "items": {"type": "string"}}}},
            "usage": {
                "type": "object", "additionalProperties": true,
                "properties": {
                    "device": {"type": "string", "enum": ["cuda", "cpu"]},
                    "queue_ms": {"type": "number"},
                    "compute_ms": {"type": "number"},
                    "total_ms": {"type": "number"},
                    "chunks": {"type": "integer"},
                    "peak_device_bytes": {"type": "integer", "format": "int64"}}}}},
    "Accepted": {"type": "object", "required": ["job"], "properties": {"job": {"type": "string"}}},
    "Page": {"type": "object", "additionalProperties": true},
    "Error": {
        "type": "object", "required": ["code", "message"],
        "properties": {"code": {"type": "string"}, "message": {"type": "string"}, "field": {"type": "string"}}}});
/* clang-format on */

/* Where a header may stand. */
enum { IN_ANY_REQUEST = 1, IN_CALL = 2, IN_COMPUTE_CALL = 4, IN_ANY_REPLY = 8, IN_ANSWER = 16, IN_ERROR = 32 };
enum { IN_REQUESTS = IN_ANY_REQUEST | IN_CALL | IN_COMPUTE_CALL };

/* Geomd-Handover is not here, since it goes with open files, which OpenAPI cannot describe. */
static const struct {
    const char *name;
    int place;
    const char *type, *help;
} headers[] = {
    {"X-Request-Id", IN_ANY_REQUEST, "string", "Any id. It comes back, and stands in the daemon's log."},
    {"Geomd-Summary", IN_CALL, "string", "With `whole`, a summary that is too long for its header follows the file."},
    {"Geomd-Job", IN_COMPUTE_CALL, "string",
     "The same id as `job`, to watch or cancel the call while its body arrives."},
    {"X-Request-Id", IN_ANY_REPLY, "string", "The request's own, if it had one."},
    {"Content-Disposition", IN_ANSWER, "string", "With a file: a name that has the format's extension."},
    {"Geomd-Summary", IN_ANSWER, "string", "With a file: `summary` and `usage`, as JSON."},
    {"Geomd-Summary-Bytes", IN_ANSWER, "integer",
     "How many of the body's last bytes are the whole summary, not the file."},
    {"Retry-After", IN_ERROR, "integer", "With `unavailable`: the seconds to wait."},
    {"WWW-Authenticate", IN_ERROR, "string", "With `unauthenticated`: `Bearer`."},
};

static json_t *reference(const char *schema)
{
    return json_pack("{ss+}", "$ref", "#/components/schemas/", schema);
}

/* ---- Fields, as JSON ---- */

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

static json_t *binary_schema(void)
{
    return json_pack("{ss ss}", "type", "string", "format", "binary");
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
        return binary_schema();
    case FIELD_GROUP:
        return field->choices ? json_pack("{s[oo]}", "oneOf", fields_schema(field->members, NULL), choice_schema(field))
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

/* ---- Fields, as the parts of a form ---- */

static json_t *text_part(const char *syntax, const char *help)
{
    return json_pack("{ss ss++}", "type", "string", "description", help ? help : "", help ? " " : "", syntax);
}

static json_t *part_schema(const Field *field)
{
    json_t *schema;
    switch (field->type) {
    case FIELD_CHOICES:
    case FIELD_NAMES:
        return text_part("Commas separate them.", field->help);
    case FIELD_LABELS:
        return text_part("Give it as JSON.", field->help);
    case FIELD_GROUP:
        if (field->members->type != FIELD_FILE)
            return text_part("Give it as JSON.", field->help);
        /* fall through */
    case FIELD_ARRAY:
    case FIELD_OBJECT:
    case FIELD_SITES:
        schema = json_pack("{s[o]}", "allOf", reference("Upload"));
        break;
    default:
        schema = type_schema(field);
    }
    json_object_set_new(schema, "description", json_string(field->help));
    return schema;
}

/* Its further parts are dotted paths, such as a file's options. */
static json_t *form_schema(const Field *fields, const Field *more)
{
    json_t *parts = json_object(), *required = json_array();
    for (const Field *field = fields; field && field->name; field++) {
        json_object_set_new(parts, field->name, part_schema(field));
        if (field->required)
            json_array_append_new(required, json_string(field->name));
    }
    for (const Field *field = more; field && field->name; field++)
        json_object_set_new(parts, field->name, part_schema(field));
    return json_pack("{ss so so}", "type", "object", "properties", parts, "required", required);
}

/* The form of `put`, with no choices of type in it, and with each option of a file named. */
static json_t *upload_schema(const Field *object)
{
    json_t *files = list_schema(binary_schema());
    json_object_set_new(files, "description",
                        json_string("A file with its name, whose extension says its format. Or several: those of a "
                                    "COLMAP model, a raster with its world file, or tiles to be joined."));
    json_t *parts = json_pack("{so}", object->name, files);
    for (const Field *option = file_option_fields; option->name; option++) {
        char name[64];
        snprintf(name, sizeof name, "%s.%s", object->name, option->name);
        json_object_set_new(parts, name, text_part("An option of the file.", NULL));
    }
    return json_pack("{ss so s[s]}", "type", "object", "properties", parts, "required", object->name);
}

/* ---- Operations ---- */

static json_t *parameters(int places)
{
    json_t *list = json_array();
    for (int i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].place & places)
            json_array_append_new(list, json_pack("{ss+}", "$ref", "#/components/parameters/", headers[i].name));
    return list;
}

static json_t *response(const char *description, int places, const char *media_type, json_t *schema)
{
    json_t *named = json_object();
    for (int i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].place & (places | IN_ANY_REPLY))
            json_object_set_new(named, headers[i].name,
                                json_pack("{ss+}", "$ref", "#/components/headers/", headers[i].name));
    return json_pack("{ss so s{s{so}}}", "description", description, "headers", named, "content", media_type, "schema",
                     schema);
}

static json_t *error_response(void)
{
    return response("An error.", IN_ERROR, "application/json", reference("Error"));
}

static json_t *responses(const Method *method)
{
    json_t *answer = response("The answer; as safetensors if `Accept` asks for that, and a file with `format`.",
                              IN_ANSWER, "application/json", reference("Answer"));
    json_object_update_new(json_object_get(answer, "content"),
                           json_pack("{s{so} s{so}}", SAFETENSORS_MEDIA_TYPE, "schema", binary_schema(), "*/*",
                                     "schema", binary_schema()));
    json_t *accepted = method->computes
                           ? response("A background job is on disk.", 0, "application/json", reference("Accepted"))
                           : NULL;
    return json_pack("{so so* so}", "200", answer, "202", accepted, "default", error_response());
}

/* Adds the method's form to `named`. */
static json_t *request_body(const Method *method, json_t *named)
{
    const Field *options = method->computes ? call_option_fields : NULL;
    bool uploads = strcmp(method->name, "put") == 0;
    char form[64];
    snprintf(form, sizeof form, "%s_form", method->name);
    json_object_set_new(named, form, uploads ? upload_schema(method->fields) : form_schema(method->fields, options));

    const char *types[] = {"application/json", "multipart/form-data"};
    json_t *bodies[] = {fields_schema(method->fields, options), reference(form)};
    if (uploads) /* or else openapi-generator gives two types the name PutRequest */
        json_object_set_new(bodies[0], "title", json_string("PutJsonBody"));
    /* openapi-generator imports the form's type, but writes it only if another kind of body mentions it. */
    json_t *tensors = binary_schema();
    json_object_set_new(tensors, "not", reference(form));
    return json_pack("{s{s{so} s{so} s{so}}}", "content", types[uploads], "schema", bodies[uploads], types[!uploads],
                     "schema", bodies[!uploads], SAFETENSORS_MEDIA_TYPE, "schema", tensors);
}

static json_t *operation(const Method *method, json_t *named)
{
    return json_pack("{ss ss ss* so so so ss sb sb so so}", "operationId", method->name, "summary", method->summary,
                     "description", method->details, "parameters",
                     parameters(IN_ANY_REQUEST | IN_CALL | (method->computes ? IN_COMPUTE_CALL : 0)), "requestBody",
                     request_body(method, named), "responses", responses(method), "x-codegen-request-body-name", "body",
                     "x-geomd-computes", method->computes, "x-geomd-parts", method->has_parts, "x-geomd-outputs",
                     outputs_to_json(method->outputs), "x-geomd-figures", outputs_to_json(method->figures));
}

static void add_pages(json_t *paths)
{
    static const struct {
        const char *path, *name, *summary;
        bool is_text;
    } pages[] = {
        {"/v1/status", "status", "The version, the device, memory, the queue and the limits."},
        {"/healthz", "health", "Whether the process answers."},
        {"/readyz", "readiness", "Whether the daemon takes calls."},
        {"/metrics", "metrics", "Counters and gauges for Prometheus.", .is_text = true},
    };
    for (int i = 0; i < COUNT_OF(pages); i++) {
        json_t *page = pages[i].is_text ? response("The page.", 0, "text/plain", json_pack("{ss}", "type", "string"))
                                        : response("The page.", 0, "application/json", reference("Page"));
        json_object_set_new(paths, pages[i].path,
                            json_pack("{s{ss ss so s{so so}}}", "get", "operationId", pages[i].name, "summary",
                                      pages[i].summary, "parameters", parameters(IN_ANY_REQUEST), "responses", "200",
                                      page, "default", error_response()));
    }
}

static json_t *components(json_t *named)
{
    json_t *taken = json_object(), *sent = json_object();
    for (int i = 0; i < COUNT_OF(headers); i++) {
        json_t *header = json_pack("{ss s{ss}}", "description", headers[i].help, "schema", "type", headers[i].type);
        if (headers[i].place & IN_REQUESTS)
            json_object_update_new(header, json_pack("{ss ss}", "name", headers[i].name, "in", "header"));
        json_object_set_new(headers[i].place & IN_REQUESTS ? taken : sent, headers[i].name, header);
    }
    return json_pack("{s{s{ss ss}} so so so}", "securitySchemes", "token", "type", "http", "scheme", "bearer",
                     "schemas", named, "parameters", taken, "headers", sent);
}

json_t *openapi_document(void)
{
    json_t *paths = json_object(), *named = json_loads(schemas, 0, NULL);
    for (const Method *const *method = method_table; *method; method++) {
        char path[64];
        snprintf(path, sizeof path, "/v1/%s", (*method)->name);
        json_object_set_new(paths, path, json_pack("{so}", "post", operation(*method, named)));
    }
    add_pages(paths);
    return json_pack("{ss s{ss ss ss} s[{}{s[]}] so so}", "openapi", "3.1.0", "info", "title", "geomd", "version",
                     GEOMD_VERSION, "description", "Geometry on a GPU, over HTTP.", "security", "token", "paths", paths,
                     "components", components(named));
}
