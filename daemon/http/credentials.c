#include "daemon/http/credentials.h"

#include "common/clock.h"
#include "daemon/system/config.h"
#include "protocol/formats/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FILE_BYTES = 16 << 20, MOST_CHAIN_LENGTH = 16, SETTLING_MS = 400 };

/* Digests are compared, so that not even a token's length shows. */
typedef struct {
    Digest digest;
    Space *space;
} Token;

static Writer tokens;
static Buffer *certificate, *key;
static bool has_started;
static Digest stamp_read, stamp_seen; /* of the files' identities, sizes and times */
static double seen_ms;

/* A pipe can be read at the start, but would seem empty ever after. */
static Status read_file(const char *flag, const char *path, Buffer **content)
{
    struct stat facts;
    if (has_started && stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return INVALID("%s %s cannot be read again: it is not a regular file", flag, path);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    Writer text = {0};
    char block[4096];
    ssize_t got = -1;
    while (file >= 0 && text.size < MOST_FILE_BYTES && (got = read(file, block, sizeof block)) > 0)
        writer_bytes(&text, block, (size_t)got);
    Status status = got == 0 ? writer_finish(&text, content)
                             : INVALID("%s %s cannot be read: %s", flag, path, strerror(got > 0 ? EFBIG : errno));
    writer_discard(&text);
    if (file >= 0)
        close(file);
    return status;
}

static Space *find_token(const Writer *list, Digest given)
{
    Space *space = NULL;
    for (size_t i = 0; i < list->size / sizeof(Token); i++) {
        const Token *token = (const Token *)list->data + i;
        space = gnutls_memcmp(token->digest.text, given.text, DIGEST_DIGITS) == 0 ? token->space : space;
    }
    return space;
}

Space *credentials_space_of(const char *token, size_t length)
{
    return find_token(&tokens, digest_bytes(token, length));
}

/* No message quotes the line, which may be a secret. */
static Status read_token(Cursor line, Writer *list)
{
    Cursor word, more;
    if (!cursor_word(&line, &word) || *word.at == '#')
        return STATUS_OK;
    char name[SPACE_NAME_LIMIT] = DEFAULT_SPACE;
    const uint8_t *colon = memchr(word.at, ':', cursor_left(&word));
    if (colon && !space_name_is_valid((const char *)word.at, (size_t)(colon - word.at)))
        return INVALID_AT_LINE(&word,
                               "the name before the colon must be 1 to %d letters, digits or ._-@+, and begin with a "
                               "letter or a digit",
                               SPACE_NAME_LIMIT - 1);
    if (colon) {
        snprintf(name, sizeof name, "%.*s", (int)(colon - word.at), word.at);
        word.at = colon + 1;
    }
    bool is_token = cursor_left(&word) > 0 && !(cursor_word(&line, &more) && *more.at != '#');
    for (const uint8_t *letter = word.at; letter < word.end; letter++)
        is_token &= *letter > ' ' && *letter < 0x7f && *letter != ':';
    if (!is_token)
        return INVALID_AT_LINE(&word,
                               "write TOKEN or NAME:TOKEN; a token is printable ASCII, without a blank or a colon");

    Token token = {digest_bytes(word.at, cursor_left(&word))};
    TRY(space_named(name, &token.space));
    const Space *other = find_token(list, token.digest);
    if (other && other != token.space)
        return INVALID_AT_LINE(&word, "this token already belongs to the space \"%s\"", other->name);
    writer_bytes(list, &token, sizeof token);
    return list->status;
}

static Status load_tokens(void)
{
    Buffer *text;
    TRY(read_file("--token-file", config.token_file, &text));
    Writer list = {0};
    Cursor cursor, line;
    Status status = cursor_over_text(text, &cursor);
    while (status == STATUS_OK && cursor_line(&cursor, &line))
        status = read_token(line, &list);
    buffer_release(text);
    if (status != STATUS_OK) {
        writer_discard(&list);
        error_prefix("--token-file %s", config.token_file);
        return status;
    }
    writer_discard(&tokens);
    tokens = list;
    if (list.size == 0)
        return INVALID("--token-file %s holds no token; write one on each line, as UTF-8", config.token_file);
    return STATUS_OK;
}

static gnutls_datum_t datum_of(const Buffer *content)
{
    return (gnutls_datum_t){content->data, (unsigned)content->size};
}

static Status check_pair(const Buffer *new_certificate, const Buffer *new_key)
{
    gnutls_certificate_credentials_t trial;
    gnutls_datum_t chain = datum_of(new_certificate), secret = datum_of(new_key);
    int error = gnutls_certificate_allocate_credentials(&trial);
    if (error == 0) {
        error = gnutls_certificate_set_x509_key_mem(trial, &chain, &secret, GNUTLS_X509_FMT_PEM);
        gnutls_certificate_free_credentials(trial);
    }
    return error < 0 ? INVALID("--tls-cert and --tls-key are not a matching PEM pair: %s", gnutls_strerror(error))
                     : STATUS_OK;
}

static Status load_certificate(void)
{
    Buffer *new_certificate = NULL, *new_key = NULL;
    Status status;
    if ((status = read_file("--tls-cert", config.tls_cert, &new_certificate)) ||
        (status = read_file("--tls-key", config.tls_key, &new_key)) ||
        (status = check_pair(new_certificate, new_key))) {
        buffer_release(new_certificate);
        buffer_release(new_key);
        return status;
    }
    buffer_release(certificate);
    buffer_release(key);
    certificate = new_certificate;
    key = new_key;
    return STATUS_OK;
}

/* Each handshake owns a copy, so none is left with a key that a reload has freed. */
int credentials_give_certificate(gnutls_session_t session, const struct gnutls_cert_retr_st *asked,
                                 gnutls_pcert_st **chain, unsigned *chain_length, gnutls_ocsp_data_st **ocsp,
                                 unsigned *ocsp_length, gnutls_privkey_t *secret, unsigned *flags)
{
    gnutls_datum_t chain_text = datum_of(certificate), key_text = datum_of(key);
    *ocsp = NULL;
    *ocsp_length = 0;
    *flags = GNUTLS_CERT_RETR_DEINIT_ALL;
    *chain_length = MOST_CHAIN_LENGTH;
    *chain = gnutls_calloc(MOST_CHAIN_LENGTH, sizeof **chain);
    *secret = NULL;
    if (*chain && gnutls_privkey_init(secret) == 0 &&
        gnutls_privkey_import_x509_raw(*secret, &key_text, GNUTLS_X509_FMT_PEM, NULL, 0) == 0 &&
        gnutls_pcert_list_import_x509_raw(*chain, chain_length, &chain_text, GNUTLS_X509_FMT_PEM,
                                          GNUTLS_X509_CRT_LIST_SORT) == 0)
        return 0;
    gnutls_privkey_deinit(*secret);
    gnutls_free(*chain);
    return -1;
}

static Digest stamp_files(void)
{
    const char *paths[] = {config.token_file, config.tls_cert, config.tls_key};
    int64_t marks[COUNT_OF(paths)][4] = {0};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        struct stat facts;
        if (paths[i] && stat(paths[i], &facts) == 0 && S_ISREG(facts.st_mode))
            memcpy(marks[i],
                   (int64_t[]){(int64_t)facts.st_ino, facts.st_size, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec},
                   sizeof *marks);
    }
    return digest_bytes(marks, sizeof marks);
}

/* A file that is being written may hold half of a token. */
bool credentials_have_changed(void)
{
    if ((!config.token_file && !config.tls_cert) || clock_ms() - seen_ms < SETTLING_MS)
        return false;
    Digest before = stamp_seen;
    stamp_seen = stamp_files();
    seen_ms = clock_ms();
    return strcmp(stamp_seen.text, before.text) == 0 && strcmp(stamp_seen.text, stamp_read.text) != 0;
}

Status credentials_load(void)
{
    stamp_read = stamp_files();
    Status of_certificate = config.tls_cert ? load_certificate() : STATUS_OK;
    Error error = *error_last();
    Status of_tokens = config.token_file ? load_tokens() : STATUS_OK;
    has_started = true;
    return of_tokens != STATUS_OK || of_certificate == STATUS_OK ? of_tokens : error_raise(&error);
}

void credentials_close(void)
{
    writer_discard(&tokens);
    buffer_release(certificate);
    buffer_release(key);
}
