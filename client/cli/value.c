#include "client/cli/value.h"

#include "protocol/message.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

Status from_library(geomd_code code)
{
    if (code == GEOMD_OK)
        return STATUS_OK;
    error_record((Status)code, "%s", geomd_error_message());
    if (*geomd_error_field())
        error_blame(geomd_error_field());
    return (Status)code;
}

Dashed replaced(const char *name, size_t length, char from, char to)
{
    Dashed result;
    snprintf(result.text, sizeof result.text, "%.*s", (int)length, name);
    for (char *letter = result.text; (letter = strchr(letter, from));)
        *letter = to;
    return result;
}

Dashed dashed(const char *name)
{
    return replaced(name, strlen(name), '_', '-');
}

bool has_extension(const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

Status read_text_file(const char *name, char **text)
{
    FILE *file = fopen(name, "re");
    *text = NULL;
    ssize_t length = file ? getdelim(text, &(size_t){0}, '\0', file) : -1;
    Status status = length > 0
                        ? STATUS_OK
                        : INVALID("cannot read %s: %s", name, file && feof(file) ? "it is empty" : strerror(errno));
    if (file)
        fclose(file);
    if (status != STATUS_OK)
        free(*text);
    return status;
}

/* None of our objects or groups has a `type` that is text. GeoJSON may also be UTF-16, or hold NaN or a key twice. */
static bool is_geojson(const char *text)
{
    json_t *json = NULL;
    bool fits = json_parse(text, strlen(text), &json) == STATUS_OK
                    ? json_is_string(json_object_get(json, "type"))
                    : (uint8_t)text[0] >= 0xfe || strstr(text, "\"coordinates\"");
    json_decref(json);
    return fits;
}

static Status set_json_file(geomd_request *request, const char *path, const char *name)
{
    char *text;
    TRY(read_text_file(name, &text));
    Status status =
        from_library(is_geojson(text) ? geomd_set_file(request, path, name) : geomd_set_json(request, path, text));
    free(text);
    if (status != STATUS_OK)
        error_prefix("%s", name);
    return status;
}

/* NULL unless all of the text is a number. Unlike JSON, it may be written as .5 or +1. */
static json_t *number_in(const char *text, size_t length)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || end + strspn(end, " ") != text + length || !isfinite(number))
        return NULL;
    return number == floor(number) && fabs(number) < 0x1p53 ? json_integer((json_int_t)number) : json_real(number);
}

static json_t *list_in(const char *text, bool allows_names)
{
    json_t *list = json_array();
    for (const char *item = text;; item += strcspn(item, ",") + 1) {
        size_t length = strcspn(item, ",");
        json_t *number = number_in(item, length);
        if (json_array_append_new(list, number || !allows_names ? number : json_stringn(item, length)) != 0) {
            json_decref(list);
            return NULL;
        }
        if (!item[length])
            return list;
    }
}

static Status set_and_release(geomd_request *request, const char *path, json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    json_decref(value);
    Status status = from_library(geomd_set_json(request, path, text));
    free(text);
    return status;
}

static bool is_handle(const char *text)
{
    size_t kind = strcspn(text, "-");
    return kind_from_name(text, kind) != KIND_NONE && text[kind] && !strpbrk(text, "./");
}

bool value_is_object(const Field *field)
{
    return field->type == FIELD_OBJECT || field->type == FIELD_SITES;
}

static Status set_data(geomd_request *request, const Field *field, const char *path, const char *text)
{
    bool takes_object = value_is_object(field);
    json_t *value = takes_object ? NULL : number_in(text, strlen(text));
    bool may_be_file = !value && (field->type != FIELD_LABELS || has_extension(text, "npy"));
    if (may_be_file && access(text, F_OK) == 0)
        return from_library(geomd_set_file(request, path, text));
    if (is_handle(text) || (takes_object && field->choices && !strpbrk(text, "./")) ||
        (!field->name && !value && !strchr(text, ',')))
        return from_library(geomd_set_string(request, path, text));
    if (!value && (!takes_object || strchr(text, ',')))
        value = list_in(text, field->type == FIELD_LABELS);
    if (!value)
        return INVALID_FIELD(
            path, "there is no file or folder \"%s\", and it is not a handle, JSON or a list of numbers", text);
    return set_and_release(request, path, takes_object ? json_pack("[o]", value) : value); /* x,y,z is one point */
}

bool value_is_file_option(const char *name)
{
    return names_find(NAMES("crs", "units", "up", "lod", "columns", "spacing"), name) >= 0;
}

bool value_is_text(const Field *field)
{
    return field->type == FIELD_STRING || field->type == FIELD_CHOICE || field->type == FIELD_HANDLE;
}

Status value_set(geomd_request *request, const Field *field, const char *path, const char *text)
{
    bool is_text = value_is_text(field);
    if (!is_text && (text[0] == '{' || text[0] == '[') && access(text, F_OK) != 0)
        return from_library(geomd_set_json(request, path, text));
    if (!is_text && has_extension(text, "json"))
        return set_json_file(request, path, text);
    json_t *number;
    switch (field->type) {
    case FIELD_BOOL:
        if (strcmp(text, "true") != 0 && strcmp(text, "false") != 0)
            return INVALID_FIELD(path, "takes true or false, not \"%s\"", text);
        return from_library(geomd_set_json(request, path, text));
    case FIELD_INTEGER:
    case FIELD_NUMBER:
        number = number_in(text, strlen(text));
        return number ? set_and_release(request, path, number)
                      : INVALID_FIELD(path, "takes a number, not \"%s\"", text);
    case FIELD_ARRAY:
    case FIELD_LABELS:
    case FIELD_OBJECT:
    case FIELD_SITES:
        return set_data(request, field, path, text);
    case FIELD_FILE:
    case FIELD_GROUP:
        if (!field->members || field->members->type == FIELD_FILE)
            return from_library(geomd_set_file(request, path, text));
        return from_library(geomd_set_string(request, path, text));
    default:
        return from_library(geomd_set_string(request, path, text));
    }
}
