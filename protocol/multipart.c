#include "protocol/multipart.h"

#include "protocol/safetensors.h"
#include "protocol/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum { MOST_HEADER_BYTES = 2048, DELIMITER_LIMIT = 256 };

typedef struct {
    const char *at, *end;
} Span;

static bool starts_with(Span span, const char *text)
{
    return (size_t)(span.end - span.at) >= strlen(text) && strncasecmp(span.at, text, strlen(text)) == 0;
}

static const char *find(Span span, const char *text)
{
    return memmem(span.at, (size_t)(span.end - span.at), text, strlen(text));
}

/* Copies one value, quoted or not, cut to `capacity` from the front: a file's name matters for how it ends. */
static void take_value(Span *header, char *value, size_t capacity)
{
    bool quoted = starts_with(*header, "\"");
    size_t length = 0;
    for (header->at += quoted; header->at < header->end; header->at++) {
        if (quoted ? *header->at == '"' : *header->at == ';' || *header->at == ' ')
            break;
        header->at += quoted && starts_with(*header, "\\\"");
        if (length + 1 == capacity)
            memmove(value, value + 1, --length);
        value[length++] = *header->at;
    }
    value[length] = '\0';
}

/* Finds `; key=value` in a header. */
static bool find_parameter(Span header, const char *key, char *value, size_t capacity)
{
    while ((header.at = find(header, ";"))) {
        for (header.at++; starts_with(header, " ") || starts_with(header, "\t");)
            header.at++;
        const char *name = header.at, *equals = find(header, "=");
        if (!equals)
            break;
        header.at = equals + 1;
        take_value(&header, value, capacity);
        if ((size_t)(equals - name) == strlen(key) && strncasecmp(name, key, strlen(key)) == 0)
            return true;
    }
    return false;
}

static Span find_header(Span headers, const char *start)
{
    for (const char *end; (end = find(headers, "\r\n")); headers.at = end + 2)
        if (starts_with(headers, start))
            return (Span){headers.at, end};
    return (Span){headers.end, headers.end};
}

/* Text that is not JSON is a string, unless it set out to be JSON. */
static Status add_value(Message *message, const char *name, Span content)
{
    json_t *value;
    size_t length = (size_t)(content.end - content.at);
    Status status = json_parse(content.at, length, &value);
    if (status == STATUS_INVALID_ARGUMENT && !starts_with(content, "{") && !starts_with(content, "[")) {
        if (memchr(content.at, '\0', length))
            return INVALID_FIELD(name, "holds binary data; send a file with its file name");
        return message_set(message, name, text_to_json(content.at, length));
    }
    TRY_FIELD(name, status);
    return message_set(message, name, value);
}

static Status add_tensor(Message *message, const char *name, Buffer *body, size_t offset, size_t size, size_t most_json)
{
    Buffer *content;
    TRY(buffer_slice(body, offset, size, &content));
    Message part = {0};
    Status status = safetensors_decode(content, most_json, &part);
    if (status == STATUS_OK && part.attachment_count != 1)
        status = INVALID("must hold one tensor; send an object as a file, with a file name");
    if (status == STATUS_OK)
        status = message_set_array(message, name, &part.attachments[0].array);
    else
        error_blame(name);
    message_release(&part);
    buffer_release(content);
    return status;
}

static Status add_part(Message *message, Buffer *body, Span part, const MissingFile *missing, size_t *json_left)
{
    const char *gap = find(part, "\r\n\r\n");
    if (!gap)
        return INVALID("a part of the multipart body has no blank line after its headers");
    Span headers = {part.at, gap + 2}, content = {gap + 4, part.end};
    Span disposition = find_header(headers, "content-disposition:");
    size_t offset = (size_t)((const uint8_t *)content.at - body->data);
    size_t size = (size_t)(content.end - content.at);
    char name[256];
    File file = {.unread = missing ? missing->size : 0, .descriptor = missing ? missing->descriptor : -1};
    if (!find_parameter(disposition, "name", name, sizeof name))
        return INVALID("a part of the multipart body has no name in its Content-Disposition");
    if (!find_parameter(disposition, "filename", file.name, sizeof file.name) &&
        !find_parameter(disposition, "filename*", file.name, sizeof file.name)) {
        if (missing)
            return INVALID("a file that was handed over has no name");
        if (find_header(headers, "content-type: " SAFETENSORS_MEDIA_TYPE).at < headers.end)
            return add_tensor(message, name, body, offset, size, *json_left);
        if (size > *json_left)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "the JSON parts are larger than --max-json; send arrays as files");
        *json_left -= size;
        return add_value(message, name, content);
    }
    if (size == 0 && !missing && file.name[0] == '\0')
        return STATUS_OK; /* a form's file input that was left empty */
    TRY(buffer_slice(body, offset, size, &file.content));
    Status status = message_add_file(message, name, &file);
    buffer_release(file.content);
    return status;
}

/* 0 if there is none, or if it is more than `most`. */
static size_t stated_length(Span headers, size_t most)
{
    size_t length = 0;
    for (Span stated = find_header(headers, "content-length:"); stated.at < stated.end && length <= most; stated.at++)
        length = *stated.at >= '0' && *stated.at <= '9' ? 10 * length + (size_t)(*stated.at - '0') : length;
    return length <= most ? length : 0;
}

/* A part that states its length, and is followed by a boundary there, need not be searched. */
static const char *find_end(Span rest, const char *delimiter)
{
    const char *gap = find(
        (Span){rest.at, rest.end - rest.at > MOST_HEADER_BYTES ? rest.at + MOST_HEADER_BYTES : rest.end}, "\r\n\r\n");
    if (!gap || find((Span){rest.at, gap}, delimiter))
        return find(rest, delimiter);
    size_t length = stated_length((Span){rest.at, gap + 2}, (size_t)(rest.end - gap - 4));
    bool fits = length > 0 && starts_with((Span){gap + 4 + length, rest.end}, delimiter);
    return fits ? gap + 4 + length : find(rest, delimiter);
}

/* Whether the next part has only its headers, and ends at `end`. */
static bool is_empty_at(Span rest, const char *end, const char *delimiter)
{
    const char *gap = end > rest.at ? find((Span){rest.at, end}, "\r\n\r\n") : NULL;
    return gap && gap + 4 == end && starts_with((Span){end, rest.end}, delimiter) &&
           !find((Span){rest.at, end}, delimiter);
}

static Status find_delimiter(const char *content_type, char delimiter[DELIMITER_LIMIT])
{
    memcpy(delimiter, "\r\n--", sizeof "\r\n--");
    Span type = {content_type, content_type + strlen(content_type)};
    if (!find_parameter(type, "boundary", delimiter + 4, DELIMITER_LIMIT - 4) || delimiter[4] == '\0')
        return INVALID("the multipart Content-Type names no boundary");
    return STATUS_OK;
}

Status multipart_decode_around(Buffer *body, const char *content_type, size_t most_json, const MissingFile *missing,
                               int missing_count, Message *message)
{
    char delimiter[DELIMITER_LIMIT];
    TRY(find_delimiter(content_type, delimiter));
    TRY(message_init(message));

    Span rest = {(const char *)body->data, (const char *)body->data + body->size};
    const char *first = find(rest, delimiter + 2);
    if (!first)
        return INVALID("the multipart body does not contain its boundary");
    rest.at = first + strlen(delimiter + 2);
    int taken = 0;
    while (!starts_with(rest, "--")) {
        const char *place = taken < missing_count ? (const char *)body->data + missing[taken].at : NULL;
        const MissingFile *file = place && is_empty_at(rest, place, delimiter) ? &missing[taken++] : NULL;
        const char *end = file ? place : find_end(rest, delimiter);
        if (!end)
            return INVALID("the multipart body is cut off: its last boundary is missing");
        TRY(add_part(message, body, (Span){rest.at, end}, file, &most_json));
        rest.at = end + strlen(delimiter);
    }
    return taken == missing_count ? STATUS_OK : INVALID("a file that was handed over is no part of the form");
}

Status multipart_decode(Buffer *body, const char *content_type, size_t most_json, Message *message)
{
    return multipart_decode_around(body, content_type, most_json, NULL, 0, message);
}

/* ---- A body that is arriving ---- */

/* The bytes of the body up to the next `ending`, or so many as were stated. */
typedef struct {
    Arrival arrival;
    Arrival *body;
    const char *ending;
    size_t stated;
} Stretch;

static Status wait_for_stretch(Arrival *arrival, size_t size)
{
    const Stretch *stretch = (Stretch *)arrival;
    Arrival *body = stretch->body;
    size_t offset = (size_t)(arrival->data - body->data), ending = strlen(stretch->ending);
    TRY(arrival_await(body, offset + (stretch->stated ? MIN(size, stretch->stated) : arrival->size + ending)));
    if (stretch->stated) {
        arrival->size = MIN(body->size - offset, stretch->stated);
        arrival->is_whole = arrival->size == stretch->stated;
        return STATUS_OK;
    }
    const char *start = (const char *)arrival->data, *last = (const char *)body->data + body->size;
    const char *end = find((Span){start + arrival->size, last}, stretch->ending);
    if (!end && body->is_whole)
        return INVALID("the multipart body is cut off");
    arrival->is_whole = end != NULL;
    arrival->size = (size_t)((end ? end : last - ending + 1) - start);
    return STATUS_OK;
}

static Stretch stretch_at(Arrival *body, size_t offset, const char *ending, size_t stated)
{
    return (Stretch){
        {body->data + offset, .most = body->most - offset, .wait = wait_for_stretch}, body, ending, stated};
}

/* Gives the offset that follows its ending. */
static Status pass(Stretch *stretch, size_t *offset)
{
    TRY(arrival_await(&stretch->arrival, SIZE_MAX));
    *offset = (size_t)(stretch->arrival.data - stretch->body->data) + stretch->arrival.size + strlen(stretch->ending);
    TRY(arrival_await(stretch->body, *offset + 2));
    return *offset + 2 <= stretch->body->size ? STATUS_OK : INVALID("the multipart body is cut off");
}

Status multipart_follow(Arrival *body, const char *content_type, FileVisitor *visit, void *context)
{
    char delimiter[DELIMITER_LIMIT], path[256], name[sizeof(File){0}.name];
    TRY(find_delimiter(content_type, delimiter));
    Stretch preamble = stretch_at(body, 0, delimiter + 2, 0);
    size_t offset;
    TRY(pass(&preamble, &offset));
    while (memcmp(body->data + offset, "--", 2) != 0) {
        Stretch head = stretch_at(body, offset, "\r\n\r\n", 0);
        TRY(pass(&head, &offset));
        Span headers = {(const char *)head.arrival.data, (const char *)body->data + offset - 2};
        Span disposition = find_header(headers, "content-disposition:");
        Stretch content = stretch_at(body, offset, delimiter, stated_length(headers, body->most - offset));
        if (find_parameter(disposition, "name", path, sizeof path) &&
            find_parameter(disposition, "filename", name, sizeof name))
            TRY(visit(context, path, name, &content.arrival));
        TRY(pass(&content, &offset));
    }
    return STATUS_OK;
}
