/* A request as safetensors, or as a form if it has files. Neither copies an array or a file. */
#include "client/c/internal.h"
#include "protocol/json_text.h"
#include "protocol/safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

typedef struct {
    const Message *message;
    RandomText boundary;
    Pieces *pieces;
} Form;

RandomText random_text(void)
{
    unsigned long long bits[2] = {0};
    while (getrandom(bits, sizeof bits, 0) != sizeof bits)
        continue;
    RandomText result;
    snprintf(result.text, sizeof result.text, "%016llx%016llx", bits[0], bits[1]);
    return result;
}

static Status add_text(const Form *form, Writer *text)
{
    Buffer *piece;
    TRY(writer_finish(text, &piece));
    return pieces_add(form->pieces, piece);
}

/* Escaped as browsers do, so that a name cannot end its header. */
static void write_parameter(Writer *out, const char *key, const char *value)
{
    writer_printf(out, "; %s=\"", key);
    for (; *value; value++)
        writer_printf(out, strchr("\"\\\r\n", *value) ? "%%%02X" : "%c", *value);
    writer_text(out, "\"");
}

static Writer begin_part(const Form *form, const char *path)
{
    Writer out = {0};
    writer_printf(&out, "\r\n--%s\r\nContent-Disposition: form-data", form->boundary.text);
    write_parameter(&out, "name", path);
    return out;
}

/* The length spares the daemon a search, and blanks before it align the content, which spares it a copy. */
static void end_headers(const Form *form, Writer *head, size_t length)
{
    char text[32];
    size_t digits = (size_t)snprintf(text, sizeof text, "%zu\r\n\r\n", length);
    writer_text(head, "\r\nContent-Length: ");
    writer_printf(head, "%*s%s", (int)(-(form->pieces->size + head->size + digits) % sizeof(double)), "", text);
}

static Status add_files(const Form *form, const char *path, const Attachment *attachment)
{
    for (const File *file = attachment->files; file < attachment->files + attachment->file_count; file++) {
        Writer head = begin_part(form, path);
        write_parameter(&head, "filename", file->name);
        end_headers(form, &head, file->content->size);
        TRY(add_text(form, &head));
        TRY(pieces_add(form->pieces, buffer_retain(file->content)));
    }
    return STATUS_OK;
}

static Status add_tensor(const Form *form, const char *path, const Array *array)
{
    Writer head = begin_part(form, path);
    writer_text(&head, "\r\nContent-Type: " SAFETENSORS_MEDIA_TYPE "\r\n\r\n");
    TRY(add_text(form, &head));
    Message alone = {0};
    Status status = message_init(&alone);
    if (status == STATUS_OK && (status = message_set_array(&alone, "values", array)) == STATUS_OK)
        status = safetensors_encode(&alone, 0, form->pieces);
    message_release(&alone);
    return status;
}

static bool holds_attachment(const Message *message, json_t *value)
{
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner)
        if (holds_attachment(message, inner))
            return true;
    return message_attachment(message, value) != NULL;
}

static Status add_value(const Form *form, const char *path, json_t *value)
{
    const Attachment *attachment = message_attachment(form->message, value);
    if (attachment)
        return attachment->files ? add_files(form, path, attachment) : add_tensor(form, path, &attachment->array);
    if (*path && !holds_attachment(form->message, value)) {
        Writer part = begin_part(form, path);
        writer_text(&part, "\r\n\r\n");
        json_text_write(&part, NULL, value, 0);
        return add_text(form, &part);
    }
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner) {
        char inner_path[512];
        snprintf(inner_path, sizeof inner_path, "%s%s%s", path, *path ? "." : "", key);
        TRY(add_value(form, inner_path, inner));
    }
    return STATUS_OK;
}

Status body_encode(const geomd_request *request, json_t *json, Body *body)
{
    Message message = request->message;
    message.json = json;
    if (!request->has_files) {
        snprintf(body->content_type, sizeof body->content_type, SAFETENSORS_MEDIA_TYPE);
        return safetensors_encode(&message, 0, &body->pieces);
    }
    Form form = {&message, random_text(), &body->pieces};
    snprintf(body->content_type, sizeof body->content_type, "multipart/form-data; boundary=%s", form.boundary.text);
    TRY(add_value(&form, "", json));
    Writer end = {0};
    writer_printf(&end, "\r\n--%s--\r\n", form.boundary.text);
    return add_text(&form, &end);
}

Status body_with_gaps(const geomd_request *request, const Body *whole, Body *body)
{
    memcpy(body->content_type, whole->content_type, sizeof body->content_type);
    body->offers = request->offers;
    body->offer_count = request->offer_count;
    json_t *gaps = json_array(), *outputs = json_array();
    Status status = STATUS_OK;
    size_t at = 0;
    for (int i = 0; i < whole->pieces.count && status == STATUS_OK; at += whole->pieces.pieces[i++]->size) {
        Buffer *piece = whole->pieces.pieces[i];
        int offer = 0;
        while (offer < body->offer_count && body->offers[offer].content != piece)
            offer++;
        if (offer < body->offer_count)
            json_array_append_new(gaps, json_pack("[IIii]", (json_int_t)at, (json_int_t)piece->size, offer, 0));
        else
            status = pieces_add(&body->pieces, buffer_retain(piece));
    }
    for (int i = 0; i < body->offer_count; i++)
        if (!body->offers[i].content)
            json_array_append_new(outputs, json_pack("{si ss*}", "descriptor", i, "member",
                                                     body->offers[i].member[0] ? body->offers[i].member : NULL));
    json_t *header = json_pack("{si so so}", "descriptors", body->offer_count, "gaps", gaps, "outputs", outputs);
    body->handover = json_dumps(header, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(header);
    TRY(status);
    return body->handover ? STATUS_OK : FAIL(STATUS_RESOURCE_EXHAUSTED, "there is no memory for the request");
}

void body_release(Body *body)
{
    pieces_release(&body->pieces);
    free(body->handover);
}
