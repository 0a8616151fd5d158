#include "daemon/engine/names.h"

#include "protocol/formats/bundle/colmap.h"

#include <stdio.h>
#include <strings.h>

static ObjectName name_from(const char *text)
{
    ObjectName name = {""};
    json_t *valid = text_to_json(text, strlen(text));
    const char *from = valid ? json_string_value(valid) : "";
    size_t length = strnlen(from, sizeof name.text - 1);
    while ((from[length] & 0xc0) == 0x80) /* the cut is within a character */
        length--;
    for (size_t i = 0; i < length; i++)
        name.text[i] = (char)((unsigned char)from[i] < ' ' || from[i] == 0x7f ? '?' : from[i]);
    json_decref(valid);
    return name;
}

static bool is_colmap_file(const char *name)
{
    for (int file = 0; file < MODEL_FILE_COUNT; file++) {
        size_t length = strlen(colmap_file_stems[file]);
        if (strncasecmp(name, colmap_file_stems[file], length) == 0 && name[length] == '.')
            return true;
    }
    return false;
}

/* A COLMAP model goes by the folder in its files' names. `file` is the end of the first one's. */
static ObjectName name_of_files(const Attachment *sent, const char *file)
{
    if (sent->file_count < 3 || !is_colmap_file(file))
        return name_from(file);
    char folder[sizeof sent->files->name];
    int length = (int)(file - sent->files->name) - 1;
    snprintf(folder, sizeof folder, "%.*s", length, sent->files->name);
    return name_from(length > 0 ? folder : "COLMAP model");
}

ObjectName input_name(const Job *job, const char *field)
{
    const json_t *value = json_object_get(job->request.message->json, field);
    const char *file = request_file_name(&job->request, field);
    if (file)
        return name_of_files(message_files(job->request.message, value), file);
    value = json_is_array(value) ? json_array_get(value, 0) : value;
    const char *handle = json_string_value(json_is_object(value) ? json_object_get(value, "handle") : value);
    return handle ? store_name(job->space, handle) : (ObjectName){""};
}

ObjectName result_name(const Job *job)
{
    const Method *method = job->request.method;
    ObjectName source = input_name(job, fields_find(method->fields, "scan") ? "scan" : "at");
    if (!source.text[0])
        source = input_name(job, method->fields->name);
    if (!source.text[0])
        return source;
    char text[2 * sizeof source.text];
    snprintf(text, sizeof text, "%s of %s", method->name, source.text);
    return name_from(text);
}
