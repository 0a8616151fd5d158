#include "daemon/store/digest.h"

#include "protocol/formats/input.h"
#include "protocol/json_text.h"

#include <gnutls/crypto.h>
#include <sys/random.h>

enum { SHA256_BYTES = 32, SAMPLED_BYTES = 16 << 10 };

static Digest to_digits(const uint8_t *bytes)
{
    Digest digest = {""};
    for (int i = 0; i < DIGEST_DIGITS; i++)
        digest.text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return digest;
}

Digest digest_bytes(const void *data, size_t size)
{
    uint8_t sum[SHA256_BYTES] = {0};
    gnutls_hash_fast(GNUTLS_DIG_SHA256, data, size, sum);
    return to_digits(sum);
}

Digest digest_random(void)
{
    uint8_t bytes[DIGEST_DIGITS / 2] = {0};
    while (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        continue;
    return to_digits(bytes);
}

Status digest_pieces(const Pieces *pieces, Digest *digest)
{
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) != 0)
        return FAIL(STATUS_INTERNAL, "GnuTLS cannot compute SHA-256");
    for (int i = 0; i < pieces->count; i++)
        gnutls_hash(hash, pieces->pieces[i]->data, pieces->pieces[i]->size);
    uint8_t sum[SHA256_BYTES];
    gnutls_hash_deinit(hash, sum);
    *digest = to_digits(sum);
    return STATUS_OK;
}

static void write_content(Writer *out, const Buffer *content, bool whole)
{
    if (!buffer_is_on_host(content)) /* from a client's GPU memory; no background job has such */
        return;
    size_t counted = whole || content->size < SAMPLED_BYTES ? content->size : SAMPLED_BYTES;
    writer_printf(out, "%zu %s", content->size, digest_bytes(content->data, counted).text);
    if (counted < content->size)
        writer_text(out, digest_bytes(content->data + content->size - counted, counted).text);
}

/* As write_content would for its bytes. No background job has a file that is still unread. */
static Status write_unread(Writer *out, const File *file)
{
    uint8_t sample[SAMPLED_BYTES];
    size_t counted = file->unread < SAMPLED_BYTES ? file->unread : SAMPLED_BYTES;
    TRY(input_read(file->descriptor, 0, counted, sample));
    writer_printf(out, "%zu %s", file->unread, digest_bytes(sample, counted).text);
    if (counted == file->unread)
        return out->status;
    TRY(input_read(file->descriptor, file->unread - counted, counted, sample));
    writer_text(out, digest_bytes(sample, counted).text);
    return out->status;
}

Status digest_message(const char *method, const Message *message, bool whole, Digest *digest)
{
    Writer out = {0};
    writer_text(&out, method);
    json_text_write(&out, NULL, message->json, JSON_TEXT_SORTED);
    for (int i = 0; i < message->attachment_count; i++) {
        const Attachment *attachment = &message->attachments[i];
        if (array_given(&attachment->array)) {
            writer_printf(&out, "%s %s", dtype_name(attachment->array.dtype),
                          array_shape_text(&attachment->array).text);
            write_content(&out, attachment->array.buffer, whole);
        }
        for (int file = 0; file < attachment->file_count; file++) {
            writer_text(&out, attachment->files[file].name);
            if (attachment->files[file].unread)
                out.status = write_unread(&out, &attachment->files[file]);
            else
                write_content(&out, attachment->files[file].content, whole);
        }
    }
    Status status = out.status;
    *digest = digest_bytes(out.data, out.size);
    writer_discard(&out);
    return status;
}
